# Stage 5 for a large node: collect the few rows near a threshold that could win, and search those.

cdef enum:
    MARK_STRIDE = 2 * MAX_BINS + 8  # more than any plan's bins

cdef struct RowCollection:
    int n_blocks
    int[BLOCKS_PER_GROUP] lane_masks  # of the lanes that have a mark
    uint8_t* bin_marks  # by block, lane and bin
    int32_t* rows  # each run's, at the run's own offset
    int32_t* counts  # by run


cdef bint mark_lane_bins(
    const NodeStatistics* node, const BlockState* state, int lane, double min_gain, uint8_t* marks
) noexcept nogil:
    """Mark the bins that may be refined, and those beside an edge that may win."""
    cdef const BinPlan* plan = &state.plan
    cdef const ScanResult* scan = &state.scan
    cdef bint is_refinable = plan.refinable_mask >> lane & 1, follows_edge = False
    cdef Py_ssize_t bin
    if max(get_lane(&scan.max_gain, lane), get_lane(&scan.max_bound, lane)) < min_gain or (
        not is_refinable  # its bins show its codes
    ):
        return False
    for bin in range(plan.n_bins):
        marks[bin] = follows_edge or get_lane(scan.bounds + bin, lane) >= min_gain
        follows_edge = follows_edge and get_bin_weight(node, state, lane, bin) == 0
        if max(
            get_lane(scan.gains + bin, lane),
            get_lane(scan.gains + bin + plan.n_bins * plan.has_missing, lane),
        ) >= min_gain:
            marks[bin] = follows_edge = True
    marks[plan.n_bins] = False
    return True


cdef int collect_run_rows(
    const RunPass* run_pass, Py_ssize_t run, int32_t* indices, int count, RunState* state
) except -1 nogil:
    cdef const RowCollection* collection = <const RowCollection*>run_pass.context
    cdef NodeRows rows = NodeRows(indices, count, count, NULL, NULL, NULL, NULL, NULL, NULL)
    cdef uint8_t[RUN_ROWS + 8] is_marked
    cdef const uint8_t* marks
    cdef const int16_t* bins
    cdef int32_t* out = collection.rows + run * RUN_ROWS
    cdef Py_ssize_t i, b, lane, n_marked = 0
    memset(is_marked, 0, count + 8)
    for b in range(collection.n_blocks):
        if not collection.lane_masks[b]:
            continue
        gather_codes(&run_pass.node.config.data, &rows, &state.blocks[b], 1)
        assign_bins(&state.blocks[b].plan, &state.blocks[b].block, count)
        for lane in range(LANES):
            marks = collection.bin_marks + (b * LANES + lane) * MARK_STRIDE
            bins = state.blocks[b].block.bins + lane
            for i in range(count if collection.lane_masks[b] >> lane & 1 else 0):
                is_marked[i] |= marks[bins[i * LANES]]
    marks = is_marked
    while (marks := <const uint8_t*>memchr(marks, 1, is_marked + count - marks)) != NULL:
        out[n_marked], n_marked, marks = indices[marks - is_marked], n_marked + 1, marks + 1
    collection.counts[run] = n_marked
    return 0


cdef int search_large_group(
    const NodeStatistics* node, const NodeRows* rows, BlockGroup group, FeatureSearcher* searcher,
    RunTeam team,
) except -1 nogil:
    """Search scanned blocks. If one has the best split, also set its threshold."""
    cdef Workspace* workspace = &searcher.workspace
    cdef RowCollection collection
    cdef Py_ssize_t n_runs = count_runs(rows.count), count = 0
    cdef double max_gain = -1
    cdef int b, lane, any_lanes = 0
    collection.n_blocks, collection.rows = group.n_blocks, get_spare_rows(workspace, rows.count)
    collection.counts = <int32_t*>get_buffer(
        workspace, RUN_RESULTS, 4 * n_runs + FEATURE_GROUP_SIZE * MARK_STRIDE
    )
    collection.bin_marks = <uint8_t*>(collection.counts + n_runs)
    for b in range(group.n_blocks):
        max_gain = max(max_gain, reduce_max(group.states[b].scan.max_gain))
    for b in range(group.n_blocks):
        collection.lane_masks[b] = 0
        for lane in range(LANES):
            collection.lane_masks[b] |= mark_lane_bins(
                node, &group.states[b], lane, get_tie_threshold(&searcher.selector, max_gain),
                collection.bin_marks + (b * LANES + lane) * MARK_STRIDE,
            ) << lane
        any_lanes |= collection.lane_masks[b]
    if any_lanes:
        copy_blocks_to_threads(group, team)
        team.run(collect_run_rows, node, rows, &collection)
        count = join_runs(collection.rows, collection.rows, collection.counts, n_runs)
    cdef NodeRows collected
    allocate_rows(&collected, collection.rows, count, workspace, ROW_ARRAYS)
    reload_rows(node, &collected)
    allocate_block_rows(group.states, group.n_blocks, count, workspace, True)
    search_scanned_group(
        node, &collected, group.states, group.n_blocks, &searcher.selector, workspace
    )
    return set_large_threshold(node, &collected, group, searcher)


cdef inline int set_large_threshold(
    const NodeStatistics* node, const NodeRows* collected, BlockGroup group,
    FeatureSearcher* searcher,
) except -1 nogil:
    """The collected rows include those on either side of it, so their partition finds it."""
    cdef SplitInfo* best = &searcher.selector.best
    cdef int index = best.feature_order - group.states.block.features[0].order
    cdef PendingThreshold pending
    cdef NodeTask task
    cdef Node tree_node
    if best.kind != BY_CODE or not 0 <= index < group.n_blocks * LANES:
        return 0
    task.node, task.rows, pending.node = &tree_node, collected.indices, NULL
    ensure_block_rows(node, collected, &group.states[index // LANES])
    partition_rows(
        node, collected, best, &group.states[index // LANES].block, index % LANES, &task, &pending,
        &searcher.workspace,
    )
    resolve_threshold(&pending)
    best.threshold = tree_node.threshold
    return 0
