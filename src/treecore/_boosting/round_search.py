"""Early stopping, and the search on held-out rows that plans the final rounds."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from treecore._common.arrays import Floats
from treecore._common.threads import check_cancellation, run_tasks

from .objectives import compute_quantile
from .parameters import TreeParameters
from .recipes import MAX_COMPARED_ROW_COUNT
from .rounds import AnyProblem, BoostingRun, call_with_team

MIN_IMPROVEMENT = 1e-4  # of the validation loss, relative to its fall so far
MAX_SEARCHED_ROUNDS = 3000  # with an automatic learning rate
MAX_LARGE_TABLE_ROUNDS = 700
MAX_SMALL_TREE_ROUNDS = 500  # a table that needs more does better with the last candidate
REFIT_FACTOR = 1.25  # more rows take more rounds to overfit
# Smaller steps generalize better. The search takes large ones, and the final fit divides them.
MAX_STEP_DIVISOR = 5
MAX_DIVIDED_ROUNDS = 1500
MAX_DIVIDED_ROWS = 10_000  # more rows gain less from small steps, and get fewer rounds


class RoundPlan(NamedTuple):
    """What to fit on all rows. `shift` is added to the base score afterwards."""

    recipe: TreeParameters
    round_count: int
    validation_losses: Sequence[float] = ()
    shift: Any = 0.0


@dataclass(frozen=True)
class RoundSearch:
    n_iter_no_change: int | None
    thread_count: int
    report_progress: Callable[[], object]

    def plan_rounds(
        self,
        problem: AnyProblem,
        candidates: list[TreeParameters],
        folds: Sequence[Any],
        max_count: int,
        chooses_rate: bool,
    ) -> RoundPlan:
        """Try each candidate with each of `folds` held out, and plan to refit the best."""
        if not folds:
            return RoundPlan(candidates[0], min(max_count, 1))
        if chooses_rate:
            is_large = problem.fit_row_count > MAX_COMPARED_ROW_COUNT
            max_count = MAX_LARGE_TABLE_ROUNDS if is_large else MAX_SEARCHED_ROUNDS
        # A user's objective need not be thread-safe.
        task_count = 1 if problem.objective.function else min(self.thread_count, len(candidates))
        share = 1 / math.sqrt(problem.objective.output_count)  # a round has a tree for each output
        search = replace(self, thread_count=self.thread_count // task_count)

        def try_candidate(recipe: TreeParameters) -> RoundPlan:
            is_limited = chooses_rate and recipe is not candidates[-1]
            limit = math.ceil(MAX_SMALL_TREE_ROUNDS * share) if is_limited else max_count
            return search._try_recipe(problem, recipe, folds, limit)

        plans = run_tasks(try_candidate, candidates, task_count)
        recipe, best_count, losses, shift = min(plans, key=lambda plan: plan.validation_losses[-1])
        count = min(max_count, math.ceil(best_count * REFIT_FACTOR))
        if chooses_rate:
            fraction = share * math.sqrt(min(1, MAX_DIVIDED_ROWS / problem.fit_row_count))
            divisor = min(MAX_STEP_DIVISOR, max(1, MAX_DIVIDED_ROUNDS * fraction / count))
            recipe = replace(recipe, learning_rate=recipe.learning_rate / divisor)
            count = round(count * divisor)
        curve = np.interp(np.linspace(0, best_count, count + 1), range(len(losses)), losses)
        return RoundPlan(recipe, count, curve.tolist(), shift)

    def _try_recipe(
        self,
        problem: AnyProblem,
        recipe: TreeParameters,
        folds: Sequence[Any],
        max_count: int,
    ) -> RoundPlan:
        thread_count = self.thread_count if len(folds) == 1 else 1
        runs = [problem.start_run(recipe, fold, False, thread_count) for fold in folds]
        count = self.run_rounds(runs, max_count, True)
        losses = [_get_validation_loss(runs, index) for index in range(count + 1)]
        shift = _calibrate_quantiles(runs) if problem.objective.name == "quantile" else 0.0
        return RoundPlan(recipe, count, losses, shift)

    def run_rounds(self, runs: list[BoostingRun], max_count: int, stops_early: bool) -> int:
        """Add rounds to all `runs` in step. Return how many to keep."""
        return call_with_team(runs[0], lambda: self._add_rounds(runs, max_count, stops_early))

    def _add_rounds(self, runs: list[BoostingRun], max_count: int, stops_early: bool) -> int:
        best_count, best_loss = min(1, max_count), math.inf
        last_improvement, loss_to_beat = 0, math.inf
        first_loss = _get_validation_loss(runs, 0) if stops_early else 0
        rounds_per_step = 1 / runs[0].recipe.learning_rate
        for count in range(1, max_count + 1):
            for run in runs:
                run.add_round()
            self.report_progress()
            check_cancellation()
            if not stops_early:
                continue
            if (loss := _get_validation_loss(runs, count)) < best_loss:
                best_count, best_loss = count, loss
            if loss < loss_to_beat:
                last_improvement = count
                loss_to_beat = loss - MIN_IMPROVEMENT * abs(first_loss - loss)
            elif count - last_improvement >= (
                self.n_iter_no_change or 10 + 2 * rounds_per_step + count / 5
            ):
                break
        return best_count if stops_early else max_count


def _get_validation_loss(runs: list[BoostingRun], round_count: int) -> float:
    total = sum(run.validation_losses[round_count] * run.total_weights[1] for run in runs)
    return total / sum(run.total_weights[1] for run in runs)


def _calibrate_quantiles(runs: list[BoostingRun]) -> Floats:
    """Return the shifts after which each quantile has its share of the held-out rows below it.

    Trees fit their own rows more closely than new ones, so uncalibrated intervals are too narrow.
    """
    problem = runs[0].problem
    residuals = np.concatenate(
        [(problem.y - run.grower.raw)[:, ~run.is_training] for run in runs], axis=1
    )
    weights = problem.weights
    if weights is not None:
        weights = np.concatenate([weights[~run.is_training] for run in runs])
    pairs = zip(residuals, problem.objective.parameters, strict=True)
    return np.array([compute_quantile(row, level, weights) for row, level in pairs])
