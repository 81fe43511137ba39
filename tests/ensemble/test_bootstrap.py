import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.stats import chisquare

from treecore._ensemble.bootstrap import Bootstrap


@pytest.mark.parametrize("weights", [None, np.random.default_rng(0).lognormal(0, 2, 200)])
def test_rows_are_drawn_in_proportion_to_their_weights(weights):
    n_draws = 5_000_000  # more than one call of the kernel
    counts = Bootstrap(200, n_draws, weights).draw_counts(seed=7)
    shares = np.full(200, 1 / 200) if weights is None else weights / weights.sum()
    assert counts.sum() == n_draws
    assert 0.001 < chisquare(counts, n_draws * shares).pvalue < 0.999


def test_a_row_of_large_weight_is_out_of_bag_once_in_eight_trees_and_keeps_its_mean_draws():
    weights = np.repeat([0, 0.1, 1, 2, 3, 5, 30], [100, 500, 200, 100, 100, 100, 20])
    bootstrap = Bootstrap(len(weights), 1000, weights)
    counts = np.array([bootstrap.draw_counts(index, index) for index in range(1000)])
    assert (counts.sum(axis=1) == 1000).all()
    assert (counts[:, weights > 2].reshape(125, 8, -1).min(axis=1) == 0).all()
    for weight in np.unique(weights):
        group = counts[:, weights == weight]
        assert group.mean() == pytest.approx(1000 * weight / weights.sum(), rel=0.03)


@given(st.lists(st.floats(1e-300, 1e300) | st.just(0.0), min_size=1, max_size=20).filter(any))
def test_withholding_keeps_the_sample_size_and_ignores_rows_of_weight_zero(weights):
    weights = np.array(weights)
    kept = weights > 0
    for index in range(10):
        counts = Bootstrap(len(weights), 100, weights).draw_counts(7, index)
        assert counts[kept].sum() == counts.sum() == 100
        assert_array_equal(
            counts[kept], Bootstrap(kept.sum(), 100, weights[kept]).draw_counts(7, index)
        )


def test_neighbouring_seeds_give_unrelated_samples():
    bootstrap = Bootstrap(20_000, 20_000, None)
    first, second = bootstrap.draw_counts(1), bootstrap.draw_counts(2)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.03
    assert np.mean(first == 0) == pytest.approx(np.exp(-1), abs=0.01)


@given(
    st.lists(st.integers(0, 9), min_size=1, max_size=40).filter(any),
    st.sampled_from([1.0, 2.0**-1060, 2.0**1020]),
    st.integers(0, 2**64 - 1),
)
def test_a_weight_draws_like_so_many_copies_at_any_scale(copies, scale, seed):
    originals = np.repeat(np.arange(len(copies)), copies)
    repeated = Bootstrap(len(originals), 300, None).draw_counts(seed)
    weighted = Bootstrap(len(copies), 300, np.array(copies) * scale).draw_counts(seed)
    assert_array_equal(weighted, np.bincount(originals, repeated, len(copies)))


@pytest.mark.parametrize(("n_rows", "weights"), [(0, None), (3, np.ones(2))])
def test_sizes_that_disagree_never_reach_the_kernel(n_rows, weights):
    with pytest.raises(ValueError, match="one weight for each"):
        Bootstrap(n_rows, 5, weights)
