# The tie rule: the winner is the first candidate within tolerance of the maximum gain.
# A candidate that is not allowed gains -1.

cdef inline double get_tie_threshold(const SplitSelector* selector, double gain) noexcept nogil:
    """The least gain that ties with the best, once `gain` has been seen."""
    return max(max(selector.max_gain, gain) - selector.tolerance, -0.5)


cdef inline double exchange_shared_gain(const SplitSelector* selector) noexcept nogil:
    """Publish this thread's maximum gain, and return the greatest known. It only skips work.

    There is no lock: an update that is lost leaves a lower gain, which skips less.
    """
    cdef volatile double* shared_gain = selector.shared_gain
    cdef double gain = -1 if shared_gain == NULL else shared_gain[0]
    if shared_gain != NULL and selector.max_gain > gain:
        shared_gain[0] = selector.max_gain
    return max(gain, selector.max_gain)


cdef inline bint precedes_best(const SplitSelector* selector, int order, int bin) noexcept nogil:
    cdef const SplitInfo* best = &selector.best
    return order < best.feature_order or (order == best.feature_order and bin <= best.bin)


cdef inline bint can_improve_best(
    const SplitSelector* selector, double bound, int order
) noexcept nogil:
    """Whether candidates of a feature that gain at most `bound` could change the outcome."""
    return bound > -1 and (
        bound > selector.max_gain
        or (bound >= selector.max_gain - selector.tolerance and precedes_best(selector, order, 0))
    )


cdef inline bint update_best_split(
    SplitSelector* selector, int order, int feature, int bin, double max_gain, double gain
) noexcept nogil:
    """Submit the first of some candidates that reaches `get_tie_threshold(max_gain)`.

    If it becomes the best, return True for the caller to complete `selector.best`.
    """
    cdef SplitInfo* best = &selector.best
    cdef double threshold = get_tie_threshold(selector, max_gain)
    cdef bint is_better = best.kind == NO_SPLIT or best.gain < threshold
    if is_better:
        selector.needs_second_pass = best.kind != NO_SPLIT and selector.max_gain >= threshold
    selector.max_gain = max(selector.max_gain, max_gain)
    if not (is_better or precedes_best(selector, order, bin)):
        return False
    best.feature_order, best.feature_index = order, feature
    best.bin, best.gain = bin, gain
    return True


cdef inline double find_max_gain(const double* gains, Py_ssize_t count) noexcept nogil:
    """`gains` has capacity for whole vectors."""
    cdef const Vec* vectors = <const Vec*>gains
    cdef Vec maximum = splat(-1)
    cdef Py_ssize_t i, n_full = count // LANES
    for i in range(n_full):
        maximum = vmax(vectors[i], maximum)
    cdef Vec rest = where_ge(get_lane_indices(), splat(count % LANES), maximum, vectors[n_full])
    return reduce_max(vmax(rest, maximum))


cdef inline Py_ssize_t find_first_candidate(
    const double* gains, const double* missing_left, Py_ssize_t stride, double threshold, Side* side
) noexcept nogil:
    """The first candidate that reaches `threshold`, which one must. `missing_left` may be NULL."""
    cdef Py_ssize_t index = 0
    if missing_left == NULL:
        while not gains[index * stride] >= threshold:
            index += 1
        side[0] = UNDECIDED
        return index
    while not (gains[index * stride] >= threshold or missing_left[index * stride] >= threshold):
        index += 1
    side[0] = LEFT if missing_left[index * stride] >= threshold else RIGHT
    return index


cdef inline double get_bound_tolerance(const NodeStatistics* node) noexcept nogil:
    """Costs that were summed in different groupings agree to well within this."""
    return 1000 * node.tolerance


cdef inline double draw_threshold(
    uint64_t node_seed, int feature, double low, double high
) noexcept nogil:
    """Uniform in [low, high); infinite if only missing values can be split off."""
    if not low < high:
        return INFINITY
    cdef double fraction = draw_fraction(draw_bits(node_seed, THRESHOLD_STREAM), feature)
    cdef double threshold = low * (1 - fraction) + high * fraction
    return threshold if low <= threshold < high else low
