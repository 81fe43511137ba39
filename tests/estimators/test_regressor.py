"""A regressor's predictions, score and loss."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.tree import DecisionTreeRegressor

from treecore import RegressionTree

rng = np.random.default_rng(0)
X, X_new = rng.normal(size=(2, 80, 3)).astype(np.float32)
Y = np.exp(X[:, :2] + rng.normal(size=(80, 2)))
y = Y[:, 0]
weights = rng.integers(0, 4, 80)


def test_several_outputs_equal_scikit_learns():
    actual = RegressionTree().fit(X, pd.DataFrame(Y))
    assert actual.n_outputs_ == 2
    expected = DecisionTreeRegressor(min_samples_leaf=5).fit(X, Y).predict(X)
    np.testing.assert_allclose(actual.predict(X), expected)


@pytest.mark.parametrize("target", [y, Y[:, :1], Y], ids=["vector", "column", "two"])
def test_predict_one_equals_predict(target):
    tree = RegressionTree().fit(X, target)
    one_by_one = [tree.predict_one(row) for row in X_new]
    np.testing.assert_array_equal(one_by_one, tree.predict(X_new), strict=True)
    assert isinstance(one_by_one[0], float) == (tree.n_outputs_ == 1)


@pytest.mark.parametrize("sample_weight", [None, weights], ids=["plain", "weighted"])
@pytest.mark.parametrize("target", [y, Y], ids=["one", "two"])
def test_score_is_r_squared(target, sample_weight):
    tree = RegressionTree().fit(X, target)
    expected = metrics.r2_score(target, tree.predict(X_new), sample_weight=sample_weight)
    assert tree.score(X_new, target, sample_weight) == pytest.approx(expected)


@pytest.mark.parametrize("scale", [2.0**-600, 2.0**500])
def test_score_does_not_depend_on_scale(scale):
    expected = RegressionTree().fit(X, y).score(X, y, weights)
    score = RegressionTree().fit(X, y * scale).score(X, y * scale, weights * scale)
    assert score == pytest.approx(expected)


def test_score_on_a_constant_target():
    tree = RegressionTree().fit(X, np.full(80, 9.99))
    assert tree.score(X, np.full(80, 9.99)) == 1
    assert tree.score(X, np.full(80, 0.1)) == 0
    assert tree.score(X, np.where(weights, 9.99, 5), weights) == 1


@pytest.mark.parametrize(
    ("criterion", "metric"),
    [
        ("squared_error", metrics.mean_squared_error),
        ("absolute_error", metrics.mean_absolute_error),
        ("poisson", lambda *pair: metrics.mean_poisson_deviance(*pair) / 2),
    ],
)
def test_loss_is_the_criterions_own(criterion, metric):
    counts = Y.round()
    tree = RegressionTree(criterion=criterion).fit(X, counts)
    expected = list(map(metric, counts[:10], tree.predict(X_new[:10]), strict=False))
    np.testing.assert_allclose(tree.loss(X_new[:10], counts[:10]), expected)
    assert tree.loss(X, counts).mean() == pytest.approx(tree.cost(0))


def test_poisson_needs_counts():
    tree = RegressionTree(criterion="poisson")
    with pytest.raises(ValueError, match="negative"):
        tree.fit(X, y - 1)
    with pytest.raises(ValueError, match="above zero"):
        tree.fit(X, weights == 0, weights)
    with pytest.raises(ValueError, match="negative"):
        tree.fit(X, y).loss(X, -y)


@pytest.mark.parametrize("method", ["score", "loss", "prune_on"])
def test_targets_must_match_the_outputs(method):
    with pytest.raises(ValueError, match="y has 2 columns"):
        getattr(RegressionTree().fit(X, y), method)(X, Y)


@pytest.mark.parametrize(("n_rows", "weights"), [(1, None), (2, [0, 1])])
def test_the_score_of_one_row_is_nan_with_a_warning(n_rows, weights):
    rows, targets = np.arange(20.0)[:, None], np.arange(20.0)
    model = RegressionTree().fit(rows, targets)
    with pytest.warns(UndefinedMetricWarning, match="less than two samples") as caught:
        assert np.isnan(model.score(rows[:n_rows], targets[:n_rows], weights))
    assert caught[0].filename == __file__
