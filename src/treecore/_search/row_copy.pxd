# Copy a subtree's rows to adjacent memory, so that its nodes find them in the CPU cache.

from libc.stdint cimport int16_t, int32_t
from libc.string cimport memcpy

from treecore._common.memory cimport Buffer, reserve_dense_buffer
from treecore._common.simd cimport prefetch
from treecore._search.types cimport SearchConfig, get_source_row


cdef inline Py_ssize_t get_row_size(const SearchConfig* config) noexcept nogil:
    return 2 * config.data.X.n_columns + 8 * config.n_outputs + 12


cdef inline int copy_rows(
    const SearchConfig* source, int32_t* rows, Py_ssize_t count, SearchConfig* copy, Buffer* buffer
) except -1 nogil:
    """Point `copy` at the given rows of `source`, and renumber `rows` from 0."""
    cdef Py_ssize_t i, k, ahead, n_columns = source.data.X.n_columns, n_outputs = source.n_outputs
    cdef double* y = <double*>reserve_dense_buffer(buffer, count * get_row_size(source) + 32)
    cdef double* weights = y + count * n_outputs
    cdef int32_t* source_rows = <int32_t*>(weights + count)
    cdef int16_t* codes = <int16_t*>(source_rows + count)
    for i in range(count):
        ahead = rows[min(i + 16, count - 1)] * n_columns
        prefetch(source.data.codes + ahead)
        prefetch(source.data.codes + ahead + n_columns - 1)
        memcpy(codes + i * n_columns, source.data.codes + rows[i] * n_columns, 2 * n_columns)
    for k in range(n_outputs):
        for i in range(count if source.labels == NULL else 0):
            y[i * n_outputs + k] = source.y[rows[i] * n_outputs + k]
        for i in range(count if source.labels != NULL else 0):
            (<int32_t*>y)[i * n_outputs + k] = source.labels[rows[i] * n_outputs + k]
    for i in range(count if source.weights != NULL else 0):
        weights[i] = source.weights[rows[i]]
    for i in range(count):
        source_rows[i], rows[i] = get_source_row(&source.data, rows[i]), i
    copy.data.codes, copy.data.source_rows = codes, source_rows
    copy.y, copy.labels = (y if source.y else NULL), (<int32_t*>y if source.labels else NULL)
    copy.weights = weights if source.weights else NULL
    return 0
