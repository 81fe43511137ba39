"""The threshold between two adjacent values, as `compute_midpoint` of the kernels gives it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def compute_midpoints(low: Any, high: Any) -> NDArray[Any]:
    """Return the midpoints of finite `low` and `high`, or `low` where one rounds up to `high`."""
    with np.errstate(over="ignore"):
        midpoints = (low + high) / 2
    midpoints = np.where(np.isinf(midpoints), low / 2 + high / 2, midpoints)
    return np.where(midpoints < high, midpoints, low)
