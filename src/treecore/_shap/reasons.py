"""Reason codes: the columns with the largest positive Shapley values."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from treecore._common.arrays import Floats
from treecore._data.display import DisplayTable

# Of a row's largest magnitude. Less is the rounding error of terms that cancel.
ROUNDING_TOLERANCE = 1e-12


class ReasonCode(NamedTuple):
    """A column that raised a prediction, its value in the row, and its Shapley value."""

    column: str
    value: Any
    contribution: float


def select_reason_codes(
    contributions: Floats, table: DisplayTable, names: Sequence[str], top: int
) -> list[list[ReasonCode]]:
    """Return up to `top` reasons for each row, largest first. Ties follow the order of `names`."""
    order = np.argsort(-contributions, axis=1, kind="stable")[:, :top]
    largest = np.take_along_axis(contributions, order, axis=1)
    is_reason = largest > ROUNDING_TOLERANCE * np.abs(contributions).max(axis=1, keepdims=True)
    rows, columns = is_reason.nonzero()[0], order[is_reason]
    values = np.empty(len(rows), object)
    by_column = np.argsort(columns, kind="stable")
    distinct, starts = np.unique(columns[by_column], return_index=True)
    for column, indices in zip(distinct.tolist(), np.split(by_column, starts)[1:], strict=True):
        values[indices] = table.read_values(column, rows[indices])
    reasons: list[list[ReasonCode]] = [[] for _ in range(len(contributions))]
    for row, column, value, contribution in zip(
        rows.tolist(), columns.tolist(), values, largest[is_reason].tolist(), strict=True
    ):
        reasons[row].append(ReasonCode(names[column], value, contribution))
    return reasons
