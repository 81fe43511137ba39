"""The conditions of a tree's nodes as text."""

from typing import TYPE_CHECKING

import numpy as np

from .formatting import escape_category, escape_text, format_thresholds
from .node_conditions import NO_BOUND, Condition, NodeConditions

if TYPE_CHECKING:
    from treecore._data import Schema
    from treecore._tree.tree import Tree

OR_MISSING = "or missing"


class ConditionFormatter(NodeConditions):
    """Text for the conditions of `tree`, whose features are the columns of `schema`."""

    def __init__(self, tree: Tree, schema: Schema, digits: int) -> None:
        super().__init__(tree, schema.n_categories)
        self._columns = schema.columns
        splits = np.flatnonzero(tree.children_right >= 0)
        features = set(tree.feature.take(splits).tolist())
        self.feature_names = {feature: escape_text(schema.names[feature]) for feature in features}
        splits = splits[np.isfinite(tree.threshold[splits])]
        is_number = np.array([column.kind == "number" for column in self._columns])
        is_number = is_number.take(tree.feature[splits])
        numeric = splits[is_number]
        gaps = self.compute_threshold_gaps()[numeric]
        texts = format_thresholds(tree.threshold[numeric], digits, gaps)
        self._thresholds = dict(zip(numeric.tolist(), texts, strict=True))
        for node in splits[~is_number].tolist():
            column = self._columns[tree.feature[node]]
            if column.kind != "boolean":
                self._thresholds[node] = escape_category(column.describe(tree.threshold[node]))

    def get_relation(self, condition: Condition) -> tuple[str, list[str]]:
        """The operator and operands for non-missing values. Of two bounds, the upper one."""
        if condition.is_missing_only:
            return "is", ["missing"]
        categories, candidates = condition.categories, condition.candidates
        if categories is not None and (condition.accepts_missing or categories != candidates):
            max_listed = max(3, 2 * (len(candidates) - len(categories)))
            is_negated = condition.accepts_missing and len(categories) > max_listed
            all_labels = self._columns[condition.feature].categories
            listed = sorted(candidates - categories if is_negated else categories)
            labels = [escape_category(all_labels[index]) for index in listed]
            return "not in" if is_negated else "in" if len(labels) > 1 else "=", labels
        has_upper_bound = condition.upper_node != NO_BOUND
        bound = condition.upper_node if has_upper_bound else condition.lower_node
        if bound == NO_BOUND:
            return "is", ["not missing"]
        if bound not in self._thresholds:  # a boolean column
            return "is", [str(not has_upper_bound)]
        return "<=" if has_upper_bound else ">", [self._thresholds[bound]]

    def format_condition(self, condition: Condition) -> str:
        name = self.feature_names[condition.feature]
        lower = self._thresholds.get(condition.lower_node)
        if upper := self._thresholds.get(condition.upper_node):
            text = f"{lower} < {name} <= {upper}" if lower else f"{name} <= {upper}"
        elif lower:
            text = f"{name} > {lower}"
        else:
            operator, operands = self.get_relation(condition)
            operand = f"{{{', '.join(operands)}}}" if operator in ("in", "not in") else operands[0]
            text = f"{name} {operator} {operand}"
        return f"{text} {OR_MISSING}" if condition.mentions_missing else text

    def format_edge_conditions(self) -> list[str]:
        """For each node, the condition of its parent's split; "root" for the root."""
        texts = ["root"] * len(self.merged)
        merged, names, thresholds = self.merged, self.feature_names, self._thresholds
        children_right, suffixes = self._tree.children_right.tolist(), ("", f" {OR_MISSING}")
        for node in self.splits:
            left, right = node + 1, children_right[node]
            if node in thresholds:  # the common case, without creating conditions
                name, threshold = names[merged[left].feature], thresholds[node]
                texts[left] = f"{name} <= {threshold}{suffixes[merged[left].mentions_missing]}"
                texts[right] = f"{name} > {threshold}{suffixes[merged[right].mentions_missing]}"
            else:
                for child in left, right:
                    texts[child] = self.format_condition(self.get_edge_condition(node, child))
        return texts
