"""Encode a warm start's new batch so that the existing trees stay valid."""

from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from treecore._common.warnings import FitWarnings, format_values

from .categories import infer_declared_categories, normalize_text, write_dictionary_column
from .columns import encode_column
from .matching import get_label, match_category
from .names import locate_columns
from .numeric import describe_column
from .raw_columns import DictionaryColumn, RawColumn, to_dictionary_column
from .schema import MICROSECONDS_PER_DAY, Column, Schema
from .sources import Table

if TYPE_CHECKING:
    from numpy.typing import NDArray

_REMEDY = "Pass the same kind of table, or set warm_start=False."


def match_previous_columns(previous: Schema, table: Table) -> list[int]:
    """Return the index in `table` of each previous column; negative if it is ignored and absent."""
    prefix = "warm_start needs the columns of the earlier fit"
    try:
        located = locate_columns(previous, table.names) or range(len(previous.columns))
    except ValueError as error:
        raise ValueError(f"{prefix}. {error}") from None
    indices = [-1 - index if j is None else j for index, j in enumerate(located)]
    if sum(j >= 0 for j in indices) != table.n_columns:
        raise ValueError(
            f"{prefix}, {format_values(previous.names)}, but X has {table.n_columns} columns. "
            f"{_REMEDY}"
        )
    return indices


def extend_column(
    column: Column,
    raw: RawColumn,
    is_declared: bool,
    out: NDArray[np.float64],
    notices: FitWarnings,
) -> Column:
    """Encode `raw` into `out` as `column` does, and return it with new categories appended."""
    if column.is_categorical:
        return _extend_categories(column, to_dictionary_column(raw), out)
    if is_declared:
        raise ValueError(
            f"{describe_column(column.name)} is in categorical_features, but warm_start keeps "
            f"trees that read it as a {column.kind}. {_REMEDY}"
        )
    try:
        encode_column(column, raw, out, notices.words)
    except ValueError as error:
        raise ValueError(f"{error} warm_start keeps the kind of each column.") from None
    if column.source_type == "date" and (out % MICROSECONDS_PER_DAY > 0).any():
        return replace(column, source_type="naive")
    return column


def _extend_categories(column: Column, raw: DictionaryColumn, out: NDArray[np.float64]) -> Column:
    if column.kind == "text":
        raw = raw.drop_unused()
    elif column.kind == "category" or raw.declared != "ordered":
        raw = raw.drop_unused()._replace(declared="category")
    codes = [match_category(column, value) for value in raw.distinct]
    if column.kind == "ordered":
        _check_order(column, raw, codes)
    if None not in codes:
        write_dictionary_column(raw, codes, out)
        return column
    new = raw.keep_values([code is None for code in codes])
    if column.kind == "text":
        new = normalize_text(column.name, new)
    added = infer_declared_categories(column.name, new, out)
    if column.source_type not in ("text", added.source_type):
        raise ValueError(
            f"{describe_column(column.name)} has the new categories "
            f"{format_values(added.categories)}, of another type than "
            f"{format_values(column.categories)}. {_REMEDY}"
        )
    new_codes = out + len(column.categories)
    write_dictionary_column(raw, [np.nan if code is None else code for code in codes], out)
    np.fmax(out, new_codes, out=out)
    return replace(column, categories=column.categories + added.categories)


def _check_order(column: Column, raw: DictionaryColumn, codes: list[float | None]) -> None:
    """Thresholds stay valid only if the order is kept and new categories follow the last one."""
    ranks = [len(column.categories) if code is None else code for code in codes]
    if raw.declared == "ordered":
        is_extension = None not in codes or len(column.categories) - 1 in codes
        is_valid = is_extension and all(a <= b for a, b in pairwise(ranks))
    else:
        is_valid = None not in codes
    if not is_valid:
        labels = [get_label(column.name, value) for value in raw.distinct]
        raise ValueError(
            f"{describe_column(column.name)} has the categories {format_values(labels)}, but "
            f"warm_start needs the earlier order, {format_values(column.categories)}, with any new "
            f"ones after it. {_REMEDY}"
        )
