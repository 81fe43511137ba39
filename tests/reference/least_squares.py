"""Model trees by ``numpy.linalg.lstsq``, and edge-case tables to grow them on."""

import itertools

import numpy as np

UNREGULARIZED_PARAMETERS = {"ridge": 0, "extrapolation": None}
KINDS = (
    *("plain", "weights", "missing", "category", "collinear", "constant", "discrete"),
    *("heavy tails", "badly scaled", "nearly exact", "everything"),
)


def make_edge_case_table(kind, n_rows, seed):
    """X, y, weights and the category columns. The target is piecewise linear plus noise."""
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    X, weights, categories = rng.normal(size=(n_rows, 4)), np.ones(n_rows), []
    if kind == "discrete":
        X = rng.integers(-2, 3, X.shape) * 1.0
    y = np.abs(X[:, 0]) + X[:, 1] * (X[:, 2] > 0.3) + 0.3 * rng.normal(size=n_rows)
    if kind == "nearly exact":
        y = X @ [3, -2, 1, 5] + 1e-5 * y
    if kind in ("weights", "everything"):
        weights = rng.lognormal(0, 2, n_rows) * (rng.random(n_rows) < 0.9)
    if kind in ("category", "everything"):
        X[:, 3], categories = rng.integers(0, 5, n_rows), [3]
        y += X[:, 0] * (X[:, 3] % 2)
    if kind in ("collinear", "everything"):
        X = np.c_[X, X[:, 0], 3 * X[:, 1] - X[:, 2]]
    if kind in ("constant", "everything"):
        X = np.c_[X, np.full(n_rows, 0.1), 0.7 * (X[:, 2] > 0)]
    if kind == "heavy tails":
        X[:, :3] = np.sign(X[:, :3]) * np.exp(3 * np.abs(X[:, :3]))
    if kind in ("badly scaled", "everything"):
        X[:, :3] = X[:, :3] * [1e-9, 1e12, 1] + [0, 0, 1e3]
    if kind == "badly scaled":
        X[:, 3] += 1e9
        y = y * 1e-6 + 1e-3
    if kind in ("missing", "everything"):
        X[:, :4][rng.random((n_rows, 4)) < [0.2, 0, 0.1, 0.1]] = np.nan
    return X, y, weights, categories


def center_columns(Z, weights):
    """Return the columns minus their weighted means, with 0 for a missing value, and the means."""
    present = ~np.isnan(Z)
    first = np.nan_to_num(Z[present.argmax(axis=0), np.arange(Z.shape[1])])
    shifted = np.where(present, Z - first, 0)
    means = weights @ shifted / (weights @ present + ~present.any(axis=0))
    return np.where(present, shifted - means, 0), first + means


def fit_least_squares(Z, y, weights, ridge=0.0, prior=0.0):
    """The slopes and the summed squared error: minimum norm on centred, standardised columns."""
    roots = np.sqrt(weights)
    A, b = (
        roots[:, None] * center_columns(Z, weights)[0],
        roots * center_columns(y[:, None], weights)[0][:, 0],
    )
    scales = np.sqrt((A * A).sum(axis=0) / weights.sum())
    prior = np.where(scales > 0, prior, 0)
    scales[scales == 0] = np.inf
    system = np.r_[A / scales, np.sqrt(ridge) * np.eye(len(scales))]
    change = np.linalg.lstsq(system, np.r_[b - A @ prior, 0 * prior], rcond=1e-9)[0]
    slopes = prior + change / scales
    return slopes, ((b - A @ slopes) ** 2).sum()


def list_partitions(x, is_category):
    """Every split of one column, as its threshold (None for a subset) and the rows that go left."""
    missing = np.isnan(x)
    values = np.unique(x[~missing])
    if is_category:
        subsets = (s for k in range(len(values)) for s in itertools.combinations(values[1:], k))
        tests = [(None, np.isin(x, [values[0], *subset])) for subset in subsets]
    else:
        tests = [(t, x <= t) for t in [*(values[:-1] + values[1:]) / 2, np.inf]]
    for threshold, left in tests:
        for side in (left | missing, left) if missing.any() else (left,):
            yield threshold, side


class Node:
    """The rows of one node. A missing input is the node's mean, also on the sides of a split."""

    def __init__(self, X, y, weights, categories, min_rows=1):
        self.X, self.y, self.weights = X[weights > 0], y[weights > 0], weights[weights > 0]
        self.categories, self.min_rows = categories, min_rows
        inputs = np.delete(self.X, categories, axis=1)
        self.Z = np.where(np.isnan(inputs), center_columns(inputs, self.weights)[1], inputs)
        self.error = fit_least_squares(self.Z, self.y, self.weights)[1]

    def compute_split_error(self, left):
        return sum(
            fit_least_squares(self.Z[side], self.y[side], self.weights[side])[1]
            for side in (left, ~left)
        )

    def list_split_errors(self, feature):
        """The threshold and the error of each allowed split of one column."""
        return [
            (threshold, self.compute_split_error(left))
            for threshold, left in list_partitions(self.X[:, feature], feature in self.categories)
            if min(left.sum(), (~left).sum()) >= self.min_rows
        ]

    def find_min_error(self):
        return min(error for j in range(self.X.shape[1]) for _, error in self.list_split_errors(j))
