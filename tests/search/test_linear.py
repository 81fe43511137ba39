"""The least-squares split search against a brute force that solves both sides from scratch."""

import numpy as np
import pytest

from tests.reference.least_squares import (
    KINDS,
    UNREGULARIZED_PARAMETERS,
    Node,
    make_edge_case_table,
)
from treecore import ModelTree, best_split, split_costs

parametrize_kinds = pytest.mark.parametrize("kind", KINDS)


def fit_model_tree(X, y, weights, categories, **options):
    return ModelTree(**UNREGULARIZED_PARAMETERS, categorical_features=categories, **options).fit(
        X, y, weights
    )


def assert_same_splits(first, second):
    for name in ("feature", "n_node_samples", "missing_go_to_left", "level_goes_left"):
        np.testing.assert_array_equal(getattr(first.tree_, name), getattr(second.tree_, name))


@parametrize_kinds
@pytest.mark.parametrize("min_rows", [1, 12])
def test_cost_of_every_threshold(kind, min_rows):
    X, y, weights, categories = make_edge_case_table(kind, 50, min_rows)
    node = Node(X, y, weights, categories, min_rows)
    options = {"sample_weight": weights, "categorical_features": categories}
    for feature in (0, 2):
        min_errors = {}
        for threshold, error in node.list_split_errors(feature):
            min_errors[threshold] = min(error, min_errors.get(threshold, np.inf))
        actual = split_costs(
            X, y, feature, criterion="linear", min_samples_leaf=min_rows, **options
        )
        np.testing.assert_allclose(actual.thresholds, list(min_errors), rtol=1e-15)
        np.testing.assert_allclose(
            actual.costs * weights.sum(), list(min_errors.values()), rtol=1e-6
        )


@parametrize_kinds
def test_best_split_has_the_minimum_error(kind):
    # Enough rows for the search to bound whole bins before it sorts any.
    X, y, weights, categories = make_edge_case_table(kind, 120 if kind == "everything" else 450, 0)
    node = Node(X, y, weights, categories, 8)
    options = {"sample_weight": weights, "categorical_features": categories}
    split = best_split(X, y, criterion="linear", min_samples_leaf=8, **options)
    x = node.X[:, split.feature]
    left = np.isin(x, list(map(float, split.levels))) if split.levels else x <= split.threshold
    left |= np.isnan(x) & split.missing_left
    assert left.sum() == split.n_left
    assert node.compute_split_error(left) == pytest.approx(node.find_min_error(), rel=1e-8, abs=0)
    sides = [Node(node.X[s], node.y[s], node.weights[s], categories) for s in (left, ~left)]
    gain = (node.error - sides[0].error - sides[1].error) / weights.sum()
    assert split.gain == pytest.approx(gain, rel=1e-6, abs=0)


@pytest.mark.parametrize("input_count", [15, 16, 17, 18])
def test_many_inputs(input_count):
    # Wide enough to add rows in panels, and with enough rows to bound bins.
    rng = np.random.default_rng(input_count)
    X, weights = rng.normal(size=(1400, input_count)), rng.uniform(0.5, 2, 1400)
    X[:, 0], X[:, 5] = rng.choice([*range(12), np.nan], 1400), X[:, 3] - X[:, 2]
    y = X[:, -1] * (X[:, 0] > 4) + X[:, 1] + rng.normal(size=1400)
    thresholds, errors = zip(*Node(X, y, weights, [], 40).list_split_errors(0), strict=True)
    model = fit_model_tree(X, y, weights, [], min_samples_leaf=40, max_depth=1, split_features=[0])
    assert model.tree_.threshold[0] == thresholds[np.argmin(errors)]
    costs = split_costs(X, y, 0, criterion="linear", min_samples_leaf=40, sample_weight=weights)
    np.testing.assert_allclose(costs.costs.min() * weights.sum(), min(errors), rtol=1e-9)


@parametrize_kinds
def test_every_split_of_a_tree_has_the_minimum_error(kind):
    X, y, weights, categories = make_edge_case_table(kind, 70, 1)
    model = fit_model_tree(X, y, weights, categories, min_samples_leaf=10, max_depth=3)
    assert model.get_depth() > 1
    for parent in np.flatnonzero(model.tree_.feature >= 0):
        rows = model.rows(parent, X)
        node = Node(X[rows], y[rows], weights[rows], categories, 10)
        left = np.isin(np.arange(len(node.X)), model.rows(parent + 1, node.X))
        assert node.compute_split_error(left) == pytest.approx(
            node.find_min_error(), rel=1e-8, abs=0
        )


@parametrize_kinds
def test_bounds_skip_no_better_threshold_in_a_large_node(kind):
    X, y, weights, categories = make_edge_case_table(kind, 5000, 2)
    y = np.random.default_rng(0).permutation(y)  # many nearly tied candidates
    options = {"criterion": "linear", "sample_weight": weights, "categorical_features": categories}
    numeric = [j for j in range(X.shape[1]) if j not in categories]
    curves = [split_costs(X, y, j, **options) for j in numeric]
    best = np.argmin(
        [curve.costs.min(initial=np.inf) * (1 + 1e-10 * j) for j, curve in enumerate(curves)]
    )
    tree = fit_model_tree(
        X, y, weights, categories, max_depth=1, min_samples_leaf=1, split_features=numeric
    )
    root = tree.tree_.root
    assert root.feature == numeric[best]
    assert root.threshold == curves[best].thresholds[curves[best].costs.argmin()]


@parametrize_kinds
@pytest.mark.parametrize(
    "settings", [UNREGULARIZED_PARAMETERS, {}], ids=["unregularized", "defaults"]
)
def test_order_scale_and_threads_change_no_split(kind, settings, count_threads):
    X, y, weights, categories = make_edge_case_table(kind, 1500, 3)
    X[:, 1] = X[:, 1].astype(np.float32) if kind == "plain" else X[:, 1]

    def fit(X, y, weights, n_jobs=1):
        model = ModelTree(**settings, categorical_features=categories, n_jobs=n_jobs)
        return model.fit(X, y, weights)

    model, order = fit(X, y, weights), np.random.default_rng(0).permutation(len(y))
    assert model.get_n_leaves() > 1
    assert_same_splits(model, fit(X[order], y[order], weights[order]))
    assert_same_splits(model, fit(X, y, weights * 1e-170))
    assert_same_splits(model, fit(X, y * 3, weights * 7))
    # More threads than columns, so that only growth can have started them all.
    thread_count, threaded_model = count_threads(fit, X, y, weights, n_jobs=9)
    assert 9 <= thread_count < 18  # subtree threads wait while a large node has its own
    np.testing.assert_array_equal(model.predict(X), threaded_model.predict(X))

    rescaled_X = X.copy()
    rescaled_X[:, 0] *= 1e100
    rescaled_X[:, 1] = rescaled_X[:, 1] * 2.0**-40 + (kind == "plain") * 2.0**-30
    other = fit(rescaled_X, y * 2.0**600, weights)
    assert_same_splits(model, other)
    np.testing.assert_allclose(
        other.predict(rescaled_X) / 2.0**600, model.predict(X), atol=1e-6 * y.std()
    )


@pytest.mark.parametrize("weight", [1e-6, 1, 30, 1e3, 1e6])
@pytest.mark.parametrize("outlier", [-1e12, 1e7])
def test_an_outlier_of_any_weight_hides_no_slope_on_the_other_side(outlier, weight):
    x = np.arange(40.0)
    y, weights = np.maximum(x - 10.5, 0) + 5 * (x > 10), np.ones(40)
    x[0], weights[0] = outlier, weight
    if outlier > 0:
        x[1:] *= -1
    split = best_split(x[:, None], y, sample_weight=weights, criterion="linear", min_samples_leaf=3)
    assert abs(split.threshold) == 10.5
