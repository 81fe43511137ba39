"""Compile scalar trees to the slots and moves that sum_predictor.pyx defines and runs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treecore._common.arrays import Floats, Indices, Ints

from .tree import Tree

WINDOW = 255  # so that a rank, less 128, is an int8
CATEGORY_BITS = 7  # so that a byte is not negative
MISSING_RIGHT_SLOT, MISSING_LEFT_SLOT, CATEGORY_SLOT = range(3)
MAX_STATES = 256
MAX_WORK_PER_STEP = 60  # in moves; past this, traversal is faster
WORK_PER_SLOT = 10
NODE_ARRAYS = ("children_right", "feature", "threshold", "missing_go_to_left", "value")


class SumProgram(NamedTuple):
    """Each ``*_starts`` has the ranges of the features or the trees in the array before it."""

    thresholds: Floats
    threshold_starts: Indices
    slots: Ints  # rows of feature, kind, first; in that order
    moves: Ints  # rows of slot, mask, threshold, state, increment
    move_starts: Indices
    state_leaves: Ints
    state_outputs: Floats
    state_starts: Indices


def compile_trees(trees: Sequence[Tree], step_count: int) -> SumProgram | None:
    """Return None if traversal, of `step_count` steps per row, would be faster."""
    sizes = np.array([tree.node_count for tree in trees])
    if not 1 < sizes.max() < 2 * MAX_STATES:
        return None
    nodes = {name: np.concatenate([getattr(t, name) for t in trees]) for name in NODE_ARRAYS}
    node_starts = np.cumulative_sum(sizes, include_initial=True)
    roots = node_starts[:-1].repeat(sizes)
    is_split, is_category = nodes["children_right"] >= 0, np.isnan(nodes["threshold"])
    # The listed categories, which move, are those that missing values do not follow.
    moves_left = is_category & (nodes["missing_go_to_left"] == 0)
    states, increments = _number_states(roots, nodes["children_right"], moves_left)

    thresholds, threshold_features, numeric = _list_numeric_moves(nodes, is_split & ~is_category)
    moves = np.concatenate([numeric, _list_category_moves(trees, nodes)], axis=1)
    splits, kinds, firsts, masks, limits = moves.take(moves[0].argsort(kind="stable"), axis=1)
    keys = nodes["feature"][splits].astype(np.int64) << 34 | kinds << 32 | firsts
    slot_keys, slots = np.unique(keys, return_inverse=True)
    if not 0 < len(splits) + WORK_PER_SLOT * len(slot_keys) <= MAX_WORK_PER_STEP * step_count:
        return None

    state_starts = np.cumulative_sum((sizes + 1) // 2, include_initial=True)
    leaves = np.flatnonzero(~is_split)
    leaves = leaves[(roots[leaves] * MAX_STATES + states[leaves]).argsort(kind="stable")]
    return SumProgram(
        thresholds,
        threshold_features.searchsorted(np.arange(trees[0].n_features + 1)),
        _stack_columns(slot_keys >> 34, slot_keys >> 32 & 3, slot_keys & 0xFFFFFFFF),
        _stack_columns(slots, masks, limits, states[splits], increments[splits]),
        splits.searchsorted(node_starts),
        (leaves - roots[leaves]).astype(np.int32),
        nodes["value"].ravel()[leaves],
        state_starts,
    )


def _stack_columns(*columns: NDArray[Any]) -> Ints:
    return np.stack(columns, axis=1).astype(np.int32, order="C")


def _number_states(
    roots: Indices, right_children: Ints, moves_left: NDArray[np.bool_]
) -> tuple[Indices, Indices]:
    """Return each node's state, and what a split adds to it: the leaves of the child that stays."""
    states, increments, sizes = np.zeros((3, len(roots)), np.intp)
    level, root_sizes = np.unique(roots, return_counts=True)
    sizes[level] = root_sizes
    while len(level := level[right_children[level] >= 0]):
        left, right = level + 1, roots[level] + right_children[level]
        sizes[left] = right - left
        sizes[right] = sizes[level] - 1 - sizes[left]
        staying, moving = np.where(moves_left[level], [right, left], [left, right])
        increments[level] = (sizes[staying] + 1) // 2
        states[staying], states[moving] = states[level], states[level] + increments[level]
        level = np.concatenate([left, right])
    return states, increments


def _list_numeric_moves(
    nodes: dict[str, Any], is_numeric_split: NDArray[np.bool_]
) -> tuple[Floats, Ints, NDArray[np.int64]]:
    """Return the distinct thresholds in order, their features, and the moves.

    The rows of the moves are node, slot kind, slot first, mask and threshold.
    """
    splits = np.flatnonzero(is_numeric_split)
    splits = splits[np.lexsort([nodes["threshold"][splits], nodes["feature"][splits]])]
    features, thresholds = nodes["feature"][splits], nodes["threshold"][splits]
    is_new = np.ones(len(splits), bool)
    is_new[1:] = (features[1:] != features[:-1]) | (thresholds[1:] != thresholds[:-1])
    offsets = (ranks := is_new.cumsum() - 1 - features[is_new].searchsorted(features)) % WINDOW
    kinds = np.where(nodes["missing_go_to_left"][splits], MISSING_LEFT_SLOT, MISSING_RIGHT_SLOT)
    moves = [splits, kinds, ranks - offsets, np.full(len(splits), -1), offsets - 128]
    return thresholds[is_new], features[is_new], np.array(moves, np.int64)


def _list_category_moves(trees: Sequence[Tree], nodes: dict[str, Any]) -> NDArray[np.int64]:
    """Return one move for each slot in which a split lists a category; see the numeric moves."""
    codes = np.concatenate([tree.level_codes for tree in trees])
    if not len(codes):
        return np.empty((5, 0), np.int64)
    goes_left = np.concatenate([tree.level_goes_left for tree in trees])
    counts = np.concatenate(
        [np.diff(tree.level_offsets) for tree in trees if len(tree.level_codes)]
    )
    splits = np.flatnonzero(np.isnan(nodes["threshold"])).repeat(counts[counts > 0])
    is_listed = (goes_left != 0) != (nodes["missing_go_to_left"][splits] != 0)
    splits, bits = splits[is_listed], codes[is_listed] % CATEGORY_BITS
    firsts = codes[is_listed] - bits
    starts = np.flatnonzero(np.diff(splits << 32 | firsts, prepend=-1))
    masks, zeros = np.bitwise_or.reduceat(1 << bits, starts), np.zeros_like(starts)
    return np.array([splits[starts], zeros + CATEGORY_SLOT, firsts[starts], masks, zeros], np.int64)
