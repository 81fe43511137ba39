# Sum the rows inside some bins of a node, by equal parts of ranges of values; or list them.

cdef struct RangeRequest:
    double node_index
    double feature
    double bin
    double low
    double high
    double part_count  # 0 to list the rows
    double first_part

# The ranges of one node and feature, by bin, and the memory for all.
cdef struct RangeTask:
    const double* scale
    Py_ssize_t feature
    uint8_t[256] has_ranges
    int32_t[256] first_ranges
    int32_t[256] range_counts
    const RangeRequest* ranges
    Fields fields
    double* terms
    double* sums
    double* minima
    double* listed
    Py_ssize_t listed_count
    Py_ssize_t max_listed_count


cdef inline void index_ranges(RangeTask* task, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef Py_ssize_t i, bin
    memset(task.has_ranges, 0, 256)
    for i in range(start, stop):
        bin = <Py_ssize_t>task.ranges[i].bin
        if not task.has_ranges[bin]:
            task.has_ranges[bin], task.first_ranges[bin] = True, i
        task.range_counts[bin] = i + 1 - task.first_ranges[bin]


cdef inline const RangeRequest* find_range(
    const RangeTask* task, Py_ssize_t bin, double value
) noexcept nogil:
    cdef const RangeRequest* ranges = task.ranges + task.first_ranges[bin]
    cdef Py_ssize_t half, count = task.range_counts[bin]
    while count > 1:
        half = count // 2
        ranges += half * (ranges[half].low <= value)
        count -= half
    return ranges


cdef inline Py_ssize_t find_part(const RangeRequest* request, double value) noexcept nogil:
    """Never decreases as `value` increases, and separates the two ends of the range."""
    cdef double factor = 1 if request.high - request.low < INFINITY else 0.5
    cdef double low = request.low * factor
    cdef double fraction = (value * factor - low) / (request.high * factor - low)
    if not fraction > 0:
        return 0
    return <Py_ssize_t>min(fraction * request.part_count, request.part_count - 1)


cdef inline void list_row(
    const RowTable* table, RangeTask* task, Py_ssize_t index, Py_ssize_t range_index, double value
) noexcept nogil:
    cdef double* out = task.listed + task.listed_count * (2 + table.width)
    if task.listed_count < task.max_listed_count:  # false only if a recomputed shard has changed
        out[0], out[1] = range_index, value
        add_terms(table, task.fields, task.terms, index, out + 2)
        task.listed_count += 1


cdef void add_chunk_to_ranges(
    const RowTable* table, RangeTask* task, int32_t* indices, Py_ssize_t count
) noexcept nogil:
    """`indices` select the rows of the table whose bins have ranges."""
    cdef const uint8_t* all_bins = get_column_bins(table, task.feature)
    cdef double[CHUNK_ROWS] values
    cdef uint8_t[CHUNK_ROWS] bins
    cdef Py_ssize_t[CHUNK_ROWS] parts  # for a listed row, -1 minus its range's index
    cdef const RangeRequest* found
    cdef Py_ssize_t i, part, row, kept_count = 0
    for i in range(count):
        row = table.rows[indices[i]]
        values[i], bins[i] = get_value(&table.X, row, task.feature), all_bins[row]
    for i in range(count):
        found = find_range(task, bins[i], values[i])
        if found.low <= values[i] <= found.high:
            part = task.ranges - found - 1
            if found.part_count:
                part = <Py_ssize_t>found.first_part + find_part(found, values[i])
            parts[kept_count], values[kept_count], indices[kept_count] = part, values[i], indices[i]
            kept_count += 1
    gather_fields(table.fields, table.field_count, indices, kept_count, task.fields)
    write_terms(table, task.fields, kept_count, task.scale, False, task.terms)
    for i in range(kept_count):
        part = parts[i]
        if part < 0:
            list_row(table, task, i, -1 - part, values[i])
            continue
        task.minima[2 * part] = min(task.minima[2 * part], values[i])
        task.minima[2 * part + 1] = min(task.minima[2 * part + 1], -values[i])
        add_terms(table, task.fields, task.terms, i, task.sums + part * table.width)


cdef void add_span_to_ranges(const RowTable* table, Span span, RangeTask* task) noexcept nogil:
    cdef const uint8_t* bins = get_column_bins(table, task.feature)
    cdef int32_t[CHUNK_ROWS] indices
    cdef uint8_t[MASK_ROWS] flags
    cdef Py_ssize_t index, count, selected_count = 0
    cdef uint64_t mask
    while span.start < span.stop:
        count = min(span.stop - span.start, <Py_ssize_t>MASK_ROWS)
        mask = look_up_flags(task.has_ranges, bins, table.rows + span.start, count, flags)
        while mask:
            index, mask = span.start + count_trailing_zeros(mask), mask & (mask - 1)
            prefetch(get_value_address(&table.X, table.rows[index], task.feature))
            prefetch(get_field(table.fields, 0) + index)
            prefetch(get_field(table.fields, table.field_count - 1) + index)
            indices[selected_count], selected_count = index, selected_count + 1
        span.start += count
        if selected_count > CHUNK_ROWS - MASK_ROWS or span.start == span.stop:
            add_chunk_to_ranges(table, task, indices, selected_count)
            selected_count = 0
