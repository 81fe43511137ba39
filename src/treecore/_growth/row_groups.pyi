import numpy as np
from numpy.typing import NDArray

from treecore._common.arrays import Floats, Indices, Ints

from .quantization import QuantizedMatrix

def count_code_combinations(matrix: QuantizedMatrix) -> float: ...
def group_equal_rows(
    matrix: QuantizedMatrix, labels: NDArray[np.int32] | None, max_groups: int
) -> tuple[Ints, Indices] | None: ...
def sum_groups(
    groups: Ints, weights: Floats | None, y: Floats | None, pivots: Floats | None, n_groups: int
) -> Floats | None: ...
