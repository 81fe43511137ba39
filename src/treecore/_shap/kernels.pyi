from collections.abc import Callable, Sequence
from typing import Any

from numpy.typing import NDArray

from treecore._common.arrays import Floats
from treecore._tree.tree import Tree

BLOCK_ROWS: int

class Explainer:
    n_trees: int
    n_nodes: int
    size: dict[str, int]
    def __init__(
        self,
        trees: Sequence[Tree],
        outputs: list[Floats],
        first_outputs: Sequence[int],
        n_outputs: int,
        quadrature: Callable[[int], Floats],
    ) -> None: ...
    def explain(
        self, X: NDArray[Any], divisor: float, out: Floats, interactions: Floats | None = None
    ) -> None: ...
    def intervene(
        self, X: NDArray[Any], background: NDArray[Any], divisor: float, out: Floats
    ) -> None: ...
