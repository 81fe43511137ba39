# Sort rows by a feature, and score every threshold between them from cumulative sums.

cdef int sort_rows(
    const NodeStatistics* node, const NodeRows* rows, const Feature* feature, SortEntry* entries,
    Py_ssize_t count, Workspace* workspace,
) except -1 nogil:
    """Sort entries that index rows with a value, and mark the boundaries between values."""
    cdef SortEntry* buffer = <SortEntry*>get_buffer(
        workspace, SORT_BUFFER, count * sizeof(SortEntry)
    )
    cdef uint64_t mode = feature.column.mode_code - FIRST_CODE
    cdef Py_ssize_t i, start = 0
    cdef bint is_in_run = False, is_last
    for i in range(count):
        entries[i].key = feature.codes[entries[i].index * <Py_ssize_t>LANES] - FIRST_CODE
    sort_entries(entries, buffer, count)
    mark_boundaries(entries, count)
    if feature.column.values == NULL:
        # Order each run of one code by value. All are read first, so that cache misses overlap.
        for i in range(count):
            is_last = entries[i].is_boundary
            if (is_in_run | (not is_last)) & (entries[i].key != mode):
                entries[i].key = encode_sort_key(
                    get_feature_value(node, rows, entries[i].index, feature.index)
                )
            is_in_run = not is_last
        for i in range(count):
            if entries[i].is_boundary:
                if i > start and entries[i].key != mode:
                    sort_entries(entries + start, buffer, i + 1 - start)
                    mark_boundaries(entries + start, i + 1 - start)
                start = i + 1
    return count_work(workspace, count * (16 + node.width))


cdef inline void mark_boundaries(SortEntry* entries, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        entries[i].is_boundary = i + 1 == count or entries[i].key != entries[i + 1].key


cdef int list_candidates(SortedScan* scan, Workspace* workspace) except -1 nogil:
    cdef Py_ssize_t i, count = 0, capacity = scan.n_present + LANES
    scan.gains = <double*>get_buffer(workspace, CANDIDATE_GAINS, capacity * 20)
    scan.missing_left_gains = scan.gains + capacity if scan.has_missing else NULL
    scan.boundaries = <int32_t*>(scan.gains + 2 * capacity)
    for i in range(scan.n_present):
        scan.boundaries[count] = i
        count += scan.entries[i].is_boundary
    scan.n_candidates = count
    return 0


cdef void score_sorted_sums(
    const NodeStatistics* node, const NodeRows* rows, const BlockState* state, int lane,
    SortedScan* scan, Workspace* workspace,
) noexcept nogil:
    """Unless `state` is NULL, rows that are not in the scan are taken from its histogram.

    `workspace.base` contains the sums of the missing values.
    """
    if node.is_scalar_quadratic:
        accumulate_sorted_sums(node, rows, state, lane, scan, workspace, True)
    else:
        accumulate_sorted_sums(node, rows, state, lane, scan, workspace, False)


cdef inline void accumulate_sorted_sums(
    const NodeStatistics* node, const NodeRows* rows, const BlockState* state, int lane,
    SortedScan* scan, Workspace* workspace, bint is_scalar,
) noexcept nogil:
    cdef double[SCALAR_WIDTH] registers
    cdef double* sums = &registers[0] if is_scalar else workspace.sums
    cdef double sign = scan.monotonic_sign
    cdef Py_ssize_t i, row, bin, next_bin = 0, n_scored = 0
    cdef int k, count = 0
    for k in range(SCALAR_WIDTH if is_scalar else node.width):
        sums[k] = 0
    for i in range(scan.boundaries[scan.n_candidates - 1] + 1):
        row = scan.entries[i].index
        if state != NULL and state.block.bins[row * LANES + lane] >= next_bin:
            bin = state.block.bins[row * LANES + lane]
            add_bins(node, state, lane, next_bin, bin, sums, is_scalar)
            next_bin = bin + 1
        add_row(node, rows, row, sums, is_scalar)
        if is_scalar or scan.entries[i].is_boundary:
            store_candidate(node, workspace.batch, count, sums, is_scalar)
        count += scan.entries[i].is_boundary
        if count == BATCH_SIZE or n_scored + count == scan.n_candidates:
            score_batch(node, workspace, count, workspace.zeros, sign, scan.gains + n_scored)
            if scan.has_missing:
                score_batch(
                    node, workspace, count, workspace.base, sign, scan.missing_left_gains + n_scored
                )
            n_scored += count
            count = 0


cdef void select_best_candidate(
    const NodeStatistics* node, const NodeRows* rows, const Feature* feature,
    const SortedScan* scan, const int16_t* bins, SplitSelector* selector,
) noexcept nogil:
    """`bins` are the feature's, LANES apart, or NULL."""
    cdef double max_gain = find_max_gain(scan.gains, scan.n_candidates)
    if scan.has_missing:
        max_gain = max(max_gain, find_max_gain(scan.missing_left_gains, scan.n_candidates))
    cdef double threshold = get_tie_threshold(selector, max_gain)
    if max_gain < threshold:
        return
    cdef Side side = UNDECIDED
    cdef Py_ssize_t index = find_first_candidate(
        scan.gains, scan.missing_left_gains, 1, threshold, &side
    )
    cdef double gain = (scan.missing_left_gains if side == LEFT else scan.gains)[index]
    cdef Py_ssize_t low = scan.entries[scan.boundaries[index]].index * <Py_ssize_t>LANES
    cdef Py_ssize_t high = scan.entries[scan.boundaries[index] + 1].index * <Py_ssize_t>LANES
    cdef int bin = bins[low] if bins != NULL else 0
    if not update_best_split(selector, feature.order, feature.index, bin, max_gain, gain):
        return
    cdef SplitInfo* best = &selector.best
    best.kind, best.missing_side = BY_CODE, side
    best.low_code, best.high_code = feature.codes[low], feature.codes[high]
    if best.low_code == best.high_code:
        best.threshold = compute_threshold(node, rows, feature, scan, index)


cdef inline double compute_threshold(
    const NodeStatistics* node, const NodeRows* rows, const Feature* feature,
    const SortedScan* scan, Py_ssize_t candidate,
) noexcept nogil:
    cdef const SortEntry* low = scan.entries + scan.boundaries[candidate]
    if scan.boundaries[candidate] + 1 == scan.n_present:
        return INFINITY
    return compute_midpoint(
        get_feature_value(node, rows, low[0].index, feature.index),
        get_feature_value(node, rows, low[1].index, feature.index),
    )


cdef int sort_node(
    const NodeStatistics* node, const NodeRows* rows, const Feature* feature, SortedScan* scan,
    Workspace* workspace,
) except -1 nogil:
    """Sort all of the node's rows by a feature, and list the candidates."""
    cdef Py_ssize_t i, n = rows.count, n_present = 0, n_missing = 0
    cdef SortEntry* entries = <SortEntry*>get_buffer(workspace, SORT_ENTRIES, n * sizeof(SortEntry))
    cdef bint is_missing
    for i in range(n):
        is_missing = feature.codes[i * LANES] == MISSING_CODE
        entries[n - 1 - n_missing if is_missing else n_present] = SortEntry(0, i, False)
        n_missing += is_missing
        n_present += not is_missing
    sort_rows(node, rows, feature, entries, n_present, workspace)
    if n_present:
        entries[n_present - 1].is_boundary = n_missing > 0
    scan[0] = SortedScan(
        entries, n_present, n_missing, n_missing > 0, feature.monotonic_sign, 0, NULL, NULL, NULL
    )
    return list_candidates(scan, workspace)


cdef int score_sorted_node(
    const NodeStatistics* node, const NodeRows* rows, SortedScan* scan, double known_gain,
    Workspace* workspace,
) except -1 nogil:
    """Score the candidates that `sort_node` listed. Those below `known_gain` may be left at -1."""
    cdef Py_ssize_t i
    if not scan.n_candidates:
        return 0
    if node.criterion.is_row_based:
        return node.criterion.score_sorted_rows(node, rows, scan, known_gain, workspace)
    if node.uses_class_squares:
        for i in range(1 + scan.has_missing):
            score_class_squares(node, rows, scan, i, workspace.sums)
        return 0
    memset(workspace.base, 0, node.width * sizeof(double))
    for i in range(scan.n_present, rows.count):
        add_row(node, rows, scan.entries[i].index, workspace.base, False)
    score_sorted_sums(node, rows, NULL, 0, scan, workspace)
    return 0


cdef int search_sorted(
    const NodeStatistics* node, const NodeRows* rows, const Feature* feature, double known_gain,
    SplitSelector* selector, Workspace* workspace,
) except -1 nogil:
    """Search a numeric feature without bins."""
    cdef SplitInfo* best = &selector.best
    cdef SortedScan scan
    cdef double threshold = 0
    sort_node(node, rows, feature, &scan, workspace)
    if node.config.has_random_splits and scan.n_candidates:
        threshold = mark_random_boundary(node, rows, feature.index, &scan)
        list_candidates(&scan, workspace)
    score_sorted_node(node, rows, &scan, known_gain, workspace)
    select_best_candidate(node, rows, feature, &scan, NULL, selector)
    if node.config.has_random_splits and best.kind == BY_CODE:
        best.kind = BY_VALUE
        best.threshold = INFINITY if best.high_code == MISSING_CODE else threshold
    return 0


cdef double mark_random_boundary(
    const NodeStatistics* node, const NodeRows* rows, int feature, SortedScan* scan
) noexcept nogil:
    """Draw a threshold, and clear all boundaries but its own and that of the missing values."""
    cdef Py_ssize_t i, last = scan.n_present - 1
    cdef SortEntry* entries = scan.entries
    cdef double threshold = draw_threshold(
        node.seed,
        feature,
        get_feature_value(node, rows, entries[0].index, feature),
        get_feature_value(node, rows, entries[last].index, feature),
    )
    cdef bint was_left = True, is_left
    for i in range(last):
        is_left = get_feature_value(node, rows, entries[i + 1].index, feature) <= threshold
        entries[i].is_boundary = was_left and not is_left
        was_left = is_left
    return threshold
