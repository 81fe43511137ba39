from typing import Any

from numpy.typing import NDArray

from treecore._common.arrays import Flags, Floats
from treecore._tree.tree import Tree

from .bins import BinnedMatrix
from .objectives import Objective
from .parameters import Constraints, TreeParameters

class BoostGrower:
    raw: Floats
    thread_count: int
    def __init__(
        self,
        matrix: BinnedMatrix,
        objective: Objective,
        y: NDArray[Any],
        weights: Floats | None,
        constraints: Constraints,
        max_leaf_count: int,
        thread_count: int,
    ) -> None: ...
    def set_training_rows(self, is_training: Flags) -> None: ...
    def serve(self, thread_index: int) -> None: ...
    def release_team(self) -> None: ...
    def compute_derivatives(self) -> tuple[float, float]: ...
    def set_derivatives(self, derivatives: Floats) -> None: ...
    def grow_tree(
        self, parameters: TreeParameters, output: int, round_seed: int, returns_tree: bool
    ) -> Tree | None: ...

class TreePlanner:
    splits: list[tuple[int, int, bytes]]
    sums: dict[int, NDArray[Any]]
    weights: dict[int, float]
    def __init__(
        self, grower: BoostGrower, parameters: TreeParameters, output: int, round_seed: int
    ) -> None: ...
    def plan_tree(
        self, row_count: int, max_gradient: float, max_hessian: float
    ) -> tuple[Tree, list[int]]: ...

class ShardTree:
    magnitudes: tuple[float, float]
    def __init__(self, grower: BoostGrower, output: int) -> None: ...
    def start_tree(
        self,
        parameters: TreeParameters,
        round_seed: int,
        first_row: int,
        row_count: int,
        max_gradient: float,
        max_hessian: float,
    ) -> None: ...
    def apply_splits(self, splits: list[tuple[int, int, bytes]]) -> None: ...
    def add_sums(self, nodes: list[int], sums: NDArray[Any]) -> None: ...
    def get_sampled_rows(self, node: int) -> NDArray[Any]: ...
    def add_leaf_values(self, values: dict[int, float]) -> None: ...
