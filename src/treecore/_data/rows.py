"""Encode a single row, by the rules for tables but without their fixed costs."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from .columns import UnseenValues, encode_value, warn_unseen_values
from .encoding import encode_row
from .frames import is_pandas
from .names import get_matching_fields, locate_columns
from .numeric import describe_column
from .raw_columns import to_objects
from .scalars import create_unsupported_error, is_missing
from .schema import Schema
from .sparse import convert_to_csr, is_sparse


def create_row_encoder(schema: Schema) -> Callable[[Any], list[float]]:
    """A function from a sequence of values, or a mapping by column name, to encoded values."""
    columns, names = schema.columns, schema.names
    codes = tuple(
        j not in schema.skipped_indices and (None if c.kind in ("number", "boolean") else c.codes)
        for j, c in enumerate(columns)
    )

    def encode_other(j: int, value: Any) -> float:
        if is_missing(value):
            return math.nan
        if not isinstance(value, Hashable):
            raise create_unsupported_error(describe_column(names[j]), value)
        unseen: UnseenValues = {}
        encoded = encode_value(columns[j], value, unseen)
        if unseen:
            warn_unseen_values(schema, unseen)
        return encoded

    def encode(row: Any) -> list[float]:
        if type(row) is dict:
            try:
                row = [row[name] for name in names]
            except KeyError:
                row = _get_ordered_values(schema, row)
        elif type(row) is not list and type(row) is not tuple:
            row = _get_ordered_values(schema, row)
        return encode_row(row, codes, encode_other)

    return encode


def _get_ordered_values(schema: Schema, row: Any) -> Sequence[Any]:
    if isinstance(row, np.ndarray) and row.ndim == 1:
        return (
            to_objects(row) if row.dtype.kind != "f" or not schema.is_all_numeric else row.tolist()
        )
    if is_sparse(row) and row.shape[:-1] in ((), (1,)):
        return _get_ordered_values(schema, convert_to_csr(row).toarray()[0])
    if isinstance(row, Mapping):
        keys, values = list(row), list(row.values())
    elif is_pandas(row, "Series"):
        keys, values = row.index.tolist(), row.tolist()
    elif isinstance(row, np.void) and row.dtype.names:
        keys, values = list(row.dtype.names), [row[name] for name in row.dtype.names]
    elif isinstance(row, Sequence) and not isinstance(row, str | bytes):
        keys, values = get_matching_fields(schema, row), list(row)
        if not keys:
            return row
    else:
        shape = f" of shape {row.shape}" if hasattr(row, "shape") else ""
        raise TypeError(
            "The row must be a sequence of values or a mapping by column name, not "
            f"{type(row).__name__}{shape}. Use predict for a table."
        )
    indices = locate_columns(schema, keys)
    if indices is None and isinstance(row, Mapping) and tuple(map(str, keys)) != schema.names:
        raise ValueError(
            "The model was fitted without column names. Pass the row as a sequence, or use the "
            f"keys {schema.names[0]!r} to {schema.names[-1]!r}."
        )
    return values if indices is None else [None if j is None else values[j] for j in indices]
