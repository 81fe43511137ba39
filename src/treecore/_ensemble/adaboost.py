"""AdaBoost over decision stumps, for any number of classes (SAMME)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from treecore._common.arrays import Floats
from treecore._common.progress import track_progress
from treecore._data.dataset import Dataset
from treecore._growth.parameters import GrowthParameters
from treecore._model.aggregation import WeightedVote
from treecore._model.elementary import compute_exp, compute_log
from treecore._model.links import Link
from treecore._model.model import Model
from treecore._model.results import StoredResults, check_array
from treecore._tree.tree import Tree

from .stump_fitter import StumpFitter

# Log odds below this differ from those of random guessing only by rounding.
_MIN_LOG_ODDS = 1e-12


@dataclass(frozen=True, eq=False)
class BoostingResults:
    """`errors` is the fraction of its round's weight that each stump misclassified."""

    errors: Floats

    def encode(self) -> StoredResults:
        return {"errors": self.errors}

    @classmethod
    def decode(cls, stored: StoredResults, model: Model) -> Self:
        check_array("errors", stored["errors"], np.float64, (len(model.trees),))
        return cls(stored["errors"])


@dataclass(frozen=True)
class AdaBoostTrainer:
    """Trains up to `stump_count` stumps, each on the weights that the previous one updated."""

    growth: GrowthParameters
    stump_count: int
    learning_rate: float
    n_threads: int
    verbose: bool

    def train(self, dataset: Dataset) -> tuple[Model, BoostingResults]:
        rounds = []
        with track_progress(self.verbose, "stump", self.stump_count) as advance:
            for result in self._run_rounds(dataset):
                rounds.append(result)
                advance()
        stumps, votes, errors = zip(*rounds, strict=True)
        if not 0 < sum(votes) < math.inf:
            raise ValueError(
                f"learning_rate={self.learning_rate} makes the votes overflow or underflow. "
                "Choose a value closer to 1."
            )
        aggregation = WeightedVote(np.array(votes))
        model = Model(dataset.schema, stumps, dataset.classes, aggregation, Link.SAMME)
        return model, BoostingResults(np.array(errors))

    def _run_rounds(self, dataset: Dataset) -> Iterator[tuple[Tree, float, float]]:
        """Yield each stump with its vote and its error."""
        fitter = StumpFitter(dataset, self.growth, self.n_threads)
        for index in range(self.stump_count):
            stump, correct, incorrect = fitter.fit_stump()
            error, class_count = incorrect / (correct + incorrect), stump.value.shape[2]
            log_odds = compute_log(correct / incorrect * (class_count - 1)) if incorrect else 0.0
            if log_odds <= _MIN_LOG_ODDS:
                # The first stump is kept regardless, since a model needs one.
                if not incorrect or index == 0:
                    yield stump, 1.0, error
                return
            vote = self.learning_rate * log_odds
            yield stump, vote, error
            # Scaling the correct rows down, rather than the others up, cannot overflow.
            factor = float(compute_exp(-vote))
            total = incorrect + correct * factor
            fitter.rescale_weights(factor / total, 1 / total)
