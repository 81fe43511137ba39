"""Map, reduce and shuffle over partitions that stay on the workers.

Every task is a pure function of its inputs, so Dask may spill, move or recompute any of them.
"""

import copy
import math
import operator
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import batched
from typing import Any

from dask.task_spec import Task, TaskRef
from distributed import LocalCluster, wait
from distributed.protocol.pickle import dumps, loads

MAX_TASK_BYTES = 2**31  # of the partitions that one task reads
TASKS_PER_MEMORY_LIMIT = 16  # for each thread
MERGE_FAN_IN = 8
MIN_IMBALANCE = 0.05
BALANCE_INTERVAL = 10  # seconds


class _PickledFunction:
    """A function of a list, for many tasks. It is pickled once, and Dask need not hash it."""

    def __init__(self, function: Callable[[list[Any]], Any]) -> None:
        self.pickled, self.token = dumps(function), uuid.uuid4().hex

    def __dask_tokenize__(self) -> str:
        return self.token

    def __call__(self, *items: Any) -> Any:
        return loads(self.pickled)(list(items))


def _call_and_merge(function: Any, merge: Any, previous: Any, *partitions: Any) -> Any:
    return merge(previous, function(*partitions))


def _apply(function: Any, arguments: list[Any]) -> Any:
    return function(*arguments)


def _map_and_merge(function: Any, merge: Any, partitions: list[Any]) -> Any:
    return merge([function(partition) for partition in partitions])


class _Graph(dict[Any, Task]):
    """Dask ignores the location of the inputs if a group has many more tasks than inputs.

    So no group spans two graphs, or two calls of `start_groups`.
    """

    def __init__(self) -> None:
        self.start_groups()

    def start_groups(self) -> None:
        self.token = uuid.uuid4().hex

    def add_task(self, name: str, function: Any, *arguments: Any) -> TaskRef:
        key = f"treecore_{name}-{self.token}", len(self)
        self[key] = Task(key, function, *arguments)
        return TaskRef(key)

    def add_merge(self, merge: _PickledFunction, parts: Sequence[TaskRef]) -> TaskRef:
        return parts[0] if len(parts) == 1 else self.add_task("merge", merge, *parts)


class Partitions:
    """The futures of one fit, in row order. `release` removes them from the cluster."""

    def __init__(self, client: Any, futures: list[Any]) -> None:
        self.client, self.futures = client, futures
        self._workers: dict[str, Any] = {}
        self._results: list[Any] = []  # futures that `release` must cancel
        self._gathered: set[Any] = set()
        self._is_reversed, self._balance_time = False, math.inf

    def release(self) -> None:
        self.client.cancel([*self.futures, *self._results])

    def select(self, indices: Sequence[int]) -> None:
        """Drop all but these partitions."""
        self.futures = [self.futures[index] for index in indices]

    def update(self, function: Callable[..., Any], *arguments: Sequence[Any]) -> None:
        """Replace each partition by ``function(*its_arguments, partition)``."""
        groups = [[index] for index in range(len(self.futures))]
        self.update_groups(function, groups, *arguments)

    def update_groups(
        self, function: Callable[..., Any], groups: list[list[int]], *arguments: Sequence[Any]
    ) -> None:
        """Replace each group of indices by ``function(*its_arguments, *its_partitions)``."""
        graph, previous = _Graph(), self.futures
        pickled = _PickledFunction(partial(_apply, function))
        for group, *own in zip(groups, *arguments, strict=False):
            graph.add_task("shard", pickled, *own, *(TaskRef(previous[i].key) for i in group))
        self.futures = self.client.get(dict(graph), list(graph), sync=False)
        vars(self).pop("_sizes", None)
        for future in previous:
            future.release()

    def balance(self) -> None:
        """Move partitions to the workers with the fewest bytes for each thread.

        Every exchange waits for the fullest worker, so this repays a long fit. It is repeated
        every `BALANCE_INTERVAL`, for workers that have joined or restarted.
        """
        vars(self).pop("_sizes", None)  # so that lost partitions are waited for
        sizes, threads = self._sizes, self.client.nthreads()
        locations = {key: min(w) for key, w in self.client.who_has(self.futures).items() if w}
        loads = dict.fromkeys(threads, 0.0)
        for key, address in locations.items():
            if address in loads:
                loads[address] += sizes[key] / threads[address]
        for index, future in enumerate(self.futures):
            if (source := locations.get(future.key)) not in loads:
                continue
            target, size = min(loads, key=loads.__getitem__), sizes[future.key]
            if loads[target] + size / threads[target] < loads[source] * (1 - MIN_IMBALANCE):
                loads[source] -= size / threads[source]
                loads[target] += size / threads[target]
                self.futures[index] = self.client.submit(
                    copy.copy, future, workers=[target], allow_other_workers=True, pure=False
                )
        vars(self).pop("_sizes")
        self._balance_time = time.monotonic()

    def map_reduce[T](self, function: Callable[[Any], T], merge: Callable[[list[T]], T]) -> T:
        """Merge the results for single partitions. `merge` must not depend on order or grouping."""
        return self.reduce(partial(_map_and_merge, function, merge), merge)

    def reduce[T](self, function: Callable[[list[Any]], T], merge: Callable[[list[T]], T]) -> T:
        """Merge the results for lists of partitions. One result leaves each worker."""
        return self.start_reduce(function, merge)()

    def start_reduce[T](
        self, function: Callable[[list[Any]], T], merge: Callable[[list[T]], T]
    ) -> Callable[[], T]:
        """Submit a `reduce`, and return a function that waits for its result."""
        if time.monotonic() > self._balance_time + BALANCE_INTERVAL:
            self.balance()
        graph, results = _Graph(), []
        pickled, pickled_merge = _PickledFunction(function), _PickledFunction(merge)
        for queues in self._assign_partitions():
            ends = []
            for first, *others in queues:
                end = graph.add_task("reduce", pickled, *first)
                for batch in others:
                    arguments = pickled, pickled_merge, end, *batch
                    end = graph.add_task("reduce", _call_and_merge, *arguments)
                ends.append(end)
            results.append(graph.add_merge(pickled_merge, ends))
        while len(results) > MERGE_FAN_IN:
            groups = batched(results, MERGE_FAN_IN, strict=False)
            results = [graph.add_merge(pickled_merge, group) for group in groups]
        futures = self._submit(graph, results)
        return lambda: merge(self._gather(futures))

    def shuffle[T](
        self, extract: Callable[[list[Any]], list[Any]], consumers: Sequence[Callable[..., T]]
    ) -> list[T]:
        """`extract` returns one piece for each consumer, which gets the list of its pieces."""
        graph, pickled, results = _Graph(), _PickledFunction(extract), []
        sources = [
            graph.add_task("extract", pickled, *batch)
            for queues in self._assign_partitions()
            for queue in queues
            for batch in queue
        ]
        for index, consumer in enumerate(consumers):
            graph.start_groups()
            pieces = [graph.add_task("piece", operator.itemgetter(index), s) for s in sources]
            results.append(graph.add_task("consume", _PickledFunction(consumer), *pieces))
        return self._gather(self._submit(graph, results))

    def get_byte_counts(self) -> list[int]:
        return [self._sizes[future.key] for future in self.futures]

    def count_threads(self) -> int:
        return sum(worker["nthreads"] for worker in self._workers.values()) or 1

    def _submit(self, graph: _Graph, results: list[TaskRef]) -> list[Any]:
        futures = self.client.get(dict(graph), [result.key for result in results], sync=False)
        self._results = [*(f for f in self._results if f not in self._gathered), *futures]
        # Only now: the client sends at most one batch of messages in 10 ms.
        while self._gathered:
            self._gathered.pop().release()
        return futures

    def _gather(self, futures: list[Any]) -> list[Any]:
        # Other workers may be reachable only through the scheduler.
        is_local = isinstance(self.client.cluster, LocalCluster)
        results = self.client.gather(futures, direct=True if is_local else None)
        self._gathered.update(futures)
        return results

    @cached_property
    def _sizes(self) -> dict[Any, int]:
        with self.client.as_current():
            wait(self.futures)
        return self.client.nbytes([future.key for future in self.futures], summary=False)

    def _assign_partitions(self) -> list[list[list[list[TaskRef]]]]:
        """Group the partitions by worker, then by thread, then by task.

        Dask runs a task where its inputs are, so this moves none. It affects only the time.
        """
        sizes, keys_by_worker = self._sizes, defaultdict(list)
        locations = self.client.who_has(self.futures)
        # A pass starts with the partitions that the last one left in memory.
        self._is_reversed = not self._is_reversed
        for key in [future.key for future in self.futures][:: -1 if self._is_reversed else 1]:
            keys_by_worker[min(locations[key], default=key)].append(key)  # a lost one stands alone
        if not keys_by_worker.keys() <= self._workers.keys():
            self._workers = self.client.scheduler_info(n_workers=-1)["workers"]
        assignment = []
        for address, keys in keys_by_worker.items():
            worker = self._workers.get(address, {})
            thread_count = min(worker.get("nthreads", 1), len(keys))
            memory = (worker.get("memory_limit") or 2**60) // thread_count
            max_bytes = min(MAX_TASK_BYTES, memory // TASKS_PER_MEMORY_LIMIT)
            size = max(1, min(len(keys), max_bytes // max(1, *(sizes[key] for key in keys))))
            queues = [map(TaskRef, keys[thread::thread_count]) for thread in range(thread_count)]
            assignment.append([list(map(list, batched(q, size, strict=False))) for q in queues])
        return assignment
