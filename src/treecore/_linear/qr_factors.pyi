import numpy as np
from numpy.typing import NDArray

from treecore._common.arrays import Floats, Ints
from treecore._growth.quantization import QuantizedMatrix
from treecore._tree.tree import Tree

class QRFactors:
    statistics: Floats
    def __init__(
        self,
        tree: Tree,
        matrix: QuantizedMatrix,
        y: Floats,
        weights: Floats | None,
        leaves: NDArray[np.intp],
        features: Ints,
    ) -> None: ...
    def add_leaves(self, start: int, stop: int) -> None: ...
    def merge(self) -> None: ...
