"""The one error for all rejected columns, with code that converts formatted text."""

import datetime as dt
import re
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from .frames import is_pandas
from .numeric import describe_column
from .text_formats import DIGITS, EXPONENT, MONTH, WEEKDAY, LabelGroups, compile_pattern


class FormattedTextError(ValueError):
    """A text column of formatted values. `combine_errors` writes its message.

    `quantities` are the indices of the labels that have a unit.
    """

    column_label: Any = None

    def __init__(self, name: str, groups: LabelGroups, quantities: Sequence[int] = ()) -> None:
        super().__init__(name)
        self.name, self.groups, self.quantities = name, groups, quantities


class RemedyTemplates(NamedTuple):
    """Templates for the code of a remedy. `{label}` is the column, and `{0}` an expression."""

    setup: str
    assign: str
    text: str
    replace: str
    to_number: str
    to_date: str
    to_time: str
    coalesce: str
    to_category: str
    first_group: str = r"\1"


_PANDAS = RemedyTemplates(
    setup="import pandas as pd; ",
    assign="X[{label}] = {0}",
    text="X[{label}].astype('string').str.strip()",
    replace="{0}.str.replace({1}, {2}, regex=True)",
    to_number="pd.to_numeric({0}, errors='coerce').astype(float)",
    to_date="pd.to_datetime({0}, format={1}, errors='coerce', utc=True).dt.tz_localize(None)",
    to_time="pd.to_datetime({0}, format={1}, errors='coerce').dt.time",
    coalesce="{0}.fillna({1})",
    to_category="{0}.astype('category')",
)
_POLARS = RemedyTemplates(
    setup="import polars as pl; ",
    assign="X = X.with_columns({0})",
    text="pl.col({label}).str.strip_chars()",
    replace="{0}.str.replace_all({1}, {2})",
    to_number="{0}.cast(pl.Float64, strict=False)",
    to_date="{0}.str.to_datetime({1}, time_unit='us', strict=False).dt.replace_time_zone(None)",
    to_time="{0}.str.to_time({1}, strict=False)",
    coalesce="{0}.fill_null({1})",
    to_category="{0}.cast(pl.Categorical)",
    first_group="${1}",
)
_PYARROW = RemedyTemplates(
    setup="import pyarrow as pa, pyarrow.compute as pc; X = pa.table(X); ",
    assign="X = X.set_column(X.column_names.index({label}), {label}, {0})",
    text="pc.utf8_trim_whitespace(X[{label}].cast('large_string'))",
    replace="pc.replace_substring_regex({0}, {1}, {2})",
    to_number="{0}",  # pyarrow's cast fails on a marker, and fit reads plain number text
    to_date="pc.strptime({0}, {1}, 'us', error_is_null=True).cast('timestamp[us]')",
    to_time="pc.strptime({0}, {1}, 'us', error_is_null=True).cast('time64[us]')",
    coalesce="pc.coalesce({0}, {1})",
    to_category="{0}.dictionary_encode()",
)
_DATE_TOKEN = (
    rf"\d+(?::\d+)+(?:\.\d+)?|(?<=[\d\s])(?:z|[-+]\d\d:?\d\d)$|\d+|{WEEKDAY}|{MONTH}|[ap]m"
)


def combine_errors(errors: Sequence[Exception], X: Any, hint: str) -> Exception:
    """Return one error that lists all of `errors`, with remedies for the library of `X`.

    `hint` is appended to the remedies.
    """
    messages = [
        _describe_error(error, _get_templates(X))
        if isinstance(error, FormattedTextError)
        else error
        for error in errors
    ]
    if len(errors) == 1 and messages[0] is errors[0]:
        return errors[0]
    lines = list(map(str, messages))
    if len(lines) > 1:
        lines = [f"{len(lines)} columns of X cannot be read.", *(f"- {line}" for line in lines)]
    if any(isinstance(error, FormattedTextError) for error in errors):
        lines.append(
            "Convert new data in the same way. To use each value as a category instead, list the "
            f"column in categorical_features.{hint}"
        )
    is_type_error = all(isinstance(error, TypeError) for error in errors)
    return (TypeError if is_type_error else ValueError)("\n".join(lines))


def _get_templates(X: Any) -> RemedyTemplates:
    if is_pandas(X, "DataFrame"):
        return _PANDAS
    if (polars := sys.modules.get("polars")) and isinstance(X, polars.DataFrame | polars.LazyFrame):
        return _POLARS
    if hasattr(X, "__arrow_c_stream__"):
        return _PYARROW
    return _PANDAS._replace(setup=_PANDAS.setup + "X = pd.DataFrame(X); ")


def _quote(value: Any) -> str:
    """Write a Python literal without backticks, which delimit the remedies."""
    return repr(value).replace("`", r"\x60")


def _describe_error(error: FormattedTextError, library: RemedyTemplates) -> str:
    groups, label = error.groups, _quote(error.column_label)
    text = library.text.format(label=label)
    numbers = [*groups.formatted_numbers, *error.quantities]
    dates = [*groups.formatted_dates, *groups.dates]
    if numbers and len(numbers) + len(groups.numbers) >= len(dates):
        values = [groups.labels[index] for index in (*numbers, *groups.numbers)]
        problem = "numbers with a unit" if error.quantities else "formatted numbers"
        action, code = _write_number_remedy(values, text, library)
    else:
        values = [groups.labels[index] for index in dates]
        problem = "dates or times that are not all in one ISO 8601 form"
        action, code = _write_date_remedy(values, text, library)
    column_description = describe_column(error.name).replace("`", r"\x60")
    return (
        f"{column_description} contains {problem}, such as {_quote(values[0])}. To {action}, run "
        f"`{library.setup}{library.assign.format(code, label=label)}`"
    )


def _write_number_remedy(values: list[str], code: str, library: RemedyTemplates) -> tuple[str, str]:
    """Return what the conversion does, and its expression."""
    split_number = compile_pattern(rf"(kr\.|\D*?)({DIGITS}){EXPONENT}(\D*)").fullmatch
    parts = [match.groups() for match in map(split_number, values) if match]
    digits = "\n".join(part[1] for part in parts)
    has_decimal_comma = bool(
        re.search(r",(\d{0,2}|\d{4,})$|\.\d{3}[.,]|^(0|\d{4,}),|\d[^\d,.\n]\d{3},", digits, re.M)
    )
    removed = {a.strip("()+-\u2212\u2013").strip() for part in parts for a in part[::2]}
    removed |= set(re.findall(r"[^\S\n]|[)']", "\n".join(values)))
    removed |= set(re.findall(r"[^\d.,\n]", digits))
    if not has_decimal_comma:
        removed |= set(re.findall(",", digits))
    elif "." in digits and not re.search(r"\.(?!\d{3}(?!\d))", digits):
        removed.add(".")
    tokens = sorted(removed - {""}, key=lambda token: (-len(token), token))
    steps = [("|".join(map(re.escape, tokens)), "")] if tokens else []
    if has_decimal_comma:
        steps.append((",", "."))
    if any(re.search(r"[(\u2212\u2013]", part[0]) for part in parts):
        steps.append(("^[(\u2212\u2013]", "-"))
    if any(part[2].endswith("-") for part in parts):
        steps.append(("^(.+)-$", "-" + library.first_group))
    for pattern, replacement in steps:
        code = library.replace.format(code, _quote(pattern), _quote(replacement))
    mark = "comma" if has_decimal_comma else "point"
    return f"read them with a decimal {mark}", library.to_number.format(code)


def _write_date_remedy(values: list[str], text: str, library: RemedyTemplates) -> tuple[str, str]:
    """Return what the conversion does, and its expression."""
    month_first, day_first = (_infer_date_formats(values, order) for order in ("mdy", "dmy"))
    formats = month_first or day_first
    if not formats or (library is _PYARROW and any("%f" in pattern for pattern in formats)):
        action = "use them as categories, unless you parse them yourself"
        return action, library.to_category.format(text)
    is_time = all(pattern.startswith(("%H", "%I")) for pattern in formats)
    template, code = library.to_time if is_time else library.to_date, ""
    for pattern in formats:
        if library is _POLARS:
            pattern = pattern.replace(".%f", "%.f")
        parsed = template.format(text, _quote(pattern))
        code = library.coalesce.format(code, parsed) if code else parsed
    if month_first and day_first and month_first != day_first:
        return "parse them month first (swap %m and %d if the day is first)", code
    return "parse them", code


def _infer_date_formats(values: list[str], order: str) -> list[str]:
    """Return the few `strptime` formats that parse all of `values`; none if there are none."""
    formats: list[str] = []
    for value in values:
        if not any(_can_parse(value, pattern) for pattern in formats):
            formats.append(_infer_date_format(value, order))
            if len(formats) > 4 or not _can_parse(value, formats[-1]):
                return []
    # polars and pyarrow also read two digits as %Y, so %y is tried first.
    return sorted(formats, key=lambda pattern: "%Y" in pattern)


def _can_parse(value: str, pattern: str) -> bool:
    if re.search("%[dmbB]", pattern) and "%y" not in pattern.lower():
        return False
    try:
        dt.datetime.strptime(value, pattern)
    except ValueError, re.PatternError:
        return False
    return True


def _infer_date_format(value: str, order: str) -> str:
    """Replace each field of a date by its directive. `order` is that of its numeric fields."""
    numbers = re.findall(r"\d+", re.sub(r"\d+:.*", "", value))
    if compile_pattern(MONTH).search(value):
        order = "dy" if len(numbers) > 1 else "y"
    elif numbers and len(numbers[0]) == 4:
        order = "ymd"
    elif len(numbers) == 2:
        order = "my"
    fields = iter(order)

    def get_directive(match: re.Match[str]) -> str:
        token = match[0].lower()
        if token[0] in "z+-":
            return "%z" if ":" in value[: match.start()] else "-%Y"
        if ":" in token:
            hour = "%I" if compile_pattern(r"[\d\s][ap]m").search(value) else "%H"
            return hour + ":%M" + ":%S" * (token.count(":") > 1) + ".%f" * ("." in token)
        if token.isdigit():
            return "%Y" if (field := next(fields, "d")) == "y" and len(token) == 4 else f"%{field}"
        if token in ("am", "pm"):
            return "%p"
        directive = "%b" if compile_pattern(MONTH).fullmatch(token) else "%a"
        return directive if len(token) == 3 else directive.upper()

    return compile_pattern(_DATE_TOKEN).sub(get_directive, value)
