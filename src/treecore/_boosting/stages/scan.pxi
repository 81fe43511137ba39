# Stage 3: score the edges of a column from its cumulative sums.
#
# A side with gradient G and hessian H takes the step -G / (H + l2), clipped to the node's bounds,
# and scores twice the fall of its quadratic loss. A split gains its sides' scores less the node's.

# One node and one column.
cdef struct Scan:
    const Scale* scale
    double gradient
    double hessian
    double score  # of the node as a leaf
    double lower_bound
    double upper_bound
    double monotonic_sign
    bint is_constrained
    int64_t n_rows
    int64_t min_rows
    double random_fraction  # which of the edges is the only candidate; or -1
    const Sums* prefixes
    int count
    Sums missing
    Excursion* excursions  # if the column is refinable

# The edges ``first`` to ``stop - 1``, whose left sides also have `base`.
cdef struct EdgeRange:
    int first
    int stop
    Sums base


cdef inline Vec compute_step(const Scan* scan, Vec gradient, Vec hessian) noexcept nogil:
    cdef Vec step = -gradient / (hessian + scan.scale.l2)
    return vmin(vmax(step, splat(scan.lower_bound)), splat(scan.upper_bound))


cdef inline Vec score_step(const Scan* scan, Vec gradient, Vec hessian, Vec step) noexcept nogil:
    return -(step * (gradient * 2.0 + (hessian + scan.scale.l2) * step))


cdef inline Vec score_split(
    const Scan* scan, Vec gradient, Vec hessian, bint is_constrained, double monotonic_sign
) noexcept nogil:
    """The score of both sides, given the sums of the left. It is convex in them."""
    cdef Vec right_gradient = splat(scan.gradient) - gradient
    cdef Vec right_hessian = splat(scan.hessian) - hessian, left, right, score
    if not is_constrained:
        left, right = hessian + scan.scale.l2, right_hessian + scan.scale.l2
        score = gradient * gradient * right + right_gradient * right_gradient * left
        return score / (left * right)
    left = compute_step(scan, gradient, hessian)
    right = compute_step(scan, right_gradient, right_hessian)
    score = score_step(scan, gradient, hessian, left)
    score += score_step(scan, right_gradient, right_hessian, right)
    return where_ge((right - left) * monotonic_sign, splat(0), score, splat(-INFINITY))


cdef double score_left_side(const Scan* scan, Sums left) noexcept nogil:
    cdef Vec gradient = splat(left.gradient), hessian = splat(get_hessian(scan.scale, left))
    return get_first_lane(
        score_split(scan, gradient, hessian, scan.is_constrained, scan.monotonic_sign)
    )


cdef inline void load_sums(
    const Scan* scan, const Sums* sums, Vec* gradient, Vec* hessian
) noexcept nogil:
    """Load LANES sums, in the order of `extract_even`."""
    cdef Vec first = (<const Vec*>sums)[0], second = (<const Vec*>sums)[1]
    gradient[0] = convert_bits(extract_even(first, second), 0)
    hessian[0] = convert_bits(extract_odd(first, second), scan.scale.count_bits)


cdef Scan start_scan(const Booster* booster, const BoostNode* node) noexcept nogil:
    cdef Scan scan
    scan.scale, scan.min_rows = &booster.scale, booster.config.min_samples_leaf
    scan.gradient, scan.hessian = node.total.gradient, get_hessian(scan.scale, node.total)
    scan.n_rows = get_count(scan.scale, node.total)
    scan.lower_bound, scan.upper_bound = node.lower_bound, node.upper_bound
    cdef Vec gradient = splat(scan.gradient), hessian = splat(scan.hessian)
    cdef Vec step = compute_step(&scan, gradient, hessian)
    scan.score = get_first_lane(score_step(&scan, gradient, hessian, step))
    return scan


cdef inline void select_column(
    const Booster* booster, const BoostNode* node, int feature, Scan* scan
) noexcept nogil:
    cdef const Column* column = &booster.data.columns[feature]
    scan.prefixes, scan.count = node.memory.histogram + column.offset, column.n_bins
    scan.missing = scan.prefixes[column.n_bins]
    scan.excursions = node.memory.excursions + column.offset * column.is_refinable
    scan.monotonic_sign = booster.constraints.monotonic_signs[feature]
    scan.is_constrained = (
        scan.monotonic_sign != 0 or node.lower_bound > -INFINITY or node.upper_bound < INFINITY
    )
    scan.random_fraction = -1
    if booster.config.random_splits:
        scan.random_fraction = draw_fraction(draw_bits(node.seed, THRESHOLD_STREAM), feature)


cdef inline int count_prefixes_below(const Scan* scan, int64_t row_count) noexcept nogil:
    cdef int half, low = 0, size = scan.count
    while size > 1:
        half = size // 2
        low += half & -<int>(get_count(scan.scale, scan.prefixes[low + half]) < row_count)
        size -= half
    return low + (get_count(scan.scale, scan.prefixes[low]) < row_count)


cdef inline EdgeRange find_edge_range(const Scan* scan, Side missing_side) noexcept nogil:
    """The edges that leave enough rows on each side, and some values on the left."""
    cdef Sums base = scan.missing if missing_side == LEFT else Sums(0, 0)
    cdef int64_t base_count = get_count(scan.scale, base)
    cdef EdgeRange edges = EdgeRange(
        count_prefixes_below(scan, max(scan.min_rows - base_count, 1)),
        count_prefixes_below(scan, scan.n_rows - scan.min_rows - base_count + 1),
        base,
    )
    if scan.random_fraction >= 0 and edges.first < edges.stop:
        edges.first += <int>(scan.random_fraction * (edges.stop - edges.first))
        edges.stop = edges.first + 1
    return edges


cdef inline int count_missing_sides(const Scan* scan) noexcept nogil:
    """Loops over this range visit RIGHT, and then LEFT if the node has missing values."""
    return 1 + (scan.missing.packed != 0)


cdef inline double score_edge_vectors(
    const Scan* scan, const EdgeRange* edges, bint is_constrained, bint has_base
) noexcept nogil:
    cdef Vec gradient, hessian, best = splat(-INFINITY)
    cdef double base_gradient = edges.base.gradient
    cdef double base_hessian = get_hessian(scan.scale, edges.base)
    cdef Py_ssize_t edge = edges.first, last = edges.stop - LANES
    while edge < edges.stop:
        load_sums(scan, scan.prefixes + min(edge, last), &gradient, &hessian)
        if has_base:
            gradient, hessian = gradient + base_gradient, hessian + base_hessian
        best = vmax(score_split(scan, gradient, hessian, is_constrained, scan.monotonic_sign), best)
        edge += LANES
    return reduce_max(best)


cdef double score_edges(const Scan* scan, const EdgeRange* edges) noexcept nogil:
    """Return the best score in a range."""
    cdef double best = -INFINITY
    cdef int edge
    if edges.stop - edges.first < LANES:
        for edge in range(edges.first, edges.stop):
            best = max(best, score_left_side(scan, add_sums(scan.prefixes[edge], edges.base)))
        return best
    if scan.is_constrained:
        return score_edge_vectors(scan, edges, True, True)
    if edges.base.packed:
        return score_edge_vectors(scan, edges, False, True)
    return score_edge_vectors(scan, edges, False, False)


cdef double find_best_gain(const Scan* scan) noexcept nogil:
    cdef double best = -INFINITY
    cdef EdgeRange edges
    cdef int side
    for side in range(count_missing_sides(scan)):
        edges = find_edge_range(scan, <Side>side)
        best = max(best, score_edges(scan, &edges))
    return best - scan.score


cdef void locate_best_edge(const Scan* scan, Candidate* candidate) noexcept nogil:
    """Complete `candidate` with the first edge of maximum score. Only a winner needs this."""
    cdef double score, best = -INFINITY
    cdef EdgeRange edges, part
    cdef Sums left
    cdef int side, edge
    for side in range(count_missing_sides(scan)):
        part = edges = find_edge_range(scan, <Side>side)
        score = score_edges(scan, &edges)
        if score < best or score == -INFINITY:
            continue
        part.stop = edges.first + 16
        while part.stop < edges.stop and score_edges(scan, &part) < score:
            part.first, part.stop = part.stop, part.stop + 16
        for edge in range(part.first, edges.stop):
            left = add_sums(scan.prefixes[edge], edges.base)
            if score_left_side(scan, left) >= score:
                break
        if score > best or 2 * edge + 1 <= candidate.position:
            best, candidate.position, candidate.left = score, 2 * edge + 1, left
            candidate.missing_side = <Side>side if scan.missing.packed else UNDECIDED


cdef inline bint is_better(const Candidate* first, const Candidate* second) noexcept nogil:
    """Sums are exact, so equal partitions have equal gains. The first of those wins."""
    if first.gain != second.gain:
        return first.gain > second.gain
    if first.feature != second.feature:
        return first.feature < second.feature
    return first.position < second.position
