"""CustomTree reproduces the built-in trees, and supports other leaf models."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier, is_regressor
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier

from tests.reference.least_squares import UNREGULARIZED_PARAMETERS, make_edge_case_table
from treecore import CustomTree, ModelTree, RegressionTree

SEQUENCE = np.arange(40.0)[:, None]


class LinearLeaf:
    def fit(self, X, y, sample_weight):
        roots = np.sqrt(sample_weight)
        self.terms = np.linalg.lstsq(np.c_[roots, X * roots[:, None]], y * roots, rcond=None)[0]

    def predict(self, X):
        return self.terms[0] + X @ self.terms[1:]


class MedianLeaf:
    """Takes no weights, and describes itself."""

    def fit(self, X, y):
        self.median = np.median(y)

    def predict(self, X):
        return np.full(len(X), self.median)

    def __str__(self):
        return f"median <{self.median:g}>"


def compute_squared_error(model, X, y, sample_weight):
    return sample_weight @ (y - model.predict(X)) ** 2


def compute_absolute_error(model, X, y, sample_weight):
    return sample_weight @ np.abs(y - model.predict(X))


def assert_same_tree(actual, reference, X):
    for name in ("feature", "threshold", "missing_go_to_left", "level_codes", "level_goes_left"):
        np.testing.assert_array_equal(getattr(actual.tree_, name), getattr(reference.tree_, name))
    np.testing.assert_allclose(actual.tree_.costs, reference.tree_.costs, atol=1e-12)
    np.testing.assert_allclose(actual.predict(X), reference.predict(X), atol=1e-9)


@pytest.mark.parametrize("kind", ["everything", "discrete"])
@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"min_samples_leaf": 1},
        {"max_depth": 2, "min_samples_leaf": 0.2},
        {"min_samples_split": 25},
        {"min_weight_fraction_leaf": 0.1},
        {"min_impurity_decrease": 0.02},
        {"max_leaf_nodes": 5},
        {"ccp_alpha": 0.02},
        {"ccp_alpha": "cv", "cv": 2},
    ],
    ids=str,
)
def test_a_mean_gives_the_regression_tree(kind, parameters):
    X, y, weights, categories = make_edge_case_table(kind, 50, 0)
    parameters = parameters | {"categorical_features": categories}
    actual, reference = (
        cls(**parameters).fit(X, y, weights) for cls in (CustomTree, RegressionTree)
    )
    assert_same_tree(actual, reference, X)
    assert actual.to_text() == reference.to_text()


def test_many_categories_are_ordered_by_their_mean():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"town": rng.choice([*"abcdefghijklmno", None], 150)})
    y = rng.normal(size=150)
    actual, reference = (cls(min_samples_leaf=1).fit(X, y) for cls in (CustomTree, RegressionTree))
    assert_same_tree(actual, reference, X)


def test_least_squares_gives_the_model_tree_and_prunes_alike():
    X, y, weights, _ = make_edge_case_table("weights", 120, 0)
    fitting, held_out = (X[:80], y[:80], weights[:80]), (X[80:], y[80:], weights[80:])
    actual = CustomTree(LinearLeaf(), compute_squared_error, min_samples_leaf=10).fit(*fitting)
    reference = ModelTree(**UNREGULARIZED_PARAMETERS, min_samples_leaf=10).fit(*fitting)
    alpha = reference.pruning_path().ccp_alphas[2] * 1.001
    assert_same_tree(actual, reference, X)
    assert_same_tree(actual.prune(alpha), reference.prune(alpha), X)
    assert_same_tree(actual.prune_on(*held_out), reference.prune_on(*held_out), X)
    assert_same_tree(actual.collapse(1), reference.collapse(1), X)
    np.testing.assert_allclose(actual.loss(X, y), reference.loss(X, y), atol=1e-9)
    assert actual.score(X, y) == pytest.approx(reference.score(X, y))


def test_an_exact_fit_is_not_split_on_its_rounding():
    model = CustomTree(LinearRegression()).fit(SEQUENCE, np.abs(SEQUENCE[:, 0] - 20) * 1e-4)
    assert [leaf.coef_[0] for leaf in model.leaf_models_[1:]] == pytest.approx([-1e-4, 1e-4])
    assert "LinearRegression (mean 0.00105)" in model.to_text()
    assert not hasattr(model.leaf_model, "coef_")


def test_a_median_gives_the_absolute_error_tree():
    X, y, _, _ = make_edge_case_table("plain", 40, 0)
    actual = CustomTree(MedianLeaf(), compute_absolute_error).fit(X, y)
    reference = RegressionTree(criterion="absolute_error").fit(X, y)
    assert_same_tree(actual, reference, X)
    np.testing.assert_allclose(actual.loss(X, y), reference.loss(X, y))
    leaf = actual.apply(X[:1])[0]
    for view in actual.to_text(), str(actual.to_rules()):
        assert f"median <{actual.leaf_models_[leaf].median:g}>" in view
    assert "median <" not in actual._repr_html_()


@pytest.mark.parametrize("leaf_model", [LogisticRegression(), RidgeClassifier()], ids=repr)
def test_classifier_leaves(leaf_model):
    side, x = np.repeat([0, 1, 2], 20), np.tile(np.r_[-10:0, 1:11], 3)
    X, y = np.c_[side, x], np.where(side == 2, "mid", np.where((x > 0) == side, "up", "down"))
    model = CustomTree(leaf_model, max_thresholds=2, max_depth=2).fit(X, y)
    assert is_classifier(model)
    assert model.classes_.tolist() == ["down", "mid", "up"]
    assert model.predict(X).tolist() == y.tolist()
    assert (model.score(X, y), model.loss(X, y).sum(), model.predict_one([2, 5])) == (1, 0, "mid")
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert model.prune_on(X, y).score(X, y) == 1
    assert f"{type(leaf_model).__name__} (mostly" in model.to_text()


def test_a_regressor_has_no_classes_and_is_pickled_only():
    model = CustomTree(LinearLeaf(), compute_squared_error).fit(SEQUENCE, SEQUENCE[:, 0] ** 2)
    assert is_regressor(model)
    assert not any(hasattr(model, n) for n in ("predict_proba", "classes_", "save", "to_sql"))
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(model)).predict(SEQUENCE), model.predict(SEQUENCE)
    )


def test_max_thresholds_limits_the_fits():
    sizes = []

    def compute_cost_and_record(model, X, y, sample_weight):
        sizes.append(len(y))
        return compute_squared_error(model, X, y, sample_weight)

    model = CustomTree(
        DummyRegressor(), compute_cost_and_record, max_thresholds=3, max_depth=1, min_samples_leaf=1
    )
    assert model.fit(SEQUENCE, SEQUENCE[:, 0] > 17).tree_.root.threshold == 19.5
    assert len(sizes) == 3 * 2 + 3


def test_max_features_draws_among_the_columns_that_vary():
    X = np.c_[np.ones(40), SEQUENCE, SEQUENCE]
    trees = [CustomTree(max_features=1, max_depth=1, random_state=seed) for seed in range(12)]
    assert {tree.fit(X, SEQUENCE[:, 0]).tree_.root.feature for tree in trees} == {1, 2}


def test_costs_may_be_negative_or_forbid_a_leaf():
    def cost(model, X, y, sample_weight):
        return (
            np.inf
            if len(y) == 13
            else compute_squared_error(model, X, y, sample_weight) - 5 * len(y)
        )

    model = CustomTree(LinearLeaf(), cost, max_depth=1).fit(SEQUENCE, 1.0 * (SEQUENCE[:, 0] >= 13))
    assert model.tree_.root.left.n_samples in (12, 14)
    assert -5 < model.cost() < model.collapse(0).cost() < 0


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"leaf_model": LinearLeaf}, "not a class"),
        ({"leaf_model": np.mean}, "fit and predict"),
        ({"leaf_model": MedianLeaf()}, "takes no sample_weight"),
        ({"leaf_cost": "mse"}, "leaf_cost must be None, or a function"),
        ({"leaf_cost": lambda *_: np.nan}, "leaf_cost must return one number"),
        ({"leaf_cost": lambda *_: None}, "leaf_cost must return one number"),
        ({"leaf_cost": lambda model, X, y, w: y}, "leaf_cost must return one number"),
        ({"leaf_cost": lambda *_: np.inf}, "infinite on all the rows"),
        ({"max_thresholds": 0}, "max_thresholds"),
    ],
)
def test_invalid_leaf_parameters_raise_and_preserve_the_fit(parameters, message):
    model = CustomTree().fit(SEQUENCE, SEQUENCE[:, 0])
    before = model.predict(SEQUENCE)
    with pytest.raises((ValueError, TypeError), match=message):
        model.set_params(**parameters).fit(SEQUENCE, -SEQUENCE[:, 0], 1 + SEQUENCE[:, 0])
    np.testing.assert_array_equal(model.predict(SEQUENCE), before)
