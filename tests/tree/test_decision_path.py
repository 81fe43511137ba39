"""``apply`` and ``decision_path``."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.tree import DecisionTreeRegressor

from treecore import RegressionForest, RegressionTree

X = np.random.default_rng(0).normal(size=(200, 3)).astype(np.float32)
y = X @ [1, 2, 3]


def test_paths_equal_scikit_learns():
    model = RegressionTree().fit(X, y)
    reference = DecisionTreeRegressor(min_samples_leaf=5).fit(X, y)
    for rows in X, X[7:8]:
        np.testing.assert_array_equal(model.apply(rows), reference.apply(rows), strict=True)
        actual, expected = model.decision_path(rows), reference.decision_path(rows)
        assert (actual.shape, actual.format) == (expected.shape, "csr")
        for part in "data", "indices", "indptr":
            np.testing.assert_array_equal(getattr(actual, part), getattr(expected, part))


def test_forest_paths_concatenate_tree_paths():
    forest = RegressionForest(3, random_state=0).fit(X, y)
    paths, starts = forest.decision_path(X)
    expected = [tree.decision_path(X).toarray() for tree in forest.estimators_]
    np.testing.assert_array_equal(paths.toarray(), np.hstack(expected))
    assert np.diff(starts).tolist() == [block.shape[1] for block in expected]


def test_no_rows():
    tree = RegressionTree().fit(X, y)
    assert tree.decision_path(X[:0]).shape == (0, tree.tree_.node_count)


def test_the_path_of_a_single_node():
    tree = RegressionTree().fit(X, np.ones(200))
    assert tree.decision_path(X[:2]).toarray().tolist() == [[1], [1]]


def test_the_paths_of_a_very_deep_tree():
    x = np.arange(1200)[:, None]
    tree = RegressionTree(min_samples_leaf=1).fit(x, x[:, 0] % 2)
    paths = tree.decision_path(x).toarray()
    assert paths.sum(axis=1).max() == 1200
    np.testing.assert_array_equal(paths.sum(axis=0), tree.tree_.n_node_samples)


@pytest.mark.parametrize("convert", [sparse.csr_array, sparse.csc_matrix, np.ndarray.tolist])
def test_tree_methods_accept_sparse_matrices_and_lists(convert):
    X = np.random.default_rng(0).integers(-1, 2, (50, 4))
    model = RegressionTree().fit(X, X.sum(axis=1))
    np.testing.assert_array_equal(model.tree_.apply(convert(X)), model.apply(X))
    assert (model.tree_.decision_path(convert(X)) != model.decision_path(X)).nnz == 0
