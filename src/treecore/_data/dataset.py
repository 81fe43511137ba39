"""The validated input of one fit."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treecore._common.arrays import Floats
from treecore._data.sparse import EncodedMatrix

from .schema import Schema


@dataclass
class Dataset:
    """What ``fit`` was given, validated and encoded.

    Rows of weight zero keep their index, so that folds and out-of-bag arrays match the caller's
    rows. They are ignored, and their class codes are valid but meaningless.

    Attributes
    ----------
    schema : Schema
    X : ndarray or SparseMatrix of shape (n_rows, n_features)
    y : ndarray of shape (n_rows, n_outputs)
        float64 targets, or int32 indices in `classes`.
    weights : ndarray of shape (n_rows,), or None
        Sample weights times class weights.
    classes : tuple of ndarray, or None
    class_weights : ndarray, or None
        The table described in `class_weights`.
    groups : array-like, or None
        As given, for a cross-validation splitter.
    cost_matrix : ndarray, or None
        A row for each of `classes`, and a column for each class that may be predicted.
    """

    schema: Schema
    X: EncodedMatrix
    y: NDArray[Any]
    weights: Floats | None
    classes: tuple[NDArray[Any], ...] | None = None
    class_weights: Floats | None = None
    groups: Any = None
    cost_matrix: Floats | None = None

    @property
    def row_count(self) -> int:
        return len(self.y)

    @property
    def n_kept_rows(self) -> int:
        """The number of rows of positive weight."""
        return self.row_count if self.weights is None else int(np.count_nonzero(self.weights))

    @property
    def n_classes(self) -> tuple[int, ...] | None:
        return None if self.classes is None else tuple(map(len, self.classes))
