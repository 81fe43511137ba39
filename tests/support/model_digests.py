"""Fits that together cover every kernel, and a digest of each fitted model's bits."""

import hashlib
from functools import partial

import numpy as np

from treecore import (
    BoostedStumps,
    ClassificationBooster,
    ClassificationForest,
    ClassificationTree,
    ModelTree,
    RegressionBooster,
    RegressionForest,
    RegressionTree,
    Stump,
)

TREE_ARRAYS = (
    *("children_right", "feature", "threshold", "missing_go_to_left", "level_codes"),
    *("level_goes_left", "value", "impurity", "n_node_samples", "weighted_n_node_samples"),
)
LINEAR_ARRAYS = ("coef", "center", "low", "high", "output_range")
FOREST_PARAMETERS = {"n_estimators": 3, "random_state": 0}
BOOSTER = {"n_estimators": 2, "subsample": 0.8, "random_state": 0}
ESTIMATORS = {
    "squared_error": (RegressionTree, "number"),
    "absolute_error": (partial(RegressionTree, criterion="absolute_error", max_depth=5), "number"),
    "poisson": (partial(RegressionTree, criterion="poisson"), "number"),
    "two outputs": (partial(RegressionTree, max_depth=7), "two numbers"),
    "best first": (partial(RegressionTree, max_leaf_nodes=40), "number"),
    "monotonic": (partial(RegressionTree, monotonic_cst={0: 1}, max_depth=7), "number"),
    "cross-validated": (partial(RegressionTree, ccp_alpha="cv", cv=3, max_depth=5), "number"),
    "gini": (ClassificationTree, "two classes"),
    "gini, many classes": (partial(ClassificationTree, max_depth=7), "many classes"),
    "entropy": (partial(ClassificationTree, criterion="entropy"), "two classes"),
    "entropy, many classes": (
        partial(ClassificationTree, criterion="entropy", max_depth=6),
        "many classes",
    ),
    "stump": (Stump, "many classes"),
    "boosting": (partial(BoostedStumps, 5), "two classes"),
    "exact booster": (partial(RegressionBooster, "tweedie", splitter="best", **BOOSTER), "number"),
    "linear booster": (
        partial(ClassificationBooster, linear_leaves=True, **BOOSTER),
        "many classes",
    ),
    "regression forest": (partial(RegressionForest, max_features=3, **FOREST_PARAMETERS), "number"),
    "classification forest": (partial(ClassificationForest, **FOREST_PARAMETERS), "many classes"),
    "random splits": (partial(RegressionForest, splitter="random", **FOREST_PARAMETERS), "number"),
    "model tree": (partial(ModelTree, max_depth=3), "number"),
    "unregularized model tree": (
        partial(ModelTree, ridge=0, extrapolation=None, max_depth=2),
        "number",
    ),
}


def make_digest_data(n_rows, has_mixed_features):
    """Return X, targets by name, weights and the categorical columns."""
    rng = np.random.default_rng(n_rows)
    X = np.c_[
        rng.normal(size=(n_rows, 5)),
        rng.exponential(size=n_rows) * (rng.random(n_rows) < 0.2),
        rng.integers(0, [2, 6, 20], (n_rows, 3)),
    ]
    y = np.abs(X[:, 0] + X[:, 1] * X[:, 2] + X[:, 5] + X[:, 7] % 2 + X[:, 8] % 3 + X[:, 4] / 2)
    y += rng.random(n_rows)
    targets = {
        "number": y,
        "two numbers": np.c_[y, X[:, 3] + y],
        "two classes": y > 2.5,
        "many classes": y.clip(0, 5).astype(int),
    }
    if not has_mixed_features:
        return X, targets, None, "auto"
    X[rng.random(X.shape) < 0.1] = np.nan
    return X, targets, rng.uniform(0.1, 3, n_rows), [7, 8]


def fit_case(name, n_rows, has_mixed_features, n_jobs=1):
    """Return the fitted estimator and its table."""
    create_estimator, target = ESTIMATORS[name]
    X, targets, weights, categories = make_digest_data(n_rows, has_mixed_features)
    model = create_estimator(categorical_features=categories, n_jobs=n_jobs)
    return model.fit(X, targets[target], weights), X


def compute_model_digest(model, X):
    """Hash the arrays of every tree, and the outputs for ``X``."""
    arrays = [getattr(model, "predict_proba", model.predict)(X)]
    for member in getattr(model, "estimators_", [model]):
        tree = member.tree_
        arrays += [getattr(tree, name) for name in TREE_ARRAYS]
        arrays += [getattr(tree.linear, name) for name in LINEAR_ARRAYS if tree.linear]
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()
