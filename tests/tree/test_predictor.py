"""Every prediction path against a plain traversal of ``tree_``."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from treecore import ClassificationForest, ClassificationTree, RegressionForest, RegressionTree

MODELS = {
    "tree": lambda **options: RegressionTree(min_samples_leaf=2, **options),
    "classes": lambda **options: ClassificationTree(min_samples_leaf=2, **options),
    "forest": lambda **options: RegressionForest(3, random_state=0, **options),
    "class forest": lambda **options: ClassificationForest(3, random_state=0, **options),
}
CATEGORY_COUNTS = [
    5,
    31,
    45,
    200,
]  # around the sizes at which a set of categories is stored another way


def make_strided(X):
    wide = np.zeros((2 * len(X), 3 * X.shape[1]), X.dtype)
    wide[::2, ::3] = X
    return wide[::2, ::3]


def make_unaligned(X):
    return np.frombuffer(b"\0" + X.tobytes(), X.dtype, offset=1).reshape(X.shape)


LAYOUTS = [
    np.ascontiguousarray,
    np.asfortranarray,
    make_strided,
    make_unaligned,
    lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    lambda X: X.astype(X.dtype.newbyteorder()),
]


def make_data(n_rows, seed, missing):
    """Numbers that float32 rounds, merges, flushes to zero or holds; then small counts."""
    rng = np.random.default_rng(seed)
    steps = rng.integers(-9, 9, (n_rows, 4))
    counts = rng.integers(0, CATEGORY_COUNTS, (n_rows, len(CATEGORY_COUNTS)))
    X = np.c_[rng.normal(size=n_rows), 1 + steps[:, 0] * 1e-10, steps[:, 1:] * [1e-60, 1e30, 1]]
    X = np.c_[X, counts]
    y = 5 * X[:, 0] + steps.sum(axis=1) + 4 * (counts % 3).sum(axis=1)
    X[rng.random(X.shape) < missing] = np.nan
    return X, y


@cache
def fit_model(name, categories, missing):
    X, y = make_data(1500, 0, missing)
    model = MODELS[name](categorical_features=[5, 6, 7, 8] if categories else "auto")
    return model.fit(X, y // 12 if "class" in name else y)


def get_trees(model):
    return [member.tree_ for member in getattr(model, "estimators_", [model])]


def find_reference_leaves(tree, X):
    leaves, pending = np.empty(len(X), np.intp), [(tree.root, np.arange(len(X)))]
    for node, rows in pending:
        if node.is_leaf:
            leaves[rows] = node.id
            continue
        x = X[rows, node.feature].astype(np.float64)
        if node.levels is None:
            known, left = ~np.isnan(x), x <= node.threshold
        else:
            # Every category occurs in training, so each number is its own code.
            known = np.isin(x, np.concatenate(tree.levels_at(node.id)))
            left = np.isin(x, list(map(float, node.levels)))
        left = np.where(known, left, node.missing_left)
        pending += [(node.left, rows[left]), (node.right, rows[~left])]
    return leaves


def assert_matches_reference(model, X, layouts=LAYOUTS[:1], sizes=(None,)):
    trees = get_trees(model)
    leaves = np.column_stack([find_reference_leaves(tree, X) for tree in trees])
    outputs = np.mean([t.value[ids, 0] for t, ids in zip(trees, leaves.T, strict=True)], axis=0)
    predict = getattr(model, "predict_proba", model.predict)
    for layout in layouts:
        for size in sizes:
            rows = layout(X[:size])
            assert_array_equal(model.apply(rows).reshape(len(rows), -1), leaves[:size])
            assert_allclose(predict(rows).reshape(len(rows), -1), outputs[:size], 0, 1e-13)
    assert [model.predict_one(row) for row in X[:20]] == model.predict(X)[:20].tolist()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("at_fit", "at_predict"), [(0, 0), (0, 0.1), (0.1, 0.1)])
@pytest.mark.parametrize("categories", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_any_rows_in_any_layout(name, categories, at_fit, at_predict, dtype):
    X = make_data(2051, 1, at_predict)[0].astype(dtype)
    assert_matches_reference(fit_model(name, categories, at_fit), X, LAYOUTS, [1, 7, 65, 257, None])


@pytest.mark.parametrize("name", ["tree", "forest"])
def test_values_at_and_adjacent_to_each_threshold(name):
    model, (X, _) = fit_model(name, False, 0), make_data(1500, 0, 0)
    tree, edges = get_trees(model)[0], []
    leaves = find_reference_leaves(tree, X)
    for node in np.flatnonzero(tree.feature >= 0):
        inside = (leaves >= node) & (leaves < tree.subtree_ends[node])
        rows, threshold = X[[inside.argmax()] * 3], tree.threshold[node]
        rows[:, tree.feature[node]] = np.nextafter(threshold, [-np.inf, threshold, np.inf])
        edges.append(rows)
    assert_matches_reference(model, np.vstack(edges), sizes=[100, None])


@pytest.mark.parametrize("name", ["tree", "forest"])
def test_one_missing_value_after_many_complete_rows(name):
    X, _ = make_data(20_000, 2, 0)
    X[-3] = np.nan
    assert_matches_reference(fit_model(name, True, 0.1), X)


def test_values_beyond_float32_and_signed_zeros():
    x = np.array([-1e308, -1e300, -1e39, -1e-320, -0.0, 0.0, 5e-324, 1e39, 1e300, 1e308])
    y = np.sign(x) + np.arange(10) * (x != 0)
    model = RegressionTree(min_samples_leaf=1).fit(x[:, None], y)
    for repeats in 1, 100:
        assert_array_equal(model.predict(np.tile(x, repeats)[:, None]), np.tile(y, repeats))


def test_unseen_categories_follow_missing_values():
    X, _ = make_data(2051, 1, 0.1)
    X[::3, 5:] += 1000
    with pytest.warns(UserWarning, match="not seen at fit"):
        assert_matches_reference(fit_model("tree", True, 0.1), X, sizes=[7, None])
