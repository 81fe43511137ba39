# Leaf limits and monotonic constraints. Each lane is one candidate, which gains -1 if it fails.

cdef inline Vec apply_constraints(
    const NodeStatistics* node, const Vec* left, const Vec* right, const Vec* monotonic_signs,
    Vec gain, bint is_scalar,
) noexcept nogil:
    """`monotonic_signs` may be NULL."""
    cdef Vec rejected = splat(-1), min_rows = splat(node.config.min_leaf_rows)
    cdef int k
    gain = where_ge(vmin(left[WEIGHT], right[WEIGHT]), splat(node.min_side_weight), gain, rejected)
    if node.needs_counts:
        gain = where_ge(vmin(left[COUNT], right[COUNT]), min_rows, gain, rejected)
    if not is_scalar and node.criterion.is_logarithmic and not node.is_per_class:
        for k in range(STATISTICS, STATISTICS + node.n_statistics):  # each mean must be positive
            gain = where_ge(
                splat(-node.offsets[k - STATISTICS]), vmin(left[k], right[k]), rejected, gain
            )
    if monotonic_signs == NULL:
        return gain
    k = STATISTICS if is_scalar else STATISTICS + node.monotonic_index
    return apply_monotonicity(
        node, left[k] / left[WEIGHT], right[k] / right[WEIGHT], monotonic_signs[0], gain
    )


cdef inline Vec apply_monotonicity(
    const NodeStatistics* node, Vec left_value, Vec right_value, Vec signs, Vec gain
) noexcept nogil:
    cdef Vec margin = vmin(
        vmin(left_value, right_value) - node.lower_bound,
        node.upper_bound - vmax(left_value, right_value),
    )
    margin = vmin((right_value - left_value) * signs, margin)
    cdef Vec constrained = where_ge(margin, splat(-get_tie_tolerance()), gain, splat(-1))
    return where_ge(splat(0), signs * signs, gain, constrained)


cdef inline double compute_gain_of_sides(
    const NodeStatistics* node, Py_ssize_t n_left, const SideCost* left, const SideCost* right
) noexcept nogil:
    if (
        min(n_left, node.n_rows - n_left) < node.config.min_leaf_rows
        or min(left.weight, right.weight) < node.min_side_weight
    ):
        return -1
    return max(node.cost - (left.cost + right.cost), 0.0)


cdef inline Vec constrain_bound(
    const NodeStatistics* node, const BinContext* bin, Vec bound
) noexcept nogil:
    """-1 where no allowed split has some of the bin's rows on each side."""
    cdef Vec inner = bin.sums[WEIGHT] - node.min_row_weight
    cdef Vec margin = vmin(bin.before[WEIGHT], bin.after[WEIGHT]) + inner - node.min_side_weight
    cdef Vec count
    margin = vmin(margin, inner - node.min_row_weight)
    if node.needs_counts:
        count = vmin(bin.before[COUNT], bin.after[COUNT]) + bin.sums[COUNT]
        margin = vmin(margin, count - (node.config.min_leaf_rows + 1.0))
    return where_ge(margin, splat(0), bound, splat(-1))
