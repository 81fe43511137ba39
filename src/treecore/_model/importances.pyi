from collections.abc import Sequence

from treecore._common.arrays import Floats
from treecore._tree.tree import Tree

def compute_importances(trees: Sequence[Tree], vote_weights: Floats | None) -> Floats: ...
