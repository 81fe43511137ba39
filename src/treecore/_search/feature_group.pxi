# Run stages 2 to 5 on one group of features, while its codes are in the CPU cache.

cdef inline bint uses_histograms(const NodeStatistics* node) noexcept nogil:
    return not (
        node.needs_extended_precision or node.criterion.is_row_based or node.has_offsets
        or node.uses_class_squares
    )


cdef inline Vec* compute_histograms(
    const NodeStatistics* node, const NodeRows* rows, BlockState* states, int n_blocks,
    Vec* memory, double min_useful_gain, Workspace* workspace,
) except NULL nogil:
    """Plan, build and scan each block's histogram in `memory`. Return what is left of it."""
    cdef int b, budget = compute_bin_budget(node)
    cdef BlockState* state
    for b in range(n_blocks):
        state = &states[b]
        if node.config.has_random_splits:
            create_random_bins(node, rows, state, workspace)
        else:
            create_bins(&state.block, rows.count, budget, &state.plan)
        memory = allocate_block(node, state, memory, workspace.zeros[0])
        build_histogram(node, rows, &state.plan, state.block.bins, &state.histogram)
        scan_block(node, state, min_useful_gain, workspace)
    return memory


cdef inline int scan_block(
    const NodeStatistics* node, BlockState* state, double min_useful_gain, Workspace* workspace
) except -1 nogil:
    scan_histogram(node, state, min_useful_gain, workspace)
    return count_work(workspace, LANES * (node.n_rows + state.plan.n_bins * <int64_t>node.width))


cdef int search_scanned_group(
    const NodeStatistics* node, const NodeRows* rows, BlockState* states, int n_blocks,
    SplitSelector* selector, Workspace* workspace,
) except -1 nogil:
    cdef SplitInfo* best = &selector.best
    cdef int b, lane, index = select_best_edge(node, states, n_blocks, selector)
    exchange_shared_gain(selector)
    if index >= 0:
        b, lane = index // LANES, index % LANES
        if node.config.has_random_splits:
            best.kind = BY_VALUE
            best.threshold = INFINITY if best.bin else states[b].plan.random_thresholds[lane]
        else:
            ensure_block_rows(node, rows, &states[b])
            if (states[b].plan.identity_mask & ~states[b].plan.refinable_mask) >> lane & 1:
                read_edge_codes(node, &states[b], lane, best)
            else:
                find_edge_codes(&states[b].block, rows.count, lane, best)
    search_categorical_lanes(node, rows, states, n_blocks, selector, workspace)

    # The best feature so far is refined first: what it finds spares the others.
    index = best.feature_order - states[0].block.features[0].order
    if best.kind == BY_CODE and 0 <= index < n_blocks * LANES:
        refine_lane(node, rows, &states[index // LANES], index % LANES, selector, workspace)
    else:
        index = -1
    for b in range(n_blocks):
        if not states[b].plan.refinable_mask or (
            reduce_max(states[b].scan.max_bound) < get_tie_threshold(selector, -1)
        ):
            continue
        for lane in range(LANES):
            if b * LANES + lane != index:
                refine_lane(node, rows, &states[b], lane, selector, workspace)
    return 0


cdef inline void read_edge_codes(
    const NodeStatistics* node, const BlockState* state, int lane, SplitInfo* split
) noexcept nogil:
    """As `find_edge_codes`, but from the histogram of a lane with one code per bin."""
    cdef int low = split.bin, high = split.bin + 1, lowest = state.plan.lowest_codes[lane]
    while low and get_bin_weight(node, state, lane, low) == 0:
        low -= 1
    while high < state.plan.n_bins and get_bin_weight(node, state, lane, high) == 0:
        high += 1
    split.kind, split.low_code = BY_CODE, lowest + low
    split.high_code = lowest + high if high < state.plan.n_bins else MISSING_CODE


cdef inline int refine_lane(
    const NodeStatistics* node, const NodeRows* rows, BlockState* state, int lane,
    SplitSelector* selector, Workspace* workspace,
) except -1 nogil:
    cdef double bound = get_lane(&state.scan.max_bound, lane)
    if (
        can_improve_best(selector, bound, state.block.features[lane].order)
        and bound >= exchange_shared_gain(selector) - 2 * selector.tolerance
    ):
        request_refinement(node, rows, state, lane, selector, workspace)
    return 0


cdef int request_refinement(
    const NodeStatistics* node, const NodeRows* rows, BlockState* state, int lane,
    SplitSelector* selector, Workspace* workspace,
) except -1 nogil:
    cdef RefinementRequest request
    if create_refinement_request(state, lane, selector, &request):
        ensure_block_rows(node, rows, state)
        refine_bins(node, rows, state, &request, selector, workspace)
    return 0


cdef inline int search_categorical_lanes(
    const NodeStatistics* node, const NodeRows* rows, BlockState* states, int n_blocks,
    SplitSelector* selector, Workspace* workspace,
) except -1 nogil:
    cdef int b, lane
    for b in range(n_blocks if node.config.data.has_categories else 0):
        for lane in range(states[b].block.n_lanes):
            if not states[b].block.numeric_mask >> lane & 1:
                search_categories(node, rows, &states[b], lane, selector, workspace)
    return 0


cdef int search_group_by_sorting(
    const NodeStatistics* node, const NodeRows* rows, BlockState* states, int n_blocks,
    SplitSelector* selector, Workspace* workspace,
) except -1 nogil:
    """Sort the numeric features, from the greatest bound down, while one could win."""
    cdef double[FEATURE_GROUP_SIZE] bounds
    cdef double known_gain = -1
    cdef int b, best
    for b in range(n_blocks):
        (<Vec*>bounds)[b] = where_set(states[b].block.numeric_mask, splat(INFINITY), splat(-1))
    if node.criterion.is_row_based:
        node.criterion.compute_feature_bounds(
            node, rows, states, n_blocks, bounds, &known_gain, workspace
        )
    for b in range(n_blocks):
        states[b].plan.histogram_mask = states[b].plan.identity_mask = 0
    while True:
        best = 0
        for b in range(n_blocks * LANES):
            if bounds[b] > bounds[best]:
                best = b
        known_gain = max(known_gain, exchange_shared_gain(selector))
        if bounds[best] < max(known_gain - get_bound_tolerance(node), -0.5):
            return search_categorical_lanes(node, rows, states, n_blocks, selector, workspace)
        bounds[best] = -1
        search_sorted(
            node, rows, &states[best // LANES].block.features[best % LANES], known_gain, selector,
            workspace,
        )
