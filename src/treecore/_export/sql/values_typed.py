"""The conversions of PostgreSQL and DuckDB, which have typed columns and regular expressions."""

from collections.abc import Sequence
from typing import ClassVar

from treecore._data import Column
from treecore._data.text import SPACES

from .dialects import Branch, write_case
from .values import subtract_origin
from .values_pattern import PatternReader, list_time_patterns

_SQL_TYPES_BY_SOURCE_TYPE = {"zoned": "timestamptz", "clock": "time", "elapsed": "interval"}


class _TypedReader(PatternReader):
    def cast_to_text(self, expression: str) -> str:
        return f'({expression}::text COLLATE "C")'

    def match_pattern(self, text: str, pattern: str) -> str:
        return f"({text} ~ {self.dialect.write_text(f'^{pattern}$')})"

    def parse_number(self, expression: str) -> str:
        return f"{expression}::text::float8"

    def parse_time(self, text: str, column: Column, problem: str) -> str:
        # A cast would round the fraction of a second, so it is parsed separately.
        fraction = (
            f"regexp_replace({text}, '^[^.]*[.]?([0-9]*).*$', "
            + self.dialect.write_text(r"\1")
            + ")"
        )
        nanoseconds = f"rpad({fraction}, 9, '0')"
        branches = []
        for sql_type, pattern in list_time_patterns(column).items():
            seconds = self._get_microseconds(f"regexp_replace({text}, '[.][0-9]+', '')::{sql_type}")
            whole = subtract_origin(f"{seconds} + left({nanoseconds}, 6)::int", column)
            value = f"({whole})::float8 + right({nanoseconds}, 3)::float8 / 1000"
            branches.append((self.match_pattern(text, pattern), value))
        return write_case(branches, self.raise_error(column, problem, text))

    def read_native_time(self, identifier: str, column: Column) -> list[Branch]:
        sql_type = _SQL_TYPES_BY_SOURCE_TYPE.get(column.source_type, "timestamp")
        time = f"{identifier}::{sql_type}"
        if sql_type == "interval":
            microseconds = self._get_interval_microseconds(time)
        else:
            microseconds = self._get_microseconds(time)
        value = f"({subtract_origin(microseconds, column)})::float8"
        if sql_type.startswith("timestamp"):
            value = self._require_finite(identifier, column, time, value)
        return [(self.test_type(identifier, self.type_names[f"native_{sql_type}"]), value)]

    def _require_finite(self, identifier: str, column: Column, time: str, value: str) -> str:
        error = self.raise_error(column, "is infinite", f"{identifier}::text")
        return write_case([(f"isfinite({time})", value)], error)

    def _get_microseconds(self, time: str) -> str:
        raise NotImplementedError

    def _get_interval_microseconds(self, interval: str) -> str:
        return self._get_microseconds(interval)


class PostgresReader(_TypedReader):
    """Every cast must be valid for the column's type, even in a branch that is never taken."""

    escape_format = r"\U{:08x}"
    spaces = "E'" + "".join(f"\\u{ord(space):04x}" for space in SPACES) + "'"
    type_names: ClassVar = {
        "number": ["float8", "int8", "int4", "int2", "numeric", "float4"],
        "boolean": ["bool"],
        "padded": ["bpchar"],
        "timestamp": ["timestamp", "time"],
        "other_time": ["timestamptz", "timetz", "interval"],
        "native_timestamp": ["timestamp", "date"],
        "native_timestamptz": ["timestamptz"],
        "native_time": ["time"],
        "native_interval": ["interval"],
    }

    def decode_text(self, identifier: str) -> str:
        branch = (
            self.test_type(identifier, ["bytea"]),
            f"convert_from({identifier}::text::bytea, 'UTF8')",
        )
        return self.cast_to_text(write_case([branch], self.cast_to_text(identifier)))

    def compose_text(self, text: str, labels: Sequence[str]) -> str:
        # normalize fails in other encodings, such as LATIN1, whose text is already composed.
        trimmed = self.trim_text(text)
        branch = ("getdatabaseencoding() = 'UTF8'", f"normalize({trimmed})")
        return write_case([branch], trimmed)

    def fold_text(self, text: str, capitals: str, letters: str) -> str:
        if capitals.isascii():
            return f"lower({text})"  # which folds only ASCII under the collation "C"
        quote = self.dialect.write_text
        return f"translate({text}, {quote(capitals)}, {quote(letters)})"

    def read_native_number(self, identifier: str, column: Column, is_float32: bool) -> list[Branch]:
        if "boolean" in (column.kind, column.source_type):
            return [(self.test_type(identifier, ["bool"]), f"{identifier}::int::float8")]
        error = self.raise_error(column, "is not a finite number", f"{identifier}::text")

        def check_number(number: str) -> str:
            branches = [(f"abs({number}) < 'Infinity'", number), (f"{number} = 'NaN'", "NULL")]
            return write_case(branches, error)

        # A driver reads a real from its shortest text: 0.2, not 0.20000000298.
        real = f"{identifier}::float8" if is_float32 else self.parse_number(identifier)
        return [
            (
                self.test_type(identifier, ["float8", "numeric"]),
                check_number(f"{identifier}::float8"),
            ),
            (self.test_type(identifier, ["int8", "int4", "int2"]), f"{identifier}::float8"),
            (self.test_type(identifier, ["float4"]), check_number(real)),
        ]

    def raise_message(self, message: str) -> str:
        return f"({message})::float8"  # the error of a failed cast quotes its operand

    def test_type(self, identifier: str, names: list[str]) -> str:
        # coalesce reduces a domain to its base type.
        options = ", ".join(f"'{name}'::regtype" for name in names)
        return f"pg_typeof(coalesce({identifier}, NULL)) IN ({options})"

    def _get_microseconds(self, time: str) -> str:
        return f"extract(epoch FROM {time}) * 1000000"

    def _get_interval_microseconds(self, interval: str) -> str:
        # A year is 365 days for psycopg, and 365.25 for extract.
        seconds = f"extract(epoch FROM {interval}) - extract(year FROM {interval}) * 21600"
        return f"({seconds}) * 1000000"


class DuckDBReader(_TypedReader):
    """The planner resolves each type test, and removes the other branches."""

    spaces = "E'" + SPACES.translate({9: "\\t", 10: "\\n", 13: "\\r"}) + "'"
    type_names: ClassVar = {
        "number": ["DOUBLE", "FLOAT", "DECIMAL.*", "[A-Z]*INT", "U?INTEGER", "BIGNUM"],
        "boolean": ["BOOLEAN"],
        "timestamp": ["TIMESTAMP(_.*)?", "TIME(_NS)?"],
        "other_time": ["TIME.*(ZONE|TZ).*", "INTERVAL"],
        "native_timestamp": ["DATE", "TIMESTAMP(_M?S)?"],
        "native_timestamptz": ["TIMESTAMP WITH TIME ZONE"],
        "native_time": ["TIME"],
        "native_interval": ["INTERVAL"],
    }

    def keep_column_type(self, identifier: str, conversion: str) -> str:
        # If every use of a column is one cast, DuckDB reads a CSV file as that type, though typeof
        # gives the detected one: the text of a BOOLEAN would be "yes" instead of "true".
        return write_case([(f"{identifier} IS NULL", "NULL")], conversion)

    def decode_text(self, identifier: str) -> str:
        branch = (self.test_type(identifier, ["BLOB"]), f"decode({identifier}::blob)")
        return self.cast_to_text(write_case([branch], self.cast_to_text(identifier)))

    def compose_text(self, text: str, labels: Sequence[str]) -> str:
        return f"nfc_normalize({self.trim_text(text)})"

    def fold_text(self, text: str, capitals: str, letters: str) -> str:
        quote = self.dialect.write_text
        return f"translate({text}, {quote(capitals)}, {quote(letters)})"

    def is_plain_number(self, text: str) -> str:
        return f"{self.is_numeral(text)} AND isfinite(try_cast({text} AS double))"

    def read_native_number(self, identifier: str, column: Column, is_float32: bool) -> list[Branch]:
        number = f"{identifier}::double"
        error = self.raise_error(column, "is not a finite number", f"{identifier}::text")
        branches = [(f"isfinite({number})", number), (f"isinf({number})", error)]
        names = [*self.type_names["number"], "BOOLEAN"]
        return [(self.test_type(identifier, names), write_case(branches, "NULL"))]

    def read_native_time(self, identifier: str, column: Column) -> list[Branch]:
        branches = super().read_native_time(identifier, column)
        if column.source_type in ("naive", "date"):
            time = f"{identifier}::timestamp_ns"
            fraction = f"((epoch_ns({time}) % 1000 + 1000) % 1000)"
            whole = subtract_origin(f"(epoch_ns({time}) - {fraction}) // 1000", column)
            value = self._require_finite(
                identifier, column, time, f"({whole})::double + {fraction} / 1e3"
            )
            branches.append((self.test_type(identifier, ["TIMESTAMP_NS"]), value))
        return branches

    def raise_message(self, message: str) -> str:
        return f"error({message})::double"

    def _get_microseconds(self, time: str) -> str:
        return f"epoch_us({time})"
