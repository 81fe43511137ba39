import numpy as np
from numpy.typing import NDArray

from treecore._common.arrays import Floats, Ints

def group_ranks_by_leaf(
    leaves: NDArray[np.intp],
    row_ranks: Ints,
    weights: Floats | None,
    starts: Ints,
    ranks: Ints,
    shares: Floats | None,
) -> None: ...
def select_ranks(
    nodes: NDArray[np.intp],
    starts: Ints,
    ranks: Ints,
    shares: Floats | None,
    n_ranks: int,
    fractions: Floats,
    selected: NDArray[np.intp],
) -> None: ...
