"""Grow a tree of a user's leaves, best split first, under the kernel's stopping rules."""

import math
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from treecore._common.arrays import Floats, Indices, Ints
from treecore._growth.parameters import GrowthParameters
from treecore._pruning.cost_complexity import prune_tree
from treecore._tree.tree import LEAF, NODE_ARRAYS, UNDEFINED, Tree

from .leaf_models import CustomNodeTree, LeafFitter
from .search import TIE_TOLERANCE, CustomSplitter, SplitCandidate

MAX_TARGET_MAGNITUDE = 1e130  # a user's model sees y unscaled, and squares of its errors must fit


@dataclass(eq=False)
class _Node:
    rows: Indices
    depth: int
    weight: float
    model: Any
    cost: float
    value: Floats
    split: SplitCandidate | None = None  # the best one, whether or not it is taken
    gain: float = 0.0
    children: tuple[_Node, ...] = ()


def grow_custom_tree(
    fitter: LeafFitter,
    n_categories: Ints,
    growth: GrowthParameters,
    max_thresholds: int | None,
    seed: int,
) -> Tree:
    """Grow on the rows of positive weight, and remove the zero-gain subtrees."""
    X, y, weights = fitter.X, fitter.y, fitter.weights
    if (
        max_magnitude := np.abs(y).max()
    ) and not 1 / MAX_TARGET_MAGNITUDE <= max_magnitude <= MAX_TARGET_MAGNITUDE:
        raise ValueError(
            f"y reaches {max_magnitude:g}, too far from 1 for float64 to square. Rescale y."
        )
    total, rng = float(weights.sum()), np.random.default_rng(seed)
    splitter = CustomSplitter(
        X,
        n_categories,
        y if fitter.labels is None else y == np.bincount(y, weights).argmax(),
        weights,
        lambda rows: fitter.cost(fitter.fit(rows), rows),
        growth.min_samples_leaf,
        growth.min_weight_fraction_leaf * total,
        max_thresholds,
        growth.category_penalty,
    )
    min_gain = growth.min_impurity_decrease * total * (1 - TIE_TOLERANCE)

    def make_node(rows: Indices, depth: int, may_split: bool) -> _Node:
        model = fitter.fit(rows)
        cost, (value, is_pure) = (
            fitter.cost(model, rows),
            fitter.compute_value_and_purity(model, rows),
        )
        if cost == math.inf:
            raise ValueError("leaf_cost is infinite on all the rows, so no split can lower it.")
        node = _Node(rows, depth, float(weights[rows].sum()), model, cost, value)
        is_within_limits = len(rows) >= growth.min_samples_split and depth != growth.max_depth
        if may_split and is_within_limits and cost != 0 and not is_pure:
            order = rng.permutation(X.shape[1]) if growth.max_features else np.arange(X.shape[1])
            best = splitter.find_best_split(rows, cost, order.tolist(), growth.max_features)
            if best is not None and best[1] >= (min_gain or -TIE_TOLERANCE * abs(cost)):
                node.split, node.gain = best[0], max(best[1], 0.0)
        return node

    root = make_node(np.flatnonzero(weights), 0, True)
    pending_nodes = [root] if root.split else []  # from left to right
    remaining_split_count = (growth.max_leaf_nodes or math.inf) - 1
    while pending_nodes and remaining_split_count:
        max_gain = max(node.gain for node in pending_nodes) * (1 - TIE_TOLERANCE)
        i, node = next((i, node) for i, node in enumerate(pending_nodes) if node.gain >= max_gain)
        assert node.split is not None
        left = node.split.goes_left(X[node.rows, node.split.feature])
        remaining_split_count -= 1
        node.children = tuple(
            make_node(node.rows[side], node.depth + 1, remaining_split_count > 0)
            for side in (left, ~left)
        )
        pending_nodes[i : i + 1] = [child for child in node.children if child.split]
    return prune_tree(_flatten_nodes(root, fitter), 0.0)


def _flatten_nodes(root: _Node, fitter: LeafFitter) -> CustomNodeTree:
    nodes, stack = [], [root]
    while stack:
        nodes.append(stack.pop())
        stack += nodes[-1].children[::-1]
    ids = {node: i for i, node in enumerate(nodes)}
    records = [
        (*_get_split_fields(node, ids), node.cost / node.weight, len(node.rows), node.weight)
        for node in nodes
    ]
    columns = zip(NODE_ARRAYS.items(), zip(*records, strict=True), strict=True)
    arrays: dict[str, Any] = {name: np.array(column, dtype) for (name, dtype), column in columns}
    codes, sides = zip(*(_get_category_sides(node, fitter.X) for node in nodes), strict=True)
    if any(map(len, codes)):
        arrays["level_offsets"] = np.array([0, *accumulate(map(len, codes))], np.int64)
        arrays["level_codes"] = np.concatenate(codes).astype(np.int32)
        arrays["level_goes_left"] = np.concatenate(sides).astype(np.uint8)
    return CustomNodeTree(
        fitter.X.shape[1],
        value=np.array([[node.value] for node in nodes]),
        models=tuple(node.model for node in nodes),
        labels=fitter.labels,
        has_unequal_weights=bool(np.ptp(fitter.weights[root.rows])),
        **arrays,
    )


def _get_split_fields(
    node: _Node, ids: dict[_Node, int]
) -> tuple[int, int, int, float, bool, bool]:
    """The first six of `NODE_ARRAYS`."""
    if node.split is None or not node.children:
        return LEAF, LEAF, UNDEFINED, UNDEFINED, False, False
    left, right = node.children
    feature, threshold, missing_left, _ = node.split
    if missing_left is None:
        missing_left = left.weight >= right.weight * (1 - TIE_TOLERANCE)
    return (
        ids[left],
        ids[right],
        feature,
        threshold,
        missing_left,
        node.split.missing_left is not None,
    )


def _get_category_sides(node: _Node, X: Floats) -> tuple[Any, Any]:
    """Return the categories in the rows of a category split, and whether each goes left."""
    if node.split is None or node.split.left_categories is None or not node.children:
        return (), ()
    observed = np.unique(X[node.rows, node.split.feature])
    observed = observed[~np.isnan(observed)]
    return observed, node.split.goes_left(observed)
