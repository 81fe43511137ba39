from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treecore._search.splitter import Splitter

from .quantization import QuantizedMatrix

_Floats = NDArray[np.float64]

MAX_UNCORRECTED_CATEGORIES: int

class Worker:
    def __init__(self, splitter: Splitter) -> None: ...

class SubtreeTask:
    @property
    def row_count(self) -> int: ...

class Grower:
    def __init__(
        self,
        matrix: QuantizedMatrix,
        y: NDArray[Any],
        n_classes: int,
        weights: _Floats | None,
        parameters: Any,
        seed: int,
    ) -> None: ...
    def set_node_threads(self, n_threads: int, min_thread_values: int) -> None: ...
    def register_worker(self, worker: Worker) -> None: ...
    def create_root_task(self, worker: Worker) -> SubtreeTask: ...
    def grow_subtree(
        self, worker: Worker, subtree: SubtreeTask, min_task_row_count: int
    ) -> Iterator[SubtreeTask]: ...
    def compute_threshold_gains(
        self, worker: Worker, feature: int
    ) -> tuple[float, _Floats, _Floats]: ...
    def inspect_stages(self, worker: Worker, feature: int, boundary: int) -> dict[str, Any]: ...
    def try_ahead(
        self, worker: Worker, subtree: SubtreeTask
    ) -> tuple[float, list[SubtreeTask]]: ...
    def finish_tree(self, pruning: str | None) -> dict[str, Any]: ...
