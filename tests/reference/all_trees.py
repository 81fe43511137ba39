"""The least cost among all trees of a limited depth, by enumeration without any bound."""

from functools import cache
from itertools import combinations

import numpy as np


def list_splits(X, categorical_columns=()):
    """Return a mask of the left rows for every threshold, side of missing values and subset."""
    masks = [np.zeros(len(X), bool)]
    for column, x in enumerate(X.T):
        values, is_missing = np.unique(x[~np.isnan(x)]), np.isnan(x)
        if column in categorical_columns:
            subsets = (s for size in range(len(values)) for s in combinations(values, size + 1))
            known = [np.isin(x, subset) for subset in subsets]
        else:
            known = [x <= value for value in values]
        masks += known + [mask | is_missing for mask in known]
    return np.unique(masks, axis=0)


def compute_leaf_costs(sums, criterion, cost_matrix):
    """`sums` has the statistics of `find_min_cost` on its first axis, without the row count."""
    if criterion == "squared_error":
        return sums[2] - sums[1] ** 2 / sums[0].clip(1e-9)
    weights = sums.sum(axis=0)
    if criterion == "gini":
        return weights - (sums**2).sum(axis=0) / weights.clip(1e-9)
    costs = 1 - np.eye(len(sums)) if cost_matrix is None else cost_matrix
    return np.tensordot(costs.T, sums, 1).min(axis=0)


def find_min_cost(splits, y, weights, criterion, depth, leaf_limits, alpha, cost_matrix):
    """Return the least weighted mean loss plus `alpha` for each leaf. Classes are 0, 1, ...

    `leaf_limits` has the minimum row count and the minimum fraction of the weight.
    """
    min_rows, min_fraction = leaf_limits
    weights = weights / weights.sum()
    powers = y ** np.arange(3)[:, None]
    columns = powers if criterion == "squared_error" else y == np.arange(y.max() + 1)[:, None]
    statistics = np.vstack([weights > 0, weights * columns])

    def score_leaves(sums):
        costs = compute_leaf_costs(sums[1:], criterion, cost_matrix) + alpha
        fractions = sums[1] if criterion == "squared_error" else sums[1:].sum(axis=0)
        return np.where((sums[0] >= min_rows) & (fractions >= min_fraction - 1e-13), costs, np.inf)

    def score_stumps(nodes, rows):
        """Return the least cost at depth 1 for each mask in `nodes`, all within `rows`."""
        members = nodes[:, rows] * statistics[:, None, rows]
        left, totals = members @ splits[:, rows].T.astype(float), members.sum(axis=2)
        costs = score_leaves(left) + score_leaves(totals[:, :, None] - left)
        return np.minimum(costs.min(axis=1), score_leaves(totals))

    @cache
    def score_node(mask, depth):
        rows = np.frombuffer(mask, bool)
        cost = score_stumps(rows[None], rows)[0]
        if depth == 1 or rows.sum() < 2 * min_rows:
            return cost
        lefts = np.array(list({mask.tobytes(): mask for mask in splits & rows}.values()))
        if depth == 2:
            return min(cost, (score_stumps(lefts, rows) + score_stumps(~lefts, rows)).min())
        for left in lefts:
            sides = left.tobytes(), (rows & ~left).tobytes()
            cost = min(cost, sum(score_node(side, depth - 1) for side in sides))
        return cost

    return score_node((weights > 0).tobytes(), depth)
