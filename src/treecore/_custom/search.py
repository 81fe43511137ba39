"""The split search in Python, for a cost that only Python can compute.

It follows the kernel's rules for thresholds, missing values, categories and ties.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treecore._common.arrays import Floats, Indices, Ints
from treecore._common.midpoints import compute_midpoints
from treecore._common.threads import check_cancellation
from treecore._growth.grower import MAX_UNCORRECTED_CATEGORIES

Mask = NDArray[np.bool_]

TIE_TOLERANCE = 1e-12
MAX_ENUMERATED_CATEGORIES = 10  # 511 subsets


class SplitCandidate(NamedTuple):
    """A test on one column. `missing_left` is None if the node has no missing value in it."""

    feature: int
    threshold: float  # NaN for a category
    missing_left: bool | None
    left_categories: Floats | None = None  # those that go left

    def goes_left(self, x: Floats) -> Mask:
        left = (
            x <= self.threshold
            if self.left_categories is None
            else np.isin(x, self.left_categories)
        )
        return left | np.isnan(x) if self.missing_left else left


@dataclass(frozen=True)
class CustomSplitter:
    """One table and its limits. `scores` order the categories of a category that has many."""

    X: NDArray[Any]
    n_categories: Ints
    scores: Floats
    weights: Floats
    cost: Callable[[Indices], float]
    min_rows: int
    min_weight: float
    max_thresholds: int | None
    category_penalty: float

    def find_best_split(
        self, rows: Indices, cost: float, features: Iterable[int], max_features: int | None
    ) -> tuple[SplitCandidate, float] | None:
        """Return the first split that ties with the best, and its gain.

        Constant columns do not count towards `max_features`.
        """
        scored_splits: list[tuple[SplitCandidate, float]] = []
        n_searched = 0
        for feature in features:
            x = self.X[rows, feature]
            if n_searched == max_features:
                break
            n_searched += len(np.unique(x)) > 1
            generate_candidates = (
                self._generate_subsets if self.n_categories[feature] else self._generate_thresholds
            )
            factor = self._compute_chance_factor(feature, x, rows)
            for split in generate_candidates(feature, x, rows) if factor else ():
                check_cancellation()
                left = split.goes_left(x)
                if self._satisfies_leaf_limits(rows[left]) and self._satisfies_leaf_limits(
                    rows[~left]
                ):
                    gain = cost - (self.cost(rows[left]) + self.cost(rows[~left]))
                    scored_splits.append((split, gain * factor))
        max_gain = max((gain for _, gain in scored_splits), default=-math.inf)
        if max_gain == -math.inf:
            return None
        return next(
            pair for pair in scored_splits if pair[1] >= max_gain - TIE_TOLERANCE * abs(cost)
        )

    @cached_property
    def _corrected_features(self) -> set[int]:
        training_rows = self.X[self.weights > 0]
        return {
            feature
            for feature in np.flatnonzero(self.n_categories * self.category_penalty).tolist()
            if np.isfinite(np.unique(training_rows[:, feature])).sum() > MAX_UNCORRECTED_CATEGORIES
        }

    def _compute_chance_factor(self, feature: int, x: Floats, rows: Indices) -> float:
        """Return the factor on the gains of a column, as `chance_correction.pxi` defines it."""
        if feature not in self._corrected_features:
            return 1.0
        _, groups, counts = np.unique(x, return_inverse=True, return_counts=True)
        weights, scores = self.weights[rows] / self.weights[rows].max(), self.scores[rows]
        residuals = weights * (scores - np.average(scores, weights=weights))
        between = (np.bincount(groups, residuals) ** 2 / counts).sum()
        diagonal = self.category_penalty * (np.bincount(groups, residuals**2) / counts).sum()
        return (1 - (diagonal / between) ** 4) ** 4 if between > diagonal * (1 + 1e-9) else 0.0

    def _satisfies_leaf_limits(self, rows: Indices) -> bool:
        if len(rows) < self.min_rows:
            return False
        return bool(self.weights[rows].sum() >= self.min_weight * (1 - TIE_TOLERANCE))

    def _generate_thresholds(
        self, feature: int, x: Floats, rows: Indices
    ) -> Iterator[SplitCandidate]:
        values, counts = np.unique(x[~np.isnan(x)], return_counts=True)
        thresholds = compute_midpoints(values[:-1], values[1:])
        n_missing = len(x) - int(counts.sum())
        for threshold in thresholds[self._select_boundaries(counts, n_missing)].tolist():
            for side in (True, False) if n_missing else (None,):
                yield SplitCandidate(feature, threshold, side)
        if n_missing:
            yield SplitCandidate(feature, math.inf, False)

    def _generate_subsets(self, feature: int, x: Floats, rows: Indices) -> Iterator[SplitCandidate]:
        # The missing values, if any, are the last group.
        groups, group_of_row, counts = np.unique(x, return_inverse=True, return_counts=True)
        n_groups, n_subsets = len(groups), 2 ** (len(groups) - 1) - 1
        sides: Iterable[Mask]
        if n_groups <= MAX_ENUMERATED_CATEGORIES and n_subsets <= (self.max_thresholds or math.inf):
            sides = ((2 * i + 1) >> np.arange(n_groups) & 1 == 1 for i in range(n_subsets))
        else:
            fractions = (
                self.weights[rows] / np.bincount(group_of_row, self.weights[rows])[group_of_row]
            )
            order = np.bincount(group_of_row, fractions * self.scores[rows]).argsort(kind="stable")
            ranks = order.argsort()
            sides = (
                (ranks <= k) == (ranks[0] <= k) for k in self._select_boundaries(counts[order], 0)
            )
        for left in sides:
            missing_left = bool(left[-1]) if np.isnan(groups[-1]) else None
            yield SplitCandidate(feature, math.nan, missing_left, groups[left & ~np.isnan(groups)])

    def _select_boundaries(self, counts: Indices, n_missing: int) -> Indices:
        """Select boundaries between ordered groups: all valid ones, or those at quantiles."""
        left_counts, n_rows = counts.cumsum()[:-1], counts.sum()
        boundaries = np.flatnonzero(
            np.minimum(left_counts, n_rows - left_counts) + n_missing >= self.min_rows
        )
        if self.max_thresholds is None or len(boundaries) <= self.max_thresholds:
            return boundaries
        left_counts = left_counts[boundaries]
        quantile_counts = np.linspace(left_counts[0], left_counts[-1], self.max_thresholds + 2)[
            1:-1
        ]
        return boundaries[np.unique(left_counts.searchsorted(quantile_counts))]
