# Stage 3: sum a block's rows by bin. The sums are exact, so histograms add and subtract.
#
# If is_per_class, a bin is one Vec per statistic. Otherwise each output has its own run of bins,
# and a bin is a RowStatistics per lane: two in a refinable block, for rows below and above the
# mean.

cdef inline Py_ssize_t get_pair_stride(bint is_refinable) noexcept nogil:
    return 4 if is_refinable else 2


cdef inline Py_ssize_t count_bin_vectors(
    const NodeStatistics* node, bint is_refinable
) noexcept nogil:
    return node.n_statistics * (1 if node.is_per_class else get_pair_stride(is_refinable))


cdef inline size_t get_block_capacity(const NodeStatistics* node) noexcept nogil:
    """The most vectors that `allocate_block` can take."""
    cdef size_t max_bins = max(2 * compute_bin_budget(node), <int>MAX_RANKED_ROWS) + 4
    return max_bins * (count_bin_vectors(node, True) + 4)


cdef inline Vec* allocate_block(
    const NodeStatistics* node, BlockState* state, Vec* memory, double zero
) noexcept nogil:
    """Take a cleared histogram and a scan result from `memory`, and return what is left of it."""
    cdef const BinPlan* plan = &state.plan
    cdef Py_ssize_t n_bins = plan.n_bins
    cdef Py_ssize_t n_sums = (n_bins + 1) * count_bin_vectors(node, plan.refinable_mask)
    state.histogram = Histogram(
        memory, memory + n_sums, n_sums + (n_bins + 1) * node.has_count_histogram
    )
    clear_histogram(&state.histogram, zero)
    state.scan.gains = memory + state.histogram.size
    state.scan.bounds = state.scan.gains + (n_bins << plan.has_missing)
    return state.scan.bounds + n_bins * (plan.refinable_mask != 0)


cdef inline void clear_histogram(const Histogram* histogram, double zero) noexcept nogil:
    """May clear up to three more vectors. Twice as fast as memset, which a literal 0 would call."""
    cdef Vec* memory = histogram.sums
    cdef Py_ssize_t i
    for i in range((histogram.size + 3) // 4):
        memory[4 * i] = memory[4 * i + 1] = memory[4 * i + 2] = memory[4 * i + 3] = splat(zero)


cdef inline void build_histogram(
    const NodeStatistics* node, const NodeRows* rows, const BinPlan* plan, const int16_t* bins,
    Histogram* histogram,
) noexcept nogil:
    """Add rows to a histogram."""
    if node.is_scalar_quadratic:
        add_scalar_rows(node, rows, plan, bins, histogram.sums)
    else:
        add_general_rows(node, rows, plan, bins, histogram.sums)
    if node.has_count_histogram:
        add_row_counts(bins, rows.count, plan.histogram_mask, histogram.counts)


cdef void add_rows_to_blocks(
    const NodeStatistics* node, const NodeRows* rows, BlockState* states, int n_blocks
) noexcept nogil:
    """Gather and bin rows by the blocks' plans, and add them to the histograms."""
    cdef int b
    gather_codes(&node.config.data, rows, states, n_blocks)
    for b in range(n_blocks):
        assign_bins(&states[b].plan, &states[b].block, rows.count)
        build_histogram(node, rows, &states[b].plan, states[b].block.bins, &states[b].histogram)


cdef void negate_histograms(BlockState* states, int n_blocks) noexcept nogil:
    """Rows that are added between two calls are subtracted."""
    cdef Vec* sums
    cdef Py_ssize_t i, b
    for b in range(n_blocks):
        sums = states[b].histogram.sums
        for i in range(states[b].histogram.size):
            sums[i] = splat(0) - sums[i]


cdef void add_scalar_rows(
    const NodeStatistics* node, const NodeRows* rows, const BinPlan* plan, const int16_t* bins,
    Vec* sums,
) noexcept nogil:
    """Masks of leading lanes are the rule, so they get loops without tests."""
    cdef int mask = plan.histogram_mask
    if mask == (1 << LANES) - 1:
        add_output(node, rows, plan, bins, sums, 0, (1 << LANES) - 1)
    elif mask == 1:
        add_output(node, rows, plan, bins, sums, 0, 1)
    elif LANES > 2 and mask == 3:
        add_output(node, rows, plan, bins, sums, 0, 3)
    elif LANES > 2 and mask == 7:
        add_output(node, rows, plan, bins, sums, 0, 7)
    elif LANES > 4 and mask == 15:
        add_output(node, rows, plan, bins, sums, 0, 15)
    elif LANES > 4 and mask == 31:
        add_output(node, rows, plan, bins, sums, 0, 31)
    elif LANES > 4 and mask == 63:
        add_output(node, rows, plan, bins, sums, 0, 63)
    else:
        add_output(node, rows, plan, bins, sums, 0, mask)


cdef void add_general_rows(
    const NodeStatistics* node, const NodeRows* rows, const BinPlan* plan, const int16_t* bins,
    Vec* sums,
) noexcept nogil:
    cdef int output, mask = plan.histogram_mask, full = (1 << LANES) - 1
    cdef const int32_t* indices
    for output in range(node.config.n_outputs):
        indices = rows.statistic_indices + output * rows.stride
        if node.is_per_class and mask == full:
            add_indexed_weights(rows, bins, indices, node.n_statistics, sums, full)
        elif node.is_per_class:
            add_indexed_weights(rows, bins, indices, node.n_statistics, sums, mask)
        elif mask == full:
            add_output(node, rows, plan, bins, sums, output, full)
        else:
            add_output(node, rows, plan, bins, sums, output, mask)


cdef inline void add_output(
    const NodeStatistics* node, const NodeRows* rows, const BinPlan* plan, const int16_t* bins,
    Vec* sums, int output, int mask,
) noexcept nogil:
    sums += output * (plan.n_bins + 1) * get_pair_stride(plan.refinable_mask)
    if plan.refinable_mask:
        add_pairs(rows, bins, node.count_increment, <double*>sums, output, mask, True)
    else:
        add_pairs(rows, bins, node.count_increment, <double*>sums, output, mask, False)


cdef inline void add_pairs(
    const NodeRows* rows, const int16_t* bins, double count_increment, double* sums, int output,
    int mask, bint is_refinable,
) noexcept nogil:
    cdef Py_ssize_t i, lane, bin, stride = get_pair_stride(is_refinable) * LANES
    cdef const RowStatistics* statistics = rows.statistics + output * rows.stride
    cdef const int32_t* signs = rows.statistic_indices + output * rows.stride
    cdef double* first = sums
    cdef DoublePair pair
    for i in range(rows.count):
        pair = load_incremented_pair(&statistics[i].weight, count_increment)
        if is_refinable:
            first = pin_to_register(sums + <Py_ssize_t>signs[i] * 2 * LANES)
        for lane in range(LANES):
            if mask >> lane & 1:
                bin = <uint16_t>bins[i * LANES + lane]
                add_pair(first + bin * stride + get_pair_offset(lane), pair)


cdef inline void add_indexed_weights(
    const NodeRows* rows, const int16_t* bins, const int32_t* indices, Py_ssize_t n_indices,
    Vec* sums, int mask,
) noexcept nogil:
    cdef Py_ssize_t i, lane, stride = n_indices * LANES
    cdef const RowStatistics* statistics = rows.statistics
    cdef double* first
    cdef double weight
    for i in range(rows.count):
        first, weight = pin_to_register(<double*>(sums + indices[i])), statistics[i].weight
        for lane in range(LANES):
            if mask >> lane & 1:
                first[<uint16_t>bins[i * LANES + lane] * stride + lane] += weight


cdef void add_row_counts(
    const int16_t* bins, Py_ssize_t n_rows, int mask, Vec* counts
) noexcept nogil:
    cdef Py_ssize_t i, lane
    for i in range(n_rows):
        for lane in range(LANES):
            if mask >> lane & 1:
                (<double*>(counts + bins[i * LANES + lane]))[lane] += 1


cdef inline void read_bin(
    const NodeStatistics* node, const BlockState* state, Py_ssize_t index, const BinContext* bin,
    bint is_scalar, bint is_refinable,
) noexcept nogil:
    """Fill the sums of `bin` from all lanes of a histogram."""
    cdef const Vec* entries
    cdef Vec weight, target, excess_weight
    cdef int k
    bin.sums[COUNT] = state.histogram.counts[index] if node.has_count_histogram else splat(0)
    if not is_scalar and node.is_per_class:
        entries, weight = state.histogram.sums + index * node.n_statistics, splat(0)
        for k in range(node.n_statistics):
            bin.sums[STATISTICS + k] = entries[k]
            if k < node.n_first_output_statistics:
                weight += entries[k]
        bin.sums[WEIGHT] = weight
        return
    for k in range(1 if is_scalar else node.n_statistics):
        entries = state.histogram.sums
        entries += (k * (state.plan.n_bins + 1) + index) * get_pair_stride(is_refinable)
        weight, target = extract_even(entries[0], entries[1]), extract_odd(entries[0], entries[1])
        if is_scalar and node.count_increment:
            weight = unpack_count(weight, &bin.sums[COUNT])
        bin.sums[WEIGHT], bin.sums[STATISTICS + k] = weight, target
        if not is_refinable:
            continue
        bin.negative_residual_sums[k] = weight * node.means[k] - target
        weight, target = extract_even(entries[2], entries[3]), extract_odd(entries[2], entries[3])
        if is_scalar and node.count_increment:
            weight = unpack_count(weight, &bin.sums[COUNT])
        bin.positive_residual_sums[k] = target - weight * node.means[k]
        bin.sums[WEIGHT] += weight
        bin.sums[STATISTICS + k] += target
        if is_scalar and node.mean_offset:
            # Rows between a cached sign threshold and the mean have the wrong sign, by this much.
            excess_weight = weight if node.mean_offset > 0 else weight - bin.sums[WEIGHT]
            bin.positive_residual_sums[0] += excess_weight * node.mean_offset
            bin.negative_residual_sums[0] += excess_weight * node.mean_offset


cdef inline double get_bin_weight(
    const NodeStatistics* node, const BlockState* state, int lane, Py_ssize_t index
) noexcept nogil:
    cdef const Vec* sums = state.histogram.sums
    cdef double weight = 0
    cdef int k
    if node.is_per_class:
        for k in range(node.n_first_output_statistics):
            weight += get_lane(sums + index * node.n_statistics + k, lane)
        return weight
    cdef const double* entry = <const double*>(
        sums + index * get_pair_stride(state.plan.refinable_mask)
    ) + get_pair_offset(lane)
    return entry[0] + entry[2 * LANES] if state.plan.refinable_mask else entry[0]


cdef inline void add_bin(
    const NodeStatistics* node, const BlockState* state, int lane, Py_ssize_t index, double* sums,
    bint is_scalar,
) noexcept nogil:
    """Add one lane of one bin to a vector of sums."""
    cdef const BinPlan* plan = &state.plan
    cdef const Vec* histogram = state.histogram.sums
    cdef const double* entry
    cdef Py_ssize_t k, stride = get_pair_stride(plan.refinable_mask)
    cdef Vec weight = splat(get_bin_weight(node, state, lane, index)), count = splat(0)
    if node.has_count_histogram:
        sums[COUNT] += get_lane(state.histogram.counts + index, lane)
    if not is_scalar and node.is_per_class:
        for k in range(node.n_statistics):
            sums[STATISTICS + k] += get_lane(histogram + index * node.n_statistics + k, lane)
    else:
        for k in range(1 if is_scalar else node.n_statistics):
            entry = <const double*>(histogram + (k * (plan.n_bins + 1) + index) * stride)
            entry += get_pair_offset(lane) + 1
            sums[STATISTICS + k] += entry[0] + entry[2 * LANES] if plan.refinable_mask else entry[0]
    if node.count_increment:
        weight = unpack_count(weight, &count)
        sums[COUNT] += get_first_lane(count)
    sums[WEIGHT] += get_first_lane(weight)


cdef inline void add_bins(
    const NodeStatistics* node, const BlockState* state, int lane, Py_ssize_t first,
    Py_ssize_t stop, double* sums, bint is_scalar,
) noexcept nogil:
    """Add one lane of a range of bins. Classes are summed one at a time, in a register."""
    cdef Py_ssize_t index, k
    cdef double total
    if is_scalar or not node.is_per_class or node.has_count_histogram:
        for index in range(first, stop):
            add_bin(node, state, lane, index, sums, is_scalar)
        return
    for k in range(node.n_statistics if first < stop else 0):
        total = 0
        for index in range(first, stop):
            total += get_lane(state.histogram.sums + index * node.n_statistics + k, lane)
        sums[STATISTICS + k] += total
        sums[WEIGHT] += total * <int>(k < node.n_first_output_statistics)


cdef inline bint has_missing_bin(
    const NodeStatistics* node, const BlockState* state, int lane
) noexcept nogil:
    return state.plan.has_missing and get_bin_weight(node, state, lane, state.plan.n_bins) > 0
