"""Reduced-error pruning: the subtree of minimum validation loss."""

import numpy as np
from numpy.typing import NDArray

from treecore._tree.tree import Tree

from . import kernels
from .validation_set import LOSS_TOLERANCE, ValidationSet


def find_min_loss_leaves(tree: Tree, validation_set: ValidationSet) -> NDArray[np.bool_]:
    """Mark the nodes that are not splits in the smallest subtree of minimum validation loss."""
    losses = validation_set.costs(tree)
    if not np.isfinite(losses[0]):
        raise ValueError("The loss on the held-out rows is not finite. Check y, or rescale it.")
    return kernels.find_reduced_error_leaves(tree.children_right, losses, LOSS_TOLERANCE)
