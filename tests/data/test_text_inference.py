"""Plain text is read as numbers, dates or categories, or rejected with a working remedy."""

import datetime as dt
import re
import unicodedata
import warnings

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.model_selection import KFold, cross_val_score

import treecore
from treecore import RegressionTree
from treecore._data import create_row_encoder, encode_table, infer_and_encode_table

pytestmark = pytest.mark.filterwarnings("error")
nan = np.nan
FRAME_TYPES = [pd.DataFrame, pl.DataFrame, pa.table]


def execute_remedies(error, X):
    namespace = {"X": X}
    for code in re.findall("`([^`]+)`", str(error)):
        exec(code, namespace)
    return namespace["X"]


def apply_remedies(X):
    with pytest.raises(ValueError, match="categorical_features") as raised:
        infer_and_encode_table(X)
    return infer_and_encode_table(execute_remedies(raised.value, X))


@pytest.mark.parametrize("make_frame", FRAME_TYPES)
@pytest.mark.parametrize(
    ("text", "clean"),
    [
        (["29.85", " ", "108.15"], [29.85, None, 108.15]),
        (["66", "?", "-4e1"], [66, None, -40]),
        ([" 13", "NA", "0", "13"], [13, None, 0, 13]),
        (["2024-01-05 ", "n/a"], [dt.date(2024, 1, 5), None]),
        (["2024-01-05T10:00:01", "-"], [dt.datetime(2024, 1, 5, 10, 0, 1), None]),
        (["2024-01-05 10:00+02:00"], [dt.datetime(2024, 1, 5, 8, tzinfo=dt.UTC)]),
        (["male", " male ", "é", "e\u0301"], ["male", "male", "é", "é"]),
    ],
)
def test_text_is_encoded_as_its_clean_column(make_frame, text, clean):
    schema, actual = infer_and_encode_table(make_frame({"c": text}))
    clean_schema, expected = infer_and_encode_table({"c": clean})
    assert schema.columns[0].get_fields()[:5] == clean_schema.columns[0].get_fields()
    assert_array_equal(actual, expected)
    assert_array_equal(encode_table(schema, make_frame({"c": text}), "Tree"), expected)
    assert_array_equal([create_row_encoder(schema)([value]) for value in text], expected)


def test_markers_beside_number_objects_are_missing():
    assert_array_equal(infer_and_encode_table({"c": [1.5, "?", 2]})[1][:, 0], [1.5, nan, 2])


def test_infinity_as_text_is_rejected():
    with pytest.raises(ValueError, match="'c' contains infinity"):
        infer_and_encode_table({"c": ["1", "inf"]})


def test_words_among_many_plain_values_are_missing_with_one_warning():
    days = np.arange(21).astype("M8[D]")
    X = {"n": [*map(str, range(21)), "unknown"], "d": [*map(str, days), "2024-02-30"]}
    with pytest.warns(
        UserWarning, match="'unknown' in column 'n'; '2024-02-30' in"
    ) as recorded_warnings:
        _, matrix = infer_and_encode_table(X)
    assert len(recorded_warnings) == 1
    assert_array_equal(
        matrix, infer_and_encode_table({"n": [*range(21), None], "d": [*days, None]})[1]
    )


@pytest.mark.parametrize("values", [["1", "2"], ["2024-01-01", "2024-01-03"]])
def test_a_column_parsed_from_text_accepts_new_words_after_saving(values, tmp_path):
    RegressionTree(min_samples_leaf=1).fit({"c": values}, [0, 1]).save(tmp_path / "model")
    model = treecore.load(tmp_path / "model")
    with pytest.warns(UserWarning, match="'3\\+' in column 'c'"):
        assert model.predict({"c": ["3+"]}) == model.predict({"c": [None]})


@pytest.mark.parametrize(
    "labels",
    [["Acme Inc", "Acme Inc."], ["Low Fat", "low fat"], ["AA", "Aa"], ["E-mail", "Email"]],
)
def test_near_duplicate_labels_stay_distinct_with_one_warning(labels):
    with pytest.warns(
        UserWarning, match=re.escape(f"{labels[0]!r}, {labels[1]!r} in")
    ) as recorded_warnings:
        schema, _ = infer_and_encode_table({"a": labels, "b": labels})
    assert len(recorded_warnings) == 1
    assert encode_table(schema, {"a": labels, "b": labels}, "Tree").tolist() == [[0, 0], [1, 1]]


FORMATTED_NUMBERS = {
    "3,5": 3.5,
    "1,200": 1200,
    "1.200,50": 1200.5,
    "1.200.000": 1200000,
    "1\xa0200": 1200,
    "1'200": 1200,
    "12,34,567": 1234567,
    "$4 ": 4,
    "4,25 €": 4.25,
    "-$1,200.00": -1200,
    "($300)": -300,
    "300-": -300,
    "12.5%": 12.5,
    "\N{MINUS SIGN}3": -3,
    "EUR 12": 12,
}


@pytest.mark.parametrize("make_frame", [*FRAME_TYPES, pl.LazyFrame, dict])
def test_one_error_has_a_remedy_for_every_column_of_formatted_numbers(make_frame):
    X = make_frame({f"`{text}": ["7", text, "NA", None, "1e2"] for text in FORMATTED_NUMBERS})
    expected = [[7, value, nan, nan, 100] for value in FORMATTED_NUMBERS.values()]
    assert_array_equal(apply_remedies(X)[1].T, expected)


@pytest.mark.parametrize("make_frame", FRAME_TYPES)
@pytest.mark.parametrize(
    "pattern",
    [
        *["%m/%d/%y", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%m-%d-%Y"],
        *["%b %Y", "%Y-%m", "%m/%d/%Y %I:%M %p", "%a, %d %b %Y %H:%M:%S", "%d/%m/%Y %H:%M:%S"],
    ],
)
def test_the_remedy_parses_formatted_dates(make_frame, pattern):
    text = [
        dt.datetime(2024, month, day, 15, 4).strftime(pattern) for month, day in [(5, 2), (1, 25)]
    ]
    expected = [dt.datetime.strptime(value, pattern) for value in text]
    _, matrix = apply_remedies(make_frame({"c": [*text, "?", None]}))
    assert_array_equal(matrix, infer_and_encode_table({"c": [*expected, None, None]})[1])


@pytest.mark.parametrize("make_frame", FRAME_TYPES)
@pytest.mark.parametrize(
    ("text", "clean"),
    [
        (["12:30", "9:05", None], [dt.time(12, 30), dt.time(9, 5), None]),
        (["2024-01-05", "25/01/2024"], [dt.date(2024, 1, 5), dt.date(2024, 1, 25)]),
        (
            ["2024-01-05T10:00:00", "2024-01-05T10:00:00+02:00"],
            [dt.datetime(2024, 1, 5, 10), dt.datetime(2024, 1, 5, 8)],
        ),
        ([f"{i / 2} kg" for i in range(21)], np.arange(21) / 2),
        (["1 days 01:00:00", "2 days 01:00:00"], ["a", "b"]),
    ],
)
def test_the_remedy_converts_other_formatted_values(make_frame, text, clean):
    assert_array_equal(
        apply_remedies(make_frame({"c": text}))[1], infer_and_encode_table({"c": clean})[1]
    )


def test_remedies_suit_arrays_and_duckdb_relations():
    assert apply_remedies(np.array([[1, "$2"]], dtype=object))[1].tolist() == [[1, 2]]
    assert apply_remedies(duckdb.sql("SELECT '2%' AS c"))[1].tolist() == [[2]]


@pytest.mark.parametrize(
    "text",
    [
        ["$1", "$2"] * 20 + ["free"],
        [f"{i},5" for i in range(21)] + ["not asked"] * 100,
        [*map(str, range(30)), "1,200", *["unknown"] * 10],
    ],
)
def test_formatted_values_beside_words_are_rejected_unless_declared(text):
    with pytest.raises(ValueError, match="'c' contains formatted numbers"):
        infer_and_encode_table({"c": text})
    assert infer_and_encode_table({"c": text}, ["c"])[0].columns[0].categories == tuple(
        sorted(set(text))
    )


def test_an_ambiguous_date_order_is_stated():
    with pytest.raises(ValueError, match=r"month first \(swap"):
        infer_and_encode_table({"c": ["01/02/2024"]})


def test_errors_of_different_kinds_are_listed_together():
    with pytest.raises(
        ValueError, match=r"(?s)3 columns.*'a' contains inf.*'b' contains the list.*'c'"
    ):
        infer_and_encode_table({"a": [np.inf], "b": pl.Series([[1]]), "c": ["$1"]})


def make_unnormalized(values, rng):
    markers = ["", " ", "?", "-", "NA", "n/a", "NaN", "null", "None"]
    return [
        str(rng.choice(markers))
        if value is None
        else " " * rng.integers(2) + str(value) + " " * rng.integers(2)
        for value in values
    ]


@settings(max_examples=25)
@given(st.integers(0, 2**32), st.integers(10, 120), st.sampled_from(FRAME_TYPES))
def test_markers_padding_and_iso_text_do_not_change_predictions(seed, row_count, make_frame):
    rng = np.random.default_rng(seed)
    clean = {
        "number": rng.normal(size=row_count).tolist(),
        "count": rng.integers(0, 4, row_count).tolist(),
        "day": rng.integers(0, 99, row_count).astype("M8[D]").tolist(),
    }
    clean = {name: [v if rng.random() < 0.9 else None for v in c] for name, c in clean.items()}
    clean["city"] = rng.choice(["São Paulo", "Rio", "Belém"], row_count).tolist()
    unnormalized = {name: make_unnormalized(values, rng) for name, values in clean.items()}
    unnormalized["city"][::2] = [
        unicodedata.normalize("NFD", city) for city in unnormalized["city"][::2]
    ]
    y = rng.normal(size=row_count)
    expected = RegressionTree(min_samples_leaf=2).fit(clean, y).predict(clean)
    model = RegressionTree(min_samples_leaf=2).fit(make_frame(unnormalized), y)
    assert_array_equal(model.predict(make_frame(unnormalized)), expected)
    assert_array_equal(model.predict(clean), expected)


COLUMN_MAKERS = {
    "pairs": lambda n: [f"label {i // 2}" for i in range(n)],
    "ids": lambda n: [f"ID-{i}" for i in range(n)],
    "totals": lambda n: ["Total"] * 2 + ["part"] * (n - 2),
    "rooms": lambda n: ["studio", "3+"] + [str(1 + i % 2) for i in range(n - 2)],
    "typo": lambda n: ["unknown", *map(str, range(n - 1))],
    "date typo": lambda n: ["soon"] + [f"{1900 + i}-01-01" for i in range(n - 1)],
    "code": lambda n: ["007"] + [str(i % 3) for i in range(n - 1)],
    "rare price": lambda n: ["$5"] + [["free", "member", "1"][i % 3] for i in range(n - 1)],
    "discount": lambda n: [["10%", "20%", "other", "no"][i % 4] for i in range(n)],
    "nearly empty": lambda n: ["x"] + ["NA"] * (n - 1),
}


@settings(max_examples=25)
@given(st.integers(0, 2**32 - 1), st.integers(15, 120))
def test_cross_validation_of_an_accepted_table_gives_finite_scores(seed, row_count):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({name: rng.permutation(f(row_count)) for name, f in COLUMN_MAKERS.items()})
    X["objects"] = pd.Series(["3+", *rng.integers(0, 3, row_count - 1).tolist()])
    y, model = rng.poisson(1, row_count), RegressionTree(min_samples_leaf=1)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        model.fit(X, y)
        assert np.isfinite(cross_val_score(model, X, y, cv=5, error_score="raise")).all()


READERS = {
    "pandas": lambda path, has_header: pd.read_csv(path, header=0 if has_header else None),
    # polars cannot read horse_colic by the types of its first 100 rows.
    "polars": lambda path, has_header: pl.read_csv(
        path, has_header=has_header, infer_schema_length=None
    ),
    "pyarrow": lambda path, has_header: pyarrow.csv.read_csv(
        path, pyarrow.csv.ReadOptions(autogenerate_column_names=not has_header)
    ),
}
FORMATTED_FILES = ["lending_club", "marketing"]
PLAIN_FILES = ["adult", "big_sales", "car_evaluation", "horse_colic", "loan_prediction", "telco"]


def split_target(table, target, has_header):
    names = table.column_names if isinstance(table, pa.Table) else list(table.columns)
    name = target if has_header else names[int(target.removeprefix("column_"))]
    X = table.drop(columns=name) if isinstance(table, pd.DataFrame) else table.drop([name])
    return X, np.asarray(table[name])


@pytest.mark.parametrize("library", READERS)
@pytest.mark.parametrize("name", [*PLAIN_FILES, "titanic", *FORMATTED_FILES])
def test_public_files_fit_as_they_are_read(reference_data_directory, name, library):
    entry = pd.read_csv(reference_data_directory / "files" / "index.csv", index_col="file").loc[
        f"{name}.csv.gz"
    ]
    table = READERS[library](
        reference_data_directory / "files" / entry.name, bool(entry.has_header)
    )
    X, y = split_target(table, entry.target, entry.has_header)
    task = "Regression" if name in ("big_sales", "lending_club") else "Classification"
    tree, forest = getattr(treecore, f"{task}Tree")(), getattr(treecore, f"{task}Forest")()
    if name in FORMATTED_FILES:
        with pytest.raises(ValueError, match="2 columns of X cannot be read") as raised:
            tree.fit(X, y)
        X = execute_remedies(raised.value, X)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        for model in tree, forest:
            assert model.fit(X, y).score(X, y) > 0.6
        assert np.isfinite(cross_val_score(tree, X, y, cv=KFold(5), error_score="raise")).all()
