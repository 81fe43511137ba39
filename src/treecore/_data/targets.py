"""Check and encode targets and sample weights."""

from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np

from treecore._common.warnings import format_values, warn_of_near_duplicates

from .categories import write_dictionary_column
from .matching import get_label, match_category, normalize_label
from .raw_columns import (
    DictionaryColumn,
    NumericColumn,
    RawColumn,
    factorize,
    get_missing_mask,
    to_dictionary_column,
)
from .scalars import format_label, is_number, parse_number, to_float
from .schema import Column
from .sources import Table, open_table
from .text import find_near_duplicates, is_blank, is_marker

if TYPE_CHECKING:
    from numpy.typing import NDArray


def _open_row_argument(data: Any, argument: str, n_rows: int) -> Table:
    if data is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if isinstance(data, str):
        raise TypeError(
            f"{argument} must contain one value per row, not the text {data!r:.80}. Pass the "
            "column itself."
        )
    table = open_table(data, argument)
    if table.n_rows != n_rows:
        raise ValueError(
            f"X has {n_rows} rows but {argument} has {table.n_rows}; their lengths must be equal."
        )
    if not n_rows or not table.n_columns:
        raise ValueError(f"{argument} has no {'columns' if n_rows else 'rows'}.")
    return table


def _reject_rows(argument: str, problem: str, flags: NDArray[np.bool_], remedy: str) -> None:
    if flags.any():
        rows = np.flatnonzero(flags.reshape(len(flags), -1).any(axis=1))
        raise ValueError(
            f"{argument} contains {problem} in {len(rows)} of {len(flags)} rows, first at index "
            f"{rows[0]}. {remedy}"
        )


def _reject_missing(argument: str, flags: NDArray[np.bool_]) -> None:
    _reject_rows(argument, "missing values (NaN, None or blank)", flags, "Drop or fill those rows.")


def _reject_infinite(argument: str, values: NDArray[Any]) -> None:
    _reject_rows(argument, "infinity", np.isinf(values), "Drop those rows or replace the values.")


def _read_finite_numbers(table: Table, argument: str) -> NDArray[np.float64]:
    if table.numbers is not None:
        numbers = np.ascontiguousarray(table.numbers, dtype=np.float64)
        numbers = numbers if numbers.flags.aligned else numbers.copy()
    else:
        numbers = np.empty((table.n_columns, table.n_rows))
        for j, out in enumerate(numbers):
            _write_numbers(table.read(j, argument), argument, out)
        numbers = np.ascontiguousarray(numbers.T)
    if not np.isfinite(numbers).all():
        _reject_missing(argument, np.isnan(numbers))
        _reject_infinite(argument, numbers)
    return numbers


def _parse_target(value: Any) -> Any:
    """Return the number that a value is or spells, NaN for a marker, and else None."""
    if isinstance(value, str):
        return np.nan if is_marker(value) else parse_number(value)
    return value if is_number(value) else None


def _write_numbers(raw: RawColumn, argument: str, out: NDArray[np.float64]) -> None:
    if isinstance(raw, NumericColumn) and raw.array.dtype.kind not in "Mm":
        out[:] = raw.array
        if raw.missing is not None:
            out[raw.missing] = np.nan
        return
    raw = to_dictionary_column(raw).drop_unused()
    numbers = list(map(_parse_target, raw.distinct))
    if others := [value for value, n in zip(raw.distinct, numbers, strict=True) if n is None]:
        raise ValueError(
            f"{argument} must contain real numbers, but contains {format_values(others, 3)}. "
            f"Convert it to numbers{', or use a classifier for labels' if argument == 'y' else ''}."
        )
    write_dictionary_column(raw, map(to_float, numbers), out)


def encode_numbers(y: Any, n_rows: int, argument: str = "y") -> NDArray[np.float64]:
    """Regression targets as a finite C-ordered array of shape (n_rows, n_outputs)."""
    return _read_finite_numbers(_open_row_argument(y, argument, n_rows), argument)


def encode_groups(groups: Any, n_rows: int) -> NDArray[np.intp]:
    """Number the distinct values of `groups`, from 0, in order of their first row."""
    table = _open_row_argument(groups, "groups", n_rows)
    if table.n_columns != 1:
        raise ValueError(f"groups has {table.n_columns} columns; expected one.")
    codes = to_dictionary_column(table.read(0, "groups")).codes
    _reject_missing("groups", codes < 0)
    _, first_rows, indices = np.unique(codes, return_index=True, return_inverse=True)
    return first_rows.argsort().argsort()[indices]


def check_weights(sample_weight: Any, n_rows: int) -> NDArray[np.float64] | None:
    """Weights as a contiguous array: finite, none negative, not all zero."""
    if sample_weight is None:
        return None
    if not isinstance(sample_weight, np.ndarray) and is_number(sample_weight):
        sample_weight = np.full(n_rows, to_float(sample_weight))
    table = _open_row_argument(sample_weight, "sample_weight", n_rows)
    if table.n_columns != 1:
        raise ValueError(f"sample_weight must be one column, not {table.n_columns}.")
    weights = _read_finite_numbers(table, "sample_weight").reshape(n_rows)
    if (min_weight := weights.min()) < 0:
        _reject_rows("sample_weight", "negative values", weights < 0, "Use 0 to exclude a row.")
    if min_weight == 0 and not weights.any():
        raise ValueError("Every sample_weight is zero. At least one must be positive.")
    return weights


def _read_labels(table: Table, j: int, as_objects: bool = True) -> RawColumn:
    """Read the labels of output `j`, none of which may be missing.

    With `as_objects`, periods, timezone-aware timestamps and times of day keep their own types.
    """
    raw = table.read(j, "y")
    if isinstance(raw, DictionaryColumn):
        raw = raw.drop_unused()
        raw = raw.keep_values([not is_blank(value) for value in raw.distinct])
    elif raw.missing is None and raw.array.dtype.kind in "iub":
        return raw
    _reject_missing("y", get_missing_mask(raw))
    if as_objects and isinstance(raw, NumericColumn) and raw.original is not None:
        _, rows, codes = np.unique(raw.array, return_index=True, return_inverse=True)
        return DictionaryColumn(
            codes.astype(np.int32), [raw.original[row] for row in rows.tolist()]
        )
    return raw


def _sort_classes(raw: DictionaryColumn) -> tuple[NDArray[Any], NDArray[np.int32]]:
    distinct = raw.distinct
    if all(map(is_number, distinct)):
        labels = np.array(distinct)
        if labels.tolist() != distinct:  # integers that NumPy rounded to floats
            labels = np.array(distinct, dtype=object)
    else:
        labels = np.fromiter(distinct, dtype=object, count=len(distinct))
    try:
        classes, ranks = np.unique(labels, return_inverse=True)
    except TypeError:
        examples = list({type(value): value for value in distinct}.values())
        raise ValueError(
            f"Unknown label type: y contains labels that cannot be sorted, such as "
            f"{format_values(examples)}. Make them all text or all numbers."
        ) from None
    return classes, ranks.astype(np.int32).take(raw.codes)


def _reject_continuous(classes: NDArray[Any], codes: NDArray[np.int32]) -> None:
    if np.isinf(classes).any():
        _reject_infinite("y", classes[codes])
    fractions = classes[classes != np.floor(classes)]
    if fractions.size:
        raise ValueError(
            f"Unknown label type: continuous. y contains {fractions[0]}, but classes are text, "
            "booleans or whole numbers. Use a regressor, or convert the labels to text."
        )


def _merge_spellings(raw: DictionaryColumn) -> DictionaryColumn:
    """Merge class labels that are equal once normalized, and warn of near-duplicates.

    A class with one spelling keeps it, so that predictions compare equal to `y`.
    """
    if raw.declared or not raw.is_text():
        return raw
    normalized = list(map(normalize_label, raw.distinct))
    counts = Counter(normalized)
    if near_duplicates := find_near_duplicates(list(counts)):
        warn_of_near_duplicates(f"{format_values(near_duplicates, 10)} in y")
    pairs = zip(raw.distinct, normalized, strict=True)
    return raw.relabel([label if counts[key] == 1 else key for label, key in pairs])


def infer_and_encode_labels(
    y: Any, n_rows: int
) -> tuple[tuple[NDArray[Any], ...], NDArray[np.int32]]:
    """Each output's sorted classes, and each row's index among them: (n_rows, n_outputs)."""
    table = _open_row_argument(y, "y", n_rows)
    encoded = np.empty((n_rows, table.n_columns), dtype=np.int32)
    all_classes = []
    for j in range(table.n_columns):
        raw = _read_labels(table, j)
        if isinstance(raw, NumericColumn):
            classes, encoded[:, j] = factorize(raw.array)
        else:
            classes, encoded[:, j] = _sort_classes(_merge_spellings(raw))
        if classes.dtype.kind == "f" and (isinstance(raw, NumericColumn) or not raw.declared):
            _reject_continuous(classes, encoded[:, j])
        if isinstance(y, np.ndarray) and y.dtype.kind in "US":
            classes = classes.astype(np.result_type(y.dtype, classes.astype(y.dtype.kind)))
        all_classes.append(classes)
    return tuple(all_classes), encoded


def _match_classes(classes: NDArray[Any], labels: list[Any]) -> list[int]:
    """Match by value, so that True is 1, and then as plain text, so that 4 is "4"; else -1."""
    by_value = {label: code for code, label in enumerate(classes)}
    codes = [by_value.get(label, -1) for label in labels]
    if min(codes) < 0:
        column = Column("y", "text", tuple(get_label("y", label) for label in classes), "text")
        for index, label in enumerate(labels):
            code = match_category(column, label) if codes[index] < 0 else None
            if code is not None and code >= 0:
                codes[index] = int(code)
    return codes


def encode_labels(classes: tuple[NDArray[Any], ...], y: Any, n_rows: int) -> NDArray[np.int32]:
    """Each label's index in `classes`, or -1, in shape (n_rows, n_outputs)."""
    table = _open_row_argument(y, "y", n_rows)
    if table.n_columns != len(classes):
        raise ValueError(f"y has {table.n_columns} outputs, but the model has {len(classes)}.")
    encoded = np.empty((n_rows, len(classes)), dtype=np.int32)
    for j, known in enumerate(classes):
        raw = to_dictionary_column(_read_labels(table, j, as_objects=known.dtype == object))
        codes = _match_classes(known, raw.distinct)
        if max(codes) < 0 and isinstance(raw.distinct[0], str) != isinstance(known[0], str):
            raise ValueError(
                f"y contains {format_values(list(map(format_label, raw.distinct)))}, but the "
                f"model's classes are {format_values(known.tolist())}. Pass labels of the same "
                f"type as at fit."
            )
        encoded[:, j] = np.array(codes, dtype=np.int32).take(raw.codes)
    return encoded
