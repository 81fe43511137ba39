# The best tree of depth 1 on one side of a cut, from the side's histogram.

cdef struct Stump:
    const Node* node
    const Side* side
    Search* search
    int[2] measured_features  # for the left and the right leaf
    Py_ssize_t[2] min_lengths  # their results of `measure_outer_leaf`


cdef Py_ssize_t measure_outer_leaf(
    const Workspace* workspace, const Stump* stump, int feature, bint is_right
) noexcept nogil:
    """Call `measure_smallest_leaf` for the side's outer range, past any bins that fall short."""
    cdef const Problem* problem = &workspace.problem
    cdef const Binning* binning = &workspace.binning
    cdef const FeatureBins* bins = &binning.features[feature]
    cdef const Side* side = stump.side
    cdef Py_ssize_t i, index, offset, length = 0
    cdef double members, count = 0
    for i in range(bins.count if binning.has_counts else 0):
        index = bins.count - 1 - i if is_right else i
        offset = binning.sums_size + bins.offset + index * problem.channel_count * LANES
        members = side.outer_histogram[offset]
        if side.is_right:
            members = binning.total_histogram[offset] - members
        if count + members >= problem.min_leaf_rows:
            break
        count += members
        length += bins.starts[index + 1] - bins.starts[index]
    return measure_smallest_leaf(
        problem, stump.node, feature, is_right,
        get_rank_range(problem, stump.node, side.feature, side.outer_start, side.outer_stop),
        length, <Py_ssize_t>count,
    )


cdef bint allows_cut(
    const Workspace* workspace, Stump* stump, int feature, Py_ssize_t first, Py_ssize_t last,
    const double* left_sums,
) noexcept nogil:
    """Whether a cut from `first`, which has `left_sums`, to `last` can meet the leaf limits."""
    cdef const Problem* problem = &workspace.problem
    cdef const Node* node = stump.node
    cdef const Side* side = stump.side
    if not node.has_leaf_limits:
        return True
    cdef Py_ssize_t outer_rows = side.outer_stop - side.outer_start - (side.stop - side.start)
    cdef Verdict verdict
    cdef int k
    for k in range(2):
        verdict = check_leaf_sums(
            problem, left_sums, workspace.scan.totals, k,
            node.weightless_row_count + outer_rows + last - first,
        )
        if verdict == FORBIDDEN:
            return False
        if verdict == ALLOWED:
            continue
        if stump.measured_features[k] != feature:
            stump.measured_features[k] = feature
            stump.min_lengths[k] = measure_outer_leaf(workspace, stump, feature, k)
        if (node.row_count - first if k else last) < stump.min_lengths[k]:
            return False
    return True


cdef inline void scan_blocks(
    const Workspace* workspace, Criterion criterion, int channel_count, bint is_small,
    const Vec* histogram, bint is_right,
) noexcept nogil:
    """Compute the cost at every bin edge. Without a bin's rows, it bounds the cuts in that bin."""
    cdef const Problem* problem = &workspace.problem
    cdef Binning binning = workspace.binning
    cdef Scan scan = workspace.scan
    cdef const Vec* whole = <Vec*>binning.total_histogram
    cdef Vec[3] left_registers, right_registers
    cdef Vec* left = &left_registers[0] if is_small else scan.left_sums
    cdef Vec* right = &right_registers[0] if is_small else scan.right_sums
    cdef Vec left_cost, right_cost, bound, min_cost, min_bound, sums
    cdef Py_ssize_t block, index, k, i
    for block in range(binning.block_count):
        for k in range(channel_count):
            left[k], right[k] = splat(0), scan.totals[k]
        left_cost, min_cost, min_bound = splat(0), splat(INFINITY), splat(INFINITY)
        index = binning.blocks[block].first_bin
        for index in range(index, index + binning.blocks[block].bin_count):
            for k in range(channel_count):
                i = index * channel_count + k
                sums = whole[i] - histogram[i] if is_right else histogram[i]
                left[k] += sums
                right[k] -= sums
                scan.prefix_sums[i] = left[k]
            right_cost = compute_leaf_cost(problem, criterion, channel_count, right)
            bound = left_cost + right_cost + binning.interior_penalties[index]
            left_cost = compute_leaf_cost(problem, criterion, channel_count, left)
            scan.bin_bounds[index], scan.edge_costs[index] = bound, left_cost + right_cost
            min_bound, min_cost = vmin(min_bound, bound), vmin(min_cost, left_cost + right_cost)
        scan.min_edge_costs[block], scan.min_bin_bounds[block] = min_cost, min_bound


cdef inline const double* get_prefix_sums(
    const Workspace* workspace, int feature, Py_ssize_t bin_count
) noexcept nogil:
    """Return one lane with the sums of the feature's first `bin_count` bins."""
    if bin_count == 0:
        return workspace.binning.empty_histogram
    return (
        <double*>workspace.scan.prefix_sums + workspace.binning.features[feature].offset
        + (bin_count - 1) * workspace.problem.channel_count * LANES
    )


cdef inline double get_required_cost(const Problem* problem, const Stump* stump) noexcept nogil:
    """A cut improves the stump if its two leaves cost less than this, without their penalty."""
    return stump.search.cost - problem.tolerance - 2 * problem.alpha


cdef inline void accept_cut(
    const Problem* problem, Stump* stump, int feature, Py_ssize_t cut, double cost
) noexcept nogil:
    cdef int32_t rank = get_ranks(problem, feature)[get_order(stump.node, feature)[cut - 1]]
    stump.search.cost, stump.search.tree[0] = cost + 2 * problem.alpha, Split(feature, rank)


cdef void search_edges(const Workspace* workspace, Stump* stump, int feature) noexcept nogil:
    cdef const FeatureBins* bins = &workspace.binning.features[feature]
    cdef const double* costs = get_bin_values(
        &workspace.binning, workspace.scan.edge_costs, feature
    )
    cdef double minimum = (<double*>workspace.scan.min_edge_costs)[feature], required
    cdef Py_ssize_t index, cut
    cdef int attempt
    # The minimum is usually allowed, so the first attempt tries nothing else.
    for attempt in range(2):
        required = get_required_cost(&workspace.problem, stump)
        for index in range(bins.count - 1):
            if minimum >= required:
                return
            if costs[index * LANES] == minimum or (attempt and costs[index * LANES] < required):
                cut = bins.starts[index + 1]
                if allows_cut(
                    workspace, stump, feature, cut, cut,
                    get_prefix_sums(workspace, feature, index + 1),
                ):
                    accept_cut(&workspace.problem, stump, feature, cut, costs[index * LANES])
                    required = get_required_cost(&workspace.problem, stump)


cdef Py_ssize_t list_member_cuts(
    const Workspace* workspace, const Stump* stump, int feature, Py_ssize_t index
) noexcept nogil:
    """List a bin's start and the cut after each of its rows on the side; return their count."""
    cdef const int32_t* starts = workspace.binning.features[feature].starts
    cdef const int32_t* order = get_order(stump.node, feature)
    cdef int32_t* cuts = workspace.scan.cuts
    cdef const Side* side = stump.side
    cdef RankRange members = get_rank_range(
        &workspace.problem, stump.node, side.feature, side.start, side.stop
    )
    cdef Py_ssize_t position, count = 1
    cuts[0] = starts[index]
    for position in range(starts[index], starts[index + 1]):
        cuts[count] = position + 1
        count += contains_row(members, order[position])
    cuts[count] = starts[index + 1]
    return count


cdef void try_equal_cuts(
    const Workspace* workspace, Stump* stump, int feature, Py_ssize_t first, Py_ssize_t stop,
    const double* left_sums, double cost,
) noexcept nogil:
    """Accept the first allowed cut of a range whose rows are all off the side."""
    cdef const int32_t* order = get_order(stump.node, feature)
    cdef const int32_t* ranks = get_ranks(&workspace.problem, feature)
    cdef Py_ssize_t cut
    for cut in range(max(first, 1), stop):
        if ranks[order[cut - 1]] != ranks[order[cut]] and allows_cut(
            workspace, stump, feature, cut, cut, left_sums
        ):
            accept_cut(&workspace.problem, stump, feature, cut, cost)
            return


cdef inline void search_bin_as(
    const Workspace* workspace, Criterion criterion, int channel_count, bint is_small,
    Stump* stump, int feature, Py_ssize_t index,
) noexcept nogil:
    """Try every cut inside one bin, with one cut in each lane."""
    cdef const Problem* problem = &workspace.problem
    cdef Scan scan = workspace.scan
    cdef const int32_t* order = get_order(stump.node, feature)
    cdef const double* before = get_prefix_sums(workspace, feature, index)
    cdef const Row* rows = stump.node.rows
    cdef size_t i, k, lane, count = list_member_cuts(workspace, stump, feature, index)
    cdef size_t group, group_count = (count + LANES - 1) // LANES
    cdef double[3] sum_registers
    cdef Vec[3] right_registers
    cdef double* sums = &sum_registers[0] if is_small else <double*>scan.left_sums
    cdef Vec* right = &right_registers[0] if is_small else scan.right_sums
    cdef Vec* left
    cdef Vec costs
    for k in range(<size_t>channel_count):
        sums[k] = before[k * LANES]
    for i in range(group_count * LANES):
        if 0 < i < count:
            add_row(criterion, channel_count, sums, rows[order[scan.cuts[i] - 1]])
        for k in range(<size_t>channel_count):
            (<double*>(scan.cut_sums + i // LANES * channel_count + k))[i % LANES] = sums[k]
    for group in range(group_count):
        i, left = group * LANES, scan.cut_sums + group * channel_count
        for k in range(<size_t>channel_count):
            right[k] = scan.totals[k] - left[k]
        costs = compute_leaf_cost(problem, criterion, channel_count, left)
        costs += compute_leaf_cost(problem, criterion, channel_count, right)
        if reduce_min(costs) >= get_required_cost(problem, stump):
            continue
        for lane in range(min(count - i, <size_t>LANES)):
            if get_lane(&costs, lane) < get_required_cost(problem, stump):
                try_equal_cuts(
                    workspace, stump, feature, scan.cuts[i + lane], scan.cuts[i + lane + 1],
                    <double*>left + lane, get_lane(&costs, lane),
                )


cdef void search_bin(
    const Workspace* workspace, Stump* stump, int feature, Py_ssize_t index
) noexcept nogil:
    cdef const Problem* problem = &workspace.problem
    if problem.criterion == SQUARED_ERROR:
        search_bin_as(workspace, SQUARED_ERROR, 3, True, stump, feature, index)
    elif problem.channel_count == 2:
        search_bin_as(workspace, problem.criterion, 2, True, stump, feature, index)
    else:
        search_bin_as(
            workspace, problem.criterion, problem.channel_count, False, stump, feature, index
        )


cdef int search_bins(Workspace* workspace, Stump* stump, int feature) except -1 nogil:
    """Search the feature's bins whose bound is under the limit."""
    cdef const Problem* problem = &workspace.problem
    cdef const FeatureBins* bins = &workspace.binning.features[feature]
    cdef const double* bounds = get_bin_values(
        &workspace.binning, workspace.scan.bin_bounds, feature
    )
    cdef const double* before
    cdef Search* search = stump.search
    cdef double bound, min_bound = search.bound, limit = get_limit(search)
    cdef Py_ssize_t index, start, stop
    for index in range(bins.count):
        bound = bounds[index * LANES] + 2 * problem.alpha
        if bound < limit:
            before = get_prefix_sums(workspace, feature, index)
            bound = max(bound, 2 * problem.alpha + compute_corner_bound(
                problem, before, get_prefix_sums(workspace, feature, index + 1),
                workspace.scan.totals,
            ))
            if bound < limit and not workspace.is_timed_out:
                start, stop = bins.starts[index], bins.starts[index + 1]
                if allows_cut(workspace, stump, feature, start, stop, before):
                    search_bin(workspace, stump, feature, index)
                    record_work(workspace, (stop - start) * get_leaf_work(problem))
                    limit = get_limit(search)
                continue
        min_bound = min(min_bound, bound)
    search.bound = min_bound
    return 0


cdef void scan_histogram(
    const Workspace* workspace, const Vec* histogram, bint is_right
) noexcept nogil:
    cdef const Problem* problem = &workspace.problem
    if problem.criterion == SQUARED_ERROR:
        scan_blocks(workspace, SQUARED_ERROR, 3, True, histogram, is_right)
    elif problem.criterion == GINI and problem.channel_count == 2:
        scan_blocks(workspace, GINI, 2, True, histogram, is_right)
    elif problem.criterion == ZERO_ONE and problem.channel_count == 2:
        scan_blocks(workspace, ZERO_ONE, 2, True, histogram, is_right)
    else:
        scan_blocks(workspace, problem.criterion, problem.channel_count, False, histogram, is_right)


cdef inline void start_from_leaf(
    const Problem* problem, const Vec* totals, Search* search
) noexcept nogil:
    cdef Vec cost = compute_leaf_cost(problem, problem.criterion, problem.channel_count, totals)
    search.cost = search.bound = get_first_lane(cost) + problem.alpha
    search.tree[0].feature = -1


cdef int solve_stump(
    Workspace* workspace, const Node* node, const Side* side, const double* left_histogram,
    Search* search,
) except -1 nogil:
    cdef const Problem* problem = &workspace.problem
    cdef const double* min_costs = <double*>workspace.scan.min_edge_costs
    cdef const double* whole = get_totals(workspace, workspace.binning.total_histogram)
    cdef Stump stump
    stump.node, stump.side, stump.search = node, side, search
    stump.measured_features[0] = stump.measured_features[1] = -1
    cdef double total, bound
    cdef int k, feature, best_feature = 0
    for k in range(problem.channel_count):
        total = get_totals(workspace, left_histogram)[k * LANES]
        workspace.scan.totals[k] = splat(whole[k * LANES] - total if side.is_right else total)
    start_from_leaf(problem, workspace.scan.totals, search)
    if get_required_cost(problem, &stump) <= 0:
        return 0
    scan_histogram(workspace, <const Vec*>left_histogram, side.is_right)
    record_work(workspace, workspace.binning.bin_count * LANES * get_leaf_work(problem))
    for feature in range(problem.feature_count):
        if min_costs[feature] < min_costs[best_feature]:
            best_feature = feature
    search_edges(workspace, &stump, best_feature)
    for feature in range(problem.feature_count):
        if min_costs[feature] < get_required_cost(problem, &stump):
            search_edges(workspace, &stump, feature)
    for feature in range(problem.feature_count):
        bound = (<double*>workspace.scan.min_bin_bounds)[feature] + 2 * problem.alpha
        if bound < get_limit(search):
            search_bins(workspace, &stump, feature)
        else:
            search.bound = min(search.bound, bound)
    search.bound = min(search.bound, search.cost)
    return 0
