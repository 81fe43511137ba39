"""Train a booster on shards: plan its bins, find the number of rounds, and fit them."""

from collections import ChainMap
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from treecore._boosting.bins import (
    MAX_BINS,
    MAX_SAMPLE_ROWS,
    BinPlan,
    compute_edges,
    create_plan,
    select_sample_rows,
)
from treecore._boosting.holdout import FOLD_COUNT, MAX_HELD_OUT_ROWS
from treecore._boosting.results import GradientBoostingResults
from treecore._boosting.scaling import Scaling, choose_scaling
from treecore._boosting.trainer import summarize_table
from treecore._common.arrays import Floats, Indices, Ints
from treecore._estimators.booster_settings import create_trainer
from treecore._model.model import Model

from .binning import bin_shard, map_value_counts
from .boosting_run import ShardedProblem
from .dataset import ShardedDataset
from .partitions import Partitions
from .shard import Shard

CACHE_BYTES_PER_ROW = 30  # and as many for each output


def _count_kept_rows(shard: Shard) -> dict[int, int]:
    return {shard.first_row: int(np.count_nonzero(shard.get_weights()))}


def _keep_weighted_rows(first_row: int, shard: Shard) -> Shard:
    weights = shard.get_weights()
    rows = np.flatnonzero(weights)
    return Shard(first_row, shard.X[rows], shard.y[rows], weights[rows], {})


def _drop_unweighted_rows(partitions: Partitions) -> None:
    by_first_row = partitions.map_reduce(_count_kept_rows, lambda parts: dict(ChainMap(*parts)))
    counts = [count for _, count in sorted(by_first_row.items())]
    partitions.select(np.flatnonzero(counts).tolist())
    partitions.update(_keep_weighted_rows, list(accumulate(filter(None, counts), initial=0)))


def _plan_bins(
    partitions: Partitions, n_categories: Ints, row_count: int, max_bins: int
) -> BinPlan:
    """Return the result of ``plan_bins`` for all rows."""

    def plan_column(values: Floats, counts: Indices) -> tuple[Floats, int]:
        edges = compute_edges(values, counts, max_bins) if len(values) > 1 else np.empty(0)
        return edges, len(values)

    numeric = np.flatnonzero(n_categories == 0).tolist()
    plans = map_value_counts(partitions, numeric, select_sample_rows(row_count), plan_column)
    few_valued = [j for j in numeric if plans[j][1] < max_bins and row_count > MAX_SAMPLE_ROWS]
    few_valued += np.flatnonzero(n_categories == 1).tolist()
    plans |= map_value_counts(partitions, few_valued, None, plan_column)
    edges = [plans[j][0] if count < 2 else np.arange(count) for j, count in enumerate(n_categories)]
    edges = [np.arange(float(len(e))) if n else e for e, n in zip(edges, n_categories, strict=True)]
    return create_plan(n_categories, edges, [-1 if 0 < len(e) <= MAX_BINS else 0 for e in edges])


def _scale_shard(scaling: Scaling, has_weights: bool, shard: Shard) -> Shard:
    weights = scaling.scale_weights(shard.weights) if has_weights else None
    return replace(shard, y=scaling.scale_targets(shard.y), weights=weights)


def _keep_only_bins(plan: BinPlan, cache_bytes_per_row: int, shard: Shard) -> Shard:
    """Thresholds are edges of bins, so the values, which take most memory, are not needed."""
    shard, X = bin_shard(plan, cache_bytes_per_row, shard), np.empty((0, shard.X.shape[1]))
    assert shard.matrix is not None
    return replace(shard, X=X, matrix=shard.matrix._replace(X=X))


def _create_problem(
    trainer: Any, partitions: Partitions, dataset: ShardedDataset
) -> tuple[ShardedProblem, Scaling]:
    totals, objective = dataset.totals, trainer.objective
    y_range = totals.y_ranges[1, :, 0]
    objective.check_targets(y_range)
    if dataset.n_kept_rows < dataset.row_count:
        _drop_unweighted_rows(partitions)
    scaling = choose_scaling(objective, y_range, np.array([totals.max_weight]))
    if any(scaling) or totals.has_weight_arrays != dataset.has_weights:
        partitions.update(partial(_scale_shard, scaling, dataset.has_weights))
    plan = _plan_bins(
        partitions, dataset.schema.n_categories, dataset.n_kept_rows, trainer.max_bins
    )
    partitions.update(
        partial(_keep_only_bins, plan, CACHE_BYTES_PER_ROW * (1 + objective.output_count))
    )
    problem = ShardedProblem(
        *(partitions, plan, scaling.scale_objective(objective), trainer.constraints),
        *(dataset.n_kept_rows, max(dataset.n_classes or [0]), dataset.has_weights, trainer.seed),
    )
    return problem, scaling


def train_booster(
    booster: Any, partitions: Partitions, dataset: ShardedDataset
) -> tuple[Model, GradientBoostingResults]:
    trainer = create_trainer(booster, dataset, booster._create_objective(dataset))
    problem, scaling = _create_problem(trainer, partitions, dataset)
    row_count, (_, weight, total, *_) = problem.fit_row_count, problem.sum_targets(0)
    min_weight = float(scaling.scale_weights(dataset.totals.min_weight))
    means = (min_weight, float(weight / row_count)), float(total / weight)
    table = summarize_table(problem.objective, row_count, dataset.X.shape[1], *means)
    folds = [min(1 / FOLD_COUNT, MAX_HELD_OUT_ROWS / row_count)] * (row_count >= 2 * FOLD_COUNT)
    trainer = replace(trainer, given=trainer.given | {"linear_leaves": False}, thread_count=1)
    return trainer.solve_problem(dataset, problem, table, scaling, lambda: folds)
