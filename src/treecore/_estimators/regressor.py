"""The base class of regressors."""

from typing import Any

import numpy as np

from treecore._common.arrays import Floats
from treecore._criteria.losses import compute_row_losses
from treecore._data import Schema, check_weights, encode_numbers
from treecore._data.alignment import check_alignment
from treecore._data.dataset import Dataset
from treecore._data.sparse import EncodedMatrix

from .base import Estimator
from .scikit_learn import warn_of_undefined_metric
from .state import FittedState


class Regressor(Estimator):
    """Gives an estimator ``predict``, ``predict_one``, ``score`` and ``loss`` for numbers."""

    def predict(self, X: Any) -> Floats:
        """Return the predictions, of shape (n_rows,), or (n_rows, n_outputs) for several."""
        outputs = self._compute_outputs(self._get_model(), X)
        return outputs[:, 0, 0] if outputs.shape[1] == 1 else outputs[:, :, 0]

    def predict_one(self, row: Any) -> Any:
        """Predict one row, given as a sequence or as a mapping by column name.

        Returns a float, or an array of one per output if there are several.
        """
        outputs = self._get_model().predict_row(row)
        return outputs[0] if len(outputs) == 1 else np.array(outputs)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the coefficient of determination, R², averaged over outputs; NaN for one row."""
        state = self._get_state()
        check_alignment(X=X, y=y, sample_weight=sample_weight)
        predicted = self._compute_outputs(state.model, X)[:, :, 0]
        targets, weights = self._encode_validation_targets(state, y, len(predicted), sample_weight)
        return compute_r_squared(targets, predicted, weights)

    def loss(self, X: Any, y: Any) -> Floats:
        """Return each row's loss by the criterion, averaged over outputs.

        That is the squared error, the absolute error, or half the Poisson deviance.
        """
        state = self._get_state()
        check_alignment(X=X, y=y)
        outputs = self._compute_outputs(state.model, X)
        targets, _ = self._encode_validation_targets(state, y, len(outputs), None)
        return compute_row_losses(self._get_loss_name(), targets, outputs)

    def _get_loss_name(self) -> str:
        return getattr(self, "criterion", "squared_error")

    def _create_dataset(
        self, schema: Schema, X: EncodedMatrix, y: Any, weights: Floats | None
    ) -> Dataset:
        targets = encode_numbers(y, X.shape[0])
        if self._get_loss_name() == "poisson":
            counts = targets if weights is None else targets[weights > 0]
            if not counts.any(axis=0).all():
                raise ValueError("criterion='poisson' needs some y above zero in every output.")
        return Dataset(schema, X, targets, weights)

    def _encode_validation_targets(
        self, state: FittedState[Any], y: Any, n_rows: int, sample_weight: Any
    ) -> tuple[Floats, Floats | None]:
        targets, n_outputs = encode_numbers(y, n_rows), state.model.n_outputs
        if targets.shape[1] != n_outputs:
            raise ValueError(
                f"y has {targets.shape[1]} columns, but the model was fitted on {n_outputs}."
            )
        return targets, check_weights(sample_weight, n_rows)


def compute_r_squared(targets: Floats, predicted: Floats, weights: Floats | None) -> float:
    """The mean R² of the columns. A constant one scores 1 if it is matched exactly, else 0."""
    if weights is not None:
        has_weight = weights > 0
        targets, predicted, weights = (
            targets[has_weight],
            predicted[has_weight],
            weights[has_weight] / weights.max(),
        )
    if len(targets) < 2:
        warn_of_undefined_metric("R^2 score is not well-defined with less than two samples.")
        return float("nan")
    # Subtracting a row makes a constant column exactly 0, and scaling prevents overflow.
    deviations = targets - targets[0]
    scale = np.abs(deviations).max(axis=0)
    is_varying = scale > 0
    scale[~is_varying] = 1.0
    deviations /= scale
    deviations -= np.average(deviations, axis=0, weights=weights)
    variance = np.average(deviations**2, axis=0, weights=weights)
    error = np.average(((targets - predicted) / scale) ** 2, axis=0, weights=weights)
    unexplained = np.divide(error, variance, out=(error > 0).astype(float), where=is_varying)
    return float(1 - unexplained.mean())
