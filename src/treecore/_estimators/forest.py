"""Random forests for regression and classification."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from treecore._common.arrays import Floats, Ints
from treecore._common.validation import (
    BOOLEAN,
    NONE,
    POSITIVE,
    ParameterConstraint,
    create_choice,
    create_integer_constraint,
    create_union,
)
from treecore._data.dataset import Dataset
from treecore._ensemble.class_sets import Classes
from treecore._ensemble.forest import ForestResults
from treecore._ensemble.quantiles import predict_quantiles
from treecore._tree.decisions import select_classes

from .cart import ClassificationTree, RegressionTree
from .classifier import Classifier, decode_labels
from .methods import display, explanations, export, forest, paths, persistence
from .parameters import (
    CLASSIFICATION_CRITERION,
    PARAMETER_CONSTRAINTS,
    REGRESSION_CRITERION,
    Auto,
    ClassificationCriterion,
    MaxFeatures,
    RegressionCriterion,
    Splitter,
)
from .regressor import Regressor, compute_r_squared

FOREST_CONSTRAINTS = {
    "n_estimators": create_integer_constraint(1),
    "bootstrap": BOOLEAN,
    "max_samples": create_union(NONE, POSITIVE),
    "oob_score": create_union(
        BOOLEAN, ParameterConstraint(callable, "a function of y_true and y_pred")
    ),
    "oob_importance": BOOLEAN,
    "warm_start": BOOLEAN,
    "ccp_alpha": PARAMETER_CONSTRAINTS["min_impurity_decrease"],
}


class RegressionForest(Regressor):
    """A random forest of regression trees, for one target or several.

    It also takes the parameters of `RegressionTree`, except ``cv``. Here ``min_samples_leaf``
    defaults to 1 and ``ccp_alpha`` must be a number.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    max_features : int, float, "sqrt", "log2" or None, default=1.0
        How many features each node draws; a float is a fraction.
    bootstrap : bool, default=True
        Grow each tree on rows drawn with replacement, in proportion to their weights.
    max_samples : int or float, optional
        The draws for each tree; a float is a multiple of the total weight. By default, one a row.
    oob_score : bool or callable, default=False
        Compute `oob_score_`, `oob_prediction_` and `oob_curve_`. A function
        ``metric(y_true, y_pred)`` replaces R² as the score.
    oob_importance : bool, default=False
        Compute the permutation importances `oob_importances_`.
    quantiles : bool, default=False
        Keep the training targets, for `predict_quantiles`.
    warm_start : bool, default=False
        Keep the fitted trees in the next ``fit``, and add more up to ``n_estimators``.
    random_state : int, Generator or RandomState, optional
        One integer gives one forest, on any number of threads or machines.
    verbose : bool, default=False
        Show a progress bar.
    """

    _tree_class = RegressionTree
    _results_type = ForestResults
    _multi_output = True
    _handles_unweighted_classes = True
    _parameter_constraints: ClassVar[dict[str, ParameterConstraint]] = FOREST_CONSTRAINTS | {
        "criterion": REGRESSION_CRITERION,
        "quantiles": BOOLEAN,
    }

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: RegressionCriterion = "squared_error",
        splitter: Splitter = "best",
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 1,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        max_leaf_nodes: int | None = None,
        max_features: MaxFeatures = 1.0,
        monotonic_cst: Any = None,
        ccp_alpha: float = 0.0,
        bootstrap: bool = True,
        max_samples: int | float | None = None,
        oob_score: bool | Callable[[Any, Any], float] = False,
        oob_importance: bool = False,
        quantiles: bool = False,
        warm_start: bool = False,
        categorical_features: Any = "auto",
        category_penalty: float | Auto = "auto",
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_estimators = n_estimators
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
        self.bootstrap = bootstrap
        self.max_samples = max_samples
        self.oob_score = oob_score
        self.oob_importance = oob_importance
        self.quantiles = quantiles
        self.warm_start = warm_start
        self.categorical_features = categorical_features
        self.category_penalty = category_penalty
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    _check_parameters = forest.check_parameters
    _train_model = forest.train_model
    __len__ = forest.count_trees
    __getitem__ = forest.get_member
    __bool__ = forest.get_truth_value
    estimator_ = property(forest.get_estimator)
    estimators_ = property(forest.get_estimators)
    estimators_samples_ = property(forest.get_estimators_samples)
    oob_score_ = property(forest.get_oob_score)
    oob_curve_ = property(forest.get_oob_curve)
    oob_importances_ = property(forest.get_oob_importances)
    apply = paths.apply_ensemble
    decision_path = paths.decision_path_ensemble
    plot_importances = display.plot_importances
    _repr_html_ = display.render_html
    plot_oob_curve = display.plot_oob_curve
    shap_values = explanations.shap_values
    shap_interaction_values = explanations.shap_interaction_values
    expected_value_ = property(explanations.get_expected_value)
    explain = explanations.explain
    get_reason_codes = explanations.get_reason_codes
    to_sql = export.to_sql
    to_onnx = export.to_onnx
    to_treelite = export.to_treelite
    save = persistence.save

    @property
    def oob_prediction_(self) -> Floats:
        """Each training row's prediction by the trees that did not draw it; NaN if all did."""
        predicted = forest.get_oob_result(self, "outputs")[:, :, 0]
        return (predicted[:, 0] if predicted.shape[1] == 1 else predicted).copy()

    def predict_quantiles(self, X: Any, q: Any) -> Floats:
        """Return quantiles of the target, given each row. This needs ``quantiles=True``.

        Parameters
        ----------
        X : dataframe or array-like of shape (n_rows, n_features)
        q : float or sequence of float
            From 0 to 1, in any order.

        Returns
        -------
        ndarray of shape (n_rows, len(q)), or (n_rows,) for one number
            Each is one of the training targets.
        """
        state = self._get_state()
        if (leaf_targets := state.results.leaf_targets) is None:
            raise ValueError("predict_quantiles needs a fit with quantiles=True.")
        fractions = np.asarray(q)
        is_numbers = fractions.dtype.kind in "fiu" and fractions.ndim < 2 and fractions.size
        if not (is_numbers and 0 <= fractions.min() <= fractions.max() <= 1):
            raise ValueError(f"q must be a number from 0 to 1, or a list of them; got {q!r:.200}.")
        matrix, requested = self._encode_table(state.model, X), fractions.astype(np.float64).ravel()
        values = predict_quantiles(
            state.model, leaf_targets, matrix, requested, self._get_thread_count()
        )
        return values if fractions.ndim else values[:, 0]

    def _score_outputs(self, dataset: Dataset, targets: Floats, outputs: Floats) -> float:
        if callable(self.oob_score):
            return _call_metric(self.oob_score, targets, outputs[:, :, 0])
        return compute_r_squared(targets, outputs[:, :, 0], None)


class ClassificationForest(Classifier):
    """A random forest of classification trees, which averages their class probabilities.

    It also takes the parameters of `RegressionForest`, except ``quantiles``.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
    max_features : int, float, "sqrt", "log2" or None, default="sqrt"
    class_weight : dict, list of dicts, "balanced" or "balanced_subsample", optional
        Multiplies the sample weights, as in `ClassificationTree`. "balanced_subsample" instead
        gives the classes equal weight within each tree's bootstrap sample.
    cost_matrix : dict or array-like, optional
        The cost of each decision, as in `ClassificationTree`.
    oob_score : bool or callable, default=False
        Compute `oob_score_`, `oob_decision_function_` and `oob_curve_`. A function
        ``metric(y_true, y_pred)`` replaces accuracy. It gets labels; if it rejects those with a
        ValueError, as ``f1_score`` does text, it gets indices in ``classes_``.
    """

    _tree_class = ClassificationTree
    _results_type = ForestResults
    _multi_output = True
    _handles_unweighted_classes = True
    _parameter_constraints: ClassVar[dict[str, ParameterConstraint]] = FOREST_CONSTRAINTS | {
        "criterion": CLASSIFICATION_CRITERION,
        "class_weight": create_union(
            create_choice("balanced_subsample"), PARAMETER_CONSTRAINTS["class_weight"]
        ),
    }

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: ClassificationCriterion = "gini",
        splitter: Splitter = "best",
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 1,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        max_leaf_nodes: int | None = None,
        max_features: MaxFeatures = "sqrt",
        monotonic_cst: Any = None,
        ccp_alpha: float = 0.0,
        bootstrap: bool = True,
        max_samples: int | float | None = None,
        oob_score: bool | Callable[[Any, Any], float] = False,
        oob_importance: bool = False,
        class_weight: Any = None,
        cost_matrix: Any = None,
        warm_start: bool = False,
        categorical_features: Any = "auto",
        category_penalty: float | Auto = "auto",
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_estimators = n_estimators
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
        self.bootstrap = bootstrap
        self.max_samples = max_samples
        self.oob_score = oob_score
        self.oob_importance = oob_importance
        self.class_weight = class_weight
        self.cost_matrix = cost_matrix
        self.warm_start = warm_start
        self.categorical_features = categorical_features
        self.category_penalty = category_penalty
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    _check_parameters = forest.check_parameters
    _train_model = forest.train_model
    __len__ = forest.count_trees
    __getitem__ = forest.get_member
    __bool__ = forest.get_truth_value
    estimator_ = property(forest.get_estimator)
    estimators_ = property(forest.get_estimators)
    estimators_samples_ = property(forest.get_estimators_samples)
    oob_score_ = property(forest.get_oob_score)
    oob_curve_ = property(forest.get_oob_curve)
    oob_importances_ = property(forest.get_oob_importances)
    apply = paths.apply_ensemble
    decision_path = paths.decision_path_ensemble
    plot_importances = display.plot_importances
    _repr_html_ = display.render_html
    plot_oob_curve = display.plot_oob_curve
    shap_values = explanations.shap_values
    shap_interaction_values = explanations.shap_interaction_values
    expected_value_ = property(explanations.get_expected_value)
    explain = explanations.explain
    get_reason_codes = explanations.get_reason_codes
    to_sql = export.to_sql
    to_onnx = export.to_onnx
    to_treelite = export.to_treelite
    save = persistence.save

    @property
    def oob_decision_function_(self) -> Floats:
        """Each training row's class probabilities by the trees that did not draw it, or NaN.

        The shape is (n_rows, n_classes), or (n_rows, n_classes, n_outputs) for several outputs.
        """
        outputs = forest.get_oob_result(self, "outputs")
        return (outputs[:, 0] if outputs.shape[1] == 1 else outputs.swapaxes(1, 2)).copy()

    def _compute_class_weights(
        self, classes: Classes, codes: Ints, weights: Floats | None
    ) -> Floats | None:
        if forest.balances_each_sample(self):
            return None
        return super()._compute_class_weights(classes, codes, weights)

    def _score_outputs(self, dataset: Dataset, targets: Ints, outputs: Floats) -> float:
        predicted = select_classes(outputs, dataset.cost_matrix)
        if not callable(self.oob_score):
            return float((targets == predicted).all(axis=1).mean())
        labels = [decode_labels(dataset.classes or (), codes) for codes in (targets, predicted)]
        try:
            return float(self.oob_score(*labels))
        except ValueError:
            # scikit-learn's forests pass indices, so its binary metrics work on any two labels.
            return _call_metric(self.oob_score, targets, predicted)


def _call_metric(
    metric: Callable[[Any, Any], float], targets: NDArray[Any], predicted: NDArray[Any]
) -> float:
    """Return ``metric(y_true, y_pred)`` for arrays shaped (n_rows, n_outputs)."""
    if targets.shape[1] == 1:
        targets, predicted = targets[:, 0], predicted[:, 0]
    return float(metric(targets, predicted))
