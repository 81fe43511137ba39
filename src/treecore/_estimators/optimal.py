"""Trees of least cost among all trees of a small depth."""

from typing import Any, ClassVar, Literal

from treecore._common.validation import (
    FLOAT_TYPES,
    NONE,
    POSITIVE,
    ParameterConstraint,
    create_choice,
    create_union,
    is_integer,
)
from treecore._optimal.builder import MAX_DEPTH

from .base import Estimator
from .classifier import Classifier
from .methods import display, explanations, export, paths, persistence, pruning
from .optimal_trainer import OptimalResults, train_optimal_tree
from .parameters import Alpha, Auto
from .regressor import Regressor

_SEARCH_CONSTRAINTS = {
    "max_depth": ParameterConstraint(
        lambda v: is_integer(v) and 1 <= v <= MAX_DEPTH, f"an integer from 1 to {MAX_DEPTH}"
    ),
    "timeout": create_union(
        NONE,
        ParameterConstraint(
            lambda v: bool(v > 0) if isinstance(v, FLOAT_TYPES) else POSITIVE.accepts(v),
            "a positive number of seconds",
        ),
    ),
}


class _OptimalTree(Estimator):
    """The methods of both optimal trees."""

    _results_type = OptimalResults
    _handles_unweighted_classes = True  # under a cost matrix, a leaf may predict one
    _train_model = train_optimal_tree

    @property
    def is_optimal_(self) -> bool:
        """Whether the search finished. False after ``prune``, ``prune_on`` or ``collapse``."""
        return getattr(self._get_state().results, "is_optimal", False)

    @property
    def optimality_gap_(self) -> float:
        """No tree costs less than ``(1 - optimality_gap_) * cost(ccp_alpha_)``."""
        return getattr(self._get_state().results, "optimality_gap", 1.0)

    fit = pruning.fit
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


class OptimalRegressionTree(_OptimalTree, Regressor):
    """The regression tree of least ``cost(ccp_alpha)`` among all trees within ``max_depth``.

    The search starts from the greedy tree and considers every threshold. At ``timeout`` it warns,
    and keeps the best tree so far.

    Parameters
    ----------
    criterion : {"squared_error"}, default="squared_error"
    max_depth : int, default=3
        From 1 to 8. Each level multiplies the time of the search by about 100.
    min_samples_leaf : int or float, default=5
        The fewest rows in a leaf; a float is a fraction of the rows.
    min_weight_fraction_leaf : float, default=0.0
        The least fraction of the total weight in a leaf.
    ccp_alpha : float, "cv" or "cv-1se", default=0.0
        The penalty per leaf. "cv" takes that of least cross-validated loss, and "cv-1se" the
        largest within one standard error of that.
    cv : int, splitter or iterable of index pairs, default=10
        The folds that choose ``ccp_alpha``.
    timeout : float or None, default=10.0
        Seconds for the whole fit, including any folds. None is no limit.
    categorical_features : "auto" or list, default="auto"
        Columns to take as categories, beside those of a categorical or text type.
    category_penalty : float or "auto", default="auto"
        Scales the evidence that a column of more than 12 categories needs in order to be searched.
        "auto" is 1, and 0 searches every column.
    random_state : int, Generator or RandomState, optional
        Seeds the folds.
    n_jobs : int, optional
        Threads; by default all that this process may use. A finished search does not depend on it.
    verbose : bool, default=False
        Show the gap as it closes, and the progress of cross-validation.
    """

    _parameter_constraints: ClassVar[dict[str, ParameterConstraint]] = _SEARCH_CONSTRAINTS | {
        "criterion": create_choice("squared_error")
    }

    def __init__(
        self,
        *,
        criterion: Literal["squared_error"] = "squared_error",
        max_depth: int = 3,
        min_samples_leaf: int | float = 5,
        min_weight_fraction_leaf: float = 0.0,
        ccp_alpha: Alpha = 0.0,
        cv: Any = 10,
        timeout: float | None = 10.0,
        categorical_features: Any = "auto",
        category_penalty: float | Auto = "auto",
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.ccp_alpha = ccp_alpha
        self.cv = cv
        self.timeout = timeout
        self.categorical_features = categorical_features
        self.category_penalty = category_penalty
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose


class OptimalClassificationTree(_OptimalTree, Classifier):
    """The classification tree of least ``cost(ccp_alpha)`` among all trees within ``max_depth``.

    It also takes the parameters of `OptimalRegressionTree`.

    Parameters
    ----------
    criterion : {"gini", "zero_one"}, default="gini"
        The cost of a leaf: its Gini impurity, which is the Brier score of its probabilities, or
        the ``loss`` of its predicted class.
    class_weight : dict or "balanced", optional
        Multiplies the sample weights. "balanced" gives every class the same total weight.
    cost_matrix : dict or array-like, optional
        The cost of each ``(actual, predicted)`` pair of classes. ``predict`` gives the class of
        least expected cost, and ``criterion="zero_one"`` finds the tree of least total cost.
    """

    _parameter_constraints: ClassVar[dict[str, ParameterConstraint]] = _SEARCH_CONSTRAINTS | {
        "criterion": create_choice("gini", "zero_one")
    }

    def __init__(
        self,
        *,
        criterion: Literal["gini", "zero_one"] = "gini",
        class_weight: Any = None,
        cost_matrix: Any = None,
        max_depth: int = 3,
        min_samples_leaf: int | float = 5,
        min_weight_fraction_leaf: float = 0.0,
        ccp_alpha: Alpha = 0.0,
        cv: Any = 10,
        timeout: float | None = 10.0,
        categorical_features: Any = "auto",
        category_penalty: float | Auto = "auto",
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.criterion = criterion
        self.class_weight = class_weight
        self.cost_matrix = cost_matrix
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.ccp_alpha = ccp_alpha
        self.cv = cv
        self.timeout = timeout
        self.categorical_features = categorical_features
        self.category_penalty = category_penalty
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose
