# What all stages read. Vectors have at most NARROW_WIDTH lanes.

cdef enum:
    CHUNK_ROWS = 256
    MASK_ROWS = 64
    PREFETCH_DISTANCE = 48
    NARROW_WIDTH = 4  # of the sums for one regression output, or for two classes

# A column for each output's targets or class codes, then one for the weights if there are any.
cdef struct Fields:
    double* data
    Py_ssize_t stride

# Indices of `RowTable.rows`.
cdef struct Span:
    Py_ssize_t start
    Py_ssize_t stop

cdef struct RowTable:
    int32_t* rows  # increasing in each leaf, and followed by PREFETCH_DISTANCE valid rows
    Fields fields  # in the order of `rows`, so that they are read sequentially at any depth
    Matrix X
    const uint8_t* row_bins
    const uint8_t* column_bins
    const int32_t* offsets
    const Py_ssize_t* dense_indices  # by feature; -1 for one of many categories
    Py_ssize_t dense_count
    Py_ssize_t output_count
    Py_ssize_t class_count
    Py_ssize_t field_count
    Py_ssize_t width  # of a sum
    Py_ssize_t term_count  # of a row
    bint is_weighted
    bint is_logarithmic
    bint is_narrow


cdef inline double* get_field(Fields fields, Py_ssize_t index) noexcept nogil:
    return fields.data + index * fields.stride


cdef inline Fields skip_rows(Fields fields, Py_ssize_t count) noexcept nogil:
    return Fields(fields.data + count, fields.stride)


cdef inline void gather_fields(
    Fields source, Py_ssize_t field_count, const int32_t* indices, Py_ssize_t count, Fields target
) noexcept nogil:
    cdef const double* values
    cdef double* out
    cdef Py_ssize_t i, field
    for field in range(field_count):
        values, out = get_field(source, field), get_field(target, field)
        for i in range(count):
            out[i] = values[indices[i]]


cdef inline const uint8_t* get_column_bins(
    const RowTable* table, Py_ssize_t feature
) noexcept nogil:
    return table.column_bins + table.dense_indices[feature] * table.X.n_rows


cdef inline Py_ssize_t get_missing_bin(const RowTable* table, Py_ssize_t feature) noexcept nogil:
    return table.offsets[feature + 1] - table.offsets[feature] - 1


cdef inline void gather_bins(
    const RowTable* table, Py_ssize_t feature, const int32_t* rows, Py_ssize_t count, int32_t* out
) noexcept nogil:
    """For any feature. One of many categories has no bytes, so its values are read."""
    cdef Py_ssize_t i
    cdef double value
    if table.dense_indices[feature] >= 0:
        for i in range(count):
            out[i] = get_column_bins(table, feature)[rows[i]]
        return
    for i in range(count):
        value = get_value(&table.X, rows[i], feature)
        out[i] = <int32_t>value if value == value else get_missing_bin(table, feature)


cdef inline uint64_t look_up_flags(
    const uint8_t* flags, const uint8_t* bins, const int32_t* rows, Py_ssize_t count, uint8_t* out
) noexcept nogil:
    """Write the flags of the bins of up to MASK_ROWS rows. Return the mask of their bit 0."""
    cdef Py_ssize_t i
    memset(out, 0, MASK_ROWS)
    for i in range(count):
        prefetch(bins + rows[i + PREFETCH_DISTANCE])
        out[i] = flags[bins[rows[i]]]
    return extract_mask(out, 0)


cdef inline uint64_t extract_mask(const uint8_t* flags, int bit) noexcept nogil:
    """Return one bit of each of MASK_ROWS flags. The product collects those of 8 bytes."""
    cdef uint64_t word, mask = 0
    cdef int i
    for i in range(MASK_ROWS // 8):
        word = read_word(flags + 8 * i) >> bit & 0x0101010101010101ULL
        mask |= word * 0x0102040810204080ULL >> 56 << 8 * i
    return mask
