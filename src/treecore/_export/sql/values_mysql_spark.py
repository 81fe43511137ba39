"""The conversions of MySQL and Spark, which have regular expressions but no normalization."""

import sys
from collections.abc import Callable, Iterable, Sequence
from string import ascii_lowercase, ascii_uppercase
from typing import ClassVar

from treecore._data import Column
from treecore._data.text import SPACES
from treecore._export.spellings import get_compositions

from .dialects import Branch, write_case
from .values import TypeGroup, subtract_origin
from .values_pattern import DATE, NUMERAL, PatternReader, list_time_patterns


class _ReplacingReader(PatternReader):
    def match_pattern(self, text: str, pattern: str) -> str:
        return f"({text} RLIKE {self.dialect.write_text(f'^{pattern}$')})"

    def trim_text(self, text: str) -> str:
        spaces = self.write_character_class(SPACES)
        return self._remove_matches(text, rf"^{spaces}+|{spaces}+\z")

    def strip_prefix(self, text: str, characters: str) -> str:
        return self._remove_matches(text, f"^[{characters}]+")

    def decode_text(self, identifier: str) -> str:
        return self.cast_to_text(identifier)

    def compose_text(self, text: str, labels: Sequence[str]) -> str:
        return self._replace_all(self.trim_text(text), get_compositions(labels))

    def parse_time(self, text: str, column: Column, problem: str) -> str:
        """Add up the fields, since a cast would depend on the session's time zone."""
        is_clock = column.source_type == "clock"
        time = text if is_clock else f"substr({text}, 12)"
        local = f"rpad({self._remove_matches(time, '[Z+-].*|[:.]')}, 15, '0')"
        offset = f"rpad({self._remove_matches(time, '^[^+-]*[+-]?|:')}, 4, '0')"

        def read_field(digits: str, start: int, length: int = 2) -> str:
            return self.cast_to_integer(f"substr({digits}, {start}, {length})")

        minutes = f"{read_field(local, 1)} * 60 + {read_field(local, 3)}"
        if not is_clock:
            minutes += f" + {self._count_days(f'substr({text}, 1, 10)')} * 1440"
        patterns = list_time_patterns(column)
        if "timestamptz" in patterns:
            sign = write_case([(f"{time} LIKE '%-%'", "-1")], "1")
            minutes += f" - {sign} * ({read_field(offset, 1)} * 60 + {read_field(offset, 3)})"
        whole = subtract_origin(f"({minutes}) * 60000000 + {read_field(local, 5, 8)}", column)
        value = f"CAST({whole} AS double) + {read_field(local, 13, 3)} / 1e3"
        error = self.raise_error(column, problem, text)
        is_time = self.match_pattern(text, f"({'|'.join(patterns.values())})")
        return write_case([(is_time, f"coalesce({value}, {error})")], error)

    def _count_days(self, date: str) -> str:
        """Return the days since 1970 as a 64-bit integer, or NULL for an invalid date."""
        raise NotImplementedError

    def _remove_matches(self, text: str, pattern: str) -> str:
        return f"regexp_replace({text}, {self.dialect.write_text(pattern)}, '')"

    def _replace_all(self, text: str, pairs: Iterable[tuple[str, str]]) -> str:
        for pair in pairs:
            text = f"replace({text}, {', '.join(map(self.dialect.write_text, pair))})"
        return text


class MySQLReader(_ReplacingReader):
    """MySQL has no function for a value's type, so numbers and times are known by their text."""

    def describe_duration(self) -> str:
        return "a TIME"

    def bind_text(self, text: str, write_body: Callable[[str], str]) -> str:
        return write_body(text)  # a subquery in JSON_TABLE cannot refer to the outer row

    def concatenate(self, left: str, right: str) -> str:
        return f"concat({left}, {right})"

    def cast_to_integer(self, expression: str) -> str:
        return f"CAST({expression} AS signed)"

    def cast_to_text(self, expression: str) -> str:
        return f"(CONVERT({expression} USING utf8mb4) COLLATE utf8mb4_bin)"

    def is_in(self, text: str, options: Iterable[str]) -> str:
        return super().is_in(f"CAST({text} AS binary)", options)  # utf8mb4_bin ignores padding

    def has_type(self, identifier: str, group: TypeGroup) -> str | None:
        if group == "unchecked_binary":
            return f"charset(concat({identifier})) = 'binary'"
        pattern = {"number": NUMERAL, "other_time": ".*:.*"}.get(group)
        return self._match_native(identifier, pattern) if pattern else None

    def _match_native(self, identifier: str, pattern: str) -> str:
        """Test for a number or a time, whose charset is binary until it is converted to text."""
        return (
            f"charset({identifier}) = 'binary' AND charset(concat({identifier})) <> 'binary' "
            f"AND {self.match_pattern(self.cast_to_text(identifier), pattern)}"
        )

    def fold_text(self, text: str, capitals: str, letters: str) -> str:
        return self._replace_all(text, zip(capitals, letters, strict=True))

    def is_plain_number(self, text: str) -> str:
        # A cast clips what overflows to the greatest float64.
        is_finite = f"abs({self.parse_number(text)}) < {sys.float_info.max!r}"
        return f"{self.is_numeral(text)} AND {is_finite}"

    def parse_number(self, expression: str) -> str:
        return f"CAST(concat({expression}) AS double)"

    def read_native_number(self, identifier: str, column: Column, is_float32: bool) -> list[Branch]:
        # A driver reads a FLOAT from its text: 0.2, not 0.20000000298.
        number = f"CAST({identifier} AS double)" if is_float32 else self.parse_number(identifier)
        return [(self._match_native(identifier, NUMERAL), number)]

    def read_native_time(self, identifier: str, column: Column) -> list[Branch]:
        if column.source_type in ("zoned", "clock"):
            return []
        pattern, time = f"{DATE}.*", f"CAST({identifier} AS datetime(6))"
        if column.source_type == "elapsed":
            pattern = "-?[0-9]+:.*"
            time = f"addtime(TIMESTAMP '1970-01-01 00:00:00', CAST({identifier} AS time(6)))"
        microseconds = f"timestampdiff(MICROSECOND, '1970-01-01', {time})"
        error = self.raise_error(column, "is not a valid time", identifier)
        value = f"coalesce({subtract_origin(microseconds, column)}, {error})"
        return [(self._match_native(identifier, pattern), value)]

    def _count_days(self, date: str) -> str:
        return f"datediff({date}, '1970-01-01')"

    def raise_message(self, message: str) -> str:
        # SIGNAL exists only in stored programs. The error of an overflow quotes the expression.
        return f"exp(1000 + length({message}))"


class SparkReader(_ReplacingReader):
    """Every cast must be valid for the column's type, even in a branch that is never taken."""

    type_names: ClassVar = {
        "number": ["double", "float", "decimal.*", "[a-z]*int"],
        "boolean": ["boolean"],
        "unchecked_binary": ["binary"],
        "timestamp": ["timestamp(_ntz)?"],
        "other_time": ["interval.*", "time[(].*"],
    }

    def cast_to_text(self, expression: str) -> str:
        return f"collate(CAST({expression} AS string), 'UTF8_BINARY')"

    def lower_text(self, text: str) -> str:
        # The first call of lower spends seconds on building Unicode tables.
        return self.fold_text(text, ascii_uppercase, ascii_lowercase)

    def fold_text(self, text: str, capitals: str, letters: str) -> str:
        return f"translate({text}, {', '.join(map(self.dialect.write_text, (capitals, letters)))})"

    def is_plain_number(self, text: str) -> str:
        return f"{self.is_numeral(text)} AND abs({self.parse_number(text)}) < double('inf')"

    def parse_number(self, expression: str) -> str:
        return f"CAST(CAST({expression} AS string) AS double)"

    def read_native_number(self, identifier: str, column: Column, is_float32: bool) -> list[Branch]:
        number = f"CAST({identifier} AS double)"
        error = self.raise_error(column, "is not a finite number", self.cast_to_text(identifier))
        branches = [
            (f"abs({number}) < double('inf')", number),
            (f"abs({number}) = double('inf')", error),
        ]
        is_number = self.test_type(identifier, [*self.type_names["number"], "boolean"])
        return [(is_number, write_case(branches, "NULL"))]

    def read_native_time(self, identifier: str, column: Column) -> list[Branch]:
        instant = f"unix_micros(CAST({identifier} AS timestamp))"
        match column.source_type:
            case "clock":
                return []
            case "zoned":
                names, microseconds = ["timestamp"], instant
            case "elapsed":
                interval = f"CAST({identifier} AS interval day to second)"
                names = ["interval (day|hour|minute|second).*"]
                microseconds = f"CAST({interval} AS decimal(20, 6)) * 1000000"
            case _:
                time = f"CAST({identifier} AS timestamp_ntz)"
                names = ["date", "timestamp(_ntz)?"]
                microseconds = f"timestampdiff(MICROSECOND, TIMESTAMP_NTZ '1970-01-01', {time})"
        value = f"CAST({subtract_origin(microseconds, column)} AS double)"
        if column.categories and column.source_type in ("naive", "date"):
            # Categories do not record whether they are instants in UTC or wall-clock times.
            is_ambiguous = f"typeof({identifier}) = 'timestamp' AND {instant} <> {microseconds}"
            problem = "depends on the session's time zone; store it as timestamp_ntz or text"
            error = self.raise_error(column, problem, self.cast_to_text(identifier))
            value = write_case([(is_ambiguous, error)], value)
        return [(self.test_type(identifier, names), value)]

    def _count_days(self, date: str) -> str:
        return self.cast_to_integer(f"unix_date(try_cast({date} AS date))")

    def raise_message(self, message: str) -> str:
        # As in the other databases, a NULL value, and so a NULL message, is not an error.
        return f"CAST(if(({message}) IS NULL, NULL, raise_error({message})) AS double)"
