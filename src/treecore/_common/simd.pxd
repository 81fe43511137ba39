# The vector types of simd.h. Cython takes Vec for a double, and so passes its operators through.

from libc.math cimport INFINITY
from libc.stdint cimport int16_t, int32_t, uint64_t

cdef extern from "simd.h" nogil:
    enum:
        LANES
        CODE_ROWS
        KEY_LANES  # a multiple of LANES
        SHUFFLED_COLUMNS  # the longest row that shuffle_row takes

    ctypedef double Vec
    Vec splat(double x)
    Vec make_vector(const double* lanes)  # built in registers, where a load would stall
    Vec vmin(Vec a, Vec b)  # b if either is NaN
    Vec vmax(Vec a, Vec b)  # b if either is NaN
    Vec where_ge(Vec a, Vec b, Vec yes, Vec no)
    Vec make_integer_vector(const int32_t* lanes)
    Vec keep_ge(Vec a, Vec b, Vec yes)  # else 0
    Vec where_set(int lanes, Vec yes, Vec no)  # by a bit per lane
    Vec extract_even(Vec a, Vec b)  # of the pairs that get_pair_offset lays out in a and b
    Vec extract_odd(Vec a, Vec b)
    Vec load_integers(const int32_t* integers)
    void store_integers(int32_t* out, Vec x)  # rounded toward zero
    void store_pairs(double* out, Vec a, Vec b)  # lane by lane
    Vec swap_lanes(Vec x, int distance)  # lane i gets lane i ^ distance
    double get_first_lane(Vec x)
    Vec extract_exponent(Vec x)
    Vec extract_mantissa(Vec x)
    Vec raise_two(Vec exponent)  # an integer from -1022 to 1023
    # Lanes that hold the bits of int64s, as numbers. A shifted one is not negative; the results
    # are below 2**51 in magnitude.
    Vec convert_bits(Vec bits, int shift)

    ctypedef struct Codes:
        pass
    Codes broadcast_row(const int16_t* row)
    Codes compare_less(Codes a, Codes b)  # -1 where true, else 0
    Codes compare_equal(Codes a, Codes b)
    Codes select_codes(Codes mask, Codes yes, Codes no)
    Codes add_codes(Codes a, Codes b)  # wraps around, as minus does
    Codes subtract_codes(Codes a, Codes b)
    Codes min_codes(Codes a, Codes b)
    Codes subtract_saturated(Codes a, Codes b)  # max(a - b, 0), unsigned
    Codes multiply_high(Codes a, Codes b)  # a * b / 65536, unsigned
    Codes count_less(Codes counts, Codes a, Codes b)  # counts + (a < b)
    void shuffle_row(int16_t* out, const int16_t* row, int length, Codes columns)
    int mask_rows_less(Codes a, Codes b, int lane)  # a bit for each row in which a < b

    # Of CODE_ROWS rows (0, 1, ... if NULL), append those with a bit in `chosen`, plus the offset.
    # Return the new end. Up to CODE_ROWS entries are written, whatever is chosen.
    int32_t* append_rows(int32_t* out, const int32_t* rows, int32_t offset, int chosen)

    ctypedef int Keys  # KEY_LANES int32s; it takes the arithmetic and bitwise operators
    Keys splat_key(int32_t x)
    Keys make_keys(const int32_t* lanes)  # built in registers
    Keys min_keys(Keys a, Keys b)
    Keys max_keys(Keys a, Keys b)
    Keys is_key_less(Keys a, Keys b)  # -1 where true, else 0
    Keys select_keys(Keys mask, Keys yes, Keys no)
    int get_key_mask(Keys x)  # a bit for each lane that is -1; the others are 0
    Keys expand_key_mask(int mask)  # its inverse
    int mask_lanes_ge(Vec a, Vec b)
    void gather_pairs(const double** pairs, Vec* firsts, Vec* seconds)  # one pair for each lane

    ctypedef struct DoublePair:
        pass
    DoublePair load_incremented_pair(const double* pair, double first)  # (pair[0] + first, pair[1])
    DoublePair make_pair(double first, double second)
    void add_pair(double* total, DoublePair pair)
    ctypedef int Bytes  # int8s; it takes the bitwise operators
    Bytes splat_byte(int x)
    # x + increment where a == b and greater > less; else x
    Bytes add_bytes_where(Bytes x, Bytes a, Bytes b, Bytes greater, Bytes less, Bytes increment)

    ctypedef struct IntegerPair:
        pass
    void add_integer_pair(IntegerPair* total, IntegerPair pair)
    double* pin_to_register(double* address)  # so that it is not recomputed at each use
    int count_trailing_zeros(uint64_t bits)
    void prefetch(const void* address)


cdef inline double get_lane(const Vec* x, int lane) noexcept nogil:
    return (<const double*>x)[lane]


cdef inline double reduce_min(Vec x) noexcept nogil:
    x = vmin(x, swap_lanes(x, 4)) if LANES > 4 else x
    x = vmin(x, swap_lanes(x, 2)) if LANES > 2 else x
    return get_first_lane(vmin(x, swap_lanes(x, 1)))


cdef inline double reduce_max(Vec x) noexcept nogil:
    return -reduce_min(-x)


cdef inline double reduce_sum(Vec x) noexcept nogil:
    x = x + swap_lanes(x, 4) if LANES > 4 else x
    x = x + swap_lanes(x, 2) if LANES > 2 else x
    return get_first_lane(x + swap_lanes(x, 1) if LANES > 1 else x)


cdef inline Vec get_lane_indices() noexcept nogil:
    cdef Vec numbers = splat(0)
    cdef int lane
    for lane in range(LANES):
        (<double*>&numbers)[lane] = lane
    return numbers


cdef inline int get_pair_offset(int lane) noexcept nogil:
    """Where a lane's two adjacent doubles lie within two Vecs."""
    return (lane & 1) * LANES + (lane & ~1)


cdef inline Codes broadcast_code(int16_t code) noexcept nogil:
    cdef int16_t[LANES] row
    cdef int lane
    for lane in range(LANES):
        row[lane] = code
    return broadcast_row(row)


cdef inline Vec vlog(Vec x) noexcept nogil:
    """The logarithm of positive normal numbers, within a few ulp and alike on every platform."""
    cdef Vec m = extract_mantissa(x), e = extract_exponent(x), root2 = splat(1.4142135623730951)
    e = where_ge(m, root2, e + 1.0, e)
    m = where_ge(m, root2, m * 0.5, m)
    # log(m) = 2 atanh(t); the series is grouped to keep its dependency chain short.
    cdef Vec t = (m - 1.0) / (m + 1.0)
    cdef Vec t2 = t * t
    cdef Vec t4 = t2 * t2
    cdef Vec t8 = t4 * t4
    cdef Vec low = (t2 * (2.0 / 5) + 2.0 / 3) + t4 * (t2 * (2.0 / 9) + 2.0 / 7)
    cdef Vec high = (t2 * (2.0 / 13) + 2.0 / 11) + t4 * (t2 * (2.0 / 17) + 2.0 / 15)
    return e * 0.6931471805599453 + (t * 2.0 + t * t2 * (low + t8 * (high + t8 * (2.0 / 19))))


cdef inline Vec vexp(Vec x) noexcept nogil:
    """The exponential, within a few ulp and alike on every platform. Subnormal results are 0."""
    cdef Vec clipped = vmin(splat(709.4), vmax(splat(-708), x))
    cdef Vec k = (clipped * 1.4426950408889634 + 6755399441055744.0) - 6755399441055744.0
    cdef Vec r = (clipped - k * 0.6931471803691238) - k * 1.9082149292705877e-10
    cdef Vec r2 = r * r
    cdef Vec r4 = r2 * r2
    cdef Vec low = (r * (1.0 / 6) + 0.5) + r2 * (r * (1.0 / 120) + 1.0 / 24)
    cdef Vec middle = (r * (1.0 / 5040) + 1.0 / 720) + r2 * (r * (1.0 / 362880) + 1.0 / 40320)
    cdef Vec high = (r * (1 / 39916800.0) + 1.0 / 3628800) + r2 * (
        r * (1 / 6227020800.0) + 1 / 479001600.0
    )
    cdef Vec result = ((r + r2 * (low + r4 * (middle + r4 * high))) + 1.0) * raise_two(k)
    return where_ge(splat(-708), x, splat(0), where_ge(x, splat(709.4), splat(INFINITY), result))
