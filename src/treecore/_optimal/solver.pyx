"""Branch and bound over all trees of a limited depth.

A *feature* is an order of the rows, given by integer ranks. A *cut* is a position in that order
between two ranks; the rows before it go left. The least cost of a subtree never falls as rows join
it, so for every cut between `low` and `high`,

    cost(cut) >= least cost of the rows before `low` + least cost of the rows from `high` on.

`bisection.pxi` bisects intervals of cuts until this bound reaches the best known cost. A node of
depth 2 updates one histogram from cut to cut (`histogram.pxi`). `stump.pxi` applies the same bound
to the bins of that histogram, and reads rows only in the bins that remain.

Limits on the size of a leaf would invalidate the bound, since more rows allow more trees. So a side
that bounds an interval counts the interval's rows towards those limits, but not towards its cost.
"""

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport UINT32_MAX, int32_t, uint8_t, uint32_t
from libc.string cimport memcpy, memset

from treecore._common.memory cimport Buffer, release_buffer, reserve_buffer
from treecore._common.simd cimport (
    LANES,
    Vec,
    get_first_lane,
    get_lane,
    pin_to_register,
    prefetch,
    reduce_min,
    splat,
    vmax,
    vmin,
)
from treecore._common.sort cimport SortEntry, encode_sort_key, sort_entries

from time import monotonic

import numpy as np

from treecore._common.threads import check_cancellation

include "ranking.pxi"
include "state.pxi"
include "costs.pxi"
include "leaf_limits.pxi"
include "histogram.pxi"
include "stump.pxi"
include "bisection.pxi"

CRITERIA = {
    "squared_error": SQUARED_ERROR, "gini": GINI, "zero_one": ZERO_ONE, "cost_matrix": COST_MATRIX
}


cdef class Solver:
    """One thread's memory for the searches of an `Objective` on the features `ranks`.

    `order` has a node's row indices for each feature, by increasing rank. A returned tree has a
    (feature, rank) pair for each split of a complete tree, in preorder.
    """

    cdef Workspace workspace
    cdef Py_ssize_t weightless_row_count
    cdef object arrays  # keeps the pointers valid

    def __init__(self, objective, const int32_t[:, ::1] ranks):
        cdef const double[:, ::1] rows = objective.rows, costs = objective.cost_matrix
        cdef const double[:, ::1] inverse_weights = objective.compute_inverse_weights()
        self.arrays = ranks, rows, costs, inverse_weights
        self.weightless_row_count = np.count_nonzero(objective.rows[:, 0] == 0)
        self.workspace.problem = Problem(
            CRITERIA[objective.criterion], objective.channel_count, ranks.shape[0], ranks.shape[1],
            &ranks[0, 0], &costs[0, 0], objective.alpha, objective.tolerance,
            <const Row*>&rows[0, 0], objective.min_leaf_rows, objective.min_leaf_weight,
            objective.rows[:, 0].max(), &inverse_weights[0, 0],
        )

    def __dealloc__(self):
        cdef int depth, name
        for depth in range(MAX_DEPTH + 1):
            for name in range(BUFFER_COUNT):
                release_buffer(&self.workspace.buffers[depth][name])

    @property
    def is_timed_out(self):
        """Whether the last call reached its deadline. Its tree and bounds are still valid."""
        return self.workspace.is_timed_out

    cdef Node create_root(self, const int32_t[:, ::1] order, int depth, double deadline):
        if not 1 <= depth <= MAX_DEPTH:
            raise ValueError(f"depth must be from 1 to {MAX_DEPTH}; got {depth}.")
        self.workspace.deadline, self.workspace.is_timed_out = deadline, monotonic() >= deadline
        cdef const Problem* problem = &self.workspace.problem
        cdef bint has_limits = problem.min_leaf_rows > 1 or problem.min_leaf_weight > 0
        return Node(
            &order[0, 0], problem.rows, order.shape[1], self.weightless_row_count, has_limits, depth
        )

    def solve(self, order, int depth, double cutoff, double[::1] bounds, deadline):
        """Return a tree, its cost, and a lower bound on the least cost.

        The tree is the best one if that costs less than `cutoff`. At depth 2, an infinite
        entry of `bounds` excludes a feature from the root.
        """
        cdef Node node = self.create_root(order, depth, deadline)
        cdef int32_t[:, ::1] tree = np.full((get_split_count(depth), 2), -1, np.int32)
        cdef Search search = Search(
            cutoff, self.workspace.problem.tolerance, 0, 0, <Split*>&tree[0, 0]
        )
        with nogil:
            solve_node(&self.workspace, &node, &bounds[0], &search)
        return tree.base, search.cost, search.bound

    def bisect(self, order, int depth, int feature, low, high, double cost, deadline):
        """Evaluate a cut between two endpoints, for a `depth` of at least 3.

        An endpoint is a cut, the bounds of its left and right side, and their bounds by feature.
        Return None if there is no cut. Otherwise return its endpoint, a tree (valid if it improves
        on `cost`), the lower of the two costs, and a bound on the trees with that cut at the root.
        """
        cdef Node node = self.create_root(order, depth, deadline)
        cdef const Problem* problem = &self.workspace.problem
        cdef Endpoint middle, start = convert_endpoint(low), end = convert_endpoint(high)
        middle.cut = find_middle_cut(problem, &node, feature, start.cut, end.cut)
        if not middle.cut:
            return None
        cdef double[::1] data = np.empty(2 * problem.feature_count)
        cdef int32_t[:, ::1] tree = np.full((get_split_count(depth), 2), -1, np.int32)
        cdef Search search = Search(INFINITY, problem.tolerance, cost, cost, <Split*>&tree[0, 0])
        middle.data = &data[0]
        with nogil:
            evaluate_cut(&self.workspace, &node, feature, &start, &end, &middle, &search)
        endpoint = middle.cut, middle.bounds[0], middle.bounds[1], data.base
        return endpoint, tree.base, search.cost, search.bound


cdef Endpoint convert_endpoint(tuple fields):
    cdef Endpoint endpoint
    cdef double[::1] data
    endpoint.cut, endpoint.bounds[0], endpoint.bounds[1], data = fields
    endpoint.data = &data[0]
    return endpoint
