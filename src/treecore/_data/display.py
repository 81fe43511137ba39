"""A new table both as a model reads it and as a person should see it."""

from typing import TYPE_CHECKING, Any

import numpy as np

from .numeric import describe_column
from .raw_columns import (
    DictionaryColumn,
    NumericColumn,
    RawColumn,
    get_missing_mask,
    to_dictionary_column,
)
from .scalars import format_label
from .schema import Column, Schema
from .sparse import EncodedMatrix, densify_matrix
from .tables import encode_located_table, locate_table
from .times import format_time_label

if TYPE_CHECKING:
    from numpy.typing import NDArray

MISSING_LABEL = "missing"


class DisplayTable:
    """The encoded `matrix` of `X`, and the values of all its columns, also of the unused ones."""

    def __init__(self, schema: Schema, X: Any, estimator_name: str) -> None:
        self._schema = schema
        self._table, self._indices = locate_table(schema, X, estimator_name, frozenset())
        self.matrix: EncodedMatrix = encode_located_table(schema, self._table, self._indices)

    def _read_column(self, index: int) -> RawColumn:
        j = index if self._indices is None else self._indices[index]
        if j is None:
            return DictionaryColumn(np.full(self._table.n_rows, -1, np.int32), [])
        return self._table.read(j, describe_column(self._schema.names[index]))

    def read_values(self, index: int, rows: NDArray[np.intp]) -> NDArray[np.object_]:
        """Return a column's values in `rows` as they were given, with None for a missing one."""
        raw = self._read_column(index)
        if isinstance(raw, NumericColumn):
            missing = None if raw.missing is None else raw.missing[rows]
            raw, rows = NumericColumn(raw.array[rows], missing), np.arange(len(rows))
        raw = to_dictionary_column(raw)
        return _create_objects([*raw.distinct, None])[raw.codes[rows]]

    def create_plot_data(self) -> tuple[NDArray[np.float64], NDArray[np.object_] | None]:
        """Return a coordinate for each value, and what to print for it if that is not the same."""
        data = np.array(densify_matrix(self.matrix), np.float64)
        labels = {}
        for index, column in enumerate(self._schema.columns):
            is_read = index not in self._schema.skipped_indices and column.source_type != "empty"
            if is_read and column.kind == "number":
                continue
            raw = self._read_column(index)
            if not is_read and isinstance(raw, NumericColumn) and raw.array.dtype.kind in "fiu":
                data[:, index] = np.where(get_missing_mask(raw), np.nan, raw.array)
            else:
                labels[index] = _label_column(column, raw, data[:, index])
        if not labels:
            return data, None
        display = data.astype(object)
        for index, column_labels in labels.items():
            display[:, index] = column_labels
        return data, display


def _create_objects(values: list[Any]) -> NDArray[np.object_]:
    return np.fromiter(values, object, len(values))


def _label_column(column: Column, raw: RawColumn, codes: NDArray[Any]) -> NDArray[np.object_]:
    """Return each row's label. Give each label that has no entry in `codes` one, after the rest."""
    is_unknown = np.isnan(codes)
    labels = np.empty(len(codes), object)
    known, inverse = np.unique(codes[~is_unknown], return_inverse=True)
    labels[~is_unknown] = _create_objects(list(map(column.describe, known)))[inverse]
    if is_unknown.any():
        raw = to_dictionary_column(raw)
        present, inverse = np.unique(raw.codes[is_unknown], return_inverse=True)
        texts = [_format_value(raw.distinct[c]) if c >= 0 else MISSING_LABEL for c in present]
        labels[is_unknown] = _create_objects(texts)[inverse]
        if column.kind not in ("datetime", "duration") or not len(known):
            codes[is_unknown] = known.max(initial=-1) + 1 + inverse
    return labels


def _format_value(value: Any) -> str:
    return format_time_label(value) or format_label(value)
