"""Loops over the values of a table that NumPy cannot do in one pass."""

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.object cimport PyObject
from libc.math cimport NAN, fabs, isinf, isnan
from libc.stdint cimport int32_t, uint32_t, uintptr_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset

from treecore._common.matrix cimport Matrix, get_value, get_value_address
from treecore._common.range_check cimport matrix_has_magnitude
from treecore._common.simd cimport LANES, Vec, keep_ge, reduce_max, reduce_sum, splat, vmax

cdef enum:
    RECENT_OBJECTS = 1024
    BLOCK_ROWS = 512


cdef Matrix view_buffer(const Py_buffer* view) except *:
    # A plain buffer: choosing among fused memoryviews takes longer than a pass over 5,000 values.
    cdef Matrix X
    if view.ndim not in (1, 2) or view.itemsize not in (4, 8):
        raise TypeError("The values must be float32 or float64, in one or two dimensions.")
    X = Matrix(<char*>view.buf, view.shape[0], 1, view.strides[0], 0, view.itemsize == 4)
    if view.ndim == 2:
        X.n_columns, X.column_stride = view.shape[1], view.strides[1]
    return X


def has_magnitude_at_least(values, double magnitude):
    """Whether a float array (1-D or 2-D) contains an absolute value of `magnitude` or more."""
    cdef Py_buffer view
    cdef Matrix X
    cdef bint has_magnitude
    PyObject_GetBuffer(values, &view, PyBUF_STRIDES)
    try:
        X = view_buffer(&view)
        with nogil:
            has_magnitude = matrix_has_magnitude(&X, magnitude)
    finally:
        PyBuffer_Release(&view)
    return has_magnitude


cdef inline void accumulate_block(
    const Vec* values, double* total, double* magnitude
) noexcept nogil:
    """For a contiguous column, as a dataframe has."""
    cdef Vec[2] totals = [splat(0), splat(0)], maxima = [splat(0), splat(0)]
    cdef Vec value
    cdef Py_ssize_t i, k
    for i in range(BLOCK_ROWS // LANES // 2):
        for k in range(2):
            value = values[2 * i + k]
            totals[k] += keep_ge(value, value, value)
            maxima[k] = vmax(vmax(value, -value), maxima[k])
    total[0] += reduce_sum(totals[0] + totals[1])
    magnitude[0] = max(magnitude[0], reduce_max(vmax(maxima[0], maxima[1])))


cdef void accumulate_columns(const Matrix* X, double* sums, double* magnitudes) noexcept nogil:
    """Add each column's values to `sums`, and their largest magnitude to `magnitudes`."""
    cdef Py_ssize_t start = 0, first, stop, i, j
    cdef double value, total, magnitude
    while start < X.n_rows:  # blocks keep a row-major matrix in the cache
        stop = min(start + BLOCK_ROWS, X.n_rows)
        for j in range(X.n_columns):
            total, magnitude = 0, magnitudes[j]
            first = start
            if not X.is_float32 and X.row_stride == sizeof(double) and stop - start == BLOCK_ROWS:
                accumulate_block(<const Vec*>get_value_address(X, start, j), &total, &magnitude)
                first = stop
            for i in range(first, stop):
                value = get_value(X, i, j)
                total += value if value == value else 0
                magnitude = max(magnitude, fabs(value))
            sums[j] += total
            magnitudes[j] = magnitude
        start = stop


def find_summed_columns(values, double tolerance):
    """Return the columns in which the value of largest magnitude is the sum of the others.

    `tolerance` is relative. NaN counts as 0.
    """
    cdef Py_buffer view
    cdef Matrix X
    cdef double* sums = NULL
    cdef double* magnitudes
    cdef Py_ssize_t j
    PyObject_GetBuffer(values, &view, PyBUF_STRIDES)
    try:
        X = view_buffer(&view)
        sums = <double*>calloc(2 * X.n_columns + 1, sizeof(double))
        if sums == NULL:
            raise MemoryError("There is not enough memory for the column sums.")
        magnitudes = sums + X.n_columns
        with nogil:
            accumulate_columns(&X, sums, magnitudes)
        return [
            j for j in range(X.n_columns)
            if fabs(fabs(sums[j]) - 2 * magnitudes[j]) < tolerance * magnitudes[j]
        ]
    finally:
        free(sums)
        PyBuffer_Release(&view)


def lookup_values(const int32_t[::1] codes, const double[::1] table, double[::1] out):
    """Set ``out[i] = table[codes[i]]``, taking the last entry for a code out of range."""
    cdef Py_ssize_t i
    cdef uint32_t last = <uint32_t>(table.shape[0] - 1)
    if codes.shape[0] != out.shape[0] or table.shape[0] == 0:
        raise ValueError("The columns of X must all have the same length.")
    with nogil:
        for i in range(codes.shape[0]):
            out[i] = table[min(<uint32_t>codes[i], last)]


cdef inline bint is_none_or_nan(value):
    return value is None or (isinstance(value, float) and isnan(PyFloat_AS_DOUBLE(value)))


cdef inline bint is_small_integer(value):
    return type(value) is bool or (type(value) is int and -0x40000000 < value < 0x40000000)


def factorize_objects(values, int32_t[::1] codes):
    """Write a code per element, and return the distinct `values` by first occurrence.

    None and NaN get -1. Equal values of different types, such as True and 1, stay apart.
    """
    # Readers share one object among equal values, so its address usually avoids a dict lookup.
    cdef PyObject* recent[RECENT_OBJECTS]
    cdef int32_t recent_codes[RECENT_OBJECTS]
    cdef Py_buffer view
    cdef PyObject* address = NULL
    cdef list distinct = []
    cdef dict codes_by_key = {}
    cdef Py_ssize_t i
    cdef size_t slot
    if values.dtype.kind != "O" or values.shape != (codes.shape[0],):
        raise ValueError("values must be an object array with the shape of codes.")
    memset(recent, 0, sizeof(recent))
    PyObject_GetBuffer(values, &view, PyBUF_STRIDES)
    try:
        for i in range(codes.shape[0]):
            memcpy(&address, <char*>view.buf + i * view.strides[0], sizeof(address))
            slot = (<uintptr_t>address >> 4) % <size_t>RECENT_OBJECTS
            if address == NULL:  # NumPy reads this as None
                codes[i] = -1
                continue
            if recent[slot] != address:
                recent[slot] = address
                recent_codes[slot] = get_object_code(<object>address, codes_by_key, distinct)
            codes[i] = recent_codes[slot]
    finally:
        PyBuffer_Release(&view)
    return distinct


cdef int32_t get_object_code(value, dict codes_by_key, list distinct) except -2:
    if is_none_or_nan(value):
        return -1
    key = value if type(value) is str else (type(value), value)
    code = codes_by_key.get(key)
    if code is None:
        codes_by_key[key] = code = len(distinct)
        distinct.append(value)
    return code


def encode_row(row, tuple codes, encode_other):
    """Encode the common value types of a row here, and others by ``encode_other(index, value)``.

    For each column, `codes` contains None if it is numeric, False if it is not read, or else the
    code of each label.
    """
    cdef list encoded = list(row)
    cdef Py_ssize_t j
    if len(encoded) != len(codes):
        raise ValueError(
            f"The row has {len(encoded)} values, but the model is expecting {len(codes)} features."
        )
    for j in range(len(codes)):
        value, number = encoded[j], None
        if codes[j] is False or is_none_or_nan(value):
            number = NAN
        elif codes[j] is not None:
            if type(value) is str or is_small_integer(value):
                number = (<dict>codes[j]).get(str(value))
        elif isinstance(value, float):
            if not isinf(PyFloat_AS_DOUBLE(value)):
                number = value
        elif is_small_integer(value):
            number = float(value)
        encoded[j] = encode_other(j, value) if number is None else number
    return encoded
