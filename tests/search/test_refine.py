"""Every node of larger trees against an exhaustive search.

The search quantizes, bins and bounds these nodes; the brute force's tables are too small for that.
"""

import numpy as np
import pytest

import treecore
from tests.reference.brute_force import CLASSIFICATION, COSTS, compute_midpoint
from tests.reference.exhaustive import compute_all_gains, compute_node_cost
from tests.support.generators import COLUMN_GENERATORS

WEIGHTS = {
    "none": lambda rng, n: None,
    "counts": lambda rng, n: rng.poisson(1, n) * 1.0,
    "real": lambda rng, n: rng.lognormal(0, 1.5, n),
}


def make_table(seed, criterion, shape, kinds, *, weights="none", missing=0.0, n_classes=2, noise=1):
    rng = np.random.default_rng(seed)
    n, d = shape
    X = np.column_stack(
        [COLUMN_GENERATORS[kind](rng, n) for kind in np.resize(rng.permutation(kinds), d)]
    )
    a, b, c = (np.searchsorted(np.sort(X[:, j]), X[:, j]) / n for j in rng.integers(0, d, 3))
    y = np.sin(7 * a) + 2 * b * (c > 0.95) + b + noise * rng.standard_t(3, n)
    X[rng.random(shape) < missing * rng.integers(0, 3, d)] = np.nan
    if criterion == "poisson":
        y = rng.poisson(np.exp(np.clip(y, -3, 3))) * 1.0
    elif criterion != "squared_error":
        # The exhaustive search for absolute error needs a column for each distinct target.
        n_values = n_classes if criterion in CLASSIFICATION else 24 if n < 10_000 else 5
        edges = np.quantile(y, np.linspace(0, 1, n_values + 1)[1:-1])
        y = np.digitize(y, edges) if criterion in CLASSIFICATION else np.digitize(y, edges) ** 1.5
    return X, y, WEIGHTS[weights](rng, n)


def assert_every_split_is_best(criterion, X, y, weights, max_depth, min_samples_leaf=1):
    limits = {"max_depth": max_depth, "min_samples_leaf": min_samples_leaf}
    if criterion == "zero_one":
        model, max_depth, min_samples_leaf = treecore.Stump(), 1, 1
    elif criterion in CLASSIFICATION:
        model = treecore.ClassificationTree(criterion=criterion, **limits)
    else:
        model = treecore.RegressionTree(criterion=criterion, **limits)
    tree = model.fit(X, y, sample_weight=weights).tree_
    X, w = X.astype(float), np.ones(len(y)) if weights is None else weights
    nodes = [(0, 0, np.flatnonzero(w))]
    for node, depth, rows in nodes:
        location, is_leaf = f"node {node} of {len(rows)} rows", tree.children_left[node] < 0
        assert tree.n_node_samples[node] == len(rows), location
        if depth == max_depth or np.ptp(y[rows]) == 0:
            assert is_leaf, location
            continue
        cost = compute_node_cost(criterion, y[rows], w[rows])
        assert tree.impurity[node] == pytest.approx(cost / w[rows].sum(), rel=1e-8), location
        gains, sorted_columns = compute_all_gains(
            criterion, X[rows], y[rows], w[rows], min_samples_leaf
        )
        if is_leaf:
            assert gains.max() <= 1e-9 * cost, location
            continue

        feature, threshold = tree.feature[node], tree.threshold[node]
        x, missing_left = X[rows, feature], bool(tree.missing_go_to_left[node])
        left = np.where(np.isnan(x), missing_left, x <= threshold)
        index = np.count_nonzero(x <= threshold) - 1
        chosen = (feature, index, int(not (missing_left and np.isnan(x).any())))
        first_best = np.unravel_index(np.argmax(gains >= gains.max() - 1e-13 * cost), gains.shape)
        assert gains[chosen] >= gains.max() - 1e-10 * cost, (
            f"{location}: {chosen}, not {first_best}"
        )
        assert chosen <= first_best, location
        low, high = sorted_columns[feature, index : index + 2]
        assert threshold == (np.inf if np.isnan(high) else compute_midpoint(low, high)), location
        if not np.isnan(x).any():
            assert missing_left == (w[rows[left]].sum() >= w[rows[~left]].sum()), location
        nodes.append((tree.children_left[node], depth + 1, rows[left]))
        nodes.append((tree.children_right[node], depth + 1, rows[~left]))


@pytest.mark.parametrize("kind", COLUMN_GENERATORS)
@pytest.mark.parametrize("criterion", COSTS)
def test_each_kind_of_column(criterion, kind):
    for seed, weights in enumerate(WEIGHTS):
        shape = [(200, 1), (2000, 2), (700, 3)][seed]
        options = {"weights": weights, "missing": 0.1 * (seed > 0), "n_classes": 2 + seed}
        table = make_table(seed, criterion, shape, [kind], **options)
        assert_every_split_is_best(criterion, *table, max_depth=5, min_samples_leaf=1 + 3 * seed)


@pytest.mark.parametrize("noise", [0, 0.3, 100])
@pytest.mark.parametrize("criterion", COSTS)
def test_full_depth(criterion, noise):
    table = make_table(1, criterion, (400, 6), list(COLUMN_GENERATORS), noise=noise)
    assert_every_split_is_best(criterion, *table, max_depth=None)


@pytest.mark.parametrize("n_columns", [8, 17, 33, 70])
@pytest.mark.parametrize("criterion", COSTS)
def test_wide_tables(criterion, n_columns):
    options = {"weights": "real", "missing": 0.1} if n_columns % 2 else {}
    X, y, w = make_table(n_columns, criterion, (500, n_columns), list(COLUMN_GENERATORS), **options)
    X[:, -1] = X[:, 0]
    assert_every_split_is_best(criterion, X.astype(np.float32), y, w, 4, min_samples_leaf=5)


@pytest.mark.parametrize("weights", ["none", "real"])
@pytest.mark.parametrize("n_classes", [3, 9, 30])
@pytest.mark.parametrize("criterion", CLASSIFICATION)
def test_many_classes(criterion, n_classes, weights):
    options = {"weights": weights, "missing": 0.05, "n_classes": n_classes, "noise": 0.2}
    table = make_table(n_classes, criterion, (1500, 6), list(COLUMN_GENERATORS), **options)
    assert_every_split_is_best(criterion, *table, max_depth=4)


@pytest.mark.parametrize(("weights", "missing"), [("none", 0), ("real", 0.1)])
@pytest.mark.parametrize("criterion", COSTS)
def test_more_distinct_values_than_16_bits_can_encode(criterion, weights, missing):
    kinds = ["continuous", "heavy_tailed", "clustered"]
    table = make_table(2, criterion, (100_000, 3), kinds, weights=weights, missing=missing)
    assert_every_split_is_best(criterion, *table, max_depth=3)


@pytest.mark.parametrize("criterion", COSTS)
def test_small_nodes_whose_values_share_a_code(criterion):
    rng = np.random.default_rng(0)
    x = rng.permutation(100_000) * 1.0
    y = np.where(abs(x - 50_000) < 60, rng.integers(2, 5, len(x)), 1 + 3 * (x > 50_000))
    assert_every_split_is_best(criterion, np.c_[np.exp(x / 200)], y, None, max_depth=12)


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error", "poisson"])
def test_ties_in_a_nearly_pure_node(criterion):
    """The node's cost, and with it the tie tolerance, is tiny relative to the sums."""
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(1000, 2)), np.r_[103.2, np.full(999, 110.3)]
        w = np.r_[0.1, rng.lognormal(0, 1.5, 999)]
        assert_every_split_is_best(criterion, X, y, w, max_depth=None)


@pytest.mark.parametrize("n_columns", [5, 40])
@pytest.mark.parametrize("weights", ["none", "counts"])
@pytest.mark.parametrize("criterion", ["squared_error", "gini", "entropy"])
def test_chains_of_unbalanced_splits(criterion, weights, n_columns):
    """The larger child of such a split reuses its parent's histogram."""
    for seed in range(3):
        options = {"weights": weights, "missing": 0.1 * seed, "n_classes": 2 + seed, "noise": seed}
        kinds = ["mostly_zero", "mostly_zero", "few_valued", "continuous"]
        table = make_table(seed, criterion, (6000 // n_columns + 500, n_columns), kinds, **options)
        assert_every_split_is_best(criterion, *table, max_depth=14, min_samples_leaf=1 + 2 * seed)


@pytest.mark.parametrize("weights", WEIGHTS)
def test_absolute_error_stays_shallow_on_a_target_that_is_mostly_zero(weights):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 3))
    y, w = 2.0 * (abs(X[:, :2]) < 0.4).all(axis=1), WEIGHTS[weights](rng, len(X))
    model = treecore.RegressionTree(criterion="absolute_error", min_samples_leaf=1)
    tree = model.fit(X, y, sample_weight=w).tree_
    assert tree.max_depth < 30
    X, y, w = (X, y, np.ones(len(y))) if w is None else (X[w > 0], y[w > 0], w[w > 0])
    assert (model.predict(X) == y).all()
    for node in np.flatnonzero(tree.children_left >= 0):
        rows, weight = model.rows(node, X), tree.weighted_n_node_samples
        cost, costs = compute_node_cost("absolute_error", y[rows], w[rows]), tree.impurity * weight
        assert costs[node] == pytest.approx(cost)
        assert w[rows] @ abs(y[rows] - tree.value[node].item()) == pytest.approx(cost)
        gain = cost - costs[node + 1] - costs[tree.children_right[node]]
        best = compute_all_gains("absolute_error", X[rows], y[rows], w[rows], 1)[0].max()
        assert gain == pytest.approx(best, abs=1e-9 * cost)
