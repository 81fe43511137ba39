"""The conversions of SQLite, which has no time types, regular expressions or Unicode functions."""

from collections.abc import Mapping, Sequence
from itertools import batched

from treecore._data import Column
from treecore._data.text import SPACES
from treecore._export.spellings import get_compositions

from .dialects import Branch, write_case
from .values import (
    TypeGroup,
    ValueReader,
    get_zone_options,
    subtract_origin,
)

_EPOCH_PREFIX = "'1970-01-01 ' || "
_MAX_ARGUMENTS = 100
_MAX_NESTED_REPLACEMENTS = 3  # more could overflow the parser's stack


def _write_code_points(text: str) -> str:
    """Return an ASCII expression for `text`; one wide character would widen the whole str."""
    batches = batched(map(str, map(ord, text)), _MAX_ARGUMENTS, strict=False)
    return "(" + " || ".join(f"char({', '.join(batch)})" for batch in batches) + ")"


class SQLiteReader(ValueReader):
    spaces = _write_code_points(SPACES)

    def describe_duration(self) -> str:
        return "a REAL number of seconds (an INTEGER has an unknown unit)"

    def has_type(self, identifier: str, group: TypeGroup) -> str | None:
        tests = {"number": "IN ('integer', 'real')", "unchecked_binary": "= 'blob'"}
        return f"typeof({identifier}) {tests[group]}" if group in tests else None

    def cast_to_text(self, expression: str) -> str:
        return f"CAST({expression} AS TEXT) COLLATE BINARY"

    def decode_text(self, identifier: str) -> str:
        return self.cast_to_text(identifier)

    def compose_text(self, text: str, labels: Sequence[str]) -> str:
        trimmed, pairs = self.trim_text(text), get_compositions(labels)
        if len(pairs) <= _MAX_NESTED_REPLACEMENTS:
            return self._replace_all(trimmed, pairs)
        marks = "".join(sorted({spelling[-1] for spelling, _ in pairs}))
        return write_case(
            [(f"{text} GLOB '*[{marks}]*'", self._replace_all(trimmed, pairs))], trimmed
        )

    def fold_text(self, text: str, capitals: str, letters: str) -> str:
        # lower folds only ASCII.
        pairs = [pair for pair in zip(capitals, letters, strict=True) if not pair[0].isascii()]
        return self._replace_all(f"lower({text})", pairs)

    def add_exact_match(self, text: str, keys: Mapping[str, str], converted: str) -> str:
        categories = [
            category for category, key in keys.items() if category.encode().lower() == key.encode()
        ]
        if not categories or "replace(" not in converted:
            return converted
        return write_case([(self.is_in(text, categories), f"lower({text})")], converted)

    def _replace_all(self, text: str, pairs: Sequence[tuple[str, str]]) -> str:
        quote = self.dialect.write_text
        if len(pairs) <= _MAX_NESTED_REPLACEMENTS:
            for old, new in pairs:
                text = f"replace({text}, {_write_code_points(old)}, {quote(new)})"
            return text
        arguments = []
        for strings in zip(*pairs, strict=True):
            width = max(map(len, strings))
            table = quote("".join(string.ljust(width) for string in strings))
            entry = f"substr({table}, i * {width} + 1, {width})"
            arguments.append(f"rtrim({entry})" if width > 1 else f"substr({table}, i + 1, 1)")
        return (
            f"(WITH RECURSIVE steps(i, s) AS (SELECT 0, {text} UNION ALL SELECT i + 1, "
            f"replace(s, {', '.join(arguments)}) FROM steps WHERE i < {len(pairs)}) "
            f"SELECT s FROM steps WHERE i = {len(pairs)})"
        )

    def consists_of(self, text: str, character_class: str) -> str:
        pattern = f"*[^{character_class}]*"
        literal = (
            self.dialect.write_text(pattern) if pattern.isascii() else _write_code_points(pattern)
        )
        return f"({text} NOT GLOB {literal})"

    def is_numeral(self, text: str) -> str:
        # The comparison converts its text operand only if all of it is a number.
        return f"{text} = CAST({text} AS NUMERIC)"

    def is_plain_number(self, text: str) -> str:
        return f"{self.is_numeral(text)} AND abs({self.parse_number(text)}) < 9e999"

    def parse_number(self, expression: str) -> str:
        return f"CAST({expression} AS REAL)"

    def read_native_number(self, identifier: str, column: Column, is_float32: bool) -> list[Branch]:
        # The unary plus removes the column's affinity, so text compares above every number.
        return [
            (f"+{identifier} < 9e999 AND +{identifier} > -9e999", self.parse_number(identifier))
        ]

    def read_native_time(self, identifier: str, column: Column) -> list[Branch]:
        """Return the branches for seconds, and for the text that Python's isoformat writes."""
        if column.source_type == "elapsed":
            is_real = f"typeof({identifier}) = 'real' AND abs({identifier})"
            # Beyond a million seconds, rounding errors reach the nanoseconds.
            return [
                (f"{is_real} < 1e6", subtract_origin(f"round({identifier} * 1e9) / 1000", column)),
                (f"{is_real} < 9e999", subtract_origin(f"round({identifier} * 1e6)", column)),
            ]
        has_zone = column.source_type == "zoned"
        text = f"({_EPOCH_PREFIX}{identifier})" if column.source_type == "clock" else identifier
        # strftime accepts 30 February and 24:00, and gives NULL for any other invalid field.
        is_valid = f"(substr({text}, 9, 2) < '29' OR {_is_valid_time(f'substr({text}, 1, 10)')})"
        if column.source_type == "clock":
            is_valid = f"substr({identifier}, 1, 2) < '24'"
        pattern, zone = "????-??-?? ??:??:??", "[+-]??:??" * has_zone
        without_fraction = f"substr({text}, 1, 19)" + f" || substr({text}, 27)" * has_zone
        forms = [
            (pattern + zone, text, ""),
            (f"{pattern}.{'[0-9]' * 6}{zone}", without_fraction, f" + substr({text}, 21, 6)"),
        ]
        if column.source_type in ("naive", "date"):
            forms.insert(2 * (column.source_type == "naive"), ("????-??-??", text, ""))
        error = self.raise_error(column, "is not a valid time", identifier)
        branches = []
        for glob, stamp, fraction in forms:
            whole = subtract_origin(f"strftime('%s', {stamp}) * 1000000{fraction}", column)
            branches.append(
                (f"{text} GLOB '{glob}' AND {is_valid}", f"ifnull({whole} + 0.0, {error})")
            )
        return branches

    def parse_time(self, text: str, column: Column, problem: str) -> str:
        original = text
        if column.source_type == "clock":
            text = f"({_EPOCH_PREFIX}{text})"
        zone = f"ltrim(substr({text}, 17), ':.0123456789')"
        local = f"substr({text}, 1, length({text}) - length({zone}))"
        parts = {
            "original": original,
            "stamp": f"replace(substr({local}, 1, 19), 'T', ' ')",
            "fraction": f"substr({local}, 20)",
            "zone": zone,
        }
        zone_tests = {
            False: "zone = ''",
            True: "zone = 'Z' OR zone GLOB '[+-][01][0-9]' OR "
            "zone GLOB '[+-][01][0-9][0-5][0-9]' OR zone GLOB '[+-][01][0-9]:[0-5][0-9]'",
        }
        is_valid = (
            f"length(stamp) IN (10, 16, 19) AND {_is_valid_time('stamp')} "
            "AND (fraction = '' OR fraction GLOB '.[0-9]*' AND fraction NOT GLOB '.*[.:]*') "
            f"AND ({' OR '.join(zone_tests[option] for option in get_zone_options(column))})"
        )
        minutes = "(length(zone) > 3) * (substr(zone, 1, 1) || substr(zone, -2))"
        seconds = f"strftime('%s', stamp) - substr(zone, 1, 3) * 3600 - {minutes} * 60"
        digits = "fraction || '0000000000'"
        whole = subtract_origin(f"({seconds}) * 1000000 + substr({digits}, 2, 6)", column)
        value = f"{whole} + substr({digits}, 8, 3) / 1000.0"
        error = self.raise_error(column, problem, "original")
        return self.dialect.bind_inputs(write_case([(is_valid, value)], error), parts)

    def raise_message(self, message: str) -> str:
        # RAISE exists only in triggers. The error for an invalid JSON path quotes the path.
        return f"json_extract('0', {message})"


def _is_valid_time(stamp: str) -> str:
    """Test that SQLite's normalization of a date and time leaves `stamp` unchanged."""
    return f"substr(datetime({stamp}, '+0 days'), 1, length({stamp})) = {stamp}"
