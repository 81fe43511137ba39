"""Find good trees long before the exact search can."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from treecore._common.arrays import Ints

from .context import SearchContext, Solution, filter_order, join_subtrees
from .local_search import improve_tree
from .splits import Split

SAMPLE_ROW_COUNT = 8000  # used for tables at least four times as large

type Improvement = Callable[[SearchContext, Solution, Ints, int], Solution]


def generate_improvements(context: SearchContext, best: Solution, depth: int) -> Iterator[Solution]:
    """Yield trees that are no worse than `best`, the quickest to find first."""
    order = context.features.order
    if order.shape[1] >= 4 * SAMPLE_ROW_COUNT:
        tree = _search_sample(context, depth)
        best = context.select_better(best, improve_tree(context, tree, order, depth, exact_depth=1))
        yield best
    best = _improve_trees(context, best, [best.tree, None], order, depth)
    yield best
    if depth == 3:  # the exact search starts with trials like those below
        return
    for quantile in 0.5, 0.25, 0.75:
        previous, best = best, _restart_nodes(context, best, order, depth, quantile)
        yield best
        if quantile == 0.5 or best is not previous:
            best = _solve_subtrees(context, best, order, depth)
            yield best


def _search_sample(context: SearchContext, depth: int) -> Split | None:
    """Return a good tree for a sample of the rows. It may break the leaf limits."""
    objective, row_count = context.objective, context.features.order.shape[1]
    fraction = SAMPLE_ROW_COUNT / row_count
    scaled = replace(
        objective,
        alpha=objective.alpha * fraction,
        min_leaf_rows=math.ceil(objective.min_leaf_rows * fraction),
        min_leaf_weight=objective.min_leaf_weight * fraction,
    )
    sample = SearchContext(scaled, context.features, context.deadline, context.n_threads)
    is_drawn = np.random.RandomState(0).permutation(row_count) < SAMPLE_ROW_COUNT
    order = filter_order(context.features.order, is_drawn)
    best = improve_tree(sample, None, order, depth)
    return (_restart_nodes(sample, best, order, depth, 0.5) if depth <= 4 else best).tree


def _improve_trees(
    context: SearchContext, best: Solution, trees: Iterable[Split | None], order: Ints, depth: int
) -> Solution:
    def improve(tree: Split | None) -> Solution:
        return best if context.check_deadline() else improve_tree(context, tree, order, depth)

    for solution in context.run_tasks(improve, trees):
        best = context.select_better(best, solution)
    return best


def _restart_nodes(
    context: SearchContext, best: Solution, order: Ints, depth: int, quantile: float
) -> Solution:
    """At each node from the top, run the local search from a `quantile` of every feature."""
    rows = order[:, int(quantile * order.shape[1])]
    ranks = context.features.ranks[np.arange(len(order)), rows].tolist()
    starts = [Split(feature, rank, None, None) for feature, rank in enumerate(ranks)]
    best = _improve_trees(context, best, starts, order, depth)
    if depth == 3:
        return best
    restart = partial(_restart_nodes, quantile=quantile)
    return _improve_children(context, best, order, depth, restart)


def _solve_subtrees(context: SearchContext, best: Solution, order: Ints, depth: int) -> Solution:
    """Replace each subtree of depth 3 by the best one."""
    if depth > 3:
        return _improve_children(context, best, order, depth, _solve_subtrees)
    if context.check_deadline():
        return best
    return context.select_better(best, context.solve(order, depth, best.cost)[0])


def _improve_children(
    context: SearchContext, best: Solution, order: Ints, depth: int, improve: Improvement
) -> Solution:
    if best.tree is None or context.check_deadline():
        return best
    left, right = (
        improve(context, context.evaluate_tree(child, child_order), child_order, depth - 1)
        for child, child_order in context.list_children(best.tree, order)
    )
    combined = join_subtrees(best.tree, left, right)
    if context.select_better(best, combined) is best:
        return best
    return _improve_trees(context, combined, [combined.tree], order, depth)
