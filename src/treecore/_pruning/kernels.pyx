"""Kernels for pruning. A tree is its `children_right` array, in preorder and already validated.

A *step* is one entry of the weakest-link sequence. A node's step is the first entry in which it
is not a split, so it is a leaf from its own step up to, but not including, its parent's.
"""

from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, int64_t

import numpy as np

# A connected set of splits that are pruned together, stored at the index of its root.
cdef struct SplitGroup:
    double alpha  # gain per split
    double gain
    int32_t n_splits
    int32_t left  # children in a skew heap, greatest alpha on top; -1 for none
    int32_t right

SPLIT_GROUP_DTYPE = np.dtype("f8,f8,i4,i4,i4", align=True)

# A sum and its rounding error. Subtracting a large term again then preserves the small ones.
cdef struct CompensatedSum:
    double total
    double error


cdef inline void _add_compensated(CompensatedSum* running, double term) noexcept nogil:
    cdef double total = running.total + term
    cdef double added = total - running.total
    running.error += (running.total - (total - added)) + (term - added)
    running.total = total


cdef inline int32_t _merge_heaps(SplitGroup* groups, int32_t a, int32_t b) noexcept nogil:
    cdef int32_t top, rest
    cdef int32_t* link = &top
    while a >= 0 and b >= 0:
        if groups[a].alpha < groups[b].alpha:
            a, b = b, a
        link[0] = a
        rest = groups[a].right
        groups[a].right = groups[a].left
        link = &groups[a].left
        a = rest
    link[0] = max(a, b)
    return top


def find_weakest_links(const int32_t[::1] right, const double[::1] cost, double tolerance):
    """Return each split's critical alpha, and by how much rounding may have moved it.

    In bottom-up order, a split absorbs the groups below it that gain more per split than it does,
    since those remain until it is pruned itself. A group enters and leaves a heap once, so the time
    is O(n log n) at any depth. An absorbed split gets infinity; a leaf or zero-gain split gets 0.
    """
    cdef Py_ssize_t node, n_nodes = right.shape[0]
    alphas, margins = np.zeros(n_nodes), np.zeros(n_nodes)
    cdef double[::1] alpha = alphas, margin = margins
    cdef SplitGroup[::1] storage = np.empty(n_nodes, SPLIT_GROUP_DTYPE)
    cdef SplitGroup* groups = &storage[0]
    cdef double gain, rounding
    cdef int32_t n_splits, heap, other
    with nogil:
        for node in range(n_nodes - 1, -1, -1):
            other = right[node]
            if other < 0:
                continue
            gain, n_splits = cost[node] - cost[node + 1] - cost[other], 1
            heap = _merge_heaps(
                groups,
                <int32_t>node + 1 if alpha[node + 1] > 0 else -1,
                other if alpha[other] > 0 else -1,
            )
            while heap >= 0 and groups[heap].alpha * n_splits >= gain:
                gain += groups[heap].gain
                n_splits += groups[heap].n_splits
                alpha[heap] = INFINITY
                heap = _merge_heaps(groups, groups[heap].left, groups[heap].right)
            rounding = tolerance * fabs(cost[node])
            if gain > rounding:
                alpha[node], margin[node] = gain / n_splits, rounding / n_splits
                groups[node] = SplitGroup(alpha[node], gain, n_splits, heap, -1)
    return alphas, margins


def assign_steps(
    const int32_t[::1] right,
    const double[::1] alpha,
    const double[::1] margin,
    const Py_ssize_t[::1] order,
):
    """Return each node's step, and each step's alpha before and after subtracting its `margin`.

    `order` lists the nodes of positive, finite alpha, by increasing alpha. Nodes share a step
    while their intervals of `alpha` plus or minus `margin` have a point in common.
    """
    cdef Py_ssize_t i, node, n_nodes = right.shape[0]
    steps, starts = np.zeros(n_nodes, np.int32), np.zeros((2, order.shape[0] + 1))
    cdef int32_t[::1] step = steps
    cdef double[:, ::1] start = starts
    cdef int32_t last = 0, child
    cdef double interval_end = 0, previous = 0
    with nogil:
        for i in range(order.shape[0]):
            node = order[i]
            if alpha[node] - margin[node] > interval_end and alpha[node] > previous:
                last += 1
                start[0, last], start[1, last] = alpha[node], alpha[node] - margin[node]
                interval_end = INFINITY
            interval_end, previous = min(interval_end, alpha[node] + margin[node]), alpha[node]
            step[node] = last
        for node in range(n_nodes):
            if right[node] >= 0:
                for i in range(2):
                    child = right[node] if i else <int32_t>node + 1
                    if alpha[child] == INFINITY or step[child] > step[node]:
                        step[child] = step[node]
    return steps, starts[0, :last + 1], starts[1, :last + 1]


def sum_over_leaves(const int32_t[::1] right, const int32_t[::1] step, const double[:] values):
    """For each step, the sum of `values` over the nodes that are then leaves."""
    cdef Py_ssize_t i, node, child, n_steps = step[0] + 1
    cdef double[:, ::1] storage = np.zeros((n_steps, 2))
    cdef CompensatedSum* changes = <CompensatedSum*>&storage[0, 0]
    cdef CompensatedSum running = CompensatedSum(0, 0)
    totals = np.empty(n_steps)
    cdef double[::1] total = totals
    with nogil:
        for node in range(right.shape[0]):
            if step[node] > 0:
                for i in range(2):
                    child = right[node] if i else node + 1
                    if step[child] < step[node]:
                        _add_compensated(changes + step[child], values[child])
                        _add_compensated(changes + step[node], -values[child])
        for i in range(n_steps - 1):
            _add_compensated(&running, changes[i].total)
            running.error += changes[i].error
            total[i] = running.total + running.error
        total[n_steps - 1] = values[0]
    return totals


def link_ancestors(const int32_t[::1] right, const int32_t[::1] step):
    """Link the nodes that are a leaf at some step: the roots of subtrees of equal steps.

    Return, for each node, the root of its subtree and the next such root above that (or -1).
    """
    cdef Py_ssize_t i, node, child
    links = np.empty((right.shape[0], 2), np.int32)
    cdef int32_t[:, ::1] link = links
    cdef bint is_same_step
    with nogil:
        link[0, 0], link[0, 1] = 0, -1
        for node in range(right.shape[0]):
            if right[node] >= 0:
                for i in range(2):
                    child = right[node] if i else node + 1
                    is_same_step = step[child] == step[node]
                    link[child, 0] = link[node, 0] if is_same_step else <int32_t>child
                    link[child, 1] = link[node, is_same_step]
    return links


def list_ancestor_pairs(
    const int32_t[:, ::1] link,
    const int64_t[::1] leaf_row_keys,
    Py_ssize_t min_pair_count,
    Py_ssize_t max_chain_length,
):
    """Pair rows with the linked ancestors of their leaves, until there are `min_pair_count` pairs.

    A key is `leaf << 32 | row`. Return the nodes, the rows and the number of keys consumed.
    """
    nodes, rows = np.empty((2, min_pair_count + max_chain_length), np.intp)
    cdef Py_ssize_t[::1] node_out = nodes, row_out = rows
    cdef Py_ssize_t node, key_count = 0, count = 0
    with nogil:
        while key_count < leaf_row_keys.shape[0] and count < min_pair_count:
            node = link[leaf_row_keys[key_count] >> 32, 0]
            while node >= 0:
                node_out[count], row_out[count] = node, <int32_t>leaf_row_keys[key_count]
                count += 1
                node = link[node, 1]
            key_count += 1
    return nodes[:count], rows[:count], key_count


def add_losses(
    double[:, ::1] sums,
    const Py_ssize_t[::1] nodes,
    const Py_ssize_t[::1] rows,
    const double[::1] losses,
    const double[::1] weights,
    double loss_scale,
):
    """Add each weighted loss, and its weighted square, in units of `loss_scale`, to its node."""
    cdef Py_ssize_t i
    cdef double loss, weighted, scale = 1 / loss_scale
    if losses.shape[0] != nodes.shape[0]:
        raise ValueError(f"Expected {nodes.shape[0]} losses, but got {losses.shape[0]}.")
    with nogil:
        for i in range(nodes.shape[0]):
            loss = losses[i] * scale
            weighted = weights[rows[i]] * loss
            sums[nodes[i], 0] += weighted
            sums[nodes[i], 1] += weighted * loss


def find_reduced_error_leaves(const int32_t[::1] right, const double[:] loss, double tolerance):
    """Mark the nodes whose loss as a leaf is at most that of their best subtree."""
    cdef Py_ssize_t node
    leaf_flags = np.ones(right.shape[0], np.uint8)
    cdef unsigned char[::1] is_leaf = leaf_flags
    cdef double[::1] best = np.array(loss)
    cdef double subtree_loss
    with nogil:
        for node in range(right.shape[0] - 1, -1, -1):
            if right[node] >= 0:
                subtree_loss = best[node + 1] + best[right[node]]
                if subtree_loss + tolerance * fabs(subtree_loss) < loss[node]:
                    best[node], is_leaf[node] = subtree_loss, False
    return leaf_flags.view(bool)
