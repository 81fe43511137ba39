from typing import Any

from numpy.typing import NDArray

from treecore._common.arrays import Flags, Floats, Indices

def write_dense_bins(
    X: NDArray[Any],
    source_columns: Indices,
    plan: Any,
    start: int,
    stop: int,
    row_bins: Flags,
    column_bins: Flags,
) -> None: ...
def update_bin_minima(matrix: Any, minima: Floats) -> None: ...
