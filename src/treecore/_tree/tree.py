"""The fitted tree: flat read-only arrays."""

from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treecore._common.arrays import Flags, Floats, Frozen, Ints
from treecore._common.optional import import_optional
from treecore._data.numeric import encode_matrix, encode_sparse_matrix
from treecore._data.schema import array_schema
from treecore._data.sparse import SparseMatrix, convert_to_csr, is_sparse

from .decision_path import trace_paths
from .packed_nodes import compute_depths_and_ends, find_parents, pack_nodes, validate_preorder
from .predictor import Predictor, compute_linear_outputs
from .sparse_predictor import SparsePredictor

LEAF = -1
UNDEFINED = -2
MAX_FEATURE_COUNT = 2**24

NODE_ARRAYS = {
    "children_left": np.int32,
    "children_right": np.int32,
    "feature": np.int32,
    "threshold": np.float64,
    "missing_go_to_left": np.uint8,
    "has_missing_values": np.uint8,
    "impurity": np.float64,
    "n_node_samples": np.int32,
    "weighted_n_node_samples": np.float64,
}


@dataclass(frozen=True, eq=False, repr=False)
class LinearLeaves(Frozen):
    """The equation of every node of a model tree.

    A node predicts ``value + sum(coef * (clip(x, low, high) - center))``, added in column order
    and clipped to ``output_range``. A missing input adds nothing: it counts as the node's mean.
    Bounds that do not apply are infinite.

    Attributes
    ----------
    features : ndarray of shape (n_inputs,)
        The columns in the equations.
    coef, center, low, high : ndarray of shape (n_nodes, n_inputs)
    output_range : ndarray of shape (n_nodes, 2)
    explained_variance : ndarray of shape (n_nodes, n_inputs)
        The target's variance in the node that each input explains, in the units of the fitted
        impurities. All 0 in a model stored by version 0.1.0.
    has_missing_values : ndarray of shape (n_nodes, n_inputs)
        1 where the input was missing in a training row of the node. All 0 in such a model.
    """

    features: Ints
    coef: Floats
    center: Floats
    low: Floats
    high: Floats
    output_range: Floats
    _: KW_ONLY
    explained_variance: Floats = field(default_factory=lambda: np.empty(0))
    has_missing_values: Flags = field(default_factory=lambda: np.empty(0, np.uint8))

    _keyword_fields = ("explained_variance", "has_missing_values")

    def __post_init__(self) -> None:
        self._freeze("features", np.int32, (None,))
        self._freeze("output_range", np.float64, (None, 2))
        for name in ("coef", "center", "low", "high"):
            self._freeze(name, np.float64, (len(self.output_range), len(self.features)))
        self._validate_keyword_fields()

    def _validate_keyword_fields(self) -> None:
        for name, dtype in zip(self._keyword_fields, (np.float64, np.uint8), strict=True):
            if np.shape(getattr(self, name)) == (0,):
                self.__dict__[name] = np.zeros(self.coef.shape, dtype)
            self._freeze(name, dtype, self.coef.shape)

    @property
    def node_arrays(self) -> tuple[Floats, Floats, Floats, Floats, Floats]:
        """The per-node fields that prediction reads, in order."""
        return self.coef, self.center, self.low, self.high, self.output_range

    def select_nodes(self, nodes: NDArray[np.intp]) -> LinearLeaves:
        """Return the equations of the given node ids."""
        names = (*self.__match_args__[1:], *self._keyword_fields)
        return replace(self, **{name: getattr(self, name).take(nodes, axis=0) for name in names})


@dataclass(frozen=True, eq=False, repr=False)
class Tree(Frozen):
    """An immutable binary tree under scikit-learn's array names.

    Nodes are in preorder: the root is 0, a left child follows its parent, and a subtree is a
    contiguous range of ids.

    Attributes
    ----------
    n_features : int
    children_left, children_right : ndarray of shape (n_nodes,)
        -1 at a leaf.
    feature, threshold : ndarray of shape (n_nodes,)
        ``x <= threshold`` goes left. Both are -2 at a leaf. The threshold is NaN at a category
        split, and infinite where missing values are split from all the rest.
    missing_go_to_left : ndarray of shape (n_nodes,)
        Where missing values go, and with them categories absent from the node's training rows.
    value : ndarray of shape (n_nodes, n_outputs, n_classes or 1)
        The prediction of each node: class probabilities for a classifier.
    impurity, n_node_samples, weighted_n_node_samples : ndarray of shape (n_nodes,)
        Impurity is cost per unit of weight, averaged over outputs; entropy is in bits.
    level_offsets, level_codes, level_goes_left : ndarray
        The categories of node ``i``'s training rows, increasing, and their sides are the slices
        ``level_offsets[i]:level_offsets[i + 1]``. All are empty without a category split.
    linear : LinearLeaves or None
        The equations of a model tree.
    cost_exponent : int
        Impurities and costs count in units of ``2**cost_exponent``, since the squares of an
        extreme target overflow or underflow float64. It is 0 in an estimator's ``tree_``.
    has_missing_values : ndarray of shape (n_nodes,)
        1 at a split whose feature was missing in a training row of the node. Elsewhere, missing
        values go to the child of greater weight. 1 at every split stored by version 0.1.0.
    has_unequal_weights : bool
        Whether the training rows differed in weight. False if stored by version 0.1.0.
    category_labels : tuple of tuple of str
        The labels of each column, for ``Node.levels``; empty except in an estimator's ``tree_``.
    """

    n_features: int
    children_left: Ints
    children_right: Ints
    feature: Ints
    threshold: Floats
    missing_go_to_left: Flags
    value: Floats
    impurity: Floats
    n_node_samples: Ints
    weighted_n_node_samples: Floats
    level_offsets: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    level_codes: Ints = field(default_factory=lambda: np.empty(0, np.int32))
    level_goes_left: Flags = field(default_factory=lambda: np.empty(0, np.uint8))
    linear: LinearLeaves | None = None
    cost_exponent: int = 0
    _: KW_ONLY
    has_missing_values: Flags = field(default_factory=lambda: np.empty(0, np.uint8))
    has_unequal_weights: bool = False
    category_labels: tuple[tuple[str, ...], ...] = ()

    _keyword_fields = ("has_missing_values", "has_unequal_weights", "category_labels")

    def __post_init__(self) -> None:
        self._freeze("value", np.float64, (None, None, None))
        shape = (len(self.value),)
        if not len(self.has_missing_values):
            self.__dict__["has_missing_values"] = np.not_equal(self.children_left, LEAF).view("u1")
        for name, dtype in NODE_ARRAYS.items():
            self._freeze(name, dtype, shape)
        self._freeze("level_codes", np.int32, (np.size(self.level_codes),))
        self._freeze("level_goes_left", np.uint8, self.level_codes.shape)
        self._freeze("level_offsets", np.int64, (shape[0] + 1 if len(self.level_codes) else 0,))
        validate_preorder(self.children_left, self.children_right)
        self._validate_and_pack(np.empty(2 * shape[0] + len(self.level_codes), np.uint64))

    @classmethod
    def _from_decoded_fields(cls, fields: dict[str, Any], words: NDArray[np.uint64]) -> Tree:
        """Build a tree from read-only arrays whose types, shapes and preorder are validated.

        `fields` contains every field. `words` is the output array of `pack_nodes`.
        """
        tree = object.__new__(cls)
        tree.__dict__.update(fields)
        tree._validate_and_pack(words)
        return tree

    def _validate_and_pack(self, words: NDArray[np.uint64]) -> None:
        if not self.value.size or not 0 < self.n_features <= MAX_FEATURE_COUNT:
            raise ValueError(
                f"value has shape {self.value.shape} and n_features is {self.n_features}; "
                f"expected a non-empty array and 1 to {MAX_FEATURE_COUNT} features"
            )
        if self.linear is not None and (
            len(self.linear.coef) != self.value.size
            or self.value.size != self.node_count
            or ((self.linear.features < 0) | (self.linear.features >= self.n_features)).any()
        ):
            raise ValueError(
                "the leaf equations are inconsistent with the tree's nodes or features"
            )
        pack_nodes(
            self.children_left,
            self.children_right,
            self.feature,
            self.threshold,
            self.missing_go_to_left,
            self.level_offsets,
            self.level_codes,
            self.level_goes_left,
            self.n_features,
            words,
        )
        words.setflags(write=False)
        self.__dict__["_packed_nodes"] = words

    def _validate_keyword_fields(self) -> None:
        self._freeze("has_missing_values", np.uint8, (self.node_count,))

    def __repr__(self) -> str:
        return f"<Tree: {self.n_leaves} leaves, depth {self.max_depth}>"

    @property
    def routes(self) -> NDArray[np.uint64]:
        """The packed nodes that kernels traverse."""
        return self.__dict__["_packed_nodes"]

    @property
    def node_count(self) -> int:
        """The number of nodes."""
        return len(self.value)

    @property
    def n_leaves(self) -> int:
        """The number of leaves."""
        return (self.node_count + 1) // 2

    @property
    def n_outputs(self) -> int:
        """The number of targets."""
        return self.value.shape[1]

    @cached_property
    def max_depth(self) -> int:
        """The depth of the deepest leaf; 0 for a single node."""
        return int(self.depths.max())

    @cached_property
    def _depths_and_ends(self) -> tuple[Ints, Ints]:
        arrays = compute_depths_and_ends(self.children_right)
        for array in arrays:
            array.setflags(write=False)
        return arrays

    @property
    def depths(self) -> Ints:
        """The depth of each node."""
        return self._depths_and_ends[0]

    @property
    def subtree_ends(self) -> Ints:
        """Node ``i``'s subtree is ``range(i, subtree_ends[i])``."""
        return self._depths_and_ends[1]

    @cached_property
    def parents(self) -> Ints:
        """The parent of each node; -1 for the root."""
        parents = find_parents(self.children_right)
        parents.setflags(write=False)
        return parents

    @cached_property
    def costs(self) -> Floats:
        """Each node's impurity times its fraction of the training weight."""
        costs = self.impurity * (self.weighted_n_node_samples / self.weighted_n_node_samples[0])
        costs.setflags(write=False)
        return costs

    def in_own_units(self, cost: Any, direction: int = 1) -> Any:
        """Convert `cost` to the target's units, which may overflow; `direction` -1 inverts."""
        if not self.cost_exponent:
            return cost
        with np.errstate(over="ignore", under="ignore"):
            return np.ldexp(cost, direction * self.cost_exponent)

    @property
    def root(self) -> Node:
        """A view of the root."""
        return Node(self, 0)

    def levels_at(self, node: int) -> tuple[Ints, Ints] | None:
        """Return the category codes that `node` sends left and right; None if it has none."""
        if not np.isnan(self.threshold[node]) or self.children_left[node] == LEAF:
            return None
        span = slice(*self.level_offsets[node : node + 2])
        left = self.level_goes_left[span] != 0
        return self.level_codes[span][left], self.level_codes[span][~left]

    def apply(self, X: Any) -> NDArray[np.intp]:
        """Return the leaf id of each row of `X`, an array or sparse matrix of encoded values."""
        if is_sparse(X):
            names = array_schema(X.shape[-1]).names
            X = encode_sparse_matrix(convert_to_csr(X), names, is_training=False)
        elif not isinstance(X, SparseMatrix):
            X = encode_matrix(np.asarray(X), (), is_training=False, check_infinity=False)
        if len(X.shape) != 2:
            raise ValueError(f"X has shape {X.shape}; expected (n_rows, {self.n_features}).")
        ids = np.empty((len(X), 1), np.intp)
        if len(X):
            outputs = self.value.reshape(self.node_count, -1)
            predictor_type = Predictor if isinstance(X, np.ndarray) else SparsePredictor
            predictor_type([self], [outputs], 1.0).apply(X, ids, check_infinity=False)
        return ids[:, 0]

    def decision_path(self, X: Any) -> Any:
        """Return a SciPy CSR matrix with 1 where a row of `X`, as for `apply`, passes a node."""
        return build_path_indicator((self,), self.apply(X)[:, None])

    def predict_at(self, nodes: NDArray[Any], X: Any) -> Floats:
        """Return the prediction of ``nodes[i]``, as a leaf, for row ``i``; shaped as ``value``."""
        nodes = np.ascontiguousarray(nodes, np.intp)
        if self.linear is None:
            return self.value.take(nodes, axis=0)
        if X.shape != (len(nodes), self.n_features) or (
            len(nodes) and not 0 <= nodes.min() <= nodes.max() < self.node_count
        ):
            raise ValueError("predict_at needs one node of this tree for each row of X.")
        equations = self.linear
        return compute_linear_outputs(
            X, nodes, self.value.ravel(), equations.features, *equations.node_arrays
        ).reshape(-1, 1, 1)

    def survivors(self, as_leaf: NDArray[np.bool_]) -> NDArray[np.intp]:
        """Return the ids of the nodes that have no ancestor marked in ``as_leaf``."""
        max_collapsed_ends = np.maximum.accumulate(self.subtree_ends * as_leaf)
        return np.flatnonzero(
            np.arange(self.node_count) >= np.concatenate(([0], max_collapsed_ends[:-1]))
        )

    def collapsed(self, as_leaf: NDArray[np.bool_]) -> Tree:
        """Return a tree of the `survivors`, in which the nodes marked in `as_leaf` are leaves."""
        retained = self.survivors(as_leaf)
        new_ids = np.empty(self.node_count, np.int32)
        new_ids[retained] = np.arange(len(retained), dtype=np.int32)
        arrays = {
            name: getattr(self, name).take(retained, axis=0) for name in (*NODE_ARRAYS, "value")
        }
        is_leaf = as_leaf[retained] | (arrays["children_left"] == LEAF)
        for name in ("children_left", "children_right"):
            arrays[name] = np.where(is_leaf, np.int32(LEAF), new_ids.take(arrays[name]))
        for name, leaf_value in (
            ("feature", UNDEFINED),
            ("threshold", UNDEFINED),
            ("missing_go_to_left", 0),
            ("has_missing_values", 0),
        ):
            arrays[name][is_leaf] = leaf_value
        if len(self.level_codes):
            counts = np.diff(self.level_offsets)
            is_retained_split = np.zeros(self.node_count, bool)
            is_retained_split[retained[~is_leaf]] = True
            is_retained_category = np.repeat(is_retained_split, counts)
            offsets = np.cumsum(np.concatenate(([0], counts[retained] * ~is_leaf)), dtype=np.int64)
            arrays["level_offsets"] = offsets if offsets[-1] else offsets[:0]
            arrays["level_codes"] = self.level_codes[is_retained_category]
            arrays["level_goes_left"] = self.level_goes_left[is_retained_category]
        if self.linear is not None:
            arrays["linear"] = self.linear.select_nodes(retained)
        return replace(self, **arrays)

    def with_labels(self, labels: tuple[tuple[str, ...], ...]) -> Tree:
        """Return a copy with `labels` for ``Node.levels``, and costs in the target's units."""
        if self.cost_exponent:
            impurity = self.in_own_units(self.impurity)
            return replace(self, impurity=impurity, cost_exponent=0).with_labels(labels)
        labelled = object.__new__(Tree)
        labelled.__dict__.update(self.__dict__, category_labels=labels)
        return labelled


def build_path_indicator(trees: tuple[Tree, ...], leaves: NDArray[np.intp]) -> Any:
    """Return a CSR matrix of rows by the nodes of all trees, with 1 on the paths to `leaves`."""
    sparse = import_optional("scipy.sparse", "scipy")
    nodes, starts = trace_paths(trees, leaves)
    shape = len(leaves), sum(tree.node_count for tree in trees)
    return sparse.csr_matrix((np.ones(len(nodes), np.intp), nodes, starts), shape)


@dataclass(frozen=True, repr=False)
class Node:
    """A read-only view of one node of a `Tree`.

    Attributes
    ----------
    tree : Tree
    id : int
        The node's index in the tree's arrays.
    """

    tree: Tree
    id: int

    def __repr__(self) -> str:
        kind = "leaf" if self.is_leaf else f"split on feature {self.feature}"
        return f"<Node {self.id}: {kind}, {self.n_samples} rows>"

    @property
    def is_leaf(self) -> bool:
        """Whether the node has no children."""
        return bool(self.tree.children_left[self.id] < 0)

    @property
    def left(self) -> Node | None:
        """The child for ``x <= threshold``, or for ``levels``; None at a leaf."""
        return None if self.is_leaf else Node(self.tree, self.id + 1)

    @property
    def right(self) -> Node | None:
        """The other child; None at a leaf."""
        return None if self.is_leaf else Node(self.tree, int(self.tree.children_right[self.id]))

    @property
    def feature(self) -> int | None:
        """The index of the column that the node splits on; None at a leaf."""
        return None if self.is_leaf else int(self.tree.feature[self.id])

    @property
    def threshold(self) -> float | None:
        """The threshold; None at a leaf or a category split."""
        threshold = float(self.tree.threshold[self.id])
        return None if self.is_leaf or np.isnan(threshold) else threshold

    @property
    def levels(self) -> tuple[str, ...] | tuple[int, ...] | None:
        """The labels that a category split sends left; None at other nodes."""
        sides = self.tree.levels_at(self.id)
        if sides is None:
            return None
        labels = self.tree.category_labels
        codes, feature = sides[0].tolist(), self.tree.feature.item(self.id)
        return tuple(labels[feature][code] for code in codes) if labels else tuple(codes)

    @property
    def missing_left(self) -> bool | None:
        """Whether missing values go left; None at a leaf."""
        return None if self.is_leaf else bool(self.tree.missing_go_to_left[self.id])

    @property
    def value(self) -> float | Floats:
        """The prediction: a number, or an array over outputs and classes."""
        value = self.tree.value[self.id].squeeze()
        return value if value.ndim else float(value)

    @property
    def n_samples(self) -> int:
        """The number of training rows that reached the node."""
        return int(self.tree.n_node_samples[self.id])

    @property
    def weight(self) -> float:
        """Their summed weight."""
        return float(self.tree.weighted_n_node_samples[self.id])

    @property
    def cost(self) -> float:
        """The node's cost as a leaf, in the units of ``ccp_alpha``."""
        return float(self.tree.costs[self.id])

    @property
    def depth(self) -> int:
        """The number of splits above the node."""
        return int(self.tree.depths[self.id])

    @property
    def n_leaves(self) -> int:
        """The number of leaves at or below the node."""
        return (int(self.tree.subtree_ends[self.id]) - self.id + 1) // 2

    @property
    def intercept(self) -> float:
        """The constant of a model tree's equation."""
        equations = self._get_linear_leaves()
        offset = equations.coef[self.id] @ equations.center[self.id]
        return float(self.tree.value[self.id, 0, 0] - offset)

    @property
    def coef(self) -> Floats:
        """A model tree's slopes, one per column; 0 for columns outside the equation."""
        equations = self._get_linear_leaves()
        coef = np.zeros(self.tree.n_features)
        coef[equations.features] = equations.coef[self.id]
        return coef

    def _get_linear_leaves(self) -> LinearLeaves:
        if self.tree.linear is None:
            raise AttributeError("Only the nodes of a ModelTree have an intercept and coef.")
        return self.tree.linear
