"""Write the bins of dense columns, and find the extreme values in each."""

from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy, memset

from treecore._common.matrix cimport (
    Matrix,
    get_value,
    get_value_address,
    has_nan,
    read_value,
    view_matrix,
)
from treecore._common.ranks cimport RANK_GROUP_SIZE, count_edges_below

import numpy as np

cdef enum:
    TILE_ROWS = 256
    CELL_COUNT = 2048
    MAX_CELL_EDGES = 3

# Equal cells over a column's edges, which replace the binary search where each has few.
cdef struct CellIndex:
    double low
    double scale  # 0 if the index is not used
    int max_edge_count
    uint8_t[CELL_COUNT] first_bins


cdef inline int32_t find_cell(double value, double low, double scale) noexcept nogil:
    """Never decreases as `value` increases. In this order the comparisons turn NaN into 0."""
    value = (value - low) * scale
    value = value if value > 0 else 0
    return <int32_t>(value if value < CELL_COUNT - 1 else CELL_COUNT - 1)


cdef void index_edges(const double* edges, Py_ssize_t n_bins, CellIndex* index) noexcept nogil:
    """The last edge is left out, so that a search that steps past edges stops there."""
    cdef int cell, bin = 0
    index.low, index.max_edge_count = edges[0], 0
    index.scale = CELL_COUNT / (edges[n_bins - 2] - edges[0]) if n_bins > 2 else 1
    for cell in range(CELL_COUNT):
        index.first_bins[cell] = bin
        while bin < n_bins - 1 and find_cell(edges[bin], index.low, index.scale) == cell:
            bin += 1
        index.max_edge_count = max(index.max_edge_count, bin - index.first_bins[cell])
    if index.max_edge_count > MAX_CELL_EDGES:
        index.scale = 0


cdef inline void look_up_bins(
    const CellIndex* index, const double* edges, const double* values, Py_ssize_t count,
    int32_t* bins,
) noexcept nogil:
    cdef double low = index.low, scale = index.scale
    cdef Py_ssize_t _, i, bin
    for i in range(count):
        bins[i] = find_cell(values[i], low, scale)
    for i in range(count):
        bin = index.first_bins[bins[i]]
        bins[i] = bin + (values[i] > edges[bin])
    for _ in range(1, index.max_edge_count):
        for i in range(count):
            bins[i] += values[i] > edges[bins[i]]


cdef inline Py_ssize_t count_block_rows(const Matrix* X) noexcept nogil:
    """Contiguous columns are read in long runs. Otherwise a block's rows must stay in the cache."""
    return TILE_ROWS * (32 if X.row_stride <= 8 else 1)


cdef inline void load_values(
    const Matrix* X, Py_ssize_t start, Py_ssize_t count, Py_ssize_t column, double* out
) noexcept nogil:
    cdef const char* cells = get_value_address(X, start, column)
    cdef Py_ssize_t i
    if X.is_float32 and X.row_stride == 4:
        for i in range(count):
            out[i] = (<const float*>cells)[i]
    elif not X.is_float32 and X.row_stride == 8:
        memcpy(out, cells, 8 * count)
    else:
        for i in range(count):
            out[i] = read_value(cells + i * X.row_stride, X.is_float32)


cdef void write_column_bins(
    const Matrix* X, Py_ssize_t column, Py_ssize_t start, Py_ssize_t stop, const double* edges,
    Py_ssize_t n_bins, const CellIndex* index, uint8_t* out,
) noexcept nogil:
    """`index` may be NULL."""
    cdef double[TILE_ROWS] values
    cdef int32_t[TILE_ROWS] bins
    cdef Py_ssize_t i, count
    while start < stop:
        count = min(stop - start, <Py_ssize_t>TILE_ROWS)
        load_values(X, start, count, column, values)
        memset(&values[count], 0, 8 * (-count & (RANK_GROUP_SIZE - 1)))
        if index != NULL and index.scale:
            look_up_bins(index, edges, values, count, bins)
        else:
            count_edges_below(edges, n_bins, values, count, bins)
        for i in range(count if has_nan(values, count) else 0):
            bins[i] = bins[i] if values[i] == values[i] else n_bins
        for i in range(count):
            out[start + i] = bins[i]
        start += count


cdef void transpose_bins(
    const uint8_t* columns, Py_ssize_t stride, Py_ssize_t column_count, Py_ssize_t start,
    Py_ssize_t stop, uint8_t* rows,
) noexcept nogil:
    """Four columns at a time, in tiles whose rows stay in the first-level cache."""
    cdef uint8_t[4 * TILE_ROWS] words
    cdef const uint8_t* source
    cdef Py_ssize_t i, j, k, count
    while start < stop:
        count, j = min(stop - start, <Py_ssize_t>TILE_ROWS), 0
        while j + 4 <= column_count:
            source = columns + j * stride + start
            for i in range(count):
                for k in range(4):
                    words[4 * i + k] = source[k * stride + i]
            for i in range(count):
                memcpy(rows + (start + i) * column_count + j, &words[4 * i], 4)
            j += 4
        for k in range(j, column_count):
            for i in range(start, start + count):
                rows[i * column_count + k] = columns[k * stride + i]
        start += count


def write_dense_bins(
    X,
    const Py_ssize_t[::1] source_columns,
    plan,
    Py_ssize_t start,
    Py_ssize_t stop,
    uint8_t[::1] row_bins,
    uint8_t[:, ::1] column_bins,
):
    """Fill a range of rows of both layouts. Dense column j is column `source_columns[j]` of X."""
    cdef Matrix matrix = view_matrix(X)
    cdef const Py_ssize_t[::1] columns = plan.dense_columns
    cdef const int32_t[::1] offsets = plan.offsets
    cdef const double[::1] edges = plan.edges
    cdef Py_ssize_t j, end, n_bins, n_dense = columns.shape[0]
    cdef bint is_indexed = stop - start > 4 * CELL_COUNT
    cdef uint8_t[::1] memory = np.empty(n_dense * is_indexed * sizeof(CellIndex) + 1, np.uint8)
    cdef CellIndex* indexes = <CellIndex*>&memory[0]
    with nogil:
        for j in range(n_dense * is_indexed):
            n_bins = offsets[columns[j] + 1] - offsets[columns[j]] - 1
            index_edges(&edges[offsets[columns[j]]], n_bins, &indexes[j])
        while n_dense and start < stop:
            end = min(start + count_block_rows(&matrix), stop)
            for j in range(n_dense):
                write_column_bins(
                    &matrix, source_columns[j], start, end, &edges[offsets[columns[j]]],
                    offsets[columns[j] + 1] - offsets[columns[j]] - 1,
                    &indexes[j] if is_indexed else NULL, &column_bins[j, 0],
                )
            transpose_bins(
                &column_bins[0, 0], column_bins.shape[1], n_dense, start, end, &row_bins[0]
            )
            start = end


def update_bin_minima(matrix, double[:, ::1] minima):
    """Lower each dense bin's least value, and its negated greatest value."""
    cdef Matrix X = view_matrix(matrix.X)
    cdef const uint8_t[:, ::1] bins = matrix.column_bins
    cdef const Py_ssize_t[::1] columns = matrix.plan.dense_columns
    cdef const int32_t[::1] offsets = matrix.plan.offsets
    cdef Py_ssize_t j, row, stop, start = 0
    cdef const uint8_t* own_bins
    cdef double* entries
    cdef double* entry
    cdef double value
    with nogil:
        while start < X.n_rows:
            stop = min(start + count_block_rows(&X), X.n_rows)
            for j in range(columns.shape[0]):
                own_bins, entries = &bins[j, 0], &minima[offsets[columns[j]], 0]
                for row in range(start, stop):
                    value, entry = get_value(&X, row, columns[j]), entries + 2 * own_bins[row]
                    # Few values are new extremes, so these branches are faster than stores.
                    if value < entry[0]:
                        entry[0] = value
                    if -value < entry[1]:
                        entry[1] = -value
            start = stop
