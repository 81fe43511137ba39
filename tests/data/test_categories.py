"""Categories and plain text: how categories are inferred and matched."""

import calendar
import datetime as dt
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from treecore._data import create_row_encoder, encode_table, infer_and_encode_table
from treecore._data.matching import fold_case

pytestmark = pytest.mark.filterwarnings("error")
nan = np.nan


def infer_single_column(raw_values, declared=False):
    schema, matrix = infer_and_encode_table({"c": raw_values}, ["c"] if declared else "auto")
    return schema, matrix[:, 0]


def encode_single_column(schema, raw_values):
    return encode_table(schema, {"c": raw_values}, "Tree")[:, 0]


def test_plain_text_ignores_case_and_space_and_blanks_are_missing():
    schema, codes = infer_single_column(["Gentoo", "", "École", " ", None, "Adelie "])
    assert schema.columns[0].categories == ("Adelie", "Gentoo", "École")
    assert_array_equal(codes, [1, nan, 2, nan, nan, 0])
    raw_values = ["gentoo ", "\xa0éCOLE\t", "ADELIE", "  "]
    assert_array_equal(encode_single_column(schema, raw_values), [1, 2, 0, nan])
    assert_array_equal(
        [create_row_encoder(schema)([raw_value])[0] for raw_value in raw_values], [1, 2, 0, nan]
    )


def test_only_a_letters_own_capital_folds_to_it():
    for character in map(chr, range(min(sys.maxunicode, 0x1F000))):
        assert fold_case(character) == character or fold_case(character).upper() == character
    assert fold_case("ΟΔΟΣ") == "οδοσ"


def test_declared_categories_are_taken_as_they_are():
    schema, codes = infer_single_column(["a", "A", "a ", ""], declared=True)
    assert schema.columns[0].categories == ("", "A", "a", "a ")
    assert codes.tolist() == [2, 1, 3, 0]
    with pytest.warns(UserWarning, match="' a' in column 'c'"):
        assert np.isnan(encode_single_column(schema, [" a"])).all()


def make_dictionary_array(indices, entries, ordered=False):
    return pa.DictionaryArray.from_arrays(pa.array(indices, pa.int8()), entries, ordered=ordered)


WORDS = ["mid", None, "low", "mid"]
ORDER = ["low", "mid", "high"]
UNORDERED = [
    pd.Series(pd.Categorical(WORDS, ["mid", "high", "low"])),
    pl.Series(WORDS, dtype=pl.Categorical),
    make_dictionary_array([2, 3, 1, 0], ["mid", "low", "mid", None, "high"]),
    pa.chunked_array(
        [make_dictionary_array([0, None], ["mid"]), make_dictionary_array([0, 1], ["low", "mid"])]
    ),
]
ORDERED = [
    pd.Series(pd.Categorical(WORDS, ORDER, ordered=True)),
    pl.Series(WORDS, dtype=pl.Enum(ORDER)),
    make_dictionary_array([1, None, 0, 1], ORDER, ordered=True),
]


@pytest.mark.parametrize("raw_values", UNORDERED + ORDERED)
def test_categoricals_are_matched_by_label_and_keep_their_order(raw_values):
    schema, codes = infer_single_column(raw_values)
    ordered = any(raw_values is other for other in ORDERED)
    assert schema.columns[0].kind == ("ordered" if ordered else "category")
    assert schema.columns[0].categories == (tuple(ORDER) if ordered else ("low", "mid"))
    assert schema.n_categories.tolist() == [0 if ordered else 2]
    assert_array_equal(codes, [1, nan, 0, 1])
    for other in [WORDS, *UNORDERED, *ORDERED]:
        assert_array_equal(encode_single_column(schema, other), codes)


def test_binned_numbers_keep_their_order():
    schema, codes = infer_single_column(pd.cut([15, 1, 7], [0, 5, 10, 20]))
    assert schema.columns[0].categories == ("(0, 5]", "(5, 10]", "(10, 20]")
    assert codes.tolist() == [2, 0, 1]
    assert create_row_encoder(schema)([pd.Interval(5, 10)]) == [1]


SPELLINGS_OF_FOUR = [
    [10, 4],
    [10.0, 4.0],
    ["10", "4"],
    ["10.0", "4.0"],
    [10, "4"],
    np.array([10, 4], dtype="f4"),
    pd.Categorical([10, 4]),
    pa.array([10.0, 4.0]).dictionary_encode(),
]


@pytest.mark.parametrize("at_fit", SPELLINGS_OF_FOUR)
def test_a_number_matches_its_label(at_fit):
    schema, codes = infer_single_column(at_fit, declared=True)
    from_numbers = schema.columns[0].source_type == "number"
    assert codes.tolist() == ([1, 0] if from_numbers else [0, 1])
    for raw_values in (
        SPELLINGS_OF_FOUR if from_numbers else SPELLINGS_OF_FOUR[:2] + SPELLINGS_OF_FOUR[-3:]
    ):
        assert_array_equal(encode_single_column(schema, raw_values), codes)


def test_categories_match_after_a_reader_infers_another_type():
    schema, _ = infer_single_column(["3", "04", "1.50", "TRUE", "rotary"], declared=True)
    assert schema.columns[0].categories == ("04", "1.50", "3", "TRUE", "rotary")
    assert_array_equal(encode_single_column(schema, np.array([3, 4, 1.5, nan])), [2, 0, 1, nan])
    assert encode_single_column(schema, np.array([True])).tolist() == [3]
    schema, _ = infer_single_column(np.array([0.1], dtype="f4"), declared=True)
    assert encode_single_column(schema, [0.1]).tolist() == [0]
    schema, _ = infer_single_column([dt.date(2024, 1, 5)], declared=True)
    for raw_values in ["2024-01-05"], pd.to_datetime(["2024-01-05"]):
        assert encode_single_column(schema, raw_values).tolist() == [0]


def test_a_number_that_matches_two_categories_is_rejected():
    schema, _ = infer_single_column(["07", "007"], declared=True)
    with pytest.raises(ValueError, match="could be the category '007' or '07'"):
        encode_single_column(schema, [7])


def test_unseen_categories_give_one_warning_at_the_callers_line():
    schema, _ = infer_and_encode_table({"a": ["p"], "b": ["q"]})
    with pytest.warns(
        UserWarning, match="'x', 'y' in column 'a'; '4' in column 'b'"
    ) as recorded_warnings:
        matrix = encode_table(schema, {"a": ["x", "p", "y"], "b": [4, 4, 4]}, "Tree")
    assert [warning.filename for warning in recorded_warnings] == [__file__]
    assert_array_equal(matrix, [[nan, nan], [0, nan], [nan, nan]])
    with pytest.warns(UserWarning, match="'x' in column 'a'"):
        assert_array_equal(create_row_encoder(schema)(["x", "q"]), [nan, 0])


@pytest.mark.parametrize(
    "raw_values",
    [
        ["total", "partial", "total"],
        ["red", "green", "blue"],
        ["Spr", "Sum", "Aut", "Spr"],
        ["0", "1", "2", "3+"],
        ["2", "3", "4", "5more"],
        ["studio", "1", "2", "?"],
        ["02139", "10001", "NA"],
        ["9" * 20, "9" * 19 + "8"],
        ["10%", "20%", "other"] * 10,
        ["2024-01-05-0001", "2024-01-05-0002"],
        ["A", "A-", "A+", "1.5x", "15x"],
        [f"k{i}x" for i in range(3000)] * 6,
        [f"k{i % 2000}x" for i in range(2200)],
        [f"k{i}x" for i in range(20)],
        calendar.month_name[1:],
        ["18-24", "25-34", "65+"],
        ["<=50K", ">50K"],
        ["1st", "2nd", "3rd"],
        ["36 months", "60 months"],
        ["decile 1", "market 12", "junior 2"],
        ["4wd", "fwd", "4"],
        ["NA", "EU", "?"],
        ["inf", "nan"],
        [f"{row}{seat}" for row in range(30) for seat in "ABCD"] * 2,
        [f"shop {i}" for i in np.random.default_rng(0).integers(0, 10_000, 15_000)],
    ],
)
def test_valid_text_is_accepted(raw_values):
    schema, codes = infer_single_column(raw_values)
    categories = schema.columns[0].categories
    assert list(categories) == sorted(set(raw_values))
    assert [categories[int(code)] for code in codes] == raw_values


@pytest.mark.parametrize(
    ("choice", "declared"),
    [
        *[(choice, "") for choice in ("auto", "from_dtype", None, [])],
        (["b"], "b"),
        (np.array([0, 1]), "ab"),
        ([True, False, False], "a"),
        (pd.Index(["c"]), "c"),
    ],
)
def test_categorical_features_extends_the_inferred_categories(choice, declared):
    schema, _ = infer_and_encode_table({"a": [1], "b": [2.5], "c": ["p"]}, choice)
    usual = {"a": "number", "b": "number", "c": "text"}
    assert {c.name: c.kind for c in schema.columns} == usual | dict.fromkeys(declared, "category")


@pytest.mark.parametrize("choice", ["a", 0, ["z"], [2], [-1], [0.0], [True], [True, 1]])
def test_invalid_categorical_features_are_rejected(choice):
    with pytest.raises((ValueError, TypeError), match="categorical_features"):
        infer_and_encode_table({"a": [1], "b": [2]}, choice)


# Long shared prefixes and NUL bytes probe the fixed-width key of the hash table.
STRINGS = st.builds(
    lambda n, tail: "k" * n + tail, st.sampled_from([0, 7, 11, 30, 39]), st.text("a\0é", max_size=3)
)


@given(st.lists(st.none() | STRINGS, max_size=40), st.integers(0, 11), st.integers(0, 20))
def test_arrow_text_in_any_layout_reads_as_python_does(raw_values, skipped, truncated):
    raw_values = [*raw_values, "last"]
    categories = sorted({raw_value for raw_value in raw_values if raw_value is not None})
    expected = [
        nan if raw_value is None else categories.index(raw_value) for raw_value in raw_values
    ]
    padded = ["skipped"] * skipped + raw_values
    tables = [pl.DataFrame({"c": padded})[skipped:], pd.DataFrame({"c": padded})[skipped:]]
    for layout in pa.string(), pa.large_string(), pa.string_view():
        array = pa.array(padded, layout)[skipped:]
        tables.append(pa.table({"c": pa.chunked_array([array[:truncated], array[truncated:]])}))
    for table in tables:
        schema, matrix = infer_and_encode_table(table, ["c"])
        assert list(schema.columns[0].categories) == categories
        assert_array_equal(matrix[:, 0], expected)


@given(
    st.lists(st.none() | st.integers(0, 100), min_size=1, max_size=40),
    st.sampled_from(["i1", "u2", "i4", "u8", "f4", "f8"]),
    st.integers(0, 11),
    st.integers(0, 20),
)
def test_arrow_numbers_in_any_layout_read_as_python_does(raw_values, dtype, skipped, truncated):
    array = pa.array([1] * skipped + raw_values, pa.from_numpy_dtype(np.dtype(dtype)))[skipped:]
    table = pa.table(
        {"c": pa.chunked_array([array[:truncated], array[truncated:]]), "whole": array}
    )
    for X in table, pl.from_arrow(table, rechunk=False):
        assert_array_equal(
            infer_and_encode_table(X)[1].T, np.array([raw_values, raw_values], dtype=float)
        )


@pytest.mark.parametrize("name", ["adult", "ames", "credit_data"])
def test_real_tables_are_encoded_as_pandas_factorizes_them(reference_data_directory, name):
    frame = pd.read_csv(reference_data_directory / "data" / f"{name}.csv.gz")
    expected = frame.apply(
        lambda c: c if c.dtype.kind in "if" else c.astype("category").cat.codes.replace(-1, nan)
    )
    for X in frame, frame.astype(object), pl.from_pandas(frame), pa.table(frame):
        assert_array_equal(infer_and_encode_table(X)[1], expected.to_numpy(float))


@pytest.mark.parametrize(
    "raw_values",
    [np.float32([0.1, 0.2, 0.25, nan]), pd.cut([1, 5, 9, nan], [0, 3, 6, 10])],
    ids=["float32", "intervals"],
)
def test_categories_match_the_objects_that_pandas_returns(raw_values):
    frame = pd.DataFrame({"c": raw_values})
    schema, _ = infer_and_encode_table(frame, ["c"])
    rows = frame.to_dict("records")
    assert_array_equal(encode_table(schema, rows, "Tree")[:, 0], [0, 1, 2, nan])
    assert_array_equal([create_row_encoder(schema)(row)[0] for row in rows], [0, 1, 2, nan])


def test_an_exact_category_takes_precedence_over_a_widened_float32():
    widened = float(np.float32(0.1))
    schema, _ = infer_single_column(np.array([0.1, widened]), declared=True)
    assert_array_equal(encode_single_column(schema, [widened, 0.1]), [1, 0])
