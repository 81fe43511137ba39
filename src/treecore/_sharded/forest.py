"""Train a forest on shards, with its out-of-bag score."""

from collections.abc import Callable
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from treecore._common.arrays import Floats
from treecore._ensemble.forest import ForestResults, check_tree_sum
from treecore._ensemble.forest_growth import ForestParameters
from treecore._ensemble.out_of_bag import (
    OutOfBagEvaluator,
    OutOfBagResults,
    warn_of_always_drawn_rows,
)
from treecore._estimators.methods.forest import resolve_forest_parameters
from treecore._estimators.parameters import draw_seeds
from treecore._model.model import Model
from treecore._pruning.cost_complexity import prune_tree
from treecore._tree.decisions import select_classes
from treecore._tree.tree import Tree

from .dataset import ShardedDataset, add_results, balance_classes, sum_class_weights
from .grower import ShardedGrower
from .partitions import Partitions
from .samples import Sample
from .shard import Shard, sum_exactly

MIN_CERTAIN_DRAWS = 100  # with fewer expected draws, a sample could be empty


def _sum_draws(class_count: int, samples: list[Sample], shard: Shard) -> Any:
    """Return each sample's draws by output and class."""
    if not class_count:
        return np.array([[[sample.draw_counts(shard).sum()]] for sample in samples])
    return np.array([sum_class_weights(class_count, shard, s.draw_counts(shard)) for s in samples])


def _create_samples(
    grower: ShardedGrower, parameters: ForestParameters, seeds: list[int]
) -> list[Sample]:
    if parameters.n_draws is None:
        return [Sample(index) for index in range(len(seeds))]
    totals = grower.dataset.totals
    rate = float(parameters.n_draws / totals.weight * Fraction(grower.weight_unit))
    is_unequal = totals.min_weight < totals.max_weight
    samples = [Sample(index, seed, rate, is_unequal) for index, seed in enumerate(seeds)]
    # Withholding can also empty a sample, if a few rows have all the weight.
    is_certain = min(parameters.n_draws, totals.weight / totals.max_weight) >= MIN_CERTAIN_DRAWS
    pending = [] if is_certain and not parameters.balance_each_sample else list(samples)
    while pending:
        sum_draws = partial(_sum_draws, grower.context.class_count, pending)
        all_draws, checked, pending = (
            grower.partitions.map_reduce(sum_draws, add_results),
            pending,
            [],
        )
        for sample, draws in zip(checked, all_draws, strict=True):
            if not draws.any():
                pending.append(
                    sample._replace(seed=(sample.seed + 1) % 2**64, withholds_rows=False)
                )
                continue
            table = balance_classes(draws) if parameters.balance_each_sample else None
            samples[sample.tree_index] = sample._replace(class_weights=table)
    return samples


def _sum_out_of_bag(
    trees: tuple[Tree, ...],
    samples: list[Sample],
    loss_name: str,
    dataset: ShardedDataset,
    exponent: int,
    weight_unit: float,
    shard: Shard,
) -> Any:
    """Return the always drawn and the scored rows, sums for the score, and sums for the curve."""
    weights = shard.get_weights() / (dataset.totals.max_weight / weight_unit)
    first_votes = np.full(len(weights), len(trees))

    def count_draws(index: int) -> Floats:
        counts = samples[index].draw_counts(shard)
        np.minimum(first_votes, index, out=first_votes, where=counts == 0)
        return counts

    y = np.ldexp(shard.y, exponent) if exponent else shard.y
    evaluator = OutOfBagEvaluator(
        trees, [], count_draws, shard.X, y, weights, loss_name, dataset.cost_matrix
    )
    outputs, curve = evaluator.compute_outputs(1)
    curve_weights = np.bincount(first_votes, weights, len(trees) + 1)[:-1].cumsum()
    is_scored = (first_votes < len(trees)) & (weights > 0)
    y, outputs = y[is_scored], outputs[is_scored]
    if dataset.classes is None:
        terms = np.ldexp([y - outputs[:, :, 0], y - trees[0].value[0, :, 0]], -exponent).mT
        sums = [sum_exactly(term) for term in (*terms[0] ** 2, *terms[1] ** 2, *terms[1])]
    else:
        sums = [(select_classes(outputs, dataset.cost_matrix) == y).all(axis=1).sum()]
    counts = int((first_votes == len(trees)).sum()), int(is_scored.sum())
    losses = np.where(curve_weights > 0, curve, 0) * curve_weights
    return np.array([*counts, *sums, *losses, *curve_weights], object)


def _compute_r_squared(row_count: int, sums: Any) -> float:
    """As ``compute_r_squared``, from each output's squared errors, squares and sum."""
    scores = []
    for error, squares, total in sums.reshape(3, -1).T:
        variation = squares - total * total / row_count
        scores.append(1 - error / variation if variation > 1e-14 * squares else not error)
    return float(sum(scores) / len(scores)) if row_count > 1 else np.nan


def _evaluate_out_of_bag(
    grower: ShardedGrower, trees: tuple[Tree, ...], samples: list[Sample], loss_name: str
) -> OutOfBagResults:
    dataset, units = grower.dataset, (grower.targets.exponent, grower.weight_unit)
    evaluate = partial(_sum_out_of_bag, trees, samples, loss_name, dataset, *units)
    totals = grower.partitions.map_reduce(evaluate, add_results)
    (always_drawn_count, row_count), sums, curve_sums = np.split(totals, [2, -2 * len(trees)])
    losses, weights = curve_sums.astype(np.float64).reshape(2, -1)
    is_biased = bool(always_drawn_count) and samples[0].withholds_rows
    if always_drawn_count:
        warn_of_always_drawn_rows(always_drawn_count, is_biased)
    score = np.nan
    if row_count and not is_biased:
        score = sums[0] / row_count if dataset.classes else _compute_r_squared(row_count, sums)
    return OutOfBagResults(float(score), losses / np.where(weights, weights, np.nan))


def train_forest(
    forest: Any, partitions: Partitions, dataset: ShardedDataset, report_tree: Callable[[], object]
) -> tuple[Model, ForestResults]:
    parameters, count = resolve_forest_parameters(forest, dataset), int(forest.n_estimators)
    check_tree_sum(dataset, count)
    seeds = np.array(draw_seeds(forest.random_state, 2 * count), np.uint64).reshape(-1, 2)
    grower = ShardedGrower(
        partitions, dataset, parameters.growth, count, bool(forest.bootstrap), bool
    )
    samples, trees = _create_samples(grower, parameters, seeds[:, 0].tolist()), []
    for tree in grower.grow_trees(list(zip(samples, seeds[:, 1].tolist(), strict=True))):
        trees.append(prune_tree(tree, parameters.ccp_alpha) if parameters.ccp_alpha else tree)
        report_tree()
    out_of_bag = OutOfBagResults()
    if forest.oob_score:
        out_of_bag = _evaluate_out_of_bag(grower, tuple(trees), samples, forest._get_loss_name())
    model = Model(dataset.schema, tuple(trees), dataset.classes)
    return model, ForestResults(seeds, None, parameters.ccp_alpha, out_of_bag, None)
