# Run the stages on a batch. What a lane cannot search is left to its node's own search.

cdef int split_batch(
    NodeBatch* batch, NodeTask* tasks, int count, bint will_split, Splitter splitter,
    const NodeStatistics* node, const NodeRows* rows, FeatureSearcher* searcher,
) except -1 nogil:
    """Return a bit for each task that was split. The last three arguments are the splitter's."""
    cdef int lane, remaining, own_mask = 0, unresolved_mask = 0
    if tasks[0].node.n_rows == 1:
        for lane in range(count):
            set_single_row_values(batch.config, &tasks[lane])
        return 0
    cdef int mask = prepare_batch(batch, tasks, count)
    if not will_split:
        return 0
    if batch.is_multiclass:
        unresolved_mask = mask & mask_lanes_from(batch.total_weights, MAX_MULTICLASS_WEIGHT)
    search_batch(batch, mask & ~unresolved_mask)
    # A chain of near ties needs a second pass.
    unresolved_mask |= mask & ~mask_lanes_within_tolerance(batch, batch.selector.max_gains)
    mask = mask_lanes_from(batch.selector.candidates, 0)
    remaining = unresolved_mask | batch.deferred_mask
    while remaining:
        lane, remaining = count_trailing_zeros(remaining), remaining & (remaining - 1)
        splitter.prepare_node(&tasks[lane], True)
        if unresolved_mask >> lane & 1 or not search_deferred_draws(
            batch, lane, node, rows, searcher
        ):
            own_mask |= splitter.split_node(&tasks[lane]) << lane
        elif searcher.selector.best.feature_index >= 0:
            apply_best_split(node, rows, searcher, &tasks[lane], &batch.thresholds[lane])
            set_task_gain(node, &searcher.selector, &tasks[lane])
            own_mask |= 1 << lane
        else:
            continue
        mask &= ~(1 << lane)
        if own_mask >> lane & 1:
            keep_lane_categories(batch, lane)
    finish_batch_search(batch)
    if mask:
        partition_batch(batch, mask)
    count_work(&searcher.workspace, batch.size * KEY_LANES * batch.config.max_features)
    return mask | own_mask


cdef inline int search_deferred_draws(
    NodeBatch* batch, int lane, const NodeStatistics* node, const NodeRows* rows,
    FeatureSearcher* searcher,
) except -1 nogil:
    """Let a lane's deferred features compete with its best split, which gets the feature index -1.

    Return False unless the winner is known.
    """
    cdef SplitSelector* selector = &searcher.selector
    cdef const int32_t* order = get_feature_order(batch, lane)
    cdef double candidate = batch.selector.candidates[lane]
    cdef double scale = node.cost / batch.costs[lane]  # 1, or 0.5 for two of many classes
    cdef int i, draw
    reset_searcher(searcher, node, -1)
    if candidate >= 0:
        selector.max_gain = batch.selector.max_gains[lane] * scale
        selector.best.kind, selector.best.gain = BY_VALUE, batch.selector.gains[lane] * scale
        selector.best.feature_order = <int>(candidate / CANDIDATES_PER_DRAW)
        selector.best.feature_index, selector.best.bin = -1, 0
    for i in range(batch.deferred_counts[lane]):
        draw = get_deferred_draws(batch, lane)[i]
        search_one_feature(node, rows, order + draw, draw, searcher)
    batch.selector.max_gains[lane] = selector.max_gain / scale
    return selector.best.kind != NO_SPLIT and not selector.needs_second_pass
