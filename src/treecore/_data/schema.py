"""The columns of a fitted model, and the numeric encoding of each."""

import math
import operator
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from treecore._common.warnings import format_values

if TYPE_CHECKING:
    from numpy.typing import NDArray

MICROSECONDS_PER_DAY = 86_400_000_000
_CATEGORICAL_KINDS = ("ordered", "category", "text")
_CATEGORY_SOURCE_TYPES = ("text", "number", "boolean", "naive", "zoned", "elapsed", "clock")
_SOURCE_TYPES_BY_KIND = {
    "number": ("", "empty"),
    "boolean": ("",),
    "datetime": ("date", "naive", "zoned"),
    "duration": ("elapsed", "clock"),
    "ordered": _CATEGORY_SOURCE_TYPES,
    "category": _CATEGORY_SOURCE_TYPES,
    "text": ("text",),
}


@dataclass(frozen=True)
class Column:
    """One input column. In every kind, a missing value is encoded as NaN.

    Attributes
    ----------
    name : str
        The frame's name as text, or ``"x0"``, ``"x1"``, ... for an array.
    kind : str
        - ``"number"``: encoded as itself.
        - ``"boolean"``: 0 or 1.
        - ``"datetime"``, ``"duration"``: microseconds less `origin`, whatever the library's unit;
          nanoseconds are the fraction. Datetimes count from 1970-01-01. So a time of a whole
          number `t` of microseconds goes left when ``t <= origin + floor(threshold)``.
        - ``"ordered"``, ``"category"`` (declared), ``"text"`` (plain): the index of the
          value's label in `categories`, or NaN if it is not there. `matching.py` has the rule.
    categories : tuple of str
        The labels: sorted (numbers by value), except that ``"ordered"`` keeps its own order.
        A warm start appends new labels. Empty if the model does not use the column.
    source_type : str
        The type of the training values.

        - number: ``"empty"`` if all were missing, so that the column may now contain anything.
        - datetime: ``"date"`` (no zone, all at midnight), ``"naive"`` (no zone: the wall clock
          is read as UTC) or ``"zoned"`` (the instant, whatever its zone).
        - duration: ``"elapsed"``, or ``"clock"`` for times of day, counted from midnight.
        - kinds with categories: ``"text"``, ``"number"`` (labels such as ``"4"``, never ``"4.0"``,
          and ``"2.5"``), ``"boolean"`` (``"False"``, ``"True"``), or a time type above.
    origin : int
        In microseconds. It is 0 unless float64 would merge training times that are far from 0.
    from_text : bool
        Whether numbers or dates were parsed from text at fit. Words are then missing values.
    is_ignored : bool
        Whether it is an ID, free text or a saved row index: encoded as NaN, and optional.
    """

    name: str
    kind: str
    categories: tuple[str, ...] = ()
    source_type: str = ""
    origin: int = 0
    from_text: bool = False
    is_ignored: bool = False

    @property
    def is_categorical(self) -> bool:
        return self.kind in _CATEGORICAL_KINDS

    def get_fields(self) -> tuple[Any, ...]:
        """Return the fields to store. Format 1 has five; the flags follow if one is set."""
        flags = (self.from_text, self.is_ignored) if self.from_text or self.is_ignored else ()
        return self.name, self.kind, self.categories, self.source_type, self.origin, *flags

    def describe(self, value: float, digits: int = 15) -> str:
        """Format an encoded value or threshold for display, with `digits` for a number.

        A threshold between categories, booleans or dates is shown as the last one that goes left.
        """
        value = float(value)
        if self.kind == "number" or not math.isfinite(value):
            return f"{value:.{digits}g}"
        if self.kind == "boolean":
            return str(value >= 1)
        if self.kind in ("datetime", "duration"):
            return self._describe_time(value)
        return self.categories[min(max(int(value), 0), len(self.categories) - 1)]

    def _describe_time(self, value: float) -> str:
        whole = math.floor(value)
        # Adding 0.25 recovers a nanosecond that float64 rounded down.
        nanoseconds = (self.origin + whole) * 1000 + min(int((value - whole) * 1000 + 0.25), 999)
        sign = "-" if self.kind == "duration" and nanoseconds < 0 else ""
        days, rest = divmod(abs(nanoseconds) if sign else nanoseconds, MICROSECONDS_PER_DAY * 1000)
        seconds, fraction = divmod(rest, 10**9)
        clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
        if fraction:
            clock += f".{fraction:09}".rstrip("0")
        if self.kind == "duration":
            day_count = [f"{days} day{'s' * (days != 1)}"] if days else []
            return sign + " ".join(day_count + [clock] * bool(rest or not days))
        date = str(np.datetime64(days, "D"))
        if self.source_type == "zoned":
            return f"{date} {clock} UTC"
        return date if self.source_type == "date" or not rest else f"{date} {clock}"

    @cached_property
    def codes(self) -> dict[str, float]:
        """The encoded value of each label."""
        return {category: float(code) for code, category in enumerate(self.categories)}

    def __reduce__(self) -> tuple[Any, ...]:
        return Column, self.get_fields()


@dataclass(frozen=True)
class Schema:
    """The columns of a fitted model; `named` if it was fitted on a table with column names.

    Two attributes are not stored. `unused_indices` are the columns that prediction skips, which
    `Model` derives from its trees. `integer_labels` are the names that were integers at fit.
    """

    columns: tuple[Column, ...]
    named: bool
    unused_indices: frozenset[int] = field(default=frozenset(), compare=False)
    integer_labels: frozenset[str] = field(default=frozenset(), compare=False)

    def drop_unused(self, indices: frozenset[int]) -> Schema:
        """Return the schema in which the columns at `indices` are skipped and have no labels."""
        columns = list(self.columns)
        for j in indices:
            if columns[j].categories:
                columns[j] = replace(columns[j], categories=())
        return Schema(tuple(columns), self.named, indices)

    @cached_property
    def ignored_indices(self) -> frozenset[int]:
        """The columns that a new table may omit."""
        return frozenset(j for j, column in enumerate(self.columns) if column.is_ignored)

    @cached_property
    def skipped_indices(self) -> frozenset[int]:
        """The columns that are encoded as NaN without being read."""
        return self.unused_indices | self.ignored_indices

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @cached_property
    def n_categories(self) -> NDArray[np.int32]:
        """Per column, the number of categories if it is split by subsets, else 0. Read-only.

        A column without labels counts 1, so that it is never treated as numeric.
        """
        counts = [
            max(len(c.categories), 1) * (c.kind in ("category", "text")) for c in self.columns
        ]
        array = np.array(counts, dtype=np.int32)
        array.flags.writeable = False
        return array

    @cached_property
    def is_all_numeric(self) -> bool:
        """Whether an array of numbers is its own encoding."""
        return all(column.kind in ("number", "boolean") for column in self.columns)

    def find_column_index(self, name_or_index: Any, parameter: str) -> int:
        """Find the column that the user named in `parameter`."""
        return find_column(self.names, name_or_index, parameter, self.integer_labels)

    def encode_json(self) -> dict[str, Any]:
        """The schema as JSON data."""
        columns = [[c.name, c.kind, list(c.categories), *c.get_fields()[3:]] for c in self.columns]
        return {"named": self.named, "columns": columns}

    @classmethod
    def decode_json(cls, data: Any) -> Schema:
        """Undo `encode_json`; ValueError for anything that it could not have written."""
        match data:
            case {"named": bool(named), "columns": [_, *_] as columns}:
                schema = cls(tuple(map(_decode_column, columns)), named)
                check_unique_names(schema.names)
                return schema
        raise ValueError("The schema must contain a flag 'named' and a list of columns.")

    def __reduce__(self) -> tuple[Any, ...]:
        if not self.named and self == array_schema(len(self.columns)):
            return array_schema, (len(self.columns),)
        return Schema, (self.columns, self.named)


def _decode_column(data: Any) -> Column:
    match data:
        case [str(name), str(kind), list(categories), str(source_type), int(origin), *flags] if (
            source_type in _SOURCE_TYPES_BY_KIND.get(kind, ())
            and (not categories or kind in _CATEGORICAL_KINDS)
            and list(map(type, flags)) in ([], [bool, bool])
            and all(isinstance(category, str) for category in categories)
            and len(set(categories)) == len(categories)
            and abs(origin) < (2**63 if kind in ("datetime", "duration") else 1)
        ):
            return Column(name, kind, tuple(categories), source_type, origin, *flags)
    raise ValueError(f"The schema contains an invalid column: {data!r:.200}")


@lru_cache(maxsize=8)
def array_schema(n_columns: int) -> Schema:
    """The schema of an array of numbers."""
    return Schema(tuple(Column(f"x{j}", "number") for j in range(n_columns)), named=False)


def check_unique_names(names: Sequence[str]) -> None:
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise ValueError(
            f"The table has duplicate column names: {format_values(repeated)}. Rename or drop the "
            f"copies."
        )


def find_column(
    names: Sequence[str], name_or_index: Any, parameter: str, integer_labels: Collection[str] = ()
) -> int:
    """Return the index of a column. `integer_labels` are the names that X has as integers."""
    if isinstance(name_or_index, str):
        if name_or_index not in names:
            raise ValueError(
                f"{parameter} names the column {str(name_or_index)!r}, which X does not have. "
                f"Its columns are {format_values(names)}."
            )
        return names.index(name_or_index)
    if isinstance(name_or_index, bool) or not isinstance(name_or_index, int | np.integer):
        raise TypeError(f"{parameter} takes column names or indices, not {name_or_index!r}.")
    index = operator.index(name_or_index)
    is_in_range = 0 <= index < len(names)
    if (label := str(index)) in integer_labels and names.index(label) != index:
        by_index = f", or {names[index]!r} for the column at index {index}" if is_in_range else ""
        raise ValueError(
            f"{parameter} contains {index}, which is ambiguous: an integer is a column index, but "
            f"X has a column labelled {index} at index {names.index(label)}. Pass the label as a "
            f"string: {label!r}{by_index}."
        )
    if not is_in_range:
        raise ValueError(
            f"{parameter} contains the index {index}, but X has columns 0 to {len(names) - 1}."
        )
    return index
