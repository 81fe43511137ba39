"""Compare text values, and quote them in messages."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

SPACES = " \t\n\r\N{NO-BREAK SPACE}"
MARKERS = ("", "?", "-", "na", "n/a", "nan", "null", "none")  # missing, in any letter case
MAX_MARKER_LENGTH = max(map(len, MARKERS))
_ASCII_PUNCTUATION = bytes(byte for byte in range(1, 128) if not chr(byte).isalnum())
# Punctuation counts beside a digit ("1.5", "15"), and as a sign ("A-", "A").
_PUNCTUATION = (
    r"[-_/\s.,;:!'\"\u2019\xad\u200b\u200e\u200f\ufeff]"
    r"(?:(?<![-_/])(?!\d)|(?<=[^\W\d]\s)|(?<=[^\W\d].)(?=[^\W\d]))"
)


def find_near_duplicates(labels: Sequence[str]) -> list[str]:
    """Return the distinct labels that differ from another only in letter case or punctuation."""
    text = "\0".join([label.replace("\0", "") for label in labels]).casefold()
    if text.isascii():
        # Deleting all punctuation is faster than the pattern, and finds a superset.
        coarse_keys = text.encode().translate(None, _ASCII_PUNCTUATION).split(b"\0")
        if len(set(coarse_keys)) == len(labels):
            return []
    keys = re.sub(_PUNCTUATION, "", unicodedata.normalize("NFKC", text)).split("\0")
    if len(set(keys)) == len(keys):
        return []
    counts = Counter(keys)
    return [label for key, label in sorted(zip(keys, labels, strict=True)) if counts[key] > 1]


def is_marker(value: object) -> bool:
    return isinstance(value, str) and value.strip(SPACES).lower() in MARKERS


def is_blank(value: object) -> bool:
    return isinstance(value, str) and not value.strip(SPACES)
