from typing import Any

import numpy as np
from numpy.typing import NDArray

class QuantizedMatrix:
    X: NDArray[Any]
    n_categories: NDArray[np.int32]
    idle_workers: list[Any]
    merged_rows: dict[Any, Any]
    many_trees: bool
    def __init__(
        self, X: NDArray[Any], n_categories: NDArray[np.int32], many_trees: bool
    ) -> None: ...
    def encode_columns(self, start: int, stop: int, part: int = 0, n_parts: int = 1) -> None: ...

def quantize(
    X: NDArray[Any],
    n_categories: NDArray[np.int32],
    n_threads: int = 1,
    *,
    many_trees: bool = False,
) -> QuantizedMatrix: ...
