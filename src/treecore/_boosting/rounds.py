"""The loop over rounds, on one division of the rows into training and validation."""

import itertools
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from treecore._common.arrays import Floats
from treecore._common.dispatch import load_kernel
from treecore._common.threads import check_cancellation, run_tasks
from treecore._tree.tree import Tree

from .bins import BinnedMatrix
from .objectives import Objective
from .parameters import Constraints, TreeParameters

MIN_VALUES_PER_THREAD = 15_000
MAX_LOSS_GROWTH = 100.0


class AnyProblem(Protocol):
    """What the search for the rounds needs of a problem, wherever its rows are."""

    @property
    def objective(self) -> Objective: ...
    @property
    def fit_row_count(self) -> int: ...
    @property
    def first_round(self) -> int: ...
    def start_run(
        self, recipe: TreeParameters, held_out: Any, keeps_trees: bool, thread_count: int
    ) -> BoostingRun: ...


@dataclass(frozen=True, eq=False)
class Problem:
    """What all runs of a fit share. The rows of a validation set follow the others.

    Attributes
    ----------
    y : ndarray of shape (n_rows,)
        float64 targets in the objective's domain, or int32 class indices.
    weights : ndarray of shape (n_rows,), or None
        Positive.
    offsets : ndarray of shape (n_outputs, n_rows), or None
        The user's offsets, plus the raw predictions of a warm start.
    fit_row_count : int
        The number of rows that are not a validation set's.
    first_round : int
        The number of rounds of a warm start, whose base score is then in `offsets`.
    """

    matrix: BinnedMatrix
    objective: Objective
    y: NDArray[Any]
    weights: Floats | None
    offsets: Floats | None
    fit_row_count: int
    constraints: Constraints
    first_round: int
    seed: int

    def start_run(
        self, recipe: TreeParameters, held_out: Any, keeps_trees: bool, thread_count: int
    ) -> BoostingRun:
        """`held_out` is a mask of rows, or None for those of the validation set."""
        is_fitted = np.arange(len(self.y)) < self.fit_row_count if held_out is None else ~held_out
        return BoostingRun(self, recipe, is_fitted, keeps_trees, thread_count)


class BoostingRun:
    """A growing sum of trees, with its mean losses before the first round and after each.

    The losses of a user's objective are unknown, so they are integrated from its gradients,
    starting at 0.
    """

    def __init__(
        self,
        problem: Problem,
        recipe: TreeParameters,
        is_training: NDArray[np.bool_],
        keeps_trees: bool,
        thread_count: int,
    ) -> None:
        self.problem, self.recipe, self.is_training = problem, recipe, is_training
        self.keeps_trees = keeps_trees
        self.trees: list[Tree] = []
        self.training_losses: list[float] = []
        self.validation_losses: list[float] = []
        weights = np.ones(1) if problem.weights is None else problem.weights
        self.total_weights = [float((weights * mask).sum()) for mask in (is_training, ~is_training)]
        self.base_score = self._compute_base_score()
        row_count, matrix = len(problem.y), problem.matrix
        value_count = matrix.row_bins.size + matrix.listed_bins.size
        self.grower = load_kernel("_boosting.grower").BoostGrower(
            matrix,
            problem.objective,
            problem.y,
            problem.weights,
            problem.constraints,
            recipe.count_max_leaves(row_count),
            max(1, min(thread_count, value_count // MIN_VALUES_PER_THREAD)),
        )
        self.grower.set_training_rows(is_training.view(np.uint8))
        self.grower.raw[:] = self.base_score[:, None]
        if problem.offsets is not None:
            self.grower.raw[:] += problem.offsets
        self._previous: tuple[Floats, Floats] | None = None
        self._evaluate_rows()

    @property
    def round_count(self) -> int:
        return len(self.training_losses) - 1

    def add_round(self) -> None:
        problem = self.problem
        index = problem.first_round + self.round_count
        recipe, seed = self.recipe, (problem.seed + index) % 2**64
        for output in range(problem.objective.output_count):
            if tree := self.grower.grow_tree(recipe, output, seed, self.keeps_trees):
                self.trees.append(tree)
        self._evaluate_rows()

    def _compute_base_score(self) -> Floats:
        problem = self.problem
        if problem.first_round:
            return np.zeros(problem.objective.output_count)
        rows: Any = slice(problem.fit_row_count)
        weights = None if problem.weights is None else problem.weights[rows]
        # A mask as weights, since a user's objective may rely on getting all rows.
        if not (is_training := self.is_training[rows]).all():
            weights = is_training * (1.0 if weights is None else weights)
        offsets = None if problem.offsets is None else problem.offsets[:, rows]
        return problem.objective.compute_base_score(problem.y[rows], weights, offsets)

    def _evaluate_rows(self) -> None:
        if self.problem.objective.function is None:
            self._record_total_losses(*self.grower.compute_derivatives())
        else:
            self._record_losses(*self._evaluate_function(), limit=0)

    def _record_total_losses(self, training: float, validation: float) -> None:
        limit = MAX_LOSS_GROWTH * self.training_losses[0] if self.training_losses else 0
        weights = self.total_weights
        self._record_losses(training / weights[0], validation / (weights[1] or 1), limit)

    def _record_losses(self, training: float, validation: float, limit: float) -> None:
        if not abs(training) + abs(validation) < np.inf or training > limit + 1e-9 > 1e-9:
            self._raise_divergence(training)
        self.training_losses.append(training)
        self.validation_losses.append(validation)

    def _raise_divergence(self, loss: float) -> None:
        if not self.training_losses:
            raise ValueError("The loss overflows before the first round. Check y and offset.")
        raise ValueError(
            f"Boosting diverged: the loss went from {self.training_losses[0]:.3g} to {loss:.3g} in "
            f"{len(self.training_losses)} rounds. Lower learning_rate, or raise l2_regularization."
        )

    def _evaluate_function(self) -> tuple[float, float]:
        problem, raw = self.problem, self.grower.raw.copy()
        parts = slice(problem.fit_row_count), slice(problem.fit_row_count, None)
        derivatives = np.concatenate(
            [
                problem.objective.compute_derivatives(y, raw[:, rows])
                for rows in parts
                if len(y := problem.y[rows])
            ],
            axis=2,
        )
        self.grower.set_derivatives(derivatives)
        previous, self._previous = self._previous, (raw, derivatives[0])
        if previous is None:
            return 0.0, 0.0
        changes = ((raw - previous[0]) * (derivatives[0] + previous[1]) / 2).sum(axis=0)
        changes *= 1 if problem.weights is None else problem.weights
        training = changes[self.is_training].sum() / self.total_weights[0]
        validation = changes[~self.is_training].sum() / (self.total_weights[1] or 1)
        return self.training_losses[-1] + training, self.validation_losses[-1] + validation


def call_with_team[Result](run: BoostingRun, function: Callable[[], Result]) -> Result:
    """Call `function` on this thread, while the other threads of the run's grower serve it."""
    caller, thread_indices = threading.get_ident(), itertools.count(1)
    results: list[Result] = []

    def work(_: int) -> None:
        if threading.get_ident() != caller:
            thread_index = next(thread_indices)
            while not results:
                run.grower.serve(thread_index)
                check_cancellation()
        elif not results:
            results.append(function())
            run.grower.release_team()

    run_tasks(work, range(run.grower.thread_count), run.grower.thread_count)
    return results[0]
