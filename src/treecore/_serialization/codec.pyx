"""Node arrays to and from their compressed form in a model file, without loss.

A split's numbers follow from its children's up to rounding, and a leaf's are often a small count
over its weight. So most numbers take a one-byte *code*, and the others are stored as literals.
docs/model-file.md defines the codes; the predictions below are part of the file format.
"""

from libc.math cimport INFINITY, fabs, isfinite
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memchr, memcpy

import numpy as np

from treecore._tree.tree import UNDEFINED

cdef enum:
    ZERO_RESIDUAL = 127  # the code of a number that equals its prediction
    LITERAL = 255
    MIN_VECTOR_WIDTH = 6  # from this many numbers per node on, a vectorized loop is faster

LITERAL_CODE = LITERAL


def link_nodes(
    const uint8_t[::1] is_split,
    const int64_t[::1] sizes,
    const int32_t[::1] leaf_row_counts,
    int32_t[::1] left,
    int32_t[::1] right,
    int32_t[::1] n_rows,
):
    """Write `left`, `right` and `n_rows` of concatenated trees of these `sizes`, in preorder.

    The caller has validated that `sizes` sums to the node count, and that each leaf has a row
    count. Ids count from each tree's own root.
    """
    cdef Py_ssize_t n_nodes = is_split.shape[0], leaf = leaf_row_counts.shape[0]
    # The subtrees that have no parent yet: each root, and the rows in all leaves after the subtree.
    cdef int64_t[:, ::1] stack = np.zeros((np.max(sizes) + 2, 2), np.int64)
    cdef Py_ssize_t tree, node, start = n_nodes, top = 1
    cdef int64_t count, total, leaf_mask
    cdef bint is_invalid = False
    if not leaf:
        raise ValueError("tree 0 has a child index out of range")
    with nogil:
        for tree in range(sizes.shape[0] - 1, -1, -1):
            start, top, total = start - sizes[tree], 0, 0
            for node in range(sizes[tree] - 1, -1, -1):
                leaf_mask = <int64_t>is_split[start + node] - 1  # a branch would be unpredictable
                stack[top + 1, 1] = total
                leaf += leaf_mask
                top -= 1 + 2 * leaf_mask
                if top < 1:
                    break
                total += leaf_row_counts[min(leaf, leaf_row_counts.shape[0] - 1)] & leaf_mask
                count = total - stack[top, 1]
                is_invalid |= (count <= 0) | (count > INT32_MAX)
                left[start + node] = (node + 1) | leaf_mask
                right[start + node] = stack[top, 0] | leaf_mask
                n_rows[start + node], stack[top, 0] = count, node
            if top != 1:
                break
    if top != 1:
        raise ValueError(f"tree {tree} has a child index out of range or an unreachable node")
    if is_invalid:
        raise ValueError("a node has an invalid number of rows")


def expand_conditions(
    const Py_ssize_t[::1] splits,
    dict nodes,
    const int32_t[::1] feature,
    const double[::1] threshold,
    const uint8_t[::1] missing_go_to_left,
    const uint8_t[::1] has_missing_values,
    const double[::1] threshold_limits,
):
    """Validate the four arrays, which have an entry for each of `splits`; write them to `nodes`."""
    cdef int32_t[::1] node_features = nodes["feature"]
    cdef double[::1] node_thresholds = nodes["threshold"]
    cdef uint8_t[::1] node_sides = nodes["missing_go_to_left"]
    cdef uint8_t[::1] node_missing_flags = nodes["has_missing_values"]
    for name in ("feature", "threshold"):
        nodes[name].fill(UNDEFINED)
    for name in ("missing_go_to_left", "has_missing_values"):
        nodes[name].fill(0)
    cdef Py_ssize_t i, node
    for i in range(splits.shape[0]):
        if feature[i] >= threshold_limits.shape[0]:
            raise ValueError("a node splits on a feature that is out of range")
        if fabs(threshold[i]) >= threshold_limits[feature[i]] and threshold[i] != INFINITY:
            raise ValueError("a node has a threshold that its column cannot have")
        node = splits[i]
        node_features[node], node_thresholds[node] = feature[i], threshold[i]
        node_sides[node], node_missing_flags[node] = missing_go_to_left[i], has_missing_values[i]


cdef inline uint64_t _get_bits(double number) noexcept nogil:
    cdef uint64_t bits
    memcpy(&bits, &number, 8)
    return bits


cdef inline double _select(bint condition, uint64_t if_true, uint64_t if_false) noexcept nogil:
    """Return the float64 with the selected bits, without a branch."""
    cdef uint64_t bits = if_false ^ ((if_false ^ if_true) & -<uint64_t>condition)
    cdef double number
    memcpy(&number, &bits, 8)
    return number


cdef inline void _transcode_number(
    bint encode, double prediction, uint8_t* code, double* number
) noexcept nogil:
    # The bits of a NaN depend on the CPU.
    cdef uint64_t base = (_get_bits(prediction) if isfinite(prediction) else 0) - ZERO_RESIDUAL
    if encode:
        code[0] = min(_get_bits(number[0]) - base, <uint64_t>LITERAL)
    else:
        number[0] = _select(code[0] == LITERAL, _get_bits(number[0]), base + code[0])


def transcode_splits(
    bint encode,
    const Py_ssize_t[::1] splits,
    const int32_t[::1] children_left,
    const int32_t[::1] children_right,
    double[::1] weight,
    double[:, :, ::1] value,
    double[::1] impurity,
    uint8_t[::1] weight_codes,
    uint8_t[::1] value_codes,
    uint8_t[::1] impurity_codes,
):
    """Write the codes of the `splits` of concatenated, validated trees; or else their numbers.

    A code is the distance from a prediction made from the children. Decoding requires the leaves
    and the literals, from `decode_leaves`.
    """
    cdef Py_ssize_t split, node, left, right, k, i, width = value.shape[1] * value.shape[2]
    cdef double* values = &value[0, 0, 0]
    cdef double total, p, q, left_value, right_value, variance
    with nogil:
        for split in range(splits.shape[0] - 1, -1, -1):
            node = splits[split]
            left, right = node + 1, node + 1 + children_right[node] - children_left[node]
            total, variance = weight[left] + weight[right], 0
            p, q = weight[left] / total, weight[right] / total
            _transcode_number(encode, total, &weight_codes[node], &weight[node])
            for k in range(width):
                left_value, right_value = values[left * width + k], values[right * width + k]
                variance += (left_value - right_value) * (left_value - right_value)
                i, total = node * width + k, p * left_value + q * right_value
                _transcode_number(encode, total, &value_codes[i], &values[i])
            # The law of total variance, which holds for Gini too.
            total = p * impurity[left] + q * impurity[right] + p * q * variance / value.shape[1]
            _transcode_number(encode, total, &impurity_codes[node], &impurity[node])


cdef inline uint8_t _encode_ratio(double number, double denominator) noexcept nogil:
    cdef double count = number * denominator + 0.5
    if 0 < count < LITERAL and _get_bits(<int>count / denominator) == _get_bits(number):
        return <uint8_t>count
    return LITERAL


def encode_leaves(
    const int32_t[::1] right,
    const double[::1] weight,
    const double[::1] numbers,
    uint8_t[::1] codes,
):
    """Write the `codes` of the leaves' `numbers`, and return the literals of all nodes.

    A code is a numerator over the leaf's `weight`, or over 1 if that is None.
    """
    cdef Py_ssize_t node, i, count = 0, width = numbers.shape[0] // right.shape[0]
    result = np.empty(numbers.shape[0])
    cdef double[::1] literals = result
    with nogil:
        for node in range(right.shape[0] - 1, -1, -1):
            for i in range(node * width, (node + 1) * width):
                if right[node] < 0:
                    codes[i] = _encode_ratio(numbers[i], 1 if weight is None else weight[node])
                literals[count] = numbers[i]
                count += codes[i] == LITERAL
    return result[:count]


cdef inline Py_ssize_t _decode_leaves(
    Py_ssize_t n_nodes,
    Py_ssize_t width,
    const double* weight,
    const uint8_t* codes,
    const double* literals,
    Py_ssize_t last_literal,
    double* numbers,
) noexcept nogil:
    cdef Py_ssize_t node, i, count = 0
    cdef double denominator, literal
    cdef uint8_t code
    for node in range(n_nodes - 1, -1, -1):
        denominator = weight[node] if weight != NULL else 1
        if width >= MIN_VECTOR_WIDTH and not memchr(codes + node * width, LITERAL, width):
            for i in range(node * width, (node + 1) * width):
                numbers[i] = codes[i] / denominator
            continue
        for i in range(node * width, (node + 1) * width):
            code, literal = codes[i], literals[min(count, last_literal)]
            numbers[i] = _select(code == LITERAL, _get_bits(literal), _get_bits(code / denominator))
            count += code == LITERAL
    return count


def decode_leaves(
    Py_ssize_t n_nodes,
    const double[::1] weight,
    const uint8_t[::1] codes,
    const double[::1] literals,
    double[::1] numbers,
):
    """Invert `encode_leaves`. Return whether `codes` uses exactly as many literals as there are.

    Splits are decoded as if they were leaves, which avoids an unpredictable branch.
    """
    cdef Py_ssize_t count, width = numbers.shape[0] // n_nodes, last = max(literals.shape[0] - 1, 0)
    cdef double placeholder = 0
    cdef const double* first = &literals[0] if literals.shape[0] else &placeholder
    with nogil:  # constant arguments specialize the loops
        if weight is None:
            count = _decode_leaves(n_nodes, 1, NULL, &codes[0], first, last, &numbers[0])
        elif width == 1:
            count = _decode_leaves(n_nodes, 1, &weight[0], &codes[0], first, last, &numbers[0])
        else:
            count = _decode_leaves(n_nodes, width, &weight[0], &codes[0], first, last, &numbers[0])
    return count == literals.shape[0]
