# Put each row of a block in a bin: by a plan, by rank in a small node, or by a random threshold.

cdef enum:
    MAX_RANKED_ROWS = 48  # up to here, comparing all pairs is faster than bounding and refining


cdef inline void create_bins(
    FeatureBlock* block, Py_ssize_t n_rows, int budget, BinPlan* plan
) noexcept nogil:
    """Plan and assign bins."""
    cdef int lane, max_codes = 0
    cdef CodeRange code_range
    for lane in range(LANES):
        if not block.features[lane].column.n_categories:
            max_codes = max(max_codes, block.features[lane].column.n_codes)
    if n_rows <= MAX_RANKED_ROWS and max_codes > 2 * budget:
        assign_bins_by_rank(block, n_rows, plan)
        if max_codes > MAX_CODES:
            find_refinable_ranks(block, n_rows, plan)
    else:
        code_range = find_code_range(block, n_rows)
        plan_bins(block, &code_range, budget, plan)
        assign_present_bins(plan, block, n_rows)
    if plan.has_missing:
        plan.has_missing = assign_missing_bins(plan, block, n_rows)


cdef inline void assign_bins(
    const BinPlan* plan, FeatureBlock* block, Py_ssize_t n_rows
) noexcept nogil:
    """Follow a plan that was made for these rows or for a superset of them."""
    assign_present_bins(plan, block, n_rows)
    if plan.has_missing:
        assign_missing_bins(plan, block, n_rows)


cdef inline void ensure_block_rows(
    const NodeStatistics* node, const NodeRows* rows, BlockState* state
) noexcept nogil:
    cdef const FeatureBlock** owner = state.block.buffer_owner
    if owner != NULL:
        state.block.has_rows, owner[0] = owner[0] == &state.block, &state.block
    if not state.block.has_rows:
        gather_codes(&node.config.data, rows, state, 1)
        assign_bins(&state.plan, &state.block, rows.count)
        state.block.has_rows = True


cdef void assign_present_bins(
    const BinPlan* plan, FeatureBlock* block, Py_ssize_t n_rows
) noexcept nogil:
    cdef const Codes* codes = <const Codes*>block.codes
    cdef Codes* bins = <Codes*>block.bins
    cdef const BinMapping* mapping = &plan.mapping
    cdef Codes offset, bin, in_tails, lowest = broadcast_row(plan.lowest_codes)
    cdef Py_ssize_t i, n_vectors = count_code_vectors(n_rows)
    if plan.identity_mask == plan.histogram_mask:
        for i in range(n_vectors):
            bins[i] = subtract_codes(codes[i], lowest)
        return
    cdef Codes lower = broadcast_row(mapping.lower_tail), upper = broadcast_row(mapping.upper_tail)
    cdef Codes slope = broadcast_row(mapping.slope), tail_slope = broadcast_row(mapping.tail_slope)
    cdef Codes below_mode = broadcast_row(mapping.below_mode)
    cdef Codes at_mode = broadcast_row(mapping.at_mode)
    cdef Codes is_identity = broadcast_row(mapping.is_identity)
    for i in range(n_vectors):
        offset = subtract_codes(codes[i], lowest)
        in_tails = subtract_codes(offset, subtract_saturated(offset, lower))
        in_tails = add_codes(in_tails, subtract_saturated(offset, upper))
        bin = add_codes(multiply_high(offset, slope), multiply_high(in_tails, tail_slope))
        bin = subtract_codes(bin, compare_less(below_mode, codes[i]))
        bin = subtract_codes(bin, compare_less(at_mode, codes[i]))
        bins[i] = select_codes(is_identity, offset, bin)


cdef inline bint assign_missing_bins(
    const BinPlan* plan, FeatureBlock* block, Py_ssize_t n_rows
) noexcept nogil:
    """Return whether a lane with bins has a missing value."""
    cdef const Codes* codes = <const Codes*>block.codes
    cdef Codes* bins = <Codes*>block.bins
    cdef Codes is_missing, seen = broadcast_code(0), last = broadcast_code(plan.n_bins)
    cdef int16_t[LANES] seen_by_lane
    cdef Py_ssize_t i
    for i in range(count_code_vectors(n_rows)):
        is_missing = compare_equal(codes[i], broadcast_code(MISSING_CODE))
        bins[i] = select_codes(is_missing, last, bins[i])
        seen = min_codes(seen, is_missing)
    reduce_min_codes(seen, seen_by_lane)
    cdef bint has_missing = False
    for i in range(LANES):
        has_missing |= (seen_by_lane[i] != 0) & (plan.histogram_mask >> i)
    return has_missing


cdef inline void assign_bins_by_rank(
    FeatureBlock* block, Py_ssize_t n_rows, BinPlan* plan
) noexcept nogil:
    """A row's bin is the number of rows with a lower code."""
    cdef const Codes* codes = <const Codes*>block.codes
    cdef Codes other
    cdef Codes[4] ranks
    cdef Py_ssize_t i, j, k
    plan.n_bins, plan.identity_mask, plan.refinable_mask = n_rows, 0, 0
    plan.histogram_mask = block.numeric_mask
    for i in range(0, count_code_vectors(n_rows), 4):
        for k in range(4):
            ranks[k] = broadcast_code(0)
        for j in range(n_rows):
            other = broadcast_row(block.codes + j * LANES)
            for k in range(4):
                ranks[k] = count_less(ranks[k], other, codes[i + k])
        for k in range(4):
            (<Codes*>block.bins)[i + k] = ranks[k]
    for k in range(block.n_lanes if block.numeric_mask + 1 != 1 << block.n_lanes else 0):
        plan.histogram_mask |= (block.features[k].column.n_codes <= MAX_CODES) << k


cdef inline void find_refinable_ranks(
    const FeatureBlock* block, Py_ssize_t n_rows, BinPlan* plan
) noexcept nogil:
    """Mark the lanes in which two rows have a code that stands for several values."""
    cdef int16_t[LANES] rank_sums
    cdef Codes total = broadcast_code(0)
    cdef const QuantizedColumn* column
    cdef uint8_t[MAX_RANKED_ROWS] seen
    cdef Py_ssize_t i, n_pairs = n_rows * (n_rows - 1) // 2
    cdef int lane, is_shared, mode_bin, bin, code
    for i in range(n_rows):
        total = add_codes(total, broadcast_row(block.bins + i * LANES))
    memcpy(rank_sums, &total, sizeof(rank_sums))
    store_integers(plan.mode_bins, splat(-1))
    for lane in range(block.n_lanes):
        column = block.features[lane].column
        # Ranks without a tie sum to the number of pairs.
        if column.values != NULL or column.n_categories or rank_sums[lane] == n_pairs:
            continue
        memset(seen, 0, sizeof(seen))
        mode_bin = n_rows  # missing values have a rank, but no row stays in that bin
        for i in range(n_rows):
            bin, code = block.bins[i * LANES + lane], block.codes[i * LANES + lane]
            plan.refinable_mask |= seen[bin] << lane
            seen[bin] = is_shared = (code != column.mode_code) & (code != MISSING_CODE)
            mode_bin = min(mode_bin, bin | is_shared << 12)
        plan.mode_bins[lane] = mode_bin


cdef int create_random_bins(
    const NodeStatistics* node, const NodeRows* rows, BlockState* state, Workspace* workspace
) except -1 nogil:
    """Two bins per lane, on either side of a drawn threshold."""
    cdef Py_ssize_t i, n = rows.count
    cdef Vec* values = <Vec*>get_buffer(workspace, RAW_VALUES, n * sizeof(Vec))
    cdef const Matrix* X = &node.config.data.X
    cdef const Feature* features = state.block.features
    cdef BinPlan* plan = &state.plan
    cdef Vec x, low = splat(INFINITY), high = splat(-INFINITY)
    cdef Py_ssize_t[LANES] offsets
    cdef double[LANES] lanes
    cdef int lane
    for lane in range(LANES):
        offsets[lane] = features[lane].index * X.column_stride
    for i in range(n):
        prefetch(X.data + rows.indices[min(i + 24, n - 1)] * X.row_stride + offsets[0])
        for lane in range(LANES):
            lanes[lane] = read_value(
                X.data + rows.indices[i] * X.row_stride + offsets[lane], X.is_float32
            )
        values[i] = x = make_vector(lanes)
        low, high = vmin(x, low), vmax(x, high)
    plan.n_bins, plan.identity_mask, plan.refinable_mask = 2, 0, 0
    plan.histogram_mask = state.block.numeric_mask
    for lane in range(LANES):
        plan.random_thresholds[lane] = draw_threshold(
            node.seed, features[lane].index, get_lane(&low, lane), get_lane(&high, lane)
        )
    cdef Vec thresholds = (<Vec*>plan.random_thresholds)[0]
    for i in range(n):
        x = values[i]
        x = where_ge(thresholds, x, splat(0), where_ge(x, thresholds, splat(1), splat(2)))
        store_integers(<int32_t*>values + i * LANES, x)
    for i in range(n * LANES):
        state.block.bins[i] = (<int32_t*>values)[i]
    return 0


cdef inline void find_edge_codes(
    const FeatureBlock* block, Py_ssize_t n_rows, int lane, SplitInfo* split
) noexcept nogil:
    """Set the highest code in the bins up to `split.bin`, and the lowest in the rest."""
    cdef const Codes* codes = <const Codes*>block.codes
    cdef Codes is_right, last = broadcast_code(split.bin), missing = broadcast_code(MISSING_CODE)
    cdef Codes low = missing, high = missing
    cdef int16_t[LANES] lows, highs
    cdef Py_ssize_t i
    for i in range(count_code_vectors(n_rows)):
        is_right = compare_less(last, (<const Codes*>block.bins)[i])
        low = min_codes(low, select_codes(is_right, missing, reverse_codes(codes[i])))
        high = min_codes(high, select_codes(is_right, codes[i], missing))
    reduce_min_codes(low, lows)
    reduce_min_codes(high, highs)
    split.kind, split.low_code, split.high_code = BY_CODE, -1 - lows[lane], highs[lane]
