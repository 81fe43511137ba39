"""Evaluate a forest's trees on the training rows that they did not draw."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from treecore._common.arrays import Floats, Indices
from treecore._common.threads import check_cancellation, run_tasks
from treecore._common.warnings import warn
from treecore._criteria.losses import compute_row_losses
from treecore._data.dataset import Dataset
from treecore._data.sparse import EncodedMatrix
from treecore._model.model import Model
from treecore._model.results import StoredResults, check_array, omit_none
from treecore._pruning.cost_complexity import unscale_cost_checked
from treecore._tree.tree import Tree

from .bootstrap import has_unequal_weights
from .permutation import find_permuted_leaves

# The approximate number of values per batch, which bounds the memory used.
_BATCH_SIZE = 2**19


@dataclass(frozen=True)
class OutOfBagParameters:
    """What to evaluate. `score` maps targets and model outputs to ``oob_score_``."""

    loss_name: str
    score: Callable[[NDArray[Any], Floats], float] | None
    computes_importances: bool


@dataclass(frozen=True, eq=False)
class OutOfBagResults:
    """Each field is None unless requested, and is stored under its name with ``oob_`` prefixed."""

    score: float | None = None
    curve: Floats | None = None
    outputs: Floats | None = None
    importances: Floats | None = None

    def encode(self) -> StoredResults:
        return omit_none(**{f"oob_{name}": value for name, value in vars(self).items()})

    @classmethod
    def decode(cls, stored: StoredResults, model: Model) -> Self:
        results = cls(*(stored.get(f"oob_{name}") for name in cls.__match_args__))
        if not isinstance(results.score, float | None):
            raise ValueError(f"oob_score is {results.score!r:.100}; expected a float")
        shapes = {
            "oob_curve": (len(model.trees),),
            "oob_outputs": (len(stored.get("oob_outputs", ())), *model.output_shape),
            "oob_importances": (len(model.schema.columns),),
        }
        for key in shapes.keys() & stored.keys():
            check_array(key, stored[key], np.float64, shapes[key])
        return results


def evaluate_out_of_bag(
    parameters: OutOfBagParameters,
    trees: tuple[Tree, ...],
    dataset: Dataset,
    count_draws: Callable[[int], Floats],
    seeds: list[int],
    n_threads: int,
) -> OutOfBagResults:
    """Compute the results that `parameters` requests. `OutOfBagEvaluator` has the arguments."""
    weights = np.ones(dataset.row_count) if dataset.weights is None else dataset.weights
    evaluator = OutOfBagEvaluator(
        trees,
        seeds,
        count_draws,
        dataset.X,
        dataset.y,
        weights / weights.max(),
        parameters.loss_name,
        dataset.cost_matrix,
    )
    importances = (
        evaluator.compute_importances(n_threads) if parameters.computes_importances else None
    )
    if parameters.score is None:
        return OutOfBagResults(importances=importances)
    outputs, curve = evaluator.compute_outputs(n_threads)
    is_scored = _select_scored_rows(outputs, weights)
    score = float("nan")
    if is_scored.any():
        score = parameters.score(dataset.y[is_scored], outputs[is_scored])
    return OutOfBagResults(score, curve, outputs, importances)


def warn_of_always_drawn_rows(row_count: int, is_biased: bool) -> None:
    warn(
        f"{row_count} rows were drawn by every tree. Their out-of-bag predictions "
        f"are NaN and oob_score_ {'is NaN' if is_biased else 'leaves them out'}. "
        "Raise n_estimators to cover them."
    )


def _select_scored_rows(outputs: Floats, weights: Floats) -> NDArray[np.bool_]:
    is_always_drawn = np.isnan(outputs[:, 0, 0])
    if is_always_drawn.any():
        # Under unequal weights these are the rows of large weight, not a random subset.
        is_biased = has_unequal_weights(weights)
        warn_of_always_drawn_rows(int(is_always_drawn.sum()), is_biased)
        if is_biased:
            return np.zeros_like(is_always_drawn)
    return (weights > 0) & ~is_always_drawn


@dataclass(frozen=True)
class OutOfBagEvaluator:
    """Trees, the seeds of their bootstrap samples, and the table that those were drawn from.

    `count_draws` maps a tree's index to the number of times that it drew each row.
    `weights` are at most 1, so that their sums stay finite.
    """

    trees: tuple[Tree, ...]
    seeds: list[int]
    count_draws: Callable[[int], Floats]
    X: EncodedMatrix
    y: NDArray[Any]
    weights: Floats
    loss_name: str
    cost_matrix: Floats | None = None

    def compute_outputs(self, n_threads: int) -> tuple[Floats, Floats]:
        """Each row's mean output (NaN if every tree drew it), and the loss after each tree."""
        n_rows = len(self.y)
        totals = np.zeros((n_rows, *self.trees[0].value.shape[1:]))
        n_votes = np.zeros((n_rows, 1, 1))
        losses, scored_weights = np.zeros(n_rows), np.zeros(n_rows)
        curve = np.full(len(self.trees), np.nan)
        for index, (rows, leaves) in enumerate(self._iterate_leaves(n_threads)):
            outputs = totals.take(rows, axis=0)
            outputs += self.trees[index].value.take(leaves, axis=0)
            totals[rows] = outputs
            n_votes[rows] = votes = n_votes.take(rows, axis=0) + 1
            outputs /= votes
            scored_weights[rows] = weights = self.weights.take(rows)
            losses[rows] = self._compute_weighted_losses(rows, outputs, weights)
            if weight := scored_weights.sum():
                curve[index] = losses.sum() / weight
        totals /= np.where(n_votes, n_votes, np.nan)
        return totals, self.trees[0].in_own_units(curve)

    def compute_importances(self, n_threads: int) -> Floats:
        """The increase in a tree's loss when a column is shuffled, averaged over the trees."""
        increases = run_tasks(self._compute_loss_increases, range(len(self.trees)), n_threads)
        defined = [increase for increase in increases if increase is not None]
        means = np.mean(defined, axis=0) if defined else np.full(self.X.shape[1], np.nan)
        return unscale_cost_checked(self.trees[0], means, "The out-of-bag importances")

    def _find_rows(self, index: int) -> Indices:
        return np.flatnonzero(self.count_draws(index) == 0)

    def _find_leaves(self, index: int, rows: Indices) -> Indices:
        step = max(1, _BATCH_SIZE * self.X.shape[0] // max(1, self.X.size))
        leaves = np.empty(len(rows), np.intp)
        for first in range(0, len(rows), step):
            check_cancellation()
            batch = slice(first, first + step)
            leaves[batch] = self.trees[index].apply(self.X[rows[batch]])
        return leaves

    def _iterate_leaves(self, n_threads: int) -> Iterator[tuple[Indices, Indices]]:
        def find_rows_and_leaves(index: int) -> tuple[Indices, Indices]:
            rows = self._find_rows(index)
            return rows, self._find_leaves(index, rows)

        indices = range(len(self.trees))
        step = n_threads * max(1, _BATCH_SIZE // len(self.y))
        for first in indices[::step]:
            yield from run_tasks(find_rows_and_leaves, indices[first : first + step], n_threads)

    def _compute_weighted_losses(self, rows: Indices, outputs: Floats, weights: Floats) -> Floats:
        # A dropped row's loss may be infinite, which a weight of zero would not cancel.
        if not weights.all():
            losses, kept = np.zeros(len(rows)), weights > 0
            losses[kept] = self._compute_weighted_losses(rows[kept], outputs[kept], weights[kept])
            return losses
        exponent = self.trees[0].cost_exponent
        targets = self.y.take(rows, axis=0)
        losses = compute_row_losses(self.loss_name, targets, outputs, exponent, self.cost_matrix)
        return losses * weights

    def _compute_loss_increases(self, index: int) -> Floats | None:
        tree, rows = self.trees[index], self._find_rows(index)
        rows = rows[self.weights[rows] > 0]
        if not len(rows):
            return None
        # Rotating shuffled rows gives each column a random permutation without another shuffle.
        random = np.random.default_rng(self.seeds[index])
        random.shuffle(rows)
        shifts = random.integers(1, max(2, len(rows)), tree.n_features, np.intp) % len(rows)
        weights = self.weights[rows]
        own_leaves = self._find_leaves(index, rows)
        before = self._compute_weighted_losses(rows, tree.value[own_leaves], weights)
        order = own_leaves.argsort(kind="stable")  # so that consecutive rows read the same nodes
        increases, start = np.zeros(tree.n_features), 0
        max_moves = max(1, _BATCH_SIZE // 8 // tree.value[0].size)
        while start < len(rows):
            check_cancellation()
            start, (moved, columns, leaves) = find_permuted_leaves(
                tree.routes, self.X, rows, order, shifts, start, max_moves
            )
            outputs = tree.value.take(leaves, axis=0)
            after = self._compute_weighted_losses(rows[moved], outputs, weights[moved])
            increases += np.bincount(columns, after - before[moved], tree.n_features)
        return increases / weights.sum()
