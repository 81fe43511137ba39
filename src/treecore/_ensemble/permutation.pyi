import numpy as np
from numpy.typing import NDArray

from treecore._data.sparse import EncodedMatrix

def find_permuted_leaves(
    routes: NDArray[np.uint64],
    X: EncodedMatrix,
    rows: NDArray[np.intp],
    order: NDArray[np.intp],
    shifts: NDArray[np.intp],
    first: int,
    max_moves: int,
) -> tuple[int, NDArray[np.intp]]: ...
