"""Monotonic and interaction constraints, and the limits of a tree."""

import numpy as np
import pandas as pd
import pytest

from tests.support.boosters import create_booster, get_trees, make_classes, make_table


def list_path_features(tree):
    paths = [set() for _ in range(tree.node_count)]
    for node, parent in enumerate(tree.parents[1:], 1):
        paths[node] = paths[parent] | {int(tree.feature[parent])}
    return paths


@pytest.mark.parametrize("splitter", ["best", "binned", "random"])
@pytest.mark.parametrize("linear_leaves", [False, True])
@pytest.mark.parametrize("objective", ["squared_error", "poisson", "quantile", "log_loss"])
def test_monotonic_constraints_hold_for_the_whole_model(splitter, linear_leaves, objective):
    X, y = make_table(500, missing_fraction=0.1)
    y = make_classes(y, 2) if objective == "log_loss" else y
    parameters = {"splitter": splitter, "linear_leaves": linear_leaves, "objective": objective}
    model = create_booster(y, n_estimators=12, monotonic_cst=[-1, 0, 1, 0, 0], **parameters)
    if objective == "quantile":
        model.set_params(quantile=[0.2, 0.8])
    model.fit(X, y)
    grid = np.linspace(-0.2, 1.2, 100)
    for feature, sign in (0, -1), (2, 1):
        rows = X[:30].repeat(len(grid), axis=0)
        rows[:, feature] = np.tile(grid, 30)
        changes = sign * np.diff(model.predict_raw(rows).reshape(30, len(grid), -1), axis=1)
        assert changes.min() >= 0 < changes.max()


@pytest.mark.parametrize(
    ("constraint", "is_allowed"),
    [
        ("no_interactions", lambda path: len(path) <= 1),
        ("pairwise", lambda path: len(path) <= 2),
        (
            [["a", "b"], [1, 2]],
            lambda path: any(path <= group for group in ({0, 1}, {1, 2}, {3, 4})),
        ),
    ],
)
def test_interaction_constraints_limit_every_path(constraint, is_allowed):
    X, y = make_table()
    X = pd.DataFrame(X, columns=list("abcde"))
    model = create_booster(y, n_estimators=20, interaction_cst=constraint, max_features=2).fit(X, y)
    paths = [path for tree in get_trees(model) for path in list_path_features(tree)]
    assert all(map(is_allowed, paths))
    assert set.union(*paths) >= {0, 1, 2, 4}
    assert max(map(len, paths)) == (1 if constraint == "no_interactions" else 2)


def test_given_values_hold_in_every_round_of_the_default_recipe():
    X, y = make_table()
    model = create_booster(y, max_depth=3, min_samples_leaf=25, subsample=1, linear_leaves=False)
    for tree in get_trees(model.fit(X, y)):
        assert tree.max_depth <= 3
        assert tree.n_node_samples.min() >= 25
        assert tree.n_node_samples[0] == len(y)
        assert tree.linear is None


def test_a_tree_without_limits_fits_every_row():
    X, y = make_table(40_000)  # its open leaves exceed the memory for histograms
    limits = {"max_leaf_nodes": None, "min_samples_leaf": 1, "l2_regularization": 0}
    model = create_booster(y, n_estimators=1, learning_rate=1, splitter="best", **limits)
    np.testing.assert_allclose(model.fit(X, y).predict(X), y, atol=1e-5)


def test_rows_and_columns_are_drawn_evenly():
    rng = np.random.default_rng(0)
    X, y = rng.random((1000, 4)), rng.random(1000)
    X[:, 0] = y
    model = create_booster(y, n_estimators=400, max_depth=1, max_features=1, subsample=0.3)
    trees = get_trees(model.set_params(learning_rate=1e-3, l2_regularization=0).fit(X, y))
    assert np.mean([tree.n_node_samples[0] for tree in trees]) == pytest.approx(300, abs=3)
    assert np.bincount([tree.feature[0] for tree in trees]) == pytest.approx([100] * 4, abs=30)


@pytest.mark.parametrize("category_count", [40, 1000])
def test_noise_categories_are_ignored_and_informative_ones_used(category_count):
    X, y = make_table(6000)
    rng = np.random.default_rng(1)
    X[:, 3] = rng.integers(category_count, size=len(y))
    model = create_booster(y, n_estimators=60, categorical_features=[3])
    assert model.fit(X[:4000], y[:4000]).feature_importances_[3] < 0.01
    y += 3 * rng.normal(size=category_count)[X[:, 3].astype(int)]
    assert model.fit(X[:4000], y[:4000]).score(X[4000:], y[4000:]) > 0.85
