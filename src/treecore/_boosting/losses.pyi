from typing import Any

from numpy.typing import NDArray

from treecore._common.arrays import Floats

def pad_rows(values: NDArray[Any]) -> Floats: ...
def evaluate_loss(
    kind: int, parameters: Floats, y: NDArray[Any], raw: Floats
) -> tuple[Floats, Floats, Floats]: ...
