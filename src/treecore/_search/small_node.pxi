# Search a small node without bins or sorting: each row's code is a threshold, and its left side is
# summed by comparing all pairs of rows, one threshold per lane.
#
# A loop over so few rows would be mispredicted at its end. So the rows are padded to a constant
# `size` with copies of the first one, of weight 0.

cdef enum:
    MAX_SMALL_ROWS = 16

cdef struct SmallFeatureScan:
    double[MAX_SMALL_ROWS] codes
    double[2 * MAX_SMALL_ROWS] gains  # with missing values right, and then left
    double max_gain
    bint has_missing


cdef inline Py_ssize_t count_vectors(Py_ssize_t count) noexcept nogil:
    return (count + LANES - 1) // LANES


cdef inline int32_t get_padded_row(const NodeRows* rows, Py_ssize_t i) noexcept nogil:
    return rows.indices[i & -<Py_ssize_t>(i < rows.count)]


cdef int64_t search_small_node(
    const NodeStatistics* node, const NodeRows* rows, const int32_t* features, int first_order,
    int count, SplitSelector* selector,
) noexcept nogil:
    """Search a group of features. Return a bit for each that is left to another strategy."""
    if rows.count <= 4:
        return search_padded_rows(node, rows, features, first_order, count, selector, 4)
    if rows.count <= 8:
        return search_padded_rows(node, rows, features, first_order, count, selector, 8)
    if rows.count <= 12:
        return search_padded_rows(node, rows, features, first_order, count, selector, 12)
    return search_padded_rows(node, rows, features, first_order, count, selector, MAX_SMALL_ROWS)


cdef inline int64_t search_padded_rows(
    const NodeStatistics* node, const NodeRows* rows, const int32_t* features, int first_order,
    int count, SplitSelector* selector, Py_ssize_t size,
) noexcept nogil:
    cdef const QuantizedData* data = &node.config.data
    cdef SmallFeatureScan[FEATURE_GROUP_SIZE] scans
    cdef const int16_t* sources[MAX_SMALL_ROWS]
    cdef RowStatistics[MAX_SMALL_ROWS] statistics
    cdef int64_t skipped = 0
    cdef double max_gain = -1
    cdef Py_ssize_t i, winner = 0
    for i in range(count_vectors(size) * LANES):
        sources[i] = data.codes + get_padded_row(rows, i) * data.X.n_columns
    for i in range(size):
        statistics[i] = rows.statistics[i & -<Py_ssize_t>(i < rows.count)]
        statistics[i].weight = (statistics[i].weight + node.count_increment) * <int>(i < rows.count)
        statistics[i].weighted_target *= <int>(i < rows.count)
    for i in range(count):
        if not scan_small_feature(node, sources, statistics, features[i], &scans[i], size):
            skipped |= <int64_t>1 << i
            scans[i].max_gain = -1
        max_gain = max(scans[i].max_gain, max_gain)
    cdef double threshold = get_tie_threshold(selector, max_gain)
    if max_gain >= threshold:
        for i in range(count - 1, -1, -1):
            winner ^= (winner ^ i) & -<Py_ssize_t>(scans[i].max_gain >= threshold)
        submit_small_scan(
            &scans[winner], first_order + winner, features[winner], max_gain, selector, size
        )
    return skipped


cdef inline bint scan_small_feature(
    const NodeStatistics* node, const int16_t** sources, const RowStatistics* statistics,
    Py_ssize_t feature, SmallFeatureScan* scan, Py_ssize_t size,
) noexcept nogil:
    """Return False if there are categories to divide, or if equal codes may differ in value."""
    cdef const QuantizedColumn* column = &node.config.data.columns[feature]
    cdef Vec* codes = <Vec*>scan.codes
    cdef Vec[MAX_SMALL_ROWS] weights, targets
    cdef int32_t[LANES] lanes
    cdef Vec code, weight, target
    cdef RowStatistics missing = RowStatistics(0, 0)
    cdef Py_ssize_t i, j, n_vectors = count_vectors(size)
    for i in range(n_vectors):
        for j in range(LANES):
            lanes[j] = sources[i * LANES + j][feature]
        codes[i], weights[i], targets[i] = make_integer_vector(lanes), splat(0), splat(0)
    if column.n_categories:
        scan.max_gain = -1
        return column.n_codes <= MAX_CODES and is_constant(codes, size)
    if column.values == NULL and has_inexact_tie(codes, node.n_rows, column.mode_code, size):
        return False
    for j in range(size if size <= 8 else node.n_rows):
        code = splat(scan.codes[j])
        weight, target = splat(statistics[j].weight), splat(statistics[j].weighted_target)
        for i in range(n_vectors):
            weights[i] += keep_ge(codes[i], code, weight)
            targets[i] += keep_ge(codes[i], code, target)
    cdef Vec maximum = score_left_sums(
        node, <double*>weights, <double*>targets, missing, size, scan.gains
    )
    scan.has_missing = False
    if column.has_missing:
        for j in range(node.n_rows):
            add_statistics(&missing, statistics[j], scan.codes[j] == MISSING_CODE)
        scan.has_missing = missing.weight > 0
    if scan.has_missing:
        maximum = vmax(maximum, score_left_sums(
            node, <double*>weights, <double*>targets, missing, size, scan.gains + MAX_SMALL_ROWS
        ))
    scan.max_gain = reduce_max(maximum)
    return True


cdef inline bint is_constant(const Vec* codes, Py_ssize_t size) noexcept nogil:
    cdef Vec difference, squares = splat(0)
    cdef Py_ssize_t i
    for i in range(count_vectors(size)):
        difference = codes[i] - get_first_lane(codes[0])
        squares += difference * difference
    return reduce_sum(squares) == 0


cdef inline bint has_inexact_tie(
    const Vec* codes, Py_ssize_t n_rows, int mode_code, Py_ssize_t size
) noexcept nogil:
    """The mode and the missing values have a code to themselves, so they may repeat."""
    cdef Vec[MAX_SMALL_ROWS] counts
    cdef Vec code, distance, repeats = splat(0)
    cdef Py_ssize_t i, j
    for i in range(count_vectors(size)):
        counts[i] = splat(0)
    for j in range(n_rows):
        code = splat((<const double*>codes)[j])
        for i in range(count_vectors(size)):
            counts[i] += keep_ge(codes[i], code, keep_ge(code, codes[i], splat(1)))
    for i in range(count_vectors(size)):
        distance = (codes[i] - <double>mode_code) * (codes[i] - <double>MISSING_CODE)
        repeats = vmax(keep_ge(distance * distance, splat(1), counts[i]), repeats)
    return reduce_max(repeats) > 1


cdef inline void submit_small_scan(
    const SmallFeatureScan* scan, int order, int feature, double max_gain, SplitSelector* selector,
    Py_ssize_t size,
) noexcept nogil:
    """Submit the feature's lowest threshold that ties with `max_gain`."""
    cdef const Vec* codes = <const Vec*>scan.codes
    cdef const Vec* gains
    cdef Vec limit = splat(get_tie_threshold(selector, max_gain)), none = splat(MISSING_CODE)
    cdef Vec candidate, lows = none, highs = none, low_gains = splat(-1)
    cdef Py_ssize_t i, side
    for side in range(1 + scan.has_missing):
        gains = <const Vec*>(scan.gains + side * MAX_SMALL_ROWS)
        for i in range(count_vectors(size)):
            # Of equal thresholds, the one with the missing values left comes first.
            candidate = where_ge(gains[i], limit, codes[i] - 0.5 * side, none)
            low_gains = where_ge(candidate, lows, low_gains, gains[i])
            lows = vmin(candidate, lows)
    cdef double low = reduce_min(lows), gain = reduce_max(
        where_ge(splat(low), lows, low_gains, splat(-1))
    )
    for i in range(count_vectors(size)):
        highs = vmin(where_ge(splat(low + 0.5), codes[i], none, codes[i]), highs)
    cdef SplitInfo* best = &selector.best
    if update_best_split(selector, order, feature, 0, max_gain, gain):
        best.kind, best.missing_side = BY_EXACT_CODE, UNDECIDED
        best.low_code = <int>(low + 0.5 - FIRST_CODE) + FIRST_CODE
        best.high_code = <int>reduce_min(highs)
        if scan.has_missing:
            best.missing_side = LEFT if low < best.low_code else RIGHT
