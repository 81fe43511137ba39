"""Sort the entries of a sparse matrix by column and value, once for any number of trees."""

from libc.math cimport NAN
from libc.stdint cimport UINT64_MAX, int32_t, uint64_t

from treecore._common.matrix cimport SparseColumn, SparseEntry, SparseIndex, view_csr_matrix
from treecore._common.memory cimport Buffer, release_buffer, reserve_buffer
from treecore._common.sort cimport SortEntry, decode_sort_key, encode_sort_key, sort_entries
from treecore._growth.quantization cimport QuantizedMatrix

import numpy as np

from treecore._common.threads import check_cancellation

cdef enum:
    ENTRIES_BETWEEN_POLLS = 1 << 20


cdef class IndexedSparseMatrix(QuantizedMatrix):
    """The SparseIndex of a SparseMatrix, which has no duplicates and no stored zeros."""

    cdef SparseIndex index
    cdef Buffer memory

    def __init__(self, X):
        cdef Py_ssize_t n_rows = X.shape[0], n_columns = X.shape[1], n_entries = X.size
        cdef Py_ssize_t max_ids = n_entries + 2 * n_columns
        cdef SparseIndex* index = &self.index
        cdef Buffer sort_buffer = Buffer(NULL, NULL, 0)
        self.X, self.n_categories, self.idle_workers = X, np.zeros(n_columns, np.int32), []
        self.data.X.n_rows, self.data.X.n_columns, self.data.sparse = n_rows, n_columns, index
        index.n_entries, index.csr = n_entries, view_csr_matrix(X)
        index.values = <double*>reserve_buffer(
            &self.memory,
            max_ids * sizeof(double) + n_entries * (sizeof(SparseEntry) + sizeof(int32_t))
            + (n_columns + 1) * sizeof(SparseColumn),
        )
        index.entries = <SparseEntry*>(index.values + max_ids)
        index.csr_value_ids = <int32_t*>(index.entries + n_entries)
        index.columns = <SparseColumn*>(index.csr_value_ids + n_entries)
        cdef SortEntry* items = <SortEntry*>reserve_buffer(
            &sort_buffer, (n_entries + min(n_rows, n_entries)) * sizeof(SortEntry)
        )
        try:
            with nogil:
                _group_by_column(index, n_rows, n_columns, items)
                _sort_columns(index, n_columns, items)
        finally:
            release_buffer(&sort_buffer)

    def __dealloc__(self):
        release_buffer(&self.memory)


cdef void _group_by_column(
    SparseIndex* index, Py_ssize_t n_rows, Py_ssize_t n_columns, SortEntry* items
) noexcept nogil:
    """Set each column's `first_entry`. An item has a value's key, its CSR index and its row."""
    cdef SparseColumn* columns = <SparseColumn*>index.columns
    cdef const double* values = index.csr.values
    cdef Py_ssize_t i, row
    cdef uint64_t key
    for i in range(n_columns + 1):
        columns[i].first_entry = 0
    for i in range(index.n_entries):
        columns[index.csr.columns[i]].first_entry += 1
    for i in range(n_columns):
        columns[i + 1].first_entry += columns[i].first_entry
    for row in range(n_rows - 1, -1, -1):
        for i in range(index.csr.row_starts[row], index.csr.row_starts[row + 1]):
            key = encode_sort_key(values[i]) if values[i] == values[i] else UINT64_MAX
            columns[index.csr.columns[i]].first_entry -= 1
            items[columns[index.csr.columns[i]].first_entry] = SortEntry(key, i, row)


cdef int _sort_columns(SparseIndex* index, Py_ssize_t n_columns, SortEntry* items) except -1 nogil:
    """Sort each column's items, and write its entries and value ids."""
    cdef SparseColumn* columns = <SparseColumn*>index.columns
    cdef Py_ssize_t column, start, stop, first_positive, first_missing
    cdef double* values = <double*>index.values
    cdef int32_t next_id = 0
    for column in range(n_columns):
        start, stop = columns[column].first_entry, columns[column + 1].first_entry
        if start // ENTRIES_BETWEEN_POLLS != stop // ENTRIES_BETWEEN_POLLS:
            with gil:
                check_cancellation()
        sort_entries(items + start, items + index.n_entries, stop - start)
        first_positive, first_missing = start, stop
        while first_positive < stop and items[first_positive].key < encode_sort_key(0):
            first_positive += 1
        while first_missing > start and items[first_missing - 1].key == UINT64_MAX:
            first_missing -= 1
        columns[column].first_id = next_id
        next_id = _write_entries(index, column, items, start, first_positive, next_id)
        columns[column].zero_id = next_id
        values[next_id] = 0
        next_id = _write_entries(index, column, items, first_positive, first_missing, next_id + 1)
        _write_entries(index, column, items, first_missing, stop, next_id)
        values[next_id] = NAN
        next_id += 1
    columns[n_columns].first_id = next_id
    return 0


cdef inline int32_t _write_entries(
    SparseIndex* index, int32_t column, const SortEntry* items, Py_ssize_t start, Py_ssize_t stop,
    int32_t value_id,
) noexcept nogil:
    """Number the distinct values of a range of sorted items, and return the next id."""
    cdef Py_ssize_t i
    for i in range(start, stop):
        (<SparseEntry*>index.entries)[i] = SparseEntry(items[i].is_boundary, column, value_id)
        (<int32_t*>index.csr_value_ids)[items[i].index] = value_id
        (<double*>index.values)[value_id] = decode_sort_key(items[i].key)
        value_id += i + 1 == stop or items[i].key != items[i + 1].key
    return value_id
