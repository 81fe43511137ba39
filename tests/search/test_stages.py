"""The binning, histogram and scan stages, each against its contract or an exhaustive search."""

from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.reference.brute_force import CLASSIFICATION
from tests.reference.exhaustive import compute_all_gains, compute_node_cost
from tests.support.generators import COLUMN_GENERATORS
from tests.support.stages import inspect_stages

# Each additive criterion, with its class count.
CRITERIA = [("squared_error", 0), ("poisson", 0), *product(CLASSIFICATION, (2, 5))]
WEIGHT_GENERATORS = {
    "unweighted": lambda rng, row_count: np.ones(row_count),
    "integer": lambda rng, row_count: rng.integers(1, 5, row_count) * 1.0,
    "real": lambda rng, row_count: rng.lognormal(0, 1, row_count),
}


@dataclass
class Sample:
    """One feature of one node, and the stages' outputs for it."""

    criterion: str
    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    min_samples_leaf: int

    def run_stages(self, boundary=0):
        options = {"boundary": boundary, "min_samples_leaf": self.min_samples_leaf}
        return inspect_stages(self.criterion, self.x, self.y, self.weights, **options)

    def compute_reference_gains(self, bins):
        """Return each threshold's gain per unit of weight, its bin, and whether it is an edge."""
        gains, _ = compute_all_gains(
            self.criterion, self.x[:, None], self.y, self.weights, self.min_samples_leaf
        )
        gains, sorted_bins = gains[0].max(axis=1), bins[np.argsort(self.x)]
        is_valid, is_edge = gains > -np.inf, np.diff(sorted_bins) > 0
        return gains[is_valid] / self.weights.sum(), sorted_bins[:-1][is_valid], is_edge[is_valid]

    def compute_tolerance(self):
        return 1e-9 * compute_node_cost(self.criterion, self.y, self.weights) / self.weights.sum()


@cache
def create_samples(criterion, class_count, weighting, missing_fraction):
    samples = []
    for seed, (kind, row_count) in enumerate(product(COLUMN_GENERATORS, (150, 2500))):
        rng = np.random.default_rng(seed)
        x = COLUMN_GENERATORS[kind](rng, row_count)
        y = np.sin(7 * np.searchsorted(np.sort(x), x) / row_count) + rng.standard_t(3, row_count)
        if class_count:
            y = y.argsort().argsort() * class_count // row_count
        elif criterion == "poisson":
            y = rng.poisson(np.exp(y.clip(-3, 3))) * 1.0
        x[rng.random(row_count) < missing_fraction] = np.nan
        weights = WEIGHT_GENERATORS[weighting](rng, row_count)
        samples.append(Sample(criterion, x, y, weights, min_samples_leaf=(1, 1, 12)[seed % 3]))
    return samples


@pytest.fixture(
    params=[(*head, *tail) for head in CRITERIA for tail in product(WEIGHT_GENERATORS, (0, 0.15))],
    ids=lambda values: "-".join(map(str, values)),
)
def samples(request):
    return create_samples(*request.param)


def test_bins_are_monotone_in_the_value_and_missing_values_follow_the_last(samples):
    for sample in samples:
        outputs, is_missing = sample.run_stages(), np.isnan(sample.x)
        bins, bin_count = outputs["bins"], len(outputs["edge_gains"])
        order = np.argsort(sample.x)[: np.count_nonzero(~is_missing)]
        steps = np.diff(bins[order])
        assert 0 <= bins[order[0]] < bins[order[-1]] < bin_count
        assert steps.min() >= 0
        assert not steps[np.diff(sample.x[order]) == 0].any()
        assert_array_equal(bins[is_missing], bin_count)


def test_shard_histograms_sum_to_the_whole_and_subtraction_gives_the_sibling(samples):
    for sample in samples:
        row_count = len(sample.x)
        for boundary in 0, 1, row_count // 3, row_count:
            outputs = sample.run_stages(boundary)
            assert outputs["first"].any() == (boundary > 0)
            assert outputs["second"].any() == (boundary < row_count)
            assert_array_equal(outputs["first"] + outputs["second"], outputs["whole"])
            assert_array_equal(outputs["whole_minus_first"], outputs["second"])


def test_edge_gains_equal_the_exhaustive_gains(samples):
    for sample in samples:
        outputs, tolerance = sample.run_stages(), sample.compute_tolerance()
        gains, bins, is_edge = sample.compute_reference_gains(outputs["bins"])
        assert_allclose(outputs["edge_gains"][bins[is_edge]], gains[is_edge], 0, tolerance)
        # Nor does an empty bin, or an edge that min_samples_leaf excludes, have a greater gain.
        assert outputs["edge_gains"].max() <= gains[is_edge].max(initial=0) + tolerance


def test_no_bound_is_below_an_exhaustive_gain_inside_its_bin(samples):
    checked_count = 0
    for sample in samples:
        outputs = sample.run_stages()
        gains, bins, is_edge = sample.compute_reference_gains(outputs["bins"])
        excess = gains[~is_edge] - outputs["bounds"][bins[~is_edge]]
        assert excess.max(initial=0) <= sample.compute_tolerance()
        checked_count += len(excess)
    assert checked_count > 1000


def test_a_shard_boundary_outside_the_rows_is_rejected():
    with pytest.raises(ValueError, match="boundary=4"):
        inspect_stages("squared_error", np.arange(3.0), np.arange(3.0), boundary=4)
