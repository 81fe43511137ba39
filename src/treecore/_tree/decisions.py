"""The class that a classifier predicts from its probabilities, with or without a cost matrix."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from treecore._common.arrays import Floats, Indices

from .predictor import compute_argmax


def compute_expected_costs(probabilities: Floats, cost_matrix: Floats) -> Floats:
    """Return the expected cost of predicting each class, along the last axis.

    The terms are added in class order, as in the exports. A matrix product would round differently
    on each platform, and so break ties differently.
    """
    costs = probabilities[..., :1] * cost_matrix[0]
    for actual in range(1, len(cost_matrix)):
        costs += probabilities[..., actual, None] * cost_matrix[actual]
    return costs


def select_classes(probabilities: Floats, cost_matrix: Floats | None) -> Indices:
    """Return the first class of least expected cost, or of greatest probability if there is none.

    `probabilities` has shape (n_rows, n_outputs, n_classes), and the result (n_rows, n_outputs).
    """
    if cost_matrix is None:
        return compute_argmax(probabilities)
    return compute_argmax(-compute_expected_costs(probabilities, cost_matrix))


def compute_decision_losses(
    targets: NDArray[Any], predicted: NDArray[Any], cost_matrix: Floats | None
) -> Floats:
    """Return each row's cost, or its fraction of incorrect class codes if there is no matrix.

    A target of -1 is a label unseen in training, which costs 1.
    """
    if cost_matrix is not None:
        return np.where(targets < 0, 1.0, cost_matrix[targets, predicted])[:, 0]
    is_error = predicted != targets
    return is_error[:, 0].astype(np.float64) if is_error.shape[1] == 1 else is_error.mean(axis=1)
