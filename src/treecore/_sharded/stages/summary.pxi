# A node's precise sums. Each has three *limbs*, in steps of 2**-50, 2**-72 and 2**-94: the
# remainders that 2**31 rows leave in one limb fit in the next.

cdef enum:
    LIMB_COUNT = 3
    MAX_MASKED_CLASSES = 8

cdef struct Limbs:
    Vec first
    Vec second
    Vec third


cdef inline Limbs add_limbs(Limbs total, Vec x) noexcept nogil:
    cdef double constant = 6.0 / 4194304, last_constant = constant / 4194304
    cdef Vec first = (x + 6.0) - 6.0
    cdef Vec second = ((x - first) + constant) - constant
    cdef Vec third = (((x - first) - second) + last_constant) - last_constant
    return Limbs(total.first + first, total.second + second, total.third + third)


cdef inline Limbs create_limbs() noexcept nogil:
    return Limbs(splat(0), splat(0), splat(0))


cdef inline void store_limbs(Limbs limbs, double* total) noexcept nogil:
    total[0] += reduce_sum(limbs.first)
    total[1] += reduce_sum(limbs.second)
    total[2] += reduce_sum(limbs.third)


cdef inline void load_padded(const double* values, Py_ssize_t count, Vec* out) noexcept nogil:
    """The first value fills the last vector."""
    out[(count - 1) // LANES] = splat(values[0])
    memcpy(out, values, 8 * count)


cdef inline void update_minima(const Vec* values, Py_ssize_t count, double* minima) noexcept nogil:
    cdef Vec low = splat(minima[0]), high = splat(-minima[1])
    cdef Py_ssize_t i
    for i in range((count + LANES - 1) // LANES):
        low, high = vmin(low, values[i]), vmax(high, values[i])
    minima[0], minima[1] = reduce_min(low), -reduce_max(high)


cdef inline void summarize_weights(
    const RowTable* table, Fields fields, Py_ssize_t count, double scale, Vec* weights,
    double* total, double* minima,
) noexcept nogil:
    """Also write the scaled `weights`, padded with zeros."""
    cdef Py_ssize_t i, vector_count = (count + LANES - 1) // LANES
    cdef Limbs limbs = create_limbs()
    if table.is_weighted:
        load_padded(get_field(fields, table.output_count), count, weights)
        update_minima(weights, count, minima)
        for i in range(vector_count):
            weights[i] = vmax(weights[i] * scale, splat(1e-28))  # no class rounds to nothing
    else:
        minima[0], minima[1] = 1, -1
        total[0] += count * scale
        for i in range(vector_count):
            weights[i] = splat(scale)
    memset(<double*>weights + count, 0, sizeof(Vec))
    for i in range(vector_count * table.is_weighted):
        limbs = add_limbs(limbs, weights[i])
    store_limbs(limbs, total)


cdef inline void summarize_targets(
    const RowTable* table, const Vec* targets, const Vec* weights, Py_ssize_t count,
    const double* scale, Py_ssize_t output, double* sums,
) noexcept nogil:
    cdef double base = scale[3 + output], center = scale[3 + table.output_count + output]
    cdef Limbs totals = create_limbs(), losses = create_limbs()
    cdef Vec target, loss
    cdef Py_ssize_t i
    for i in range((count + LANES - 1) // LANES):
        target = (targets[i] - base) * scale[2]
        if table.is_logarithmic:
            loss = target * vlog(vmax(target * (1 / center), splat(1e-200))) - (target - center)
        else:
            target = target - center
            loss = target * target
        totals = add_limbs(totals, target * weights[i])
        losses = add_limbs(losses, loss * weights[i])
    store_limbs(totals, sums + LIMB_COUNT * output)
    store_limbs(losses, sums + LIMB_COUNT * (output + table.output_count))


cdef inline void summarize_classes(
    Py_ssize_t class_count, const Vec* codes, const Vec* weights, Py_ssize_t count, double* sums
) noexcept nogil:
    cdef Py_ssize_t i, code
    cdef Limbs limbs
    cdef Vec difference
    cdef double* total
    for code in range(class_count if class_count <= MAX_MASKED_CLASSES else 0):
        limbs = create_limbs()
        for i in range((count + LANES - 1) // LANES):
            difference = codes[i] - <double>code
            limbs = add_limbs(limbs, keep_ge(splat(0), difference * difference, weights[i]))
        store_limbs(limbs, sums + LIMB_COUNT * code)
    for i in range(count if class_count > MAX_MASKED_CLASSES else 0):
        limbs = add_limbs(create_limbs(), splat(get_lane(weights, i)))
        total = sums + LIMB_COUNT * <Py_ssize_t>get_lane(codes, i)
        total[0] += get_first_lane(limbs.first)
        total[1] += get_first_lane(limbs.second)
        total[2] += get_first_lane(limbs.third)


cdef void summarize_span(
    const RowTable* table, Span span, const double* scale, double* sums, double* minima
) noexcept nogil:
    cdef Vec[CHUNK_ROWS + 1] weights, targets
    cdef double* statistics = sums + 2 * LIMB_COUNT
    cdef Py_ssize_t count, output
    cdef Fields fields
    sums[0] += span.stop - span.start
    while span.start < span.stop:
        count = min(span.stop - span.start, <Py_ssize_t>CHUNK_ROWS)
        fields, span.start = skip_rows(table.fields, span.start), span.start + count
        summarize_weights(table, fields, count, scale[0], weights, sums + LIMB_COUNT, minima)
        for output in range(table.output_count):
            load_padded(get_field(fields, output), count, targets)
            if table.class_count:
                summarize_classes(
                    table.class_count, targets, weights, count,
                    statistics + LIMB_COUNT * output * table.class_count,
                )
            else:
                update_minima(targets, count, minima + 2 + 2 * output)
                summarize_targets(table, targets, weights, count, scale, output, statistics)
