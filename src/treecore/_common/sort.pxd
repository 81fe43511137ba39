from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcpy

cdef struct SortEntry:
    uint64_t key
    int32_t index
    int32_t is_boundary  # for the caller's use

# Stable. `spare` has room for `count` items.
cdef void sort_entries(SortEntry* items, SortEntry* spare, Py_ssize_t count) noexcept nogil


cdef inline uint64_t encode_sort_key(double x) noexcept nogil:
    """A key that orders as x does; -0.0 and 0.0 share one."""
    cdef uint64_t bits = 0
    x += 0.0
    memcpy(&bits, &x, 8)
    return bits ^ ((0 - (bits >> 63)) | <uint64_t>1 << 63)


cdef inline double decode_sort_key(uint64_t key) noexcept nogil:
    cdef double x = 0
    key ^= ((key >> 63) - 1) | <uint64_t>1 << 63
    memcpy(&x, &key, 8)
    return x
