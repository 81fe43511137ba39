"""SQL that converts a column to a number as predict does, or fails with the column's name.

A database column may have any type, so each conversion tests the type first. The subclasses
supply each database's functions.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from string import digits
from typing import Literal

from treecore._data import Column
from treecore._data.text import MARKERS

from .dialects import Branch, Dialect, write_case

type TypeGroup = Literal[
    "number", "boolean", "unchecked_binary", "padded", "timestamp", "other_time"
]

NAN_SPELLINGS = ("nan", "+nan", "-nan")


def subtract_origin(microseconds: str, column: Column) -> str:
    return f"{microseconds} - {column.origin}" if column.origin else microseconds


def get_zone_options(column: Column) -> list[bool]:
    """Return whether a time may have a UTC offset; a category of dates takes both forms."""
    if column.source_type != "clock" and column.categories:
        return [False, True]
    return [column.source_type == "zoned"]


@cache
def _get_digit_ranges() -> str:
    """Return the digits that `float` reads, as ranges of a character class."""
    # The digits of a script are ten consecutive code points, all in the first two planes.
    decimals = list(filter(str.isdecimal, map(chr, range(0x20000))))
    return "".join(
        f"{zero}-{nine}" for zero, nine in zip(decimals[::10], decimals[9::10], strict=True)
    )


class ValueReader:
    """Writes the conversions of numbers and times. `identifier` is always a quoted column name."""

    spaces: str  # an expression for `SPACES`

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect

    def read_number(self, identifier: str, column: Column, is_float32: bool) -> str:
        """Return a number, boolean or category of those as a float64, or NULL if it is missing.

        `is_float32` says whether the column was float32 at fit.
        """

        def parse_text(text: str) -> str:
            branches = [
                (self.is_plain_number(text), self.parse_number(text)),
                (self.is_in(text, sorted({*MARKERS, *NAN_SPELLINGS})), "NULL"),
            ]
            if column.kind == "boolean" or column.categories:
                branches += [(f"{text} = 'true'", "1.0"), (f"{text} = 'false'", "0.0")]
            if column.from_text or column.categories:
                branches.append((self._is_not_number(text), "NULL"))
            return write_case(branches, self.raise_error(column, "is not a finite number", text))

        trimmed = self.trim_text(self.cast_to_text(identifier))
        parsed = self.bind_text(self.lower_text(trimmed), parse_text)
        native = self.read_native_number(identifier, column, is_float32)
        return write_case([*native, (f"{identifier} IS NULL", "NULL")], parsed)

    def read_time(self, identifier: str, column: Column) -> str:
        """Return a date or duration encoded as `Column` describes, or NULL if it is missing."""
        parsed = self.bind_text(
            self.trim_text(self.cast_to_text(identifier)),
            lambda text: self._read_time_text(text, column),
        )
        return write_case(
            [(f"{identifier} IS NULL", "NULL"), *self.read_native_time(identifier, column)], parsed
        )

    def _read_time_text(self, text: str, column: Column) -> str:
        branches = [(self.is_in(self.lower_text(text), sorted(MARKERS)), "NULL")]
        is_duration = column.source_type in ("elapsed", "clock")
        if column.from_text or column.categories:
            start = self.strip_prefix(text, "-T") if is_duration else text
            prefix = f"substr({self.concatenate(start, "'x'")}, 1, {1 if is_duration else 4})"
            branches.append((f"length({self.strip_prefix(prefix, digits)}) > 0", "NULL"))
        if column.source_type == "elapsed":
            default = self.raise_error(column, f"is not {self.describe_duration()}", text)
        else:
            zone = {"zoned": " with a UTC offset"}.get(column.source_type, " without a UTC offset")
            problem = f"is not an ISO 8601 {'time' if is_duration else 'date'}"
            default = self.parse_time(text, column, problem + zone * (not column.categories))
        return write_case(branches, default)

    def bind_text(self, text: str, write_body: Callable[[str], str]) -> str:
        """Return the result of `write_body` for a variable that holds `text`."""
        return self.dialect.bind_variable(write_body("t"), "t", text)

    def keep_column_type(self, identifier: str, conversion: str) -> str:
        """Return `conversion` in a form for which the planner leaves the column's type as it is."""
        return conversion

    def lower_text(self, text: str) -> str:
        """Return `text` with at least its ASCII letters in lower case."""
        return f"lower({text})"

    def concatenate(self, left: str, right: str) -> str:
        return f"{left} || {right}"

    def strip_prefix(self, text: str, characters: str) -> str:
        """Remove any of `characters`, of which only the first may be "-", from the start."""
        return f"ltrim({text}, '{characters}')"

    def cast_to_integer(self, expression: str) -> str:
        return f"CAST({expression} AS bigint)"

    def is_in(self, text: str, options: Iterable[str]) -> str:
        return f"{text} IN ({', '.join(map(self.dialect.write_text, options))})"

    def trim_text(self, text: str) -> str:
        return f"trim({text}, {self.spaces})"

    def raise_error(self, column: Column, problem: str, text: str) -> str:
        """Return a float64 expression that fails the query when it is evaluated."""
        prefix = f'treecore: column "{column.name}" has a value that {problem}: '
        return self.raise_message(self.concatenate(self.dialect.write_text(prefix), text))

    def _is_not_number(self, text: str) -> str:
        """Test that `float` rejects `text`; it also reads infinity and other scripts' digits."""
        separators = "e.\t-\r\x1c- \x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000+-"
        is_other_script = (
            f"{self.consists_of(text, _get_digit_ranges() + separators)} "
            f"AND NOT {self.consists_of(text, '0-9e. +-')} "
            f"AND NOT {self.consists_of(text, separators)}"
        )
        unsigned = self.strip_prefix(text, "-+")
        is_infinite = f"{unsigned} IN ('inf', 'infinity') OR {self.is_numeral(text)}"
        return f"NOT ({is_infinite} OR {is_other_script})"

    def describe_duration(self) -> str:
        return "an interval"

    def has_type(self, identifier: str, group: TypeGroup) -> str | None:
        """Test the type of `identifier`; None if the database has no type in `group`."""
        raise NotImplementedError

    def cast_to_text(self, expression: str) -> str:
        """Return `expression` as text that compares by code point, whatever its collation."""
        raise NotImplementedError

    def decode_text(self, identifier: str) -> str:
        """Like `cast_to_text`, but binary values are decoded as UTF-8."""
        raise NotImplementedError

    def compose_text(self, text: str, labels: Sequence[str]) -> str:
        """Return `text` trimmed, and in composed form if it spells one of the folded `labels`."""
        raise NotImplementedError

    def fold_text(self, text: str, capitals: str, letters: str) -> str:
        """Return `text` with at least each of `capitals` replaced by its entry in `letters`."""
        raise NotImplementedError

    def add_exact_match(self, text: str, keys: Mapping[str, str], converted: str) -> str:
        """Return `converted`, preceded by a fast path for the categories in `keys` if useful."""
        return converted

    def consists_of(self, text: str, character_class: str) -> str:
        raise NotImplementedError

    def is_numeral(self, text: str) -> str:
        """Test that `text` is a decimal number, which may overflow float64."""
        raise NotImplementedError

    def is_plain_number(self, text: str) -> str:
        """Test that `parse_number` gives a finite number or fails."""
        return self.is_numeral(text)

    def parse_number(self, expression: str) -> str:
        """Return text, or a number of any type, as a float64."""
        raise NotImplementedError

    def parse_time(self, text: str, column: Column, problem: str) -> str:
        """Encode ISO 8601 `text`, or fail with `problem`."""
        raise NotImplementedError

    def read_native_number(self, identifier: str, column: Column, is_float32: bool) -> list[Branch]:
        """Return the branches for values that need no parsing."""
        raise NotImplementedError

    def read_native_time(self, identifier: str, column: Column) -> list[Branch]:
        raise NotImplementedError

    def raise_message(self, message: str) -> str:
        raise NotImplementedError
