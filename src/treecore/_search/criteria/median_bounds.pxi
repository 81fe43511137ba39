# Bound the gain in absolute error of a block's features, so that few of them need sorting.
#
# Let far(d) be the weight of a side's rows that lie more than d above the node's median. Raising
# the side's value gains the integral over d of max(0, 2 far(d) - the side's weight); likewise
# lowering it. Rows are bucketed by that distance, and taken to lie at their bucket's outer edge.

cdef enum:
    MAX_BUCKETS = 64

# In order of target: those below the median from the outermost, then those above.
cdef struct DistanceBuckets:
    int count
    int n_below
    int32_t* row_buckets
    double[MAX_BUCKETS] widths


cdef void create_buckets(const NodeRows* rows, DistanceBuckets* buckets) noexcept nogil:
    cdef const RankedRow* ranked = get_ranked_rows(rows, 0)
    cdef Py_ssize_t rank, stop, start = 0, n_below = 0, n = rows.count, half = MAX_BUCKETS // 2
    cdef int index
    while ranked[n_below].target < 0:
        n_below += 1
    buckets.n_below = min(n_below, half)
    buckets.count = buckets.n_below + min(n - n_below, half)
    for index in range(buckets.count):
        if index < buckets.n_below:
            stop = n_below * (index + 1) // buckets.n_below
            buckets.widths[index] = ranked[stop].target if stop < n_below else 0
            buckets.widths[index] -= ranked[start].target
        else:
            stop = (n - n_below) * (buckets.count - index - 1) // (buckets.count - buckets.n_below)
            stop = n - stop
            buckets.widths[index] = ranked[stop - 1].target - ranked[max(start - 1, n_below)].target
        for rank in range(start, stop):
            buckets.row_buckets[ranked[rank].index] = index
        start = stop


cdef inline Vec get_total_weight(const DistanceBuckets* buckets, const Vec* far) noexcept nogil:
    return far[buckets.n_below] + far[buckets.n_below - 1] if buckets.n_below else far[0]


cdef inline Vec compute_median_bin_bound(
    const NodeStatistics* node, const BlockState* state, const DistanceBuckets* buckets,
    Py_ssize_t bin, const Vec* total, Vec* before, Vec n_before,
) noexcept nogil:
    """Bound the thresholds inside and after a bin, and add it to `before`."""
    cdef const Vec* inside = state.histogram.sums + bin * buckets.count
    cdef Vec zero = splat(0), gain = zero, count = state.histogram.counts[bin], left, right
    # In a refinable lane, either side may get just those of the bin's rows that help it.
    cdef Vec is_refinable = where_set(state.plan.refinable_mask, splat(1), zero)
    is_refinable = where_ge(count, splat(2), is_refinable, zero)
    if state.plan.refinable_mask:
        left = load_integers(state.plan.mode_bins) - <double>bin
        is_refinable = where_ge(zero, left * left, zero, is_refinable)
    cdef Vec left_weight = get_total_weight(buckets, before) + get_total_weight(buckets, inside)
    cdef Vec right_weight = get_total_weight(buckets, total) - left_weight
    left_weight -= is_refinable * get_total_weight(buckets, inside)
    cdef Vec far, movable
    cdef Py_ssize_t index
    for index in range(buckets.count):
        far, movable = before[index] + inside[index], is_refinable * inside[index]
        before[index] = far
        left = vmax(far + far - movable - left_weight, zero)
        far = total[index] - far
        right = vmax(far + far + movable - right_weight, zero)
        gain += (left + right) * buckets.widths[index]
    left = n_before + count
    right = <double>node.n_rows - left + is_refinable * (count - 1.0)
    return where_ge(vmin(left, right), splat(node.config.min_leaf_rows), gain, splat(-1))


cdef int compute_median_block_bound(
    const NodeStatistics* node, const NodeRows* rows, BlockState* state,
    const DistanceBuckets* buckets, double* bounds, Workspace* workspace,
) except -1 nogil:
    cdef BinPlan* plan = &state.plan
    create_bins(&state.block, rows.count, min(compute_bin_budget(node), <int>MAX_BOUND_BINS), plan)
    cdef Py_ssize_t bin, index, count = buckets.count, n_bins = plan.n_bins
    cdef Vec* sums = <Vec*>get_buffer(
        workspace, HISTOGRAMS, (2 * MAX_BOUND_BINS + 4) * (MAX_BUCKETS + 1) * sizeof(Vec)
    )
    cdef Vec* counts = sums + (n_bins + 1) * count
    cdef Vec[MAX_BUCKETS] total, before
    cdef Vec* far
    cdef Vec n_before, bound = splat(-1)
    cdef int missing_left, mask = state.block.numeric_mask
    state.histogram = Histogram(sums, counts, (n_bins + 1) * (count + 1))
    clear_histogram(&state.histogram, workspace.zeros[0])
    add_indexed_weights(rows, state.block.bins, buckets.row_buckets, count, sums, mask)
    add_row_counts(state.block.bins, rows.count, plan.histogram_mask, counts)
    for index in range(count):
        total[index] = splat(0)
    for bin in range(n_bins + plan.has_missing):
        far = sums + bin * count
        for index in range(1, buckets.n_below):
            far[index] += far[index - 1]
        for index in range(count - 2, buckets.n_below - 1, -1):
            far[index] += far[index + 1]
        for index in range(count):
            total[index] += far[index]
    for missing_left in range(1 + plan.has_missing):
        for index in range(count):
            before[index] = sums[n_bins * count + index] if missing_left else splat(0)
        n_before = counts[n_bins] if missing_left else splat(0)
        for bin in range(n_bins):
            bound = vmax(
                compute_median_bin_bound(node, state, buckets, bin, total, before, n_before), bound
            )
            n_before += counts[bin]
    (<Vec*>bounds)[0] = where_set(mask, bound, splat(-1))
    return count_work(workspace, LANES * (rows.count + n_bins * count))


cdef int compute_median_bounds(
    const NodeStatistics* node, const NodeRows* rows, BlockState* states, int n_blocks,
    double* bounds, double* known_gain, Workspace* workspace,
) except -1 nogil:
    cdef const SearchConfig* config = node.config
    cdef DistanceBuckets buckets
    cdef int b
    # The bound subtracts weights, so their rounding must be slight beside the node's cost.
    if (
        config.n_outputs == 1 and not config.has_random_splits
        and node.totals[WEIGHT] < 1e5 * node.cost
    ):
        buckets.row_buckets = workspace.boundary_buffer
        create_buckets(rows, &buckets)
        for b in range(n_blocks):
            compute_median_block_bound(
                node, rows, &states[b], &buckets, &bounds[b * LANES], workspace
            )
    return 0
