# Score every candidate of a batch's sorted rows, and keep the best of each lane.
#
# With class weights T in the node and L on the left, the numerator of a Gini gain is the sum of
# (L * weight - T * left weight)**2. It needs only the sums of L * L and of L * T, so its cost does
# not depend on the number of classes.

cdef enum:
    MAX_MULTICLASS_WEIGHT = 8192  # the numerator's terms are exact

# The sums of LANES nodes, or of one side of each.
cdef struct LaneSums:
    Vec weight
    Vec target
    Vec squares  # of the class weights


cdef inline void count_square_increments(NodeBatch* batch) noexcept nogil:
    """What each row, in order, adds to the sum of the left side's squared class weights."""
    cdef const int32_t* labels = <const int32_t*>batch.labels
    cdef int32_t[KEY_LANES] entries
    cdef int32_t* class_weight
    cdef Py_ssize_t i
    cdef int lane, weight
    memset(batch.class_weights, 0, batch.config.n_classes * sizeof(Keys))
    for i in range(batch.size - 1):
        for lane in range(KEY_LANES):
            entries[lane] = labels[get_entry(get_lanes(batch.keys, i)[lane], lane)]
        for lane in range(KEY_LANES):
            class_weight = batch.class_weights + <uint16_t>entries[lane] + lane
            weight = entries[lane] >> 16
            get_lanes(batch.square_increments, i)[lane] = weight * (2 * class_weight[0] + weight)
            class_weight[0] += weight


cdef inline void add_sorted_row(
    const NodeBatch* batch, Py_ssize_t position, int part, Vec factor, LaneSums* sums
) noexcept nogil:
    cdef const int32_t* keys = get_lanes(batch.keys, position) + part * LANES
    cdef const double* statistics = &batch.statistics[part * LANES].weight
    cdef const double* pairs[LANES]
    cdef Vec weight, target
    cdef int lane
    for lane in range(LANES):
        pairs[lane] = statistics + <uint16_t>keys[lane] + 2 * lane
    gather_pairs(pairs, &weight, &target)
    sums.weight += weight * factor
    sums.target += target * factor


cdef inline LaneSums sum_missing_rows(
    const NodeBatch* batch, const BatchDraw* draw, int part
) noexcept nogil:
    cdef LaneSums sums = LaneSums(splat(0), splat(0), splat(0))
    cdef Vec first = load_integers(batch.row_counts + part * LANES) - load_integers(
        draw.missing_counts + part * LANES
    )
    cdef Py_ssize_t i
    for i in range(<Py_ssize_t>reduce_min(first), batch.size):
        add_sorted_row(batch, i, part, keep_ge(splat(i), first, splat(1)), &sums)
    return sums


cdef inline void store_gain_terms(
    NodeBatch* batch, Py_ssize_t index, LaneSums left, LaneSums total, bint is_multiclass
) noexcept nogil:
    cdef Vec numerator, right_weight = total.weight - left.weight
    if is_multiclass:
        numerator = total.weight * (total.weight * left.squares - 2.0 * left.weight * left.target)
        numerator += left.weight * left.weight * total.target
    else:
        numerator = left.target * right_weight - (total.target - left.target) * left.weight
        numerator *= numerator
    (<Vec*>batch.numerators)[index] = numerator
    (<Vec*>batch.denominators)[index] = left.weight * right_weight


cdef inline void accumulate_batch_part(
    NodeBatch* batch, const BatchDraw* draw, int part, bint has_missing, bint is_multiclass
) noexcept nogil:
    """The division has a loop of its own: one long chain of operations would stall the CPU."""
    cdef LaneSums left = LaneSums(splat(0), splat(0), splat(0)), missing = left, total = left
    cdef Py_ssize_t i
    total.weight = get_vector(batch.total_weights, 0, part)[0]
    total.target = get_vector(batch.total_targets, 0, part)[0]
    if has_missing:
        missing = sum_missing_rows(batch, draw, part)
    for i in range(batch.size - 1):
        add_sorted_row(batch, i, part, splat(1), &left)
        if is_multiclass:
            left.squares += load_integers(get_lanes(batch.square_increments, i) + part * LANES)
        store_gain_terms(batch, 2 * i + 1 if has_missing else i, left, total, is_multiclass)
        if has_missing:
            store_gain_terms(
                batch, 2 * i,
                LaneSums(left.weight + missing.weight, left.target + missing.target, splat(0)),
                total, False,
            )


cdef inline void limit_side_weights(NodeBatch* batch, Py_ssize_t count, int part) noexcept nogil:
    """Apply `min_weight_fraction_leaf`. Integer weights are in the order of their products."""
    cdef Vec min_weight = splat(ceil(batch.config.min_leaf_weight * (1 - get_tie_tolerance())))
    cdef Vec rest = get_vector(batch.total_weights, 0, part)[0] - min_weight
    cdef Vec min_product = where_ge(rest, min_weight, min_weight * rest, splat(INFINITY))
    cdef int32_t* limits
    cdef Py_ssize_t i
    for i in range(count):
        limits = get_lanes(batch.gain_limits, i) + part * LANES
        store_integers(
            limits,
            where_ge((<Vec*>batch.denominators)[i], min_product, load_integers(limits), splat(-1)),
        )


cdef inline void select_batch_part(
    NodeBatch* batch, const BatchDraw* draw, int part
) noexcept nogil:
    cdef BatchSelector* selector = &batch.selector
    cdef Py_ssize_t i, count = (batch.size - 1) << draw.has_missing
    cdef Vec inverse_weight = get_vector(batch.inverse_weights, 0, part)[0]
    cdef Vec tolerance = get_vector(batch.costs, 0, part)[0] * get_tie_tolerance()
    cdef Vec gain, threshold, max_gain = get_vector(selector.max_gains, 0, part)[0]
    cdef Vec best_gain = get_vector(selector.gains, 0, part)[0]
    cdef Vec best_candidate = get_vector(selector.candidates, 0, part)[0]
    cdef Vec candidate = splat(<double>draw.index * CANDIDATES_PER_DRAW + 1 - draw.has_missing)
    cdef Vec step = splat(2 - draw.has_missing)
    if batch.config.min_leaf_weight > 0:
        limit_side_weights(batch, count, part)
    for i in range(count):
        gain = (<Vec*>batch.numerators)[i] * inverse_weight / (<Vec*>batch.denominators)[i]
        gain = vmin(gain, load_integers(get_lanes(batch.gain_limits, i) + part * LANES))
        threshold = gain - tolerance
        best_gain = where_ge(max_gain, threshold, best_gain, gain)
        best_candidate = where_ge(max_gain, threshold, best_candidate, candidate)
        max_gain, candidate = vmax(gain, max_gain), candidate + step
    get_vector(selector.max_gains, 0, part)[0] = max_gain
    get_vector(selector.gains, 0, part)[0] = best_gain
    get_vector(selector.candidates, 0, part)[0] = best_candidate


cdef inline void scan_batch(NodeBatch* batch, const BatchDraw* draw) noexcept nogil:
    """With more than two classes, no searched lane has missing values."""
    cdef int part
    set_gain_limits(batch, draw, RIGHT)
    if batch.is_multiclass:
        count_square_increments(batch)
    if draw.has_missing:
        set_gain_limits(batch, draw, LEFT)
    for part in range(VECTORS_PER_BATCH):
        if not draw.searched_mask >> part * LANES & (1 << LANES) - 1:
            continue
        if batch.is_multiclass:
            accumulate_batch_part(batch, draw, part, False, True)
        elif draw.has_missing:
            accumulate_batch_part(batch, draw, part, True, False)
        else:
            accumulate_batch_part(batch, draw, part, False, False)
        select_batch_part(batch, draw, part)
    keep_best_order(batch, draw)


cdef inline void keep_best_order(NodeBatch* batch, const BatchDraw* draw) noexcept nogil:
    """Save what the partition needs, in the lanes whose best candidate is from this draw."""
    cdef BatchSelector* selector = &batch.selector
    cdef int mask = mask_lanes_from(selector.candidates, <double>draw.index * CANDIDATES_PER_DRAW)
    cdef Keys is_best = expand_key_mask(mask)
    cdef Py_ssize_t i
    (<Keys*>selector.features)[0] = select_keys(
        is_best, make_keys(draw.features), load_keys(selector.features)
    )
    (<Keys*>selector.missing_counts)[0] = select_keys(
        is_best, load_keys(draw.missing_counts), load_keys(selector.missing_counts)
    )
    for i in range(batch.size):
        batch.best_keys[i] = select_keys(is_best, batch.keys[i], batch.best_keys[i])


cdef inline int mask_lanes_from(const double* lanes, double minimum) noexcept nogil:
    cdef int part, mask = 0
    for part in range(VECTORS_PER_BATCH):
        mask |= mask_lanes_ge(get_vector(lanes, 0, part)[0], splat(minimum)) << part * LANES
    return mask


cdef inline int mask_lanes_within_tolerance(
    const NodeBatch* batch, const double* limits
) noexcept nogil:
    """A bit for each lane whose best gain ties with its limit."""
    cdef int part, mask = 0
    cdef Vec tolerance
    for part in range(VECTORS_PER_BATCH):
        tolerance = get_vector(batch.costs, 0, part)[0] * get_tie_tolerance()
        mask |= mask_lanes_ge(
            get_vector(batch.selector.gains, 0, part)[0], get_vector(limits, 0, part)[0] - tolerance
        ) << part * LANES
    return mask
