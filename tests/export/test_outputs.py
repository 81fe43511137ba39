"""Probabilities, leaf ids, costs and boosters in SQL and ONNX."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import treecore
from tests.support.export_fixtures import (
    assert_predicts,
    fit_export_case,
    make_held_out_rows,
    make_mixed_table,
    make_targets,
)
from treecore._export.sql import expression

pytestmark = pytest.mark.filterwarnings("ignore:Categories not seen")

_COSTS = {"cost_matrix": {("ant", "cat"): 4, ("ant", "bee's"): 2.5, ("cat", "cat"): -0.3}}
_ROUNDS = {"n_estimators": 4, "max_leaf_nodes": 6, "learning_rate": 0.5, "random_state": 0}
_CONSTANT, _LINEAR = _ROUNDS | {"linear_leaves": False}, _ROUNDS | {"linear_leaves": True}
_QUANTILES = [0.4, 0.45, 0.5]
CASES = {
    "tree costs": ("ClassificationTree", "names", {"max_depth": 4, **_COSTS}),
    "forest costs": (
        "ClassificationForest",
        "names",
        {"n_estimators": 3, "max_depth": 4, **_COSTS},
    ),
    "adaboost costs": ("BoostedStumps", "names", {"cost_matrix": {("ant", "cat"): 1.1}}),
    "optimal costs": (
        "OptimalClassificationTree",
        "names",
        {"max_depth": 1, "cost_matrix": {("ant", "cat"): 2}},
    ),
    "identity": ("RegressionBooster", "number", _CONSTANT),
    "linear": ("RegressionBooster", "number", _LINEAR | {"n_estimators": 18}),
    "log": ("RegressionBooster", "counts", _LINEAR | {"objective": "poisson"}),
    "sort": (
        "RegressionBooster",
        "number",
        _ROUNDS | {"objective": "quantile", "quantile": _QUANTILES},
    ),
    "one round": ("ClassificationBooster", "flag", _CONSTANT | {"n_estimators": 1}),
    "logit costs": ("ClassificationBooster", "flag", _LINEAR | {"cost_matrix": [[0, 1], [3, 0]]}),
    "softmax": ("ClassificationBooster", "integers", _CONSTANT),
    "softmax costs": ("ClassificationBooster", "names", _LINEAR | _COSTS),
}
LOOKUP_CASES = ["forest costs", "adaboost costs", "identity", "linear", "sort", "softmax costs"]
ROWS = make_held_out_rows(80)


@cache
def fit_case(case):
    name, target, parameters = CASES[case]
    X, y = make_mixed_table(400, seed=0)
    model = getattr(treecore, name)(**parameters | {"random_state": 0})
    return model.fit(X, make_targets(y)[target])


def assert_sql_agrees(database, model, X):
    def select(**options):
        return database.select(model.to_sql(database.dialect, **options))

    database.load(X)
    expected = model.predict(X)
    if expected.ndim == 2:
        for quantile, column in zip(model.quantile, expected.T, strict=True):
            assert_predicts(select(quantile=quantile), column)
        return
    assert len(set(expected)) > 1
    assert_predicts(select(), expected)
    if hasattr(model, "classes_"):
        probabilities = model.predict_proba(X)
        assert_predicts(select(output="probability"), probabilities[:, -1])
        assert_predicts(select(output="probability", label=model.classes_[0]), probabilities[:, 0])


@pytest.mark.parametrize("case", CASES)
def test_sql_follows_links_and_costs(database, case):
    assert_sql_agrees(database, fit_case(case), ROWS)


@pytest.mark.parametrize("case", [*LOOKUP_CASES, "forest", "forest with ties"])
def test_the_lookup_form_of_large_ensembles(database, case, monkeypatch):
    if database.dialect not in ("duckdb", "spark"):
        pytest.skip("the dialect has only the CASE form")
    monkeypatch.setattr(expression, "prefers_lookup", lambda model, dialect: True)
    model = fit_case(case) if case in CASES else fit_export_case(case)
    assert_sql_agrees(database, model, ROWS)


@pytest.mark.parametrize("case", CASES)
def test_onnx_follows_links_and_costs(case):
    from tests.support.onnx_sessions import run_onnx

    model = fit_case(case)
    outputs = run_onnx(model, ROWS)
    assert_predicts(outputs["prediction"], model.predict(ROWS))
    if hasattr(model, "classes_"):
        assert_predicts(outputs["probabilities"], model.predict_proba(ROWS))


@pytest.mark.parametrize("linear_leaves", [False, True])
def test_a_booster_of_thousands_of_trees(database, linear_leaves):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), columns=["n", "outputs"])
    model = treecore.RegressionBooster(
        n_estimators=2100, max_leaf_nodes=2, learning_rate=0.01, linear_leaves=linear_leaves
    )
    assert_sql_agrees(database, model.fit(X, X.prod(axis=1)), X[:5])


@pytest.mark.parametrize("name", ["BoostedStumps", "ClassificationBooster"])
def test_a_class_without_weight_has_no_probability(database, name):
    X, y = pd.DataFrame({"x": np.arange(90.0)}), np.arange(90) // 30
    model = getattr(treecore, name)(n_estimators=3, learning_rate=1.0, cost_matrix={(0, 1): 2})
    assert_sql_agrees(database, model.fit(X, y, y < 2), X)


@pytest.mark.parametrize("case", ["names", "leaf", "linear", "stump"])
def test_sql_gives_leaf_ids(database, case):
    model = fit_export_case(case)
    database.load(ROWS)
    assert_predicts(
        database.select(model.to_sql(database.dialect, output="leaf")), model.apply(ROWS)
    )


@pytest.mark.parametrize(
    ("dialect", "condition"),
    [
        ("duckdb", 'WHEN "Seniority" <= 5.5 THEN'),
        ("postgres", 'WHEN "Seniority" <= 5.5 THEN'),
        ("sqlite", "WHEN `Seniority` <= 5.5 THEN"),
        ("mysql", "WHEN `Seniority` <= 5.5 THEN"),
        ("spark", "WHEN inputs.`Seniority` <= 5.5 THEN"),
    ],
)
def test_conditions_read_as_in_the_text(dialect, condition):
    X = pd.DataFrame({"Seniority": np.arange(20)})
    model = treecore.ClassificationTree().fit(X, X["Seniority"] > 5)
    assert "Seniority <= 5.5" in model.to_text()
    assert condition in model.to_sql(dialect)


@pytest.mark.parametrize(
    ("case", "options", "message"),
    [
        ("tree costs", {"output": "proba"}, "output must be"),
        ("tree costs", {"output": "probability", "label": "dog"}, "label is 'dog'"),
        ("tree costs", {"label": "ant"}, "label needs"),
        ("one round", {"output": "leaf"}, "single tree"),
        ("identity", {"output": "probability"}, "needs a classifier"),
        ("identity", {"quantile": 0.5}, "quantile needs"),
        ("sort", {}, "quantile must be one of"),
    ],
)
def test_invalid_options_are_rejected(case, options, message):
    with pytest.raises(ValueError, match=message):
        fit_case(case).to_sql(**options)


@pytest.mark.parametrize("case", ["identity", "softmax costs"])
def test_the_members_of_a_booster_are_shown_as_regression_trees(case):
    member = fit_case(case).estimators_[1]
    leaves = [rule["leaf"] for rule in member.to_rules()]
    assert set(member.apply(ROWS)) <= set(leaves)
    assert member.to_text().count("->") == len(leaves)
    assert member.to_dot(max_depth=1).count("->") == 2
