# Gini for many classes, at a cost per row that does not depend on their number.
#
# The gain is sum(L**2) / W_L + sum(R**2) / W_R - sum(T**2) / W over the class weights of the left
# side, the right side and the node. Moving a row changes one term of each sum.

cdef enum:
    MIN_SQUARES_CLASSES = 48


cdef inline bint can_use_class_squares(const NodeStatistics* node) noexcept nogil:
    """The sums of squares must be exact, and their quotients' rounding far below the tolerance.

    Histograms stay faster while there are few codes beside the rows.
    """
    cdef Py_ssize_t max_codes = node.config.max_codes
    return (
        node.n_statistics >= MIN_SQUARES_CLASSES
        and (max_codes > 128 or max_codes * node.n_statistics > 25 * node.n_rows)
        and node.is_per_class
        and node.criterion.is_quadratic
        and node.config.n_outputs == 1
        and node.config.has_integer_weights
        and not node.config.has_random_splits
        and node.totals[WEIGHT] < min(100 * node.cost, 6e7)
    )


cdef void score_class_squares(
    const NodeStatistics* node, const NodeRows* rows, const SortedScan* scan, bint missing_left,
    double* class_weights,
) noexcept nogil:
    cdef const double* totals = node.totals + STATISTICS
    cdef double* gains = scan.missing_left_gains if missing_left else scan.gains
    cdef double weight, left_weight = 0, left_squares = 0, right_squares = 0, right_weight, gain
    cdef Py_ssize_t i, row, k, count = 0, n_first = scan.n_missing * missing_left
    for k in range(node.n_statistics):
        class_weights[k] = 0
        right_squares += totals[k] * totals[k]
    cdef double baseline = right_squares / node.totals[WEIGHT]
    for i in range(-n_first, scan.boundaries[scan.n_candidates - 1] + 1):
        row = scan.entries[i if i >= 0 else rows.count + i].index
        k, weight = rows.statistic_indices[row], rows.statistics[row].weight
        left_squares += weight * (2 * class_weights[k] + weight)
        class_weights[k] += weight
        right_squares -= weight * (2 * (totals[k] - class_weights[k]) + weight)
        left_weight += weight
        if i < 0 or not scan.entries[i].is_boundary:
            continue
        right_weight = node.totals[WEIGHT] - left_weight
        gain = max(left_squares / left_weight + right_squares / right_weight - baseline, 0.0)
        gains[count] = gain if (
            min(i + 1 + n_first, rows.count - i - 1 - n_first) >= node.config.min_leaf_rows
            and min(left_weight, right_weight) >= node.min_side_weight
        ) else -1
        count += 1
