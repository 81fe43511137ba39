"""Encode numbers as floats, rejecting infinity and distinct values that float64 would merge."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .encoding import has_magnitude_at_least
from .raw_columns import NumericColumn
from .scalars import format_label, is_number, parse_number, to_float
from .sparse import EncodedMatrix, SparseMatrix, create_sparse_matrix
from .text import is_marker

if TYPE_CHECKING:
    from numpy.typing import NDArray

EXACT_INTEGER_LIMIT = 2.0**53


def describe_column(name: str) -> str:
    return f"Column {name!r}"


def create_infinity_error(name: str) -> ValueError:
    return ValueError(
        f"{describe_column(name)} contains infinity, or a value too large for float64. Replace it "
        "with a finite number, or with NaN if it is missing."
    )


def create_matrix_infinity_error(matrix: EncodedMatrix, names: Sequence[str]) -> ValueError:
    if isinstance(matrix, SparseMatrix):
        return create_infinity_error(names[int(matrix.indices[np.isinf(matrix.data)].min())])
    return create_infinity_error(names[int(np.isinf(matrix).any(axis=0).argmax())])


def check_distinct(name: str, exact: Sequence[Any] | NDArray[Any]) -> None:
    """Reject sorted, distinct numbers if two of them are the same float64."""
    rounded = np.asarray(exact, dtype=np.float64)
    merged = np.flatnonzero(rounded[1:] == rounded[:-1])
    if merged.size:
        first = int(merged[0])
        raise ValueError(
            f"{describe_column(name)} contains {exact[first]} and {exact[first + 1]}, which "
            "float64 cannot distinguish. Subtract an offset from the column, convert it to float "
            "yourself, or list it in categorical_features if it contains codes."
        )


def _may_round(array: NDArray[Any], rounded: NDArray[Any]) -> bool:
    if array.dtype.kind == "f":
        return array.itemsize > 8
    return array.itemsize == 8 and has_magnitude_at_least(rounded, EXACT_INTEGER_LIMIT)


def _to_float64(array: NDArray[Any]) -> NDArray[Any]:
    if array.itemsize <= 8:
        return array
    with np.errstate(over="ignore"):  # a long double out of range is reported as infinity
        return array.astype(np.float64)


def encode_matrix(
    array: NDArray[Any], names: Sequence[str], *, is_training: bool, check_infinity: bool = True
) -> NDArray[Any]:
    """A 2-D array of numbers as floats: the array itself if the kernels can read it."""
    dtype = array.dtype
    if dtype.char in "df" and dtype.isnative and array.flags.aligned:
        matrix = array
    else:
        small = dtype.itemsize <= 2 or dtype.char == "f"
        matrix = _to_float64(array).astype(np.float32 if small else np.float64)
    if check_infinity and dtype.kind == "f" and has_magnitude_at_least(matrix, math.inf):
        raise create_matrix_infinity_error(matrix, names)
    if is_training and matrix is not array and _may_round(array, matrix):
        for name, column in zip(names, array.T, strict=True):
            check_distinct(name, np.unique(column))
    return matrix


def encode_sparse_matrix(csr: Any, names: Sequence[str], *, is_training: bool) -> SparseMatrix:
    """Encode a ``csr_array`` in canonical format, without modifying it."""
    values = _to_float64(csr.data).astype(np.float64, copy=False)
    matrix = create_sparse_matrix(values, csr.indices, csr.indptr, csr.shape)
    if np.isinf(values).any():
        raise create_matrix_infinity_error(matrix, names)
    if is_training and len(values) and values is not csr.data and _may_round(csr.data, values):
        order = np.lexsort((csr.data, csr.indices))
        exact, rounded, columns = csr.data[order], values[order], csr.indices[order]
        is_merged = (rounded[1:] == rounded[:-1]) & (exact[1:] != exact[:-1])
        for i in np.flatnonzero(is_merged & (columns[1:] == columns[:-1])):
            check_distinct(names[columns[i]], exact[i : i + 2])
    if values.all():
        return matrix
    kept = np.flatnonzero(values)
    indptr = np.searchsorted(kept, csr.indptr)
    return create_sparse_matrix(values[kept], csr.indices[kept], indptr, csr.shape)


def write_numbers(
    name: str, raw: NumericColumn, out: NDArray[np.float64], *, is_training: bool
) -> None:
    array = raw.array
    out[:] = _to_float64(array)
    if raw.missing is not None:
        np.putmask(out, raw.missing, np.nan)
    if array.dtype.kind == "f" and has_magnitude_at_least(out, math.inf):
        raise create_infinity_error(name)
    if is_training and _may_round(array, out):
        check_distinct(name, np.unique(array[~np.isnan(out)]))


def encode_number(
    name: str, value: Any, *, booleans: bool, from_text: bool = False
) -> float | None:
    """Encode a number, a marker or plain number text. Other text gives None if `from_text`."""
    number = value if is_number(value) else None
    if isinstance(value, str | bytes):
        text = format_label(value)
        number = math.nan if is_marker(text) else parse_number(text, booleans=booleans)
        if number is None and from_text:
            return None
    if number is None:
        raise ValueError(
            f"{describe_column(name)} contained {'booleans' if booleans else 'numbers'} at fit, "
            f"but now contains {value!r:.80}. Convert the column, with NaN or None for missing "
            "values."
        )
    if math.isinf(encoded := to_float(number)):
        raise create_infinity_error(name)
    return encoded
