"""Turn grown nodes into the flat arrays of a Tree, dropping subtrees that gain nothing.

The nodes lie in the order in which they were grown, so a walk from one to the next would wait for
the memory each time. In each pass here, the next addresses are known in advance. Whether a node is
a leaf cannot be predicted, so little branches on it.
"""

from cpython.buffer cimport PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy

from treecore._common.memory cimport Buffer, prefault_pages, release_buffer, reserve_dense_buffer
from treecore._common.simd cimport prefetch
from treecore._search.types cimport UNDECIDED, get_tie_tolerance, get_node_values

import numpy as np

cdef enum:
    BLOCK_SIZE = 32  # of nodes whose cache misses overlap

# The first entry of a list of these stands for every leaf.
cdef struct SplitEntry:
    Node* node
    int32_t[2] children  # indices in the list
    int32_t size  # of the subtree; at first, whether the split itself gains
    int32_t index  # in preorder; at first, the number of categories

cdef struct TreeArrays:
    int32_t* left
    int32_t* right
    int32_t* feature
    double* threshold
    uint8_t* missing_left
    uint8_t* has_missing
    double* value
    double* impurity
    int32_t* n_rows
    double* weight
    int64_t* category_offsets
    int32_t* category_codes
    uint8_t* category_sides


cdef dict flatten_tree(
    Node* root, Py_ssize_t n_splits, const SearchConfig* config, double weight_unit, object pruning
):
    """`pruning` names what a subtree must lower to stay: "impurity", "error", or None.

    `n_splits` is an upper bound.
    """
    cdef Buffer buffer = Buffer(NULL, NULL, 0)
    cdef bint by_error = pruning == "error", keep_all = pruning is None
    cdef int64_t n_categories, n_nodes
    cdef TreeArrays out
    cdef SplitEntry* splits
    cdef Node** nodes
    if n_splits >= 1 << 30:
        raise ValueError("The tree has more than 2**31 - 1 nodes. Raise min_samples_leaf.")
    try:
        splits = <SplitEntry*>reserve_dense_buffer(
            &buffer, (n_splits + BLOCK_SIZE) * (sizeof(SplitEntry) + 2 * sizeof(Node*))
        )
        nodes = <Node**>(splits + n_splits + 2)
        with nogil:
            n_splits = _list_splits(root, splits, config, by_error)
            n_categories = _remove_zero_gain_subtrees(splits, n_splits, keep_all)
        n_nodes = splits[n_splits > 0].size
        arrays = _allocate_arrays(config, n_nodes, n_categories)
        for index, array in enumerate(arrays.values()):
            (<void**>&out)[<int>index] = _get_address(array)
        with nogil:
            _order_nodes(root, splits, n_splits, nodes, n_nodes, out.right)
            _write_nodes(nodes, n_nodes, config, weight_unit, &out)
            if n_categories:
                _write_categories(nodes, n_nodes, &out)
    finally:
        release_buffer(&buffer)
    if n_categories:
        arrays["level_offsets"].cumsum(out=arrays["level_offsets"])
    return arrays | {"has_unequal_weights": config.weights != NULL}


cdef void* _get_address(array) except? NULL:
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_WRITABLE)
    cdef void* address = prefault_pages(view.buf, view.len)
    PyBuffer_Release(&view)
    return address


cdef Py_ssize_t _list_splits(
    Node* root, SplitEntry* splits, const SearchConfig* config, bint by_error
) noexcept nogil:
    """List them breadth first, and return how many there are."""
    cdef Node* children[2 * BLOCK_SIZE]
    cdef int32_t[2 * BLOCK_SIZE] is_split
    cdef SplitEntry* block = splits + 1
    cdef Node* node
    cdef Py_ssize_t i, count, end = 1 + (root.left != NULL)
    splits[0].size, splits[1].node = 1, root
    while block < splits + end:
        count = min(splits + end - block, <Py_ssize_t>BLOCK_SIZE)
        for i in range(count):
            node = block[i].node
            children[2 * i], children[2 * i + 1] = node.left, node.right
            block[i].size = _lowers_error(node, config) if by_error else node.has_positive_gain
            block[i].index = node.categories[0] if node.categories != NULL else 0
        for i in range(2 * count):
            is_split[i] = children[i].left != NULL
        for i in range(2 * count):
            splits[end].node, block[i >> 1].children[i & 1] = children[i], end * is_split[i]
            end += is_split[i]
        block += count
    return end - 1


cdef int64_t _remove_zero_gain_subtrees(
    SplitEntry* splits, Py_ssize_t count, bint keep_all
) noexcept nogil:
    """Prune from the bottom up, set the subtree sizes, and count the remaining categories."""
    cdef int64_t n_categories = 0
    cdef Py_ssize_t i
    cdef int32_t size
    for i in range(count, 0, -1):
        size = 1 + splits[splits[i].children[0]].size + splits[splits[i].children[1]].size
        if keep_all | (size > 3) | splits[i].size:
            splits[i].size, n_categories = size, n_categories + splits[i].index
        else:
            splits[i].size = 1
    return n_categories


cdef void _order_nodes(
    Node* root, SplitEntry* splits, Py_ssize_t count, Node** nodes, Py_ssize_t n_nodes,
    int32_t* right_children,
) noexcept nogil:
    """List the nodes in preorder, and then a block of padding."""
    cdef SplitEntry split
    cdef Py_ssize_t i, right
    for i in range(n_nodes):
        right_children[i] = -1
    for i in range(BLOCK_SIZE):
        nodes[n_nodes + i] = root
    nodes[0], splits[1].index = root, 0
    for i in range(1, count + 1):
        split = splits[i]
        prefetch(splits[min(i + BLOCK_SIZE, count)].node)
        if split.size == 1:
            continue
        right = split.index + 1 + splits[split.children[0]].size
        nodes[split.index + 1], nodes[right] = split.node.left, split.node.right
        splits[split.children[0]].index, splits[split.children[1]].index = split.index + 1, right
        right_children[split.index] = right


cdef bint _lowers_error(const Node* node, const SearchConfig* config) noexcept nogil:
    """Whether some child is wrong to predict its parent's class."""
    cdef const double* fractions
    cdef const double* child_fractions
    cdef int output, k, label, side
    for output in range(config.n_outputs):
        fractions, label = get_node_values(node) + output * config.n_classes, 0
        for k in range(config.n_classes):
            if fractions[k] > fractions[label]:
                label = k
        for side in range(2):
            child_fractions = get_node_values(node.left if side else node.right)
            child_fractions += output * config.n_classes
            for k in range(config.n_classes):
                if child_fractions[k] > child_fractions[label]:
                    return True
    return False


cdef dict _allocate_arrays(const SearchConfig* config, n_nodes, n_categories):
    """In the order of TreeArrays."""
    allocate_values = np.zeros if config.has_sparse_values else np.empty
    return {
        "children_left": np.empty(n_nodes, np.int32),
        "children_right": np.empty(n_nodes, np.int32),
        "feature": np.empty(n_nodes, np.int32),
        "threshold": np.empty(n_nodes),
        "missing_go_to_left": np.empty(n_nodes, np.uint8),
        "has_missing_values": np.empty(n_nodes, np.uint8),
        "value": allocate_values((n_nodes, config.n_outputs, config.n_classes)),
        "impurity": np.empty(n_nodes),
        "n_node_samples": np.empty(n_nodes, np.int32),
        "weighted_n_node_samples": np.empty(n_nodes),
        "level_offsets": np.zeros(n_nodes + 1 if n_categories else 0, np.int64),
        "level_codes": np.empty(n_categories, np.int32),
        "level_goes_left": np.empty(n_categories, np.uint8),
    }


cdef inline void _write_values(
    const Node* node, const SearchConfig* config, double* out
) noexcept nogil:
    cdef const double* values = get_node_values(node)
    cdef Py_ssize_t k
    if config.has_sparse_values:
        for k in range(<Py_ssize_t>values[0]):
            out[<Py_ssize_t>values[1 + 2 * k]] = values[2 + 2 * k]
    elif config.n_values <= 2:
        out[0], out[config.n_values - 1] = values[0], values[config.n_values - 1]
    else:
        memcpy(out, values, config.n_values * sizeof(double))


cdef void _write_nodes(
    Node** nodes, Py_ssize_t count, const SearchConfig* config, double weight_unit,
    const TreeArrays* arrays,
) noexcept nogil:
    """One block at a time, with a loop for each few arrays, whose addresses fit in registers."""
    cdef TreeArrays out = arrays[0]
    cdef Py_ssize_t i, stop, right, start = 0
    cdef Node* node
    cdef const Node* split
    cdef Node leaf
    cdef bint is_split, has_missing, is_left_heavier
    leaf.feature, leaf.threshold, leaf.missing_side = -2, -2, UNDECIDED
    while start < count:
        stop = min(start + BLOCK_SIZE, count)
        for i in range(start, stop):
            prefetch(nodes[i + BLOCK_SIZE])
            prefetch(get_node_values(nodes[i + BLOCK_SIZE]))
            node = nodes[i]
            node.index, out.n_rows[i] = i, node.n_rows
            out.impurity[i], out.weight[i] = node.impurity, node.weight * weight_unit
            _write_values(node, config, out.value + i * config.n_values)
        for i in range(start, stop):
            right = out.right[i]
            is_split = right >= 0
            split = <const Node*>(<size_t>&leaf + (<size_t>nodes[i] - <size_t>&leaf) * is_split)
            out.left[i] = (i + 1) | (is_split - 1)
            out.feature[i], out.threshold[i] = split.feature, split.threshold
            out.has_missing[i] = has_missing = split.missing_side != UNDECIDED
            is_left_heavier = nodes[i + 1].weight >= (
                nodes[max(right, i)].weight * (1 - get_tie_tolerance())
            )
            out.missing_left[i] = (split.missing_side == 1) | (
                is_left_heavier & is_split & (not has_missing)
            )
        start = stop


cdef void _write_categories(Node** nodes, Py_ssize_t count, const TreeArrays* out) noexcept nogil:
    cdef Py_ssize_t i, k, n_written = 0
    cdef const int32_t* categories
    for i in range(count):
        if out.threshold[i] == out.threshold[i]:
            continue
        categories = nodes[i].categories
        out.category_offsets[i + 1] = categories[0]
        for k in range(1, categories[0] + 1):
            out.category_codes[n_written] = categories[k] >> 1
            out.category_sides[n_written] = categories[k] & 1
            n_written += 1
