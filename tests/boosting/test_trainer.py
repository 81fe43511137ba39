"""Early stopping, warm starts, objectives' errors, and one model for every form of the input."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import softmax

from tests.support.boosters import create_booster, get_trees, make_classes, make_table
from treecore import ClassificationBooster, RegressionBooster
from treecore._boosting.holdout import select_held_out_rows

X, Y = make_table()
QUICK = {"learning_rate": 0.3}


def test_early_stopping_refits_on_all_rows():
    X_all, y = make_table(3000)
    model = create_booster(y, subsample=1, **QUICK).fit(X_all[:2000], y[:2000])
    assert model.score(X_all[2000:], y[2000:]) > 0.9
    assert {tree.n_node_samples[0] for tree in get_trees(model)} == {2000}
    assert len(model.train_score_) == model.n_iter_ + 1 == len(model.estimators_) + 1


def test_noise_is_not_fitted():
    y = np.random.default_rng(1).normal(size=len(X))
    assert create_booster(y).fit(X, y).predict(X).std() < 0.15


def test_a_validation_set_picks_its_best_round_and_is_not_fitted():
    X_val, y_val = make_table(seed=1)
    model = create_booster(Y, n_estimators=500, n_iter_no_change=10, **QUICK)
    model.fit(X, Y, X_val=X_val, y_val=y_val)
    longer = create_booster(Y, n_estimators=model.n_iter_ + 9, **QUICK).fit(X, Y)
    stages = list(longer.staged_predict(X_val))
    assert np.argmin([np.mean((stage - y_val) ** 2) for stage in stages]) + 1 == model.n_iter_ < 500
    assert_allclose(model.predict(X_val), stages[model.n_iter_ - 1], rtol=1e-9)


def test_held_out_rows_are_stratified_and_keep_groups_and_rare_classes():
    y = np.repeat(np.int32([0, 1, 2, 3]), [900, 100, 2, 1])
    for mask in select_held_out_rows(y, None, 0):
        assert np.bincount(y[mask])[:2].tolist() == [180, 20]
        assert set(y[~mask]) == {0, 1, 2, 3}
    groups = np.arange(len(y)) // 7
    for mask in select_held_out_rows(y, groups, 0):
        assert not set(groups[mask]) & set(groups[~mask])
        assert set(y[~mask]) == {0, 1, 2, 3}


def test_groups_stop_the_memorization_of_repeated_rows():
    rng = np.random.default_rng(0)
    groups = np.arange(1000) // 10
    X_repeated, y = rng.random((100, 3))[groups], rng.normal(size=100)[groups]
    model = create_booster(y, **QUICK)
    assert model.fit(X_repeated, y).score(X_repeated, y) > 0.9
    assert model.fit(X_repeated, y, groups=groups.astype(str)).score(X_repeated, y) < 0.6


def test_thirty_rows_and_a_class_of_two():
    assert create_booster(Y).fit(X[:30], 5 * X[:30, 0]).score(X, 5 * X[:, 0]) > 0.8
    labels = np.where(np.arange(30) < 2, 2, X[:30, 0] > 0.5)
    model = create_booster(labels).fit(X[:30], labels)
    assert model.classes_.tolist() == [0, 1, 2]
    assert model.score(X, (X[:, 0] > 0.5) * 1) > 0.85


@pytest.mark.parametrize("row_count", [1, 2, 3])
def test_very_few_rows(row_count):
    predicted = RegressionBooster().fit(X[:row_count], Y[:row_count]).predict(X)
    assert Y[:row_count].min() <= predicted.min() <= predicted.max() <= Y[:row_count].max()


def test_an_interval_has_its_coverage_and_quantiles_never_cross():
    X_all, y = make_table(6000)
    y += X_all[:, 3] * np.random.default_rng(1).normal(size=len(y))
    model = create_booster(y, objective="quantile", quantile=[0.1, 0.5, 0.52, 0.9], **QUICK)
    predicted = model.fit(X_all[:2000], y[:2000]).predict(X_all[2000:])
    assert (np.diff(predicted) >= 0).all()
    assert 0.75 <= np.mean((predicted[:, 0] <= y[2000:]) & (y[2000:] <= predicted[:, 3])) <= 0.85


def test_an_offset_is_exposure():
    rng = np.random.default_rng(0)
    exposure, rate = rng.uniform(0.1, 10, len(X)), np.where(X[:, 0] > 0.5, 6.0, 1.0)
    counts = rng.poisson(exposure * rate).astype(float)
    model = create_booster(counts, objective="poisson").fit(X, counts, offset=np.log(exposure))
    assert np.median(np.abs(model.predict(X) / rate - 1)) < 0.08
    assert_allclose(model.predict(X, np.log(exposure)), exposure * model.predict(X), rtol=1e-12)


def compute_softmax_derivatives(y, raw):
    probabilities = softmax(raw, axis=1)
    return probabilities - np.eye(3)[y], probabilities * (1 - probabilities)


@pytest.mark.parametrize(
    ("y", "function"),
    [(Y + 1e4, lambda y, raw: (raw - y, 1)), (make_classes(Y, 3), compute_softmax_derivatives)],
)
def test_a_custom_objective_equals_the_built_in_one(y, function):
    weights = np.arange(len(y)) % 4 * 1.0
    custom = create_booster(y, objective=function, n_estimators=5).fit(X, y, weights)
    built_in = create_booster(y, n_estimators=5).fit(X, y, weights)
    assert_allclose(custom.predict_raw(X), built_in.predict_raw(X), atol=1e-6)
    assert_allclose(np.diff(custom.train_score_), np.diff(built_in.train_score_), rtol=0.01)


@pytest.mark.parametrize("y", [Y, make_classes(Y, 3)])
def test_a_warm_start_equals_one_fit(y):
    parameters = {"subsample": 0.7, "max_features": 3, "linear_leaves": True}
    model = create_booster(y, n_estimators=3, warm_start=True, **parameters).fit(X, y)
    model.set_params(n_estimators=7).fit(X, y).fit(X, y)
    expected = create_booster(y, n_estimators=7, **parameters).fit(X, y)
    assert_array_equal(model.predict_raw(X), expected.predict_raw(X))
    assert_array_equal(model.train_score_, expected.train_score_)
    with pytest.raises(ValueError, match="below the 7 rounds"):
        model.set_params(n_estimators=2).fit(X, y)


@pytest.mark.parametrize("splitter", ["best", "binned", "random"])
def test_sparse_input_gives_the_model_of_dense_input(splitter):
    rng = np.random.default_rng(0)
    dense = rng.normal(size=(3000, 12)) * (rng.random((3000, 12)) < np.linspace(0, 0.5, 12))
    y = dense.sum(axis=1) + rng.normal(size=3000)
    dense[:40, 2:5] = np.nan
    model = create_booster(y, n_estimators=8, splitter=splitter, linear_leaves=True, subsample=0.8)
    expected = model.fit(dense, y).predict(dense)
    assert_array_equal(model.fit(sparse.csc_array(dense), y).predict(dense), expected)
    assert_array_equal(model.predict(sparse.csr_array(dense)), expected)


@pytest.mark.parametrize(
    "parameters",
    [
        {"splitter": "best", "subsample": 0.7},
        {"objective": "quantile", "linear_leaves": True},
        {"n_estimators": "auto", "learning_rate": 0.7},
    ],
    ids=str,
)
def test_threads_do_not_change_the_model(parameters):
    X_large, y = make_table(12_000, missing_fraction=0.05)
    weights = 1 + X_large[:, 4] ** 0
    first, second = (
        create_booster(
            y, **{"n_estimators": 5} | parameters, categorical_features=[4], n_jobs=count
        ).fit(X_large, y, weights * y)
        for count in (1, 3)
    )
    assert_array_equal(first.predict(X_large), second.predict(X_large))
    assert_array_equal(first.train_score_, second.train_score_)


def test_all_predictors_agree():
    rng = np.random.default_rng(0)
    X_large, y = make_table(3000, missing_fraction=0.1)
    X_large[:, 3] = rng.integers(300, size=3000)
    y = make_classes(y + X_large[:, 3] % 3, 3)
    model = create_booster(y, n_estimators=40, splitter="best", categorical_features=[3, 4])
    model.set_params(linear_leaves=True, category_penalty=0).fit(X_large, y)
    batch = model.predict_proba(X_large)
    assert_array_equal(np.vstack([model.predict_proba(p) for p in np.split(X_large, 30)]), batch)
    assert_array_equal(list(model.staged_predict_proba(X_large[:300]))[-1], batch[:300])
    assert [model.predict_one(row) for row in X_large[:20]] == batch[:20].argmax(axis=1).tolist()
    members = np.sum([member.predict(X_large) for member in model.estimators_[1::3]], axis=0)
    assert np.ptp(model.decision_function(X_large)[:, 1] - members) < 1e-12


@pytest.mark.parametrize("factor", [2.0**-700, 2.0**700])
def test_the_scales_of_targets_and_weights_do_not_matter(factor):
    weights = np.arange(len(Y)) % 3 + 1.0
    model = create_booster(Y, n_estimators=5, linear_leaves=True)
    expected = model.fit(X, Y, weights).predict(X)
    assert_allclose(model.fit(X, Y * factor, weights * factor).predict(X) / factor, expected)


def test_a_class_without_weight_has_probability_zero():
    y = make_classes(Y, 3)
    model = ClassificationBooster(n_estimators=5, class_weight={0: 1, 1: 0, 2: 1}).fit(X, y)
    assert not model.predict_proba(X)[:, 1].any()
    assert model.score(X[y != 1], y[y != 1]) > 0.9


@pytest.mark.parametrize(
    ("parameters", "arguments", "message"),
    [
        ({"learning_rate": 5, "n_estimators": 50}, {}, "diverged.*learning_rate"),
        ({"objective": "poisson"}, {"y": Y - 3}, "'poisson' needs y of at least 0"),
        ({"objective": "gamma"}, {"y": Y.round() - Y.round().min()}, "'gamma' needs y above 0"),
        ({"objective": "tweedie"}, {"y": 0 * Y}, "some y above 0"),
        ({"objective": "poisson"}, {"offset": 1e4 * Y}, "overflows"),
        ({"objective": lambda y, raw: (y * np.nan, 1)}, {}, "gradient of nan for row 0"),
        ({"objective": lambda y, raw: (raw - y, -y)}, {}, "hessian of -"),
        ({"objective": lambda y, raw: (raw - y, 0)}, {}, "hessian of 0 for every row"),
        ({"objective": lambda y, raw: raw - y}, {}, "must return"),
        ({"objective": lambda y, raw: (y[1:], 1)}, {}, "shape"),
        ({"quantile": [0.9, 0.1]}, {}, "increasing"),
        ({"interaction_cst": [0, 1]}, {}, "list of lists"),
        ({}, {"X_val": X}, "both X_val and y_val"),
        ({}, {"X_val": X, "y_val": Y, "offset": Y}, "offset_val"),
        ({}, {"offset": Y[1:]}, "offset"),
        ({}, {"offset": Y * np.nan}, "offset contains missing"),
        ({}, {"groups": np.zeros(len(Y))}, "no group can be held out"),
        ({}, {"X": pd.DataFrame(X), "offset": pd.Series(Y)[::-1]}, "different orders"),
    ],
)
def test_bad_input_is_named_and_the_model_is_kept(parameters, arguments, message):
    model = RegressionBooster(n_estimators=2).fit(X, Y)
    expected = model.predict(X)
    with pytest.raises(ValueError, match=message):
        model.set_params(**{"n_estimators": "auto"} | parameters).fit(
            **{"X": X, "y": Y} | arguments
        )
    assert_array_equal(model.predict(X), expected)


def test_the_learning_curve_and_the_progress_bar(capsys):
    from matplotlib.figure import Figure

    model = create_booster(Y, n_estimators=6, verbose=True).fit(X, Y, X_val=X[:50], y_val=Y[:50])
    assert "6/6" in capsys.readouterr().err
    training, validation = model.plot_learning_curve(Figure().subplots()).lines
    assert_array_equal(training.get_ydata(), -model.train_score_)
    assert_array_equal(validation.get_ydata(), -model.validation_score_)
