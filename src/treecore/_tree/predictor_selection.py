"""Selection of the faster prediction kernel for an input."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from treecore._common.arrays import Floats
from treecore._common.dispatch import load_kernel

from .batch_predictor import BatchPredictor
from .predictor import Predictor
from .sparse_predictor import SparsePredictor
from .tree import Tree

MIN_BATCH_ROW_COUNT = 256
SPLITS_PER_ROW = 2  # rewriting this many costs about what the batch predictor saves on a row
MAX_FEATURES_PER_STEP = 3  # above this, converting a row to keys costs more than it saves


class PredictorSelector:
    """The predictors of one model. The arguments are those of `Predictor`."""

    def __init__(
        self, trees: Sequence[Tree], outputs: list[Floats], divisor: float, summation: Any = None
    ) -> None:
        self._arguments = trees, outputs, divisor, summation
        self._is_sum = summation is not None
        self._split_count = trees[0].n_leaves - 1
        self._batch_row_count = 0
        self.default = Predictor(*self._arguments)

    @cached_property
    def _batch_predictor(self) -> Predictor:
        predictor_type = BatchPredictor
        if self._is_sum:
            predictor_type = load_kernel("_tree.sum_predictor").SumPredictor
        predictor = predictor_type(*self._arguments)
        return predictor if predictor.prepare() else self.default

    @cached_property
    def _sparse_predictor(self) -> Predictor:
        return SparsePredictor(*self._arguments)

    def select_predictor(self, X: Any) -> Predictor:
        """Return the batch predictor once the rows of all calls amortize rewriting the trees."""
        if not isinstance(X, np.ndarray):
            return self._sparse_predictor
        row_count, feature_count = X.shape
        if row_count < MIN_BATCH_ROW_COUNT:
            return self.default
        feature_count = min(feature_count, self._split_count * len(self._arguments[0]))
        if feature_count > MAX_FEATURES_PER_STEP * self.default.n_steps:
            return self.default
        self._batch_row_count += row_count
        is_amortized = SPLITS_PER_ROW * self._batch_row_count >= self._split_count
        return self._batch_predictor if is_amortized else self.default
