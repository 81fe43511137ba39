from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

def has_magnitude_at_least(values: NDArray[Any], magnitude: float) -> bool: ...
def find_summed_columns(values: NDArray[Any], tolerance: float) -> list[int]: ...
def lookup_values(
    codes: NDArray[np.int32], table: NDArray[np.float64], out: NDArray[np.float64]
) -> None: ...
def factorize_objects(values: NDArray[Any], codes: NDArray[np.int32]) -> list[Any]: ...
def encode_row(
    row: Iterable[Any],
    codes: tuple[dict[str, float] | bool | None, ...],
    encode_other: Callable[[int, Any], float],
) -> list[float]: ...
