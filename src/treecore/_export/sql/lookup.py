"""A large ensemble as constant arrays and a short loop over them.

DuckDB and Spark take longer to plan a CASE with thousands of branches than to run it on most
tables. The time to plan this form is almost independent of the model's size.
"""

from collections.abc import Callable
from functools import partial
from itertools import accumulate, chain

import numpy as np

from treecore._common.arrays import Floats, Indices
from treecore._export.leaf_equations import LeafEquations, pack_leaf_equations
from treecore._export.scalar_trees import group_trees_by_output
from treecore._model.model import Model
from treecore._tree.tree import LEAF

from .columns import ColumnReader
from .dialects import ArrayDialect, Inputs
from .node_table import build_node_table

# What replaces a missing value: by `NodeTable.missing_left`, and then in an equation.
_FILL_VALUES = ("CAST('inf' AS double)", "CAST('-inf' AS double)", "NULL")
_EQUATION_INPUT = 2
_SCOPE = "lookup"
_EQUATION_SIZE = 20  # an equation takes as long to plan as this many constant leaves
_MIN_LEAVES = 2000
# With this many leaves for each test of the loop, it is the faster form up to about 10,000 rows.
_MIN_LEAVES_PER_TEST = 5


def prefers_lookup(model: Model, dialect: ArrayDialect) -> bool:
    """Whether planning CASE expressions would cost more than they save on each row."""
    trees = model.trees
    size = sum(tree.n_leaves * (1 if tree.linear is None else _EQUATION_SIZE) for tree in trees)
    test_count = sum(tree.max_depth for tree in trees)
    limit = min(dialect.max_case_leaves, max(_MIN_LEAVES, _MIN_LEAVES_PER_TEST * test_count))
    return len(trees) > 1 and size > limit


class LookupWriter:
    def __init__(self, model: Model, dialect: ArrayDialect, reader: ColumnReader) -> None:
        self._model, self._dialect, self._reader = model, dialect, reader
        self._groups = group_trees_by_output(model)
        self._trees = list(chain.from_iterable(self._groups))
        self._table = build_node_table(self._trees)
        # The index in the array ``x`` of each feature, by fill value.
        self._input_indices: dict[tuple[int, int], int] = {}
        self._arrays: Inputs = {}

    @property
    def depth(self) -> int:
        """The number of iterations of the loop."""
        return self._table.depth

    def write_sums(self, write_result: Callable[[list[str]], str]) -> str:
        """Return the result of `write_result` for the sum of the trees of each output."""
        dialect, table = self._dialect, self._table
        splits = slice(table.leaf_count, None)
        # A leaf tests the first input, which must not be NULL, so the splits' inputs come first.
        inputs = np.ones(len(table.features), np.intp)
        inputs[splits] = self._get_input_indices(table.features[splits], table.missing_left[splits])
        leaves = dialect.write_map(dialect.write_array(table.roots + 1), "n", self._write_descent())
        if self._model.summation is None:
            outputs, sums = self._write_vector_sums(leaves)
        else:
            outputs, sums = self._write_scalar_sums(leaves)
        values = [
            f"coalesce({self._reader.read_encoded(feature)}, {_FILL_VALUES[fill]})"
            for feature, fill in self._input_indices
        ]
        self._arrays |= {
            "x": dialect.write_list(values),
            "features": dialect.write_array(inputs),
            "thresholds": dialect.write_array(table.thresholds),
            "children": dialect.write_array(np.append(0, table.children + 1)),
        }
        body = dialect.bind_variable(write_result(sums), "outputs", outputs)
        return dialect.bind_inputs(body, self._arrays, _SCOPE)

    def _get_input_indices(self, features: Indices, fills: Indices | int) -> Indices:
        keys, inverse = np.unique(features * len(_FILL_VALUES) + fills, return_inverse=True)
        known = self._input_indices
        pairs = (divmod(key, len(_FILL_VALUES)) for key in keys.tolist())
        return np.array([known.setdefault(p, len(known) + 1) for p in pairs], np.intp)[inverse]

    def _read_array(self, name: str, index: str = "n") -> str:
        return self._dialect.write_element(self._dialect.write_variable(name, _SCOPE), index)

    def _look_up(self, values: Floats | Indices) -> str:
        """The element of a constant array for the index ``n``."""
        # Bound outside the loop, where Spark may parse a literal on every iteration.
        name = f"constants_{len(self._arrays)}"
        self._arrays[name] = self._dialect.write_array(values)
        return self._read_array(name)

    def _write_descent(self) -> str:
        """The leaf below the root ``n``."""
        read, table = self._read_array, self._table
        goes_right = f"CAST({read('x', read('features'))} > {read('thresholds')} AS int)"
        step = read("children", f"2 * n + {goes_right}")
        return self._dialect.write_iteration("n", step, f"n <= {table.leaf_count}", table.depth)

    def _write_vector_sums(self, leaves: str) -> tuple[str, list[str]]:
        """Return the array ``outputs``, and the sums over it, where each tree adds to every sum."""
        model, map_array = self._model, partial(self._dialect.write_map, name="n")
        values = np.concatenate(
            [
                model.get_node_outputs(index)[tree.children_left == LEAF, 0]
                for index, tree in enumerate(model.trees)
            ]
        )
        if model.is_classifier:  # most leaves are equal to others
            values, rows = np.unique(values, axis=0, return_inverse=True)
            leaves = map_array(leaves, body=self._look_up(rows + 1))
        terms = (map_array("outputs", body=self._look_up(column)) for column in values.T)
        return leaves, list(map(self._dialect.write_array_sum, terms))

    def _write_scalar_sums(self, leaves: str) -> tuple[str, list[str]]:
        """The same where each tree adds to one sum."""
        dialect, lengths = self._dialect, list(map(len, self._groups))
        output = self._write_equation(pack_leaf_equations(self._trees))
        sums = [
            dialect.write_array_sum(dialect.write_slice("outputs", start, length))
            for start, length in zip(accumulate(lengths, initial=1), lengths, strict=False)
        ]
        return dialect.write_map(leaves, "n", output), sums

    def _write_equation(self, equations: LeafEquations) -> str:
        """The output of the leaf ``n``."""
        look_up, is_term = self._look_up, equations.coef != 0
        inputs = np.ones(is_term.shape, np.intp)
        inputs[is_term] = self._get_input_indices(equations.features[is_term], _EQUATION_INPUT)
        arrays = inputs, equations.coef, equations.center, equations.low, equations.high
        terms = [look_up(equations.value)]
        for columns in zip(*(array.T for array in arrays), strict=True):
            index, coef, center, low, high = map(look_up, columns)
            x = f"coalesce({self._read_array('x', index)}, {center})"
            terms.append(f"{coef} * (least(greatest({x}, {low}), {high}) - {center})")
        total = self._dialect.write_total(terms)
        if np.isinf(equations.output_range).all():
            return total
        low, high = map(look_up, equations.output_range.T)
        return f"least(greatest({total}, {low}), {high})"
