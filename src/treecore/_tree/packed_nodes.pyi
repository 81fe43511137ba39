import numpy as np
from numpy.typing import NDArray

from .tree import Tree

def pack_nodes(
    left: NDArray[np.int32],
    right: NDArray[np.int32],
    feature: NDArray[np.int32],
    threshold: NDArray[np.float64],
    missing_left: NDArray[np.uint8],
    category_offsets: NDArray[np.int64],
    categories: NDArray[np.int32],
    category_goes_left: NDArray[np.uint8],
    n_features: int,
    words: NDArray[np.uint64],
) -> None: ...
def has_valid_categories(tree: Tree, n_categories: NDArray[np.int32]) -> bool: ...
def validate_preorder(left: NDArray[np.int32], right: NDArray[np.int32]) -> None: ...
def compute_depths_and_ends(
    right: NDArray[np.int32],
) -> tuple[NDArray[np.int32], NDArray[np.int32]]: ...
def find_parents(right: NDArray[np.int32]) -> NDArray[np.int32]: ...
