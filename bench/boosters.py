"""Adapters for gradient boosting. Without parameters, each library runs with its own defaults."""

from typing import Any

import numpy as np
import pandas as pd

from bench.data import Table, get_text_columns
from bench.learners import Learner, Treecore


class TreecoreBooster(Treecore):
    def create_estimator(self, table: Table) -> Any:
        import treecore

        task = "Classification" if table.is_classification else "Regression"
        estimator_class = getattr(treecore, f"{task}Booster")
        return estimator_class(n_jobs=self.thread_count, random_state=0, **self.parameters)


class PeerBooster(Learner):
    """Text columns get the ``category`` dtype, which each peer splits in its own way."""

    def prepare_input(self, table: Table, is_fitting: bool) -> Any:
        if not isinstance(table.X, pd.DataFrame):
            return table.X
        names = get_text_columns(table.X)
        return table.X.assign(**{n: table.X[n].fillna("missing").astype("category") for n in names})


class CatboostBooster(PeerBooster):
    name, package = "CatBoost", "catboost"

    def create_estimator(self, table: Table) -> Any:
        from catboost import CatBoostClassifier, CatBoostRegressor

        return (CatBoostClassifier if table.is_classification else CatBoostRegressor)(
            cat_features=get_text_columns(table.X),
            thread_count=self.thread_count,
            allow_writing_files=False,
            verbose=False,
        )


class LightgbmBooster(PeerBooster):
    name, package = "LightGBM", "lightgbm"

    def create_estimator(self, table: Table) -> Any:
        from lightgbm import LGBMClassifier, LGBMRegressor

        parameters = self.parameters and {
            "n_estimators": self.parameters["n_estimators"],
            "learning_rate": self.parameters["learning_rate"],
            "num_leaves": self.parameters["max_leaf_nodes"],
            "min_child_samples": self.parameters["min_samples_leaf"],
            "reg_lambda": self.parameters["l2_regularization"],
        }
        estimator_class = LGBMClassifier if table.is_classification else LGBMRegressor
        return estimator_class(n_jobs=self.thread_count, verbose=-1, **parameters)

    def count_leaves(self, model: Any) -> int | None:
        return sum(tree["num_leaves"] for tree in model.booster_.dump_model()["tree_info"])


class XgboostBooster(PeerBooster):
    """``splitter="best"`` is the exact method, which grows by depth, not best first."""

    name, package = "XGBoost", "xgboost"

    def get_caveat(self, table: Table) -> str:
        return "other bins" + ", leaf size is a hessian" * table.is_classification

    def create_estimator(self, table: Table) -> Any:
        from xgboost import XGBClassifier, XGBRegressor

        parameters = self.parameters
        growth = {"tree_method": "exact", "max_depth": parameters.get("max_depth")}
        if parameters["splitter"] != "best":
            leaf_count = parameters["max_leaf_nodes"]
            growth = {"max_depth": 0, "max_leaves": leaf_count, "grow_policy": "lossguide"}
        return (XGBClassifier if table.is_classification else XGBRegressor)(
            n_estimators=parameters["n_estimators"],
            learning_rate=parameters["learning_rate"],
            reg_lambda=parameters["l2_regularization"],
            min_child_weight=0 if table.is_classification else parameters["min_samples_leaf"],
            n_jobs=self.thread_count,
            **growth,
        )

    def count_leaves(self, model: Any) -> int | None:
        return sum(tree.count("leaf=") for tree in model.get_booster().get_dump())


def compute_squared_errors(model: Any, X: Any, table: Table) -> np.ndarray:
    """Return each row's squared error, or its Brier score."""
    if not table.is_classification:
        return (model.predict(X) - table.y) ** 2
    return ((model.predict_proba(X) - (table.y[:, None] == model.classes_)) ** 2).sum(axis=1)
