"""The equations of the leaves of several scalar trees, as arrays with one row for each leaf."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from treecore._common.arrays import Floats, Indices
from treecore._tree.tree import LEAF, Tree


class LeafEquations(NamedTuple):
    """The fields of `LinearLeaves`, with a column for each non-zero term instead of each input.

    Equations with fewer terms than the longest, and constant leaves, are padded with zeros.
    """

    value: Floats
    output_range: Floats
    features: Indices
    coef: Floats
    center: Floats
    low: Floats
    high: Floats


def pack_leaf_equations(trees: Sequence[Tree]) -> LeafEquations:
    """Return the equations of the leaves of `trees`, tree after tree in preorder."""
    leaf_masks = [tree.children_left == LEAF for tree in trees]
    pairs = list(zip(trees, leaf_masks, strict=True))
    value = np.concatenate([tree.value[is_leaf, 0, 0] for tree, is_leaf in pairs])
    term_counts = [
        np.count_nonzero(tree.linear.coef[is_leaf], axis=1).max()
        for tree, is_leaf in pairs
        if tree.linear is not None
    ]
    shape = len(value), max(term_counts, default=0)
    output_range = np.tile([-np.inf, np.inf], (len(value), 1))
    features, arrays, start = np.zeros(shape, np.intp), np.zeros((4, *shape)), 0
    for tree, is_leaf in pairs:
        if (linear := tree.linear) is not None:
            output_range[start : start + tree.n_leaves] = linear.output_range[is_leaf]
            is_term = linear.coef[is_leaf] != 0
            leaves, inputs = is_term.nonzero()
            terms = start + leaves, is_term.cumsum(axis=1)[is_term] - 1
            features[terms] = linear.features[inputs]
            for packed, array in zip(arrays, linear.node_arrays, strict=False):
                packed[terms] = array[is_leaf][is_term]
        start += tree.n_leaves
    return LeafEquations(value, output_range, features, *arrays)
