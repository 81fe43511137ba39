import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from tests.sharded.test_trees import TARGETS, WEIGHTS, make_table
from tests.support.shards import assert_same_model, fit_shards
from treecore import ClassificationBooster, RegressionBooster
from treecore._boosting import bins
from treecore._sharded import boosting, shard

FIXED = {"n_estimators": 5, "splitter": "binned", "linear_leaves": False, "random_state": 0}
CASES = [
    (RegressionBooster(), "numbers", None),
    (RegressionBooster(max_depth=3, l2_regularization=2.0), "huge", "real"),
    (RegressionBooster("poisson", subsample=0.5, max_features=3), "counts", "counts"),
    (RegressionBooster("huber", huber_delta=0.5, monotonic_cst={"gaps": 1}), "numbers", None),
    (ClassificationBooster(interaction_cst="pairwise", max_bins=16), "two classes", None),
    (ClassificationBooster(max_leaf_nodes=6, class_weight={0: 2}), "five classes", "equal"),
]


@pytest.mark.parametrize(("booster", "target", "weighting"), CASES, ids=str)
def test_shards_give_the_local_booster(booster, target, weighting):
    X, y = make_table()
    y, weights = TARGETS[target](y), WEIGHTS[weighting](np.random.default_rng(0))
    expected = clone(booster).set_params(**FIXED).fit(X, y, weights)
    actual = fit_shards(clone(expected), X, y, weights)
    assert_same_model(actual, expected)
    assert_allclose(actual.predict_raw(X), expected.predict_raw(X), 1e-10, 1e-12)
    assert_allclose(actual.train_score_, expected.train_score_, 1e-12)


def test_bins_from_a_sample_are_the_local_ones(monkeypatch):
    for module in bins, boosting:
        monkeypatch.setattr(module, "MAX_SAMPLE_ROWS", 500)
    X, y = make_table()
    X["rare"] = np.arange(len(y)) % 101 == 0
    expected = RegressionBooster(**FIXED | {"splitter": "random"}).fit(X, y + 5 * X["rare"])
    assert_same_model(fit_shards(clone(expected), X, y + 5 * X["rare"]), expected)


@pytest.mark.parametrize(("keeps_checkpoint", "splitter"), [(True, "binned"), (False, "random")])
def test_a_shard_without_its_cache_catches_up(keeps_checkpoint, splitter, monkeypatch):
    X, y = make_table(row_count=1000)
    settings = {"max_depth": 3, "subsample": 0.7, "category_penalty": 0, "splitter": splitter}
    booster = ClassificationBooster(**FIXED | settings)
    expected = fit_shards(clone(booster), X, y.round().clip(-1, 1), cuts=())
    used = {j for tree in expected._get_model().trees for j in tree.feature}
    assert {X.columns.get_loc(name) for name in ("normal", "gaps", "street")} <= used
    if not keeps_checkpoint:
        get_state = shard.Shard.__getstate__
        monkeypatch.setattr(
            shard.Shard, "__getstate__", lambda s: get_state(s) | {"checkpoint": None}
        )
    assert_same_model(fit_shards(booster, X, y.round().clip(-1, 1), spills=True), expected, 0)


def test_early_stopping_does_not_depend_on_the_partitions():
    X, y = make_table(row_count=600)
    booster = RegressionBooster(learning_rate=0.5, max_depth=3, n_iter_no_change=3, random_state=0)
    expected = fit_shards(clone(booster), X, y, cuts=())
    assert_same_model(fit_shards(booster, X, y), expected, 0)
    assert 2 < booster.n_iter_ < 100
    assert len(booster.validation_score_) == booster.n_iter_ + 1
    assert booster.validation_score_[-1] < booster.train_score_[-1]
    assert booster.score(X, y) > 0.7
