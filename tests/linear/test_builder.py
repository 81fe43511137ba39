"""ModelTree: its equations, its defaults, and the classic results."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import RidgeCV

from tests.reference.least_squares import (
    KINDS,
    UNREGULARIZED_PARAMETERS,
    center_columns,
    fit_least_squares,
    make_edge_case_table,
)
from treecore import ModelTree, RegressionTree

parametrize_kinds = pytest.mark.parametrize("kind", KINDS)
SEQUENCE = np.arange(40.0)


def fit_unregularized_tree(X, y, **options):
    return ModelTree(**{"min_samples_leaf": 1} | UNREGULARIZED_PARAMETERS | options).fit(
        np.c_[X], y
    )


def iterate_nodes_and_parents(model):
    stack = [(model.tree_.root, None)]
    while stack:
        node, parent = stack.pop()
        yield node, parent
        stack += [] if node.is_leaf else [(node.left, node), (node.right, node)]


@parametrize_kinds
@pytest.mark.parametrize("ridge", [0, 20])
def test_equation_of_every_node(kind, ridge):
    X, y, weights, categories = make_edge_case_table(kind, 600, 0)
    model = ModelTree(ridge=ridge, extrapolation=None, split_penalty=0, max_depth=4)
    model.set_params(term_penalty=0, categorical_features=categories).fit(X, y, weights)
    assert model.get_depth() == 4
    for node, parent in iterate_nodes_and_parents(model):
        rows = model.rows(node.id, X)
        rows = rows[weights[rows] > 0]
        Z, w = np.delete(X[rows], categories, axis=1), weights[rows]
        prior = np.delete(parent.coef, categories) if parent and ridge else 0
        slopes, error = fit_least_squares(Z, y[rows], w, ridge * weights[weights > 0].mean(), prior)
        deviations, means = center_columns(Z, w)
        scales = deviations.std(axis=0) / y[rows].std()
        actual = np.delete(node.coef, categories)
        np.testing.assert_allclose(actual * scales, slopes * scales, atol=1e-7)
        assert not actual[scales == 0].any()
        assert node.cost == pytest.approx(error / weights.sum(), rel=1e-7, abs=0)
        mean = np.average(y[rows], weights=w)
        assert node.intercept == pytest.approx(mean - means @ slopes, rel=1e-6, abs=1e-6 * y.std())


@parametrize_kinds
def test_cost_is_the_error_of_the_clipped_predictions(kind):
    X, y, weights, categories = make_edge_case_table(kind, 600, 1)
    model = ModelTree(extrapolation=0, split_penalty=0, categorical_features=categories)
    model.fit(X, y, weights)
    for alpha in model.pruning_path().ccp_alphas[::-4]:
        pruned = model.prune(alpha)
        loss = np.average(pruned.loss(X, y), weights=weights)
        assert pruned.cost() == pytest.approx(loss, rel=1e-7, abs=0)


def test_large_fits_have_the_same_bits_on_any_number_of_threads():
    X, y, weights, _ = make_edge_case_table("weights", 140_000, 0)
    one, three = (ModelTree(max_depth=3, n_jobs=n).fit(X, y, weights) for n in (1, 3))
    np.testing.assert_array_equal(one.tree_.impurity, three.tree_.impurity)
    np.testing.assert_array_equal(one.predict(X), three.predict(X))
    assert one.cost() == pytest.approx(np.average(one.loss(X, y), weights=weights), rel=1e-9)


@pytest.mark.parametrize("settings", [UNREGULARIZED_PARAMETERS, {}, {"ridge": 5}], ids=str)
def test_integer_weights_equal_repeated_rows(settings):
    X, y, _, _ = make_edge_case_table("missing", 200, 2)
    counts = np.random.default_rng(0).integers(0, 4, len(y))
    model = ModelTree(**settings, min_samples_leaf=1, min_weight_fraction_leaf=0.1)
    weighted = model.fit(X, y, counts).predict(X)
    repeated = model.fit(X.repeat(counts, axis=0), y.repeat(counts)).predict(X)
    assert model.get_n_leaves() > 2
    np.testing.assert_allclose(weighted, repeated, atol=1e-9)


def test_more_columns_than_rows():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(12, 200)), rng.normal(size=12)
    model = fit_unregularized_tree(X, y)
    assert (model.get_n_leaves(), model.cost()) == (1, 0)
    np.testing.assert_allclose(
        model.tree_.root.coef, fit_least_squares(X, y, np.ones(12))[0], atol=1e-12
    )


def test_columns_of_very_different_scales():
    model = fit_unregularized_tree(
        np.c_[SEQUENCE * 1e7, SEQUENCE % 3], SEQUENCE + 5 * (SEQUENCE % 3)
    )
    assert model.get_n_leaves() == 1
    np.testing.assert_allclose(model.tree_.root.coef, [1e-7, 5], rtol=1e-12)


@pytest.mark.parametrize("scale", [1, 1e-4, 1e-250, 1e250])
def test_absolute_value_takes_two_leaves_at_any_scale(scale):
    y = np.abs(SEQUENCE - 20) * scale
    for model in fit_unregularized_tree(SEQUENCE, y), ModelTree().fit(np.c_[SEQUENCE], y):
        assert model.get_n_leaves() == 2
        np.testing.assert_allclose(model.predict(np.c_[SEQUENCE]) / scale, y / scale, atol=1e-12)


def test_inputs_that_one_outlier_makes_nearly_collinear():
    X = np.array([[0.37, 2.11, -0.19], [-1e12, -3e12 + 1, 1e4], [0.24, 1.72, -0.09]])
    model = ModelTree(**UNREGULARIZED_PARAMETERS, min_samples_leaf=1).fit(X, [0, 0, 1], [1, 1, 2])
    np.testing.assert_allclose(model.predict(X), [0, 0, 1], atol=1e-6)


def test_a_discontinuity_is_found_between_any_two_rows():
    x = np.arange(200)
    assert fit_unregularized_tree(x, 10 * (x >= 103), max_depth=1).tree_.root.threshold == 102.5


def test_copies_share_a_slope_and_constant_or_empty_columns_get_none():
    X = np.c_[SEQUENCE, SEQUENCE, np.full(40, 9.99), np.full(40, np.nan)]
    np.testing.assert_allclose(
        fit_unregularized_tree(X, 2 * SEQUENCE).tree_.root.coef, [1, 1, 0, 0], rtol=1e-12
    )


@pytest.mark.parametrize("n_rows", [1, 7, 50])
def test_constant_target(n_rows):
    model = ModelTree().fit(np.c_[np.arange(n_rows)], np.full(n_rows, 9.99))
    assert (model.get_n_leaves(), model.cost(), model.predict_one([3.5])) == (1, 0, 9.99)


@pytest.mark.parametrize("x", [[1e308, 1.7e308], [-1.7e308, 1.7e308], 1 + np.r_[1, 2] * 2.0**-52])
def test_inputs_at_the_limits_of_float64(x):
    np.testing.assert_allclose(
        fit_unregularized_tree(x, [0, 1]).predict(np.c_[x]), [0, 1], atol=1e-12
    )


def test_slope_overflow_is_an_error():
    with pytest.raises(ValueError, match="slope overflows"):
        fit_unregularized_tree(SEQUENCE * 1e-200, SEQUENCE * 1e200)


def test_the_prediction_for_an_outlier_is_clipped():
    X, y = np.c_[SEQUENCE, 1 + 1e-4 * (SEQUENCE % 2)], SEQUENCE % 2
    assert ModelTree().fit(X, y).predict_one([20, 1.1]) == pytest.approx(1.05)
    assert fit_unregularized_tree(X, y).predict_one([20, 1.1]) == pytest.approx(1000)


def test_extrapolation_bounds_each_input_and_the_output():
    X = np.array([[0, 0], [10, 0], [0, 10], [5, 5]])
    model = fit_unregularized_tree(X, X @ [1, 2], extrapolation=0.5)
    rows = [[14, 0], [99, 0], [99, 99], [-99, 5], [np.nan, 1]]
    np.testing.assert_allclose(model.predict(rows), [14, 15, 30, 5, 3.75 + 2])


def test_predict_one_equals_predict():
    X, y, weights, categories = make_edge_case_table("everything", 300, 0)
    model = ModelTree(categorical_features=categories).fit(X, y, weights)
    assert [model.predict_one(row) for row in X] == model.predict(X).tolist()


def test_columns_are_selected_by_name_or_index():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(200, 3)), columns=["dose", "age", "noise"])
    X["sex"] = rng.choice(["f", "m"], 200)
    y = X["dose"] * np.where(X["sex"] == "f", 2, -3) + (X["age"] > 0)
    model = ModelTree(linear_features=["dose"], split_features=[3, "age"]).fit(X, y)
    assert model.get_n_leaves() == 4
    np.testing.assert_allclose(model.predict(X), y, atol=1e-12)
    assert "1 - 3 * dose" in model.to_text()
    by_noise = ModelTree(**UNREGULARIZED_PARAMETERS, split_features=["noise"]).fit(X, y)
    assert set(by_noise.tree_.feature) == {-2, 2}


def test_without_inputs_it_is_a_regression_tree():
    X, y, weights, _ = make_edge_case_table("missing", 300, 0)
    model = ModelTree(**UNREGULARIZED_PARAMETERS, linear_features=[], min_samples_leaf=5).fit(
        X, y, weights
    )
    np.testing.assert_allclose(model.predict(X), RegressionTree().fit(X, y, weights).predict(X))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("ridge", value) for value in (-1, np.nan, np.inf, "none", None)],
        *[("extrapolation", value) for value in (-0.1, "clip", True)],
        *[("linear_features", value) for value in ("x", ["nope"], [9], ["kind"], [0.5], 3)],
        *[("split_features", value) for value in ([], ["nope"], [True, False])],
        ("split_penalty", -1),
        ("term_penalty", -1),
        ("min_samples_leaf", "many"),
    ],
)
def test_invalid_parameters_are_named(name, value):
    X = pd.DataFrame({"x": SEQUENCE, "kind": ["p", "q"] * 20})
    with pytest.raises((ValueError, TypeError), match=name):
        ModelTree(**{name: value}).fit(X, SEQUENCE)


@pytest.mark.parametrize("slopes", [[2], [1, -2, 0, 3, 0.5]], ids=["line", "plane"])
def test_defaults_do_not_split_on_noise(slopes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, len(slopes)))
    y = X @ slopes + rng.normal(size=3000)
    model = ModelTree().fit(X, y)
    assert model.get_n_leaves() == 1
    np.testing.assert_allclose(model.tree_.root.coef, slopes, atol=0.06)
    assert ModelTree(split_penalty=0).fit(X, y).get_n_leaves() > 50


@pytest.mark.parametrize("seed", range(5))
def test_terms_are_dropped_as_by_backward_elimination(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(80, 8)) @ (np.eye(8) + rng.normal(size=(8, 8)) / 3)
    y, weights = X[:, :4] @ [1, -0.5, 0.3, 0.2] + rng.normal(size=80), rng.uniform(0.5, 2, 80)
    kept, (slopes, error) = list(range(8)), fit_least_squares(X, y, weights)
    max_increase = 3 * error / 80
    while True:
        subsets = [[j for j in kept if j != dropped] for dropped in kept]
        fits = [fit_least_squares(X[:, subset], y, weights) for subset in subsets]
        best = np.argmin([fit[1] for fit in fits])
        if fits[best][1] - error >= max_increase:
            break
        kept, (slopes, error) = subsets[best], fits[best]
    root = ModelTree(ridge=0, term_penalty=3, extrapolation=None).fit(X, y, weights).tree_.root
    assert np.flatnonzero(root.coef).tolist() == kept
    assert len(kept) < 8
    np.testing.assert_allclose(root.coef[kept], slopes, rtol=1e-6)
    assert root.cost == pytest.approx(error / weights.sum())


def test_default_equations_omit_noise_and_copies():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 8))
    X[:, 7] = X[:, 1]
    y = np.where(X[:, 0] > 0, 2 * X[:, 1], -3 * X[:, 2]) + rng.normal(size=4000)
    root = ModelTree().fit(X, y).tree_.root
    assert root.n_leaves == 2
    assert [np.flatnonzero(leaf.coef).tolist() for leaf in (root.left, root.right)] == [[2], [1]]
    assert ModelTree(term_penalty=0).fit(X, y).tree_.root.left.coef.all()


@pytest.mark.parametrize("name", ["concrete", "airfoil", "abalone"])
def test_defaults_beat_a_pruned_tree_and_ridge_regression(reference_data_directory, name):
    table = pd.read_csv(reference_data_directory / "data" / f"{name}.csv.gz").sample(
        frac=1, random_state=1
    )
    X, y, train_count = table.iloc[:, :-1], table.iloc[:, -1], len(table) * 3 // 4

    def compute_score(model, X):
        return model.fit(X[:train_count], y[:train_count]).score(X[train_count:], y[train_count:])

    others = (
        compute_score(RegressionTree(ccp_alpha="cv"), X),
        compute_score(RidgeCV(), pd.get_dummies(X)),
    )
    assert compute_score(ModelTree(), X) > max(others)


def test_the_linear_trees_of_machine_learning_in_action(reference_data_directory):
    directory = reference_data_directory / "reference" / "mlia"
    cases = json.loads((directory / "expected.json").read_text())["trees"].values()
    cases = [case for case in cases if case["leaf_model"] == "linear"]
    assert len(cases) == 3
    for case in cases:
        x, y = np.loadtxt(directory / case["train"]).T
        limits = {"min_samples_leaf": case["tolN"], "min_impurity_decrease": case["tolS"] / len(y)}
        model = fit_unregularized_tree(x, y, **limits)
        pairs = [(model.tree_.root, case["tree"])]
        for node, expected in pairs:
            assert (node.n_samples, node.feature) == (expected["n"], expected.get("feature"))
            actual = [node.intercept, *node.coef, node.cost * len(y)]
            np.testing.assert_allclose(actual, [*expected["value"], expected["sse"]], rtol=1e-9)
            if not node.is_leaf:
                assert node.threshold == pytest.approx(expected["threshold_midpoint"], rel=1e-12)
                pairs += [(node.left, expected["le"]), (node.right, expected["gt"])]
        if case["test"]:
            x, y = np.loadtxt(directory / case["test"]).T
            correlation = np.corrcoef(model.predict(np.c_[x]), y)[0, 1]
            assert correlation == pytest.approx(case["test_results"]["midpoint"]["correlation"])


@pytest.mark.parametrize("settings", [UNREGULARIZED_PARAMETERS, {}], ids=["textbook", "defaults"])
@pytest.mark.parametrize("start", [0, -2.05, 1000])
def test_an_exact_fit_prints_no_rounding_noise(start, settings):
    x = start + np.arange(42) / 10
    X = np.c_[x, np.random.default_rng(0).random(42)]
    assert "0 + 0.7 * x0  " in ModelTree(**settings).fit(X, 0.7 * x).to_text()
    assert "1e-06 + 0.7 * x0  " in ModelTree(**settings).fit(X, 0.7 * x + 1e-6).to_text()


@pytest.mark.parametrize("settings", [{}, {"ridge": 0, "extrapolation": None, "max_depth": 1}])
@pytest.mark.parametrize("scale", [1, 1e200])
def test_importances_are_the_fractions_of_explained_variance(settings, scale):
    rng = np.random.default_rng(0)
    strong, switch, noise, error = rng.normal(size=(4, 4000))
    y = 3 * strong + 2 * (switch > 0) + error / 10  # variances of 9 and 1
    model = ModelTree(**settings).fit(np.c_[strong * 1e-6, switch, noise], y * scale)
    assert model.feature_importances_ == pytest.approx([0.9, 0.1, 0], abs=0.01)
    assert model.feature_importances_.sum() == pytest.approx(1)
    # A line explains 2 / pi of the variance of a step.
    assert model.prune(np.inf).feature_importances_ == pytest.approx([0.934, 0.066, 0], abs=0.01)


@pytest.mark.parametrize("ridge", ["auto", 0])
def test_importances_of_duplicated_and_correlated_inputs(ridge):
    rng = np.random.default_rng(0)
    a, b, noise, jitter, error = rng.normal(size=(5, 4000))
    X = np.c_[a, a, b, b + jitter / 2, noise, noise + rng.normal(size=4000) * 1e-5]
    model = ModelTree(ridge=ridge, split_penalty=2, term_penalty=0).fit(X, a + b + error / 10)
    assert model.feature_importances_ == pytest.approx([0.25, 0.25, 0.5, 0, 0, 0], abs=0.02)


def test_an_interaction_is_divided_between_split_and_equation():
    X = np.random.default_rng(0).normal(size=(4000, 3))
    model = ModelTree().fit(X, np.sign(X[:, 0]) * X[:, 1])
    assert model.feature_importances_ == pytest.approx([0.5, 0.5, 0], abs=0.01)
