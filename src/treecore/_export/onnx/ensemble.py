"""Scalar trees as one double-precision ``TreeEnsemble`` operator."""

from typing import Any

import numpy as np

from treecore._export.scalar_trees import ScalarTree, get_codes_opposite_missing
from treecore._tree.tree import LEAF

from .columns import Matrix
from .graph import ML, Graph

BRANCH_LEQ, BRANCH_MEMBER = 0, 6


def add_tree_ensemble(graph: Graph, matrix: Matrix, sums: list[list[ScalarTree]]) -> str:
    """A node whose column k is the total of ``sums[k]``. The terms are removed from `sums`."""
    tables, roots, n_leaves, n_splits = [], [], 0, 0
    for target, terms in enumerate(sums):
        for term in terms:
            table = _build_attributes(_ensure_root_split(term), target, n_splits, n_leaves)
            tables.append(table)
            roots.append(n_splits)
            n_splits += len(table["nodes_modes"])
            n_leaves += len(table["leaf_weights"])
        terms.clear()
    joined = {name: np.concatenate([table.pop(name) for table in tables]) for name in [*tables[0]]}
    attributes: dict[str, Any] = {name: array for name, array in joined.items() if len(array)}
    attributes["nodes_featureids"] = matrix.indices[attributes["nodes_featureids"]]
    return graph.add(
        "TreeEnsemble", matrix.value, domain=ML, n_targets=len(sums), tree_roots=roots, **attributes
    )


def _ensure_root_split(term: ScalarTree) -> ScalarTree:
    """A root must be a split, so a single leaf becomes one with two equal leaves."""
    if len(term.nodes) > 1:
        return term
    return ScalarTree(
        term.tree, term.nodes.repeat(3), np.array([2, LEAF, LEAF]), term.values.repeat(3)
    )


def _build_attributes(
    term: ScalarTree, target: int, first_split: int, first_leaf: int
) -> dict[str, Any]:
    tree, is_leaf = term.tree, term.right == LEAF
    splits = np.flatnonzero(~is_leaf)
    nodes = term.nodes[splits]
    thresholds, missing_left = tree.threshold[nodes], tree.missing_go_to_left[nodes] != 0
    is_categorical = np.isnan(thresholds) & (tree.feature[nodes] >= 0)
    # At a category split "true" is for the listed categories; others follow missing values.
    left, right = splits + 1, term.right[splits]
    swapped = is_categorical & missing_left
    true, false = np.where(swapped, right, left), np.where(swapped, left, right)
    leaf_counts = np.cumsum(is_leaf)
    ids = np.where(
        is_leaf,
        first_leaf + leaf_counts - 1,
        first_split + np.arange(len(is_leaf)) - leaf_counts,
    )
    members = [
        member
        for node in nodes[is_categorical].tolist()
        for member in (*get_codes_opposite_missing(tree, node), np.nan)
    ]
    lists = {
        "nodes_featureids": tree.feature[nodes].clip(0),
        "nodes_missing_value_tracks_true": missing_left & ~is_categorical,
        "nodes_truenodeids": ids[true],
        "nodes_trueleafs": is_leaf[true],
        "nodes_falsenodeids": ids[false],
        "nodes_falseleafs": is_leaf[false],
        "leaf_targetids": np.full(leaf_counts[-1], target),
    }
    # The narrow types only save memory: ONNX stores each list as int64.
    return {
        name: array.astype(np.int8 if array.dtype == bool else np.int32)
        for name, array in lists.items()
    } | {
        "nodes_modes": np.where(is_categorical, BRANCH_MEMBER, BRANCH_LEQ).astype(np.uint8),
        "nodes_splits": np.where(np.isnan(thresholds), 0.0, thresholds),
        "membership_values": np.array(members, np.float64),
        "leaf_weights": term.values[is_leaf],
    }
