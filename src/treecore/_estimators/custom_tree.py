"""The tree whose leaves and cost are written in Python."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, cast

import numpy as np
from numpy.typing import NDArray

from treecore._common.arrays import Floats, Indices
from treecore._common.validation import (
    NONE,
    ParameterConstraint,
    create_integer_constraint,
    create_union,
)
from treecore._criteria.losses import compute_row_losses
from treecore._custom.builder import grow_custom_tree
from treecore._custom.leaf_models import CustomNodeTree, LeafCost, LeafFitter, MeanLeaf
from treecore._data import Schema
from treecore._data.alignment import check_alignment
from treecore._data.dataset import Dataset
from treecore._data.sparse import densify_matrix
from treecore._model.model import Model
from treecore._pruning.validation_set import NodeLoss
from treecore._tree.tree import Tree

from .classifier import Classifier, select_labels
from .methods import display, paths, pruning
from .parameters import Alpha, Auto, MaxFeatures, draw_tree_seed, resolve_growth
from .regressor import Regressor
from .tree_trainer import PruningResults, train_tree

_LEAF_MODEL = ParameterConstraint(
    lambda v: hasattr(v, "fit") and hasattr(v, "predict") and not isinstance(v, type),
    "an object, not a class, with the methods fit and predict",
)
_LEAF_COST = ParameterConstraint(callable, "a function of (model, X, y, sample_weight)")


def _delegate_by_task(name: str) -> Any:
    """The attribute of `Classifier` or of `Regressor`, whichever the leaf model makes the tree."""

    def get_attribute(tree: CustomTree) -> Any:
        return getattr(Classifier if tree._is_classifier else Regressor, name).__get__(tree)

    return property(get_attribute, doc=getattr(Classifier, name).__doc__)


def _fill_ignored_columns(schema: Schema, X: NDArray[Any]) -> NDArray[Any]:
    """Set IDs and saved row indices to 0 in place, since most leaf models reject NaN."""
    for j in schema.ignored_indices:
        X[:, j] = 0
    return X


def _predict_encoded(model: Model, X: NDArray[Any]) -> Floats:
    tree = model.trees[0]
    return tree.predict_at(tree.apply(X), X)


class CustomTree(Classifier):
    """A tree with any leaf model and any cost. It fits the model on both sides of every split.

    It is a classifier if the leaf model has ``predict_proba`` or ``decision_function``, and
    otherwise a regressor. Store it with pickle. It also takes the parameters of `RegressionTree`,
    except ``criterion``, ``splitter`` and ``monotonic_cst``.

    Parameters
    ----------
    leaf_model : object with ``fit`` and ``predict``, optional
        Copied for each fit. It gets every column as float64, with categories as codes and missing
        values as NaN, and ``sample_weight`` if its ``fit`` takes that. By default, the mean.
    leaf_cost : callable, optional
        ``leaf_cost(model, X, y, sample_weight)`` returns the weighted sum of the rows' costs under
        the fitted model, or infinity to forbid the leaf. By default, the squared error, or for a
        classifier the misclassified weight.
    max_thresholds : int, optional
        Try at most this many thresholds of a column in each node, at quantiles. By default, all.
    cost_matrix : dict or array-like, optional
        The cost of each decision, as in `ClassificationTree`.
    n_jobs : int, optional
        Threads for the folds of cross-validation. By default one, since they call your code.
    """

    _handles_unweighted_classes = True
    _parameter_constraints: ClassVar[dict[str, ParameterConstraint]] = {
        "leaf_model": create_union(NONE, _LEAF_MODEL),
        "leaf_cost": create_union(NONE, _LEAF_COST),
        "max_thresholds": create_union(NONE, create_integer_constraint(1)),
    }

    def __init__(
        self,
        leaf_model: Any = None,
        leaf_cost: LeafCost | None = None,
        *,
        max_thresholds: int | None = None,
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 5,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        max_leaf_nodes: int | None = None,
        max_features: MaxFeatures = None,
        ccp_alpha: Alpha = 0.0,
        cv: Any = 10,
        cost_matrix: Any = None,
        categorical_features: Any = "auto",
        category_penalty: float | Auto = "auto",
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.leaf_model = leaf_model
        self.leaf_cost = leaf_cost
        self.max_thresholds = max_thresholds
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.min_impurity_decrease = min_impurity_decrease
        self.max_leaf_nodes = max_leaf_nodes
        self.max_features = max_features
        self.ccp_alpha = ccp_alpha
        self.cv = cv
        self.cost_matrix = cost_matrix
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

    if not TYPE_CHECKING:  # a type checker sees those of Classifier
        predict = _delegate_by_task("predict")
        predict_proba = _delegate_by_task("predict_proba")
        predict_log_proba = _delegate_by_task("predict_log_proba")
        score = _delegate_by_task("score")
        classes_ = _delegate_by_task("classes_")
        n_classes_ = _delegate_by_task("n_classes_")
        _create_dataset = _delegate_by_task("_create_dataset")
        _encode_validation_targets = _delegate_by_task("_encode_validation_targets")

    @property
    def _is_classifier(self) -> bool:  # type: ignore[override]
        return any(hasattr(self.leaf_model, m) for m in ("predict_proba", "decision_function"))

    @property
    def leaf_models_(self) -> tuple[Any, ...]:
        """The fitted model of each node, by id; None where a node contains a single class."""
        return cast("CustomNodeTree", self._get_model().trees[0]).models

    def predict_one(self, row: Any) -> Any:
        """Predict one row, given as a sequence or as a mapping by column name."""
        model = self._get_model()
        X = _fill_ignored_columns(model.schema, np.array([model.encode_row(row)]))
        outputs = _predict_encoded(model, X)
        return select_labels(model, outputs)[0] if self._is_classifier else outputs.item()

    def loss(self, X: Any, y: Any) -> Floats:
        """Return each row's ``leaf_cost`` at weight 1, or for a classifier its decision's cost."""
        state = self._get_state()
        check_alignment(X=X, y=y)
        matrix, tree = self._encode_table(state.model, X), state.model.trees[0]
        targets, _ = self._encode_validation_targets(state, y, len(matrix), None)
        loss = self._create_node_loss(
            self._get_loss_name(), matrix, targets, state.model.cost_matrix
        )
        return loss(tree)(tree.apply(matrix), np.arange(len(matrix)))

    def _get_loss_name(self) -> str:
        if self._is_classifier:
            return "zero_one"
        return "squared_error" if self.leaf_cost is None else "leaf_cost"

    def _get_thread_count(self) -> int:
        return 1 if self.n_jobs is None else super()._get_thread_count()

    def _encode_table(self, model: Model, X: Any, screen: bool = True) -> NDArray[Any]:
        matrix = densify_matrix(super()._encode_table(model, X, screen))
        return _fill_ignored_columns(model.schema, matrix)

    def _compute_outputs(self, model: Model, X: Any) -> Floats:
        return _predict_encoded(model, self._encode_table(model, X))

    def _predict_codes(self, model: Model, X: Any) -> NDArray[np.intp]:
        return model.select_classes(self._compute_outputs(model, X))

    def _create_leaf_fitter(
        self, X: NDArray[Any], y: Any, labels: Any, weights: Floats | None
    ) -> LeafFitter:
        model = MeanLeaf() if self.leaf_model is None else self.leaf_model
        weights = np.ones(len(X)) if weights is None else weights
        return LeafFitter(
            model, self.leaf_cost, np.asarray(X, np.float64), y[:, 0], labels, weights
        )

    def _train_model(self, dataset: Dataset) -> tuple[Model, PruningResults]:
        if self.cost_matrix is not None and dataset.classes is None:
            raise ValueError("cost_matrix needs a leaf_model that is a classifier.")
        X = _fill_ignored_columns(dataset.schema, densify_matrix(dataset.X))
        dataset = replace(dataset, X=X)
        growth = resolve_growth(self, dataset, criterion="custom")
        seed = draw_tree_seed(self.random_state, growth)
        labels = None if dataset.classes is None else dataset.classes[0]

        def grow(weights: Floats | None, _: int) -> Tree:
            fitter = self._create_leaf_fitter(X, dataset.y, labels, weights)
            n_categories = dataset.schema.n_categories
            return grow_custom_tree(fitter, n_categories, growth, self.max_thresholds, seed)

        return train_tree(self, dataset, grow, self._get_thread_count())

    def _create_node_loss(
        self, name: str, X: Any, y: NDArray[Any], cost_matrix: Floats | None
    ) -> NodeLoss:
        fitter = self._create_leaf_fitter(X, y, None, None)

        def compute_losses(tree: Tree, nodes: Indices, rows: Indices) -> Floats:
            if name != "leaf_cost":
                outputs = tree.predict_at(nodes, X.take(rows, 0))
                return compute_row_losses(name, y.take(rows, 0), outputs, cost_matrix=cost_matrix)
            models = cast("CustomNodeTree", tree).models
            pairs = zip(nodes, rows[:, None], strict=True)
            return np.array([fitter.cost(models[node], row) for node, row in pairs])

        return lambda tree: lambda nodes, rows: compute_losses(tree, nodes, rows)

    def _get_leaf_describer(self) -> Callable[[int], str] | None:
        return None if self.leaf_model is None else self._describe_leaf

    def _describe_leaf(self, node: int) -> str:
        model, value = self.leaf_models_[node], self._get_model().trees[0].value[node]
        if model is not None and type(model).__str__ is not object.__str__:
            return str(model)
        if not self._is_classifier:
            return f"{type(model).__name__} (mean {value.item():.6g})"
        label = select_labels(self._get_model(), value[None])[0]
        return str(label) if model is None else f"{type(model).__name__} (mostly {label})"
