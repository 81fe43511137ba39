"""Infer the categories of a column, and encode its values as category indices."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from .encoding import lookup_values
from .matching import get_label, normalize_label
from .raw_columns import DictionaryColumn
from .scalars import is_boolean, is_number, to_python
from .schema import Column
from .text import SPACES
from .times import read_time

if TYPE_CHECKING:
    from numpy.typing import NDArray


def write_dictionary_column(raw: DictionaryColumn, values: Any, out: NDArray[np.float64]) -> None:
    """Give each row the value of its distinct object, and NaN if it is missing."""
    lookup_values(raw.codes, np.array([*values, math.nan]), out)


def _write_categories(
    raw: DictionaryColumn, labels: list[str], categories: tuple[str, ...], out: NDArray[np.float64]
) -> None:
    codes_by_value = {category: code for code, category in enumerate(categories)}
    write_dictionary_column(raw, map(codes_by_value.__getitem__, labels), out)


def infer_text_categories(name: str, raw: DictionaryColumn, out: NDArray[np.float64]) -> Column:
    """Describe and encode the result of `normalize_text` as categories."""
    categories = tuple(sorted(raw.distinct))
    _write_categories(raw, raw.distinct, categories, out)
    return Column(name, "text", categories, "text")


def normalize_text(name: str, raw: DictionaryColumn) -> DictionaryColumn:
    """Replace each object by its normalized label; 4 and " 4" become one, and blanks missing."""
    if not (is_text := raw.is_text()):
        raw = raw._replace(distinct=[get_label(name, value) for value in raw.distinct])
    labels = [label.strip(SPACES) for label in raw.distinct]
    if not all(map(str.isascii, labels)):
        labels = list(map(normalize_label, labels))
    if labels != raw.distinct or not is_text:
        raw = raw.relabel(labels)
    return raw if all(labels) else raw.keep_values(list(map(bool, raw.distinct)))


def infer_declared_categories(name: str, raw: DictionaryColumn, out: NDArray[np.float64]) -> Column:
    """Describe and encode a column with a categorical type and at least one category."""
    distinct, ordered = raw.distinct, raw.declared == "ordered"
    labels, source_type = distinct, "text"
    if not raw.is_text():
        labels = [get_label(name, value) for value in distinct]
        if all(map(is_number, distinct)):
            source_type = "boolean" if all(map(is_boolean, distinct)) else "number"
        elif len(source_types := {(read_time(value) or ["text"])[0] for value in distinct}) == 1:
            source_type = source_types.pop()
    if source_type == "number":
        labels = [
            str(int(c)) if is_boolean(c) else s for c, s in zip(distinct, labels, strict=True)
        ]
    categories = list(dict.fromkeys(labels))
    if source_type == "number" and not ordered:
        sort_keys = dict(zip(labels, map(to_python, distinct), strict=True))
        categories.sort(key=sort_keys.__getitem__)
    elif not ordered:
        categories.sort()
    column = Column(name, "ordered" if ordered else "category", tuple(categories), source_type)
    _write_categories(raw, labels, column.categories, out)
    return column
