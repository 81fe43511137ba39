"""Boosters against independent answers: a naive booster, XGBoost and scikit-learn's losses."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics

from tests.reference import naive_booster
from tests.support.boosters import create_booster, get_trees, make_classes, make_table
from treecore import RegressionBooster
from treecore._boosting.bins import compute_edges
from treecore._model.elementary import compute_exp

OBJECTIVES = {
    "squared_error": {},
    "huber": {"huber_delta": 0.4},
    "quantile": {"quantile": 0.7},
    "poisson": {},
    "gamma": {},
    "tweedie": {"tweedie_power": 1.3},
}


def assert_equals_naive(X, y, weights, offset, objective, options, leaf_size=3, categories=()):
    model = create_booster(
        y,
        objective=objective,
        n_estimators=3,
        learning_rate=0.4,
        max_leaf_nodes=5,
        l2_regularization=0.0 if categories else 0.7,
        min_samples_leaf=leaf_size,
        splitter="best",
        categorical_features=list(categories),
        category_penalty=0,
        **options,
    ).fit(X, y, weights, offset=offset)
    start = model._state.model.summation.base_score + offset[:, None]
    parameter = next(iter(options.values()), None)
    if objective != "quantile":
        gradients, _ = naive_booster.compute_derivatives(objective, y, start, parameter)
        assert_allclose(weights @ gradients, 0, atol=1e-6)
    expected = naive_booster.boost(
        *(X, y, weights, start, objective),
        rounds=3,
        rate=0.4,
        max_leaves=5,
        l2=model.l2_regularization,
        min_leaf=leaf_size,
        parameter=parameter,
        categories=categories,
    )
    assert_allclose(model.predict_raw(X, offset).reshape(expected.shape), expected, atol=1e-8)


@pytest.mark.parametrize("objective", [*OBJECTIVES, 2, 3])
def test_the_exact_search_equals_a_naive_booster(objective):
    X, y = make_table(520, missing_fraction=0.1)
    weights, offset = np.random.default_rng(1).uniform([[0.5], [-0.3]], [[2], [0.3]], (2, len(y)))
    if objective not in OBJECTIVES:
        y, objective = make_classes(y, objective), "log_loss"
    assert_equals_naive(X, y, weights, offset, objective, OBJECTIVES.get(objective, {}))


@pytest.mark.parametrize("seed", range(12))
def test_generated_tables_equal_a_naive_booster(seed):
    rng = np.random.default_rng(seed)
    row_count = rng.integers(5, 700)
    X = np.c_[
        rng.standard_cauchy(row_count),
        rng.integers(0, 400, row_count),
        rng.normal(size=row_count) * (rng.random(row_count) < 0.6),
    ]
    y = rng.standard_t(2, row_count) + rng.choice([0, 3]) * (X[:, 1] > 200)
    X[rng.random(X.shape) < rng.choice([0, 0.3])] = np.nan
    weights, offset = rng.uniform(0.1, 3, row_count), np.zeros(row_count)
    assert_equals_naive(X, y, weights, offset, "squared_error", {}, int(rng.choice([1, 2, 30])))


def test_category_splits_equal_the_best_of_all_subsets():
    X, y = make_table(400, missing_fraction=0.1)
    assert_equals_naive(X, y, np.ones(400), np.zeros(400), "squared_error", {}, 1, categories=[4])


@pytest.mark.parametrize("is_classification", [False, True])
def test_the_exact_search_equals_that_of_xgboost(is_classification):
    xgboost = pytest.importorskip("xgboost")
    X, y = (array.astype(np.float32) for array in make_table(20_000, missing_fraction=0.05))
    y = make_classes(y, 2) if is_classification else y
    shared = {"n_estimators": 8, "learning_rate": 0.5, "max_depth": 4, "n_jobs": 1}
    model = create_booster(y, splitter="best", min_samples_leaf=1, l2_regularization=2, **shared)
    expected = (xgboost.XGBClassifier if is_classification else xgboost.XGBRegressor)(
        tree_method="exact", min_child_weight=0, reg_lambda=2, base_score=float(y.mean()), **shared
    ).fit(X, y)
    assert_allclose(
        model.fit(X, y).predict_raw(X), expected.predict(X, output_margin=True), atol=1e-4
    )


def test_binned_thresholds_are_few_and_lose_nothing_on_few_values():
    X, y = make_table(3000)
    model = create_booster(y, n_estimators=30, splitter="binned", max_bins=16).fit(X, y)
    thresholds = np.concatenate([tree.threshold[tree.feature == 0] for tree in get_trees(model)])
    ranks = np.sort(X[:, 0]).searchsorted(np.unique(thresholds))
    assert 10 < len(ranks) <= 15
    assert_allclose(ranks, np.round(ranks / 187.5) * 187.5, atol=1)
    binned, exact = (
        create_booster(y, n_estimators=10, splitter=splitter).fit(X.round(2), y).predict(X.round(2))
        for splitter in ("binned", "best")
    )
    assert_array_equal(binned, exact)


def test_common_values_leave_their_bins_to_a_long_tail():
    counts = np.r_[np.full(100, 1000), np.ones(1500, int)]
    edges = compute_edges(np.arange(1600.0), counts, 255)
    assert_array_equal(edges[:100], np.arange(100) + 0.5)
    assert len(edges) == 255
    assert np.diff(edges[99:-1]).max() <= 10


def test_a_linear_leaf_is_the_ridge_fit_of_its_rows():
    rng = np.random.default_rng(0)
    X, weights = rng.random((4000, 2)), rng.uniform(0.5, 2, 4000)
    y = 3 * X[:, 0] - 2 * X[:, 1] + 0.3 * rng.normal(size=4000)
    model = RegressionBooster(
        n_estimators=1, learning_rate=1, max_depth=2, l2_regularization=0, linear_leaves=True
    ).fit(X, y, weights)
    leaves = model.apply(X)[:, 0]
    for leaf in np.unique(leaves):
        rows = leaves == leaf
        design, roots = np.c_[X[rows], np.ones(rows.sum())], np.sqrt(weights[rows])
        fit = np.linalg.lstsq(design * roots[:, None], y[rows] * roots)[0]
        assert_allclose(model.predict(X[rows]), design @ fit, atol=0.04)
    assert_array_equal(model.predict([[1e9, -1e9]]), model.predict([[2.0, -1.0]]))


@pytest.mark.parametrize(
    ("parameters", "metric"),
    [
        ({}, metrics.mean_squared_error),
        ({"objective": "absolute_error"}, metrics.mean_absolute_error),
        (
            {"objective": "quantile", "quantile": 0.2},
            lambda y, p: metrics.mean_pinball_loss(y, p, alpha=0.2),
        ),
        ({"objective": "poisson"}, lambda y, p: metrics.mean_poisson_deviance(y, p) / 2),
        ({"objective": "gamma"}, lambda y, p: metrics.mean_gamma_deviance(y, p) / 2),
        ({"objective": "tweedie"}, lambda y, p: metrics.mean_tweedie_deviance(y, p, power=1.5) / 2),
    ],
)
def test_loss_equals_scikit_learns(parameters, metric):
    X, y = make_table()
    model = create_booster(y, n_estimators=5, **parameters).fit(X, y)
    assert model.loss(X, y).mean() == pytest.approx(metric(y, model.predict(X)), rel=1e-10)


@pytest.mark.parametrize("class_count", [2, 4])
def test_the_scores_are_negative_log_losses_of_the_stages(class_count):
    X, y = make_table(900)
    y, weights = make_classes(y, class_count), np.arange(900) % 3 + 1.0
    model = create_booster(y, n_estimators=4, subsample=0.6, linear_leaves=True).fit(
        X[:600], y[:600], weights[:600], X_val=X[600:], y_val=y[600:]
    )
    for scores, rows, row_weights in [
        (model.train_score_, slice(600), weights[:600]),
        (model.validation_score_, slice(600, None), None),
    ]:
        stages = model.staged_predict_proba(X[rows])
        expected = [-metrics.log_loss(y[rows], p, sample_weight=row_weights) for p in stages]
        assert_allclose(scores[1:], expected, rtol=1e-12)


def test_exp_is_within_two_ulp():
    x = np.r_[np.linspace(-707, 709, 20_001), np.linspace(-1, 1, 2001)]
    assert_allclose(compute_exp(x), np.exp(x), rtol=4.5e-16)
    assert_array_equal(compute_exp([-np.inf, -800, 0, 800, np.nan]), [0, 0, 1, np.inf, np.nan])
