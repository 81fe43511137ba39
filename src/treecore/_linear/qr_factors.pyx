"""The triangular QR factor of every node's design matrix.

A design row is (1, inputs..., target, indicators...), each variable centered and scaled per node.
A missing input is 0, the node's mean; an input that is ever missing also has an indicator, 1 if
present, with which it can be recentered. Row weights sum to 1 in each node. Only leaves read X:
a parent factorizes its children's stacked factors.
"""

from libc.math cimport INFINITY, frexp, isnan, ldexp, sqrt
from libc.string cimport memcpy

from treecore._growth.quantization cimport QuantizedMatrix
from treecore._common.matrix cimport read_value
from treecore._common.qr cimport add_multiple, get_column, triangulate

import numpy as np

from treecore._common.threads import check_cancellation


cdef class QRFactors:
    """Call `add_leaves` on every node, from any threads, and then `merge`.

    Row i reaches `leaves[i]` and has `weights[i]`, or 1 if that is None.
    """

    def __cinit__(self, tree, QuantizedMatrix matrix not None, y, weights, leaves, features):
        cdef Py_ssize_t j, n_nodes = tree.node_count
        self.matrix, self.X = matrix, matrix.data.X
        self.y, self.weights, self.features = y, weights, features
        self.children_right, self.node_weights = tree.children_right, tree.weighted_n_node_samples
        self.n_inputs = len(features)
        self.indicator_columns = np.zeros(self.n_inputs + 1, np.intp)  # 0: the intercept
        self.width = self.n_inputs + 2
        for j in range(self.n_inputs):
            if matrix.data.columns[self.features[j]].has_missing:
                self.indicator_columns[j] = self.width
                self.width += 1
        self.row_offsets = np.zeros(n_nodes + 1, np.int64)
        self.factor_offsets = np.zeros(n_nodes + 1, np.int64)
        self.rows = np.empty(len(leaves), np.int32)
        self._group_rows_by_leaf(leaves, np.zeros(n_nodes, np.int64))
        self.statistics = np.empty((n_nodes, self.n_inputs + 1, 5))
        self.data = np.empty(self.factor_offsets[n_nodes])

    cdef void _group_rows_by_leaf(self, const Py_ssize_t[::1] leaves, int64_t[::1] counts) noexcept:
        """Sort the rows of positive weight by leaf, and compute each factor's offset."""
        cdef Py_ssize_t row, node, n_nodes = counts.shape[0]
        cdef bint is_weighted = self.weights is not None
        with nogil:
            for row in range(leaves.shape[0]):
                counts[leaves[row]] += not is_weighted or self.weights[row] > 0
            for node in range(n_nodes):
                self.row_offsets[node + 1] = self.row_offsets[node] + counts[node]
            for node in range(n_nodes - 1, -1, -1):
                if self.children_right[node] >= 0:
                    counts[node] = counts[node + 1] + counts[self.children_right[node]]
            self.max_row_count = counts[0]
            for node in range(n_nodes):
                self.factor_offsets[node + 1] = (
                    self.factor_offsets[node] + min(counts[node], self.width) * self.width
                )
                counts[node] = self.row_offsets[node]
            for row in range(leaves.shape[0]):
                if not is_weighted or self.weights[row] > 0:
                    self.rows[counts[leaves[row]]] = row
                    counts[leaves[row]] += 1

    cdef ColumnStatistics* get_statistics(self, Py_ssize_t node) noexcept nogil:
        return <ColumnStatistics*>&self.statistics[node, 0, 0]

    cdef DenseMatrix get_factor(self, Py_ssize_t node) noexcept nogil:
        cdef Py_ssize_t offset = self.factor_offsets[node]
        cdef Py_ssize_t n_rows = (self.factor_offsets[node + 1] - offset) // self.width
        return DenseMatrix(&self.data[offset], n_rows, n_rows, self.width)

    cdef Py_ssize_t read_block(
        self, Py_ssize_t leaf, Py_ssize_t index, double* block
    ) noexcept nogil:
        """Copy block `index` of a leaf's rows, as columns: the inputs, the target, the weight.

        Return the number of rows, which is 0 past the end.
        """
        cdef int64_t first = self.row_offsets[leaf] + index * BLOCK_ROWS
        cdef Py_ssize_t i, j, count = max(
            0, min(self.row_offsets[leaf + 1] - first, <int64_t>BLOCK_ROWS)
        )
        if not count:
            return 0
        cdef const int32_t* rows = &self.rows[first]
        cdef const char* values
        cdef Matrix X = self.X
        for j in range(self.n_inputs):
            values = X.data + self.features[j] * X.column_stride
            for i in range(count):
                block[i] = read_value(values + rows[i] * X.row_stride, X.is_float32)
            block += BLOCK_ROWS
        for i in range(count):
            block[i] = self.y[rows[i]]
            block[BLOCK_ROWS + i] = 1 if self.weights is None else self.weights[rows[i]]
        return count

    def add_leaves(self, Py_ssize_t start, Py_ssize_t stop):
        """Factorize the leaves among the nodes `range(start, stop)`."""
        cdef Py_ssize_t node, height = min(self.width, self.max_row_count) + BLOCK_ROWS
        cdef double[::1] block = np.empty((self.n_inputs + 2) * BLOCK_ROWS)
        cdef double[::1] data = np.empty(height * self.width)
        cdef DenseMatrix stacked = DenseMatrix(&data[0], height, 0, self.width)
        with nogil:
            for node in range(start, stop):
                if self.children_right[node] < 0:
                    self._compute_leaf_statistics(node, &block[0])
                    self._factorize_leaf(node, &block[0], &stacked)

    cdef void _compute_leaf_statistics(self, Py_ssize_t leaf, double* block) noexcept nogil:
        cdef ColumnStatistics* statistics = self.get_statistics(leaf)
        cdef double* fractions = block + (self.n_inputs + 1) * BLOCK_ROWS
        cdef Py_ssize_t i, j, index = 0, count = self.read_block(leaf, 0, block)
        for j in range(self.n_inputs + 1):
            statistics[j] = ColumnStatistics(INFINITY, -INFINITY, 0, 0, 0)
        while count:
            for i in range(count):
                fractions[i] /= self.node_weights[leaf]
            for j in range(self.n_inputs + 1):
                _merge_statistics(
                    &statistics[j], _compute_statistics(block + j * BLOCK_ROWS, fractions, count), 1
                )
            index += 1
            count = self.read_block(leaf, index, block)

    cdef int _factorize_leaf(
        self, Py_ssize_t leaf, double* block, DenseMatrix* stacked
    ) except -1 nogil:
        cdef Py_ssize_t i, j, index = 0, count = self.read_block(leaf, 0, block)
        cdef const double* x
        cdef double* sqrt_weights
        cdef double* out
        cdef ColumnStatistics column
        cdef double value
        stacked.n_rows = 0
        while count:
            sqrt_weights = stacked.data + stacked.n_rows
            x = block + (self.n_inputs + 1) * BLOCK_ROWS
            for i in range(count):
                sqrt_weights[i] = sqrt(x[i] / self.node_weights[leaf])
            for j in range(self.n_inputs + 1):
                column, x = self.get_statistics(leaf)[j], block + j * BLOCK_ROWS
                out = get_column(stacked, 1 + j) + stacked.n_rows
                for i in range(count):
                    value = (x[i] * column.scale - column.center * column.scale) * sqrt_weights[i]
                    out[i] = value if value == value else 0
                if self.indicator_columns[j]:
                    out = get_column(stacked, self.indicator_columns[j]) + stacked.n_rows
                    for i in range(count):
                        out[i] = 0 if isnan(x[i]) else sqrt_weights[i]
            stacked.n_rows += count
            triangulate(stacked)
            index += 1
            count = self.read_block(leaf, index, block)
            if index % 1024 == 0:
                with gil:
                    check_cancellation()
        self._store_factor(leaf, stacked)
        return 0

    def merge(self):
        """Factorize the inner nodes, from the bottom up."""
        cdef Py_ssize_t node, right, j, height = min(2 * self.width, self.max_row_count)
        cdef double[::1] data = np.empty(height * self.width)
        cdef DenseMatrix stacked = DenseMatrix(&data[0], height, 0, self.width)
        cdef ColumnStatistics* statistics
        with nogil:
            for node in range(self.children_right.shape[0] - 1, -1, -1):
                right, statistics = self.children_right[node], self.get_statistics(node)
                if right < 0:
                    continue
                for j in range(self.n_inputs + 1):
                    statistics[j] = self.get_statistics(node + 1)[j]
                    statistics[j].present_fraction *= self._get_weight_fraction(node + 1, node)
                    _merge_statistics(
                        &statistics[j],
                        self.get_statistics(right)[j],
                        self._get_weight_fraction(right, node),
                    )
                stacked.n_rows = 0
                self._append_child_factor(node + 1, node, &stacked)
                self._append_child_factor(right, node, &stacked)
                triangulate(&stacked)
                self._store_factor(node, &stacked)

    cdef double _get_weight_fraction(self, Py_ssize_t child, Py_ssize_t node) noexcept nogil:
        return self.node_weights[child] / self.node_weights[node]

    cdef void _append_child_factor(
        self, Py_ssize_t child, Py_ssize_t node, DenseMatrix* stacked
    ) noexcept nogil:
        """Append the child's factor to `stacked`, in the node's centers, scales and weights."""
        cdef DenseMatrix part = self.get_factor(child)
        cdef double factor, sqrt_fraction = sqrt(self._get_weight_fraction(child, node))
        cdef ColumnStatistics old, new
        cdef Py_ssize_t i, j
        cdef double* out
        for j in range(self.width):
            out = get_column(stacked, j) + stacked.n_rows
            for i in range(part.n_rows):
                out[i] = sqrt_fraction * get_column(&part, j)[i]
        for j in range(self.n_inputs + 1):
            old, new = self.get_statistics(child)[j], self.get_statistics(node)[j]
            out = get_column(stacked, 1 + j) + stacked.n_rows
            factor = new.scale / old.scale if old.scale else 0
            for i in range(part.n_rows):
                out[i] *= factor
            if old.low <= old.high:
                factor = sqrt_fraction * (old.center * new.scale - new.center * new.scale)
                add_multiple(out, factor, get_column(&part, self.indicator_columns[j]), part.n_rows)
        stacked.n_rows += part.n_rows

    cdef void _store_factor(self, Py_ssize_t node, const DenseMatrix* stacked) noexcept nogil:
        cdef DenseMatrix stored = self.get_factor(node)
        cdef Py_ssize_t j
        for j in range(self.width):
            memcpy(get_column(&stored, j), get_column(stacked, j), stored.n_rows * sizeof(double))


cdef inline ColumnStatistics _compute_statistics(
    const double* x, const double* fractions, Py_ssize_t n
) noexcept nogil:
    cdef double low = INFINITY, high = -INFINITY, total = 0, present_fraction = 0, origin = 0
    cdef Py_ssize_t i
    for i in range(n):
        if x[i] == x[i]:
            origin = x[i] / 2  # halves, since a difference could overflow
            break
    for i in range(n):
        if x[i] == x[i]:
            low, high = min(low, x[i]), max(high, x[i])
            total += fractions[i] * (x[i] / 2 - origin)
            present_fraction += fractions[i]
    cdef double center = 2 * (origin + (total / present_fraction if present_fraction else 0))
    return ColumnStatistics(low, high, center, 0, present_fraction)


cdef inline void _merge_statistics(
    ColumnStatistics* column, ColumnStatistics part, double fraction
) noexcept nogil:
    """Merge `part`, with its weights multiplied by `fraction`, into `column`."""
    cdef double step, center = part.center
    cdef int exponent
    if part.low > part.high:
        return
    column.present_fraction += part.present_fraction * fraction
    if column.present_fraction > part.present_fraction * fraction:
        step = part.present_fraction * fraction / column.present_fraction
        center = 2 * (column.center / 2 + step * (part.center / 2 - column.center / 2))
    column.low, column.high = min(column.low, part.low), max(column.high, part.high)
    column.center = min(max(center, column.low), column.high)
    if column.low < column.high:
        frexp(min(column.high - column.low, 1e300), &exponent)
        column.scale = ldexp(1, min(-exponent, 1000))
