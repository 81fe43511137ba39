"""The rule that matches a value to a category."""

import datetime as dt
import math
import sys
import unicodedata
from collections import defaultdict

import numpy as np
import pytest

from treecore._data import Column
from treecore._data.matching import fold_case, match_category
from treecore._export.spellings import get_case_variants, get_spellings


def find_category(categories, value, kind="text", source_type="text"):
    code = match_category(Column("c", kind, tuple(categories), source_type), value)
    return None if code is None else categories[int(code)]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (" ADELIE", "Adelie"),
        ("\xa0sa\u0303o paulo\r\n", "São Paulo"),
        (b"adelie", "Adelie"),
        ("low fat\t", "low fat"),
        (" Low Fat", "Low Fat"),
        ("LOW FAT", None),
        ("acme inc", "Acme Inc"),
        ("acme inc.", "Acme Inc."),
        ("Adelie.", None),
        ("São  Paulo", None),
        ("São\xa0Paulo", None),
        ("\ufeffAdelie", None),
    ],
)
def test_plain_text(value, expected):
    categories = ["Acme Inc", "Acme Inc.", "Adelie", "Low Fat", "São Paulo", "low fat"]
    assert find_category(categories, value) == expected


@pytest.mark.parametrize("value", [" Cafe\u0301 ", "Café", "CAFÉ"])
def test_a_stored_category_may_be_padded_and_decomposed(value):
    assert find_category(["Bar", " Cafe\u0301 "], value) == " Cafe\u0301 "


def test_a_declared_category_matches_only_exactly():
    values = ["é", "É", "é ", "e\u0301"]
    assert [find_category(["é"], value, "category") for value in values] == ["é", None, None, None]
    assert math.isnan(match_category(Column("c", "category", ("é",), "text"), " "))


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (7, "07"),
        (7.0, "07"),
        ("7", None),
        (1.5, "1.50"),
        (True, "Yes"),
        (False, "FALSE"),
        (1, None),
    ],
)
def test_numbers_and_booleans_match_the_text_that_a_reader_converted(value, expected):
    assert find_category(["07", "1.50", "FALSE", "Yes", "no"], value) == expected


def test_a_number_with_two_spellings_is_an_error():
    with pytest.raises(ValueError, match=r"'07' or '7\.0'"):
        find_category(["07", "7.0"], 7)


def test_a_widened_float32_matches_unless_it_is_a_category():
    widened = float(np.float32(0.1))
    assert find_category(["0.1"], widened, "category", "number") == "0.1"
    assert find_category(["0.1", repr(widened)], widened, "category", "number") == repr(widened)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("2024-01-01T02:00+02:00", "2024-01-01"),
        (dt.date(2024, 1, 1), "2024-01-01"),
        ("2024-01-01T00:00:00.000000010", "2024-01-01 00:00:00.00000001"),
        ("2024-01-01T00:00:00.000000020", None),
        ("unknown", None),
    ],
)
def test_iso_text_matches_a_category_of_times(value, expected):
    categories = ["2024-01-01", "2024-01-01 00:00:00.00000001"]
    assert find_category(categories, value, "category", "zoned") == expected


def test_exported_spellings_cover_every_unicode_character():
    characters = [c for c in map(chr, range(sys.maxunicode + 1)) if c.isprintable()]
    assert [c for c in characters if c not in get_case_variants(fold_case(c))] == []
    equivalents = defaultdict(set)
    for character in characters:
        if (composed := unicodedata.normalize("NFC", character)) != character:
            equivalents[composed].add(character)
    assert "K" in equivalents
    for composed, expected in equivalents.items():
        assert expected <= get_spellings(composed, ignore_case=False).keys()
