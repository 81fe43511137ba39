# Advance a batch of cursors from their roots to their leaves. A cursor is one row's node in one
# tree. They advance together without branching on the data, so that their cache misses overlap.
#
# The including file defines Traversal, Node, `_advance(traversal, node, cursor)`, which stays at a
# leaf, `_is_split(traversal, node)`, `_get_address(traversal, node)` and
# `_offset_cursors(traversal, cursor)`, which makes `cursor` the first.
#
# If `is_large`, the trees exceed the cache. A pass then prefetches the nodes of the next pass.

from libc.stdint cimport uint64_t

from treecore._common.simd cimport count_trailing_zeros, prefetch

cdef enum:
    UNROLL_FACTOR = 8
    MASK_BITS = 64
    MAX_MASK_COUNT = 2  # for BATCH_SIZE cursors
    MIN_LARGE_NODE_COUNT = 16384  # of 16 bytes each


cdef inline void _advance_all(
    Traversal traversal, Node* nodes, Py_ssize_t count, bint is_large
) noexcept nogil:
    """Advance whole groups of cursors once if `is_large`, and otherwise twice, in registers."""
    cdef Node[UNROLL_FACTOR] group_nodes
    cdef Node* end = nodes + count // UNROLL_FACTOR * UNROLL_FACTOR
    cdef Py_ssize_t i
    while nodes != end:
        for i in range(UNROLL_FACTOR):
            group_nodes[i] = nodes[i] if is_large else _advance(traversal, nodes[i], i)
        for i in range(UNROLL_FACTOR):
            nodes[i] = _advance(traversal, group_nodes[i], i)
            if is_large:
                prefetch(_get_address(traversal, nodes[i]))
        traversal, nodes = _offset_cursors(traversal, UNROLL_FACTOR), nodes + UNROLL_FACTOR


cdef inline uint64_t _advance_active(
    Traversal traversal, Node* nodes, uint64_t active, bint is_large
) noexcept nogil:
    """Advance the cursors in the bit mask `active`. Return those that may still be at a split."""
    cdef uint64_t remaining = 0
    cdef size_t cursor
    cdef Node node, child
    while active:
        cursor = <unsigned int>count_trailing_zeros(active)
        node = _advance(traversal, nodes[cursor], cursor)
        child = _advance(traversal, node, cursor)
        if is_large:
            prefetch(_get_address(traversal, child))
        else:
            node = child = _advance(traversal, child, cursor)
        nodes[cursor] = child
        remaining |= <uint64_t>_is_split(traversal, node) << cursor
        active &= active - 1
    return remaining


cdef inline void _traverse(
    Traversal traversal, Node* nodes, Py_ssize_t count, int depth, bint is_large
) noexcept nogil:
    """Advance every cursor about `depth` times, then only those that are not at a leaf."""
    # Unlike a list of cursors, a mask needs no store to an address that depends on the data.
    cdef uint64_t[MAX_MASK_COUNT] masks
    cdef uint64_t mask, any_active = 0
    cdef Py_ssize_t i, cursor, _, mask_count = (count + MASK_BITS - 1) // MASK_BITS
    for _ in range(depth if is_large else depth // 2):
        _advance_all(traversal, nodes, count, is_large)
    for i in range(mask_count):
        mask = 0
        for cursor in reversed(range(i * MASK_BITS, min((i + 1) * MASK_BITS, count))):
            mask = 2 * mask + _is_split(traversal, nodes[cursor])
        masks[i], any_active = mask, any_active | mask
    while any_active:
        any_active = 0
        for i in range(mask_count):
            cursor = i * MASK_BITS
            masks[i] = _advance_active(
                _offset_cursors(traversal, cursor), nodes + cursor, masks[i], is_large
            )
            any_active |= masks[i]
