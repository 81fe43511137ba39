"""The regression tree with linear leaves."""

from dataclasses import replace
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from treecore._common.arrays import Floats, Ints
from treecore._common.validation import (
    NON_NEGATIVE,
    NONE,
    ParameterConstraint,
    create_choice,
    create_union,
)
from treecore._data import Schema
from treecore._data.dataset import Dataset
from treecore._data.sparse import densify_matrix
from treecore._growth.builder import check_linear_input_count, quantize
from treecore._growth.targets import Targets
from treecore._linear.builder import LinearLeafParameters, grow_model_tree
from treecore._model.model import Model
from treecore._tree.tree import Tree

from .methods import display, explanations, export, paths, persistence, pruning
from .parameters import (
    PARAMETER_CONSTRAINTS,
    Alpha,
    Auto,
    MaxFeatures,
    draw_tree_seed,
    resolve_growth,
)
from .regressor import Regressor
from .tree_trainer import PruningResults, train_tree

# Held-out error over 23 tables moved by about 1% for ridges of 3 to 8 and penalties of 1.75 to 2.5.
AUTO_RIDGE_PER_TERM = 4.0
AUTO_SPLIT_PENALTY = 2.0

_AUTO = create_choice("auto")
_COLUMNS = ParameterConstraint(
    lambda v: np.iterable(v) and hasattr(v, "__len__") and not isinstance(v, str | bytes),
    "a list of column names or indices",
)


class ModelTree(Regressor):
    """A regression tree whose leaves are linear equations.

    Each split minimises the two sides' weighted least-squares error, over every threshold. In an
    equation, a missing input counts as its mean in the node. ``ridge=0, extrapolation=None`` is
    the plain textbook algorithm.

    It also takes the parameters of `RegressionTree`, except ``criterion``, ``splitter`` and
    ``monotonic_cst``.

    Parameters
    ----------
    ridge : float or "auto", default="auto"
        Pulls a node's slopes towards its parent's, and the root's towards 0, as this many rows
        would. "auto" is 4 rows per term in a noisy node, and falls to 0 as its own fit gets exact.
    extrapolation : float or None, default=0.05
        Inputs and predictions are clipped to their training range in the node, widened at each
        end by this fraction of it. None does not clip.
    split_penalty : float or "auto", default="auto"
        A subtree is removed unless its gain in deviance is above this, for each parameter that it
        adds. "auto" is 2, or 0 (keep every gain) if ``ridge=0``.
    term_penalty : float or "auto", default="auto"
        A term is dropped from an equation if that costs less than this many times the node's
        residual variance, over its rows. "auto" is 0.5 plus 1 for each 300 rows of the node, at
        most 16, or 0 (keep every term) if ``ridge=0``.
    linear_features : list of names or indices, optional
        The inputs of the equations. By default, every column that is not an unordered category.
    split_features : list of names or indices, optional
        The columns to split on. By default, all.
    min_samples_leaf : int, float or "auto", default="auto"
        The fewest rows in a leaf. "auto" is twice the terms of an equation, and at least 10.
    """

    _parameter_constraints: ClassVar[dict[str, ParameterConstraint]] = {
        "ridge": create_union(_AUTO, NON_NEGATIVE),
        "split_penalty": create_union(_AUTO, NON_NEGATIVE),
        "term_penalty": create_union(_AUTO, NON_NEGATIVE),
        "extrapolation": create_union(NONE, NON_NEGATIVE),
        "linear_features": create_union(NONE, _COLUMNS),
        "split_features": create_union(NONE, _COLUMNS),
        "min_samples_leaf": create_union(_AUTO, PARAMETER_CONSTRAINTS["min_samples_leaf"]),
    }
    _absent_parameters: ClassVar[dict[str, Any]] = {"category_penalty": 0.0, "term_penalty": 0.0}

    def __init__(
        self,
        *,
        ridge: float | Auto = "auto",
        extrapolation: float | None = 0.05,
        split_penalty: float | Auto = "auto",
        term_penalty: float | Auto = "auto",
        linear_features: Any = None,
        split_features: Any = None,
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float | Auto = "auto",
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        max_leaf_nodes: int | None = None,
        max_features: MaxFeatures = None,
        ccp_alpha: Alpha = 0.0,
        cv: Any = 10,
        categorical_features: Any = "auto",
        category_penalty: float | Auto = "auto",
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.ridge = ridge
        self.extrapolation = extrapolation
        self.split_penalty = split_penalty
        self.term_penalty = term_penalty
        self.linear_features = linear_features
        self.split_features = split_features
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.min_impurity_decrease = min_impurity_decrease
        self.max_leaf_nodes = max_leaf_nodes
        self.max_features = max_features
        self.ccp_alpha = ccp_alpha
        self.cv = cv
        self.categorical_features = categorical_features
        self.category_penalty = category_penalty
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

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

    def _encode_table(self, model: Model, X: Any, screen: bool = True) -> NDArray[Any]:
        return densify_matrix(super()._encode_table(model, X, screen))

    def _train_model(self, dataset: Dataset) -> tuple[Model, PruningResults]:
        inputs = self._resolve_inputs(dataset.schema)
        check_linear_input_count(len(inputs))  # before a wide sparse matrix is densified
        dataset = replace(dataset, X=densify_matrix(dataset.X))
        fixed: dict[str, Any] = {"criterion": "linear", "linear_features": inputs}
        if self.split_features is not None:
            fixed["split_features"] = _find_indices(self, "split_features", dataset.schema)
        resolved = SimpleNamespace(**vars(self))
        if self.min_samples_leaf == "auto":
            resolved.min_samples_leaf = max(2 * (len(inputs) + 1), 10)
        growth = resolve_growth(resolved, dataset, **fixed)
        leaf_parameters, seed = (
            self._resolve_leaf_parameters(inputs),
            draw_tree_seed(self.random_state, growth),
        )
        n_threads = self._get_thread_count()
        matrix = quantize(dataset.X, dataset.schema.n_categories, n_threads)
        targets = Targets(dataset.y, dataset.n_classes)

        def grow(weights: Floats | None, n_threads: int) -> Tree:
            return grow_model_tree(
                matrix, targets, growth, leaf_parameters, weights, seed, n_threads
            )

        return train_tree(self, dataset, grow, n_threads)

    def _resolve_leaf_parameters(self, inputs: Ints) -> LinearLeafParameters:
        ridge = (
            AUTO_RIDGE_PER_TERM * (len(inputs) + 1) if self.ridge == "auto" else float(self.ridge)
        )
        auto_penalty = AUTO_SPLIT_PENALTY if ridge else 0.0
        auto_term_penalty = None if ridge else 0.0
        return LinearLeafParameters(
            inputs,
            ridge,
            self.ridge == "auto",
            auto_penalty if self.split_penalty == "auto" else float(self.split_penalty),
            auto_term_penalty if self.term_penalty == "auto" else float(self.term_penalty),
            None if self.extrapolation is None else float(self.extrapolation),
        )

    def _resolve_inputs(self, schema: Schema) -> Ints:
        if self.linear_features is None:
            indices = np.flatnonzero(schema.n_categories == 0).tolist()
            return np.array([j for j in indices if j not in schema.ignored_indices], np.int32)
        inputs = _find_indices(self, "linear_features", schema)
        for index in inputs[schema.n_categories.take(inputs) > 0]:
            raise ValueError(
                f"linear_features contains {schema.names[index]!r}, a category, which can have no "
                "slope. Leave it to the splits, or give it as columns of 0 and 1."
            )
        return inputs


def _find_indices(estimator: ModelTree, parameter: str, schema: Schema) -> Ints:
    indices = {
        schema.find_column_index(column, parameter) for column in getattr(estimator, parameter)
    }
    return np.array(sorted(indices), np.int32)
