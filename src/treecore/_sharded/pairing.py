"""Pair the partitions of Dask collections, and check that they line up."""

import uuid
from collections import ChainMap
from typing import Any, NamedTuple

import dask.array
import dask.dataframe
import numpy as np
import pandas as pd
from dask.base import collections_to_expr
from dask.core import flatten, get_deps
from dask.optimization import cull
from dask.task_spec import Task, TaskRef
from dask.utils import key_split

from treecore._data.sparse import is_sparse

from .partitions import Partitions

MAX_ROWS = 2**31 - 1  # a Tree counts rows in 32 bits
ALIGNMENT_REMEDY = "Select X, y and sample_weight from one Dask collection, after any filter."


class RawPartition(NamedTuple):
    """The same rows of each argument, as the user's collections contain them."""

    number: int
    X: Any
    y: Any
    weights: Any


def _is_frame(collection: Any) -> bool:
    return hasattr(collection, "map_partitions")


def _check_collection(name: str, collection: Any) -> Any:
    """Return it with one block for each range of rows."""
    if not isinstance(
        collection, dask.array.Array | dask.dataframe.DataFrame | dask.dataframe.Series
    ):
        raise TypeError(
            f"For a fit on Dask collections, {name} must be a Dask array, series or dataframe, not "
            f"{type(collection).__name__}. {ALIGNMENT_REMEDY}"
        )
    if collection.ndim not in ((2,) if name == "X" else (1, 2)) or 0 in collection.shape[1:]:
        raise ValueError(f"{name} must have a row for each sample{' and columns' * (name == 'X')}.")
    if _is_frame(collection):
        return collection
    if is_sparse(collection._meta):
        raise TypeError(f"{name} has sparse blocks. Convert them with map_blocks and toarray.")
    return collection.rechunk({1: -1}) if collection.ndim == 2 else collection


def _build_graph(collections: dict[str, Any]) -> tuple[dict[Any, Any], dict[str, list[Any]]]:
    """Return the tasks of all `collections`, and the keys of each one's blocks.

    They are optimized together. Otherwise each would repeat a join or a shuffle for its own
    columns, and could get the rows in another order.
    """
    graph: dict[Any, Any] = {}
    keys = {}
    for is_frame in False, True:
        names = [name for name, own in collections.items() if _is_frame(own) == is_frame]
        if not names:
            continue
        # Tuning joins files by the size of the columns that are read, which may differ.
        with dask.config.set({"optimization.tune.active": False}):
            expression = collections_to_expr([collections[name] for name in names]).optimize()
        graph |= dict(expression.__dask_graph__())
        for name, own in zip(names, expression.__dask_keys__(), strict=True):
            keys[name] = list(flatten(own))
    return graph, {name: keys[name] for name in collections}


def _find_shuffles(graph: dict[Any, Any], keys: list[Any]) -> frozenset[Any]:
    """Return the barriers of the shuffles behind `keys` that promise no order of rows."""
    return frozenset(key for key in cull(graph, keys)[0] if "barrier" in key_split(key))


def _fuse_inputs(graph: dict[Any, Any], keys: list[Any]) -> None:
    """Fuse each task of `keys` with the chains of tasks that only it needs.

    For a small file, scheduling the selections of X and y takes longer than reading it.
    """
    dependencies, dependents = get_deps(graph)
    for key in keys:
        members, pending = {key}, list(dependencies[key])
        while pending:
            other = pending.pop()
            task = graph.get(other)
            is_chain = isinstance(task, Task) and task.key == other and len(task.dependencies) <= 1
            if is_chain and other not in members and dependents[other] <= members:
                members.add(other)
                pending.extend(dependencies[other])
        fused = Task.fuse(*(graph[member] for member in members), key=key)
        if len(fused.dependencies) <= 1:  # or whole inputs could be transferred, not selections
            graph[key] = fused


def _has_row_labels(block: Any) -> bool:
    index = block.index if hasattr(block, "iloc") else None
    return index is not None and not isinstance(index, pd.RangeIndex) and index.is_unique


def _pair_blocks(
    number: int, needs_labels: bool, X: Any, y: Any, weights: Any = None
) -> RawPartition:
    for name, block in ("y", y), ("sample_weight", weights):
        if block is None:
            continue
        if len(block) != len(X):
            raise ValueError(
                f"Partition {number} has {len(X)} rows in X, but {len(block)} in {name}. "
                f"{ALIGNMENT_REMEDY}"
            )
        has_indexes = len(X) and hasattr(X, "iloc") and hasattr(block, "iloc")
        if has_indexes and not X.index.equals(block.index):
            raise ValueError(
                f"Partition {number} has different indexes in X and {name}. {ALIGNMENT_REMEDY}"
            )
        if needs_labels and len(X) > 1 and not (_has_row_labels(X) and _has_row_labels(block)):
            raise ValueError(
                "X, y and sample_weight come from separate shuffles or joins, which may order the "
                "rows differently, and have no unique index to check that by. Call persist on the "
                "table before you select them."
            )
    return RawPartition(number, X, y, weights)


def pair_partitions(client: Any, X: Any, y: Any, sample_weight: Any) -> Partitions:
    """Start to load the partitions, each as a `RawPartition`."""
    given = {"X": X, "y": y} | ({} if sample_weight is None else {"sample_weight": sample_weight})
    graph, keys = _build_graph({name: _check_collection(name, own) for name, own in given.items()})
    for name, own in keys.items():
        if len(own) != len(keys["X"]):
            raise ValueError(
                f"X has {len(keys['X'])} partitions, but {name} has {len(own)}. {ALIGNMENT_REMEDY}"
            )
    shuffles = {_find_shuffles(graph, own) for own in keys.values()}
    needs_labels = len(shuffles) > 1
    prefix, pairs = f"treecore_pair-{uuid.uuid4().hex}", {}
    for number, row in enumerate(zip(*keys.values(), strict=True)):
        key = prefix, number
        pairs[key] = Task(key, _pair_blocks, number, needs_labels, *map(TaskRef, row))
    graph |= pairs
    if not any(shuffles):  # a shuffle assigns its output tasks to particular workers
        _fuse_inputs(graph, list(pairs))
    return Partitions(client, client.get(graph, list(pairs), sync=False))


def get_meta(X: Any) -> Any:
    """Return a table without rows that has the columns of the collection `X`."""
    return X._meta if _is_frame(X) else np.empty((0, X.shape[1]), X.dtype)


def _count_rows(partition: RawPartition) -> dict[int, int]:
    return {partition.number: len(partition.X)}


def _merge_counts(counts: list[dict[int, int]]) -> dict[int, int]:
    return dict(ChainMap(*counts))


def drop_empty_partitions(partitions: Partitions) -> list[int]:
    """Return the row counts of those that remain."""
    counts = partitions.map_reduce(_count_rows, _merge_counts)
    if not 0 < (total := sum(counts.values())) <= MAX_ROWS:
        raise ValueError(f"X has {total:,} rows; expected 1 to {MAX_ROWS:,}.")
    kept = sorted(number for number, count in counts.items() if count)
    partitions.select(kept)
    return [counts[number] for number in kept]
