"""Quantile regression forests (Meinshausen, 2006).

Each tree spreads an equal mass over the training rows in a new row's leaf, in proportion to their
weights. A quantile is the least target at which the summed mass reaches the requested fraction.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from treecore._common.arrays import Floats, Ints
from treecore._common.threads import check_cancellation, limit_thread_count, run_tasks
from treecore._data.sparse import EncodedMatrix
from treecore._model.model import Model
from treecore._model.results import StoredResults, check_array, omit_none
from treecore._tree.tree import LEAF

from .leaf_ranks import group_ranks_by_leaf, select_ranks

_LEAVES_PER_BLOCK = 2**20


@dataclass(frozen=True, eq=False)
class LeafTargets:
    """The training targets in each leaf. docs/model-file.md describes the fields."""

    targets: Floats
    starts: Ints
    ranks: Ints
    shares: Floats | None = None

    def encode(self) -> StoredResults:
        return omit_none(**vars(self))

    @classmethod
    def decode(cls, stored: StoredResults, model: Model) -> Self:
        """Validate the dtypes and shapes that the kernel relies on, and then the contents."""
        data, tree_count = cls(**stored), len(model.trees)
        target_count, row_count = np.size(data.targets), np.size(data.ranks) // tree_count
        if not 0 < target_count <= row_count < 2**31:
            raise ValueError(f"leaf_targets has {target_count} targets for {row_count} rows")
        check_array("leaf_targets.targets", data.targets, np.float64, (target_count,))
        check_array(
            "leaf_targets.starts", data.starts, np.int32, (int(_compute_offsets(model)[-1]),)
        )
        check_array("leaf_targets.ranks", data.ranks, np.int32, (tree_count, row_count))
        if data.shares is not None:
            check_array("leaf_targets.shares", data.shares, np.float64, data.ranks.shape)
        if not (np.isfinite(data.targets).all() and (data.targets[1:] > data.targets[:-1]).all()):
            raise ValueError("leaf_targets.targets is not finite and increasing")
        if not 0 <= data.ranks.min() <= data.ranks.max() < target_count:
            raise ValueError("leaf_targets.ranks has an entry that is not an index in targets")
        counts = np.bincount(data.ranks[0], minlength=target_count)
        all_starts = np.split(data.starts, _compute_offsets(model)[1:-1])
        for index, (tree, starts) in enumerate(zip(model.trees, all_starts, strict=True)):
            data._validate_leaves(index, starts, tree.children_left == LEAF, counts)
        return data

    def _validate_leaves(
        self, index: int, starts: Ints, is_leaf: NDArray[np.bool_], counts: NDArray[np.intp]
    ) -> None:
        """Check that one tree's leaves partition the rows. Target i occurs `counts[i]` times."""
        ranks, sizes = self.ranks[index], np.diff(starts.astype(np.int64))
        if starts[0] or starts[-1] != len(ranks) or (np.sign(sizes) != is_leaf).any():
            raise ValueError("leaf_targets.starts does not divide the rows among the leaves")
        is_last = np.zeros(len(ranks), bool)
        is_last[starts[1:][is_leaf] - 1] = True
        if not (
            (is_last[:-1] | (ranks[:-1] <= ranks[1:])).all()
            and counts.all()
            and (np.bincount(ranks, minlength=len(counts)) == counts).all()
        ):
            raise ValueError("leaf_targets.ranks does not list each row once, in order in its leaf")
        if self.shares is not None:
            shares = self.shares[index]
            is_increasing = is_last[:-1] | (shares[:-1] <= shares[1:])
            if not (is_increasing.all() and shares.min() >= 0 and (shares[is_last] == 1).all()):
                raise ValueError("leaf_targets.shares does not increase to 1 in each leaf")


def build_leaf_targets(
    model: Model, X: EncodedMatrix, y: Floats, weights: Floats | None, n_threads: int
) -> LeafTargets:
    """Record which training targets each leaf contains, whether or not its tree drew them."""
    order = y.argsort(kind="stable")
    if weights is not None:
        order = order[weights[order] > 0]
        weights = np.maximum(weights[order] / weights.max(), np.finfo(float).tiny)
    targets, inverse = np.unique(y[order], return_inverse=True)
    row_ranks = inverse.astype(np.int32)
    offsets = _compute_offsets(model)
    starts = np.zeros(offsets[-1], np.int32)
    ranks = np.empty((len(model.trees), len(order)), np.int32)
    shares = None if weights is None else np.empty(ranks.shape)

    def group_tree_ranks(index: int) -> None:
        group_ranks_by_leaf(
            model.trees[index].apply(X)[order],
            row_ranks,
            weights,
            starts[offsets[index] : offsets[index + 1]],
            ranks[index],
            None if shares is None else shares[index],
        )

    run_tasks(group_tree_ranks, range(len(model.trees)), n_threads)
    return LeafTargets(targets, starts, ranks, shares)


def predict_quantiles(
    model: Model, leaf_targets: LeafTargets, X: EncodedMatrix, fractions: Floats, n_threads: int
) -> Floats:
    """The quantiles of each row of an encoded matrix, shaped (n_rows, n_fractions)."""
    offsets, n_trees, targets = _compute_offsets(model), len(model.trees), leaf_targets.targets
    arrays = leaf_targets.starts, leaf_targets.ranks, leaf_targets.shares
    sorted_fractions, columns = np.unique(fractions, return_inverse=True)
    quantiles = np.empty((X.shape[0], len(fractions)))

    def predict_block(rows: slice) -> None:
        check_cancellation()
        nodes = model.apply(X[rows])
        nodes += offsets[:-1]
        ranks = np.empty((len(nodes), len(sorted_fractions)), np.intp)
        select_ranks(nodes, *arrays, len(targets), sorted_fractions, ranks)
        quantiles[rows] = targets[ranks[:, columns]]

    n_threads = limit_thread_count(n_threads, 50 * X.shape[0] * n_trees)
    size = max(1, min(-(-X.shape[0] // n_threads), _LEAVES_PER_BLOCK // n_trees))
    size = -(-size // (1 + len(sorted_fractions) // 16))
    run_tasks(
        predict_block, [slice(row, row + size) for row in range(0, X.shape[0], size)], n_threads
    )
    return quantiles


def _compute_offsets(model: Model) -> NDArray[np.intp]:
    """Where each tree's part of ``starts`` begins, and where the last one ends."""
    return np.cumsum([0, *(tree.node_count + 1 for tree in model.trees)], dtype=np.intp)
