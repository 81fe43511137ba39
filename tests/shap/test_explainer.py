"""``shap_values`` against the shap package and across code paths."""

import gc
import weakref
from importlib import import_module

import numpy as np
import pytest
import scipy.sparse
import shap

import treecore
from tests.support.export_fixtures import CASES, fit_deep_tree, fit_export_case, make_held_out_rows
from treecore._common import threads
from treecore._shap import explainer

pytestmark = pytest.mark.filterwarnings("ignore:.* not seen")
METHODS = ["shap_values", "shap_interaction_values", "explain", "get_reason_codes"]


@pytest.mark.parametrize("case", CASES)
def test_values_and_base_add_up_to_the_output(case):
    model, X = fit_export_case(case), make_held_out_rows()
    method = "predict_proba" if hasattr(model, "classes_") else "predict"
    outputs = getattr(model, "decision_function" if "boosted" in case else method)(X)
    interventional, interactions = model.shap_values(X, X[:40]), model.shap_interaction_values(X)
    parts = model.shap_values(X), model.expected_value_, interventional, interactions, outputs
    for part in zip(*parts, strict=True) if case == "several labels" else [parts]:
        values, base, interventional, interactions, output = part
        assert values.shape == interventional.shape == (*X.shape, *output.shape[1:])
        assert np.shape(base) == output.shape[1:]
        np.testing.assert_allclose(values.sum(axis=1) + base, output, atol=1e-12)
        np.testing.assert_allclose(
            interventional.sum(axis=1) + output[:40].mean(axis=0), output, atol=1e-11
        )
        np.testing.assert_allclose(interactions.sum(axis=2), values, atol=1e-12)
        np.testing.assert_array_equal(interactions, interactions.swapaxes(1, 2))


def test_a_deep_forest_matches_the_shap_package():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 50, (1000, 16)).astype(float)
    model = treecore.RegressionForest(3, random_state=0).fit(X, rng.normal(size=1000))
    trees = [
        {
            "children_left": t.children_left,
            "children_right": t.children_right,
            "children_default": t.children_left,
            "features": t.feature,
            "thresholds": t.threshold,
            "values": t.value[:, 0] / 3,
            "node_sample_weight": t.weighted_n_node_samples,
        }
        for t in (tree.tree_ for tree in model.estimators_)
    ]
    expected = shap.TreeExplainer({"trees": trees}).shap_values(X[:40])
    np.testing.assert_allclose(model.shap_values(X[:40]), expected, atol=1e-11)
    expected = shap.TreeExplainer({"trees": trees}).shap_interaction_values(X[:3])
    np.testing.assert_allclose(model.shap_interaction_values(X[:3]), expected, atol=1e-11)
    expected = shap.TreeExplainer({"trees": trees}, X[-30:]).shap_values(X[:20])
    np.testing.assert_allclose(model.shap_values(X[:20], X[-30:]), expected, atol=1e-6)


def test_a_tree_of_depth_1199():
    model, X = fit_deep_tree()
    expected = model.predict(X) - model.expected_value_
    np.testing.assert_allclose(model.shap_values(X)[:, 0], expected, atol=1e-12)
    expected = model.predict(X) - model.predict(X[::97]).mean()
    np.testing.assert_allclose(model.shap_values(X, X[::97])[:, 0], expected, atol=1e-12)


def test_a_path_of_1199_different_columns():
    # The last leaf's row is on every edge, and its indicator is the product of all columns' tests.
    X, y = np.eye(1200, 1199), np.arange(1200) == 1199
    model = treecore.RegressionTree(min_samples_leaf=1).fit(X, y)
    assert model.get_depth() == 1199
    values = model.shap_values(X[-8:])
    np.testing.assert_allclose(values.sum(axis=1) + model.expected_value_, y[-8:], atol=1e-10)
    # Leaving the k-th test unknown keeps the fraction 1 - 1 / (1200 - k), which gives an integral.
    t, excluded_fractions = np.linspace(0, 1, 2001)[:, None], 1 / (1200 - np.arange(1199))
    factors = 1 - excluded_fractions * (1 - t)
    expected = np.trapezoid(
        factors.prod(axis=1, keepdims=True) * excluded_fractions / factors, t, axis=0
    )
    columns = model.tree_.feature[model.tree_.feature >= 0]
    np.testing.assert_allclose(values[-1, columns], expected, rtol=1e-5)
    # The last row differs from each of the others in one column, which gets the whole difference.
    np.testing.assert_allclose(model.shap_values(X[-1:], X), np.full((1, 1199), 1 / 1200))


def compute_interventional_values(model, X, n_threads=1):
    background = fit_export_case("forest")._encode_table(model, make_held_out_rows(20))
    return explainer.compute_interventional_values(model, X, background, n_threads)


@pytest.mark.parametrize("case", ["forest", "forest of classes", "linear"])
@pytest.mark.parametrize(
    "compute",
    [
        explainer.compute_shapley_values,
        explainer.compute_interaction_values,
        compute_interventional_values,
    ],
)
def test_bits_do_not_depend_on_the_batch_threads_or_instruction_set(case, compute, monkeypatch):
    monkeypatch.setattr(threads, "NANOSECONDS_PER_THREAD", 1)
    model = fit_export_case(case)._get_model()
    X = fit_export_case(case)._encode_table(model, make_held_out_rows(200))
    values = compute(model, X, 1)
    np.testing.assert_array_equal(compute(model, X, 3), values)
    for rows in (slice(0), slice(1), slice(7, 10), slice(3, 37), slice(5, 50)):
        np.testing.assert_array_equal(compute(model, X[rows]), values[rows])
    monkeypatch.setattr(explainer, "_kernel", import_module("treecore._shap.kernels"))
    monkeypatch.setattr(explainer, "_explainers", {})
    np.testing.assert_array_equal(compute(model, X), values)


@pytest.mark.parametrize("estimator", [treecore.RegressionTree, treecore.ModelTree])
def test_sparse_rows_give_the_values_of_dense_rows(estimator):
    X = scipy.sparse.random_array((100, 5), density=0.5, rng=0, format="csr")
    dense = X.toarray()
    model = estimator().fit(dense, dense[:, 0] * dense[:, 1])
    np.testing.assert_array_equal(model.shap_values(X, X[:9]), model.shap_values(dense, dense[:9]))
    np.testing.assert_array_equal(
        model.shap_interaction_values(X), model.shap_interaction_values(dense)
    )
    assert model.get_reason_codes(X) == model.get_reason_codes(dense)
    assert model.explain(X, X).base_values[0] == pytest.approx(model.predict(dense).mean())


def test_float32_and_strided_rows():
    X = np.random.default_rng(0).normal(size=(80, 6)).astype(np.float32)[::2, ::-2]
    model = treecore.RegressionTree().fit(X, X[:, 0] * X[:, 1])
    np.testing.assert_array_equal(model.shap_values(X), model.shap_values(X.astype(float)))


def test_explaining_does_not_keep_a_model_alive():
    model = treecore.RegressionTree().fit([[0], [1]], [0, 1])
    model.shap_values([[0]])
    tree = weakref.ref(model._get_model().trees[0])
    del model
    gc.collect()
    assert tree() is None


@pytest.mark.parametrize("method", ["to_sql", "to_onnx", *METHODS])
def test_an_unfitted_model_is_rejected(method):
    with pytest.raises(ValueError, match="not fitted"):
        getattr(treecore.RegressionTree(), method)(*[[[0]]] * (method in METHODS))


def test_an_invalid_background_is_rejected():
    model = treecore.RegressionTree().fit([[0, 1], [1, 0]], [0, 1])
    with pytest.raises(ValueError, match="background has no rows"):
        model.shap_values([[0, 1]], np.empty((0, 2)))
    with pytest.raises(ValueError, match="argument background"):
        model.shap_values([[0, 1]], [[0]])


def test_too_many_coalitions_of_a_clipped_equation_are_refused():
    X = np.random.default_rng(0).normal(size=(400, 40))
    model = treecore.ModelTree(max_depth=1, ridge=0, split_features=[0]).fit(X, X.sum(axis=1))
    row, background = np.full((1, 40), 2.0), np.full((1, 40), -1.0)
    with pytest.raises(ValueError, match="coalitions for one pair of rows"):
        model.shap_values(row, background)
    np.testing.assert_allclose(
        model.shap_values(row).sum() + model.expected_value_, model.predict(row)
    )
