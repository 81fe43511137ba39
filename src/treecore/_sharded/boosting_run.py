"""The loop over rounds of boosting, with the rows on the workers."""

import uuid
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treecore._boosting.bins import BinPlan, encode_bins
from treecore._boosting.objectives import Objective
from treecore._boosting.parameters import Constraints, TreeParameters
from treecore._boosting.rounds import BoostingRun
from treecore._common.arrays import Floats
from treecore._common.dispatch import load_kernel
from treecore._tree.tree import LEAF, Tree

from .boosting_exchange import (
    FinishedRound,
    RoundRequest,
    RoundResponse,
    RunSettings,
    answer_round,
    get_exponents,
    merge_round_responses,
)
from .dataset import add_results, sum_class_weights
from .partitions import Partitions
from .shard import Shard, sum_exactly


@dataclass(frozen=True, eq=False)
class ShardedProblem:
    """What all runs of a fit share. The shards have only rows of positive weight."""

    partitions: Partitions
    plan: BinPlan
    objective: Objective
    constraints: Constraints
    fit_row_count: int
    class_count: int
    is_weighted: bool
    seed: int
    first_round: int = 0
    _target_sums: dict[float, Any] = field(default_factory=dict)

    def create_settings(self, held_out_fraction: float) -> RunSettings:
        """The base score is left at 0."""
        base_score = np.zeros(self.objective.output_count)
        return RunSettings(
            *(uuid.uuid4().hex, self.objective, self.constraints, base_score),
            *(self.fit_row_count, held_out_fraction, self.seed),
        )

    def sum_targets(self, held_out_fraction: float) -> Any:
        if held_out_fraction not in self._target_sums:
            add = partial(_sum_targets, self.class_count, self.create_settings(held_out_fraction))
            self._target_sums[held_out_fraction] = self.partitions.map_reduce(add, add_results)
        return self._target_sums[held_out_fraction]

    def start_run(
        self, recipe: TreeParameters, held_out: Any, keeps_trees: bool, thread_count: int
    ) -> BoostingRun:
        """`held_out` is a fraction of the rows, or None. A recovery needs the trees of any run."""
        return ShardedRun(self, recipe, held_out or 0)


def _sum_targets(class_count: int, run: RunSettings, shard: Shard) -> Any:
    """Return the held-out weight, the training weight, and its sum by class or times y."""
    weights, is_training = shard.weights, run.select_training_rows(shard)
    totals: list[Any]
    if weights is None:
        weights, totals = is_training * 1.0, [int((~is_training).sum()), int(is_training.sum())]
    else:
        totals = [sum_exactly(weights[~is_training]), sum_exactly(weights[is_training])]
        weights = weights * is_training
    if class_count:
        return np.array([*totals, *sum_class_weights(class_count, shard, weights)[0]], object)
    return np.array([*totals, sum_exactly(weights * shard.y[:, 0])], object)


def _sum_derivatives(run: RunSettings, score: float, shard: Shard) -> Any:
    derivatives = run.objective.compute_derivatives(
        shard.y[:, 0], np.full((1, len(shard.y)), score)
    )
    weights = shard.get_weights() * run.select_training_rows(shard)
    return np.array([sum_exactly(terms[0] * weights) for terms in derivatives], object)


@dataclass(frozen=True, eq=False)
class _AveragedObjective(Objective):
    """An objective with one output, whose only row stands for all training rows."""

    sum_derivatives: Any = None

    def compute_derivatives(self, y: NDArray[Any], raw: Floats) -> Floats:
        return self.sum_derivatives(raw.item()).astype(np.float64).reshape(2, 1, 1)


class ShardedRun(BoostingRun):
    """The exchange that ends a round also fetches the sums of the next round's roots."""

    def __init__(self, problem: Any, recipe: TreeParameters, held_out_fraction: float) -> None:
        self.problem, self.recipe, self.trees = problem, recipe, []
        self.training_losses, self.validation_losses = [], []
        run = problem.create_settings(held_out_fraction)
        held_out_weight, weight, *sums = problem.sum_targets(held_out_fraction)
        self.total_weights = [float(weight), float(held_out_weight)]
        self.base_score = self._minimize_loss(run, np.array([float(s / weight) for s in sums]))
        self._kernel = load_kernel("_boosting.grower")
        leaf_count = recipe.count_max_leaves(problem.fit_row_count)
        shape = 2 * leaf_count, len(problem.plan.n_categories)
        self.grower = self._kernel.BoostGrower(
            encode_bins(np.broadcast_to(np.nan, shape), problem.plan, None, 1),
            *(problem.objective, np.zeros(shape[0])),
            *(
                np.ones(shape[0]) if problem.is_weighted else None,
                problem.constraints,
                leaf_count,
                1,
            ),
        )
        self._run = run._replace(base_score=self.base_score)
        self._magnitudes = np.ones((problem.objective.output_count, 2))
        self._start_round(None)

    def _minimize_loss(self, run: RunSettings, means: Floats) -> Floats:
        """`means` has the fraction of each class, or the mean target."""
        problem: Any = self.problem
        if problem.class_count:
            return run.objective.compute_base_score(np.arange(len(means)), means, None)

        def sum_derivatives(score: float) -> Any:
            sums = problem.partitions.map_reduce(partial(_sum_derivatives, run, score), add_results)
            return sums / self.total_weights[0]

        objective = _AveragedObjective(
            run.objective.name, run.objective.parameters, None, sum_derivatives
        )
        return objective.compute_base_score(means, None, None)

    def _exchange(self, **changes: Any) -> RoundResponse:
        request, count = self._request._replace(**changes), len(self.base_score)
        problem: Any = self.problem
        while True:
            answer = partial(answer_round, request)
            response = problem.partitions.reduce(answer, merge_round_responses)
            if response.oldest_round == request.round_index:
                return response
            rounds = range(response.oldest_round, request.round_index)
            request = request._replace(history=[self.trees[r * count :][:count] for r in rounds])

    def _start_round(self, last_round: FinishedRound | None) -> None:
        count, index = len(self.base_score), len(self.training_losses)
        recipe, seed = self.recipe, (self.problem.seed + index) % 2**64
        nothing: list[list[Any]] = [[]] * count
        self._request = RoundRequest(
            self._run, index, recipe, seed, self._magnitudes, None, [], nothing, nothing, nothing
        )
        history = [self.trees[-count:]] if index else []
        response = self._exchange(
            last_round=last_round, history=history, summed_nodes=[[0]] * count
        )
        self._record_total_losses(*map(float, response.losses))
        is_guessed = get_exponents(response.magnitudes) == get_exponents(self._magnitudes)
        self._magnitudes = response.magnitudes
        self._request = self._request._replace(magnitudes=response.magnitudes)
        if not is_guessed:
            response = self._exchange(summed_nodes=[[0]] * count)
        self._planners = [
            self._kernel.TreePlanner(self.grower, recipe, k, seed) for k in range(count)
        ]
        for planner, sums in zip(self._planners, response.sums, strict=True):
            planner.sums[0] = sums[0]

    def _plan_trees(self) -> tuple[list[Tree], list[list[int]]]:
        pairs = zip(self._planners, self._magnitudes, strict=True)
        plans = [planner.plan_tree(self._run.row_count, *maxima) for planner, maxima in pairs]
        return [tree for tree, _ in plans], [nodes for _, nodes in plans]

    def add_round(self) -> None:
        problem: Any = self.problem
        splits = [planner.splits for planner in self._planners]
        trees, requested = self._plan_trees()
        while any(requested):
            response = self._exchange(splits=splits, summed_nodes=requested)
            for planner, nodes, sums in zip(self._planners, requested, response.sums, strict=True):
                planner.sums.update(zip(nodes, sums, strict=True))
            trees, requested = self._plan_trees()
        values = list(map(_map_leaf_values, trees, splits, strict=True))
        if problem.is_weighted:
            response = self._exchange(splits=splits, weighed_nodes=list(map(list, values)))
            for planner, own, sums in zip(self._planners, values, response.weights, strict=True):
                planner.weights.update(zip(own, map(float, sums), strict=True))
            trees, _ = self._plan_trees()
        self.trees += trees
        self._start_round(FinishedRound(splits, values))


def _map_leaf_values(tree: Tree, splits: list[Any]) -> dict[int, float]:
    """Return the value of each leaf, by its node among the `splits` that were tried."""
    left_children = {split[0]: 2 * index + 1 for index, split in enumerate(splits)}
    nodes, values = {0: 0}, {}
    for index, right in enumerate(tree.children_right.tolist()):
        if right == LEAF:
            values[nodes[index]] = tree.value.item(index)
        else:
            nodes[index + 1] = left_children[nodes[index]]
            nodes[right] = nodes[index + 1] + 1
    return values
