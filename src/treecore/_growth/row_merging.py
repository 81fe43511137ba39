"""Grow a tree on one weighted row for each set of rows with equal features and class.

No split separates such rows, so the splits are the same. Class weights are exact sums. A merged
regression target is a rounded mean, which may change the last digit of a value, so only the trees
of an ensemble are grown that way.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from treecore._common.arrays import Floats, Indices, Ints
from treecore._criteria.registry import CRITERIA
from treecore._tree.tree import Tree

from .grower import MAX_UNCORRECTED_CATEGORIES
from .parameters import GrowthParameters
from .quantization import QuantizedMatrix, quantize
from .row_groups import count_code_combinations, group_equal_rows, sum_groups
from .targets import Targets

MIN_ROW_COUNT = 2000
MIN_ROWS_PER_GROUP = 3

type GrowTree = Callable[[QuantizedMatrix, Targets, GrowthParameters, Floats], Tree]


@dataclass(frozen=True)
class MergedRows:
    """Each row's group, each group's first row, and the matrix of those first rows."""

    groups: Ints
    first_rows: Indices
    matrix: QuantizedMatrix


def grow_merged_tree(
    matrix: QuantizedMatrix,
    targets: Targets,
    parameters: GrowthParameters,
    weights: Floats | None,
    grow: GrowTree,
) -> Tree | None:
    """Return the tree, or None where merging is slower or would give another one."""
    min_rows = parameters.min_samples_leaf
    if (
        len(targets.y) < MIN_ROW_COUNT
        or parameters.max_depth == 1
        or not isinstance(matrix.X, np.ndarray)
        or not CRITERIA[parameters.criterion].supports_merged_rows
        or parameters.min_samples_split > 2 * min_rows
        or (min_rows > 1 and weights is not None)  # a weight cannot stand for the row count
    ):
        return None
    if targets not in matrix.merged_rows:
        matrix.merged_rows[targets] = _merge_rows(matrix, targets)
    if (merged := matrix.merged_rows[targets]) is None:
        return None
    first_y = targets.y[merged.first_rows]
    y, pivots = (None, None) if targets.n_classes else (targets.y.ravel(), first_y.ravel())
    if (sums := sum_groups(merged.groups, weights, y, pivots, len(first_y))) is None:
        return None
    row_counts, group_weights, residuals, squares = np.ascontiguousarray(sums)
    if pivots is not None:
        divisors = group_weights.clip(1)
        # In this form, integer targets with equal means give equal floats.
        first_y = np.where(residuals, (pivots * divisors + residuals) / divisors, pivots)[:, None]
        squares = (squares - residuals * residuals / divisors).clip(0)
    fraction = max(parameters.min_weight_fraction_leaf, (min_rows > 1) * min_rows / len(targets.y))
    limits = replace(
        parameters, min_samples_leaf=1, min_samples_split=2, min_weight_fraction_leaf=fraction
    )
    tree = grow(merged.matrix, Targets(first_y, targets.n_classes), limits, group_weights)

    leaves = tree.apply(merged.matrix.X)
    subtrees = np.column_stack([np.arange(tree.node_count), tree.subtree_ends]).ravel()

    def sum_by_node(values: Floats) -> Floats:
        return np.add.reduceat(np.bincount(leaves, values, tree.node_count + 1), subtrees)[::2]

    return replace(
        tree,
        n_node_samples=sum_by_node(row_counts).astype(np.int32),
        impurity=tree.impurity + sum_by_node(squares) / tree.weighted_n_node_samples,
        has_unequal_weights=weights is not None
        and bool(weights.max() * row_counts.sum() != group_weights.sum()),
    )


def _merge_rows(matrix: QuantizedMatrix, targets: Targets) -> MergedRows | None:
    row_count, output_count = targets.y.shape
    # One tree does not repay hashing rows that are unlikely to repeat.
    limit = 2.0**63 if matrix.many_trees else 2 * row_count
    if (
        output_count > 1
        or count_code_combinations(matrix) * max(targets.max_classes, 1) >= limit
        or matrix.n_categories.max() > MAX_UNCORRECTED_CATEGORIES  # the correction counts rows
        or not (targets.n_classes or (matrix.many_trees and _has_precise_means(targets)))
    ):
        return None
    labels = targets.y.ravel() if targets.n_classes else None
    if (found := group_equal_rows(matrix, labels, row_count // MIN_ROWS_PER_GROUP)) is None:
        return None
    return MergedRows(*found, quantize(matrix.X[found[1]], matrix.n_categories, many_trees=True))


def _has_precise_means(targets: Targets) -> bool:
    """Whether rounding a mean loses nothing beside the differences between targets."""
    size = max(-targets.minimum, targets.maximum)
    sample = np.unique(targets.y[:: len(targets.y) // 1000])
    low, high = np.percentile(sample, [25, 75])
    return not targets.exponent and bool(size <= 1e4 * (high - low))
