"""The rule that matches a value to a category, for predict and for every export."""

import math
import sys
import unicodedata
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from .frames import is_pandas
from .numeric import create_infinity_error, describe_column
from .scalars import format_label, is_boolean, is_number, parse_number
from .schema import Column
from .text import SPACES
from .times import format_time_label, parse_iso

# DuckDB's CSV reader converts these words to booleans, as it does "true" and "false".
_BOOLEAN_WORDS = {"True": ("yes", "t"), "False": ("no", "f")}


def normalize_label(text: str) -> str:
    """Return the label of plain text: trimmed, and in composed Unicode form."""
    return unicodedata.normalize("NFC", text.strip(SPACES))


def fold_case(text: str) -> str:
    """Return `text` in lower case, by a rule that SQL and ONNX can follow in any locale.

    Letters fold one at a time, and only in pairs that map to each other (A and a, É and é). So
    the only other character that can fold to `c` is ``c.upper()``.
    """
    if text.isascii():
        return text.lower()
    return "".join([low if (low := c.lower()).upper() == c and len(low) == 1 else c for c in text])


def get_label(name: str, value: Any) -> str:
    """Return the label of any value of the column `name`; ValueError for an infinity."""
    if is_number(value):
        if abs(value) == math.inf:
            raise create_infinity_error(name)
        return format_label(value)
    return format_time_label(value) or format_label(value)


class CategoryIndex:
    """The lookup tables of one column, each built on first use."""

    def __init__(self, column: Column) -> None:
        self._codes = column.codes
        self._source_type = column.source_type

    @cached_property
    def codes_by_normalized(self) -> dict[str, float]:
        """The code of each category by its `normalize_label`; stored categories may be padded."""
        return {normalize_label(category): code for category, code in self._codes.items()}

    @cached_property
    def codes_by_folded(self) -> dict[str, float]:
        """The same by `fold_case`, without the categories that differ from another only in case."""
        groups = _group_pairs(
            (fold_case(label), code) for label, code in self.codes_by_normalized.items()
        )
        return {key: codes[0] for key, codes in groups.items() if len(codes) == 1}

    @cached_property
    def codes_by_nanoseconds(self) -> dict[int, float]:
        """The code of each category that is a date or a time of day."""
        times = (
            (parse_iso(category, self._source_type), code) for category, code in self._codes.items()
        )
        return {time[1]: code for time, code in times if time}

    @cached_property
    def categories_by_word(self) -> dict[str, list[str]]:
        """The categories that spell each of `_BOOLEAN_WORDS`, in any letter case."""
        words = {word for group in _BOOLEAN_WORDS.values() for word in group}
        pairs = ((category.strip(SPACES).lower(), category) for category in self._codes)
        return _group_pairs(pair for pair in pairs if pair[0] in words)

    @cached_property
    def categories_by_number(self) -> dict[float, list[str]]:
        """The categories that spell each finite number: "7", "07" and "7.0"; "1" and "True"."""
        pairs = ((parse_number(category, booleans=True), category) for category in self._codes)
        groups = _group_pairs(
            (number, category)
            for number, category in pairs
            if number is not None and abs(number) <= sys.float_info.max
        )
        if self._source_type == "number":
            # A category such as 0.1 also matches the float64 that it becomes by way of float32.
            with np.errstate(over="ignore"):
                narrowed = np.array(list(map(float, self._codes)), np.float32)
            for number, category in zip(narrowed, self._codes, strict=True):
                if format_label(number) == category:
                    groups.setdefault(float(number), [category])
        return groups


def _group_pairs[Key, Value](pairs: Iterable[tuple[Key, Value]]) -> dict[Key, list[Value]]:
    groups: dict[Key, list[Value]] = {}
    for key, value in pairs:
        groups.setdefault(key, []).append(value)
    return groups


def get_category_index(column: Column) -> CategoryIndex:
    """Return the lookup tables of `column`, which are cached on it as a cached_property is."""
    attributes = vars(column)
    if (index := attributes.get("_level_index")) is None:
        index = attributes["_level_index"] = CategoryIndex(column)
    return index


def match_category(column: Column, value: Any) -> float | None:
    """Return the code of a value's category: NaN for a blank, None for an unseen category."""
    label = get_label(column.name, value)
    if (code := column.codes.get(label)) is not None:
        return code
    if not (normalized := normalize_label(label)):
        return math.nan
    index = get_category_index(column)
    if is_number(value) or column.source_type in ("number", "boolean"):
        return _match_number(column, index, label, is_boolean(value))
    if column.kind == "text":
        code = index.codes_by_normalized.get(normalized)
        return index.codes_by_folded.get(fold_case(normalized)) if code is None else code
    if is_pandas(value, "Interval"):
        return _match_interval(column, value)
    if isinstance(value, str) and column.source_type != "text":
        # CSV files and SQLite store a category of times as ISO 8601 text.
        time = parse_iso(normalized, column.source_type)
        return index.codes_by_nanoseconds.get(time[1]) if time else None
    return None


def _match_number(column: Column, index: CategoryIndex, label: str, boolean: bool) -> float | None:
    # A reader turns "07" or "1.50" into a number, and "TRUE" into a boolean, when nothing else
    # in the column is text; and it leaves numbers as text when something is.
    number = parse_number(label, booleans=True)
    spellings = [] if number is None else index.categories_by_number.get(number, [])
    if boolean and not spellings:
        words = _BOOLEAN_WORDS[label]
        spellings = [
            category for word in words for category in index.categories_by_word.get(word, [])
        ]
    if len(spellings) > 1:
        raise ValueError(
            f"{describe_column(column.name)} contains {label}, which could be the category "
            f"{spellings[0]!r} or {spellings[1]!r}. Read the column as text."
        )
    return column.codes[spellings[0]] if spellings else None


def _match_interval(column: Column, interval: Any) -> float | None:
    """pandas converts integer bounds to floats in a column that has missing values."""
    text = str(interval)
    whole = f"{text[0]}{format_label(interval.left)}, {format_label(interval.right)}{text[-1]}"
    return column.codes.get(whole)
