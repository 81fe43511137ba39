# Search the same rows again and again under new weights. They are in order of class, and are binned
# by the first search alone.

cdef inline Py_ssize_t count_entries_below(
    const int32_t* sorted_entries, Py_ssize_t count, Py_ssize_t limit
) noexcept nogil:
    cdef Py_ssize_t middle, low = 0
    while low < count:
        middle = (low + count) // 2
        low, count = (middle + 1, count) if sorted_entries[middle] < limit else (low, middle)
    return low


cdef inline void add_integer_weights(
    const RowStatistics* statistics, const uint16_t* bins, Py_ssize_t count, double inverse_step,
    int mask, int64_t* counters, Py_ssize_t stride,
) noexcept nogil:
    """Rows in one bin wait for each other's sum, half as long for integers as for floats."""
    cdef Py_ssize_t i, lane
    cdef int64_t weight
    cdef int64_t* lane_counters[LANES]
    for lane in range(LANES):
        lane_counters[lane] = <int64_t*>pin_to_register(<double*>(counters + lane * stride))
    for i in range(count):
        weight = <int64_t>(statistics[i].weight * inverse_step)
        for lane in range(LANES):
            if mask >> lane & 1:
                lane_counters[lane][bins[i * LANES + lane]] += weight


cdef int build_class_histogram(
    const NodeStatistics* node, const NodeRows* rows, BlockState* state, Workspace* workspace
) except -1 nogil:
    """As `build_histogram`, but one class at a time."""
    cdef Py_ssize_t stride = (state.plan.n_bins // 8 + 1 | 1) * 8  # an odd number of cache lines
    cdef int64_t* counters = <int64_t*>get_zeroed_buffer(
        workspace, CODE_SUMS, LANES * stride * sizeof(int64_t)
    )
    cdef Py_ssize_t k, bin, lane, count, start = 0
    cdef int mask = state.plan.histogram_mask
    cdef double step = get_step(node.rounding_constant)
    cdef const RowStatistics* statistics = rows.statistics
    cdef const uint16_t* bins
    cdef double* sums
    for k in range(node.n_statistics):
        count = count_entries_below(rows.statistic_indices + start, rows.count - start, k + 1)
        bins = <const uint16_t*>state.block.bins + start * LANES
        if mask == (1 << LANES) - 1:
            add_integer_weights(statistics, bins, count, 1 / step, -1, counters, stride)
        else:
            add_integer_weights(statistics, bins, count, 1 / step, mask, counters, stride)
        start, statistics = start + count, statistics + count
        for bin in range(state.plan.n_bins + 1):
            sums = <double*>(state.histogram.sums + bin * node.n_statistics + k)
            for lane in range(LANES):
                sums[lane] = counters[lane * stride + bin] * step
        for lane in range(LANES):
            memset(counters + lane * stride, 0, (state.plan.n_bins + 1) * sizeof(int64_t))
    return 0


cdef int create_kept_bins(
    const NodeStatistics* node, const NodeRows* rows, const int32_t* features, int first, int count,
    BlockState* states, Workspace* workspace,
) except -1 nogil:
    cdef int b, n_blocks = (count + LANES - 1) // LANES
    cdef size_t index_size = 0
    create_blocks(node, features, first, count, states)
    allocate_block_rows(states, n_blocks, rows.count, workspace, False)
    workspace.buffers[<int>KEPT_BLOCK_ROWS] = workspace.buffers[<int>BLOCK_ROWS]
    workspace.buffers[<int>BLOCK_ROWS] = Buffer(NULL, NULL, 0)
    gather_codes(&node.config.data, rows, states, n_blocks)
    for b in range(n_blocks):
        create_bins(&states[b].block, rows.count, compute_bin_budget(node), &states[b].plan)
        index_size = max(index_size, LANES * get_bin_index_size(rows.count, states[b].plan.n_bins))
    cdef int32_t* indices = <int32_t*>get_buffer(workspace, BIN_INDICES, 4 * n_blocks * index_size)
    for b in range(n_blocks):
        states[b].block.bin_indices = indices + b * index_size
    return 0


cdef BlockState* search_kept_bins(
    const NodeStatistics* node, const NodeRows* rows, const int32_t* features, int first, int count,
    SplitSelector* selector, Workspace* workspace,
) except NULL nogil:
    """Return the blocks of all `count` features."""
    cdef int b, start = 0, n_blocks = (count + LANES - 1) // LANES, group_size
    cdef BlockState* states = <BlockState*>get_buffer(
        workspace, KEPT_BLOCK_STATES, n_blocks * sizeof(BlockState)
    )
    cdef Vec* memory
    if not workspace.buffers[<int>KEPT_BLOCK_ROWS].size:
        create_kept_bins(node, rows, features, first, count, states, workspace)
    while start < n_blocks:
        group_size = min(n_blocks - start, <int>FEATURE_GROUP_SIZE // LANES)
        memory = <Vec*>get_buffer(
            workspace, HISTOGRAMS, group_size * get_block_capacity(node) * sizeof(Vec)
        )
        for b in range(start, start + group_size):
            memory = allocate_block(node, &states[b], memory, workspace.zeros[0])
            build_class_histogram(node, rows, &states[b], workspace)
            scan_block(node, &states[b], selector.max_gain - node.tolerance, workspace)
        search_scanned_group(node, rows, states + start, group_size, selector, workspace)
        start += group_size
    return states
