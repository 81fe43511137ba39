"""Parameter constraints, and the resolution of valid values to `GrowthParameters` and seeds."""

import math
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from treecore._common.validation import (
    BOOLEAN,
    FLOAT_TYPES,
    FRACTION,
    INTEGER_TYPES,
    NON_NEGATIVE,
    NONE,
    ParameterConstraint,
    create_choice,
    create_integer_constraint,
    create_union,
    is_finite,
    is_integer,
)
from treecore._criteria.registry import list_tree_criteria
from treecore._data.dataset import Dataset
from treecore._growth.parameters import CATEGORY_PENALTY, GrowthParameters, resolve_category_penalty

# A tree's `random_state` of this offset plus a 64-bit seed selects that seed without hashing.
# A forest reports its members' seeds in this form.
LITERAL_SEED_OFFSET = 2**64

# The values of the parameters that are words, for type checkers.
type Auto = Literal["auto"]
type RegressionCriterion = Literal["squared_error", "absolute_error", "poisson"]
type ClassificationCriterion = Literal["gini", "entropy", "log_loss"]
type Splitter = Literal["best", "random"]
type MaxFeatures = int | float | Literal["sqrt", "log2"] | None
type Alpha = float | Literal["cv", "cv-1se"]

_PENALTY = ParameterConstraint(
    lambda v: bool(v >= 0) if isinstance(v, FLOAT_TYPES) else NON_NEGATIVE.accepts(v),
    "a number of at least 0",
)

REGRESSION_CRITERION = create_choice(*list_tree_criteria("regression"))
CLASSIFICATION_CRITERION = create_choice(*list_tree_criteria("classification"))

# By name, for every estimator that has the parameter. One that needs the data, such as
# categorical_features or monotonic_cst, is checked where it is resolved.
PARAMETER_CONSTRAINTS = {
    "splitter": create_choice("best", "random"),
    "max_depth": create_union(NONE, create_integer_constraint(1)),
    "min_samples_split": create_union(create_integer_constraint(2), FRACTION),
    "min_samples_leaf": create_union(
        create_integer_constraint(1),
        ParameterConstraint(lambda v: FRACTION.accepts(v) and v < 1, "a fraction in (0.0, 1.0)"),
    ),
    "min_weight_fraction_leaf": ParameterConstraint(
        lambda v: is_finite(v) and 0 <= v <= 0.5, "a number from 0 to 0.5"
    ),
    "min_impurity_decrease": _PENALTY,
    "max_leaf_nodes": create_union(NONE, create_integer_constraint(2)),
    "max_features": create_union(
        NONE, create_integer_constraint(1), FRACTION, create_choice("sqrt", "log2")
    ),
    "ccp_alpha": create_union(_PENALTY, create_choice("cv", "cv-1se")),
    "category_penalty": CATEGORY_PENALTY,
    "ccp_risk": create_choice("impurity", "error"),
    "class_weight": create_union(
        NONE,
        create_choice("balanced"),
        ParameterConstraint(
            lambda v: isinstance(v, Mapping | list),
            "a dict from class to weight (for several outputs, a list of them)",
        ),
    ),
    "random_state": create_union(
        NONE,
        create_integer_constraint(0),
        ParameterConstraint(
            lambda v: isinstance(v, np.random.RandomState | np.random.Generator),
            "a NumPy Generator or RandomState",
        ),
    ),
    "n_jobs": create_union(
        NONE, ParameterConstraint(lambda v: is_integer(v) and v != 0, "a non-zero integer")
    ),
    "verbose": create_union(BOOLEAN, create_integer_constraint(0)),
}


def check_parameter(name: str, value: Any, constraint: ParameterConstraint) -> None:
    if not constraint.accepts(value):
        raise ValueError(f"{name} must be {constraint.description}; got {value!r:.200}.")


def resolve_growth(estimator: Any, dataset: Dataset, **fixed: Any) -> GrowthParameters:
    """Turn an estimator's validated tree parameters into counts for `dataset`.

    `fixed` gives the fields that the estimator sets itself, such as ``criterion`` where that is not
    a parameter. ``splitter``, ``monotonic_cst`` and ``ccp_risk`` are optional.
    """
    criterion, n_rows = getattr(estimator, "criterion", None), dataset.n_kept_rows
    fields: dict[str, Any] = {
        "criterion": "entropy" if criterion == "log_loss" else criterion,
        "max_depth": _convert_optional_int(estimator.max_depth),
        "min_samples_split": max(2, resolve_row_count(estimator.min_samples_split, n_rows)),
        "min_samples_leaf": resolve_row_count(estimator.min_samples_leaf, n_rows),
        "min_weight_fraction_leaf": float(estimator.min_weight_fraction_leaf),
        "min_impurity_decrease": float(estimator.min_impurity_decrease),
        "max_leaf_nodes": _convert_optional_int(estimator.max_leaf_nodes),
        "max_features": resolve_feature_count(estimator.max_features, dataset.X.shape[1]),
        "random_splits": getattr(estimator, "splitter", None) == "random",
        "monotonic": resolve_monotonic_signs(getattr(estimator, "monotonic_cst", None), dataset),
        "prune_by_error": getattr(estimator, "ccp_risk", None) == "error",
        "category_penalty": resolve_category_penalty(estimator.category_penalty),
    }
    return GrowthParameters(**fields | fixed)


def _convert_optional_int(value: Any) -> int | None:
    return None if value is None else int(value)


def resolve_row_count(count_or_fraction: Any, n_rows: int) -> int:
    """Return a count as given, or a fraction of `n_rows` rounded up."""
    if isinstance(count_or_fraction, INTEGER_TYPES):
        return int(count_or_fraction)
    return math.ceil(float(count_or_fraction) * n_rows)


def resolve_feature_count(max_features: Any, n_features: int) -> int | None:
    """How many features each node draws; None to search them all in order."""
    if max_features is None:
        return None
    if isinstance(max_features, str):
        count = math.sqrt(n_features) if max_features == "sqrt" else math.log2(n_features)
    else:
        count = max_features if is_integer(max_features) else float(max_features) * n_features
    return min(max(1, int(count)), n_features)


def resolve_monotonic_signs(monotonic_cst: Any, dataset: Dataset) -> NDArray[np.int8] | None:
    if monotonic_cst is None:
        return None
    schema = dataset.schema
    n_features = len(schema.columns)
    if hasattr(monotonic_cst, "items"):  # a dict, or a pandas Series by its index
        pairs = [
            (schema.find_column_index(c, "monotonic_cst"), sign)
            for c, sign in monotonic_cst.items()
        ]
    elif np.iterable(monotonic_cst) and len(values := list(monotonic_cst)) == n_features:
        pairs = list(enumerate(values))
    else:
        raise ValueError(
            f"monotonic_cst must contain one of -1, 0 and 1 for each of the {n_features} columns, "
            f"or be a dict from column name or index to one of those, not {monotonic_cst!r:.200}."
        )
    signs = np.zeros(n_features, np.int8)
    for index, sign in pairs:
        name = schema.names[index]
        if not (is_finite(sign) and sign in (-1, 0, 1)):
            raise ValueError(f"monotonic_cst for {name!r} must be -1, 0 or 1, not {sign!r}.")
        if sign and schema.n_categories[index]:
            raise ValueError(
                f"monotonic_cst cannot apply to {name!r}, whose categories have no order. "
                "Make the column an ordered categorical, or give it 0."
            )
        signs[index] = sign
    if not signs.any():
        return None
    if dataset.y.shape[1] > 1:
        raise ValueError("monotonic_cst needs a single output. Fit one model per column of y.")
    if dataset.classes is not None and len(dataset.classes[0]) > 2:
        raise ValueError(
            f"monotonic_cst needs two classes, but y has {len(dataset.classes[0])}. "
            "Fit one class against the rest, or leave monotonic_cst out."
        )
    return signs


def _create_seed_sequence(random_state: Any) -> np.random.SeedSequence:
    """The root of a fit's randomness. As in scikit-learn, None draws on NumPy's global state."""
    if is_integer(random_state):
        return np.random.SeedSequence(int(random_state))
    source = np.random if random_state is None else random_state
    return np.random.SeedSequence(int.from_bytes(source.bytes(16), "little"))


def draw_seeds(random_state: Any, count: int) -> list[int]:
    """Independent 64-bit seeds. For an integer `random_state`, a longer list extends a shorter."""
    return _create_seed_sequence(random_state).generate_state(count, np.uint64).tolist()


def draw_tree_seed(random_state: Any, growth: GrowthParameters) -> int:
    """The seed of a single tree. One that draws nothing leaves `random_state` untouched."""
    if is_integer(random_state) and 0 <= int(random_state) - LITERAL_SEED_OFFSET < 2**64:
        return int(random_state) - LITERAL_SEED_OFFSET
    is_random = growth.random_splits or growth.max_features is not None
    return draw_seeds(random_state, 1)[0] if is_random else 0
