"""Consecutive partitions in encoded form, as a worker holds them."""

import threading
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treecore._boosting.bins import BinnedMatrix
from treecore._common.arrays import Floats
from treecore._data import Schema, check_weights, encode_labels, encode_numbers
from treecore._data.columns import UnseenValues, encode_column
from treecore._data.numeric import describe_column, encode_matrix, write_numbers
from treecore._data.raw_columns import NumericColumn
from treecore._data.sources import open_table
from treecore._ensemble.class_sets import Classes

from .pairing import RawPartition

MAX_REPORTED_WORDS = 100
SUMMED_BLOCK_SIZE = 2**13  # so that temporary arrays stay in the cache
MIN_EXPONENT = -1073  # of ``frexp``


@dataclass(eq=False)
class Shard:
    """Consecutive rows of the table, from `first_row`.

    `cache` has results that a task could also compute from its arguments. It is not pickled.
    `cache_bytes_per_row` is an estimate of its size, for Dask's memory accounting.
    `checkpoint` is the part that is slow to compute again, and so is pickled: a booster's key,
    round and raw predictions. It changes only under `lock`, since Dask may spill at any time.
    """

    first_row: int
    X: NDArray[Any]
    y: NDArray[Any]
    weights: Floats | None
    words: UnseenValues
    matrix: BinnedMatrix | None = None
    cache_bytes_per_row: int = 0
    cache: dict[Any, Any] = field(default_factory=dict)
    checkpoint: tuple[str, int, Floats] | None = None
    lock: Any = field(default_factory=threading.Lock)

    def __sizeof__(self) -> int:
        arrays = [self.y, self.weights, *(self.matrix or [self.X])]
        return sum(getattr(a, "nbytes", 0) for a in arrays) + self.cache_bytes_per_row * len(self.y)

    def __getstate__(self) -> dict[str, Any]:
        with self.lock:
            checkpoint = self.checkpoint and (*self.checkpoint[:2], self.checkpoint[2].copy())
        X = None if self.matrix else self.X
        return vars(self) | {"X": X, "cache": {}, "checkpoint": checkpoint, "lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(align_arrays(state), lock=threading.Lock())
        if self.matrix is not None:
            plan = self.matrix.plan
            fields = align_arrays({name: getattr(plan, name) for name in plan.__match_args__})
            matrix: Any = align_arrays(self.matrix._asdict()) | {"plan": replace(plan, **fields)}
            self.matrix, self.X = BinnedMatrix(**matrix), matrix["X"]

    def get_weights(self) -> Floats:
        return np.ones(len(self.y)) if self.weights is None else self.weights


def align_arrays(fields: dict[str, Any]) -> dict[str, Any]:
    """Arrays that arrive from the network or the disk are views of a message, at any address."""
    return {
        name: np.require(value, requirements="A") if isinstance(value, np.ndarray) else value
        for name, value in fields.items()
    }


def _encode_features(schema: Schema, X: Any, words: UnseenValues) -> NDArray[Any]:
    table = open_table(X, "X")
    if table.n_columns != len(schema.columns) or (
        schema.named and tuple(map(str, table.names or ())) != schema.names
    ):
        raise ValueError("A partition of X does not have the columns of the collection.")
    if table.numbers is not None and schema.is_all_numeric and not schema.ignored_indices:
        return encode_matrix(table.numbers, schema.names, is_training=True)
    matrix = np.full((table.n_rows, table.n_columns), np.nan, order="F")
    for j, column in enumerate(schema.columns):
        if column.is_ignored:
            continue
        raw = table.read(j, describe_column(column.name))
        is_number = column.kind == "number"
        if is_number and isinstance(raw, NumericColumn) and raw.array.dtype.kind in "fiu":
            write_numbers(column.name, raw, matrix[:, j], is_training=True)
        else:
            encode_column(column, raw, matrix[:, j], words)
    return matrix


def _encode_weights(weights: Any, row_count: int) -> Floats | None:
    if weights is not None and np.array_equal(np.ravel(weights), np.zeros(row_count)):
        return np.zeros(row_count)  # an error only if all partitions are like this
    return check_weights(weights, row_count)


def _encode_partition(
    schema: Schema, classes: Classes | None, first_row: int, partition: RawPartition
) -> Shard:
    words: UnseenValues = {}
    row_count = len(partition.X)
    try:
        X = _encode_features(schema, partition.X, words)
        weights = _encode_weights(partition.weights, row_count)
        y: NDArray[Any]
        if classes is None:
            y = encode_numbers(partition.y, row_count)
        else:
            y = encode_labels(classes, partition.y, row_count)
    except (TypeError, ValueError) as error:
        error.add_note(f"This is in partition {partition.number}.")
        raise
    return Shard(first_row, X, y, weights, merge_words([words]))


def encode_shard(
    schema: Schema, classes: Classes | None, first_row: int, *partitions: RawPartition
) -> Shard:
    """Encode consecutive `partitions` before concatenating them, since their dtypes may differ."""
    parts = [_encode_partition(schema, classes, first_row, partition) for partition in partitions]
    if len(parts) == 1:
        return parts[0]
    X, y = np.concatenate([part.X for part in parts]), np.concatenate([part.y for part in parts])
    has_weights = any(part.weights is not None for part in parts)
    weights = np.concatenate([part.get_weights() for part in parts]) if has_weights else None
    return Shard(first_row, X, y, weights, merge_words([part.words for part in parts]))


def merge_words(all_words: list[UnseenValues]) -> UnseenValues:
    names = sorted(set().union(*all_words))
    merged = {name: set().union(*(words.get(name, ()) for words in all_words)) for name in names}
    return {name: sorted(words)[:MAX_REPORTED_WORDS] for name, words in merged.items()}


def sum_exactly(values: Floats) -> Fraction:
    """Return the sum of finite numbers without rounding, so that no grouping changes it."""
    total = 0
    for start in range(0, len(values), SUMMED_BLOCK_SIZE):
        mantissas, exponents = np.frexp(values[start : start + SUMMED_BLOCK_SIZE])
        lowest = int(exponents.min())
        high = np.floor(mantissas * 2**26)
        low = (mantissas * 2**26 - high) * 2**27
        highs, lows = (np.bincount(exponents - lowest, part).tolist() for part in (high, low))
        pairs = enumerate(zip(highs, lows, strict=True))
        integer = sum((int(a) << 27) + int(b) << shift for shift, (a, b) in pairs)
        total += integer << lowest - MIN_EXPONENT
    return Fraction(total, 1 << 53 - MIN_EXPONENT)
