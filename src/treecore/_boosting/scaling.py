"""Bring extreme targets and weights to a scale at which sums of weighted squares are finite.

The factors are powers of two, so they round nothing.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treecore._common.arrays import Floats
from treecore._model.links import Link
from treecore._tree.tree import Tree

from .objectives import Objective

MAX_EXPONENT = 200


class Scaling(NamedTuple):
    """Training sees ``y / 2**target_exponent`` and ``weights / 2**weight_exponent``."""

    target_exponent: int
    weight_exponent: int

    def scale_targets(self, values: Any, direction: int = -1) -> Any:
        """Convert anything in the units of y, or None; back, with `direction` 1."""
        return _multiply(values, direction * self.target_exponent)

    def scale_weights(self, values: Any) -> Any:
        return _multiply(values, -self.weight_exponent)

    def scale_objective(self, objective: Objective) -> Objective:
        if objective.name != "huber":
            return objective
        return replace(objective, parameters=self.scale_targets(objective.parameters))

    def unscale_losses(self, losses: Sequence[float], objective: Objective) -> Floats:
        degree = 1 if objective.name == "quantile" else 2
        return _multiply(np.array(losses, np.float64), degree * self.target_exponent)

    def unscale_tree(self, tree: Tree) -> Tree:
        if not any(self):
            return tree
        weights = _multiply(tree.weighted_n_node_samples, self.weight_exponent)
        value, linear = self.scale_targets(tree.value, 1), tree.linear
        if linear is not None:
            coef, limits = (self.scale_targets(a, 1) for a in (linear.coef, linear.output_range))
            linear = replace(linear, coef=coef, output_range=limits)
        if not all(np.isfinite(a).all() for a in (weights, value, linear.coef if linear else 0)):
            raise ValueError("A leaf overflows float64. Rescale y or sample_weight.")
        return replace(
            tree,
            value=value,
            linear=linear,
            weighted_n_node_samples=weights,
            cost_exponent=2 * self.target_exponent,
        )


def choose_scaling(objective: Objective, y: NDArray[Any], weights: Floats | None) -> Scaling:
    is_scalable = objective.function is None and objective.link in (Link.IDENTITY, Link.SORT)
    magnitudes = max(-y.min(), y.max()) * is_scalable, 0 if weights is None else weights.max()
    exponents = (math.frexp(magnitude)[1] for magnitude in magnitudes)
    return Scaling(*(exponent * (abs(exponent) > MAX_EXPONENT) for exponent in exponents))


def _multiply(values: Any, exponent: int) -> Any:
    if values is None or not exponent:
        return values
    with np.errstate(over="ignore", under="ignore"):
        return np.ldexp(values, exponent)
