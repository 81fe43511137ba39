from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treecore._common.arrays import Floats

from .tree import Tree

class Predictor:
    n_steps: int
    def __init__(
        self, trees: Sequence[Tree], outputs: list[Floats], divisor: float, summation: Any = None
    ) -> None: ...
    def apply(
        self, X: NDArray[Any], ids: NDArray[np.intp], check_infinity: bool = True
    ) -> bool: ...
    def predict(self, X: NDArray[Any], totals: Floats) -> bool: ...
    def predict_row(
        self, row: list[float], base_score: list[float] | None = None
    ) -> list[float]: ...

def compute_argmax(outputs: Floats) -> NDArray[np.intp]: ...
def compute_linear_outputs(
    X: NDArray[Any],
    nodes: NDArray[np.intp],
    value: Floats,
    features: NDArray[np.int32],
    coef: Floats,
    center: Floats,
    low: Floats,
    high: Floats,
    output_range: Floats,
) -> Floats: ...
