"""What the client asks of the shards about one tree, and how a worker answers."""

from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from treecore._common.arrays import Flags, Floats, Indices
from treecore._common.dispatch import load_kernel

from .samples import Sample
from .shard import Shard, align_arrays

if TYPE_CHECKING:
    from .row_sums import ShardRows

LIMB_COUNT = 3


def _load_kernel() -> Any:
    return load_kernel("_sharded.row_sums", "avx2")


class PartialTree(NamedTuple):
    """All that a worker needs to find a node's rows. `splits` are as in stages/partition.pxi."""

    sample: Sample
    oldest_tree_index: int  # of those that are still growing
    class_count: int
    is_logarithmic: bool
    splits: Floats
    sides: Flags

    def partition_rows(self, shard: Shard, buffer: Floats) -> ShardRows:
        """Return the shard's rows by node. The cache spares the splits of earlier exchanges."""
        for index in list(shard.cache):  # a task for other trees may run on another thread
            if index < self.oldest_tree_index:
                shard.cache.pop(index, None)
        if (rows := shard.cache.pop(self.sample.tree_index, None)) is None:
            weights, kind = self.sample.draw_weights(shard), (self.class_count, self.is_logarithmic)
            rows = _load_kernel().ShardRows(shard.matrix, shard.y, weights, *kind)
        rows.apply_splits(self.splits, self.sides, buffer)
        shard.cache[self.sample.tree_index] = rows
        return rows


class TreeRequest(NamedTuple):
    """The first ``len(starts)`` nodes are summarized. `ranges` refer to the others.

    `starts` has two rows for a node: the first bin of each feature, under the weights and under
    their squares; or -1.
    """

    tree: PartialTree
    nodes: Indices
    scales: Floats
    starts: Indices
    bin_count: int
    ranges: Floats
    range_groups: Indices
    part_count: int
    listed_count: int


class TreeResponse(NamedTuple):
    """Sums add over the shards, minima take their minimum, and rows are concatenated."""

    node_sums: Floats
    bin_sums: Floats
    part_sums: Floats
    node_minima: Floats
    part_minima: Floats
    split_minima: Floats
    listed_rows: Floats


def allocate_partition_buffer(shards: list[Shard]) -> Floats:
    """The shards of a task share it, because new memory is slow to touch."""
    return np.empty(max((len(shard.y) + 1) * (shard.y.shape[1] + 2) for shard in shards))


def _allocate_sums(count: int, width: int) -> Floats:
    """Return zeros that start a cache line, so that no narrow sum spans two."""
    memory = np.zeros(count * width + 8)
    return memory[-memory.ctypes.data % 64 // 8 :][: count * width].reshape(count, width)


def _create_response(request: TreeRequest, output_count: int) -> TreeResponse:
    node_count, class_count = len(request.starts), request.tree.class_count
    width = 2 + output_count * (class_count or 2)
    return TreeResponse(
        np.zeros((node_count, width, LIMB_COUNT)),
        _allocate_sums(request.bin_count, width),
        _allocate_sums(request.part_count, width),
        np.full((node_count, 1 + output_count * (not class_count), 2), np.inf),
        np.full((request.part_count, 2), np.inf),
        np.full((len(request.tree.splits), 2), np.inf),
        np.zeros((request.listed_count + 1, 2 + width)),
    )


def _answer_request(request: TreeRequest, shards: list[Shard], buffer: Floats) -> TreeResponse:
    response, listed_count = _create_response(request, shards[0].y.shape[1]), 0
    summarized, scales = request.nodes[: len(request.starts)], request.scales
    minima, all_rows = response.split_minima, []
    for shard in shards:
        all_rows.append(rows := request.tree.partition_rows(shard, buffer))
        np.minimum(minima, rows.split_minima[: len(minima)], out=minima)
        rows.summarize_nodes(summarized, scales, response.node_sums, response.node_minima)
        if len(request.ranges):
            listed = response.listed_rows[min(listed_count, request.listed_count) :]
            inputs = request.nodes, scales, request.ranges, request.range_groups
            listed_count += rows.sum_ranges(
                *inputs, response.part_sums, response.part_minima, listed
            )
    _load_kernel().add_histograms(all_rows, summarized, scales, request.starts, response.bin_sums)
    return response._replace(listed_rows=response.listed_rows[:listed_count])


def answer_requests(requests: list[TreeRequest], shards: list[Shard]) -> list[TreeResponse]:
    buffer = allocate_partition_buffer(shards)
    return [_answer_request(request, shards, buffer) for request in requests]


def _merge_parts(*parts: TreeResponse) -> TreeResponse:
    *fields, listed = zip(*parts, strict=True)
    functions: Any = [np.add] * 3 + [np.minimum] * 3
    merged = TreeResponse._make(
        [*map(reduce, functions, fields, strict=True), np.concatenate(listed)]
    )
    return TreeResponse(**align_arrays(merged._asdict()))


def merge_responses(results: list[list[TreeResponse]]) -> list[TreeResponse]:
    return list(map(_merge_parts, *results, strict=True))
