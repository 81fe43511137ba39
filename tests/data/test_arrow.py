"""Lazy frames, DuckDB relations, Arrow streams, dictionaries and extension types."""

import subprocess
import sys

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from treecore import RegressionTree
from treecore._data import encode_table, infer_and_encode_table

pytestmark = pytest.mark.filterwarnings("error")
TABLE = pa.table({"shade": ["a", "b", "a", "b"], "x": [1, 2, 3, 4], "constant": [0] * 4})


class ArrowStream:
    def __init__(self, source):
        self.__arrow_c_stream__ = source.__arrow_c_stream__


@pytest.mark.parametrize(
    "wrap",
    [lambda table: pl.from_arrow(table).lazy(), duckdb.from_arrow, pa.Table.to_reader, ArrowStream],
)
def test_lazy_tables_and_streams_fit_and_predict(wrap):
    y = [0, 10, 1, 11]
    model = RegressionTree(min_samples_leaf=1).fit(wrap(TABLE), wrap(pa.table({"y": y})))
    assert model.predict(wrap(TABLE.select([2, 1, 0]))).tolist() == y
    assert model.score(wrap(TABLE), ArrowStream(pa.chunked_array([y]))) == 1


@pytest.mark.parametrize("y", [[0, 10, 1, 11], [5, 5, 5, 5]])
def test_predict_collects_only_the_used_columns(y):
    model = RegressionTree(min_samples_leaf=1).fit(TABLE, y)
    failing = pl.col("shade").cast(pl.Int64)
    frame = pl.from_arrow(TABLE).lazy().with_columns(constant=failing, extra=failing)
    relation = duckdb.from_arrow(TABLE).select("shade, x, shade::INT AS constant")
    assert model.predict(frame).tolist() == model.predict(relation).tolist() == y


def test_duckdb_types_are_read():
    schema, matrix = infer_and_encode_table(
        duckdb.sql("""
            SELECT 1.5::DECIMAL(4, 2) AS d, 7::HUGEINT AS h, INTERVAL '1 month 1 second' AS i,
                'b'::ENUM('a', 'b') AS e, uuid() AS u, TIME '00:00:02' AS t
        """)
    )
    assert matrix.tolist() == [[1.5, 7, (30 * 86400 + 1) * 1e6, 0, 0, 2e6]]
    assert schema.columns[3].categories == ("b",)


@pytest.mark.parametrize("value", ["infinity", "-infinity"])
@pytest.mark.parametrize("sql_type", ["DATE", "TIMESTAMP", "TIMESTAMPTZ"])
def test_infinite_dates_are_rejected(value, sql_type):
    relation = duckdb.sql(f"SELECT unnest(['2024-01-01', '{value}'])::{sql_type} AS t")
    schema, _ = infer_and_encode_table(relation.limit(1))
    for X in relation, relation.pl():
        with pytest.raises(ValueError, match="'t' contains infinity"):
            infer_and_encode_table(X)
        with pytest.raises(ValueError, match="'t' contains infinity"):
            encode_table(schema, X, "Tree")


def test_parquet_files_with_different_categories(tmp_path):
    labels = [f"k{i:03}" for i in range(200)]
    for start in 0, 100:
        frame = pd.DataFrame({"c": pd.Categorical(labels[start : start + 100])})
        frame.to_parquet(tmp_path / f"{start}.parquet")
    schema, matrix = infer_and_encode_table(pq.read_table(tmp_path))
    assert list(schema.columns[0].categories) == labels
    assert matrix[:, 0].tolist() == list(range(200))


def make_dictionary_table(*dictionaries, ordered=True):
    chunks = [
        pa.DictionaryArray.from_arrays(range(len(entries)), entries, ordered=ordered)
        for entries in dictionaries
    ]
    return pa.table({"c": pa.chunked_array(chunks)})


def test_null_dictionary_entries_in_several_chunks_are_missing():
    table = make_dictionary_table(["b", None], [None, "a"], ordered=False)
    assert_array_equal(infer_and_encode_table(table)[1][:, 0], [1, np.nan, np.nan, 0])


def test_ordered_chunks_get_their_common_order():
    schema, matrix = infer_and_encode_table(
        make_dictionary_table(["low", "high"], ["low", "medium", "high"])
    )
    assert schema.columns[0].categories == ("low", "medium", "high")
    assert matrix[:, 0].tolist() == [0, 2, 0, 1, 2]


@pytest.mark.parametrize("second", [["high", "low"], ["low", "medium"]])
def test_ordered_chunks_without_a_common_order_are_rejected_at_fit(second):
    table = make_dictionary_table(["low", "high"], second)
    with pytest.raises(ValueError, match="no common order"):
        infer_and_encode_table(table)
    schema, matrix = infer_and_encode_table(table, ["c"])
    assert_array_equal(encode_table(schema, table, "Tree"), matrix)


def test_periods_and_intervals_are_read_as_from_pandas():
    frame = pd.DataFrame(
        {
            "period": pd.PeriodIndex(["2020-01", None, "2019-05"], freq="M"),
            "interval": pd.arrays.IntervalArray.from_tuples([(5, 10), (10, 20), (0, 5)]),
            "bin": pd.cut([1, 7, np.nan], [0, 5, 10]),
        }
    )
    expected_schema, expected = infer_and_encode_table(frame)
    assert expected[:, 1].tolist() == [1, 2, 0]
    schema, matrix = infer_and_encode_table(pa.table(frame))
    assert schema == expected_schema
    assert_array_equal(matrix, expected)


def test_a_period_column_is_read_before_pandas_registers_its_type(tmp_path):
    pd.DataFrame({"p": pd.PeriodIndex(["1970-02"], freq="M")}).to_parquet(tmp_path / "p.parquet")
    script = """
import pyarrow.parquet, treecore._data
print(treecore._data.infer_and_encode_table(pyarrow.parquet.ParquetFile("p.parquet").read())[1].item())
"""
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    assert float(output) == 31 * 86400e6
