"""Warnings attributed to the caller's source line."""

import sys
import warnings
from collections.abc import Sequence


def warn(message: str) -> None:
    """Issue a UserWarning from the first caller outside treecore."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "treecore":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UserWarning, stacklevel=level)


class FitWarnings:
    """Collects values by column, so that a fit gives one warning of each kind."""

    def __init__(self) -> None:
        self.words: dict[str, list[str]] = {}
        self.near_duplicates: dict[str, list[str]] = {}

    def issue_warnings(self) -> None:
        if self.words:
            warn(
                "Words among numbers or dates are treated as missing values: "
                f"{format_by_column(self.words)}."
            )
        if self.near_duplicates:
            warn_of_near_duplicates(format_by_column(self.near_duplicates, 10))


def format_values(values: Sequence[object], limit: int = 5) -> str:
    """Format the first `limit` values, quoted, for a message."""
    text = ", ".join(f"{value!r:.80}" for value in values[:limit])
    return text if len(values) <= limit else f"{text} and {len(values) - limit} more"


def format_by_column(values: dict[str, list[str]], limit: int = 5) -> str:
    return "; ".join(f"{format_values(v, limit)} in column {name!r}" for name, v in values.items())


def warn_of_near_duplicates(description: str) -> None:
    warn(
        f"Labels that differ only in letter case or punctuation stay distinct: {description}. "
        "Make the spelling uniform to merge them."
    )
