"""Turn a booster's parameters, and the arguments of its ``fit``, into a trainer and its input."""

from itertools import pairwise
from typing import Any

import numpy as np

from treecore._boosting.bins import MAX_BINS
from treecore._boosting.objectives import Objective
from treecore._boosting.parameters import NO_LIMIT, Constraints
from treecore._boosting.trainer import GradientBoostingTrainer, Rows
from treecore._common.arrays import Floats, Indices
from treecore._common.validation import (
    BOOLEAN,
    FRACTION,
    NON_NEGATIVE,
    NONE,
    POSITIVE,
    ParameterConstraint,
    create_choice,
    create_integer_constraint,
    create_union,
    is_finite,
    is_integer,
)
from treecore._data import Schema, check_weights, encode_table
from treecore._data.alignment import check_alignment
from treecore._data.class_weights import compute_row_weights
from treecore._data.dataset import Dataset
from treecore._data.targets import encode_groups, encode_labels, encode_numbers
from treecore._growth.parameters import resolve_category_penalty

from .parameters import (
    PARAMETER_CONSTRAINTS,
    draw_seeds,
    resolve_feature_count,
    resolve_monotonic_signs,
    resolve_row_count,
)

AUTO = create_choice("auto")
FUNCTION = ParameterConstraint(
    callable, "a function from (y, raw_prediction) to (gradient, hessian)"
)
BOOSTER_CONSTRAINTS = {
    name: create_union(AUTO, constraint)
    for name, constraint in {
        "n_estimators": create_integer_constraint(1),
        "learning_rate": POSITIVE,
        "l2_regularization": NON_NEGATIVE,
        "subsample": ParameterConstraint(lambda v: is_finite(v) and 0 < v <= 1, FRACTION[1]),
        "splitter": create_choice("best", "binned", "random"),
        "linear_leaves": BOOLEAN,
        **{
            name: PARAMETER_CONSTRAINTS[name]
            for name in ("max_leaf_nodes", "max_depth", "min_samples_leaf", "max_features")
        },
    }.items()
} | {
    "max_bins": ParameterConstraint(
        lambda v: is_integer(v) and 2 <= v <= MAX_BINS, f"an integer from 2 to {MAX_BINS}"
    ),
    "n_iter_no_change": create_union(NONE, create_integer_constraint(1)),
    "warm_start": BOOLEAN,
}
QUANTILE = ParameterConstraint(
    lambda v: _are_increasing_levels(list(v) if np.iterable(v) else [v]),
    "a number between 0 and 1, or an increasing sequence of them",
)
INTERACTION_SIZES = {"no_interactions": 1, "pairwise": 2}


def _are_increasing_levels(levels: list[Any]) -> bool:
    is_numeric = bool(levels) and all(map(is_finite, levels))
    return is_numeric and all(low < high for low, high in pairwise([0, *levels, 1]))


def _is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def create_trainer(
    estimator: Any, dataset: Dataset, objective: Objective
) -> GradientBoostingTrainer:
    n_estimators = None if _is_auto(estimator.n_estimators) else int(estimator.n_estimators)
    signs = resolve_monotonic_signs(estimator.monotonic_cst, dataset)
    constraints = Constraints(
        np.zeros(dataset.X.shape[1], np.int8) if signs is None else signs,
        *_resolve_interactions(estimator.interaction_cst, dataset.schema),
    )
    previous = estimator._get_warm_start_state()
    if previous is not None:
        _check_warm_start(previous, dataset, objective, n_estimators)
    return GradientBoostingTrainer(
        objective,
        _resolve_given_fields(estimator, dataset),
        constraints,
        None if estimator.splitter == "best" else int(estimator.max_bins),
        n_estimators,
        estimator.n_iter_no_change,
        previous and (previous.model, previous.results),
        draw_seeds(estimator.random_state, 1)[0],
        estimator._get_thread_count(),
        estimator.verbose,
    )


def _resolve_given_fields(estimator: Any, dataset: Dataset) -> dict[str, Any]:
    """Return the fields of `TreeParameters` whose parameters are not "auto"."""
    column_count = dataset.X.shape[1]
    resolvers: dict[str, Any] = {
        "learning_rate": float,
        "l2_regularization": float,
        "subsample": float,
        "linear_leaves": bool,
        "max_leaf_nodes": lambda v: min(int(v or NO_LIMIT), NO_LIMIT),
        "max_depth": lambda v: min(int(v or NO_LIMIT), NO_LIMIT),
        "min_samples_leaf": lambda v: min(resolve_row_count(v, dataset.n_kept_rows), NO_LIMIT),
        "max_features": lambda v: resolve_feature_count(v, column_count) or column_count,
    }
    values = {name: getattr(estimator, name) for name in resolvers}
    given = {name: resolvers[name](v) for name, v in values.items() if not _is_auto(v)}
    if not _is_auto(estimator.splitter):
        given["random_splits"] = estimator.splitter == "random"
    return given | {"category_penalty": resolve_category_penalty(estimator.category_penalty)}


def _resolve_interactions(interaction_cst: Any, schema: Schema) -> tuple[Any, int]:
    """Return the last two fields of `Constraints`."""
    groups = np.zeros((0, len(schema.columns)), np.uint8)
    if interaction_cst is None:
        return groups, 0
    if isinstance(interaction_cst, str) and interaction_cst in INTERACTION_SIZES:
        return groups, INTERACTION_SIZES[interaction_cst]
    if not isinstance(interaction_cst, list | tuple | np.ndarray) or not all(
        np.iterable(group) and not isinstance(group, str) for group in interaction_cst
    ):
        raise ValueError(
            "interaction_cst must be 'pairwise', 'no_interactions', or a list of lists of column "
            f"names or indices; got {interaction_cst!r:.200}."
        )
    groups = np.zeros((len(interaction_cst) + 1, len(schema.columns)), np.uint8)
    for index, group in enumerate(interaction_cst):
        groups[index, [schema.find_column_index(c, "interaction_cst") for c in group]] = 1
    groups[-1] = ~groups.any(axis=0)  # the columns that no group names
    return groups, 0


def _check_warm_start(
    previous: Any, dataset: Dataset, objective: Objective, n_estimators: int | None
) -> None:
    model, round_count = previous.model, len(previous.results.train_score) - 1
    if dataset.classes is not None and len(dataset.classes[0]) != len(model.classes[0]):
        raise ValueError("warm_start cannot add a class to a booster. Set warm_start=False.")
    if (model.link, len(model.summation.base_score)) != (objective.link, objective.output_count):
        raise ValueError(
            "warm_start needs an objective with the link and the outputs of the earlier fit. "
            "Set warm_start=False."
        )
    if n_estimators is not None and n_estimators < round_count:
        raise ValueError(
            f"n_estimators={n_estimators} is below the {round_count} rounds that warm_start keeps."
        )


def encode_offsets(
    offset: Any, row_count: int, output_count: int, name: str = "offset"
) -> Floats | None:
    """Return an offset for each row, or for each row and output, as (n_outputs, n_rows)."""
    if offset is None:
        return None
    values = encode_numbers(offset, row_count, name)
    if values.shape[1] not in (1, output_count):
        raise ValueError(
            f"{name} has {values.shape[1]} columns; expected one, or one for each of the "
            f"{output_count} raw outputs."
        )
    return np.broadcast_to(values.T, (output_count, row_count))


def encode_group_indices(dataset: Dataset) -> Indices | None:
    return None if dataset.groups is None else encode_groups(dataset.groups, dataset.row_count)


def encode_validation_rows(
    estimator: Any, dataset: Dataset, output_count: int, arguments: dict[str, Any]
) -> Rows | None:
    """Encode the ``*_val`` entries of the `arguments` of ``fit``."""
    names = "X_val", "y_val", "sample_weight_val", "offset_val"
    X, y, sample_weight, offset = values = [arguments[name] for name in names]
    if all(value is None for value in values):
        return None
    if X is None or y is None:
        raise ValueError("A validation set needs both X_val and y_val.")
    if (offset is None) != (arguments["offset"] is None):
        raise ValueError("With a validation set, pass both offset and offset_val, or neither.")
    check_alignment(**dict(zip(names, values, strict=True)))
    matrix = encode_table(dataset.schema, X, type(estimator).__name__, True)
    row_count = matrix.shape[0]
    if not row_count:
        raise ValueError("X_val has no rows.")
    weights = check_weights(sample_weight, row_count)
    targets: Any
    if dataset.classes is None:
        targets = encode_numbers(y, row_count, "y_val")
    else:
        targets = encode_labels(dataset.classes, y, row_count)
        if targets.min() < 0:
            raise ValueError(f"y_val has a class that y does not, at index {targets.argmin()}.")
        weights = compute_row_weights(dataset.class_weights, targets, weights)
    if targets.shape[1] != 1:
        raise ValueError(f"y_val has {targets.shape[1]} columns; expected one.")
    offsets = encode_offsets(offset, row_count, output_count, "offset_val")
    return Rows(matrix, targets[:, 0], weights, offsets)
