# Stage 5: sort the rows of the bins whose bound could improve the best split, and score them.

cdef struct RefinementRequest:
    int lane
    int first_bin
    int last_bin
    const double* bounds  # LANES apart
    double max_gain  # a bin is requested if its bound exceeds this,
    double tie_threshold  # or reaches this and the bin is at most last_tie_bin
    int last_tie_bin


cdef inline bint is_requested(const RefinementRequest* request, Py_ssize_t bin) noexcept nogil:
    cdef double bound = request.bounds[bin * LANES]
    return (bound > request.max_gain) | (
        (bound >= request.tie_threshold) & (bin <= request.last_tie_bin)
    )


cdef inline bint create_refinement_request(
    const BlockState* state, int lane, const SplitSelector* selector, RefinementRequest* request
) noexcept nogil:
    """Return whether any bin of the lane is requested."""
    cdef int order = state.block.features[lane].order, n_bins = state.plan.n_bins
    request[0] = RefinementRequest(
        lane, 0, n_bins - 1, <const double*>state.scan.bounds + lane, max(selector.max_gain, -0.5),
        get_tie_threshold(selector, -1), -1,
    )
    if precedes_best(selector, order, 0):
        request.last_tie_bin = selector.best.bin if order == selector.best.feature_order else n_bins
    while not is_requested(request, request.first_bin):
        if request.first_bin == request.last_bin:
            return False
        request.first_bin += 1
    while not is_requested(request, request.last_bin):
        request.last_bin -= 1
    return True


cdef inline Py_ssize_t find_requested_rows(
    const RefinementRequest* request, const int16_t* bins, Py_ssize_t n_rows, int32_t* out
) noexcept nogil:
    """List the rows of the requested bins, and return how many there are."""
    cdef int mask, next_mask, lane = request.lane, first = request.first_bin
    cdef int n_bins = request.last_bin + 1 - first
    cdef int32_t* end = out
    cdef Py_ssize_t i, row, count = 0
    cdef const Codes* vectors = <const Codes*>bins
    cdef Py_ssize_t n_pairs = n_rows // (2 * CODE_ROWS)
    for i in range(n_pairs):
        mask = mask_rows_between(vectors[2 * i], lane, first, n_bins)
        next_mask = mask_rows_between(vectors[2 * i + 1], lane, first, n_bins)
        end = append_rows(end, NULL, 2 * i * CODE_ROWS, mask)
        end = append_rows(end, NULL, (2 * i + 1) * CODE_ROWS, next_mask)
    for i in range(2 * n_pairs * CODE_ROWS, n_rows):
        end[0] = i
        end += <uint32_t>(bins[i * LANES + lane] - first) < <uint32_t>n_bins
    if n_bins <= 2:
        return end - out
    for i in range(end - out):
        out[count] = row = out[i]
        count += is_requested(request, bins[row * LANES + lane])
    return count


cdef inline size_t get_bin_index_size(Py_ssize_t n_rows, int n_bins) noexcept nogil:
    return n_rows + n_bins + 3


cdef Py_ssize_t look_up_requested_rows(
    const RefinementRequest* request, BlockState* state, Py_ssize_t n_rows, int32_t* out
) noexcept nogil:
    """As `find_requested_rows`, for bins that are kept. The first call sorts the rows by bin."""
    cdef Py_ssize_t i, bin, count = 0, lane = request.lane, n_bins = state.plan.n_bins
    cdef const int16_t* bins = state.block.bins + lane
    cdef int32_t* starts = state.block.bin_indices + lane * get_bin_index_size(n_rows, n_bins)
    cdef int32_t* sorted_rows = starts + n_bins + 3
    if not state.block.indexed_mask >> lane & 1:
        state.block.indexed_mask |= 1 << lane
        memset(starts, 0, (n_bins + 3) * sizeof(int32_t))
        for i in range(n_rows):
            starts[bins[i * LANES] + 2] += 1
        for bin in range(n_bins):
            starts[bin + 2] += starts[bin + 1]
        for i in range(n_rows):
            sorted_rows[starts[bins[i * LANES] + 1]] = i
            starts[bins[i * LANES] + 1] += 1
    for bin in range(request.first_bin, request.last_bin + 1):
        if is_requested(request, bin):
            memcpy(out + count, sorted_rows + starts[bin], 4 * (starts[bin + 1] - starts[bin]))
            count += starts[bin + 1] - starts[bin]
    return count


cdef int refine_bins(
    const NodeStatistics* node, const NodeRows* rows, BlockState* state,
    const RefinementRequest* request, SplitSelector* selector, Workspace* workspace,
) except -1 nogil:
    cdef int lane = request.lane
    cdef const Feature* feature = &state.block.features[lane]
    cdef const int16_t* bins = state.block.bins + lane
    cdef int32_t* indices = workspace.row_buffer
    cdef Py_ssize_t i, count
    if state.block.bin_indices != NULL:
        count = look_up_requested_rows(request, state, rows.count, indices)
    else:
        count = find_requested_rows(request, state.block.bins, rows.count, indices)
    if not count:
        return 0
    cdef SortEntry* entries = <SortEntry*>get_buffer(
        workspace, SORT_ENTRIES, count * sizeof(SortEntry)
    )
    for i in range(count):
        entries[i].index = indices[i]
    sort_rows(node, rows, feature, entries, count, workspace)
    # Boundaries between bins are edges, which have been scored.
    for i in range(count):
        entries[i].is_boundary &= i + 1 < count and (
            bins[entries[i].index * <Py_ssize_t>LANES]
            == bins[entries[i + 1].index * <Py_ssize_t>LANES]
        )
    cdef SortedScan scan = SortedScan(
        entries, count, 0, has_missing_bin(node, state, lane), feature.monotonic_sign, 0, NULL,
        NULL, NULL,
    )
    list_candidates(&scan, workspace)
    if not scan.n_candidates:
        return 0
    if scan.has_missing:
        memset(workspace.base, 0, node.width * sizeof(double))
        add_bin(node, state, lane, state.plan.n_bins, workspace.base, False)
    score_sorted_sums(node, rows, state, lane, &scan, workspace)
    select_best_candidate(node, rows, feature, &scan, bins, selector)
    return 0
