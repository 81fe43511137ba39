# Detect values of large magnitude in a matrix, at memory bandwidth.

from libc.math cimport INFINITY
from libc.stdint cimport uint32_t, uint64_t
from libc.stdlib cimport llabs
from libc.string cimport memcpy

from treecore._common.matrix cimport Matrix

ctypedef fused Word:
    uint32_t
    uint64_t


cdef inline bint _vector_has_magnitude(
    const char* data, Py_ssize_t n, Py_ssize_t stride, Word min_bits, Word infinity_bits
) noexcept nogil:
    # Magnitudes order as their bits do, and NaN lies above infinity. Testing the range by the
    # signs of two differences needs no comparison, so it vectorises on every instruction set.
    cdef Word sign = (<Word>1) << (8 * sizeof(Word) - 1), is_found = 0, bits = 0
    cdef Py_ssize_t i
    for i in range(n):
        memcpy(&bits, data + i * stride, sizeof(Word))
        bits &= ~sign
        is_found |= ~(bits - min_bits) & (bits - infinity_bits - 1)
    return (is_found & sign) != 0


cdef inline bint _scan_matrix(const Matrix* X, Word min_bits, Word infinity_bits) noexcept nogil:
    cdef Py_ssize_t n = X.n_rows, stride = X.row_stride
    cdef Py_ssize_t vector, vector_count = X.n_columns, outer_stride = X.column_stride
    cdef bint is_found = False
    if n == 1 or (vector_count > 1 and llabs(outer_stride) < llabs(stride)):
        n, stride, vector_count, outer_stride = vector_count, outer_stride, n, stride
    if outer_stride == n * stride:
        n, vector_count = n * vector_count, 1
    cdef const char* start
    for vector in range(vector_count):
        start = X.data + vector * outer_stride
        if stride == sizeof(Word):
            is_found |= _vector_has_magnitude(start, n, sizeof(Word), min_bits, infinity_bits)
        else:
            is_found |= _vector_has_magnitude(start, n, stride, min_bits, infinity_bits)
    return is_found


cdef inline bint matrix_has_magnitude(const Matrix* X, double magnitude) noexcept nogil:
    """Whether any absolute value in `X` is at least `magnitude`."""
    cdef float[2] limits32 = [<float>magnitude, INFINITY]
    cdef double[2] limits64 = [magnitude, INFINITY]
    cdef uint32_t[2] bits32
    cdef uint64_t[2] bits64
    memcpy(bits32, limits32, sizeof(limits32))
    memcpy(bits64, limits64, sizeof(limits64))
    if X.is_float32:
        return _scan_matrix(X, bits32[0], bits32[1])
    return _scan_matrix(X, bits64[0], bits64[1])
