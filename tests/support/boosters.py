"""Tables and estimators for the tests of gradient boosting."""

import numpy as np

from treecore import ClassificationBooster, RegressionBooster


def make_table(row_count=600, seed=0, missing_fraction=0.0):
    """Five columns, of which the last has few values, and a noisy target that is positive."""
    rng = np.random.default_rng(seed)
    X = np.c_[rng.random((row_count, 4)), rng.integers(0, 5, row_count)]
    y = 2 + 2 * np.sin(6 * X[:, 0]) * X[:, 1] + X[:, 2] + X[:, 4] % 2 + rng.random(row_count)
    X[rng.random(X.shape) < missing_fraction] = np.nan
    return X, y


def create_booster(y, **parameters):
    """A seeded booster; a classifier if `y` has integers or booleans."""
    booster_class = ClassificationBooster if y.dtype.kind in "ib" else RegressionBooster
    return booster_class(**{"random_state": 0} | parameters)


def make_classes(y, class_count):
    return np.digitize(y, np.quantile(y, np.arange(1, class_count) / class_count))


def get_trees(model):
    return [member.tree_ for member in model.estimators_]
