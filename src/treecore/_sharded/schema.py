"""Infer one schema from summaries of all partitions, by the rules of a local fit."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pandas.util import hash_array

from treecore._common.warnings import FitWarnings
from treecore._data.columns import create_empty_column, infer_column
from treecore._data.ignored import (
    MAX_SMALL_CARDINALITY,
    is_identifier,
    is_index_name,
    is_saved_index,
)
from treecore._data.names import find_declared_columns, find_integer_labels, get_text_names
from treecore._data.numeric import describe_column
from treecore._data.raw_columns import (
    DictionaryColumn,
    NumericColumn,
    get_missing_mask,
    to_dictionary_column,
)
from treecore._data.remedies import FormattedTextError, combine_errors
from treecore._data.schema import Column, Schema, array_schema, check_unique_names
from treecore._data.sources import open_table
from treecore._data.tables import has_object_dtype, warn_unusable_table
from treecore._data.text import is_marker

from .partitions import Partitions

MAX_SAMPLED_LABELS = 2**16
MAX_SURROGATE_ROWS = 2**21


class ColumnSummary(NamedTuple):
    """What decides the kind of a column. It does not depend on the partitioning.

    Attributes
    ----------
    numbers : tuple of NumericColumn
        For each dtype, the few values that matter.
    counts : Counter
        The row count of each object. Past `max_label_count`, only those of least hash are kept.
    sampled_fraction : float
        The fraction of all hashes that `counts` covers.
    label_row_count : int
        The rows with an object that is not a marker, whether it was kept or not.
    orders : frozenset
        The categories of each ordered dtype.
    """

    numbers: tuple[NumericColumn, ...]
    counts: Counter[Any]
    max_label_count: float
    sampled_fraction: float = 1.0
    label_row_count: int = 0
    declared: str = ""
    orders: frozenset[tuple[Any, ...]] = frozenset()


def _select_representatives(array: NDArray[Any], is_index: bool) -> NDArray[Any]:
    """Select from present values."""
    if array.dtype.kind in "Mm":
        units = [array != array.astype(f"{array.dtype.kind}8[{unit}]") for unit in ("D", "us")]
        return np.array([array.min(), array.max(), *(array[u].min() for u in units if u.any())])
    if not is_index:
        return array[:1].copy()
    distinct = np.unique(array)
    fractions = distinct[distinct != np.floor(distinct)]
    return np.concatenate([distinct[: MAX_SMALL_CARDINALITY + 1], fractions[:1]])


def _sample_labels(summary: ColumnSummary) -> ColumnSummary:
    if len(summary.counts) <= summary.max_label_count:
        return summary
    labels = np.array(list(map(str, summary.counts)), object)
    hashes = hash_array(labels, categorize=False) / 2**64
    rank = int(summary.max_label_count) - 1
    fraction = float(np.partition(hashes, rank)[rank])
    entries = zip(summary.counts.items(), (hashes <= fraction).tolist(), strict=True)
    counts = Counter(dict(entry for entry, is_kept in entries if is_kept))
    return summary._replace(counts=counts, sampled_fraction=fraction)


def _summarize_column(raw: Any, is_index: bool, lists_all: bool) -> ColumnSummary:
    if isinstance(raw, NumericColumn) and not lists_all:
        is_plain = raw.array.dtype.kind not in "Mm" and not is_index
        if is_plain and raw.missing is None and not np.isnan(raw.array[0]):
            present = raw.array[:1]
        else:
            present = raw.array[~get_missing_mask(raw)]
        values = [_select_representatives(present, is_index)] if len(present) else []
        if is_index and len(present) < len(raw.array) and raw.array.dtype.kind in "fiu":
            values.append(np.array([0.5]))  # an index has no missing values, as it has no fractions
        numbers = tuple(NumericColumn(v, source_type=raw.source_type) for v in values)
        return ColumnSummary(numbers, Counter(), MAX_SAMPLED_LABELS)
    raw = to_dictionary_column(raw)
    rows = zip(raw.distinct, raw.count_rows().tolist(), strict=True)
    counts = Counter({label: count for label, count in rows if count})
    summary = ColumnSummary(
        (),
        counts,
        np.inf if lists_all or raw.declared else MAX_SAMPLED_LABELS,
        label_row_count=sum(count for label, count in counts.items() if not is_marker(label)),
        declared=raw.declared,
        orders=frozenset([tuple(raw.distinct)] if raw.declared == "ordered" else []),
    )
    return _sample_labels(summary)


def _merge_summaries(summaries: Sequence[ColumnSummary]) -> ColumnSummary:
    counts: Counter[Any] = Counter()
    for summary in summaries:
        counts.update(summary.counts)
    merged = ColumnSummary(
        tuple(number for summary in summaries for number in summary.numbers),
        counts,
        max(summary.max_label_count for summary in summaries),
        min(summary.sampled_fraction for summary in summaries),
        sum(summary.label_row_count for summary in summaries),
        max(summary.declared for summary in summaries),
        frozenset().union(*(summary.orders for summary in summaries)),
    )
    return _sample_labels(merged)


def _merge_tables(tables: list[dict[int, ColumnSummary]]) -> dict[int, ColumnSummary]:
    return {j: _merge_summaries([table[j] for table in tables]) for j in tables[0]}


def _summarize_partition(
    names: Sequence[str], lists_all: dict[int, bool], partition: Any
) -> dict[int, ColumnSummary]:
    table = open_table(partition.X, "X")
    return {
        j: _summarize_column(
            table.read(j, describe_column(names[j])), is_index_name(names, j), lists_all[j]
        )
        for j in lists_all
    }


def _find_common_order(orders: Iterable[tuple[Any, ...]]) -> list[Any] | None:
    """Return the order of which all others are subsequences."""
    longest = max(orders, key=len)
    for order in orders:
        remaining = iter(longest)
        if not all(label in remaining for label in order):
            return None
    return list(longest)


def _create_surrogate(summary: ColumnSummary, is_index: bool) -> NumericColumn | DictionaryColumn:
    """Return a short column from which the same kind is inferred as from the whole."""
    if summary.numbers:
        array = np.concatenate([number.array for number in summary.numbers])
        return summary.numbers[0]._replace(array=_select_representatives(array, is_index))
    labels, declared = list(summary.counts), summary.declared
    if declared == "ordered":
        order = _find_common_order(summary.orders)
        labels, declared = (labels, "conflicting") if order is None else (order, declared)
    counts = np.array([summary.counts[label] for label in labels])
    repeats = np.ceil(counts * min(1, MAX_SURROGATE_ROWS / max(1, int(counts.sum())))).astype(
        np.intp
    )
    return DictionaryColumn(
        np.arange(len(labels), dtype=np.int32).repeat(repeats), labels, declared
    )


def _is_mixed(summary: ColumnSummary) -> bool:
    """Whether the partitions have types that only their objects can reconcile."""
    kinds = {
        (n.array.dtype.kind if n.array.dtype.kind in "Mm" else "f", n.source_type)
        for n in summary.numbers
    }
    return len(kinds) + bool(summary.counts) > 1


def _needs_all_labels(column: Column, summary: ColumnSummary) -> bool:
    if summary.sampled_fraction == 1 or not column.is_categorical:
        return False
    distinct_count = int(len(summary.counts) / summary.sampled_fraction)
    return not (column.is_ignored and is_identifier(distinct_count, summary.label_row_count))


def _infer_column(
    names: Sequence[str], j: int, summary: ColumnSummary, is_declared: bool, notices: FitWarnings
) -> Column:
    if not (summary.numbers or summary.counts):
        return create_empty_column(names[j])
    raw = _create_surrogate(summary, is_index_name(names, j))
    encoded = np.empty(len(raw[0]))
    column = infer_column(names[j], raw, is_declared, encoded, notices)
    matrix = np.broadcast_to(encoded[:, None], (len(encoded), len(names)))
    is_ignored = column.kind == "number" and len(encoded) > 1 and is_saved_index(names, j, matrix)
    return replace(column, is_ignored=True) if is_ignored else column


def infer_schema(partitions: Partitions, meta: Any, categorical_features: Any) -> Schema:
    """`meta` is a table without rows that has the columns of the partitions."""
    table = open_table(meta, "X")
    own_names = get_text_names(table.names)
    names = own_names or array_schema(table.n_columns).names
    check_unique_names(names)
    integer_labels = find_integer_labels(table.names or ()) if own_names else frozenset()
    declared = find_declared_columns(categorical_features, names, integer_labels)
    columns, errors, notices = {}, {}, FitWarnings()
    pending = {j: j in declared for j in range(len(names))}
    while pending:
        summarize, pending = partial(_summarize_partition, names, pending), {}
        for j, summary in partitions.map_reduce(summarize, _merge_tables).items():
            try:
                if not _is_mixed(summary):
                    columns[j] = _infer_column(names, j, summary, j in declared, notices)
                if j not in columns or _needs_all_labels(columns[j], summary):
                    pending[j] = True
            except (TypeError, ValueError) as error:
                if isinstance(error, FormattedTextError):
                    error.column_label = j if table.names is None else table.names[j]
                errors[j] = error
    if errors:
        raise combine_errors([errors[j] for j in sorted(errors)], meta, "")
    notices.words.clear()  # those of all rows are reported when they are encoded
    notices.issue_warnings()
    for j, column in columns.items():
        if column.kind == "number" and not column.source_type and has_object_dtype(meta, j):
            columns[j] = replace(column, from_text=True)
    ordered = tuple(columns[j] for j in range(len(names)))
    warn_unusable_table(ordered)
    return Schema(ordered, bool(own_names), integer_labels=integer_labels)
