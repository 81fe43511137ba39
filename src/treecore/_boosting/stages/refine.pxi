# Stage 4 of the exact search: bound the gains inside bins, and scan the rows of those that can win.
#
# A threshold inside a bin moves some of its rows to the left. Their gradient lies within the bin's
# excursion, and their hessian between 0 and the bin's. The score is convex, so it is at most that
# of a corner of this box. The rows are sorted once per fit, and a node picks its own by label.


cdef inline Vec bound_box(
    const Scan* scan, Vec low, Vec high, Vec hessian, Vec next_hessian, bint is_constrained
) noexcept nogil:
    """Bound the gains of left sides whose sums are within these limits."""
    cdef Vec bound = score_split(scan, low, hessian, is_constrained, 0)
    bound = vmax(score_split(scan, low, next_hessian, is_constrained, 0), bound)
    bound = vmax(score_split(scan, high, hessian, is_constrained, 0), bound)
    bound = vmax(score_split(scan, high, next_hessian, is_constrained, 0), bound)
    return bound * (1 + 1e-12) - scan.score


cdef double bound_run(
    const Scan* scan, Sums before, Sums after, Excursion excursion
) noexcept nogil:
    return get_first_lane(
        bound_box(
            scan, splat(before.gradient + excursion.low), splat(before.gradient + excursion.high),
            splat(get_hessian(scan.scale, before)), splat(get_hessian(scan.scale, after)),
            scan.is_constrained,
        )
    )


cdef inline Sums get_sums_before(const Scan* scan, int bin) noexcept nogil:
    return scan.prefixes[bin - 1] if bin else Sums(0, 0)


cdef inline double bound_bin(const Scan* scan, int bin, Sums base) noexcept nogil:
    cdef Sums before = get_sums_before(scan, bin), after = scan.prefixes[bin]
    if get_count(scan.scale, after) - get_count(scan.scale, before) < 2:
        return -INFINITY
    return bound_run(scan, add_sums(before, base), add_sums(after, base), scan.excursions[bin])


cdef inline double bound_bin_vectors(
    const Scan* scan, int first, int stop, Sums base, bint is_constrained
) noexcept nogil:
    """Return one bound for at least LANES bins, none of which is the column's first."""
    cdef Vec gradient, hessian, _, next_hessian, low, high, bound = splat(-INFINITY)
    cdef const Vec* excursions
    cdef double base_gradient = base.gradient, base_hessian = get_hessian(scan.scale, base)
    cdef Py_ssize_t bin
    while first < stop:
        bin, first = min(first, stop - LANES), first + LANES
        load_sums(scan, scan.prefixes + bin - 1, &gradient, &hessian)
        load_sums(scan, scan.prefixes + bin, &_, &next_hessian)
        excursions, gradient = <const Vec*>(scan.excursions + bin), gradient + base_gradient
        low = gradient + convert_bits(extract_even(excursions[0], excursions[1]), 0)
        high = gradient + convert_bits(extract_odd(excursions[0], excursions[1]), 0)
        hessian, next_hessian = hessian + base_hessian, next_hessian + base_hessian
        bound = vmax(bound_box(scan, low, high, hessian, next_hessian, is_constrained), bound)
    return reduce_max(bound)


cdef double bound_bins(const Scan* scan, int first, int stop, Sums base) noexcept nogil:
    cdef double bound = -INFINITY
    while first < stop and (first == 0 or stop - first < LANES):
        bound = max(bound, bound_bin(scan, first, base))
        first += 1
    if scan.is_constrained:
        return max(bound, bound_bin_vectors(scan, first, stop, base, True))
    return max(bound, bound_bin_vectors(scan, first, stop, base, False))


cdef inline EdgeRange find_bin_range(const Scan* scan, Side missing_side) noexcept nogil:
    """The bins that may contain a threshold with enough rows on each side."""
    cdef EdgeRange bins = find_edge_range(scan, missing_side)
    bins.stop = min(bins.stop + 1, scan.count)
    return bins


cdef double bound_column(const Scan* scan) noexcept nogil:
    """Bound the gain of every threshold inside a bin."""
    cdef double bound = -INFINITY
    cdef EdgeRange bins
    cdef int side
    for side in range(count_missing_sides(scan)):
        bins = find_bin_range(scan, <Side>side)
        bound = max(bound, bound_bins(scan, bins.first, bins.stop, bins.base))
    return bound


cdef inline Py_ssize_t select_rows(
    const int32_t* rows, Py_ssize_t count, const int32_t* labels, int32_t label, int32_t* selected
) noexcept nogil:
    """Copy the rows that have `label`, and return their number."""
    cdef int32_t* end = selected
    cdef Py_ssize_t i, size
    cdef uint64_t mask
    while count:
        size, mask = min(count, 64), 0
        for i in range(size - 1, -1, -1):
            mask = 2 * mask + (labels[rows[i]] == label)
        divide_rows(rows, 0, size, mask, &end, NULL)
        rows, count = rows + size, count - size
    return end - selected


cdef void score_rows(
    const Booster* booster, const Scan* scan, const int32_t* rows, Py_ssize_t count,
    Candidate candidate, Candidate* best,
) noexcept nogil:
    """Score the threshold before each row. `candidate` describes the first."""
    cdef const AnyMatrix* X = &booster.data.X
    cdef Py_ssize_t i
    for i in range(count):
        candidate.high_row = rows[i]
        if candidate.low_row >= 0 and (
            scan.min_rows <= get_count(scan.scale, candidate.left) <= scan.n_rows - scan.min_rows
        ):
            candidate.gain = score_left_side(scan, candidate.left) - scan.score
            if is_better(&candidate, best) and (
                get_any_value(X, candidate.low_row, candidate.feature)
                < get_any_value(X, candidate.high_row, candidate.feature)
            ):
                best[0] = candidate
        candidate.low_row = candidate.high_row
        candidate.left = add_sums(candidate.left, booster.derivatives[candidate.low_row].sums)


cdef void refine_bin(
    const Booster* booster, const BoostNode* node, const Scan* scan, Candidate candidate,
    Candidate* best,
) noexcept nogil:
    """Search the node's rows in the bin at whose start `candidate` is. Tighten its excursion."""
    cdef int bin = candidate.position // 2
    cdef const int64_t* starts = (
        booster.data.sorted_starts + booster.data.columns[candidate.feature].offset + bin
    )
    cdef const Derivatives* derivatives = booster.derivatives
    cdef int32_t[RUN_SIZE] rows
    cdef int64_t i, size, start = starts[0], moved = 0
    cdef Excursion excursion, whole = Excursion(0, 0)
    cdef Sums run, after
    while start < starts[1]:
        size = select_rows(
            booster.data.sorted_rows + start, min(starts[1] - start, <int64_t>RUN_SIZE),
            booster.labels, 2 * node.label + 1, rows,
        )
        start, run, excursion = start + RUN_SIZE, Sums(0, 0), Excursion(0, 0)
        for i in range(size):
            run = add_sums(run, derivatives[rows[i]].sums)
            excursion.low = min(excursion.low, run.gradient)
            excursion.high = max(excursion.high, run.gradient)
        if size:
            after = add_sums(candidate.left, run)
            if bound_run(scan, candidate.left, after, excursion) >= best.gain:
                score_rows(booster, scan, rows, size, candidate, best)
            candidate.left, candidate.low_row = after, rows[size - 1]
        whole.low = min(whole.low, moved + excursion.low)
        whole.high = max(whole.high, moved + excursion.high)
        moved += run.gradient
    scan.excursions[bin] = whole


cdef void refine_column(
    const Booster* booster, const BoostNode* node, int feature, const Scan* scan, Candidate* best
) noexcept nogil:
    cdef const double* bin_values = booster.data.bin_values + booster.data.columns[feature].offset
    cdef Candidate candidate = Candidate(0, feature, 0, UNDECIDED, Sums(0, 0), -1, -1)
    cdef EdgeRange bins
    cdef int side, bin, stop
    for side in range(count_missing_sides(scan)):
        bins = find_bin_range(scan, <Side>side)
        candidate.missing_side = <Side>side if scan.missing.packed else UNDECIDED
        while bins.first < bins.stop:
            stop = min(bins.first + 8, bins.stop)
            if bound_bins(scan, bins.first, stop, bins.base) >= best.gain:
                for bin in range(bins.first, stop):
                    if isnan(bin_values[bin]) and bound_bin(scan, bin, bins.base) >= best.gain:
                        candidate.position = 2 * bin
                        candidate.left = add_sums(get_sums_before(scan, bin), bins.base)
                        refine_bin(booster, node, scan, candidate, best)
            bins.first = stop


cdef double find_extreme_value(
    const Booster* booster, const BoostNode* node, int feature, int bin, bint is_maximum
) noexcept nogil:
    """Return the least or greatest value among the node's rows in a bin, which has some."""
    cdef const BinnedData* data = &booster.data
    bin += data.columns[feature].offset
    if not isnan(data.bin_values[bin]):
        return data.bin_values[bin]
    cdef int64_t i = data.sorted_starts[bin + 1] - 1 if is_maximum else data.sorted_starts[bin]
    while booster.labels[data.sorted_rows[i]] != 2 * node.label + 1:
        i += -1 if is_maximum else 1
    return get_any_value(&data.X, data.sorted_rows[i], feature)
