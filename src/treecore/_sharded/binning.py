"""Plan one set of bins for all shards, and encode each shard by it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import batched
from typing import Any

import numpy as np

from treecore._boosting.binning import update_bin_minima
from treecore._boosting.bins import BinPlan, encode_bins
from treecore._common.arrays import Floats, Indices

from .partitions import Partitions
from .shard import Shard

MAX_VALUES_PER_EXCHANGE = 2**22

# The distinct values of a column in order, with NaN last, and their counts.
type ValueCounts = tuple[Floats, Indices]


def _count_shard_values(
    columns: Sequence[int], rows: Indices | None, shards: list[Shard]
) -> list[ValueCounts]:
    blocks = []
    for shard in shards:
        own: Any = slice(None)
        if rows is not None:
            start, stop = rows.searchsorted([shard.first_row, shard.first_row + len(shard.y)])
            own = rows[start:stop] - shard.first_row
        blocks.append(shard.X[own])
    counted = [
        np.unique(np.concatenate([block[:, j] for block in blocks]), return_counts=True)
        for j in columns
    ]
    return [(values.astype(np.float64), counts) for values, counts in counted]


def _merge_value_counts(results: list[list[ValueCounts]]) -> list[ValueCounts]:
    merged = []
    for parts in zip(*results, strict=True):
        values, counts = map(np.concatenate, zip(*parts, strict=True))
        distinct, indices = np.unique(values, return_inverse=True)
        merged.append((distinct, np.bincount(indices, counts).astype(np.intp)))
    return merged


def map_value_counts(
    partitions: Partitions, columns: Sequence[int], rows: Indices | None, function: Any
) -> dict[int, Any]:
    """Return ``function(values, counts)`` for each column, over the increasing `rows` or all."""
    size = len(columns) if rows is None else MAX_VALUES_PER_EXCHANGE // len(rows)
    results: dict[int, Any] = {}
    for batch in batched(columns, max(1, size), strict=False):
        counted = partitions.reduce(partial(_count_shard_values, batch, rows), _merge_value_counts)
        results |= {j: function(*pair) for j, pair in zip(batch, counted, strict=True)}
    return results


def bin_shard(plan: BinPlan, cache_bytes_per_row: int, shard: Shard) -> Shard:
    matrix = encode_bins(shard.X, plan, None, 1)
    return replace(shard, matrix=matrix, cache_bytes_per_row=cache_bytes_per_row, cache={})


def _find_bin_minima(bin_count: int, shards: list[Shard]) -> Floats:
    minima = np.full((bin_count, 2), np.inf)
    for shard in shards:
        update_bin_minima(shard.matrix, minima)
    return minima


def find_bin_extremes(partitions: Partitions, plan: BinPlan) -> Floats:
    """Return the least and the greatest value in each bin."""
    merge = partial(np.min, axis=0)
    return partitions.reduce(partial(_find_bin_minima, len(plan.edges)), merge) * [1, -1]
