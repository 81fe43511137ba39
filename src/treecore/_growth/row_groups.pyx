"""Find the rows whose features are equal, and sum their weights and targets."""

from libc.stdint cimport int16_t, int32_t, uint64_t

from treecore._growth.quantization cimport QuantizedMatrix
from treecore._search.types cimport FIRST_CODE, MAX_CODES, QuantizedData

import numpy as np


def count_code_combinations(QuantizedMatrix matrix not None):
    """Return how many distinct rows there can be; infinity if a code stands for several values."""
    cdef double count = 1
    cdef Py_ssize_t j
    for j in range(matrix.data.X.n_columns):
        if matrix.data.columns[j].n_codes > MAX_CODES:
            return np.inf
        count *= matrix.data.columns[j].n_codes + matrix.data.columns[j].has_missing
    return count


def group_equal_rows(
    QuantizedMatrix matrix not None, const int32_t[::1] labels, Py_ssize_t max_groups
):
    """Return each row's group and each group's first row, or None if there are too many groups.

    The combinations of codes and labels must number under 2**63. `labels` may be None.
    """
    cdef const QuantizedData* data = &matrix.data
    cdef Py_ssize_t row, j, count = 0, n_columns = data.X.n_columns
    cdef int bits = int(2 * max_groups).bit_length()
    groups, first_rows = np.empty(data.X.n_rows, np.int32), np.empty(max_groups, np.intp)
    cdef int32_t[::1] row_groups = groups, slots = np.zeros(1 << bits, np.int32)
    cdef Py_ssize_t[::1] firsts = first_rows
    cdef uint64_t[::1] keys = np.empty(max_groups, np.uint64)
    cdef const int16_t* codes
    cdef uint64_t key, slot, mask = (<uint64_t>1 << bits) - 1
    cdef bint has_labels = labels is not None
    with nogil:
        for row in range(data.X.n_rows):
            key, codes = labels[row] if has_labels else 0, data.codes + row * n_columns
            for j in range(n_columns):
                key *= data.columns[j].n_codes + data.columns[j].has_missing
                key += min(codes[j] - FIRST_CODE, data.columns[j].n_codes)
            slot = key * 0x9E3779B97F4A7C15ULL >> (64 - bits)
            while slots[slot] and keys[slots[slot] - 1] != key:
                slot = (slot + 1) & mask
            if not slots[slot]:
                if count == max_groups:
                    count = -1
                    break
                keys[count], firsts[count] = key, row
                count += 1
                slots[slot] = count
            row_groups[row] = slots[slot] - 1
    return None if count < 0 else (groups, first_rows[:count])


def sum_groups(
    const int32_t[::1] groups, const double[::1] weights, const double[::1] y,
    const double[::1] pivots, Py_ssize_t n_groups,
):
    """Return each group's row count, weight, and weighted sums of y - pivot and of its square.

    `weights` and `y` may be None. The result is None if a weight is not an integer up to 256.
    """
    result = np.zeros((n_groups, 4))
    cdef double[:, ::1] table = result
    cdef double* sums
    cdef double weight = 1, residual
    cdef bint is_weighted = weights is not None, has_targets = y is not None, is_integer = True
    cdef Py_ssize_t row
    with nogil:
        for row in range(groups.shape[0]):
            sums = &table[groups[row], 0]
            if is_weighted:
                weight = weights[row]
                is_integer &= <int32_t>min(weight, 256.0) == weight
            sums[0] += weight > 0
            sums[1] += weight
            if has_targets:
                residual = y[row] - pivots[groups[row]]
                sums[2] += weight * residual
                sums[3] += weight * residual * residual
    return result.T if is_integer else None
