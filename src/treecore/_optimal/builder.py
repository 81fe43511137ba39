"""Find the tree of least cost: grow a greedy one, then search for better ones."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from treecore._common.arrays import Floats
from treecore._data.dataset import Dataset
from treecore._data.sparse import densify_matrix
from treecore._growth.builder import grow_tree, quantize
from treecore._growth.parameters import GrowthParameters
from treecore._growth.targets import Targets
from treecore._pruning.cost_complexity import WeakestLinks, compute_error_costs
from treecore._tree.tree import LEAF, Tree

from .context import SearchContext
from .features import create_features
from .flatten import build_tree
from .objective import create_objective
from .root_search import search_trees
from .splits import extract_splits

MAX_DEPTH = 8  # as in state.pxi
MAX_VALUES = 200_000_000  # rows times columns
MAX_NEGLIGIBLE_GAP = 1e-4  # from a worst-case bound on rounding errors
MAX_CLASSES = 1000
MAX_THREAD_BYTES = 2**31  # the working memory of all threads


class SearchResult(NamedTuple):
    """`gap` bounds the fraction of the tree's cost that another tree could save.

    A finished search has a gap only if rounding hides the differences between trees.
    """

    tree: Tree
    gap: float
    is_finished: bool


def _check_size(dataset: Dataset) -> None:
    row_count, column_count = dataset.X.shape
    if row_count * column_count > MAX_VALUES:
        raise ValueError(
            f"X has {row_count:,} rows and {column_count:,} columns, but an optimal tree takes "
            f"at most {MAX_VALUES:,} values. Use a subset of the rows or of the columns."
        )
    if dataset.n_classes and dataset.n_classes[0] > MAX_CLASSES:
        raise ValueError(
            f"y has {dataset.n_classes[0]:,} classes, but an optimal tree takes at most "
            f"{MAX_CLASSES:,}. Merge some, or use ClassificationTree."
        )


class OptimalTreeBuilder:
    """Searches one dataset, under any weights and penalty. Threads may share it."""

    def __init__(self, dataset: Dataset, parameters: GrowthParameters, n_threads: int) -> None:
        _check_size(dataset)
        self.dataset, self.parameters = dataset, parameters
        self.X = densify_matrix(dataset.X)
        self.matrix = quantize(self.X, dataset.schema.n_categories, n_threads)
        self.targets = Targets(dataset.y, dataset.n_classes)
        self.cost_matrix = dataset.cost_matrix if parameters.criterion == "zero_one" else None

    def find_tree(
        self,
        weights: Floats | None,
        alpha: float,
        deadline: float,
        n_threads: int,
        report_gap: Callable[[float], object] | None = None,
        start: Tree | None = None,
    ) -> SearchResult:
        """Minimize the cost plus `alpha` for each leaf.

        `start` is an earlier result for the same `weights`, which the new one is no worse than.
        """
        greedy_tree = self._grow_greedy_tree(weights, n_threads)
        initial_trees = [self._prune_tree(t, alpha) for t in (greedy_tree, start) if t is not None]
        initial_tree = min(initial_trees, key=lambda tree: self._compute_cost(tree, alpha))
        targets, parameters = self.targets, self.parameters
        weights = np.ones(len(self.X)) if weights is None else weights
        rows = slice(None) if weights.all() else np.flatnonzero(weights)
        X, weights = self.X[rows], weights[rows]
        objective = create_objective(
            parameters,
            targets.scaled_y[rows, 0],
            weights,
            targets.max_classes,
            self.cost_matrix,
            float(greedy_tree.in_own_units(alpha, -1)),
        )
        n_categories, depth = self.dataset.schema.n_categories, parameters.max_depth or MAX_DEPTH
        features = create_features(
            X, n_categories, objective, parameters.category_penalty, greedy_tree, deadline
        )
        if features is None:
            return SearchResult(initial_tree, 1.0, False)
        if not len(features.columns):
            return SearchResult(initial_tree, 0.0, True)
        n_threads = max(1, min(n_threads, MAX_THREAD_BYTES // (2 * depth * features.order.nbytes)))
        context = SearchContext(objective, features, deadline, n_threads)
        initial = context.evaluate_tree(extract_splits(initial_tree, features, X), features.order)
        best, gap = initial, 1.0
        for best, bound in search_trees(context, initial, depth):
            gap = 1 - max(bound, 0) / best.cost if best.cost - bound > objective.tolerance else 0.0
            if report_gap:
                report_gap(gap)
        tree = build_tree(best.tree, features, X, n_categories, targets, rows, weights)
        # The search rounds weights, which matters only if their ratios are extreme.
        trees = self._prune_tree(tree, alpha), initial_tree
        tree = min(trees, key=lambda tree: self._compute_cost(tree, alpha))
        cost, gap = abs(self._compute_cost(tree, alpha)), gap if context.is_timed_out else 0.0
        if 0 < cost * MAX_NEGLIGIBLE_GAP < objective.resolution:
            gap = min(gap + objective.resolution / cost, 1.0)
        return SearchResult(tree, gap, not context.is_timed_out)

    def compute_node_costs(self, tree: Tree) -> Floats:
        """Return each node's cost as a leaf, in the tree's units."""
        if self.parameters.criterion == "zero_one":
            return compute_error_costs(tree, self.cost_matrix)
        return tree.costs

    def _grow_greedy_tree(self, weights: Floats | None, n_threads: int) -> Tree:
        growth = replace(
            self.parameters, criterion="gini" if self.targets.n_classes else "squared_error"
        )
        return grow_tree(self.matrix, self.targets, growth, weights, n_threads=n_threads)

    def _prune_tree(self, tree: Tree, alpha: float) -> Tree:
        links = WeakestLinks.from_costs(tree, self.compute_node_costs(tree))
        return tree.collapsed(links.find_leaves(alpha))

    def _compute_cost(self, tree: Tree, alpha: float) -> float:
        leaf_costs = self.compute_node_costs(tree)[tree.children_left == LEAF]
        return float(leaf_costs.sum() + tree.in_own_units(alpha, -1) * tree.n_leaves)
