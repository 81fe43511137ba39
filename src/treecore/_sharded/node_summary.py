"""A node's weight, mean and cost from its merged sums, and the fixed-point scale that suits it."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treecore._common.arrays import Floats

MAX_SHRINKAGE = 16  # of the range or the mean weight, while a node keeps its ancestor's scale
MAX_CANCELLATION = 1024  # of the loss about the center, beside the cost


def _compute_power(x: float) -> float:
    """Return the power of two that brings a positive `x` into [0.5, 1)."""
    return math.ldexp(1, -max(math.frexp(x)[1], -1000))


class Scale(NamedTuple):
    """`numbers` is what row_sums.pyx reads. `mean_weight` is that of the node that chose it."""

    numbers: Floats
    mean_weight: float

    @property
    def weight_scale(self) -> float:
        return self.numbers[0]

    @property
    def target_scale(self) -> float:
        return self.numbers[2]


def scale_targets(y: Floats | float, numbers: Floats, is_logarithmic: bool) -> Floats:
    """`numbers` are those of one `Scale`, or have a row for each."""
    bases, centers = np.split(numbers[..., 3:], 2, axis=-1)
    scaled = (y - bases) * numbers[..., 2:3]
    return scaled if is_logarithmic else scaled - centers


class NodeSummary(NamedTuple):
    """In the units of the shards, except that costs and class weights are scaled.

    The arrays of regression are empty for classes. `scaled_range` has the `lows` and the `highs`.
    `fits_scale` tells whether the scale, which may be an ancestor's, loses little precision.
    """

    row_count: int
    weight: float
    min_weight: float
    max_weight: float
    class_weights: Floats
    lows: Floats
    highs: Floats
    means: Floats
    cost: float = 0.0
    scaled_range: Any = None
    fits_scale: bool = False

    def choose_scale(self, is_logarithmic: bool) -> Scale:
        bases = self.lows * (not is_logarithmic)
        target_scale = _compute_power((self.highs - bases).max(initial=0) or 1)
        centers = (self.means - bases) * target_scale
        # A short center keeps round targets exact, and with them their ties.
        centers = centers.clip(1e-100) if is_logarithmic else (centers * 2**20).round() / 2**20
        powers = _compute_power(self.weight), _compute_power(self.max_weight), target_scale
        return Scale(np.concatenate([powers, bases, centers]), self.weight / self.row_count)


def _summarize_targets(
    sums: Floats, minima: Floats, numbers: Floats, is_logarithmic: bool
) -> tuple[Floats, Floats, Floats, Floats, NDArray[np.bool_]]:
    """Return the lows, highs, means and costs of nodes, and whether their targets fit the scale."""
    weights, lows, highs = sums[:, 1:2], minima[:, 1:, 0], -minima[:, 1:, 1]
    (bases, centers), target_scales = np.split(numbers[:, 3:], 2, axis=1), numbers[:, 2:3]
    shifts, losses = np.split(sums[:, 2:], 2, axis=1)
    shifts = shifts / weights
    if is_logarithmic:
        ratios = (shifts / centers).clip(1e-200)
        excess = shifts * np.log(ratios) - (shifts - centers)
    else:
        excess, shifts = shifts * shifts, shifts + centers
    means = np.minimum(np.maximum(bases + shifts / target_scales, lows), highs)
    is_varied = lows < highs
    costs = ((losses - weights * excess) * is_varied).sum(axis=1).clip(0)
    extents = ((highs if is_logarithmic else highs - lows) * target_scales).max(axis=1)
    fits = (losses * is_varied).sum(axis=1) <= MAX_CANCELLATION * costs
    fits &= extents * MAX_SHRINKAGE > 0.5
    return lows, highs, means, costs, fits | ~is_varied.any(axis=1)


def summarize_nodes(
    limbs: Floats, minima: Floats, scales: Sequence[Scale], is_logarithmic: bool
) -> list[NodeSummary]:
    """Convert the output of ``ShardRows.summarize_nodes``, for nodes that have rows."""
    sums = limbs[:, :, 0] + (limbs[:, :, 1] + limbs[:, :, 2])
    numbers, mean_weights = map(np.array, zip(*scales, strict=True))
    counts, weights = sums[:, 0].astype(np.int64), sums[:, 1] / numbers[:, 0]
    fits = weights * MAX_SHRINKAGE >= mean_weights * counts
    empty, extremes = sums[:, :0], (minima[:, 0] * [1, -1]).T.tolist()
    fields: Any = sums[:, 2:], empty, empty, empty, [0.0] * len(sums), empty
    if minima.shape[1] > 1:
        lows, highs, means, costs, fit = _summarize_targets(sums, minima, numbers, is_logarithmic)
        ranges = np.stack([scale_targets(y, numbers, is_logarithmic) for y in (lows, highs)], 1)
        fields, fits = (empty, lows, highs, means, costs.tolist(), ranges), fits & fit
    fields = counts.tolist(), weights.tolist(), *extremes, *fields, fits.tolist()
    return list(map(NodeSummary, *fields, strict=True))
