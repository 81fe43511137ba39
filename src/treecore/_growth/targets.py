"""Targets in the form that the search reads."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treecore._common.arrays import Floats
from treecore._criteria.registry import CRITERIA

MAX_VALUES = 2**22  # outputs times classes


class Targets:
    """``y`` of shape (n_rows, n_outputs): float64, or int32 labels if ``n_classes`` is given."""

    def __init__(self, y: NDArray[Any], n_classes: tuple[int, ...] | None = None) -> None:
        self.y, self.n_classes = y, n_classes
        self.max_classes = max(n_classes) if n_classes else 0
        if not 0 < y.shape[1] * max(self.max_classes, 1) <= MAX_VALUES:
            raise ValueError(f"y can have at most {MAX_VALUES} outputs times classes.")
        self.minimum, self.maximum = float(y.min()), float(y.max())
        if n_classes and not 0 <= self.minimum <= self.maximum < self.max_classes:
            raise ValueError("y contains a label outside its classes.")
        # Squares of the targets must stay finite and normal. Scaling by a power of two is exact.
        exponent = math.frexp(max(-self.minimum, self.maximum))[1]
        self.exponent = exponent if abs(exponent) > 200 else 0
        self.scaled_y = np.ldexp(y, -self.exponent) if self.exponent else y

    def unscale_cost(self, cost: float | Floats, criterion: str, direction: int = 1) -> Any:
        """Convert a cost of ``scaled_y`` to one of ``y``; or the reverse, with direction -1."""
        with np.errstate(over="ignore", under="ignore"):
            return np.ldexp(cost, direction * CRITERIA[criterion].scale_exponent * self.exponent)
