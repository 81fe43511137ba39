"""Constraints on the values of parameters."""

import math
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class ParameterConstraint(NamedTuple):
    """The values that a parameter accepts; `description` completes "<name> must be ..."."""

    accepts: Callable[[Any], bool]
    description: str


INTEGER_TYPES = (int, np.integer)
FLOAT_TYPES = (float, np.floating)


def is_integer(value: Any) -> bool:
    return isinstance(value, INTEGER_TYPES) and not isinstance(value, bool)


def is_finite(value: Any) -> bool:
    if isinstance(value, FLOAT_TYPES):
        return math.isfinite(value)
    return is_integer(value) and abs(int(value)) <= sys.float_info.max


def create_integer_constraint(minimum: int) -> ParameterConstraint:
    return ParameterConstraint(
        lambda v: is_integer(v) and v >= minimum, f"an integer of at least {minimum}"
    )


def create_choice(*names: str) -> ParameterConstraint:
    return ParameterConstraint(
        lambda v: isinstance(v, str) and v in names, " or ".join(map(repr, names))
    )


def create_union(first: ParameterConstraint, *others: ParameterConstraint) -> ParameterConstraint:
    if not others:
        return first
    accepts_first, (accepts_other, description) = first.accepts, create_union(*others)
    return ParameterConstraint(
        lambda v: accepts_first(v) or accepts_other(v), f"{first.description}, or {description}"
    )


NONE = ParameterConstraint(lambda v: v is None, "None")
BOOLEAN = ParameterConstraint(lambda v: isinstance(v, bool | np.bool_), "True or False")
POSITIVE = ParameterConstraint(lambda v: is_finite(v) and v > 0, "a finite number above 0")
NON_NEGATIVE = ParameterConstraint(
    lambda v: is_finite(v) and v >= 0, "a finite number of at least 0"
)
FRACTION = ParameterConstraint(
    lambda v: isinstance(v, FLOAT_TYPES) and bool(0 < v <= 1), "a fraction in (0.0, 1.0]"
)
