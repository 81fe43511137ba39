"""The base class of classifiers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from treecore._common.arrays import Floats, Ints
from treecore._data import Schema, check_weights, encode_labels, infer_and_encode_labels
from treecore._data.alignment import check_alignment
from treecore._data.class_weights import (
    compute_balanced_class_weights,
    compute_row_weights,
    resolve_class_weights,
)
from treecore._data.cost_matrix import resolve_cost_matrix
from treecore._data.dataset import Dataset
from treecore._data.sparse import EncodedMatrix
from treecore._ensemble.class_sets import Classes, merge_classes, recode_labels
from treecore._model.model import Model
from treecore._tree.decisions import compute_decision_losses

from .base import Estimator
from .state import FittedState


class Classifier(Estimator):
    """Gives an estimator ``classes_``, class weights, costs and the methods that predict labels."""

    _is_classifier = True

    @property
    def classes_(self) -> NDArray[Any]:
        """The sorted labels; for several outputs, a list of those of each."""
        return _unwrap_single_output([labels.copy() for labels in get_classes(self._get_model())])

    @property
    def n_classes_(self) -> int:
        """The number of classes; for several outputs, a list."""
        return _unwrap_single_output([len(labels) for labels in get_classes(self._get_model())])

    def predict(self, X: Any) -> NDArray[Any]:
        """Return each row's most probable class, or with ``cost_matrix`` its class of least cost.

        A tie goes to the first in ``classes_``.
        """
        model = self._get_model()
        return decode_labels(get_classes(model), self._predict_codes(model, X))

    def predict_proba(self, X: Any) -> Floats:
        """Return class probabilities, of shape (n_rows, n_classes); for several outputs, a list."""
        model = self._get_model()
        outputs, classes = self._compute_outputs(model, X), get_classes(model)
        return _unwrap_single_output(
            [outputs[:, k, : len(labels)] for k, labels in enumerate(classes)]
        )

    def predict_log_proba(self, X: Any) -> Floats:
        """Return the logarithm of `predict_proba`: minus infinity for a probability of zero."""
        probabilities = self.predict_proba(X)
        per_output = probabilities if isinstance(probabilities, list) else [probabilities]
        return _unwrap_single_output(list(map(_compute_log, per_output)))

    def predict_one(self, row: Any) -> Any:
        """Predict one row, given as a sequence or as a mapping by column name.

        Returns a label, or an array of one per output if there are several.
        """
        model = self._get_model()
        probabilities, classes = model.predict_row(row), get_classes(model)
        if len(classes) > 1:
            return select_labels(model, np.array(probabilities).reshape(1, len(classes), -1))[0]
        if model.cost_matrix is None:
            code = probabilities.index(max(probabilities))
        else:
            code = model.select_classes(np.array([[probabilities]])).item()
        labels = classes[0]
        # As a Python scalar, a time in nanoseconds would be a bare integer.
        return labels[code] if labels.dtype.kind in "Mm" else labels.item(code)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy: the fraction of rows with all outputs correct. No class weights."""
        check_alignment(X=X, y=y, sample_weight=sample_weight)
        is_correct = self._compute_losses(self._get_model(), X, y, None) == 0
        weights = check_weights(sample_weight, len(is_correct))
        if weights is None:
            return float(is_correct.mean())
        return float(np.average(is_correct, weights=weights / weights.max()))

    def loss(self, X: Any, y: Any) -> Floats:
        """Return each row's entry of ``cost_matrix``, or its 0-1 loss averaged over outputs."""
        model = self._get_model()
        return self._compute_losses(model, X, y, model.cost_matrix)

    def _compute_losses(self, model: Model, X: Any, y: Any, cost_matrix: Floats | None) -> Floats:
        check_alignment(X=X, y=y)
        predicted = self._predict_codes(model, X)
        targets = encode_labels(get_classes(model), y, len(predicted))
        return compute_decision_losses(targets, predicted, cost_matrix)

    def _predict_codes(self, model: Model, X: Any) -> NDArray[np.intp]:
        return model.predict_codes(
            self._encode_table(model, X, screen=False), self._get_thread_count()
        )

    def _get_loss_name(self) -> str:
        return "zero_one"

    def _create_dataset(
        self, schema: Schema, X: EncodedMatrix, y: Any, weights: Floats | None
    ) -> Dataset:
        classes, codes = infer_and_encode_labels(y, X.shape[0])
        previous = self._get_warm_start_state()
        if previous is not None and previous.model.n_outputs == len(classes):
            merged = merge_classes(get_classes(previous.model), classes)
            classes, codes = merged, recode_labels(codes, classes, merged)
        table = self._compute_class_weights(classes, codes, weights)
        weights = compute_row_weights(table, codes, weights)
        costs = resolve_cost_matrix(getattr(self, "cost_matrix", None), classes)
        return Dataset(schema, X, codes, weights, classes, table, cost_matrix=costs)

    def _compute_class_weights(
        self, classes: Classes, codes: Ints, weights: Floats | None
    ) -> Floats | None:
        class_weight = getattr(self, "class_weight", None)
        if class_weight is None:
            return None
        if isinstance(class_weight, str):
            return compute_balanced_class_weights(
                codes, [len(labels) for labels in classes], weights
            )
        return resolve_class_weights(class_weight, classes)

    def _encode_validation_targets(
        self, state: FittedState[Any], y: Any, n_rows: int, sample_weight: Any
    ) -> tuple[Ints, Floats | None]:
        codes = encode_labels(get_classes(state.model), y, n_rows)
        weights = check_weights(sample_weight, n_rows)
        return codes, compute_row_weights(state.class_weights, codes, weights)


def get_classes(model: Model) -> Classes:
    return model.classes or ()


def select_labels(model: Model, outputs: Floats) -> NDArray[Any]:
    """Return the predicted labels for the model's `outputs`."""
    return decode_labels(get_classes(model), model.select_classes(outputs))


def decode_labels(classes: Classes, codes: NDArray[Any]) -> NDArray[Any]:
    """Return the labels of `codes`, shaped (n_rows,) for one output."""
    columns = [labels.take(codes[:, k]) for k, labels in enumerate(classes)]
    if len(classes) == 1:
        return columns[0]
    # Stacking text beside numbers would turn the numbers into text.
    is_mixed = len({labels.dtype.kind for labels in classes}) > 1
    return np.stack(columns, axis=1, dtype=object if is_mixed else None)


def _compute_log(probabilities: Floats) -> Floats:
    """NumPy is slow at the logarithm of zero, which most probabilities of a deep tree are."""
    is_nonzero = probabilities != 0
    if 4 * np.count_nonzero(is_nonzero) > probabilities.size:
        with np.errstate(divide="ignore"):
            return np.log(probabilities)
    logs, indices = np.full(probabilities.shape, -np.inf), np.flatnonzero(is_nonzero)
    logs.put(indices, np.log(probabilities.take(indices)))
    return logs


def _unwrap_single_output(per_output: list[Any]) -> Any:
    """Callers declare the type of one output: a union would fail ``predict_proba(X)[:, 1]``."""
    return per_output[0] if len(per_output) == 1 else per_output
