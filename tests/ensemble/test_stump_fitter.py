"""Boosting on kept bins must find the stumps that a new search in every round finds."""

import numpy as np
import pytest

from tests.support.model_digests import make_digest_data
from treecore import BoostedStumps
from treecore._common import threads
from treecore._ensemble.stump_fitter import StumpFitter

SPLIT_ARRAYS = ("feature", "threshold", "missing_go_to_left", "level_goes_left", "n_node_samples")


def assert_same_as_new_searches(monkeypatch, model, X, y, weights=None):
    """Return whether each round after the first ran on kept bins."""
    regrow_stump, used_kept_bins = StumpFitter._regrow_stump, []

    def record_round(fitter, grower):
        stump = regrow_stump(fitter, grower)
        used_kept_bins.append(stump is not None)
        return stump

    def decline_round(fitter, grower):
        fitter._grower = None

    monkeypatch.setattr(StumpFitter, "_regrow_stump", decline_round)
    expected_stumps = list(model.fit(X, y, weights).estimators_)
    expected_errors = model.estimator_errors_
    monkeypatch.setattr(StumpFitter, "_regrow_stump", record_round)
    model.fit(X, y, weights)
    np.testing.assert_allclose(model.estimator_errors_, expected_errors, rtol=1e-9)
    for actual, expected in zip(model.estimators_, expected_stumps, strict=True):
        for name in SPLIT_ARRAYS:
            np.testing.assert_array_equal(
                getattr(actual.tree_, name), getattr(expected.tree_, name)
            )
        for name in ("value", "impurity", "weighted_n_node_samples"):
            np.testing.assert_allclose(
                getattr(actual.tree_, name), getattr(expected.tree_, name), rtol=1e-9
            )
    return used_kept_bins


@pytest.mark.parametrize("criterion", ["gini", "zero_one"])
@pytest.mark.parametrize("target", ["two classes", "many classes"])
@pytest.mark.parametrize("has_mixed_features", [False, True])
@pytest.mark.parametrize(("row_count", "n_jobs"), [(11, 1), (45, 1), (700, 3), (70_000, 1)])
def test_kept_bins_give_the_same_stumps(
    monkeypatch, criterion, target, has_mixed_features, row_count, n_jobs
):
    monkeypatch.setattr(threads, "NANOSECONDS_PER_THREAD", 10)
    X, targets, weights, categories = make_digest_data(row_count, has_mixed_features)
    if weights is not None:
        weights[::7] = 0
    model = BoostedStumps(
        4 if row_count > 1000 else 15,
        criterion=criterion,
        categorical_features=categories,
        n_jobs=n_jobs,
    )
    assert all(assert_same_as_new_searches(monkeypatch, model, X, targets[target], weights))


def test_more_features_than_one_group(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 75))
    y = X[:, ::9].sum(axis=1) > 0
    assert assert_same_as_new_searches(monkeypatch, BoostedStumps(20), X, y) == [True] * 19


def test_weights_return_to_the_general_search_when_one_class_dominates(monkeypatch):
    X = np.arange(300.0)[:, None]
    y = (X[:, 0] > 150) | (X[:, 0] % 30 == 10)
    model = BoostedStumps(8, learning_rate=3, criterion="gini")
    used_kept_bins = assert_same_as_new_searches(monkeypatch, model, X, y)
    assert used_kept_bins[0]
    assert not used_kept_bins[-1]
