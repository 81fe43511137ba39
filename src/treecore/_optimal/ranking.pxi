def rank_values(const double[::1] values):
    """Return the dense ranks of `values`, which has no NaN, and the indices that sort it."""
    cdef Py_ssize_t i, count = values.shape[0]
    cdef int32_t[::1] ranks = np.empty(count, np.int32), order = np.empty(count, np.int32)
    cdef uint8_t[::1] memory = np.empty(2 * count * sizeof(SortEntry), np.uint8)
    cdef SortEntry* entries = <SortEntry*>&memory[0]
    cdef int32_t rank = 0
    with nogil:
        for i in range(count):
            entries[i] = SortEntry(encode_sort_key(values[i]), i, 0)
        sort_entries(entries, entries + count, count)
        for i in range(count):
            rank += i > 0 and entries[i].key != entries[i - 1].key
            order[i], ranks[entries[i].index] = entries[i].index, rank
    return ranks.base, order.base
