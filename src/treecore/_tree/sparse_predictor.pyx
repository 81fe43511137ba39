"""Predict from CSR rows: scatter one at a time into a zeroed array, and traverse that.

Paths in a tree on sparse data are long runs of zeros, so a traversal that branches is faster than
the dense predictor's, which does not.
"""

from libc.stdint cimport int32_t
from libc.stdlib cimport calloc, free

from treecore._common.matrix cimport CsrMatrix, Matrix, view_csr_matrix
from treecore._common.simd cimport prefetch
from treecore._tree.packed_nodes cimport FEATURE_MASK, PackedNode
from treecore._tree.predictor cimport BATCH_SIZE, Predictor, RowBlock
from treecore._tree.traversal cimport get_next_node

cdef enum:
    PREFETCH_DISTANCE = 16  # in nodes
    GROUP_NODES = 16384  # rows pass through about this many at a time, which stay in the CPU cache


cdef inline void _scatter_row(
    const CsrMatrix* X, Py_ssize_t row, double* values, bint is_clearing
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(X.row_starts[row], X.row_starts[row + 1]):
        values[X.columns[i]] = 0 if is_clearing else X.values[i]


cdef inline int32_t _find_leaf(const PackedNode* root, const double* values) noexcept nogil:
    cdef const PackedNode* node = root
    while node.skip >= 0:
        # A leaf's threshold is minus infinity.
        while values[node.feature & FEATURE_MASK] <= node.condition.threshold:
            node += 1
            prefetch(node + PREFETCH_DISTANCE)
        if node.skip >= 0:
            node = get_next_node(node, values[node.feature & FEATURE_MASK])
    return node - root


cdef class SparsePredictor(Predictor):
    """Takes a SparseMatrix, which has been checked for infinity."""

    cdef bint _process_array(
        self, X, Py_ssize_t n_rows, double* totals, Py_ssize_t* ids, bint check_infinity
    ) except -1:
        if X.shape != (n_rows, self.n_features):
            raise ValueError(f"X has shape {X.shape}, not ({n_rows}, {self.n_features}).")
        cdef CsrMatrix matrix = view_csr_matrix(X)
        cdef Py_ssize_t row, first, stop = 0, n_nodes
        cdef RowBlock block
        cdef double* values = <double*>calloc(self.n_features, sizeof(double))
        if values == NULL:
            raise MemoryError
        block.totals, block.ids = totals, ids
        block.X = Matrix(<char*>values, n_rows, self.n_features, 0, sizeof(double), False)
        with nogil:
            while stop < self.n_trees:
                first, n_nodes = stop, 0
                while stop < self.n_trees and n_nodes < GROUP_NODES:
                    n_nodes += self.trees[stop].n_nodes
                    stop += 1
                if stop - first == 1 and self.trees[first].terms == NULL:
                    self._process_tree(&matrix, &block, first)
                else:
                    self._process_trees(&matrix, &block, first, stop)
            for row in range(n_rows * self.output_count if ids == NULL else 0):
                totals[row] /= self.divisor
        free(values)
        return True

    cdef void _process_trees(
        self, const CsrMatrix* X, const RowBlock* block, Py_ssize_t first, Py_ssize_t stop
    ) noexcept nogil:
        cdef double* values = <double*>block.X.data
        cdef Py_ssize_t row, t
        cdef int32_t leaf
        for row in range(block.X.n_rows):
            _scatter_row(X, row, values, False)
            for t in range(first, stop):
                leaf = _find_leaf(self.trees[t].nodes, values)
                self._record_leaves(block, t, row, 1, &leaf)
            _scatter_row(X, row, values, True)

    cdef void _process_tree(
        self, const CsrMatrix* X, const RowBlock* block, Py_ssize_t t
    ) noexcept nogil:
        """Record a batch of constant leaves at once, so that their cache misses overlap."""
        cdef double* values = <double*>block.X.data
        cdef int32_t[BATCH_SIZE] leaves
        cdef Py_ssize_t i, n, first = 0
        while first < block.X.n_rows:
            n = min(<Py_ssize_t>BATCH_SIZE, block.X.n_rows - first)
            for i in range(n):
                _scatter_row(X, first + i, values, False)
                leaves[i] = _find_leaf(self.trees[t].nodes, values)
                _scatter_row(X, first + i, values, True)
            self._record_leaves(block, t, first, n, leaves)
            first += n
