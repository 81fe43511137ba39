from treecore._common.arrays import Floats, Ints

def add_draws(
    counts: Floats,
    seed: int,
    first: int,
    stop: int,
    ends: Floats | None = None,
    guide: Ints | None = None,
) -> None: ...
def accumulate_weights(
    weights: Floats, threshold: float, tree_index: int, period: int, ends: Floats, guide: Ints
) -> None: ...
