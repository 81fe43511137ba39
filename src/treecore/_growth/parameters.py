"""The resolved parameters of a tree's growth."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from treecore._common.arrays import Ints
from treecore._common.validation import NON_NEGATIVE, create_choice, create_union

CATEGORY_PENALTY = create_union(create_choice("auto"), NON_NEGATIVE)


@dataclass(frozen=True)
class GrowthParameters:
    """Validated parameters, with fractions resolved to counts. Most names are the estimators'."""

    criterion: str
    max_depth: int | None = None
    min_samples_split: int = 2
    min_samples_leaf: int = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    max_leaf_nodes: int | None = None
    max_features: int | None = None
    random_splits: bool = False
    monotonic: NDArray[np.int8] | None = None  # about the second class's probability, for classes
    split_features: Ints | None = None
    prune_by_error: bool = False
    category_penalty: float = 0.0
    linear_features: Ints | None = None  # by default, every column that is not a category
    # What a subtree inherits when it is grown apart from its tree:
    value_bounds: tuple[float, float] = (-np.inf, np.inf)  # from monotonic constraints
    corrected_features: frozenset[int] | None = None  # those with many categories at the root


def resolve_category_penalty(category_penalty: float | str) -> float:
    """Return the factor on the chance correction of subset splits."""
    return 1.0 if category_penalty == "auto" else float(category_penalty)
