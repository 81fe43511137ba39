# Binary search for many values at once, so that the loads of their searches overlap.

from libc.stdint cimport int32_t

cdef enum:
    RANK_GROUP_SIZE = 8


cdef inline void count_edges_below(
    const double* edges, Py_ssize_t n_edges, const double* values, Py_ssize_t count, int32_t* ranks
) noexcept nogil:
    """Count the increasing `edges` below each value; 0 for NaN. There is at least one edge.

    `values` and `ranks` have capacity for whole groups.
    """
    cdef Py_ssize_t[RANK_GROUP_SIZE] lows
    cdef Py_ssize_t _, i, half, size
    for _ in range((count + RANK_GROUP_SIZE - 1) // RANK_GROUP_SIZE):
        size = n_edges
        for i in range(RANK_GROUP_SIZE):
            lows[i] = 0
        while size > 1:
            half = size // 2
            for i in range(RANK_GROUP_SIZE):
                lows[i] += half & -<Py_ssize_t>(values[i] > edges[lows[i] + half])
            size -= half
        for i in range(RANK_GROUP_SIZE):
            ranks[i] = lows[i] + (values[i] > edges[lows[i]])
        values += RANK_GROUP_SIZE
        ranks += RANK_GROUP_SIZE
