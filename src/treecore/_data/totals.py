"""Detect a spreadsheet's row of totals by its numbers."""

import math
from collections import defaultdict
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from treecore._common.warnings import format_values

from .encoding import find_summed_columns
from .schema import Schema
from .sparse import EncodedMatrix, SparseMatrix

if TYPE_CHECKING:
    from numpy.typing import NDArray

RELATIVE_TOLERANCE = 1e-3  # totals and their terms are rounded separately


class ColumnSum(NamedTuple):
    """A value that is the sum of the rest of its column."""

    name: str
    term_count: int  # the terms that are not zero
    is_varied: bool  # at least three distinct terms, unlike counts of 0 and 1
    is_balanced: bool  # no term is half of the sum, as in a doubling series
    relative_error: float


def reject_total_rows(schema: Schema, matrix: EncodedMatrix, targets: Any, weights: Any) -> None:
    """Raise if a row of a table with column names is the sum of the other rows.

    One sum can be a coincidence, so several are required, or one in a row with a unique label.
    """
    if not schema.named or isinstance(matrix, SparseMatrix):
        return
    candidates = [
        (schema.names[j], matrix[:, j])
        for j in find_summed_columns(matrix, RELATIVE_TOLERANCE)
        if schema.columns[j].kind in ("number", "duration")
    ]
    if targets is not None:
        candidates += [
            ("y", targets[:, j]) for j in find_summed_columns(targets, RELATIVE_TOLERANCE)
        ]
    sums_by_row = defaultdict(list)
    for name, values in candidates:
        values = np.nan_to_num(values.astype(np.float64))
        row = int(np.abs(values).argmax())
        terms = np.delete(values, row) / values[row]
        terms = terms[terms != 0]
        error = abs(terms.sum() - 1)
        if len(terms) > 1 and error < RELATIVE_TOLERANCE and (weights is None or weights[row]):
            is_varied, is_balanced = len(np.unique(terms)) > 2, np.abs(terms).max() < 0.5
            sums_by_row[row].append(ColumnSum(name, len(terms), is_varied, is_balanced, error))
    for row, sums in sums_by_row.items():
        if _is_total_row(schema, matrix, row, sums, has_targets=targets is not None):
            raise ValueError(
                f"The row at index {row} is a row of totals: in "
                f"{format_values([s.name for s in sums])} its value is the sum of all the other "
                f"rows. Drop it, or give it a sample_weight of 0."
            )


def _is_total_row(
    schema: Schema, matrix: NDArray[Any], row: int, sums: list[ColumnSum], has_targets: bool
) -> bool:
    values, summed_names = matrix[row].tolist(), {s.name for s in sums}
    present = [j for j, value in enumerate(values) if not math.isnan(value)]
    others = [j for j in present if schema.names[j] not in summed_names]
    # In a wide table of sparse counts, a few columns match by chance.
    if 3 * len(sums) < sum(schema.columns[j].kind == "number" for j in others):
        return False
    strong = [s for s in sums if s.term_count >= 5 and s.is_varied and s.is_balanced]
    if len(strong) >= 2 or sum(s.is_varied and s.relative_error < 1e-9 for s in sums) >= 3:
        return True
    unique_labels = {
        j: column.categories[int(values[j])].lower()
        for j in others
        if (column := schema.columns[j]).categories
        and np.count_nonzero(matrix[:, j] == values[j]) == 1
    }
    if any("total" in label for label in unique_labels.values()):
        return True
    has_only_labels = len(unique_labels) == len(others) and len(values) + has_targets > 1
    return has_only_labels and any(s.relative_error < 1e-9 for s in strong)
