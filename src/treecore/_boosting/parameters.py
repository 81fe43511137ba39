"""The resolved parameters of a booster."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from treecore._common.arrays import Flags

NO_LIMIT = 2**30


@dataclass(frozen=True)
class TreeParameters:
    """How the trees of one round are grown. Fractions of rows and columns are counts.

    Most names are the estimators'. The others:

    Attributes
    ----------
    category_smoothing : float
        Rows of average gradient that are added to each category before they are ordered.
    slope_penalty : float
        In a linear leaf of n rows, a slope shrinks by about n / (n + slope_penalty).
    max_step : float
        The limit on a leaf's value, before the learning rate.
    """

    learning_rate: float
    max_leaf_nodes: int
    max_depth: int
    min_samples_leaf: int
    l2_regularization: float
    subsample: float
    max_features: int
    random_splits: bool
    linear_leaves: bool
    category_penalty: float
    category_smoothing: float
    slope_penalty: float
    max_step: float

    def count_max_leaves(self, row_count: int) -> int:
        limits = self.max_leaf_nodes, 2 ** min(self.max_depth, 30)
        return max(1, min(*limits, row_count // self.min_samples_leaf))


class Constraints(NamedTuple):
    """What holds for every tree.

    The columns on a path are all in one row of `interaction_groups`, if there are any rows. They
    are at most `max_interaction_size`, unless that is 0.
    """

    monotonic_signs: NDArray[np.int8]
    interaction_groups: Flags
    max_interaction_size: int
