"""What all estimators share: parameters, the steps of ``fit``, and the fitted state."""

import copy
import inspect
from annotationlib import Format
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from treecore._common.arrays import Floats
from treecore._common.threads import resolve_thread_count
from treecore._common.validation import ParameterConstraint
from treecore._data import (
    Schema,
    check_weights,
    encode_table,
    infer_and_encode_table,
    reject_total_rows,
)
from treecore._data.alignment import check_alignment
from treecore._data.dataset import Dataset
from treecore._data.sparse import EncodedMatrix
from treecore._ensemble.class_sets import drop_unweighted_classes, expand_model
from treecore._model.model import Model
from treecore._pruning.validation_set import NodeLoss

from . import scikit_learn
from .parameters import PARAMETER_CONSTRAINTS, check_parameter
from .state import FittedState, Results, decode_state
from .tree_trainer import PruningResults, create_node_loss


def _get_defaults(estimator: Estimator) -> dict[str, Any]:
    return _get_argument_defaults(type(estimator).__init__)


@cache
def _get_argument_defaults(init: Callable[..., None]) -> dict[str, Any]:
    _self, *arguments = inspect.signature(
        init, annotation_format=Format.FORWARDREF
    ).parameters.values()
    return {a.name: a.default for a in arguments if a.kind not in (a.VAR_POSITIONAL, a.VAR_KEYWORD)}


@cache
def _get_constraints(cls: Any) -> dict[str, tuple[ParameterConstraint, Any]]:
    """Return each parameter's constraint, and its default if that is known to satisfy it."""
    defaults, unknown = _get_argument_defaults(cls.__init__), object()
    constraints = {}
    for name, constraint in (PARAMETER_CONSTRAINTS | cls._parameter_constraints).items():
        default = defaults.get(name, unknown)
        constraints[name] = constraint, default if constraint.accepts(default) else unknown
    return constraints


class Estimator:
    """The base of every estimator.

    A concrete class derives from `Regressor` or `Classifier`, stores its parameters in
    ``__init__``, implements `_train_model`, and binds the functions of `methods` that it supports.
    All fitted state is `_state`; the public attributes derive from it.
    """

    # Additions to `PARAMETER_CONSTRAINTS`.
    _parameter_constraints: ClassVar[dict[str, ParameterConstraint]] = {}
    # The values that describe a model stored before these parameters existed.
    _absent_parameters: ClassVar[dict[str, Any]] = {"category_penalty": 0.0}
    # If False, `_train_model` receives only the classes of positive weight.
    _handles_unweighted_classes: ClassVar[bool] = False
    _results_type: ClassVar[type[Results]] = PruningResults
    _is_classifier: ClassVar[bool] = False
    _multi_output: ClassVar[bool] = False
    _poor_score: ClassVar[bool] = False
    _state: FittedState[Any]
    categorical_features: Any
    n_jobs: int | None
    verbose: bool

    __sklearn_tags__ = scikit_learn.create_tags
    __sklearn_clone__ = scikit_learn.clone_estimator
    get_metadata_routing = scikit_learn.get_metadata_routing
    set_fit_request = scikit_learn.set_fit_request
    set_score_request = scikit_learn.set_score_request

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_state")

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters by name; if `deep`, also those of a parameter's own estimator."""
        params = {name: getattr(self, name) for name in _get_defaults(self)}
        if deep:
            for name, value in list(params.items()):
                if hasattr(value, "get_params") and not isinstance(value, type):
                    params |= {f"{name}__{key}": v for key, v in value.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters by name and return the estimator. ``fit`` checks their values."""
        names = _get_defaults(self)
        for key in params:
            if key.partition("__")[0] not in names:
                raise ValueError(
                    f"Invalid parameter {key!r} for {type(self).__name__}. "
                    f"Its parameters are {', '.join(names)}."
                )
        for key in sorted(params):  # an estimator before its own parameters
            name, _, inner = key.partition("__")
            if not inner:
                setattr(self, name, params[key])
            elif hasattr(getattr(self, name), "set_params"):
                getattr(self, name).set_params(**{inner: params[key]})
            else:
                raise ValueError(f"Invalid parameter {key!r}: {name} has no parameters of its own.")
        return self

    def __getstate__(self) -> dict[str, Any]:
        from treecore._serialization.pickling import encode_attributes, encode_model

        attributes = encode_attributes(vars(self).copy())
        if (state := attributes.pop("_state", None)) is not None:
            attributes["_model_file"] = encode_model(state.model, state.encode_results())
        return attributes

    def __setstate__(self, state: dict[str, Any]) -> None:
        from treecore._serialization.pickling import decode_attributes, decode_model

        attributes = decode_attributes(self._absent_parameters | state)
        if "cost_matrix" in _get_defaults(self):
            attributes.setdefault("cost_matrix", None)
        if "_model_file" in attributes:
            model, stored = decode_model(attributes.pop("_model_file"))
            self._state = decode_state(model, stored, self._results_type)
        elif "_model" in attributes:  # a pickle of 0.1.0
            model, stored = attributes.pop("_model"), attributes.pop("_extras")
            self._state = decode_state(model, stored, self._results_type)
        vars(self).update(attributes)

    # Unlike a pickle, a copy keeps the results that are not stored.
    def __copy__(self) -> Self:
        duplicate = object.__new__(type(self))
        vars(duplicate).update(vars(self))
        return duplicate

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        duplicate = memo[id(self)] = object.__new__(type(self))
        vars(duplicate).update(copy.deepcopy(vars(self).copy(), memo))
        return duplicate

    def __repr__(self) -> str:
        arguments = []
        for name, default in _get_defaults(self).items():
            text = repr(getattr(self, name))
            if text != repr(default):
                arguments.append(f"{name}={text if len(text) <= 200 else text[:197] + '...'}")
        return f"{type(self).__name__}({', '.join(arguments)})"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. If this fails or is interrupted, the estimator is unchanged.

        Parameters
        ----------
        X : dataframe or array-like of shape (n_rows, n_features)
            Numbers, booleans, text, categories, dates and durations, with any missing values.
        y : array-like of shape (n_rows,) or (n_rows, n_outputs)
        sample_weight : array-like of shape (n_rows,), optional
            A row of weight zero is dropped.
        """
        return self._fit(X, y, sample_weight)

    def _fit(
        self, X: Any, y: Any, sample_weight: Any, groups: Any = None, **arguments: Any
    ) -> Self:
        """`arguments` are further keywords of ``fit``, for `_train_model`."""
        self._check_parameters()
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        check_alignment(X=X, y=y, sample_weight=sample_weight, groups=groups)
        previous = self._get_warm_start_state()
        schema, matrix = infer_and_encode_table(
            X, self.categorical_features, None if previous is None else previous.model.schema
        )
        weights = check_weights(sample_weight, matrix.shape[0])
        dataset = self._create_dataset(schema, matrix, y, weights)
        reject_total_rows(schema, matrix, None if dataset.classes else dataset.y, dataset.weights)
        dataset.groups = groups
        if not self._multi_output:
            self._check_single_output(dataset.y.shape[1], y)
        subset = dataset
        if dataset.weights is not None and not self._handles_unweighted_classes:
            subset = drop_unweighted_classes(dataset)
        model, results = self._train_model(subset, **arguments)
        if subset is not dataset:
            model = expand_model(model, dataset.classes)
        if dataset.cost_matrix is not None:
            model = replace(model, cost_matrix=dataset.cost_matrix)
        self._state = FittedState(model, results, dataset.class_weights)
        return self

    def _get_warm_start_state(self) -> FittedState[Any] | None:
        """Return the state that a warm start extends."""
        return vars(self).get("_state") if getattr(self, "warm_start", False) else None

    def _check_parameters(self) -> None:
        cls: type = type(self)
        attributes = vars(self)  # a user's subclass may set parameters that its signature hides
        for name, (constraint, default) in _get_constraints(cls).items():
            if (value := attributes.get(name, default)) is not default:
                check_parameter(name, value, constraint)

    def _check_single_output(self, n_outputs: int, y: Any) -> None:
        if n_outputs > 1:
            raise ValueError(
                f"{type(self).__name__} takes one target, but y has {n_outputs} columns. "
                "Fit one model per column."
            )
        if len(y.shape if hasattr(y, "shape") else np.asarray(y).shape) > 1:
            scikit_learn.warn_of_column_target()

    def _create_dataset(
        self, schema: Schema, X: EncodedMatrix, y: Any, weights: Floats | None
    ) -> Dataset:
        """Validate and encode the targets."""
        raise NotImplementedError

    def _encode_validation_targets(
        self, state: FittedState[Any], y: Any, n_rows: int, sample_weight: Any
    ) -> tuple[Any, Floats | None]:
        """New targets, encoded as in `Dataset`, and their sample times class weights."""
        raise NotImplementedError

    def _train_model(self, dataset: Dataset) -> tuple[Model, Results]:
        """The estimator's own step of ``fit``. It must not change the estimator."""
        raise NotImplementedError

    def _get_loss_name(self) -> str:
        """Return the name of the loss that ``loss`` computes."""
        raise NotImplementedError

    def _create_node_loss(
        self, name: str, X: EncodedMatrix, y: NDArray[Any], cost_matrix: Floats | None
    ) -> NodeLoss:
        return create_node_loss(name, X, y, cost_matrix)

    def _get_leaf_describer(self) -> Callable[[int], str] | None:
        """Override to return a function from a node's id to the text of its prediction."""
        return None

    def _get_state(self) -> FittedState[Any]:
        """Return the fitted state. Call this, or `_get_model`, once per public call."""
        try:
            return self._state
        except AttributeError:
            message = f"This {type(self).__name__} is not fitted yet. Call fit first."
            raise scikit_learn.create_not_fitted_error(message) from None

    def _get_model(self) -> Model:
        return self._get_state().model

    def _encode_table(self, model: Model, X: Any, screen: bool = True) -> EncodedMatrix:
        return encode_table(model.schema, X, type(self).__name__, screen)

    def _get_thread_count(self) -> int:
        return resolve_thread_count(self.n_jobs)

    def _compute_outputs(self, model: Model, X: Any) -> Floats:
        """The model's outputs for a raw table, shaped (n_rows, n_outputs, n_classes or 1)."""
        return model.predict(self._encode_table(model, X, screen=False), self._get_thread_count())

    def _find_leaves(self, model: Model, X: Any) -> NDArray[np.intp]:
        """Each row's leaf in each tree for a raw table, shaped (n_rows, n_trees)."""
        return model.apply(self._encode_table(model, X, screen=False), self._get_thread_count())

    @property
    def n_features_in_(self) -> int:
        """The number of columns seen by ``fit``."""
        return len(self._get_model().schema.columns)

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The column names seen by ``fit``; absent if it was given none."""
        schema = self._get_model().schema
        if not schema.named:
            raise AttributeError("feature_names_in_ needs a fit on a table with column names.")
        return np.array(schema.names, dtype=object)

    @property
    def is_categorical_(self) -> NDArray[np.bool_] | None:
        """Which columns are categories; None if there are none."""
        flags = np.array([column.is_categorical for column in self._get_model().schema.columns])
        return flags if flags.any() else None

    @property
    def n_outputs_(self) -> int:
        """The number of targets."""
        return self._get_model().n_outputs

    @property
    def feature_importances_(self) -> Floats:
        """Each column's fraction of the impurity decrease; all zero if nothing was split.

        An ensemble averages its trees' fractions, weighted by their votes if they have any.
        """
        return self._get_model().importances.copy()
