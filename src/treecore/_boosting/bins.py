"""Plan the bins of a fit, and encode its rows. grower.pyx defines the terms."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treecore._common.arrays import Flags, Floats, Indices, Ints
from treecore._common.midpoints import compute_midpoints
from treecore._common.threads import limit_thread_count, run_tasks, split_row_blocks
from treecore._data.sparse import EncodedMatrix, SparseMatrix

from .binning import write_dense_bins

MAX_BINS = 255  # of a dense column, whose bytes also have a value for NaN
MAX_SAMPLE_ROWS = 2**17  # from which edges are planned
MAX_LISTED_FRACTION = 0.2  # of a sparse column's rows that are stored
NANOSECONDS_PER_VALUE = 6


@dataclass(frozen=True, eq=False)
class BinPlan:
    """The bins of all columns, numbered consecutively. Each column ends with one for NaN.

    Attributes
    ----------
    n_categories : ndarray of shape (n_columns,)
    offsets : ndarray of shape (n_columns + 1,)
        Each column's first bin. A column that is never split has only the bin for NaN.
    edges : ndarray of shape (n_bins,)
        A bin's greatest possible value.
    default_bins : ndarray of shape (n_columns,)
        Counted from the column's offset; -1 for a dense column.
    """

    n_categories: Ints
    offsets: Ints
    edges: Floats
    default_bins: Ints

    @cached_property
    def dense_columns(self) -> Indices:
        return np.flatnonzero(self.default_bins < 0)

    def get_edges(self, column: int) -> Floats:
        return self.edges[self.offsets[column] : self.offsets[column + 1] - 1]


class SortedRows(NamedTuple):
    """What the exact search knows about the inside of bins.

    ``rows[starts[b]:starts[b + 1]]`` are the rows of bin b in order of value. A bin of one
    value lists none, and has that value in `bin_values`.
    """

    rows: Ints
    starts: NDArray[np.int64]
    bin_values: Floats


class BinnedMatrix(NamedTuple):
    """The bins of some rows: dense ones in two layouts, and listed ones by row, as in CSR."""

    X: EncodedMatrix
    plan: BinPlan
    row_bins: Flags
    column_bins: Flags
    listed_starts: NDArray[np.int64]
    listed_bins: Ints
    sorted_rows: SortedRows | None

    def find_missing_columns(self) -> NDArray[np.bool_]:
        """Return whether each column has a row in its bin for NaN."""
        offsets, dense = self.plan.offsets, self.plan.dense_columns
        has_missing = np.bincount(self.listed_bins, minlength=offsets[-1])[offsets[1:] - 1] > 0
        has_missing[dense] = self.column_bins.max(axis=1, initial=0) == np.diff(offsets)[dense] - 1
        return has_missing

    def decode_values(self) -> Floats:
        """Return rows that have these bins: each value is its bin's edge. Not for sparse input."""
        offsets, values = self.plan.offsets, self.plan.edges.clip(max=np.finfo(np.float64).max)
        values[offsets[1:] - 1] = np.nan
        X = np.full((self.column_bins.shape[1], len(offsets) - 1), np.nan, order="F")
        for column, bins in zip(self.plan.dense_columns, self.column_bins, strict=True):
            X[:, column] = values[offsets[column] :].take(bins)
        if len(self.listed_bins):
            rows = np.arange(len(X)).repeat(np.diff(self.listed_starts))
            X[rows, offsets.searchsorted(self.listed_bins, "right") - 1] = values[self.listed_bins]
        return X


class ColumnReader:
    """Reads the columns of an array or a sparse matrix."""

    def __init__(self, X: EncodedMatrix) -> None:
        self.row_count, self.is_sparse = X.shape[0], isinstance(X, SparseMatrix)
        self._matrix: Any = X.to_scipy().tocsc() if isinstance(X, SparseMatrix) else X

    def read_entries(self, column: int) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return the rows and the values of a column's entries. The other rows are 0."""
        matrix = self._matrix
        if not self.is_sparse:
            return np.arange(self.row_count), matrix[:, column]
        entries = slice(*matrix.indptr[column : column + 2])
        return matrix.indices[entries], matrix.data[entries]

    def count_values(self, column: int) -> tuple[Floats, Indices]:
        """Return the distinct values in order, with NaN last, and their counts."""
        stored = self.read_entries(column)[1] if self.is_sparse else self._matrix[:, column]
        values, counts = np.unique(stored, return_counts=True)
        if zero_count := self.row_count - len(stored):
            index = values.searchsorted(0)
            values = np.concatenate([values[:index], [0], values[index:]])
            counts = np.concatenate([counts[:index], [zero_count], counts[index:]])
        return values.astype(np.float64), counts


def compute_edges(values: Floats, counts: Indices, max_bins: int) -> Floats:
    """Cut distinct values into bins of about equal counts. A common value gets its own."""
    if np.isnan(values[-1]):
        values, counts = values[:-1], counts[:-1]
    low, high = values[:-1], values[1:]
    if len(values) > max_bins:
        is_common = _find_common_values(counts, max_bins)
        is_cut = is_common[:-1] | is_common[1:]
        totals = np.cumsum(counts * ~is_common)
        bin_count = max_bins - np.count_nonzero(is_cut)
        bins = np.minimum(totals[:-1] * bin_count // totals[-1], bin_count - 1)
        is_cut |= np.diff(bins, prepend=0) > 0
        low, high = low[is_cut], high[is_cut]
    return np.concatenate([compute_midpoints(low, high), [np.inf]])


def _find_common_values(counts: Indices, max_bins: int) -> NDArray[np.bool_]:
    """Mark the values that would fill a bin of the others. Each takes up to two cuts.

    Marking some leaves smaller bins for the rest, such as a long tail, so this is repeated.
    """
    is_common, bin_count = np.zeros(len(counts), bool), max_bins
    while True:
        marked = is_common | (counts * bin_count > counts.sum(where=~is_common))
        bin_count = max_bins - int(np.count_nonzero(marked[:-1] | marked[1:]))
        if 8 * bin_count < max_bins or np.array_equal(marked, is_common):
            return is_common
        is_common = marked


def select_sample_rows(row_count: int) -> Indices:
    """Return the increasing rows from which edges are planned: one of each equal range."""
    if row_count <= MAX_SAMPLE_ROWS:
        return np.arange(row_count)
    # The multiples of the golden ratio follow no period of the table.
    indices = np.arange(MAX_SAMPLE_ROWS)
    jitter = indices * 0.6180339887498949 % 1 * (row_count // MAX_SAMPLE_ROWS)
    return indices * row_count // MAX_SAMPLE_ROWS + jitter.astype(np.intp)


def plan_bins(
    X: EncodedMatrix, n_categories: Ints, max_bins: int, is_exact: bool, thread_count: int
) -> BinPlan:
    """Plan from a sample of `X`; from all rows for the exact search and for rare values."""
    is_sampled = not is_exact and len(X) > MAX_SAMPLE_ROWS
    reader = ColumnReader(X)
    sample = ColumnReader(X[select_sample_rows(len(X))]) if is_sampled else reader

    def plan_column(column: int) -> tuple[Floats, int]:
        if category_count := n_categories[column]:
            return np.arange(float(category_count)), -1 if category_count <= MAX_BINS else 0
        values, counts = sample.count_values(column)
        if is_sampled and len(values) < max_bins:
            values, counts = reader.count_values(column)
        if len(values) == 1:
            return np.empty(0), 0
        edges = compute_edges(values, counts, max_bins)
        zero_fraction = counts[values == 0].sum() / counts.sum() if reader.is_sparse else 0
        return edges, int(edges.searchsorted(0)) if zero_fraction > 1 - MAX_LISTED_FRACTION else -1

    thread_count = _limit_threads(thread_count, X)
    edges, default_bins = zip(*run_tasks(plan_column, range(X.shape[1]), thread_count), strict=True)
    return create_plan(n_categories, edges, default_bins)


def create_plan(
    n_categories: Ints, edges: Sequence[Floats], default_bins: Sequence[int]
) -> BinPlan:
    """Join the edges of the columns."""
    offsets = np.cumulative_sum([len(column) + 1 for column in edges], include_initial=True)
    if offsets[-1] >= 2**30:
        raise ValueError(f"The columns have {offsets[-1]:,} bins; the limit is 2**30.")
    joined = np.concatenate([part for column in edges for part in (column, [np.inf])])
    return BinPlan(n_categories, offsets.astype(np.int32), joined, np.array(default_bins, np.int32))


def _limit_threads(thread_count: int, X: EncodedMatrix) -> int:
    """Short columns take their time in Python, where threads only wait for each other."""
    is_short = X.size < 5000 * X.shape[1]
    return 1 if is_short else limit_thread_count(thread_count, NANOSECONDS_PER_VALUE * X.size)


def encode_bins(
    X: EncodedMatrix, plan: BinPlan, sorted_rows: SortedRows | None, thread_count: int
) -> BinnedMatrix:
    row_count, dense_count = len(X), len(plan.dense_columns)
    row_bins = np.zeros((row_count + 1) * dense_count + 8, np.uint8)  # kernels read ahead
    column_bins = np.empty((dense_count, row_count), np.uint8)
    source: Any = X
    columns = plan.dense_columns
    if isinstance(X, SparseMatrix):
        source, columns = X.to_scipy()[:, columns].toarray(), np.arange(dense_count)
    run_tasks(
        lambda rows: write_dense_bins(
            source, columns, plan, rows.start, rows.stop, row_bins, column_bins
        ),
        split_row_blocks(row_count, thread_count, NANOSECONDS_PER_VALUE * dense_count),
        thread_count,
    )
    return BinnedMatrix(X, plan, row_bins, column_bins, *_list_bins(X, plan), sorted_rows)


def _list_bins(X: EncodedMatrix, plan: BinPlan) -> tuple[NDArray[np.int64], Ints]:
    columns = np.flatnonzero((plan.default_bins >= 0) & (np.diff(plan.offsets) > 1))
    if not len(columns):
        return np.empty(0, np.int64), np.empty(0, np.int32)
    reader, row_lists, bin_lists = ColumnReader(X), [], []
    for column in columns.tolist():
        rows, values = reader.read_entries(column)
        row_lists.append(rows)
        bin_lists.append(plan.get_edges(column).searchsorted(values) + plan.offsets[column])
    rows = np.concatenate(row_lists)
    starts = np.cumulative_sum(np.bincount(rows, minlength=len(X)), include_initial=True)
    return starts, np.concatenate(bin_lists)[rows.argsort(kind="stable")].astype(np.int32)


def sort_rows(X: EncodedMatrix, plan: BinPlan, thread_count: int) -> SortedRows:
    """Sort the rows on which `plan` was made for the exact search."""
    reader = ColumnReader(X)
    sizes, bin_values = np.zeros(len(plan.edges), np.int64), np.zeros(len(plan.edges))

    def sort_column(column: int) -> Ints:
        edges = plan.get_edges(column)
        if plan.n_categories[column] or not len(edges):
            return np.empty(0, np.int32)
        rows, values = reader.read_entries(column)
        if len(rows) < reader.row_count:
            # One entry stands for all zeros. If they share a bin, they are all needed.
            index = edges.searchsorted(0)
            is_shared = ((values <= edges[index]) & (values > np.r_[-np.inf, edges][index])).any()
            zero_rows = np.setdiff1d(np.arange(len(X)), rows) if is_shared else [0]
            rows, values = np.r_[rows, zero_rows], np.r_[values, np.zeros(len(zero_rows))]
        is_present = ~np.isnan(values)
        rows, values = rows[is_present], values[is_present]
        order = values.argsort()
        rows, values = rows.take(order).astype(np.int32), values.take(order).astype(np.float64)
        stops = values.searchsorted(edges, "right")
        counts = np.diff(stops, prepend=0)
        is_mixed = values[stops - counts] < values[stops - 1]
        bins = slice(plan.offsets[column], plan.offsets[column + 1] - 1)
        sizes[bins] = counts * is_mixed
        bin_values[bins] = np.where(is_mixed, np.nan, values[stops - 1])
        return rows[is_mixed.repeat(counts)]

    rows = run_tasks(sort_column, range(X.shape[1]), _limit_threads(thread_count, X))
    starts = np.cumulative_sum(sizes, include_initial=True)
    return SortedRows(np.concatenate(rows), starts, bin_values)
