"""The orders of the rows whose cuts are the candidate splits."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import permutations
from time import monotonic
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treecore._common.arrays import Floats, Indices, Ints
from treecore._common.dispatch import load_kernel
from treecore._tree.tree import Tree

from .objective import Objective

MAX_ENUMERATED_CATEGORIES = 5
MAX_UNCHECKED_CATEGORIES = 12  # as in the chance correction of the greedy search
# Of the sum of squares between categories. Noise has about 1.
MAX_CHANCE_FRACTION = 0.5
MAX_CLASS_ORDERS = 3


@dataclass(frozen=True)
class Features:
    """Orders of the rows. A column has none, one or several.

    Attributes
    ----------
    columns : ndarray of shape (n_features,)
    ranks : ndarray of shape (n_features, n_rows)
    order : ndarray of shape (n_features, n_rows)
        Row indices by increasing rank.
    """

    columns: Indices
    ranks: Ints
    order: Ints


def create_features(
    X: NDArray[Any],
    n_categories: Ints,
    objective: Objective,
    category_penalty: float,
    greedy_tree: Tree,
    deadline: float,
) -> Features | None:
    """Return orders whose cuts include every split of `greedy_tree`; None after `deadline`."""
    entries = []
    for column, values in enumerate(X.T):
        if monotonic() >= deadline:
            return None
        if n_categories[column]:
            subsets = _list_left_subsets(greedy_tree, column)
            orders = _generate_category_orders(values, objective, category_penalty, subsets)
        else:
            orders = _generate_number_orders(np.ascontiguousarray(values))
        entries += [(column, ranks, order) for ranks, order in orders if ranks[order[-1]]]
    # Adjacent features share a vector, which is scanned for as many bins as the longest has.
    entries.sort(key=lambda entry: -entry[1][entry[2][-1]])
    columns, ranks, order = ([entry[k] for entry in entries] for k in range(3))
    return Features(np.array(columns, np.intp), np.array(ranks), np.array(order))


def _rank_values(values: NDArray[Any]) -> tuple[Ints, Ints]:
    """Return the dense ranks of `values`, and the indices that sort them."""
    return load_kernel("_optimal.solver").rank_values(np.ascontiguousarray(values, float))


def _generate_number_orders(values: NDArray[Any]) -> Iterator[tuple[Ints, Ints]]:
    is_missing = np.isnan(values)
    if is_missing.any():
        yield _rank_values(np.where(is_missing, np.inf, values))
        yield _rank_values(np.where(is_missing, -np.inf, values))
    else:
        yield _rank_values(values)


def _list_left_subsets(tree: Tree, column: int) -> list[list[int]]:
    """List the categories that each split on `column` sends left; -1 stands for missing values."""
    return [
        [*sides[0].tolist(), *[-1] * int(tree.missing_go_to_left[node])]
        for node in np.flatnonzero(tree.feature == column).tolist()
        if (sides := tree.levels_at(node))
    ]


def _generate_category_orders(
    values: NDArray[Any], objective: Objective, penalty: float, subsets: list[list[int]]
) -> Iterator[tuple[Ints, Ints]]:
    codes, categories = np.unique(np.nan_to_num(values, nan=-1), return_inverse=True)
    if len(codes) <= MAX_ENUMERATED_CATEGORIES:
        keys = list(_find_covering_ranks(len(codes)))
    else:
        is_checked = (codes >= 0).sum() > MAX_UNCHECKED_CATEGORIES
        keys = _rank_by_target(categories, objective, penalty if is_checked else 0)
        for subset in subsets:
            is_left = np.isin(codes, subset)
            if not any(is_cut(ranks, is_left) or is_cut(ranks, ~is_left) for ranks in keys):
                keys.append(np.where(is_left, 0, 1))
    return (_rank_values(key[categories]) for key in keys)


def is_cut(ranks: NDArray[Any], is_left: NDArray[np.bool_]) -> bool:
    """Whether every rank marked in `is_left` is below every other."""
    return bool(ranks[is_left].max() < ranks[~is_left].min())


@cache
def _find_covering_ranks(category_count: int) -> tuple[Indices, ...]:
    """Return a few orders of the categories whose cuts are all their divisions into two sets."""
    divisions = {
        order: {
            frozenset(order[:cut] if 0 in order[:cut] else order[cut:])
            for cut in range(1, category_count)
        }
        for order in permutations(range(category_count))
    }
    remaining, orders = set().union(*divisions.values()), []
    while remaining:
        orders.append(max(divisions, key=lambda order: len(divisions[order] & remaining)))
        remaining -= divisions[orders[-1]]
    return tuple(np.argsort(order) for order in orders)


def _rank_by_target(categories: Indices, objective: Objective, penalty: float) -> list[Indices]:
    """Rank the categories by mean target, or by the fraction of each of the heaviest classes.

    An order is left out if chance explains too much of the differences between the means.
    """
    weights, y = objective.rows.T
    targets: list[Floats] = [y]
    if objective.criterion != "squared_error":
        class_weights = np.bincount(y.astype(np.intp), weights)
        labels = np.argsort(-class_weights, kind="stable")[: np.count_nonzero(class_weights)]
        labels = labels[: MAX_CLASS_ORDERS if len(labels) > 2 else 1]
        targets = [(y == label).astype(float) for label in labels]
    counts, totals = np.bincount(categories), np.bincount(categories, weights).clip(1)
    ranks = []
    for target in targets:
        residuals = weights * (target - np.average(target, weights=weights))
        between = (np.square(np.bincount(categories, residuals)) / counts).sum()
        chance = (np.bincount(categories, np.square(residuals)) / counts).sum()
        if penalty * chance <= MAX_CHANCE_FRACTION * between:
            means = np.bincount(categories, weights * target) / totals
            ranks.append(means.argsort(kind="stable").argsort())
    return ranks
