"""Choose the rows on which the number of rounds is found."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from treecore._common.arrays import Indices

FOLD_COUNT = 5
MAX_HELD_OUT_ROWS = 100_000
# Folds are added until they hold out this many rows, by the number of folds so far.
ENOUGH_HELD_OUT_ROWS = (1000, 1000, 300, 300, 0)


def select_held_out_rows(
    y: NDArray[Any], groups: Indices | None, seed: int
) -> list[NDArray[np.bool_]]:
    """Return a mask for each fold: one for a large table, and up to five for a small one.

    Rows, or whole groups, are dealt to the folds in order of target, which stratifies them. Every
    class stays in the training rows of every fold.
    """
    row_count = len(y)
    fold_count = max(FOLD_COUNT, row_count // MAX_HELD_OUT_ROWS)
    keys = y if groups is None else np.bincount(groups, y) / np.bincount(groups)
    # Unlike Generator, RandomState promises the same shuffle in every version of NumPy.
    order = np.random.RandomState(np.random.PCG64(seed)).permutation(len(keys))
    folds = np.empty(len(keys), np.intp)
    folds[order[keys[order].argsort(kind="stable")]] = (np.arange(len(keys)) + 3) % fold_count
    folds = folds if groups is None else folds[groups]
    masks: list[NDArray[np.bool_]] = []
    for fold in range(fold_count):
        is_held_out = folds == fold
        if y.dtype.kind == "i":
            is_needed = (np.bincount(y[~is_held_out], minlength=y.max() + 1) == 0)[y]
            is_held_out &= ~(is_needed if groups is None else np.isin(groups, groups[is_needed]))
        if is_held_out.any() and not is_held_out.all():
            masks.append(is_held_out)
        if masks and sum(map(np.count_nonzero, masks)) >= ENOUGH_HELD_OUT_ROWS[len(masks) - 1]:
            break
    return masks
