"""Tables and fitted models on which the Shapley values and both exports are tested."""

import datetime as dt
from functools import cache

import numpy as np
import pandas as pd

import treecore

EDGE_CASE_NAMES = ["it's", 'a "b"', "x -- y", "<b>$1", "back\\slash`", "two\nlines", "größe; %s ?"]
EDGE_CASE_CATEGORIES = [
    "O'Neil",
    '"q"',
    "--",
    "<b>",
    "$$",
    "${system:user.name}",
    "c:\\",
    "a\nb",
    "Élan",
    "'); DROP TABLE t;--",
]


def make_mixed_table(n_rows, seed):
    """A column of every kind, each with missing values, and a target that depends on all."""
    rng = np.random.default_rng(seed)
    u = rng.random((14, n_rows))
    start = pd.Timestamp("1969-06-01")

    def pick(row, categories):
        return np.array(categories, dtype=object)[(u[row] * len(categories)).astype(int)]

    def span(row, unit, size):
        return pd.to_timedelta((u[row] * size).astype(int), unit)

    grades = ["low", "mid", "high", "top"]
    X = pd.DataFrame(
        {
            "number": u[0] * 10 - 3,
            "single": u[1].astype(np.float32),
            "count": pd.array((u[2] * 9).astype(int), dtype="Int64"),
            "flag": pd.array(u[3] > 0.5, dtype="boolean"),
            "text": pick(4, ["Oslo", "Århus", "İzmir", "Łódź", "New York"]),
            "category": pd.Categorical(pick(5, ["a", "A", "b ", "7"])),
            "code": pd.Categorical(pick(6, [10, 3, 77, -2]).astype(int)),
            "answer": pd.Categorical(u[7] > 0.5),
            "grade": pd.Categorical(pick(8, grades), grades, ordered=True),
            "day": (start + span(9, "D", 900)).date,
            "moment": start + span(10, "us", 4e13),
            "instant": (start + span(11, "s", 4e7)).tz_localize("UTC").tz_convert("Asia/Kolkata"),
            "wait": span(12, "us", 4e11) - pd.Timedelta(days=1),
            "clock": [(dt.datetime.min + dt.timedelta(days=part)).time() for part in u[13]],
        }
    )
    missing = rng.random(X.shape) < 0.08
    y = np.where(missing.T, rng.normal(size=(14, 1)), np.sin(5 * u)).sum(axis=0)
    return X.mask(missing), y


def make_held_out_rows(n_rows=150):
    """New rows of `make_mixed_table`, some with categories that no model saw."""
    X, _ = make_mixed_table(n_rows, seed=1)
    for name, category in {"category": "new", "code": 5, "grade": "new"}.items():
        X[name] = X[name].cat.add_categories([category])
        X.loc[::11, name] = category
    X.loc[::13, "text"] = "Atlantis"
    return X


def make_targets(y):
    names = np.array(["ant", "bee's", "cat"])[np.digitize(y, np.quantile(y, [0.3, 0.7]))]
    high = y > np.median(y)
    return {
        "number": y,
        "counts": np.floor(np.exp(y / 3)),
        "numbers": np.c_[y, y**2],
        "names": names,
        "flag": high,
        "integers": np.digitize(y, [-1, 0, 1, 2]) * 10 - 20,
        "labels": pd.DataFrame({"name": names, "high": high.astype(int)}),
    }


_FOREST = {"n_estimators": 5, "max_leaf_nodes": 25, "random_state": 0}
CASES = {
    "tree": ("RegressionTree", "number", {"min_samples_leaf": 2}),
    "leaf": ("RegressionTree", "number", {"ccp_alpha": 1e9}),
    "medians": ("RegressionTree", "number", {"criterion": "absolute_error"}),
    "poisson": ("RegressionTree", "counts", {"criterion": "poisson"}),
    "monotonic": ("RegressionTree", "number", {"monotonic_cst": {"number": 1}}),
    "names": ("ClassificationTree", "names", {"class_weight": "balanced"}),
    "flag": ("ClassificationTree", "flag", {}),
    "stump": ("Stump", "names", {}),
    "forest": ("RegressionForest", "number", _FOREST),
    "random splits": ("RegressionForest", "number", {**_FOREST, "splitter": "random"}),
    "forest of classes": ("ClassificationForest", "integers", _FOREST),
    "forest with ties": ("ClassificationForest", "names", {"n_estimators": 2, "random_state": 0}),
    "boosted flag": ("BoostedStumps", "flag", {"n_estimators": 20}),
    "boosted names": ("BoostedStumps", "names", {"n_estimators": 20}),
    "linear": ("ModelTree", "number", {"max_depth": 2}),
    "plain linear": ("ModelTree", "number", {"max_depth": 2, "ridge": 0, "extrapolation": None}),
    "several numbers": ("RegressionForest", "numbers", _FOREST),
    "several labels": ("ClassificationForest", "labels", _FOREST),
}


@cache
def fit_export_case(case):
    name, target, parameters = CASES[case]
    X, y = make_mixed_table(400, seed=0)
    return getattr(treecore, name)(**parameters).fit(X, make_targets(y)[target])


@cache
def fit_deep_tree():
    """A tree 1,199 deep, and rows for every leaf and threshold."""
    x = np.arange(1200.0)
    model = treecore.RegressionTree(min_samples_leaf=1).fit(pd.DataFrame({"x": x}), x % 2)
    assert model.get_depth() == 1199
    return model, pd.DataFrame({"x": [*x, *(x + 0.5), np.nan]})


def make_extreme_threshold_tree():
    """A tree over the whole range of float64, and rows at and beside each of its thresholds."""
    rng = np.random.default_rng(0)
    x = np.r_[rng.normal(size=150), rng.normal(size=150) * 10.0 ** rng.integers(-300, 300, 150)]
    x = np.r_[x, 0.001, 0.002, 0.003, 5e-324, 2e-323, 1e308, 1.7e308, 1 + 2.0**-52, 1 + 2.0**-51]
    model = treecore.RegressionTree(min_samples_leaf=1)
    model.fit(pd.DataFrame({"x": x}), rng.normal(size=len(x)))
    at = model.tree_.threshold[model.tree_.feature >= 0]
    return model, pd.DataFrame(
        {"x": np.r_[at, np.nextafter(at, np.inf), np.nextafter(at, -np.inf)]}
    )


def make_edge_case_text():
    """A classifier whose names, categories and classes all need quoting, and its rows."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({name: rng.choice(EDGE_CASE_CATEGORIES, 200) for name in EDGE_CASE_NAMES})
    model = treecore.ClassificationTree(
        min_samples_leaf=1, categorical_features=EDGE_CASE_NAMES[:3]
    )
    model.fit(X, rng.choice(EDGE_CASE_CATEGORIES, 200))
    assert model.feature_importances_.all()
    return model, X


def assert_predicts(values, expected):
    """Numbers must agree to rounding, and labels exactly."""
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(values, expected, rtol=1e-12, atol=1e-12)
    else:
        assert list(values) == expected.tolist()
