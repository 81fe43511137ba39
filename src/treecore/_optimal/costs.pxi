# The cost of a leaf, from its sums. Sums are integers below 2**53, so they are exact in any order.

cdef double ROUNDING_MARGIN = 1024  # exceeds the usual rounding of a bin's sum of squares


cdef inline double round_to_integer(double x) noexcept nogil:
    return (x + 6755399441055744.0) - 6755399441055744.0  # 1.5 * 2**52


cdef inline void add_row(
    Criterion criterion, int channel_count, double* sums, Row row
) noexcept nogil:
    cdef double product = row.weight * row.target
    if criterion == SQUARED_ERROR:
        sums[0] += row.weight
        sums[1] += round_to_integer(product)
        sums[2] += round_to_integer(product * row.target)
    elif channel_count == 2:  # constant indices keep the sums in registers
        sums[0] += row.weight - product
        sums[1] += product
    else:
        sums[<int>row.target] += row.weight


cdef inline Vec compute_leaf_cost(
    const Problem* problem, Criterion criterion, int channel_count, const Vec* sums
) noexcept nogil:
    cdef Vec weight = splat(0), score = splat(0), one = splat(1)
    cdef int k
    if criterion == SQUARED_ERROR:
        return sums[2] - sums[1] * sums[1] / vmax(sums[0], one)
    if criterion == COST_MATRIX:
        return compute_min_expected_cost(problem, sums)
    if channel_count == 2:
        if criterion == ZERO_ONE:
            return vmin(sums[0], sums[1])
        return 2.0 * sums[0] * sums[1] / vmax(sums[0] + sums[1], one)
    for k in range(channel_count):
        weight += sums[k]
        score = vmax(score, sums[k]) if criterion == ZERO_ONE else score + sums[k] * sums[k]
    return weight - (score if criterion == ZERO_ONE else score / vmax(weight, one))


cdef Vec compute_min_expected_cost(const Problem* problem, const Vec* sums) noexcept nogil:
    cdef Vec cost, minimum = splat(INFINITY)
    cdef Py_ssize_t actual, predicted, count = problem.channel_count
    for predicted in range(count):
        cost = splat(0)
        for actual in range(count):
            cost += sums[actual] * problem.cost_matrix[actual * count + predicted]
        minimum = vmin(minimum, cost)
    return minimum


cdef inline Py_ssize_t get_leaf_work(const Problem* problem) noexcept nogil:
    """Return the number of values that `compute_leaf_cost` reads."""
    cdef Py_ssize_t count = problem.channel_count
    return count * (count if problem.criterion == COST_MATRIX else 1)


cdef double compute_corner_bound(
    const Problem* problem, const double* before, const double* after, const Vec* totals
) noexcept nogil:
    """Bound the cost of the cuts inside a bin, from the prefix sums `before` and `after` it.

    The cost is concave in the left side's sums, so it is least at a corner of their range. Return
    0 where there are too many corners to enumerate.
    """
    if problem.criterion == SQUARED_ERROR:
        return compute_squared_error_bound(before, after, totals)
    if problem.criterion == ZERO_ONE:
        return compute_zero_one_bound(problem.channel_count, before, after, totals)
    if problem.criterion != GINI or problem.channel_count != 2:
        return 0
    cdef double first, second, bound = INFINITY
    cdef double first_total = get_first_lane(totals[0]), second_total = get_first_lane(totals[1])
    cdef int corner
    for corner in range(4):
        first = (after if corner & 1 else before)[0]
        second = (after if corner & 2 else before)[LANES]
        bound = min(
            bound,
            compute_gini(first, second) + compute_gini(first_total - first, second_total - second),
        )
    return bound


cdef inline double compute_gini(double first, double second) noexcept nogil:
    return 2.0 * first * second / max(first + second, 1.0)


cdef double compute_squared_error_bound(
    const double* before, const double* after, const Vec* totals
) noexcept nogil:
    """Any part of a bin has a sum within `radius` of its weight times the bin's mean."""
    cdef double weight = after[0] - before[0], total = after[LANES] - before[LANES]
    cdef double radius = (after[2 * LANES] - before[2 * LANES]) * weight - total * total
    cdef double side_weight = get_first_lane(totals[0]), side_total = get_first_lane(totals[1])
    cdef double left, right, left_weight, max_gain = 0
    cdef int corner
    if before[0] == 0 or after[0] == side_weight:
        return 0
    radius = sqrt(max(radius, 0.0) + weight * ROUNDING_MARGIN) / 2
    for corner in range(4):
        left_weight = (after if corner & 1 else before)[0]
        left = (after if corner & 1 else before)[LANES] + (radius if corner & 2 else -radius)
        right = side_total - left
        max_gain = max(
            max_gain, left * left / left_weight + right * right / (side_weight - left_weight)
        )
    return get_first_lane(totals[2]) - max_gain


cdef double compute_zero_one_bound(
    int class_count, const double* before, const double* after, const Vec* totals
) noexcept nogil:
    cdef double left, right, total, weight = 0, correct = 0, max_left = 0, max_right = 0
    cdef int k
    for k in range(class_count):
        total = get_first_lane(totals[k])
        left, right = after[k * LANES], total - before[k * LANES]
        correct = max(correct, total, left + max_right, right + max_left)
        max_left, max_right, weight = max(max_left, left), max(max_right, right), weight + total
    return weight - correct
