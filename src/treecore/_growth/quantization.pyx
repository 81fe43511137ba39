"""Give every value an order-preserving 16-bit code, without sorting the column.

A column with few distinct values gets their ranks, from a hash table. Any other is interpolated
between knots from a sample, so nearby values can share a code; the search reads the values
themselves wherever that matters. The model therefore never depends on the codes.
"""

from libc.math cimport INFINITY, cos, nextafter, pi
from libc.stdint cimport int16_t, int32_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from treecore._common.matrix cimport (
    Matrix,
    get_value,
    get_value_address,
    has_nan,
    read_value,
    view_matrix,
)
from treecore._common.memory cimport release_buffer, reserve_buffer, reserve_dense_buffer
from treecore._common.random cimport draw_below
from treecore._common.sort cimport SortEntry, encode_sort_key, sort_entries, decode_sort_key
from treecore._search.types cimport FIRST_CODE, MAX_CODES, MISSING_CODE, QuantizedColumn
from treecore._common.simd cimport (
    LANES,
    Vec,
    convert_bits,
    get_first_lane,
    prefetch,
    splat,
    store_integers,
    vmax,
    vmin,
    where_ge,
)

from treecore._common.threads import check_cancellation, limit_thread_count, run_tasks

cdef enum:
    TILE_COLUMNS = 32  # a cache line of codes
    TILE_ROWS = 128
    KNOTS = 32
    STEPS = 65536  # in a segment between even knots
    MAX_SAMPLE = 1024
    MIN_PART_ROWS = 50000  # threads that divide the rows each plan every column

cdef enum Method:
    CATEGORIES
    RANKS
    INTERPOLATION
    DONE

cdef struct Segment:
    double start
    double slope
    double last  # the greatest offset from first_code
    int first_code

cdef struct FeatureQuantizer:
    Method method
    Py_ssize_t first_row  # the range that this thread encodes
    Py_ssize_t stop_row
    double[KNOTS] knots
    Segment[KNOTS] segments
    double steps_per_unit  # if the knots are evenly spaced; else 0
    double median  # if the even knots are on a logarithmic scale, around this
    double inverse_spread  # 0 unless they are
    uint32_t[KNOTS] sizes  # then each segment's number of codes
    int32_t[KNOTS] first_codes
    uint16_t* slots  # the hash table: a value's index in `seen`, or 0
    uint64_t* seen  # the first is -0.0, which no value equals
    int n_seen
    int limit  # on n_seen
    int shift
    Buffer memory

include "knots.pxi"
include "hashed_ranks.pxi"


def quantize(X, n_categories, n_threads=1, *, many_trees=False):
    """Encode a matrix once, for any number of trees, targets and threads.

    `many_trees` spends more time here to make each tree cheaper.
    """
    matrix, n_columns = QuantizedMatrix(X, n_categories, many_trees), X.shape[1]
    n_parts = n_threads = limit_thread_count(n_threads, 3 * X.size)
    if len(X) >= MIN_PART_ROWS * n_threads:
        if n_threads > 1:  # spare parts let a thread make up for a slower one
            n_parts *= min(4, 1 + len(X) // (4 * MIN_PART_ROWS * n_threads))
        parts = [(0, n_columns, i, n_parts) for i in range(n_parts)]
    else:
        n_parts = min(n_parts, n_columns)
        parts = [(n_columns * i // n_parts, n_columns * (i + 1) // n_parts) for i in range(n_parts)]
    run_tasks(lambda part: matrix.encode_columns(*part), parts, n_threads)
    return matrix


cdef class QuantizedMatrix:
    """The codes of X, once `encode_columns` has covered every column."""

    def __init__(self, X, const int32_t[::1] n_categories, bint many_trees):
        self.X, self.n_categories, self.many_trees = X, n_categories.base, many_trees
        self.idle_workers, self.merged_rows = [], {}
        self.data.X = view_matrix(X)
        if not X.size or n_categories.shape[0] != self.data.X.n_columns:
            raise ValueError("X is empty or is inconsistent with its schema.")
        self.data.codes = <int16_t*>reserve_dense_buffer(&self.codes, 2 * (X.size + 16))
        self.data.columns = <QuantizedColumn*>reserve_buffer(
            &self.columns, X.shape[1] * sizeof(QuantizedColumn)
        )
        for j in range(n_categories.shape[0]):
            self.data.columns[j] = QuantizedColumn(
                NULL, 0, MAX_CODES + 1, n_categories[j], MISSING_CODE, False
            )
            self.data.has_categories |= n_categories[j] > 0

    def __dealloc__(self):
        if self.data.columns != NULL:
            for j in range(self.data.X.n_columns):
                free(self.data.columns[j].values)
        release_buffer(&self.codes)
        release_buffer(&self.columns)

    def encode_columns(self, Py_ssize_t start, Py_ssize_t stop, int part=0, int n_parts=1):
        """Encode one part of a range of columns. Threads may encode different ones at once."""
        cdef FeatureQuantizer[TILE_COLUMNS] quantizers
        cdef Buffer sort_buffer = Buffer(NULL, NULL, 0)
        cdef int j, count
        cdef Py_ssize_t part_row = self.data.X.n_rows * part // n_parts
        memset(quantizers, 0, sizeof(quantizers))
        try:
            with nogil:
                while start < stop:
                    count = min(stop - start, <Py_ssize_t>TILE_COLUMNS)
                    for j in range(count):
                        _plan_part(
                            &self.data, start + j, part, n_parts, &quantizers[j], self.many_trees,
                            &sort_buffer,
                        )
                    while _encode_rows(&self.data, start, quantizers, count, part_row):
                        _assign_ranks(&self.data, start, quantizers, count, &sort_buffer)
                    start += count
        finally:
            release_buffer(&sort_buffer)
            for j in range(TILE_COLUMNS):
                release_buffer(&quantizers[j].memory)


cdef int _plan_part(
    QuantizedData* data, Py_ssize_t j, int part, int n_parts, FeatureQuantizer* quantizer,
    bint many_trees, Buffer* sort_buffer,
) except -1 nogil:
    """A part is a range of rows, except that one part does all of a column that is ranked."""
    cdef QuantizedColumn* column = &data.columns[j]
    cdef QuantizedColumn plan = QuantizedColumn(
        NULL, 0, MAX_CODES + 1, column.n_categories, MISSING_CODE, False
    )
    cdef Py_ssize_t n_tiles = (data.X.n_rows + TILE_ROWS - 1) // TILE_ROWS
    _plan_column(data, j, &plan, quantizer, many_trees, sort_buffer)
    quantizer.first_row = n_tiles * part // n_parts * TILE_ROWS
    quantizer.stop_row = n_tiles * (part + 1) // n_parts * TILE_ROWS
    if j % n_parts == part:
        column.n_codes, column.mode_code = plan.n_codes, plan.mode_code
        column.mode_value = plan.mode_value
        if quantizer.method == RANKS:
            quantizer.first_row, quantizer.stop_row = 0, data.X.n_rows
    elif quantizer.method == RANKS:
        quantizer.method = DONE
    return 0


cdef int _plan_column(
    const QuantizedData* data, Py_ssize_t j, QuantizedColumn* column, FeatureQuantizer* quantizer,
    bint many_trees, Buffer* sort_buffer,
) except -1 nogil:
    """Choose a column's method from a sample."""
    if column.n_categories:
        quantizer.method = CATEGORIES
        column.n_codes = min(column.n_categories, MAX_CODES + 1)
        return 0
    cdef Py_ssize_t i, n_rows = data.X.n_rows, count = 0
    cdef Py_ssize_t size = min(n_rows, min(48 + n_rows // 40, <Py_ssize_t>MAX_SAMPLE))
    cdef Py_ssize_t stride = n_rows // size
    cdef SortEntry* sample = <SortEntry*>reserve_buffer(sort_buffer, 2 * size * sizeof(SortEntry))
    cdef double x
    for i in range(size):
        sample[i].key = encode_sort_key(
            get_value(&data.X, i * n_rows // size + draw_below(0, i, stride), j)
        )
    for i in range(size):
        x = decode_sort_key(sample[i].key)
        sample[count].key = sample[i].key
        count += x == x
    sort_entries(sample, sample + size, count)

    cdef Py_ssize_t run_start = 0, mode_start = 0, mode_size = 0, run
    cdef double distinct = 0, once = 0, twice = 0
    for i in range(1, count + 1):
        if i == count or sample[i].key != sample[run_start].key:
            run = i - run_start
            distinct, once, twice = distinct + 1, once + (run == 1), twice + (run == 2)
            if run > mode_size:
                mode_start, mode_size = run_start, run
            run_start = i
    if mode_size < 3 + count // 20:
        mode_size = 0
    column.mode_value = decode_sort_key(sample[mode_start].key) if mode_size else INFINITY
    quantizer.inverse_spread = 0
    if mode_size or not (
        _set_even_knots(quantizer, sample, count)
        or _set_logarithmic_knots(quantizer, sample, sample + size, count)
    ):
        _set_quantile_knots(quantizer, column, sample, count, mode_start, mode_size)

    # Ranks spare the search from reading values, but cost a sort of the distinct ones.
    distinct += once * (once - 1) / (2 * twice + 2)  # Chao's estimate for the whole column
    quantizer.method = INTERPOLATION
    if distinct <= (min(n_rows, 60000.0) if many_trees else min(n_rows / 5.0, 20000.0)):
        return _start_ranks(
            quantizer, <int>min(8 * distinct + 256, <double>n_rows, <double>MAX_CODES)
        )
    return 0


cdef int _encode_rows(
    QuantizedData* data, Py_ssize_t first, FeatureQuantizer* quantizers, int count,
    Py_ssize_t part_row,
) except -1 nogil:
    """Pass over the rows for the columns that are not done; return whether there were any."""
    cdef const Matrix* X = &data.X
    cdef Py_ssize_t tile, row, n_rows, n_tiles = (X.n_rows + TILE_ROWS - 1) // TILE_ROWS
    cdef Method[TILE_COLUMNS] methods
    cdef double[TILE_ROWS] values
    cdef int j, n_pending = 0
    cdef Py_ssize_t first_tile = n_tiles * first // X.n_columns + part_row // TILE_ROWS
    for j in range(count):
        methods[j] = quantizers[j].method
        n_pending += methods[j] != DONE
    if not n_pending:
        return False
    for tile in range(n_tiles):
        if tile % 8192 == 8191:
            with gil:
                check_cancellation()
        # Threads start at different rows, so they share no cache lines.
        row = (tile + first_tile) % n_tiles * TILE_ROWS
        n_rows = min(X.n_rows - row, <Py_ssize_t>TILE_ROWS)
        for j in range(count):
            if (
                methods[j] != DONE and methods[j] == quantizers[j].method
                and quantizers[j].first_row <= row < quantizers[j].stop_row
            ):
                _prefetch_codes(data, row + TILE_ROWS, first + j)
                if _read_tile(X, row, n_rows, first + j, values):
                    data.columns[first + j].has_missing = True
                _encode_tile(
                    &quantizers[j],
                    &data.columns[first + j],
                    values,
                    n_rows,
                    data.codes + row * X.n_columns + first + j,
                    X.n_columns,
                )
    for j in range(count):
        if methods[j] != RANKS:
            quantizers[j].method = DONE
    return True


cdef inline void _prefetch_codes(
    const QuantizedData* data, Py_ssize_t row, Py_ssize_t j
) noexcept nogil:
    """The columns of a cache line take turns, as in `_read_tile`."""
    cdef Py_ssize_t i
    for i in range(j % 16, TILE_ROWS, 16):
        prefetch(<const void*>(<size_t>data.codes + 2 * ((row + i) * data.X.n_columns + j)))


cdef inline bint _read_tile(
    const Matrix* X, Py_ssize_t row, Py_ssize_t count, Py_ssize_t j, double* values
) noexcept nogil:
    cdef const char* address = get_value_address(X, row, j)
    cdef Py_ssize_t i, step = X.row_stride
    # The columns of a cache line take turns to fetch the next tile.
    for i in range(j % 8, count, 8):
        prefetch(<const void*>(<size_t>address + (i + TILE_ROWS) * step))
    for i in range(count):
        values[i] = read_value(address + i * step, X.is_float32) + 0.0
    return has_nan(values, count)


cdef int _encode_tile(
    FeatureQuantizer* quantizer,
    const QuantizedColumn* column,
    const double* values,
    Py_ssize_t count,
    int16_t* codes,
    Py_ssize_t stride,
) except -1 nogil:
    cdef Py_ssize_t i
    cdef uint32_t[TILE_ROWS] steps
    cdef uint32_t k, offset
    cdef Vec x
    if quantizer.method == INTERPOLATION and quantizer.steps_per_unit:
        for i in range((count + LANES - 1) // LANES):
            x = (<const Vec*>values)[i]
            if quantizer.inverse_spread:
                x = _compress_tails(quantizer, x)
            store_integers(<int32_t*>steps + i * LANES, _find_even_steps(quantizer, x))
        for i in range(count):
            k = steps[i] // STEPS
            offset = steps[i] % STEPS * quantizer.sizes[k] // STEPS
            codes[i * stride] = quantizer.first_codes[k] + offset
    elif quantizer.method == INTERPOLATION:
        for i in range(count):
            codes[i * stride] = _interpolate(quantizer, values[i])
    elif quantizer.method == RANKS:
        if not _lookup_ranks(quantizer, values, count, codes, stride):
            quantizer.method = INTERPOLATION
    else:
        for i in range(count):
            if 0 <= values[i] < column.n_categories:
                codes[i * stride] = FIRST_CODE + <int>values[i] % MAX_CODES
            elif values[i] == values[i]:
                with gil:
                    raise ValueError("X contains a category that is not in its schema.")
    if column.has_missing and quantizer.method != RANKS:
        for i in range(count):
            codes[i * stride] |= -(values[i] != values[i])
            codes[i * stride] ^= FIRST_CODE * (values[i] != values[i])
    return 0
