"""Best-first branch and bound over the root's cuts. Results do not depend on the thread count."""

import heapq
import math
from collections.abc import Iterator
from itertools import chain, count
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from treecore._common.arrays import Ints

from .context import SearchContext, Solution
from .heuristics import generate_improvements
from .local_search import improve_tree
from .splits import decode_splits

if TYPE_CHECKING:
    from .solver import Endpoint

# Intervals that are bisected against one incumbent. It is fixed, and so limits the useful threads.
BATCH_SIZE = 16
# At depth 2, each task bins the rows again, which takes as long as a few root features.
FEATURES_PER_TASK = 8
MIN_VALUES_PER_TASK = 50_000_000
# Beyond this, endpoints share their bounds by feature, which prune less but stay valid.
MAX_STORED_BOUNDS = 2**24


class Interval(NamedTuple):
    """The cuts of one feature between two endpoints, and a lower bound on their cost."""

    bound: float
    sequence_number: int
    feature: int
    low: Endpoint
    high: Endpoint


def search_trees(
    context: SearchContext, initial: Solution, depth: int
) -> Iterator[tuple[Solution, float]]:
    """Yield the best solution so far and a lower bound, until they meet or the time is up."""
    order = context.features.order
    if depth <= 2:
        yield _search_shallow_trees(context, initial, depth)
        return
    best = start = context.select_better(initial, context.evaluate_tree(None, order))
    for best in chain([start], generate_improvements(context, start, depth)):
        if best.cost <= 2 * context.objective.alpha + context.objective.tolerance:
            break  # no split can cost less
        yield best, 0.0
    yield from _bisect_intervals(context, best, order, depth)


def _search_shallow_trees(
    context: SearchContext, best: Solution, depth: int
) -> tuple[Solution, float]:
    order, cutoff = context.features.order, best.cost
    value_count = order.size * len(order) if depth == 2 else 0
    task_count = max(1, min(len(order) // FEATURES_PER_TASK, value_count // MIN_VALUES_PER_TASK))

    def search_features(task: int) -> tuple[Solution, float]:
        if context.check_deadline():
            return Solution(None, math.inf), 0.0
        bounds = np.where(np.arange(len(order)) % task_count == task, 0, np.inf)
        return context.solve(order, depth, cutoff, feature_bounds=bounds)

    results = context.run_tasks(search_features, range(task_count))
    for solution, _ in results:
        best = context.select_better(best, solution)
    return best, min(bound for _, bound in results)


def _bisect_intervals(
    context: SearchContext, best: Solution, order: Ints, depth: int
) -> Iterator[tuple[Solution, float]]:
    alpha, tolerance = context.objective.alpha, context.objective.tolerance
    first, last = ((cut, alpha, alpha, np.zeros(2 * len(order))) for cut in (0, order.shape[1]))
    numbers, closed_bound = count(), math.inf
    heap = [Interval(2 * alpha, next(numbers), f, first, last) for f in range(len(order))]

    def push_interval(feature: int, low: Endpoint, high: Endpoint) -> None:
        if (bound := low[1] + high[2]) < best.cost - tolerance:
            heapq.heappush(heap, Interval(bound, next(numbers), feature, low, high))

    def bisect_interval(interval: Interval) -> tuple[Endpoint, Ints, float, float] | None:
        if context.check_deadline():
            return None
        _, _, feature, low, high = interval
        return context.call_solver(
            lambda solver: solver.bisect(
                order, depth, feature, low, high, best.cost, context.deadline
            )
        )

    while True:
        yield best, min(best.cost, closed_bound, heap[0].bound if heap else math.inf)
        batch: list[Interval] = []
        while heap and len(batch) < BATCH_SIZE and heap[0].bound < best.cost - tolerance:
            batch.append(heapq.heappop(heap))
        if not batch or context.is_timed_out:
            return
        previous = best
        for interval, result in zip(batch, context.run_tasks(bisect_interval, batch), strict=True):
            if result is None:
                if context.is_timed_out:
                    closed_bound = min(closed_bound, interval.bound)
                continue
            middle, pairs, cost, bound = result
            if cost < previous.cost:
                best = context.select_better(best, Solution(decode_splits(pairs), cost))
            closed_bound = min(closed_bound, bound)
            if 2 * len(order) * len(heap) > MAX_STORED_BOUNDS:
                middle = (*middle[:3], first[3])
            push_interval(interval.feature, interval.low, middle)
            push_interval(interval.feature, middle, interval.high)
        if best is not previous:
            best = context.select_better(best, improve_tree(context, best.tree, order, depth))
