"""Improve a tree node by node. At the deadline, the work so far is kept."""

import numpy as np

from treecore._common.arrays import Ints

from .context import SearchContext, Solution, join_subtrees
from .splits import Split, find_leaves

MAX_SWEEPS = 10


def improve_tree(
    context: SearchContext, tree: Split | None, order: Ints, depth: int, exact_depth: int = 2
) -> Solution:
    """Alternate between the best subtrees of `exact_depth` and the best splits above them."""
    best = _sweep_nodes(context, tree, order, depth, exact_depth, moves_splits=False)
    for _ in range(MAX_SWEEPS):
        if context.is_timed_out:
            break
        candidate = _sweep_nodes(context, best.tree, order, depth, exact_depth, moves_splits=True)
        if context.select_better(best, candidate) is best:
            break
        best = candidate
    return best


def _sweep_nodes(
    context: SearchContext,
    tree: Split | None,
    order: Ints,
    depth: int,
    exact_depth: int,
    moves_splits: bool,
) -> Solution:
    """Visit the nodes from the top.

    A leaf, or a split that breaks the leaf limits, gets the root of the best tree of `exact_depth`.
    If that is 2, this is a lookahead of one level.
    """
    if context.check_deadline():
        return context.evaluate_tree(tree, order)
    if depth <= exact_depth or tree is None or not context.allows_split(tree, order):
        solution = context.solve_cached(order, min(depth, exact_depth))
        if context.is_timed_out:
            return context.select_better(solution, context.evaluate_tree(tree, order))
        if depth <= exact_depth or solution.tree is None:
            return solution
        tree = solution.tree
    elif moves_splits:
        tree = _move_split(context, tree, order)
    left, right = (
        _sweep_nodes(context, child, child_order, depth - 1, exact_depth, moves_splits)
        for child, child_order in context.list_children(tree, order)
    )
    return join_subtrees(tree, left, right)


def _move_split(context: SearchContext, tree: Split, order: Ints) -> Split:
    """Return `tree` with the best root split for the present predictions of its subtrees."""
    features, objective = context.features, context.objective
    rows = order[0].astype(np.intp)
    is_left = tree.mark_left_rows(features, rows)
    left_losses, right_losses = (
        objective.compute_losses(rows, find_leaves(child, features, rows), is_fitted)
        for child, is_fitted in ((tree.left, is_left), (tree.right, ~is_left))
    )
    # Integers of this size sum exactly, so equal costs tie.
    changes, limit = np.zeros(len(objective.rows), np.int64), 2**62 / len(rows)
    changes[rows] = (left_losses - right_losses).clip(-limit, limit)
    best, min_change = tree, changes[rows[is_left]].sum() - objective.tolerance
    margin = objective.min_leaf_rows
    for feature, sorted_rows in enumerate(order):
        if context.check_deadline():
            break
        ranks, sums = features.ranks[feature].take(sorted_rows), changes.take(sorted_rows).cumsum()
        allowed = ranks[margin - 1 : len(rows) - margin] != ranks[margin : len(rows) - margin + 1]
        if not len(last_rows := np.flatnonzero(allowed) + (margin - 1)):
            continue
        left_changes = sums[last_rows]
        for children, totals in (
            ((tree.left, tree.right), left_changes),
            ((tree.right, tree.left), sums[-1] - left_changes),
        ):
            if totals[index := totals.argmin()] < min_change:
                best = Split(feature, int(ranks[last_rows[index]]), *children)
                min_change = totals[index]
    return best if context.allows_split(best, order) else tree
