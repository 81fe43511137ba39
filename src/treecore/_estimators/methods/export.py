"""The methods that turn a fitted model into a program for another runtime."""

from typing import TYPE_CHECKING, Any, Literal, get_args

from treecore._common.validation import create_choice
from treecore._estimators.base import Estimator
from treecore._estimators.parameters import check_parameter
from treecore._estimators.state import FittedState
from treecore._model.links import Link

from .explanations import encode_label

if TYPE_CHECKING:
    from onnx import ModelProto
else:
    ModelProto = Any  # inspect.signature evaluates annotations, and onnx is optional


type SQLDialect = Literal["sqlite", "duckdb", "postgres", "mysql", "spark"]
type SQLOutput = Literal["prediction", "probability", "leaf"]


def to_sql(
    self: Estimator,
    dialect: SQLDialect = "sqlite",
    *,
    output: SQLOutput = "prediction",
    label: Any = None,
    quantile: float | None = None,
) -> str:
    """Return the model as one SQL expression, for ``SELECT ... FROM table``.

    Parameters
    ----------
    dialect : {"sqlite", "duckdb", "postgres", "mysql", "spark"}, default="sqlite"
        "mysql" is also for MariaDB.
    output : {"prediction", "probability", "leaf"}, default="prediction"
        What ``predict``, one column of ``predict_proba``, or a single tree's ``apply`` gives.
    label : class, optional
        For ``output="probability"``; by default the last of ``classes_``.
    quantile : float, optional
        Which one to predict, for a booster of several quantiles.

    Returns
    -------
    str
        It reads columns by their names at ``fit``, or ``x0``, ``x1``, ... for an array.
        The query fails on a value that it cannot read as ``predict`` does.

    Raises
    ------
    ValueError
        If the model has several outputs or is past a limit of the database.
    """
    from treecore._export.sql.expression import to_sql

    check_parameter("dialect", dialect, create_choice(*get_args(SQLDialect.__value__)))
    check_parameter("output", output, create_choice(*get_args(SQLOutput.__value__)))
    state = self._get_state()
    model, index = state.model, _find_quantile_index(state, quantile)
    if output == "leaf":
        if not hasattr(type(self), "tree_"):
            raise ValueError('output="leaf" needs a single tree. Export one of estimators_.')
    elif model.n_outputs > 1:
        raise ValueError(
            f"One SQL expression gives one value, but the model has {model.n_outputs} outputs. "
            "Fit one model per output, or use to_onnx."
        )
    if output == "probability":
        if model.classes is None:
            raise ValueError('output="probability" needs a classifier.')
        index = len(model.classes[0]) - 1 if label is None else encode_label(model, label).item()
    elif label is not None:
        raise ValueError(f'label needs output="probability"; got output={output!r}.')
    return to_sql(model, dialect, output, index)


def _find_quantile_index(state: FittedState[Any], quantile: float | None) -> int | None:
    if state.model.link is not Link.SORT:
        if quantile is not None:
            raise ValueError("quantile needs a RegressionBooster that was fitted with several.")
        return None
    quantiles = state.results.loss_parameters.tolist()
    if quantile not in quantiles:
        raise ValueError(
            f"One SQL expression gives one value, so quantile must be one of {quantiles}; "
            f"got {quantile!r:.200}."
        )
    return quantiles.index(quantile)


def to_onnx(self: Estimator) -> ModelProto:
    """Return a double-precision ONNX model that equals ``predict``. Needs the extra ``onnx``.

    Returns
    -------
    onnx.ModelProto
        It takes one vector per column, or the matrix ``X`` if the model was fitted on an array
        of numbers. It gives ``prediction`` and, for a classifier, ``probabilities``.
    """
    from treecore._export.onnx.model import to_onnx

    return to_onnx(self._get_model())


def to_treelite(self: Estimator) -> Any:
    """Return a ``treelite.Model`` of the same predictions. Needs the extra ``treelite``.

    Returns
    -------
    treelite.Model
        It takes a matrix of numbers; its ``attributes`` list the codes of text categories. A
        classifier's output is its probabilities.

    Raises
    ------
    ValueError
        For what Treelite cannot express: linear leaves, several quantiles, ``cost_matrix``, and
        numeric categories other than non-negative integers.
    """
    from treecore._export.treelite import to_treelite

    return to_treelite(self._get_model())
