"""The equations of a model tree as text, in the columns' own units."""

import math
from typing import TYPE_CHECKING, NamedTuple

from treecore._data.schema import MICROSECONDS_PER_DAY

from .formatting import append_commas, escape_text, format_number

if TYPE_CHECKING:
    from treecore._data.schema import Column, Schema
    from treecore._tree.tree import Tree

BOUND_TOLERANCE = 1 / 2000  # as a fraction of the distance between two bounds


class Equation(NamedTuple):
    """Text in fragments, between which a line may be broken."""

    terms: list[str]  # the intercept and the signed terms
    clauses: list[list[str]]  # the clipping bounds, and the values that replace missing inputs


def format_equation(
    tree: Tree, node: int, schema: Schema, digits: int, tolerance: float
) -> Equation:
    """Format the equation of `node`, with an error of about `tolerance` for each number."""
    linear = tree.linear
    assert linear is not None
    intercept, total_offset = tree.value.item(node), 0.0
    terms, input_bounds, imputations = [], [], []
    arrays = linear.coef, linear.center, linear.low, linear.high, linear.has_missing_values
    for feature, slope, center, low, high, has_missing in zip(
        linear.features.tolist(), *(array[node].tolist() for array in arrays), strict=True
    ):
        if not slope:
            continue
        column = schema.columns[feature]
        name, origin, unit = _describe_input(column, center)
        intercept -= slope * (center - origin)
        total_offset += abs(slope * (center - origin))
        center, low, high = ((value - origin) / unit for value in (center, low, high))
        # Far from 0, the rounding error of a slope is magnified, so it needs more digits.
        slope_tolerance = tolerance / abs(center) if center else math.inf
        magnitude = format_number(abs(slope) * unit, digits, slope_tolerance)
        terms.append(f"{'-' if slope < 0 else '+'} {magnitude} * {name}")
        if column.kind != "boolean" and (interval := _format_interval(low, high, digits)):
            input_bounds.append(f"{name} to {interval}")
        if has_missing:
            mean = format_number(center, digits, tolerance / (abs(slope) * unit))
            imputations.append(f"{name} = {mean}")
    if abs(intercept) < min(1e-13 * total_offset, tolerance):  # only rounding error remains
        intercept = 0.0
    low, high = linear.output_range[node].tolist()
    output_interval = _format_interval(low, high, digits) if terms else ""
    clauses = [
        append_commas([f"{prefix} {items[0]}", *items[1:]])
        for prefix, items in (
            ("if missing,", imputations),
            ("clip", input_bounds),
            ("clip the result to", [output_interval] if output_interval else []),
        )
        if items
    ]
    return Equation([format_number(intercept, digits, tolerance), *terms], clauses)


def _format_interval(low: float, high: float, digits: int) -> str:
    """The empty string if neither bound is finite."""
    if math.isinf(low) and math.isinf(high):
        return ""
    tolerance = (high - low) * BOUND_TOLERANCE
    return f"[{format_number(low, digits, tolerance)}, {format_number(high, digits, tolerance)}]"


def _describe_input(column: Column, center: float) -> tuple[str, float, float]:
    """An input's printed name, and the encoded values of its origin and its unit."""
    name, day = escape_text(column.name), MICROSECONDS_PER_DAY
    if column.kind == "datetime":
        midnight = (column.origin + math.floor(center)) // day * day - column.origin
        return f"days({name} - {column.describe(midnight)})", midnight, day
    if column.kind == "duration":
        return f"days({name})", -column.origin, day
    return f"rank({name})" if column.kind == "ordered" else name, 0, 1
