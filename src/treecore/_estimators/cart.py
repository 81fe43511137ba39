"""Regression and classification trees with constant leaves."""

from typing import Any, ClassVar, Literal

from treecore._common.arrays import Floats
from treecore._common.validation import ParameterConstraint
from treecore._data.dataset import Dataset
from treecore._growth.builder import grow_tree, quantize
from treecore._growth.targets import Targets
from treecore._model.model import Model
from treecore._tree.tree import Tree

from .classifier import Classifier
from .methods import display, explanations, export, paths, persistence, pruning
from .parameters import (
    CLASSIFICATION_CRITERION,
    REGRESSION_CRITERION,
    Alpha,
    Auto,
    ClassificationCriterion,
    MaxFeatures,
    RegressionCriterion,
    Splitter,
    draw_tree_seed,
    resolve_growth,
)
from .regressor import Regressor
from .tree_trainer import PruningResults, train_tree


def _train_cart(
    self: RegressionTree | ClassificationTree, dataset: Dataset
) -> tuple[Model, PruningResults]:
    growth, n_threads = resolve_growth(self, dataset), self._get_thread_count()
    seed = draw_tree_seed(self.random_state, growth)
    matrix = quantize(dataset.X, dataset.schema.n_categories, n_threads)
    targets = Targets(dataset.y, dataset.n_classes)

    def grow(weights: Floats | None, n_threads: int) -> Tree:
        return grow_tree(matrix, targets, growth, weights, seed=seed, n_threads=n_threads)

    return train_tree(self, dataset, grow, n_threads)


class RegressionTree(Regressor):
    """A CART regression tree, for one target or several.

    Parameters
    ----------
    criterion : {"squared_error", "absolute_error", "poisson"}, default="squared_error"
        What a split minimizes. A leaf predicts its mean, or for "absolute_error" its median.
    splitter : {"best", "random"}, default="best"
        Search every threshold, or draw one per feature.
    max_depth : int, optional
    min_samples_split : int or float, default=2
        The fewest rows in a node that is split; a float is a fraction of the rows.
    min_samples_leaf : int or float, default=5
        The fewest rows in a leaf; a float is a fraction of the rows.
    min_weight_fraction_leaf : float, default=0.0
        The least fraction of the total weight in a leaf.
    min_impurity_decrease : float, default=0.0
        The least impurity decrease of a split, times the node's fraction of the total weight.
    max_leaf_nodes : int, optional
        Grow best split first, up to this many leaves.
    max_features : int, float, "sqrt" or "log2", optional
        How many features each node draws. By default it searches all.
    monotonic_cst : array-like or dict, optional
        1, -1 or 0 for each column, or a dict from column name or index: the prediction may
        only increase, may only decrease, or is unconstrained in that column.
    ccp_alpha : float, "cv" or "cv-1se", default=0.0
        The penalty per leaf in cost-complexity pruning. "cv" takes that of least cross-validated
        loss, and "cv-1se" the smallest tree within one standard error of that.
    cv : int, splitter or iterable of index pairs, default=10
        The folds that choose ``ccp_alpha``.
    categorical_features : "auto" or list, default="auto"
        Columns to take as categories, beside those of a categorical or text type.
    category_penalty : float or "auto", default="auto"
        Corrects the gain of a subset split for the number of categories that it was chosen from.
        A float scales the correction: "auto" is 1, and 0 is plain CART.
    random_state : int, Generator or RandomState, optional
        Seeds ``max_features``, ``splitter="random"`` and the folds.
    n_jobs : int, optional
        Threads; by default all that this process may use. The tree does not depend on it.
    verbose : bool, default=False
        Show the progress of cross-validation.
    """

    _multi_output = True
    _parameter_constraints: ClassVar[dict[str, ParameterConstraint]] = {
        "criterion": REGRESSION_CRITERION
    }

    def __init__(
        self,
        *,
        criterion: RegressionCriterion = "squared_error",
        splitter: Splitter = "best",
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 5,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        max_leaf_nodes: int | None = None,
        max_features: MaxFeatures = None,
        monotonic_cst: Any = None,
        ccp_alpha: Alpha = 0.0,
        cv: Any = 10,
        categorical_features: Any = "auto",
        category_penalty: float | Auto = "auto",
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.criterion = criterion
        self.splitter = splitter
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.min_impurity_decrease = min_impurity_decrease
        self.max_leaf_nodes = max_leaf_nodes
        self.max_features = max_features
        self.monotonic_cst = monotonic_cst
        self.ccp_alpha = ccp_alpha
        self.cv = cv
        self.categorical_features = categorical_features
        self.category_penalty = category_penalty
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    _train_model = _train_cart
    fit = pruning.fit
    max_features_ = property(pruning.get_max_features)
    ccp_alpha_ = property(pruning.get_ccp_alpha)
    cv_results_ = property(pruning.get_cv_results)
    cost = pruning.cost
    pruning_path = pruning.pruning_path
    cost_complexity_pruning_path = pruning.cost_complexity_pruning_path
    prune = pruning.prune
    prune_on = pruning.prune_on
    collapse = pruning.collapse
    tree_ = property(pruning.get_tree)
    get_depth = pruning.get_depth
    get_n_leaves = pruning.get_n_leaves
    rows = pruning.rows
    apply = paths.apply
    decision_path = paths.decision_path
    to_text = display.to_text
    to_rules = display.to_rules
    to_dot = display.to_dot
    plot = display.plot
    plot_importances = display.plot_importances
    _repr_html_ = display.render_html
    plot_pruning = display.plot_pruning
    shap_values = explanations.shap_values
    shap_interaction_values = explanations.shap_interaction_values
    expected_value_ = property(explanations.get_expected_value)
    explain = explanations.explain
    get_reason_codes = explanations.get_reason_codes
    to_sql = export.to_sql
    to_onnx = export.to_onnx
    to_treelite = export.to_treelite
    save = persistence.save


class ClassificationTree(Classifier):
    """A CART classification tree, for any number of classes and of outputs.

    It also takes the parameters of `RegressionTree`. There, ``monotonic_cst`` refers to the
    probability of the second of two classes.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
        What a split minimizes. "log_loss" is another name for "entropy".
    class_weight : dict, list of dicts or "balanced", optional
        Multiplies the sample weights: a dict from class to weight, or one dict per output.
        "balanced" gives every class the same total weight.
    cost_matrix : dict or array-like of shape (n_classes, n_classes), optional
        ``{(actual, predicted): cost}``, where other errors cost 1, or an array with a row for each
        actual class. ``predict`` gives the class of least expected cost under ``predict_proba``.
    ccp_risk : {"impurity", "error"}, default="impurity"
        The cost of a leaf in pruning: the criterion, or the misclassified weight times its cost.
    """

    _multi_output = True
    _parameter_constraints: ClassVar[dict[str, ParameterConstraint]] = {
        "criterion": CLASSIFICATION_CRITERION
    }

    def __init__(
        self,
        *,
        criterion: ClassificationCriterion = "gini",
        class_weight: Any = None,
        cost_matrix: Any = None,
        ccp_risk: Literal["impurity", "error"] = "impurity",
        splitter: Splitter = "best",
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 5,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        max_leaf_nodes: int | None = None,
        max_features: MaxFeatures = None,
        monotonic_cst: Any = None,
        ccp_alpha: Alpha = 0.0,
        cv: Any = 10,
        categorical_features: Any = "auto",
        category_penalty: float | Auto = "auto",
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.criterion = criterion
        self.class_weight = class_weight
        self.cost_matrix = cost_matrix
        self.ccp_risk = ccp_risk
        self.splitter = splitter
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.min_impurity_decrease = min_impurity_decrease
        self.max_leaf_nodes = max_leaf_nodes
        self.max_features = max_features
        self.monotonic_cst = monotonic_cst
        self.ccp_alpha = ccp_alpha
        self.cv = cv
        self.categorical_features = categorical_features
        self.category_penalty = category_penalty
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    _train_model = _train_cart
    fit = pruning.fit
    max_features_ = property(pruning.get_max_features)
    ccp_alpha_ = property(pruning.get_ccp_alpha)
    cv_results_ = property(pruning.get_cv_results)
    cost = pruning.cost
    pruning_path = pruning.pruning_path
    cost_complexity_pruning_path = pruning.cost_complexity_pruning_path
    prune = pruning.prune
    prune_on = pruning.prune_on
    collapse = pruning.collapse
    tree_ = property(pruning.get_tree)
    get_depth = pruning.get_depth
    get_n_leaves = pruning.get_n_leaves
    rows = pruning.rows
    apply = paths.apply
    decision_path = paths.decision_path
    to_text = display.to_text
    to_rules = display.to_rules
    to_dot = display.to_dot
    plot = display.plot
    plot_importances = display.plot_importances
    _repr_html_ = display.render_html
    plot_pruning = display.plot_pruning
    shap_values = explanations.shap_values
    shap_interaction_values = explanations.shap_interaction_values
    expected_value_ = property(explanations.get_expected_value)
    explain = explanations.explain
    get_reason_codes = explanations.get_reason_codes
    to_sql = export.to_sql
    to_onnx = export.to_onnx
    to_treelite = export.to_treelite
    save = persistence.save
