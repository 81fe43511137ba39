import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from tests.support.shards import assert_same_model, fit_shards
from treecore import (
    ClassificationForest,
    ClassificationTree,
    RegressionForest,
    RegressionTree,
    Stump,
)
from treecore._sharded import grower, node_search

ROW_COUNT = 3000


def make_table(seed=0, row_count=ROW_COUNT):
    rng = np.random.default_rng(seed)
    normal, codes = rng.normal(size=(4, row_count)), rng.integers(300, size=row_count)
    X = pd.DataFrame(
        {
            "normal": normal[0],
            "gaps": np.where(rng.random(row_count) < 0.2, np.nan, normal[1]),
            "skewed": np.exp(8 * normal[2]) * (rng.random(row_count) < 0.5),
            "few": rng.integers(5, size=row_count),
            "color": rng.choice(["red", "green", "blue", "grey", "teal", "tan", None], row_count),
            "shop": pd.Categorical(codes % 30),
            "street": pd.Categorical(codes),
            "constant": 1.0,
        }
    )
    effects = rng.normal(size=30)[codes % 30] + (X["color"] == "red") + X["gaps"].isna()
    y = np.sin(2 * normal[0]) + normal[1] * (X["few"] > 1) + normal[2] + effects + normal[3] / 2
    return X, y.to_numpy()


TARGETS = {
    "numbers": lambda y: y,
    "integers": lambda y: y.round(),
    "counts": lambda y: np.floor(np.exp(y / 2)),
    "outlier": lambda y: np.where(np.arange(len(y)) == 7, 1e9, y),
    "offset": lambda y: y + 1e9,
    "huge": lambda y: y * 1e200,
    "two outputs": lambda y: np.c_[y, y[::-1] * 3],
    "two classes": lambda y: np.where(y > 1, "high", "low"),
    "five classes": lambda y: y.round().clip(-2, 2).astype(int),
    "many classes": lambda y: (y * 2).round().clip(-5, 5).astype(int),
    "two labels": lambda y: np.c_[y > 0, y.round().clip(-1, 1)].astype(int),
}
WEIGHTS = {
    None: lambda rng: None,
    "counts": lambda rng: rng.integers(4, size=ROW_COUNT),
    "equal": lambda rng: 0.1 * rng.integers(2, size=ROW_COUNT),
    "real": lambda rng: rng.lognormal(size=ROW_COUNT) * (np.arange(ROW_COUNT) >= 300),
}
MONOTONIC = {"monotonic_cst": {"normal": 1, "gaps": -1}, "max_depth": 6}
CASES = [
    (RegressionTree(), "numbers", None),
    (RegressionTree(min_samples_leaf=1, category_penalty=0), "integers", "counts"),
    (RegressionTree(max_depth=4), "outlier", "real"),
    (RegressionTree(max_depth=5, min_impurity_decrease=0.01), "offset", "equal"),
    (RegressionTree(max_depth=7), "huge", None),
    (RegressionTree(min_weight_fraction_leaf=0.01, ccp_alpha=0.05), "two outputs", "real"),
    (RegressionTree(criterion="poisson", min_samples_leaf=0.02), "counts", "counts"),
    (RegressionTree(max_leaf_nodes=20), "numbers", "real"),
    (RegressionTree(max_features=1, random_state=1), "numbers", None),
    (RegressionTree(splitter="random", random_state=2), "numbers", "counts"),
    (RegressionTree(**MONOTONIC), "numbers", None),
    (ClassificationTree(), "two classes", None),
    (ClassificationTree(class_weight="balanced", **MONOTONIC), "two classes", "real"),
    (ClassificationTree(criterion="entropy", max_depth=6), "five classes", "counts"),
    (ClassificationTree(ccp_risk="error", ccp_alpha=1e-3), "five classes", None),
    (ClassificationTree(class_weight=[{0: 3, 1: 1}, {}], max_depth=5), "two labels", None),
    (ClassificationTree(cost_matrix={("low", "high"): 4}, max_depth=2), "two classes", None),
    (ClassificationTree(max_depth=3), "many classes", "real"),
    (Stump(), "five classes", "real"),
    (RegressionForest(2, bootstrap=False, max_features=3, random_state=0), "numbers", None),
]


@pytest.mark.parametrize(("estimator", "target", "weighting"), CASES, ids=str)
def test_shards_give_the_local_model(estimator, target, weighting):
    X, y = make_table()
    y, weights = TARGETS[target](y), WEIGHTS[weighting](np.random.default_rng(0))
    actual = fit_shards(clone(estimator), X, y, weights)
    expected = clone(estimator).fit(X, y, weights)
    assert_same_model(actual, expected)
    assert actual.score(X, y) == pytest.approx(expected.score(X, y))


@pytest.mark.parametrize("criterion", ["squared_error", "poisson", "gini", "entropy"])
def test_bounds_hold_through_many_refinements(criterion, monkeypatch):
    monkeypatch.setattr(grower, "MAX_SAMPLE_ROWS", 4)
    monkeypatch.setattr(grower, "MAX_RESPONSE_BYTES", 2000)
    limits = {"LISTED_ROW_BUDGET": 0, "PART_BUDGET": 0, "MIN_PART_COUNT": 3, "MAX_OPEN_RANGES": 40}
    limits |= {"LEVEL_LISTED_ROW_BUDGET": 0, "LEVEL_PART_BUDGET": 0}
    for name, value in limits.items():
        monkeypatch.setattr(node_search, name, value)
    X, y = make_table(1)
    X, is_regression = X[["normal", "gaps", "skewed"]], criterion in ("squared_error", "poisson")
    y = TARGETS["counts" if is_regression else "five classes"](y)
    tree = (RegressionTree if is_regression else ClassificationTree)(
        criterion=criterion, max_depth=3
    )
    assert_same_model(fit_shards(clone(tree), X, y), tree.fit(X, y))


def test_ties_follow_the_local_rule():
    X = np.indices((8, 8, 8)).reshape(3, -1).T.astype(float)
    y = (X[:, 0] > 3) ^ (X[:, 1] > 3)
    for tree in ClassificationTree(min_samples_leaf=1), RegressionTree(max_leaf_nodes=12), Stump():
        assert_same_model(fit_shards(clone(tree), X, y), tree.fit(X, y))


@pytest.mark.parametrize(
    ("forest", "target"),
    [
        (RegressionForest(3, max_depth=6), "numbers"),
        (ClassificationForest(3, class_weight="balanced_subsample"), "five classes"),
    ],
)
def test_a_forest_does_not_depend_on_the_partitions_or_their_caches(forest, target):
    X, y = make_table()
    arguments = X, TARGETS[target](y), WEIGHTS["real"](np.random.default_rng(0))
    forest = clone(forest).set_params(random_state=0)
    expected = fit_shards(clone(forest), *arguments, cuts=())
    assert_same_model(fit_shards(forest, *arguments, spills=True), expected, tolerance=0)


@pytest.mark.parametrize("forest_class", [RegressionForest, ClassificationForest])
def test_out_of_bag_results_follow_from_the_samples(forest_class, monkeypatch):
    X, y = make_table(row_count=600)
    y = y if forest_class is RegressionForest else (y > 1).astype(int)
    samples, draw_weights = {}, grower.Sample.draw_weights

    def record_weights(sample, shard):
        samples[sample.tree_index, shard.first_row] = draw_weights(sample, shard)
        return samples[sample.tree_index, shard.first_row]

    monkeypatch.setattr(grower.Sample, "draw_weights", record_weights)
    with pytest.warns(UserWarning, match="drawn by every tree"):
        forest = fit_shards(forest_class(6, max_depth=2, oob_score=True, random_state=0), X, y)
    counts = np.concatenate([samples[key] for key in sorted(samples)]).reshape(6, -1)
    assert (counts.mean(), counts.var()) == pytest.approx((1, 1), abs=0.1)
    is_scored = (counts == 0).any(axis=0)
    outputs = np.array([tree.tree_.value[tree.apply(X), 0, -1] for tree in forest])
    predicted = np.average(outputs[:, is_scored], 0, counts[:, is_scored] == 0)
    if forest_class is RegressionForest:
        loss = np.mean((predicted - y[is_scored]) ** 2)
        assert_allclose(forest.oob_score_, 1 - loss / y[is_scored].var())
    else:
        loss = np.mean((predicted > 0.5) != y[is_scored])
        assert_allclose(forest.oob_score_, 1 - loss)
    assert_allclose(forest.oob_curve_[-1], loss)
    assert not hasattr(forest, "oob_prediction_") and not hasattr(forest, "estimators_samples_")


def test_no_sample_is_empty():
    X, y = make_table(row_count=50)
    forest = fit_shards(RegressionForest(12, max_samples=1, random_state=0), X[["normal"]], y)
    assert all(tree.tree_.n_node_samples[0] > 0 for tree in forest)


def test_weights_beyond_the_fixed_point_are_an_error():
    X, y = np.arange(100.0)[:, None], np.arange(100) % 7 * (np.arange(100) > 50)
    with pytest.raises(ValueError, match="narrow the range of the weights"):
        fit_shards(RegressionTree(), X, y, np.where(y == 0, 1e20, 1))
