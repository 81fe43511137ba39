"""Decision trees, model trees and forests on an exact split search."""

from treecore._common.dispatch import instruction_set
from treecore._estimators import legacy_pickles as _legacy_pickles
from treecore._estimators import pickle_names as _pickle_names
from treecore._estimators.boosting import BoostedStumps
from treecore._estimators.cart import ClassificationTree, RegressionTree
from treecore._estimators.custom_tree import CustomTree
from treecore._estimators.forest import ClassificationForest, RegressionForest
from treecore._estimators.gradient_boosting import ClassificationBooster, RegressionBooster
from treecore._estimators.methods.persistence import load
from treecore._estimators.model_tree import ModelTree
from treecore._estimators.optimal import OptimalClassificationTree, OptimalRegressionTree
from treecore._estimators.scikit_learn import NotFittedError
from treecore._estimators.stump import Stump
from treecore._growth.best_split import Split, SplitCosts, best_split, split_costs
from treecore._pruning.cost_complexity import PruningPath
from treecore._tree.tree import Node, Tree

__version__ = "0.1.0"

__all__ = [
    "BoostedStumps",
    "ClassificationBooster",
    "ClassificationForest",
    "ClassificationTree",
    "CustomTree",
    "ModelTree",
    "Node",
    "NotFittedError",
    "OptimalClassificationTree",
    "OptimalRegressionTree",
    "PruningPath",
    "RegressionBooster",
    "RegressionForest",
    "RegressionTree",
    "Split",
    "SplitCosts",
    "Stump",
    "Tree",
    "best_split",
    "instruction_set",
    "load",
    "split_costs",
]

_legacy_pickles.register_legacy_names()
_pickle_names.register_public_names(globals()[name] for name in __all__)
