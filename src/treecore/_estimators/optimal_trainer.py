"""Train an optimal tree: divide the time between searches, and report how they ended."""

import math
import threading
from collections.abc import Callable, Iterator, Sized
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Integral
from time import monotonic
from typing import Any, Self

from treecore._common.arrays import Floats
from treecore._common.warnings import warn
from treecore._data.dataset import Dataset
from treecore._growth.parameters import GrowthParameters, resolve_category_penalty
from treecore._model.model import Model
from treecore._model.results import StoredResults
from treecore._optimal.builder import OptimalTreeBuilder, SearchResult
from treecore._tree.tree import Tree

from .parameters import resolve_row_count
from .tree_trainer import PruningResults, train_tree

DEFAULT_FOLD_COUNT = 10  # assumed for a splitter that does not state its own


@dataclass(frozen=True, slots=True, eq=False)
class OptimalResults(PruningResults):
    """How the search ended. The defaults claim nothing, as is right for a tree pruned later."""

    is_optimal: bool = False
    optimality_gap: float = 1.0

    @classmethod
    def decode(cls, stored: StoredResults, model: Model) -> Self:
        results = super().decode(stored, model)
        is_optimal, gap = results.is_optimal, results.optimality_gap
        if not isinstance(is_optimal, bool):
            raise ValueError(f"is_optimal is {is_optimal!r:.100}; expected a boolean")
        if not (isinstance(gap, float) and 0 <= gap <= 1):
            raise ValueError(f"optimality_gap is {gap!r:.100}; expected a number from 0 to 1")
        return results


def train_optimal_tree(estimator: Any, dataset: Dataset) -> tuple[Model, OptimalResults]:
    timeout, n_threads = estimator.timeout, estimator._get_thread_count()
    deadline = math.inf if timeout is None else monotonic() + float(timeout)
    parameters = GrowthParameters(
        estimator.criterion,
        int(estimator.max_depth),
        min_samples_leaf=resolve_row_count(estimator.min_samples_leaf, dataset.n_kept_rows),
        min_weight_fraction_leaf=float(estimator.min_weight_fraction_leaf),
        category_penalty=resolve_category_penalty(estimator.category_penalty),
    )
    builder = OptimalTreeBuilder(dataset, parameters, n_threads)
    if isinstance(estimator.ccp_alpha, str):
        start, pruning, are_folds_finished = _choose_alpha(estimator, builder, deadline, n_threads)
    else:
        start, pruning, are_folds_finished = None, PruningResults(float(estimator.ccp_alpha)), True
    with _track_gap(estimator.verbose) as report_gap:
        tree, gap, is_finished = builder.find_tree(
            dataset.weights, pruning.ccp_alpha, deadline, n_threads, report_gap, start
        )
    if not (is_finished and are_folds_finished):
        stage = "Cross-validation" if is_finished else "The search"
        warn(
            f"{stage} reached timeout={timeout!r}. The tree is the best found so far, with "
            f"optimality_gap_={gap:.3g}. Raise timeout, or lower max_depth."
        )
    elif gap:
        warn(
            "y or the weights span too many orders of magnitude to prove the tree optimal: "
            f"optimality_gap_={gap:.3g}. Remove or clip the extreme values."
        )
    results = OptimalResults(
        pruning.ccp_alpha,
        builder.compute_node_costs(tree) if parameters.criterion == "zero_one" else None,
        pruning.cv_results,
        pruning.cv_loss_name,
        is_finished and are_folds_finished and not gap,
        gap,
    )
    return Model(dataset.schema, (tree,), dataset.classes), results


def _choose_alpha(
    estimator: Any, builder: OptimalTreeBuilder, deadline: float, n_threads: int
) -> tuple[Tree, PruningResults, bool]:
    """Cross-validate the subtrees of unpenalized optimal trees, as for a greedy tree.

    Return the pruned tree, the results, and whether every search finished.
    """
    # One search precedes the folds, and the final one gets a double share of the time.
    remaining_shares = _count_folds(estimator.cv, builder.dataset) + 3
    lock, results = threading.Lock(), list[SearchResult]()

    def grow(weights: Floats | None, own_threads: int) -> Tree:
        nonlocal remaining_shares
        with lock:
            fraction = min(n_threads / own_threads / max(remaining_shares, 1), 0.5)
            remaining_shares -= 1
        now = monotonic()
        own_deadline = now + (deadline - now) * fraction
        results.append(result := builder.find_tree(weights, 0.0, own_deadline, own_threads))
        return result.tree

    model, pruning = train_tree(estimator, builder.dataset, grow, n_threads)
    return model.trees[0], pruning, all(result.is_finished for result in results)


def _count_folds(cv: Any, dataset: Dataset) -> int:
    if isinstance(cv, Integral):
        return min(int(cv), dataset.row_count)
    if hasattr(cv, "get_n_splits"):
        return cv.get_n_splits(dataset.y, dataset.y, dataset.groups)
    return len(cv) if isinstance(cv, Sized) else DEFAULT_FOLD_COUNT


@contextmanager
def _track_gap(verbose: object) -> Iterator[Callable[[float], object] | None]:
    """Yield a function that shows the gap."""
    if not verbose:
        yield None
        return
    from tqdm.auto import tqdm

    with tqdm(total=1.0, desc="gap 100%", bar_format="{desc} |{bar}| {elapsed}", miniters=0) as bar:

        def report_gap(gap: float) -> None:
            bar.set_description_str(f"gap {gap:.2%}", refresh=False)
            bar.update(1 - gap - bar.n)

        yield report_gap
