"""Decide whether plain text is numbers, dates, categories or IDs. Only distinct labels are read."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from treecore._common.warnings import FitWarnings

from .categories import infer_text_categories, normalize_text, write_dictionary_column
from .ignored import MAX_REPEATED_FRACTION, MAX_SMALL_CARDINALITY, ignore_column, is_identifier
from .numeric import check_distinct, encode_number
from .raw_columns import DictionaryColumn
from .remedies import FormattedTextError
from .schema import Column
from .sources import Table
from .text import MAX_MARKER_LENGTH, find_near_duplicates, is_marker
from .text_formats import LabelGroups, may_contain_values
from .times import infer_parsed_time_column

if TYPE_CHECKING:
    from numpy.typing import NDArray

# Beside formatted values, words are rare if they are in one row or in this fraction of the rows.
RARE_FRACTION = 0.05
MIN_SAMPLED_ROW_COUNT = 20_000


def infer_text_column(
    name: str, raw: DictionaryColumn, out: NDArray[np.float64], notices: FitWarnings
) -> Column:
    """Describe and encode normalized text, some of which is not a marker."""
    is_small = len(raw.distinct) <= MAX_SMALL_CARDINALITY
    has_only_few_words = is_small and not may_contain_values(raw.distinct)
    if not has_only_few_words and (column := _infer_other_kind(name, raw, out, notices)):
        return column
    if near_duplicates := find_near_duplicates(raw.distinct):
        notices.near_duplicates[name] = near_duplicates
    return infer_text_categories(name, raw, out)


def _infer_other_kind(
    name: str, raw: DictionaryColumn, out: NDArray[np.float64], notices: FitWarnings
) -> Column | None:
    """Describe and encode numbers, dates or IDs; None for categories."""
    groups = LabelGroups(raw.distinct)
    is_date = len(groups.dates) > len(groups.numbers)
    plain = list(groups.dates if is_date else groups.numbers)
    words = [*groups.words, *(groups.numbers if is_date else groups.dates)]
    formatted = groups.formatted_numbers + groups.formatted_dates
    distinct_count = len(plain) + len(words) + len(formatted)
    if not (plain or formatted) and distinct_count <= MAX_SMALL_CARDINALITY:
        return None
    counts = raw.count_rows()
    plain_rows, word_rows, formatted_rows = (
        int(counts[i].sum()) for i in (plain, words, formatted)
    )
    row_count = plain_rows + word_rows + formatted_rows

    is_plain = not words or (len(plain) > MAX_SMALL_CARDINALITY and plain_rows > row_count / 2)
    is_plain = is_plain and bool(plain) and (is_date or not groups.has_codes())
    has_rare_words = word_rows <= max(RARE_FRACTION * row_count, row_count > 2)
    # Free text and codes contain some formatted values by chance, so these must be the majority.
    has_many_formatted = len(formatted) > max(MAX_SMALL_CARDINALITY, len(words))
    if formatted and (is_plain or has_rare_words or has_many_formatted):
        raise FormattedTextError(name, groups)
    if len(quantities := groups.find_quantities()) > max(MAX_SMALL_CARDINALITY, len(words) / 2):
        raise FormattedTextError(name, groups, quantities)
    if is_plain:
        if words:
            notices.words[name] = [raw.distinct[index] for index in words]
        return _infer_plain_column(name, raw, groups, is_date, out)
    if is_identifier(distinct_count, row_count):
        return ignore_column(Column(name, "text", source_type="text"), out)
    return None


def _infer_plain_column(
    name: str, raw: DictionaryColumn, groups: LabelGroups, is_date: bool, out: NDArray[np.float64]
) -> Column:
    values = groups.dates if is_date else groups.numbers
    raw = raw.keep_values([index in values for index in range(len(raw.distinct))])
    if is_date:
        if len({source_type for source_type, _ in groups.dates.values()}) > 1:
            raise FormattedTextError(name, groups)
        column = infer_parsed_time_column(name, list(groups.dates.values()), raw.codes, out)
        return replace(column, from_text=True)
    numbers = list(groups.numbers.values())
    if abs(largest := max(numbers, key=abs)) >= 2**53:
        encode_number(name, largest, booleans=False)  # rejects infinity
        check_distinct(name, sorted(set(numbers)))
    write_dictionary_column(raw, map(float, numbers), out)
    return Column(name, "number", from_text=True)


def is_identifier_sample(table: Table, j: int) -> bool:
    """Whether samples show that a long column is IDs or free text. If not, all rows must be read.

    At a sampling rate r, a repeated value is seen twice with probability r**2 or more. So a column
    at the limit of `is_identifier` shows 100 repeats on average, and 20 or fewer rule it out.
    """
    if table.n_rows < MIN_SAMPLED_ROW_COUNT:
        return False
    first = table.sample_text(j, np.arange(256, dtype=np.int64))
    if not (isinstance(first, DictionaryColumn) and len(first.distinct) > 64 and first.is_text()):
        return False
    sample_size = int(math.sqrt(100 / MAX_REPEATED_FRACTION * table.n_rows))
    generator = np.random.default_rng(0)
    # The small sample is for the formats, which take longer to test than the repeats.
    for size in 1000, sample_size:
        # Geometric gaps select each row independently, in increasing order.
        rows = generator.geometric(size / table.n_rows, size + 10 * math.isqrt(size)).cumsum() - 1
        sample = table.sample_text(j, rows[rows < table.n_rows])
        if not (isinstance(sample, DictionaryColumn) and sample.is_text()):
            return False
        sample = normalize_text("", sample)
        if min(map(len, sample.distinct), default=0) <= MAX_MARKER_LENGTH:
            sample = sample.keep_values([not is_marker(label) for label in sample.distinct])
        present_count = np.count_nonzero(sample.codes >= 0)
        repeat_count = present_count - len(sample.distinct)
        if present_count < size / 4 or repeat_count > 20 * present_count / size:
            return False
        if size < sample_size and not _is_mostly_words(LabelGroups(sample.distinct)):
            return False
    return True


def _is_mostly_words(groups: LabelGroups) -> bool:
    code_count = len(groups.numbers) if groups.has_codes() else 0
    word_count = len(groups.words) - len(groups.find_quantities()) + code_count
    return word_count > 0.75 * len(groups.labels)
