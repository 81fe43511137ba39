# What each row adds to a sum: `term_count` numbers, in steps of 2**-50. Unless its sums are narrow,
# a row of a classification has only its count and its weight, which `add_terms` gives to its class.

cdef double STEP = 1.0 / 1125899906842624.0


cdef inline double round_term(double x) noexcept nogil:
    return (x + 6.0) - 6.0


cdef inline void scale_weights(
    const RowTable* table, Fields fields, Py_ssize_t count, const double* scale,
    bint squares_weights, double* out,
) noexcept nogil:
    cdef const double* weights = get_field(fields, table.output_count)
    cdef double first = scale[0], second = scale[1], step = STEP
    cdef Py_ssize_t i
    if not table.is_weighted:
        for i in range(count):
            out[i] = first
    elif squares_weights:
        for i in range(count):
            out[i] = max(round_term(first * weights[i] * (weights[i] * second)), step)
    else:
        for i in range(count):
            out[i] = max(round_term(first * weights[i]), step)


cdef inline void write_target_terms(
    const double* targets, const double* weights, Py_ssize_t count, const double* scale,
    Py_ssize_t output, Py_ssize_t output_count, bint is_logarithmic, double* terms,
) noexcept nogil:
    cdef double base = scale[3 + output], factor = scale[2], target, total
    cdef double center = 0 if is_logarithmic else scale[3 + output_count + output]
    cdef Py_ssize_t i, width = 2 + 2 * output_count
    for i in range(count):
        target = (targets[i] - base) * factor - center
        total = round_term(weights[i] * target)
        if is_logarithmic and target > 0:  # a positive target stays positive
            total = max(total, STEP)
        terms[i * width], terms[i * width + 1] = 1, weights[i]
        terms[i * width + 2 + output] = total
        terms[i * width + 2 + output_count + output] = round_term(weights[i] * target * target)


cdef void write_terms(
    const RowTable* table, Fields fields, Py_ssize_t count, const double* scale,
    bint squares_weights, double* terms,
) noexcept nogil:
    """For up to CHUNK_ROWS rows."""
    cdef double[CHUNK_ROWS] weights
    cdef Py_ssize_t i, output
    cdef double positive
    scale_weights(table, fields, count, scale, squares_weights, weights)
    if table.class_count:
        for i in range(count):
            positive = weights[i] * fields.data[i]
            terms[4 * i], terms[4 * i + 1] = 1, weights[i]
            terms[4 * i + 2], terms[4 * i + 3] = weights[i] - positive, positive
    elif table.is_narrow and not table.is_logarithmic:  # constants let this call be vectorized
        write_target_terms(fields.data, weights, count, scale, 0, 1, False, terms)
    else:
        for output in range(table.output_count):
            write_target_terms(
                get_field(fields, output), weights, count, scale, output, table.output_count,
                table.is_logarithmic, terms,
            )


cdef inline void add_narrow_terms(const double* terms, double* sums) noexcept nogil:
    cdef int k
    for k in range(NARROW_WIDTH // LANES):
        (<Vec*>sums)[k] += (<const Vec*>terms)[k]


cdef inline void add_terms(
    const RowTable* table, Fields fields, const double* terms, Py_ssize_t index, double* sums
) noexcept nogil:
    """Add the row at `index` of a chunk's `fields` and `terms`."""
    cdef Py_ssize_t k
    terms += index * table.term_count
    if table.is_narrow:
        add_narrow_terms(terms, sums)
    elif table.class_count:
        for k in range(table.output_count):
            sums[2 + k * table.class_count + <Py_ssize_t>get_field(fields, k)[index]] += terms[1]
        add_pair(sums, make_pair(terms[0], terms[1]))
    else:
        for k in range(1 + table.output_count):
            add_pair(sums + 2 * k, make_pair(terms[2 * k], terms[2 * k + 1]))
