"""Grow a model tree: find the splits, keep the significant ones, and fit each node's equation."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from treecore._common.arrays import Floats, Ints
from treecore._common.threads import run_tasks
from treecore._common.weights import compute_unit_weight
from treecore._growth.builder import grow_tree
from treecore._growth.parameters import GrowthParameters
from treecore._growth.quantization import QuantizedMatrix
from treecore._growth.targets import Targets
from treecore._pruning.cost_complexity import prune_tree
from treecore._tree.tree import LEAF, LinearLeaves, Tree

from .qr_factors import QRFactors
from .ridge import RidgeFits, compute_explained_variance
from .significance import find_insignificant_splits

# Sums are made per batch of leaves, so the batches must not depend on the number of threads.
VALUES_PER_BATCH = 2**18
MAX_BATCHES = 64
PRIOR_RELEVANCE = 0.3  # of an adaptive ridge; see RidgeFits
MAX_AUTO_TERM_PENALTY = 16.0  # a slope of 4 standard errors
ROUNDING_TOLERANCE = 1e-13  # of the target's range in a node
WEIGHT_SUM_TOLERANCE = 1e-9  # the rounding error of fractions that sum to 1


@dataclass(frozen=True)
class LinearLeafParameters:
    """`ModelTree`'s own parameters, resolved to numbers and column indices."""

    linear_features: Ints
    ridge: float
    is_ridge_adaptive: bool
    split_penalty: float
    term_penalty: float | None  # None grows with a node's rows
    extrapolation: float | None


def grow_model_tree(
    matrix: QuantizedMatrix,
    targets: Targets,
    growth: GrowthParameters,
    parameters: LinearLeafParameters,
    weights: Floats | None,
    seed: int,
    n_threads: int,
) -> Tree:
    """Grow one tree on the rows of positive weight, and remove the zero-gain subtrees."""
    if targets.exponent:  # the errors of such a target would overflow or underflow
        scaled = Targets(targets.scaled_y)
        limit = float(targets.unscale_cost(growth.min_impurity_decrease, growth.criterion, -1))
        growth = replace(growth, min_impurity_decrease=limit)
        return _unscale_tree(
            grow_model_tree(matrix, scaled, growth, parameters, weights, seed, n_threads), targets
        )
    tree = grow_tree(matrix, targets, growth, weights, seed=seed, n_threads=n_threads)
    unit_weight = compute_unit_weight(weights)
    if parameters.split_penalty and tree.node_count > 1:
        tree = _remove_insignificant_splits(tree, growth, parameters, unit_weight)
    factors = QRFactors(
        tree, matrix, targets.y[:, 0], weights, tree.apply(matrix.X), parameters.linear_features
    )
    return _remove_zero_gain_splits(
        _fit_equations(tree, factors, parameters, unit_weight, n_threads)
    )


def _remove_insignificant_splits(
    tree: Tree, growth: GrowthParameters, parameters: LinearLeafParameters, unit_weight: float
) -> Tree:
    term_count = len(parameters.linear_features) + 1
    n_columns = tree.n_features if growth.split_features is None else len(growth.split_features)
    n_rows = tree.weighted_n_node_samples / unit_weight
    # A split adds an equation, and selects one of many candidates, or a side for each category.
    parameter_counts = term_count + np.log(n_columns * n_rows.clip(1))
    if len(tree.level_codes):
        parameter_counts += (np.diff(tree.level_offsets) - 2).clip(0)
    penalties = parameter_counts * parameters.split_penalty
    is_insignificant = find_insignificant_splits(
        tree.children_right, tree.costs, n_rows, penalties, term_count
    )
    return tree.collapsed(is_insignificant) if is_insignificant.any() else tree


def _remove_zero_gain_splits(tree: Tree) -> Tree:
    """Bounds, and missing inputs that take other means, can undo the gain that the search saw."""
    splits = np.flatnonzero(tree.children_left != LEAF)
    subtree_cost = tree.costs[splits + 1] + tree.costs.take(tree.children_right[splits])
    if (subtree_cost < 0.999999 * tree.costs[splits]).all():  # the usual case, found quickly
        return tree
    return prune_tree(tree.collapsed(tree.impurity == 0), 0.0)


def _fit_equations(
    tree: Tree,
    factors: QRFactors,
    parameters: LinearLeafParameters,
    unit_weight: float,
    n_threads: int,
) -> Tree:
    """Replace the search's means and least-squares errors by each equation's value and error."""
    n_inputs = len(parameters.linear_features)
    batches = _split_leaf_batches(tree, n_inputs)
    run_tasks(lambda batch: factors.add_leaves(*batch), batches, n_threads)
    factors.merge()
    n_rows, noise = tree.weighted_n_node_samples / unit_weight, np.full(tree.node_count, np.inf)
    if parameters.is_ridge_adaptive:
        residual_dof = n_rows - (n_inputs + 1)
        np.divide(tree.impurity * n_rows, residual_dof, out=noise, where=residual_dof > 0.5)
    n_rows = n_rows.clip(1)
    fits = RidgeFits(
        factors,
        parameters.ridge / n_rows,
        noise,
        PRIOR_RELEVANCE * parameters.is_ridge_adaptive,
        _compute_term_penalties(parameters.term_penalty, n_rows) / n_rows,
    )
    _validate_slopes(fits.coef)

    low, high, center, _, present_fraction = np.asarray(factors.statistics).transpose(2, 0, 1)
    _drop_rounding_noise(fits, low, high, center)
    low, high = _compute_clipping_bounds(
        np.minimum(low, center), np.maximum(high, center), parameters.extrapolation
    )
    output_range = np.column_stack([low[:, -1], high[:, -1]])
    impurity = fits.impurity
    if parameters.extrapolation is not None:
        gains = run_tasks(
            lambda b: fits.compute_clipping_gains(output_range, *b), batches, n_threads
        )
        impurity = (impurity - sum(gains)).clip(0, impurity)
    center, low, high = (array[:, :-1] for array in (center, low, high))
    linear = LinearLeaves(
        parameters.linear_features,
        fits.coef,
        center,
        low,
        high,
        output_range,
        explained_variance=compute_explained_variance(factors, fits.coef, impurity),
        has_missing_values=(present_fraction[:, :-1] < 1 - WEIGHT_SUM_TOLERANCE).astype(np.uint8),
    )
    return replace(tree, value=fits.value.reshape(-1, 1, 1), impurity=impurity, linear=linear)


def _compute_term_penalties(term_penalty: float | None, n_rows: Floats) -> Floats | float:
    """A small node keeps the weak terms of its parent; a large one tests them on its own rows."""
    if term_penalty is not None:
        return term_penalty
    return np.minimum(0.5 + n_rows / 300, MAX_AUTO_TERM_PENALTY)


def _drop_rounding_noise(fits: RidgeFits, low: Floats, high: Floats, center: Floats) -> None:
    """An exact fit leaves slopes and intercepts such as 3e-17 where 0 is meant."""
    half_range = (high / 2 - low / 2).clip(0)  # the last column is the target
    noise = ROUNDING_TOLERANCE * half_range[:, -1] + 2e-17 * np.abs(center[:, -1])
    with np.errstate(over="ignore", invalid="ignore"):
        fits.coef[np.abs(fits.coef) * half_range[:, :-1] < noise[:, None]] = 0
        through_origin = (fits.coef * center[:, :-1]).sum(axis=1)
        np.putmask(fits.value, np.abs(fits.value - through_origin) < noise, through_origin)


def _split_leaf_batches(tree: Tree, n_inputs: int) -> list[tuple[int, int]]:
    """Return ranges of nodes whose leaves contain about the same number of rows."""
    n_rows = int(tree.n_node_samples[0])
    count = min(n_rows * (n_inputs + 2) // VALUES_PER_BATCH, MAX_BATCHES)
    if count < 2:
        return [(0, tree.node_count)]
    ends = np.cumsum(tree.n_node_samples * (tree.children_left == LEAF))
    starts = np.unique(ends.searchsorted(np.arange(count) * n_rows // count))
    return list(pairwise([*starts.tolist(), tree.node_count]))


def _compute_clipping_bounds(
    low: Floats, high: Floats, extrapolation: float | None
) -> tuple[Floats, Floats]:
    if extrapolation is None:
        return np.full_like(low, -np.inf), np.full_like(high, np.inf)
    with np.errstate(over="ignore"):
        margin = extrapolation * (high / 2 - low / 2) * 2
        return low - margin, high + margin


def _unscale_tree(tree: Tree, targets: Targets) -> Tree:
    assert tree.linear is not None
    with np.errstate(over="ignore", under="ignore"):
        value, coef, output_range = (
            np.ldexp(array, targets.exponent)
            for array in (tree.value, tree.linear.coef, tree.linear.output_range)
        )
    _validate_slopes(coef)
    linear = replace(tree.linear, coef=coef, output_range=output_range)
    return replace(tree, value=value, linear=linear, cost_exponent=2 * targets.exponent)


def _validate_slopes(coef: Floats) -> None:
    if not np.isfinite(coef).all():
        raise ValueError("A slope overflows float64. Bring y and the columns to closer scales.")
