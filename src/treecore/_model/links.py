"""Link functions, whose inverses map a model's aggregated outputs to predictions."""

from enum import Enum, auto

import numpy as np
from numpy.typing import NDArray

from treecore._common.arrays import Floats

from .elementary import compute_exp, compute_logistic, compute_softmax


class Link(Enum):
    """What a model's aggregated outputs are."""

    IDENTITY = auto()  # predictions or probabilities
    SAMME = auto()  # fractions of votes
    LOG = auto()  # the logarithm of the prediction
    LOGIT = auto()  # the log-odds of the second of two classes
    SOFTMAX = auto()  # log-probabilities, plus a constant for each row
    SORT = auto()  # quantiles, which are put in increasing order


def invert_link(link: Link, raw: Floats) -> Floats:
    """Map a sum's outputs, shaped (n_rows, n_raw), to predictions. `raw` may be overwritten."""
    match link:
        case Link.LOG:
            return compute_exp(raw)[:, :, None]
        case Link.LOGIT:
            return compute_logistic(raw)[:, None]
        case Link.SOFTMAX:
            return compute_softmax(raw)[:, None]
        case Link.SORT:
            raw.sort(axis=1)
    return raw[:, :, None]


def compute_samme_decisions(outputs: Floats) -> Floats:
    """Return each class's margin, or for two classes the second's minus the first's."""
    if outputs.shape[2] == 2:
        return 2 * (outputs[:, 0, 1] - outputs[:, 0, 0])
    return _compute_margins(outputs)


def compute_samme_probabilities(outputs: Floats, has_weight: NDArray[np.bool_]) -> Floats:
    """Return the softmax of the margins of the classes in `has_weight`, and 0 for the others."""
    if has_weight.all():
        return _compute_margin_softmax(outputs)
    probabilities = np.zeros((len(outputs), len(has_weight)))
    probabilities[:, has_weight] = _compute_margin_softmax(outputs.compress(has_weight, axis=2))
    return probabilities


def _compute_margins(outputs: Floats) -> Floats:
    n_classes = outputs.shape[2]
    margins = n_classes * outputs[:, 0]
    margins -= 1
    margins /= max(1, n_classes - 1)
    return margins


def _compute_margin_softmax(outputs: Floats) -> Floats:
    odds = _compute_margins(outputs)
    odds /= max(1, outputs.shape[2] - 1)
    return compute_softmax(odds)
