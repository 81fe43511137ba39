"""The methods that look into a fitted tree, or make a smaller estimator from it."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from treecore import ClassificationTree, ModelTree, RegressionTree


@pytest.fixture(scope="module")
def dataset():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=300), "kind": rng.choice(list("abcde"), 300)})
    y = (X["x"] + 2 * X["kind"].isin(["a", "d"]) + rng.normal(size=300)).to_numpy()
    return X.assign(x=X["x"].mask(rng.random(300) < 0.1)), y


@pytest.fixture(scope="module")
def model(dataset):
    return RegressionTree().fit(*dataset)


def test_prune_equals_a_fit_with_that_alpha(model, dataset):
    path = model.pruning_path()
    for alpha, cost, n_leaves in zip(*path, strict=True):
        pruned = model.prune(alpha)
        assert (pruned.ccp_alpha, pruned.ccp_alpha_) == (alpha, alpha)
        assert pruned.get_n_leaves() == n_leaves
        assert pruned.loss(*dataset).mean() == pytest.approx(cost) == pruned.cost(0)
        assert (clone(pruned).fit(*dataset).predict(dataset[0]) == pruned.predict(dataset[0])).all()
    assert (model.ccp_alpha, model.get_n_leaves()) == (0, path.n_leaves[0])


def test_pruning_in_stages_equals_pruning_at_once(model):
    path, staged = model.pruning_path(), model
    for alpha, n_leaves in zip(path.ccp_alphas, path.n_leaves, strict=True):
        staged = staged.prune(alpha)
        assert staged.get_n_leaves() == n_leaves


def test_an_alpha_below_the_fitted_one_is_an_error(model):
    with pytest.raises(ValueError, match=r"below ccp_alpha_=0\.1"):
        model.prune(0.1).prune(0.05)


@pytest.mark.parametrize("alpha", [-1, np.nan, "cv", None, True])
def test_an_invalid_alpha_is_rejected(model, alpha):
    for method in model.prune, model.cost:
        with pytest.raises((ValueError, TypeError), match="alpha must be a number"):
            method(alpha)


def test_collapse_gives_a_node_the_mean_of_its_rows(model, dataset):
    X, y = dataset
    before = model.predict(X)
    for node in model.tree_.root, model.tree_.root.left, model.tree_.root.right.left:
        rows, expected = model.rows(node.id, X), before.copy()
        expected[rows] = y[rows].mean()
        collapsed = model.collapse(node.id)
        assert len(rows) == node.n_samples
        assert collapsed.predict(X) == pytest.approx(expected)
        assert collapsed.get_n_leaves() == model.get_n_leaves() - node.n_leaves + 1
    assert (model.predict(X) == before).all()


def test_prune_at_zero_removes_a_split_that_collapse_left_without_gain():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0.1, 0.7, 0.7, 0.1]
    halves = RegressionTree(min_samples_leaf=1).fit(X, y).collapse(4).collapse(1)
    assert (halves.get_n_leaves(), halves.prune(0).get_n_leaves()) == (2, 1)


@pytest.mark.parametrize("node_id", [-1, 10**30, 1.0, True, None])
def test_an_invalid_node_is_rejected(model, dataset, node_id):
    with pytest.raises((ValueError, TypeError), match="node_id"):
        model.collapse(node_id)
    with pytest.raises((ValueError, TypeError), match="node_id"):
        model.rows(node_id, dataset[0])


def test_prune_on_scores_a_model_tree_by_its_equations(dataset):
    X, y = dataset
    model = ModelTree(ridge=0, extrapolation=None, min_samples_leaf=8).fit(X[:200], y[:200])
    held_out = X[200:], y[200:]
    best = model
    for node in reversed(range(model.tree_.node_count)):  # bottom-up, by whole predictions
        if best.collapse(node).loss(*held_out).sum() <= best.loss(*held_out).sum():
            best = best.collapse(node)
    assert 1 < best.get_n_leaves() < model.get_n_leaves()
    assert (model.prune_on(*held_out).predict(X) == best.predict(X)).all()


def test_pruned_trees_stay_monotonic():
    rng = np.random.default_rng(0)
    X = np.sort(rng.uniform(0, 6, 300))[:, None]
    y = X[:, 0] + 2 * np.sin(3 * X[:, 0]) + rng.normal(size=300)
    model = RegressionTree(monotonic_cst=[1], min_samples_leaf=1).fit(X, y)
    smaller = [model.collapse(node) for node in range(model.tree_.node_count)]
    smaller += [model.prune_on(X, y[::-1]), *map(model.prune, model.pruning_path().ccp_alphas)]
    assert all((np.diff(pruned.predict(X)) >= 0).all() for pruned in smaller)


@pytest.mark.parametrize("ccp_risk", ["impurity", "error"])
def test_prune_on_uses_class_weights(ccp_risk):
    X, y = [[0], [0], [0], [0], [1]], ["a", "a", "a", "a", "b"]
    held_out = [[1]] * 3 + [[0]] * 5, list("aabaaaaa")
    for class_weight, n_leaves in (None, 1), ({"a": 1, "b": 3}, 2):
        model = ClassificationTree(class_weight=class_weight, min_samples_leaf=1, ccp_risk=ccp_risk)
        model.fit(X, y)
        assert model.prune_on(*held_out).get_n_leaves() == n_leaves


def test_the_risk_is_that_of_the_fit(dataset):
    X, y = dataset[0], dataset[1] > 1
    model = ClassificationTree(ccp_risk="error").fit(X, y).set_params(ccp_risk="impurity")
    assert model.cost(0) == pytest.approx(1 - model.score(X, y))
    assert model.tree_.root.cost == pytest.approx(min(y.mean(), 1 - y.mean()))


def test_errors_are_those_of_the_predictions_that_monotonic_cst_allows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3))
    y = X.sum(axis=1) + 2 * rng.normal(size=300) > 0
    model = ClassificationTree(ccp_risk="error", monotonic_cst=[1, -1, 0], min_samples_leaf=1)
    path = model.fit(X, y).pruning_path()
    assert path.n_leaves[0] == model.get_n_leaves() > 10
    for alpha, cost in zip(path.ccp_alphas, path.costs, strict=True):
        pruned = model.prune(alpha)
        assert pruned.cost(0) == pytest.approx(cost) == 1 - pruned.score(X, y)


def test_cv_results_belong_to_the_fit_that_made_them(model, dataset):
    chosen = RegressionTree(ccp_alpha="cv").fit(*dataset)
    assert chosen.cv_results_["n_leaves"].tolist() == model.pruning_path().n_leaves.tolist()
    for other in model, chosen.collapse(0), chosen.set_params(ccp_alpha=0).fit(*dataset):
        assert not hasattr(other, "cv_results_")
