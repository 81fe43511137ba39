"""What each parameter accepts, and what it stands for on a given table."""

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeRegressor

from treecore import ClassificationTree, RegressionTree
from treecore._estimators.parameters import draw_seeds

X = np.random.default_rng(0).normal(size=(100, 10)).astype(np.float32)
y = X[:, 0] - X[:, 1] + np.random.default_rng(1).normal(size=100)

REFUSED = {
    "criterion": ["mse", "zero_one", None, ["gini"]],
    "splitter": ["first", 1],
    "max_depth": [0, -1, 2.0, True, "3", np.array([1, 2])],
    "min_samples_split": [1, 0.0, 1.5, None],
    "min_samples_leaf": [0, 1.0, 5.0, np.nan, True],
    "min_weight_fraction_leaf": [-0.1, 0.6, np.nan, "0"],
    "min_impurity_decrease": [-1e-300, np.nan, None, 10**400],
    "max_leaf_nodes": [1, 2.5],
    "max_features": [0, 0.0, 1.1, "auto"],
    "monotonic_cst": [1, "up", [1, 0], [2] * 10, ["1"] * 10, [[0] * 10], {0: 0.5}, {10: 1}],
    "ccp_alpha": [-1, np.nan, "auto", None],
    "random_state": [-1, 1.5, "seed"],
    "n_jobs": [0, 1.5, True],
    "verbose": ["yes", -1],
}


def fit_thresholds(target=y, weights=None, **params):
    return RegressionTree(**params).fit(X, target, weights).tree_.threshold.tolist()


@pytest.mark.parametrize(
    ("name", "value"), [(name, value) for name, values in REFUSED.items() for value in values]
)
def test_an_invalid_value_is_rejected_by_name(name, value):
    for cls in RegressionTree, ClassificationTree:
        with pytest.raises(ValueError, match=name):
            cls(**{name: value}).fit(X, y > 0)


def test_an_error_describes_the_constraint():
    with pytest.raises(ValueError, match="ccp_risk must be 'impurity' or 'error'; got 'loss'"):
        ClassificationTree(ccp_risk="loss").fit(X, y > 0)


def test_numpy_scalars_are_accepted():
    assert fit_thresholds(
        max_depth=np.uint8(3), min_samples_leaf=np.int8(40), min_impurity_decrease=np.float32(0)
    ) == fit_thresholds(max_depth=3, min_samples_leaf=40)
    assert fit_thresholds(min_samples_leaf=np.float16(0.25)) == fit_thresholds(min_samples_leaf=25)


def test_huge_limits():
    assert (
        fit_thresholds(max_depth=2**63) == fit_thresholds(max_leaf_nodes=10**30) == fit_thresholds()
    )
    for name in "min_samples_leaf", "min_samples_split":
        assert len(fit_thresholds(**{name: 10**30})) == 1
    for name in "min_impurity_decrease", "ccp_alpha":
        assert len(fit_thresholds(**{name: np.inf})) == 1


@pytest.mark.parametrize(
    "params",
    [
        {"min_samples_leaf": 0.101},
        {"min_samples_split": 0.333},
        {"min_samples_split": 1.0},
        {"min_weight_fraction_leaf": 0.15},
        {"min_impurity_decrease": 0.08},
        {"max_leaf_nodes": 5},
        {"max_depth": 2},
        {"ccp_alpha": 0.08},
        {"monotonic_cst": [-1, -1] + [0] * 8},
    ],
    ids=str,
)
def test_a_parameter_means_what_it_does_in_scikit_learn(params):
    params = {"min_samples_leaf": 5} | params
    weights = np.linspace(1, 3, 100)
    actual = RegressionTree(**params).fit(X, y, weights).predict(X)
    np.testing.assert_allclose(
        actual, DecisionTreeRegressor(**params).fit(X, y, weights).predict(X)
    )
    assert not np.allclose(actual, RegressionTree().fit(X, y, weights).predict(X))


@pytest.mark.parametrize("name", ["min_samples_leaf", "min_samples_split"])
def test_fractions_count_only_rows_with_weight(name):
    kept = np.arange(100) % 2 == 0
    dropped = RegressionTree(**{name: 0.3}).fit(X[kept], y[kept])
    assert fit_thresholds(weights=kept, **{name: 0.3}) == dropped.tree_.threshold.tolist()


@pytest.mark.parametrize(
    ("max_features", "count"),
    [(None, 10), ("sqrt", 3), ("log2", 3), (0.01, 1), (0.59, 5), (1.0, 10), (1, 1), (99, 10)],
)
def test_max_features(max_features, count):
    tree = RegressionTree(max_features=max_features, random_state=0).fit(X, y)
    assert tree.max_features_ == count
    assert tree.tree_.threshold.tolist() == fit_thresholds(max_features=count, random_state=0)


@pytest.mark.parametrize("params", [{"max_features": 2}, {"splitter": "random"}], ids=str)
@pytest.mark.parametrize("source", [int, np.random.RandomState, np.random.default_rng])
def test_random_state_decides_the_draws(params, source):
    first, again, other = (fit_thresholds(random_state=source(s), **params) for s in (1, 1, 2))
    assert first == again != other


def test_without_random_state_numpys_global_seed_decides():
    def fit_twice():
        np.random.seed(0)
        return fit_thresholds(splitter="random"), fit_thresholds(splitter="random")

    first, second = fit_twice()
    assert first != second
    assert fit_twice() == (first, second)


def test_seeds_extend_and_do_not_overlap():
    assert draw_seeds(7, 50)[:20] == draw_seeds(7, 20)
    assert len({*draw_seeds(7, 50), *draw_seeds(8, 50), *draw_seeds(2**100, 50)}) == 150


def test_monotonic_cst_by_index_or_name():
    frame = pd.DataFrame(X[:, :3], columns=["a", "b", "c"])
    forms = [[0, 1, 0], np.array([0.0, 1, 0]), {"b": 1}, {1: 1}, pd.Series({"b": 1, "a": 0})]
    free, *bound = (
        RegressionTree(monotonic_cst=form).fit(frame, y).predict(frame).tolist()
        for form in [None, *forms]
    )
    assert bound == [bound[0]] * len(forms)
    assert bound[0] != free


def test_monotonic_cst_refers_to_the_second_class():
    x = np.arange(20.0)[:, None]
    labels = np.repeat(["a", "b"], 10)
    assert ClassificationTree(monotonic_cst=[1]).fit(x, labels).get_n_leaves() == 2
    assert ClassificationTree(monotonic_cst=[-1]).fit(x, labels).get_n_leaves() == 1


def test_where_monotonic_cst_cannot_apply():
    frame = pd.DataFrame({"size": X[:, 0], "kind": ["p", "q"] * 50})
    with pytest.raises(ValueError, match="'kind', whose categories have no order"):
        RegressionTree(monotonic_cst={"kind": 1}).fit(frame, y)
    with pytest.raises(ValueError, match="monotonic_cst names the column 'weight'"):
        RegressionTree(monotonic_cst={"weight": 1}).fit(frame, y)
    with pytest.raises(ValueError, match="single output"):
        RegressionTree(monotonic_cst={"size": 1}).fit(frame, np.c_[y, y])
    with pytest.raises(ValueError, match="two classes, but y has 3"):
        ClassificationTree(monotonic_cst={"size": 1}).fit(frame, np.arange(100) % 3)


def test_cost_complexity_pruning_path_equals_scikit_learns():
    tree = RegressionTree(ccp_alpha=0.1)
    actual = tree.cost_complexity_pruning_path(X, y)
    reference = DecisionTreeRegressor(min_samples_leaf=5).cost_complexity_pruning_path(X, y)
    np.testing.assert_allclose(actual.ccp_alphas, reference.ccp_alphas)
    np.testing.assert_allclose(actual.impurities, reference.impurities)
    assert vars(tree) == vars(RegressionTree(ccp_alpha=0.1))
