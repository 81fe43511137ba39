"""The values of the "auto" parameters. docs/boosting.md gives the rules and their reasons."""

import math
from typing import Any, NamedTuple

from .parameters import NO_LIMIT, TreeParameters

TYPICAL_ROW_COUNT = 8000  # above this, trees get more leaves
MAX_COMPARED_ROW_COUNT = 20_000  # above this, the larger trees are used without a comparison


class TableSummary(NamedTuple):
    """What the "auto" values depend on. `mean_hessian` is that of a typical row."""

    row_count: int
    column_count: int
    mean_hessian: float
    max_step: float


def choose_recipes(
    given: dict[str, Any], table: TableSummary, is_automatic: bool
) -> list[TreeParameters]:
    """Return the candidates to compare on held-out rows. `given` has the fields that the user set.

    Unless the number of rounds `is_automatic`, there is one, and it draws nothing at random.
    """
    plain: dict[str, Any] = {
        "learning_rate": 0.1,
        "max_leaf_nodes": 31 if given.get("max_depth", NO_LIMIT) == NO_LIMIT else NO_LIMIT,
        "max_depth": NO_LIMIT,
        "min_samples_leaf": min(20, max(1, table.row_count // 20)),
        "l2_regularization": table.mean_hessian,
        "subsample": 1.0,
        "max_features": table.column_count,
        "random_splits": False,
        "linear_leaves": False,
        "category_smoothing": 10.0,
        "slope_penalty": 10.0,
        "max_step": table.max_step,
    }
    if not is_automatic:
        return [TreeParameters(**plain | given)]
    size = min(4, math.sqrt(max(1, table.row_count / TYPICAL_ROW_COUNT)))
    is_compared = table.row_count <= MAX_COMPARED_ROW_COUNT
    smooth = plain | {
        "learning_rate": 0.12 if is_compared else 0.2,
        "random_splits": True,
        "linear_leaves": True,
    }
    small = smooth | {
        "max_leaf_nodes": round(8 * size),
        "min_samples_leaf": min(8, plain["min_samples_leaf"]),
        "l2_regularization": 2 * table.mean_hessian,
        "subsample": 0.8,
    }
    large = smooth | {
        "max_leaf_nodes": round(32 * size),
        "min_samples_leaf": min(5, plain["min_samples_leaf"]),
        "l2_regularization": 8 * table.mean_hessian,
        "max_features": max(min(2, table.column_count), round(0.7 * table.column_count)),
        "slope_penalty": 20.0,
    }
    kinds: list[dict[str, Any]] = [small, large] if is_compared else [large]
    if "max_leaf_nodes" in given:
        kinds = [small if given["max_leaf_nodes"] <= 2 * small["max_leaf_nodes"] else large]
    return [TreeParameters(**kind | given) for kind in kinds]
