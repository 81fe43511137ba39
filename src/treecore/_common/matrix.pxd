# Borrowed views: a float32 or float64 table with any strides, and a sparse matrix.

from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcpy

cdef struct Matrix:
    const char* data
    Py_ssize_t n_rows
    Py_ssize_t n_columns
    Py_ssize_t row_stride
    Py_ssize_t column_stride
    bint is_float32


cdef inline Matrix view_matrix(object X) except *:
    """The caller keeps X alive."""
    cdef const float[:, :] singles
    cdef const double[:, :] doubles
    cdef Matrix matrix
    matrix.n_rows, matrix.n_columns = X.shape
    matrix.row_stride, matrix.column_stride = X.strides
    matrix.is_float32 = X.itemsize == 4
    matrix.data = NULL
    if matrix.n_rows == 0 or matrix.n_columns == 0:
        return matrix
    if matrix.is_float32:
        singles = X
        matrix.data = <const char*>&singles[0, 0]
    else:
        doubles = X
        matrix.data = <const char*>&doubles[0, 0]
    return matrix


cdef inline double read_value(const char* cell, bint is_float32) noexcept nogil:
    return (<const float*>cell)[0] if is_float32 else (<const double*>cell)[0]


cdef inline const char* get_value_address(
    const Matrix* X, Py_ssize_t row, Py_ssize_t column
) noexcept nogil:
    return X.data + row * X.row_stride + column * X.column_stride


cdef inline double get_value(const Matrix* X, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    return read_value(get_value_address(X, row, column), X.is_float32)


# With increasing columns in each row.
cdef struct CsrMatrix:
    const int32_t* row_starts
    const int32_t* columns
    const double* values


cdef inline CsrMatrix view_csr_matrix(object X) except *:
    """X is a SparseMatrix, which the caller keeps alive."""
    cdef const int32_t[::1] row_starts = X.indptr, columns = X.indices
    cdef const double[::1] values = X.data
    if not values.shape[0]:
        return CsrMatrix(&row_starts[0], NULL, NULL)
    return CsrMatrix(&row_starts[0], &columns[0], &values[0])


cdef inline Py_ssize_t find_entry(
    const CsrMatrix* X, Py_ssize_t row, Py_ssize_t column
) noexcept nogil:
    """Return the index of a stored entry, or -1."""
    cdef Py_ssize_t half, low = X.row_starts[row], size = X.row_starts[row + 1] - low
    while size > 1:
        half = size // 2
        low += half * (X.columns[low + half] <= column)
        size -= half
    return low if size and X.columns[low] == column else -1


# For kernels that read scattered values. `dense` has only the shape if `sparse.row_starts` is set.
cdef struct AnyMatrix:
    Matrix dense
    CsrMatrix sparse


cdef inline AnyMatrix view_any_matrix(object X) except *:
    if hasattr(X, "indptr"):
        return AnyMatrix(Matrix(NULL, X.shape[0], X.shape[1], 0, 0, False), view_csr_matrix(X))
    return AnyMatrix(view_matrix(X), CsrMatrix(NULL, NULL, NULL))


cdef inline double get_any_value(
    const AnyMatrix* X, Py_ssize_t row, Py_ssize_t column
) noexcept nogil:
    if X.sparse.row_starts == NULL:
        return get_value(&X.dense, row, column)
    cdef Py_ssize_t entry = find_entry(&X.sparse, row, column)
    return X.sparse.values[entry] if entry >= 0 else 0


# Each column of a sparse matrix has a range of value ids: one for each of its distinct values in
# increasing order, always including 0, and a last one for NaN.
cdef struct SparseEntry:
    int32_t row
    int32_t column
    int32_t value_id

cdef struct SparseColumn:
    int32_t first_entry
    int32_t first_id
    int32_t zero_id

# The entries of a sparse matrix, sorted by column and value, and indexed by row.
cdef struct SparseIndex:
    const SparseEntry* entries
    const SparseColumn* columns  # n_columns + 1, so that the next marks the end of each
    const double* values  # by value id
    CsrMatrix csr
    const int32_t* csr_value_ids
    Py_ssize_t n_entries


cdef inline bint has_nan(const double* values, Py_ssize_t count) noexcept nogil:
    """NaN's magnitude lies above infinity's, so the sum carries into the sign. This vectorizes."""
    cdef uint64_t bits = 0, found = 0
    cdef Py_ssize_t i
    for i in range(count):
        memcpy(&bits, &values[i], 8)
        found |= (bits & ~(<uint64_t>1 << 63)) + ((<uint64_t>1 << 52) - 1)
    return found >> 63
