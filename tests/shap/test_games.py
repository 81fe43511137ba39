"""Each kind of value against brute force over the coalitions of its game."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import treecore
from tests.reference import shapley
from treecore._shap import explainer


def assert_path_dependent_values(model, rows, compute_expectation):
    n = rows.shape[1]
    games = [shapley.tabulate_game(partial(compute_expectation, row), n) for row in rows]
    expected = [shapley.compute_shapley_values(game, n) for game in games]
    np.testing.assert_allclose(model.shap_values(rows), expected, atol=1e-11)
    expected = [shapley.compute_interaction_values(game, n) for game in games]
    np.testing.assert_allclose(model.shap_interaction_values(rows), expected, atol=1e-11)
    np.testing.assert_allclose(model.expected_value_, games[0][frozenset()], atol=1e-12)


def assert_interventional_values(model, rows, background, predict):
    n, play = rows.shape[1], partial(shapley.compute_hybrid_mean, predict)
    games = [shapley.tabulate_game(partial(play, row, background), n) for row in rows]
    expected = [shapley.compute_shapley_values(game, n) for game in games]
    np.testing.assert_allclose(model.shap_values(rows, background), expected, atol=1e-11)


@settings(max_examples=20)
@given(st.integers(0, 2**32), st.integers(1, 5), st.sampled_from([0, 2, 4]))
def test_constant_leaves(seed, n_columns, n_classes):
    rng = np.random.default_rng(seed)
    X = rng.choice([0, 1, 2, 3, 4, np.nan], (60, n_columns))
    X[:5, 0] = range(5)
    estimator = treecore.ClassificationTree if n_classes else treecore.RegressionTree
    y = rng.integers(0, n_classes, 60) if n_classes else rng.normal(size=60)
    model = estimator(min_samples_leaf=1, max_leaf_nodes=20, categorical_features=[0])
    model.fit(X, y, sample_weight=rng.uniform(0.1, 5, 60))
    play = partial(shapley.compute_expectation, model.tree_.root)
    assert_path_dependent_values(model, X[-3:], play)
    predict = model.predict_proba if n_classes else model.predict
    assert_interventional_values(model, X[-3:], X[: rng.integers(1, 30)], predict)


@pytest.mark.parametrize("extrapolation", [None, 0, 0.05])
@pytest.mark.parametrize("leaf_count", [1, 2, 6])
def test_linear_leaves(extrapolation, leaf_count):
    rng = np.random.default_rng(leaf_count)
    X = rng.normal(size=(300, 5))
    X[:, 0] = rng.integers(0, 4, 300)
    y = X[:, 1:] @ [3, -2, 1, 2] + X[:, 0] % 2 * X[:, 1] + 3 * X[:, 2] * X[:, 3] + X[:, 4] ** 2
    X[rng.random(X.shape) < 0.05] = np.nan
    model = treecore.ModelTree(ridge=0, extrapolation=extrapolation, categorical_features=[0])
    size = (
        {"max_leaf_nodes": leaf_count, "min_samples_leaf": 20}
        if leaf_count > 1
        else {"min_samples_split": 1000}
    )
    model.set_params(**size).fit(X, y)
    assert model.get_n_leaves() == leaf_count
    extreme = np.c_[rng.integers(0, 4, 200), 3 * rng.normal(size=(200, 4))]
    is_clipped = np.isin(model.predict(extreme), model.tree_.linear.output_range)
    assert is_clipped.any() == (extrapolation is not None)
    rows = np.vstack([X[:2], extreme[is_clipped][:2], [2, -4, 2, np.nan, -2]])
    play = partial(shapley.compute_expectation, model.tree_.root)
    assert_path_dependent_values(model, rows, play)
    assert_interventional_values(model, rows, np.vstack([X[10:40], rows]), model.predict)


@pytest.mark.parametrize("class_count", [0, 2, 3, "quantiles"])
def test_boosters(class_count):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 4))
    y = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + X[:, 3]
    X[rng.random(X.shape) < 0.05] = np.nan
    parameters = {"n_estimators": 3, "max_leaf_nodes": 5, "learning_rate": 0.5}
    if class_count == "quantiles":
        model = treecore.RegressionBooster("quantile", quantile=[0.2, 0.8], **parameters).fit(X, y)
    else:
        booster = treecore.ClassificationBooster if class_count else treecore.RegressionBooster
        y = np.digitize(y, [-0.5, 0.5][: class_count - 1]) if class_count else y
        model = booster(linear_leaves=True, **parameters).fit(X, y)
        assert model.estimators_[0].tree_.linear.coef.any()
    base_score, members = model._get_model().summation.base_score, [*model.estimators_]

    def play(row, known):
        outputs = [shapley.compute_expectation(m.tree_.root, row, known) for m in members]
        return (base_score + np.reshape(outputs, (3, -1)).sum(axis=0)).squeeze()

    rows = np.vstack([X[:2], [3, 3, 1, 3]])
    assert_path_dependent_values(model, rows, play)
    assert_interventional_values(model, rows, X[-20:], model.predict_raw)
    explanation = model.explain(rows, X[-20:])
    total = explanation.values.sum(axis=1) + explanation.base_values
    np.testing.assert_allclose(total, model.predict_raw(rows))
    if class_count in (2, 3):
        values = model.shap_values(rows)
        expected = -values if class_count == 2 else values[..., 0]
        reasons = model.get_reason_codes(rows, top=4, label=0)
        totals = [sum(reason.contribution for reason in row) for row in reasons]
        np.testing.assert_allclose(totals, expected.clip(0).sum(axis=1))


def test_a_background_of_several_blocks(monkeypatch):
    monkeypatch.setattr(explainer, "MAX_BLOCK_ROWS", 3)
    X = np.random.default_rng(0).normal(size=(100, 3))
    model = treecore.RegressionForest(3, random_state=0).fit(X, X.prod(axis=1))
    assert_interventional_values(model, X[:5], X[-10:], model.predict)
