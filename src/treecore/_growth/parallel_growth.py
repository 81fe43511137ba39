"""Divide the nodes of one tree between threads, each of which has a worker."""

import heapq
import itertools
import threading
from collections.abc import Iterator

from treecore._common.threads import run_task_queue

from .grower import Grower, SubtreeTask, Worker


def grow_subtrees(
    grower: Grower, root: SubtreeTask, workers: list[Worker], min_task_row_count: int
) -> None:
    """Grow a tree depth first. Any thread may take a subtree of `min_task_row_count` rows."""
    idle = list(workers)

    def grow_subtree(task: SubtreeTask) -> Iterator[SubtreeTask]:
        worker = idle.pop()
        yield from grower.grow_subtree(worker, task, min_task_row_count)
        idle.append(worker)

    run_task_queue(grow_subtree, [root], len(workers))


def try_nodes_ahead(
    grower: Grower, root: SubtreeTask, workers: list[Worker], leaf_count: int, min_row_count: float
) -> None:
    """Search the nodes that best-first growth is likely to need, so that it finds them done.

    The order here depends on timing, but a node's split does not, and so neither does the tree.
    """
    idle, lock, order = list(workers), threading.Lock(), itertools.count()
    waiting = [(0.0, next(order), root)]
    remaining = iter(range(2 * leaf_count - 2))

    def try_best_node(_: int) -> list[int]:
        with lock:
            worker, task = idle.pop(), heapq.heappop(waiting)[2]
        gain, children = (0.0, []) if is_skipped(task) else grower.try_ahead(worker, task)
        with lock:
            idle.append(worker)
            for child in children:
                heapq.heappush(waiting, (-gain, next(order), child))
        return [0] * len(children)

    def is_skipped(task: SubtreeTask) -> bool:
        return next(remaining, None) is None or task.row_count < min_row_count

    run_task_queue(try_best_node, [0], len(workers))
