"""Find the subtrees of a model tree whose gain is statistically insignificant."""

from libc.math cimport log
from libc.stdint cimport int32_t, uint8_t

import numpy as np


def find_insignificant_splits(
    const int32_t[::1] children_right,
    const double[::1] costs,
    const double[::1] n_rows,
    const double[::1] penalties,
    double terms_per_leaf,
):
    """Mark, bottom-up, each node whose subtree's gain is at most the `penalties` of its splits.

    The gain is log(root cost / summed leaf cost) times the residual degrees of freedom (dof).
    On Gaussian noise that is about 1 for each term added.
    """
    leaf_flags = np.zeros(len(costs), bool)
    cdef uint8_t[::1] as_leaf = leaf_flags.view(np.uint8)
    cdef double[::1] cost = np.array(costs), residual_dof = np.empty(len(costs))
    cdef double[::1] penalty_sum = np.zeros(len(costs))
    cdef double subtree_cost, subtree_dof, total_penalty
    cdef Py_ssize_t node, right
    with nogil:
        for node in range(costs.shape[0] - 1, -1, -1):
            right = children_right[node]
            residual_dof[node] = max(n_rows[node] - terms_per_leaf, 0.0)
            if right < 0:
                continue
            subtree_cost = cost[node + 1] + cost[right]
            subtree_dof = residual_dof[node + 1] + residual_dof[right]
            total_penalty = penalties[node] + penalty_sum[node + 1] + penalty_sum[right]
            if subtree_dof > 0 and subtree_dof * log(costs[node] / subtree_cost) > total_penalty:
                cost[node], residual_dof[node] = subtree_cost, subtree_dof
                penalty_sum[node] = total_penalty
            else:
                as_leaf[node] = True
    return leaf_flags
