"""The sparse search grows the tree that the dense search grows."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chisquare

import treecore
from treecore._criteria.registry import CRITERIA
from treecore._data import infer_and_encode_table
from treecore._growth.builder import grow_tree, quantize
from treecore._growth.parameters import GrowthParameters
from treecore._growth.targets import Targets

CRITERION_NAMES = ["squared_error", "absolute_error", "poisson", "gini", "entropy", "zero_one"]
EXACT_FIELDS = [
    *("children_right", "feature", "threshold", "missing_go_to_left", "has_missing_values"),
    *("n_node_samples", "weighted_n_node_samples", "value"),
]


def create_matrix(rng, row_count, column_count):
    X = rng.normal(size=(row_count, column_count))
    X = np.round(2 * X) if rng.random() < 0.5 else X
    X = abs(X) if rng.random() < 0.5 else X
    X[rng.random(X.shape) < rng.choice([0, 0, 0.15])] = np.nan
    densities = rng.choice([0.002, 0.02, 0.1, 0.5, 1], rng.choice([1, column_count]))
    return np.where(rng.random(X.shape) < densities, X, 0)


def create_targets(rng, criterion, row_count):
    shape = row_count, rng.choice([1, 1, 2]) if CRITERIA[criterion].supports_multiple_outputs else 1
    if CRITERIA[criterion].task == "classification":
        class_count = int(rng.choice([2, 2, 5, 40]))
        return Targets(
            rng.integers(class_count, size=shape, dtype=np.int32), (class_count,) * shape[1]
        )
    y = rng.poisson(2, shape) + rng.choice([0, 1]) * rng.random(shape) + rng.choice([0, 0, 1e9])
    y[0] += 1
    return Targets(y)


def create_weights(rng, row_count):
    counts = rng.integers(3, size=row_count) + np.eye(1, row_count)[0]
    return [None, counts, rng.random(row_count), 10 ** rng.uniform(-12, 0, row_count)][
        rng.integers(4)
    ]


def assert_same_tree(X, targets, parameters, weights=None, seed=0, n_threads=1):
    trees = []
    for table in X, scipy.sparse.csr_array(X):
        schema, encoded = infer_and_encode_table(table)
        matrix = quantize(encoded, schema.n_categories)
        trees.append(
            grow_tree(matrix, targets, parameters, weights, seed=seed, n_threads=n_threads)
        )
    expected, actual = trees
    for field in EXACT_FIELDS:
        assert_array_equal(
            getattr(actual, field), getattr(expected, field), f"{field}, seed {seed}"
        )
    assert_allclose(actual.impurity, expected.impurity, rtol=1e-10)
    return actual


@pytest.mark.parametrize("criterion", CRITERION_NAMES)
def test_random_options_give_the_dense_tree(criterion):
    for seed in range(100):
        rng = np.random.default_rng([seed, CRITERION_NAMES.index(criterion)])
        row_count, column_count = rng.choice([5, 30, 200, 500]), rng.choice([1, 3, 20, 300])
        targets = create_targets(rng, criterion, row_count)
        is_monotonic = targets.y.shape[1] == 1 and targets.max_classes <= 2 and rng.random() < 0.3
        parameters = GrowthParameters(
            criterion,
            min_samples_leaf=rng.choice([1, 1, 3]),
            min_weight_fraction_leaf=rng.choice([0, 0, 0.03]),
            min_impurity_decrease=rng.choice([0, 0, 0.00123]),
            max_leaf_nodes=rng.choice([None, None, 12]),
            max_features=rng.choice([None, 1, 1 + column_count // 10, column_count]),
            random_splits=rng.random() < 0.25,
            monotonic=rng.integers(-1, 2, column_count, np.int8) if is_monotonic else None,
            split_features=rng.integers(column_count, size=900) if rng.random() < 0.2 else None,
        )
        X = create_matrix(rng, row_count, column_count)
        assert_same_tree(X, targets, parameters, create_weights(rng, row_count), seed)


@pytest.mark.parametrize("max_features", [None, 1, 30])
@pytest.mark.parametrize(("max_leaf_nodes", "n_threads"), [(None, 1), (None, 2), (300, 1)])
def test_deep_trees_on_zipf_columns(max_features, max_leaf_nodes, n_threads):
    rng = np.random.default_rng(0)
    X = rng.random((3000, 900)) * (rng.random((3000, 900)) < 2 / np.arange(1, 901))
    targets = Targets(X @ rng.normal(size=(900, 1)))
    parameters = GrowthParameters(
        "squared_error", max_features=max_features, max_leaf_nodes=max_leaf_nodes
    )
    assert assert_same_tree(X, targets, parameters, n_threads=n_threads).max_depth > 20


def test_absolute_error_falls_back_when_most_targets_are_equal():
    rng = np.random.default_rng(0)
    X = np.round(rng.random((3000, 4)) * 30) * (rng.random((3000, 4)) < 0.7)
    y = rng.random((3000, 1)) * (rng.random((3000, 1)) < 0.05)
    assert assert_same_tree(X, Targets(y), GrowthParameters("absolute_error")).max_depth > 8


@pytest.mark.parametrize("criterion", [*CRITERION_NAMES, "linear"])
def test_best_split_and_split_costs(criterion):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X, y = create_matrix(rng, 60, 3), rng.integers(3, size=60)
        options = {"criterion": criterion, "sample_weight": create_weights(rng, 60)}
        matrix = scipy.sparse.csc_array(X)
        assert treecore.best_split(matrix, y, **options) == treecore.best_split(X, y, **options)
        for target in y, np.ones(60):
            assert_array_equal(
                treecore.split_costs(matrix, target, 1, **options),
                treecore.split_costs(X, target, 1, **options),
            )


@pytest.mark.parametrize("column_count", [257, 1000])
def test_draws_from_many_features_are_uniform(column_count):
    """Five equal columns, adjacent or not, are each the first drawn a fifth of the time."""
    X, columns = np.zeros((2, column_count)), [0, 1, 16, 32, column_count - 1]
    X[0, columns] = 1
    schema, encoded = infer_and_encode_table(scipy.sparse.csr_array(X))
    matrix, targets = quantize(encoded, schema.n_categories), Targets(X[:, :1].copy())
    parameters = GrowthParameters("squared_error", max_features=1)
    roots = [grow_tree(matrix, targets, parameters, seed=seed).feature[0] for seed in range(3000)]
    assert chisquare(np.bincount(roots)[columns]).pvalue > 0.001
