"""A target whose squares overflow or underflow float64 gives correct results or an error."""

import pickle
from decimal import Decimal, localcontext
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import treecore
from tests.support.generators import make_regression_data
from treecore import CustomTree, ModelTree, RegressionForest, RegressionTree

pytestmark = pytest.mark.filterwarnings("error")

(X, y), (X_new, y_new) = make_regression_data(300), make_regression_data(300, seed=1)
y, y_new = np.abs(y), np.abs(y_new)
FOREST = partial(RegressionForest, 25, random_state=0)
SQUARED_ERROR_TREES = [RegressionTree, ModelTree]
TREES = [
    *SQUARED_ERROR_TREES,
    *(partial(RegressionTree, criterion=c) for c in ("absolute_error", "poisson")),
]
parametrize_extreme_scales = pytest.mark.parametrize("scale", [2.0**-1000, 2.0**-530, 2.0**1000])


@parametrize_extreme_scales
@pytest.mark.parametrize("create_estimator", [*TREES, FOREST])
def test_importances_also_after_saving(create_estimator, scale, tmp_path):
    expected, model = (
        create_estimator().fit(X, y).feature_importances_,
        create_estimator().fit(X, y * scale),
    )
    model.save(tmp_path / "model")
    for copy in model, treecore.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_allclose(copy.feature_importances_, expected, rtol=1e-9)


@parametrize_extreme_scales
@pytest.mark.parametrize("create_estimator", TREES)
def test_pruning_on_held_out_rows(create_estimator, scale):
    expected = create_estimator().fit(X, y).prune_on(X_new, y_new)
    actual = create_estimator().fit(X, y * scale).prune_on(X_new, y_new * scale)
    assert_array_equal(actual.tree_.threshold, expected.tree_.threshold)


@pytest.mark.parametrize("create_estimator", SQUARED_ERROR_TREES)
def test_an_alpha_is_in_the_units_of_the_target(create_estimator):
    assert create_estimator(ccp_alpha=1).fit(X, y * 1e-300).get_n_leaves() == 1
    assert (
        create_estimator(ccp_alpha=1).fit(X, y * 1e300).get_n_leaves()
        == create_estimator().fit(X, y).get_n_leaves()
    )


@pytest.mark.parametrize("scale", [2.0**-400, 2.0**400])
@pytest.mark.parametrize("create_estimator", SQUARED_ERROR_TREES)
def test_representable_costs_are_reported_in_the_units_of_the_target(create_estimator, scale):
    unscaled, scaled = (create_estimator(ccp_alpha="cv", cv=3).fit(X, y * s) for s in (1, scale))
    for name in "ccp_alpha", "cost", "cv_loss", "cv_std_error":
        assert_allclose(scaled.cv_results_[name] / scale**2, unscaled.cv_results_[name], rtol=1e-9)
    assert_allclose(scaled.tree_.impurity / scale**2, unscaled.tree_.impurity)
    assert scaled.tree_.root.cost / scale**2 == pytest.approx(unscaled.tree_.root.cost)
    assert scaled.cost() / scale**2 == pytest.approx(unscaled.cost())
    gains = [treecore.best_split(X, y * s).gain / s**2 for s in (1, scale)]
    assert gains[0] == pytest.approx(gains[1])


def test_representable_out_of_bag_losses():
    unscaled, scaled = (
        FOREST(oob_score=True, oob_importance=True).fit(X, y * s) for s in (1, 2.0**400)
    )
    assert_allclose(scaled.oob_importances_ / 2.0**800, unscaled.oob_importances_)
    assert_allclose(scaled.oob_curve_ / 2.0**800, unscaled.oob_curve_)


@parametrize_extreme_scales
def test_results_that_cannot_be_reported_are_rejected(scale):
    for model in RegressionTree(ccp_alpha="cv"), FOREST(oob_importance=True), CustomTree():
        with pytest.raises(ValueError, match=r"float64.*Rescale y"):
            model.fit(X, y * scale)
    with pytest.raises(ValueError, match=r"float64.*Rescale y"):
        RegressionTree().fit(X, y * scale).pruning_path()


def test_a_forest_whose_sum_would_overflow_is_rejected():
    with pytest.raises(ValueError, match="sum of 25 trees would overflow"):
        FOREST().fit(X, y * 1e307)


@pytest.mark.parametrize("offset", [1e6, 1e9, 1e12, 1e15])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_poisson_finds_a_small_step_on_a_large_offset(offset, is_weighted):
    x = np.arange(100_000)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(x)) if is_weighted else None
    y = offset + (x >= 30_000)
    for targets in y, np.c_[y, np.ones(len(x))], np.c_[y, np.full(len(x), offset)]:
        tree = treecore.RegressionTree(criterion="poisson").fit(x[:, None], targets, weights)
        assert (tree.tree_.threshold[0], tree.get_n_leaves()) == (29_999.5, 2)


@pytest.mark.parametrize("offset", [10**9, 10**14])
def test_poisson_costs_on_a_large_offset_equal_those_in_decimal_arithmetic(offset):
    def compute_cost(counts):
        mean = Decimal(sum(counts)) / len(counts)
        return sum(count * (count / mean).ln() for count in counts)

    counts = (offset + np.random.default_rng(0).integers(0, 20, 40)).tolist()
    with localcontext(prec=80):
        expected = [
            float(compute_cost(counts[:i]) + compute_cost(counts[i:])) / 40 for i in range(1, 40)
        ]
    _, actual = treecore.split_costs(np.arange(40)[:, None], counts, 0, criterion="poisson")
    np.testing.assert_allclose(actual, expected, rtol=1e-11)


@pytest.mark.parametrize("weight", [1e-17, 1e-25, 1e-30, 1e-60, 1e-250])
@pytest.mark.parametrize("row_count", [4, 5000])
@pytest.mark.parametrize(
    "criterion", ["squared_error", "absolute_error", "poisson", "gini", "entropy", "zero_one"]
)
def test_a_row_of_negligible_weight_is_isolated(criterion, row_count, weight):
    x = np.arange(row_count)[:, None]
    is_last = x[:, 0] == row_count - 1
    weights = np.where(is_last, weight, 1)
    split = treecore.best_split(x, 1 + is_last, sample_weight=weights, criterion=criterion)
    assert split.threshold == row_count - 1.5
