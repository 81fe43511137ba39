"""Gradient boosting: `RegressionBooster` and `ClassificationBooster`."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from treecore._boosting.objectives import Objective, ObjectiveFunction, estimate_huber_delta
from treecore._boosting.results import GradientBoostingResults
from treecore._common.arrays import Floats
from treecore._common.validation import (
    POSITIVE,
    ParameterConstraint,
    create_choice,
    create_union,
    is_finite,
)
from treecore._data.alignment import check_alignment
from treecore._data.dataset import Dataset
from treecore._model.model import Model

from .booster_settings import AUTO, BOOSTER_CONSTRAINTS, FUNCTION, QUANTILE
from .classifier import Classifier, select_labels
from .methods import boosting, display, explanations, export, paths, persistence
from .parameters import Auto
from .regressor import Regressor

type RegressionObjective = Literal[
    "squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma", "tweedie"
]


class RegressionBooster(Regressor):
    """Gradient boosting for numbers: a sum of trees, each a Newton step on the objective.

    "auto" values are chosen from the data, and a value that you set is used as given.

    Parameters
    ----------
    objective : str or callable, default="squared_error"
        Also "absolute_error", "huber", "quantile", and with a log link "poisson", "gamma" and
        "tweedie". A function maps ``(y, raw_prediction)`` to ``(gradient, hessian)``; sample
        weights are applied to its result.
    quantile : float or sequence of float, default=0.5
        For ``objective="quantile"``. Several give a column each, and these never cross.
    tweedie_power : float, default=1.5
        For ``objective="tweedie"``; between 1 and 2.
    huber_delta : float or "auto", default="auto"
        The residual beyond which "huber" is linear; "auto" is 1.345 robust standard deviations
        of y.
    n_estimators : int or "auto", default="auto"
        The number of rounds. "auto" finds it on held-out rows and then fits all rows.
    learning_rate : float or "auto", default="auto"
        Multiplies each tree.
    max_leaf_nodes, max_depth : int, None or "auto", default="auto"
        The limits of a tree, which grows best first. None is no limit.
    min_samples_leaf : int, float or "auto", default="auto"
        The minimum rows in a leaf, or their fraction.
    l2_regularization : float or "auto", default="auto"
        Added to the summed hessian of each leaf.
    subsample : float or "auto", default="auto"
        The probability that a round uses a row.
    max_features : int, float, "sqrt", "log2", None or "auto", default="auto"
        How many columns each node draws.
    splitter : {"auto", "best", "binned", "random"}, default="auto"
        "best" considers every threshold, "binned" the edges of the bins, and "random" one random
        edge of each column.
    max_bins : int, default=255
        The bins of a numeric column, at most 255. Every category has its own.
    linear_leaves : bool or "auto", default="auto"
        Whether a leaf is an equation in the numeric columns on its path, clipped as in `ModelTree`.
    monotonic_cst : array-like or dict, optional
        By column: 1 if the prediction may only rise with it, -1 if only fall, else 0.
    interaction_cst : "pairwise", "no_interactions" or list of lists, optional
        The sets of columns that may share a path. Those in no list form one more set.
    n_iter_no_change : int, optional
        Stop after this many rounds without improvement. It turns early stopping on for an integer
        `n_estimators`, which is then the maximum.
    warm_start : bool, default=False
        Keep the rounds of the previous ``fit``, and add more.
    categorical_features : "auto" or list, default="auto"
        Columns to take as categories, beside those of a categorical or text type.
    category_penalty : float or "auto", default="auto"
        Corrects the gain of a subset split for the number of categories that it was chosen from.
        A float scales the correction: "auto" is 1, and 0 is none.
    random_state : int, Generator or RandomState, optional
        Seeds the held-out rows, and the draws of rows, columns and thresholds.
    n_jobs : int, optional
        Threads; by default all that this process may use. The model does not depend on it.
    verbose : bool, default=False
        Show a progress bar.
    """

    _results_type = GradientBoostingResults
    _parameter_constraints: ClassVar[dict[str, ParameterConstraint]] = BOOSTER_CONSTRAINTS | {
        "objective": create_union(create_choice(*RegressionObjective.__value__.__args__), FUNCTION),
        "quantile": QUANTILE,
        "tweedie_power": ParameterConstraint(
            lambda v: is_finite(v) and 1 < v < 2, "a number between 1 and 2"
        ),
        "huber_delta": create_union(AUTO, POSITIVE),
    }

    def __init__(
        self,
        objective: RegressionObjective | ObjectiveFunction = "squared_error",
        *,
        quantile: float | Sequence[float] = 0.5,
        tweedie_power: float = 1.5,
        huber_delta: float | Auto = "auto",
        n_estimators: int | Auto = "auto",
        learning_rate: float | Auto = "auto",
        max_leaf_nodes: int | Auto | None = "auto",
        max_depth: int | Auto | None = "auto",
        min_samples_leaf: int | float | Auto = "auto",
        l2_regularization: float | Auto = "auto",
        subsample: float | Auto = "auto",
        max_features: int | float | Literal["auto", "sqrt", "log2"] | None = "auto",
        splitter: Literal["auto", "best", "binned", "random"] = "auto",
        max_bins: int = 255,
        linear_leaves: bool | Auto = "auto",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        n_iter_no_change: int | None = None,
        warm_start: bool = False,
        categorical_features: Any = "auto",
        category_penalty: float | Auto = "auto",
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.objective = objective
        self.quantile = quantile
        self.tweedie_power = tweedie_power
        self.huber_delta = huber_delta
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.max_leaf_nodes = max_leaf_nodes
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.l2_regularization = l2_regularization
        self.subsample = subsample
        self.max_features = max_features
        self.splitter = splitter
        self.max_bins = max_bins
        self.linear_leaves = linear_leaves
        self.monotonic_cst = monotonic_cst
        self.interaction_cst = interaction_cst
        self.n_iter_no_change = n_iter_no_change
        self.warm_start = warm_start
        self.categorical_features = categorical_features
        self.category_penalty = category_penalty
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    fit = boosting.fit
    predict_raw = boosting.predict_raw
    estimators_ = property(boosting.get_estimators)
    n_iter_ = property(boosting.get_round_count)
    train_score_ = property(boosting.get_train_score)
    validation_score_ = property(boosting.get_validation_score)
    plot_learning_curve = boosting.plot_learning_curve
    apply = paths.apply_ensemble
    decision_path = paths.decision_path_ensemble
    plot_importances = display.plot_importances
    _repr_html_ = display.render_html
    to_sql = export.to_sql
    to_onnx = export.to_onnx
    save = persistence.save
    shap_values = explanations.shap_values
    shap_interaction_values = explanations.shap_interaction_values
    expected_value_ = property(explanations.get_expected_value)
    explain = explanations.explain
    get_reason_codes = explanations.get_reason_codes
    to_treelite = export.to_treelite

    def predict(self, X: Any, offset: Any = None) -> Floats:
        """Return the predictions, of shape (n_rows,), or (n_rows, n_quantiles) for several.

        `offset` is added to the raw prediction, as in ``fit``.
        """
        return _select_predictions(boosting.compute_outputs(self, self._get_model(), X, offset))

    def staged_predict(self, X: Any, offset: Any = None) -> Iterator[Floats]:
        """Yield `predict` after each round."""
        outputs = boosting.iterate_outputs(self, self._get_model(), X, offset)
        return map(_select_predictions, outputs)

    def loss(self, X: Any, y: Any, offset: Any = None) -> Floats:
        """Return each row's loss by the objective; for a function, the squared error.

        That of a log link is half the deviance. Several quantiles give their mean pinball loss.
        """
        state = self._get_state()
        check_alignment(X=X, y=y)
        raw = boosting.compute_raw_outputs(self, state.model, X, offset)
        targets = self._encode_validation_targets(state, y, len(raw), None)[0][:, 0]
        objective = state.results.get_objective()
        objective.check_targets(targets)
        losses = objective.compute_losses(targets, np.sort(raw, axis=1).T) / raw.shape[1]
        is_halved = objective.name == "squared_error" or self.objective == "absolute_error"
        return 2 * losses if is_halved else losses

    def _train_model(
        self, dataset: Dataset, **arguments: Any
    ) -> tuple[Model, GradientBoostingResults]:
        return boosting.train_booster(self, dataset, self._create_objective(dataset), arguments)

    def _create_objective(self, dataset: Dataset) -> Objective:
        if callable(self.objective):
            return Objective("squared_error", np.zeros(1), self.objective)
        if self.objective == "absolute_error":
            return Objective("quantile", np.array([0.5]))
        parameter: Any = self.quantile if self.objective == "quantile" else self.tweedie_power
        if self.objective == "huber" and (parameter := self.huber_delta) == "auto":
            parameter = estimate_huber_delta(dataset.y[:, 0], dataset.weights)
        return Objective(self.objective, np.array(parameter, np.float64, ndmin=1))


class ClassificationBooster(Classifier):
    """Gradient boosting for two or more classes: a sum of trees for each raw output.

    Two classes have one raw output, the log-odds of the second. More have one each, and a softmax.
    The parameters that are not listed here are those of `RegressionBooster`.

    Parameters
    ----------
    objective : "log_loss" or callable, default="log_loss"
        A function maps ``(y, raw_prediction)`` to ``(gradient, hessian)``, both shaped as
        ``raw_prediction``. Its y contains indices in ``classes_``.
    class_weight : dict or "balanced", optional
        Multiplies the weight of each class's rows.
    cost_matrix : dict or array-like, optional
        The cost of each decision, as in `ClassificationTree`.
    monotonic_cst : array-like or dict, optional
        About the probability of the second of two classes.
    """

    _results_type = GradientBoostingResults
    _handles_unweighted_classes = True
    _parameter_constraints: ClassVar[dict[str, ParameterConstraint]] = BOOSTER_CONSTRAINTS | {
        "objective": create_union(create_choice("log_loss"), FUNCTION)
    }

    def __init__(
        self,
        objective: Literal["log_loss"] | ObjectiveFunction = "log_loss",
        *,
        class_weight: Any = None,
        cost_matrix: Any = None,
        n_estimators: int | Auto = "auto",
        learning_rate: float | Auto = "auto",
        max_leaf_nodes: int | Auto | None = "auto",
        max_depth: int | Auto | None = "auto",
        min_samples_leaf: int | float | Auto = "auto",
        l2_regularization: float | Auto = "auto",
        subsample: float | Auto = "auto",
        max_features: int | float | Literal["auto", "sqrt", "log2"] | None = "auto",
        splitter: Literal["auto", "best", "binned", "random"] = "auto",
        max_bins: int = 255,
        linear_leaves: bool | Auto = "auto",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        n_iter_no_change: int | None = None,
        warm_start: bool = False,
        categorical_features: Any = "auto",
        category_penalty: float | Auto = "auto",
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.objective = objective
        self.class_weight = class_weight
        self.cost_matrix = cost_matrix
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.max_leaf_nodes = max_leaf_nodes
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.l2_regularization = l2_regularization
        self.subsample = subsample
        self.max_features = max_features
        self.splitter = splitter
        self.max_bins = max_bins
        self.linear_leaves = linear_leaves
        self.monotonic_cst = monotonic_cst
        self.interaction_cst = interaction_cst
        self.n_iter_no_change = n_iter_no_change
        self.warm_start = warm_start
        self.categorical_features = categorical_features
        self.category_penalty = category_penalty
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    fit = boosting.fit
    predict_raw = boosting.predict_raw
    estimators_ = property(boosting.get_estimators)
    n_iter_ = property(boosting.get_round_count)
    train_score_ = property(boosting.get_train_score)
    validation_score_ = property(boosting.get_validation_score)
    plot_learning_curve = boosting.plot_learning_curve
    apply = paths.apply_ensemble
    decision_path = paths.decision_path_ensemble
    plot_importances = display.plot_importances
    _repr_html_ = display.render_html
    to_sql = export.to_sql
    to_onnx = export.to_onnx
    save = persistence.save
    shap_values = explanations.shap_values
    shap_interaction_values = explanations.shap_interaction_values
    expected_value_ = property(explanations.get_expected_value)
    explain = explanations.explain
    get_reason_codes = explanations.get_reason_codes
    to_treelite = export.to_treelite
    decision_function = boosting.predict_raw

    def predict(self, X: Any, offset: Any = None) -> NDArray[Any]:
        """Return each row's most probable class, or with ``cost_matrix`` its class of least cost.

        `offset` is added to the raw prediction, as in ``fit``.
        """
        model = self._get_model()
        return select_labels(model, boosting.compute_outputs(self, model, X, offset))

    def predict_proba(self, X: Any, offset: Any = None) -> Floats:
        """Return class probabilities, of shape (n_rows, n_classes)."""
        return boosting.compute_outputs(self, self._get_model(), X, offset)[:, 0]

    def staged_predict(self, X: Any, offset: Any = None) -> Iterator[NDArray[Any]]:
        """Yield `predict` after each round."""
        model = self._get_model()
        return map(partial(select_labels, model), boosting.iterate_outputs(self, model, X, offset))

    def staged_predict_proba(self, X: Any, offset: Any = None) -> Iterator[Floats]:
        """Yield `predict_proba` after each round."""
        stages = boosting.iterate_outputs(self, self._get_model(), X, offset)
        return (outputs[:, 0] for outputs in stages)

    def _train_model(
        self, dataset: Dataset, **arguments: Any
    ) -> tuple[Model, GradientBoostingResults]:
        return boosting.train_booster(self, dataset, self._create_objective(dataset), arguments)

    def _create_objective(self, dataset: Dataset) -> Objective:
        assert dataset.classes is not None
        class_count = len(dataset.classes[0])
        name, output_count = ("logistic", 1) if class_count == 2 else ("softmax", class_count)
        function = self.objective if callable(self.objective) else None
        return Objective(name, np.zeros(output_count), function)


def _select_predictions(outputs: Floats) -> Floats:
    return outputs[:, 0, 0] if outputs.shape[1] == 1 else outputs[:, :, 0]
