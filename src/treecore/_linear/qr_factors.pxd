from libc.stdint cimport int32_t, int64_t

from treecore._common.matrix cimport Matrix
from treecore._common.qr cimport DenseMatrix

cdef enum:
    BLOCK_ROWS = 128  # with 10 inputs they fill a third of the L1 cache

# A node's statistics of one variable: an input or, after those, the target.
cdef struct ColumnStatistics:
    double low
    double high
    double center  # the weighted mean; 0 if every value is missing
    double scale  # a power of two near 1 / (high - low); 0 if the variable is constant
    double present_fraction  # the fraction of the node's weight that is not missing


cdef class QRFactors:
    cdef Matrix X
    cdef const double[::1] y, weights, node_weights
    cdef const int32_t[::1] features, children_right
    cdef int32_t[::1] rows
    cdef int64_t[::1] row_offsets, factor_offsets
    cdef Py_ssize_t[::1] indicator_columns
    cdef readonly double[:, :, ::1] statistics
    cdef double[::1] data
    cdef Py_ssize_t n_inputs, width, max_row_count
    cdef object matrix

    cdef void _group_rows_by_leaf(self, const Py_ssize_t[::1] leaves, int64_t[::1] counts) noexcept
    cdef ColumnStatistics* get_statistics(self, Py_ssize_t node) noexcept nogil
    cdef DenseMatrix get_factor(self, Py_ssize_t node) noexcept nogil
    cdef Py_ssize_t read_block(
        self, Py_ssize_t leaf, Py_ssize_t index, double* block
    ) noexcept nogil
    cdef void _compute_leaf_statistics(self, Py_ssize_t leaf, double* block) noexcept nogil
    cdef int _factorize_leaf(
        self, Py_ssize_t leaf, double* block, DenseMatrix* stacked
    ) except -1 nogil
    cdef double _get_weight_fraction(self, Py_ssize_t child, Py_ssize_t node) noexcept nogil
    cdef void _append_child_factor(
        self, Py_ssize_t child, Py_ssize_t node, DenseMatrix* stacked
    ) noexcept nogil
    cdef void _store_factor(self, Py_ssize_t node, const DenseMatrix* stacked) noexcept nogil
