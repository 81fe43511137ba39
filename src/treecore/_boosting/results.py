"""What gradient boosting computes besides the model."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from treecore._common.arrays import Floats
from treecore._model.model import Model
from treecore._model.results import StoredResults, check_array

from .objectives import LOSS_NAMES, Objective

PARAMETER_RANGES = {"huber": (0, np.inf), "quantile": (0, 1), "tweedie": (1, 2)}


@dataclass(frozen=True, eq=False)
class GradientBoostingResults:
    """The learning curves, as negative mean losses, and the built-in loss that ``loss`` uses."""

    train_score: Floats
    validation_score: Floats
    loss_name: str
    loss_parameters: Floats

    def get_objective(self) -> Objective:
        return Objective(self.loss_name, self.loss_parameters)

    def encode(self) -> StoredResults:
        return dict(vars(self))

    @classmethod
    def decode(cls, stored: StoredResults, model: Model) -> Self:
        results = cls(*(stored[name] for name in cls.__match_args__))
        if model.summation is None or results.loss_name not in LOSS_NAMES:
            raise ValueError(f"loss_name {results.loss_name!r:.100} is not that of a booster")
        output_count = len(model.summation.base_score)
        round_count = len(model.trees) // output_count
        indices = np.tile(np.arange(output_count), round_count)
        if not np.array_equal(model.summation.output_indices, indices):
            raise ValueError("output_indices does not consist of whole rounds")
        check_array("train_score", results.train_score, np.float64, (round_count + 1,))
        size = np.size(results.validation_score)
        check_array("validation_score", results.validation_score, np.float64, (size,))
        check_array("loss_parameters", results.loss_parameters, np.float64, (output_count,))
        low, high = PARAMETER_RANGES.get(results.loss_name, (-np.inf, np.inf))
        if not ((low < results.loss_parameters) & (results.loss_parameters < high)).all():
            raise ValueError(f"loss_parameters has an entry outside ({low}, {high})")
        if results.get_objective().link is not model.link:
            raise ValueError(f"loss_name {results.loss_name!r} does not have the model's link")
        return results
