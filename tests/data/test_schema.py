"""A schema describes its columns and survives storage."""

import json
import pickle

import pytest

from treecore._data import Column, Schema

SCHEMA = Schema(
    (
        Column("n", "number"),
        Column("b", "boolean"),
        Column("t", "datetime", source_type="zoned", origin=86_400_000_000),
        Column("o", "ordered", ("low", "high"), "text"),
        Column("c", "category", ("4", "10", "11"), "number"),
        Column("s", "text", ("P", "p"), "text"),
        Column("parsed", "number", from_text=True),
        Column("id", "text", source_type="text", is_ignored=True),
    ),
    named=True,
)


def test_only_unordered_categories_are_split_by_subsets():
    assert SCHEMA.n_categories.tolist() == [0, 0, 0, 0, 3, 2, 0, 1]


def test_a_threshold_reads_as_the_last_value_that_goes_left():
    number, boolean, time, ordered = SCHEMA.columns[:4]
    assert number.describe((0.1 + 0.2) / 2) == "0.15"
    assert [boolean.describe(0.5), boolean.describe(1)] == ["False", "True"]
    assert time.describe(1e6) == "1970-01-02 00:00:01 UTC"
    assert [ordered.describe(0.5), ordered.describe(1)] == ["low", "high"]


def test_round_trips():
    assert Schema.decode_json(json.loads(json.dumps(SCHEMA.encode_json()))) == SCHEMA
    assert pickle.loads(pickle.dumps(SCHEMA)) == SCHEMA


@pytest.mark.parametrize(
    "columns",
    [
        None,
        [],
        [None],
        [["a", "number", [], ""]],
        [[1, "number", [], "", 0]],
        [["a", "color", [], "", 0]],
        [["a", "number", ["p"], "", 0]],
        [["a", "number", [], "", 1]],
        [["a", "datetime", [], "clock", 0]],
        [["a", "datetime", [], "date", 2**70]],
        [["a", "number", [], "", 0, True]],
        [["a", "number", [], "", 0, 1, 0]],
        [["a", "text", [["p"]], "text", 0]],
        [["a", "text", ["p", "p"], "text", 0]],
        [["a", "number", [], "", 0]] * 2,
    ],
)
def test_invalid_stored_schemas_are_rejected(columns):
    with pytest.raises(ValueError, match=r"schema|duplicate"):
        Schema.decode_json({"named": True, "columns": columns})


def test_columns_are_found_by_name_or_index():
    assert (
        SCHEMA.find_column_index("t", "split_features")
        == SCHEMA.find_column_index(2, "split_features")
        == 2
    )
    with pytest.raises(ValueError, match="split_features names the column 'z'"):
        SCHEMA.find_column_index("z", "split_features")
