"""How each database writes literals, sums and local variables, and what its limits are."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import batched
from typing import Any

from numpy.typing import NDArray

type Inputs = dict[str, str]  # the name of a variable, and the expression that it stands for
type Branch = tuple[str, str]  # a condition and its result

_EXACT_DECIMAL_LENGTH = 16  # 15 digits and a point


def write_case(branches: Iterable[Branch], default: str, operand: str = "") -> str:
    """Return a CASE expression, or `default` if there are no `branches`."""
    whens = " ".join([f"WHEN {condition} THEN {result}" for condition, result in branches])
    return (
        f"CASE {operand + ' ' if operand else ''}{whens} ELSE {default} END" if whens else default
    )


class Dialect:
    """The syntax common to most databases, and the methods that a dialect implements."""

    name: str
    max_bytes: int
    max_inputs: float = math.inf
    max_nesting = 32  # of CASE in CASE
    least, greatest = "least", "greatest"
    name_rule = "it ignores letter case in names"

    def quote_identifier(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def get_name_key(self, name: str) -> bytes:
        """Return the key by which the database compares column names."""
        return name.encode().lower()

    def write_text(self, text: str) -> str:
        return "'" + text.replace("'", "''") + "'"

    def write_bytes(self, value: bytes) -> str:
        return f"x'{value.hex()}'"

    def write_number(self, value: float) -> str:
        """An expression for exactly this finite float64."""
        digits = repr(value)
        return digits if "e" in digits else digits + "e0"  # without an exponent it is a DECIMAL

    def write_threshold(self, value: float) -> str:
        """Like `write_number`, beside a float64 that gives it its type."""
        digits = repr(value)  # a longer DECIMAL could be rounded twice
        return digits if len(digits) <= _EXACT_DECIMAL_LENGTH else self.write_number(value)

    def make_readable(self, literal: str, value: float) -> str:
        """Return the `literal` of `value` as it is written in a model small enough to be read."""
        return literal

    def write_total(self, terms: Sequence[str]) -> str:
        # Each + deepens the parse tree, so long sums are parenthesized in groups.
        group_size = 200
        while len(terms) > 1:
            terms = [
                _join_enclosed("(", "\n+ ", terms[i : i + group_size], ")")
                for i in range(0, len(terms), group_size)
            ]
            group_size = 32
        return terms[0]

    def write_best(self, scores: Sequence[str], labels: Sequence[str]) -> str:
        """The label of the first maximum score."""

        def select_label(names: list[str]) -> str:
            maximum = f"{self.greatest}({', '.join(names)})" if names[1:] else names[0]
            return write_case(zip(names[:-1], labels, strict=False), labels[-1], maximum)

        return self.bind_numbers("score", scores, select_label)

    def bind_numbers(
        self, prefix: str, values: Sequence[str], write_body: Callable[[list[str]], str]
    ) -> str:
        """Return the result of `write_body` for variables that hold the float64 `values`."""
        inputs = {f"{prefix}_{index}": value for index, value in enumerate(values)}
        if len(inputs) > self.max_inputs:
            raise ValueError(
                f"The model has {len(inputs):,} classes, but {self.name}'s limit on the columns "
                f"of a query is {self.max_inputs:,}."
            )
        scope = f"{prefix}_values"
        body = write_body([self.write_variable(name, scope) for name in inputs])
        return self.bind_inputs(body, inputs, scope)

    def bind_variable(self, body: str, name: str, value: str) -> str:
        """Return `body`, in which the bare `name` stands for `value`."""
        return self.bind_inputs(body, {name: value})

    def bind_inputs(
        self, body: str, inputs: Inputs, scope: str = "inputs", label_names: Collection[str] = ()
    ) -> str:
        """Return `body` with each of `inputs` evaluated once per row.

        `label_names` are the inputs that are text, for a database that must declare their types.
        """
        return f"(SELECT {body}\nFROM ({self._write_select(inputs)}) AS {scope})"

    def write_variable(self, name: str, scope: str = "inputs") -> str:
        """Refer to a variable of `bind_inputs`."""
        return name

    def _write_select(self, inputs: Inputs) -> str:
        return "SELECT " + ",\n".join(f"{sql} AS {alias}" for alias, sql in inputs.items())


class ArrayDialect(Dialect):
    """A database with lambda functions over arrays, whose indices start at 1."""

    max_case_leaves: int  # CASE expressions with more take several seconds to plan

    def write_array(self, values: NDArray[Any]) -> str:
        """A constant array, as one string literal, which costs the planner almost nothing."""
        raise NotImplementedError

    def write_list(self, items: Sequence[str]) -> str:
        raise NotImplementedError

    def write_element(self, array: str, index: str) -> str:
        raise NotImplementedError

    def write_slice(self, array: str, start: int, length: int) -> str:
        raise NotImplementedError

    def write_map(self, array: str, name: str, body: str) -> str:
        raise NotImplementedError

    def write_array_sum(self, array: str) -> str:
        raise NotImplementedError

    def write_iteration(self, name: str, step: str, is_done: str, count: int) -> str:
        """Apply `step` to the variable `name` `count` times, or until `is_done`."""
        raise NotImplementedError


class Postgres(Dialect):
    name = "PostgreSQL"
    max_bytes = 2**30 - 1
    max_inputs = 1664
    name_rule = "its limit on the length of a name is 63 bytes"

    def get_name_key(self, name: str) -> bytes:
        return name.encode()[:63].decode(errors="ignore").encode()

    def write_text(self, text: str) -> str:
        # Only in an E string does a backslash not depend on standard_conforming_strings.
        return "E" * ("\\" in text) + super().write_text(text.replace("\\", "\\\\"))

    def write_bytes(self, value: bytes) -> str:
        return f"decode('{value.hex()}', 'hex')"

    def write_number(self, value: float) -> str:
        return f"'{value!r}'::float8"

    def write_threshold(self, value: float) -> str:
        return repr(value)

    def write_best(self, scores: Sequence[str], labels: Sequence[str]) -> str:
        # Arrays compare element by element, so a decreasing rank breaks ties.
        pairs = ",\n".join(f"ARRAY[{score}, {len(scores) - k}]" for k, score in enumerate(scores))
        return f"(ARRAY[{', '.join(labels[::-1])}])[(greatest(\n{pairs}))[2]::int]"

    def _write_select(self, inputs: Inputs) -> str:
        # Without OFFSET the planner would copy each input into every test that uses it.
        return super()._write_select(inputs) + " OFFSET 0"


class DuckDB(ArrayDialect):
    name = "DuckDB"
    max_case_leaves = 40_000
    max_bytes = 2**32 - 1

    def write_bytes(self, value: bytes) -> str:
        return f"unhex('{value.hex()}')"

    def write_total(self, terms: Sequence[str]) -> str:
        # Planning a chain of + takes cubic time: 33 s for 900 terms.
        return terms[0] if len(terms) == 1 else _join_enclosed("list_sum([", ",\n", terms, "])")

    def bind_inputs(
        self, body: str, inputs: Inputs, scope: str = "inputs", label_names: Collection[str] = ()
    ) -> str:
        # A correlated subquery would become a join that reorders the rows.
        return _join_enclosed(
            f"invoke(lambda {', '.join(inputs)}: ", ",\n", [body, *inputs.values()], ")"
        )

    def write_array(self, values: NDArray[Any]) -> str:
        return (
            f"('[{_join_numbers(values)}]'::{'double' if values.dtype.kind == 'f' else 'bigint'}[])"
        )

    def write_list(self, items: Sequence[str]) -> str:
        return f"[{', '.join(items)}]"

    def write_element(self, array: str, index: str) -> str:
        return f"{array}[{index}]"

    def write_slice(self, array: str, start: int, length: int) -> str:
        return f"{array}[{start}:{start + length - 1}]"

    def write_map(self, array: str, name: str, body: str) -> str:
        return f"list_transform({array}, lambda {name}: {body})"

    def write_array_sum(self, array: str) -> str:
        return f"list_sum({array})"

    def write_iteration(self, name: str, step: str, is_done: str, count: int) -> str:
        # Unrolled, since a step of list_reduce takes 15 times as long. The blocks are chained
        # as arguments, because the time to plan nested lambdas is exponential in their depth.
        result = name
        for block in batched(range(count), 4, strict=False):
            steps = name
            for _ in block:
                steps = f"invoke(lambda {name}: {step}, {steps})"
            result = self.bind_variable(write_case([(is_done, name)], steps), name, result)
        return result


class SQLite(Dialect):
    name = "SQLite"
    max_bytes = 1_000_000_000
    max_inputs = 2000
    # Before version 3.46 the parser's stack is limited to 100 symbols, and a CASE takes 6.
    max_nesting = 7
    least, greatest = "min", "max"

    def quote_identifier(self, name: str) -> str:
        # In double quotes, the name of a nonexistent column would be parsed as a string.
        return _quote_with_backticks(name)

    def write_threshold(self, value: float) -> str:
        return self.write_number(value)

    def make_readable(self, literal: str, value: float) -> str:
        if abs(value) < 2**30 and (value * 256).is_integer() and len(repr(value)) < 16:
            return repr(value)  # no rounding is needed to parse it
        return f"/* {value!r} */ {literal}"

    def write_number(self, value: float) -> str:
        """SQLite may misround decimals, so write an integer scaled by powers of two."""
        if value.is_integer() and abs(value) < 1000:
            return repr(value)
        numerator, denominator = value.as_integer_ratio()
        shift = max(0, abs(numerator).bit_length() - 53)
        operator, bits = ("*", shift) if shift else ("/", denominator.bit_length() - 1)
        steps = [62] * (bits // 62) + [bits % 62] * (bits % 62 > 0)
        scaling = "".join([f"{operator}{1 << step}" for step in steps])
        # ifnull changes nothing, but keeps the constant out of a list that SQLite searches once
        # per constant: 20,000 splits take 0.2 s to prepare with it and 9 s without.
        return f"ifnull({numerator >> shift}.0{scaling},0)"

    def write_best(self, scores: Sequence[str], labels: Sequence[str]) -> str:
        rows = ",\n".join(f"({scores[k]}, {k}, {label})" for k, label in enumerate(labels))
        return f"(SELECT column3 FROM (VALUES\n{rows})\nORDER BY column1 DESC, column2 LIMIT 1)"


class MySQL(Dialect):
    """The syntax common to MySQL and MariaDB, in any ``sql_mode``."""

    name = "MySQL"
    max_bytes = 2**30
    max_inputs = 4096

    def quote_identifier(self, name: str) -> str:
        return _quote_with_backticks(name)

    def get_name_key(self, name: str) -> bytes:
        return name.lower().encode()

    def write_text(self, text: str) -> str:
        # A backslash depends on NO_BACKSLASH_ESCAPES, and other bytes on the connection's charset.
        literal = self.write_bytes(text.encode()) if "\\" in text else super().write_text(text)
        return (
            literal if text.isascii() and "\\" not in text else f"CONVERT({literal} USING utf8mb4)"
        )

    def bind_inputs(
        self, body: str, inputs: Inputs, scope: str = "inputs", label_names: Collection[str] = ()
    ) -> str:
        # In MariaDB, a derived table cannot refer to the outer row. A blob compares byte by byte.
        columns = ", ".join(
            f"{name} {'LONGBLOB' if name in label_names else 'DOUBLE'} PATH '$[{index}]'"
            for index, name in enumerate(inputs)
        )
        values = ",\n".join(inputs.values())
        table = f"JSON_TABLE(JSON_ARRAY({values}),\n'$' COLUMNS ({columns}))"
        # rand turns off MariaDB's cache of subqueries, which would give "A" the result of "a".
        return f"(SELECT {body}\nFROM {table} AS {scope} WHERE rand() >= 0)"


class Spark(ArrayDialect):
    name = "Spark"
    max_case_leaves = 2000
    max_bytes = 2**30

    def quote_identifier(self, name: str) -> str:
        if "${" in name:
            raise ValueError(
                f"Spark would substitute a variable in the column name {name!r}. "
                "Rename it and refit."
            )
        return _quote_with_backticks(name)

    def get_name_key(self, name: str) -> bytes:
        return name.lower().encode()

    def write_text(self, text: str) -> str:
        # Spark substitutes ${name} anywhere in a statement.
        escaped = text.replace("\\", "\\\\").replace("'", "\\'").replace("${", "\\u0024{")
        return f"'{escaped}'"

    def bind_variable(self, body: str, name: str, value: str) -> str:
        return self.write_map(self.write_list([value]), name, body) + "[0]"

    def bind_inputs(
        self, body: str, inputs: Inputs, scope: str = "inputs", label_names: Collection[str] = ()
    ) -> str:
        # The body of a lambda is also exempt from the JVM's limit on the size of a method.
        fields = ",\n".join(f"{value} AS {name}" for name, value in inputs.items())
        return self.bind_variable(body, scope, f"struct({fields})")

    def write_variable(self, name: str, scope: str = "inputs") -> str:
        return f"{scope}.{name}"

    def write_array(self, values: NDArray[Any]) -> str:
        element_type = "double" if values.dtype.kind == "f" else "int"
        return f"CAST(split('{_join_numbers(values)}', ',') AS array<{element_type}>)"

    def write_list(self, items: Sequence[str]) -> str:
        return f"array({', '.join(items)})"

    def write_element(self, array: str, index: str) -> str:
        return f"element_at({array}, {index})"

    def write_slice(self, array: str, start: int, length: int) -> str:
        return f"slice({array}, {start}, {length})"

    def write_map(self, array: str, name: str, body: str) -> str:
        return f"transform({array}, {name} -> {body})"

    def write_array_sum(self, array: str) -> str:
        return f"aggregate({array}, 0e0, (total, term) -> total + term)"

    def write_iteration(self, name: str, step: str, is_done: str, count: int) -> str:
        body = write_case([(is_done, name)], step)
        return f"aggregate(sequence(1, {count}), {name}, ({name}, iteration) -> {body})"


def _join_enclosed(prefix: str, separator: str, items: Sequence[str], suffix: str) -> str:
    """Join in one step, since each concatenation would copy what may be hundreds of megabytes."""
    parts = [part for item in items for part in (separator, item)]
    return "".join([prefix, *parts[1:], suffix])


def _quote_with_backticks(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def _join_numbers(values: NDArray[Any]) -> str:
    # In blocks, so that only one block at a time exists as Python objects.
    blocks = (values[start : start + 2**14].tolist() for start in range(0, len(values), 2**14))
    return ",".join([",".join(map(repr, block)) for block in blocks])


DIALECTS: dict[str, Dialect] = {
    "sqlite": SQLite(),
    "duckdb": DuckDB(),
    "postgres": Postgres(),
    "mysql": MySQL(),
    "spark": Spark(),
}
