"""Encode a table as a matrix of floats, with an inferred schema or a given one."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from treecore._common.warnings import FitWarnings, warn

from .columns import (
    UnseenValues,
    create_empty_column,
    encode_column,
    infer_column,
    is_empty,
    warn_unseen_values,
)
from .frames import get_pandas_array, is_pandas
from .ignored import ignore_column, is_saved_index
from .names import (
    describe_wrong_delimiter,
    find_declared_columns,
    find_integer_labels,
    get_matching_fields,
    get_text_names,
    locate_columns,
    warn_unmatched_names,
)
from .numeric import describe_column, encode_matrix, encode_sparse_matrix
from .remedies import FormattedTextError, combine_errors
from .schema import Column, Schema, array_schema, check_unique_names
from .sources import ColumnSelector, Table, open_table
from .sparse import EncodedMatrix
from .text_inference import is_identifier_sample
from .warm_start import extend_column, match_previous_columns

if TYPE_CHECKING:
    from numpy.typing import NDArray

MAX_ROWS = 2**31 - 1
MAX_COLUMNS = 2**24


def _open_features(X: Any, select_columns: ColumnSelector | None = None) -> Table:
    table = open_table(X, "X", select_columns)
    if table.is_1d:
        raise ValueError(
            f"X must have rows and columns, but is one-dimensional with {table.n_rows} values. "
            "Reshape your data: X.reshape(-1, 1) or frame[['name']] for one column, "
            "X.reshape(1, -1) or predict_one for one row."
        )
    if table.n_rows > MAX_ROWS or table.n_columns > MAX_COLUMNS:
        raise ValueError(
            f"X has {table.n_rows:,} rows and {table.n_columns:,} columns; the limits are "
            f"{MAX_ROWS:,} and {MAX_COLUMNS:,}. Use a subset of it."
        )
    return table


def infer_and_encode_table(
    X: Any, categorical_features: Any = "auto", previous: Schema | None = None
) -> tuple[Schema, EncodedMatrix]:
    """The schema of a training table, and its matrix.

    `previous` is the schema of a warm start. Its trees stay valid under the result.
    """
    table = _open_features(X)
    shape = table.n_rows, table.n_columns
    if 0 in shape:
        axis, unit = ("columns", "feature") if shape[0] else ("rows", "sample")
        # A file read with the wrong separator has one column, which the caller used as y.
        hint = " If X is from a CSV file, check the separator that it was read with."
        raise ValueError(
            f"X has no {axis}: found 0 {unit}(s) (shape={shape}) while a minimum of 1 is "
            f"required.{hint if shape[0] else ''}"
        )
    own_names = get_text_names(table.names)
    if own_names:
        check_unique_names(own_names)
    names = own_names or array_schema(table.n_columns).names
    integer_labels = find_integer_labels(table.names or ()) if own_names else frozenset()
    declared_indices = find_declared_columns(categorical_features, names, integer_labels)
    if table.is_sparse:
        schema = _infer_sparse_schema(table, declared_indices, previous)
        return schema, encode_sparse_matrix(table.numbers, schema.names, is_training=True)
    if previous is not None:
        extended, matrix = _extend_columns(table, previous, declared_indices, X)
        return Schema(tuple(extended), previous.named, integer_labels=integer_labels), matrix
    if table.numbers is not None and not declared_indices:
        matrix = encode_matrix(table.numbers, names, is_training=True)
        if not own_names:
            return array_schema(table.n_columns), matrix
        columns = list(_create_number_columns(tuple(names)))
        for j in np.isnan(matrix[0]).nonzero()[0].tolist():
            if is_empty(matrix[:, j]):
                columns[j] = create_empty_column(names[j])
    else:
        columns, matrix = _infer_columns(table, dict(enumerate(names)), declared_indices, {}, X)
    for j in range(len(columns)):
        if columns[j].kind == "number" and is_saved_index(names, j, matrix):
            matrix = matrix if table.numbers is None else matrix.copy(order="F")
            columns[j] = ignore_column(columns[j], matrix[:, j])
    warn_unusable_table(columns)
    return Schema(tuple(columns), bool(own_names), integer_labels=integer_labels), matrix


def _infer_sparse_schema(
    table: Table, declared_indices: set[int], previous: Schema | None
) -> Schema:
    if declared_indices:
        raise ValueError(
            "X is sparse, so its columns are numbers and categorical_features cannot list any. "
            "Pass X.toarray(), or one-hot encode those columns."
        )
    if previous is None:
        return array_schema(table.n_columns)
    match_previous_columns(previous, table)
    if not previous.is_all_numeric or previous.ignored_indices:
        raise ValueError(
            "X is sparse, but warm_start keeps trees that were fitted on a table with columns "
            "other than numbers. Pass X.toarray(), or set warm_start=False."
        )
    if not previous.named:
        return array_schema(table.n_columns)
    return Schema(_create_number_columns(previous.names), named=True)


@lru_cache(maxsize=8)
def _create_number_columns(names: tuple[str, ...]) -> tuple[Column, ...]:
    """Cached, since cross-validation and parameter searches fit the same columns many times."""
    return tuple(Column(name, "number") for name in names)


def warn_unusable_table(columns: Sequence[Column]) -> None:
    first = columns[0]
    if first.is_ignored and all(column.is_ignored for column in columns):
        warn(
            "Every column of X is an ID, free text or a saved row index, so the model is a "
            "constant."
            + (
                describe_wrong_delimiter([column.name for column in columns])
                or " List a column in categorical_features to use it."
            )
        )
    elif len(columns) == 1 and first.kind == "text":
        hint = describe_wrong_delimiter([first.name])
        if hint and describe_wrong_delimiter(first.categories):
            warn(f"X has a single column, of text.{hint}")


def _infer_columns(
    table: Table,
    names: dict[int, str],
    declared_indices: set[int],
    fixed: dict[int, Column],
    X: Any,
) -> tuple[list[Column], NDArray[np.float64]]:
    """Describe and encode the columns in `names`, by index in `table`; raise one error for all.

    The columns in `fixed` keep their encoding. A negative index stands for an absent column.
    """
    matrix = np.empty((table.n_rows, len(names)), order="F")
    columns, errors, notices = [], [], FitWarnings()
    for (j, name), out in zip(names.items(), matrix.T, strict=True):
        try:
            if j in fixed and fixed[j].is_ignored:
                column = ignore_column(fixed[j], out)
            elif j in fixed:
                raw = table.read(j, describe_column(name))
                column = extend_column(fixed[j], raw, j in declared_indices, out, notices)
            elif j not in declared_indices and is_identifier_sample(table, j):
                column = ignore_column(Column(name, "text", source_type="text"), out)
            else:
                raw = table.read(j, describe_column(name))
                column = infer_column(name, raw, j in declared_indices, out, notices)
                if column.kind == "number" and not column.source_type and has_object_dtype(X, j):
                    # A fold of a column such as [1, 2, "3+"] may contain only its numbers.
                    column = replace(column, from_text=True)
            columns.append(column)
        except (TypeError, ValueError) as error:
            if isinstance(error, FormattedTextError):
                error.column_label = j if table.names is None else table.names[j]
            errors.append(error)
    if errors:
        hint = describe_wrong_delimiter(list(names.values())) if len(names) == 1 else ""
        raise combine_errors(errors, X, hint)
    notices.issue_warnings()
    return columns, matrix


def has_object_dtype(X: Any, j: int) -> bool:
    """Whether column `j` of a pandas frame has the dtype in which numbers and words can mix."""
    return is_pandas(X, "DataFrame") and get_pandas_array(X, j).dtype == object


def _extend_columns(
    table: Table, previous: Schema, declared_indices: set[int], X: Any
) -> tuple[Sequence[Column], NDArray[Any]]:
    indices = match_previous_columns(previous, table)
    is_array = table.names is None and not declared_indices
    if is_array and table.numbers is not None and previous == array_schema(table.n_columns):
        return previous.columns, encode_matrix(table.numbers, previous.names, is_training=True)
    # No tree depends on the encoding of an unused column, so that is inferred again.
    fixed = {
        j: column
        for index, (j, column) in enumerate(zip(indices, previous.columns, strict=True))
        if column.is_ignored
        or not (index in previous.unused_indices or column.source_type == "empty")
    }
    return _infer_columns(
        table, dict(zip(indices, previous.names, strict=True)), declared_indices, fixed, X
    )


def encode_table(
    schema: Schema, X: Any, estimator_name: str, check_infinity: bool = True
) -> EncodedMatrix:
    """The matrix of a new table, with the columns of `schema` in their order.

    If `check_infinity` is false, the result may contain infinity, which the caller must detect.
    """
    table, indices = locate_table(schema, X, estimator_name, schema.skipped_indices)
    return encode_located_table(schema, table, indices, check_infinity)


def locate_table(
    schema: Schema, X: Any, estimator_name: str, skipped_indices: frozenset[int]
) -> tuple[Table, Sequence[int | None] | None]:
    """Open a new table, and find the columns of `schema` in it as `locate_columns` does."""
    n_columns = len(schema.columns)

    def select_columns(names: Sequence[Any]) -> list[int]:
        indices = enumerate(locate_columns(schema, names) or range(min(n_columns, len(names))))
        return [j for index, j in indices if j is not None and index not in skipped_indices]

    table = _open_features(X, select_columns)
    names = table.names
    if names is None and isinstance(X, list | tuple):
        names = get_matching_fields(schema, X[0]) or None
    indices = locate_columns(schema, names)
    if indices is None:
        if table.n_columns != n_columns:
            raise ValueError(
                f"X has {table.n_columns} features, but {estimator_name} is expecting {n_columns} "
                "features as input."
            )
        warn_unmatched_names(schema, names, estimator_name)
    return table, indices


def encode_located_table(
    schema: Schema, table: Table, indices: Sequence[int | None] | None, check_infinity: bool = True
) -> EncodedMatrix:
    """The matrix of the result of `locate_table`."""
    n_columns = len(schema.columns)
    if table.is_sparse:
        if schema.is_all_numeric:
            return encode_sparse_matrix(table.numbers, schema.names, is_training=False)
    elif table.numbers is not None and schema.is_all_numeric and not schema.ignored_indices:
        is_in_order = indices is None or list(indices) == list(range(table.n_columns))
        numbers = table.numbers if is_in_order else table.numbers[:, np.array(indices)]
        return encode_matrix(
            numbers, schema.names, is_training=False, check_infinity=check_infinity
        )
    matrix = np.empty((table.n_rows, n_columns), order="F")
    unseen: UnseenValues = {}
    for index, (j, out) in enumerate(zip(indices or range(n_columns), matrix.T, strict=True)):
        if j is None or index in schema.skipped_indices:
            out[:] = np.nan
        else:
            column = schema.columns[index]
            encode_column(column, table.read(j, describe_column(column.name)), out, unseen)
    if unseen:
        warn_unseen_values(schema, unseen)
    return matrix
