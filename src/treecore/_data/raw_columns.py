"""The two library-independent representations of a column: numeric and dictionary-encoded."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .encoding import factorize_objects
from .scalars import create_unsupported_error, is_missing

if TYPE_CHECKING:
    from numpy.typing import NDArray

_FLOAT_TYPES = {float, np.float64, type(None)}


class NumericColumn(NamedTuple):
    """Numbers, booleans or times. NaN and NaT are missing, as are the rows marked `missing`.

    `source_type` is "zoned" for UTC instants and "clock" for times of day, which have no dtype.
    `original` is the library's own array, if `array` loses the type of its elements.
    """

    array: NDArray[Any]
    missing: NDArray[np.bool_] | None = None
    source_type: str = ""
    original: Any = None


class DictionaryColumn(NamedTuple):
    """Each row's index among the `distinct` Python objects, or -1 if it is missing.

    `declared` is "category" or "ordered" for a categorical dtype, whose objects may go unused.
    It is "conflicting" for ordered chunks that have no common order.
    """

    codes: NDArray[np.int32]
    distinct: list[Any]
    declared: str = ""

    def count_rows(self) -> NDArray[np.intp]:
        """Return the row count of each distinct object."""
        return np.bincount(self.codes + 1, minlength=len(self.distinct) + 1)[1:]

    def keep_values(self, mask: Any) -> DictionaryColumn:
        """Return the column with the objects that are false in `mask` set to missing."""
        if all(mask):
            return self
        new_codes = np.append(np.where(mask, np.cumsum(mask) - 1, -1), -1).astype(np.int32)
        distinct = [value for value, flag in zip(self.distinct, mask, strict=True) if flag]
        return DictionaryColumn(new_codes[self.codes], distinct, self.declared)

    def drop_unused(self) -> DictionaryColumn:
        """Return the column without the declared categories that no row contains."""
        return self.keep_values((self.count_rows() > 0).tolist()) if self.declared else self

    def relabel(self, labels: list[Any]) -> DictionaryColumn:
        """Replace each distinct object by its entry in `labels`, merging equal ones."""
        if len(set(labels)) == len(labels):
            return DictionaryColumn(self.codes, labels, self.declared)
        codes_by_value = {label: code for code, label in enumerate(dict.fromkeys(labels))}
        new_codes = np.array([*map(codes_by_value.__getitem__, labels), -1], dtype=np.int32)
        return DictionaryColumn(new_codes.take(self.codes), list(codes_by_value), self.declared)

    def is_text(self) -> bool:
        return set(map(type, self.distinct)) == {str}


RawColumn = NumericColumn | DictionaryColumn


def read_array(array: NDArray[Any], column_description: str) -> RawColumn:
    """Read a 1-D NumPy array of any dtype, masked or not."""
    missing = None
    if type(array) is not np.ndarray:
        if np.ma.is_masked(array):
            missing = np.ma.getmaskarray(array)
        array = np.asarray(array)
    if array.dtype.kind in "fiubMm":
        return NumericColumn(array, missing)
    objects = array.astype(object, copy=missing is not None)
    if missing is not None:
        objects[missing] = None
    return _read_object_array(objects, column_description)


def read_objects(values: list[Any], column_description: str) -> RawColumn:
    """Read a list of Python objects."""
    return _read_object_array(
        np.fromiter(values, dtype=object, count=len(values)), column_description
    )


def _read_object_array(values: NDArray[Any], column_description: str) -> RawColumn:
    if len(values) and type(values[0]) is not str:
        types = set(map(type, values.tolist()))
        if types <= _FLOAT_TYPES:
            return NumericColumn(values.astype(np.float64))
        if types == {int} and (integers := np.array(values.tolist())).dtype.kind == "i":
            return NumericColumn(integers)
    codes = np.empty(len(values), dtype=np.int32)
    try:
        coded = DictionaryColumn(codes, factorize_objects(values, codes))
    except TypeError:
        unhashable = [value for value in values if not isinstance(value, Hashable)]
        if not unhashable:
            raise
        if invalid_values := [value for value in unhashable if value is not np.ma.masked]:
            raise create_unsupported_error(column_description, invalid_values[0]) from None
        return read_objects(
            [None if value is np.ma.masked else value for value in values], column_description
        )
    return (
        coded if coded.is_text() else coded.keep_values([not is_missing(c) for c in coded.distinct])
    )


def get_missing_mask(raw: RawColumn) -> NDArray[np.bool_]:
    if isinstance(raw, DictionaryColumn):
        return raw.codes < 0
    missing = np.isnan(raw.array)
    return missing if raw.missing is None else missing | raw.missing


def factorize(array: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.int32]]:
    """The sorted distinct values of an array without NaN, and each value's index among them."""
    if array.size and array.dtype.kind in "fiub":
        low, high = float(array.min()), float(array.max())
        if high - low < 256 + array.size and abs(low) < 2**52:
            # Counting small integers is several times as fast as sorting them.
            integers = array.astype(np.int64)
            if array.dtype.kind != "f" or (integers == array).all():
                integers -= int(low)
                present = np.bincount(integers).nonzero()[0]
                ranks = np.empty(present[-1] + 1, dtype=np.int32)
                ranks[present] = np.arange(len(present), dtype=ranks.dtype)
                return (present + int(low)).astype(array.dtype.type), ranks.take(integers)
    distinct, codes = np.unique(array, return_inverse=True)
    return distinct, codes.astype(np.int32)


def to_objects(array: NDArray[Any]) -> list[Any]:
    """An array's values, as NumPy scalars where Python's own types would change them."""
    exact = array.dtype.kind in "iub" or array.dtype == np.float64
    return array.tolist() if exact else list(array)


def to_dictionary_column(raw: RawColumn) -> DictionaryColumn:
    if isinstance(raw, DictionaryColumn):
        return raw
    present = ~get_missing_mask(raw)
    codes = np.full(len(present), -1, dtype=np.int32)
    distinct, codes[present] = factorize(raw.array[present])
    return DictionaryColumn(codes, to_objects(distinct))
