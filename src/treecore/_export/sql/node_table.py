"""Many trees as one table of threshold tests, which SQL can traverse without branching."""

import sys
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from treecore._common.arrays import Floats, Indices
from treecore._export.scalar_trees import get_codes_opposite_missing
from treecore._tree.tree import LEAF, Tree


class NodeTable(NamedTuple):
    """Node ``n`` leads to ``children[n, x[features[n]] > thresholds[n]]``.

    A missing value counts as minus infinity where `missing_left`, and as infinity elsewhere. The
    leaves come first, tree after tree in preorder, and each leads to itself. No path from one of
    the `roots` has more than `depth` tests.
    """

    features: Indices
    missing_left: Indices
    thresholds: Floats
    children: Indices
    roots: Indices
    leaf_count: int
    depth: int


def build_node_table(trees: Sequence[Tree]) -> NodeTable:
    """Merge `trees`, with each category split replaced by a binary search of the codes."""
    offsets = np.cumsum([0, *(tree.node_count for tree in trees)])
    feature, threshold, missing_left, right = (
        np.concatenate([getattr(tree, name) for tree in trees])
        for name in ("feature", "threshold", "missing_go_to_left", "children_right")
    )
    nodes, is_leaf = np.arange(len(right)), right == LEAF
    right = right + offsets[:-1].repeat(np.diff(offsets))
    children = np.where(is_leaf, nodes, [nodes + 1, right]).T
    searches = _CategorySearches(len(nodes))
    for tree, offset in zip(trees, offsets.tolist(), strict=False):
        for node in np.flatnonzero(np.isnan(tree.threshold)).tolist():
            index = offset + node
            sides = children[index].tolist()[:: 1 if missing_left[index] else -1]
            codes = get_codes_opposite_missing(tree, node)
            threshold[index], *children[index] = searches.add_split(feature[index], codes, sides)
            missing_left[index] = 1
    added = np.array(searches.tests).reshape(-1, 4)
    children = np.concatenate([children, added[:, 2:].astype(np.intp)])
    is_leaf = np.append(is_leaf, np.zeros(len(added), bool))
    order = np.argsort(~is_leaf, kind="stable")
    new_ids = order.argsort()
    children, roots = new_ids[children[order]], new_ids[offsets[:-1]]
    leaf_count = int(is_leaf.sum())
    return NodeTable(
        np.append(feature, added[:, 0].astype(np.intp))[order],
        np.append(missing_left, np.ones(len(added), np.intp))[order],
        np.append(threshold, added[:, 1])[order].clip(max=sys.float_info.max),
        children,
        roots,
        leaf_count,
        _compute_depth(children, roots, leaf_count),
    )


class _CategorySearches:
    """The tests that are added to a table, each as (feature, threshold, left, right)."""

    def __init__(self, first_id: int) -> None:
        self._first_id = first_id
        self.tests: list[tuple[float, ...]] = []

    def add_split(self, feature: int, codes: list[int], sides: list[int]) -> tuple[float, int, int]:
        """Return the first test of a search that leads `codes`, and no others, to ``sides[1]``."""
        # Runs of codes alternate between the sides.
        bounds = sorted({code - 0.5 for code in codes} ^ {code + 0.5 for code in codes})

        def create_test(start: int, stop: int) -> tuple[float, int, int]:
            middle = (start + stop) // 2
            return bounds[middle], add_node(start, middle), add_node(middle + 1, stop)

        def add_node(start: int, stop: int) -> int:
            if start == stop:
                return sides[start % 2]
            self.tests.append((feature, *create_test(start, stop)))
            return self._first_id + len(self.tests) - 1

        return create_test(0, len(bounds))


def _compute_depth(children: Indices, nodes: Indices, leaf_count: int) -> int:
    depth = 0
    while len(nodes := nodes[nodes >= leaf_count]):
        nodes, depth = np.unique(children[nodes]), depth + 1
    return depth
