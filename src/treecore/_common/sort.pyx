"""A stable sort for use without the GIL: spread by the leading bits that differ, then insert."""

from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcpy, memset

cdef enum:
    SHORT = 12
    MAX_BUCKETS = 2048


cdef void sort_entries(SortEntry* items, SortEntry* spare, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef SortEntry item
    if count > SHORT and _spread(items, spare, count):
        return
    for i in range(1, count):
        if items[i].key < items[i - 1].key:
            item = items[i]
            j = i
            while j and item.key < items[j - 1].key:
                items[j] = items[j - 1]
                j -= 1
            items[j] = item


cdef bint _spread(SortEntry* items, SortEntry* spare, Py_ssize_t count) noexcept nogil:
    """Leave only short runs out of order; return True if none is left.

    Each call uses up at least four bits of the key, which bounds the depth of the calls.
    """
    cdef int32_t[MAX_BUCKETS] ends
    cdef uint64_t low = items[0].key, high = low
    cdef uint64_t most_buckets = min(4 * count, <Py_ssize_t>MAX_BUCKETS)
    cdef Py_ssize_t i, bucket
    cdef int32_t size, start = 0, largest = 0
    cdef int shift = 0, step = 32
    for i in range(count):
        low = min(low, items[i].key)
        high = max(high, items[i].key)
    if low == high:
        return True
    while step:
        shift += step * ((high - low) >> (shift + step - 1) >= most_buckets)
        step >>= 1
    cdef Py_ssize_t n_buckets = ((high - low) >> shift) + 1
    memset(ends, 0, n_buckets * sizeof(int32_t))
    for i in range(count):
        ends[(items[i].key - low) >> shift] += 1
    for bucket in range(n_buckets):
        size = ends[bucket]
        ends[bucket] = start
        start += size
        largest = max(largest, size)
    for i in range(count):
        bucket = (items[i].key - low) >> shift
        spare[ends[bucket]] = items[i]
        ends[bucket] += 1
    memcpy(items, spare, count * sizeof(SortEntry))
    if shift and largest > SHORT:
        start = 0
        for bucket in range(n_buckets):
            if ends[bucket] - start > SHORT:
                _spread(items + start, spare, ends[bucket] - start)
            start = ends[bucket]
    return shift == 0
