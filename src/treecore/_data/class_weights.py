"""From ``class_weight`` to a weight per class, and from those to a weight per row.

Class weights are a table with one row per output and one column per class code. Its last column
contains 1, the weight of the code -1, which stands for a label unseen in training.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treecore._common.arrays import Floats, Ints
from treecore._common.validation import NON_NEGATIVE


def compute_balanced_class_weights(
    codes: Ints, n_classes: Sequence[int], sample_weight: Floats | None
) -> Floats:
    """The table that gives every class with any weight the same total, output by output."""
    table = np.ones((len(n_classes), max(n_classes) + 1))
    if sample_weight is not None:
        sample_weight = sample_weight / sample_weight.max()
    for row, column in zip(table, codes.T, strict=True):
        totals = np.bincount(column, sample_weight)
        present = np.flatnonzero(totals)
        row[present] = totals.sum() / (len(present) * totals[present])
    return table


def resolve_class_weights(class_weight: Any, classes: Sequence[NDArray[Any]]) -> Floats:
    """The table for a dict, or a list of one dict per output. An omitted class has weight 1."""
    per_output = class_weight if isinstance(class_weight, list) else [class_weight]
    if len(per_output) != len(classes) or not all(isinstance(d, Mapping) for d in per_output):
        raise ValueError(
            f"class_weight must be 'balanced' or contain one dict for each of the {len(classes)} "
            f"outputs of y, not {class_weight!r:.200}."
        )
    table = np.ones((len(classes), max(map(len, classes)) + 1))
    for row, mapping, labels in zip(table, per_output, classes, strict=True):
        row[: len(labels)] = _look_up_weights(labels, mapping)
    return table


def _look_up_weights(labels: NDArray[Any], mapping: Mapping[Any, Any]) -> list[float]:
    for label, weight in mapping.items():
        if not NON_NEGATIVE.accepts(weight):
            raise ValueError(
                f"class_weight for {label!r} must be {NON_NEGATIVE.description}, not {weight!r}."
            )
    known = set(labels)
    unknown_labels = [label for label in mapping if label not in known]
    # A fold may lack a class; but an unknown key beside an unweighted class is a misspelling.
    if unknown_labels and not all(label in mapping for label in labels):
        raise ValueError(
            f"class_weight names {unknown_labels!r:.200}, but the classes of y are "
            f"{labels.tolist()!r:.200}. Use those as its keys."
        )
    return [mapping.get(label, 1.0) for label in labels]


def compute_row_weights(
    table: Floats | None, codes: Ints, sample_weight: Floats | None
) -> Floats | None:
    """Each row's sample weight times the weights of its classes; None if there are neither."""
    if table is None:
        return sample_weight
    weights = np.ones(len(codes)) if sample_weight is None else sample_weight.copy()
    with np.errstate(over="ignore", invalid="ignore"):
        for row, column in zip(table, codes.T, strict=True):
            weights *= row.take(column)
    if not 0 < weights.max() < np.inf:
        raise ValueError(
            "class_weight times sample_weight must be finite for every row and above zero for "
            "some. Change or rescale the weights."
        )
    return weights
