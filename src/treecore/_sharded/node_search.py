"""Find one node's best split: scan its histogram, then divide the ranges that could still win."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from treecore._boosting.bins import BinPlan
from treecore._common.arrays import Floats, Ints
from treecore._common.dispatch import load_kernel
from treecore._criteria.registry import CRITERIA
from treecore._growth.grower import MAX_UNCORRECTED_CATEGORIES
from treecore._growth.parameters import GrowthParameters
from treecore._tree.tree import Tree

from .node_summary import NodeSummary, Scale
from .queries import (
    BIN,
    FEATURE,
    HIGH,
    LOW,
    ROW_COUNT,
    HistogramLayout,
    NodeQuery,
    Query,
    RangeQuery,
)

MAX_OPEN_RANGES = 4096  # of a node in one exchange
ROWS_PER_PART = 16
MAX_LISTED_ROWS = 2 * ROWS_PER_PART  # of a range, so that any other has at least two parts; or
LISTED_ROW_BUDGET = 3072  # of all open ranges of a node
MIN_PART_COUNT = 6
PART_BUDGET = 768
# The few nodes near the root get more, which saves exchanges.
LEVEL_LISTED_ROW_BUDGET = 2**16  # sorting them takes as long as an exchange
LEVEL_PART_BUDGET = 2**14

# Yields queries, and is sent their answers.
type Coroutine[T] = Generator[list[Query], list[Any], T]


@dataclass(frozen=True, eq=False)
class SearchContext:
    """What the trees of a fit share. `extremes` has the least and greatest value of each bin."""

    growth: GrowthParameters
    plan: BinPlan
    extremes: Floats
    output_count: int
    class_count: int
    is_weighted: bool

    @property
    def feature_count(self) -> int:
        return len(self.plan.n_categories)

    @cached_property
    def is_logarithmic(self) -> bool:
        return CRITERIA[self.growth.criterion].name == "poisson"

    @cached_property
    def offsets(self) -> list[int]:
        return self.plan.offsets.tolist()

    @cached_property
    def is_categorical(self) -> list[bool]:
        return (self.plan.n_categories > 0).tolist()

    @cached_property
    def sizes(self) -> list[int]:
        """The number of bins of each feature."""
        return np.diff(self.plan.offsets).tolist()

    @cached_property
    def feature_extremes(self) -> list[Floats]:
        return np.split(self.extremes, self.plan.offsets[1:-1])

    @cached_property
    def large_categoricals(self) -> frozenset[int]:
        """The features that the chance correction may apply to."""
        is_large = self.plan.n_categories > MAX_UNCORRECTED_CATEGORIES
        return frozenset(np.flatnonzero(is_large & bool(self.growth.category_penalty)).tolist())

    @cached_property
    def full_layout(self) -> HistogramLayout:
        return self.create_layout(range(self.feature_count))

    @cached_property
    def empty_layout(self) -> HistogramLayout:
        return self.create_layout([])

    def create_layout(self, features: Sequence[int]) -> HistogramLayout:
        starts, count = [[-1] * self.feature_count for _ in range(2)], 0
        for feature in features:
            for power in range(1 + (self.is_weighted and feature in self.large_categoricals)):
                starts[power][feature], count = count, count + self.sizes[feature]
        return HistogramLayout(starts, count)

    def create_search(self, seed: int) -> Any:
        counts = self.feature_count, self.output_count, self.class_count
        return load_kernel("_split", "avx2").MergedSearch(self.growth, *counts, seed)


class Histogram(NamedTuple):
    layout: HistogramLayout
    sums: Floats

    def get_bins(self, context: SearchContext, feature: int, power: int = 0) -> Floats:
        start = self.layout.starts[power][feature]
        return self.sums[start : start + context.sizes[feature]]


class Split(NamedTuple):
    """A winning record. `low` and `high` bound the values beside the threshold."""

    gain: float  # the impurity decrease
    feature: int
    bin: int
    next_bin: int
    low: float
    high: float
    missing_side: int
    left_count: int
    categories: Ints | None  # twice the category, plus its side
    threshold: float | None  # if it was drawn


@dataclass(eq=False, slots=True)
class Node:
    """A node of the tree on the client. `path` has a digit for each turn from the root."""

    index: int
    path: str
    seed: int
    row_count: int
    scale: Scale
    bounds: tuple[float, float] = (-np.inf, np.inf)
    search: Any = None
    feature_order: Sequence[int] = ()
    summary: NodeSummary = field(init=False)
    value: Floats = field(init=False)
    impurity: float = 0.0
    histogram: Histogram | None = None
    split: Split | None = None
    split_index: int = -1
    children: tuple[Node, ...] = ()
    subtree: Tree | None = None  # if its rows were gathered on one worker

    def create_query(self, layout: HistogramLayout) -> NodeQuery:
        return NodeQuery(self.index, self.row_count, self.scale, layout)


class FeatureSearch:
    """The search of some features of a node whose ``search`` has been started."""

    def __init__(self, context: SearchContext, node: Node, corrected: frozenset[int]) -> None:
        self.context, self.node, self.corrected = context, node, corrected
        self.subsets: dict[int, Ints | None] = {}
        self.thresholds: dict[int, float] = {}

    def search_features(self, features: Sequence[int], first_order: int) -> Coroutine[Split | None]:
        context, search, histogram = self.context, self.node.search, self.node.histogram
        assert histogram is not None
        numeric = {}
        for order, feature in enumerate(features, first_order):
            if not context.is_categorical[feature]:
                numeric[feature] = order
                continue
            bins = histogram.get_bins(context, feature)
            sums = self._sum_squares(histogram, feature) if feature in self.corrected else (0, -1)
            self.subsets[feature] = search.search_categories(order, feature, bins, *sums)
        if context.growth.random_splits:
            yield from self._scan_random_thresholds(numeric, histogram)
        else:
            starts = histogram.layout.starts[0]
            search.scan_features(numeric, starts, histogram.sums, context.offsets, context.extremes)
        share = 0.5 ** len(self.node.path)
        while len(records := search.pop_open_ranges(MAX_OPEN_RANGES)):
            records = records.take(np.lexsort((records[:, LOW], records[:, FEATURE])), axis=0)
            [answer] = yield [
                self._create_query(records, *_count_parts(records[:, ROW_COUNT], share))
            ]
            search.scan_parts(records, *answer)
        return self._get_best_split()

    def _create_query(self, records: Floats, part_counts: Floats, sum_count: int) -> RangeQuery:
        return RangeQuery(self.node.index, self.node.scale, records, part_counts, sum_count)

    def _get_best_split(self) -> Split | None:
        if (record := self.node.search.get_best_edge()) is None:
            return None
        gain, _, feature, bin, next_bin, low, high, missing_side, left_count = record
        feature = int(feature)
        return Split(
            *(gain * self.node.impurity, feature, int(bin), int(next_bin), low, high),
            *(int(missing_side), int(left_count), self.subsets.get(feature)),
            self.thresholds.get(feature) if high < np.inf else None,
        )

    def _sum_squares(self, histogram: Histogram, feature: int) -> tuple[float, float]:
        """Return the chance correction's sums of squares: between categories, and by chance."""
        context, scale = self.context, self.node.scale
        bins = histogram.get_bins(context, feature)
        is_present = bins[:, 0] > 0
        squared, unit = bins[is_present], scale.weight_scale
        if context.is_weighted:
            squared = histogram.get_bins(context, feature, 1)[is_present]
            unit /= scale.numbers[1]
        bins = bins[is_present]
        end = 2 + context.output_count * max(context.class_count, 1)
        means = bins[:, 2:end].sum(axis=0) / bins[:, 1].sum()
        between = np.square(bins[:, 2:end] - bins[:, 1:2] * means).sum(axis=1)
        # The indicator of a class is its own square.
        squares = squared[:, 2:] if context.class_count else squared[:, end:]
        diagonal = (squares - 2 * means * squared[:, 2:end] + squared[:, 1:2] * means**2).sum(
            axis=1
        )
        chance = max(0.0, (diagonal / bins[:, 0]).sum()) * unit * context.growth.category_penalty
        return (between / bins[:, 0]).sum(), chance

    def _scan_random_thresholds(
        self, orders: dict[int, int], histogram: Histogram
    ) -> Coroutine[None]:
        """Draw a threshold in each feature's range, and scan it as two bins."""
        search, all_extremes = self.node.search, self.context.feature_extremes
        all_bins = {
            feature: histogram.get_bins(self.context, feature) for feature in sorted(orders)
        }
        filled = {feature: np.flatnonzero(bins[:-1, 0]) for feature, bins in all_bins.items()}
        if not (filled := {feature: bins for feature, bins in filled.items() if len(bins)}):
            return
        ends = [
            (f, b, *all_extremes[f][b])
            for f, bins in filled.items()
            for b in np.unique(bins[[0, -1]])
        ]
        _, extremes = yield from self._sum_ranges(ends)
        ranges = []
        for feature in filled:
            own = extremes[[end[0] == feature for end in ends]]
            threshold = self.thresholds[feature] = search.draw_threshold(
                feature, own.min(), own.max()
            )
            bin = min(
                self.context.plan.get_edges(feature).searchsorted(threshold), filled[feature][-1]
            )
            ranges.append((feature, bin, np.finfo(float).min, min(threshold, own.max())))
        lower_sums, _ = yield from self._sum_ranges(ranges)
        for (feature, bin, _, last_left), lower in zip(ranges, lower_sums, strict=True):
            bins = all_bins[feature]
            left = bins[:bin].sum(axis=0) + lower
            sides = np.array([left, bins[:-1].sum(axis=0) - left, bins[-1]])
            values = np.array([last_left, np.nextafter(last_left, np.inf)])
            offsets, extremes = {feature: 0, feature + 1: 3}, values[:, None].repeat(2, axis=1)
            search.scan_features({feature: orders[feature]}, offsets, sides, offsets, extremes)

    def _sum_ranges(self, ranges: list[tuple[Any, ...]]) -> Coroutine[tuple[Floats, Floats]]:
        """Return the sums and the extremes of each (feature, bin, low, high)."""
        records = np.zeros((len(ranges), ROW_COUNT + 1))
        records[:, [FEATURE, BIN, LOW, HIGH]] = ranges
        query = self._create_query(records, np.ones(len(ranges)), len(ranges))
        [(starts, sums, extremes)] = yield [query]
        own, padded = slice(starts[0], starts[-1]), np.zeros((len(ranges), sums.shape[1]))
        padded[np.diff(starts) > 0] = sums[own]
        return padded, extremes[own]


def _count_parts(row_counts: Floats, share: float) -> tuple[Floats, int]:
    """Return the number of parts for each open range, or 0 where its rows are to be listed.

    Also return the number of sums. `share` is the node's part of its level's budgets.
    """
    total, count = int(row_counts.sum()), len(row_counts)
    if total <= max(LISTED_ROW_BUDGET, share * LEVEL_LISTED_ROW_BUDGET):
        return np.zeros(count), total
    limit = max(MIN_PART_COUNT, int(max(PART_BUDGET, share * LEVEL_PART_BUDGET)) // count)
    parts = np.minimum(row_counts // ROWS_PER_PART, limit) * (row_counts > MAX_LISTED_ROWS)
    return parts, int(np.where(parts, parts, row_counts).sum())
