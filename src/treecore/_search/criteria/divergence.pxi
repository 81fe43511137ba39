# Entropy and half the Poisson deviance, which are both sums of Kullback-Leibler divergences.

cdef inline double compute_log(double x) noexcept nogil:
    return get_first_lane(vlog(splat(x)))


cdef inline Vec compute_divergence(Vec ratio) noexcept nogil:
    """r log r - r + 1: the cost of observing r times the expected mass, per unit expected."""
    ratio = vmax(ratio, splat(1e-200))
    return ratio * vlog(ratio) - (ratio - 1.0)


cdef inline Vec compute_small_divergence(Vec d) noexcept nogil:
    """The divergence of the ratio 1 + d, for d within 2**-10 of 0."""
    return d * d * (0.5 - d * (1.0 / 6 - d * (1.0 / 12 - d * (1.0 / 20 - d * (1.0 / 30)))))


cdef double add_entropy_cost(
    const double* weights, int count, int majority, double total, double cost
) noexcept nogil:
    cdef double others, ratio, minority = sum_minority_weights(weights, count, majority)
    cdef int k
    for k in range(count):
        others = minority if k == majority else total - weights[k]
        # log(1 + others / weight), corrected for the rounding of the sum.
        ratio = 1 + others / max(weights[k], 1e-300)
        cost += others if ratio == 1 else others * compute_log(ratio) / (ratio - 1)
    return cost


cdef int compute_poisson_cost(
    NodeStatistics* node, NodeRows* rows, const Node* tree_node, Workspace* workspace
) except -1 nogil:
    """Also keep positive targets positive in fixed point."""
    cdef Py_ssize_t i, n = rows.count
    cdef double* terms = get_doubles(workspace, RAW_VALUES, n)
    cdef double mean, inverse, total, step = get_step(node.rounding_constant)
    cdef int output
    cdef RowStatistics* statistics
    cdef const TargetRange* targets
    node.cost = 0
    for output in range(node.config.n_outputs):
        mean = max(get_node_values(tree_node)[output] * node.target_scale, 1e-100)
        statistics, targets = rows.statistics + output * rows.stride, &node.ranges[output]
        inverse, total = node.target_scale / mean, 0
        if targets.base:
            for i in range(n):
                terms[i] = get_target(node, rows, i, output) - targets.pivot - targets.shift
            for i in range((n + LANES - 1) // LANES):
                (<Vec*>terms)[i] = compute_small_divergence((<Vec*>terms)[i] * inverse)
        else:
            for i in range(n):
                terms[i] = get_target(node, rows, i, output) * inverse
                statistics[i].weighted_target = max(
                    statistics[i].weighted_target, step * (terms[i] > 0)
                )
                total += statistics[i].weighted_target
            node.totals[STATISTICS + output] = total
            for i in range((n + LANES - 1) // LANES):
                (<Vec*>terms)[i] = compute_divergence((<Vec*>terms)[i])
        total = 0
        for i in range(n):
            total += get_weight(node, rows, i, rows.weights != NULL) * terms[i]
        node.cost += mean * total
    return 0


cdef void prepare_divergence_search(NodeStatistics* node) noexcept nogil:
    cdef int k
    for k in range(node.n_statistics):
        node.means[k] = max(node.means[k], 1e-100)
        node.negative_log_means[k] = compute_log(1 / node.means[k])
        if not node.is_per_class:
            node.negative_log_means[k] = max(node.negative_log_means[k], 1.0)


cdef inline Vec compute_side_divergence(const NodeStatistics* node, const Vec* side) noexcept nogil:
    cdef Vec side_mean, total = splat(0), inverse = splat(1) / side[WEIGHT]
    cdef double mean
    cdef int k
    for k in range(node.n_statistics):
        side_mean, mean = side[STATISTICS + k] * inverse, node.means[k]
        if node.has_offsets and node.offsets[k]:
            mean += node.offsets[k]
            total += compute_small_divergence((side_mean - node.means[k]) * (1 / mean)) * mean
        else:
            total += compute_divergence(side_mean * (1 / mean)) * mean
    return total * side[WEIGHT]


cdef inline Vec compute_divergence_gain(
    const NodeStatistics* node, const Vec* left, const Vec* right
) noexcept nogil:
    return compute_side_divergence(node, left) + compute_side_divergence(node, right)


cdef Vec compute_divergence_bound(const NodeStatistics* node, const BinContext* bin) noexcept nogil:
    """The lesser of a quadratic bound, tight for weak splits, and one tight for strong ones."""
    cdef Vec deviation, left, right, mass, quadratic_bound = splat(0), bound = splat(0)
    cdef int k
    for k in range(node.n_statistics):
        # A mass a where e is expected costs at most (a - e)**2 / (e + min(a, e)).
        deviation = compute_max_deviation(node, bin, k, False)
        left, right = bin.min_left_weight * node.means[k], bin.min_right_weight * node.means[k]
        left += vmin(left, bin.before[STATISTICS + k])
        right += vmin(right, bin.after[STATISTICS + k])
        quadratic_bound += deviation * deviation * (left + right) / (left * right)
        mass = bin.sums[STATISTICS + k] if node.is_per_class else (
            bin.positive_residual_sums[k] + bin.negative_residual_sums[k]
        )
        bound += mass * node.negative_log_means[k]
    if reduce_max(quadratic_bound) < bin.min_useful_gain:
        return quadratic_bound
    # At best the bin's rows cost nothing, and the rest what they cost without them.
    bound += vmax(compute_side_divergence(node, bin.before), splat(0))
    bound += vmax(compute_side_divergence(node, bin.after), splat(0))
    return vmin(bound, quadratic_bound)


cdef void scan_divergence(
    const NodeStatistics* node, BlockState* state, double min_gain, Vec* buffer
) noexcept nogil:
    scan_bins(
        node, state, min_gain, buffer, compute_divergence_gain, compute_divergence_bound, False
    )


cdef double score_divergence(
    const NodeStatistics* node, const CandidateBatch* batch
) noexcept nogil:
    return score_candidates(node, batch, compute_divergence_gain, False)


cdef Criterion* divergence = register_criterion(("entropy", "poisson"))
divergence.is_logarithmic = divergence.has_exact_mean_order = True
divergence.class_impurity_scale = 1.4426950408889634  # entropy is in bits
divergence.add_class_cost, divergence.compute_cost = add_entropy_cost, compute_poisson_cost
divergence.prepare_search = prepare_divergence_search
divergence.scan_histogram, divergence.score_batch = scan_divergence, score_divergence
