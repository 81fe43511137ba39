"""The criteria by name. The formulas of each are in one file of `_search/criteria`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from treecore._common.arrays import Floats


@dataclass(frozen=True)
class CriterionSpec:
    """What the Python layers know of a criterion.

    Attributes
    ----------
    name : str
        The name that its kernel file registers.
    task : {"regression", "classification"}
    scale_exponent : int
        Scaling regression targets by c scales a cost by c to this power.
    compute_losses : callable or None
        For regression, the loss of each prediction, given the targets and the predictions.
    loss_label : str
        The name of that loss on a plot's axis.
    check_targets : callable or None
        Raises ValueError for targets outside the criterion's domain.
    is_tree_parameter : bool
        Whether trees with constant leaves, and forests, accept it as ``criterion``.
    supports_multiple_outputs : bool
    supports_merged_rows : bool
        Whether one weighted row can replace rows with equal features, and for classes equal labels.
    relative_time : int
        Its search time per value, beside that of squared error. This decides the thread count.
    """

    name: str
    task: Literal["regression", "classification"]
    scale_exponent: int = 2
    compute_losses: Callable[[Floats, Floats], Floats] | None = None
    loss_label: str = ""
    check_targets: Callable[[Floats], None] | None = None
    is_tree_parameter: bool = True
    supports_multiple_outputs: bool = True
    supports_merged_rows: bool = False
    relative_time: int = 1


def _compute_squared_errors(targets: Floats, predicted: Floats) -> Floats:
    return np.square(targets - predicted)


def _compute_absolute_errors(targets: Floats, predicted: Floats) -> Floats:
    return np.abs(targets - predicted)


def _check_counts(targets: Floats) -> None:
    if (minimum := targets.min(initial=0)) < 0:
        raise ValueError(
            "Some value(s) of y are negative, which criterion='poisson' does not allow; the "
            f"minimum is {minimum:g}."
        )


def _compute_half_poisson_deviances(counts: Floats, means: Floats) -> Floats:
    _check_counts(counts)
    errors = counts - means
    with np.errstate(divide="ignore", invalid="ignore"):
        # log1p keeps the digits of a count that is close to its mean.
        logs = np.where(counts < means / 2, np.log(counts / means), np.log1p(errors / means))
        return np.maximum(np.where(counts > 0, counts * logs, 0.0) - errors, 0.0)


_SPECS = [
    CriterionSpec(
        "squared_error",
        "regression",
        2,
        _compute_squared_errors,
        "Mean squared error",
        supports_merged_rows=True,
    ),
    CriterionSpec(
        "absolute_error",
        "regression",
        1,
        _compute_absolute_errors,
        "Mean absolute error",
        relative_time=30,
    ),
    CriterionSpec(
        "poisson",
        "regression",
        1,
        _compute_half_poisson_deviances,
        "Poisson loss",
        _check_counts,
    ),
    CriterionSpec(
        "linear",
        "regression",
        2,
        _compute_squared_errors,
        "Mean squared error",
        is_tree_parameter=False,
        supports_multiple_outputs=False,
        relative_time=30,
    ),
    CriterionSpec("gini", "classification", supports_merged_rows=True),
    CriterionSpec("entropy", "classification", supports_merged_rows=True),
    CriterionSpec(
        "zero_one", "classification", is_tree_parameter=False, supports_multiple_outputs=False
    ),
]
CRITERIA = {spec.name: spec for spec in _SPECS}
CRITERIA["log_loss"] = CRITERIA["entropy"]


def list_tree_criteria(task: str) -> list[str]:
    """Return the values of ``criterion`` for trees and forests of one task."""
    return [name for name, spec in CRITERIA.items() if spec.task == task and spec.is_tree_parameter]
