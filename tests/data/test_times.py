"""Dates and durations keep their order and meaning in every unit and library."""

import datetime as dt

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


def infer_single_column(raw_values):
    schema, matrix = infer_and_encode_table({"t": raw_values})
    return schema, matrix[:, 0]


def encode_single_column(schema, raw_values):
    return encode_table(schema, {"t": raw_values}, "Tree")[:, 0]


def test_the_unit_does_not_matter():
    months = np.array(["1969-12", "2024-03", "NaT"], dtype="M8[M]")
    schema, encoded = infer_single_column(months)
    assert_array_equal(encoded, [-31 * 864e8, 1709251200e6, np.nan])
    days = months.astype("M8[D]")
    forms = [days.astype(unit) for unit in ("M8[h]", "M8[s]", "M8[10ms]", "M8[ns]", ">M8[us]")]
    forms += [pa.array(days), pa.array(days).cast(pa.date64()), pl.Series(days)]
    for raw_values in [*forms, pd.Series(days).dt.to_period("M")]:
        assert infer_single_column(raw_values)[0] == schema
        assert_array_equal(encode_single_column(schema, raw_values), encoded)


@given(
    st.integers(-(2**62), 2**62),
    st.lists(st.integers(0, 10**15) | st.integers(0, 5), min_size=1, max_size=8, unique=True),
    st.sampled_from(["M8[ns]", "m8[ns]"]),
)
def test_nanoseconds_stay_ordered_and_distinct(start, offsets, dtype):
    times = (start + np.sort(offsets)).astype(dtype)
    schema, encoded = infer_single_column(times)
    assert (np.diff(encoded) > 0).all()
    objects = pd.Series(times).tolist()
    assert infer_single_column(objects)[0] == schema
    for raw_values in pl.Series(times), pa.array(times), objects:
        assert_array_equal(encode_single_column(schema, raw_values), encoded)
    assert [create_row_encoder(schema)([raw_value])[0] for raw_value in objects] == encoded.tolist()


def test_a_nanosecond_threshold_prints_exactly():
    schema, encoded = infer_single_column(
        np.datetime64("2024-05-06T07:08:09", "ns") + np.arange(1, 10, dtype="i8").view("m8[ns]")
    )
    described = [schema.columns[0].describe(value) for value in encoded]
    assert described == [f"2024-05-06 07:08:09.00000000{i}" for i in range(1, 10)]
    assert_array_equal(encode_single_column(schema, described), encoded)


def test_times_of_day_keep_their_nanoseconds():
    for raw_values in (
        pl.Series([1, 2, None]).cast(pl.Time),
        pa.array([1, 2, None], pa.time64("ns")),
    ):
        assert_array_equal(infer_single_column(raw_values)[1], [0.001, 0.002, np.nan])
    assert infer_single_column(pa.array([3], pa.time32("s")))[1].tolist() == [3e6]


def test_extreme_sentinel_dates_are_accepted():
    times = [dt.datetime.min, dt.datetime(2024, 1, 1), dt.datetime(2024, 1, 1, 0, 0, 0, 1)]
    assert (np.diff(infer_single_column([*times, dt.datetime.max])[1]) > 0).all()


def test_times_that_cannot_stay_distinct_are_rejected():
    times = np.array([0, 1, 10**18, 10**18 + 1], dtype="M8[ns]")
    with pytest.raises(ValueError, match=r"'t' contains times that are only 1 ns apart.*Round"):
        infer_single_column(times)


def test_zoned_times_are_instants():
    utc = pd.Series(pd.to_datetime(["2024-10-27 00:30", "2024-10-27 01:30"], utc=True))
    paris = utc.dt.tz_convert("Europe/Paris")  # both read 02:30, as the clocks go back
    schema, encoded = infer_single_column(paris)
    assert encoded.tolist() == [1729989000e6, 1729992600e6]
    texts = ["2024-10-27T02:30+02:00", "2024-10-27T01:30Z"]
    for raw_values in utc, pl.from_pandas(paris), pa.array(paris), paris.tolist(), texts:
        assert_array_equal(encode_single_column(schema, raw_values), encoded)
    assert schema.columns[0].describe(encoded[0]) == "2024-10-27 00:30:00 UTC"


@pytest.mark.parametrize(
    "raw_values",
    [
        pd.to_datetime(["2024-01-01"], utc=True),
        pd.to_timedelta(["1D"]),
        np.array([20240101]),
        [20240101],
        ["01/02/2024"],
        [dt.time(1)],
    ],
)
def test_another_kind_of_value_in_a_date_column_is_rejected(raw_values):
    schema, _ = infer_single_column([dt.date(2024, 1, 1)])
    with pytest.raises(ValueError, match="'t' contained dates without a time zone at fit"):
        encode_single_column(schema, raw_values)


def test_zoned_and_naive_times_do_not_mix():
    with pytest.raises(ValueError, match="'t' mixes dates without a time zone with dates with"):
        infer_single_column([dt.datetime(2024, 1, 1), dt.datetime(2024, 1, 1, tzinfo=dt.UTC)])


@pytest.mark.parametrize(
    ("raw_values", "midpoint"),
    [
        ([dt.date(2024, 1, 3), dt.date(2024, 1, 4)], "2024-01-03"),
        ([dt.date(1900, 1, 3), dt.date(1900, 1, 4)], "1900-01-03"),
        ([dt.datetime(2024, 1, 3, 1), dt.datetime(2024, 1, 3, 1, 0, 1)], "2024-01-03 01:00:00.5"),
        ([dt.timedelta(days=1), dt.timedelta(days=2)], "1 day 12:00:00"),
        ([dt.timedelta(days=1), dt.timedelta(days=3)], "2 days"),
        ([dt.timedelta(minutes=-3), dt.timedelta(0)], "-00:01:30"),
        ([dt.time(9), dt.time(10)], "09:30:00"),
    ],
)
def test_thresholds_print_as_times(raw_values, midpoint):
    schema, encoded = infer_single_column(raw_values)
    assert schema.columns[0].describe(encoded.mean()) == midpoint
