"""Trees to and from compressed arrays. All the trees of a model are concatenated."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treecore._common.arrays import Indices, Ints
from treecore._data import Schema
from treecore._tree.tree import NODE_ARRAYS, LinearLeaves, Tree

from .codec import (
    LITERAL_CODE,
    decode_leaves,
    encode_leaves,
    expand_conditions,
    link_nodes,
    transcode_splits,
)

Arrays = dict[str, Any]

QUANTITIES = ("weighted_n_node_samples", "value", "impurity")  # in the order of decoding
COUNT_TYPES = ["u1", "u2", "u4"]
TERM_ARRAYS = {"coef": "f8", "center": "f8", "low": "f8", "high": "f8", "has_missing_values": "u1"}
# No threshold on a column of these kinds, other than infinity, can reach this size.
THRESHOLD_LIMITS = {"category": 0.0, "text": 0.0, "datetime": 2.0**64, "duration": 2.0**64}


def pack_trees(trees: Sequence[Tree]) -> Arrays:
    nodes = {
        name: np.concatenate([getattr(tree, name) for tree in trees])
        for name in (*NODE_ARRAYS, "value", "level_codes", "level_goes_left")
    }
    is_split = nodes["children_right"] >= 0
    splits = np.flatnonzero(is_split)
    level_counts = np.concatenate([np.diff(tree.level_offsets) for tree in trees])
    linear = trees[0].linear if len(trees) == 1 else None
    packed = {
        "n_outputs": trees[0].n_outputs,
        "node_counts": _downcast_counts(np.array([tree.node_count for tree in trees])),
        "is_split": np.packbits(is_split),
        "feature": _downcast_counts(nodes["feature"].take(splits)),
        "threshold": nodes["threshold"].take(splits),
        "missing_go_to_left": np.packbits(nodes["missing_go_to_left"].take(splits)),
        "has_missing_values": np.packbits(nodes["has_missing_values"].take(splits)),
        "has_unequal_weights": np.packbits([tree.has_unequal_weights for tree in trees]),
        "leaf_rows": _downcast_counts(nodes["n_node_samples"].take(np.flatnonzero(~is_split))),
        "level_counts": _downcast_counts(level_counts[level_counts > 0]),
        "level_codes": _downcast_counts(nodes["level_codes"]),
        "level_goes_left": np.packbits(nodes["level_goes_left"]),
        "linear": None if linear is None else [linear.features, *linear.node_arrays],
    }
    if linear is not None:
        packed["linear_explained_variance"] = linear.explained_variance
        packed["linear_has_missing_values"] = linear.has_missing_values
    elif any(tree.linear is not None for tree in trees):
        packed["equations"] = _pack_many_equations(trees)
    if any(exponents := [tree.cost_exponent for tree in trees]):
        packed["cost_exponents"] = exponents
    code_arrays = [np.empty(nodes[name].size, np.uint8) for name in QUANTITIES]
    _transcode_splits(True, nodes, splits, code_arrays)
    for name, codes in zip(QUANTITIES, code_arrays, strict=True):
        numbers = nodes[name].ravel()
        literals = encode_leaves(
            nodes["children_right"], _get_denominators(nodes, name), numbers, codes
        )
        is_shorter = codes.nbytes + literals.nbytes < numbers.nbytes
        packed[name] = [codes, literals] if is_shorter else [None, numbers]
    return packed


def _downcast_counts(counts: NDArray[Any]) -> NDArray[Any]:
    return counts.astype(np.min_scalar_type(counts.max(initial=0)))


def _get_denominators(nodes: Arrays, name: str) -> Any:
    return None if name == QUANTITIES[0] else nodes[QUANTITIES[0]]


def _transcode_splits(encode: bool, nodes: Arrays, splits: Indices, code_arrays: list[Any]) -> None:
    arrays = (nodes[name] for name in ("children_left", "children_right", *QUANTITIES))
    transcode_splits(encode, splits, *arrays, *code_arrays)


def unpack_trees(packed: Arrays, schema: Schema, classes: Sequence[Any] | None) -> tuple[Tree, ...]:
    """Validate and invert `pack_trees`. Allocations are bounded by the size of the data."""
    sizes = _read_counts(packed, "node_counts", None).astype(np.int64)
    if not len(sizes) or not sizes.all():
        raise ValueError("the model has no trees, or a tree without nodes")
    is_split = _read_flags(packed, "is_split", int(sizes.sum()))
    splits = np.flatnonzero(is_split.view(bool))
    leaf_row_counts = _read_counts(packed, "leaf_rows", len(is_split) - len(splits))
    value_shape = _validate_number_arrays(packed, len(is_split), classes)
    category_count = len(_validate_array(packed["level_codes"], "level_codes", COUNT_TYPES, None))
    nodes, words = _allocate_nodes(value_shape, category_count)
    names = ("children_left", "children_right", "n_node_samples")
    link_nodes(is_split, sizes, leaf_row_counts, *(nodes[name] for name in names))

    conditions: Arrays = {
        "feature": _read_counts(packed, "feature", len(splits)),
        "threshold": _validate_array(packed["threshold"], "threshold", ["f8"], len(splits)),
        "missing_go_to_left": _read_flags(packed, "missing_go_to_left", len(splits)),
        "has_missing_values": _read_flags(packed, "has_missing_values", len(splits), default=1),
    }
    limits = np.array([THRESHOLD_LIMITS.get(column.kind, np.inf) for column in schema.columns])
    expand_conditions(splits, nodes, threshold_limits=limits, **conditions)
    _unpack_numbers(packed, nodes, splits, classes)

    category_splits = splits.take(np.flatnonzero(np.isnan(conditions["threshold"])))
    category_lists = _CategoryLists(packed, category_splits)
    equations = [None if packed["linear"] is None else _unpack_equations(packed)] * len(sizes)
    if "equations" in packed:
        equations = _unpack_many_equations(packed["equations"], sizes.tolist())
    weight_flags = _read_flags(packed, "has_unequal_weights", len(sizes), default=0).tolist()
    exponents = packed.get("cost_exponents", [0] * len(sizes))
    if len(exponents) != len(sizes) or not all(type(e) is int and abs(e) < 4096 for e in exponents):
        raise ValueError("the trees' cost_exponents are not one small integer each")
    for array in nodes.values():
        array.setflags(write=False)
    trees, word_offset = [], 0
    spans = pairwise([0, *sizes.cumsum().tolist()])
    for (start, end), exponent, flag, linear in zip(
        spans, exponents, weight_flags, equations, strict=True
    ):
        fields = {name: array[start:end] for name, array in nodes.items()}
        fields.update(
            category_lists.get_tree_arrays(start, end),
            n_features=len(schema.columns),
            linear=linear,
            cost_exponent=exponent,
            has_unequal_weights=bool(flag),
            category_labels=(),
        )
        word_end = word_offset + 2 * (end - start) + len(fields["level_codes"])
        trees.append(Tree._from_decoded_fields(fields, words[word_offset:word_end]))
        word_offset = word_end
    return tuple(trees)


def _allocate_nodes(
    value_shape: tuple[int, ...], category_count: int
) -> tuple[Arrays, NDArray[np.uint64]]:
    """Return uninitialized node arrays, and the words for the packed nodes.

    They share one allocation: NumPy gives a large one huge pages, which saves most page faults.
    """
    n_nodes = value_shape[0]
    layout = {
        "words": (np.uint64, 2 * n_nodes + category_count),
        "value": (np.float64, math.prod(value_shape)),
        **{name: (dtype, n_nodes) for name, dtype in NODE_ARRAYS.items()},
    }
    word_counts = [-(-np.dtype(dtype).itemsize * size // 8) for dtype, size in layout.values()]
    memory = np.empty(sum(word_counts), np.uint64)
    nodes: Arrays = {
        name: np.frombuffer(memory, dtype, size, 8 * start)
        for (name, (dtype, size)), start in zip(
            layout.items(), accumulate(word_counts, initial=0), strict=False
        )
    }
    nodes["value"] = nodes["value"].reshape(value_shape)
    return nodes, nodes.pop("words")


def _validate_array(array: Any, name: str, types: list[str], length: int | None) -> NDArray[Any]:
    if not isinstance(array, np.ndarray) or array.ndim != 1 or array.dtype not in types:
        raise ValueError(f"the trees' {name} is not a 1-D array of the expected type {types}")
    if length not in (None, len(array)):
        raise ValueError(f"the trees' {name} has {len(array)} entries for a declared size {length}")
    return array


def _read_counts(packed: Arrays, name: str, length: int | None) -> Ints:
    array = _validate_array(packed[name], name, COUNT_TYPES, length)
    if array.max(initial=0) >= 2**31:
        raise ValueError(f"the trees' {name} has an entry that is out of range")
    return array.astype(np.int32)


def _read_flags(
    packed: Arrays, name: str, length: int, default: int | None = None
) -> NDArray[np.uint8]:
    """`default` is the value of each flag in format 1, if that has no entry `name`."""
    if default is not None and name not in packed:
        return np.full(length, default, np.uint8)
    return np.unpackbits(
        _validate_array(packed[name], name, ["u1"], (length + 7) // 8), count=length
    )


def _validate_number_arrays(
    packed: Arrays, n_nodes: int, classes: Sequence[Any] | None
) -> tuple[int, int, int]:
    """Validate the sizes of the weights, values and impurities. Return the shape of the values."""
    n_outputs = packed["n_outputs"]
    if type(n_outputs) is not int or n_outputs < 1:
        raise ValueError("the trees have no outputs")
    value_shape = n_nodes, n_outputs, 1 if classes is None else max(map(len, classes))
    for name in QUANTITIES:
        codes, literals = packed[name]
        size = math.prod(value_shape) if name == "value" else n_nodes
        _validate_array(literals, name, ["f8"], size if codes is None else None)
        if codes is not None:
            _validate_array(codes, name, ["u1"], size)
    return value_shape


def _unpack_numbers(
    packed: Arrays, nodes: Arrays, splits: Indices, classes: Sequence[Any] | None
) -> None:
    """Write the weights, values and impurities to `nodes`."""
    code_arrays, n_nodes = [], len(nodes["feature"])
    for name in QUANTITIES:
        (codes, literals), numbers = packed[name], nodes[name].ravel()
        if codes is None:
            numbers[:], codes = literals, np.full(len(numbers), LITERAL_CODE, np.uint8)
        elif not decode_leaves(n_nodes, _get_denominators(nodes, name), codes, literals, numbers):
            raise ValueError(f"the trees' {name} has a literal count inconsistent with its codes")
        code_arrays.append(codes)
    _transcode_splits(False, nodes, splits, code_arrays)

    # A NaN makes min and max NaN, which fails every comparison.
    weight, value, impurity = (nodes[name] for name in QUANTITIES)
    low, high = (-np.inf, np.inf) if classes is None else (-1e-9, 1 + 1e-9)
    if not weight.min() > 0:
        raise ValueError("a node's weight is not a positive number")
    if not (low < value.min() <= value.max() < high and impurity.min() > -np.inf):
        raise ValueError("a node's value or impurity is out of range")


class _CategoryLists:
    """The concatenated category lists of all category splits."""

    def __init__(self, packed: Arrays, category_splits: Indices) -> None:
        counts = _read_counts(packed, "level_counts", len(category_splits))
        self.codes = _read_counts(packed, "level_codes", int(counts.sum()))
        self.goes_left = _read_flags(packed, "level_goes_left", len(self.codes))
        self.splits = category_splits
        self.offsets = np.concatenate([[0], counts.cumsum(dtype=np.int64)])
        for array in (self.codes, self.goes_left, self.offsets):
            array.setflags(write=False)

    def get_tree_arrays(self, start: int, end: int) -> Arrays:
        """Return the category fields of the tree whose nodes are `range(start, end)`."""
        low, high = self.splits.searchsorted([start, end]) if len(self.splits) else (0, 0)
        first, last = self.offsets[low], self.offsets[high]
        offsets = self.offsets[:0]
        if first < last:
            bounds = np.concatenate([[start - 1], self.splits[low:high], [end]])
            offsets = (self.offsets[low : high + 1] - first).repeat(bounds[1:] - bounds[:-1])
            offsets.setflags(write=False)
        return {
            "level_offsets": offsets,
            "level_codes": self.codes[first:last],
            "level_goes_left": self.goes_left[first:last],
        }


def _unpack_equations(packed: Arrays) -> LinearLeaves:
    statistics = {
        name: packed[key]
        for name in ("explained_variance", "has_missing_values")
        if (key := f"linear_{name}") in packed  # absent from format 1
    }
    return _validate_equations(LinearLeaves(*packed["linear"], **statistics))


def _pack_many_equations(trees: Sequence[Tree]) -> Arrays:
    """Store the terms of non-zero slope, which are few in the leaves of a sum."""
    equations = [tree.linear for tree in trees if tree.linear is not None]
    nodes = {
        name: np.concatenate([getattr(linear, name).ravel() for linear in equations])
        for name in ("features", "output_range", *TERM_ARRAYS)
    }
    is_term = nodes["coef"] != 0
    counts = [0 if tree.linear is None else len(tree.linear.features) for tree in trees]
    return {
        "feature_counts": _downcast_counts(np.array(counts)),
        "features": _downcast_counts(nodes["features"]),
        "output_range": nodes["output_range"],
        "is_term": np.packbits(is_term),
        **{name: nodes[name][is_term] for name in TERM_ARRAYS},
    }


def _unpack_many_equations(packed: Arrays, sizes: list[int]) -> list[LinearLeaves | None]:
    counts = _read_counts(packed, "feature_counts", len(sizes)).tolist()
    shapes = [(size, count) for size, count in zip(sizes, counts, strict=True) if count]
    features = _read_counts(packed, "features", sum(counts))
    is_term = _read_flags(packed, "is_term", sum(map(math.prod, shapes))).view(bool)
    range_size = 2 * sum(size for size, _ in shapes)
    ranges = _validate_array(packed["output_range"], "output_range", ["f8"], range_size)
    terms = {}
    for name, dtype in TERM_ARRAYS.items():
        terms[name] = np.zeros(len(is_term), dtype)
        terms[name][is_term] = _validate_array(packed[name], name, [dtype], int(is_term.sum()))
    equations: list[LinearLeaves | None] = [None] * len(sizes)
    for index, (size, count) in enumerate(zip(sizes, counts, strict=True)):
        if count:
            arrays = {name: a[: size * count].reshape(size, count) for name, a in terms.items()}
            output_range = ranges[: 2 * size].reshape(size, 2)
            equations[index] = _validate_equations(
                LinearLeaves(features[:count], output_range=output_range, **arrays)
            )
            features, ranges = features[count:], ranges[2 * size :]
            terms = {name: array[size * count :] for name, array in terms.items()}
    return equations


def _are_intervals(low: NDArray[Any], high: NDArray[Any]) -> bool:
    """Whether clipping to each pair of bounds gives a finite number."""
    return bool(((low <= high) & (low < np.inf) & (high > -np.inf)).all())


def _validate_equations(linear: LinearLeaves) -> LinearLeaves:
    if not (
        np.isfinite(linear.coef).all()
        and np.isfinite(linear.center).all()
        and (linear.explained_variance >= 0).all()
        and _are_intervals(linear.low, linear.high)
        and _are_intervals(*linear.output_range.T)
    ):
        raise ValueError("a leaf's equation has a number that is out of range")
    return linear
