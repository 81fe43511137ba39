# The search of a leaf: which columns are candidates, and the jobs that run stages 2 to 4 on them.

cdef inline Candidate create_empty_candidate() noexcept nogil:
    return Candidate(0, -1, -1, UNDECIDED, Sums(0, 0), -1, -1)


cdef void mark_allowed_columns(
    const Booster* booster, const BoostNode* node, uint8_t* is_allowed
) noexcept nogil:
    """Apply the interaction constraints to the columns on the node's path."""
    cdef const Constraints* constraints = &booster.constraints
    cdef const BoostNode* ancestor = node.parent
    cdef const uint8_t* members
    cdef Py_ssize_t group, j, path_size = 0, n_columns = booster.data.n_columns
    memset(is_allowed, not constraints.n_groups and not constraints.max_interaction_size, n_columns)
    while constraints.max_interaction_size and ancestor != NULL:
        path_size += not is_allowed[ancestor.node.feature]
        is_allowed[ancestor.node.feature], ancestor = True, ancestor.parent
    if path_size < constraints.max_interaction_size:
        memset(is_allowed, True, n_columns)
    for group in range(constraints.n_groups):
        members, ancestor = constraints.interaction_groups + group * n_columns, node.parent
        while ancestor != NULL and members[ancestor.node.feature]:
            ancestor = ancestor.parent
        for j in range(n_columns if ancestor == NULL else 0):
            is_allowed[j] |= members[j]


cdef void draw_candidates(const Booster* booster, const BoostNode* node) noexcept nogil:
    """Mark `max_features` of the allowed columns, each subset being equally likely."""
    cdef uint8_t* is_candidate = node.memory.is_candidate
    cdef uint64_t seed = draw_bits(node.seed, FEATURE_STREAM)
    cdef int j, remaining = 0, needed = booster.config.max_features
    mark_allowed_columns(booster, node, is_candidate)
    for j in range(booster.data.n_columns):
        is_candidate[j] &= booster.data.columns[j].n_bins > 0
        remaining += is_candidate[j]
    for j in range(booster.data.n_columns if needed < remaining else 0):
        if is_candidate[j]:
            is_candidate[j] = draw_below(seed, j, remaining) < needed
            needed, remaining = needed - is_candidate[j], remaining - 1


cdef inline bint can_split(const Booster* booster, const BoostNode* node) noexcept nogil:
    return node.depth < booster.config.max_depth and (
        get_count(&booster.scale, node.total) >= 2 * <int64_t>booster.config.min_samples_leaf
    )


cdef void search_columns(void* context, int part) noexcept nogil:
    """Complete the histograms of the smaller and the larger node, and scan them."""
    cdef Booster* booster = <Booster*>context
    cdef Shard* shard = &booster.shards[part]
    cdef BoostNode* nodes[2]
    cdef Scan[2] scans
    cdef int i, feature
    nodes[0], nodes[1] = booster.smaller, booster.larger
    for i in range(2):
        shard.best[i], shard.gain_bounds[i] = create_empty_candidate(), 0
        if nodes[i] != NULL and can_split(booster, nodes[i]):
            scans[i] = start_scan(booster, nodes[i])
        else:
            nodes[i] = NULL
    for feature in range(shard.first_column, shard.stop_column):
        reduce_column(booster, &booster.data.columns[feature])
        for i in range(2):
            if nodes[i] != NULL and nodes[i].memory.is_candidate[feature]:
                search_column(booster, nodes[i], feature, &scans[i], shard, i)


cdef inline void search_column(
    const Booster* booster, const BoostNode* node, int feature, Scan* scan, Shard* shard, int index
) noexcept nogil:
    cdef const Column* column = &booster.data.columns[feature]
    cdef Candidate* best = &shard.best[index]
    cdef double gain, factor = 1
    select_column(booster, node, feature, scan)
    if column.is_category:
        factor = order_categories(booster, node, shard, best.gain, scan)
    gain = factor * find_best_gain(scan) if factor else 0
    if gain > best.gain:
        best.gain, best.feature = gain, feature
    if column.is_refinable:
        node.memory.gain_bounds[feature] = gain = bound_column(scan)
        shard.gain_bounds[index] = max(shard.gain_bounds[index], gain)


cdef void refine_columns(void* context, int part) noexcept nogil:
    """Search inside the bins of `booster.parent`, starting from its best edge."""
    cdef Booster* booster = <Booster*>context
    cdef Shard* shard = &booster.shards[part]
    cdef const BoostNode* node = booster.parent
    cdef Scan scan = start_scan(booster, node)
    cdef int feature
    shard.best[0], shard.gain_bounds[0] = node.best, 0
    for feature in range(shard.first_column, shard.stop_column):
        if (
            booster.data.columns[feature].is_refinable
            and node.memory.is_candidate[feature]
            and node.memory.gain_bounds[feature] >= shard.best[0].gain
        ):
            select_column(booster, node, feature, &scan)
            refine_column(booster, node, feature, &scan, &shard.best[0])


cdef void collect_best(const Booster* booster, BoostNode* node, int index) noexcept nogil:
    """Combine the threads' results for one node."""
    cdef int part
    node.best, node.gain_bound = booster.shards[0].best[index], 0
    for part in range(booster.n_shards):
        if is_better(&booster.shards[part].best[index], &node.best):
            node.best = booster.shards[part].best[index]
        node.gain_bound = max(node.gain_bound, booster.shards[part].gain_bounds[index])
    node.gain_bound = max(node.gain_bound, node.best.gain)


cdef Scan locate_best(const Booster* booster, BoostNode* node) noexcept nogil:
    """Find the position of the node's best split, and return the scan of its column."""
    cdef Scan scan = start_scan(booster, node)
    select_column(booster, node, node.best.feature, &scan)
    if booster.data.columns[node.best.feature].is_category:
        order_categories(booster, node, &booster.shards[0], 0, &scan)
    if node.best.position < 0:
        locate_best_edge(&scan, &node.best)
    return scan


cdef double find_threshold(
    const Booster* booster, const BoostNode* node, const Scan* scan
) noexcept nogil:
    """Put a located threshold in the middle of the gap between the node's values."""
    cdef const BinnedData* data = &booster.data
    cdef const Candidate* best = &node.best
    cdef int feature = best.feature, bin = best.position // 2
    if best.position % 2 == 0:
        return compute_midpoint(
            get_any_value(&data.X, best.low_row, feature),
            get_any_value(&data.X, best.high_row, feature),
        )
    cdef int next_bin = count_prefixes_below(scan, get_count(scan.scale, scan.prefixes[bin]) + 1)
    if next_bin == scan.count:
        return INFINITY
    if data.bin_values != NULL:
        return compute_midpoint(
            find_extreme_value(booster, node, feature, bin, True),
            find_extreme_value(booster, node, feature, next_bin, False),
        )
    if not booster.config.random_splits:
        bin = (bin + next_bin - 1) // 2
    return data.edges[data.columns[feature].offset + bin]


cdef int describe_split(Booster* booster, BoostNode* node) except -1 nogil:
    """Turn the node's best candidate into `booster.split`, and store it in the node."""
    cdef Scan scan = locate_best(booster, node)
    cdef const Column* column = &booster.data.columns[node.best.feature]
    cdef const double* edges = booster.data.edges + column.offset
    cdef Split* split = &booster.split
    cdef int bin = node.best.position // 2
    node.is_missing_left = node.best.missing_side == LEFT or (
        node.best.missing_side == UNDECIDED
        and 2 * get_hessian(scan.scale, node.best.left) >= scan.hessian
    )
    if column.is_category:
        split.threshold = NAN
        assign_categories(column, &scan, booster.shards[0].category_order, node, split.sides)
    else:
        split.threshold = find_threshold(booster, node, &scan)
        while edges[bin] < split.threshold:
            bin += 1
        memset(split.sides, LEFT, bin)
        memset(split.sides + bin, RIGHT, column.n_bins - bin)
        split.sides[bin] = <int>LEFT if edges[bin] == split.threshold else <int>BY_VALUE
    split.sides[column.n_bins] = node.is_missing_left
    node.node.feature = split.feature = node.best.feature
    node.node.threshold, node.node.missing_side = split.threshold, node.best.missing_side
    return 0
