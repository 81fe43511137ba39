"""One tree's rows in one shard: partition them by the splits, and sum them by node and by range.

A node's *scale* is [weight scale, second weight scale, target scale, bases..., centers...]. Scaled
weights sum to at most 1 and scaled targets lie within 1 of 0, so sums rounded to one fixed step are
exact, and add across shards in any order. _search/merged_search.pxi has the layout of a sum.

Stages, with their files in stages/
    partition   a split -> the rows of its children
    summary     a node's rows -> its precise sums and its extremes
    terms       rows -> what each adds to a sum
    histogram   terms -> sums by bin
    ranges      terms -> sums by part of a bin, or by single value

Some CPUs hold a load until the addresses of all earlier stores are known. So the stages work on
chunks of rows, and gather all that a chunk needs before they store to computed addresses.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset

from treecore._boosting.row_masks cimport divide_rows, read_word
from treecore._common.matrix cimport Matrix, get_value, get_value_address, view_matrix
from treecore._common.simd cimport *

import numpy as np

include "stages/state.pxi"
include "stages/partition.pxi"
include "stages/summary.pxi"
include "stages/terms.pxi"
include "stages/histogram.pxi"
include "stages/ranges.pxi"


@cython.final
cdef class ShardRows:
    """The rows of positive weight, grouped by node. Split i has the children 2i + 1 and 2i + 2."""

    cdef RowTable table
    cdef object matrix
    cdef const Py_ssize_t[::1] dense_indices
    cdef int32_t[::1] rows
    cdef double[:, ::1] fields
    cdef Py_ssize_t[:, ::1] spans  # by node
    cdef Py_ssize_t split_count
    cdef readonly object split_minima  # by split: minus the greatest left value, the least right

    def __init__(self, matrix, y, weights, int class_count, bint is_logarithmic):
        cdef RowTable* table = &self.table
        self.view_bins(matrix)
        table.output_count, table.class_count = y.shape[1], class_count
        table.width = 2 + table.output_count * (class_count or 2)
        table.is_weighted, table.is_logarithmic = weights is not None, is_logarithmic
        table.is_narrow = table.width == NARROW_WIDTH and table.output_count == 1
        table.term_count = NARROW_WIDTH if class_count else table.width
        table.field_count = table.output_count + table.is_weighted
        count = len(y) if weights is None else np.count_nonzero(weights > 0)
        self.rows = np.zeros(count + PREFETCH_DISTANCE, np.int32)
        self.fields = np.empty((table.field_count, count + 1))
        table.rows, table.fields = &self.rows[0], Fields(&self.fields[0, 0], count + 1)
        self.load_rows(y, weights)
        self.spans = np.array([[0, count]], np.intp)
        self.split_minima = np.empty((0, 2))

    cdef int view_bins(self, matrix) except -1:
        cdef const uint8_t[::1] row_bins = matrix.row_bins
        cdef const uint8_t[:, ::1] column_bins = matrix.column_bins
        cdef const int32_t[::1] offsets = matrix.plan.offsets
        cdef RowTable* table = &self.table
        is_dense = matrix.plan.default_bins < 0
        self.matrix, self.dense_indices = matrix, np.where(is_dense, is_dense.cumsum() - 1, -1)
        table.X, table.offsets, table.row_bins = view_matrix(matrix.X), &offsets[0], &row_bins[0]
        table.dense_count, table.dense_indices = column_bins.shape[0], &self.dense_indices[0]
        table.column_bins = &column_bins[0, 0] if table.dense_count else NULL
        return 0

    cdef int load_rows(self, y, const double[::1] weights) except -1:
        cdef const double[:, :] targets = y.astype(np.float64, copy=False)
        cdef RowTable* table = &self.table
        cdef int32_t* rows = table.rows
        cdef double* field
        cdef Py_ssize_t i, output, count = table.fields.stride - 1
        with nogil:
            if table.is_weighted:
                select_weighted_rows(&weights[0], weights.shape[0], rows)
                field = get_field(table.fields, table.output_count)
                for i in range(count):
                    field[i] = weights[rows[i]]
            else:
                for i in range(count):
                    rows[i] = i
            for output in range(table.output_count):
                field = get_field(table.fields, output)
                for i in range(count):
                    field[i] = targets[rows[i], output]
        return 0

    cdef inline Span get_span(self, Py_ssize_t node) noexcept nogil:
        return Span(self.spans[node, 0], self.spans[node, 1])

    def select_rows(self, nodes):
        """Return the offsets of unsplit `nodes` in their increasing rows, those, and weights."""
        spans = [slice(*span) for span in self.spans.base[nodes].tolist()]
        offsets = np.cumsum([0, *[span.stop - span.start for span in spans]])
        rows, weights = np.concatenate([self.rows.base[span] for span in spans]), None
        if self.table.is_weighted:
            weights = np.concatenate([self.fields.base[self.table.output_count, s] for s in spans])
        return offsets, rows, weights

    def apply_splits(self, const double[:, ::1] splits, const uint8_t[::1] sides, buffer):
        """Apply those of the tree's `splits` that are new.

        `buffer` has 2 + n_outputs doubles for each row of the shard and for one more.
        """
        cdef Py_ssize_t index, middle, first = self.split_count, count = splits.shape[0] - first
        if count <= 0:
            return
        self.spans = np.concatenate([self.spans.base, np.empty((2 * count, 2), np.intp)])
        self.split_minima = np.concatenate([self.split_minima, np.full((count, 2), np.inf)])
        cdef double[:, ::1] minima = self.split_minima
        cdef double[::1] memory = buffer
        cdef const uint8_t* all_sides = &sides[0] if sides.shape[0] else NULL
        cdef const Split* split
        cdef Span span
        with nogil:
            for index in range(first, first + count):
                split = <const Split*>&splits[index, 0]
                span = self.get_span(<Py_ssize_t>split.node)
                middle = partition_span(
                    &self.table, span, split, all_sides, &memory[0], &minima[index, 0]
                )
                self.spans[2 * index + 1, 0], self.spans[2 * index + 1, 1] = span.start, middle
                self.spans[2 * index + 2, 0], self.spans[2 * index + 2, 1] = middle, span.stop
        self.split_count += count

    def summarize_nodes(
        self, const Py_ssize_t[::1] nodes, const double[:, ::1] scales, double[:, :, ::1] sums,
        double[:, :, ::1] minima,
    ):
        """Add to each node's precise sums, in which a loss about the center replaces the square.

        `minima` has the minimum and the negated maximum of the weights and of each output.
        """
        cdef Py_ssize_t index
        with nogil:
            for index in range(nodes.shape[0]):
                summarize_span(
                    &self.table, self.get_span(nodes[index]), &scales[index, 0],
                    &sums[index, 0, 0], &minima[index, 0, 0],
                )

    def sum_ranges(
        self, const Py_ssize_t[::1] nodes, const double[:, ::1] scales,
        const double[:, ::1] requests, const Py_ssize_t[:, ::1] groups, double[:, ::1] sums,
        double[:, ::1] minima, double[:, ::1] listed,
    ):
        """Add rows to equal parts of ranges. A group has the start and the stop of the increasing
        ranges of one node and feature.

        Write the rows of the ranges without parts to `listed`, as [range index, value, sums...],
        and return their number. `listed` has at least one row.
        """
        cdef const RowTable* table = &self.table
        cdef double[::1] memory = np.empty(CHUNK_ROWS * (table.term_count + table.field_count))
        cdef RangeTask task
        cdef Py_ssize_t group, index, start
        task.ranges = <const RangeRequest*>&requests[0, 0]
        task.fields = Fields(&memory[0], CHUNK_ROWS)
        task.terms = get_field(task.fields, table.field_count)
        task.listed, task.listed_count, task.max_listed_count = &listed[0, 0], 0, listed.shape[0]
        if sums.shape[0]:
            task.sums, task.minima = &sums[0, 0], &minima[0, 0]
        with nogil:
            for group in range(groups.shape[0]):
                start = groups[group, 0]
                index = <Py_ssize_t>task.ranges[start].node_index
                task.scale, task.feature = &scales[index, 0], <Py_ssize_t>task.ranges[start].feature
                index_ranges(&task, start, groups[group, 1])
                add_span_to_ranges(table, self.get_span(nodes[index]), &task)
        return task.listed_count


def add_histograms(
    list shards, const Py_ssize_t[::1] nodes, const double[:, ::1] scales,
    const Py_ssize_t[:, :, ::1] starts, double[:, ::1] sums,
):
    """Add each node's rows in all `shards` to the bins from ``starts[index, power, feature]``,
    unless that is -1. Power 1 squares the weights.
    """
    if not sums.shape[0]:
        return
    cdef const RowTable* table = &(<ShardRows?>shards[0]).table
    cdef double[::1] terms = np.empty(CHUNK_ROWS * table.term_count)
    cdef Py_ssize_t[::1] features = np.empty(starts.shape[2], np.intp)
    cdef const size_t[::1] addresses = np.array([<size_t><void*>s for s in shards], np.uintp)
    cdef HistogramTask task = HistogramTask(NULL, NULL, False, &sums[0, 0], &features[0], 0, 0)
    cdef Py_ssize_t index, power, i
    cdef void* shard
    cdef Span span
    with nogil:
        for index in range(nodes.shape[0]):  # outermost, so that a histogram stays in the cache
            for power in range(2):
                task.scale, task.starts = &scales[index, 0], &starts[index, power, 0]
                task.squares_weights = power
                list_features(table, &task)
                for i in range(addresses.shape[0] if task.feature_count else 0):
                    shard = <void*>addresses[i]
                    span = (<ShardRows>shard).get_span(nodes[index])
                    add_span(&(<ShardRows>shard).table, span, &task, &terms[0])
