"""Classify and convert single values: missing values, numbers and labels."""

import datetime as dt
import math
import numbers
import sys
from typing import Any

import numpy as np

from .text import SPACES

TIME_TYPES = (dt.date, dt.timedelta, dt.time, np.datetime64, np.timedelta64)
_BOOLEANS = {"true": True, "false": False}


def is_missing(value: Any) -> bool:
    """Whether a value is None, a masked entry, or any library's NaN, NaT or NA."""
    if value is None or value is np.ma.masked:
        return True
    pandas = sys.modules.get("pandas")
    if pandas is not None and value is pandas.NA:
        return True
    return isinstance(value, (numbers.Number, *TIME_TYPES)) and bool(value != value)


def is_boolean(value: Any) -> bool:
    return isinstance(value, bool | np.bool_)


def is_number(value: Any) -> bool:
    """Whether a value is a real number of any type, a boolean or a Decimal."""
    # NumPy registers its durations as integers.
    return isinstance(value, numbers.Number | np.bool_) and not isinstance(
        value, complex | np.complexfloating | np.timedelta64
    )


def to_float(number: Any) -> float:
    """The nearest float64, which is infinite for an integer beyond its range."""
    try:
        return float(number)
    except OverflowError:
        return math.inf


def to_python(number: Any) -> Any:
    """A number in Python's own types, which compare exactly; NumPy's compare through float64."""
    return number.item() if isinstance(number, np.generic) else number


def parse_number(text: str, *, booleans: bool = False) -> float | None:
    """Parse unformatted number `text`, as an int if it has only digits; None on failure."""
    text = text.strip(SPACES)
    if booleans and text.lower() in _BOOLEANS:
        return _BOOLEANS[text.lower()]
    if "_" in text:  # only Python parses "1_2" as 12
        return None
    try:
        return int(text) if text.lstrip("+-").isdigit() else float(text)
    except ValueError:
        return None


def format_label(value: Any) -> str:
    """A value's label as a category: the same for 4, 4.0 and "4", and for a date in any type."""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if is_boolean(value):
        return str(bool(value))
    if is_number(value):
        if abs(value) != math.inf and value == int(value):
            return str(int(value))
        # A float32 keeps its own shortest spelling: "0.1", not "0.10000000149011612".
        return repr(float(str(value) if isinstance(value, np.floating) else value))
    return str(value)


def create_unsupported_error(column_description: str, value: Any) -> Exception:
    """The error for a value that is neither text, a number nor a time."""
    if isinstance(value, complex | np.complexfloating):
        return ValueError(
            f"Complex data not supported: {column_description} contains {value}. Use its real and "
            "imaginary parts."
        )
    return TypeError(
        f"{column_description} contains the {type(value).__name__} {value!r:.80}. Each value of "
        "the argument must be a string, a number, a boolean, a date or a duration; convert or drop "
        "the column."
    )
