from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import AdaBoostClassifier

import treecore
from tests.support.generators import assert_same_trees, make_classification_data, make_mixed_frame
from treecore import BoostedStumps
from treecore._common import threads
from treecore._ensemble.adaboost import BoostingResults


@pytest.mark.parametrize(("n_classes", "rate"), [(2, 1.0), (2, 0.3), (4, 1.0), (3, 1.6)])
def test_gini_reproduces_scikit_learn(n_classes, rate):
    X, y = make_classification_data(400, n_classes)
    weights = np.random.default_rng(0).uniform(0.1, 2, 400)
    actual = BoostedStumps(30, learning_rate=rate, criterion="gini").fit(X, y, weights)
    reference = AdaBoostClassifier(n_estimators=30, learning_rate=rate).fit(X, y, weights)
    for name in ("estimator_weights_", "estimator_errors_", "feature_importances_"):
        assert_allclose(getattr(actual, name), getattr(reference, name))
    for name in ("decision_function", "predict_proba"):
        assert_allclose(getattr(actual, name)(X), getattr(reference, name)(X), atol=1e-10)
        stages = [list(getattr(model, f"staged_{name}")(X)) for model in (actual, reference)]
        assert_allclose(*stages, atol=1e-10)
    assert_array_equal(list(actual.staged_predict(X)), list(reference.staged_predict(X)))
    assert_allclose(*(list(model.staged_score(X, y, weights)) for model in (actual, reference)))
    assert_array_equal(actual.predict(X), reference.predict(X))


def compute_min_error(X, y, weights):
    """The 0-1 loss of the best stump, by trying every threshold."""
    by_class = (y[:, None] == np.unique(y)) * weights[:, None]
    lefts = np.concatenate([(x <= x[:, None]) @ by_class for x in X.T])
    return weights.sum() - (lefts.max(axis=1) + (by_class.sum(axis=0) - lefts).max(axis=1)).max()


@pytest.mark.parametrize("n_classes", [2, 4])
def test_each_round_takes_the_stump_of_least_weighted_error(n_classes):
    X, y = make_classification_data(150, n_classes)
    model = BoostedStumps(20).fit(X, y)
    weights = np.full(150, 1 / 150)
    assert len(model.estimators_) == 20
    for index, stump in enumerate(model.estimators_):
        is_wrong = stump.predict(X) != y
        error = weights[is_wrong].sum()
        assert error == pytest.approx(compute_min_error(X, y, weights))
        assert model.estimator_errors_[index] == pytest.approx(error)
        weights[is_wrong] *= (1 - error) / error * (n_classes - 1)
        weights /= weights.sum()


def test_a_perfect_stump_ends_the_boosting():
    model = BoostedStumps().fit([[0], [1], [2], [3]], list("aabb"))
    assert (model.estimator_errors_.tolist(), model.estimator_weights_.tolist()) == ([0], [1])
    assert model.predict([[1.4], [1.6]]).tolist() == ["a", "b"]


@pytest.mark.parametrize("criterion", ["zero_one", "gini"])
def test_a_chance_level_stump_ends_the_boosting(criterion):
    xor = BoostedStumps(criterion=criterion).fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0])
    assert xor.estimator_errors_.tolist() == [0.5]
    constant = BoostedStumps(criterion=criterion).fit(np.zeros((7, 1)), [0, 1, 1, 1, 1, 2, 2])
    assert constant.predict([[0]]) == 1
    assert len(constant.estimators_) < 50


def test_one_class():
    model = BoostedStumps().fit([[0], [1]], ["only", "only"])
    assert model.predict_one([5]) == "only"
    assert model.predict_proba([[5]]).tolist() == [[1]]
    assert model.decision_function([[5]]).tolist() == [[0]]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rate", [1e-300, 3.0, 1e3, 1e300])
def test_extreme_rates_give_finite_results(rate):
    X, y = make_classification_data()
    model = BoostedStumps(200, learning_rate=rate).fit(X, y)
    assert np.isfinite(model.estimator_weights_).all()
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)


@pytest.mark.parametrize("scale", [1, 1e-170, 1e307])
def test_integer_weights_repeat_rows(scale):
    X, y = make_classification_data()
    copies = np.random.default_rng(0).integers(0, 4, len(y))
    weighted = BoostedStumps(20).fit(X, y, copies * scale)
    repeated = BoostedStumps(20).fit(X.repeat(copies, axis=0), y.repeat(copies))
    assert_allclose(weighted.decision_function(X), repeated.decision_function(X), atol=1e-9)


def test_text_and_missing_values_are_boosted_and_saved(tmp_path):
    frame, y = make_mixed_frame(400)
    y = y + 3 * frame["b"].isna() > 4.5
    model = BoostedStumps().fit(frame, y)
    assert model.estimator_errors_[0] == pytest.approx(1 - model.estimators_[0].score(frame, y))
    assert model.score(frame, y) > 0.92
    model.save(tmp_path / "stumps")
    loaded = treecore.load(tmp_path / "stumps")
    assert_array_equal(list(loaded.staged_predict_proba(frame))[-1], model.predict_proba(frame))
    model._state = replace(model._state, results=BoostingResults(np.zeros(1)))
    model.save(tmp_path / "stumps")
    with pytest.raises(ValueError, match=r"errors has .* shape \(1,\)"):
        treecore.load(tmp_path / "stumps")


def test_threads_do_not_change_the_model(capsys, monkeypatch):
    monkeypatch.setattr(threads, "NANOSECONDS_PER_THREAD", 1)
    X, y = make_classification_data(20_000)
    assert_same_trees(*(BoostedStumps(4, n_jobs=n, verbose=True).fit(X, y) for n in (1, 2)))
    assert "4/4" in capsys.readouterr().err


@pytest.mark.parametrize(
    "options",
    [{"n_estimators": 0}, {"learning_rate": 0}, {"learning_rate": 1e308}, {"criterion": "entropy"}],
    ids=str,
)
def test_an_invalid_parameter_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        BoostedStumps(**options).fit(*make_classification_data())
