"""The decision stump of least weighted 0-1 loss."""

from typing import Any, ClassVar

import numpy as np

from treecore._common.arrays import Floats
from treecore._common.validation import POSITIVE, ParameterConstraint
from treecore._data.dataset import Dataset
from treecore._growth.builder import grow_tree, quantize
from treecore._growth.parameters import GrowthParameters, resolve_category_penalty
from treecore._growth.targets import Targets
from treecore._model.model import Model

from .classifier import Classifier
from .methods import display, explanations, export, paths, persistence, pruning
from .parameters import Auto
from .state import NoResults


class Stump(Classifier):
    """The one split that misclassifies the least weight; each side predicts its majority class.

    Where no split improves on the majority class, the stump is a single leaf.

    Parameters
    ----------
    label_value : float, default=1.0
        `decision_function` returns plus or minus this positive number.
    cost_matrix : dict or array-like, optional
        The cost of each decision, as in `ClassificationTree`.
    categorical_features : "auto" or list, default="auto"
        Columns to take as categories, beside those of a categorical or text type.
    category_penalty : float or "auto", default="auto"
        Corrects the gain of a subset split for the number of categories that it was chosen from.
        A float scales the correction: "auto" is 1, and 0 is plain CART.
    n_jobs : int, optional
        Threads; by default all that this process may use.
    verbose : bool, default=False
        Taken by every estimator; a stump has no progress to show.
    """

    _results_type = NoResults
    _poor_score = True
    _parameter_constraints: ClassVar[dict[str, ParameterConstraint]] = {"label_value": POSITIVE}

    def __init__(
        self,
        label_value: float = 1.0,
        *,
        cost_matrix: Any = None,
        categorical_features: Any = "auto",
        category_penalty: float | Auto = "auto",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.label_value = label_value
        self.cost_matrix = cost_matrix
        self.categorical_features = categorical_features
        self.category_penalty = category_penalty
        self.n_jobs = n_jobs
        self.verbose = verbose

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
    shap_values = explanations.shap_values
    shap_interaction_values = explanations.shap_interaction_values
    expected_value_ = property(explanations.get_expected_value)
    explain = explanations.explain
    get_reason_codes = explanations.get_reason_codes
    to_sql = export.to_sql
    to_onnx = export.to_onnx
    to_treelite = export.to_treelite
    save = persistence.save

    def _train_model(self, dataset: Dataset) -> tuple[Model, NoResults]:
        n_threads = self._get_thread_count()
        penalty = resolve_category_penalty(self.category_penalty)
        growth = GrowthParameters("zero_one", max_depth=1, category_penalty=penalty)
        tree = grow_tree(
            quantize(dataset.X, dataset.schema.n_categories, n_threads),
            Targets(dataset.y, dataset.n_classes),
            growth,
            dataset.weights,
            n_threads=n_threads,
        )
        return Model(dataset.schema, (tree,), dataset.classes), NoResults()

    def decision_function(self, X: Any) -> Floats:
        """Return ``label_value`` for the predicted class and its negative for the others.

        With two classes the shape is (n_rows,) and refers to the second; with more it is
        (n_rows, n_classes).
        """
        self._check_parameters()
        model = self._get_model()
        codes, n_classes = self._predict_codes(model, X)[:, 0], model.output_shape[1]
        is_predicted = codes == 1 if n_classes <= 2 else codes[:, None] == np.arange(n_classes)
        return np.where(is_predicted, float(self.label_value), -float(self.label_value))
