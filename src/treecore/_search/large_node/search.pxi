# Run stages 2 to 5 on all features of a large node.

cdef int search_large_node(
    NodeStatistics* node, const NodeRows* rows, double impurity, HistogramReuse reuse,
    HistogramCache* cache, FeatureSearcher* searcher, RunTeam team,
) except -1 nogil:
    reset_searcher(searcher, node, -1)
    search_large_groups(node, rows, impurity, reuse, cache, searcher, team)
    if searcher.selector.needs_second_pass:
        cache.smaller_child_rows.count = 0
        reset_searcher(searcher, node, searcher.selector.max_gain)
        search_large_groups(node, rows, impurity, reuse, cache, searcher, team)
    return 0


cdef int search_large_groups(
    NodeStatistics* node, const NodeRows* rows, double impurity, HistogramReuse reuse,
    const HistogramCache* cache, FeatureSearcher* searcher, RunTeam team,
) except -1 nogil:
    cdef BlockGroup group
    cdef double min_gain
    cdef int b, count, first = 0
    while first < node.config.n_features:
        count = min(node.config.n_features - first, <int>FEATURE_GROUP_SIZE)
        group.states = searcher.states + first // LANES * reuse.keeps_histograms
        group.n_blocks = count_vectors(count)
        build_large_histograms(node, rows, first, count, reuse, group, searcher, team)
        if first == 0 and node.config.labels == NULL:
            read_target_total(node, group.states, cache, impurity)
        min_gain = searcher.selector.max_gain - node.tolerance
        for b in range(group.n_blocks):
            scan_histogram(node, &group.states[b], min_gain, &searcher.workspace)
        search_large_group(node, rows, group, searcher, team)
        first += count
    return 0
