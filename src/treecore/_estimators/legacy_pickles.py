"""The private names in pickles of release 0.1.0, mapped to today's objects."""

import sys
from types import ModuleType
from typing import Any

from treecore._custom.leaf_models import CustomNodeTree, MeanLeaf
from treecore._data.schema import Column, Schema, array_schema
from treecore._growth.best_split import Split, SplitCosts
from treecore._model.model import restore_model
from treecore._pruning.cost_complexity import PruningPath
from treecore._tree.tree import LinearLeaves, Node, Tree

from .boosting import BoostedStumps
from .cart import ClassificationTree, RegressionTree
from .custom_tree import CustomTree
from .forest import ClassificationForest, RegressionForest
from .model_tree import ModelTree
from .scikit_learn import create_not_fitted_error
from .stump import Stump


def _import_unsaved_class(name: str) -> type:
    """Defer the import of the model file's modules, which would slow ``import treecore``."""
    if name != "Unsaved":
        raise AttributeError(name)
    from treecore._serialization.json_values import Unsaved

    return Unsaved


# The keys are stored data, and must not follow a rename.
_LEGACY_MODULES: dict[str, dict[str, Any]] = {
    "_custom_leaves": {"CustomNodes": CustomNodeTree, "Mean": MeanLeaf},
    "_data.schema": {"Column": Column, "Schema": Schema, "array_schema": array_schema},
    "_engine": {"Split": Split, "SplitCosts": SplitCosts},
    "_estimators.boosting": {"BoostedStumps": BoostedStumps},
    "_estimators.cart": {
        "ClassificationTree": ClassificationTree,
        "RegressionTree": RegressionTree,
    },
    "_estimators.custom_tree": {"CustomTree": CustomTree},
    "_estimators.forest": {
        "ClassificationForest": ClassificationForest,
        "RegressionForest": RegressionForest,
    },
    "_estimators.model_tree": {"ModelTree": ModelTree},
    "_estimators.scikit_learn": {"not_fitted_error": create_not_fitted_error},
    "_estimators.stump": {"Stump": Stump},
    "_model": {"Model": restore_model},
    "_node": {"Node": Node},
    "_pruning": {"PruningPath": PruningPath},
    "_storage": {},
    "_storage.plain": {"__getattr__": _import_unsaved_class},
    "_tree": {"LinearLeaves": LinearLeaves, "Tree": Tree},
}


def register_legacy_names() -> None:
    """Add each name to its module, and create the modules that no longer exist."""
    for suffix, attributes in _LEGACY_MODULES.items():
        name = f"treecore.{suffix}"
        vars(sys.modules.setdefault(name, ModuleType(name))).update(attributes)
