"""The stored form of the results that accompany a model."""

from typing import Any

import numpy as np

# The ``extras`` of docs/model-file.md.
type StoredResults = dict[str, Any]


def check_array(name: str, value: Any, dtype: type, shape: tuple[int, ...]) -> None:
    """Raise ValueError unless the stored `value` is an array of this `dtype` and `shape`."""
    if not isinstance(value, np.ndarray):
        raise ValueError(f"{name} is {value!r:.100}; expected an array")
    if value.dtype != dtype or value.shape != shape:
        raise ValueError(
            f"{name} has dtype {value.dtype} and shape {value.shape}; "
            f"expected {np.dtype(dtype)} and {shape}"
        )


def omit_none(**entries: Any) -> StoredResults:
    """Return the `entries` that are not None."""
    return {key: value for key, value in entries.items() if value is not None}
