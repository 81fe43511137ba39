"""Classify a label as a plain number, a plain date, a formatted value or a word."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Any

from .scalars import parse_number
from .text import MARKERS, MAX_MARKER_LENGTH
from .times import parse_iso

# All patterns ignore letter case.
_CURRENCY = r"(?:[a-z]{0,2}\$|[€£¥₹₩₽₺₪¢]|usd|eur|gbp|chf|jpy|cad|aud|inr|cny|kr\.?|zł)"
_SIGN = r"[-+\u2212\u2013]"
DIGITS = r"(?:(?:\d{1,3}(?:[,.'\u2019\s]\d{2})*(?:[,.'\u2019\s]\d{3})+|\d+)(?:[.,]\d*)?|[.,]\d+)"
EXPONENT = r"(?:e[-+]?\d+)?"
_NUMBER = (
    rf"'?\(?{_SIGN}?\s?(?:{_CURRENCY}\s*)?[-+\u2212(]?{DIGITS}{EXPONENT}"
    rf"\s?(?:%|{_CURRENCY})?[-)]?"
)
MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
WEEKDAY = r"(?:(?:mon|tues|wednes|thurs|fri|satur|sun)day|mon|tue|wed|thu|fri|sat|sun)"
_DAY = r"(?:[12]\d|3[01]|0?[1-9])"
_MONTH_NUMBER = r"(?:1[0-2]|0?[1-9])"
_ORDINAL = rf"{_DAY}(?:st|nd|rd|th|\.)?"
_ZONE = r"(?:z|[a-z]{3,4})?\s?(?:[-+]\d\d:?(?:\d\d)?)?"
_CLOCK = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?\s?(?:[ap]\.?m\.?)?"
_YEAR = r"(?:[-\s/,]*\d{2,4})?"
_DATE = (
    rf"(?:{WEEKDAY},?\s)?(?:\d{{4}}[-/.]{_MONTH_NUMBER}[-/.]{_DAY}"
    rf"|(?:{_DAY}[-/.]\s?{_MONTH_NUMBER}|{_MONTH_NUMBER}[-/.]\s?{_DAY})[-/.]\s?(?:\d\d){{1,2}}"
    rf"|(?:19|20)\d\d[-/](?:0[1-9]|1[0-2])|{_MONTH_NUMBER}/(?:19|20)\d\d|\d{{4}}年\d\d?月\d\d?日"
    rf"|{_ORDINAL}[-\s/]?{MONTH}\.?{_YEAR}|{MONTH}\.?[-\s/](?:{_ORDINAL}{_YEAR}|\d\d|\d{{4}}))"
    rf"(?:(?:t|,?\s+){_CLOCK}\s?{_ZONE})?|(?:-?\d+ days?,? \+?)?{_CLOCK}"
)
# `fromisoformat` takes any character between date and time, as in the ID "2024-01-05-0001".
_ISO_DATE = r"\d{4}-\d\d-\d\d(?:[t ]\d.*)?|\d{8}t\d.*|\d{4}-w\d\d(?:-\d)?"
_QUANTITY = rf"[<>~]?\s?{_SIGN}?{DIGITS}\s?([^\d]{{1,12}})"
# Codes such as "sku123" fail this fast test, and skip the patterns above.
_VALUE_PREFIX = rf"[^a-z]|inf|{_CURRENCY}|{MONTH}|{WEEKDAY}"


@cache
def compile_pattern(pattern: str) -> re.Pattern[str]:
    """Compile on first use, which keeps the import fast."""
    return re.compile(pattern, re.IGNORECASE)


def may_contain_values(labels: Sequence[str]) -> bool:
    """Return False if no label can be a number or a date. This is faster than `LabelGroups`."""
    text = " ".join(labels)
    return "inf" in text.lower() or compile_pattern(r"\d").search(text) is not None


class LabelGroups:
    """Normalized labels by group, as their indices. Markers are in no group.

    `numbers` and `dates` map the index of each plain value to the parsed value.
    """

    def __init__(self, labels: Sequence[str]) -> None:
        self.labels = labels
        self.numbers: dict[int, Any] = {}
        self.dates: dict[int, tuple[str, int]] = {}
        self.formatted_numbers: list[int] = []
        self.formatted_dates: list[int] = []
        self.words: list[int] = []
        match_prefix = compile_pattern(_VALUE_PREFIX).match
        for index, label in enumerate(labels):
            if len(label) <= MAX_MARKER_LENGTH and label.lower() in MARKERS:
                continue
            if match_prefix(label):
                self._classify_label(index, label)
            else:
                self.words.append(index)

    def _classify_label(self, index: int, label: str) -> None:
        if (number := parse_number(label)) is not None:
            if number == number:  # "-nan" is a marker too
                self.numbers[index] = number
        elif compile_pattern(_ISO_DATE).fullmatch(label) and (time := parse_iso(label)):
            self.dates[index] = time
        elif len(label) > 64 or compile_pattern(r"\d{4}-\d\d-\d\d").fullmatch(label):
            self.words.append(index)  # an impossible ISO date is a typo
        elif compile_pattern(_DATE).fullmatch(label):
            self.formatted_dates.append(index)
        elif compile_pattern(_NUMBER).fullmatch(label):
            self.formatted_numbers.append(index)
        else:
            self.words.append(index)

    def has_codes(self) -> bool:
        """Whether the plain numbers are codes: digits with leading zeros, or beyond float64."""
        labels = [self.labels[index] for index in self.numbers]
        if not all(map(str.isdigit, labels)):
            return all(abs(number) == math.inf for number in self.numbers.values())
        return any((label[0] == "0" and label != "0") or len(label) > 15 for label in labels)

    def find_quantities(self) -> list[int]:
        """Return the words such as "12.5 kg" that have the most common unit."""
        match_quantity = compile_pattern(_QUANTITY).fullmatch
        matches = ((index, match_quantity(self.labels[index])) for index in self.words)
        units = {index: match[1].lower() for index, match in matches if match}
        counts = Counter(units.values())
        most_common = max(counts, key=counts.__getitem__, default=None)
        return [index for index, unit in units.items() if unit == most_common]
