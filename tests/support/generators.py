"""Small tables and comparisons that several test packages use."""

import numpy as np
import pandas as pd
from numpy.testing import assert_array_equal

TREE_ARRAYS = ("children_right", "feature", "threshold", "missing_go_to_left", "value")
COLUMN_GENERATORS = {
    "continuous": lambda rng, n: rng.normal(size=n),
    "few_valued": lambda rng, n: rng.integers(0, rng.choice([2, 7, 40, 300]), n) * 1.0,
    "mostly_zero": lambda rng, n: rng.normal(size=n) * (rng.random(n) < 0.07),
    "heavy_tailed": lambda rng, n: rng.standard_cauchy(n) ** 5,
    "clustered": lambda rng, n: rng.choice([-1e6, 1, 1e3], n) + rng.normal(size=n) * 1e-9,
    "sorted": lambda rng, n: np.sort(rng.random(n))[:: rng.choice([1, -1])],
}


def make_regression_data(n_rows=200, seed=0):
    """Five columns that are exact in float32, and a noisy target of the first three."""
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, 5), np.float32).astype(np.float64)
    return X, 4 * X[:, 0] + np.sin(6 * X[:, 1]) + X[:, 2] + rng.normal(0, 0.3, n_rows)


def make_classification_data(n_rows=200, n_classes=3, seed=0):
    X, y = make_regression_data(n_rows, seed)
    edges = np.linspace(0.5, 4.5, n_classes + 1)[1:-1]
    return X, np.array(list("abcdefgh"))[np.searchsorted(edges, y)]


def make_mixed_frame(n_rows=200, seed=0):
    """A frame with text and missing values, and a target that depends on the text."""
    X, y = make_regression_data(n_rows, seed)
    color = np.array(["red", "green", "blue", "grey"])[(4 * X[:, 4]).astype(int)]
    frame = pd.DataFrame({"a": X[:, 0], "b": np.where(X[:, 3] < 0.2, np.nan, X[:, 1]), "c": color})
    return frame, y + 3 * np.isin(color, ["red", "blue"])


def assert_same_trees(first, second):
    for first_member, second_member in zip(first.estimators_, second.estimators_, strict=True):
        for name in TREE_ARRAYS:
            assert_array_equal(
                getattr(first_member.tree_, name), getattr(second_member.tree_, name)
            )
