from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .tree import Tree

def trace_paths(
    trees: Sequence[Tree], leaves: NDArray[np.intp]
) -> tuple[NDArray[np.signedinteger], NDArray[np.signedinteger]]: ...
