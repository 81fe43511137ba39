"""Encode the partitions of a fit, and describe them to the client."""

import operator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial, reduce
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from treecore._common.arrays import Floats
from treecore._common.warnings import FitWarnings
from treecore._data import infer_and_encode_labels
from treecore._data.class_weights import (
    compute_balanced_class_weights,
    compute_row_weights,
    resolve_class_weights,
)
from treecore._data.columns import UnseenValues
from treecore._data.cost_matrix import resolve_cost_matrix
from treecore._data.dataset import Dataset
from treecore._data.raw_columns import to_dictionary_column
from treecore._data.sources import open_table
from treecore._ensemble.class_sets import Classes

from .pairing import RawPartition, drop_empty_partitions
from .partitions import Partitions
from .schema import infer_schema
from .shard import Shard, encode_shard, merge_words, sum_exactly

MAX_GROUP_BYTES = 2**25
MIN_SHARDS_PER_THREAD = 4  # so that the workers can be balanced
BYTES_PER_VALUE, BYTES_PER_ROW = 10, 110  # of a shard in a forest, which needs the most


class RowTotals(NamedTuple):
    """`y_ranges` has each output's minimum and maximum: of all rows, then of those with weight."""

    kept_row_count: int
    weight: Fraction
    min_weight: float  # of those above 0
    max_weight: float
    y_ranges: Floats
    words: UnseenValues
    has_weight_arrays: bool


@dataclass
class ShardedDataset(Dataset):
    """Stands for rows on the workers, where parameters are resolved.

    `X` has no rows, `y` has the extremes of the targets, and `weights` has their total.
    """

    total_row_count: int = 0
    totals: Any = None

    @property
    def row_count(self) -> int:
        return self.total_row_count

    @property
    def has_weights(self) -> bool:
        return not self.totals.min_weight == self.totals.max_weight == 1

    @property
    def n_kept_rows(self) -> int:
        return self.totals.kept_row_count


def _select_distinct_labels(partition: RawPartition) -> list[Any]:
    y = partition.y
    infer_and_encode_labels(y, len(y))  # rejects continuous targets before they are all listed
    table = open_table(y, "y")
    columns = [to_dictionary_column(table.read(j, "y")) for j in range(table.n_columns)]
    rows = np.unique(np.concatenate([np.unique(c.codes, return_index=True)[1] for c in columns]))
    return [y.take(rows, axis=0)]


def concatenate_lists(lists: list[list[Any]]) -> list[Any]:
    return reduce(operator.iadd, lists, [])


def add_results(results: list[Any]) -> Any:
    return reduce(operator.add, results)


def _infer_classes(partitions: Partitions) -> Classes:
    parts = partitions.map_reduce(_select_distinct_labels, concatenate_lists)
    labels = np.concatenate(parts) if isinstance(parts[0], np.ndarray) else pd.concat(parts)
    return infer_and_encode_labels(labels, len(labels))[0]


def _compute_totals(shard: Shard) -> RowTotals:
    count, y = len(shard.y), shard.y
    ranges = np.array([[y.min(axis=0), y.max(axis=0)]] * 2, np.float64)
    if shard.weights is None:
        return RowTotals(count, Fraction(count), 1.0, 1.0, ranges, shard.words, False)
    is_kept = shard.weights > 0
    weights, y = shard.weights[is_kept], y[is_kept].astype(np.float64)
    ranges[1] = y.min(axis=0, initial=np.inf), y.max(axis=0, initial=-np.inf)
    extremes = float(weights.min(initial=np.inf)), float(weights.max(initial=0))
    return RowTotals(len(weights), sum_exactly(weights), *extremes, ranges, shard.words, True)


def _merge_totals(parts: list[RowTotals]) -> RowTotals:
    counts, weights, minima, maxima, ranges, words, flags = zip(*parts, strict=True)
    y_ranges = np.stack([np.min(ranges, axis=0)[:, 0], np.max(ranges, axis=0)[:, 1]], axis=1)
    return RowTotals(
        sum(counts),
        add_results(list(weights)),
        min(minima),
        max(maxima),
        y_ranges,
        merge_words(list(words)),
        any(flags),
    )


def _collect_totals(partitions: Partitions, weight_name: str) -> RowTotals:
    totals = partitions.map_reduce(_compute_totals, _merge_totals)
    if not totals.weight:
        raise ValueError(f"Every {weight_name} is zero. At least one must be positive.")
    if totals.weight > np.finfo(np.float64).max:
        raise ValueError(f"The sum of {weight_name} is too large for float64. Scale it down.")
    return totals


def sum_class_weights(class_count: int, shard: Shard, weights: Floats | None = None) -> Any:
    """Return an array of exact sums, by output and class."""
    weights = shard.get_weights() if weights is None else weights
    totals = []
    for codes in shard.y.T:
        ends = np.bincount(codes, minlength=class_count).cumsum()
        groups = np.split(weights[codes.argsort(kind="stable")], ends[:-1])
        totals.append(list(map(sum_exactly, groups)))
    return np.array(totals, object)


def balance_classes(totals: Any) -> Floats:
    """Return the class weights that equalize the result of `sum_class_weights`."""
    count = totals.shape[1]
    codes = np.arange(count, dtype=np.int32)[:, None]
    tables = [compute_balanced_class_weights(codes, [count], t) for t in totals.astype(np.float64)]
    return np.concatenate(tables)


def multiply_class_weights(table: Floats, shard: Shard, weights: Floats) -> Floats:
    """Unlike a whole table, a shard may have no weight left."""
    has_weight = (np.take_along_axis(table.T, shard.y, 0).all(axis=1) & (weights > 0)).any()
    products = compute_row_weights(table, shard.y, weights) if has_weight else None
    return np.zeros(len(weights)) if products is None else products


def _apply_class_weights(table: Floats, shard: Shard) -> Shard:
    return replace(shard, weights=multiply_class_weights(table, shard, shard.get_weights()))


def _resolve_class_weights(partitions: Partitions, class_weight: Any, classes: Classes) -> Floats:
    if not isinstance(class_weight, str):
        return resolve_class_weights(class_weight, classes)
    add_weights = partial(sum_class_weights, max(map(len, classes)))
    return balance_classes(partitions.map_reduce(add_weights, add_results))


def _group_partitions(
    partitions: Partitions, row_counts: list[int], column_count: int
) -> list[list[int]]:
    """Group the indices of small consecutive partitions, as a shard adds time to each exchange."""
    encoded_sizes = np.multiply(row_counts, BYTES_PER_VALUE * column_count + BYTES_PER_ROW)
    sizes = np.maximum(encoded_sizes, partitions.get_byte_counts()).tolist()
    min_shard_count = MIN_SHARDS_PER_THREAD * partitions.count_threads()
    max_bytes = min(MAX_GROUP_BYTES, sum(sizes) / min_shard_count)
    groups: list[list[int]] = []
    group_bytes = 0
    for index, size in enumerate(sizes):
        if not groups or group_bytes + size > max_bytes:
            groups.append([])
            group_bytes = 0
        groups[-1].append(index)
        group_bytes += size
    return groups


def load_dataset(
    partitions: Partitions, meta: Any, estimator: Any, class_weight: Any
) -> ShardedDataset:
    """Replace each group of `RawPartition` by a `Shard`. `meta` has the columns of X."""
    counts = drop_empty_partitions(partitions)
    schema = infer_schema(partitions, meta, estimator.categorical_features)
    classes = _infer_classes(partitions) if estimator._is_classifier else None
    first_rows = list(accumulate(counts, initial=0))
    groups = _group_partitions(partitions, counts, len(schema.columns))
    starts = [first_rows[group[0]] for group in groups]
    partitions.update_groups(partial(encode_shard, schema, classes), groups, starts)
    if len(groups) < len(counts):
        partitions.balance()  # Dask puts a shard where most of its group is, which is uneven
    totals, table, costs = _collect_totals(partitions, "sample_weight"), None, None
    notices = FitWarnings()
    notices.words = totals.words
    notices.issue_warnings()
    if classes is not None:
        costs = resolve_cost_matrix(getattr(estimator, "cost_matrix", None), classes)
        if class_weight is not None:
            table = _resolve_class_weights(partitions, class_weight, classes)
            partitions.update(partial(_apply_class_weights, table))
            totals = _collect_totals(partitions, "class_weight times sample_weight")
    return ShardedDataset(
        schema,
        np.empty((0, len(schema.columns))),
        totals.y_ranges[0].astype(np.float64 if classes is None else np.int32),
        np.array([float(totals.weight)]),
        classes,
        table,
        cost_matrix=costs,
        total_row_count=first_rows[-1],
        totals=totals,
    )
