"""Train a booster: find the number of rounds on held-out rows, then fit them on all rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treecore._common.arrays import Floats, Indices
from treecore._common.progress import track_progress
from treecore._data.dataset import Dataset
from treecore._data.sparse import EncodedMatrix, stack_matrices
from treecore._model.aggregation import Sum
from treecore._model.links import Link
from treecore._model.model import Model

from .bins import MAX_BINS, encode_bins, plan_bins, sort_rows
from .holdout import select_held_out_rows
from .objectives import Objective
from .parameters import Constraints
from .recipes import TableSummary, choose_recipes
from .results import GradientBoostingResults
from .round_search import RoundPlan, RoundSearch
from .rounds import AnyProblem, BoostingRun, Problem
from .scaling import Scaling, choose_scaling

MAX_AUTO_ROUNDS = 10_000


class Rows(NamedTuple):
    """Encoded rows. `offsets` is shaped (n_outputs, n_rows)."""

    X: EncodedMatrix
    y: NDArray[Any]
    weights: Floats | None
    offsets: Floats | None

    def drop_unweighted(self) -> Rows:
        if self.weights is None or self.weights.all():
            return self
        kept = np.flatnonzero(self.weights)
        offsets = None if self.offsets is None else self.offsets[:, kept]
        return Rows(self.X[kept], self.y[kept], self.weights[kept], offsets)


@dataclass(frozen=True)
class GradientBoostingTrainer:
    """Validated settings. None stands for "auto".

    Attributes
    ----------
    given : dict
        The fields of `TreeParameters` that the user set.
    max_bins : int or None
        None for the exact search.
    previous : tuple or None
        The model and the results that a warm start extends.
    """

    objective: Objective
    given: dict[str, Any]
    constraints: Constraints
    max_bins: int | None
    n_estimators: int | None
    n_iter_no_change: int | None
    previous: tuple[Model, GradientBoostingResults] | None
    seed: int
    thread_count: int
    verbose: bool

    def train(
        self, dataset: Dataset, offsets: Floats | None, validation: Rows | None
    ) -> tuple[Model, GradientBoostingResults]:
        """`dataset.groups` are indices."""
        groups = dataset.groups
        if groups is not None and dataset.weights is not None:
            groups = np.unique(groups[dataset.weights > 0], return_inverse=True)[1]
        rows = Rows(dataset.X, dataset.y[:, 0], dataset.weights, offsets).drop_unweighted()
        validation = validation and validation.drop_unweighted()
        scaling = choose_scaling(self.objective, rows.y, rows.weights)
        problem = self._create_problem(dataset, rows, validation, scaling)
        table, select_folds = (
            _summarize_problem(problem),
            partial(self._select_folds, problem, groups),
        )
        return self.solve_problem(
            dataset, problem, table, scaling, None if validation else select_folds
        )

    def solve_problem(
        self,
        dataset: Dataset,
        problem: AnyProblem,
        table: TableSummary,
        scaling: Scaling,
        select_folds: Callable[[], Sequence[Any]] | None,
    ) -> tuple[Model, GradientBoostingResults]:
        """`select_folds` returns the rows to hold out; it is None if there is a validation set."""
        given, has_validation = self.given.copy(), select_folds is None
        if "l2_regularization" in given:
            given["l2_regularization"] = scaling.scale_weights(given["l2_regularization"])
        candidates = choose_recipes(given, table, self.n_estimators is None)
        max_count = MAX_AUTO_ROUNDS
        if self.n_estimators is not None:
            max_count = self.n_estimators - problem.first_round
        plan = RoundPlan(candidates[0], max_count)
        stops_early = self.n_estimators is None or self.n_iter_no_change is not None
        chooses_rate = self.n_estimators is None and "learning_rate" not in given
        if stops_early and (not has_validation or chooses_rate or len(candidates) > 1):
            folds = select_folds() if select_folds else [None]
            with track_progress(self.verbose, "round", None) as report_progress:
                search = RoundSearch(self.n_iter_no_change, self.thread_count, report_progress)
                plan = search.plan_rounds(problem, candidates, folds, max_count, chooses_rate)
        with track_progress(self.verbose, "round", plan.round_count) as report_progress:
            run = problem.start_run(plan.recipe, None, True, self.thread_count)
            search = RoundSearch(self.n_iter_no_change, self.thread_count, report_progress)
            count = search.run_rounds([run], plan.round_count, stops_early and has_validation)
        if has_validation:
            plan = plan._replace(validation_losses=run.validation_losses[: count + 1], shift=0.0)
        return self._create_model(dataset, run, plan._replace(round_count=count), scaling)

    def _select_folds(self, problem: Problem, groups: Indices | None) -> list[NDArray[np.bool_]]:
        if groups is not None and not groups.any():
            raise ValueError("groups has one value, so no group can be held out.")
        return select_held_out_rows(problem.y, groups, self.seed)

    def _create_problem(
        self, dataset: Dataset, rows: Rows, validation: Rows | None, scaling: Scaling
    ) -> Problem:
        for name, part in (("y", rows), ("y_val", validation)):
            if part is not None:
                self.objective.check_targets(part.y, name)
        is_exact, n_categories = self.max_bins is None, dataset.schema.n_categories
        max_bins = self.max_bins or MAX_BINS
        plan = plan_bins(rows.X, n_categories, max_bins, is_exact, self.thread_count)
        sorted_rows = sort_rows(rows.X, plan, self.thread_count) if is_exact else None
        X, y, weights, offsets = rows if validation is None else _join_rows(rows, validation)
        first_round = 0
        if self.previous is not None:
            raw = self.previous[0].predict_raw(X, self.thread_count).T
            offsets = raw if offsets is None else raw + offsets
            first_round = len(self.previous[1].train_score) - 1
        matrix = encode_bins(X, plan, sorted_rows, self.thread_count)
        return Problem(
            matrix,
            scaling.scale_objective(self.objective),
            scaling.scale_targets(y),
            scaling.scale_weights(weights),
            scaling.scale_targets(offsets),
            len(rows.y),
            self.constraints,
            first_round,
            self.seed,
        )

    def _create_model(
        self, dataset: Dataset, run: BoostingRun, plan: RoundPlan, scaling: Scaling
    ) -> tuple[Model, GradientBoostingResults]:
        objective, round_count = self.objective, plan.round_count
        trees = tuple(map(scaling.unscale_tree, run.trees[: round_count * objective.output_count]))
        base_score = scaling.scale_targets(run.base_score + plan.shift, 1)
        train_score = -scaling.unscale_losses(run.training_losses[: round_count + 1], objective)
        validation_score = -scaling.unscale_losses(plan.validation_losses, objective)
        if self.previous is not None:
            model, results = self.previous
            assert model.summation is not None
            trees, base_score = model.trees + trees, model.summation.base_score + base_score
            train_score = np.concatenate([results.train_score[:-1], train_score])
            validation_score = np.concatenate([results.validation_score[:-1], validation_score])
        indices = np.arange(len(trees), dtype=np.int32) % objective.output_count
        summation = Sum(base_score, indices)
        return (
            Model(dataset.schema, trees, dataset.classes, summation, objective.link),
            GradientBoostingResults(
                train_score, validation_score, objective.name, objective.parameters
            ),
        )


def _join_rows(first: Rows, second: Rows) -> Rows:
    parts = first, second
    weights = offsets = None
    if first.weights is not None or second.weights is not None:
        weights = np.concatenate(
            [np.ones(len(p.y)) if p.weights is None else p.weights for p in parts]
        )
    if first.offsets is not None and second.offsets is not None:
        offsets = np.concatenate([first.offsets, second.offsets], axis=1)
    return Rows(stack_matrices(first.X, second.X), np.r_[first.y, second.y], weights, offsets)


def _summarize_problem(problem: Problem) -> TableSummary:
    rows = slice(problem.fit_row_count)
    weights = None if problem.weights is None else problem.weights[rows]
    return summarize_table(
        problem.objective,
        problem.fit_row_count,
        problem.matrix.X.shape[1],
        (1.0, 1.0) if weights is None else (float(weights.min()), float(weights.mean())),
        float(np.average(problem.y[rows], weights=weights)),
    )


def summarize_table(
    objective: Objective,
    row_count: int,
    column_count: int,
    weights: tuple[float, float],
    mean_target: float,
) -> TableSummary:
    """`weights` are the minimum and the mean."""
    # Small integer weights count as repeated rows, and a few tiny ones change nothing.
    mean_hessian = max(weights[0], weights[1] / 4)
    if objective.link is Link.LOG:  # these hessians have the units of a power of y
        y = np.array([mean_target])
        raw = objective.compute_base_score(y, None, None)[None]
        mean_hessian *= objective.compute_derivatives(y, raw)[1].item()
    return TableSummary(row_count, column_count, mean_hessian, objective.max_step)
