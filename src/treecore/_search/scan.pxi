# Stage 4: from cumulative sums, score the upper edge of each bin and bound the gains inside it.
#
# `scan_bins` and `score_candidates` are templates. A criterion passes them its formulas as
# constants, which the compiler inlines, so that no call is made per bin.

cdef inline void scan_histogram(
    const NodeStatistics* node, BlockState* state, double min_useful_gain, Workspace* workspace
) noexcept nogil:
    cdef ScanResult* scan = &state.scan
    scan.max_gain = scan.max_bound = splat(-1)
    scan.multiway_gain_bound = splat(INFINITY)
    node.criterion.scan_histogram(node, state, min_useful_gain, workspace.vectors)
    scan.max_gain = where_set(state.block.numeric_mask, scan.max_gain, splat(-1))
    scan.max_bound = where_set(state.plan.refinable_mask, scan.max_bound, splat(-1))


cdef inline void scan_bins(
    const NodeStatistics* node, BlockState* state, double min_useful_gain, Vec* vector_buffer,
    GainFunction compute_gain, BoundFunction compute_bound, bint is_scalar,
) noexcept nogil:
    cdef int side
    for side in range(1 + state.plan.has_missing):
        if state.plan.refinable_mask:
            scan_side(
                node, state, min_useful_gain, vector_buffer, compute_gain, compute_bound, side,
                is_scalar, True,
            )
        else:
            scan_side(node, state, 0, vector_buffer, compute_gain, NULL, side, is_scalar, False)


cdef inline void scan_side(
    const NodeStatistics* node, BlockState* state, double min_useful_gain, Vec* vector_buffer,
    GainFunction compute_gain, BoundFunction compute_bound, int side, bint is_scalar,
    bint is_refinable,
) noexcept nogil:
    """One pass over the bins, with the missing values on the given side."""
    cdef Py_ssize_t index, n_bins = state.plan.n_bins
    cdef int k, width = SCALAR_WIDTH if is_scalar else STATISTICS + node.n_statistics
    cdef Vec[5 * SCALAR_WIDTH] registers
    cdef Vec* left = &registers[0] if is_scalar else vector_buffer
    cdef Vec* right = left + width
    cdef Vec* gains = state.scan.gains + side * n_bins
    cdef Vec* bounds = state.scan.bounds
    cdef const Vec* signs = &state.block.monotonic_signs if state.block.has_monotonic else NULL
    cdef BinContext bin = BinContext(
        left, left + 2 * width, right, left + 3 * width, left + 4 * width, signs, splat(0),
        splat(0), min_useful_gain,
    )
    cdef Vec gain, bound, max_gain = state.scan.max_gain, max_bound = state.scan.max_bound
    cdef Vec mode_distance = -load_integers(state.plan.mode_bins)
    if side == LEFT:
        read_bin(node, state, n_bins, &bin, is_scalar, is_refinable)
    for k in range(width):
        left[k] = bin.sums[k] if side == LEFT else splat(0)
        right[k] = node.totals[k] - left[k]
    for index in range(n_bins):
        read_bin(node, state, index, &bin, is_scalar, is_refinable)
        for k in range(width):
            right[k] -= bin.sums[k]
        if is_refinable:
            bin.min_left_weight = get_min_side_weight(node, left)
            bin.min_right_weight = get_min_side_weight(node, right)
            bound = constrain_bound(node, &bin, compute_bound(node, &bin))
            bound = where_ge(splat(0), mode_distance * mode_distance, splat(-1), bound)
            mode_distance += 1.0
            bounds[index] = vmax(bound, bounds[index]) if side == LEFT else bound
            max_bound = vmax(bound, max_bound)
        for k in range(width):
            left[k] += bin.sums[k]
        gain = compute_gain(node, left, right)
        gains[index] = gain = apply_constraints(node, left, right, signs, gain, is_scalar)
        max_gain = vmax(gain, max_gain)
    state.scan.max_gain, state.scan.max_bound = max_gain, max_bound


cdef inline Vec get_min_side_weight(const NodeStatistics* node, const Vec* side) noexcept nogil:
    return vmax(side[WEIGHT] + node.min_row_weight, splat(node.min_side_weight))


cdef inline Vec compute_max_deviation(
    const NodeStatistics* node, const BinContext* bin, int k, bint is_scalar
) noexcept nogil:
    """The largest magnitude that the left side's residual sum can have inside the bin."""
    cdef Vec start = bin.before[STATISTICS + k] - bin.before[WEIGHT] * node.means[k]
    cdef Vec above, below
    if not is_scalar and node.is_per_class:
        above = start + bin.sums[STATISTICS + k] * (1 - node.means[k])
        below = (bin.sums[WEIGHT] - bin.sums[STATISTICS + k]) * node.means[k] - start
    else:
        above = start + bin.positive_residual_sums[k]
        below = bin.negative_residual_sums[k] - start
    if bin.monotonic_signs != NULL and (is_scalar or k == node.monotonic_index):
        above = where_ge(splat(0), bin.monotonic_signs[0], above, splat(0))
        below = where_ge(bin.monotonic_signs[0], splat(0), below, splat(0))
    return vmax(above, below)


cdef inline int select_best_edge(
    const NodeStatistics* node, const BlockState* states, int n_blocks, SplitSelector* selector
) noexcept nogil:
    """Submit the first best edge. If it wins, return its feature's index in the group; else -1."""
    cdef double[FEATURE_GROUP_SIZE] by_feature
    cdef Vec maximum = splat(-1)
    cdef int b, bin = 0
    for b in range(n_blocks):
        (<Vec*>by_feature)[b] = states[b].scan.max_gain
        maximum = vmax(maximum, states[b].scan.max_gain)
    cdef double max_gain = reduce_max(maximum), threshold = get_tie_threshold(selector, max_gain)
    if max_gain < threshold:
        return -1
    cdef Side side = UNDECIDED
    cdef int index = find_first_candidate(by_feature, NULL, 1, threshold, &side)
    cdef const BlockState* state = &states[index // LANES]
    cdef int lane = index % LANES
    cdef bint has_missing = has_missing_bin(node, state, lane)
    while has_missing and get_bin_weight(node, state, lane, bin) == 0:  # a cached bin may be empty
        bin += 1
    cdef const double* gains = <const double*>(state.scan.gains + bin) + lane
    cdef const double* missing_left = gains + state.plan.n_bins * LANES if has_missing else NULL
    cdef int offset = find_first_candidate(gains, missing_left, LANES, threshold, &side)
    cdef double gain = (missing_left if side == LEFT else gains)[offset * LANES]
    cdef const Feature* feature = &state.block.features[lane]
    if not update_best_split(selector, feature.order, feature.index, bin + offset, max_gain, gain):
        return -1
    selector.best.missing_side = side
    return index


cdef inline void store_candidate(
    const NodeStatistics* node, double* batch, int index, const double* sums, bint is_scalar
) noexcept nogil:
    """Put one left side's sums in a batch."""
    cdef int k
    for k in range(SCALAR_WIDTH if is_scalar else node.width):
        batch[k * BATCH_STRIDE + index] = sums[k]


cdef inline double score_batch(
    const NodeStatistics* node, Workspace* workspace, int count, const double* base,
    double monotonic_sign, double* gains,
) noexcept nogil:
    """Score the workspace's batch. Return the maximum gain, ignoring all constraints."""
    cdef CandidateBatch batch = CandidateBatch(
        workspace.batch, base, count, monotonic_sign, workspace.vectors, gains
    )
    return node.criterion.score_batch(node, &batch)


cdef inline double score_candidates(
    const NodeStatistics* node, const CandidateBatch* batch, GainFunction compute_gain,
    bint is_scalar,
) noexcept nogil:
    cdef int i, k, count = batch.count
    cdef int width = SCALAR_WIDTH if is_scalar else STATISTICS + node.n_statistics
    cdef Vec[2 * SCALAR_WIDTH] registers
    cdef Vec* left = &registers[0] if is_scalar else batch.vector_buffer
    cdef Vec* right = left + width
    cdef Vec gain, low, signs = splat(batch.monotonic_sign), maximum = splat(-1)
    for i in range((count + LANES - 1) // LANES):
        for k in range(width):
            left[k] = (<Vec*>(batch.sums + k * BATCH_STRIDE))[i] + batch.base[k]
            right[k] = node.totals[k] - left[k]
            if not is_scalar and node.needs_extended_precision:
                low = (<Vec*>(batch.sums + (width + k) * BATCH_STRIDE))[i] + batch.base[width + k]
                left[k] += low
                right[k] += node.totals[width + k] - low
        gain = compute_gain(node, left, right)
        low = where_ge(get_lane_indices(), splat(count - i * LANES), maximum, gain)
        maximum = vmax(low, maximum)
        (<Vec*>batch.gains)[i] = apply_constraints(
            node, left, right, &signs if batch.monotonic_sign else NULL, gain, is_scalar
        )
    return reduce_max(maximum)


cdef inline Vec sum_squared_differences(
    const NodeStatistics* node, const Vec* left, const Vec* right, int n_statistics
) noexcept nogil:
    """The gain in squared error, which the searches for a scalar quadratic node call directly."""
    cdef Vec difference = left[STATISTICS] * right[WEIGHT] - right[STATISTICS] * left[WEIGHT]
    cdef Vec total = difference * difference
    cdef int k
    for k in range(STATISTICS + 1, STATISTICS + n_statistics):
        difference = left[k] * right[WEIGHT] - right[k] * left[WEIGHT]
        total += difference * difference
    return total * node.inverse_weight / (left[WEIGHT] * right[WEIGHT])


cdef inline Vec score_scalar_side(const NodeStatistics* node, const Vec* left) noexcept nogil:
    cdef Vec[SCALAR_WIDTH] right
    cdef int k
    for k in range(SCALAR_WIDTH):
        right[k] = node.totals[k] - left[k]
    cdef Vec gain = sum_squared_differences(node, left, right, 1)
    return apply_constraints(node, left, right, NULL, gain, True)


cdef inline Vec score_left_sums(
    const NodeStatistics* node, const double* weights, const double* targets, RowStatistics base,
    Py_ssize_t count, double* gains,
) noexcept nogil:
    """Score `base` plus each of `count` left sides, whose weights may contain packed counts."""
    cdef Vec[SCALAR_WIDTH] left
    cdef Vec gain, maximum = splat(-1)
    cdef Py_ssize_t i
    for i in range((count + LANES - 1) // LANES):
        left[COUNT], left[WEIGHT] = splat(0), (<const Vec*>weights)[i] + base.weight
        left[STATISTICS] = (<const Vec*>targets)[i] + base.weighted_target
        if node.count_increment:
            left[WEIGHT] = unpack_count(left[WEIGHT], &left[COUNT])
        (<Vec*>gains)[i] = gain = score_scalar_side(node, left)
        maximum = vmax(gain, maximum)
    return maximum
