"""Turn the search's splits into a fitted `Tree`."""

from collections.abc import Iterator
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treecore._common.arrays import Floats, Indices, Ints
from treecore._common.midpoints import compute_midpoints
from treecore._growth.targets import Targets
from treecore._tree.tree import LEAF, NODE_ARRAYS, UNDEFINED, Tree

from .features import Features
from .splits import Split, count_leaves

TIE_TOLERANCE = 1e-12


class _Node(NamedTuple):
    """`fields` has the first six of `NODE_ARRAYS`."""

    rows: Indices
    fields: tuple[int, int, int, float, bool, bool]
    categories: Any = ()
    category_sides: Any = ()


def build_tree(
    root: Split | None,
    features: Features,
    X: NDArray[Any],
    n_categories: Ints,
    targets: Targets,
    kept_rows: Indices | slice,
    weights: Floats,
) -> Tree:
    """Fit the nodes of `root` to the rows, under the conventions of a greedy tree.

    `X` and `weights` have only the `kept_rows` of `targets`.
    """

    def generate_nodes(split: Split | None, rows: Indices, index: int) -> Iterator[_Node]:
        if split is None:
            yield _Node(rows, (LEAF, LEAF, UNDEFINED, UNDEFINED, False, False))
            return
        column, left, right = int(features.columns[split.feature]), split.left, split.right
        x, is_left = X[rows, column].astype(float), split.mark_left_rows(features, rows)
        if not is_left[np.nanargmin(x)]:  # the least value, or the first category, goes left
            is_left, left, right = ~is_left, right, left
        is_known, right_index = ~np.isnan(x), index + 2 * count_leaves(left)
        left_weight, right_weight = weights[rows[is_left]].sum(), weights[rows[~is_left]].sum()
        missing_left = left_weight >= right_weight * (1 - TIE_TOLERANCE)
        if has_missing := not is_known.all():
            missing_left = is_left[is_known.argmin()]
        threshold, *levels = _describe_split(x[is_known], is_left[is_known], n_categories[column])
        fields = index + 1, right_index, column, threshold, bool(missing_left), has_missing
        yield _Node(rows, fields, *levels)
        yield from generate_nodes(left, rows[is_left], index + 1)
        yield from generate_nodes(right, rows[~is_left], right_index)

    nodes = list(generate_nodes(root, np.arange(len(X)), 0))
    kept_y, values, records = targets.scaled_y[kept_rows, 0], [], []
    for node in nodes:
        y, node_weights = kept_y[node.rows], weights[node.rows]
        value, impurity = _fit_node(y, node_weights, targets.max_classes)
        values.append([value])
        records.append((*node.fields, impurity, len(y), node_weights.sum()))
    columns = zip(NODE_ARRAYS.items(), zip(*records, strict=True), strict=True)
    arrays: dict[str, Any] = {name: np.array(column, dtype) for (name, dtype), column in columns}
    if any(sizes := [len(node.categories) for node in nodes]):
        arrays["level_offsets"] = np.array([0, *accumulate(sizes)], np.int64)
        arrays["level_codes"] = np.concatenate([n.categories for n in nodes]).astype(np.int32)
        arrays["level_goes_left"] = np.concatenate([n.category_sides for n in nodes]).astype("u1")
    return Tree(
        X.shape[1],
        value=np.ldexp(np.array(values), targets.exponent),
        cost_exponent=2 * targets.exponent,
        has_unequal_weights=bool(np.ptp(weights)),
        **arrays,
    )


def _describe_split(
    x: Floats, is_left: NDArray[np.bool_], category_count: int
) -> tuple[float, Any, Any]:
    """Return the threshold, the categories and their sides, for values that are not missing."""
    if category_count:
        categories, first_rows = np.unique(x, return_index=True)
        return np.nan, categories, is_left[first_rows]
    if is_left.all():
        return np.inf, (), ()
    return float(compute_midpoints(x[is_left].max(), x[~is_left].min())), (), ()


def _fit_node(y: NDArray[Any], weights: Floats, class_count: int) -> tuple[Floats, float]:
    """Return a node's value, and its variance or Gini impurity."""
    weights = np.ldexp(weights, -np.frexp(weights.max())[1])
    if not class_count:
        origin = y[weights.argmax()]  # so that a constant target is its own mean
        mean = origin + np.average(y - origin, weights=weights)
        return np.array([mean]), np.average(np.square(y - mean), weights=weights)
    sums = np.bincount(y, weights, class_count)
    probabilities = sums / sums.sum()
    # Sums of the lesser probabilities avoid the cancellation of 1 - p in an almost pure node.
    increasing = np.sort(probabilities)
    return probabilities, 2 * (increasing[1:] * increasing.cumsum()[:-1]).sum()
