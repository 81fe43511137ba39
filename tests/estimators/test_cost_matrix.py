"""Decisions by ``cost_matrix``, against the expected costs under ``predict_proba``."""

import copy
import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest

import treecore
from treecore import BoostedStumps, ClassificationForest, ClassificationTree, CustomTree, Stump

LABELS = np.array(["bad", "fair", "good"])
COSTS = np.array([[0, 2.3, 7.1], [1, 0, 1], [1.2, 1, 0]])
MAPPING = {("bad", "fair"): 2.3, ("bad", "good"): 7.1, ("good", "bad"): 1.2}
FACTORIES = {
    "tree": partial(ClassificationTree, max_depth=4),
    "stump": Stump,
    "forest": partial(ClassificationForest, 8, max_depth=4, random_state=0),
    "adaboost": partial(BoostedStumps, 8),
    "booster": partial(
        treecore.ClassificationBooster, n_estimators=8, learning_rate=0.3, random_state=0
    ),
    "optimal": partial(treecore.OptimalClassificationTree, max_depth=2),
}


def make_table(row_count=400, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(row_count, 3))
    codes = np.digitize(X[:, 0] + X[:, 1] + random.normal(size=row_count), [-1.3, 0])
    return X, LABELS[codes], codes


X, Y, CODES = make_table()


@pytest.mark.parametrize("name", FACTORIES)
def test_predictions_minimize_the_expected_cost_and_survive_storage(name, tmp_path):
    plain, model = FACTORIES[name]().fit(X, Y), FACTORIES[name](cost_matrix=MAPPING).fit(X, Y)
    np.testing.assert_array_equal(model.predict_proba(X), plain.predict_proba(X))
    expected = (plain.predict_proba(X) @ COSTS).argmin(axis=1)
    assert (LABELS[expected] != plain.predict(X)).any()
    model.save(tmp_path / "model")
    for restored in (
        model,
        treecore.load(tmp_path / "model"),
        pickle.loads(pickle.dumps(model)),
        copy.deepcopy(model),
    ):
        np.testing.assert_array_equal(restored.predict(X), LABELS[expected])
    assert [model.predict_one(row) for row in X[:40]] == LABELS[expected[:40]].tolist()
    assert model.predict(X[:1]) == LABELS[expected[:1]]
    np.testing.assert_array_equal(model.loss(X, Y), COSTS[CODES, expected])
    assert model.score(X, Y) == (expected == CODES).mean()


@pytest.mark.parametrize(
    "costs", [COSTS, COSTS.tolist(), pd.DataFrame(COSTS, LABELS, LABELS).iloc[::-1, [1, 2, 0]]]
)
def test_an_array_or_a_labelled_frame_equals_the_mapping(costs):
    actual, expected = (FACTORIES["tree"](cost_matrix=c).fit(X, Y) for c in (costs, MAPPING))
    np.testing.assert_array_equal(actual.loss(X, Y), expected.loss(X, Y))


@pytest.mark.parametrize(
    "costs",
    [{("Bad", "good"): 5}, {"bad": 5}, {("bad", "good"): np.nan}, np.ones((2, 2)), "balanced", 5],
)
def test_invalid_costs_are_rejected(costs):
    with pytest.raises(ValueError, match="cost_matrix"):
        ClassificationTree(cost_matrix=costs).fit(X, Y)


def test_costs_need_one_classification_output():
    with pytest.raises(ValueError, match="cost_matrix needs a single output"):
        ClassificationTree(cost_matrix=MAPPING).fit(X, np.column_stack([Y, Y]))
    with pytest.raises(ValueError, match="cost_matrix needs a leaf_model"):
        CustomTree(cost_matrix=MAPPING).fit(X, CODES)


@pytest.mark.parametrize("drops_class", [False, True])
def test_error_pruning_minimizes_the_mean_cost(drops_class):
    weights = np.where(CODES == 1, 1.0 - drops_class, 1.0)
    costs = np.array([[0, 0.4, 7], [1, 0, 1], [3, 0.4, 0]])
    model = ClassificationTree(cost_matrix=costs, ccp_risk="error").fit(X, Y, weights)
    assert "fair" in model.predict(X)
    path = model.pruning_path()
    for alpha, cost in zip(path.ccp_alphas, path.costs, strict=True):
        assert np.average(model.prune(alpha).loss(X, Y), weights=weights) == pytest.approx(cost)


def test_held_out_pruning_uses_the_costs():
    train, test = np.arange(250), np.arange(250, 400)
    create_tree = partial(ClassificationTree, cost_matrix=MAPPING, ccp_risk="error")
    results = create_tree(ccp_alpha="cv", cv=[(train, test)]).fit(X, Y).cv_results_
    model = create_tree().fit(X[train], Y[train])
    losses = [model.prune(a).loss(X[test], Y[test]).mean() for a in model.pruning_path().ccp_alphas]
    assert results["cv_loss"][[0, -1]] == pytest.approx([losses[0], losses[-1]])
    assert model.prune_on(X[test], Y[test]).loss(X[test], Y[test]).mean() <= min(losses)


def test_a_custom_tree_decides_by_its_leaf_models_probabilities():
    from sklearn.dummy import DummyClassifier

    model = CustomTree(DummyClassifier(), max_depth=1, max_thresholds=3, cost_matrix=MAPPING)
    expected = (model.fit(X, Y).predict_proba(X) @ COSTS).argmin(axis=1)
    np.testing.assert_array_equal(model.predict(X), LABELS[expected])
    np.testing.assert_array_equal(model.loss(X, Y), COSTS[CODES, expected])


def test_out_of_bag_results_and_members_use_the_costs():
    forest = ClassificationForest(25, cost_matrix=MAPPING, oob_score=True, random_state=0)
    forest.set_params(min_samples_leaf=9).fit(X, Y)
    predicted = (forest.oob_decision_function_ @ COSTS).argmin(axis=1)
    assert forest.oob_curve_[-1] == pytest.approx(COSTS[CODES, predicted].mean())
    assert forest.oob_score_ == (predicted == CODES).mean()
    expected = LABELS[(forest[0].predict_proba(X) @ COSTS).argmin(axis=1)]
    np.testing.assert_array_equal(forest[0].predict(X), expected)


def test_text_and_rules_show_the_decision():
    model = FACTORIES["tree"](cost_matrix=MAPPING).fit(X, Y)
    decisions, text = dict(zip(model.apply(X), model.predict(X), strict=True)), model.to_text()
    for rule in model.to_rules():
        label = decisions[rule["leaf"]]
        line = next(line for line in text.splitlines() if f"[{rule['leaf']}]" in line)
        assert rule["prediction"] == label
        assert f"-> {label} ({round(100 * rule['probabilities'][label])}%)" in line
