# The 16-byte form of a node that prediction traverses.
#
# The left child is the next node; the right child is `skip` nodes after that. A leaf is its own
# child. A category split has a NaN threshold, so that one unordered comparison detects both it and
# a missing value. The NaN's low 48 bits encode the categories on the opposite side to missing
# values: as a bit mask, or as the offset in int32s of a count followed by the sorted categories.

from libc.stdint cimport int32_t, uint32_t, uint64_t

cdef union Condition:
    double threshold
    uint64_t bits

cdef struct PackedNode:
    Condition condition
    uint32_t feature  # with the flags below
    int32_t skip

cdef enum:
    FEATURE_MASK = 0xFFFFFF
    MISSING_RIGHT = 0x1000000
    CATEGORY_LIST = 0x2000000
    PAYLOAD_BITS = 48


cdef inline bint has_category_list(const PackedNode* node) noexcept nogil:
    return (node.feature & CATEGORY_LIST) != 0


cdef inline uint64_t get_category_mask(const PackedNode* node) noexcept nogil:
    """Return the bit mask or, if `has_category_list`, the list's offset."""
    return node.condition.bits & ((<uint64_t>1 << PAYLOAD_BITS) - 1)


cdef inline const int32_t* get_category_list(const PackedNode* node) noexcept nogil:
    """Return the sorted categories, which their count precedes."""
    return <const int32_t*>node + get_category_mask(node) + 1


cdef inline bint has_category(const PackedNode* node, double category) noexcept nogil:
    if not has_category_list(node):
        return 0 <= category < PAYLOAD_BITS and (get_category_mask(node) >> <int>category) & 1
    cdef const int32_t* categories = get_category_list(node)
    cdef int32_t half, count = (categories - 1)[0]
    while count > 1:
        half = count >> 1
        categories += half * (categories[half] <= category)
        count -= half
    return categories[0] == category


cdef inline bint goes_right_unordered(const PackedNode* node, double x) noexcept nogil:
    """The direction where the value is missing or the split is on a category."""
    cdef bint missing_right = (node.feature & MISSING_RIGHT) != 0
    return missing_right if x != x else missing_right != has_category(node, x)
