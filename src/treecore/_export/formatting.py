"""Numbers and users' text for display: as short as they can be without misleading."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from treecore._common.arrays import Floats

EXACT_DIGITS = 17
FORMAT_STRINGS = [f"%.{digits}g" for digits in range(EXACT_DIGITS + 1)]
MAX_POSITIONAL = 1e15  # smaller numbers are written without a positive exponent
MAX_SHORT_THRESHOLD_LENGTH = 11
MAX_NAME_LENGTH = 44


def format_number(value: float, digits: int, tolerance: float = math.inf) -> str:
    """Use `digits` significant digits, or as many more as bring the error within `tolerance`."""
    value += 0.0  # removes the sign of -0.0
    while digits < EXACT_DIGITS:
        text = FORMAT_STRINGS[digits] % value
        if abs(float(text) - value) <= tolerance and (
            "+" not in text or abs(value) >= MAX_POSITIONAL
        ):
            return text
        digits += 1
    return f"{value:.17g}"


def format_thresholds(values: Floats, digits: int, gaps: Floats) -> list[str]:
    """Format finite thresholds so that each differs from another that is `gaps[i]` away."""
    magnitudes = np.abs(values)
    tolerances = np.minimum(gaps / 20, np.where(magnitudes < MAX_POSITIONAL, 0.05, np.inf))
    pairs = zip(values.tolist(), tolerances.tolist(), strict=True)
    texts = [format_number(value, digits, tolerance) for value, tolerance in pairs]
    if digits >= EXACT_DIGITS:
        return texts
    # Midpoints of typed decimals are short, and are printed in full. Without an exponent, they
    # have at most 9 decimals.
    with np.errstate(over="ignore", invalid="ignore"):
        scaled = magnitudes * 1e9
        is_long = (scaled >= 1e5) & (np.abs(scaled - np.rint(scaled)) > scaled * 1e-14)
    for index in np.flatnonzero(~is_long).tolist():
        value = values.item(index)
        text = f"{value:.15g}"
        error = abs(float(text) - value)
        if len(text) <= MAX_SHORT_THRESHOLD_LENGTH and error <= gaps.item(index) / 20:
            texts[index] = text
    return texts


def format_count(count: int, singular: str, plural: str = "") -> str:
    return f"1 {singular}" if count == 1 else f"{count:,} {plural or singular + 's'}"


def format_percentage(fraction: float) -> str:
    """A whole percentage, which is 100% only if `fraction` is 1."""
    return ">99%" if 0.995 <= fraction < 1 else f"{round(100 * fraction)}%"


def format_rate(fraction: float) -> str:
    """Like `format_percentage`, with two significant digits for a rare class or its complement."""
    distance = 100 * min(fraction, 1 - fraction)
    decimals = min(1 - math.floor(math.log10(distance)), 6) if 0 < distance < 9.95 else 0
    return f"{100 * fraction:.{decimals}f}%"


def escape_text(text: str) -> str:
    """Return `text` unchanged, or quoted with escapes if part of it would be invisible."""
    return str(text) if text and text.isprintable() and text == text.strip() else repr(text)


def escape_category(label: str) -> str:
    """Like `escape_text`, and also quote a label that could be read as syntax."""
    is_ambiguous = label in ("missing", "not missing") or not {",", "{", "}"}.isdisjoint(label)
    return repr(label) if is_ambiguous else escape_text(label)


def truncate_text(text: str, width: int = MAX_NAME_LENGTH) -> str:
    """Remove the middle, since long names often differ only at one end."""
    half = width // 2
    return text if len(text) <= width else f"{text[:half]}…{text[1 - half :]}"


def append_commas(items: Sequence[str]) -> list[str]:
    """Append a comma to every item but the last."""
    return [f"{item}," for item in items[:-1]] + [*items[-1:]] if len(items) > 1 else [*items]
