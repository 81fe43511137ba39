from treecore._common.arrays import Floats, Ints

from .objective import Objective

type Endpoint = tuple[int, float, float, Floats]

def rank_values(values: Floats) -> tuple[Ints, Ints]: ...

class Solver:
    def __init__(self, objective: Objective, ranks: Ints) -> None: ...
    @property
    def is_timed_out(self) -> bool: ...
    def solve(
        self, order: Ints, depth: int, cutoff: float, bounds: Floats, deadline: float
    ) -> tuple[Ints, float, float]: ...
    def bisect(
        self,
        order: Ints,
        depth: int,
        feature: int,
        low: Endpoint,
        high: Endpoint,
        cost: float,
        deadline: float,
    ) -> tuple[Endpoint, Ints, float, float] | None: ...
