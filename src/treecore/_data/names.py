"""Resolve column names: in categorical_features, and between a schema and a new table."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from treecore._common.warnings import format_values, warn

from .schema import Schema, check_unique_names, find_column
from .text import SPACES

_INTEGER_TYPES = (int, np.integer)
_PADDING = SPACES + "\N{ZERO WIDTH NO-BREAK SPACE}"  # which is also the byte order mark


def get_text_names(names: Sequence[Any] | None) -> list[str] | None:
    """A table's names as text; None if it has none, or only pandas' default 0, 1, 2, ..."""
    if names is None or all(type(name) is int and name == j for j, name in enumerate(names)):
        return None
    return list(map(str, names))


def find_integer_labels(names: Sequence[Any]) -> frozenset[str]:
    return frozenset([str(name) for name in names if isinstance(name, _INTEGER_TYPES)])


def describe_wrong_delimiter(names: Sequence[str]) -> str:
    """Return a sentence for a message if a name looks like a whole CSV header, and else ""."""
    for name in names:
        if name.count(delimiter := max(";\t|", key=name.count)):
            return (
                f" The column name {name!r:.80} contains {delimiter!r}: if X is from a CSV file, "
                f"read it with the separator {delimiter!r}."
            )
    return ""


def find_declared_columns(
    categorical_features: Any, names: Sequence[str], integer_labels: frozenset[str]
) -> set[int]:
    """The indices that `categorical_features` declares to be categories."""
    choice = categorical_features
    if choice is None or (isinstance(choice, str) and choice in ("auto", "from_dtype")):
        return set()
    if isinstance(choice, str | bytes) or not isinstance(choice, Iterable):
        raise ValueError(
            "categorical_features must be 'auto', a list of column names or indices, or a "
            f"boolean mask, not {choice!r}. For one column, write [{choice!r}]."
        )
    entries = list(choice)
    if entries and all(isinstance(entry, bool | np.bool_) for entry in entries):
        if len(entries) != len(names):
            raise ValueError(
                f"categorical_features is a mask of {len(entries)} values, but X has "
                f"{len(names)} columns."
            )
        return set(np.flatnonzero(entries).tolist())
    return {find_column(names, entry, "categorical_features", integer_labels) for entry in entries}


def locate_columns(schema: Schema, names: Sequence[Any] | None) -> Sequence[int | None] | None:
    """Return the index in `names` of each column of `schema`; None to match in order.

    The entry of an ignored column that is absent is None.
    """
    if names is None:
        return None
    names = tuple(map(str, names))
    if names == schema.names:
        return None
    indices_by_name = {name: j for j, name in enumerate(names)}
    expected: Sequence[str] = schema.names
    if not schema.named:
        numbered = [str(j) for j in range(len(expected))]
        expected = expected if expected[0] in indices_by_name else numbered
        if not all(name in indices_by_name for name in expected):
            return None
    needed = set(expected)
    if len(indices_by_name) < len(names):
        check_unique_names([name for name in names if name in needed])
    if absent := [name for name in expected if name not in indices_by_name]:
        optional = {expected[j] for j in schema.ignored_indices}
        indices_by_name |= _find_padded(absent, optional, needed, names)
    return [indices_by_name.get(name) for name in expected]


def _find_padded(
    absent: list[str], optional: set[str], expected: set[str], names: Sequence[str]
) -> dict[str, int]:
    """Match names that differ only by surrounding space or a byte order mark, if unambiguous."""
    unmatched: dict[str, list[int]] = {}
    for j, name in enumerate(names):
        if name not in expected:
            unmatched.setdefault(name.strip(_PADDING), []).append(j)
    matches = {
        n: indices[0] for n in absent if len(indices := unmatched.pop(n.strip(_PADDING), [])) == 1
    }
    if missing := [name for name in absent if name not in matches and name not in optional]:
        others = [name for name in names if name not in expected]
        raise ValueError(
            "X is missing columns that the model was fitted on: "
            f"{format_values(missing)}. Add or rename them."
            + (f" Its other columns are {format_values(others)}." if others else "")
            + describe_wrong_delimiter(others)
        )
    return matches


def warn_unmatched_names(schema: Schema, names: Sequence[Any] | None, estimator: str) -> None:
    """Give scikit-learn's warnings for a table that is matched by column index."""
    if names is None:
        if schema.named:
            warn(
                f"X does not have valid feature names, but {estimator} was fitted with feature "
                "names"
            )
    elif not schema.named and get_text_names(names) and tuple(names) != schema.names:
        warn(f"X has feature names, but {estimator} was fitted without feature names")


def get_matching_fields(schema: Schema, row: Any) -> list[Any]:
    """Return the fields of a named tuple or database row, or [] if a required one is absent."""
    fields = row.keys() if hasattr(row, "keys") else getattr(row, "_fields", ())
    required = {column.name for column in schema.columns if not column.is_ignored}
    return list(fields) if required <= set(fields) else []
