# Stateless random numbers (SplitMix64), so that a draw depends on its seed and purpose alone.

from libc.stdint cimport uint64_t

# What a node draws from its seed.
cdef enum:
    LEFT_STREAM
    RIGHT_STREAM
    FEATURE_STREAM
    THRESHOLD_STREAM


cdef inline uint64_t draw_bits(uint64_t seed, uint64_t index) noexcept nogil:
    cdef uint64_t z = seed + (index + 1) * 0x9E3779B97F4A7C15ULL
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9ULL
    z = (z ^ z >> 27) * 0x94D049BB133111EBULL
    return z ^ z >> 31


cdef inline int draw_below(uint64_t seed, uint64_t index, int bound) noexcept nogil:
    return <int>((draw_bits(seed, index) >> 32) * <uint64_t>bound >> 32)


cdef inline double draw_fraction(uint64_t seed, uint64_t index) noexcept nogil:
    return <double>(draw_bits(seed, index) >> 11) / 9007199254740992.0
