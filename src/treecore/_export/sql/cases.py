"""Trees as CASE expressions, whose conditions read as the printed tree does."""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from treecore._export.scalar_trees import (
    ScalarTree,
    build_output_trees,
    get_codes_opposite_missing,
)
from treecore._model.model import Model
from treecore._tree.tree import LEAF, LinearLeaves, Tree

from .columns import ColumnReader
from .dialects import Dialect

# A larger model gets no comments, and the literals that its database plans fastest.
MAX_READABLE_NODES = 4000


class CaseWriter:
    def __init__(self, model: Model, dialect: Dialect, reader: ColumnReader) -> None:
        self._model, self._dialect, self._reader = model, dialect, reader
        self._is_readable = sum(tree.node_count for tree in model.trees) <= MAX_READABLE_NODES
        self.write_number = lru_cache(maxsize=4096)(self._format_number)
        self._write_threshold = lru_cache(maxsize=2**14)(self._format_threshold)

    def write_sums(self, write_result: Callable[[list[str]], str]) -> str:
        """Return the result of `write_result` for the sum of the trees of each output."""
        return write_result(list(map(self._write_sum, build_output_trees(self._model))))

    def _write_sum(self, terms: list[ScalarTree]) -> str:
        return self._dialect.write_total(list(map(self._write_term, terms)))

    def _write_term(self, term: ScalarTree) -> str:
        if term.tree.linear is None:
            return self.write_tree(term, self.write_number)
        return self.write_tree(term, partial(self._write_equation, term.tree, term.tree.linear))

    def _write_equation(self, tree: Tree, equations: LinearLeaves, node: int) -> str:
        number = self.write_number
        parts = [number(tree.value.item(node))]
        arrays = (array[node].tolist() for array in equations.node_arrays[:4])
        for feature, coef, center, low, high in zip(
            equations.features.tolist(), *arrays, strict=True
        ):
            if coef:
                filled = f"coalesce({self._reader.read_encoded(feature)}, {number(center)})"
                x = self._write_clip(filled, low, high)
                parts.append(f"{number(coef)} * ({x} - {number(center)})")
        return self._write_clip(
            self._dialect.write_total(parts), *equations.output_range[node].tolist()
        )

    def _write_clip(self, sql: str, low: float, high: float) -> str:
        for function, bound in ((self._dialect.greatest, low), (self._dialect.least, high)):
            if math.isfinite(bound):
                sql = f"{function}({sql}, {self.write_number(bound)})"
        return sql

    def _format_number(self, value: float) -> str:
        literal = self._dialect.write_number(value)
        return self._dialect.make_readable(literal, value) if self._is_readable else literal

    def _format_threshold(self, feature: int, threshold: float) -> str:
        column, literal = (
            self._model.schema.columns[feature],
            self._dialect.write_threshold(threshold),
        )
        if not self._is_readable:
            return literal
        if column.kind in ("datetime", "duration"):
            return f"/* {column.describe(threshold)} */ {literal}"
        return self._dialect.make_readable(literal, threshold)

    def _write_test(self, tree: Tree, node: int, is_missing_side: bool) -> str:
        """The test that holds for the rows of one child."""
        feature, threshold = tree.feature.item(node), tree.threshold.item(node)
        missing_left, value = tree.missing_go_to_left.item(node), self._reader.read_value(feature)
        if categories := self._model.schema.columns[feature].categories:
            if math.isnan(threshold):
                codes = get_codes_opposite_missing(tree, node)
            else:
                is_right = np.arange(len(categories)) > threshold
                codes = np.flatnonzero(is_right == bool(missing_left)).tolist()
            operator = "NOT IN" if is_missing_side else "IN"
            operand = self._reader.write_categories(feature, codes)
        elif threshold == math.inf:  # splits the missing values from all others
            return f"{value} IS {'NULL' if is_missing_side else 'NOT NULL'}"
        else:
            operator = "<=" if is_missing_side == bool(missing_left) else ">"
            operand = self._write_threshold(feature, threshold)
        test = f"{value} {operator} {operand}"
        return f"({test} OR {value} IS NULL)" if is_missing_side else test

    def write_tree(self, term: ScalarTree, write_leaf: Callable[[Any], str]) -> str:
        """One tree as CASE expressions that nest far less than it is deep.

        A CASE follows a whole path, with a WHEN for each branch off it. The path takes the child
        that needs more nesting, so n leaves need at most log2(n) levels, which also bounds the
        recursion here. A branch that would still nest too far joins its parent's CASE, with its
        test repeated before each of its own.
        """
        nodes, right, values = term.nodes.tolist(), term.right.tolist(), term.values.tolist()
        missing_left = term.tree.missing_go_to_left[term.nodes].tolist()
        nesting = _compute_nesting(right)
        # A shallow tree may nest as deep as it is, which spares every test for NULL.
        is_shallow = term.tree.max_depth <= self._dialect.max_nesting // 2 + 1
        indent_step = "  " if self._is_readable else ""
        parts: list[str] = []

        def write_subtree(node: int, max_nesting: int, indent: str) -> None:
            if right[node] == LEAF:
                parts.append(write_leaf(values[node]))
                return
            parts.append("CASE")
            last = write_path(node, max_nesting, indent + indent_step, [])
            parts.append(f"{indent}{indent_step}ELSE {write_leaf(values[last])} END")

        def write_path(node: int, max_nesting: int, indent: str, outer: list[str]) -> int:
            while right[node] != LEAF:
                split = nodes[node]
                branch, node = (right[node], node + 1)[:: 1 if missing_left[node] else -1]
                if is_missing_side := nesting[branch] > nesting[node] and not is_shallow:
                    branch, node = node, branch
                tests = [*outer, self._write_test(term.tree, split, is_missing_side)]
                if nesting[branch] >= max_nesting:
                    branch = write_path(branch, max_nesting, indent, tests)
                parts.append(f"{indent}WHEN {' AND '.join(tests)} THEN ")
                write_subtree(branch, max_nesting - 1, indent)
            return node

        write_subtree(0, self._dialect.max_nesting, "\n")
        sql = "".join(parts)
        # The two functions form a reference cycle, which would keep these lists alive.
        for items in (parts, nodes, right, values, missing_left, nesting):
            items.clear()
        return sql


def _compute_nesting(right: list[int]) -> list[int]:
    """How many levels of CASE each node's subtree needs: its Strahler number."""
    nesting = [0] * len(right)
    for node in reversed(range(len(right))):
        if right[node] != LEAF:
            on_left, on_right = nesting[node + 1], nesting[right[node]]
            nesting[node] = max(on_left, on_right) + (on_left == on_right)
    return nesting
