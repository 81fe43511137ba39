"""Write every kind of stored model, with a snapshot of its attributes and outputs.

Run ``python stored_models.py DIRECTORY`` with the release whose models are to be kept. Existing
directories show that their formats keep loading, so they are never rewritten.
"""

import gzip
import json
import pickle
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from stored_classes import FrequencyLeaf, MedianLeaf, UserSubclass, compute_absolute_error

import treecore

ROW_COUNT = 120
FOREST = {"n_estimators": 4, "max_depth": 3, "random_state": 0}
OUT_OF_BAG = FOREST | {"n_estimators": 12, "oob_score": True, "oob_importance": True}
# Name: estimator class, parameters, target, and options of the fit.
CASES = {
    "regression_cv": (treecore.RegressionTree, {"ccp_alpha": "cv", "max_depth": 4}, "number", ""),
    "regression_array": (treecore.RegressionTree, {"max_depth": 3}, "numbers", "array weights"),
    "regression_extreme": (treecore.RegressionTree, {"max_depth": 3}, "extreme", ""),
    "regression_median": (
        treecore.RegressionTree,
        {"criterion": "absolute_error", "max_depth": 4, "monotonic_cst": {"size": 1}},
        "number",
        "weights",
    ),
    "regression_poisson": (treecore.RegressionTree, {"criterion": "poisson"}, "count", ""),
    "classification_cv": (treecore.ClassificationTree, {"ccp_alpha": "cv-1se"}, "label", ""),
    "classification_error": (
        treecore.ClassificationTree,
        {"class_weight": {"low": 3}, "ccp_risk": "error", "ccp_alpha": 0.001},
        "label",
        "weights",
    ),
    "classification_outputs": (treecore.ClassificationTree, {"max_depth": 3}, "labels", ""),
    "model_tree": (treecore.ModelTree, {"max_depth": 2, "ccp_alpha": "cv"}, "number", "weights"),
    "stump": (treecore.Stump, {"label_value": 2.5}, "label", ""),
    "boosted_stumps": (treecore.BoostedStumps, {"n_estimators": 5}, "label", "weights"),
    "regression_forest": (treecore.RegressionForest, OUT_OF_BAG, "numbers", ""),
    "quantile_forest": (treecore.RegressionForest, FOREST | {"quantiles": True}, "number", ""),
    "weighted_quantile_forest": (
        treecore.RegressionForest,
        OUT_OF_BAG | {"quantiles": True},
        "number",
        "weights",
    ),
    "unsampled_forest": (
        treecore.RegressionForest,
        FOREST | {"bootstrap": False, "splitter": "random"},
        "number",
        "array weights",
    ),
    "classification_forest": (treecore.ClassificationForest, OUT_OF_BAG, "label", "weights"),
    "balanced_forest": (
        treecore.ClassificationForest,
        OUT_OF_BAG | {"class_weight": "balanced"},
        "label",
        "",
    ),
    "custom_mean": (treecore.CustomTree, {"max_depth": 2, "ccp_alpha": "cv"}, "number", ""),
    "custom_median": (
        treecore.CustomTree,
        {"leaf_model": MedianLeaf(), "leaf_cost": compute_absolute_error, "max_depth": 2},
        "number",
        "",
    ),
    "custom_classifier": (
        treecore.CustomTree,
        {"leaf_model": FrequencyLeaf(), "max_depth": 2},
        "label",
        "",
    ),
    "subclass": (UserSubclass, {"tag": "stored"}, "number", ""),
}
ROW_METHODS = [
    *("predict", "predict_proba", "predict_log_proba", "decision_function", "apply"),
    *("decision_path", "shap_values", "staged_predict", "staged_predict_proba"),
    "staged_decision_function",
]
TREE_ATTRIBUTES = [
    *("children_left", "children_right", "feature", "threshold", "missing_go_to_left", "value"),
    *("impurity", "n_node_samples", "weighted_n_node_samples", "costs", "level_offsets"),
    *("level_codes", "level_goes_left"),
]


def make_dataset(name):
    """Return X, y and sample_weight of a case, from a stream that NumPy never changes."""
    limits = [[100], [5], [365], [2], [16], [3], [15], [48], [4]]
    draws = np.random.RandomState(0).randint(0, limits, (len(limits), ROW_COUNT))
    size, colour, day, flag, noise, grade, code, hours, weight = draws
    X = pd.DataFrame(
        {
            "size": np.where(size % 11, size / 10, np.nan),
            "colour": np.array(["red", "green", "Blue", "noir é", " white"])[colour],
            "day": np.datetime64("2020-01-01") + day.astype("m8[D]"),
            "flag": flag == 1,
            "grade": pd.Categorical.from_codes(grade, ["low", "middle", "high"], ordered=True),
            "code": pd.Categorical(code),
            "wait": hours.astype("m8[h]").astype("m8[s]"),
        }
    )
    y = size / 50 + colour % 2 * 2 - (day > 200) + flag / 2 + noise / 16 - 1 + grade / 2
    y += (code % 3 == 0) + (hours > 30)
    label = np.array(["low", "middle", "high"])[np.digitize(y, [1.5, 3])]
    targets = {
        "number": y,
        "numbers": np.c_[y, y * flag],
        "extreme": y * 1e200,
        "count": np.abs(y).round(),
        "label": label,
        "labels": np.c_[np.digitize(y, [1.5, 3]), flag],
    }
    _, _, target, options = CASES[name]
    if "array" in options:
        X = np.c_[X["size"], colour, day, flag]
    return X, targets[target], weight / 2 if "weights" in options else None


def encode_json(value):
    """Convert an attribute or output to JSON data, keeping the bits of floats."""
    if isinstance(value, treecore.Tree):
        arrays = {name: getattr(value, name) for name in TREE_ATTRIBUTES}
        if value.linear is not None:
            names = "features", "coef", "center", "low", "high", "output_range"
            arrays |= {name: getattr(value.linear, name) for name in names}
        nodes = (treecore.Node(value, index) for index in range(value.node_count))
        return encode_json(arrays | {"levels": [node.levels for node in nodes]})
    if hasattr(value, "get_params"):
        return [type(value).__name__, encode_json(getattr(value, "tree_", None))]
    if hasattr(value, "toarray"):
        return value.indices.tolist()
    if isinstance(value, np.ndarray | np.generic):
        return encode_json(value.tolist())
    if isinstance(value, dict):
        return {str(key): encode_json(item) for key, item in value.items()}
    if isinstance(value, float):
        return value.hex()
    if value is None or isinstance(value, int | str):
        return value
    if np.iterable(value):
        return [encode_json(item) for item in value]
    return getattr(value, "__name__", None) or [type(value).__name__, encode_json(vars(value))]


def take_snapshot(model, name):
    """Return the parameters, fitted attributes and outputs of a case's estimator."""
    X, y, _ = make_dataset(name)
    attributes = [key for key in dir(model) if key.endswith("_") and not key.startswith("_")]
    snapshot = {key: getattr(model, key) for key in attributes if hasattr(model, key)}
    snapshot |= {f"parameter {key}": value for key, value in model.get_params(deep=False).items()}
    first_row = X[0] if isinstance(X, np.ndarray) else X.iloc[0]
    calls = dict.fromkeys(ROW_METHODS, (X[:20],)) | {
        "predict_one": (first_row,),
        "predict_quantiles": (X[:20], [0.1, 0.5, 0.9]),
        "score": (X, y),
        "loss": (X[:20], y[:20]),
        "cost": (0.5,),
        "pruning_path": (),
        "prune": (0.05,),
        "rows": (1, X),
        "to_text": (),
        "to_rules": (),
    }
    for method, arguments in calls.items():
        try:
            with warnings.catch_warnings(action="ignore"):
                snapshot[method] = getattr(model, method)(*arguments)
        except AttributeError, TypeError, ValueError:
            continue  # the estimator does not support this call
    return encode_json(snapshot)


def write_models(directory):
    directory.mkdir(exist_ok=True)
    snapshots = {}
    for name, (estimator_class, parameters, _, _) in CASES.items():
        model = estimator_class(**parameters).fit(*make_dataset(name))
        with open(directory / f"{name}.pickle", "xb") as file:
            pickle.dump(model, file)
        if estimator_class not in (treecore.CustomTree, UserSubclass):
            model.save(directory / f"{name}.treecore")
        snapshots[name] = take_snapshot(model, name)
    X, y, _ = make_dataset("regression_cv")
    tree = treecore.ModelTree(max_depth=2).fit(X, y)
    parts = {
        "unfitted": treecore.ClassificationForest(7, max_depth=2),
        "tree": tree.tree_,
        "node": tree.tree_.root.left,
        "path": tree.pruning_path(),
        "split": treecore.best_split(X, y),
        "split_costs": treecore.split_costs(X, y, "size"),
    }
    (directory / "parts.pickle").write_bytes(pickle.dumps(parts))
    snapshots["parts"] = encode_json(pickle.loads(pickle.dumps(parts)))
    text = json.dumps(snapshots).encode()
    (directory / "snapshots.json.gz").write_bytes(gzip.compress(text, mtime=0))


if __name__ == "__main__":
    write_models(Path(sys.argv[1]))
