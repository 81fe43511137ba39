"""The batch predictor returns the same results as the predictor for few rows."""

import numpy as np
import pytest

import treecore
from treecore._tree.batch_predictor import BatchPredictor


def make_edge_case_rows(rng, n_rows):
    """Values that float32 cannot tell apart, few and many categories, and NaNs."""
    close = 1 + rng.random(n_rows) * 1e-9
    X = np.c_[rng.normal(size=n_rows), close, rng.integers(0, [5, 40], (n_rows, 2))]
    X[rng.random(X.shape) < 0.05] = np.nan
    return X


@pytest.mark.parametrize("n_classes", [2, 7, 40])
@pytest.mark.parametrize("leaf_size", [1, 30])
def test_large_batches_equal_small_batches(n_classes, leaf_size):
    rng = np.random.default_rng(0)
    forest = treecore.ClassificationForest(
        5, min_samples_leaf=leaf_size, categorical_features=[2, 3], random_state=0
    ).fit(make_edge_case_rows(rng, 1000), rng.integers(n_classes, size=1000))
    X = make_edge_case_rows(rng, 3001)
    for model in forest, forest.estimators_[0]:
        for method in model.predict, model.predict_proba, model.apply:
            expected = np.concatenate([method(part) for part in np.array_split(X, 300)])
            np.testing.assert_array_equal(method(X), expected)


@pytest.mark.parametrize(
    ("row_count", "feature_count", "category_count"),
    [(20_000, 3, 300), (20_000, 3, 0), (600, 700, 0), (3000, 2, 700)],
    ids=["large with lists", "large", "small batches", "lists"],
)
def test_each_tree_layout_finds_the_same_leaves(row_count, feature_count, category_count):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count, feature_count))
    X[:, 0] = rng.integers(category_count or 9, size=row_count)
    X[::7][rng.random(X[::7].shape) < 0.2] = np.nan
    tree = (
        treecore.RegressionTree(
            min_samples_leaf=1,
            categorical_features=[0] if category_count else [],
            category_penalty=0,
        )
        .fit(X, rng.normal(size=row_count))
        .tree_
    )
    predictor = BatchPredictor([tree], [tree.value[:, 0]], 1.0)
    assert predictor.prepare()
    X, leaves = rng.permuted(X, axis=0), np.empty((row_count, 1), np.intp)
    X[:200] = np.nan_to_num(X[:200])
    predictor.apply(X, leaves)
    np.testing.assert_array_equal(leaves[:, 0], tree.apply(X))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("method", ["predict", "predict_proba", "apply"])
def test_infinity_is_found_in_a_late_row_of_an_unused_column(dtype, order, method):
    X = np.zeros((5000, 3), dtype, order)
    X[:, 0] = np.arange(5000)
    model = treecore.ClassificationTree().fit(X, X[:, 0] > 99)
    X[-1, 2] = -np.inf
    with pytest.raises(ValueError, match=r"'x2' \w+ infinity"):
        getattr(model, method)(X)
