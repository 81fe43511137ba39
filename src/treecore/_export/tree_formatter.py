"""The text that `to_text`, `to_rules`, `to_dot` and `plot` all use for a tree."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from .condition_formatter import ConditionFormatter
from .equation_formatter import Equation, format_equation
from .formatting import append_commas, escape_text, format_count, format_number, format_percentage

if TYPE_CHECKING:
    from treecore._common.arrays import Indices
    from treecore._model.model import Model
    from treecore._tree.tree import Tree


def is_weighted(tree: Tree) -> bool:
    """Whether the weights and class fractions of `tree` are other than counts of rows."""
    return tree.has_unequal_weights or not np.array_equal(
        tree.weighted_n_node_samples, tree.n_node_samples.astype(np.float64)
    )


class TreeFormatter:
    """Text for the single tree of `model`, truncated at `max_depth`.

    `describe_leaf`, if given, takes a node's id and returns the text of its prediction.

    Attributes
    ----------
    tree : Tree
        The truncated tree. Every `node` parameter and every per-node list refers to it.
    node_ids : list of int
        Each node's id in the complete tree.
    leaves : list of int
    hidden_leaf_counts : dict
        For each leaf that replaces a subtree, the number of leaves in that subtree.
    """

    def __init__(
        self,
        model: Model,
        max_depth: int | None = None,
        digits: int = 4,
        describe_leaf: Callable[[int], str] | None = None,
    ) -> None:
        self.model, self.digits, self.describe_leaf = model, digits, describe_leaf
        self.tree = tree = model.trees[0]
        self.is_weighted = is_weighted(tree)
        node_ids = np.arange(tree.node_count)
        self.hidden_leaf_counts: dict[int, int] = {}
        if max_depth is not None and max_depth < tree.max_depth:
            is_truncated = (tree.depths == max_depth) & (tree.children_right >= 0)
            self.tree, node_ids = tree.collapsed(is_truncated), tree.survivors(is_truncated)
            for node in np.flatnonzero(is_truncated[node_ids]).tolist():
                node_count = tree.subtree_ends.item(node_ids[node]) - node_ids.item(node)
                self.hidden_leaf_counts[node] = (node_count + 1) // 2
        self.node_ids: list[int] = node_ids.tolist()
        self.leaves: list[int] = np.flatnonzero(self.tree.children_right < 0).tolist()
        self.classes = [[escape_text(str(c)) for c in labels] for labels in model.classes or ()]
        self.conditions = ConditionFormatter(self.tree, model.schema, digits)

    def format_sizes(self) -> list[str]:
        """For each node, its training rows, their weight if that differs, and its hidden leaves."""
        row_counts = self.tree.n_node_samples.tolist()
        distinct = {count: format_count(count, "row") for count in set(row_counts)}
        sizes = [distinct[count] for count in row_counts]
        if self.is_weighted:
            for node, weight in enumerate(self.tree.weighted_n_node_samples.tolist()):
                sizes[node] += f", weight {format_number(weight, self.digits)}"
        for node, leaf_count in self.hidden_leaf_counts.items():
            sizes[node] += f", {leaf_count:,} leaves hidden"
        return sizes

    def format_predictions(self) -> list[str]:
        """The prediction of each of `leaves`, without the clauses of an equation."""
        if self.describe_leaf or self.tree.linear is not None:
            return [" ".join(fragments) for fragments in self.format_prediction_fragments()]
        return list(map(", ".join, zip(*self.outputs, strict=True)))

    def format_prediction_fragments(self) -> list[list[str]]:
        """The same predictions in fragments, between which a line may be broken."""
        if self.describe_leaf:
            descriptions = map(self.describe_leaf, (self.node_ids[leaf] for leaf in self.leaves))
            return [list(map(escape_text, text.split())) for text in descriptions]
        if self.tree.linear is not None:
            return [equation.terms for equation in self.equations.values()]
        return list(map(append_commas, zip(*self.outputs, strict=True)))

    def format_clauses(self, leaf: int) -> str:
        """The text that completes the equation of a leaf in `equations`."""
        return "".join(f"; {' '.join(clause)}" for clause in self.equations[leaf].clauses)

    @cached_property
    def equations(self) -> dict[int, Equation]:
        """The equation of each leaf of a model tree; empty for any other tree."""
        if self.tree.linear is None:
            return {}
        options = self.model.schema, self.digits, self._tolerances[0] / 10
        return {leaf: format_equation(self.tree, leaf, *options) for leaf in self.leaves}

    @cached_property
    def class_codes(self) -> Indices:
        """The predicted class of each of `leaves`, for each output."""
        return self.model.select_classes(self.tree.value[self.leaves])

    @cached_property
    def outputs(self) -> list[list[str]]:
        """For each output, the value or class of each of `leaves`."""
        columns, digits = [], self.digits
        unit = " of weight" if self.is_weighted else ""
        for output, values in enumerate(self.tree.value[self.leaves].swapaxes(0, 1)):
            if self.classes:
                codes = self.class_codes[:, output]
                labels = [self.classes[output][code] for code in codes.tolist()]
                percentages = map(format_percentage, values[np.arange(len(codes)), codes].tolist())
                pairs = zip(labels, percentages, strict=True)
                columns.append([f"{label} ({percentage}{unit})" for label, percentage in pairs])
            else:
                tolerance = self._tolerances[output]
                columns.append([format_number(x, digits, tolerance) for x in values[:, 0].tolist()])
        return columns

    @cached_property
    def _tolerances(self) -> list[float]:
        """For each output, a rounding error that is small beside the differences between nodes."""
        values = self.tree.value[:, :, 0] / 200
        magnitude, spread = np.abs(values).max(axis=0), np.ptp(values, axis=0)
        return np.where(spread > 1e-15 * magnitude, spread, magnitude).tolist()
