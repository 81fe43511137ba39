"""An exhaustive threshold search in NumPy, for tables too large for `brute_force`.

Each row becomes a few sums (weight first), so that a side's cost follows from cumulative sums.
"""

import numpy as np


def compute_x_log_ratio(x, denominator):
    return x * np.log(np.where(x > 0, x / denominator, 1))


def compute_row_statistics(criterion, y, w):
    """Each row's sums, and the function from summed rows to their cost, up to a constant."""
    if criterion == "squared_error":
        centered_y = y - y[np.argmax(w)]
        centered_y = centered_y - np.average(centered_y, weights=w)
        return np.c_[w, w * centered_y], lambda s: -(s[..., 1] ** 2) / s[..., 0]
    if criterion == "poisson":
        center = np.average(y, weights=w)
        return np.c_[w, w * y], lambda s: np.where(
            s[..., 1] > 0, -compute_x_log_ratio(s[..., 1], s[..., 0] * center), np.inf
        )
    values, codes = np.unique(y, return_inverse=True)
    sums = np.c_[w, w[:, None] * (codes[:, None] == np.arange(len(values)))]

    def absolute_error(s):
        # Each gap between neighbouring values is crossed by the lighter side.
        below = s[..., 1:-1].cumsum(-1)
        return np.minimum(below, s[..., :1] - below) @ np.diff(values)

    return sums, {
        "absolute_error": absolute_error,
        "gini": lambda s: (s[..., 1:] * (s[..., :1] - s[..., 1:])).sum(-1) / s[..., 0],
        "entropy": lambda s: -compute_x_log_ratio(s[..., 1:], s[..., :1]).sum(-1) / np.log(2),
        "zero_one": lambda s: s[..., 0] - s[..., 1:].max(-1),
    }[criterion]


def compute_node_cost(criterion, y, w):
    sums, cost = compute_row_statistics(criterion, y, w)
    if criterion == "squared_error":
        return (sums[:, 1] ** 2 / w).sum()
    if criterion == "poisson":
        return w @ compute_x_log_ratio(y, np.average(y, weights=w))
    return cost(sums.sum(0))


def compute_all_gains(criterion, X, y, w, min_samples_leaf):
    """Gains indexed by column, index in that column's order, and side (0: missing left).

    Flattened, that is the order in which ties are broken. Also returns the sorted columns.
    """
    sums, cost = compute_row_statistics(criterion, y, w)
    n_rows, n_columns = X.shape
    order = np.argsort(X.T, axis=1)
    sorted_columns = np.take_along_axis(X.T, order, axis=1)
    gains = np.full((n_columns, n_rows - 1, 2), -np.inf)
    step = max(1, 200_000 // sums.size)
    for start in range(0, n_columns, step):
        x, rows = sorted_columns[start : start + step], sums[order[start : start + step]]
        missing = np.isnan(x)
        missing_sums = (rows * missing[..., None]).sum(1, keepdims=True)
        rows = rows * ~missing[..., None]
        below, above = rows.cumsum(1)[:, :-1], rows[:, ::-1].cumsum(1)[:, -2::-1]
        between, n_missing = x[:, :-1] < x[:, 1:], missing.sum(1, keepdims=True)
        sides = [
            (below + missing_sums, above, between & (n_missing > 0), n_missing),
            (below, above + missing_sums, between | (missing[:, 1:] & ~missing[:, :-1]), 0),
        ]
        for side, (left, right, valid, n_added) in enumerate(sides):
            n_left = np.arange(1, n_rows) + n_added
            valid = valid & (np.minimum(n_left, n_rows - n_left) >= min_samples_leaf)
            after = cost(left[valid]) + cost(right[valid])
            gains[start : start + step, :, side][valid] = cost(sums.sum(0)) - after
    return gains, sorted_columns


def compute_subset_gains(criterion, codes, y, w, subsets):
    """The gain of sending left each row of `subsets`, a 0/1 matrix with a column per category."""
    sums, cost = compute_row_statistics(criterion, y, w)
    category_sums = (codes == np.arange(subsets.shape[1])[:, None]) @ sums
    return cost(sums.sum(0)) - cost(subsets @ category_sums) - cost((1 - subsets) @ category_sums)
