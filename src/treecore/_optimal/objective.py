"""The cost that the search minimizes, in fixed-point units."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treecore._common.arrays import Floats, Indices
from treecore._growth.parameters import GrowthParameters
from treecore._tree.decisions import select_classes

# Weights are integers that sum to under 2**WEIGHT_BITS, so the kernel's sums are exact.
WEIGHT_BITS = 50
RELATIVE_TOLERANCE = 1e-12  # of the root's cost
MIN_PRECISE_WEIGHT = 1e6
MIN_TOLERANCE = 4.0  # above the rounding error of a leaf's cost


@dataclass(frozen=True)
class Objective:
    """The summed loss of the rows, plus `alpha` for each leaf.

    Attributes
    ----------
    criterion : {"squared_error", "gini", "zero_one", "cost_matrix"}
    rows : ndarray of shape (n_rows, 2)
        An integer weight, and a standardized target or a class code.
    cost_matrix : ndarray of shape (n_classes, n_classes)
        With entries from 0 to 1. Only ``criterion="cost_matrix"`` reads it.
    channel_count : int
        The sums that determine a leaf's cost.
    tolerance : float
        Costs closer than this are equal.
    resolution : float
        The least difference of mean losses, in the units of ``y``, that survives rounding.
    """

    criterion: str
    rows: Floats
    channel_count: int
    min_leaf_rows: int
    min_leaf_weight: float
    cost_matrix: Floats
    alpha: float = 0.0
    tolerance: float = 0.0
    resolution: float = 0.0

    def compute_inverse_weights(self) -> Floats:
        """Return the inverses of each class's greatest and least positive row weight."""
        weights, targets = self.rows.T
        labels = (
            np.zeros(len(weights), np.intp)
            if self.criterion == "squared_error"
            else targets.astype(np.intp)
        )
        greatest, least = np.ones(self.channel_count), np.full(self.channel_count, np.inf)
        np.maximum.at(greatest, labels, weights)
        np.minimum.at(least, labels, np.where(weights > 0, weights, np.inf))
        return 1 / np.column_stack([greatest, least])

    def allows_leaves(self, rows: NDArray[Any], leaves: NDArray[Any], leaf_count: int) -> bool:
        """Whether every leaf meets the limits, given each row's leaf."""
        if np.bincount(leaves, minlength=leaf_count).min() < self.min_leaf_rows:
            return False
        return not self.min_leaf_weight or (
            np.bincount(leaves, self.rows[rows, 0]).min() >= self.min_leaf_weight
        )

    def compute_losses(self, rows: Indices, leaves: Indices, is_fitted: Any = True) -> Floats:
        """Return each row's integer loss in its leaf, which is fitted to the rows `is_fitted`."""
        weights, targets = self.rows.take(rows, axis=0).T
        fitted_weights = weights * is_fitted
        totals = np.bincount(leaves, fitted_weights).clip(1)
        if self.criterion == "squared_error":
            means = np.bincount(leaves, fitted_weights * targets) / totals
            return np.rint(weights * np.square(targets - means[leaves]))
        cells = leaves * self.channel_count + targets.astype(np.intp)
        sums = np.bincount(cells, fitted_weights, len(totals) * self.channel_count)
        losses = self._compute_class_losses(sums.reshape(len(totals), -1) / totals[:, None])
        return np.rint(weights * losses.take(cells))

    def _compute_class_losses(self, probabilities: Floats) -> NDArray[Any]:
        """Return the loss of each actual class in each leaf."""
        if self.criterion == "gini":
            return 1 - 2 * probabilities + np.square(probabilities).sum(axis=1, keepdims=True)
        if self.criterion == "zero_one":
            return probabilities.argmax(axis=1, keepdims=True) != np.arange(self.channel_count)
        return self.cost_matrix.T[select_classes(probabilities[:, None], self.cost_matrix)[:, 0]]


def create_objective(
    parameters: GrowthParameters,
    y: NDArray[Any],
    weights: Floats,
    class_count: int,
    cost_matrix: Floats | None,
    alpha: float,
) -> Objective:
    """`weights` are positive, and `alpha` is in the units of the weighted mean loss of `y`."""
    criterion, min_fraction = parameters.criterion, parameters.min_weight_fraction_leaf
    weights = np.ldexp(weights, -math.frexp(weights.max())[1])
    total_weight, costs = float(weights.sum()), np.zeros((1, 1))
    loss_unit = 1.0  # a loss of 1 in the kernel, in the units of `y`
    if cost_matrix is not None:
        costs, loss_unit = _normalize_costs(cost_matrix)
        class_costs = costs.max(axis=1, keepdims=True)
        # Class weights are faster, but would change what the weight of a leaf means.
        if not min_fraction and np.array_equal(costs, class_costs * (1 - np.eye(class_count))):
            weights = weights * class_costs[y, 0]
        else:
            criterion = "cost_matrix"
    exponent = WEIGHT_BITS - math.frexp(weights.sum())[1]
    exact_weights = np.ldexp(weights, exponent)
    weights = np.rint(exact_weights)
    weight_unit = math.ldexp(1 / total_weight, -exponent)  # a weight of 1, as a fraction
    lost_weight = np.abs(weights - exact_weights)[weights < MIN_PRECISE_WEIGHT].sum() * weight_unit
    max_loss = loss_unit if class_count else np.ptp(y) ** 2
    if not class_count:
        y, deviation = _standardize_targets(y, weights)
        loss_unit = deviation**2
    objective = Objective(
        criterion,
        np.column_stack([weights, y]),
        max(class_count, 2) if class_count else 3,
        min(parameters.min_samples_leaf, len(y)),
        min_fraction * weights.sum() * (1 - RELATIVE_TOLERANCE),
        costs,
    )
    root_cost = float(objective.compute_losses(np.arange(len(y)), np.zeros(len(y), np.intp)).sum())
    tolerance = max(RELATIVE_TOLERANCE * root_cost, MIN_TOLERANCE)
    # Without extreme weights, a class loss is either 0 or far above the tolerance.
    tie_loss = 0 if class_count else 4 * tolerance * weight_unit * loss_unit
    return replace(
        objective,
        # No split is worth more than the root's cost, and a finite penalty keeps costs comparable.
        alpha=min(alpha / loss_unit / weight_unit, 2 * root_cost),
        tolerance=tolerance,
        resolution=float(2 * lost_weight * max_loss + tie_loss),
    )


def _normalize_costs(cost_matrix: Floats) -> tuple[Floats, float]:
    """Return costs from 0 to 1 that rank trees as `cost_matrix` does, and their unit."""
    # A constant added to the costs of one actual class changes every tree's cost equally.
    costs = np.ascontiguousarray(cost_matrix - cost_matrix.min(axis=1, keepdims=True))
    unit = float(costs.max()) or 1.0
    return costs / unit, unit


def _standardize_targets(y: Floats, weights: Floats) -> tuple[Floats, float]:
    """Return `y` with a weighted mean of 0 and a variance of at most 1, and the divisor."""
    y = np.where(weights > 0, y - y[weights.argmax()], 0)
    y -= np.average(y, weights=weights)
    deviation = math.sqrt(np.average(np.square(y), weights=weights))
    divisor = math.ldexp(1, math.frexp(deviation)[1])
    return y / divisor, divisor
