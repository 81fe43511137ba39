# Stages 2 and 3 for a node too large for the CPU cache. Its rows are gathered, binned and summed
# in short runs, and all blocks share one buffer, which `ensure_block_rows` fills on demand.

cdef enum:
    MIN_STREAMED_ROWS = 65536
    FEW_CODES = 64  # so few empty bins cost less than finding a range
    RUN_ROWS = 16384  # enough to repay loading a block's histogram into the cache
    RANGE_ROWS = 1024  # read between two tests of a range


cdef inline bint can_stream(const NodeStatistics* node) noexcept nogil:
    return uses_histograms(node) and not node.config.has_random_splits


cdef CodeRange find_streamed_range(
    const NodeStatistics* node, const NodeRows* rows, BlockState* state
) noexcept nogil:
    """Return the columns' whole ranges as soon as the rows are seen to span a quarter of each."""
    cdef CodeRange whole, seen, part
    cdef Py_ssize_t lane, start = 0
    cdef int span
    cdef bint is_wide
    cdef NodeRows run
    for lane in range(LANES):
        span = min(state.block.features[lane].column.n_codes, <int>MAX_CODES) - 1
        whole.lowest[lane], whole.reversed_highest[lane] = FIRST_CODE, -2 - FIRST_CODE - span
        seen.lowest[lane] = seen.reversed_highest[lane] = MISSING_CODE
    while start < rows.count:
        run = slice_rows(rows, start, min(start + RANGE_ROWS, rows.count))
        gather_codes(&node.config.data, &run, state, 1)
        part = find_code_range(&state.block, run.count)
        is_wide = True
        for lane in range(LANES):
            seen.lowest[lane] = min(seen.lowest[lane], part.lowest[lane])
            seen.reversed_highest[lane] = min(
                seen.reversed_highest[lane], part.reversed_highest[lane]
            )
            is_wide &= lane >= state.block.n_lanes or (
                4 * get_span(&seen, lane) + FEW_CODES >= get_span(&whole, lane)
            )
        if is_wide:
            return whole
        start += RANGE_ROWS
    return seen


cdef Vec* plan_streamed_blocks(
    const NodeStatistics* node, const NodeRows* rows, BlockState* states, int n_blocks,
    Vec* memory, const Workspace* workspace,
) noexcept nogil:
    """Take empty histograms from `memory`, and return what is left of it."""
    cdef CodeRange code_range
    cdef int b
    for b in range(n_blocks):
        code_range = find_streamed_range(node, rows, &states[b])
        plan_bins(&states[b].block, &code_range, compute_bin_budget(node), &states[b].plan)
        memory = allocate_block(node, &states[b], memory, workspace.zeros[0])
    return memory


cdef int stream_rows(
    const NodeStatistics* node, const NodeRows* rows, BlockState* states, int n_blocks,
    Workspace* workspace,
) except -1 nogil:
    """Add rows to the histograms of blocks that share a buffer."""
    cdef Py_ssize_t b, start = 0, size = (RUN_ROWS + 6 * CODE_ROWS) * LANES
    cdef int16_t* shared_codes = states.block.codes
    cdef int16_t* run_codes = <int16_t*>get_buffer(workspace, RUN_CODES, 2 * n_blocks * size)
    cdef NodeRows run
    workspace.loaded_block = NULL
    for b in range(n_blocks):
        states[b].block.codes = run_codes + b * size
    while start < rows.count:
        run = slice_rows(rows, start, min(start + RUN_ROWS, rows.count))
        add_rows_to_blocks(node, &run, states, n_blocks)
        start += RUN_ROWS
    for b in range(n_blocks):
        states[b].block.codes = shared_codes
    return 0


cdef Vec* stream_histograms(
    const NodeStatistics* node, const NodeRows* rows, BlockState* states, int n_blocks,
    Vec* memory, double min_useful_gain, Workspace* workspace,
) except NULL nogil:
    """As `compute_histograms`."""
    cdef int b
    memory = plan_streamed_blocks(node, rows, states, n_blocks, memory, workspace)
    stream_rows(node, rows, states, n_blocks, workspace)
    for b in range(n_blocks):
        scan_block(node, &states[b], min_useful_gain, workspace)
    return memory


cdef int subtract_streamed_rows(
    const NodeStatistics* node, const NodeRows* rows, BlockState* states, int n_blocks,
    Workspace* workspace,
) except -1 nogil:
    negate_histograms(states, n_blocks)
    stream_rows(node, rows, states, n_blocks, workspace)
    negate_histograms(states, n_blocks)
    return 0
