"""The split search on its own: one node, no estimator."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from treecore._common.arrays import Floats
from treecore._criteria.registry import CRITERIA
from treecore._data import (
    Schema,
    check_weights,
    encode_numbers,
    infer_and_encode_labels,
    infer_and_encode_table,
)
from treecore._data.alignment import check_alignment
from treecore._data.sparse import densify_matrix

from .builder import acquire_worker, check_linear_input_count, create_grower, grow_tree, quantize
from .parameters import CATEGORY_PENALTY, GrowthParameters, resolve_category_penalty
from .quantization import QuantizedMatrix
from .targets import Targets


@dataclass(frozen=True)
class Split:
    """The best split of a set of rows.

    Attributes
    ----------
    feature : int
        The index of the column.
    threshold : float or None
        ``x <= threshold`` goes left. It is infinite if the missing values are split from the
        rest, and None for a category.
    levels : tuple of str, or None
        The categories that go left.
    missing_left : bool
        Where missing values go.
    gain : float
        The decrease in cost per unit of weight: the units of ``min_impurity_decrease``.
    n_left : int
        The number of rows that go left, not counting those of weight zero.
    """

    feature: int
    threshold: float | None
    levels: tuple[str, ...] | None
    missing_left: bool
    gain: float
    n_left: int


class SplitCosts(NamedTuple):
    """The candidate thresholds of one column, increasing, and the cost of splitting at each."""

    thresholds: Floats
    costs: Floats


def best_split(
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    criterion: str = "squared_error",
    min_samples_leaf: int = 1,
    categorical_features: Any = "auto",
    category_penalty: float | str = 0.0,
) -> Split | None:
    """Find the binary split of least cost, over every column and threshold.

    Parameters
    ----------
    X : dataframe or array-like of shape (n_rows, n_features)
    y : array-like of shape (n_rows,) or (n_rows, n_outputs)
    sample_weight : array-like of shape (n_rows,), optional
    criterion : str, default="squared_error"
        For numbers "squared_error", "absolute_error", "poisson" or "linear" (least squares on
        each side); for classes "gini", "entropy", "log_loss" or "zero_one".
    min_samples_leaf : int, default=1
        The fewest rows on a side.
    categorical_features : "auto" or list, default="auto"
        Columns to take as categories, beside those of a categorical or text type.
    category_penalty : float or "auto", default=0.0
        Corrects the gain of subset splits while they are compared, as in `RegressionTree`.
        ``Split.gain`` is not corrected.

    Returns
    -------
    Split or None
        None if the rows already cost nothing or no split is allowed. The gain can be zero.
    """
    schema, matrix, targets, parameters, weights = _prepare_search(
        X, y, sample_weight, criterion, min_samples_leaf, categorical_features
    )
    if not CATEGORY_PENALTY.accepts(category_penalty):
        raise ValueError(
            f"category_penalty must be {CATEGORY_PENALTY.description}; got "
            f"{category_penalty!r:.200}."
        )
    parameters = replace(parameters, category_penalty=resolve_category_penalty(category_penalty))
    tree = grow_tree(matrix, targets, parameters, weights, keep_zero_gain=True)
    if tree.node_count == 1:
        return None
    root = tree.with_labels(tuple(column.categories for column in schema.columns)).root
    gain = max(0.0, float(tree.in_own_units(tree.costs[0] - tree.costs[1:].sum())))
    levels: Any = root.levels
    n_left = int(tree.n_node_samples[1])
    return Split(
        int(tree.feature[0]), root.threshold, levels, bool(root.missing_left), gain, n_left
    )


def split_costs(
    X: Any,
    y: Any,
    feature: int | str,
    *,
    sample_weight: Any = None,
    criterion: str = "squared_error",
    min_samples_leaf: int = 1,
    categorical_features: Any = "auto",
) -> SplitCosts:
    """List every allowed threshold of one column, with the cost of splitting there.

    The other parameters are those of `best_split`.

    Parameters
    ----------
    feature : int or str
        The index or name of a column that is not an unordered category.

    Returns
    -------
    thresholds, costs : ndarray
        A cost is the two sides' summed cost per unit of weight, with the missing values on their
        better side. If there are any, a last, infinite threshold splits them from the rest.
    """
    schema, matrix, targets, parameters, weights = _prepare_search(
        X, y, sample_weight, criterion, min_samples_leaf, categorical_features
    )
    index = schema.find_column_index(feature, "feature")
    if schema.n_categories[index]:
        raise ValueError(
            f"feature {schema.names[index]!r} is a category, so it has no thresholds. "
            "Use best_split to find its best subset."
        )
    impurity, thresholds, gains = _compute_root_gains(matrix, targets, parameters, weights, index)
    if impurity == 0:
        # The search does not look at a pure node, so find its thresholds with an impure target.
        impure = Targets(np.arange(len(matrix.X), dtype=float)[:, None])
        plain = GrowthParameters("squared_error", min_samples_leaf=parameters.min_samples_leaf)
        _, thresholds, gains = _compute_root_gains(matrix, impure, plain, weights, index)
        return SplitCosts(thresholds, np.zeros_like(gains))
    return SplitCosts(
        thresholds, targets.unscale_cost((impurity - gains).clip(0), parameters.criterion)
    )


def _compute_root_gains(
    matrix: QuantizedMatrix,
    targets: Targets,
    parameters: GrowthParameters,
    weights: Floats | None,
    index: int,
) -> tuple[float, Floats, Floats]:
    grower, worker = (
        create_grower(matrix, targets, parameters, weights, 0),
        acquire_worker(matrix, parameters),
    )
    grower.register_worker(worker)
    return grower.compute_threshold_gains(worker, index)


def _prepare_search(
    X: Any, y: Any, sample_weight: Any, criterion: Any, min_rows: Any, categorical_features: Any
) -> tuple[Schema, QuantizedMatrix, Targets, GrowthParameters, Floats | None]:
    if not isinstance(criterion, str) or criterion not in CRITERIA:
        raise ValueError(f"criterion must be one of {', '.join(CRITERIA)}; got {criterion!r}.")
    if isinstance(min_rows, bool) or not isinstance(min_rows, Integral) or int(min_rows) < 1:
        raise ValueError(f"min_samples_leaf must be an integer of at least 1; got {min_rows!r}.")
    check_alignment(X=X, y=y, sample_weight=sample_weight)
    schema, matrix = infer_and_encode_table(X, categorical_features)
    if criterion == "linear":  # least squares read every value
        check_linear_input_count(int((schema.n_categories == 0).sum()))
        matrix = densify_matrix(matrix)
    weights = check_weights(sample_weight, len(matrix))
    if CRITERIA[criterion].task == "classification":
        classes, labels = infer_and_encode_labels(y, len(matrix))
        targets = Targets(labels, tuple(map(len, classes)))
    else:
        targets = Targets(encode_numbers(y, len(matrix)))
    return (
        schema,
        quantize(matrix, schema.n_categories),
        targets,
        GrowthParameters(criterion, max_depth=1, min_samples_leaf=int(min_rows)),
        weights,
    )
