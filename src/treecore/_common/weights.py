"""The scale of sample weights."""

import numpy as np

from .arrays import Floats


def compute_unit_weight(weights: Floats | None) -> float:
    """Return the minimum weight if the others are integer multiples of it; otherwise the mean.

    So neither the scale of the weights matters, nor whether a row is repeated or weighted.
    """
    if weights is None:
        return 1.0
    positive = weights[weights > 0]
    min_weight, max_weight = float(positive.min()), float(positive.max())
    if max_weight / 2**31 < min_weight:
        counts = positive / min_weight
        if (np.abs(counts - counts.round()) <= 1e-12 * counts).all():
            return min_weight
    return float((positive / max_weight).mean()) * max_weight
