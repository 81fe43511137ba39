"""Write a small model file, and its outputs, for each estimator that has none yet.

The files beside this script show that each format keeps loading, so they are never rewritten.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import treecore

FOREST = {"n_estimators": 3, "max_depth": 3, "random_state": 0, "oob_importance": True}
BOOSTER = {"n_estimators": 2, "max_leaf_nodes": 4, "linear_leaves": True, "random_state": 0}
PARAMETERS = {
    "RegressionTree": {"ccp_alpha": "cv", "max_depth": 4},
    "ClassificationTree": {"class_weight": "balanced", "ccp_risk": "error"},
    "ModelTree": {"max_depth": 2},
    "Stump": {"label_value": 2.5},
    "BoostedStumps": {"n_estimators": 5},
    "RegressionForest": {**FOREST, "quantiles": True},
    "ClassificationForest": FOREST,
    "RegressionBooster": {**BOOSTER, "objective": "quantile", "quantile": (0.1, 0.9)},
    "ClassificationBooster": BOOSTER,
    "OptimalRegressionTree": {"max_depth": 2},
    "OptimalClassificationTree": {"max_depth": 2, "cost_matrix": {("low", "middle"): 3}},
}


def make_table():
    """Numbers with blanks, text, dates and booleans, from a stream that NumPy never changes."""
    draw = np.random.RandomState(0).randint
    size, colour, day, flag, noise = draw(0, [[100], [5], [365], [2], [16]], (5, 160))
    X = pd.DataFrame(
        {
            "size": np.where(size % 11, size / 10, np.nan),
            "colour": np.array(["red", "green", "blue", "black", "white"])[colour],
            "day": np.datetime64("2020-01-01") + day.astype("m8[D]"),
            "flag": flag == 1,
        }
    )
    return X, size / 50 + colour % 2 * 2 - (day > 200) + flag / 2 + noise / 16 - 1


def fit(name):
    X, y = make_table()
    model = getattr(treecore, name)(**PARAMETERS[name])
    if hasattr(model, "predict_proba"):
        y = np.array(["low", "middle", "high"])[np.digitize(y, [0.5, 2])]
    return model.fit(X, y)


def outputs(model):
    X = make_table()[0][:12]
    methods = [name for name in ("predict", "predict_proba") if hasattr(model, name)]
    return {name: getattr(model, name)(X).tolist() for name in methods}


if __name__ == "__main__":
    listing = Path(__file__).with_name("outputs.json")
    known = json.loads(listing.read_text()) if listing.exists() else {}
    for name in PARAMETERS:
        if name not in known:
            model = fit(name)
            model.save(listing.with_name(f"{name}.treecore"))
            known[name] = outputs(model)
            lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in known.items()]
            listing.write_text("{\n" + ",\n".join(lines) + "\n}\n")
