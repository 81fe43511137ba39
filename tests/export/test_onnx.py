"""``to_onnx`` equals ``predict`` in ONNX Runtime."""

import subprocess
import sys

import numpy as np
import onnx
import pandas as pd
import pytest

import treecore
from tests.support.export_fixtures import (
    CASES,
    assert_predicts,
    fit_deep_tree,
    fit_export_case,
    make_edge_case_text,
    make_extreme_threshold_tree,
    make_held_out_rows,
)
from tests.support.onnx_sessions import run_onnx

pytestmark = pytest.mark.filterwarnings("ignore:Categories not seen")


def assert_exact(model, X):
    assert run_onnx(model, X)["prediction"].tolist() == model.predict(X).tolist()


@pytest.mark.parametrize("case", [case for case in CASES if case != "several labels"])
def test_every_estimator_on_every_kind_of_column(case):
    model, X = fit_export_case(case), make_held_out_rows()
    outputs = run_onnx(model, X)
    assert_predicts(outputs.pop("prediction"), model.predict(X))
    if hasattr(model, "predict_proba"):
        assert_predicts(outputs.pop("probabilities"), model.predict_proba(X))
    assert not outputs


def test_each_classification_output_has_its_own_labels_and_probabilities():
    model, X = fit_export_case("several labels"), make_held_out_rows()
    outputs = run_onnx(model, X)
    for k in range(2):
        assert_predicts(outputs[f"prediction_{k}"], model.predict(X)[:, k])
        assert_predicts(outputs[f"probabilities_{k}"], model.predict_proba(X)[k])


def test_the_trees_are_one_double_precision_tree_ensemble():
    proto = fit_export_case("forest").to_onnx()
    (node,) = [node for node in proto.graph.node if node.op_type == "TreeEnsemble"]
    (splits,) = [attribute.t for attribute in node.attribute if attribute.name == "nodes_splits"]
    assert splits.data_type == onnx.TensorProto.DOUBLE
    assert {opset.domain: opset.version for opset in proto.opset_import}["ai.onnx.ml"] == 5
    assert [i.name for i in proto.graph.input] == list(make_held_out_rows().columns)


@pytest.mark.parametrize(
    "example", [make_extreme_threshold_tree, make_edge_case_text, fit_deep_tree]
)
def test_thresholds_text_and_depth(example):
    assert_exact(*example())


@pytest.mark.parametrize("categories", ["auto", [1]])
def test_an_array_model_takes_one_matrix(categories):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=200), rng.choice([0.5, 3, 70, np.nan], 200)]
    model = treecore.RegressionTree(categorical_features=categories).fit(X, rng.normal(size=200))
    assert_exact(model, np.r_[X, [[0, 4], [np.nan, 3]]])


@pytest.mark.parametrize("n_categories", [20, 40, 70, 2000])
def test_repeated_splits_on_many_categories(n_categories):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({name: rng.integers(0, n_categories, 3000) for name in "ab"}).astype(
        "category"
    )
    assert_exact(treecore.RegressionTree().fit(X[:2000], rng.normal(size=2000)), X)


def test_a_split_on_missingness_alone():
    model = treecore.RegressionTree(min_samples_leaf=1).fit([[7], [7], [np.nan]], [0, 0, 1])
    assert run_onnx(model, np.array([[1e308], [np.nan]]))["prediction"].tolist() == [0, 1]


def test_times_far_from_1970():
    X = pd.DataFrame({"at": pd.date_range("9000-01-01", periods=20, freq="us", unit="us")})
    assert_exact(treecore.RegressionTree(min_samples_leaf=1).fit(X, np.arange(20)), X)


def test_an_output_is_renamed_if_a_column_has_its_name():
    X = pd.DataFrame({"prediction": np.arange(20.0), "Concat_6": 0.0})
    model = treecore.RegressionTree().fit(X, np.arange(20))
    assert_predicts(run_onnx(model, X)["prediction_"], model.predict(X))


def test_an_empty_name_is_rejected():
    model = treecore.RegressionTree().fit(pd.DataFrame({"": [0, 0.5]}), [0, 1])
    with pytest.raises(ValueError, match="empty name"):
        model.to_onnx()


def test_the_import_error_names_the_extra():
    code = "import sys, treecore; sys.modules['onnx'] = None; "
    code += "treecore.RegressionTree().fit([[0]], [0]).to_onnx()"
    error = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert "ImportError" in error
    assert 'pip install "onnx"' in error


def test_float32_categories_match_once_widened():
    X = pd.DataFrame({"c": np.float32([0.1, 0.2, 0.25])})
    model = treecore.RegressionTree(min_samples_leaf=1, categorical_features=["c"]).fit(
        X, [0, 1, 2]
    )
    assert run_onnx(model, X.astype(float))["prediction"].tolist() == [0, 1, 2]


def test_a_boosted_class_of_weight_zero_has_probability_zero():
    X, y = np.arange(90.0)[:, None], np.arange(90) // 30
    assert_exact(treecore.BoostedStumps(3).fit(X, y, y > 0), X)
