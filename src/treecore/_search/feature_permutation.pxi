# The order in which a node draws from many features: a Feistel network keyed by the node's seed.
# Unlike a shuffle it can be inverted, so a sparse node orders just the features that it contains.

cdef enum:
    MAX_SHUFFLED_FEATURES = 256  # up to here, features are drawn by a Fisher-Yates shuffle

# Permutes pairs (high, low) with high < high_count and low < 2**low_bits. An index that lands at or
# past `count`, as few do, is permuted again.
cdef struct FeaturePermutation:
    uint32_t[4] keys
    uint32_t count
    uint32_t low_bits
    uint32_t high_count


cdef inline FeaturePermutation create_permutation(uint64_t seed, int count) noexcept nogil:
    cdef FeaturePermutation permutation
    cdef int i, low_bits = 4
    while count >> 2 * low_bits > 2:
        low_bits += 1
    for i in range(4):
        permutation.keys[i] = <uint32_t>draw_bits(seed, i)
    permutation.count, permutation.low_bits = count, low_bits
    permutation.high_count = ((count - 1) >> low_bits) + 1
    return permutation


cdef inline uint32_t hash_below(uint32_t x, uint32_t key, uint32_t bound) noexcept nogil:
    """32-bit arithmetic, so that a loop of these is vectorized. `bound` is at most 2**16."""
    x = (x + key) * 0x9E3779B1U
    x = (x ^ x >> 15) * 0x85EBCA6BU
    x = (x ^ x >> 13) * 0xC2B2AE35U
    return (x >> 16) * bound >> 16


cdef inline uint32_t apply_rounds(
    const FeaturePermutation* permutation, uint32_t index
) noexcept nogil:
    cdef uint32_t low_count = 1U << permutation.low_bits, high_count = permutation.high_count
    cdef uint32_t high = index >> permutation.low_bits, low = index & (low_count - 1)
    cdef int i
    for i in range(2):
        high += hash_below(low, permutation.keys[2 * i], high_count)
        high = min(high, high - high_count)
        low ^= hash_below(high, permutation.keys[2 * i + 1], low_count)
    return high << permutation.low_bits | low


cdef inline uint32_t undo_rounds(
    const FeaturePermutation* permutation, uint32_t index
) noexcept nogil:
    cdef uint32_t low_count = 1U << permutation.low_bits, high_count = permutation.high_count
    cdef uint32_t high = index >> permutation.low_bits, low = index & (low_count - 1)
    cdef int i
    for i in range(2):
        low ^= hash_below(high, permutation.keys[3 - 2 * i], low_count)
        high -= hash_below(low, permutation.keys[2 - 2 * i], high_count)
        high = min(high, high + high_count)
    return high << permutation.low_bits | low


cdef inline uint32_t permute_index(
    const FeaturePermutation* permutation, uint32_t index
) noexcept nogil:
    index = apply_rounds(permutation, index)
    while index >= permutation.count:
        index = apply_rounds(permutation, index)
    return index


cdef inline uint32_t unpermute_index(
    const FeaturePermutation* permutation, uint32_t index
) noexcept nogil:
    index = undo_rounds(permutation, index)
    while index >= permutation.count:
        index = undo_rounds(permutation, index)
    return index


cdef inline void permute_range(
    FeaturePermutation permutation, uint32_t start, int count, int32_t* out
) noexcept nogil:
    cdef int i
    for i in range(count):
        out[i] = apply_rounds(&permutation, start + i)
    for i in range(count):
        if <uint32_t>out[i] >= permutation.count:
            out[i] = permute_index(&permutation, out[i])


cdef inline int draw_first_feature(uint64_t seed, int count) noexcept nogil:
    if count <= MAX_SHUFFLED_FEATURES:
        return draw_below(seed, 0, count)
    cdef FeaturePermutation permutation = create_permutation(seed, count)
    return permute_index(&permutation, 0)


cdef inline void draw_features(
    const SearchConfig* config, uint64_t seed, int start, int stop, int32_t* order, int32_t* swaps
) noexcept nogil:
    """Draw `order[i]` for i in a range. The only other entries to change are `order[swaps[i]]`."""
    cdef int i
    if config.n_features > MAX_SHUFFLED_FEATURES:
        permute_range(
            create_permutation(seed, config.n_features), start, stop - start, order + start
        )
        for i in range(start, stop):
            order[i], swaps[i] = config.features[order[i]], i
        return
    for i in range(start, stop):
        swaps[i] = i + draw_below(seed, i, config.n_features - i)
        order[i], order[swaps[i]] = order[swaps[i]], order[i]


cdef inline void restore_feature_order(
    const SearchConfig* config, int count, int32_t* order, const int32_t* swaps
) noexcept nogil:
    """Undo `count` draws, so that a node's features do not depend on the node before."""
    cdef const int32_t* features = config.features
    cdef int i, swap
    for i in range(count):
        swap = swaps[i]
        order[i], order[swap] = features[i], features[swap]
