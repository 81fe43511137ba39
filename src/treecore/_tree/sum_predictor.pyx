"""Prediction for many rows by a sum of small trees, without traversal.

Every split is applied to a whole block of rows, one byte per row, in vectors. A
row's state is the number of the first leaf under its node. A split moves the rows in its state that
meet its condition to the state of one child; the other child has the parent's state.

A slot holds one byte of each row. For a number it is the rank among WINDOW of the feature's
thresholds. For a category it has one bit set, if the category is among the slot's seven.
"""

from libc.stdint cimport int8_t, int32_t, uint8_t
from libc.string cimport memset

from treecore._common.matrix cimport Matrix, get_value
from treecore._common.memory cimport Buffer, reserve_buffer
from treecore._common.ranks cimport count_edges_below
from treecore._common.simd cimport Bytes, add_bytes_where, splat_byte
from treecore._tree.predictor cimport PackedTree, Predictor, RowBlock, compute_leaf_output

from .sum_program import CATEGORY_BITS, CATEGORY_SLOT, MISSING_LEFT_SLOT, WINDOW, compile_trees

cdef enum:
    BLOCK_SIZE = 256
    UNROLL_FACTOR = 8

cdef int window = WINDOW, category_bits = CATEGORY_BITS
cdef int category_slot = CATEGORY_SLOT, missing_left_slot = MISSING_LEFT_SLOT

# The rows of `SumProgram.slots` and `SumProgram.moves`.
cdef struct Slot:
    int32_t feature
    int32_t kind
    int32_t first  # rank or category

cdef struct Move:
    int32_t slot
    int32_t mask
    int32_t threshold
    int32_t state
    int32_t increment


cdef inline void _apply_moves(
    const Move* moves, Py_ssize_t count, const int8_t* keys, uint8_t* states
) noexcept nogil:
    """Write the final states of UNROLL_FACTOR vectors of rows. They stay in registers."""
    cdef Bytes[UNROLL_FACTOR] vectors
    cdef Bytes mask, threshold, state, increment
    cdef const Bytes* slot
    cdef Py_ssize_t i, j
    for j in range(UNROLL_FACTOR):
        vectors[j] = splat_byte(0)
    for i in range(count):
        mask, threshold = splat_byte(moves[i].mask), splat_byte(moves[i].threshold)
        state, increment = splat_byte(moves[i].state), splat_byte(moves[i].increment)
        slot = <const Bytes*>(keys + <Py_ssize_t>moves[i].slot * BLOCK_SIZE)
        for j in range(UNROLL_FACTOR):
            vectors[j] = add_bytes_where(
                vectors[j], vectors[j], state, slot[j] & mask, threshold, increment
            )
    for j in range(UNROLL_FACTOR):
        (<Bytes*>states)[j] = vectors[j]


cdef inline void _write_slot(const Slot* slot, const int32_t* ranks, int8_t* keys) noexcept nogil:
    """A missing value has rank -1."""
    cdef int32_t i, offset, first = slot.first, size = window, bit_count = category_bits
    cdef int32_t missing_offset = 0 if slot.kind == missing_left_slot else size
    if slot.kind == category_slot:
        for i in range(BLOCK_SIZE):
            offset = ranks[i] - first
            keys[i] = <int32_t>(0 <= offset < bit_count) << (offset & 7)
    else:
        for i in range(BLOCK_SIZE):
            offset = min(max(ranks[i] - first, 0), size)
            keys[i] = (missing_offset if ranks[i] < 0 else offset) - 128


cdef class SumPredictor(Predictor):
    """Returns the same results as Predictor. Call `prepare` first."""

    cdef const double[::1] thresholds, state_outputs
    cdef const int32_t[:, ::1] slots, moves
    cdef const int32_t[::1] state_leaves
    cdef const Py_ssize_t[::1] threshold_starts, move_starts, state_starts

    def prepare(self):
        """Compile the trees. Return False if they are too large for this to pay."""
        if (program := compile_trees(self.arrays[0], self.n_steps)) is None:
            return False
        self.thresholds, self.threshold_starts = program.thresholds, program.threshold_starts
        self.slots, self.moves, self.move_starts = program.slots, program.moves, program.move_starts
        self.state_leaves, self.state_outputs = program.state_leaves, program.state_outputs
        self.state_starts = program.state_starts
        return True

    cdef Py_ssize_t _compute_block_row_count(self, const Matrix* X) noexcept nogil:
        return BLOCK_SIZE

    cdef int _process_block(self, const RowBlock* block, Buffer* workspace) except -1 nogil:
        if block.totals == NULL:
            return Predictor._process_block(self, block, workspace)
        cdef Py_ssize_t i, k, t, n = block.X.n_rows, output_count = self.output_count
        cdef double* totals = <double*>reserve_buffer(
            workspace, BLOCK_SIZE * (output_count * sizeof(double) + self.slots.shape[0])
        )
        cdef int8_t* keys = <int8_t*>(totals + BLOCK_SIZE * output_count)
        self._write_slots(&block.X, keys)
        for k in range(output_count):
            for i in range(n):
                totals[k * BLOCK_SIZE + i] = block.totals[i * output_count + k]
        for t in range(self.n_trees):
            self._add_tree(t, &block.X, keys, totals + self.trees[t].output_index * BLOCK_SIZE)
        for k in range(output_count):
            for i in range(n):
                block.totals[i * output_count + k] = totals[k * BLOCK_SIZE + i]
        return 0

    cdef void _write_slots(self, const Matrix* X, int8_t* keys) noexcept nogil:
        cdef const Slot* slots = <const Slot*>&self.slots[0, 0]
        cdef Py_ssize_t index
        cdef int32_t[BLOCK_SIZE] ranks
        memset(ranks, 0, sizeof(ranks))
        for index in range(self.slots.shape[0]):
            if index == 0 or slots[index].feature != slots[index - 1].feature or (
                slots[index].kind == category_slot != slots[index - 1].kind
            ):
                self._find_ranks(X, &slots[index], ranks)
            _write_slot(&slots[index], ranks, keys + index * BLOCK_SIZE)

    cdef void _find_ranks(self, const Matrix* X, const Slot* slot, int32_t* ranks) noexcept nogil:
        cdef double[BLOCK_SIZE] values
        cdef Py_ssize_t i, start = self.threshold_starts[slot.feature]
        for i in range(BLOCK_SIZE):
            values[i] = get_value(X, min(i, X.n_rows - 1), slot.feature)
        if slot.kind == category_slot:
            for i in range(BLOCK_SIZE):
                ranks[i] = <int32_t>(values[i] if 0 <= values[i] < 2e9 else -1)
            return
        count_edges_below(
            &self.thresholds[start], self.threshold_starts[slot.feature + 1] - start, values,
            X.n_rows, ranks,
        )
        for i in range(BLOCK_SIZE):
            ranks[i] = ranks[i] if values[i] == values[i] else -1

    cdef void _add_tree(
        self, Py_ssize_t t, const Matrix* X, const int8_t* keys, double* totals
    ) noexcept nogil:
        cdef const PackedTree* tree = &self.trees[t]
        cdef const Move* moves = <const Move*>&self.moves[0, 0]
        cdef const double* outputs = &self.state_outputs[self.state_starts[t]]
        cdef const int32_t* leaves = &self.state_leaves[self.state_starts[t]]
        cdef uint8_t[BLOCK_SIZE] states
        cdef Py_ssize_t i, first = self.move_starts[t], size = UNROLL_FACTOR * sizeof(Bytes)
        for i in range(BLOCK_SIZE // size):
            _apply_moves(
                moves + first, self.move_starts[t + 1] - first, keys + i * size, states + i * size
            )
        if tree.terms == NULL:
            for i in range(X.n_rows):
                totals[i] += outputs[states[i]]
        else:
            for i in range(X.n_rows):
                totals[i] += compute_leaf_output(tree, leaves[states[i]], X, i)
