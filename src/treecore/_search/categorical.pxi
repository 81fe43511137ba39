# Split a categorical feature by a subset of its categories.
#
# With one mean per category, the best subset is a prefix of the categories in order of that mean.
# Otherwise, or if a leaf limit forbids that prefix, all subsets are tried, up to MAX_ENUMERATED
# categories. Past that, the best prefix of several orders is improved by local search.

cdef enum:
    MAX_ENUMERATED = 12
    MAX_ENUMERATED_IF_TIGHT = 16  # local search rarely finds the few subsets that a limit allows
    MAX_UNSORTED = 5  # trying every subset is faster than sorting
    BATCH_BITS = 6
    MAX_ORDERS = 8
    MAX_MOVES = 16
    MAX_PAIRED = 24  # up to this many categories, two may move at once
    MAX_MOVED_IF_ROW_BASED = 64
    MAX_SCREENED_ROWS_PER_CATEGORY = 8  # with more, the factor costs more than the subset search


cdef inline void keep_trial(SubsetSearch* search, double gain) noexcept nogil:
    if gain > -1 and (search.best_gain == -1 or gain > search.best_gain + search.node.tolerance):
        search.best_gain = gain
        memcpy(search.best_sides, search.trial_sides, search.count)


cdef inline Py_ssize_t find_first_best(
    const double* gains, Py_ssize_t count, double tolerance, double* max_gain
) noexcept nogil:
    """The first gain that ties with the maximum; 0 if none is allowed."""
    cdef Side side
    cdef Py_ssize_t start = 0
    max_gain[0] = find_max_gain(gains, count)
    if max_gain[0] == -1:
        return 0
    cdef double threshold = max(max_gain[0] - tolerance, -0.5)
    while start + BATCH_SIZE < count and find_max_gain(gains + start, BATCH_SIZE) < threshold:
        start += BATCH_SIZE
    return start + find_first_candidate(gains + start, NULL, 1, threshold, &side)


cdef int try_all_subsets(SubsetSearch* search) except -1 nogil:
    """A set bit sends a category right. The last has the lowest bit, so early ones tie left."""
    cdef const NodeStatistics* node = search.node
    cdef Workspace* workspace = search.workspace
    cdef int bit, k, n_bits = search.count - 1, low_bits = min(n_bits, <int>BATCH_BITS)
    cdef Py_ssize_t i, subset, n_subsets = 1 << n_bits
    cdef double* gains = get_doubles(workspace, CANDIDATE_GAINS, n_subsets)
    cdef double* sums
    cdef double gain, term
    if node.criterion.is_row_based:
        for subset in range(n_subsets):
            gains[subset] = -1
        score_row_subsets(search, gains)
    else:
        # The batch contains every subset of the low bits; the high bits make its base.
        for k in range(node.width):
            sums = workspace.batch + k * BATCH_STRIDE
            sums[0] = 0
            for bit in range(low_bits):
                term = get_category_sums(search, n_bits - bit)[k]
                for i in range(1 << bit):
                    sums[(1 << bit) + i] = sums[i] + term
        for subset in range(n_subsets >> low_bits):
            memset(workspace.base, 0, node.width * sizeof(double))
            for bit in range(low_bits, n_bits):
                add_category(search, n_bits - bit, subset >> (bit - low_bits) & 1, workspace.base)
            score_batch(
                node, workspace, 1 << low_bits, workspace.base, 0, gains + (subset << low_bits)
            )
    subset = find_first_best(gains, n_subsets, node.tolerance, &gain)
    for k in range(search.count):
        search.trial_sides[k] = not subset >> (n_bits - k) & 1
    keep_trial(search, gain)
    return count_work(workspace, n_subsets * node.width)


cdef double try_prefixes(SubsetSearch* search, double* unconstrained_gain) except? -2 nogil:
    """Sort the keyed categories, and make their best prefix the trial. Return its gain."""
    cdef const NodeStatistics* node = search.node
    cdef Workspace* workspace = search.workspace
    cdef int j, index, count = search.count - 1
    cdef double* gains = get_doubles(workspace, CANDIDATE_GAINS, count)
    cdef double gain
    sort_entries(search.order, search.order + search.count, search.count)
    unconstrained_gain[0] = -1
    if node.criterion.is_row_based:
        score_row_prefixes(search, gains)
    else:
        memset(workspace.sums, 0, node.width * sizeof(double))
        for j in range(count):
            index = j % BATCH_SIZE
            add_category(search, search.order[j].index, 1, workspace.sums)
            store_candidate(node, workspace.batch, index, workspace.sums, False)
            if index + 1 == BATCH_SIZE or j + 1 == count:
                gain = score_batch(
                    node, workspace, index + 1, workspace.zeros, 0, gains + j - index
                )
                unconstrained_gain[0] = max(unconstrained_gain[0], gain)
    cdef Py_ssize_t last = find_first_best(gains, count, node.tolerance, &gain)
    if gain == -1:
        last = (count - 1) // 2  # the likeliest start from which moves reach an allowed split
    for j in range(search.count):
        search.trial_sides[search.order[j].index] = j <= last
    count_work(workspace, search.count * <int64_t>(16 + node.width))
    return gain


cdef int score_moves(SubsetSearch* search, int first, double* gains) except -1 nogil:
    """Score the trial with each one category from `first` on moved to the other side."""
    cdef const NodeStatistics* node = search.node
    cdef Workspace* workspace = search.workspace
    cdef uint8_t* sides = search.trial_sides
    cdef int index, j, k, count = search.count - first
    if node.criterion.is_row_based:
        for j in range(count):
            sides[first + j] ^= 1
            gains[j] = compute_trial_gain(search, True)
            sides[first + j] ^= 1
        return 0
    memset(workspace.base, 0, node.width * sizeof(double))
    for j in range(search.count):
        add_category(search, j, sides[j], workspace.base)
    for j in range(count):
        index = j % BATCH_SIZE
        for k in range(node.width):
            workspace.batch[k * BATCH_STRIDE + index] = (
                (1 - 2 * sides[first + j]) * get_category_sums(search, first + j)[k]
            )
        if index + 1 == BATCH_SIZE or j + 1 == count:
            score_batch(node, workspace, index + 1, workspace.base, 0, gains + j - index)
    return count_work(workspace, search.count * <int64_t>node.width)


cdef double run_local_search(SubsetSearch* search, double gain) except? -2 nogil:
    """Make the best move of one category, or else of two, while that helps. Return the gain."""
    cdef int first, second, best_first, best_second, _, count = search.count
    cdef double* gains = get_doubles(search.workspace, CANDIDATE_GAINS, count)
    cdef double best, moved, tolerance = search.node.tolerance
    if search.node.criterion.is_row_based and count > MAX_MOVED_IF_ROW_BASED:
        return gain
    for _ in range(MAX_MOVES):
        score_moves(search, 0, gains)
        best_first, best_second = -1, find_first_best(gains, count, tolerance, &best)
        if count <= MAX_PAIRED and not best > gain + tolerance:
            for first in range(count - 1):
                search.trial_sides[first] ^= 1
                score_moves(search, first + 1, gains)
                search.trial_sides[first] ^= 1
                second = first + 1 + find_first_best(gains, count - first - 1, tolerance, &moved)
                if moved > best + tolerance:
                    best, best_first, best_second = moved, first, second
        if best == -1 or not best > gain + tolerance:
            break
        gain = best
        search.trial_sides[best_second] ^= 1
        if best_first >= 0:
            search.trial_sides[best_first] ^= 1
    return gain


cdef int try_several_orders(SubsetSearch* search) except -1 nogil:
    """Start from the best prefix by each of the statistics that differ most between categories."""
    cdef int index, k, n_statistics = search.node.n_statistics
    cdef SortEntry* statistics = <SortEntry*>get_buffer(
        search.workspace, STATISTIC_ORDER, 2 * n_statistics * sizeof(SortEntry)
    )
    cdef double residual, variation, unconstrained_gain
    for k in range(n_statistics):
        variation = 0
        for index in range(search.count):
            residual = get_category_residual(search, index, k)
            variation += residual * residual / get_category_sum(search, index, WEIGHT)
        # Rounded, so that statistics which tie keep their order.
        statistics[k] = SortEntry(encode_sort_key(-<double><float>variation), k, 0)
    sort_entries(statistics, statistics + n_statistics, n_statistics)
    for k in range(min(n_statistics, <int>MAX_ORDERS)):
        if search.node.criterion.set_category_keys != NULL:
            search.node.criterion.set_category_keys(search, statistics[k].index)
        else:
            set_mean_keys(search, statistics[k].index, -1)
        keep_trial(search, run_local_search(search, try_prefixes(search, &unconstrained_gain)))
    return 0


cdef int try_random_subset(SubsetSearch* search, int feature) except -1 nogil:
    cdef uint64_t seed = draw_bits(draw_bits(search.node.seed, THRESHOLD_STREAM), feature)
    cdef double* gains = get_doubles(search.workspace, CANDIDATE_GAINS, 1)
    cdef uint8_t* sides = search.trial_sides
    cdef int index, n_left = 0, last = search.count - 1
    for index in range(search.count):
        sides[index] = draw_bits(seed, index) & 1
        n_left += sides[index]
    if n_left == 0 or n_left == search.count:
        sides[draw_below(seed, search.count, search.count)] ^= 1
    sides[last] ^= 1
    score_moves(search, last, gains)
    sides[last] ^= 1
    keep_trial(search, gains[0])
    return 0


cdef int find_best_subset(
    SubsetSearch* search, const Feature* feature, const SplitSelector* selector
) except -1 nogil:
    cdef const NodeStatistics* node = search.node
    cdef const Criterion* criterion = node.criterion
    cdef bint has_missing = search.categories[search.count - 1] == feature.column.n_categories
    cdef bint is_tight = (
        4 * <int64_t>node.config.min_leaf_rows > node.n_rows
        or 4 * node.min_side_weight * node.inverse_weight > 1
    )
    cdef bint is_enumerable = search.count - has_missing <= (
        MAX_ENUMERATED_IF_TIGHT if is_tight else MAX_ENUMERATED
    )
    cdef double gain, unconstrained_gain
    search.known_gain = selector.max_gain
    if node.config.has_random_splits:
        return try_random_subset(search, feature.index)
    if search.count <= MAX_UNSORTED:
        return try_all_subsets(search)
    if criterion.has_exact_mean_order and node.config.n_outputs == 1 and node.n_statistics <= 2:
        set_mean_keys(search, (1 - node.majority_index) * node.is_per_class, -1)
    elif criterion.set_exact_category_keys != NULL:
        criterion.set_exact_category_keys(search)
    else:
        return try_all_subsets(search) if is_enumerable else try_several_orders(search)
    gain = try_prefixes(search, &unconstrained_gain)
    if gain < unconstrained_gain - node.tolerance and can_improve_best(
        selector, unconstrained_gain * fabs(search.chance_factor), feature.order
    ):
        if is_enumerable:
            return try_all_subsets(search)
        gain = run_local_search(search, gain)
    keep_trial(search, gain)
    return 0


cdef inline double get_category_penalty(
    const NodeStatistics* node, const Feature* feature
) noexcept nogil:
    cdef const double* penalties = node.config.category_penalties
    return 0 if penalties == NULL else penalties[feature.index]


cdef inline bint is_screened(const NodeStatistics* node, const Feature* feature) noexcept nogil:
    return (
        get_category_penalty(node, feature) != 0
        and node.is_scalar_quadratic
        and node.n_rows // MAX_SCREENED_ROWS_PER_CATEGORY <= feature.column.n_categories
    )


cdef inline int screen_categories(
    SubsetSearch* search, const Feature* feature, const SplitSelector* selector
) except -1 nogil:
    """Set the chance factor, and return whether a corrected gain could reach the best."""
    cdef double bound = 0
    search.chance_factor = compute_scalar_chance_factor(
        search, feature, get_category_penalty(search.node, feature), &bound
    )
    bound *= search.chance_factor
    return search.chance_factor != 0 and bound >= selector.max_gain - 2 * selector.tolerance


cdef int search_categories(
    const NodeStatistics* node, const NodeRows* rows, BlockState* state, int lane,
    SplitSelector* selector, Workspace* workspace,
) except -1 nogil:
    cdef const Feature* feature = &state.block.features[lane]
    cdef double bound = get_lane(&state.scan.multiway_gain_bound, lane)
    cdef SubsetSearch search
    if state.plan.histogram_mask >> lane & 1 and bound < selector.max_gain - 2 * node.tolerance:
        return 0
    search.node, search.rows, search.workspace = node, rows, workspace
    search.chance_factor = -1
    if is_screened(node, feature):
        ensure_block_rows(node, rows, state)
        if not screen_categories(&search, feature, selector):
            return 0
    if not state.plan.identity_mask >> lane & 1:
        ensure_block_rows(node, rows, state)
        if node.is_scalar_quadratic:
            collect_categories_from_rows(&search, feature, True)
        else:
            collect_categories_from_rows(&search, feature, False)
    elif node.is_scalar_quadratic:
        collect_categories_from_bins(&search, state, lane, True)
    else:
        collect_categories_from_bins(&search, state, lane, False)
    if find_competitive_subset(&search, feature, selector):
        ensure_block_rows(node, rows, state)
        submit_subset(&search, feature, selector)
    return 0


cdef inline void gather_feature_codes(
    const QuantizedData* data, const NodeRows* rows, int feature, int16_t* codes
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(rows.count):
        codes[i * LANES] = data.codes[rows.indices[i] * data.X.n_columns + feature]


cdef int search_category_rows(
    const NodeStatistics* node, const NodeRows* rows, int index, int order,
    SplitSelector* selector, Workspace* workspace,
) except -1 nogil:
    """Search one categorical feature of a scalar quadratic node, without a block."""
    cdef const QuantizedData* data = &node.config.data
    cdef int16_t* codes = <int16_t*>get_buffer(workspace, BLOCK_ROWS, 2 * LANES * rows.count)
    cdef Feature feature = Feature(order, index, &data.columns[index], codes, 0)
    cdef SubsetSearch search
    cdef bint is_counted = (
        repays_sum_copies(rows, feature.column.n_codes) and feature.column.n_codes <= MAX_CODES
        and not is_screened(node, &feature)
    )
    if not is_counted:
        gather_feature_codes(data, rows, index, codes)
    search.node, search.rows, search.workspace = node, rows, workspace
    search.chance_factor = -1
    if is_screened(node, &feature) and not screen_categories(&search, &feature, selector):
        return 0
    if is_counted:
        collect_categories_by_counting(&search, &feature)
    else:
        collect_categories_from_rows(&search, &feature, True)
    if search.count > 2 and sum_category_gains(&search) < selector.max_gain - 2 * node.tolerance:
        return 0
    if find_competitive_subset(&search, &feature, selector):
        if is_counted and get_category_penalty(node, &feature):
            gather_feature_codes(data, rows, index, codes)
        submit_subset(&search, &feature, selector)
    return 0


cdef inline int find_competitive_subset(
    SubsetSearch* search, const Feature* feature, const SplitSelector* selector
) except -1 nogil:
    if search.count < 2:
        return False
    find_best_subset(search, feature, selector)
    return search.best_gain >= get_tie_threshold(selector, -1)


cdef int submit_subset(
    SubsetSearch* search, const Feature* feature, SplitSelector* selector
) except -1 nogil:
    cdef double gain = search.best_gain, penalty = get_category_penalty(search.node, feature)
    if penalty:
        if not search.node.is_scalar_quadratic:
            index_row_categories(search, feature)
            search.chance_factor = compute_chance_factor(search, penalty)
        elif search.chance_factor < 0:
            screen_categories(search, feature, selector)
        gain *= search.chance_factor
        if search.chance_factor == 0 or gain < get_tie_threshold(selector, -1):
            return 0
    if update_best_split(selector, feature.order, feature.index, 0, gain, gain):
        store_best_subset(search, feature, &selector.best)
    return 0


cdef inline int store_best_subset(
    const SubsetSearch* search, const Feature* feature, SplitInfo* split
) except -1 nogil:
    cdef int index, count = search.count
    cdef const uint8_t* sides = search.best_sides
    cdef int32_t* entries = <int32_t*>get_buffer(search.workspace, BEST_CATEGORIES, 4 * (count + 1))
    for index in range(count):
        entries[1 + index] = 2 * search.categories[index] + (sides[index] == sides[0])
    split.kind, split.missing_side, split.categories = BY_CATEGORY, UNDECIDED, entries
    entries[0] = count
    if search.categories[count - 1] == feature.column.n_categories:
        split.missing_side = <Side>(entries[count] & 1)
        entries[0] -= 1
    return 0
