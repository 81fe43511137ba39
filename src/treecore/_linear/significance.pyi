import numpy as np
from numpy.typing import NDArray

from treecore._common.arrays import Floats, Ints

def find_insignificant_splits(
    children_right: Ints, costs: Floats, n_rows: Floats, penalties: Floats, terms_per_leaf: float
) -> NDArray[np.bool_]: ...
