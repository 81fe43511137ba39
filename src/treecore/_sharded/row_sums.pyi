from typing import Any

from treecore._common.arrays import Flags, Floats, Indices, Ints

class ShardRows:
    split_minima: Floats
    def __init__(
        self, matrix: Any, y: Any, weights: Floats | None, class_count: int, is_logarithmic: bool
    ) -> None: ...
    def select_rows(self, nodes: list[int]) -> tuple[Indices, Ints, Floats | None]: ...
    def apply_splits(self, splits: Floats, sides: Flags, buffer: Floats) -> None: ...
    def summarize_nodes(
        self, nodes: Indices, scales: Floats, sums: Floats, minima: Floats
    ) -> None: ...
    def sum_ranges(
        self,
        nodes: Indices,
        scales: Floats,
        requests: Floats,
        groups: Indices,
        sums: Floats,
        minima: Floats,
        listed: Floats,
    ) -> int: ...

def add_histograms(
    shards: list[ShardRows], nodes: Indices, scales: Floats, starts: Indices, sums: Floats
) -> None: ...
