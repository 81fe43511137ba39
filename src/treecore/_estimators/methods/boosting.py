"""The methods that both gradient boosters have."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from treecore._boosting.objectives import Objective
from treecore._boosting.results import GradientBoostingResults
from treecore._common.arrays import Floats
from treecore._data.alignment import check_alignment
from treecore._data.dataset import Dataset
from treecore._data.sparse import EncodedMatrix
from treecore._estimators import booster_settings
from treecore._estimators.base import Estimator
from treecore._estimators.cart import RegressionTree
from treecore._estimators.members import EstimatorSequence
from treecore._estimators.model_tree import ModelTree
from treecore._estimators.state import FittedState
from treecore._estimators.tree_trainer import PruningResults
from treecore._model.aggregation import Sum
from treecore._model.links import invert_link
from treecore._model.model import Model

from .display import Axes, FigureAxes, check_axes


def fit[Booster: Estimator](
    self: Booster,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    offset: Any = None,
    groups: Any = None,
    X_val: Any = None,
    y_val: Any = None,
    sample_weight_val: Any = None,
    offset_val: Any = None,
) -> Booster:
    """Fit the model. If this fails or is interrupted, the estimator is unchanged.

    Parameters
    ----------
    X : dataframe, array-like or sparse matrix of shape (n_rows, n_features)
        Numbers, booleans, text, categories, dates and durations, with any missing values.
    y : array-like of shape (n_rows,)
    sample_weight : array-like of shape (n_rows,), optional
        A row of weight zero is dropped.
    offset : array-like of shape (n_rows,) or (n_rows, n_raw_outputs), optional
        Added to the raw prediction: for a log link, the logarithm of the exposure.
    groups : array-like of shape (n_rows,), optional
        Early stopping holds out whole groups.
    X_val, y_val, sample_weight_val, offset_val : optional
        Rows for ``validation_score_`` and early stopping, in place of held-out rows of `X`.
        No tree is fitted on them.
    """
    check_alignment(X=X, offset=offset)
    return self._fit(
        *(X, y, sample_weight, groups),
        offset=offset,
        X_val=X_val,
        y_val=y_val,
        sample_weight_val=sample_weight_val,
        offset_val=offset_val,
    )


def train_booster(
    self: Estimator, dataset: Dataset, objective: Objective, arguments: dict[str, Any]
) -> tuple[Model, GradientBoostingResults]:
    """`arguments` are the keywords that `fit` passes on."""
    count = objective.output_count
    return booster_settings.create_trainer(self, dataset, objective).train(
        replace(dataset, groups=booster_settings.encode_group_indices(dataset)),
        booster_settings.encode_offsets(arguments["offset"], dataset.row_count, count),
        booster_settings.encode_validation_rows(self, dataset, count, arguments),
    )


def predict_raw(self: Estimator, X: Any, offset: Any = None) -> Floats:
    """Return the base score plus the trees and `offset`, before the inverse link.

    The shape is (n_rows,), or (n_rows, n) for n quantiles or for more than two classes.
    """
    raw = compute_raw_outputs(self, self._get_model(), X, offset)
    return raw[:, 0] if raw.shape[1] == 1 else raw


def compute_raw_outputs(self: Estimator, model: Model, X: Any, offset: Any) -> Floats:
    raw = model.predict_raw(self._encode_table(model, X, screen=False), self._get_thread_count())
    if offset is not None:
        raw += _encode_offsets(X, offset, raw.shape)
    return raw


def _encode_offsets(X: Any, offset: Any, shape: tuple[int, ...]) -> Any:
    check_alignment(X=X, offset=offset)
    offsets = booster_settings.encode_offsets(offset, shape[0], shape[1])
    return 0.0 if offsets is None else offsets.T


def compute_outputs(self: Estimator, model: Model, X: Any, offset: Any) -> Floats:
    """Return predictions or probabilities, shaped as those of `Model.predict`."""
    return invert_link(model.link, compute_raw_outputs(self, model, X, offset))


def iterate_outputs(self: Estimator, model: Model, X: Any, offset: Any) -> Iterator[Floats]:
    """Check the input now, and yield `compute_outputs` after each round."""
    assert model.summation is not None
    matrix, base_score = self._encode_table(model, X), model.summation.base_score
    offsets = _encode_offsets(X, offset, (matrix.shape[0], len(base_score)))
    return (
        invert_link(model.link, raw + offsets) for raw in _iterate_raw(model, matrix, base_score)
    )


def _iterate_raw(model: Model, X: EncodedMatrix, base_score: Floats) -> Iterator[Floats]:
    count = len(base_score)
    raw = np.zeros((X.shape[0], count)) + base_score
    summation = Sum(np.zeros(count), np.arange(count, dtype=np.int32))
    for start in range(0, len(model.trees), count):
        raw += replace(
            model, trees=model.trees[start : start + count], aggregation=summation
        ).predict_raw(X)
        yield raw


def get_estimators(self: Estimator) -> Sequence[RegressionTree | ModelTree]:
    """The trees, with the learning rate in their values.

    With n raw outputs, tree i belongs to round ``i // n`` and adds to output ``i % n``.
    """
    model = self._get_model()

    def create_member(index: int) -> Estimator:
        tree = model.trees[index]
        member = (RegressionTree if tree.linear is None else ModelTree)(n_jobs=self.n_jobs)
        member._state = FittedState(Model(model.schema, (tree,)), PruningResults())
        return member

    return EstimatorSequence(len(model.trees), create_member)


def get_round_count(self: Estimator) -> int:
    """The number of rounds. Each has one tree for each raw output."""
    return len(self._get_state().results.train_score) - 1


def get_train_score(self: Estimator) -> Floats:
    """The negative mean loss of the training rows, before the first round and after each."""
    return self._get_state().results.train_score.copy()


def get_validation_score(self: Estimator) -> Floats:
    """As ``train_score_``, for ``X_val`` or the rows that early stopping held out; else empty."""
    return self._get_state().results.validation_score.copy()


def plot_learning_curve(self: Estimator, ax: Axes | None = None) -> FigureAxes:
    """Draw the training and the validation loss against the rounds, and return the Axes."""
    check_axes(ax)
    from treecore._export.plot.charts import plot_learning_curve

    results = self._get_state().results
    return cast(
        FigureAxes, plot_learning_curve(-results.train_score, -results.validation_score, ax)
    )
