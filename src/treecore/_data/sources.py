"""Open any supported input as a table, without reading its values yet."""

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .arrow import ArrowColumns
from .frames import (
    factorize_text,
    get_pandas_array,
    is_pandas,
    read_arrow,
    read_pandas,
    read_series,
    read_unregistered_extension,
    sample_pandas_text,
    to_narwhals,
)
from .raw_columns import RawColumn, read_array, read_objects
from .sparse import convert_to_csr, is_sparse

if TYPE_CHECKING:
    from numpy.typing import NDArray

# From the column names of a lazy table to the indices of the columns to collect.
ColumnSelector = Callable[[Sequence[Any]], Sequence[int]]


def _is_row_type(kind: type) -> bool:
    return issubclass(kind, Sequence | np.ndarray) and not issubclass(kind, str | bytes)


class Table(NamedTuple):
    """Columns that `read(index, column_description)` fetches; the description is for messages.

    `numbers` is the whole table, if it is an array or a ``csr_array`` of numbers. `is_1d` marks a
    single column that came without a second dimension. `sample_text(index, rows)` reads some
    rows of a column, and returns None if it is no plain text or cannot be sampled.
    """

    n_rows: int
    n_columns: int
    read: Callable[[int, str], RawColumn]
    names: Sequence[Any] | None = None
    numbers: NDArray[Any] | None = None
    is_1d: bool = False
    is_sparse: bool = False
    sample_text: Callable[[int, NDArray[np.int64]], RawColumn | None] = lambda j, rows: None


def open_table(data: Any, argument: str, select_columns: ColumnSelector | None = None) -> Table:
    """Open an array, a list of rows, a dataframe, a series or a mapping of columns.

    Of a lazy frame, only the columns that `select_columns` returns can be read.
    """
    if isinstance(data, np.ndarray):
        return _open_array(data, argument)
    if isinstance(data, list | tuple | range):
        return _open_lists(data, argument)
    if is_pandas(data, "DataFrame"):
        return _open_pandas(data)
    if is_pandas(data, "Series", "Index", "Categorical"):
        array = getattr(data, "array", data)
        return Table(
            len(data),
            1,
            lambda _, column_description: read_pandas(array, column_description),
            is_1d=True,
            sample_text=lambda _, rows: sample_pandas_text(array, rows),
        )
    if is_sparse(data):
        return _open_sparse(data, argument)
    if isinstance(data, Mapping):
        return _open_mapping(data, argument)
    return _open_other(data, argument, select_columns)


def _open_array(array: NDArray[Any], argument: str) -> Table:
    if array.dtype.names and array.ndim == 1:
        return _open_mapping({name: array[name] for name in array.dtype.names}, argument)
    if array.ndim not in (1, 2):
        raise ValueError(
            f"{argument} has {array.ndim} dimensions. Reshape your data to one row per sample."
        )
    if type(array) is not np.ndarray and not np.ma.is_masked(array):
        array = np.asarray(array)
    grid = array if array.ndim == 2 else array[:, None]
    return Table(
        len(grid),
        grid.shape[1],
        lambda j, column_description: read_array(grid[:, j], column_description),
        numbers=grid if type(grid) is np.ndarray and grid.dtype.kind in "fiub" else None,
        is_1d=array.ndim == 1,
        sample_text=lambda j, rows: (
            read_array(grid[rows, j], argument) if grid.dtype.kind in "OSTU" else None
        ),
    )


def _open_sparse(data: Any, argument: str) -> Table:
    if argument != "X":
        raise TypeError(
            f"{argument} is a sparse matrix, which only X may be. Pass {argument}.toarray()."
        )
    if data.ndim > 2:
        raise ValueError(f"X has {data.ndim} dimensions. Reshape your data to one row per sample.")
    matrix = convert_to_csr(data)
    get_columns = cache(matrix.tocsc)
    return Table(
        data.shape[0],
        matrix.shape[1],
        lambda j, description: read_array(get_columns()[:, [j]].toarray()[:, 0], description),
        numbers=matrix,
        is_1d=data.ndim == 1,
        is_sparse=True,
    )


def _open_lists(rows: Sequence[Any], argument: str) -> Table:
    if rows and all(isinstance(row, Mapping) or is_pandas(row, "Series") for row in rows):
        return _open_records(rows, argument)
    nested = len(rows) > 0 and _is_row_type(type(rows[0]))
    row_types = set(map(type, rows)) if nested else set()
    if nested:
        if not all(map(_is_row_type, row_types)):
            raise ValueError(f"{argument} mixes rows with single values. Make every row a list.")
        lengths = set(map(len, rows))
        if len(lengths) > 1:
            raise ValueError(
                f"The rows of {argument} differ in length, from {min(lengths)} to {max(lengths)}. "
                "Write None for a missing value."
            )
    first = rows[0] if nested else rows[:1]
    if np.ma.MaskedArray not in row_types and not any(isinstance(value, str) for value in first):
        try:
            array = np.array(rows)
        except ValueError:  # a value is itself a list, which reading its column will report
            array = np.array(None)
        # NumPy turns numbers beside text into text, and rounds integers beside floats.
        if array.dtype.kind in "iub" or (
            array.dtype.kind == "f" and not (np.abs(array) >= np.float64(2**53)).any()
        ):
            return _open_array(array, argument)
    if not nested:
        return Table(
            len(rows),
            1,
            lambda _, column_description: read_objects(list(rows), column_description),
            is_1d=True,
        )
    return Table(
        len(rows),
        len(first),
        lambda j, column_description: read_objects([row[j] for row in rows], column_description),
    )


def _open_records(rows: Sequence[Mapping[Any, Any]], argument: str) -> Table:
    # Iterating a pandas row would give its values, not its names.
    names = list(dict.fromkeys(name for row in rows for name in row.keys()))  # noqa: SIM118

    def read(j: int, column_description: str) -> RawColumn:
        if not all(names[j] in row for row in rows):
            raise ValueError(
                f"Some rows of {argument} are missing {names[j]!r}. Write None for a missing value."
            )
        return read_objects([row[names[j]] for row in rows], column_description)

    return Table(len(rows), len(names), read, names)


def _open_mapping(mapping: Mapping[Any, Any], argument: str) -> Table:
    columns = [open_table(raw, f"{argument}[{name!r}]") for name, raw in mapping.items()]
    for name, column in zip(mapping, columns, strict=True):
        if column.n_columns != 1 or column.n_rows != columns[0].n_rows:
            raise ValueError(
                f"{argument}[{name!r}] has shape {(column.n_rows, column.n_columns)}, but every "
                f"entry must be one column with the length of the first, {columns[0].n_rows}."
            )
    n_rows = columns[0].n_rows if columns else 0
    return Table(
        n_rows,
        len(columns),
        lambda j, s: columns[j].read(0, s),
        list(mapping),
        sample_text=lambda j, rows: columns[j].sample_text(0, rows),
    )


def _open_pandas(frame: Any) -> Table:
    get_array = partial(get_pandas_array, frame)
    names = frame.columns.tolist()
    numbers = None
    if names and isinstance(dtype := get_array(0).dtype, np.dtype) and dtype.kind in "fiu":
        # frame.dtypes has a fixed cost that is amortized only on a wide frame.
        is_wide = len(names) > 100
        dtypes = (
            frame.dtypes.tolist() if is_wide else (get_array(j).dtype for j in range(1, len(names)))
        )
        if all(isinstance(other, np.dtype) and other == dtype for other in dtypes):
            numbers = frame.to_numpy()
    return Table(
        len(frame),
        len(names),
        lambda j, s: read_pandas(get_array(j), s),
        names,
        numbers,
        sample_text=lambda j, rows: sample_pandas_text(get_array(j), rows),
    )


def _open_other(data: Any, argument: str, select_columns: ColumnSelector | None) -> Table:
    wrapped = to_narwhals(data)
    nw = sys.modules["narwhals"]
    if isinstance(wrapped, nw.DataFrame | nw.Series) and wrapped.implementation.is_pandas_like():
        return open_table(wrapped.to_pandas(), argument)
    if isinstance(wrapped, nw.Series):
        return Table(
            len(wrapped),
            1,
            lambda _, column_description: read_series(wrapped, column_description),
            is_1d=True,
        )
    if isinstance(wrapped, nw.LazyFrame):
        return _open_lazy_frame(wrapped, argument, select_columns)
    if isinstance(wrapped, nw.DataFrame):
        return _open_narwhals(wrapped)
    if hasattr(data, "__arrow_c_stream__"):
        return _open_stream(data, argument)
    array = np.asarray(data)
    if array.ndim == 0:
        raise TypeError(
            f"{argument} must be an array, a list or a dataframe, not {type(data).__name__} "
            f"{data!r:.80}. For a single row, use predict_one."
        )
    return _open_array(array, argument)


def _open_lazy_frame(frame: Any, argument: str, select_columns: ColumnSelector | None) -> Table:
    """Collect a polars lazy frame, a DuckDB relation, or any other that narwhals supports."""
    if not (names := _drop_index_names(frame.columns)):
        raise ValueError(f"{argument} has no columns.")
    # At least one column is collected, for the row count.
    indices = sorted(select_columns(names) if select_columns else range(len(names))) or [0]
    if len(indices) == len(names):
        return open_table(frame.collect().to_native(), argument)
    selection = frame.select(sys.modules["narwhals"].nth(indices))
    table = open_table(selection.collect().to_native(), argument)
    selected_indices = {j: index for index, j in enumerate(indices)}
    return Table(table.n_rows, len(names), lambda j, s: table.read(selected_indices[j], s), names)


def _open_stream(stream: Any, argument: str) -> Table:
    """Open any object with the Arrow stream interface, which may be readable only once."""
    try:
        import pyarrow
    except ImportError:
        raise ImportError(f"{argument} is an Arrow stream, which needs pyarrow.") from None
    chunks = pyarrow.chunked_array(stream)
    if not pyarrow.types.is_struct(chunks.type):
        return open_table(chunks, argument)
    table = pyarrow.Table.from_arrays(chunks.flatten(), schema=pyarrow.schema(chunks.type.fields))
    return open_table(table, argument)


def _drop_index_names(names: Sequence[Any]) -> Sequence[Any]:
    # pyarrow stores the index of a pandas frame as last columns with these names.
    while names and str(names[-1]).startswith("__index_level_"):
        names = names[:-1]
    return names


def _open_narwhals(frame: Any) -> Table:
    names = _drop_index_names(frame.columns)
    # polars 1 aborts the process when asked for the Arrow stream of a column of Python objects.
    streamable = not frame.implementation.is_polars() or (
        sys.modules["polars"].Object not in map(type, frame.to_native().dtypes)
    )
    # A narwhals series takes 20 us to make, so the most common types are read without one.
    columns = ArrowColumns(frame) if streamable else None

    def read(j: int, column_description: str) -> RawColumn:
        raw = read_arrow(columns, j) if columns else None
        if raw is None and frame.implementation.is_pyarrow():
            raw = read_unregistered_extension(frame.to_native(), j, column_description)
        return raw or read_series(frame.get_column(names[j]), column_description)

    def sample_text(j: int, rows: NDArray[np.int64]) -> RawColumn | None:
        return factorize_text(columns, j, rows) if columns and columns.is_text(j) else None

    return Table(len(frame), len(names), read, names, sample_text=sample_text)
