# Exact sums. Weights and targets are scaled by powers of two and rounded to a step so small that a
# sum over the whole node still fits in 53 bits. Sums then depend on neither order nor grouping, so
# histograms can be added and subtracted.

cdef enum:
    CHUNK_SIZE = 8  # inexact sums run in this many accumulators, whatever the width of a Vec
    VECTORS_PER_CHUNK = CHUNK_SIZE // LANES
    CENTER_ROUNDING_CONSTANT = 3 * 134217728  # leaves 24 bits after the point
    COUNT_SCALE = 67108864  # 2**26: a weight and a count below half of this share a double

cdef struct ChunkSum:
    Vec[CHUNK_SIZE] parts  # the first VECTORS_PER_CHUNK are used


cdef inline double compute_scale(double x) noexcept nogil:
    """The power of two that brings a positive x into [0.5, 1), within the range of floats."""
    cdef uint64_t bits = 0
    memcpy(&bits, &x, 8)
    bits = (2045 - min(max(bits >> 52, <uint64_t>23), <uint64_t>2023)) << 52
    memcpy(&x, &bits, 8)
    return x


cdef inline double compute_rounding_constant(double total) noexcept nogil:
    """The constant for terms whose absolute values sum to at most `total`."""
    # The margin keeps round totals, such as 1, away from where rounding would change the step.
    return 3 / compute_scale(1.01 * total)


cdef inline double get_step(double rounding_constant) noexcept nogil:
    return rounding_constant * (1.0 / 6755399441055744.0)  # 3 * 2**51


cdef inline double round_to_fixed_point(double x, double rounding_constant) noexcept nogil:
    return (x + rounding_constant) - rounding_constant


cdef inline Vec round_lanes(Vec x, double rounding_constant) noexcept nogil:
    return (x + rounding_constant) - rounding_constant


cdef inline double split_parts(
    double x, double rounding_constant, Py_ssize_t n_rows, double* low
) noexcept nogil:
    """Return the high part of x, and store the rest on a finer step."""
    cdef double high = round_to_fixed_point(x, rounding_constant)
    cdef double low_constant = compute_rounding_constant(n_rows * get_step(rounding_constant))
    low[0] = round_to_fixed_point(x - high, low_constant)
    return high


cdef inline double combine_parts(
    const NodeStatistics* node, const double* sums, int index
) noexcept nogil:
    """One entry of a vector of sums, with its low part."""
    if node.needs_extended_precision:
        return sums[index] + sums[STATISTICS + node.n_statistics + index]
    return sums[index]


cdef inline Vec unpack_count(Vec packed, Vec* count) noexcept nogil:
    """Return the integer weight, and add the number of rows to `count`."""
    cdef Vec weight = round_lanes(packed, 6755399441055744.0)
    count[0] += (packed - weight) * <double>COUNT_SCALE
    return weight


cdef inline void clear_chunk_sum(ChunkSum* total) noexcept nogil:
    cdef int part
    for part in range(VECTORS_PER_CHUNK):
        total.parts[part] = splat(0)


cdef inline double reduce_chunk_sum(ChunkSum* total) noexcept nogil:
    """Fold the accumulators in halves, as `reduce_sum` goes on to do."""
    cdef int part, half = VECTORS_PER_CHUNK // 2
    while half:
        for part in range(half):
            total.parts[part] += total.parts[half + part]
        half //= 2
    return reduce_sum(total.parts[0])
