"""Fit one stump after another to rows whose weights change in between."""

import sys

import numpy as np

from treecore._common.dispatch import load_kernel
from treecore._data.dataset import Dataset
from treecore._growth.builder import (
    assemble_tree,
    create_grower,
    enable_node_threads,
    grow_tree,
    quantize,
)
from treecore._growth.grower import Grower, Worker
from treecore._growth.parameters import GrowthParameters
from treecore._growth.targets import Targets
from treecore._tree.tree import Tree

from .reweight import mark_misclassified, rescale_weights

# The minimum fraction of the weight per row, so that no row underflows out of later rounds.
_MIN_WEIGHT = sys.float_info.epsilon


class StumpFitter:
    """Owns the weights of the rows, which sum to 1.

    From the second stump on, a `ReweightingSplitter` owns them instead, for as long as it supports
    them. It finds the same splits as `grow_tree` without binning the rows again.
    """

    def __init__(self, dataset: Dataset, growth: GrowthParameters, n_threads: int) -> None:
        self._dataset, self._growth, self._n_threads = dataset, growth, n_threads
        self._matrix = quantize(dataset.X, dataset.schema.n_categories, n_threads, many_trees=True)
        self._targets = Targets(dataset.y, dataset.n_classes)
        weights = np.ones(dataset.row_count) if dataset.weights is None else dataset.weights
        self._weights = weights / weights.max()
        self._is_misclassified = np.zeros(dataset.row_count, np.uint8)
        self._splitter = load_kernel("_split").ReweightingSplitter(_MIN_WEIGHT)
        self._worker = Worker(self._splitter)
        self._grower: Grower | None = None  # set while the splitter owns the weights
        self._leaf_classes = 0, 0
        self._stump_count = 0
        self.rescale_weights(1 / self._weights.sum(), 0)

    def fit_stump(self) -> tuple[Tree, float, float]:
        """Return the best stump, and the weight that it classifies correctly and incorrectly."""
        arguments = self._matrix, self._targets, self._growth, self._weights
        if self._stump_count == 1 and isinstance(self._dataset.X, np.ndarray):
            self._matrix.idle_workers.clear()
            self._grower = create_grower(*arguments, 0)
            enable_node_threads(self._grower, self._growth, self._n_threads)
        self._stump_count += 1
        if self._grower and (stump := self._regrow_stump(self._grower)):
            classes = stump.value.argmax(axis=2).ravel().tolist()
            self._leaf_classes = classes[len(classes) // 2], classes[-1]
            correct, incorrect = self._splitter.sum_outcomes(*self._leaf_classes)
            return stump, correct, incorrect
        stump = grow_tree(*arguments, n_threads=self._n_threads)
        return stump, *mark_misclassified(
            stump.routes,
            stump.value[:, 0].argmax(axis=1),
            self._dataset.X,
            self._dataset.y,
            self._weights,
            self._is_misclassified,
        )

    def rescale_weights(self, correct_factor: float, incorrect_factor: float) -> None:
        """Multiply each row's weight by the factor of its outcome under the last stump."""
        if self._grower:
            self._splitter.rescale_weights(*self._leaf_classes, correct_factor, incorrect_factor)
        else:
            rescale_weights(
                self._weights, self._is_misclassified, correct_factor, incorrect_factor, _MIN_WEIGHT
            )

    def _regrow_stump(self, grower: Grower) -> Tree | None:
        """Return None, and take the weights back, if the splitter does not support them."""
        grower.register_worker(self._worker)
        next(grower.grow_subtree(self._worker, grower.create_root_task(self._worker), 2**62), None)
        if self._splitter.is_supported:
            return assemble_tree(self._dataset.X.shape[1], grower.finish_tree("impurity"))
        self._splitter.store_weights(self._weights)
        self._grower = None
        return None
