# The cuts that leave both sides the minimum row count and weight of a leaf.

cdef struct RankRange:
    const int32_t* ranks
    int32_t first
    uint32_t width

cdef enum Verdict:
    FORBIDDEN
    UNKNOWN
    ALLOWED

cdef struct CutRange:
    Py_ssize_t first
    Py_ssize_t last


cdef inline RankRange get_rank_range(
    const Problem* problem, const Node* node, int feature, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    """Return a test for the rows from `start` to `stop` in the order of `feature`."""
    cdef const int32_t* ranks = get_ranks(problem, feature)
    cdef const int32_t* order = get_order(node, feature)
    return RankRange(ranks, ranks[order[start]], ranks[order[stop - 1]] - ranks[order[start]])


cdef inline bint contains_row(RankRange members, int32_t row) noexcept nogil:
    return <uint32_t>(members.ranks[row] - members.first) <= members.width


cdef Verdict check_leaf_sums(
    const Problem* problem, const double* left_sums, const Vec* totals, bint is_right,
    Py_ssize_t extra_rows,
) noexcept nogil:
    """Decide by weight alone, for a leaf that may also count `extra_rows` outside its sums."""
    cdef double part, weight = 0, min_rows = 0, max_rows = extra_rows
    cdef double required_rows = problem.min_leaf_rows - 0.5  # clear of rounding errors
    cdef int k
    for k in range(1 if problem.criterion == SQUARED_ERROR else problem.channel_count):
        part = left_sums[k * LANES]
        part = get_first_lane(totals[k]) - part if is_right else part
        weight += part
        min_rows += part * problem.inverse_weights[2 * k]
        max_rows += part * problem.inverse_weights[2 * k + 1]
    if min_rows > required_rows and weight >= problem.min_leaf_weight:
        return ALLOWED
    weight += extra_rows * problem.max_weight
    return FORBIDDEN if max_rows < required_rows or weight < problem.min_leaf_weight else UNKNOWN


cdef Py_ssize_t measure_smallest_leaf(
    const Problem* problem, const Node* node, int feature, bint is_right, RankRange members,
    Py_ssize_t length, Py_ssize_t count,
) noexcept nogil:
    """Count the rows from one end of an order that it takes for `members` to fill a leaf.

    The first `length` rows are known to have `count` members.
    """
    cdef const int32_t* order = get_order(node, feature) + is_right * (node.row_count - 1)
    cdef Py_ssize_t weight_length = 0, step = -1 if is_right else 1
    cdef double weight = 0
    cdef int32_t row
    while count < problem.min_leaf_rows and length < node.row_count:
        count += contains_row(members, order[length * step])
        length += 1
    while weight < problem.min_leaf_weight and weight_length < node.row_count:
        row = order[weight_length * step]
        weight += contains_row(members, row) * problem.rows[row].weight
        weight_length += 1
    return max(length, weight_length)


cdef inline CutRange find_node_cuts(
    const Problem* problem, const Node* node, int feature
) noexcept nogil:
    cdef Py_ssize_t count = node.row_count, margin = problem.min_leaf_rows
    if not node.has_leaf_limits:
        return CutRange(1, count - 1)
    if problem.min_leaf_weight == 0:
        return CutRange(margin, count - margin)
    cdef RankRange members = get_rank_range(problem, node, feature, 0, count)
    return CutRange(
        measure_smallest_leaf(problem, node, feature, False, members, 0, 0),
        count - measure_smallest_leaf(problem, node, feature, True, members, 0, 0),
    )
