"""Python data to JSON and back. A non-JSON type is an object whose only key names it."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np

from .container import DTYPES
from .pandas_values import build_pandas_value, split_pandas_value

# Labels that their own text describes in full.
TEXT_PARSERS: dict[type, Callable[[str], Any]] = {
    datetime: datetime.fromisoformat,
    date: date.fromisoformat,
    time: time.fromisoformat,
    Decimal: Decimal,
    UUID: UUID,
}


@dataclass(frozen=True, repr=False)
class Unsaved:
    """Placeholder for a parameter that a model file could only describe."""

    description: str

    def __repr__(self) -> str:
        # A check that rejects this object prints it, and so gives the remedy.
        return f"<not saved, so set it again with set_params to refit: {self.description}>"


def encode_parameter(value: Any, arrays: list[np.ndarray]) -> Any:
    """As `encode_json`, but a value that is not plain data is described instead."""
    n_arrays = len(arrays)
    # Such as a pandas Index of column names. In a Series, the index may carry meaning.
    is_column = hasattr(value, "__array__") and not hasattr(value, "items")
    try:
        return encode_json(np.asarray(value)[()] if is_column else value, arrays)
    except TypeError, RecursionError:
        del arrays[n_arrays:]
        return {"unsaved": value.description if isinstance(value, Unsaved) else f"{value!r:.500}"}


def encode_json(value: Any, arrays: list[np.ndarray]) -> Any:
    """Return ``value`` as JSON data, with its arrays moved to the end of ``arrays``."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        return {"scalar": _encode_array(np.asarray(value), arrays)}
    if isinstance(value, np.generic):
        value = value.item()
    match value:
        case None | int() | str():
            return value
        case float():
            return value if math.isfinite(value) else {"float": repr(value)}
        case bytes():
            return {"bytes": value.hex()}
        case list() | range():
            return [encode_json(item, arrays) for item in value]
        case tuple():
            return {"tuple": encode_json(list(value), arrays)}
        case set() | frozenset():
            kind = "set" if isinstance(value, set) else "frozenset"
            return {kind: encode_json(sorted(value, key=repr), arrays)}
        case np.ndarray():
            return _encode_array(value, arrays)
        case Mapping():
            return {"dict": [encode_json(list(pair), arrays) for pair in value.items()]}
        case timedelta() if type(value) is timedelta:
            return {"timedelta": [value.days, value.seconds, value.microseconds]}
    if type(value) in TEXT_PARSERS:
        return {type(value).__name__: str(value)}
    if fields := split_pandas_value(value):
        return {"pandas": encode_json(fields, arrays)}
    raise TypeError(
        f"A model file cannot store {value!r:.100}, of type {type(value).__name__}. "
        "Convert such labels to text before fit, or use pickle."
    )


def _encode_array(array: np.ndarray, arrays: list[np.ndarray]) -> Any:
    if array.dtype.kind in "OT" and array.ndim == 1:
        return {
            "objects" if array.dtype.kind == "O" else "texts": encode_json(array.tolist(), arrays)
        }
    if not DTYPES.fullmatch(array.dtype.str.replace(">", "<")):
        raise TypeError(f"A model file cannot store an array of type {array.dtype}.")
    arrays.append(array.astype(array.dtype.newbyteorder("<"), copy=False))
    return {"array": len(arrays) - 1}


def decode_json(encoded: Any, arrays: list[Any]) -> Any:
    """Invert `encode_json`. Each array is taken out of ``arrays``, so none can be multiplied."""
    match encoded:
        case None | int() | float() | str():
            return encoded
        case list():
            return [decode_json(item, arrays) for item in encoded]
        case {"float": str(word)}:
            return float(word)
        case {"bytes": str(digits)}:
            return bytes.fromhex(digits)
        case {"tuple": list(items)}:
            return tuple(decode_json(items, arrays))
        case {"set": list(items)}:
            return set(decode_json(items, arrays))
        case {"frozenset": list(items)}:
            return frozenset(decode_json(items, arrays))
        case {"pandas": list(fields)}:
            return build_pandas_value(decode_json(fields, arrays))
        case {"dict": list(pairs)}:
            return dict(decode_json(pairs, arrays))
        case {"objects": list(items)}:
            return np.fromiter(decode_json(items, arrays), object, len(items))
        case {"texts": list(items)}:
            return np.array(list(map(str, items)), np.dtypes.StringDType())
        case {"array": int(index)} if 0 <= index < len(arrays) and arrays[index] is not None:
            array, arrays[index] = arrays[index], None
            return array
        case {"scalar": array}:
            return decode_json(array, arrays)[()]
        case {"unsaved": str(description)}:
            return Unsaved(description)
        case {"timedelta": [int(days), int(seconds), int(microseconds)]}:
            return timedelta(days, seconds, microseconds)
    for kind, read in TEXT_PARSERS.items():
        if isinstance(text := encoded.get(kind.__name__), str):
            return read(text)
    raise ValueError(f"the header contains the invalid entry {encoded!r:.100}")
