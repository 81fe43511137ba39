# Squared error, and Gini, which is the squared error of the class indicators.

cdef double add_gini_cost(
    const double* weights, int count, int majority, double total, double cost
) noexcept nogil:
    cdef double pairs = 0, before = 0
    cdef int k
    for k in range(count):
        pairs += weights[k] * before
        before += weights[k]
    return cost + 2 * pairs / total


cdef inline Vec compute_scalar_gain(
    const NodeStatistics* node, const Vec* left, const Vec* right
) noexcept nogil:
    return sum_squared_differences(node, left, right, 1)


cdef inline Vec compute_quadratic_gain(
    const NodeStatistics* node, const Vec* left, const Vec* right
) noexcept nogil:
    return sum_squared_differences(node, left, right, node.n_statistics)


cdef inline Vec compute_scalar_bound(
    const NodeStatistics* node, const BinContext* bin
) noexcept nogil:
    cdef Vec deviation = compute_max_deviation(node, bin, 0, True)
    cdef Vec min_weight = deviation * (1 / node.max_abs_residual)  # to deviate this far
    cdef Vec left = vmax(bin.min_left_weight, min_weight)
    cdef Vec right = vmax(bin.min_right_weight, min_weight)
    return deviation * deviation * (left + right) / (left * right)


cdef inline Vec compute_quadratic_bound(
    const NodeStatistics* node, const BinContext* bin
) noexcept nogil:
    cdef Vec deviation, left = bin.min_left_weight, right = bin.min_right_weight, total = splat(0)
    cdef Vec max_deviation = splat(0)
    cdef int k
    for k in range(node.n_statistics):
        deviation = compute_max_deviation(node, bin, k, False)
        total += deviation * deviation
        max_deviation = vmax(deviation, max_deviation)
    if node.is_per_class and node.config.n_outputs == 1:
        # A row's residuals have a norm below sqrt(2), so a lighter side cannot deviate this far.
        left, right = vmax(left, 0.7 * max_deviation), vmax(right, 0.7 * max_deviation)
    return total * ((left + right) / (left * right))


cdef inline Vec compute_multiway_gain(
    const NodeStatistics* node, const BlockState* state, Vec* buffer, bint is_scalar
) noexcept nogil:
    """The gain of one leaf per bin, which is more than that of any two sides."""
    cdef Vec[3 * SCALAR_WIDTH] registers
    cdef int k, width = SCALAR_WIDTH if is_scalar else STATISTICS + node.n_statistics
    cdef Vec* sums = &registers[0] if is_scalar else buffer
    cdef Vec residual, squares, gain = splat(0)
    cdef BinContext bin = BinContext(
        NULL, sums, NULL, sums + width, sums + 2 * width, NULL, gain, gain, 0
    )
    cdef Py_ssize_t index
    for index in range(state.plan.n_bins + state.plan.has_missing):
        read_bin(node, state, index, &bin, is_scalar, state.plan.refinable_mask != 0)
        squares = splat(0)
        for k in range(width - STATISTICS):
            residual = sums[STATISTICS + k] - sums[WEIGHT] * node.means[k]
            squares += residual * residual
        gain += squares / vmax(sums[WEIGHT], splat(node.min_row_weight))
    return gain


cdef void scan_two_classes(NodeStatistics node, BlockState* state, double min_gain) noexcept nogil:
    """For boosted stumps. Constants in a copy of the node let its sums stay in registers."""
    cdef Vec[5 * (STATISTICS + 2)] sums
    node.is_per_class, node.n_statistics = True, 2
    scan_bins(&node, state, min_gain, sums, compute_quadratic_gain, compute_quadratic_bound, False)


cdef void scan_quadratic(
    const NodeStatistics* node, BlockState* state, double min_gain, Vec* buffer
) noexcept nogil:
    cdef bint has_categories = state.plan.histogram_mask & ~state.block.numeric_mask != 0
    if node.is_scalar_quadratic:
        scan_bins(node, state, min_gain, buffer, compute_scalar_gain, compute_scalar_bound, True)
        if has_categories:
            state.scan.multiway_gain_bound = compute_multiway_gain(node, state, buffer, True)
        return
    if node.is_per_class and node.n_statistics == 2:
        scan_two_classes(node[0], state, min_gain)
    else:
        scan_bins(
            node, state, min_gain, buffer, compute_quadratic_gain, compute_quadratic_bound, False
        )
    if has_categories:
        state.scan.multiway_gain_bound = compute_multiway_gain(node, state, buffer, False)


cdef double score_quadratic(const NodeStatistics* node, const CandidateBatch* batch) noexcept nogil:
    if node.is_scalar_quadratic:
        return score_candidates(node, batch, compute_scalar_gain, True)
    return score_candidates(node, batch, compute_quadratic_gain, False)


cdef Criterion* quadratic = register_criterion(("squared_error", "gini"))
quadratic.is_quadratic = quadratic.has_exact_mean_order = True
quadratic.cost_degree, quadratic.add_class_cost = 2, add_gini_cost
quadratic.scan_histogram, quadratic.score_batch = scan_quadratic, score_quadratic
