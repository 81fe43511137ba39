"""Prediction for many rows, on trees rewritten so that a step is one integer comparison.

Values and thresholds become 64-bit keys of the same order. A category becomes a key with one bit
set, and a category split a bit mask, which covers one window of categories. If a split lists
categories of several windows, numeric comparisons of the category first select the mask.

A batch of rows has a tile of keys, made of slots with one key for each row. Slot 0 is all zeros,
for the leaves. Then come a slot for each window of categories, and one for each numeric feature
that the trees use. If values are missing, a copy of the numeric slots follows: a missing value is
the maximum key in the first, and 0 in the copy.
"""

from libc.stdint cimport UINT64_MAX, int32_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memset

from treecore._common.matrix cimport Matrix
from treecore._common.memory cimport Buffer, reserve_buffer
from treecore._common.simd cimport prefetch
from treecore._common.sort cimport encode_sort_key
from treecore._tree.packed_nodes cimport (
    FEATURE_MASK,
    MISSING_RIGHT,
    PackedNode,
    get_category_list,
    get_category_mask,
    has_category_list,
)
from treecore._tree.predictor cimport BATCH_SIZE, PackedTree, Predictor, RowBlock

import numpy as np

cdef enum:
    WINDOW_SIZE = 63  # the last bit of a key is for missing values and all other categories
    CACHE_LINE_BYTES = 64
    MAX_TILE_SIZE = 1 << 16  # in keys, so that an offset is a uint16
    MAX_BLOCK_KEYS = 1 << 22

# An output that is not zero. Those of a leaf are consecutive.
cdef struct SparseOutput:
    double value
    int32_t output
    int32_t is_last

# A tree is an array of words. Two siblings take four: their keys, then their links. A node is the
# index of its key. A leaf is its own left child; its key is its only output, or points to them.
cdef struct Link:
    uint16_t slot_offset  # in keys, in the tile
    uint16_t slot_offset_with_missing  # the same, in a tile that has missing values
    uint32_t left_child

cdef union Word:
    uint64_t key
    double output
    const double* outputs
    const SparseOutput* sparse_outputs
    Link link

ctypedef size_t Node

# With a pointer for each field, a step needs no instruction to compute an address.
cdef struct Traversal:
    const Word* words
    const uint16_t* slot_offsets  # either field of the first Link
    const uint32_t* left_children
    const uint64_t* keys  # of the first cursor
    size_t last_category_offset
    bint has_categories


cdef inline bint _is_numeric(const PackedNode* node) noexcept nogil:
    return node.condition.threshold == node.condition.threshold


cdef inline Node _advance(Traversal traversal, Node node, Py_ssize_t cursor) noexcept nogil:
    cdef size_t slot_offset = traversal.slot_offsets[4 * node]
    cdef uint64_t key = (traversal.keys + cursor)[slot_offset]
    cdef uint64_t node_key = traversal.words[node].key
    if traversal.has_categories:
        # For a category, the result is less than `key` if the mask lacks the category's bit.
        node_key &= key | -<uint64_t>(traversal.last_category_offset < slot_offset)
    return <Node>traversal.left_children[2 * node] + (key > node_key)


cdef inline Traversal _offset_cursors(Traversal traversal, Py_ssize_t cursor) noexcept nogil:
    traversal.keys += cursor
    return traversal


cdef inline bint _is_split(Traversal traversal, Node node) noexcept nogil:
    return traversal.slot_offsets[4 * node] != 0


cdef inline const void* _get_address(Traversal traversal, Node node) noexcept nogil:
    return traversal.words + node


include "traversal.pxi"
include "column_keys.pxi"
include "leaf_outputs.pxi"


cdef inline void _traverse_tile(
    Traversal traversal, Node* nodes, Py_ssize_t n, int depth, bint is_large
) noexcept nogil:
    if traversal.has_categories:
        traversal.has_categories = True
        _traverse(traversal, nodes, n, depth, is_large)
    else:
        _traverse(traversal, nodes, n, depth, is_large)


cdef void _find_leaves(
    Traversal traversal, const PackedTree* tree, Py_ssize_t n, Node* nodes
) noexcept nogil:
    memset(nodes, 0, n * sizeof(Node))
    # Each branch makes the flags constants, so that the tests for them are compiled away.
    if tree.n_nodes >= MIN_LARGE_NODE_COUNT:
        _traverse_tile(traversal, nodes, n, tree.depth, True)
    else:
        _traverse_tile(traversal, nodes, n, tree.depth, False)


cdef inline Node _get_node(size_t index) noexcept nogil:
    """Return the node at `index` in a tree's order, where siblings are 2k and 2k + 1."""
    return 2 * index - (index & 1)


cdef inline void _write_split(
    Word* node, uint64_t key, size_t slot_offset, Node left_child
) noexcept nogil:
    node[0].key, node[2].link = key, Link(slot_offset, slot_offset, left_child)


cdef Py_ssize_t _count_windows(const PackedNode* node) noexcept nogil:
    """Return the number of windows that contain a category of the node's list."""
    cdef const int32_t* categories = get_category_list(node)
    cdef Py_ssize_t i, count = 1
    for i in range(1, (categories - 1)[0]):
        count += categories[i] // WINDOW_SIZE != categories[i - 1] // WINDOW_SIZE
    return count


cdef inline void _prefetch_range(const void* start, size_t size) noexcept nogil:
    cdef size_t line
    for line in range(size // CACHE_LINE_BYTES):
        prefetch(<const char*>start + line * CACHE_LINE_BYTES)


cdef class BatchPredictor(Predictor):
    """Returns the same results as Predictor. Call `prepare` first."""

    cdef uint64_t[::1] words
    cdef const uint32_t* left_children  # stored, or gcc would derive it from `words` in each step
    cdef int32_t[::1] ids  # of each node in its Tree, in breadth-first order
    cdef Py_ssize_t[::1] starts  # of each tree in `ids`; the root has an unused sibling
    cdef Py_ssize_t[:, ::1] slots  # the first of each feature: for categories, then for numbers
    cdef Py_ssize_t[::1] slot_features  # the inverse of `slots`, from slot 1 on
    cdef Py_ssize_t batch_size, category_slot_count, numeric_slot_count
    cdef LeafOutputs leaf_outputs

    def prepare(self):
        """Rewrite the trees. Return False if they use too many features or categories."""
        cdef Py_ssize_t t
        cdef Py_ssize_t[::1] sizes = np.zeros(self.n_trees + 1, np.intp)
        self.slots = np.zeros((2, self.n_features), np.intp)
        with nogil:
            for t in range(self.n_trees):
                sizes[t + 1] = self._count_slots_and_nodes(t)
        if not self._assign_slots():
            return False
        self.starts = np.cumsum(sizes)
        self.words = np.empty(2 * self.starts[self.n_trees], np.uint64)
        self.left_children = &(<const Word*>&self.words[2]).link.left_child
        self.ids = np.empty(self.starts[self.n_trees], np.int32)
        self.leaf_outputs = LeafOutputs(self)
        with nogil:
            for t in range(self.n_trees):
                self._rewrite_tree(t)
        return True

    cdef Py_ssize_t _count_slots_and_nodes(self, Py_ssize_t t) noexcept nogil:
        """Raise each feature's slot count in `slots` to tree t's. Return its rewritten size."""
        cdef const PackedNode* node
        cdef const int32_t* categories
        cdef Py_ssize_t i, feature, count, size = self.trees[t].n_nodes + 1
        for i in range(self.trees[t].n_nodes):
            node = self.trees[t].nodes + i
            feature, count = node.feature & FEATURE_MASK, 1
            if _is_numeric(node):
                self.slots[1, feature] |= node.skip >= 0
                continue
            if has_category_list(node):
                categories = get_category_list(node)
                count += categories[(categories - 1)[0] - 1] // WINDOW_SIZE
                self.slots[1, feature] = 1
                size += 2 * (_count_windows(node) - 1)
            self.slots[0, feature] = max(self.slots[0, feature], count)
        return size

    cdef bint _assign_slots(self) except -1:
        """Replace the counts in `slots` by indices. Return False if there are too many."""
        counts = np.asarray(self.slots)
        self.category_slot_count, self.numeric_slot_count = counts.sum(axis=1)
        self.batch_size = BATCH_SIZE
        while self._get_tile_size() > MAX_TILE_SIZE:
            self.batch_size //= 2
        if self.batch_size < UNROLL_FACTOR or self.category_slot_count > 2 * self.n_steps:
            return False
        self.slot_features = np.tile(np.arange(self.n_features), 2).repeat(counts.ravel())
        self.slots = 1 + counts.cumsum().reshape(counts.shape) - counts
        return True

    cdef Py_ssize_t _get_tile_size(self) noexcept nogil:
        return (1 + self.category_slot_count + 2 * self.numeric_slot_count) * self.batch_size

    cdef void _rewrite_tree(self, Py_ssize_t t) noexcept nogil:
        """Store tree t in breadth-first order, followed by the nodes of its category lists."""
        cdef Word* words = <Word*>&self.words[2 * self.starts[t]]
        cdef int32_t* ids = &self.ids[self.starts[t]]
        cdef const PackedNode* packed
        cdef size_t i, end = 2, lists_end = self.trees[t].n_nodes + 1
        cdef const int32_t* categories
        cdef uint64_t mask
        cdef Node node
        cdef int32_t node_id
        ids[0] = 0
        for i in range(self.trees[t].n_nodes + 1):
            if i == 1:
                continue
            node_id, node = ids[i], _get_node(i)
            packed = self.trees[t].nodes + node_id
            if packed.skip < 0:
                words[node + 2].link = Link(0, 0, node)
                self.leaf_outputs.write_leaf(
                    &words[node], self.trees[t].outputs + node_id * self.output_count
                )
                continue
            if _is_numeric(packed):
                self._write_numeric_split(packed, &words[node], _get_node(end))
            elif has_category_list(packed):
                categories = get_category_list(packed)
                lists_end = self._write_category_list(
                    packed, categories, (categories - 1)[0], words, node, _get_node(end), lists_end
                )
            else:
                mask = get_category_mask(packed)
                self._write_category_split(packed, &words[node], 0, mask, _get_node(end))
            ids[end], ids[end + 1] = node_id + 1, node_id + 1 + packed.skip
            end += 2

    cdef void _write_numeric_split(
        self, const PackedNode* packed, Word* node, Node left_child
    ) noexcept nogil:
        cdef size_t offset = self.slots[1, packed.feature & FEATURE_MASK] * self.batch_size
        cdef size_t copy_distance = self.numeric_slot_count * self.batch_size
        cdef bint is_missing_left = not packed.feature & MISSING_RIGHT
        node[0].key = encode_sort_key(packed.condition.threshold)
        node[2].link = Link(offset, offset + is_missing_left * copy_distance, left_child)

    cdef void _write_category_split(
        self, const PackedNode* packed, Word* node, size_t window, uint64_t mask, Node left_child
    ) noexcept nogil:
        """`mask` has the listed categories of `window`; the key has those that go left."""
        cdef size_t slot = self.slots[0, packed.feature & FEATURE_MASK] + window
        cdef uint64_t key = mask if packed.feature & MISSING_RIGHT else ~mask
        _write_split(node, key, slot * self.batch_size, left_child)

    cdef size_t _write_category_list(
        self, const PackedNode* packed, const int32_t* categories, Py_ssize_t count, Word* words,
        Node node, Node left_child, size_t end,
    ) noexcept nogil:
        """Bisect the windows of `categories` in new nodes from index `end`. Return the next."""
        cdef Py_ssize_t i, window = categories[0] // WINDOW_SIZE, low_count = 0
        cdef Py_ssize_t last_window = categories[count - 1] // WINDOW_SIZE
        cdef Py_ssize_t boundary = (window + last_window + 1) // 2 * WINDOW_SIZE
        cdef size_t offset = self.slots[1, packed.feature & FEATURE_MASK] * self.batch_size
        cdef uint64_t mask = 0
        cdef Node low = _get_node(end)
        if window == last_window:
            for i in range(count):
                mask |= <uint64_t>1 << categories[i] % WINDOW_SIZE
            self._write_category_split(packed, &words[node], window, mask, left_child)
            return end
        while categories[low_count] < boundary:
            low_count += 1
        _write_split(&words[node], encode_sort_key(boundary - 0.5), offset, low)
        end = self._write_category_list(
            packed, categories, low_count, words, low, left_child, end + 2
        )
        return self._write_category_list(
            packed, categories + low_count, count - low_count, words, low + 1, left_child, end
        )

    cdef bint _write_tile(self, const Matrix* X, Py_ssize_t n, uint64_t* tile) noexcept nogil:
        """Write the keys of the first `n` rows. Return whether any is missing."""
        cdef Py_ssize_t j, feature, first, stride = X.row_stride, size = self.batch_size
        cdef Py_ssize_t copy_size = self.numeric_slot_count * size
        cdef bint any_missing = False
        cdef const char* values
        cdef double[BATCH_SIZE] column
        cdef uint64_t* keys = <uint64_t*>memset(tile, 0, size * sizeof(uint64_t))
        for j in range(self.category_slot_count + self.numeric_slot_count):
            feature = self.slot_features[j]
            values, keys = X.data + feature * X.column_stride, keys + size
            if X.is_float32:
                _read_column(values, n, stride, True, column)
            else:
                _read_column(values, n, stride, False, column)
            if j < self.category_slot_count:
                first = (j + 1 - self.slots[0, feature]) * WINDOW_SIZE
                _write_category_keys(column, n, first, keys)
            else:
                any_missing |= _write_numeric_keys(column, n, keys)
        if any_missing:
            keys += size - copy_size
            for j in range(copy_size):
                keys[copy_size + j] = keys[j] + (keys[j] == UINT64_MAX)
        return any_missing

    cdef Py_ssize_t _compute_block_row_count(self, const Matrix* X) noexcept nogil:
        """The tiles of a column with many categories are far larger than its values."""
        cdef Py_ssize_t batch_count = MAX_BLOCK_KEYS // self._get_tile_size()
        return min(Predictor._compute_block_row_count(self, X), batch_count * self.batch_size)

    cdef int _process_block(self, const RowBlock* block, Buffer* workspace) except -1 nogil:
        cdef Py_ssize_t t, first, n, batch, size = self.batch_size
        cdef Py_ssize_t batch_count = (block.X.n_rows + size - 1) // size
        cdef Py_ssize_t tile_size = self._get_tile_size()
        cdef Py_ssize_t slot_count = 1 + self.category_slot_count + self.numeric_slot_count
        cdef uint64_t* tiles = <uint64_t*>reserve_buffer(
            workspace, batch_count * (tile_size * sizeof(uint64_t) + 1)
        )
        cdef char* has_missing = <char*>(tiles + batch_count * tile_size)
        cdef Node[BATCH_SIZE] nodes
        cdef Matrix X = block.X
        cdef Traversal traversal
        traversal.last_category_offset = self.category_slot_count * size
        traversal.has_categories = self.category_slot_count > 0
        for t in range(self.n_trees):
            traversal.words = <const Word*>&self.words[2 * self.starts[t]]
            traversal.left_children = self.left_children + 4 * self.starts[t]
            if 4 * block.X.n_rows > self.trees[t].n_nodes < MIN_LARGE_NODE_COUNT:
                _prefetch_range(traversal.words, 2 * self.trees[t].n_nodes * sizeof(Word))
            for batch in range(batch_count):
                first = batch * size
                n = min(size, block.X.n_rows - first)
                traversal.keys = tiles + batch * tile_size
                if t == 0:
                    X.data = block.X.data + first * X.row_stride
                    has_missing[batch] = self._write_tile(&X, n, tiles + batch * tile_size)
                elif slot_count <= self.trees[t].depth:
                    _prefetch_range(traversal.keys, slot_count * size * sizeof(uint64_t))
                traversal.slot_offsets = <const uint16_t*>&traversal.words[2] + has_missing[batch]
                _find_leaves(traversal, &self.trees[t], n, nodes)
                self._record_nodes(block, t, first, n, nodes)
        return 0

    cdef void _record_nodes(
        self, const RowBlock* block, Py_ssize_t t, Py_ssize_t first, int n, const Node* nodes
    ) noexcept nogil:
        """Store or accumulate the leaves, `nodes`, of `n` rows, starting at row `first`."""
        cdef const Word* words = <const Word*>&self.words[2 * self.starts[t]]
        cdef const int32_t* ids = &self.ids[self.starts[t]]
        cdef int32_t[BATCH_SIZE] leaves
        cdef Py_ssize_t i
        if block.totals == NULL:
            for i in range(n):
                leaves[i] = ids[(nodes[i] + 1) >> 1]
            self._record_leaves(block, t, first, n, leaves)
        else:
            self.leaf_outputs.add_leaves(words, nodes, n, block.totals + first * self.output_count)
