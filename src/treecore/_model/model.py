"""The fitted model behind every estimator: a schema, trees, an aggregation and a link."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treecore._common.arrays import Floats
from treecore._common.threads import run_tasks, split_row_blocks
from treecore._data import Schema, create_matrix_infinity_error, create_row_encoder
from treecore._data.sparse import EncodedMatrix
from treecore._tree.decisions import select_classes
from treecore._tree.packed_nodes import has_valid_categories
from treecore._tree.predictor import compute_linear_outputs
from treecore._tree.predictor_selection import PredictorSelector
from treecore._tree.tree import Tree

from .aggregation import MEAN, Aggregation, Sum, WeightedVote
from .importances import compute_importances
from .links import Link, compute_samme_probabilities, invert_link
from .results import check_array


def _find_unused_columns(trees: tuple[Tree, ...]) -> frozenset[int]:
    """Return the indices of the columns that are in no split and no equation."""
    is_unused = np.ones(trees[0].n_features + 2, bool)  # a leaf's feature is -2
    for tree in trees:
        if type(tree) is not Tree:  # custom leaf models read every column
            return frozenset()
        is_unused.put(tree.feature, False)
        if tree.linear is not None:
            is_unused.put(tree.linear.features, False)
        if not is_unused[:-2].any():
            return frozenset()
    return frozenset(is_unused[:-2].nonzero()[0].tolist())


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Trees over one schema.

    A row's output is the sum, in tree order, of `get_node_outputs` at its leaves, over `divisor`.
    A classifier predicts the class of `select_classes`. An infinite value raises ValueError.

    Attributes
    ----------
    schema : Schema
        The constructor drops the labels of the columns that no tree uses.
    trees : tuple of Tree
    classes : tuple of ndarray, or None
        The sorted labels of each output; None for regression.
    aggregation : Mean, WeightedVote or Sum
        A `Sum` has scalar trees, and its own raw outputs: see `predict_raw`.
    link : Link
        Its inverse maps the outputs to predictions. `predict` applies that of a `Sum` only.
    cost_matrix : ndarray of shape (n_classes, n_classes), or None
        The cost of each decision, indexed by actual and predicted class.
    """

    schema: Schema
    trees: tuple[Tree, ...]
    classes: tuple[NDArray[Any], ...] | None = None
    aggregation: Aggregation = MEAN
    link: Link = Link.IDENTITY
    cost_matrix: Floats | None = None

    def __post_init__(self) -> None:
        if not self.trees:
            raise ValueError("the model has no trees")
        n_categories = self.schema.n_categories
        shape = (self.n_outputs, 1)
        if self.summation is not None:
            self._validate_sum(self.summation)
        elif self.classes is not None:
            shape = (len(self.classes), max(map(len, self.classes), default=0))
        may_be_linear = self.summation is not None or (len(self.trees), self.classes) == (1, None)
        for tree in self.trees:
            if tree.n_features != len(n_categories) or tree.value.shape[1:] != shape:
                raise ValueError(
                    f"a tree has {tree.n_features} columns and outputs of shape "
                    f"{tree.value.shape[1:]}; expected {len(n_categories)} and {shape}"
                )
            if tree.linear is not None and not may_be_linear:
                raise ValueError("only a single regression tree or a sum can have linear leaves")
            if len(tree.level_codes) and not has_valid_categories(tree, n_categories):
                raise ValueError("a tree splits on a category that its column does not have")
        if (weights := self.aggregation.weights) is not None:
            if len(weights) != len(self.trees):
                raise ValueError(
                    f"vote_weights has {len(weights)} entries; expected {len(self.trees)}"
                )
            if not self.is_classifier or self.n_outputs > 1:
                raise ValueError("vote_weights needs one classification output")
        if self.cost_matrix is not None:
            self._validate_cost_matrix(self.cost_matrix)
        if self.schema.named or not self.schema.is_all_numeric:
            self._drop_unused_columns()

    def __reduce__(self) -> tuple[Any, ...]:
        # For deepcopy, which must skip the cached predictors.
        return Model, tuple(getattr(self, name) for name in self.__match_args__)

    def _validate_sum(self, summation: Sum) -> None:
        raw_count = len(summation.base_score)
        if len(summation.output_indices) != len(self.trees) or self.n_outputs != 1:
            raise ValueError("a sum needs scalar trees, each with one entry in output_indices")
        if self.classes is None:
            links = (Link.IDENTITY, Link.LOG) if raw_count == 1 else (Link.SORT,)
            is_valid = self.link in links
        else:
            class_counts = {Link.LOGIT: [2] * (raw_count == 1), Link.SOFTMAX: [raw_count]}
            is_valid = list(map(len, self.classes)) == class_counts.get(self.link)
        if not is_valid:
            raise ValueError(f"link {self.link.name} does not fit {raw_count} raw outputs")

    def _drop_unused_columns(self) -> None:
        schema, unused = self.schema, _find_unused_columns(self.trees)
        for j, column in enumerate(schema.columns):
            if column.is_categorical and not (
                column.categories or column.is_ignored or j in unused
            ):
                raise ValueError(f"a tree uses column {column.name!r}, which has no categories")
        if unused != schema.unused_indices:
            self.__dict__["schema"] = schema.drop_unused(unused)

    def _validate_cost_matrix(self, cost_matrix: Floats) -> None:
        if self.classes is None or len(self.classes) > 1:
            raise ValueError("cost_matrix needs one classification output")
        check_array("cost_matrix", cost_matrix, np.float64, (len(self.classes[0]),) * 2)
        if not np.isfinite(cost_matrix).all():
            raise ValueError("cost_matrix has an entry that is not finite")

    @property
    def n_outputs(self) -> int:
        """The number of targets."""
        return self.trees[0].n_outputs

    @cached_property
    def summation(self) -> Sum | None:
        """The aggregation, if it is a `Sum`."""
        return self.aggregation if isinstance(self.aggregation, Sum) else None

    @property
    def output_shape(self) -> tuple[int, ...]:
        """The shape of one row's outputs: (n_outputs or n_quantiles, n_classes or 1)."""
        if self.summation is None:
            return self.trees[0].value.shape[1:]
        return (1, len(self.classes[0])) if self.classes else (len(self.summation.base_score), 1)

    @property
    def is_classifier(self) -> bool:
        return self.classes is not None

    @cached_property
    def has_linear_leaves(self) -> bool:
        return any(tree.linear is not None for tree in self.trees)

    @property
    def class_has_weight(self) -> NDArray[np.bool_]:
        """Whether each class of the first output had training weight in the first tree."""
        return self.trees[0].value[0, 0] > 0

    @property
    def divisor(self) -> float:
        """What the summed outputs are divided by."""
        return self.aggregation.get_divisor(len(self.trees))

    @cached_property
    def importances(self) -> Floats:
        """Each column's fraction of the impurity decrease, averaged over trees. Do not modify."""
        weights = self.aggregation.weights
        if self.summation is not None:  # a root's cost is the gain of all its splits
            weights = np.array([tree.costs[0] for tree in self.trees])
        return compute_importances(self.trees, weights)

    def get_labelled_tree(self, index: int = 0) -> Tree:
        """One tree, with ``Node.levels`` giving labels; this is what ``tree_`` shows."""
        return self.trees[index].with_labels(tuple(c.categories for c in self.schema.columns))

    def get_node_outputs(self, index: int) -> Floats:
        """What each node of one tree adds to the sum, shaped like ``Tree.value``."""
        return self.aggregation.get_node_outputs(self.trees[index], index)

    @cached_property
    def _flat_outputs(self) -> list[Floats]:
        return [
            self.get_node_outputs(i).reshape(t.node_count, -1) for i, t in enumerate(self.trees)
        ]

    @cached_property
    def _predictors(self) -> PredictorSelector:
        return PredictorSelector(self.trees, self._flat_outputs, self.divisor, self.summation)

    @cached_property
    def encode_row(self) -> Callable[[Any], list[float]]:
        return create_row_encoder(self.schema)

    def select_classes(self, outputs: Floats) -> NDArray[np.intp]:
        """The first class of least expected cost, or of greatest output, for `predict`'s result."""
        if self.cost_matrix is not None and self.link is Link.SAMME:
            outputs = compute_samme_probabilities(outputs, self.class_has_weight)[:, None]
        return select_classes(outputs, self.cost_matrix)

    @cached_property
    def node_class_codes(self) -> NDArray[np.intp]:
        """The class of each node of a single tree, shaped (n_nodes, n_outputs)."""
        return self.select_classes(self.get_node_outputs(0) / self.divisor)

    def _run_kernel(
        self,
        kernel: Callable[[Any, Any], bool],
        X: EncodedMatrix,
        out: NDArray[Any],
        n_threads: int,
    ) -> None:
        row_size = X.size / (X.shape[0] or 1)
        blocks = split_row_blocks(
            X.shape[0], n_threads, 2 * self._predictors.default.n_steps + row_size / 8
        )
        if not all(run_tasks(lambda rows: kernel(X[rows], out[rows]), blocks, n_threads)):
            raise create_matrix_infinity_error(X, self.schema.names)

    def apply(self, X: EncodedMatrix, n_threads: int = 1) -> NDArray[np.intp]:
        """Each row's leaf in each tree, shaped (n_rows, n_trees), for an encoded matrix."""
        leaves = np.empty((X.shape[0], len(self.trees)), np.intp)
        self._run_kernel(self._predictors.select_predictor(X).apply, X, leaves, n_threads)
        return leaves

    def predict(self, X: EncodedMatrix, n_threads: int = 1) -> Floats:
        """The outputs, shaped (n_rows, n_outputs, n_classes or 1), for an encoded matrix."""
        if self.summation is not None:
            return invert_link(self.link, self.predict_raw(X, n_threads))
        first = self.trees[0]
        if first.linear is not None:
            return first.predict_at(self.apply(X, n_threads)[:, 0], X)
        totals = np.zeros((X.shape[0], first.value[0].size))
        self._run_kernel(self._predictors.select_predictor(X).predict, X, totals, n_threads)
        return totals.reshape(X.shape[0], *first.value.shape[1:])

    def predict_raw(self, X: EncodedMatrix, n_threads: int = 1) -> Floats:
        """A sum's base score plus each tree in order, shaped (n_rows, n_raw_outputs)."""
        assert self.summation is not None
        totals = self.summation.base_score[None].repeat(X.shape[0], axis=0)
        self._run_kernel(self._predictors.select_predictor(X).predict, X, totals, n_threads)
        return totals

    def predict_codes(self, X: EncodedMatrix, n_threads: int = 1) -> NDArray[np.intp]:
        """The index of each row's class, shaped (n_rows, n_outputs), for an encoded matrix."""
        is_single_tree = len(self.trees) == 1 and self.summation is None
        if is_single_tree and X.shape[0] >= self.trees[0].n_leaves:
            return self.node_class_codes.take(self.apply(X, n_threads)[:, 0], axis=0)
        return self.select_classes(self.predict(X, n_threads))

    def predict_row(self, row: Any) -> list[float]:
        """The flattened outputs for one raw row: a sequence, or a mapping by column name."""
        values = self.encode_row(row)
        if self.summation is not None:
            raw = self._predictors.default.predict_row(values, self.summation.base_score.tolist())
            if self.link is Link.IDENTITY:
                return raw
            return invert_link(self.link, np.array([raw])).ravel().tolist()
        tree = self.trees[0]
        if tree.linear is None:
            return self._predictors.default.predict_row(values)
        X, leaf = np.array(values, ndmin=2), np.empty((1, 1), np.intp)
        self._predictors.default.apply(X, leaf)
        equations = tree.value.ravel(), tree.linear.features, *tree.linear.node_arrays
        return compute_linear_outputs(X, leaf[0], *equations).tolist()


def encode_aggregation(model: Model) -> dict[str, Any]:
    """Return the stored entries of the model's aggregation and link."""
    entries: dict[str, Any] = {"vote_weights": model.aggregation.weights}
    if model.summation is not None:
        entries["sum"] = vars(model.summation) | {"link": model.link.name.lower()}
    return entries


def restore_model(
    schema: Schema,
    trees: tuple[Tree, ...],
    classes: tuple[NDArray[Any], ...] | None,
    vote_weights: Floats | None,
    stored_sum: dict[str, Any] | None = None,
) -> Model:
    """Build a model from its stored fields, in which `vote_weights` implies SAMME."""
    if stored_sum is not None:
        summation = Sum(stored_sum["base_score"], stored_sum["output_indices"])
        return Model(schema, trees, classes, summation, Link[stored_sum["link"].upper()])
    if vote_weights is None:
        return Model(schema, trees, classes)
    return Model(schema, trees, classes, WeightedVote(vote_weights), Link.SAMME)
