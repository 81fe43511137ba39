"""Columns that no tree may split on: IDs, free text and saved row indices."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from .schema import Column

if TYPE_CHECKING:
    from numpy.typing import NDArray

# Up to this many distinct values can be the categories of a small table, whatever they look like.
MAX_SMALL_CARDINALITY = 20
# In a column of IDs, fewer than this fraction of the values repeat an earlier one.
MAX_REPEATED_FRACTION = 0.05


def ignore_column(column: Column, out: NDArray[Any]) -> Column:
    out[:] = np.nan
    return replace(column, is_ignored=True)


def is_identifier(distinct_count: int, row_count: int) -> bool:
    """Whether text is IDs or free text, given the counts without blanks and markers."""
    return distinct_count > max(MAX_SMALL_CARDINALITY, (1 - MAX_REPEATED_FRACTION) * row_count)


def is_saved_index(names: Sequence[str], j: int, matrix: NDArray[Any]) -> bool:
    """Whether column `j` of numbers is a row index that was saved without a header."""
    if not is_index_name(names, j):
        return False
    values = matrix[:, j]
    if not (values == np.floor(values)).all():
        return False
    # Concatenating or resampling frames repeats their indices.
    return len(np.unique(values)) > min(MAX_SMALL_CARDINALITY, len(values) - 1)


def is_index_name(names: Sequence[str], j: int) -> bool:
    """Whether a name is what polars, pyarrow, pandas or DuckDB assigns to an empty first header."""
    name = names[j]
    if name.startswith("Unnamed: "):
        return bool(re.fullmatch(r"Unnamed: [\d.]+" if j == 0 else r"Unnamed: 0(\.\d+)*", name))
    if j == 0 and name.startswith("column0") and not name[6:].strip("0"):
        return not all(other.startswith("column") for other in names)
    return not name
