"""The conditions that the rows of each node satisfy, found in one traversal of a tree."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from treecore._common.arrays import Floats, Ints
    from treecore._tree.tree import Tree

NO_BOUND = -1


@dataclass(slots=True)
class Condition:
    """The values of one feature that reach a node."""

    feature: int
    accepts_missing: bool
    mentions_missing: bool  # reads "... or missing", because such training rows reached the node
    lower_node: int = NO_BOUND  # the split whose threshold is the exclusive lower bound
    upper_node: int = NO_BOUND
    categories: frozenset[int] | None = None  # the members of `candidates` that are accepted
    candidates: frozenset[int] = frozenset()
    is_missing_only: bool = False


class NodeConditions:
    """The conditions of every node of `tree`, whose features have `category_counts` categories.

    Attributes
    ----------
    splits : list of int
        The nodes that have children, in preorder.
    merged : list of Condition
        For each node, what all its ancestors require of its parent's feature.
    """

    def __init__(self, tree: Tree, category_counts: Ints) -> None:
        self._tree = tree
        self._get_all_categories = cache(lambda j: frozenset(range(category_counts[j])))
        self._subset_edges: dict[int, Condition] = {}
        splits = np.flatnonzero(tree.children_right >= 0)
        self.splits: list[int] = splits.tolist()
        self.merged = merged = [Condition(0, True, False)] * tree.node_count
        ends = tree.subtree_ends.tolist()
        # For each feature, the root and the children of its splits whose subtrees are unfinished.
        stacks: defaultdict[int, list[int]] = defaultdict(lambda: [0])
        self._inherited: list[Condition] = []
        columns = (
            tree.children_right.take(splits).tolist(),
            tree.feature.take(splits).tolist(),
            np.isfinite(tree.threshold.take(splits)).tolist(),
            tree.missing_go_to_left.take(splits).astype(bool).tolist(),
            tree.has_missing_values.take(splits).astype(bool).tolist(),
        )
        for node, right, feature, is_finite, missing_left, has_missing in zip(
            self.splits, *columns, strict=True
        ):
            stack = stacks[feature]
            while ends[stack[-1]] <= node:
                stack.pop()
            inherited = merged[stack[-1]]
            self._inherited.append(inherited)
            stack += right, node + 1
            to_left = inherited.accepts_missing and missing_left
            to_right = inherited.accepts_missing and not missing_left
            merged[node + 1] = Condition(
                feature, to_left, to_left and has_missing, inherited.lower_node, node
            )
            merged[right] = Condition(
                feature, to_right, to_right and has_missing, node, inherited.upper_node
            )
            if not is_finite:
                self._set_subset_conditions(node, right, inherited)

    def _set_subset_conditions(self, node: int, right: int, inherited: Condition) -> None:
        """Replace the children's conditions at a split by category, or by missingness alone."""
        feature, sides = self.merged[right].feature, self._tree.levels_at(node)
        if sides is None:
            present = self._subset_edges[node + 1] = Condition(feature, False, False)
            self.merged[node + 1] = replace(
                inherited, feature=feature, accepts_missing=False, mentions_missing=False
            )
            self.merged[right] = replace(present, accepts_missing=True, is_missing_only=True)
            self._subset_edges[right] = self.merged[right]
            return
        all_categories = self._get_all_categories(feature)
        candidates = all_categories if inherited.categories is None else inherited.categories
        missing_child = node + 1 if self._tree.missing_go_to_left[node] else right
        for child, own, other in ((node + 1, *sides), (right, *sides[::-1])):
            # Categories that the node never saw follow the missing values.
            categories = (
                candidates.difference(other.tolist())
                if child == missing_child
                else frozenset(own.tolist())
            )
            accepts_missing = self.merged[child].accepts_missing
            mentions_missing = self.merged[child].mentions_missing and bool(categories)
            common = feature, accepts_missing, mentions_missing, NO_BOUND, NO_BOUND, categories
            self.merged[child] = Condition(*common, all_categories, not categories)
            self._subset_edges[child] = Condition(*common, candidates, not categories)

    def get_edge_condition(self, parent: int, child: int) -> Condition:
        """What the split at `parent` alone requires of the rows of `child`."""
        if child in self._subset_edges:
            return self._subset_edges[child]
        merged = self.merged[child]
        lower, upper = (NO_BOUND, parent) if child == parent + 1 else (parent, NO_BOUND)
        return Condition(
            merged.feature, merged.accepts_missing, merged.mentions_missing, lower, upper
        )

    def compute_threshold_gaps(self) -> Floats:
        """For each node, the distance to the nearest threshold that bounds the same interval."""
        # The appended entry is the one that NO_BOUND indexes.
        thresholds = np.append(self._tree.threshold, math.nan)
        gaps, splits = np.full(len(thresholds), math.inf), np.array(self.splits, np.intp)
        for nodes in (
            [condition.lower_node for condition in self._inherited],
            [condition.upper_node for condition in self._inherited],
        ):
            bounds = np.array(nodes, np.intp)
            with np.errstate(over="ignore"):
                distances = np.abs(thresholds[splits] - thresholds[bounds])
            distances[np.isnan(distances)] = math.inf
            np.minimum.at(gaps, splits, distances)
            np.minimum.at(gaps, bounds, distances)
        return gaps[:-1]
