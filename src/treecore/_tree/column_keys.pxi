# Convert a batch of one column's values to the keys of batch_predictor.pyx.

from libc.stdint cimport INT32_MAX

from treecore._common.matrix cimport has_nan, read_value


cdef inline void _read_column(
    const char* values, Py_ssize_t n, Py_ssize_t stride, bint is_float32, double* column
) noexcept nogil:
    cdef Py_ssize_t i, group
    for group in range(n // UNROLL_FACTOR):
        for i in range(UNROLL_FACTOR):
            column[group * UNROLL_FACTOR + i] = read_value(values, is_float32)
            values += stride
    for i in range(n % UNROLL_FACTOR):
        column[n - n % UNROLL_FACTOR + i] = read_value(values + i * stride, is_float32)


cdef inline bint _write_numeric_keys(
    const double* column, Py_ssize_t n, uint64_t* keys
) noexcept nogil:
    """Return whether any value is missing. The passes are separate so that each vectorizes."""
    cdef Py_ssize_t i
    for i in range(n):
        keys[i] = encode_sort_key(column[i])
    if not has_nan(column, n):
        return False
    for i in range(n):
        keys[i] |= -<uint64_t>(column[i] != column[i])
    return True


cdef inline void _write_category_keys(
    const double* column, Py_ssize_t n, int first, uint64_t* keys
) noexcept nogil:
    """Write the keys of the window that starts at category `first`."""
    cdef int32_t[BATCH_SIZE] codes
    cdef Py_ssize_t i
    cdef double x
    for i in range(n):
        x = column[i] if column[i] > -1 else -1
        codes[i] = <int32_t>(x if x < INT32_MAX else INT32_MAX)
    for i in range(n):
        keys[i] = <uint64_t>1 << min(<uint32_t>codes[i] - first, <uint32_t>WINDOW_SIZE)
