import copy
import inspect
import pickle
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.class_weight import compute_sample_weight
from stored_models import CASES, make_dataset

import treecore
from tests.support.generators import (
    assert_same_trees,
    make_classification_data,
    make_mixed_frame,
    make_regression_data,
)
from treecore import ClassificationForest, ClassificationTree, RegressionForest, RegressionTree
from treecore._serialization.model_file import read_model, write_model

FOREST_CASES = [
    (RegressionForest, make_regression_data),
    (ClassificationForest, make_classification_data),
]
parametrize_forests = pytest.mark.parametrize(("forest_class", "make_data"), FOREST_CASES)


@pytest.mark.parametrize(
    ("actual", "reference"),
    [(RegressionForest, RandomForestRegressor), (ClassificationForest, RandomForestClassifier)],
)
def test_every_scikit_learn_parameter_is_there_with_its_default(actual, reference):
    defaults = reference().get_params()
    defaults["categorical_features"] = "auto"
    assert defaults.items() <= actual().get_params().items()
    assert next(iter(inspect.signature(actual).parameters)) == "n_estimators"


@pytest.mark.parametrize(
    ("forest_class", "tree_class", "make_data"),
    [
        (RegressionForest, RegressionTree, make_regression_data),
        (ClassificationForest, ClassificationTree, make_classification_data),
    ],
)
def test_one_tree_without_bootstrap_is_the_single_tree(forest_class, tree_class, make_data):
    X, y = make_data(600)
    weights = np.random.default_rng(1).integers(0, 4, len(y))
    forest = forest_class(1, bootstrap=False, max_features=None).fit(X, y, weights)
    tree = tree_class(min_samples_leaf=1).fit(X, y, weights)
    assert_array_equal(forest[0].tree_.feature, tree.tree_.feature)
    assert_array_equal(forest[0].tree_.threshold, tree.tree_.threshold)
    assert_allclose(forest[0].tree_.value, tree.tree_.value, rtol=1e-12)
    assert_array_equal(forest.estimators_samples_[0], np.flatnonzero(weights))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"criterion": "poisson"},
        {"ccp_alpha": 0.02},
        {"max_leaf_nodes": 6},
        {"min_impurity_decrease": 0.03},
        {"min_weight_fraction_leaf": 0.15},
        {"monotonic_cst": [1, 0, -1, 0, 0]},
    ],
    ids=str,
)
def test_trees_are_those_that_scikit_learn_grows_on_the_same_samples(options):
    X, y = make_regression_data(300)
    y -= y.min()
    options = {"min_samples_leaf": 8, **options}
    weights = np.random.default_rng(1).random(len(y))
    forest = RegressionForest(4, random_state=0, **options).fit(X, y, weights)
    expected = []
    for member, rows in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        reference = DecisionTreeRegressor(**options).fit(X, y, np.bincount(rows, minlength=len(y)))
        assert_allclose(member.predict(X[rows]), reference.predict(X[rows]))
        expected.append(member.predict(X))
    assert_allclose(forest.predict(X), np.mean(expected, axis=0))


@pytest.mark.parametrize("criterion", ["gini", "log_loss"])
def test_balanced_subsample_weighs_each_sample_as_scikit_learn_does(criterion):
    X, y = make_classification_data(400)
    options = {"criterion": criterion, "max_depth": 2, "max_features": None}
    forest = ClassificationForest(3, class_weight="balanced_subsample", random_state=0, **options)
    forest.fit(X, y)
    for member, rows in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        weights = np.bincount(rows, minlength=400) * compute_sample_weight(
            "balanced", y, indices=rows
        )
        reference = DecisionTreeClassifier(**options).fit(X, y, weights)
        assert_allclose(member.predict_proba(X[rows]), reference.predict_proba(X[rows]), atol=1e-12)


@pytest.mark.parametrize(
    ("options", "probability"),
    [
        ({"class_weight": "balanced"}, 0.5),
        ({"class_weight": "balanced_subsample", "bootstrap": False}, 0.5),
        ({"class_weight": {True: 27}}, 0.75),
        ({}, 0.1),
    ],
)
def test_class_weights_set_the_mix_that_trees_see(options, probability):
    y = np.arange(1000) < 100
    forest = ClassificationForest(20, random_state=0, **options).fit(np.zeros((1000, 1)), y)
    assert forest.predict_proba([[0]])[0, 1] == pytest.approx(probability, abs=0.015)


@pytest.mark.parametrize(
    ("max_samples", "weight", "n_draws"),
    [(None, 3, 200), (50, 3, 50), (0.25, None, 50), (0.25, 3, 150), (1.5, None, 300), (1e-9, 1, 1)],
)
def test_max_samples_sets_the_size_of_each_sample(max_samples, weight, n_draws):
    X, y = make_regression_data()
    forest = RegressionForest(2, max_samples=max_samples)
    forest.fit(X, y, weight and np.full(200, weight))
    assert [len(rows) for rows in forest.estimators_samples_] == [n_draws] * 2
    assert forest[1].tree_.root.weight == pytest.approx(n_draws)


def test_a_fraction_of_a_tiny_total_weight_gets_a_warning():
    X, y = make_regression_data()
    with pytest.warns(UserWarning, match="draws only 1 rows") as caught:
        RegressionForest(2, max_samples=0.5).fit(X, y, np.full(200, 1 / 200))
    assert caught[0].filename == __file__


@parametrize_forests
def test_rows_of_weight_zero_are_dropped_rows(forest_class, make_data):
    X, y = make_data()
    kept = np.arange(len(y)) % 3 > 0
    weighted = forest_class(5, random_state=0).fit(X, y, kept * 1e-170)
    assert_same_trees(weighted, forest_class(5, random_state=0).fit(X[kept], y[kept]))


@parametrize_forests
@pytest.mark.parametrize("splitter", ["best", "random"])
def test_one_seed_gives_one_forest_on_any_number_of_threads(forest_class, make_data, splitter):
    X, y = make_data(3000)
    one, *others, reseeded = (
        forest_class(12, splitter=splitter, random_state=seed, n_jobs=n_jobs).fit(X, y)
        for seed, n_jobs in [(5, 1), (5, 3), (5, 32), (6, 1)]
    )
    for other in others:
        assert_same_trees(one, other)
    assert not np.array_equal(one.apply(X), reseeded.apply(X))
    assert len({member.tree_.threshold.tobytes() for member in one}) == 12


@pytest.mark.parametrize("max_features", [1.0, None])
def test_ties_favour_no_column(max_features):
    X, y = make_regression_data()
    forest = RegressionForest(max_features=max_features, random_state=0).fit(X[:, [0, 0, 0]], y)
    assert_allclose(forest.feature_importances_, 1 / 3, atol=0.1)


def test_several_outputs():
    X, y = make_regression_data()
    forest = RegressionForest(5, random_state=0).fit(X, np.c_[y, 2 * y + 1])
    predicted = forest.predict(X)
    assert_allclose(predicted[:, 1], 2 * predicted[:, 0] + 1, atol=1e-12)
    labels = np.c_[y > 2, np.digitize(X[:, 3], [0.3, 0.6])]
    forest = ClassificationForest(30, class_weight="balanced_subsample", random_state=0)
    assert forest.fit(X, labels).score(X, labels) > 0.98
    assert [probabilities.shape for probabilities in forest.predict_proba(X)] == [
        (200, 2),
        (200, 3),
    ]


@pytest.mark.parametrize("splitter", ["best", "random"])
def test_a_constrained_forest_is_monotonic(splitter):
    frame, y = make_mixed_frame()
    forest = ClassificationForest(10, monotonic_cst={"a": 1}, splitter=splitter, random_state=0)
    forest.fit(frame, y > 3.5)
    probabilities = [forest.predict_proba(frame.assign(a=a))[:, 1] for a in np.linspace(0, 1, 15)]
    assert np.diff(probabilities, axis=0).min() >= 0
    assert np.mean(probabilities[-1] - probabilities[0]) > 0.3


def test_members_are_single_trees_that_add_up_to_the_forest():
    frame, y = make_mixed_frame()
    y = np.where(y > 4, "high", "low")
    forest = ClassificationForest(6, max_depth=4, ccp_alpha=0.001, random_state=0).fit(frame, y)
    members = forest.estimators_
    assert (len(forest), len(members[1:3]), repr(members)) == (
        6,
        2,
        "<list of 6 items, one per tree>",
    )
    assert (members[-1].max_depth, members[-1].ccp_alpha_) == (4, 0.001)
    assert members[0].prune(1.0).get_n_leaves() == 1
    assert len(pickle.loads(pickle.dumps(members))) == 6
    assert_allclose(
        forest.predict_proba(frame), np.mean([m.predict_proba(frame) for m in forest], 0)
    )
    assert_array_equal(forest.apply(frame).T, [m.apply(frame) for m in members])
    assert_allclose(
        forest.feature_importances_, np.mean([m.feature_importances_ for m in forest], 0)
    )
    paths, starts = forest.decision_path(frame)
    assert (paths[:, starts[2] : starts[3]] != members[2].decision_path(frame)).nnz == 0
    assert forest.predict_one(frame.iloc[3].to_dict()) == forest.predict(frame)[3]


def test_an_unfitted_forest_is_true_and_has_no_members():
    forest = RegressionForest()
    assert forest
    assert not any(hasattr(forest, name) for name in ("estimators_", "estimator_", "oob_score_"))


@parametrize_forests
def test_a_warm_start_ends_with_the_forest_of_one_fit(forest_class, make_data):
    X, y = make_data()
    warm = forest_class(10, warm_start=True, random_state=3).fit(X, y)
    warm.set_params(n_estimators=30, oob_score=True).fit(X, y)
    whole = forest_class(30, oob_score=True, random_state=3).fit(X, y)
    assert_same_trees(warm, whole)
    assert_array_equal(warm.oob_curve_, whole.oob_curve_)
    with pytest.warns(UserWarning, match="grows no trees"):
        assert_same_trees(warm.fit(X, y), whole)
    with pytest.raises(ValueError, match="fewer than the 30 trees"):
        warm.set_params(n_estimators=29).fit(X, y)


def test_a_warm_start_without_a_seed_keeps_the_earlier_samples():
    X, y = make_regression_data()
    forest = RegressionForest(2, warm_start=True).fit(X, y)
    samples, leaves = list(forest.estimators_samples_), forest.apply(X)
    forest.set_params(n_estimators=4).fit(X, y)
    assert_array_equal(forest.estimators_samples_[:2], samples)
    assert_array_equal(forest.apply(X)[:, :2], leaves)


def test_a_warm_start_on_other_rows_adds_trees_but_has_no_out_of_bag_rows():
    forest = ClassificationForest(3, warm_start=True).fit(*make_classification_data())
    forest.set_params(n_estimators=5)
    with pytest.raises(ValueError, match="need the same rows"):
        forest.set_params(oob_score=True).fit(*make_classification_data(seed=1))
    assert len(forest) == 3
    assert len(forest.set_params(oob_score=False).fit(*make_classification_data(seed=1))) == 5
    assert not hasattr(forest, "estimators_samples_")


@pytest.mark.parametrize(
    "options",
    [
        {"n_estimators": 0},
        {"n_estimators": 2.0},
        {"criterion": "gini"},
        {"ccp_alpha": "cv"},
        {"bootstrap": "no"},
        {"max_samples": 0},
        {"max_samples": 2**40},
        {"max_samples": 1e308},
        {"max_samples": 5, "bootstrap": False},
        {"oob_score": True, "bootstrap": False},
        {"oob_importance": True, "bootstrap": False},
        {"oob_score": "r2"},
    ],
    ids=str,
)
def test_an_invalid_parameter_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        RegressionForest(**options).fit(*make_regression_data())


def test_verbose_shows_a_bar(capsys):
    RegressionForest(7, verbose=True).fit(*make_regression_data())
    assert "7/7" in capsys.readouterr().err


def test_a_saved_forest_keeps_everything_and_can_be_extended(tmp_path):
    frame, y = make_mixed_frame()
    weights = np.random.default_rng(0).uniform(1, 2, len(y))
    options = {"oob_score": True, "oob_importance": True, "quantiles": True, "warm_start": True}
    forest = RegressionForest(30, random_state=0, **options).fit(frame, y, weights)
    forest.save(tmp_path / "forest")
    loaded = treecore.load(tmp_path / "forest")
    for name in ("score", "curve", "prediction", "importances"):
        assert_array_equal(getattr(loaded, f"oob_{name}_"), getattr(forest, f"oob_{name}_"))
    assert_array_equal(loaded.predict_quantiles(frame, 0.3), forest.predict_quantiles(frame, 0.3))
    assert_same_trees(
        *(each.set_params(n_estimators=32).fit(frame, y, weights) for each in (loaded, forest))
    )
    assert_array_equal(loaded.estimators_samples_, forest.estimators_samples_)


@pytest.mark.parametrize(
    "entry",
    [
        {"seeds": np.zeros((1, 2), np.uint64)},
        {"ccp_alpha": "none"},
        {"oob_curve": np.zeros(1)},
        {"oob_score": "high"},
        {"sampling": {"n_rows": 0, "n_draws": 5, "weights": None, "checksum": 0}},
        {"sampling": {"n_rows": 2, "n_draws": 5, "weights": -np.ones(2), "checksum": 0}},
    ],
    ids=lambda entry: next(iter(entry)),
)
def test_inconsistent_stored_results_are_rejected(tmp_path, entry):
    RegressionForest(2).fit(*make_regression_data()).save(path := tmp_path / "forest")
    contents = read_model(path)
    write_model(path, contents._replace(extras=contents.extras | entry))
    with pytest.raises(ValueError, match=next(iter(entry))):
        treecore.load(path)


# The size of compressed trees varies, but one bit for each of 10,000 rows would be 1,250 bytes.
MAX_SIZE_DIFFERENCE = 500


def test_a_forest_keeps_no_rows():
    create_forest = partial(RegressionForest, 5, max_depth=2, random_state=0)
    small, large = (create_forest().fit(*make_regression_data(n)) for n in (100, 10_000))
    assert len(pickle.dumps(large)) < len(pickle.dumps(small)) + MAX_SIZE_DIFFERENCE


@pytest.mark.parametrize("class_weight", ["balanced", "balanced_subsample", {0: 1, 1: 5}])
def test_class_weights_leave_no_trace_of_the_labels(class_weight):
    forest = ClassificationForest(5, max_depth=1, class_weight=class_weight, random_state=0)
    small, large = (
        pickle.dumps(forest.fit(X, y > 1)) for X, y in map(make_regression_data, (100, 10_000))
    )
    assert len(large) < len(small) + MAX_SIZE_DIFFERENCE


def test_a_warm_start_detects_other_class_weights():
    X, y = make_regression_data()
    forest = ClassificationForest(30, class_weight={0: 1, 1: 2}, oob_score=True, warm_start=True)
    forest.fit(X, y > 1).set_params(n_estimators=31).fit(X, y > 1)
    with pytest.raises(ValueError, match="same rows, weights"):
        forest.set_params(n_estimators=32, class_weight={0: 1, 1: 3}).fit(X, y > 1)


@pytest.mark.parametrize("bootstrap", [True, False])
def test_files_and_pickles_contain_no_sample_weights(tmp_path, bootstrap):
    X, y = make_regression_data(10_000)
    weights = np.random.default_rng(0).random(len(y)) * (X[:, 4] > 0.1)
    forest = RegressionForest(2, max_depth=1, bootstrap=bootstrap).fit(X, y, weights)
    forest.save(tmp_path / "forest")
    assert max(len(pickle.dumps(forest)), (tmp_path / "forest").stat().st_size) < 5000
    for duplicate in copy.copy(forest), copy.deepcopy(forest):
        assert_array_equal(duplicate.estimators_samples_, forest.estimators_samples_)
    for stored in pickle.loads(pickle.dumps(forest)), treecore.load(tmp_path / "forest"):
        with pytest.raises(AttributeError, match="sample_weight"):
            _ = stored.estimators_samples_


@parametrize_forests
@pytest.mark.parametrize(
    "options",
    [{}, {"max_features": None}, {"splitter": "random"}, {"min_samples_leaf": 0.03}],
    ids=str,
)
def test_a_clone_of_a_member_refits_to_the_same_tree(forest_class, make_data, options, tmp_path):
    X, y = make_data()
    forest = forest_class(3, **options).fit(X, y, np.linspace(1, 3, len(y)))
    for member, rows in zip(forest, forest.estimators_samples_, strict=True):
        member.save(tmp_path / "member")
        refitted = clone(treecore.load(tmp_path / "member"))
        refitted.fit(X, y, np.bincount(rows, minlength=len(y)))
        for name in "feature", "threshold", "value":
            assert_array_equal(getattr(refitted.tree_, name), getattr(member.tree_, name))


@pytest.mark.parametrize(
    "options",
    [
        {"oob_score": True},
        {"oob_importance": True, "max_depth": 1},
        {"quantiles": True, "bootstrap": False},
    ],
    ids=str,
)
def test_a_warm_start_detects_the_same_targets_with_other_rows(options):
    X, y = make_regression_data()
    forest = RegressionForest(30, warm_start=True, random_state=0, **options).fit(X, y)
    for other in X[::-1], make_regression_data(seed=1)[0]:
        with pytest.raises(ValueError, match="need the same rows"):
            forest.set_params(n_estimators=32).fit(other, y)
    assert len(forest.fit(np.asfortranarray(X, np.float32), y)) == 32


@pytest.mark.parametrize("class_weight", [None, "balanced", {"b": 3}])
def test_warm_start_batches_may_omit_and_add_classes(class_weight, tmp_path):
    X, y = make_classification_data(600)
    forest = ClassificationForest(4, warm_start=True, class_weight=class_weight, random_state=0)
    first = forest.fit(X[y != "a"], y[y != "a"]).predict_proba(X)
    forest.set_params(n_estimators=8).fit(X[y != "b"], y[y != "b"])
    assert forest.classes_.tolist() == ["a", "b", "c"]
    by_tree = np.array([member.predict_proba(X) for member in forest])
    assert_allclose(by_tree[:4].mean(axis=0), np.insert(first, 0, 0, axis=1))
    assert not by_tree[4:, :, 1].any()
    assert np.mean(by_tree[4:].mean(axis=0)[y == "a", 0]) > 0.9
    forest.save(tmp_path / "forest")
    assert_allclose(treecore.load(tmp_path / "forest").predict_proba(X), by_tree.mean(axis=0))
    with pytest.raises(ValueError, match="one type of label"):
        forest.set_params(n_estimators=9).fit(X, np.arange(600) % 2)


@pytest.mark.filterwarnings("ignore:.*drawn by every tree")
@pytest.mark.parametrize("name", [name for name in CASES if "forest" in name])
def test_a_stored_forest_keeps_its_samples_through_a_warm_start(name):
    forest = treecore.load(Path(__file__).parents[1] / f"models/0.1.0/{name}.treecore")
    expected, n_trees = list(getattr(forest, "estimators_samples_", [])), len(forest)
    forest.set_params(warm_start=True, n_estimators=n_trees + 2, oob_score=forest.bootstrap)
    samples = forest.fit(*make_dataset(name)).estimators_samples_
    assert_array_equal(samples[: len(expected)], expected)
    assert [len(set(rows)) for rows in samples] == [m.tree_.root.n_samples for m in forest]


@pytest.mark.filterwarnings("ignore:.*drawn by every tree")
@pytest.mark.parametrize("max_depth", [1, None])
def test_a_warm_start_accepts_the_same_rows_with_unused_and_rare_categories(max_depth):
    frame, y = make_mixed_frame(400)
    rng = np.random.default_rng(0)
    frame["id"] = [f"row{index}x" for index in range(400)]
    frame["code"] = [f"k{code}x" for code in rng.integers(0, 100, 400)]
    weights = rng.integers(0, 4, 400)
    options = {"max_depth": max_depth, "oob_score": True, "random_state": 0}
    warm = RegressionForest(10, warm_start=True, **options).fit(frame, y, weights)
    warm.set_params(n_estimators=20).fit(frame, y, weights)
    whole = RegressionForest(20, **options).fit(frame, y, weights)
    assert_array_equal(warm.oob_prediction_, whole.oob_prediction_)
