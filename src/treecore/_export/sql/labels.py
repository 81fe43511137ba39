"""SQL that converts a column of labels to keys, by the rule of `match_category`."""

import re
from typing import Any

from treecore._data import Column
from treecore._data.matching import fold_case, get_category_index, match_category, normalize_label
from treecore._data.scalars import parse_number
from treecore._export.spellings import get_case_variants

from .dialects import Branch, write_case
from .values import NAN_SPELLINGS, ValueReader

_EXACT_INTEGER_LIMIT = 2**53
_TIME_LABEL = re.compile(r"\d:\d\d|\d-\d\d-\d|\d (?:day|mon|year)")
_ESCAPED_BYTE = re.compile(r"\\x[89a-f][0-9a-f]")  # how label_of writes invalid UTF-8
# A key of plain text is trimmed, so only a case-sensitive key starts with a space.
_CASE_SENSITIVE_PREFIX = " "


def get_category_keys(column: Column) -> list[str]:
    """Return, for each category, the text that `LabelReader` gives for the values that match it."""
    if column.kind != "text":
        return list(column.categories)
    codes = get_category_index(column).codes_by_folded
    return [
        folded if (folded := fold_case(label)) in codes else _CASE_SENSITIVE_PREFIX + label
        for label in map(normalize_label, column.categories)
    ]


class LabelReader:
    """Writes the key of one column, whose quoted name is `identifier`."""

    def __init__(self, values: ValueReader, identifier: str, column: Column) -> None:
        self._values, self._dialect = values, values.dialect
        self._identifier, self._column = identifier, column
        self._text = values.cast_to_text(identifier)
        self._keys = get_category_keys(column)

    def read_key(self) -> str:
        """Return the expression, with a branch for each type whose text is not its label."""
        values, identifier, column = self._values, self._identifier, self._column
        branches: list[tuple[str | None, str]] = []
        if any(parse_number(category, booleans=True) is not None for category in column.categories):
            branches.append((values.has_type(identifier, "number"), self._read_number()))
        if (truth_values := [self._match_value(True), self._match_value(False)]) != ["NULL"] * 2:
            options = zip(["'true'", "'false'"], truth_values, strict=True)
            result = write_case(options, "NULL", self._text)
            branches.append((values.has_type(identifier, "boolean"), result))
        categories = "\n".join(column.categories)
        if _TIME_LABEL.search(categories):
            label = f"regexp_replace({self._text}, ' 00:00:00$', '')"
            branches.append(
                (values.has_type(identifier, "other_time"), self._raise_error("is not text"))
            )
            branches.append((values.has_type(identifier, "timestamp"), self._convert_text(label)))
        if _ESCAPED_BYTE.search(categories):
            # SQLite decodes invalid UTF-8 without an error.
            error = values.raise_error(column, "is not text", f"hex({identifier})")
            branches.append((values.has_type(identifier, "unchecked_binary"), error))
        if column.kind != "text" and (is_padded := values.has_type(identifier, "padded")):
            branches.append((is_padded, self._read_padded()))
        applicable = [(test, result) for test, result in branches if test]
        return write_case(applicable, self._convert_text(values.decode_text(identifier)))

    def _convert_text(self, text: str) -> str:
        values, column = self._values, self._column
        if column.source_type == "number":  # integers that float64 cannot represent
            first_digit = f"substr({values.strip_prefix(text, '-')}, 1, 1)"
            is_canonical = f"{self._is_integer(text)} AND {first_digit} <> '0'"
            branch = (f"{values.is_in(text, ['0'])} OR {is_canonical}", text)
            return write_case([branch], self._raise_error("is not an integer"))
        if column.kind != "text":
            return text
        labels = [fold_case(key.removeprefix(_CASE_SENSITIVE_PREFIX)) for key in self._keys]
        variants = map(get_case_variants, sorted(set().union(*labels)))
        pairs = [pair for pair in variants if len(pair) == 2]
        letters, capitals = ("".join(pair[side] for pair in pairs) for side in (0, 1))
        composed = values.compose_text(text, labels)
        case_sensitive = [key[1:] for key in self._keys if key.startswith(_CASE_SENSITIVE_PREFIX)]

        def write_key(label: str) -> str:
            prefixed = values.concatenate(f"'{_CASE_SENSITIVE_PREFIX}'", label)
            branch = (values.is_in(label, case_sensitive), prefixed)
            return write_case([branch], values.fold_text(label, capitals, letters))

        if case_sensitive:
            key = values.bind_text(composed, write_key)
        else:
            key = values.fold_text(composed, capitals, letters)
        return values.add_exact_match(
            text, dict(zip(column.categories, self._keys, strict=True)), key
        )

    def _read_number(self) -> str:
        """An integer's key is its digits, unless a category spells it otherwise."""
        values, number = self._values, self._values.parse_number(self._identifier)
        exceptions: list[Branch] = []
        for value in get_category_index(self._column).categories_by_number:
            key = self._match_value(value + 0)  # the sum converts a boolean to an integer
            if value != int(value) or key != f"'{int(value)}'":
                if abs(value) >= _EXACT_INTEGER_LIMIT:
                    key = self._raise_error("is too large to match a category by its number")
                exceptions.append((self._dialect.write_threshold(float(value)), key))
        integer = values.cast_to_integer(number)
        branches = [
            (
                f"abs({number}) < {_EXACT_INTEGER_LIMIT}",
                write_case([(f"{number} = {integer}", values.cast_to_text(integer))], "NULL"),
            ),
            (values.is_in(values.lower_text(self._text), NAN_SPELLINGS), "NULL"),
            (self._is_integer(self._text), self._text),
        ]
        default = write_case(branches, self._raise_error("is too large to be exact"))
        return write_case(exceptions, default, number)

    def _read_padded(self) -> str:
        """A driver returns a char(n) with its padding, which a cast to text removes."""
        values, categories = self._values, self._column.categories
        padded = values.cast_to_text(f"concat({self._identifier})")
        is_ambiguous = (
            f"{values.is_in(self._text, categories)} AND NOT {values.is_in(padded, categories)}"
        )
        error = self._raise_error("matches a category only without its char(n) padding")
        return write_case([(f"{self._identifier} IS NULL", "NULL"), (is_ambiguous, error)], padded)

    def _match_value(self, value: Any) -> str:
        try:
            code = match_category(self._column, value)
        except ValueError:
            return self._raise_error("matches several categories; store the column as text")
        return "NULL" if code is None else self._dialect.write_text(self._keys[int(code)])

    def _raise_error(self, problem: str) -> str:
        return self._values.cast_to_text(
            self._values.raise_error(self._column, problem, self._text)
        )

    def _is_integer(self, text: str) -> str:
        return f"length({self._values.strip_prefix(text, '-0123456789')}) = 0"
