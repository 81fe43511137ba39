"""Arrays, lists and frames become a schema and a matrix."""

import datetime as dt
import sqlite3
import tracemalloc
from contextlib import closing
from decimal import Decimal

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from treecore._data import create_row_encoder, encode_table, infer_and_encode_table

pytestmark = pytest.mark.filterwarnings("error")
nan = np.nan
GRID = np.arange(12.0).reshape(4, 3)


def make_unaligned(array):
    copy = np.zeros(array.nbytes + 1, dtype=np.uint8)[1:].view(array.dtype).reshape(array.shape)
    copy[:] = array
    return copy


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("layout", [np.array, np.asfortranarray, lambda a: a[::-2, ::2]])
def test_float_arrays_are_not_copied(dtype, layout):
    X = layout(GRID.astype(dtype))
    X.flags.writeable = False
    schema, matrix = infer_and_encode_table(X)
    assert matrix is X
    assert encode_table(schema, X, "Tree") is X
    assert schema.names[:2] == ("x0", "x1")
    assert not schema.named


@pytest.mark.parametrize(
    "X",
    [
        *(GRID.astype(t) for t in (">f8", ">f4", ">i8", "i1", "u8", "f2", "g", object)),
        make_unaligned(GRID),
        GRID.view(np.matrix),
        np.ma.array(GRID),
        GRID.tolist(),
        tuple(map(tuple, GRID.astype(int).tolist())),
        list(GRID),
        pd.DataFrame(GRID),
        pd.DataFrame(GRID).astype(pd.SparseDtype(float, 0.0)),
    ],
)
def test_every_form_of_an_array_gives_the_same_matrix(X):
    schema, matrix = infer_and_encode_table(X)
    assert schema == infer_and_encode_table(GRID)[0]
    for result in matrix, encode_table(schema, X, "Tree"):
        assert type(result) is np.ndarray
        assert result.dtype in (np.float32, np.float64)
        assert result.flags.aligned
        assert_array_equal(result, GRID)


@given(
    st.sampled_from(["f4", "f8"]),
    st.sampled_from("CF"),
    st.sampled_from([1, 2, -1]),
    st.sampled_from([1, 3, -1]),
    st.integers(1, 40),
    st.integers(1, 9),
    st.data(),
)
def test_infinity_is_found_anywhere(dtype, order, row_step, column_step, n, p, data):
    extremes = [nan, -nan, np.finfo(dtype).max, np.finfo(dtype).min, 0]
    X = np.full((n, p), np.inf, dtype, order)[::row_step, ::column_step]
    X[:] = np.resize(extremes, X.shape)
    schema, _ = infer_and_encode_table(X)
    i, j = (data.draw(st.integers(0, size - 1)) for size in X.shape)
    X[i, j] = data.draw(st.sampled_from([np.inf, -np.inf]))
    with pytest.raises(ValueError, match=f"'x{j}' contains infinity"):
        encode_table(schema, X, "Tree")


def test_checking_an_array_needs_no_large_temporary():
    X = np.ones((100_000, 10))
    tracemalloc.start()
    infer_and_encode_table(X)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 50_000


@pytest.mark.parametrize(
    "X",
    [
        np.array([[2**53], [2**53 + 1]]),
        np.array([[2**64 - 1], [2**64 - 2]], dtype="u8"),
        [[-(2**60), 0.5], [-(2**60) - 1, 0.5]],
        [[10**30], [10**30 + 1]],
        [[np.int64(2**60), "a"], [np.int64(2**60 + 1), "a"], [None, "a"]],
        pd.DataFrame({"x0": pd.array([2**60, None, 2**60 + 1])}),
        pl.DataFrame({"x0": [2**60, None, 2**60 + 1]}),
        pl.DataFrame({"x0": pl.Series([2**70, 2**70 + 1], dtype=pl.Int128)}),
        pa.table({"x0": [Decimal("1.00000000000000000001"), Decimal(1)]}),
        {"x0": pa.array([2**60, None, 2**60 + 1])},
    ],
)
def test_numbers_that_float64_would_merge_are_rejected(X):
    with pytest.raises(ValueError, match=r"'x0' contains .* float64 cannot distinguish"):
        infer_and_encode_table(X)


def test_large_integers_are_kept_when_they_stay_distinct_or_are_declared():
    assert infer_and_encode_table(np.array([[2**60], [2**60], [2**61]]))[1].tolist() == [
        [2.0**60],
        [2.0**60],
        [2.0**61],
    ]
    schema, matrix = infer_and_encode_table(np.array([[2**60 + 1], [2**60]]), [0])
    assert schema.columns[0].categories == (str(2**60), str(2**60 + 1))
    assert matrix.tolist() == [[1], [0]]


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        (np.arange(3.0), ValueError, "Reshape your data"),
        (pd.Series([1.0]), ValueError, "Reshape your data"),
        (pl.Series([1.0]), ValueError, "Reshape your data"),
        ([], ValueError, "Reshape your data"),
        (np.ones((2, 2, 2)), ValueError, "3 dimensions"),
        (np.ones((0, 3)), ValueError, "no rows"),
        (pd.DataFrame({"a": []}), ValueError, "no rows"),
        (pa.table({"a": pa.array([], pa.string())}), ValueError, "no rows"),
        (np.ones((12, 0)), ValueError, r"0 feature\(s\) \(shape=\(12, 0\)\)"),
        (np.broadcast_to(0.0, (2**31, 1)), ValueError, "limits"),
        (np.broadcast_to(0.0, (1, 2**24 + 1)), ValueError, "limits"),
        ([[1, 2], [3]], ValueError, "differ in length"),
        ([{"a": 1}, {"a": 1, "b": 2}], ValueError, "are missing 'b'"),
        ([[1], 2], ValueError, "mixes rows"),
        ({"a": [1, 2], "b": [3]}, ValueError, r"X\['b'\] has shape"),
        (GRID + 1j, ValueError, "Complex data not supported"),
        ([[1, {"a": 1}]], TypeError, "'x1' contains the dict"),
        ([[1, [2, 3]]], TypeError, "'x1' contains the list"),
        (pl.DataFrame({"a": [[1], [2]]}), TypeError, "'a' contains the list"),
        (pl.DataFrame({"a": [object()]}), TypeError, "'a' contains the object"),
        (pa.table({"a": [{"b": 1}]}), TypeError, "'a' contains the dict"),
        (pl.LazyFrame(), ValueError, "no columns"),
        (None, TypeError, "must be an array"),
        ("data.csv", TypeError, "must be an array"),
        ([[10**400, "a"]], ValueError, "'x0' contains infinity"),
        (pd.DataFrame({"a": ["p"], "b": [np.inf]}), ValueError, "'b' contains infinity"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), ValueError, "duplicate column names: 'a'"),
        (pd.DataFrame([[1, 2]], columns=[1, "1"]), ValueError, "duplicate column names: '1'"),
        (pa.table([[1], [2]], names=["a", "a"]), ValueError, "'a'"),
    ],
)
def test_invalid_tables_raise_descriptive_errors(X, error, message):
    with pytest.raises(error, match=message):
        infer_and_encode_table(X)


COLUMNS = {
    "int": ([3, None, -1], "number", [3, nan, -1]),
    "float": ([0.5, 1.5, None], "number", [0.5, 1.5, nan]),
    "decimal": ([Decimal("0.10"), None, Decimal("7.35")], "number", [0.1, nan, 7.35]),
    "flag": ([True, None, False], "boolean", [1, nan, 0]),
    "text": ([None, "é", "b"], "text", [nan, 1, 0]),
    "day": ([dt.date(1970, 1, 2), None, dt.date(1969, 12, 31)], "datetime", [864e8, nan, -864e8]),
    "stamp": ([dt.datetime(1970, 1, 1, 0, 0, 1, 5), None, None], "datetime", [1000005, nan, nan]),
    "zoned": (
        [None, dt.datetime(1970, 1, 1, 1, tzinfo=dt.UTC), None],
        "datetime",
        [nan, 36e8, nan],
    ),
    "span": ([dt.timedelta(seconds=-2), None, dt.timedelta(0)], "duration", [-2e6, nan, 0]),
    "clock": ([dt.time(0, 1), None, dt.time(0)], "duration", [6e7, nan, 0]),
    "blank": ([None, None, None], "number", [nan, nan, nan]),
}
RAW_VALUES = {name: raw_values for name, (raw_values, _, _) in COLUMNS.items()}
EXPECTED = np.array([encoded for _, _, encoded in COLUMNS.values()]).T
TABLES = {
    "mapping": RAW_VALUES,
    "records": pl.DataFrame(RAW_VALUES).to_dicts(),
    "pandas": pd.DataFrame(RAW_VALUES),
    "pandas rows": [row for _, row in pd.DataFrame(RAW_VALUES).iterrows()],
    "pandas in narwhals": nw.from_native(pd.DataFrame(RAW_VALUES)),
    "pandas objects": pd.DataFrame(RAW_VALUES, dtype=object),
    "pandas nullable": pd.DataFrame(RAW_VALUES).convert_dtypes(),
    "pandas on arrow": pa.table(RAW_VALUES).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame(RAW_VALUES),
    "polars columns": pl.DataFrame(RAW_VALUES).to_dict(),
    "polars lazy": pl.LazyFrame(RAW_VALUES),
    "pyarrow": pa.table(RAW_VALUES),
    "pyarrow batch": pa.record_batch(RAW_VALUES),
    "pyarrow chunks": pa.concat_tables([pa.table(RAW_VALUES)[:1], pa.table(RAW_VALUES)[1:]]),
    "pyarrow with an index": pa.table(pd.DataFrame(RAW_VALUES, index=[5, 2, 9])),
}


@pytest.mark.parametrize("X", TABLES.values(), ids=TABLES)
def test_every_library_gives_one_schema_and_matrix(X):
    schema, matrix = infer_and_encode_table(X)
    expected_fields = [
        column.get_fields() for column in infer_and_encode_table(RAW_VALUES)[0].columns
    ]
    assert [column.get_fields()[:5] for column in schema.columns] == expected_fields
    assert schema.named
    assert [column.kind for column in schema.columns] == [kind for _, kind, _ in COLUMNS.values()]
    assert_array_equal(matrix, EXPECTED)
    assert_array_equal(encode_table(schema, X, "Tree"), EXPECTED)


@pytest.mark.parametrize("library", ["pandas", "pandas nullable", "polars", "pyarrow"])
@pytest.mark.parametrize("rows", [slice(0, 0), slice(0, 1), slice(1, 2), slice(2, 3)])
def test_a_few_rows_are_encoded_like_the_whole(library, rows):
    schema, _ = infer_and_encode_table(RAW_VALUES)
    assert_array_equal(encode_table(schema, TABLES[library][rows], "Tree"), EXPECTED[rows])


def test_single_rows_are_encoded_like_tables():
    encode = create_row_encoder(infer_and_encode_table(RAW_VALUES)[0])
    frame = TABLES["pandas nullable"]
    for i, expected in enumerate(EXPECTED):
        raw_values = [column[i] for column in RAW_VALUES.values()]
        by_name = dict(reversed([*zip(RAW_VALUES, raw_values, strict=True), ("extra", 1)]))
        named_tuple = list(frame.itertuples())[i]
        for row in (
            raw_values,
            tuple(raw_values),
            np.array(raw_values),
            by_name,
            frame.iloc[i, ::-1],
            named_tuple,
        ):
            assert_array_equal(encode(row), expected)


@pytest.mark.parametrize(
    ("row", "error", "message"),
    [
        ([1.0], ValueError, "1 values, but the model is expecting 2"),
        ({"a": 1.0}, ValueError, "missing columns .*'b'"),
        ([np.inf, "p"], ValueError, "'a' contains infinity"),
        ([10**400, "p"], ValueError, "'a' contains infinity"),
        (["3,5", "p"], ValueError, "'a' contained numbers at fit, but now contains '3,5'"),
        ([np.timedelta64(1, "ns"), "p"], ValueError, "'a' contained numbers"),
        ([1.0, ["p"]], TypeError, "'b' contains the list"),
        ("1p", TypeError, "not str"),
        ({1.0, "p"}, TypeError, "not set"),
        (np.ones((1, 2)), TypeError, r"shape \(1, 2\)"),
    ],
)
def test_invalid_rows_raise_descriptive_errors(row, error, message):
    with pytest.raises(error, match=message):
        create_row_encoder(infer_and_encode_table({"a": [1.0], "b": ["p"]})[0])(row)


def test_a_mapping_is_never_matched_by_index():
    encode = create_row_encoder(infer_and_encode_table(GRID)[0])
    assert encode({"x2": 3, "x0": 1, "x1": 2}) == encode({2: 3, 0: 1, 1: 2}) == [1, 2, 3]
    with pytest.raises(ValueError, match="without column names"):
        encode({"a": 1, "b": 2, "c": 3})


def test_masked_structured_and_string_arrays():
    masked = np.ma.array([[1, np.inf], [3, 4]], mask=[[0, 1], [0, 0]])
    schema, matrix = infer_and_encode_table(masked)
    assert_array_equal(matrix, [[1, nan], [3, 4]])
    assert_array_equal(infer_and_encode_table(list(masked))[1], matrix)
    assert_array_equal(create_row_encoder(schema)(masked[0]), [1, nan])
    for dtype in "U1", "S1", np.dtypes.StringDType():
        words = np.ma.array([["q"], ["p"], ["r"]], mask=[0, 0, 1], dtype=dtype)
        assert_array_equal(infer_and_encode_table(words)[1], [[1], [0], [nan]])
    records = np.array([(2, "q"), (1, "p")], dtype=[("n", "i4"), ("s", "U1")])
    schema, matrix = infer_and_encode_table(records)
    assert schema.names == ("n", "s")
    assert matrix.tolist() == [[2, 1], [1, 0]]
    assert create_row_encoder(schema)(records[0]) == [2, 1]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table, dict])
def test_columns_are_matched_by_name(frame):
    schema, _ = infer_and_encode_table(pd.DataFrame({"a": [1.0], "b ": [2.0]}))
    shuffled = frame({"extra": [np.inf], "b": [2.0], "\ufeffa": [1.0]})
    assert encode_table(schema, shuffled, "Tree").tolist() == [[1, 2]]
    with pytest.raises(ValueError, match=r"missing columns .*'a'.*other columns are 'A'"):
        encode_table(schema, frame({"A": [1.0], "b ": [2.0]}), "Tree")
    with pytest.raises(ValueError, match="missing columns"):
        encode_table(schema, frame({" a": [1.0], "a ": [3.0], "b ": [2.0]}), "Tree")


def test_duplicates_of_a_needed_column_are_rejected_at_predict():
    schema, _ = infer_and_encode_table({"a": [1.0]})
    with pytest.raises(ValueError, match="duplicate column names: 'a'"):
        encode_table(schema, pd.DataFrame([[1, 2]], columns=["a", "a"]), "Tree")


def test_tables_without_names_are_matched_by_index_or_number():
    schema, _ = infer_and_encode_table(pd.DataFrame(GRID))
    assert_array_equal(encode_table(schema, pd.DataFrame(GRID)[[2, 0, 1]], "Tree"), GRID)
    with pytest.warns(UserWarning, match="X has feature names, but Tree was fitted without"):
        matrix = encode_table(schema, pd.DataFrame(GRID, columns=list("abc")), "Tree")
    assert_array_equal(matrix, GRID)
    with pytest.raises(ValueError, match="X has 1 features, but Tree is expecting 3 features"):
        encode_table(schema, GRID[:, :1], "Tree")


def test_an_array_after_a_frame_gives_a_warning():
    schema, _ = infer_and_encode_table(pd.DataFrame(GRID, columns=list("abc")))
    with pytest.warns(UserWarning, match="X does not have valid feature names, but Tree was"):
        assert_array_equal(encode_table(schema, GRID, "Tree"), GRID)


@pytest.mark.parametrize("marker", ["?", " NA", "n/a", "NULL", "None", "-", "NaN", " "])
def test_markers_are_missing_in_number_and_date_columns(marker):
    schema, _ = infer_and_encode_table(RAW_VALUES)
    row = dict.fromkeys(RAW_VALUES, marker) | {"text": None}
    assert np.isnan(encode_table(schema, [row], "Tree")).all()
    assert np.isnan(create_row_encoder(schema)(row)).all()


def test_numbers_and_booleans_may_arrive_as_text():
    schema, _ = infer_and_encode_table({"n": [1.5], "b": [True]})
    X = {"n": [" 4 ", "1e3", "", 2], "b": ["TRUE", "false", "1", None]}
    assert_array_equal(encode_table(schema, X, "Tree").T, [[4, 1000, nan, 2], [1, 0, 1, nan]])


@pytest.mark.parametrize("raw_value", ["unknown", "3,5", "1,200", "1_0", "$4", "true", dt.date.min])
def test_other_values_in_a_number_column_are_rejected(raw_value):
    schema, _ = infer_and_encode_table({"n": [1.5]})
    with pytest.raises(
        ValueError, match="'n' contained numbers at fit, but now contains"
    ) as raised:
        encode_table(schema, {"n": ["1", raw_value]}, "Tree")
    assert repr(raw_value) in str(raised.value)


def test_missing_values_match_any_column_and_an_empty_column_accepts_any_value():
    schema, _ = infer_and_encode_table(RAW_VALUES)
    for missing in nan, "", None, pd.NaT:
        X = pd.DataFrame({name: [missing] for name in RAW_VALUES} | {"blank": ["now text"]})
        assert np.isnan(encode_table(schema, X, "Tree")).all()
    schema, _ = infer_and_encode_table(pd.DataFrame({"a": [1.0], "b": [nan]}))
    assert_array_equal(encode_table(schema, {"a": [2], "b": ["text"]}, "Tree"), [[2, nan]])


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.string_view(), pa.float64()])
def test_arrow_buffers_at_unaligned_addresses(kind):
    raw_values = (
        [2.5, None, 1.0] if kind == pa.float64() else ["text too long for a view", None, "a"]
    )
    clean = pa.array(raw_values, kind)
    moved = [pa.py_buffer(b"\0" + buffer.to_pybytes())[1:] for buffer in clean.buffers()]
    tables = (pa.table({"c": c}) for c in (clean, pa.Array.from_buffers(kind, 3, moved)))
    expected, actual = map(infer_and_encode_table, tables)
    assert actual[0] == expected[0]
    np.testing.assert_array_equal(actual[1], expected[1])


def test_rows_with_named_fields_are_matched_by_name():
    schema, _ = infer_and_encode_table({"a": [1, 2], "b": [3, 4]})
    with closing(sqlite3.connect(":memory:")) as database:
        database.row_factory = sqlite3.Row
        fetched = database.execute("SELECT 4 AS b, 0 AS c, 2 AS a").fetchall()
    for rows in (fetched, list(pd.DataFrame({"b": [4], "a": [2]}).itertuples())):
        assert encode_table(schema, rows, "Tree").tolist() == [[2, 4]]
        assert create_row_encoder(schema)(rows[0]) == [2, 4]
