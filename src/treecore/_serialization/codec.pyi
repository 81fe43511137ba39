import numpy as np
from numpy.typing import NDArray

from treecore._common.arrays import Flags, Floats, Indices, Ints

LITERAL_CODE: int

def link_nodes(
    is_split: Flags,
    sizes: NDArray[np.int64],
    leaf_row_counts: Ints,
    left: Ints,
    right: Ints,
    n_rows: Ints,
) -> None: ...
def expand_conditions(
    splits: Indices,
    nodes: dict[str, NDArray[np.generic]],
    feature: Ints,
    threshold: Floats,
    missing_go_to_left: Flags,
    has_missing_values: Flags,
    threshold_limits: Floats,
) -> None: ...
def transcode_splits(
    encode: bool,
    splits: Indices,
    children_left: Ints,
    children_right: Ints,
    weight: Floats,
    value: Floats,
    impurity: Floats,
    weight_codes: Flags,
    value_codes: Flags,
    impurity_codes: Flags,
) -> None: ...
def encode_leaves(right: Ints, weight: Floats | None, numbers: Floats, codes: Flags) -> Floats: ...
def decode_leaves(
    n_nodes: int, weight: Floats | None, codes: Flags, literals: Floats, numbers: Floats
) -> bool: ...
