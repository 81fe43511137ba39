import numpy as np
from numpy.typing import NDArray

from treecore._common.arrays import Flags, Floats, Ints
from treecore._data.sparse import EncodedMatrix

def mark_misclassified(
    routes: NDArray[np.uint64],
    node_classes: NDArray[np.intp],
    X: EncodedMatrix,
    y: Ints,
    weights: Floats,
    is_misclassified: Flags,
) -> tuple[float, float]: ...
def rescale_weights(
    weights: Floats,
    is_misclassified: Flags,
    correct_factor: float,
    incorrect_factor: float,
    min_weight: float,
) -> None: ...
