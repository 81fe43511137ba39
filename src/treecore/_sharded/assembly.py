"""Join the nodes on the client and the subtrees from the workers into one Tree."""

from typing import Any

import numpy as np

from treecore._common.arrays import Floats
from treecore._common.dispatch import load_kernel
from treecore._tree.tree import LEAF, NODE_ARRAYS, UNDEFINED, Tree

from .node_search import Node
from .tree_builder import TIE_TOLERANCE, TreeBuilder


def _list_preorder(root: Node) -> list[Node]:
    nodes, stack = [], [root]
    while stack:
        nodes.append(stack.pop())
        stack += reversed(nodes[-1].children)
    return nodes


def _lowers_error(node: Node, output_count: int) -> bool:
    """Whether some child is wrong to predict its parent's class."""
    values = np.array([n.value for n in (node, *node.children)]).reshape(3, output_count, -1)
    inherited = values[:, np.arange(output_count), values[0].argmax(axis=1)]
    return bool((values.max(axis=2) > inherited).any())


def _remove_unused_splits(builder: TreeBuilder) -> None:
    """Remove those that best-first growth did not reach, and subtrees that gain nothing."""
    growth = builder.growth
    selected = set(builder.select_best_first())
    for node in reversed(_list_preorder(builder.root)):
        if node.subtree is not None and node.subtree.node_count == 1:
            node.subtree = None
        if not (node.split and node.children):
            continue
        is_useful = node.split.gain > 0
        if growth.prune_by_error:
            is_useful = _lowers_error(node, builder.context.output_count)
        is_useful |= any(child.children or child.subtree for child in node.children)
        if not is_useful or (growth.max_leaf_nodes and node not in selected):
            node.children = ()


def _compute_threshold(node: Node, split_minima: Floats) -> float:
    assert node.split is not None
    split, (negated_left, right) = node.split, split_minima[node.split_index]
    if split.categories is not None:
        return np.nan
    if split.threshold is not None or split.high == np.inf:
        return split.high if split.threshold is None else split.threshold
    left = -negated_left if negated_left < np.inf else split.low
    right = right + 0.0 if right < np.inf else split.high
    return load_kernel("_split", "avx2").find_midpoint(left + 0.0, right)


def _describe_node(node: Node, starts: dict[Node, int], split_minima: Floats) -> dict[str, Any]:
    fields = {
        "value": node.value,
        "impurity": node.impurity,
        "n_node_samples": node.row_count,
        "weighted_n_node_samples": node.summary.weight,
    }
    if not (node.split and node.children):
        links = dict.fromkeys(("children_left", "children_right"), LEAF)
        return fields | links | dict.fromkeys(("feature", "threshold"), UNDEFINED)
    (left, right), side = node.children, node.split.missing_side
    is_left_heavier = left.summary.weight >= right.summary.weight * (1 - TIE_TOLERANCE)
    return fields | {
        "children_left": starts[left],
        "children_right": starts[right],
        "feature": node.split.feature,
        "threshold": _compute_threshold(node, split_minima),
        "has_missing_values": side >= 0,
        "missing_go_to_left": side if side >= 0 else is_left_heavier,
    }


def _describe_subtree(tree: Tree, start: int) -> dict[str, Any]:
    fields = {name: getattr(tree, name) for name in NODE_ARRAYS}
    for name in "children_left", "children_right":
        fields[name] = np.where(fields[name] == LEAF, LEAF, fields[name] + start)
    value = tree.value.reshape(tree.node_count, -1)
    return fields | {"value": value, "impurity": tree.in_own_units(tree.impurity)}


def assemble_tree(builder: TreeBuilder) -> Tree:
    """Return the tree of a finished builder, in the units of the shards."""
    _remove_unused_splits(builder)
    root = builder.root
    nodes = _list_preorder(root)
    *firsts, count = np.cumsum([0, *(n.subtree.node_count if n.subtree else 1 for n in nodes)])
    starts = dict(zip(nodes, firsts, strict=True))
    arrays: dict[str, Any] = {name: np.zeros(count, dtype) for name, dtype in NODE_ARRAYS.items()}
    arrays["value"] = np.empty((count, len(root.value)))
    category_counts, entries = np.zeros(count + 1, np.int64), [np.empty(0, np.int32)]
    for node, start in starts.items():
        span: Any = start
        if (tree := node.subtree) is not None:
            span, fields = slice(start, start + tree.node_count), _describe_subtree(tree, start)
            if len(tree.level_codes):
                category_counts[1:][span] = np.diff(tree.level_offsets)
                entries.append(2 * tree.level_codes + tree.level_goes_left)
        else:
            fields = _describe_node(node, starts, builder.split_minima)
            if node.children and node.split and node.split.categories is not None:
                category_counts[start + 1] = len(node.split.categories)
                entries.append(node.split.categories)
        for name, field in fields.items():
            arrays[name][span] = field
    arrays["value"] = arrays["value"].reshape(count, builder.context.output_count, -1)
    if len(categories := np.concatenate(entries)):
        arrays["level_offsets"], arrays["level_codes"] = category_counts.cumsum(), categories >> 1
        arrays["level_goes_left"] = (categories & 1).astype(np.uint8)
    is_unequal = bool(root.summary.min_weight < root.summary.max_weight)
    return Tree(builder.context.feature_count, **arrays, has_unequal_weights=is_unequal)
