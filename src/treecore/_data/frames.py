"""Read the columns of dataframe libraries."""

import datetime as dt
import sys
from importlib import import_module
from itertools import pairwise
from operator import attrgetter
from typing import Any

import numpy as np

from .arrow import ArrowColumns
from .raw_columns import (
    DictionaryColumn,
    NumericColumn,
    RawColumn,
    read_array,
    read_objects,
    to_dictionary_column,
    to_objects,
)


def is_pandas(value: Any, *class_names: str) -> bool:
    """Whether a value is of one of these pandas classes, without importing pandas."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, attrgetter(*class_names)(pandas))


def to_narwhals(value: Any) -> Any:
    """Wrap a frame or series that narwhals supports; return any other value unchanged."""
    import narwhals as nw

    if pyarrow := sys.modules.get("pyarrow"):
        if isinstance(value, pyarrow.RecordBatch):
            value = pyarrow.Table.from_batches([value])
        elif isinstance(value, pyarrow.Array):
            value = pyarrow.chunked_array([value])
    return nw.from_native(value, pass_through=True, allow_series=True)


def get_pandas_array(frame: Any, j: int) -> Any:
    """Return the array behind column `j` of a pandas frame."""
    # The private accessor takes 1 us a column and the public one 20 us, a fifth of a small fit.
    get_array = getattr(frame, "_get_column_array", None)
    return get_array(j) if get_array else frame.iloc[:, j].array


def read_pandas(array: Any, column_description: str) -> RawColumn:
    """Read the array behind a pandas column.

    narwhals would build a Series for each column, which costs more than encoding 3,000 values.
    """
    if type(array) is np.ndarray:
        return read_array(array, column_description)
    pandas = sys.modules["pandas"]
    arrays, dtype = pandas.arrays, array.dtype
    if isinstance(array, arrays.ArrowExtensionArray):
        if isinstance(dtype, pandas.StringDtype):
            return _read_strings(array.__arrow_array__())
        return read_series(to_narwhals(array.__arrow_array__()), column_description)
    if isinstance(dtype, pandas.IntervalDtype):
        array = pandas.Categorical(array, ordered=True)
        dtype = array.dtype
    if isinstance(array, pandas.Categorical):
        categories = dtype.categories
        numeric = categories.dtype.kind == "f"
        distinct = to_objects(categories.to_numpy()) if numeric else categories.tolist()
        declared = "ordered" if dtype.ordered else "category"
        return DictionaryColumn(array.codes.astype(np.int32), distinct, declared)
    if isinstance(array, arrays.IntegerArray | arrays.FloatingArray | arrays.BooleanArray):
        return NumericColumn(
            array.to_numpy(dtype.numpy_dtype, na_value=dtype.type(0)), array.isna()
        )
    if isinstance(dtype, pandas.DatetimeTZDtype):
        return NumericColumn(
            np.asarray(array.tz_convert(None)), source_type="zoned", original=array
        )
    if isinstance(dtype, pandas.PeriodDtype):
        return NumericColumn(np.asarray(array.to_timestamp()), original=array)
    return read_array(np.asarray(array), column_description)


def sample_pandas_text(array: Any, rows: Any) -> RawColumn | None:
    """Read some rows of the array behind a pandas column; None if it cannot contain plain text."""
    pandas = sys.modules["pandas"]
    if isinstance(array, pandas.arrays.ArrowExtensionArray):
        columns = ArrowColumns(array.__arrow_array__())
        return factorize_text(columns, 0, rows) if columns.is_text(0) else None
    if pandas.api.types.is_string_dtype(array.dtype):
        return read_array(np.asarray(array)[rows], "X")
    return None


def read_series(series: Any, column_description: str) -> RawColumn:
    """Read a narwhals series."""
    nw = sys.modules["narwhals"]
    if series.implementation.is_pyarrow() and (raw := _read_arrow_type(series, column_description)):
        return raw
    dtype = series.dtype
    kind = type(dtype)
    if kind is nw.String:
        return _read_strings(series)
    if kind is nw.Datetime and dtype.time_zone:
        return NumericColumn(series.to_numpy(), source_type="zoned", original=series)
    if kind in (nw.Float64, nw.Float32, nw.Date, nw.Datetime, nw.Duration):
        return NumericColumn(series.to_numpy())
    if kind is nw.Time:
        if series.implementation.is_pyarrow():
            series = to_narwhals(series.to_native().cast("time64[ns]"))
        nanoseconds = series.cast(nw.Int64).fill_null(0).to_numpy().view("m8[ns]")
        return NumericColumn(nanoseconds, series.is_null().to_numpy(), "clock", series)
    if kind in (nw.Decimal, nw.Int128, nw.UInt128):
        # The libraries' own casts to float round differently, and would hide merged values.
        from decimal import Decimal

        digits = _read_strings(series.cast(nw.String))
        return DictionaryColumn(digits.codes, list(map(Decimal, digits.distinct)))
    if kind is nw.Boolean or dtype.is_integer():
        array = series.to_numpy()
        if array.dtype.kind in "iub":
            return NumericColumn(array)
        present = series.fill_null(False if kind is nw.Boolean else 0)
        return NumericColumn(present.to_numpy(), series.is_null().to_numpy())
    if kind is nw.Enum:
        labels = _read_strings(series.cast(nw.String))
        order = {label: code for code, label in enumerate(dtype.categories)}
        return _remap_codes(
            labels.codes, [order[label] for label in labels.distinct], order, "ordered"
        )
    if kind is nw.Categorical:
        return _read_strings(series.cast(nw.String))._replace(declared="category")
    return read_objects(series.to_list(), column_description)


def _read_arrow_type(series: Any, column_description: str) -> RawColumn | None:
    """Read a pyarrow column of a type that narwhals does not convert; None for other types."""
    pyarrow, array = sys.modules["pyarrow"], series.to_native()
    if pyarrow.types.is_dictionary(array.type):
        return _read_dictionary(array, column_description)
    if getattr(array.type, "extension_name", "").startswith("pandas."):
        return read_pandas(array.to_pandas().array, column_description)
    if pyarrow.types.is_interval(array.type):
        return read_objects(
            [value and _to_duration(value) for value in array.to_pylist()], column_description
        )
    return None


def read_unregistered_extension(table: Any, j: int, column_description: str) -> RawColumn | None:
    """Read a pandas period or interval column that pyarrow loaded as its storage type."""
    field = table.field(j)
    if not (field.metadata or {}).get(b"ARROW:extension:name", b"").startswith(b"pandas."):
        return None
    import_module("pandas.core.arrays.arrow.extension_types")  # registers the types
    stream = sys.modules["pyarrow"].RecordBatchReader.from_stream(table.select([j]))
    return read_series(to_narwhals(stream.read_all().column(0)), column_description)


def _to_duration(interval: Any) -> Any:
    """A month counts 30 days, as it does when DuckDB and PostgreSQL compare intervals."""
    days = 30 * interval.months + interval.days
    return dt.timedelta(days, microseconds=interval.nanoseconds // 1000)


def read_arrow(columns: ArrowColumns, j: int) -> RawColumn | None:
    """Read a column of plain text or numbers in place; None if it is of another type."""
    if columns.is_text(j):
        return factorize_text(columns, j)
    if not (dtype := columns.get_number_dtype(j)):
        return None
    chunks = columns.get_number_buffers(j)
    arrays = [np.frombuffer(values, dtype) for values, _, _ in chunks] or [np.empty(0, dtype)]
    array, missing, start = arrays[0] if len(arrays) == 1 else np.concatenate(arrays), None, 0
    for chunk, (_, valid, first) in zip(arrays, chunks, strict=False):
        if valid is not None:
            missing = np.zeros(len(array), dtype=bool) if missing is None else missing
            bits = np.unpackbits(np.frombuffer(valid, np.uint8), bitorder="little")
            missing[start : start + len(chunk)] = bits[first : first + len(chunk)] == 0
        start += len(chunk)
    return NumericColumn(array, missing)


def _read_strings(series: Any) -> DictionaryColumn:
    return factorize_text(ArrowColumns(series), 0)


def factorize_text(columns: ArrowColumns, j: int, rows: Any = None) -> DictionaryColumn:
    """Read a text column, or only its `rows`, which are in increasing order."""
    codes = np.empty(columns.n_rows if rows is None else len(rows), dtype=np.int32)
    return DictionaryColumn(codes, columns.factorize(j, codes, rows))


def _read_dictionary(array: Any, column_description: str) -> DictionaryColumn:
    """Read Arrow dictionary chunks, whose entries may be of any type, repeated or null."""
    codes_by_value: dict[Any, int] = {}
    chunks, orders = [np.empty(0, np.int32)], []
    dictionary, lookup = None, chunks[0]
    for chunk in array.chunks:
        if dictionary is None or not chunk.dictionary.equals(dictionary):
            dictionary = chunk.dictionary
            entries = to_dictionary_column(read_series(to_narwhals(dictionary), column_description))
            codes = [
                codes_by_value.setdefault(entry, len(codes_by_value)) for entry in entries.distinct
            ]
            lookup = np.array([*codes, -1], np.int32).take([*entries.codes.tolist(), -1])
            orders.append(list(dict.fromkeys(lookup[lookup >= 0].tolist())))
        chunks.append(lookup.take(chunk.indices.cast("int64").fill_null(-1).to_numpy()))
    raw = DictionaryColumn(np.concatenate(chunks), list(codes_by_value), "category")
    if not array.type.ordered:
        return raw
    if (order := _merge_orders(orders)) is None:
        return raw._replace(declared="conflicting")
    distinct = [raw.distinct[code] for code in order]
    return _remap_codes(raw.codes, np.argsort(order).tolist(), distinct, "ordered")


def _merge_orders(orders: list[list[int]]) -> list[int] | None:
    """Return the one order that is consistent with all of `orders`; None if it is not unique."""
    from graphlib import CycleError, TopologicalSorter

    edges = {edge for order in orders for edge in pairwise(order)}
    sorter = TopologicalSorter[int]({code: () for order in orders for code in order})
    for predecessor, code in edges:
        sorter.add(code, predecessor)
    try:
        merged = list(sorter.static_order())
    except CycleError:
        return None
    return merged if edges.issuperset(pairwise(merged)) else None


def _remap_codes(
    codes: Any, new_codes: list[int], distinct: Any, declared: str
) -> DictionaryColumn:
    return DictionaryColumn(
        np.array([*new_codes, -1], dtype=np.int32)[codes], list(distinct), declared
    )
