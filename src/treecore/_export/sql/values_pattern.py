"""What the conversions of databases with regular expressions have in common."""

from typing import ClassVar

from treecore._data import Column

from .values import TypeGroup, ValueReader, get_zone_options

NUMERAL = "[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)(e[+-]?[0-9]+)?"
DATE = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
_TIME = "([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.][0-9]+)?)?"
_OFFSET = "(Z|[+-][0-9]{2}(:?[0-5][0-9])?)"


def list_time_patterns(column: Column) -> dict[str, str]:
    """Return the ISO 8601 forms that `column` takes, by PostgreSQL's name for their type."""
    if column.source_type == "clock":
        return {"time": _TIME}
    forms = [("timestamp", f"{DATE}([T ]{_TIME})?"), ("timestamptz", f"{DATE}[T ]{_TIME}{_OFFSET}")]
    return dict(forms[has_zone] for has_zone in get_zone_options(column))


class PatternReader(ValueReader):
    type_names: ClassVar[dict[str, list[str]]]  # by TypeGroup, and by SQL type of a time
    escape_format = r"\x{{{:x}}}"  # of a code point in a regular expression

    def has_type(self, identifier: str, group: TypeGroup) -> str | None:
        names = self.type_names.get(group)
        return self.test_type(identifier, names) if names else None

    def consists_of(self, text: str, character_class: str) -> str:
        return self.match_pattern(text, f"{self.write_character_class(character_class)}*")

    def write_character_class(self, characters: str) -> str:
        escaped = [c if " " <= c <= "~" else self.escape_format.format(ord(c)) for c in characters]
        return f"[{''.join(escaped)}]"

    def is_numeral(self, text: str) -> str:
        return self.match_pattern(text, NUMERAL)

    def test_type(self, identifier: str, names: list[str]) -> str:
        return self.match_pattern(f"typeof({identifier})", f"({'|'.join(names)})")

    def match_pattern(self, text: str, pattern: str) -> str:
        """Test that all of `text` matches `pattern`."""
        raise NotImplementedError
