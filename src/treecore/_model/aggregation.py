"""How a model combines its trees: the sum of their node outputs, over a divisor."""

from dataclasses import dataclass

import numpy as np

from treecore._common.arrays import Floats, Frozen, Ints
from treecore._tree.tree import Tree


@dataclass(frozen=True)
class Mean:
    """The mean of the leaves' values."""

    weights = None

    def get_divisor(self, tree_count: int) -> float:
        return tree_count

    def get_node_outputs(self, tree: Tree, index: int) -> Floats:
        return tree.value


@dataclass(frozen=True, eq=False)
class WeightedVote:
    """Each class's fraction of the votes. Tree i casts ``weights[i]`` for its majority class."""

    weights: Floats

    def __post_init__(self) -> None:
        weights = self.weights
        is_vector = isinstance(weights, np.ndarray) and weights.ndim == 1
        if not (is_vector and weights.dtype == np.float64):
            raise ValueError("vote_weights is not a vector of float64")
        if (weights < 0).any() or not 0 < weights.sum() < np.inf:
            raise ValueError("vote_weights has a negative entry, or no finite positive total")
        weights.setflags(write=False)

    def get_divisor(self, tree_count: int) -> float:
        return float(self.weights.sum())

    def get_node_outputs(self, tree: Tree, index: int) -> Floats:
        value = tree.value
        is_majority = np.arange(value.shape[2]) == value.argmax(axis=2, keepdims=True)
        return is_majority * self.weights[index]


@dataclass(frozen=True, eq=False)
class Sum(Frozen):
    """The raw outputs of a booster: scalar tree i adds to ``base_score[output_indices[i]]``."""

    base_score: Floats
    output_indices: Ints
    weights = None

    def __post_init__(self) -> None:
        self._freeze("base_score", np.float64, (None,))
        self._freeze("output_indices", np.int32, (None,))
        indices = self.output_indices
        if not np.isfinite(self.base_score).all():
            raise ValueError("base_score has an entry that is not finite")
        if ((indices < 0) | (indices >= len(self.base_score))).any():
            raise ValueError("output_indices has an entry that is not an index in base_score")

    def get_divisor(self, tree_count: int) -> float:
        return 1.0

    def get_node_outputs(self, tree: Tree, index: int) -> Floats:
        return tree.value


type Aggregation = Mean | WeightedVote | Sum

MEAN = Mean()
