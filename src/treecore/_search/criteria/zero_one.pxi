# The 0-1 loss: the weight of the classes other than the heaviest.

cdef double add_zero_one_cost(
    const double* weights, int count, int majority, double total, double cost
) noexcept nogil:
    return cost + sum_minority_weights(weights, count, majority)


cdef inline Vec compute_majority_lead(
    const NodeStatistics* node, const Vec* side, const Vec* added
) noexcept nogil:
    """How far another class outweighs the node's majority class in a side, or 0.

    Unless `added` is NULL, the other classes also get its weights.
    """
    cdef int k, majority = STATISTICS + node.majority_index
    cdef Vec maximum = side[majority]
    for k in range(STATISTICS, STATISTICS + node.n_statistics):
        if k != majority:
            maximum = vmax(maximum, side[k] if added == NULL else side[k] + added[k])
    return maximum - side[majority]


cdef inline Vec compute_zero_one_gain(
    const NodeStatistics* node, const Vec* left, const Vec* right
) noexcept nogil:
    return compute_majority_lead(node, left, NULL) + compute_majority_lead(node, right, NULL)


cdef inline Vec compute_zero_one_bound(
    const NodeStatistics* node, const BinContext* bin
) noexcept nogil:
    cdef Vec left = compute_majority_lead(node, bin.before, bin.sums)
    return left + compute_majority_lead(node, bin.after, bin.sums)


cdef int set_best_label_keys(SubsetSearch* search) except -1 nogil:
    """Given the two sides' labels, each category joins the one that it has more weight of.

    A pair of labels gets right all of the second, plus the excess of the first in each category.
    Only categories that contain the first have an excess, so the time follows the rows.
    """
    cdef const NodeStatistics* node = search.node
    cdef int first, second, index, best_first = 0, best_second = 1, count = node.n_statistics
    cdef double* correct = get_doubles(search.workspace, CRITERION_COSTS, count)
    cdef const double* weights
    cdef double weight, max_correct = -1
    for first in range(count - 1):
        for second in range(first + 1, count):
            correct[second] = combine_parts(node, node.totals, STATISTICS + second)
        for index in range(search.count):
            weight = get_category_sum(search, index, STATISTICS + first)
            weights = get_category_sums(search, index) + STATISTICS
            if node.needs_extended_precision:
                for second in range(first + 1, count):
                    correct[second] += max(
                        weight - get_category_sum(search, index, STATISTICS + second), 0.0
                    )
            elif weight > 0:
                for second in range((first + 1) // LANES, (count + LANES - 1) // LANES):
                    (<Vec*>correct)[second] += vmax(weight - (<Vec*>weights)[second], splat(0))
        for second in range(first + 1, count):
            if correct[second] > max_correct:
                max_correct, best_first, best_second = correct[second], first, second
        count_work(search.workspace, search.count * <int64_t>count // 8)
    set_mean_keys(search, best_first, best_second)
    return 0


cdef void scan_zero_one(
    const NodeStatistics* node, BlockState* state, double min_gain, Vec* buffer
) noexcept nogil:
    scan_bins(node, state, min_gain, buffer, compute_zero_one_gain, compute_zero_one_bound, False)


cdef double score_zero_one(const NodeStatistics* node, const CandidateBatch* batch) noexcept nogil:
    return score_candidates(node, batch, compute_zero_one_gain, False)


cdef Criterion* zero_one = register_criterion(("zero_one",))
zero_one.has_exact_mean_order, zero_one.set_exact_category_keys = True, set_best_label_keys
zero_one.add_class_cost = add_zero_one_cost
zero_one.scan_histogram, zero_one.score_batch = scan_zero_one, score_zero_one
