"""``explain`` and ``get_reason_codes``."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
import shap

import treecore
from tests.support.export_fixtures import CASES, fit_export_case, make_held_out_rows

pytestmark = pytest.mark.filterwarnings("ignore:.* not seen")


@pytest.fixture(scope="module")
def loans():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "home": rng.choice(np.array(["own", "rent", None]), 300),
            "income": rng.choice([10, 20, 30, np.nan], 300),
            "unused": rng.choice(["north", "south"], 300),
            "age": rng.integers(20, 70, 300),
        }
    )
    y = np.where((X["home"] != "own") & ~(X["income"] > 15), "bad", "good")
    return treecore.ClassificationTree().fit(X, y), X


def get_tick_labels():
    axes = plt.gcf().axes
    labels = [t.get_text() for ax in axes for t in ax.get_xticklabels() + ax.get_yticklabels()]
    plt.close("all")
    return labels


def test_plots_show_names_and_category_labels(loans):
    plt.switch_backend("agg")
    model, X = loans
    explanation = model.explain(X[X.columns[::-1]][:40])[:, :, "bad"]
    for plot in (shap.plots.bar, shap.plots.beeswarm, shap.plots.heatmap):
        plot(explanation, show=False)
        assert set(X) <= set(get_tick_labels())
    for plot in (shap.plots.bar, shap.plots.waterfall):
        plot(explanation[2], show=False)
        expected = {f"{X[name][2]} = {name}" for name in ("home", "unused", "age")}
        assert expected <= set(get_tick_labels())
    shap.plots.scatter(explanation[:, "home"], color=explanation, show=False)
    assert {"own", "rent", "missing"} <= set(get_tick_labels())


@pytest.mark.parametrize("case", CASES)
def test_an_explanation_adds_up_to_the_output(case):
    model, X = fit_export_case(case), make_held_out_rows(20)
    method = "predict_proba" if hasattr(model, "classes_") else "predict"
    outputs = getattr(model, "decision_function" if "boosted" in case else method)(X)
    for background in (None, X[:5]):
        parts = model.explain(X, background), outputs
        for result, output in zip(*parts, strict=True) if case == "several labels" else [parts]:
            assert result.feature_names == list(X)
            assert result.display_data[0, 4] == "Atlantis"
            np.testing.assert_array_equal(result.data[:, 0], X["number"])
            np.testing.assert_allclose(
                result.values.sum(axis=1) + result.base_values, output, atol=1e-11
            )


def test_reason_codes_are_the_largest_positive_values(loans):
    model, X = loans
    values, predicted = model.shap_values(X), model.predict(X)
    for label in (None, "bad", "good"):
        for i, reasons in enumerate(model.get_reason_codes(X, top=2, label=label)[:40]):
            contributions = values[i, :, list(model.classes_).index(label or predicted[i])]
            expected = [
                (name, None if pd.isna(X[name][i]) else X[name][i], contribution)
                for contribution, name in sorted(zip(contributions, X, strict=True))[::-1][:2]
                if contribution > 0
            ]
            assert reasons == expected


def test_one_row_gives_its_own_reasons(loans):
    model, X = loans
    row = {"age": 30, "unused": "north", "income": 10, "home": "rent"}
    reasons = model.get_reason_codes(row)
    assert {r.column: r.value for r in reasons} == {"income": 10, "home": "rent"}
    assert reasons[0].contribution >= reasons[1].contribution > 0
    assert model.get_reason_codes(pd.Series(row)) == reasons
    columns = {name: [value] for name, value in row.items()}
    for table in (columns, pl.DataFrame(columns).lazy(), [row]):
        assert model.get_reason_codes(table) == [reasons]
    assert model.get_reason_codes(row, label="good") == []
    assert model.get_reason_codes(row, background=[row | {"income": 30}]) == [("income", 10, 1)]
    assert model.get_reason_codes(X[:0]) == []


def test_reason_codes_of_a_margin_and_of_several_outputs():
    X = make_held_out_rows(10)

    def get_largest(reasons):
        return [row[0].contribution if row else 0 for row in reasons]

    model = fit_export_case("boosted flag")
    expected = (-model.shap_values(X)).max(axis=1)
    np.testing.assert_allclose(get_largest(model.get_reason_codes(X, label=False)), expected)
    model = fit_export_case("several numbers")
    expected = model.shap_values(X).max(axis=1).T
    np.testing.assert_allclose(list(map(get_largest, model.get_reason_codes(X))), expected)
    model = fit_export_case("several labels")
    (names, flags), reasons = model.shap_values(X), model.get_reason_codes(X, label=["cat", 0])
    expected = [names[..., 2].max(axis=1), flags[..., 0].max(axis=1)]
    np.testing.assert_allclose(list(map(get_largest, reasons)), expected)


@pytest.mark.parametrize(
    ("case", "arguments", "message"),
    [
        ("names", {"top": 0}, "top must be"),
        ("names", {"top": 1.5}, "top must be"),
        ("names", {"label": "dog"}, "label is 'dog'; expected one of .*'cat'"),
        ("names", {"label": 1}, "label is 1; expected"),
        ("several labels", {"label": "cat"}, "and one of"),
        ("tree", {"label": 1}, "a regressor has no classes"),
    ],
)
def test_invalid_arguments_of_reason_codes_are_rejected(case, arguments, message):
    with pytest.raises(ValueError, match=message):
        fit_export_case(case).get_reason_codes(make_held_out_rows(3), **arguments)
