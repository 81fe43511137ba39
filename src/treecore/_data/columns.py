"""Infer the kind of a column from its values, and encode values for a column of known kind."""

import math
import sys
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from treecore._common.warnings import FitWarnings, format_by_column, warn

from .categories import infer_declared_categories, normalize_text, write_dictionary_column
from .matching import match_category
from .numeric import check_distinct, describe_column, encode_number, write_numbers
from .raw_columns import (
    DictionaryColumn,
    NumericColumn,
    RawColumn,
    get_missing_mask,
    to_dictionary_column,
)
from .scalars import (
    TIME_TYPES,
    create_unsupported_error,
    format_label,
    is_boolean,
    is_number,
    to_python,
)
from .schema import Column, Schema
from .text import is_marker
from .text_inference import infer_text_column
from .times import (
    encode_time,
    format_time_label,
    infer_parsed_time_column,
    infer_time_column,
    read_time,
    write_times,
)

if TYPE_CHECKING:
    from numpy.typing import NDArray

UnseenValues = dict[str, list[str]]


def infer_column(
    name: str, raw: RawColumn, is_declared: bool, out: NDArray[np.float64], notices: FitWarnings
) -> Column:
    """Describe a training column and encode it into `out`; `is_declared` makes it categorical."""
    if isinstance(raw, NumericColumn) and not is_declared:
        kind = raw.array.dtype.kind
        if kind in "Mm":
            column = infer_time_column(name, raw, out)
        else:
            write_numbers(name, raw, out, is_training=True)
            column = Column(name, "boolean" if kind == "b" else "number")
        return create_empty_column(name) if is_empty(out) else column
    raw = to_dictionary_column(raw)
    if raw.declared == "conflicting" and not is_declared:
        raise ValueError(
            f"{describe_column(name)} is an ordered dictionary whose chunks have no common order. "
            "Use one dictionary, or list the column in categorical_features to drop the order."
        )
    if raw.declared != "ordered":
        raw = raw.drop_unused()
    if raw.distinct and (is_declared or raw.declared):
        return infer_declared_categories(name, raw, out)
    if not raw.is_text() and (column_of_objects := _infer_object_column(name, raw, out)):
        return column_of_objects
    raw = normalize_text(name, raw)
    if all(map(is_marker, raw.distinct)):
        out[:] = np.nan
        return create_empty_column(name)
    return infer_text_column(name, raw, out, notices)


def is_empty(encoded: NDArray[Any]) -> bool:
    return math.isnan(encoded[0]) and bool(np.isnan(encoded).all())


def create_empty_column(name: str) -> Column:
    """Libraries infer different types for an all-missing column, so it is given no type."""
    return Column(name, "number", source_type="empty")


def _infer_object_column(
    name: str, raw: DictionaryColumn, out: NDArray[np.float64]
) -> Column | None:
    """Describe and encode numbers or times, with any markers; None if the objects are text."""
    present = raw.keep_values([not is_marker(value) for value in raw.distinct])
    distinct, from_text = present.distinct, present is not raw
    if not distinct:
        return None
    if all(map(is_number, distinct)):
        write_dictionary_column(
            present, [encode_number(name, value, booleans=False) for value in distinct], out
        )
        check_distinct(name, sorted(set(map(to_python, distinct))))
        kind = "boolean" if all(map(is_boolean, distinct)) else "number"
        return Column(name, kind, from_text=from_text)
    if all(isinstance(value, TIME_TYPES) for value in distinct):
        times = list(filter(None, map(read_time, distinct)))
        return replace(
            infer_parsed_time_column(name, times, present.codes, out), from_text=from_text
        )
    uuid_type = getattr(sys.modules.get("uuid"), "UUID", str)
    for value in distinct:
        if not (is_number(value) or isinstance(value, (str, bytes, uuid_type, *TIME_TYPES))):
            raise create_unsupported_error(describe_column(name), value)
    return None


def encode_column(
    column: Column, raw: RawColumn, out: NDArray[np.float64], unseen: UnseenValues
) -> None:
    """Encode new values into `out`, and add the categories not seen at fit to `unseen`."""
    if column.source_type == "empty":
        out[:] = np.nan
        return
    if isinstance(raw, NumericColumn) and not column.categories:
        has_times = raw.array.dtype.kind in "Mm"
        if has_times and column.kind in ("datetime", "duration"):
            return write_times(column, raw, out)
        if not has_times and column.kind in ("number", "boolean"):
            return write_numbers(column.name, raw, out, is_training=False)
        if not (missing := get_missing_mask(raw)).all():
            encode_value(column, raw.array[missing.argmin()], unseen)  # raises: the wrong kind
    raw = to_dictionary_column(raw)
    if column.categories and raw.is_text():
        codes = list(map(column.codes.get, raw.distinct))
        if None not in codes:
            return write_dictionary_column(raw, codes, out)
    raw = raw.drop_unused()
    write_dictionary_column(
        raw, [encode_value(column, value, unseen) for value in raw.distinct], out
    )


def encode_value(column: Column, value: Any, unseen: UnseenValues) -> float:
    """Encode one value that is not missing."""
    if column.source_type == "empty":
        return math.nan
    if column.is_categorical:
        encoded = match_category(column, value)
    elif column.kind in ("datetime", "duration"):
        encoded = encode_time(column, value)
    else:
        is_flag = column.kind == "boolean"
        encoded = encode_number(column.name, value, booleans=is_flag, from_text=column.from_text)
    if encoded is not None:
        return encoded
    unseen.setdefault(column.name, []).append(format_time_label(value) or format_label(value))
    return math.nan


def warn_unseen_values(schema: Schema, unseen: UnseenValues) -> None:
    has_words = any(column.from_text and column.name in unseen for column in schema.columns)
    words = ", and words among numbers or dates," if has_words else ""
    warn(
        f"Categories not seen at fit{words} are treated as missing values: "
        f"{format_by_column(unseen)}."
    )
