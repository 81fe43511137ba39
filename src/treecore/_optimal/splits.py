"""The search's form of a tree."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treecore._common.arrays import Indices, Ints
from treecore._tree.tree import LEAF, Tree

from .features import Features, is_cut


class Split(NamedTuple):
    """Rows of at most this `rank` go left. A leaf is None."""

    feature: int
    rank: int
    left: Split | None
    right: Split | None

    def mark_left_rows(self, features: Features, rows: NDArray[Any]) -> NDArray[np.bool_]:
        return features.ranks[self.feature].take(rows) <= self.rank


def decode_splits(pairs: Ints) -> Split | None:
    """Convert a tree that the kernel returned."""
    if not len(pairs) or pairs[0, 0] < 0:
        return None
    (feature, rank), middle = pairs[0].tolist(), 1 + len(pairs) // 2
    return Split(feature, rank, decode_splits(pairs[1:middle]), decode_splits(pairs[middle:]))


def count_leaves(split: Split | None) -> int:
    return 1 if split is None else count_leaves(split.left) + count_leaves(split.right)


def find_leaves(split: Split | None, features: Features, rows: Indices) -> Indices:
    """Return the index of each row's leaf, counted from the left."""
    if split is None:
        return np.zeros(len(rows), np.intp)
    is_left, leaves = split.mark_left_rows(features, rows), np.empty(len(rows), np.intp)
    leaves[is_left] = find_leaves(split.left, features, rows[is_left])
    leaves[~is_left] = find_leaves(split.right, features, rows[~is_left]) + count_leaves(split.left)
    return leaves


def extract_splits(tree: Tree, features: Features, X: NDArray[Any]) -> Split | None:
    """Return splits that divide the rows of `X` as `tree` does."""
    leaves = tree.apply(X)

    def extract_subtree(node: int, rows: Indices) -> Split | None:
        if (right := int(tree.children_right[node])) == LEAF:
            return None
        is_left = leaves[rows] < right
        feature, is_first, first, second = next(
            (feature, *arrangement)
            for feature in np.flatnonzero(features.columns == tree.feature[node]).tolist()
            for arrangement in ((is_left, node + 1, right), (~is_left, right, node + 1))
            if is_cut(features.ranks[feature, rows], arrangement[0])
        )
        return Split(
            feature,
            int(features.ranks[feature, rows[is_first]].max()),
            extract_subtree(first, rows[is_first]),
            extract_subtree(second, rows[~is_first]),
        )

    return extract_subtree(0, np.arange(len(X)))
