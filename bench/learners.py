"""One adapter per library, taking scikit-learn's parameter names and using public calls only.

``prepare_input`` is never timed: it converts X to the layout that is fastest for the library.
"""

from collections import defaultdict
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from bench.data import Table, convert_to_array, get_text_columns


class Learner:
    """A tree, or a forest if ``n_estimators`` is given, with scikit-learn's interface."""

    name: str
    package: str  # the import name

    def __init__(self, thread_count: int = 1, **parameters: Any) -> None:
        self.thread_count = thread_count
        self.parameters = parameters
        self.is_forest = "n_estimators" in parameters

    def get_caveat(self, table: Table) -> str:
        """Return why this library's model may differ from treecore's, or an empty string."""
        return ""

    def prepare_input(self, table: Table, is_fitting: bool) -> Any:
        return table.X

    def create_estimator(self, table: Table) -> Any:
        raise NotImplementedError

    def fit(self, X: Any, table: Table) -> Any:
        return self.create_estimator(table).fit(X, table.y, sample_weight=table.weights)

    def fit_table(self, table: Table) -> Any:
        return self.fit(self.prepare_input(table, is_fitting=True), table)

    def predict(self, model: Any, X: Any) -> np.ndarray:
        return model.predict(X)

    def count_leaves(self, model: Any) -> int | None:
        trees = model.estimators_ if self.is_forest else [model]
        return sum(tree.get_n_leaves() for tree in trees)

    def get_bootstrap_leaf_size(self) -> int:
        """Return the equivalent leaf size for a library that counts bootstrap duplicates."""
        leaf_size = self.parameters.get("min_samples_leaf", 1)
        return (
            round(leaf_size / (1 - np.exp(-1))) if self.is_forest and leaf_size > 1 else leaf_size
        )


class Treecore(Learner):
    name = package = "treecore"

    def create_estimator(self, table: Table) -> Any:
        task = "Classification" if table.is_classification else "Regression"
        estimator_class = getattr(
            import_module("treecore"), task + ("Forest" if self.is_forest else "Tree")
        )
        return estimator_class(n_jobs=self.thread_count, random_state=0, **self.parameters)


class BoostedStumps(Treecore):
    def create_estimator(self, table: Table) -> Any:
        import treecore

        return treecore.BoostedStumps(n_jobs=self.thread_count, criterion="gini", **self.parameters)

    def count_leaves(self, model: Any) -> int | None:
        return None


class Sklearn(Learner):
    """Columns of the ``category`` dtype are split on subsets of their categories."""

    name, package = "scikit-learn", "sklearn"

    def prepare_input(self, table: Table, is_fitting: bool) -> Any:
        if isinstance(table.X, pd.DataFrame):
            return table.X
        return np.asarray(table.X, np.float32, order="F" if is_fitting else "C")

    def create_estimator(self, table: Table) -> Any:
        from sklearn import ensemble, tree

        task = "Classifier" if table.is_classification else "Regressor"
        parameters = {"random_state": 0, **self.parameters}
        if has_text(table):
            parameters["categorical_features"] = "from_dtype"
        if not self.is_forest:
            return getattr(tree, "DecisionTree" + task)(**parameters)
        if parameters.pop("splitter", "best") == "random":
            estimator_class = getattr(ensemble, "ExtraTrees" + task)
        else:
            estimator_class = getattr(ensemble, "RandomForest" + task)
        return estimator_class(n_jobs=self.thread_count, bootstrap=True, **parameters)


class AdaBoost(Sklearn):
    def create_estimator(self, table: Table) -> Any:
        from sklearn.ensemble import AdaBoostClassifier

        return AdaBoostClassifier(random_state=0, **self.parameters)


class SklearnOrdinal(Sklearn):
    """A tree after the cheapest encoder, which numbers the categories of each text column."""

    def get_caveat(self, table: Table) -> str:
        return "encoded categories" if has_text(table) else ""

    def create_encoder(self) -> Any:
        from sklearn.preprocessing import OrdinalEncoder

        return OrdinalEncoder(dtype=np.float32)

    def fit(self, X: Any, table: Table) -> Any:
        from sklearn.compose import make_column_transformer
        from sklearn.pipeline import make_pipeline

        encode = make_column_transformer(
            (self.create_encoder(), get_text_columns(X)), remainder="passthrough"
        )
        estimator = self.create_estimator(table).set_params(categorical_features=None)
        return make_pipeline(encode, estimator).fit(X, table.y)

    def count_leaves(self, model: Any) -> int | None:
        return super().count_leaves(model[-1])


class SklearnOneHot(SklearnOrdinal):
    name = "scikit-learn one-hot"

    def create_encoder(self) -> Any:
        from sklearn.preprocessing import OneHotEncoder

        return OneHotEncoder(dtype=np.float32, sparse_output=False)


class Intel(Sklearn):
    name, package = "Intel", "sklearnex"

    def get_caveat(self, table: Table) -> str:
        return "256 bins, encoded categories" if has_text(table) else "256 bins"

    def prepare_input(self, table: Table, is_fitting: bool) -> Any:
        return super().prepare_input(convert_to_array(table), is_fitting)

    def create_estimator(self, table: Table) -> Any:
        from sklearnex.ensemble import RandomForestClassifier, RandomForestRegressor

        estimator_class = (
            RandomForestClassifier if table.is_classification else RandomForestRegressor
        )
        parameters = self.parameters | {"min_samples_leaf": self.get_bootstrap_leaf_size()}
        return estimator_class(n_jobs=self.thread_count, random_state=0, **parameters)


class OnnxRuntime(Sklearn):
    """scikit-learn's forest as one float32 operator: its mean, or its probability of class 1.

    The graph is built here since skl2onnx 1.20 cannot be imported beside scikit-learn 1.10.
    """

    name, package = "ONNX Runtime", "onnxruntime"

    def fit(self, X: Any, table: Table) -> Any:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.thread_count
        graph = convert_forest_to_onnx(super().fit(X, table))
        return onnxruntime.InferenceSession(graph, options), table.is_classification

    def predict(self, model: Any, X: Any) -> np.ndarray:
        session, is_classification = model
        output = session.run(None, {"X": X})[0].ravel()
        return output > 0.5 if is_classification else output

    def count_leaves(self, model: Any) -> int | None:
        return None


def convert_forest_to_onnx(forest: Any) -> bytes:
    from onnx import TensorProto, helper

    fields = defaultdict(list)
    for tree_index, tree in enumerate(estimator.tree_ for estimator in forest.estimators_):
        is_leaf = tree.children_left < 0
        leaves = np.flatnonzero(is_leaf)
        for name, values in {
            "nodes_treeids": np.full(tree.node_count, tree_index),
            "nodes_nodeids": np.arange(tree.node_count),
            "nodes_modes": np.where(is_leaf, "LEAF", "BRANCH_LEQ"),
            "nodes_featureids": tree.feature.clip(0),
            "nodes_values": tree.threshold,
            "nodes_truenodeids": tree.children_left.clip(0),
            "nodes_falsenodeids": tree.children_right.clip(0),
            "target_treeids": np.full(len(leaves), tree_index),
            "target_nodeids": leaves,
            "target_ids": np.zeros_like(leaves),
            "target_weights": tree.value[leaves, 0, -1] / len(forest.estimators_),
        }.items():
            fields[name] += values.tolist()
    node = helper.make_node(
        "TreeEnsembleRegressor", ["X"], ["y"], domain="ai.onnx.ml", n_targets=1, **fields
    )
    X = helper.make_tensor_value_info("X", TensorProto.FLOAT, [None, forest.n_features_in_])
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, [None, 1])
    graph = helper.make_graph([node], "forest", [X], [y])
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 3)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()


class Ydf(Learner):
    """Exact splits, with no validation rows, no pruning and no out-of-bag evaluation."""

    name, package = "YDF", "ydf"

    def get_caveat(self, table: Table) -> str:
        reasons = {
            "entropy, not Gini": table.is_classification
            and self.parameters.get("criterion") != "entropy",
            "imputes missing values": bool(np.asarray(pd.isna(table.X)).any()),
            "leaf size counts repeated rows": self.is_forest
            and "min_samples_leaf" in self.parameters,
        }
        return ", ".join(reason for reason, applies in reasons.items() if applies)

    def prepare_input(self, table: Table, is_fitting: bool) -> Any:
        if isinstance(table.X, pd.DataFrame):
            return table.X.assign(label=table.y)
        columns = np.asarray(table.X.T, np.float32, order="C")
        weights = {} if table.weights is None else {"weight": table.weights}
        return {f"x{i}": column for i, column in enumerate(columns)} | {"label": table.y} | weights

    def fit(self, X: Any, table: Table) -> Any:
        import ydf

        depth = self.parameters.get("max_depth")
        parameters = {
            "label": "label",
            "task": ydf.Task.CLASSIFICATION if table.is_classification else ydf.Task.REGRESSION,
            "weights": None if table.weights is None else "weight",
            "max_depth": -1 if depth is None else depth + 1,  # YDF counts the root as depth 1
            "min_examples": self.get_bootstrap_leaf_size(),
            "num_candidate_attributes": self.parameters.get("max_features") or -1,
            "max_vocab_count": -1,
            "min_vocab_frequency": 1,
            "num_threads": self.thread_count,
        }
        if not self.is_forest:
            return ydf.CartLearner(validation_ratio=0.0, **parameters).train(X, verbose=0)
        return ydf.RandomForestLearner(
            num_trees=self.parameters["n_estimators"],
            winner_take_all=False,
            compute_oob_performances=False,
            **parameters,
        ).train(X, verbose=0)

    def predict(self, model: Any, X: Any) -> np.ndarray:
        # The fast engine rejects a very large tree. Only forest prediction is timed.
        output = model.predict(X, num_threads=self.thread_count, use_slow_engine=not self.is_forest)
        if model.task().name == "REGRESSION":
            return output
        class_indices = output.argmax(axis=1) if output.ndim == 2 else (output > 0.5).astype(int)
        return np.array(model.label_classes(), dtype=int)[class_indices]

    def count_leaves(self, model: Any) -> int | None:
        return (model.num_nodes() + model.num_trees()) // 2


class Booster(Learner):
    """One unshrunk round of squared error: a CART tree, and with two classes a Gini tree."""

    def prepare_input(self, table: Table, is_fitting: bool) -> Any:
        return np.asarray(table.X, np.float32)

    def fit(self, X: Any, table: Table) -> Any:
        return super().fit(X, table), table.is_classification

    def predict(self, model: Any, X: Any) -> np.ndarray:
        booster, is_classification = model
        return booster.predict(X) > 0.5 if is_classification else booster.predict(X)


class Xgboost(Booster):
    name, package = "XGBoost", "xgboost"

    def create_estimator(self, table: Table) -> Any:
        from xgboost import XGBRegressor

        return XGBRegressor(
            tree_method="exact",
            n_estimators=1,
            learning_rate=1,
            reg_lambda=0,
            max_depth=self.parameters["max_depth"] or 1000,  # the exact method needs some limit
            min_child_weight=self.parameters["min_samples_leaf"],
            n_jobs=self.thread_count,
        )

    def count_leaves(self, model: Any) -> int | None:
        return sum(tree.count("leaf=") for tree in model[0].get_booster().get_dump())


class Lightgbm(Booster):
    name, package = "LightGBM", "lightgbm"

    def get_caveat(self, table: Table) -> str:
        return "255 bins"

    def create_estimator(self, table: Table) -> Any:
        from lightgbm import LGBMRegressor

        return LGBMRegressor(
            n_estimators=1,
            learning_rate=1,
            max_depth=self.parameters["max_depth"],
            num_leaves=2 ** self.parameters["max_depth"],
            min_child_samples=self.parameters["min_samples_leaf"],
            force_col_wise=True,  # skips its test of both layouts
            n_jobs=self.thread_count,
            verbose=-1,
        )

    def count_leaves(self, model: Any) -> int | None:
        return model[0].booster_.dump_model()["tree_info"][0]["num_leaves"]


def has_text(table: Table) -> bool:
    return isinstance(table.X, pd.DataFrame) and bool(get_text_columns(table.X))
