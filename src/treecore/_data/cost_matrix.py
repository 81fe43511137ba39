"""From the parameter ``cost_matrix`` to an array indexed by actual and predicted class code."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treecore._common.arrays import Floats
from treecore._common.validation import is_finite


def resolve_cost_matrix(cost_matrix: Any, classes: Sequence[NDArray[Any]]) -> Floats | None:
    """Validate a mapping, a labelled dataframe or a square array against the `classes` of y."""
    if cost_matrix is None:
        return None
    if len(classes) > 1:
        raise ValueError("cost_matrix needs a single output. Fit one model per column of y.")
    if hasattr(cost_matrix, "stack") and hasattr(cost_matrix, "columns"):  # pandas
        cost_matrix = cost_matrix.stack()
    if hasattr(cost_matrix, "items"):
        return _convert_mapping(dict(cost_matrix.items()), classes[0])
    return _convert_array(cost_matrix, classes[0])


def _convert_array(cost_matrix: Any, labels: NDArray[Any]) -> Floats:
    entries, count = np.array(cost_matrix, object), len(labels)
    if entries.shape != (count, count) or not all(map(is_finite, entries.flat)):
        raise ValueError(
            "cost_matrix must be a dict from (actual, predicted) to a cost, or a "
            f"{count} x {count} array of finite numbers for the classes "
            f"{labels.tolist()!r:.200}; got {cost_matrix!r:.200}."
        )
    return entries.astype(np.float64)


def _convert_mapping(costs: Mapping[Any, Any], labels: NDArray[Any]) -> Floats:
    matrix, codes = 1 - np.eye(len(labels)), {label: code for code, label in enumerate(labels)}
    for pair, cost in costs.items():
        if not (isinstance(pair, tuple) and len(pair) == 2 and is_finite(cost)):
            raise ValueError(
                "cost_matrix must map pairs (actual, predicted) to finite numbers; got "
                f"{pair!r:.100}: {cost!r:.100}."
            )
        if pair[0] in codes and pair[1] in codes:
            matrix[codes[pair[0]], codes[pair[1]]] = cost
    named = dict.fromkeys(label for pair in costs for label in pair)
    unknown_labels = [label for label in named if label not in codes]
    # A fold may lack a class; but an unknown label beside an unnamed class is a misspelling.
    if unknown_labels and not all(label in named for label in codes):
        raise ValueError(
            f"cost_matrix names {unknown_labels!r:.200}, but the classes of y are "
            f"{labels.tolist()!r:.200}. Use those in its keys."
        )
    return matrix
