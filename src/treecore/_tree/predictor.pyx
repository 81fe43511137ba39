"""Rows to leaves, and leaves to outputs."""

from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint64_t
from libc.stdlib cimport llabs

from treecore._common.range_check cimport matrix_has_magnitude
from treecore._common.matrix cimport Matrix, get_value, read_value, view_matrix
from treecore._common.memory cimport Buffer, release_buffer
from treecore._tree.packed_nodes cimport FEATURE_MASK, PackedNode
from treecore._tree.traversal cimport get_next_node

import numpy as np

cdef enum:
    DEPTH_SAMPLE_COUNT = 8  # paths from which a tree's mean depth is estimated
    CACHE_BYTES = 1 << 18
    MAX_BLOCK_BYTES = 1 << 23
    MIN_COLUMN_MAJOR_ROWS = 8 * BATCH_SIZE  # shorter column segments are slow to read

ctypedef const PackedNode* Node

cdef struct Traversal:
    const char** rows  # of each cursor
    Py_ssize_t column_stride
    bint is_float32


cdef inline Node _advance(Traversal traversal, Node node, Py_ssize_t cursor) noexcept nogil:
    cdef Py_ssize_t offset = (node.feature & FEATURE_MASK) * traversal.column_stride
    return get_next_node(node, read_value(traversal.rows[cursor] + offset, traversal.is_float32))


cdef inline Traversal _offset_cursors(Traversal traversal, Py_ssize_t cursor) noexcept nogil:
    traversal.rows += cursor
    return traversal


cdef inline bint _is_split(Traversal _, Node node) noexcept nogil:
    return node.skip >= 0


cdef inline const void* _get_address(Traversal _, Node node) noexcept nogil:
    return node


include "traversal.pxi"


cdef inline void _find_leaves(
    Traversal traversal, Node* nodes, Py_ssize_t count, int depth, bint is_large
) noexcept nogil:
    if is_large:
        _traverse(traversal, nodes, count, depth, True)
    else:
        _traverse(traversal, nodes, count, depth, False)


cdef int _estimate_mean_depth(const PackedNode* nodes, const int32_t* n_rows) noexcept nogil:
    """The mean depth of a few training rows, evenly spaced from left to right."""
    cdef Py_ssize_t sample, node, rank, steps = 0
    for sample in range(DEPTH_SAMPLE_COUNT):
        node, rank = 0, <Py_ssize_t>(n_rows[0] * (sample + 0.5) / DEPTH_SAMPLE_COUNT)
        while nodes[node].skip >= 0:
            if rank >= n_rows[node + 1]:
                rank -= n_rows[node + 1]
                node += nodes[node].skip
            node, steps = node + 1, steps + 1
    return (steps + DEPTH_SAMPLE_COUNT // 2) // DEPTH_SAMPLE_COUNT


cdef inline void _add_outputs(
    const double* outputs,
    const int32_t* leaves,
    Py_ssize_t n,
    double* totals,
    Py_ssize_t output_count,
) noexcept nogil:
    cdef Py_ssize_t i, k
    for i in range(n):
        for k in range(output_count):
            totals[i * output_count + k] += outputs[leaves[i] * output_count + k]


cdef object _pack_equations(linear, PackedTree* tree):
    """Point `tree` at its terms of non-zero slope. Return the memory that holds them."""
    cdef const int32_t[::1] features = linear.features
    cdef const double[:, ::1] coef, center, low, high, output_ranges
    coef, center, low, high, output_ranges = linear.node_arrays
    cdef Py_ssize_t node, j
    cdef Term* term
    tree.n_terms = np.count_nonzero(coef, axis=1).max()
    cdef unsigned char[::1] memory = np.zeros((tree.n_nodes * tree.n_terms + 1) * sizeof(Term), "B")
    tree.terms, tree.output_ranges = <Term*>&memory[0], &output_ranges[0, 0]
    for node in range(tree.n_nodes):
        term = <Term*>tree.terms + node * tree.n_terms
        for j in range(features.shape[0]):
            if coef[node, j]:
                term[0] = Term(
                    coef[node, j], center[node, j], low[node, j], high[node, j], features[j]
                )
                term += 1
    return memory


cdef class Predictor:
    """Traverses validated trees. `outputs[t]` has a row for each node of tree t.

    With `summation`, a `Sum` aggregation, the trees are scalar and each adds to its own output.
    """

    def __cinit__(self, trees, list outputs, double divisor, summation=None):
        cdef const uint64_t[::1] words
        cdef const int32_t[::1] n_rows
        cdef const double[:, ::1] values
        cdef const PackedNode* nodes
        self.arrays = [trees, outputs]
        self.n_trees, self.n_features, self.divisor = len(trees), trees[0].n_features, divisor
        self.output_count = outputs[0].shape[1]
        self.trees = <PackedTree*>PyMem_Malloc(self.n_trees * sizeof(PackedTree))
        if self.trees == NULL:
            raise MemoryError
        for t in range(self.n_trees):
            words, n_rows, values = trees[t].routes, trees[t].n_node_samples, outputs[t]
            nodes = <const PackedNode*>&words[0]
            depth = _estimate_mean_depth(nodes, &n_rows[0])
            self.trees[t] = PackedTree(
                nodes, &values[0, 0], n_rows.shape[0], depth, -1, 0, NULL, NULL
            )
            self.n_nodes += self.trees[t].n_nodes
            self.n_steps += self.trees[t].depth
        if summation is not None:
            self.output_count = len(summation.base_score)
            for t, output_index in enumerate(summation.output_indices.tolist()):
                self.trees[t].output_index = output_index
                if trees[t].linear is not None:
                    self.arrays.append(_pack_equations(trees[t].linear, &self.trees[t]))

    def __dealloc__(self):
        PyMem_Free(self.trees)

    def apply(self, X, Py_ssize_t[:, ::1] ids, bint check_infinity=True):
        """Write each row's leaf ids. If `check_infinity`, return False at an infinite value."""
        return self._process_array(X, ids.shape[0], NULL, &ids[0, 0], check_infinity)

    def predict(self, X, double[:, ::1] totals):
        """Add each row's output to `totals`, and divide. Return False at an infinite value."""
        return self._process_array(X, totals.shape[0], &totals[0, 0], NULL, True)

    def predict_row(self, list row, list base_score=None):
        """Return the combined output for `row` as a list, without calling NumPy."""
        cdef Py_ssize_t i
        if len(row) != self.n_features:
            raise ValueError(f"The row has {len(row)} values, not {self.n_features}.")
        cdef Py_ssize_t value_count = self.n_features + self.output_count
        cdef double* values = <double*>PyMem_Malloc(value_count * sizeof(double))
        if values == NULL:
            raise MemoryError
        cdef double* totals = values + self.n_features
        cdef Matrix matrix = Matrix(<char*>values, 1, self.n_features, 0, sizeof(double), False)
        cdef Buffer workspace = Buffer(NULL, NULL, 0)
        try:
            for i in range(self.n_features):
                values[i] = row[i]
            for i in range(self.output_count):
                totals[i] = 0 if base_score is None else base_score[i]
            self._process_matrix(&matrix, totals, NULL, False, &workspace)
            return [totals[i] for i in range(self.output_count)]
        finally:
            release_buffer(&workspace)
            PyMem_Free(values)

    cdef bint _process_array(
        self, X, Py_ssize_t n_rows, double* totals, Py_ssize_t* ids, bint check_infinity
    ) except -1:
        cdef Matrix matrix = view_matrix(X)
        cdef Buffer workspace = Buffer(NULL, NULL, 0)
        if matrix.n_columns != self.n_features or matrix.n_rows != n_rows:
            raise ValueError(f"X has shape {X.shape}, not ({n_rows}, {self.n_features}).")
        try:
            with nogil:
                return self._process_matrix(&matrix, totals, ids, check_infinity, &workspace)
        finally:
            release_buffer(&workspace)

    cdef bint _process_matrix(
        self,
        const Matrix* X,
        double* totals,
        Py_ssize_t* ids,
        bint check_infinity,
        Buffer* workspace,
    ) except -1 nogil:
        cdef Py_ssize_t i, remaining_count = X.n_rows, size = self._compute_block_row_count(X)
        cdef double divisor = self.divisor
        cdef RowBlock block
        block.X, block.totals, block.ids = X[0], totals, ids
        while remaining_count:
            block.X.n_rows = size = min(size, remaining_count)
            # Checking each block, not all of X in advance, loads it into the cache for traversal.
            if check_infinity and matrix_has_magnitude(&block.X, INFINITY):
                return False
            self._process_block(&block, workspace)
            if block.ids != NULL:
                block.ids += size * self.n_trees
            else:
                for i in range(size * self.output_count if divisor != 1 else 0):
                    block.totals[i] /= divisor
                block.totals += size * self.output_count
            block.X.data += size * block.X.row_stride
            remaining_count -= size
        return True

    cdef Py_ssize_t _compute_block_row_count(self, const Matrix* X) noexcept nogil:
        """Return the minimum row count that amortizes loading each tree into the cache."""
        cdef size_t byte_budget = min(self.n_nodes * sizeof(PackedNode), <size_t>MAX_BLOCK_BYTES)
        cdef size_t row_bytes = X.n_columns * (4 if X.is_float32 else 8)
        cdef bint is_column_major = llabs(X.row_stride) < llabs(X.column_stride)
        cdef Py_ssize_t row_count = 0
        cdef Py_ssize_t min_row_count = MIN_COLUMN_MAJOR_ROWS if is_column_major else BATCH_SIZE
        if self.n_trees > 1:
            min_row_count = min(min_row_count, <Py_ssize_t>(CACHE_BYTES // row_bytes))
            row_count = min(self.n_nodes // self.n_trees, <Py_ssize_t>(byte_budget // row_bytes))
        return max(max(row_count, min_row_count) // BATCH_SIZE, 1) * BATCH_SIZE

    cdef int _process_block(self, const RowBlock* block, Buffer* workspace) except -1 nogil:
        cdef Node[BATCH_SIZE] nodes
        cdef const char* rows[BATCH_SIZE]
        cdef int32_t[BATCH_SIZE] leaves
        cdef Matrix X = block.X
        # With few rows, several trees share a batch.
        cdef Py_ssize_t trees_per_batch = max(1, BATCH_SIZE // X.n_rows)
        cdef Py_ssize_t first_tree = 0, last_tree, batch, first, n, t, i, count
        cdef Py_ssize_t stride = X.column_stride
        cdef int depth
        cdef bint is_large = self.n_nodes >= MIN_LARGE_NODE_COUNT
        while first_tree < self.n_trees:
            last_tree = min(first_tree + trees_per_batch, self.n_trees)
            depth = self.trees[first_tree].depth
            for batch in range((X.n_rows + BATCH_SIZE - 1) // BATCH_SIZE):
                first, count = batch * BATCH_SIZE, 0
                n = min(<Py_ssize_t>BATCH_SIZE, X.n_rows - first)
                for t in range(first_tree, last_tree):
                    for i in range(first, first + n):
                        nodes[count], rows[count] = self.trees[t].nodes, X.data + i * X.row_stride
                        count += 1
                if X.is_float32:
                    _find_leaves(Traversal(&rows[0], stride, True), nodes, count, depth, is_large)
                else:
                    _find_leaves(Traversal(&rows[0], stride, False), nodes, count, depth, is_large)
                for t in range(first_tree, last_tree):
                    for i in range(n):
                        leaves[i] = nodes[(t - first_tree) * n + i] - self.trees[t].nodes
                    self._record_leaves(block, t, first, n, leaves)
            first_tree = last_tree
        return 0

    cdef void _record_leaves(
        self, const RowBlock* block, Py_ssize_t t, Py_ssize_t first, int n, const int32_t* leaves
    ) noexcept nogil:
        """Store or accumulate the `leaves` in tree t of `n` rows, starting at row `first`."""
        cdef const double* outputs = self.trees[t].outputs
        cdef Py_ssize_t i, output_count = self.output_count, n_trees = self.n_trees
        cdef Py_ssize_t leaf
        cdef double first_output, second_output
        cdef double* totals
        if block.ids != NULL:
            for i in range(n):
                block.ids[(first + i) * n_trees + t] = leaves[i]
        elif self.trees[t].output_index >= 0:
            totals = block.totals + first * output_count + self.trees[t].output_index
            for i in range(n):
                totals[i * output_count] += compute_leaf_output(
                    &self.trees[t], leaves[i], &block.X, first + i
                )
        elif output_count == 1:
            _add_outputs(outputs, leaves, n, block.totals + first, 1)
        elif output_count == 2:
            totals = block.totals + 2 * first
            for i in range(n):  # both loads precede the stores, so that they form one vector
                leaf = leaves[i]
                first_output, second_output = outputs[2 * leaf], outputs[2 * leaf + 1]
                totals[2 * i] += first_output
                totals[2 * i + 1] += second_output
        else:
            _add_outputs(outputs, leaves, n, block.totals + output_count * first, output_count)


def compute_argmax(const double[:, :, :] outputs):
    """`outputs.argmax(axis=2)`, which NumPy is slow at when that axis is short."""
    if outputs.shape[2] >= 32:
        return np.argmax(outputs, axis=2)
    indices = np.empty((outputs.shape[0], outputs.shape[1]), np.intp)
    cdef Py_ssize_t[:, ::1] out = indices
    cdef Py_ssize_t i, j, k, best
    cdef double max_output
    with nogil:
        for j in range(outputs.shape[1]):
            for i in range(outputs.shape[0]):
                best, max_output = 0, outputs[i, j, 0]
                for k in range(1, outputs.shape[2]):
                    best += (k - best) * (outputs[i, j, k] > max_output)
                    max_output = max(max_output, outputs[i, j, k])
                out[i, j] = best
    return indices


def compute_linear_outputs(
    X,
    const Py_ssize_t[::1] nodes,
    const double[::1] value,
    const int32_t[::1] features,
    const double[:, ::1] coef,
    const double[:, ::1] center,
    const double[:, ::1] low,
    const double[:, ::1] high,
    const double[:, ::1] output_range,
):
    """Evaluate the equation of `nodes[i]` on row i. The caller has validated every index."""
    cdef Matrix matrix = view_matrix(X)
    outputs = np.empty(nodes.shape[0])
    cdef double[::1] out = outputs
    cdef Py_ssize_t i, j, node
    cdef double x, total
    with nogil:
        for i in range(nodes.shape[0]):
            node = nodes[i]
            total = value[node]
            for j in range(features.shape[0]):
                x = get_value(&matrix, i, features[j])
                if x == x:
                    x = min(max(x, low[node, j]), high[node, j])
                    total += coef[node, j] * (x - center[node, j])
            out[i] = min(max(total, output_range[node, 0]), output_range[node, 1])
    return outputs
