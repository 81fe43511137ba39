"""Grow a forest's trees from their seeds. This is all that a Dask worker needs."""

import threading
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from treecore._common.arrays import Floats
from treecore._common.progress import track_progress
from treecore._common.threads import limit_thread_count, run_tasks
from treecore._common.validation import is_integer
from treecore._common.warnings import warn
from treecore._data.class_weights import compute_balanced_class_weights, compute_row_weights
from treecore._data.dataset import Dataset
from treecore._growth.builder import grow_tree, quantize
from treecore._growth.parameters import GrowthParameters
from treecore._growth.quantization import QuantizedMatrix
from treecore._growth.targets import Targets
from treecore._pruning.cost_complexity import prune_tree
from treecore._tree.tree import Tree

from .bootstrap import MAX_DRAWS, Bootstrap


@dataclass(frozen=True)
class ForestParameters:
    """How every tree of a forest is made. `n_draws` is None without a bootstrap."""

    growth: GrowthParameters
    n_draws: int | None
    balance_each_sample: bool
    ccp_alpha: float


class TreeTask(NamedTuple):
    """One tree to grow."""

    tree_index: int
    sample_seed: int
    split_seed: int


class TreeGrower:
    """Grows trees on one table, from any thread. It is quantized once per process."""

    def __init__(self, dataset: Dataset, parameters: ForestParameters) -> None:
        self.dataset = dataset
        self.parameters = parameters
        self.targets = Targets(dataset.y, dataset.n_classes)
        self.bootstrap = None
        if parameters.n_draws is not None:
            self.bootstrap = Bootstrap(dataset.row_count, parameters.n_draws, dataset.weights)
        self._matrix: QuantizedMatrix | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_grower, (self.dataset, self.parameters)

    def get_matrix(self, n_threads: int) -> QuantizedMatrix:
        """Return the quantized table, which the first call computes."""
        with self._lock:
            if self._matrix is None:
                self._matrix = quantize(
                    self.dataset.X, self.dataset.schema.n_categories, n_threads, many_trees=True
                )
            return self._matrix

    def grow_tree(self, task: TreeTask, n_threads: int = 1) -> Tree:
        tree = grow_tree(
            self._matrix or self.get_matrix(n_threads),
            self.targets,
            self.parameters.growth,
            self._draw_weights(task.sample_seed, task.tree_index),
            seed=task.split_seed,
            n_threads=n_threads,
        )
        alpha = self.parameters.ccp_alpha
        return prune_tree(tree, alpha) if alpha else tree

    def _draw_weights(self, seed: int, tree_index: int) -> Floats | None:
        dataset = self.dataset
        if self.bootstrap is None:
            return dataset.weights
        counts = self.bootstrap.draw_counts(seed, tree_index)
        if not self.parameters.balance_each_sample:
            return counts
        table = compute_balanced_class_weights(dataset.y, dataset.n_classes or (), counts)
        return compute_row_weights(table, dataset.y, counts)


class Executor(Protocol):
    """Where a forest's trees are grown."""

    def grow_trees(self, grower: TreeGrower, tasks: list[TreeTask]) -> list[Tree]:
        """Return one tree per task, in order."""


# Replaces the `ThreadExecutor`. Unlike an argument, it passes through a subclass's own ``fit``.
executor_override: ContextVar[Executor | None] = ContextVar("executor_override", default=None)


@dataclass(frozen=True)
class ThreadExecutor:
    """Grows trees on the threads of this process."""

    n_threads: int
    verbose: bool

    def grow_trees(self, grower: TreeGrower, tasks: list[TreeTask]) -> list[Tree]:
        grower.get_matrix(self.n_threads)
        threads_per_tree = max(1, self.n_threads // len(tasks))
        with track_progress(self.verbose, "tree", len(tasks)) as advance:

            def run_task(task: TreeTask) -> Tree:
                tree = grower.grow_tree(task, threads_per_tree)
                advance()
                return tree

            nanoseconds = 100 * len(tasks) * grower.dataset.row_count
            return run_tasks(run_task, tasks, limit_thread_count(self.n_threads, nanoseconds))


def _restore_grower(dataset: Dataset, parameters: ForestParameters) -> TreeGrower:
    # Arrays that arrive over a network are views of a message, at any address.
    names = [
        name for name in ("X", "y", "weights") if isinstance(getattr(dataset, name), np.ndarray)
    ]
    aligned = {name: np.require(getattr(dataset, name), requirements="A") for name in names}
    return TreeGrower(replace(dataset, **aligned), parameters)


def count_draws(max_samples: Any, dataset: Dataset) -> int:
    """The size of a bootstrap sample. A fraction refers to the total weight."""
    if max_samples is None:
        return dataset.n_kept_rows
    count = max_samples
    if not is_integer(max_samples):
        with np.errstate(over="ignore"):
            total = dataset.row_count if dataset.weights is None else dataset.weights.sum()
        count = float(max_samples) * float(total)
        if count < min(10, max_samples * dataset.n_kept_rows):
            warn(
                f"max_samples={max_samples} is a fraction of the total weight, {total:g}, so each "
                f"tree draws only {max(1, int(count))} rows. Give max_samples as an integer."
            )
    if count > MAX_DRAWS:
        raise ValueError(
            f"max_samples={max_samples} implies more than {MAX_DRAWS} draws per tree (a fraction "
            "refers to the total weight). Give a smaller integer."
        )
    return max(1, int(count))
