# What the leaves of batch_predictor.pyx store, and how that is added to the totals.

from treecore._common.simd cimport DoublePair, add_pair, make_pair

cdef enum:
    MIN_SPARSITY_RATIO = 6  # outputs are stored sparsely if at most one in this many is not zero


cdef inline Py_ssize_t _count_nonzero(const double* values, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i, count = 0
    for i in range(n):
        count += values[i] != 0
    return count


cdef inline DoublePair _load_pair(const double* values) noexcept nogil:
    return make_pair(values[0], values[1])


cdef void _add_dense_outputs(
    const Word* words, const Node* leaves, Py_ssize_t n, double* totals, Py_ssize_t output_count
) noexcept nogil:
    cdef Py_ssize_t i, k
    cdef const double* outputs
    for i in range(n):
        outputs = words[leaves[i]].outputs
        for k in range(output_count // 2):
            add_pair(totals + 2 * k, _load_pair(outputs + 2 * k))
        if output_count % 2:
            totals[output_count - 1] += outputs[output_count - 1]
        totals += output_count


cdef void _add_sparse_outputs(
    const Word* words, const Node* leaves, Py_ssize_t n, double* totals, Py_ssize_t output_count
) noexcept nogil:
    # The entries are read first, since a load may have to wait for the address of earlier stores.
    cdef SparseOutput[BATCH_SIZE] first_entries
    cdef const SparseOutput* entry
    cdef Py_ssize_t i
    for i in range(n):
        first_entries[i] = words[leaves[i]].sparse_outputs[0]
    for i in range(n):
        totals[first_entries[i].output] += first_entries[i].value
        if not first_entries[i].is_last:
            entry = words[leaves[i]].sparse_outputs
            while not entry.is_last:
                entry += 1
                totals[entry.output] += entry.value
        totals += output_count


cdef Py_ssize_t _count_sparse_outputs(const PackedTree* tree, Py_ssize_t size) noexcept nogil:
    """Return an upper bound on the entries that `write_leaf` appends for leaves of `size`."""
    cdef Py_ssize_t node, count = 0
    for node in range(tree.n_nodes):
        if tree.nodes[node].skip < 0:
            count += max(_count_nonzero(tree.outputs + node * size, size), 1)
    return count


cdef class LeafOutputs:
    """Most leaves of a forest have one class. They share outputs, which stay in the cache."""

    cdef Py_ssize_t output_count
    cdef const double[:, ::1] identity
    cdef SparseOutput[::1] sparse_outputs  # the rows of the identity matrix, then other leaves
    cdef Py_ssize_t sparse_output_count
    cdef bint has_identity, has_sparse_outputs

    def __cinit__(self, Predictor predictor):
        cdef Py_ssize_t t, k, count = 0
        self.output_count = predictor.output_count
        if predictor.n_trees == 1:
            return
        if self.output_count < MIN_SPARSITY_RATIO:
            self.identity, self.has_identity = np.identity(self.output_count), True
            return
        with nogil:
            for t in range(predictor.n_trees):
                count += _count_sparse_outputs(&predictor.trees[t], self.output_count)
        if count * MIN_SPARSITY_RATIO <= self.output_count * (predictor.n_nodes // 2):
            self.sparse_outputs = np.empty(self.output_count + count, "f8,i4,i4")
            self.sparse_output_count, self.has_sparse_outputs = self.output_count, True
            for k in range(self.output_count):
                self.sparse_outputs[k] = SparseOutput(1, k, True)

    cdef void write_leaf(self, Word* leaf, const double* outputs) noexcept nogil:
        cdef Py_ssize_t k
        cdef SparseOutput* first
        cdef SparseOutput* end
        if self.output_count == 1:
            leaf.output = outputs[0]
        elif self.has_sparse_outputs:
            leaf.sparse_outputs = first = end = &self.sparse_outputs[self.sparse_output_count]
            first[0] = SparseOutput(0, 0, True)
            for k in range(self.output_count):
                if outputs[k] != 0:
                    end[0] = SparseOutput(outputs[k], k, False)
                    end += 1
            end = max(end, first + 1)
            (end - 1).is_last = True
            if first.is_last and first.value == 1:
                leaf.sparse_outputs = &self.sparse_outputs[first.output]
            else:
                self.sparse_output_count += end - first
        else:
            leaf.outputs = outputs
            if self.has_identity and _count_nonzero(outputs, self.output_count) == 1:
                for k in range(self.output_count):
                    leaf.outputs = &self.identity[k, 0] if outputs[k] == 1 else leaf.outputs

    cdef void add_leaves(
        self, const Word* words, const Node* leaves, Py_ssize_t n, double* totals
    ) noexcept nogil:
        cdef Py_ssize_t i
        if self.output_count == 1:
            for i in range(n):
                totals[i] += words[leaves[i]].output
        elif self.output_count == 2:
            for i in range(n):
                add_pair(totals + 2 * i, _load_pair(words[leaves[i]].outputs))
        elif self.has_sparse_outputs:
            _add_sparse_outputs(words, leaves, n, totals, self.output_count)
        else:
            _add_dense_outputs(words, leaves, n, totals, self.output_count)
