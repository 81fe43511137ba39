"""The methods that explain predictions by Shapley values."""

from collections.abc import Mapping
from contextlib import suppress
from numbers import Integral
from typing import Any

import numpy as np

from treecore._common.arrays import Floats
from treecore._common.optional import import_optional
from treecore._data import encode_labels
from treecore._data.frames import is_pandas
from treecore._data.sparse import EncodedMatrix
from treecore._estimators.base import Estimator
from treecore._model.links import Link
from treecore._model.model import Model


def shap_values(self: Estimator, X: Any, background: Any = None) -> Any:
    """Return the exact Shapley value of every entry of `X`.

    A row's values and their base add up to ``predict`` for a regressor, ``predict_proba`` for a
    classifier, ``decision_function`` for boosted stumps and ``predict_raw`` for a booster.

    Parameters
    ----------
    X : dataframe or array-like of shape (n_rows, n_features)
    background : dataframe or array-like of shape (n_background_rows, n_features), optional
        With it, the values are interventional: an unknown column takes its value in each of these
        rows, and the base is their mean output. Without it, they are path-dependent, and the base
        is `expected_value_`.

    Returns
    -------
    ndarray of shape (n_rows, n_features), or (n_rows, n_features, n_classes or n_outputs)
        Features are in the order of ``fit``. A classifier with several outputs gives a list.
    """
    model = self._get_model()
    matrix, others = self._encode_table(model, X), _encode_background(self, model, background)
    return _convert_terms(model, _compute_terms(self, model, matrix, others))


def shap_interaction_values(self: Estimator, X: Any) -> Any:
    """Divide each path-dependent Shapley value into a main effect and pairwise interactions.

    Parameters
    ----------
    X : dataframe or array-like of shape (n_rows, n_features)

    Returns
    -------
    ndarray of shape (n_rows, n_features, n_features), then classes or outputs as in `shap_values`
        Each row's matrix is symmetric, has the main effects on its diagonal, and sums along either
        axis to `shap_values`.
    """
    from treecore._shap.explainer import compute_interaction_values

    model = self._get_model()
    matrix = self._encode_table(model, X)
    return _convert_terms(
        model, compute_interaction_values(model, matrix, self._get_thread_count())
    )


def get_expected_value(self: Estimator) -> Any:
    """The base of `shap_values` without a background: the output if no column is known."""
    return _compute_base(self, self._get_model(), None)


def explain(self: Estimator, X: Any, background: Any = None) -> Any:
    """Return `shap_values` as a ``shap.Explanation``, for its plots. Needs the extra ``shap``.

    Parameters
    ----------
    X, background
        As in `shap_values`.

    Returns
    -------
    shap.Explanation
        With the base values, the names of the columns and classes, and the values of `X`: numbers
        in ``data`` and labels in ``display_data``. A classifier with several outputs gives a list.
    """
    from treecore._data.display import DisplayTable

    model = self._get_model()
    shap = import_optional("shap", "shap")
    table = DisplayTable(model.schema, X, type(self).__name__)
    others = _encode_background(self, model, background)
    values = _convert_terms(model, _compute_terms(self, model, table.matrix, others))
    base, (data, display_data) = _compute_base(self, model, others), table.create_plot_data()

    def create_explanation(values: Floats, base: Any, labels: Any) -> Any:
        has_class_axis = labels is not None and values.ndim == 3
        return shap.Explanation(
            values,
            np.full((len(values), *np.shape(base)), base),
            data,
            display_data,
            feature_names=list(model.schema.names),
            output_names=list(map(str, labels)) if has_class_axis else None,
        )

    if isinstance(values, list):
        return list(map(create_explanation, values, base, model.classes or (), strict=True))
    return create_explanation(values, base, model.classes and model.classes[0])


def get_reason_codes(
    self: Estimator, X: Any, *, top: int = 3, label: Any = None, background: Any = None
) -> list[Any]:
    """Return, for each row, the columns whose Shapley values raised its prediction most.

    Parameters
    ----------
    X : dataframe or array-like of shape (n_rows, n_features), or one row as a mapping
    top : int, default=3
        The maximum number of reasons for a row. Only positive contributions are reasons.
    label : optional
        The class to explain; by default, each row's predicted class. For a classifier with
        several outputs, a sequence with a class for each.
    background : optional
        As in `shap_values`.

    Returns
    -------
    list of list of (column, value, contribution)
        Named tuples, largest contribution first. ``value`` is as in `X`, or None if missing. One
        row as a mapping gives its own list. Several outputs give a list with one result for each.
    """
    from treecore._data.display import DisplayTable
    from treecore._shap.reasons import select_reason_codes

    model, is_row = self._get_model(), _is_single_row(X)
    if isinstance(top, bool) or not isinstance(top, Integral) or top < 1:
        raise ValueError(f"top must be an integer of at least 1, not {top!r}.")
    codes = None if label is None else encode_label(model, label)
    table = DisplayTable(model.schema, [X] if is_row else X, type(self).__name__)
    terms = _compute_terms(self, model, table.matrix, _encode_background(self, model, background))
    if model.classes is not None and codes is None:
        codes = model.predict_codes(table.matrix, self._get_thread_count())
    results = [
        select_reason_codes(contributions, table, model.schema.names, top)
        for contributions in _select_contributions(model, _convert_terms(model, terms), codes)
    ]
    per_output = [reasons[0] for reasons in results] if is_row else results
    return per_output[0] if len(per_output) == 1 else per_output


def _is_single_row(X: Any) -> bool:
    """A mapping of sequences is a table."""
    if isinstance(X, Mapping):
        return all(isinstance(value, str | bytes) or not np.iterable(value) for value in X.values())
    return is_pandas(X, "Series")


def encode_label(model: Model, label: Any) -> Any:
    """Return the index of `label` among the classes of each output, shaped (1, n_outputs)."""
    if model.classes is None:
        raise ValueError(f"label is {label!r}, but a regressor has no classes. Omit it.")
    if np.shape(label) == (() if model.n_outputs == 1 else (model.n_outputs,)):
        with suppress(ValueError):  # its message is about y
            if ((codes := encode_labels(model.classes, [label], 1)) >= 0).all():
                return codes
    classes = " and one of ".join(f"{labels.tolist()!r:.200}" for labels in model.classes)
    raise ValueError(f"label is {label!r}; expected one of {classes}.")


def _select_contributions(model: Model, values: Any, codes: Any) -> list[Floats]:
    """Return each output's values for the classes `codes`, shaped (n_rows, n_features)."""
    if model.classes is None:
        return [values] if values.ndim == 2 else list(np.moveaxis(values, 2, 0))
    if isinstance(values, np.ndarray) and values.ndim == 2:  # the margin of the second class
        return [np.where(codes, values, -values)]
    return [
        np.take_along_axis(output_values, codes[:, k, None, None], axis=2)[:, :, 0]
        for k, output_values in enumerate(values if isinstance(values, list) else [values])
    ]


def _encode_background(self: Estimator, model: Model, background: Any) -> EncodedMatrix | None:
    if background is None:
        return None
    try:
        matrix = self._encode_table(model, background)
    except (TypeError, ValueError) as error:
        error.add_note("Here, X stands for the argument background.")
        raise
    if not matrix.shape[0]:
        raise ValueError("background has no rows. Pass at least one, or None.")
    return matrix


def _compute_terms(
    self: Estimator, model: Model, X: EncodedMatrix, background: EncodedMatrix | None
) -> Floats:
    from treecore._shap.explainer import compute_interventional_values, compute_shapley_values

    if background is None:
        return compute_shapley_values(model, X, self._get_thread_count())
    return compute_interventional_values(model, X, background, self._get_thread_count())


def _compute_base(self: Estimator, model: Model, background: EncodedMatrix | None) -> Any:
    from treecore._shap.explainer import compute_background_mean, compute_expected_value

    if background is None:
        base = compute_expected_value(model)
    else:
        base = compute_background_mean(model, background, self._get_thread_count())
    if model.link is Link.SAMME:
        base -= 1 / base.shape[1]  # a margin is relative to an equal fraction of the votes
    return _convert_terms(model, base)


def _convert_terms(model: Model, terms: Floats) -> Any:
    """Convert `terms` of shape (..., n_outputs, n_classes) to the public shape and unit."""
    if model.classes is None or model.summation is not None:
        return terms[..., 0, 0][()] if terms.shape[-2] == 1 else terms[..., 0]
    if model.n_outputs > 1:
        return [terms[..., k, : len(labels)] for k, labels in enumerate(model.classes)]
    values, n_classes = terms[..., 0, :], terms.shape[-1]
    if model.link is Link.IDENTITY:
        return values
    return 4 * values[..., 1] if n_classes == 2 else values * (n_classes / max(1, n_classes - 1))
