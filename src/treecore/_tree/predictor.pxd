from libc.stdint cimport int32_t

from treecore._common.matrix cimport Matrix, get_value
from treecore._common.memory cimport Buffer
from treecore._tree.packed_nodes cimport PackedNode

cdef enum:
    BATCH_SIZE = 128

# One input of a leaf's equation, as in LinearLeaves.
cdef struct Term:
    double coef
    double center
    double low
    double high
    Py_ssize_t feature

cdef struct PackedTree:
    const PackedNode* nodes
    const double* outputs
    Py_ssize_t n_nodes
    int depth  # estimated mean over the training rows
    # The rest is for the scalar trees of a sum.
    int output_index  # or -1 if the tree adds to every output
    int n_terms  # of each node, padded with zero slopes
    const Term* terms
    const double* output_ranges

# Input rows and their output array. One of `totals` and `ids` is NULL.
cdef struct RowBlock:
    Matrix X
    double* totals  # rows x width, added to
    Py_ssize_t* ids  # rows x trees


cdef inline double add_term(double total, const Term* term, double x) noexcept nogil:
    if x != x:
        return total
    return total + term.coef * (min(max(x, term.low), term.high) - term.center)


cdef inline double compute_leaf_output(
    const PackedTree* tree, Py_ssize_t leaf, const Matrix* X, Py_ssize_t row
) noexcept nogil:
    """The output of a scalar tree's leaf, constant or linear, for one row."""
    cdef double total = tree.outputs[leaf]
    cdef const Term* term
    cdef int j
    if tree.terms == NULL:
        return total
    for j in range(tree.n_terms):
        term = tree.terms + leaf * tree.n_terms + j
        total = add_term(total, term, get_value(X, row, term.feature))
    return min(max(total, tree.output_ranges[2 * leaf]), tree.output_ranges[2 * leaf + 1])


cdef class Predictor:
    cdef PackedTree* trees
    cdef Py_ssize_t n_trees, n_nodes, n_features, output_count
    cdef readonly Py_ssize_t n_steps  # sum of the trees' mean depths
    cdef double divisor
    cdef list arrays

    cdef bint _process_array(
        self, X, Py_ssize_t n_rows, double* totals, Py_ssize_t* ids, bint check_infinity
    ) except -1
    cdef bint _process_matrix(
        self,
        const Matrix* X,
        double* totals,
        Py_ssize_t* ids,
        bint check_infinity,
        Buffer* workspace,
    ) except -1 nogil
    cdef Py_ssize_t _compute_block_row_count(self, const Matrix* X) noexcept nogil
    cdef int _process_block(self, const RowBlock* block, Buffer* workspace) except -1 nogil
    cdef void _record_leaves(
        self, const RowBlock* block, Py_ssize_t t, Py_ssize_t first, int n, const int32_t* leaves
    ) noexcept nogil
