"""The loss of predictions, row by row."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treecore._common.arrays import Floats
from treecore._tree.decisions import compute_decision_losses, select_classes

from .registry import CRITERIA


def compute_row_losses(
    name: str,
    targets: NDArray[Any],
    outputs: Floats,
    exponent: int = 0,
    cost_matrix: Floats | None = None,
) -> Floats:
    """Return each row's loss, averaged over outputs, in units of ``2**exponent``.

    `name` is ``"zero_one"``, ``"brier"`` or a regression criterion. `targets` are numbers or class
    codes, shaped (n_rows, n_outputs); `outputs` are shaped (n_rows, n_outputs, n_classes or 1).
    `cost_matrix` replaces the costs of ``"zero_one"``.
    """
    if exponent:
        targets, outputs = (
            np.ldexp(a, -exponent // CRITERIA[name].scale_exponent) for a in (targets, outputs)
        )
    if name == "zero_one":
        return compute_decision_losses(targets, select_classes(outputs, cost_matrix), cost_matrix)
    if name == "brier":
        return create_brier_loss(outputs)(np.arange(len(outputs)), targets)
    compute_losses = CRITERIA[name].compute_losses
    assert compute_losses is not None
    return _average_over_outputs(compute_losses(targets, outputs[:, :, 0]))


def create_brier_loss(probabilities: Floats) -> Callable[[NDArray[np.intp], NDArray[Any]], Floats]:
    """Return ``loss(indices, targets)``: the Brier score of ``probabilities[indices]``, by row.

    The score is summed over classes, so it has the units of the Gini impurity. A target of -1 is
    a class of probability 0. The time per row is independent of the number of classes.
    """
    _, n_outputs, n_classes = probabilities.shape
    loss_table = np.zeros((len(probabilities), n_outputs, 1 + n_classes))
    loss_table[:, :, 1:] = -2 * probabilities
    loss_table += 1 + np.einsum("iok,iok->io", probabilities, probabilities)[:, :, None]
    np.maximum(loss_table, 0.0, out=loss_table)
    offsets = 1 + (1 + n_classes) * np.arange(n_outputs)

    def compute_losses(indices: NDArray[np.intp], targets: NDArray[Any]) -> Floats:
        starts = indices.astype(np.intp, copy=False)[:, None] * loss_table[0].size
        return _average_over_outputs(loss_table.take(targets.astype(np.intp) + offsets + starts))

    return compute_losses


def _average_over_outputs(losses: Floats) -> Floats:
    return losses[:, 0] if losses.shape[1] == 1 else losses.mean(axis=1)
