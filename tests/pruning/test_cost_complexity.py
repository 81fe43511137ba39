"""Pruning against every subtree of small trees, scikit-learn, rpart and the textbook."""

import json
from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from treecore import ClassificationTree, RegressionTree
from treecore._pruning import validation_set


def make_column(values):
    return np.array(values, float)[:, None]


def enumerate_subtrees(node):
    """Every way to prune below a node, each as its list of leaves."""
    if node.is_leaf:
        return [[node]]
    below = product(enumerate_subtrees(node.left), enumerate_subtrees(node.right))
    return [[node], *(left + right for left, right in below)]


def get_leaf_sizes(model):
    return model.tree_.n_node_samples[model.tree_.children_left < 0].tolist()


def find_smallest_optimal(subtrees, objective):
    best = min(subtrees, key=lambda leaves: (objective(leaves), len(leaves)))
    return [leaf.n_samples for leaf in best]


def compute_exact_cost(kind, y, w):
    """A node's summed cost in rational arithmetic, from its rows' integer targets and weights."""
    totals = {value: int(w[y == value].sum()) for value in set(y.tolist())}
    weight = sum(totals.values())
    if kind == "error":
        return weight - max(totals.values())
    if kind == "gini":
        return weight - Fraction(sum(t * t for t in totals.values()), weight)
    if kind == "absolute_error":
        return min(sum(t * abs(v - median) for v, t in totals.items()) for median in totals)
    mean = Fraction(sum(v * t for v, t in totals.items()), weight)
    return sum(t * (v - mean) ** 2 for v, t in totals.items())


def make_model(kind, **options):
    if kind in ("gini", "error"):
        risk = "error" if kind == "error" else "impurity"
        return ClassificationTree(ccp_risk=risk, min_samples_leaf=1, **options)
    return RegressionTree(criterion=kind, min_samples_leaf=1, **options)


# Few distinct values, so that tied alphas are the rule.
ROW = st.tuples(st.integers(0, 3), st.integers(0, 3), st.integers(0, 3), st.integers(1, 3))
TABLES = st.lists(ROW, min_size=1, max_size=16).map(np.array)
KINDS = ["squared_error", "absolute_error", "gini", "error"]


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=60)
@given(table=TABLES)
def test_the_path_is_that_of_all_subtrees(kind, table):
    X, y, w = table[:, :2], table[:, 2], table[:, 3]
    model = make_model(kind).fit(X, y, sample_weight=w / 7)
    rows = [model.rows(node, X) for node in range(model.tree_.node_count)]
    costs = [Fraction(compute_exact_cost(kind, y[r], w[r]), int(w.sum())) for r in rows]
    subtrees = enumerate_subtrees(model.tree_.root)
    min_costs = {}
    for leaves in subtrees:
        cost = sum(costs[leaf.id] for leaf in leaves)
        min_costs[len(leaves)] = min(cost, min_costs.get(len(leaves), cost))

    # Traverse the lower convex hull of cost against size.
    expected, alpha = [], Fraction(0)
    while True:
        size = min(min_costs, key=lambda n: (min_costs[n] + alpha * n, n))
        expected.append((alpha, min_costs[size], size))
        if size == 1:
            break
        alpha = min((min_costs[n] - min_costs[size]) / (size - n) for n in min_costs if n < size)

    path = model.pruning_path()
    np.testing.assert_allclose(np.transpose(path), np.array(expected, float), 1e-11, 1e-15)
    for (alpha, cost, size), listed in zip(expected, path.ccp_alphas, strict=True):
        best = find_smallest_optimal(
            subtrees, lambda t, a=alpha: sum(costs[leaf.id] + a for leaf in t)
        )
        assert (
            get_leaf_sizes(model.prune(listed)) == get_leaf_sizes(model.prune(float(alpha))) == best
        )
        assert model.prune(listed).cost(0.5) == pytest.approx(float(cost) + 0.5 * size)


@pytest.mark.parametrize("kind", ["absolute_error", "gini", "error"])
@settings(max_examples=60)
@given(table=TABLES, held_out=TABLES)
def test_prune_on_finds_the_smallest_subtree_of_minimum_loss(kind, table, held_out):
    model = make_model(kind, max_depth=4).fit(table[:, :2], table[:, 2])
    X, y, w = held_out[:, :2], held_out[:, 2], held_out[:, 3]
    losses = []
    for node, value in enumerate(model.tree_.value[:, 0]):
        if kind == "gini":
            size = int(model.tree_.n_node_samples[node])
            exact = np.array([Fraction(round(fraction * size), size) for fraction in value])
            is_class = (y[:, None] == model.classes_).astype(object)
            errors = ((exact - is_class) ** 2).sum(axis=1) + (1 - is_class.sum(axis=1))
        else:
            errors = y != model.classes_[value.argmax()] if kind == "error" else abs(y - value[0])
        losses.append((w * errors)[model.rows(node, X)].sum())  # halves or fractions, so exact

    best = find_smallest_optimal(
        enumerate_subtrees(model.tree_.root), lambda t: sum(losses[n.id] for n in t)
    )
    assert get_leaf_sizes(model.prune_on(X, y, sample_weight=w / 7)) == best


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error", "poisson", "entropy"])
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_the_path_is_scikit_learns(criterion, n_outputs):
    rng = np.random.default_rng(0)
    X, w = rng.normal(size=(1000, 3)).astype(np.float32), rng.uniform(1, 2, 1000)
    y = np.exp((X[:, :n_outputs] + rng.normal(size=(1000, n_outputs))).squeeze() / 2)
    kinds = RegressionTree, DecisionTreeRegressor
    if criterion == "entropy":
        kinds, y = (ClassificationTree, DecisionTreeClassifier), np.digitize(y, [0.8, 1.3])
    actual, reference = (kind(criterion=criterion, min_samples_leaf=25) for kind in kinds)

    path = actual.fit(X, y, sample_weight=w).pruning_path()
    expected = reference.set_params(random_state=0).cost_complexity_pruning_path(X, y, w)
    assert len(path.ccp_alphas) > 10
    np.testing.assert_allclose(path.ccp_alphas, expected.ccp_alphas, rtol=1e-7)
    np.testing.assert_allclose(path.impurities, expected.impurities, rtol=1e-9)


@pytest.mark.parametrize("name", ["ex2_0_1", "ex2_1_4"])
def test_reduced_error_pruning_of_the_books_trees(reference_data_directory, name):
    directory = reference_data_directory / "reference/mlia"
    reference = json.loads((directory / "expected.json").read_text())
    case, expected = reference["trees"][name], reference["pruning"][name]["midpoint"]
    train, test = (
        (t[:, :-1], t[:, -1]) for t in map(np.loadtxt, sorted(directory.glob("ex2*.txt")))
    )
    model = RegressionTree(min_samples_leaf=case["tolN"], min_impurity_decrease=case["tolS"] / 200)

    pruned = model.fit(*train).prune_on(*test)
    assert model.get_n_leaves() == expected["unpruned"]["n_leaves"]
    assert {
        "n_leaves": pruned.get_n_leaves(),
        "test_sse": pruned.loss(*test).sum(),
        "train_sse": pruned.loss(*train).sum(),
    } == pytest.approx(expected["full_reduced_error"], rel=1e-9)


def test_a_split_of_no_gain_gives_no_alpha():
    model = make_model("squared_error").fit(make_column([0, 0, 1, 1]), [0.1, 0.7, 0.7, 0.1])
    path = model.pruning_path()
    assert (path.ccp_alphas.tolist(), path.n_leaves.tolist()) == ([0], [1])


@pytest.mark.parametrize("scale", [1, 0.1, 1e-100, 1e100])
def test_tied_alphas_are_merged_at_any_scale(scale):
    y = np.array([0, 1, 10, 11]) * scale
    path = make_model("squared_error").fit(make_column(range(4)), y).pruning_path()
    assert path.ccp_alphas / scale**2 == pytest.approx([0, 0.125, 25], rel=1e-12)
    assert path.n_leaves.tolist() == [4, 2, 1]


def test_small_costs_stay_exact_with_large_costs():
    y = [0, 1, 4, 6, 1e12, 3e12]
    path = make_model("squared_error").fit(make_column(range(6)), y).pruning_path()
    assert path.costs[:4] * 6 == pytest.approx([0, 0.5, 2.5, 22.75], rel=1e-12)


def test_a_tree_of_depth_1199():
    X, y = make_column(range(1200)), np.arange(1200) % 2
    model = make_model("squared_error").fit(X, y)
    path = model.pruning_path()
    assert (model.get_depth(), path.n_leaves[0], path.n_leaves[-1]) == (1199, 1200, 1)
    assert [model.prune(a).get_n_leaves() for a in path.ccp_alphas] == path.n_leaves.tolist()
    assert model.prune_on(X, y).get_depth() == 1199
    assert model.prune_on(X, 1 - y).get_n_leaves() == 1


def test_prune_on_does_not_depend_on_how_the_rows_are_batched(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 2))
    y = X[:, 0] + rng.normal(size=600)
    model = RegressionTree().fit(X[:300], y[:300])
    expected = get_leaf_sizes(model.prune_on(X[300:], y[300:]))
    monkeypatch.setattr(validation_set, "PAIR_BATCH_SIZE", 3)
    assert get_leaf_sizes(model.prune_on(X[300:], y[300:])) == expected
