# Sort every lane of an array of vectors at once, by a bitonic network. No branch depends on a key.

cdef enum:
    SORTED_BLOCK_SIZE = 8  # vectors that stay in registers


cdef inline void exchange_keys(Keys* keys, Py_ssize_t low, Py_ssize_t high) noexcept nogil:
    cdef Keys first = keys[low], second = keys[high]
    keys[low] = min_keys(first, second)
    keys[high] = max_keys(first, second)


cdef inline void sort_four_keys(Keys* keys) noexcept nogil:
    exchange_keys(keys, 0, 1)
    exchange_keys(keys, 2, 3)
    exchange_keys(keys, 0, 2)
    exchange_keys(keys, 1, 3)
    exchange_keys(keys, 1, 2)


cdef inline void merge_key_block(Keys* keys, bint has_sorted_halves) noexcept nogil:
    """Sort a block of two sorted halves, or else one that is bitonic."""
    cdef int i
    for i in range(4):
        exchange_keys(keys, i, 7 - i if has_sorted_halves else i + 4)
    for i in range(4):
        exchange_keys(keys, i + (i & 2), i + (i & 2) + 2)
    for i in range(4):
        exchange_keys(keys, 2 * i, 2 * i + 1)


cdef inline void sort_key_blocks(Keys* keys, Py_ssize_t count, bint is_bitonic) noexcept nogil:
    cdef Keys[SORTED_BLOCK_SIZE] block
    cdef Py_ssize_t i, _
    for _ in range(count // SORTED_BLOCK_SIZE):
        for i in range(SORTED_BLOCK_SIZE):
            block[i] = keys[i]
        if not is_bitonic:
            sort_four_keys(block)
            sort_four_keys(block + 4)
        merge_key_block(block, not is_bitonic)
        for i in range(SORTED_BLOCK_SIZE):
            keys[i] = block[i]
        keys += SORTED_BLOCK_SIZE


cdef inline void exchange_key_runs(
    Keys* keys, Py_ssize_t count, Py_ssize_t distance, bint is_mirrored
) noexcept nogil:
    """Compare runs of `distance` keys in pairs. Keys past `count` would be greatest, and stay."""
    cdef Py_ssize_t i, high, run_start, start = distance
    while start < count:
        run_start = start
        while start < min(run_start + distance, count):
            for i in range(SORTED_BLOCK_SIZE):
                high = start + i
                exchange_keys(
                    keys, 2 * run_start - 1 - high if is_mirrored else high - distance, high
                )
            start += SORTED_BLOCK_SIZE
        start = run_start + 2 * distance


cdef void sort_keys(Keys* keys, Py_ssize_t count) noexcept nogil:
    """`keys` has capacity for one more block."""
    cdef Py_ssize_t i, distance, width = SORTED_BLOCK_SIZE
    if count == 2:
        exchange_keys(keys, 0, 1)
        return
    if count <= 4:
        keys[count] = splat_key(MAX_KEY)
        sort_four_keys(keys)
        return
    for i in range(SORTED_BLOCK_SIZE - 1):
        keys[count + i] = splat_key(MAX_KEY)
    count = (count + SORTED_BLOCK_SIZE - 1) & -<Py_ssize_t>SORTED_BLOCK_SIZE
    sort_key_blocks(keys, count, False)
    while width < count:
        exchange_key_runs(keys, count, width, True)
        distance = width >> 1
        while distance >= SORTED_BLOCK_SIZE:
            exchange_key_runs(keys, count, distance, False)
            distance >>= 1
        sort_key_blocks(keys, count, True)
        width *= 2
