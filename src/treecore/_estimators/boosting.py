"""AdaBoost over decision stumps, in its form for any number of classes (SAMME)."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from treecore._common.arrays import Floats
from treecore._common.validation import (
    POSITIVE,
    ParameterConstraint,
    create_choice,
    create_integer_constraint,
)
from treecore._data.alignment import check_alignment
from treecore._data.dataset import Dataset
from treecore._data.sparse import EncodedMatrix
from treecore._ensemble.adaboost import AdaBoostTrainer, BoostingResults
from treecore._growth.parameters import GrowthParameters, resolve_category_penalty
from treecore._model.links import compute_samme_decisions, compute_samme_probabilities
from treecore._model.model import Model

from .classifier import Classifier, select_labels
from .members import create_fitted_members
from .methods import display, explanations, export, paths, persistence
from .parameters import Auto
from .state import NoResults
from .stump import Stump


class BoostedStumps(Classifier):
    """AdaBoost (SAMME): stumps that vote, each fitted with more weight on the last one's errors.

    Boosting stops early at a stump that has no error, or that is no better than guessing.

    Parameters
    ----------
    n_estimators : int, default=50
        The maximum number of stumps.
    learning_rate : float, default=1.0
        Multiplies each stump's vote, and so how far it moves the weights.
    criterion : {"zero_one", "gini"}, default="zero_one"
        What a stump minimizes: the misclassified weight, or the Gini impurity as in scikit-learn's
        ``AdaBoostClassifier``.
    cost_matrix : dict or array-like, optional
        The cost of each decision, as in `ClassificationTree`.
    categorical_features : "auto" or list, default="auto"
        Columns to take as categories, beside those of a categorical or text type.
    category_penalty : float or "auto", default="auto"
        Corrects the gain of a subset split for the number of categories that it was chosen from.
        A float scales the correction: "auto" is 1, and 0 is plain CART.
    random_state : int, Generator or RandomState, optional
        Accepted for code written for scikit-learn. Nothing here is random.
    n_jobs : int, optional
        Threads; by default all that this process may use. The model does not depend on it.
    verbose : bool, default=False
        Show a progress bar.
    """

    _results_type = BoostingResults
    _parameter_constraints: ClassVar[dict[str, ParameterConstraint]] = {
        "n_estimators": create_integer_constraint(1),
        "learning_rate": POSITIVE,
        "criterion": create_choice("zero_one", "gini"),
    }

    def __init__(
        self,
        n_estimators: int = 50,
        *,
        learning_rate: float = 1.0,
        criterion: Literal["zero_one", "gini"] = "zero_one",
        cost_matrix: Any = None,
        categorical_features: Any = "auto",
        category_penalty: float | Auto = "auto",
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.criterion = criterion
        self.cost_matrix = cost_matrix
        self.categorical_features = categorical_features
        self.category_penalty = category_penalty
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    apply = paths.apply_ensemble
    decision_path = paths.decision_path_ensemble
    plot_importances = display.plot_importances
    _repr_html_ = display.render_html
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
    def estimators_(self) -> Sequence[Stump]:
        """The fitted stumps, in order."""
        create_stump = partial(Stump, category_penalty=self.category_penalty, n_jobs=self.n_jobs)
        return create_fitted_members(self._get_model(), lambda _: create_stump(), NoResults())

    @property
    def estimator_weights_(self) -> Floats:
        """Each stump's vote."""
        return np.array(self._get_model().aggregation.weights)

    @property
    def estimator_errors_(self) -> Floats:
        """The fraction of its round's weight that each stump misclassified."""
        return self._get_state().results.errors.copy()

    def decision_function(self, X: Any) -> Floats:
        """Return each class's margin: 1 with all the votes, 0 with an equal fraction.

        With two classes the shape is (n_rows,): the second's margin less the first's.
        """
        return compute_samme_decisions(self._compute_outputs(self._get_model(), X))

    def predict_proba(self, X: Any) -> Floats:
        """Return the softmax of the margins over ``n_classes - 1``, as scikit-learn does.

        A class without training weight has probability 0, and is not counted in ``n_classes``.
        """
        model = self._get_model()
        return _compute_probabilities(model, self._compute_outputs(model, X))

    def staged_predict(self, X: Any) -> Iterator[NDArray[Any]]:
        """Yield `predict` for the first 1, 2, ... stumps."""
        model = self._get_model()
        return map(partial(select_labels, model), self._compute_staged_outputs(model, X))

    def staged_decision_function(self, X: Any) -> Iterator[Floats]:
        """Yield `decision_function` for the first 1, 2, ... stumps."""
        return map(compute_samme_decisions, self._compute_staged_outputs(self._get_model(), X))

    def staged_predict_proba(self, X: Any) -> Iterator[Floats]:
        """Yield `predict_proba` for the first 1, 2, ... stumps."""
        model = self._get_model()
        return map(partial(_compute_probabilities, model), self._compute_staged_outputs(model, X))

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """Yield `score` for the first 1, 2, ... stumps."""
        state = self._get_state()
        check_alignment(X=X, y=y, sample_weight=sample_weight)
        matrix = self._encode_table(state.model, X)
        codes, weights = self._encode_validation_targets(state, y, matrix.shape[0], sample_weight)
        weights = None if weights is None else weights / weights.max()
        return (
            float(np.average((state.model.select_classes(outputs) == codes)[:, 0], weights=weights))
            for outputs in _iterate_staged_outputs(state.model, matrix)
        )

    def _compute_staged_outputs(self, model: Model, X: Any) -> Iterator[Floats]:
        return _iterate_staged_outputs(model, self._encode_table(model, X))

    def _train_model(self, dataset: Dataset) -> tuple[Model, BoostingResults]:
        penalty = resolve_category_penalty(self.category_penalty)
        return AdaBoostTrainer(
            GrowthParameters(self.criterion, max_depth=1, category_penalty=penalty),
            int(self.n_estimators),
            float(self.learning_rate),
            self._get_thread_count(),
            self.verbose,
        ).train(dataset)


def _iterate_staged_outputs(model: Model, X: EncodedMatrix) -> Iterator[Floats]:
    """The model's outputs after each stump."""
    votes = np.asarray(model.aggregation.weights)
    totals = np.zeros((X.shape[0], *model.output_shape))
    for index, stump in enumerate(model.trees):
        totals += model.get_node_outputs(index).take(stump.apply(X), axis=0)
        yield totals / votes[: index + 1].sum()


def _compute_probabilities(model: Model, outputs: Floats) -> Floats:
    return compute_samme_probabilities(outputs, model.class_has_weight)
