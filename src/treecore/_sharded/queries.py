"""Batch the queries of a tree's nodes into one request, and divide the response among them."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from treecore._common.arrays import Floats, Indices

from .exchange import PartialTree, TreeRequest, TreeResponse
from .node_summary import NodeSummary, Scale, summarize_nodes

# The fields of a record of _search/merged_search.pxi.
GAIN, ORDER, FEATURE, BIN, NEXT_BIN, LOW, HIGH, MISSING_SIDE, ROW_COUNT = range(9)


class HistogramLayout(NamedTuple):
    """`starts` is as in `TreeRequest`, counted from the node's first bin."""

    starts: list[list[int]]
    bin_count: int


class NodeQuery(NamedTuple):
    """Its answer is a node's summary and its histogram."""

    node: int
    row_count: int | None  # the expected one
    scale: Scale
    layout: HistogramLayout

    @property
    def sum_count(self) -> int:
        return self.layout.bin_count + 3


class RangeQuery(NamedTuple):
    """Its answer is the arguments of ``MergedSearch.scan_parts`` that follow the `records`.

    `records` are in order of feature and value. A part count of 0 asks for single values.
    """

    node: int
    scale: Scale
    records: Floats
    part_counts: Floats
    sum_count: int


type Query = NodeQuery | RangeQuery


class QueryBatch:
    """The queries of one tree for one exchange."""

    def __init__(self, queries: Sequence[Query], feature_count: int, is_logarithmic: bool) -> None:
        self.queries, self.feature_count, self.is_logarithmic = (
            queries,
            feature_count,
            is_logarithmic,
        )
        self.node_queries = [query for query in queries if isinstance(query, NodeQuery)]
        self.range_queries = [query for query in queries if isinstance(query, RangeQuery)]

    def create_request(self, tree: PartialTree) -> TreeRequest:
        queries: list[Query] = [*self.node_queries, *self.range_queries]
        layouts = [query.layout for query in self.node_queries]
        starts = np.array([layout.starts for layout in layouts], np.intp)
        starts = starts.reshape(-1, 2, self.feature_count)
        *firsts, bin_count = accumulate((layout.bin_count for layout in layouts), initial=0)
        starts += (starts >= 0) * np.array(firsts, np.intp)[:, None, None]
        nodes = np.array([query.node for query in queries], np.intp)
        scales = np.array([query.scale.numbers for query in queries])
        return TreeRequest(tree, nodes, scales, starts, bin_count, *self._list_ranges())

    def _list_ranges(self) -> tuple[Floats, Indices, int, int]:
        if not self.range_queries:
            return np.empty((0, 7)), np.empty((0, 2), np.intp), 0, 0
        records = np.concatenate(
            [query.records[:, : ROW_COUNT + 1] for query in self.range_queries]
        )
        parts = np.concatenate([query.part_counts for query in self.range_queries])
        sizes = [len(query.records) for query in self.range_queries]
        indices = np.repeat(np.arange(len(self.node_queries), len(self.queries)), sizes)
        fields = records[:, [FEATURE, BIN, LOW, HIGH]]
        ranges = np.column_stack([indices, fields, parts, parts.cumsum() - parts])
        listed_count = int(records[:, ROW_COUNT] @ (parts == 0))
        groups = _group_ranges(indices, records[:, FEATURE])
        return np.ascontiguousarray(ranges), groups, int(parts.sum()), listed_count

    def divide_response(self, response: TreeResponse) -> list[Any]:
        """Return the answer to each query."""
        nodes, ranges = self._answer_nodes(response), self._answer_ranges(response)
        return [next(nodes if isinstance(query, NodeQuery) else ranges) for query in self.queries]

    def _answer_nodes(self, response: TreeResponse) -> Iterator[tuple[NodeSummary, Floats]]:
        _, row_counts, scales, layouts = zip(*self.node_queries, strict=True)
        counts = zip(row_counts, response.node_sums[:, 0, 0].tolist(), strict=True)
        if any(expected not in (None, actual) for expected, actual in counts):
            raise RuntimeError(
                "A partition had other rows when Dask computed it again. Make the collections "
                "deterministic, or write them to files and read those."
            )
        arguments = response.node_sums, response.node_minima, scales, self.is_logarithmic
        start = 0
        for summary, layout in zip(summarize_nodes(*arguments), layouts, strict=True):
            yield summary, response.bin_sums[start : start + layout.bin_count]
            start += layout.bin_count

    def _answer_ranges(self, response: TreeResponse) -> Iterator[tuple[Indices, Floats, Floats]]:
        parts = np.concatenate([query.part_counts for query in self.range_queries]).astype(np.intp)
        filled = np.flatnonzero(response.part_sums[:, 0])
        indices, values, sums = _merge_equal_values(response.listed_rows)
        indices = np.concatenate([np.arange(len(parts)).repeat(parts).take(filled), indices])
        order = indices.argsort(kind="stable")
        extremes = response.part_minima.take(filled, axis=0) * [1, -1]
        extremes = np.concatenate([extremes, values[:, None].repeat(2, axis=1)]).take(order, axis=0)
        sums = np.concatenate([response.part_sums.take(filled, axis=0), sums]).take(order, axis=0)
        starts, first = indices.take(order).searchsorted(np.arange(len(parts) + 1)), 0
        for query in self.range_queries:
            yield starts[first : first + len(query.records) + 1], sums, extremes
            first += len(query.records)


def _group_ranges(node_indices: Indices, features: Floats) -> Indices:
    """Return the runs of one node and feature. By feature, so that a column stays in the cache."""
    is_first = (np.diff(node_indices, prepend=-1) != 0) | (np.diff(features, prepend=-1) != 0)
    starts = np.flatnonzero(is_first)
    groups = np.column_stack([starts, np.append(starts[1:], len(features))])
    return groups.take(features[starts].argsort(kind="stable"), axis=0)


def _merge_equal_values(rows: Floats) -> tuple[Indices, Floats, Floats]:
    """Return the range index, value and sums of each distinct pair, in order."""
    order = rows[:, 1].argsort()
    indices = rows[:, 0].astype(np.intp).take(order)
    # A stable sort of 16-bit keys is a radix sort.
    keys = indices.astype(np.min_scalar_type(indices.max(initial=0)))
    rows = rows.take(order.take(keys.argsort(kind="stable")), axis=0)
    is_repeated = (rows[1:, 0] == rows[:-1, 0]) & (rows[1:, 1] == rows[:-1, 1])
    sums = rows[:, 2:]
    if is_repeated.any():
        firsts = np.flatnonzero(np.concatenate([[True], ~is_repeated]))
        rows, sums = rows.take(firsts, axis=0), np.add.reduceat(sums, firsts)
    return rows[:, 0].astype(np.intp), rows[:, 1], sums
