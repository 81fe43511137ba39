"""Grow the trees of a booster, on bins that are planned once for all rounds.

Terms
    bin      a range of a column's values, or one category; its upper *edge* is a threshold
    dense    a column with one byte for each row's bin
    listed   a column whose rows have entries only outside its default bin
    shard    the rows that one thread partitions and sums
    sample   the training rows that one tree is fitted on

Stages, with their files in stages/
    1. gradients   raw predictions -> each row's gradient and hessian, as integers
    2. histogram   rows -> Sums by bin; the larger child's are its parent's less the smaller's
    3. scan        cumulative Sums -> the best gain at an edge
    4. refine      for the exact search: bounds inside bins -> the best of all thresholds
    5. partition   Split -> the children's rows
    6. leaves      Newton steps, quantiles or equations -> updated raw predictions

Sums are exact, so no result depends on the number of shards.
"""

cimport cython
from libc.math cimport INFINITY, NAN, fabs, frexp, isnan, ldexp
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memmove, memset

from treecore._boosting.losses cimport (
    BLOCK_SIZE,
    BLOCK_VECTORS,
    QUANTILE,
    BlockResult,
    Loss,
    LossKind,
    evaluate_block,
)
from treecore._boosting.row_masks cimport divide_rows, read_word
from treecore._common.matrix cimport AnyMatrix, get_any_value, read_value, view_any_matrix
from treecore._common.random cimport *
from treecore._common.simd cimport *
from treecore._common.sort cimport SortEntry, decode_sort_key, encode_sort_key, sort_entries
from treecore._common.thread_team cimport (
    MAX_TEAM_SIZE,
    JobFunction,
    ThreadTeam,
    release_team,
    run_job,
    serve_jobs,
)
from treecore._growth.flatten cimport flatten_tree
from treecore._search.rules cimport compute_correction_factor, compute_midpoint
from treecore._search.types cimport (
    LEFT,
    RIGHT,
    UNDECIDED,
    Node,
    SearchConfig,
    Side,
    get_node_values,
    get_tie_tolerance,
)
from treecore._tree.predictor cimport Term, add_term

import numpy as np

from treecore._common.threads import check_cancellation
from treecore._growth.builder import assemble_tree
from treecore._tree.tree import LinearLeaves

from .losses import pad_rows

cdef extern from * nogil:
    bint unlikely(bint)  # Cython defines it

include "stages/state.pxi"
include "stages/gradients.pxi"
include "stages/histogram.pxi"
include "stages/scan.pxi"
include "stages/categories.pxi"
include "stages/refine.pxi"
include "stages/search.pxi"
include "stages/partition.pxi"
include "stages/leaves.pxi"
include "stages/equations.pxi"
include "stages/growth.pxi"


@cython.final
cdef class BoostGrower:
    """The raw predictions of some rows, and the memory in which trees are grown on them.

    The caller has validated the arguments: `GradientBoostingTrainer` documents them.
    """

    cdef Booster booster
    cdef ThreadTeam team
    cdef Frontier frontier
    cdef list arrays  # that the structs point into
    cdef object block_losses
    cdef int max_leaf_count
    cdef readonly object raw
    cdef readonly int thread_count

    def __init__(self, matrix, objective, y, weights, constraints, max_leaf_count, thread_count):
        cdef Booster* booster = &self.booster
        cdef Py_ssize_t n_outputs = len(objective.parameters)
        self.arrays, self.max_leaf_count = [matrix], max_leaf_count
        self._view_matrix(matrix)
        booster.y = <double*>self._view(np.ascontiguousarray(y, np.float64))
        booster.last_y = <double*>self._view(pad_rows(y[(len(y) - 1) // BLOCK_SIZE * BLOCK_SIZE :]))
        if weights is not None:
            booster.weights = <double*>self._view(pad_rows(weights))
        booster.stride = (len(y) + BLOCK_SIZE - 1) // BLOCK_SIZE * BLOCK_SIZE
        booster.loss = Loss(
            <LossKind><int>objective.kind, n_outputs, <double*>self._view(objective.parameters)
        )
        booster.constraints = Constraints(
            <int8_t*>self._view(constraints.monotonic_signs),
            <uint8_t*>self._view(constraints.interaction_groups),
            len(constraints.interaction_groups),
            constraints.max_interaction_size,
        )
        raw = np.zeros((n_outputs, booster.stride))
        self.block_losses = np.zeros((booster.stride // BLOCK_SIZE, 2))
        self.raw, booster.raw = raw[:, : len(y)], <double*>self._view(raw)
        booster.block_losses = <double*>self._view(self.block_losses)
        booster.is_training = <uint8_t*>self._allocate(booster.stride)
        booster.all_derivatives = <Derivatives*>self._allocate(raw.size * sizeof(Derivatives))
        booster.rows = <int32_t*>self._allocate(4 * booster.stride)
        booster.spare_rows = <int32_t*>self._allocate(4 * booster.stride)
        booster.labels = <int32_t*>self._allocate(4 * booster.stride)
        if booster.loss.kind == QUANTILE:
            booster.residuals = <SortEntry*>self._allocate(2 * booster.stride * sizeof(SortEntry))
        self.thread_count = min(thread_count, MAX_TEAM_SIZE, len(self.block_losses))
        self._allocate_shards()
        self._allocate_nodes()

    def __dealloc__(self):
        cdef LeafMemory* memory
        while self.frontier.free_memory != NULL:
            memory = self.frontier.free_memory
            self.frontier.free_memory = memory.next_free
            free(memory)

    cdef void* _view(self, array) except? NULL:
        """Return the address of a contiguous array, and keep it alive; NULL if it is empty."""
        cdef const uint8_t[::1] data = array.reshape(-1, copy=False).view(np.uint8)
        self.arrays.append(array)
        return <void*>&data[0] if data.shape[0] else NULL

    cdef void* _allocate(self, size_t size) except NULL:
        """Return zeroed memory that starts a cache line."""
        return <void*>((<size_t>self._view(np.zeros(size + 128, np.uint8)) + 64) & ~<size_t>63)

    cdef int _view_matrix(self, matrix) except -1:
        cdef BinnedData* data = &self.booster.data
        plan, sorted_rows = matrix.plan, matrix.sorted_rows
        cdef const int32_t[::1] offsets = plan.offsets, default_bins = plan.default_bins
        cdef const int32_t[::1] n_categories = plan.n_categories
        cdef const uint8_t* bins = <uint8_t*>self._view(matrix.column_bins)
        cdef const uint8_t[::1] has_missing = matrix.find_missing_columns().view(np.uint8)
        cdef Py_ssize_t j, bin
        data.X, data.n_rows = view_any_matrix(matrix.X), matrix.X.shape[0]
        data.n_columns, data.n_dense = default_bins.shape[0], len(plan.dense_columns)
        data.n_bins, data.edges = offsets[data.n_columns], <double*>self._view(plan.edges)
        data.n_groups = (data.n_dense + GROUP_SIZE - 1) // GROUP_SIZE
        data.group_width = (data.n_dense + data.n_groups - 1) // max(data.n_groups, 1)
        data.row_bins = <uint8_t*>self._view(matrix.row_bins)
        data.dense_offsets = <int32_t*>self._view(plan.offsets[plan.dense_columns])
        data.listed_starts = <int64_t*>self._view(matrix.listed_starts)
        data.listed_bins = <int32_t*>self._view(matrix.listed_bins)
        if sorted_rows is not None:
            data.sorted_rows = <int32_t*>self._view(sorted_rows.rows)
            data.sorted_starts = <int64_t*>self._view(sorted_rows.starts)
            data.bin_values = <double*>self._view(sorted_rows.bin_values)
        cdef Column* columns = <Column*>self._allocate(data.n_columns * sizeof(Column))
        for j in range(data.n_columns):
            columns[j] = Column(
                offsets[j], offsets[j + 1] - offsets[j] - 1, default_bins[j], n_categories[j] > 0,
                has_missing[j], False, NULL,
            )
            if default_bins[j] < 0:
                columns[j].bins, bins = bins, bins + data.n_rows
            data.max_column_bins = max(data.max_column_bins, columns[j].n_bins + 1)
            for bin in range(offsets[j], offsets[j + 1] if data.sorted_rows != NULL else 0):
                columns[j].is_refinable |= data.sorted_starts[bin + 1] > data.sorted_starts[bin]
        data.columns = columns
        return 0

    cdef int _allocate_shards(self) except -1:
        cdef Booster* booster = &self.booster
        cdef const BinnedData* data = &booster.data
        cdef Py_ssize_t part, column = 0, count = self.thread_count
        cdef Py_ssize_t n_blocks = booster.stride // BLOCK_SIZE, n_outputs = booster.loss.n_outputs
        cdef Shard* shard
        booster.n_shards = self.team.size = count
        booster.shards = <Shard*>self._allocate(count * sizeof(Shard))
        for part in range(count):
            shard = &booster.shards[part]
            shard.start = n_blocks * part // count * BLOCK_SIZE
            shard.stop = min(n_blocks * (part + 1) // count * BLOCK_SIZE, data.n_rows)
            shard.first_column = column
            while column < data.n_columns and (
                (data.columns[column].offset + data.columns[column].n_bins // 2) * count
                < data.n_bins * (part + 1)
            ):
                column += 1
            shard.stop_column = column
            shard.histogram = <Sums*>self._allocate(
                (1 + (data.sorted_rows != NULL)) * data.n_bins * sizeof(Sums)
            )
            shard.chunk_sums = <Sums*>self._allocate(GROUP_STRIDE * sizeof(Sums))
            shard.chunk_bins = <uint8_t*>self._allocate(8 * GROUP_STRIDE * <size_t>data.n_groups)
            shard.block_buffer = <double*>self._allocate(8 * BLOCK_SIZE * (1 + 2 * n_outputs))
            shard.max_magnitudes = <double*>self._allocate(16 * n_outputs)
            shard.category_sums = <Sums*>self._allocate(data.max_column_bins * sizeof(Sums))
            shard.category_order = <SortEntry*>self._allocate(
                2 * data.max_column_bins * sizeof(SortEntry)
            )
        return 0

    cdef int _allocate_nodes(self) except -1:
        cdef Booster* booster = &self.booster
        cdef size_t i, leaf_count = self.max_leaf_count
        cdef RowRanges* ranges = <RowRanges*>self._allocate(
            2 * leaf_count * booster.n_shards * sizeof(RowRanges)
        )
        booster.nodes = <BoostNode*>self._allocate(2 * leaf_count * sizeof(BoostNode))
        for i in range(2 * leaf_count):
            booster.nodes[i].ranges = ranges + i * booster.n_shards
        booster.leaves = <BoostNode**>self._allocate(leaf_count * sizeof(BoostNode*))
        self.frontier.heap = <BoostNode**>self._allocate(leaf_count * sizeof(BoostNode*))
        booster.leaf_values = <double*>self._allocate(2 * leaf_count * sizeof(double))
        booster.equations = <Equation*>self._allocate(leaf_count * sizeof(Equation))
        booster.split.sides = <uint8_t*>self._allocate(booster.data.max_column_bins)
        return 0

    def set_training_rows(self, const uint8_t[::1] is_training):
        """Trees are fitted on the rows marked 1, and their predictions are added for all rows."""
        memcpy(<void*>self.booster.is_training, &is_training[0], self.booster.data.n_rows)

    def serve(self, int thread_index):
        """Work on the calls of another thread, until it pauses. Call this in a loop."""
        with nogil:
            serve_jobs(&self.team, thread_index)

    def release_team(self):
        """Make every call of `serve` return, now and later."""
        release_team(&self.team)

    def compute_derivatives(self):
        """Start a round. Return the weighted losses of the training rows and of the others."""
        with nogil:
            run_job(&self.team, evaluate_shard, &self.booster)
        cdef const double* losses = self.booster.block_losses
        cdef double training = 0, validation = 0
        for block in range(self.booster.stride // BLOCK_SIZE):
            training, validation = training + losses[2 * block], validation + losses[2 * block + 1]
        return training, validation

    def set_derivatives(self, derivatives):
        """Start a round with finite, unweighted gradients and hessians: (2, outputs, rows)."""
        cdef const double[:, :, ::1] padded = pad_rows(derivatives)
        self.booster.custom_derivatives = &padded[0, 0, 0]
        with nogil:
            run_job(&self.team, evaluate_shard, &self.booster)
        self.booster.custom_derivatives = NULL

    def grow_tree(self, parameters, int output, uint64_t round_seed, bint returns_tree):
        """Add a tree to one output's raw predictions. Call this once per output and round."""
        cdef Booster* booster = &self.booster
        booster.config = vars(parameters)
        booster.config.max_leaf_nodes = min(booster.config.max_leaf_nodes, self.max_leaf_count)
        booster.output, booster.sample_seed = output, draw_bits(round_seed, 0)
        booster.derivatives = booster.all_derivatives + output * booster.stride
        try:
            with nogil:
                self._set_scale()
                grow_nodes(booster, &self.team, &self.frontier, draw_bits(round_seed, 1 + output))
                set_leaf_values(booster, &self.team)
                if booster.config.linear_leaves:
                    run_job(&self.team, fit_equations, booster)
                    run_job(&self.team, add_equation_values, booster)
                else:
                    run_job(&self.team, add_leaf_values, booster)
            return self._create_tree() if returns_tree else None
        finally:
            clear_tree(booster, &self.frontier)

    cdef void _set_scale(self) noexcept nogil:
        cdef Booster* booster = &self.booster
        cdef double max_gradient = 0, max_hessian = 0
        cdef const double* magnitudes
        cdef int part
        for part in range(booster.n_shards):
            magnitudes = booster.shards[part].max_magnitudes + 2 * booster.output
            max_gradient = max(max_gradient, magnitudes[0])
            max_hessian = max(max_hessian, magnitudes[1])
        booster.scale = compute_scale(
            booster.data.n_rows, max_gradient, max_hessian, booster.config.l2_regularization
        )

    cdef object _create_tree(self):
        cdef Booster* booster = &self.booster
        cdef SearchConfig config
        cdef int i
        memset(&config, 0, sizeof(config))
        config.n_values, config.weights = 1, booster.weights
        config.n_outputs = config.n_classes = 1
        average_children(booster)
        arrays = flatten_tree(&booster.nodes[0].node, booster.n_nodes // 2, &config, 1, None)
        cdef uint8_t[::1] is_missing_left = arrays["missing_go_to_left"]
        for i in range(booster.n_nodes):  # rows were routed by hessian, before weights were known
            is_missing_left[booster.nodes[i].node.index] = booster.nodes[i].is_missing_left
        arrays["linear"] = create_linear_leaves(booster) if booster.config.linear_leaves else None
        return assemble_tree(booster.data.n_columns, arrays)


include "stages/shards.pxi"
