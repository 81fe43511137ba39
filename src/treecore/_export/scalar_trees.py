"""A model as sums of trees with one number per leaf, which is what SQL and ONNX can evaluate."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treecore._common.arrays import Floats
from treecore._data import Column, parse_category_times
from treecore._data.matching import get_category_index
from treecore._model.model import Model
from treecore._tree.tree import LEAF, Tree


@dataclass(frozen=True)
class ScalarTree:
    """The part of `tree` that decides one number, in preorder and renumbered.

    Attributes
    ----------
    nodes : ndarray
        Each node's id in `tree`.
    right : ndarray
        Each node's right child, or `LEAF`. The left child is the next node.
    values : ndarray
        The number at each leaf.
    """

    tree: Tree
    nodes: NDArray[np.intp]
    right: NDArray[np.intp]
    values: NDArray[Any]


def build_scalar_tree(tree: Tree, values: NDArray[Any]) -> ScalarTree:
    """Give `tree` one value per node, and drop the splits whose leaves all agree."""
    is_leaf = tree.children_left == LEAF
    leaf_values = values[is_leaf]
    leaf_counts = np.cumsum(is_leaf)
    first, last = leaf_counts - is_leaf, leaf_counts[tree.subtree_ends - 1] - 1
    changes = np.append(0, np.cumsum(leaf_values[1:] != leaf_values[:-1]))
    is_constant = changes[first] == changes[last]
    nodes = tree.survivors(is_constant)
    right = np.where(is_constant[nodes], LEAF, np.searchsorted(nodes, tree.children_right[nodes]))
    return ScalarTree(tree, nodes, right, leaf_values[first[nodes]])


def build_output_trees(model: Model) -> list[list[ScalarTree]]:
    """For each flattened output, the terms that add up to it before `Model.divisor`.

    A class is absent from most subtrees, so its terms are much smaller than the trees. The values
    of a tree with linear leaves are node ids.
    """
    if model.summation is not None or model.has_linear_leaves:
        return [list(map(_build_term, trees)) for trees in group_trees_by_output(model)]
    sums: list[list[ScalarTree]] = [[] for _ in range(model.trees[0].value[0].size)]
    for index, tree in enumerate(model.trees):
        outputs: Floats = model.get_node_outputs(index).reshape(tree.node_count, -1)
        for terms, values in zip(sums, outputs.T, strict=True):
            if index == 0 or values.any():
                terms.append(build_scalar_tree(tree, values))
    return sums


def _build_term(tree: Tree) -> ScalarTree:
    values = tree.value.ravel() if tree.linear is None else np.arange(tree.node_count)
    return build_scalar_tree(tree, values)


def group_trees_by_output(model: Model) -> list[list[Tree]]:
    """For each raw output of a booster or a model tree, the scalar trees that add to it."""
    if model.summation is None:
        return [list(model.trees)]
    groups: list[list[Tree]] = [[] for _ in model.summation.base_score]
    for tree, output in zip(model.trees, model.summation.output_indices.tolist(), strict=True):
        groups[output].append(tree)
    return groups


def compute_samme_scale(model: Model) -> float:
    """The factor on the fractions of votes whose softmax gives AdaBoost's probabilities."""
    class_count = int(model.class_has_weight.sum())
    return class_count / max(1, class_count - 1) ** 2


def get_codes_opposite_missing(tree: Tree, node: int) -> list[int]:
    """The codes that a category split sends away from the missing values and unseen categories."""
    sides = tree.levels_at(node)
    assert sides is not None
    return sides[bool(tree.missing_go_to_left[node])].tolist()


def get_codes_by_number(column: Column) -> dict[float, int]:
    """Return the code of each number that matches a category of numbers or booleans.

    The result is empty for any other column, and if float64 cannot hold the levels exactly.
    """
    if column.source_type not in ("number", "boolean"):
        return {}
    levels_by_number = get_category_index(column).categories_by_number
    if not all(abs(number) < 2**53 for number in levels_by_number):
        return {}
    return {
        float(number): int(column.codes[levels[0]]) for number, levels in levels_by_number.items()
    }


def get_category_times(column: Column) -> list[float] | None:
    """Return the microseconds of each level of a category of times; None for any other column."""
    times = parse_category_times(column)
    if times and len(set(times)) < len(times):
        raise ValueError(
            f"The levels of {column.name!r} are times too close for an export to distinguish. "
            "Round them to microseconds and refit."
        )
    return times


def find_float32_features(model: Model) -> NDArray[np.bool_]:
    """Return, per feature, whether its thresholds are consistent with float32 values at fit.

    The midpoint of two float32 values of similar magnitude has many trailing zero bits, and that
    of two decimals such as 0.1 and 0.3 has few. A value that float32 holds is no evidence.
    """
    feature_count = len(model.schema.columns)
    votes = np.zeros(feature_count)
    for tree in model.trees:
        features, values = tree.feature, tree.threshold
        bits = np.ascontiguousarray(values).view(np.uint64)
        is_evidence = (features >= 0) & np.isfinite(values) & (bits % 2**29 != 0)
        signs = np.where(bits[is_evidence] % 2**16 == 0, 1, -1)
        votes += np.bincount(features[is_evidence], signs, feature_count)
    return votes >= 0
