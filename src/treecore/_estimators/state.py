"""The fitted state of an estimator."""

from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np

from treecore._common.arrays import Floats
from treecore._model.model import Model
from treecore._model.results import StoredResults, check_array


class Results(Protocol):
    """The frozen record of what a trainer computed besides the model."""

    def encode(self) -> StoredResults:
        """Return the entries of a model file's ``extras``."""

    @classmethod
    def decode(cls, stored: StoredResults, model: Model) -> Self:
        """Invert `encode`. Raise ValueError if an entry is inconsistent with `model`."""


class NoResults:
    """The results of a trainer that computes only the model."""

    def encode(self) -> StoredResults:
        return {}

    @classmethod
    def decode(cls, stored: StoredResults, model: Model) -> Self:
        return cls()


@dataclass(frozen=True, slots=True, eq=False)
class FittedState[R: Results]:
    """The outcome of one ``fit``.

    ``fit`` replaces the state in one assignment and each public method reads it once, so a call
    that overlaps a refit uses either the old state or the new one.
    """

    model: Model
    results: R
    class_weights: Floats | None = None

    def encode_results(self) -> StoredResults:
        """Return everything but the trees, as a model file's ``extras``."""
        stored = self.results.encode()
        if self.class_weights is not None:
            stored["class_weights"] = self.class_weights
        if self.model.cost_matrix is not None:
            stored["cost_matrix"] = self.model.cost_matrix
        return stored


def decode_state(
    model: Model, stored: StoredResults, results_type: type[Results]
) -> FittedState[Any]:
    """Invert `FittedState.encode_results`, and validate the entries."""
    if (class_weights := stored.get("class_weights")) is not None:
        output_count, class_count = model.output_shape
        check_array("class_weights", class_weights, np.float64, (output_count, class_count + 1))
        if not (class_weights >= 0).all():
            raise ValueError("class_weights has a negative or NaN entry")
    if "cost_matrix" in stored:
        model = replace(model, cost_matrix=stored["cost_matrix"])
    return FittedState(model, results_type.decode(stored, model), class_weights)
