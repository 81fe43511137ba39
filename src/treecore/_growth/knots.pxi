# Interpolate a column's codes between knots that come from a sample.

cdef bint _set_even_knots(
    FeatureQuantizer* quantizer, const SortEntry* sample, Py_ssize_t count
) noexcept nogil:
    """Segments of equal width need no search. Return False if one would contain too many values."""
    cdef double[KNOTS] fractions
    cdef Py_ssize_t i
    cdef int k, code = FIRST_CODE
    cdef Vec steps
    if count < KNOTS:
        return False
    cdef double lowest = decode_sort_key(sample[0].key)
    cdef double width = (decode_sort_key(sample[count - 1].key) - lowest) / (KNOTS - 4)
    if not 1e-290 < width < 1e300:
        return False
    quantizer.knots[0], quantizer.steps_per_unit = lowest - 2 * width, STEPS / width
    memset(fractions, 0, sizeof(fractions))
    for i in range(count):
        steps = _find_even_steps(quantizer, splat(decode_sort_key(sample[i].key)))
        fractions[<int>get_first_lane(steps) // STEPS] += 1.0 / count
    for k in range(KNOTS):
        if fractions[k] > 0.2:
            return False
        quantizer.sizes[k] = 256 + <int>(fractions[k] * (MAX_CODES - 1 - 256 * KNOTS))
        quantizer.first_codes[k] = code
        code += <int>quantizer.sizes[k]
    return True


cdef bint _set_logarithmic_knots(
    FeatureQuantizer* quantizer, const SortEntry* sample, SortEntry* buffer, Py_ssize_t count
) noexcept nogil:
    """Even knots for a skewed or heavy-tailed column, whose tails are compressed first."""
    cdef Py_ssize_t i
    cdef Vec x
    if count < KNOTS:
        return False
    cdef double spread = (
        decode_sort_key(sample[3 * count // 4].key) - decode_sort_key(sample[count // 4].key)
    )
    if not 1e-290 < spread < 1e300:
        return False
    quantizer.median, quantizer.inverse_spread = decode_sort_key(sample[count // 2].key), 4 / spread
    for i in range(count):
        x = _compress_tails(quantizer, splat(decode_sort_key(sample[i].key)))
        buffer[i].key = encode_sort_key(get_first_lane(x))
    return _set_even_knots(quantizer, buffer, count)


cdef inline Vec _compress_tails(const FeatureQuantizer* quantizer, Vec x) noexcept nogil:
    """Never decreasing in x. The bits of a float are a piecewise linear logarithm."""
    cdef Vec difference = (x - quantizer.median) * quantizer.inverse_spread
    cdef Vec logarithm = convert_bits(vmax(difference, -difference) + 1.0, 13)
    logarithm -= convert_bits(splat(1), 13)
    return where_ge(difference, splat(0), logarithm, -logarithm)


cdef inline Vec _find_even_steps(const FeatureQuantizer* quantizer, Vec x) noexcept nogil:
    """NaN gives 0."""
    x = (x - quantizer.knots[0]) * quantizer.steps_per_unit
    return vmin(vmax(x, splat(0)), splat(KNOTS * STEPS - 1))


cdef inline double _clamp(double x, double maximum) noexcept nogil:
    """In this order the comparisons also turn a NaN, as from infinity times zero, into 0."""
    x = x if x > 0 else 0
    return x if x < maximum else maximum


cdef void _set_quantile_knots(
    FeatureQuantizer* quantizer,
    QuantizedColumn* column,
    const SortEntry* sample,
    Py_ssize_t count,
    Py_ssize_t mode_start,
    Py_ssize_t mode_size,
) noexcept nogil:
    """Cut the values into segments, with codes in proportion to their fraction of the sample."""
    cdef Py_ssize_t index, others = count - mode_size
    cdef int k, n_segments = 1, n_quantiles = KNOTS - 3, code
    cdef bint is_mode_pending = mode_size > 0
    cdef double quantile, x
    cdef Segment* segments = quantizer.segments
    quantizer.steps_per_unit = 0
    segments[0] = Segment(-INFINITY, 0, 0, FIRST_CODE)
    for k in range(n_quantiles + 1):
        # Closer together in the tails, where the density changes fastest.
        quantile = (1 - cos(pi * min(k, n_quantiles - 1) / (n_quantiles - 1))) / 2
        index = <Py_ssize_t>(quantile * (others - 1) + 0.5)
        index += mode_size * (index >= mode_start)
        x = decode_sort_key(sample[index].key) if others and k < n_quantiles else INFINITY
        code = FIRST_CODE + 2048 + 4 * k + <int>(quantile * 61000)
        if is_mode_pending and x > column.mode_value:
            is_mode_pending = False
            column.mode_code = (segments[n_segments - 1].first_code + code) // 2
            segments[n_segments] = Segment(column.mode_value, 0, 0, column.mode_code)
            segments[n_segments + 1] = Segment(
                nextafter(column.mode_value, INFINITY), 0, 0, column.mode_code + 1
            )
            n_segments += 2
        if segments[n_segments - 1].start < x < INFINITY:
            segments[n_segments] = Segment(x, 0, 0, code)
            n_segments += 1
    for k in range(KNOTS):
        quantizer.knots[k] = segments[k].start if k < n_segments else INFINITY
    # Each open end spreads its codes over a quarter of the sample's range.
    cdef double tail_width = (segments[n_segments - 1].start - quantizer.knots[1]) / 4
    cdef double end
    segments[0].start = quantizer.knots[1] - tail_width
    for k in range(n_segments):
        end = segments[k + 1].start if k + 1 < n_segments else segments[k].start + tail_width
        code = segments[k + 1].first_code if k + 1 < n_segments else MISSING_CODE
        segments[k].last = code - segments[k].first_code - 1
        segments[k].slope = (segments[k].last + 1) / (end - segments[k].start)


cdef inline int16_t _interpolate(const FeatureQuantizer* quantizer, double x) noexcept nogil:
    cdef size_t k = 16 * (x >= quantizer.knots[16])
    k += 8 * (x >= quantizer.knots[k + 8])
    k += 4 * (x >= quantizer.knots[k + 4])
    k += 2 * (x >= quantizer.knots[k + 2])
    k += x >= quantizer.knots[k + 1]
    cdef const Segment* segment = &quantizer.segments[k]
    return segment.first_code + <int>_clamp((x - segment.start) * segment.slope, segment.last)
