# Score every threshold of a sparse feature, and split a node by one. A SortedScan's keys are value
# ids here. For an additive criterion, one item stands for all rows that have no entry.

cdef extern from * nogil:
    """
    #ifdef _MSC_VER
    #include <intrin.h>
    static __inline int find_lowest_bit(unsigned long long bits) {
        unsigned long index;
        _BitScanForward64(&index, bits);
        return index;
    }
    #else
    #define find_lowest_bit __builtin_ctzll
    #endif
    """
    int find_lowest_bit(uint64_t bits)

cdef enum:
    ZERO_ROWS = -1  # the index of that item


cdef inline SparseFeature create_sparse_feature(
    const NodeStatistics* node, int column, int order, const SparseEntry* entries, Py_ssize_t count
) noexcept nogil:
    cdef const SearchConfig* config = node.config
    cdef const SparseColumn* columns = config.data.sparse.columns + column
    cdef SparseFeature sparse
    sparse.feature.order, sparse.feature.index, sparse.feature.monotonic_sign = order, column, 0
    if config.monotonic_signs != NULL:
        sparse.feature.monotonic_sign = config.monotonic_signs[column] * node.monotonic_sign
    sparse.entries, sparse.count, sparse.n_negative, sparse.n_present = entries, count, 0, count
    while sparse.n_negative < count and entries[sparse.n_negative].value_id < columns.zero_id:
        sparse.n_negative += 1
    while sparse.n_present and entries[sparse.n_present - 1].value_id + 1 == columns[1].first_id:
        sparse.n_present -= 1
    return sparse


cdef int list_sparse_candidates(
    const NodeStatistics* node, const SparseFeature* sparse, SortedScan* scan, Workspace* workspace
) except -1 nogil:
    cdef Py_ssize_t i, n_zeros = node.n_rows - sparse.count
    cdef Py_ssize_t n_zero_items = n_zeros if node.criterion.is_row_based else min(n_zeros, 1)
    cdef SortEntry* items = <SortEntry*>get_buffer(
        workspace, SORT_ENTRIES, (sparse.count + n_zero_items + 1) * sizeof(SortEntry)
    )
    cdef SortEntry* zero_items = items + sparse.n_negative
    cdef int32_t zero_id = node.config.data.sparse.columns[sparse.feature.index].zero_id
    cdef int32_t* has_entry = workspace.row_buffer
    if node.criterion.is_row_based:
        memset(has_entry, 0, node.n_rows * sizeof(int32_t))
        for i in range(sparse.count):
            has_entry[sparse.entries[i].row] = True
        for i in range(node.n_rows):
            zero_items[0] = SortEntry(zero_id, i, False)
            zero_items += not has_entry[i]
    else:
        zero_items[0] = SortEntry(zero_id, ZERO_ROWS, False)
    for i in range(sparse.count):
        items[i + n_zero_items * (i >= sparse.n_negative)] = SortEntry(
            sparse.entries[i].value_id, sparse.entries[i].row, False
        )
    scan.entries, scan.monotonic_sign = items, sparse.feature.monotonic_sign
    scan.n_present = sparse.n_present + n_zero_items
    scan.n_missing = sparse.count - sparse.n_present
    scan.has_missing = scan.n_missing > 0
    if scan.n_present:
        mark_boundaries(items, scan.n_present)
        items[scan.n_present - 1].is_boundary = scan.has_missing
        if node.config.has_random_splits:
            keep_random_boundary(node, sparse.feature.index, scan)
    return list_candidates(scan, workspace)


cdef inline double get_item_value(
    const NodeStatistics* node, const SortedScan* scan, Py_ssize_t item
) noexcept nogil:
    return node.config.data.sparse.values[scan.entries[item].key]


cdef inline double draw_sparse_threshold(
    const NodeStatistics* node, int column, const SortedScan* scan
) noexcept nogil:
    cdef double high = get_item_value(node, scan, scan.n_present - 1)
    return draw_threshold(node.seed, column, get_item_value(node, scan, 0), high)


cdef void keep_random_boundary(
    const NodeStatistics* node, int column, SortedScan* scan
) noexcept nogil:
    """Clear all boundaries but that of the drawn threshold and that of the missing values."""
    cdef double threshold = draw_sparse_threshold(node, column, scan)
    cdef Py_ssize_t i
    for i in range(scan.n_present - 1):
        scan.entries[i].is_boundary = (
            get_item_value(node, scan, i) <= threshold < get_item_value(node, scan, i + 1)
        )


cdef inline void accumulate_sparse_sums(
    const NodeStatistics* node, const NodeRows* rows, const SparseFeature* sparse,
    SortedScan* scan, Workspace* workspace, bint is_scalar,
) noexcept nogil:
    """The zero rows' sums are the node's less the entries', which is exact in fixed point."""
    cdef double[SCALAR_WIDTH] registers
    cdef double* sums = &registers[0] if is_scalar else workspace.sums
    cdef double* missing_sums = workspace.base
    cdef double sign = scan.monotonic_sign
    cdef Py_ssize_t i, j, n_scored = 0
    cdef int k, count = 0, width = SCALAR_WIDTH if is_scalar else node.width
    for k in range(width):
        sums[k] = missing_sums[k] = 0
    for i in range(sparse.n_present, sparse.count):
        add_row(node, rows, sparse.entries[i].row, missing_sums, is_scalar)
    for i in range(scan.boundaries[scan.n_candidates - 1] + 1):
        if scan.entries[i].index == ZERO_ROWS:
            for k in range(width):
                sums[k] = missing_sums[k]
            for j in range(sparse.n_negative, sparse.n_present):
                add_row(node, rows, sparse.entries[j].row, sums, is_scalar)
            for k in range(width):
                sums[k] = node.totals[k] - sums[k]
        else:
            add_row(node, rows, scan.entries[i].index, sums, is_scalar)
        if is_scalar or scan.entries[i].is_boundary:
            store_candidate(node, workspace.batch, count, sums, is_scalar)
        count += scan.entries[i].is_boundary
        if count == BATCH_SIZE or n_scored + count == scan.n_candidates:
            score_batch(node, workspace, count, workspace.zeros, sign, scan.gains + n_scored)
            if scan.has_missing:
                score_batch(
                    node, workspace, count, missing_sums, sign, scan.missing_left_gains + n_scored
                )
            n_scored += count
            count = 0


cdef int score_sparse_feature(
    const NodeStatistics* node, const NodeRows* rows, const SparseFeature* sparse,
    SortedScan* scan, Workspace* workspace,
) except -1 nogil:
    list_sparse_candidates(node, sparse, scan, workspace)
    if not scan.n_candidates:
        return 0
    if node.criterion.is_row_based:
        return node.criterion.score_sorted_rows(node, rows, scan, -INFINITY, workspace)
    if node.is_scalar_quadratic:
        accumulate_sparse_sums(node, rows, sparse, scan, workspace, True)
    else:
        accumulate_sparse_sums(node, rows, sparse, scan, workspace, False)
    return count_work(workspace, sparse.count * node.width)


cdef inline void set_sparse_split(
    const NodeStatistics* node, const SortedScan* scan, Py_ssize_t candidate, Side missing_side,
    SplitInfo* split,
) noexcept nogil:
    """The codes are value ids. A midpoint is left BY_CODE, since to read values is slow."""
    cdef Py_ssize_t item = scan.boundaries[candidate]
    split.kind, split.missing_side, split.threshold = BY_VALUE, missing_side, INFINITY
    split.low_code, split.high_code = scan.entries[item].key, scan.entries[item + 1].key
    if item + 1 == scan.n_present:
        return
    if node.config.has_random_splits:
        split.threshold = draw_sparse_threshold(node, split.feature_index, scan)
    else:
        split.kind = BY_CODE


cdef int search_sparse_feature(
    const NodeStatistics* node, const NodeRows* rows, const SparseFeature* sparse,
    SplitSelector* selector, Workspace* workspace,
) except -1 nogil:
    cdef SortedScan scan
    score_sparse_feature(node, rows, sparse, &scan, workspace)
    cdef double max_gain = find_max_gain(scan.gains, scan.n_candidates)
    if scan.has_missing:
        max_gain = max(max_gain, find_max_gain(scan.missing_left_gains, scan.n_candidates))
    cdef double threshold = get_tie_threshold(selector, max_gain)
    if max_gain < threshold:
        return 0
    cdef Side side = UNDECIDED
    cdef Py_ssize_t index = find_first_candidate(
        scan.gains, scan.missing_left_gains, 1, threshold, &side
    )
    cdef double gain = (scan.missing_left_gains if side == LEFT else scan.gains)[index]
    if update_best_split(selector, sparse.feature.order, sparse.feature.index, 0, max_gain, gain):
        set_sparse_split(node, &scan, index, side, &selector.best)
    return 0


cdef void partition_sparse_rows(
    const NodeStatistics* node, const SparseEntry* entries, Py_ssize_t count,
    const SplitInfo* split, NodeTask* task, Workspace* workspace,
) noexcept nogil:
    """Move the rows that do not go with the zeros, and shift the runs of rows between them."""
    cdef const SparseColumn* columns = node.config.data.sparse.columns + split.feature_index
    cdef int32_t left_missing_id = columns[1].first_id - 1 if split.missing_side == LEFT else -1
    cdef bint goes_left, is_zero_left = columns.zero_id <= split.low_code
    cdef uint64_t* is_moved = <uint64_t*>workspace.row_buffer
    cdef int32_t* moved = workspace.boundary_buffer
    cdef int32_t* rows = task.rows
    cdef Py_ssize_t i, word, start = 0, n_moved = 0, n = node.n_rows
    cdef int32_t row, value_id
    cdef uint64_t bits
    memset(is_moved, 0, (n // 64 + 1) * sizeof(uint64_t))
    for i in range(count):
        row, value_id = entries[i].row, entries[i].value_id
        goes_left = (value_id <= split.low_code) | (value_id == left_missing_id)
        is_moved[row >> 6] |= <uint64_t>(goes_left ^ is_zero_left) << (row & 63)
    for word in range(n // 64 + 1):
        bits = is_moved[word]
        while bits:
            i = 64 * word + find_lowest_bit(bits)
            moved[n_moved] = rows[i]
            memmove(rows + start - n_moved, rows + start, (i - start) * sizeof(int32_t))
            start, n_moved, bits = i + 1, n_moved + 1, bits & (bits - 1)
    memmove(rows + start - n_moved, rows + start, (n - start) * sizeof(int32_t))
    task.n_left = n - n_moved if is_zero_left else n_moved
    if not is_zero_left:
        memmove(rows + n_moved, rows, (n - n_moved) * sizeof(int32_t))
    memcpy(rows + task.n_left * is_zero_left, moved, n_moved * sizeof(int32_t))
    task.node.feature, task.node.missing_side = split.feature_index, split.missing_side
    task.node.categories, task.node.threshold = NULL, split.threshold
