"""The model file, which docs/model-file.md specifies."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from treecore._data import Schema
from treecore._model.model import Model, encode_aggregation, restore_model

from .container import File, describe_source, read_container, write_container
from .json_values import decode_json, encode_json, encode_parameter
from .trees import pack_trees, unpack_trees


class ModelFileContents(NamedTuple):
    """All that a file contains of a fitted estimator."""

    estimator: str
    parameters: dict[str, Any]
    model: Model
    extras: dict[str, Any]


def write_model(file: File, contents: ModelFileContents) -> None:
    arrays: list[np.ndarray] = []
    model = contents.model
    fitted = {
        "classes": model.classes,
        **encode_aggregation(model),
        "trees": pack_trees(model.trees),
        "extras": contents.extras,
    }
    header = {
        "estimator": contents.estimator,
        "parameters": {k: encode_parameter(v, arrays) for k, v in contents.parameters.items()},
        "schema": model.schema.encode_json(),
        **{name: encode_json(value, arrays) for name, value in fitted.items()},
    }
    try:
        _decode_metadata(header, list(arrays))
    except (TypeError, ValueError) as error:
        raise ValueError(f"Cannot save a model that load would reject: {error}") from error
    write_container(file, header, arrays)


def read_model(file: File) -> ModelFileContents:
    """Read and check a file. Call this inside `wrap_load_errors`."""
    header, arrays = read_container(file)
    schema, classes, parameters = _decode_metadata(header, arrays)
    vote_weights, trees, extras = (
        decode_json(header[name], arrays) for name in ("vote_weights", "trees", "extras")
    )
    stored_sum = decode_json(header.get("sum"), arrays)
    trees = unpack_trees(trees, schema, None if stored_sum else classes)
    model = restore_model(schema, trees, classes, vote_weights, stored_sum)
    return ModelFileContents(header["estimator"], parameters, model, dict(extras))


def _decode_metadata(
    header: dict[str, Any], arrays: list[np.ndarray]
) -> tuple[Schema, Any, dict[str, Any]]:
    """Validate the entries that contain users' values: the schema, classes and parameters."""
    schema, classes = Schema.decode_json(header["schema"]), decode_json(header["classes"], arrays)
    if classes is not None and not (isinstance(classes, tuple) and all(map(_are_labels, classes))):
        raise ValueError("the class labels are not sorted lists of distinct values")
    parameters = {name: decode_json(value, arrays) for name, value in header["parameters"].items()}
    return schema, classes, parameters


def _are_labels(labels: Any) -> bool:
    return (
        isinstance(labels, np.ndarray)
        and labels.ndim == 1
        and len(labels) > 0
        and bool((labels[:-1] < labels[1:]).all())
    )


@contextmanager
def wrap_load_errors(file: File) -> Iterator[None]:
    """Report any invalid content as a ValueError that names the file."""
    prefix = f"Cannot load {describe_source(file)}: "
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{prefix}{str(error).rstrip('.')}.") from error
    except (TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        raise ValueError(f"{prefix}an entry is missing or malformed ({error!r:.200}).") from error
