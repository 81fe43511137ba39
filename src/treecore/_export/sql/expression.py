"""A model as one SQL expression: the sums of its trees, then its link and its decision."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from treecore._common.arrays import Floats
from treecore._export.scalar_trees import build_scalar_tree, compute_samme_scale
from treecore._model.links import Link
from treecore._model.model import Model

from .cases import CaseWriter
from .columns import ColumnReader
from .dialects import DIALECTS, ArrayDialect, Dialect, write_case
from .lookup import LookupWriter, prefers_lookup

MAX_LOOKUP_DEPTH = 500  # DuckDB's unrolled loop must stay within its limit on nesting
MAX_EXPONENT = 500.0  # PostgreSQL fails where exp, or a product of its result, underflows


def to_sql(model: Model, dialect: str, output: str, index: int | None) -> str:
    """The expression for `output`. `index` selects a class's probability, or a quantile."""
    database = DIALECTS[dialect]
    sql = _ExpressionWriter(model, database).write_expression(output, index)
    if "\0" in sql:
        raise ValueError(
            "SQL cannot contain the NUL character in a column name, category or class. "
            "Remove it and refit."
        )
    if (size := len(sql if sql.isascii() else sql.encode())) > database.max_bytes:
        raise ValueError(
            f"The expression takes {size:,} bytes, but {database.name}'s limit on the length of a "
            f"statement is {database.max_bytes:,}. Fit fewer or smaller trees."
        )
    return sql


class _ExpressionWriter:
    def __init__(self, model: Model, dialect: Dialect) -> None:
        self.model, self.dialect = model, dialect
        self.reader = ColumnReader(model, dialect)
        self.cases = CaseWriter(model, dialect, self.reader)
        self.number = self.cases.write_number

    def write_expression(self, output: str, index: int | None) -> str:
        model = self.model
        if output == "leaf":
            body = self._write_single_tree(np.arange(model.trees[0].node_count), str)
        elif not model.is_classifier:
            body = self._write_outputs(partial(self._write_regression, index or 0))
        elif index is not None:
            body = self._write_outputs(partial(self._write_probability, index))
        else:
            body = self._write_class()
        return self.reader.bind_inputs(body)

    def _write_single_tree(self, values: Any, write_leaf: Callable[[Any], str]) -> str:
        return self.cases.write_tree(build_scalar_tree(self.model.trees[0], values), write_leaf)

    def _write_outputs(self, write_result: Callable[[list[str]], str]) -> str:
        """Return the result of `write_result` for the model's outputs before its link."""
        model, divisor = self.model, float(self.model.divisor)

        def complete_sums(sums: list[str]) -> str:
            if model.summation is not None:
                pairs = zip(model.summation.base_score.tolist(), sums, strict=True)
                return write_result([f"({self.number(base)} + {total})" for base, total in pairs])
            if divisor != 1:
                sums = [f"({total} / {self.number(divisor)})" for total in sums]
            return write_result(sums)

        return self._select_tree_writer().write_sums(complete_sums)

    def _select_tree_writer(self) -> CaseWriter | LookupWriter:
        if isinstance(self.dialect, ArrayDialect) and prefers_lookup(self.model, self.dialect):
            writer = LookupWriter(self.model, self.dialect, self.reader)
            if 0 < writer.depth <= MAX_LOOKUP_DEPTH:
                return writer
        return self.cases

    def _write_regression(self, rank: int, outputs: list[str]) -> str:
        if self.model.link is Link.SORT:
            return self.dialect.bind_numbers("raw", outputs, partial(_write_order_statistic, rank))
        return f"exp({outputs[0]})" if self.model.link is Link.LOG else outputs[0]

    def _write_class(self) -> str:
        model = self.model
        labels = list(map(self._write_label, (model.classes or ())[0]))
        if len(model.trees) == 1 and model.summation is None:
            return self._write_single_tree(model.node_class_codes[:, 0], labels.__getitem__)
        return self._write_outputs(partial(self._write_decision, labels))

    def _write_decision(self, labels: list[str], outputs: list[str]) -> str:
        if (costs := self.model.cost_matrix) is not None:
            write_cheapest = partial(self._write_cheapest, labels, costs)
            return self._bind_probabilities(
                outputs, lambda values: self.dialect.bind_numbers("p", values, write_cheapest)
            )
        if self.model.link is Link.LOGIT:
            return write_case([(f"{outputs[0]} > 0", labels[1])], labels[0])
        return self.dialect.write_best(outputs, labels)

    def _write_cheapest(self, labels: list[str], costs: Floats, probabilities: list[str]) -> str:
        gains = []
        for column in costs.T.tolist():
            pairs = zip(probabilities, column, strict=True)
            terms = [f"{name} * {self.number(-cost)}" for name, cost in pairs if cost]
            gains.append(self.dialect.write_total(terms or [self.number(0.0)]))
        return self.dialect.write_best(gains, labels)

    def _write_probability(self, index: int, outputs: list[str]) -> str:
        return self._bind_probabilities(outputs, lambda probabilities: probabilities[index])

    def _bind_probabilities(
        self, outputs: list[str], write_body: Callable[[list[str]], str]
    ) -> str:
        """Return the result of `write_body` for the expression of each class's probability."""
        if self.model.link is Link.IDENTITY:
            return write_body(outputs)
        if self.model.link is Link.LOGIT:
            outputs = [self.number(0.0), outputs[0]]
        return self.dialect.bind_numbers(
            "raw", outputs, lambda names: write_body(self._write_softmax(names))
        )

    def _write_softmax(self, names: list[str]) -> list[str]:
        dialect, number, scale = self.dialect, self.number, ""
        present = names
        if self.model.link is Link.SAMME:
            has_weight = self.model.class_has_weight
            present = [name for name, flag in zip(names, has_weight, strict=True) if flag]
            scale = f" * {number(compute_samme_scale(self.model))}"

        def write_probability(name: str) -> str:
            bounded = (
                f"{dialect.greatest}(({other} - {name}){scale}, {number(-MAX_EXPONENT)})"
                for other in present
                if other != name
            )
            odds = [f"exp({dialect.least}({x}, {number(MAX_EXPONENT)}))" for x in bounded]
            return f"({number(1.0)} / {dialect.write_total([number(1.0), *odds])})"

        return [write_probability(name) if name in present else number(0.0) for name in names]

    def _write_label(self, label: Any) -> str:
        if isinstance(label, bool | np.bool_):
            return str(label).upper()
        if isinstance(label, int | np.integer):
            return str(label)
        if isinstance(label, float | np.floating):
            return self.number(float(label))
        if isinstance(label, bytes):
            return self.dialect.write_bytes(label)
        return self.dialect.write_text(str(label))


def _write_order_statistic(rank: int, names: list[str]) -> str:
    """The value that has index `rank` once `names` are sorted."""

    def count_others(operator: str, name: str) -> str:
        tests = (f"{other} {operator} {name}" for other in names if other != name)
        return " + ".join(write_case([(test, "1")], "0") for test in tests)

    branches = (
        (f"{rank} BETWEEN {count_others('<', name)} AND {count_others('<=', name)}", name)
        for name in names[:-1]
    )
    return write_case(branches, names[-1])
