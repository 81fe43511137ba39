"""Validate a tree's structure and pack it for prediction."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

from treecore._common.memory cimport prefault_pages

import numpy as np


def pack_nodes(
    const int32_t[::1] left,
    const int32_t[::1] right,
    const int32_t[::1] feature,
    const double[::1] threshold,
    const uint8_t[::1] missing_left,
    const int64_t[::1] category_offsets,
    const int32_t[::1] categories,
    const uint8_t[::1] category_goes_left,
    int64_t n_features,
    uint64_t[::1] words,
):
    """Write the packed nodes to `words`, which has two entries per node and one per category.

    The caller has validated the arrays' lengths, and called `validate_preorder`.
    """
    cdef Py_ssize_t node, n_nodes = left.shape[0]
    cdef int64_t first = 0, last = 0
    cdef bint has_categories = category_offsets.shape[0] > 0
    # Each category list is preceded by its length, so it takes at most twice that many int32s.
    prefault_pages(&words[0], 8 * words.shape[0])
    words[2 * n_nodes :] = 0
    cdef PackedNode* nodes = <PackedNode*>&words[0]
    cdef int32_t* category_buffer = <int32_t*>(nodes + n_nodes)
    cdef Condition condition, leaf_condition
    cdef int64_t split_mask  # masks replace branches on the node's kind, which are unpredictable
    cdef bint is_invalid = False
    leaf_condition.threshold = -INFINITY
    with nogil:
        for node in range(n_nodes):
            split_mask, condition.threshold = -<int64_t>(left[node] >= 0), threshold[node]
            condition.bits = condition.bits & split_mask | leaf_condition.bits & ~split_mask
            if has_categories:
                first, last = category_offsets[node], category_offsets[node + 1]
            is_invalid = (
                (first < 0) | (last < first) | (last > categories.shape[0])
                | (<uint32_t>(feature[node] & split_mask) >= n_features)
                | ((last > first) != (condition.threshold != condition.threshold))
            )
            if is_invalid:
                break
            nodes[node].condition = condition
            nodes[node].skip = (right[node] - node - 1) | ~split_mask
            nodes[node].feature = MISSING_RIGHT ^ (
                split_mask & (feature[node] | MISSING_RIGHT * (missing_left[node] != 0))
            )
            if last > first:
                category_buffer = _pack_categories(
                    nodes + node,
                    &categories[first],
                    &category_goes_left[first],
                    last - first,
                    category_buffer,
                )
                is_invalid = category_buffer == NULL
                if is_invalid:
                    break
    if is_invalid:
        raise ValueError(f"node {node} has a feature, threshold or category that is out of range")


def has_valid_categories(tree, const int32_t[::1] n_categories):
    """Return whether each category of a validated `tree` exists in the column of its split."""
    cdef const int64_t[::1] offsets = tree.level_offsets
    cdef const int32_t[::1] categories = tree.level_codes, feature = tree.feature
    cdef Py_ssize_t node
    cdef bint is_valid = offsets[0] == 0 and offsets[feature.shape[0]] == categories.shape[0]
    for node in range(feature.shape[0]):
        # A node's last category is its highest. A branch on the node's kind would be unpredictable.
        is_valid &= (offsets[node] == offsets[node + 1]) | (
            categories[max(offsets[node + 1] - 1, 0)] < n_categories[max(feature[node], 0)]
        )
    return is_valid


cdef int32_t* _pack_categories(
    PackedNode* node,
    const int32_t* categories,
    const uint8_t* left,
    int64_t count,
    int32_t* category_buffer,
) noexcept nogil:
    """Return the new end of `category_buffer`, or NULL if `categories` is not increasing."""
    cdef bint missing_right = (node.feature & MISSING_RIGHT) != 0
    cdef uint64_t payload = 0
    cdef int32_t listed_count = 0
    cdef int64_t i
    for i in range(count):
        if categories[i] <= (categories[i - 1] if i else -1):
            return NULL
        if (left[i] != 0) == missing_right:
            listed_count += 1
            category_buffer[listed_count] = categories[i]
    if listed_count and category_buffer[listed_count] >= PAYLOAD_BITS:
        node.feature |= CATEGORY_LIST
        category_buffer[0] = listed_count
        payload = category_buffer - <int32_t*>node
        category_buffer += listed_count + 1
    else:
        for i in range(listed_count):
            payload |= <uint64_t>1 << category_buffer[i + 1]
    node.condition.bits = <uint64_t>0x7FF8 << PAYLOAD_BITS | payload
    return category_buffer


def validate_preorder(const int32_t[::1] left, const int32_t[::1] right):
    """Raise ValueError unless the children describe one binary tree in preorder."""
    cdef Py_ssize_t node, n_nodes = left.shape[0], stack_size = 1
    cdef int32_t[::1] stack = np.empty(n_nodes + 2, np.int32)
    cdef bint is_leaf, is_invalid = False
    with nogil:
        stack[0] = 0
        for node in range(n_nodes):
            is_leaf = left[node] == -1
            is_invalid = stack_size == 0 or stack[stack_size - 1] != node or (
                ((right[node] == -1) != is_leaf) | (right[node] >= n_nodes)
                | (left[node] >= n_nodes) | (left[node] < -1) | (right[node] < -1)
            )
            if is_invalid:
                break
            stack[stack_size - 1] = right[node]
            stack[stack_size] = left[node]
            stack_size += 1 - 2 * is_leaf
    if is_invalid or stack_size:
        raise ValueError(f"node {node} has a child index out of range, or is part of a cycle")


def compute_depths_and_ends(const int32_t[::1] right):
    """Each node's depth, and the id one past the last node of its subtree."""
    cdef Py_ssize_t node, n_nodes = right.shape[0]
    depths, ends = np.zeros(n_nodes, np.int32), np.full(n_nodes, n_nodes, np.int32)
    cdef int32_t[::1] depth = depths, end = ends
    with nogil:
        for node in range(n_nodes):
            if right[node] >= 0:
                depth[node + 1] = depth[right[node]] = depth[node] + 1
                end[node + 1] = right[node]
                end[right[node]] = end[node]
    return depths, ends


def find_parents(const int32_t[::1] right):
    """Each node's parent; -1 for the root."""
    cdef Py_ssize_t node
    parents = np.arange(-1, right.shape[0] - 1, dtype=np.int32)
    cdef int32_t[::1] parent = parents
    with nogil:
        for node in range(right.shape[0]):
            parent[max(right[node], 0)] = node  # leaves write to the root, to avoid a branch
    parent[0] = -1
    return parents
