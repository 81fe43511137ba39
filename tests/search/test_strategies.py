"""Every search strategy gives the tree of the histogram search, or of exhaustive NumPy code."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from treecore import (
    BoostedStumps,
    ClassificationForest,
    ClassificationTree,
    RegressionForest,
    RegressionTree,
    Stump,
    best_split,
)
from treecore._common import threads
from treecore._growth import builder, row_merging

SPLIT_ARRAYS = ["feature", "threshold", "missing_go_to_left", "n_node_samples", "level_goes_left"]
VALUE_ARRAYS = ["value", "impurity", "weighted_n_node_samples"]


def list_trees(model):
    return [member.tree_ for member in getattr(model, "estimators_", [model])]


def assert_same_trees(actual, expected, tolerance=0.0):
    for first, second in zip(list_trees(actual), list_trees(expected), strict=True):
        assert first.has_unequal_weights == second.has_unequal_weights
        for name in SPLIT_ARRAYS:
            assert_array_equal(getattr(first, name), getattr(second, name), name)
        for name in VALUE_ARRAYS:
            values = getattr(first, name), getattr(second, name)
            assert_allclose(*values, rtol=tolerance, atol=tolerance, err_msg=name)


def make_data(rng, row_count, value_counts, missing_fraction=0.05):
    X = rng.integers(0, value_counts, (row_count, len(value_counts))).astype(float)
    y = np.sin(X).sum(axis=1) + rng.normal(size=row_count)
    X[rng.random(X.shape) < missing_fraction] = np.nan
    return X, y


@settings(max_examples=60)
@given(
    seed=st.integers(0, 2**32 - 1),
    value_counts=st.lists(st.sampled_from([2, 5, 40, 6000]), min_size=1, max_size=6),
    row_count=st.sampled_from([7, 12, 16, 100, 1500]),
    min_samples_leaf=st.sampled_from([1, 3]),
    is_classification=st.booleans(),
    is_weighted=st.booleans(),
)
def test_counting_and_small_nodes_equal_the_histogram_search(
    seed, value_counts, row_count, min_samples_leaf, is_classification, is_weighted
):
    rng = np.random.default_rng(seed)
    X, y = make_data(rng, row_count, [*value_counts, 1], 0.1 * (seed % 2))
    X[:, -1] = 0
    y, forest_class = (y > 0, ClassificationForest) if is_classification else (y, RegressionForest)
    weights = rng.integers(1, 4, row_count) if is_weighted else None
    parameters = {"min_samples_leaf": min_samples_leaf, "max_features": 2, "random_state": 0}
    # A constraint rules out the other strategies, and on a constant column it changes nothing.
    expected = forest_class(2, monotonic_cst={len(value_counts): 1}, **parameters)
    actual = forest_class(2, **parameters)
    assert_same_trees(actual.fit(X, y, weights), expected.fit(X, y, weights))


@settings(max_examples=120)
@given(
    seed=st.integers(0, 2**32 - 1),
    value_counts=st.lists(st.sampled_from([1, 2, 3, 7, 20, 10**9]), min_size=1, max_size=7),
    row_count=st.sampled_from([9, 60, 700]),
    class_count=st.sampled_from([0, 2, 3, 9]),
    limits=st.sampled_from([{}, {"min_samples_leaf": 4}, {"min_weight_fraction_leaf": 0.01}]),
    max_features=st.sampled_from([None, 1, 0.5]),
    has_categories=st.booleans(),
)
def test_batches_of_nodes_equal_the_search_of_each_node(
    seed, value_counts, row_count, class_count, limits, max_features, has_categories
):
    rng = np.random.default_rng(seed)
    X, y = make_data(rng, row_count, value_counts, 0.15 * (seed % 2))
    X += (X > 100) * (1e13 * (np.arange(row_count) % 3))[:, None]  # clusters that share codes
    y = y.argsort().argsort() * class_count // row_count if class_count else y.round(seed % 3)
    categories = [j for j, count in enumerate(value_counts) if count <= 20 and has_categories]
    estimator = (ClassificationTree if class_count else RegressionTree)(
        max_features=max_features,
        categorical_features=categories,
        random_state=seed,
        **{"min_samples_leaf": 1} | limits,
    )
    weights = np.r_[1, rng.integers(1, 5, row_count - 1)]
    actual = estimator.fit(X, y, weights).tree_
    # Only integer weights are searched in batches.
    expected = estimator.fit(X, y, weights / 2).tree_
    for name in SPLIT_ARRAYS:
        assert_array_equal(getattr(actual, name), getattr(expected, name), name)
    assert_allclose(actual.value, expected.value, rtol=1e-12, atol=1e-12)
    assert_allclose(actual.impurity, expected.impurity, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("is_classification", [False, True])
def test_batches_of_the_largest_size_equal_the_histogram_search(is_classification):
    X, y = make_data(np.random.default_rng(0), 26_000, [3, 400, 10**9, 10**9, 1])
    X[:, -1] = 0
    y, tree_class = (y > 0, ClassificationTree) if is_classification else (y, RegressionTree)
    parameters = {"min_samples_leaf": 1, "max_features": 2, "random_state": 0}
    expected = tree_class(monotonic_cst={4: 1}, **parameters).fit(X, y)
    assert_same_trees(tree_class(**parameters).fit(X, y), expected)


@pytest.mark.parametrize("max_leaf_nodes", [50, 2**31 - 1, 2**62])
@pytest.mark.parametrize("convert", [np.asarray, csr_array])
def test_any_leaf_limit_gives_one_tree_on_any_number_of_threads(max_leaf_nodes, convert):
    rng = np.random.default_rng(0)
    X = rng.random((40_000, 12))
    y = X[:, 0] + rng.normal(size=len(X)) / 5
    actual, expected = (
        RegressionTree(max_depth=6, max_leaf_nodes=max_leaf_nodes, n_jobs=n_jobs).fit(convert(X), y)
        for n_jobs in (3, 1)
    )
    assert_same_trees(actual, expected)


def test_a_small_node_tells_apart_values_that_share_a_code():
    x = np.r_[np.linspace(-1e6, 1e6, 500), 1 + np.arange(6) * 1e-12][:, None]
    y = np.r_[np.zeros(500), 5, 5, 7, 9, 9, 6]
    assert_array_equal(RegressionTree(min_samples_leaf=1).fit(x, y).predict(x), y)


@pytest.mark.parametrize("sign", [-1, 1])
@pytest.mark.parametrize("missing_target", [0, 1])
def test_a_split_inside_an_outermost_code_keeps_its_missing_side(sign, missing_target):
    values = np.random.default_rng(0).random(5000).clip(0.1)  # a mode makes it use every code
    x = sign * np.r_[values, 1e30, 2e30, [np.nan] * 50][:, None]
    y = np.r_[np.zeros(5001), 1, [missing_target] * 50]
    assert_array_equal(RegressionTree(max_depth=1, min_samples_leaf=1).fit(x, y).predict(x), y)


@pytest.mark.parametrize("class_count", [40, 300])
@pytest.mark.parametrize("min_samples_leaf", [1, 20])
def test_many_classes_give_the_exhaustive_gini_gain(class_count, min_samples_leaf):
    rng = np.random.default_rng(class_count)
    X, y = make_data(rng, 900, [3, 30, 900])
    y, weights = y.argsort().argsort() * class_count // 900, rng.integers(1, 4, 900)
    indicators = np.eye(class_count)[y] * weights[:, None]

    def compute_cost(mask):
        totals = indicators[mask].sum(axis=0)
        return totals.sum() - (totals**2).sum() / totals.sum()

    masks = [
        (x <= threshold) | (np.isnan(x) & missing_left)
        for x in X.T
        for threshold in np.unique(x[~np.isnan(x)])
        for missing_left in (False, True)
    ]
    masks = [mask for mask in masks if min_samples_leaf <= mask.sum() <= 900 - min_samples_leaf]
    expected = compute_cost(y >= 0) - min(compute_cost(m) + compute_cost(~m) for m in masks)
    split = best_split(
        X, y, sample_weight=weights, criterion="gini", min_samples_leaf=min_samples_leaf
    )
    assert split.gain == pytest.approx(expected / weights.sum(), rel=1e-10)
    tree = ClassificationTree(min_samples_leaf=min_samples_leaf).fit(X, y, weights)
    leaves = tree.apply(X)
    totals = np.array([indicators[leaves == leaf].sum(axis=0) for leaf in leaves])
    assert_allclose(tree.predict_proba(X), totals / totals.sum(axis=1, keepdims=True))


def test_a_stump_on_a_category_finds_the_best_pair_of_many_classes():
    rng = np.random.default_rng(0)
    categories, y = rng.integers(0, 10, 3000), rng.integers(0, 150, 3000)
    counts = np.zeros((10, 150))
    np.add.at(counts, (categories, y), 1)
    expected = np.maximum(counts[:, :, None], counts[:, None, :]).sum(axis=0).max() / 3000
    X = categories[:, None]
    assert Stump(categorical_features=[0]).fit(X, y).score(X, y) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("estimator", "is_weighted", "tolerance"),
    [
        (ClassificationTree(), False, 0),
        (ClassificationTree(criterion="entropy", max_leaf_nodes=20, min_samples_leaf=1), True, 0),
        (ClassificationTree(min_samples_leaf=200, categorical_features=[0]), False, 0),
        (ClassificationForest(3, random_state=0), True, 0),
        (RegressionForest(3, random_state=0, categorical_features=[1]), False, 1e-12),
        (RegressionForest(3, random_state=0, splitter="random", max_depth=5), False, 1e-12),
    ],
    ids=repr,
)
def test_merging_equal_rows_keeps_the_tree(estimator, is_weighted, tolerance, monkeypatch):
    rng = np.random.default_rng(0)
    X, y = make_data(rng, 6000, [4, 6, 5])
    y = y if tolerance else np.digitize(y, [0, 1])
    weights = rng.integers(0, 4, 6000) if is_weighted else None
    calls, sum_groups = [], row_merging.sum_groups
    monkeypatch.setattr(row_merging, "sum_groups", lambda *a: calls.append(1) or sum_groups(*a))
    actual = type(estimator)(**estimator.get_params()).fit(X, y, weights)
    assert len(calls) == len(list_trees(actual))
    monkeypatch.setattr(row_merging, "MIN_ROW_COUNT", 6001)
    assert_same_trees(actual, estimator.fit(X, y, weights), tolerance)


@pytest.mark.parametrize("is_classification", [False, True])
def test_copying_a_subtrees_rows_keeps_the_tree(is_classification):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(9000, 3)), np.zeros((9000, 120))]
    y = X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=9000)
    y, tree_class = (y > 0, ClassificationTree) if is_classification else (y, RegressionTree)
    weights = rng.integers(0, 3, 9000)
    # Only the wide table is large enough to be copied.
    actual, expected = tree_class().fit(X, y, weights), tree_class().fit(X[:, :3], y, weights)
    assert_same_trees(actual, expected, 1e-11)


@pytest.mark.parametrize(
    ("class_count", "weight_unit"), [(0, None), (2, None), (4, 1), (0, 1), (0, 0.3), (2, 0.3)]
)
def test_a_large_node_equals_the_sparse_search(class_count, weight_unit):
    """It is searched in runs if the weights are integers, and else streamed."""
    rng = np.random.default_rng(class_count)
    X, y = make_data(rng, 160_000, [2, 7, 300, 9000, 3, 10**9, 10**9, 10**9, 10**9], 0.01)
    X[:, 5] = np.sort(X[:, 5])  # the first rows do not show the range
    X[rng.random(len(X)) < 0.6, 6] = 0
    # An unbalanced split comes first, so that its larger child subtracts from streamed histograms.
    y += 9 * (X[:, 8] > 9e8) + 3 * (X[:, 5] > 4e8) + 2 * (X[:, 6] > 2e8)
    tree_class = ClassificationTree if class_count else RegressionTree
    y = y.argsort().argsort() * class_count // len(y) if class_count else y
    weights = weight_unit and weight_unit * rng.integers(1, 4, len(y))
    expected = tree_class(max_depth=3, n_jobs=1).fit(csr_array(X), y, weights)
    actual = tree_class(max_depth=3, n_jobs=1).fit(X, y, weights)
    assert_same_trees(actual, expected, 1e-11)
    assert_same_trees(tree_class(max_depth=3, n_jobs=3).fit(X, y, weights), actual)


@pytest.mark.parametrize("criterion", ["squared_error", "gini", "entropy", "zero_one"])
@pytest.mark.parametrize("kind", ["category", "missing", "shared code", "second group", "noise"])
def test_runs_of_rows_equal_the_search_of_the_whole_node(criterion, kind):
    rng = np.random.default_rng(0)
    X = rng.random((140_000, 34 if kind == "second group" else 2), np.float32).astype(float)
    X[:, 0] = rng.integers(0, 9, len(X))
    X[rng.random(len(X)) < 0.1, 1] = np.nan
    signal = {"category": X[:, 0] % 3 == 1, "missing": np.isnan(X[:, 1]), "noise": 0}
    y = rng.normal(size=len(X)) + 9 * signal.get(kind, X[:, -1] > 0.4)
    if kind == "shared code":
        X[:, 1] = np.where(abs(X[:, 1] - 0.4) < 0.001, 0.4 + (X[:, 1] - 0.4) * 1e-6, X[:, 1])
    is_regression = criterion == "squared_error"
    tree_class = RegressionTree if is_regression else ClassificationTree
    estimator = Stump() if criterion == "zero_one" else tree_class(criterion=criterion, max_depth=1)
    estimator.set_params(categorical_features=[0])
    y, weights = y if is_regression else np.digitize(y, [0, 4]), rng.integers(1, 3, len(X))
    actual, expected = (estimator.fit(X, y, weights * unit).tree_ for unit in (1, 0.5))
    for name in SPLIT_ARRAYS:
        assert_array_equal(getattr(actual, name), getattr(expected, name), name)
    assert_allclose(actual.value, expected.value, rtol=1e-11, atol=1e-13)
    assert_allclose(actual.impurity, expected.impurity, rtol=1e-11)


@pytest.mark.parametrize(
    "estimator",
    [
        RegressionTree(max_depth=1),
        RegressionTree(max_leaf_nodes=30),
        RegressionTree(max_leaf_nodes=90, monotonic_cst={0: 1}, min_samples_leaf=20),
        RegressionTree(max_depth=4, max_features=7, random_state=0),
        RegressionTree(max_depth=2, criterion="absolute_error"),
        BoostedStumps(5),
    ],
    ids=repr,
)
def test_threads_inside_a_node_keep_the_tree(estimator, monkeypatch):
    X, y = make_data(np.random.default_rng(0), 3000, [5, 40, 3000, 14, 200])
    X = np.c_[X, X[:, ::-1]]  # every feature ties with one in another thread's range
    y = y > 0 if hasattr(estimator, "predict_proba") else y
    parameters = estimator.get_params() | {"categorical_features": [3, 6]}
    expected = type(estimator)(**parameters | {"n_jobs": 1}).fit(X, y)
    searched, run_task_queue = [], threads.run_task_queue

    def record_queue(task, items, thread_count):
        searched.append(thread_count)
        run_task_queue(task, items, thread_count)

    monkeypatch.setattr(threads, "NANOSECONDS_PER_THREAD", 1000)
    monkeypatch.setattr(builder, "MIN_LOOKAHEAD_NANOSECONDS", 1000)
    monkeypatch.setattr(threads, "run_task_queue", record_queue)
    assert_same_trees(type(estimator)(**parameters | {"n_jobs": 3}).fit(X, y), expected)
    assert searched.count(3) > 1  # one of them quantized the matrix
