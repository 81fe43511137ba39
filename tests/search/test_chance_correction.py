"""The chance correction of subset splits."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import treecore
from treecore import ClassificationTree, RegressionForest, RegressionTree, best_split

CLASS_CRITERIA = ["gini", "entropy", "zero_one"]
CRITERIA = ["squared_error", "absolute_error", "poisson", "linear", *CLASS_CRITERIA]


def compute_reference_factor(categories, targets, weights, penalty):
    """Apply the definition, one category at a time, to targets of shape (rows, statistics)."""
    residuals = weights[:, None] * (targets - np.average(targets, axis=0, weights=weights))
    groups = [residuals[categories == category] for category in np.unique(categories)]
    between = sum((group.sum(axis=0) ** 2).sum() / len(group) for group in groups)
    diagonal = sum((group**2).sum() / len(group) for group in groups)
    return max(0, 1 - (penalty * diagonal / between) ** 4) ** 4


@settings(max_examples=150)
@given(
    seed=st.integers(0, 2**32 - 1),
    criterion=st.sampled_from(["squared_error", "poisson", "absolute_error", "gini", "entropy"]),
    class_count=st.sampled_from([2, 4]),
    penalty=st.sampled_from([0.5, 1.0, 1.5]),
    weighting=st.sampled_from(["equal", "integer", "real"]),
)
def test_corrected_gain_follows_the_definition(seed, criterion, class_count, penalty, weighting):
    rng = np.random.default_rng(seed)
    categories = np.r_[np.arange(15), rng.integers(0, 15, 76)]
    y = np.exp(rng.normal(size=15)[categories] * 0.6 + rng.normal(size=91))
    weights = {
        "equal": np.ones(91),
        "integer": rng.integers(1, 4, 91),
        "real": rng.random(91) + 0.1,
    }
    weights, estimator_class, targets = weights[weighting], RegressionTree, y[:, None]
    if criterion in CLASS_CRITERIA:
        y = y.argsort().argsort() * class_count // 91
        estimator_class, targets = ClassificationTree, np.eye(class_count)[y]
    elif criterion == "absolute_error":
        median = np.quantile(y, 0.5, weights=weights, method="inverted_cdf")
        targets = np.sign(targets - median)
    X = pd.DataFrame({"category": pd.Categorical(categories)})
    gain = best_split(X, y, sample_weight=weights, criterion=criterion).gain
    expected = gain * compute_reference_factor(categories, targets, weights, penalty)

    def count_leaves(min_gain):
        parameters = {"max_depth": 1, "min_samples_leaf": 1, "min_impurity_decrease": min_gain}
        tree = estimator_class(criterion=criterion, category_penalty=penalty, **parameters)
        return tree.fit(X, y, weights).get_n_leaves()

    assert count_leaves(expected * 1.0001) == 1
    assert expected < 1e-9 or count_leaves(expected * 0.9999) == 2


def make_noise_data(criterion, category_count):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"signal": rng.random(1500)})
    X["noise"] = pd.Categorical(rng.permutation(1500) % category_count)
    y = np.abs(0.5 * (X["signal"] > 0.5) + rng.normal(3, size=1500))
    return X, y > 3.25 if criterion in CLASS_CRITERIA else y


@pytest.mark.parametrize("category_count", [300, 1500])
@pytest.mark.parametrize("criterion", CRITERIA)
def test_noise_wins_only_without_the_correction(criterion, category_count):
    X, y = make_noise_data(criterion, category_count)
    assert best_split(X, y, criterion=criterion).feature == 1
    assert best_split(X, y, criterion=criterion, category_penalty="auto").feature == 0


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        *[(name, {}) for name in ("RegressionTree", "ClassificationTree", "Stump")],
        ("ModelTree", {"split_penalty": 0}),
        ("BoostedStumps", {"n_estimators": 10}),
        ("RegressionForest", {"n_estimators": 5}),
        ("ClassificationForest", {"n_estimators": 5, "class_weight": {True: 5}}),
        ("CustomTree", {"max_depth": 2, "max_thresholds": 8}),
    ],
)
def test_no_estimator_splits_on_unique_categories(name, parameters):
    estimator = getattr(treecore, name)(**parameters)
    X, y = make_noise_data("gini" if hasattr(estimator, "predict_proba") else "poisson", 1500)
    assert estimator.fit(X, y).feature_importances_[1] == 0
    assert estimator.set_params(category_penalty=0).fit(X, y).feature_importances_[1] > 0


def test_categories_that_determine_the_target_are_split_perfectly():
    rng = np.random.default_rng(0)
    categories = rng.permutation(18_000) % 3000
    X = pd.DataFrame({"noise": rng.random(18_000), "category": pd.Categorical(categories)})
    y = rng.normal(size=3000)[categories]
    for tree, target in (RegressionTree(), y), (ClassificationTree(), (2 * y).astype(int)):
        assert_array_equal(tree.fit(X, target).predict(X), target)
        assert tree.feature_importances_[0] < 1e-6


def test_a_model_tree_finds_categories_that_differ_in_slope_alone():
    rng = np.random.default_rng(0)
    categories, x = (
        np.arange(2000) // 2 % 20,
        np.repeat(rng.random(1000), 2) * np.tile([1, -1], 1000),
    )
    X = pd.DataFrame({"x": x, "category": pd.Categorical(categories)})
    y = np.where(categories % 2, x, -x) + rng.normal(scale=0.01, size=2000)
    assert treecore.ModelTree().fit(X, y).score(X, y) > 0.99


def test_custom_tree_applies_the_same_correction():
    X, y = make_noise_data("squared_error", 40)
    y += 0.2 * (X["noise"].astype(int) % 2)
    X["signal"] = X["signal"].round(1)
    expected = RegressionTree(max_depth=3).fit(X, y).apply(X)
    assert_array_equal(treecore.CustomTree(max_depth=3).fit(X, y).apply(X), expected)
    assert (RegressionTree(max_depth=3, category_penalty=0).fit(X, y).apply(X) != expected).any()


def test_twelve_categories_among_rows_of_positive_weight_are_not_corrected():
    X, y = make_noise_data("squared_error", 13)
    weights = (X["noise"] != 0).to_numpy(float)
    corrected, uncorrected = (
        RegressionForest(3, category_penalty=penalty, random_state=0) for penalty in ("auto", 0)
    )
    assert_array_equal(
        corrected.fit(X, y, weights).apply(X), uncorrected.fit(X, y, weights).apply(X)
    )
    assert (corrected.fit(X, y).apply(X) != uncorrected.fit(X, y).apply(X)).any()


@pytest.mark.parametrize("penalty", [-1, np.nan, np.inf, "high", None, True])
def test_an_invalid_penalty_is_rejected(penalty):
    with pytest.raises(ValueError, match="category_penalty must be"):
        RegressionTree(category_penalty=penalty).fit([[0], [1]], [0, 1])
    with pytest.raises(ValueError, match="category_penalty must be"):
        best_split([[0], [1]], [0, 1], category_penalty=penalty)
