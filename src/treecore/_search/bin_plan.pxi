# Stage 2: divide each feature's range of codes into bins. A bin never decreases as the code
# increases, and missing values follow the last.

cdef enum:
    MAX_BINS = 8192
    MAX_BOUND_BINS = 64  # for the feature bounds of a row-based criterion

cdef struct CodeRange:
    int16_t[LANES] lowest
    int16_t[LANES] reversed_highest  # -2 - the highest code that is not missing


cdef inline int compute_bin_budget(const NodeStatistics* node) noexcept nogil:
    """How many bins a feature of this node is worth. A bound's slack grows as sqrt(n) does."""
    cdef int affordable = max(16, 32768 // (STATISTICS + node.n_statistics))
    cdef int useful = <int>min(3.5 * sqrt(<double>node.n_rows), node.n_rows / 2.5) + 3
    return min(useful, affordable, <int>MAX_BINS)


cdef inline CodeRange find_code_range(const FeatureBlock* block, Py_ssize_t n_rows) noexcept nogil:
    cdef const Codes* codes = <const Codes*>block.codes
    cdef Codes one = broadcast_code(1), low = broadcast_code(MISSING_CODE), high = low
    cdef CodeRange code_range
    cdef Py_ssize_t i
    for i in range(count_code_vectors(n_rows)):
        low = min_codes(low, codes[i])
        # Adding 1 wraps the missing code to the bottom.
        high = min_codes(high, reverse_codes(add_codes(codes[i], one)))
    reduce_min_codes(low, code_range.lowest)
    reduce_min_codes(high, code_range.reversed_highest)
    return code_range


cdef inline int get_span(const CodeRange* code_range, int lane) noexcept nogil:
    return max(-2 - code_range.reversed_highest[lane] - code_range.lowest[lane], 0)


cdef void plan_bins(
    const FeatureBlock* block, const CodeRange* code_range, int budget, BinPlan* plan
) noexcept nogil:
    """Plan about `budget` bins for each lane, or one per code if they are few."""
    cdef BinMapping* mapping = &plan.mapping
    cdef uint32_t slope, tail_slope
    cdef int lane, span, tail, mode
    cdef const QuantizedColumn* column
    memcpy(plan.lowest_codes, code_range.lowest, 2 * LANES)
    plan.n_bins, plan.identity_mask, plan.histogram_mask, plan.refinable_mask = 1, 0, 0, 0
    memset(mapping, 0, sizeof(BinMapping))
    store_integers(plan.mode_bins, splat(-1))
    for lane in range(LANES):
        mapping.below_mode[lane] = mapping.at_mode[lane] = MISSING_CODE
    for lane in range(block.n_lanes):
        column = block.features[lane].column
        span = get_span(code_range, lane)
        if column.n_categories and (span >= 2 * budget or column.n_codes > MAX_CODES):
            continue
        plan.histogram_mask |= 1 << lane
        mode = column.mode_code - code_range.lowest[lane]
        if span < (budget if column.n_codes > MAX_CODES else 2 * budget):
            mapping.is_identity[lane] = -1
            plan.identity_mask |= 1 << lane
            plan.n_bins = max(plan.n_bins, span + 1)
            plan.refinable_mask |= (column.n_codes > MAX_CODES) << lane
            if 0 <= mode <= span:
                plan.mode_bins[lane] = mode
            continue
        # A few rows can have a large gain at either end of the range, so bins are narrower there.
        tail = span // 16
        slope = 49152 * <uint32_t>budget // <uint32_t>(span + 1)
        tail_slope = min(slope * 8 // 3, <uint32_t>65535)
        mapping.lower_tail[lane], mapping.upper_tail[lane] = <int16_t>tail, <int16_t>(span - tail)
        mapping.slope[lane], mapping.tail_slope[lane] = <int16_t>slope, <int16_t>tail_slope
        if 0 <= mode <= span and column.mode_code != MISSING_CODE:
            mapping.below_mode[lane] = column.mode_code - 1 if mode else MISSING_CODE
            mapping.at_mode[lane] = column.mode_code
            plan.mode_bins[lane] = (mode > 0) + (mode * slope >> 16) + (
                (min(mode, tail) + max(mode - span + tail, 0)) * tail_slope >> 16
            )
        plan.n_bins = max(plan.n_bins, budget + 3)
        plan.refinable_mask |= 1 << lane
