"""Each column's fraction of the impurity decrease."""

from libc.stdint cimport int32_t

from treecore._common.qr cimport normalize_sum

import numpy as np


def compute_importances(trees, const double[::1] vote_weights):
    """The mean fractions of validated trees, weighted by `vote_weights` unless that is None."""
    cdef Py_ssize_t t, j, n = trees[0].n_features
    fractions = np.zeros(n)
    cdef double[::1] total = fractions, gains
    if len(trees) == 1:
        _add_gains(trees[0], trees[0].costs, &total[0])
        if trees[0].linear is not None:
            _add_equation_gains(trees[0], total)
    else:
        gains = np.zeros(n)
        for t in range(len(trees)):
            _add_gains(trees[t], trees[t].costs, &gains[0])
            normalize_sum(&gains[0], n)
            for j in range(n):
                total[j] += gains[j] * (1 if vote_weights is None else vote_weights[t])
                gains[j] = 0
    normalize_sum(&total[0], n)
    return fractions


cdef int _add_gains(tree, const double[::1] cost, double* gains) except -1:
    cdef const int32_t[::1] right = tree.children_right, feature = tree.feature
    cdef int32_t[256] splits
    cdef Py_ssize_t i, node = 0, n_splits, stop
    while node < right.shape[0]:
        # Listed first, since a branch on which nodes are splits cannot be predicted.
        n_splits, stop = 0, min(node + 256, right.shape[0])
        for i in range(node, stop):
            splits[n_splits] = i
            n_splits += right[i] >= 0
        for i in range(n_splits):
            node = splits[i]
            gains[feature[node]] += max(cost[node] - cost[node + 1] - cost[right[node]], 0.0)
        node = stop
    return 0


cdef int _add_equation_gains(tree, double[::1] gains) except -1:
    """Complete the importances of a model tree, given the gains of its splits in `gains`.

    The variance that the tree explains has two decompositions: the root's equation and then the
    splits' decrease in residual error; or the splits' decrease in variance and then the leaves'
    equations. Each gives all of an interaction to its second part, so both are added. This is
    the Shapley value of the two parts, doubled.
    """
    explained, features = tree.linear.explained_variance, tree.linear.features
    weight_fractions = tree.weighted_n_node_samples / tree.weighted_n_node_samples[0]
    _add_gains(tree, tree.costs + explained.sum(axis=1) * weight_fractions, &gains[0])
    leaves = np.flatnonzero(tree.children_right < 0)
    cdef const double[::1] root_gains = explained[0], leaf_gains = (
        explained.take(leaves, axis=0) * weight_fractions.take(leaves)[:, None]
    ).sum(axis=0)
    cdef Py_ssize_t j, feature
    for j, feature in enumerate(features.tolist()):
        if gains[feature] or leaf_gains[j]:  # otherwise no prediction depends on the column
            gains[feature] += root_gains[j] + leaf_gains[j]
    return 0
