"""``ccp_alpha="cv"`` against rpart, and against fitting every fold at every alpha."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, KFold

from treecore import ClassificationTree, CustomTree, ModelTree, RegressionTree
from treecore._pruning.cross_validation import make_folds
from treecore._pruning.validation_set import ValidationSet

RPART_FITS = {
    "airquality": ["anova", "deep", "weighted"],
    "car_test_frame": ["anova", "weighted"],
    "cars93": ["categorical_information", "gini"],
    "cpus": ["anova", "deep"],
    "cu_summary": ["anova", "minbucket1"],
    "iris": ["gini", "information"],
    "kyphosis": ["gini", "gini_weighted", "information"],
    "mtcars": ["anova"],
    "solder_balance": ["anova", "coarse"],
    "stagec": ["gini", "information_weighted"],
}


def make_noisy_data(n_rows=150, n_outputs=1):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(n_rows, 3))
    return X, np.exp((X[:, :n_outputs] + rng.normal(size=(n_rows, n_outputs)) / 2).squeeze() / 2)


def assert_same_results(first, second):
    pd.testing.assert_frame_equal(*(pd.DataFrame(m.cv_results_) for m in (first, second)))


@pytest.mark.parametrize("name", [f"{data}_{c}" for data, cs in RPART_FITS.items() for c in cs])
def test_rpart_tables(reference_data_directory, name):
    case = json.loads((reference_data_directory / f"reference/rpart/{name}.json").read_text())
    table = pd.read_csv(
        reference_data_directory / "reference/rpart" / case["data"], keep_default_na=False
    )
    X, y, w = table[case["features"]], table[case["target"]], table.get(case["weight_column"])
    model = RegressionTree()
    if case["criterion"] != "squared_error":
        criterion = case["criterion"].replace("information", "entropy")
        model = ClassificationTree(criterion=criterion, ccp_risk="error")
    model.set_params(
        min_samples_split=case["control"]["minsplit"],
        min_samples_leaf=case["control"]["minbucket"],
        categorical_features=case["categorical"],
    ).fit(X, y, sample_weight=w)
    root_cost = case["root_risk"] / case["nodes"][0]["weight"]

    path, exact = model.pruning_path(), pd.DataFrame(case["exact_cptable"])[::-1]
    assert path.n_leaves.tolist() == (exact["nsplit"] + 1).tolist()
    np.testing.assert_allclose(path.ccp_alphas / root_cost, exact["CP"], rtol=1e-9)
    np.testing.assert_allclose(path.costs / root_cost, exact["rel_error"], rtol=1e-9)
    if case["sound"]["fitted"] and case["classes"]:
        assert model.predict(X).tolist() == case["fitted"]

    folds = [(table["fold"] != k, table["fold"] == k) for k in range(1, 6)]
    results = model.set_params(ccp_alpha="cv", cv=folds).fit(X, y, sample_weight=w).cv_results_
    for row in case["sound"]["xval_rows"]:
        expected = case["cptable"][row]
        actual = [results[key][-1 - row] / root_cost for key in ("cv_loss", "cv_std_error")]
        assert actual == pytest.approx([expected["xerror"], expected["xstd"]], rel=1e-9)


@pytest.mark.parametrize(
    ("model", "n_outputs"),
    [
        (RegressionTree(), 2),
        (RegressionTree(criterion="absolute_error"), 1),
        (RegressionTree(criterion="poisson"), 1),
        (RegressionTree(monotonic_cst=[1, 0, 0]), 1),
        (ModelTree(), 1),
        (ClassificationTree(), 2),
        (ClassificationTree(ccp_risk="error", monotonic_cst=[0, 1, -1]), 1),
        (ClassificationTree(ccp_risk="error", class_weight={0: 3, 1: 1}), 1),
    ],
    ids=repr,
)
def test_one_pass_equals_a_fit_per_fold_and_alpha(model, n_outputs):
    X, y = make_noisy_data(n_outputs=n_outputs)
    y = (y > 1).astype(int) if isinstance(model, ClassificationTree) else y
    w = np.random.default_rng(2).uniform(1, 2, len(X))
    scored = w * np.where(y == 0, 3, 1) if getattr(model, "class_weight", None) else w
    min_rule_model, one_se_model = (
        clone(model).set_params(ccp_alpha=rule, cv=KFold(3)).fit(X, y, w)
        for rule in ("cv", "cv-1se")
    )

    alphas = min_rule_model.cv_results_["ccp_alpha"]
    losses = np.empty((len(alphas), len(X)))
    for k, alpha in enumerate([*np.sqrt(alphas[:-1] * alphas[1:]), np.inf]):
        for train, test in KFold(3).split(X):
            fold = clone(model).set_params(ccp_alpha=alpha).fit(X[train], y[train], w[train])
            losses[k, test] = fold.loss(X[test], y[test])
            if getattr(model, "ccp_risk", None) == "impurity":
                errors = np.array(fold.predict_proba(X[test])) - np.eye(2)[y[test].T]
                losses[k, test] = (errors**2).sum(axis=2).mean(axis=0)
    mean = np.average(losses, axis=1, weights=scored)
    error = np.sqrt((losses - mean[:, None]) ** 2 @ scored) / scored.sum()
    np.testing.assert_allclose(min_rule_model.cv_results_["cv_loss"], mean, rtol=1e-9)
    np.testing.assert_allclose(min_rule_model.cv_results_["cv_std_error"], error, rtol=1e-9)

    best = np.flatnonzero(mean <= mean.min() * (1 + 1e-9))[-1]
    assert min_rule_model.ccp_alpha_ == alphas[best]
    assert one_se_model.ccp_alpha_ == alphas[mean <= mean[best] + error[best]][-1]
    refit = clone(model).set_params(ccp_alpha=one_se_model.ccp_alpha_).fit(X, y, w)
    np.testing.assert_array_equal(refit.tree_.value, one_se_model.tree_.value)


def test_default_folds_are_shuffled_and_stratified():
    codes = np.repeat([0, 1, 2], [50, 20, 3]).astype(np.int32)[:, None]
    folds = list(make_folds(5, ValidationSet.from_weights(codes, None, None), codes, None, seed=0))
    assert sorted(np.concatenate([fold.test_rows for fold in folds])) == list(range(73))
    for weights, held_out in folds:
        assert np.flatnonzero(weights == 0).tolist() == held_out.tolist()
        assert np.bincount(codes[held_out, 0], minlength=3).tolist() in ([10, 4, 1], [10, 4, 0])
        assert len(set(np.diff(held_out[:10]))) > 1


def test_only_random_state_changes_the_folds():
    X, y = make_noisy_data(3000)
    first, again, threaded, other = (
        RegressionTree(ccp_alpha="cv", **options).fit(X, y).cv_results_["cv_loss"].tolist()
        for options in ({"n_jobs": 1}, {"n_jobs": 1}, {"n_jobs": 3}, {"random_state": 5})
    )
    assert first == again == threaded != other


def test_rows_of_weight_zero_are_dropped_before_the_folds_are_made():
    X, y = make_noisy_data()
    is_retained = np.arange(len(X)) % 3 > 0
    model = RegressionTree(ccp_alpha="cv")
    assert_same_results(
        clone(model).fit(X, y, is_retained * 1.0), model.fit(X[is_retained], y[is_retained])
    )


@pytest.mark.parametrize("weight", [1 / 150, 1e-170, 2500.0, 1e300])
def test_small_or_large_weights_do_not_change_the_standard_error(weight):
    X, y = make_noisy_data()
    model = RegressionTree(ccp_alpha="cv-1se")
    assert_same_results(clone(model).fit(X, y, np.full(150, weight)), model.fit(X, y))


def test_survey_weights_choose_the_tree_of_normalized_weights():
    X, y = make_noisy_data()
    weights = np.random.default_rng(0).uniform(200, 5000, len(y))
    model = RegressionTree(ccp_alpha="cv-1se")
    assert_same_results(clone(model).fit(X, y, weights), model.fit(X, y, weights / weights.mean()))


class ClassFrequencies:
    def fit(self, X, y):
        self.probability = y.mean()

    def predict_proba(self, X):
        return np.tile([1 - self.probability, self.probability], (len(X), 1))

    def predict(self, X):
        return np.full(len(X), self.probability > 0.5)


def compute_squared_error(model, X, y, sample_weight):
    return sample_weight @ (y - model.probability) ** 2


@pytest.mark.parametrize(
    "model",
    [
        ClassificationTree(),
        ClassificationTree(criterion="entropy"),
        CustomTree(ClassFrequencies(), compute_squared_error, max_depth=2, max_thresholds=9),
    ],
    ids=["gini", "entropy", "custom"],
)
def test_pruning_keeps_the_split_that_locates_a_rare_class(model):
    rng = np.random.default_rng(0)
    X = rng.random((5000, 1))
    y = rng.random(5000) < np.where(X[:, 0] > 0.8, 0.3, 0.01)
    pruned = [clone(model).set_params(ccp_alpha=rule).fit(X, y) for rule in ("cv", "cv-1se")]
    pruned.append(clone(model).fit(X[::2], y[::2]).prune_on(X[1::2], y[1::2]))
    for tree in pruned:
        assert tree.tree_.root.threshold == pytest.approx(0.8, abs=0.02)


def test_repeating_the_folds_does_not_narrow_the_standard_error():
    X, y = make_noisy_data()
    folds = list(KFold(3).split(X))
    assert_same_results(*(RegressionTree(ccp_alpha="cv", cv=folds * n).fit(X, y) for n in (1, 9)))


@pytest.mark.parametrize("scale", [2.0**-400, 2.0**400])
def test_the_scale_of_the_target_does_not_change_the_choice(scale):
    X, y = make_noisy_data()
    plain, scaled = (RegressionTree(ccp_alpha="cv-1se").fit(X, y * s) for s in (1, scale))
    assert 1 < plain.get_n_leaves() == scaled.get_n_leaves()
    errors = scaled.cv_results_["cv_std_error"] / scale**2
    assert errors == pytest.approx(plain.cv_results_["cv_std_error"])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("n_rows", [1, 2, 3, 12])
@pytest.mark.parametrize(
    "model", [ClassificationTree(), RegressionTree(), RegressionTree(criterion="poisson")], ids=repr
)
def test_few_rows_and_a_class_of_one(model, n_rows):
    X, y = np.arange(n_rows)[:, None], (np.arange(n_rows) == 0) * 1
    model = clone(model).set_params(ccp_alpha="cv-1se", min_samples_leaf=1).fit(X, y)
    assert model.get_n_leaves() == 1


def test_groups_are_passed_to_the_splitter():
    X, y = make_noisy_data()
    groups = np.arange(len(X)) % 7
    folds = GroupKFold(3).split(X, y, groups)
    by_splitter = RegressionTree(ccp_alpha="cv", cv=GroupKFold(3)).fit(X, y, groups=groups)
    assert_same_results(by_splitter, RegressionTree(ccp_alpha="cv", cv=folds).fit(X, y))
    with pytest.raises(ValueError, match="groups reaches only a splitter"):
        RegressionTree(ccp_alpha="cv").fit(X, y, groups=groups)


@pytest.mark.parametrize(
    "cv",
    [
        1,
        True,
        2.5,
        "5",
        None,
        [],
        [1, 2],
        [([], [1])],
        [([0], [150])],
        [([-1], [1])],
        [([0.5], [1])],
    ],
    ids=repr,
)
def test_invalid_folds_are_rejected(cv):
    with pytest.raises((ValueError, TypeError), match=r"^cv "):
        RegressionTree(ccp_alpha="cv", cv=cv).fit(*make_noisy_data())


def test_verbose_counts_the_folds(capsys):
    RegressionTree(ccp_alpha="cv", cv=4, verbose=True).fit(*make_noisy_data())
    assert "4/4" in capsys.readouterr().err
