# Divide a node's rows and their fields between its children, keeping their order.

cdef enum:
    GOES_LEFT = 1
    NEEDS_VALUE = 2

cdef struct Split:
    double node
    double feature
    double low_bin  # rows of earlier bins go left
    double high_bin  # rows of later bins go right
    double last_left  # decides for the bins between
    double is_missing_left
    double sides_offset  # for a category split; else -1


cdef void select_weighted_rows(
    const double* weights, Py_ssize_t row_count, int32_t* rows
) noexcept nogil:
    cdef Py_ssize_t i, count, start = 0
    cdef uint64_t mask
    while start < row_count:
        count, mask = min(row_count - start, <Py_ssize_t>MASK_ROWS), 0
        for i in range(count):
            mask |= <uint64_t>(weights[start + i] > 0) << i
        divide_rows(NULL, start, count, mask, &rows, NULL)
        start += count


cdef inline uint64_t find_left_categories(
    const RowTable* table, Py_ssize_t feature, const uint8_t* sides, const int32_t* rows,
    Py_ssize_t count,
) noexcept nogil:
    cdef int32_t[MASK_ROWS] bins
    cdef uint64_t mask = 0
    cdef Py_ssize_t i
    gather_bins(table, feature, rows, count, bins)
    for i in range(count):
        mask |= <uint64_t>sides[bins[i]] << i
    return mask


cdef inline uint64_t find_left_values(
    const RowTable* table, const Split* split, const uint8_t* flags, const int32_t* rows,
    Py_ssize_t count, double* minima,
) noexcept nogil:
    cdef Py_ssize_t feature = <Py_ssize_t>split.feature
    cdef uint8_t[MASK_ROWS] found
    cdef uint64_t mask = look_up_flags(flags, get_column_bins(table, feature), rows, count, found)
    cdef uint64_t is_left, undecided = extract_mask(found, 1)
    cdef double value
    cdef int i
    while undecided:
        i, undecided = count_trailing_zeros(undecided), undecided & (undecided - 1)
        value = get_value(&table.X, rows[i], feature)
        is_left = value <= split.last_left
        minima[0] = min(minima[0], -value if is_left else INFINITY)
        minima[1] = min(minima[1], INFINITY if is_left else value)
        mask |= is_left << i
    return mask


cdef inline void move_rows(
    const RowTable* table, Py_ssize_t start, const int32_t* indices, Py_ssize_t count,
    int32_t* rows, Fields fields,
) noexcept nogil:
    cdef const int32_t* source = table.rows + start
    cdef Py_ssize_t i
    for i in range(count):
        rows[i] = source[indices[i]]
    gather_fields(skip_rows(table.fields, start), table.field_count, indices, count, fields)


cdef Py_ssize_t partition_span(
    const RowTable* table, Span span, const Split* split, const uint8_t* sides, double* buffer,
    double* minima,
) noexcept nogil:
    """Return where the right child starts."""
    cdef Py_ssize_t i, count, feature = <Py_ssize_t>split.feature
    cdef Py_ssize_t start = span.start, middle = span.start, right_count = 0
    cdef Fields right = Fields(buffer, span.stop - span.start)
    cdef int32_t* right_rows = <int32_t*>get_field(right, table.field_count)
    cdef int32_t[2][CHUNK_ROWS + CODE_ROWS] indices
    cdef int32_t* left_end
    cdef int32_t* right_end
    cdef uint8_t[256] flags
    cdef uint64_t mask
    if split.sides_offset < 0:
        memset(flags, 0, 256)
        memset(flags, NEEDS_VALUE, <size_t>min(split.high_bin + 1, 256))
        memset(flags, GOES_LEFT, <size_t>split.low_bin)
        flags[get_missing_bin(table, feature)] = <uint8_t>split.is_missing_left
    while start < span.stop:
        i, left_end, right_end = start, &indices[0][0], &indices[1][0]
        while i < min(span.stop, start + CHUNK_ROWS):
            count = min(span.stop - i, <Py_ssize_t>MASK_ROWS)
            if split.sides_offset < 0:
                mask = find_left_values(table, split, flags, table.rows + i, count, minima)
            else:
                mask = find_left_categories(
                    table, feature, sides + <Py_ssize_t>split.sides_offset, table.rows + i, count
                )
            divide_rows(NULL, i - start, count, mask, &left_end, &right_end)
            i += count
        count = right_end - &indices[1][0]
        move_rows(
            table, start, indices[1], count, right_rows + right_count, skip_rows(right, right_count)
        )
        right_count, count = right_count + count, left_end - &indices[0][0]
        move_rows(
            table, start, indices[0], count, table.rows + middle, skip_rows(table.fields, middle)
        )
        start, middle = i, middle + count
    memcpy(table.rows + middle, right_rows, 4 * right_count)
    for i in range(table.field_count):
        memcpy(get_field(table.fields, i) + middle, get_field(right, i), 8 * right_count)
    return middle
