"""Cost-complexity pruning: the weakest-link sequence of subtrees."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treecore._common.arrays import Floats, Ints
from treecore._tree.decisions import compute_expected_costs
from treecore._tree.tree import Tree

from . import kernels

# A gain is a difference of costs, so its rounding error is relative to the cost of its node.
GAIN_TOLERANCE = 1e-13


class PruningPath(NamedTuple):
    """The weakest-link sequence of subtrees, from the largest down to the root alone.

    Attributes
    ----------
    ccp_alphas : ndarray
        Strictly increasing from 0. Subtree ``k`` is best from ``ccp_alphas[k]`` up to the next.
    costs : ndarray
        The summed cost of each subtree's leaves.
    n_leaves : ndarray
    """

    ccp_alphas: Floats
    costs: Floats
    n_leaves: NDArray[np.intp]

    @property
    def impurities(self) -> Floats:
        """scikit-learn's name for ``costs``."""
        return self.costs


def validate_alpha(alpha: Any, parameter: str) -> float:
    """Return ``alpha`` as a float, or raise an error that names `parameter` if it is invalid."""
    is_number = isinstance(alpha, Real) and not isinstance(alpha, bool)
    if not (is_number and alpha >= 0):
        error = ValueError if is_number else TypeError
        raise error(f"{parameter} must be a number of at least 0, not {alpha!r}.")
    return float(alpha)


def unscale_cost_checked(tree: Tree, costs: Floats, description: str) -> Floats:
    """Return `costs` in the target's units; raise ValueError if they are outside float64."""
    converted = tree.in_own_units(costs)
    if not np.array_equal(tree.in_own_units(converted, -1), costs, equal_nan=True):
        raise ValueError(f"{description} overflow or underflow float64. Rescale y and fit again.")
    return converted


def compute_error_costs(tree: Tree, cost_matrix: Floats | None = None) -> Floats:
    """Return the training weight that each node misclassifies, or its cost, over the total."""
    fractions = tree.weighted_n_node_samples / tree.weighted_n_node_samples[0]
    if cost_matrix is not None:
        return compute_expected_costs(tree.value[:, 0], cost_matrix).min(axis=1) * fractions
    # Summing the minority probabilities avoids the cancellation of 1 - max in an almost pure node.
    minority_probabilities = np.sort(tree.value, axis=2)[:, :, :-1]
    return minority_probabilities.sum(axis=2).mean(axis=1) * fractions


@dataclass(frozen=True)
class WeakestLinks:
    """The steps in which increasing alpha prunes a tree.

    Attributes
    ----------
    steps : ndarray of shape (n_nodes,)
        The first step in which each node is not a split.
    alphas, earliest : ndarray of shape (n_steps,)
        The alpha at which each step begins, and the minimum that equals it up to rounding. Like
        `costs`, they are in the tree's units.
    """

    tree: Tree
    costs: Floats
    steps: Ints
    alphas: Floats
    min_alphas: Floats

    @classmethod
    def from_costs(cls, tree: Tree, costs: Floats) -> WeakestLinks:
        """Find the steps for these costs of the nodes as leaves."""
        if not np.isfinite(costs).all():
            raise ValueError("The tree's costs are not finite. Rescale y and fit again.")
        alphas, margins = kernels.find_weakest_links(tree.children_right, costs, GAIN_TOLERANCE)
        group_roots = np.flatnonzero((alphas > 0) & (alphas < np.inf))
        order = group_roots[alphas[group_roots].argsort()]
        return cls(tree, costs, *kernels.assign_steps(tree.children_right, alphas, margins, order))

    def find_step(self, alpha: Any) -> Any:
        """Return the step that applies at each `alpha`, given in the tree's units."""
        return self.min_alphas.searchsorted(alpha, side="right") - 1

    def find_leaves(self, alpha: float) -> NDArray[np.bool_]:
        """Mark the non-split nodes of the smallest subtree of minimum cost at ``alpha``."""
        return self.steps <= self.find_step(self.tree.in_own_units(alpha, -1))

    def sum_over_leaves(self, values: Floats) -> Floats:
        """For each step, the sum of per-node ``values`` over its leaves."""
        return kernels.sum_over_leaves(self.tree.children_right, self.steps, values)

    def path(self) -> PruningPath:
        pruned_split_counts = np.bincount(self.steps)
        n_leaves = 1 + self.tree.node_count - pruned_split_counts.cumsum()
        alphas = unscale_cost_checked(self.tree, self.alphas, "The alphas of pruning")
        costs = unscale_cost_checked(
            self.tree, self.sum_over_leaves(self.costs), "The tree's costs"
        )
        return PruningPath(alphas, costs, n_leaves)


def prune_tree(tree: Tree, alpha: float) -> Tree:
    """Return the smallest subtree of minimum summed leaf impurity + ``alpha`` x leaves."""
    return tree.collapsed(WeakestLinks.from_costs(tree, tree.costs).find_leaves(alpha))
