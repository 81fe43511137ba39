"""The table's columns as an SQL expression reads and tests them."""

from collections.abc import Iterable
from functools import cache

from treecore._data import Column
from treecore._export.scalar_trees import (
    find_float32_features,
    get_category_times,
    get_codes_by_number,
)
from treecore._model.model import Model

from .dialects import Dialect, DuckDB, Inputs, MySQL, Postgres, Spark, SQLite
from .labels import LabelReader, get_category_keys
from .values import ValueReader
from .values_mysql_spark import MySQLReader, SparkReader
from .values_sqlite import SQLiteReader
from .values_typed import DuckDBReader, PostgresReader

_VALUE_READERS: dict[type[Dialect], type[ValueReader]] = {
    SQLite: SQLiteReader,
    DuckDB: DuckDBReader,
    Postgres: PostgresReader,
    MySQL: MySQLReader,
    Spark: SparkReader,
}


class ColumnReader:
    """Writes reads of columns, and remembers which ones the expression uses."""

    def __init__(self, model: Model, dialect: Dialect) -> None:
        self._columns = model.schema.columns
        self._dialect = dialect
        self._values = _VALUE_READERS[type(dialect)](dialect)
        self._is_float32 = find_float32_features(model)
        self._inputs: Inputs = {}
        self._label_inputs: set[str] = set()
        self._names: dict[bytes, str] = {}
        self.read_value = cache(self._read_value)
        self.read_encoded = cache(self._read_encoded)
        self._literals = cache(self._write_category_literals)

    def write_categories(self, feature: int, codes: Iterable[int]) -> str:
        """The list of these categories, for the operator IN."""
        literals = self._literals(feature)
        return f"({', '.join([literals[code] for code in codes])})"

    def bind_inputs(self, body: str) -> str:
        """Complete an expression made of this reader's reads."""
        limit = self._dialect.max_inputs
        if not self._inputs:
            return body
        if len(self._inputs) > limit:
            raise ValueError(
                f"The model reads {len(self._inputs):,} columns, but {self._dialect.name}'s limit "
                f"on the columns of a query is {limit:,}. Fit on fewer columns."
            )
        return self._dialect.bind_inputs(body, self._inputs, label_names=self._label_inputs)

    def _read_value(self, feature: int) -> str:
        """The value as a float64, or as text that compares with `_write_category_literals`."""
        column = self._columns[feature]
        identifier = self._quote_column(column)
        if column.kind in ("datetime", "duration") or get_category_times(column):
            sql = self._values.read_time(identifier, column)
        elif column.categories and not get_codes_by_number(column):
            sql = LabelReader(self._values, identifier, column).read_key()
            self._label_inputs.add(identifier)
        else:
            sql = self._values.read_number(identifier, column, bool(self._is_float32[feature]))
        self._inputs[identifier] = self._values.keep_column_type(identifier, sql)
        return self._dialect.write_variable(identifier)

    def _read_encoded(self, feature: int) -> str:
        """The encoded value, for an equation."""
        n_categories = len(self._columns[feature].categories)
        if not n_categories:
            return self.read_value(feature)
        cases = (
            f"WHEN {self.read_value(feature)} IN {self.write_categories(feature, [code])} "
            f"THEN {self._dialect.write_number(float(code))}"
            for code in range(n_categories)
        )
        return f"CASE {' '.join(cases)} END"

    def _write_category_literals(self, feature: int) -> list[str]:
        column, dialect = self._columns[feature], self._dialect
        if codes := get_codes_by_number(column):
            literals: list[list[str]] = [[] for _ in column.categories]
            for number, code in codes.items():
                literals[code].append(dialect.write_threshold(number))
            return list(map(", ".join, literals))
        if times := get_category_times(column):
            return list(map(dialect.write_threshold, times))
        return list(map(dialect.write_text, get_category_keys(column)))

    def _quote_column(self, column: Column) -> str:
        name, dialect = column.name, self._dialect
        if not name:
            raise ValueError(
                "SQL cannot refer to a column with an empty name. Rename it and refit."
            )
        first_name = self._names.setdefault(dialect.get_name_key(name), name)
        if first_name != name:
            raise ValueError(
                f"{dialect.name} cannot distinguish the columns {first_name!r} and {name!r}: "
                f"{dialect.name_rule}. Rename one and refit."
            )
        return dialect.quote_identifier(name)
