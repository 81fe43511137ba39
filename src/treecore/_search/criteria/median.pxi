# Absolute error. Rows are ranked by target once per node, and a running median scores each side.

include "running_median.pxi"
include "median_bounds.pxi"

cdef enum:
    MIN_PREFETCHED_RANKS = 8192  # fewer stay in the CPU cache
    PREFETCH_DISTANCE = 12


cdef inline double compute_absolute_error(
    RowStatistics total, RowStatistics below, double median
) noexcept nogil:
    cdef double targets = total.weighted_target - 2 * below.weighted_target
    return targets - median * (total.weight - 2 * below.weight)


cdef int prepare_median_rows(
    NodeStatistics* node, NodeRows* rows, Node* tree_node, Workspace* workspace
) except -1 nogil:
    """Store each row's rank in `statistic_indices`, and set the node's values and cost."""
    cdef Py_ssize_t i, rank, first_rank, n = rows.count
    cdef int output, n_outputs = node.config.n_outputs
    rows.criterion_data = get_buffer(workspace, CRITERION_ROWS, n * n_outputs * sizeof(RankedRow))
    cdef RankedRow* ranked = <RankedRow*>rows.criterion_data
    cdef SortEntry* entries = <SortEntry*>get_buffer(
        workspace, SORT_ENTRIES, 2 * n * sizeof(SortEntry)
    )
    cdef double weight, half, median
    node.cost = 0
    for output in range(n_outputs):
        for i in range(n):
            entries[i] = SortEntry(encode_sort_key(get_target(node, rows, i, output)), i, 0)
        sort_entries(entries, entries + n, n)
        half, first_rank = 0, 0
        for rank in range(n):
            i = entries[rank].index
            rows.statistic_indices[output * n + i] = rank
            first_rank = first_rank if entries[rank].key == entries[first_rank].key else rank
            ranked[rank] = RankedRow(
                rows.statistics[output * n + i], decode_sort_key(entries[rank].key), i, first_rank
            )
            half += ranked[rank].statistics.weight / 2
        rank, weight = 0, ranked[0].statistics.weight
        while weight < half * (1 - get_tie_tolerance()):
            rank += 1
            weight += ranked[rank].statistics.weight
        median = ranked[rank].target
        if weight <= half * (1 + get_tie_tolerance()):
            median = (median + ranked[rank + 1].target) / 2
        get_node_values(tree_node)[output] = median
        center_on_median(node, output, ranked, ranked[rank].target)
        ranked += n
    return count_work(workspace, 16 * n)


cdef void center_on_median(
    NodeStatistics* node, int output, RankedRow* ranked, double median
) noexcept nogil:
    """Scale the ranked targets and add their cost. About the median, no sum exceeds that cost."""
    cdef double constant, cost = 0
    cdef RowStatistics* row
    cdef Py_ssize_t i
    node.ranges[output].base, node.ranges[output].center = median, 0
    for i in range(node.n_rows):
        row, ranked[i].target = &ranked[i].statistics, scale_target(node, output, ranked[i].target)
        row.weighted_target = row.weight * ranked[i].target
        cost += fabs(row.weighted_target)
    constant = compute_rounding_constant(cost)
    for i in range(node.n_rows):
        row = &ranked[i].statistics
        row.weighted_target = round_to_fixed_point(row.weighted_target, constant)
    node.cost += cost


cdef inline void prefetch_insertions(
    const RunningMedian* median, const RankedRow* ranked, const int32_t* ranks,
    const SortedScan* scan, Py_ssize_t i, Py_ssize_t step,
) noexcept nogil:
    """Load the rank of a later entry, and the row and sums of a nearer one."""
    if not 0 <= i + 2 * PREFETCH_DISTANCE * step < scan.n_present:
        return
    prefetch(&ranks[scan.entries[i + 2 * PREFETCH_DISTANCE * step].index])
    cdef Py_ssize_t rank = ranks[scan.entries[i + PREFETCH_DISTANCE * step].index]
    prefetch(&ranked[rank])
    prefetch(get_rank_sums(median, 0, rank))
    prefetch(get_rank_sums(median, 1, rank))


cdef int compute_median_side_costs(
    const NodeStatistics* node, const NodeRows* rows, const SortedScan* scan, Side side,
    bint has_missing, SideCost* costs, Workspace* workspace,
) except -1 nogil:
    cdef RunningMedian median
    cdef const RankedRow* ranked
    cdef const int32_t* ranks
    cdef Py_ssize_t i, j, index, n = rows.count, step = 1 if side == LEFT else -1
    cdef int output
    cdef double half, target
    memset(costs, 0, scan.n_candidates * sizeof(SideCost))
    for output in range(node.config.n_outputs):
        ranked, ranks = get_ranked_rows(rows, output), rows.statistic_indices + output * n
        start_median(&median, n, workspace)
        for i in range(scan.n_present, scan.n_present + scan.n_missing * has_missing):
            insert_row(&median, &ranked[ranks[scan.entries[i].index]])
        i = 0 if side == LEFT else scan.n_present - 1
        for j in range(scan.n_candidates):
            index = j if side == LEFT else scan.n_candidates - 1 - j
            while i != scan.boundaries[index] + (side == LEFT):
                if n >= MIN_PREFETCHED_RANKS:
                    prefetch_insertions(&median, ranked, ranks, scan, i, step)
                insert_row(&median, &ranked[ranks[scan.entries[i].index]])
                i += step
            half = median.total.weight / 2
            if scan.monotonic_sign:
                seek_weight(&median, half * (1 + get_tie_tolerance()), n)
                costs[index].value = ranked[median.rank].target / 2
                half *= 1 - get_tie_tolerance()
            seek_weight(&median, half, n)
            target = ranked[median.rank].target
            costs[index].value += target / 2
            costs[index].cost += compute_absolute_error(median.total, median.below, target)
            costs[index].weight = median.total.weight
        count_work(workspace, 16 * n)
    return 0


cdef int score_median_rows(
    const NodeStatistics* node, const NodeRows* rows, SortedScan* scan, double known_gain,
    Workspace* workspace,
) except -1 nogil:
    cdef Py_ssize_t i, n_left, count = scan.n_candidates
    cdef SideCost* left = <SideCost*>get_buffer(
        workspace, CRITERION_COSTS, 2 * count * sizeof(SideCost)
    )
    cdef SideCost* right = left + count
    cdef double* gains
    cdef int missing_left
    for missing_left in range(1 + scan.has_missing):
        gains = scan.missing_left_gains if missing_left else scan.gains
        compute_median_side_costs(node, rows, scan, LEFT, missing_left, left, workspace)
        compute_median_side_costs(node, rows, scan, RIGHT, not missing_left, right, workspace)
        for i in range(count):
            n_left = scan.boundaries[i] + 1 + scan.n_missing * missing_left
            gains[i] = compute_gain_of_sides(node, n_left, &left[i], &right[i])
            if scan.monotonic_sign:
                gains[i] = get_first_lane(apply_monotonicity(
                    node, splat(left[i].value), splat(right[i].value), splat(scan.monotonic_sign),
                    splat(gains[i]),
                ))
    return 0


cdef inline Py_ssize_t get_checkpoint_spacing(const SubsetSearch* search) noexcept nogil:
    return max(8, search.count)


cdef int create_checkpoints(SubsetSearch* search) except -1 nogil:
    """Sum each category over the lower ranks at intervals, so that bisection finds a median."""
    cdef Py_ssize_t rank, n = search.rows.count, spacing = get_checkpoint_spacing(search)
    cdef Py_ssize_t size = search.count * sizeof(RowStatistics)
    cdef int output, n_outputs = search.node.config.n_outputs
    cdef const RankedRow* ranked
    search.criterion_data = get_buffer(
        search.workspace, CRITERION_CATEGORIES, n_outputs * (n // spacing + 2) * size
    )
    cdef RowStatistics* sums = <RowStatistics*>search.criterion_data
    for output in range(n_outputs):
        ranked = get_ranked_rows(search.rows, output)
        memset(sums, 0, size)
        for rank in range(n):
            if rank % spacing == 0:
                sums = <RowStatistics*>memcpy(sums + search.count, sums, size)
            add_statistics(
                &sums[search.row_categories[ranked[rank].index]], ranked[rank].statistics, 1
            )
        sums += search.count
    return 0


cdef inline RowStatistics sum_checkpoint(
    const SubsetSearch* search, Py_ssize_t checkpoint, int side
) noexcept nogil:
    cdef const RowStatistics* sums = <RowStatistics*>search.criterion_data
    cdef RowStatistics total = RowStatistics(0, 0)
    cdef int index
    sums += checkpoint * search.count
    for index in range(search.count):
        add_statistics(&total, sums[index], search.trial_sides[index] == side)
    return total


cdef int compute_median_subset_costs(const SubsetSearch* search, SideCost* sides) except -1 nogil:
    cdef Py_ssize_t n = search.rows.count, spacing = get_checkpoint_spacing(search)
    cdef Py_ssize_t first, low, high, middle, rank, n_intervals = (n + spacing - 1) // spacing
    cdef const RankedRow* ranked
    cdef RowStatistics total, below
    cdef int side, output
    cdef bint is_member
    memset(sides, 0, 2 * sizeof(SideCost))
    for output in range(search.node.config.n_outputs):
        first, ranked = output * (n_intervals + 1), get_ranked_rows(search.rows, output)
        for side in range(2):
            total = sum_checkpoint(search, first + n_intervals, side)
            low, high = 0, n_intervals
            while high - low > 1:
                middle = (low + high) // 2
                if 2 * sum_checkpoint(search, first + middle, side).weight < total.weight:
                    low = middle
                else:
                    high = middle
            rank, below = low * spacing, sum_checkpoint(search, first + low, side)
            while rank + 1 < n:
                is_member = search.trial_sides[search.row_categories[ranked[rank].index]] == side
                if 2 * (below.weight + is_member * ranked[rank].statistics.weight) >= total.weight:
                    break
                add_statistics(&below, ranked[rank].statistics, is_member)
                rank += 1
            sides[side].cost += compute_absolute_error(total, below, ranked[rank].target)
            sides[side].weight = total.weight
    return count_work(search.workspace, 256)


cdef int set_median_keys(SubsetSearch* search, int output) except -1 nogil:
    cdef const RankedRow* ranked = get_ranked_rows(search.rows, output)
    cdef double* weights = get_doubles(search.workspace, CANDIDATE_GAINS, search.count)
    cdef Py_ssize_t rank, index
    memset(weights, 0, search.count * sizeof(double))
    for rank in range(search.rows.count):
        index = search.row_categories[ranked[rank].index]
        if rank == 0 or 2 * weights[index] <= get_category_sums(search, index)[WEIGHT]:
            search.order[index] = SortEntry(encode_sort_key(ranked[rank].target), index, 0)
        weights[index] += ranked[rank].statistics.weight
    return 0


cdef double get_median_sign(const NodeRows* rows, Py_ssize_t i, int output) noexcept nogil:
    cdef int32_t rank = rows.statistic_indices[output * rows.stride + i]
    cdef double target = get_ranked_rows(rows, output)[rank].target
    return (target > 0) - (target < 0)


cdef Criterion* absolute_error = register_criterion(("absolute_error",))
absolute_error.is_row_based, absolute_error.prepare_rows = True, prepare_median_rows
# Where most targets are equal, the first of the zero-gain splits would remove one leaf at a time.
absolute_error.zero_gain_fallback = get_criterion("squared_error")
absolute_error.compute_feature_bounds = compute_median_bounds
absolute_error.score_sorted_rows = score_median_rows
absolute_error.prepare_categories = create_checkpoints
absolute_error.compute_subset_costs = compute_median_subset_costs
absolute_error.set_category_keys = set_median_keys
absolute_error.get_robust_target = get_median_sign
