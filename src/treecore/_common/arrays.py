"""Array type aliases, and the base of immutable records of arrays."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int32]
Flags = NDArray[np.uint8]
Indices = NDArray[np.intp]


class Frozen:
    """Base of the frozen dataclasses. Unpickling runs the checks of the constructor again."""

    __match_args__: ClassVar[tuple[str, ...]]  # the names of the positional fields
    # Stored pickles fix the order of the positional fields, so later fields are keyword-only.
    _keyword_fields: ClassVar[tuple[str, ...]] = ()

    def __reduce__(self) -> tuple[Any, ...]:
        state = {name: getattr(self, name) for name in self._keyword_fields}
        return type(self), tuple(map(vars(self).get, self.__match_args__)), state or None

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._validate_keyword_fields()

    @classmethod
    def _from_valid_fields(cls, fields: dict[str, Any]) -> Self:
        """Skip the constructor's checks, for a kernel's own output. `fields` has every field."""
        record = object.__new__(cls)
        record.__dict__.update(fields)
        for value in fields.values():
            if type(value) is np.ndarray:
                value.setflags(write=False)
        return record

    def _validate_keyword_fields(self) -> None:
        """Check the fields in `_keyword_fields`, which unpickling sets after the constructor."""

    def _freeze(self, name: str, dtype: type, shape: tuple[int | None, ...]) -> None:
        """Check one array field and make it read-only. None in ``shape`` is any length."""
        array = getattr(self, name)
        if not isinstance(array, np.ndarray) or array.dtype != dtype:
            raise ValueError(f"{name} is not an array of {np.dtype(dtype)}")
        if array.shape != shape and (
            array.ndim != len(shape)
            or any(
                expected not in (None, actual)
                for expected, actual in zip(shape, array.shape, strict=True)
            )
        ):
            raise ValueError(f"{name} has shape {array.shape}; expected {shape}")
        flags = array.flags
        if not (flags.c_contiguous and flags.aligned):
            array = self.__dict__[name] = array.copy()
        array.setflags(write=False)
