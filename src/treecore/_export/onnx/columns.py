"""The inputs of an ONNX model, and the nodes that encode them as the trees expect."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treecore._data import Column
from treecore._export.scalar_trees import get_category_times, get_codes_by_number
from treecore._model.model import Model

from .graph import ML, Graph, get_element_type
from .labels import encode_labels

MISSING_TIME = np.iinfo(np.int64).min
_YEAR_10000 = 253_402_300_800e6  # in microseconds; as nanoseconds it is in 1978
_INPUT_DESCRIPTIONS = {
    np.float64: "NaN is missing",
    np.int64: "microseconds, since 1970 for a date; the least int64 is missing",
    np.object_: "labels; an empty string is missing",
}


class Matrix(NamedTuple):
    """The graph's value for the encoded columns, and each feature's column index in it."""

    value: str
    indices: NDArray[np.int64]


def create_graph(model: Model) -> tuple[Graph, Matrix]:
    """A graph with the table's columns as inputs, and the matrix of those that the model uses."""
    schema = model.schema
    if "" in schema.names:
        raise ValueError("ONNX cannot take a column with an empty name. Rename it and refit.")
    types = [_get_input_type(column) for column in schema.columns]
    features = _get_used_features(model)
    if schema.named or any(dtype is not np.float64 for dtype in types):
        graph = Graph(schema.names)
        for name, dtype in zip(schema.names, types, strict=True):
            graph.add_input(name, dtype, [], _INPUT_DESCRIPTIONS[dtype])
        tensors = [schema.names[feature] for feature in features]
        first_input = schema.names[0]
    else:
        graph = Graph(["X"])
        first_input = graph.add_input(
            "X", np.float64, [len(types)], _INPUT_DESCRIPTIONS[np.float64]
        )
        if schema.is_all_numeric:
            return graph, Matrix(_require_finite(graph, "X"), np.arange(len(types)))
        tensors = [graph.add("Gather", "X", feature, axis=1) for feature in features]
    encoded = [
        _encode_column(graph, tensor, model, feature)
        for tensor, feature in zip(tensors, features, strict=True)
    ]
    if not encoded:  # the trees still need the row count
        encoded = [graph.add("Expand", 0.0, graph.add("Shape", first_input, end=1))]
    matrix = graph.add(
        "Concat", *[graph.add("Unsqueeze", tensor, [1]) for tensor in encoded], axis=1
    )
    indices = np.zeros(len(types), np.int64)
    indices[features] = np.arange(len(features))
    limits = np.array([_get_limit(model, feature) for feature in features])
    if not np.isfinite(limits).any():
        return graph, Matrix(_require_finite(graph, matrix), indices)
    is_invalid = graph.add("GreaterOrEqual", graph.add("Abs", matrix), limits)
    message = "an input contains infinity, or a time that is too large to be in microseconds"
    return graph, Matrix(graph.add_check(matrix, is_invalid, message, rank=2), indices)


def _get_limit(model: Model, feature: int) -> float:
    """Return the least invalid magnitude of a feature, which detects a date in nanoseconds."""
    column = model.schema.columns[feature]
    if column.kind not in ("datetime", "duration"):
        return np.inf
    limit = (86_400e6 if column.source_type == "clock" else _YEAR_10000) + abs(column.origin)
    return limit if np.all(np.abs(_get_thresholds(model, feature)) < limit) else np.inf


def _get_thresholds(model: Model, feature: int) -> NDArray[Any]:
    thresholds = np.concatenate([tree.threshold[tree.feature == feature] for tree in model.trees])
    return thresholds[np.isfinite(thresholds)]


def _get_used_features(model: Model) -> list[int]:
    is_used = np.zeros(len(model.schema.columns), bool)
    for tree in model.trees:
        is_used[tree.feature[tree.feature >= 0]] = True
        if tree.linear is not None:
            is_used[tree.linear.features[tree.linear.coef.any(axis=0)]] = True
    return np.flatnonzero(is_used).tolist()


def _require_finite(graph: Graph, matrix: str) -> str:
    return graph.add_check(matrix, graph.add("IsInf", matrix), "an input contains infinity", rank=2)


def _get_input_type(column: Column) -> type:
    if column.kind in ("datetime", "duration") or column.source_type in (
        "zoned",
        "elapsed",
        "clock",
    ):
        return np.int64
    if column.kind in ("number", "boolean"):
        return np.float64
    if column.source_type in ("number", "boolean"):
        return np.object_ if column.categories and not get_codes_by_number(column) else np.float64
    has_times_of_day = column.source_type == "naive" and any(
        " " in category for category in column.categories
    )
    return np.int64 if has_times_of_day else np.object_


def _encode_column(graph: Graph, tensor: str, model: Model, feature: int) -> str:
    column = model.schema.columns[feature]
    if column.kind in ("datetime", "duration"):
        number = _encode_time(graph, tensor, column)
        return _require_decidable(graph, number, column, _get_thresholds(model, feature))
    if not column.categories:
        return tensor
    dtype = _get_input_type(column)
    if dtype is np.object_:
        return encode_labels(graph, tensor, column)
    if dtype is np.float64:
        return _look_up_codes(graph, tensor, get_codes_by_number(column))
    times = get_category_times(column)
    if not times or any(len(category.partition(".")[2]) > 6 for category in column.categories):
        raise ValueError(
            f"ONNX takes times in microseconds, but the categories of {column.name!r} have "
            "nanoseconds. Round them to microseconds and refit."
        )
    microseconds = _encode_time(graph, tensor, column)
    is_invalid = graph.add("Greater", graph.add("Abs", microseconds), max(_YEAR_10000, *times))
    message = f"column {column.name!r} has a time that is too large to be in microseconds"
    microseconds = graph.add_check(microseconds, is_invalid, message)
    return _look_up_codes(graph, microseconds, {time: code for code, time in enumerate(times)})


def _look_up_codes(graph: Graph, numbers: str, codes: Mapping[float, int]) -> str:
    index = graph.add(
        "LabelEncoder",
        numbers,
        domain=ML,
        keys_tensor=np.array([*codes, np.inf, -np.inf]),
        values_int64s=np.arange(len(codes) + 2),
        default_int64=-1,
    )
    # An infinity stays one, for _require_finite.
    return graph.add("Gather", np.array([*codes.values(), np.inf, np.inf, np.nan]), index)


def _encode_time(graph: Graph, tensor: str, column: Column) -> str:
    elapsed = graph.add("Sub", tensor, column.origin) if column.origin else tensor
    number = graph.add("Cast", elapsed, to=get_element_type(np.float64))
    return graph.add("Where", graph.add("Equal", tensor, MISSING_TIME), np.nan, number)


def _require_decidable(graph: Graph, number: str, column: Column, thresholds: NDArray[Any]) -> str:
    """Fail on a microsecond within which a threshold separates nanoseconds."""
    # The midpoint of two whole microseconds is a multiple of 0.5.
    undecidable = np.floor(thresholds[thresholds % 0.5 != 0])
    if not len(undecidable):
        return number
    flags = _look_up_codes(graph, number, dict.fromkeys(undecidable.tolist(), 1))
    message = f"column {column.name!r} needs nanoseconds; round it to microseconds and refit"
    return graph.add_check(number, graph.add("Equal", flags, 1.0), message)
