"""The loss of validation rows at the nodes of a tree."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from treecore._common.arrays import Floats, Indices, Ints
from treecore._common.threads import check_cancellation
from treecore._data.sparse import EncodedMatrix
from treecore._tree.tree import Tree

from . import kernels

# loss(tree)(nodes, rows): the unweighted loss of row rows[i] if nodes[i] were its leaf.
NodeLoss = Callable[[Tree], Callable[[Indices, Indices], Floats]]

LOSS_TOLERANCE = 1e-12
# Few enough (row, node) pairs for the arrays of one call of a NodeLoss to stay in the cache.
PAIR_BATCH_SIZE = 2**14


@dataclass(frozen=True)
class ValidationSet:
    """An encoded table on which trees are scored, with a weight and a loss for every row.

    `scaled_weights` are at most 1, so that products with losses stay in range.
    """

    X: EncodedMatrix
    weights: Floats
    scaled_weights: Floats
    loss: NodeLoss

    @classmethod
    def from_weights(
        cls, X: EncodedMatrix, weights: Floats | None, loss: NodeLoss
    ) -> ValidationSet:
        if weights is None:
            ones = np.ones(len(X))
            return cls(X, ones, ones, loss)
        return cls(X, weights, weights / weights.max(), loss)

    def sum_node_losses(
        self, tree: Tree, steps: Ints, rows: Indices, leaves: Indices, loss_scale: float = 1.0
    ) -> Floats:
        """Sum the weighted losses, and their squares, of the ``rows`` that pass each node.

        The result has shape (n_nodes, 2). Nodes that are a leaf at no step are left at 0.
        """
        links, loss = kernels.link_ancestors(tree.children_right, steps), self.loss(tree)
        # In leaf order, consecutive rows have the same ancestors.
        leaf_row_keys = np.sort(leaves.astype(np.int64) << 32 | rows)
        sums = np.zeros((tree.node_count, 2))
        while len(leaf_row_keys):
            check_cancellation()
            nodes, pair_rows, key_count = kernels.list_ancestor_pairs(
                links, leaf_row_keys, PAIR_BATCH_SIZE, steps[0] + 1
            )
            losses = np.ascontiguousarray(loss(nodes, pair_rows), np.float64)
            kernels.add_losses(sums, nodes, pair_rows, losses, self.scaled_weights, loss_scale)
            leaf_row_keys = leaf_row_keys[key_count:]
        return sums

    def costs(self, tree: Tree) -> Floats:
        """Return the contribution of each node, as a leaf, to the mean loss of all the rows."""
        rows = np.flatnonzero(self.weights)
        steps = tree.max_depth - tree.depths  # so that every node is a leaf at some step
        sums = self.sum_node_losses(tree, steps, rows, tree.apply(self.X)[rows])
        return sums[:, 0] / self.scaled_weights.sum()
