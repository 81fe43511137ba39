# Sum a node's rows by bin.

cdef enum:
    GROUP_SIZE = 4  # features whose narrow histograms share the first-level cache

cdef struct HistogramTask:
    const double* scale
    const Py_ssize_t* starts  # by feature, its first bin in `sums`; or -1
    bint squares_weights
    double* sums
    Py_ssize_t* features  # those that are summed, with the grouped ones first
    Py_ssize_t feature_count
    Py_ssize_t grouped_count


cdef inline void list_features(const RowTable* table, HistogramTask* task) noexcept nogil:
    cdef Py_ssize_t feature
    task.feature_count = task.grouped_count = 0
    for feature in range(table.X.n_columns):
        if task.starts[feature] < 0:
            continue
        task.features[task.feature_count] = feature
        if table.is_narrow and table.dense_indices[feature] >= 0:
            task.features[task.feature_count] = task.features[task.grouped_count]
            task.features[task.grouped_count] = feature
            task.grouped_count += 1
        task.feature_count += 1


cdef inline void prefetch_bins(
    const uint8_t* row_bins, Py_ssize_t stride, Py_ssize_t row
) noexcept nogil:
    prefetch(row_bins + row * stride)
    prefetch(row_bins + row * stride + stride - 1)


cdef inline void add_group(
    const RowTable* table, const HistogramTask* task, Py_ssize_t first, int size,
    const int32_t* rows, Py_ssize_t count, const double* terms,
) noexcept nogil:
    """`size` is a constant, so that the inner loops are unrolled."""
    cdef Py_ssize_t[GROUP_SIZE] columns
    cdef double* histograms[GROUP_SIZE]
    cdef double* entries[GROUP_SIZE]
    cdef double[NARROW_WIDTH] row_terms
    cdef Py_ssize_t i, j, stride = table.dense_count
    cdef const uint8_t* row_bins = table.row_bins
    cdef const uint8_t* next_bins = row_bins + rows[0] * stride
    cdef const uint8_t* bins
    for j in range(size):
        columns[j] = table.dense_indices[task.features[first + j]]
        histograms[j] = task.sums + task.starts[task.features[first + j]] * NARROW_WIDTH
    for i in range(count):
        if first == 0:
            prefetch_bins(row_bins, stride, rows[i + PREFETCH_DISTANCE])
        bins, next_bins = next_bins, row_bins + rows[i + 1] * stride
        for j in range(NARROW_WIDTH // LANES):
            (<Vec*>row_terms)[j] = (<const Vec*>(terms + NARROW_WIDTH * i))[j]
        for j in range(size):
            entries[j] = histograms[j] + NARROW_WIDTH * <Py_ssize_t>bins[columns[j]]
        for j in range(size):
            add_narrow_terms(row_terms, entries[j])


cdef void add_groups(
    const RowTable* table, const HistogramTask* task, const int32_t* rows, Py_ssize_t count,
    const double* terms,
) noexcept nogil:
    cdef Py_ssize_t first = 0
    while first + GROUP_SIZE <= task.grouped_count:
        add_group(table, task, first, GROUP_SIZE, rows, count, terms)
        first += GROUP_SIZE
    if task.grouped_count - first == 3:
        add_group(table, task, first, 3, rows, count, terms)
    elif task.grouped_count - first == 2:
        add_group(table, task, first, 2, rows, count, terms)
    elif task.grouped_count - first == 1:
        add_group(table, task, first, 1, rows, count, terms)


cdef void add_span(
    const RowTable* table, Span span, const HistogramTask* task, double* terms
) noexcept nogil:
    cdef int32_t[CHUNK_ROWS] bins
    cdef Py_ssize_t i, j, count
    cdef const int32_t* rows
    cdef double* histogram
    cdef Fields fields
    for i in range(span.start, min(span.start + PREFETCH_DISTANCE, span.stop)):
        prefetch_bins(table.row_bins, table.dense_count, table.rows[i])
    while span.start < span.stop:
        count = min(span.stop - span.start, <Py_ssize_t>CHUNK_ROWS)
        rows, fields = table.rows + span.start, skip_rows(table.fields, span.start)
        write_terms(table, fields, count, task.scale, task.squares_weights, terms)
        add_groups(table, task, rows, count, terms)
        for j in range(task.grouped_count, task.feature_count):
            histogram = task.sums + task.starts[task.features[j]] * table.width
            gather_bins(table, task.features[j], rows, count, bins)
            for i in range(count):
                add_terms(table, fields, terms, i, histogram + bins[i] * table.width)
        span.start += count
