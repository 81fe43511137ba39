import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import treecore
from tests.support.generators import make_mixed_frame, make_regression_data
from treecore import RegressionForest
from treecore._serialization.model_file import read_model, write_model


def compute_reference_quantiles(forest, X, y, weights, new, fractions):
    """Spread each tree's unit of mass over the training rows in the leaf, then read the CDF."""
    order = np.argsort(y)
    order = order[weights[order] > 0]
    together = forest.apply(new)[:, None] == forest.apply(X)[order]
    masses = together * weights[order, None]
    cdf = (masses / masses.sum(axis=1, keepdims=True)).mean(axis=2).cumsum(axis=1)
    return np.array(
        [y[order][((cdf >= q - 1e-11) & (cdf > 0)).argmax(axis=1)] for q in fractions]
    ).T


@settings(max_examples=60)
@given(
    seed=st.integers(0, 1000),
    n_rows=st.integers(1, 150),
    leaf_size=st.sampled_from([1, 4, 30, 200]),
    decimals=st.sampled_from([0, 6]),
    weighted=st.booleans(),
    bootstrap=st.booleans(),
    percents=st.lists(st.integers(0, 100), min_size=1, max_size=30),
)
def test_quantiles_follow_their_definition(
    seed, n_rows, leaf_size, decimals, weighted, bootstrap, percents
):
    (X, y), new = make_regression_data(n_rows, seed), make_regression_data(12, seed + 1)[0]
    y, fractions = y.round(decimals), np.array(percents) / 100
    weights = (1.0 + np.arange(n_rows)) % 4 if weighted else np.ones(n_rows)
    forest = RegressionForest(5, max_features=2, min_samples_leaf=leaf_size, quantiles=True)
    forest.set_params(bootstrap=bootstrap, random_state=seed).fit(
        X, y, weights if weighted else None
    )
    expected = compute_reference_quantiles(forest, X, y, weights, new, fractions)
    assert_array_equal(forest.predict_quantiles(new, fractions), expected)


def test_one_leaf_gives_numpys_quantiles():
    y = np.random.default_rng(0).normal(size=64)
    forest = RegressionForest(7, quantiles=True).fit(np.zeros((64, 1)), y)
    fractions = np.arange(129) / 128
    expected = np.quantile(y, fractions, method="inverted_cdf")
    assert_array_equal(forest.predict_quantiles([[0]], fractions), [expected])
    assert_array_equal(forest.predict_quantiles([[0], [1]], 0.5), [expected[64]] * 2)


@pytest.mark.parametrize("leaf_size", [1, 20])
def test_intervals_of_90_percent_cover_about_90_percent(leaf_size):
    rng = np.random.default_rng(0)
    X = rng.random((8000, 5))
    y = 3 * X[:, 0] + (0.2 + X[:, 1]) * rng.normal(size=8000)
    forest = RegressionForest(min_samples_leaf=leaf_size, quantiles=True, random_state=0)
    low, high = forest.fit(X[:3000], y[:3000]).predict_quantiles(X[3000:], [0.05, 0.95]).T
    assert np.mean((low <= y[3000:]) & (y[3000:] <= high)) == pytest.approx(0.9, abs=0.04)
    assert np.corrcoef(high - low, X[3000:, 1])[0, 1] > 0.6


def test_frames_and_threads():
    frame, y = make_mixed_frame(3000)
    forest = RegressionForest(20, quantiles=True, n_jobs=1).fit(frame, y)
    expected = forest.predict_quantiles(frame, [0.9, 0.1])
    actual = forest.set_params(n_jobs=3).predict_quantiles(frame[["c", "b", "a"]], [0.9, 0.1])
    assert_array_equal(actual, expected)


@pytest.mark.parametrize("q", [-0.1, 90, np.nan, [0.5, np.nan], [], [[0.5]], "0.5", None, True])
def test_an_invalid_q_is_rejected(q):
    X, y = make_regression_data(20)
    with pytest.raises(ValueError, match="q must be"):
        RegressionForest(2, quantiles=True).fit(X, y).predict_quantiles(X, q)


def test_quantiles_need_the_option_and_one_output():
    X, y = make_regression_data(20)
    with pytest.raises(ValueError, match="quantiles=True"):
        RegressionForest(2).fit(X, y).predict_quantiles(X, 0.5)
    with pytest.raises(ValueError, match="single output"):
        RegressionForest(2, quantiles=True).fit(X, np.c_[y, y])


def test_corrupt_leaf_targets_cause_no_out_of_bounds_read():
    X, y = make_regression_data()
    forest = RegressionForest(5, min_samples_leaf=10, quantiles=True).fit(X, y)
    leaf_targets = forest._state.results.leaf_targets
    leaf_targets.ranks[:] = np.random.default_rng(0).integers(-300, 500, leaf_targets.ranks.shape)
    assert np.isin(forest.predict_quantiles(X, [0, 0.5, 1]), y).all()
    leaf_targets.starts[:] += 1000
    with pytest.raises(ValueError, match="corrupt"):
        forest.predict_quantiles(X, 0.5)


@pytest.mark.parametrize(
    ("name", "corrupt"),
    [
        ("targets", lambda a: a[::-1]),
        ("targets", lambda a: np.append(a[:-1], np.inf)),
        ("starts", lambda a: a[:-1]),
        ("starts", lambda a: a + 1000),
        ("starts", lambda a: np.append(a[:1], [1, *a[2:]]).astype(a.dtype)),
        ("ranks", lambda a: a - 1),
        ("ranks", lambda a: a[:, ::-1]),
        ("ranks", lambda a: np.vstack([a[:-1], a[-1] // 2])),
        ("shares", lambda a: a / 2),
        ("shares", lambda a: np.where(a < 0.2, np.nan, a)),
        ("shares", lambda a: np.where(a < 1, 1 - a, a)),
    ],
)
def test_load_rejects_corrupt_leaf_targets(name, corrupt):
    X, y = make_regression_data()
    forest = RegressionForest(3, min_samples_leaf=10, quantiles=True, random_state=0)
    forest.fit(X, y, 1 + np.arange(len(y)) % 3).save(valid := io.BytesIO())
    contents = read_model(io.BytesIO(valid.getvalue()))
    contents.extras["leaf_targets"][name] = corrupt(contents.extras["leaf_targets"][name])
    write_model(corrupted := io.BytesIO(), contents)
    with pytest.raises(ValueError, match=rf"leaf_targets\.{name} "):
        treecore.load(io.BytesIO(corrupted.getvalue()))
