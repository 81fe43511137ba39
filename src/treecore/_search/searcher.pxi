# Choose a strategy for each group of a node's features, and run it. One searcher is one thread's.

cdef enum:
    MAX_COUNTED_FEATURES = 4
    MAX_COUNTED_ROWS = 512  # if the codes outnumber the rows
    MAX_FULL_GROUP_ROWS = 3 << 20  # a larger node streams, or gathers fewer features at once
    REDUCED_GROUP_SIZE = 8  # that number of features: a whole block in every build

# How a searcher treats the histograms of the node before.
cdef struct HistogramReuse:
    bint keeps_histograms  # of all feature groups, side by side, for the next node
    const NodeRows* subtracted_rows  # NULL unless the node before left its histograms
    bint keeps_bins  # the rows and features are the same in every search; only weights change

cdef struct FeatureSearcher:
    SplitSelector selector
    Workspace workspace
    BlockState* states
    Vec* free_histograms
    BlockState* loaded_states  # of the last group, if its codes are still loaded; else NULL


cdef int start_searcher(
    FeatureSearcher* searcher, const SearchConfig* config, bint keeps_histograms
) except -1 nogil:
    cdef size_t count = config.n_features if keeps_histograms else <int>FEATURE_GROUP_SIZE
    start_workspace(&searcher.workspace, config)
    searcher.states = <BlockState*>get_buffer(
        &searcher.workspace, BLOCK_STATES, (count // LANES + 1) * sizeof(BlockState)
    )
    return 0


cdef inline int reset_searcher(
    FeatureSearcher* searcher, const NodeStatistics* node, double max_gain
) except -1 nogil:
    """Start a pass over a node's features. `max_gain` is -1, or known from an earlier pass."""
    cdef SplitSelector* selector = &searcher.selector
    selector.max_gain, selector.tolerance = max_gain, node.tolerance
    selector.best.kind, selector.best.feature_order = NO_SPLIT, node.config.n_features
    selector.needs_second_pass, searcher.loaded_states = False, NULL
    return reserve_row_buffers(&searcher.workspace, node.n_rows)


cdef inline int search_feature_range(
    const NodeStatistics* node, const NodeRows* rows, const int32_t* feature_order, int first,
    int stop, HistogramReuse reuse, FeatureSearcher* searcher,
) except -1 nogil:
    cdef int count, group_size = FEATURE_GROUP_SIZE
    if reuse.keeps_bins:
        searcher.loaded_states = search_kept_bins(
            node, rows, feature_order + first, first, stop - first, &searcher.selector,
            &searcher.workspace,
        )
        return 0
    if rows.count > MAX_FULL_GROUP_ROWS and not can_stream(node):
        group_size = REDUCED_GROUP_SIZE
    while first < stop:
        count = min(stop - first, group_size)
        searcher.loaded_states = NULL
        if reuse.keeps_histograms or not can_search_without_blocks(node):
            search_blocks(node, rows, feature_order + first, first, count, reuse, searcher)
        elif rows.count > MAX_SMALL_ROWS:
            search_scalar_group(node, rows, feature_order + first, first, count, searcher)
        else:
            search_small_group(node, rows, feature_order + first, first, count, searcher)
        first += count
    return 0


cdef inline bint can_search_without_blocks(const NodeStatistics* node) noexcept nogil:
    return (
        node.is_scalar_quadratic and not node.has_count_histogram
        and not node.config.has_random_splits and node.config.monotonic_signs == NULL
    )


cdef inline int search_one_feature(
    const NodeStatistics* node, const NodeRows* rows, const int32_t* feature, int order,
    FeatureSearcher* searcher,
) except -1 nogil:
    searcher.loaded_states = NULL
    if can_search_without_blocks(node):
        return search_scalar_group(node, rows, feature, order, 1, searcher)
    return search_blocks(
        node, rows, feature, order, 1, HistogramReuse(False, NULL, False), searcher
    )


cdef inline int search_small_group(
    const NodeStatistics* node, const NodeRows* rows, const int32_t* features, int first, int count,
    FeatureSearcher* searcher,
) except -1 nogil:
    cdef int64_t skipped = search_small_node(node, rows, features, first, count, &searcher.selector)
    cdef int i
    while skipped:
        i, skipped = count_trailing_zeros(skipped), skipped & (skipped - 1)
        search_one_feature(node, rows, features + i, first + i, searcher)
        searcher.loaded_states = NULL
    return 0


cdef int search_scalar_group(
    const NodeStatistics* node, const NodeRows* rows, const int32_t* features, int first, int count,
    FeatureSearcher* searcher,
) except -1 nogil:
    """Search a few features with few codes one at a time, and any others in blocks."""
    cdef const QuantizedColumn* columns = node.config.data.columns
    cdef int i, max_codes = 0
    cdef Py_ssize_t n = rows.count
    for i in range(count):
        max_codes = max(max_codes, columns[features[i]].n_codes)
    if (
        count > MAX_COUNTED_FEATURES or max_codes > MAX_CODES
        or (n > MAX_COUNTED_ROWS and 4 * max_codes > n)
    ):
        return search_blocks(
            node, rows, features, first, count, HistogramReuse(False, NULL, False), searcher
        )
    for i in range(count):
        if columns[features[i]].n_categories:
            search_category_rows(
                node, rows, features[i], first + i, &searcher.selector, &searcher.workspace
            )
        else:
            search_by_counting(
                node, rows, features[i], first + i, &searcher.selector, &searcher.workspace
            )
    return count_work(&searcher.workspace, n * count)


cdef inline int reserve_histograms(
    const NodeStatistics* node, int first, int n_blocks, HistogramReuse reuse,
    FeatureSearcher* searcher,
) except -1 nogil:
    """For the group that starts at feature `first`. Kept ones are all reserved with the first."""
    cdef size_t count = n_blocks
    if reuse.keeps_histograms:
        count = count_vectors(node.config.n_features)
    if first == 0 or not reuse.keeps_histograms:
        searcher.free_histograms = <Vec*>get_buffer(
            &searcher.workspace, HISTOGRAMS, count * get_block_capacity(node) * sizeof(Vec)
        )
    return 0


cdef int search_blocks(
    const NodeStatistics* node, const NodeRows* rows, const int32_t* features, int first, int count,
    HistogramReuse reuse, FeatureSearcher* searcher,
) except -1 nogil:
    cdef const SearchConfig* config = node.config
    cdef Workspace* workspace = &searcher.workspace
    cdef SplitSelector* selector = &searcher.selector
    cdef BlockState* states = searcher.states + first // LANES * reuse.keeps_histograms
    cdef int b, n_blocks = (count + LANES - 1) // LANES
    cdef double min_gain = selector.max_gain - node.tolerance
    searcher.loaded_states = states
    if reuse.subtracted_rows != NULL:
        if states.block.buffer_owner != NULL:
            subtract_streamed_rows(node, reuse.subtracted_rows, states, n_blocks, workspace)
        else:
            subtract_smaller_child(node, reuse.subtracted_rows, states, n_blocks)
        for b in range(n_blocks):
            scan_block(node, &states[b], min_gain, workspace)
        return search_scanned_group(node, rows, states, n_blocks, selector, workspace)
    cdef bint is_streamed = n_blocks > 1 and rows.count >= MIN_STREAMED_ROWS and can_stream(node)
    create_blocks(node, features, first, count, states)
    allocate_block_rows(states, n_blocks, rows.count, workspace, is_streamed)
    if not is_streamed and (
        not (config.has_random_splits and uses_histograms(node)) or config.data.has_categories
    ):
        gather_codes(&config.data, rows, states, n_blocks)
    if not uses_histograms(node):
        return search_group_by_sorting(node, rows, states, n_blocks, selector, workspace)
    reserve_histograms(node, first, n_blocks, reuse, searcher)
    if is_streamed:
        searcher.free_histograms = stream_histograms(
            node, rows, states, n_blocks, searcher.free_histograms, min_gain, workspace
        )
    else:
        searcher.free_histograms = compute_histograms(
            node, rows, states, n_blocks, searcher.free_histograms, min_gain, workspace
        )
    return search_scanned_group(node, rows, states, n_blocks, selector, workspace)


cdef inline int apply_best_split(
    const NodeStatistics* node, const NodeRows* rows, FeatureSearcher* searcher, NodeTask* task,
    PendingThreshold* pending,
) except -1 nogil:
    cdef const SplitInfo* split = &searcher.selector.best
    cdef BlockState* state = searcher.loaded_states
    cdef BlockState reloaded
    cdef int index = -1 if state == NULL else split.feature_order - state.block.features[0].order
    if index >= 0:
        state += index // LANES
        if split.kind in (BY_CODE, BY_CATEGORY) and state.block.buffer_owner != NULL:
            ensure_block_rows(node, rows, state)
    elif split.kind in (BY_CODE, BY_CATEGORY):  # a later group replaced its codes
        state, index = &reloaded, 0
        load_feature(node, rows, split.feature_index, state, &searcher.workspace)
    return partition_rows(
        node, rows, split, &state.block if index >= 0 else NULL, index % LANES, task, pending,
        &searcher.workspace,
    )
