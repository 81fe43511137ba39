"""What the client asks of the shards in a round of boosting, and how a worker answers."""

import math
import operator
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treecore._boosting.objectives import Objective
from treecore._boosting.parameters import Constraints, TreeParameters
from treecore._common.arrays import Floats
from treecore._common.dispatch import load_kernel
from treecore._tree.tree import Tree

from .shard import Shard, sum_exactly

GOLDEN_RATIO = 0.6180339887498949


class RunSettings(NamedTuple):
    """What is constant while one sum of trees grows. `key` tells it from other runs."""

    key: str
    objective: Objective
    constraints: Constraints
    base_score: Floats
    row_count: int
    held_out_fraction: float
    seed: int

    def select_training_rows(self, shard: Shard) -> NDArray[np.bool_]:
        """Held-out rows are spread evenly over the table, by no period of it."""
        if not self.held_out_fraction:
            return np.ones(len(shard.y), bool)
        rows = np.arange(shard.first_row, shard.first_row + len(shard.y))
        return np.modf(rows * GOLDEN_RATIO + self.seed / 2**64)[0] >= self.held_out_fraction


class FinishedRound(NamedTuple):
    """By output: a round's splits, and the value of each node that is a leaf."""

    splits: list[list[Any]]
    leaf_values: list[dict[int, float]]


class RoundRequest(NamedTuple):
    """Lists are by output.

    Attributes
    ----------
    magnitudes : ndarray of shape (n_outputs, 2)
        A guess of the maximum gradient and hessian, which decide the fixed point.
    last_round : FinishedRound or None
    history : list of list of Tree
        The trees of the latest rounds, for a shard that has lost its cache or its predictions.
    """

    run: RunSettings
    round_index: int
    parameters: TreeParameters
    seed: int
    magnitudes: Floats
    last_round: FinishedRound | None
    history: list[list[Tree]]
    splits: list[list[Any]]
    summed_nodes: list[list[int]]
    weighed_nodes: list[list[int]]


class RoundResponse(NamedTuple):
    """If `oldest_round` is below the request's, a shard needs history, and the rest is void."""

    oldest_round: int
    magnitudes: Floats
    losses: Any
    sums: list[NDArray[np.int64]]
    weights: list[Any]


def get_exponents(magnitudes: Any) -> list[int]:
    return [math.frexp(magnitude)[1] for magnitude in np.ravel(magnitudes).tolist()]


class ShardRun:
    """The cache of one shard. Its raw predictions survive pickling, as the shard's checkpoint."""

    def __init__(self, shard: Shard, run: RunSettings) -> None:
        self.kernel = load_kernel("_boosting.grower")
        assert shard.matrix is not None
        placeholder = np.broadcast_to(np.nan, (len(shard.y), shard.X.shape[1]))
        self.matrix = shard.matrix._replace(X=placeholder)
        self.grower = self.kernel.BoostGrower(
            self.matrix, run.objective, shard.y[:, 0], shard.weights, run.constraints, 1, 1
        )
        self.grower.set_training_rows(run.select_training_rows(shard).view(np.uint8))
        key, index, raw = shard.checkpoint or ("", 0, None)
        self.key, self.round_index = run.key, index if key == run.key else 0
        self.grower.raw[:] = raw if key == run.key else run.base_score[:, None]
        self.trees: list[Any] = []
        self.exponents: list[int] = []  # of the fixed point that `trees` were started with
        self.losses = np.zeros(2, object)

    def catch_up(self, shard: Shard, request: RoundRequest) -> bool:
        """Add earlier rounds to the raw predictions. Return whether the request has enough."""
        behind = request.round_index - self.round_index
        last_round = request.last_round if behind == 1 and self.exponents else None
        if behind <= 0 or (behind > len(request.history) and last_round is None):
            return not behind
        with shard.lock:
            if last_round is not None:
                for tree, splits, values in zip(self.trees, *last_round, strict=True):
                    tree.apply_splits(splits)
                    tree.add_leaf_values(values)
            else:
                self._add_trees(request.history[-behind:])
            self.round_index, self.trees, self.exponents = request.round_index, [], []
            shard.checkpoint = self.key, self.round_index, self.grower.raw
        return True

    def _add_trees(self, rounds: list[list[Tree]]) -> None:
        X = self.matrix.decode_values()
        for trees in rounds:
            for raw, tree in zip(self.grower.raw, trees, strict=True):
                raw += tree.value.take(tree.apply(X))

    def start_round(self, shard: Shard, request: RoundRequest) -> bool:
        """Return whether the request's fixed point is wide enough for this shard."""
        if self.exponents == (exponents := get_exponents(request.magnitudes)):
            return True
        losses = self.grower.compute_derivatives()
        self.losses = np.array([Fraction(x) if math.isfinite(x) else x for x in losses], object)
        self.trees = [self.kernel.ShardTree(self.grower, k) for k in range(len(self.grower.raw))]
        self.exponents = []
        if not (self.get_magnitudes().ravel() < np.ldexp(1.0, exponents)).all():
            return False
        for tree, magnitudes in zip(self.trees, request.magnitudes, strict=True):
            rows = shard.first_row, request.run.row_count
            tree.start_tree(request.parameters, request.seed, *rows, *magnitudes)
        self.exponents = exponents
        return True

    def get_magnitudes(self) -> Floats:
        return np.array([tree.magnitudes for tree in self.trees])


def answer_round(request: RoundRequest, shards: list[Shard]) -> RoundResponse:
    assert shards[0].matrix is not None
    size, oldest_round = len(shards[0].matrix.plan.edges) + 2, request.round_index
    sums = [np.zeros((len(nodes), size, 2), np.int64) for nodes in request.summed_nodes]
    weights = [np.zeros(len(nodes), object) for nodes in request.weighed_nodes]
    magnitudes, losses = np.zeros_like(request.magnitudes), np.zeros(2, object)
    for shard in shards:
        if (state := shard.cache.get(request.run.key)) is None:
            state = ShardRun(shard, request.run)
            shard.cache = {request.run.key: state}
        if not state.catch_up(shard, request):
            oldest_round = min(oldest_round, state.round_index)
            continue
        is_started = state.start_round(shard, request)
        magnitudes, losses = np.maximum(magnitudes, state.get_magnitudes()), losses + state.losses
        for output, tree in enumerate(state.trees if is_started else []):
            tree.apply_splits(request.splits[output])
            tree.add_sums(request.summed_nodes[output], sums[output])
            for index, node in enumerate(request.weighed_nodes[output]):
                assert shard.weights is not None
                weights[output][index] += sum_exactly(shard.weights[tree.get_sampled_rows(node)])
    return RoundResponse(oldest_round, magnitudes, losses, sums, weights)


def merge_round_responses(responses: list[RoundResponse]) -> RoundResponse:
    merged = responses[0]
    for response in responses[1:]:
        merged = RoundResponse(
            min(merged.oldest_round, response.oldest_round),
            np.maximum(merged.magnitudes, response.magnitudes),
            merged.losses + response.losses,
            list(map(operator.add, merged.sums, response.sums, strict=True)),
            list(map(operator.add, merged.weights, response.weights, strict=True)),
        )
    return merged._replace(sums=[np.require(sums, requirements="A") for sums in merged.sums])
