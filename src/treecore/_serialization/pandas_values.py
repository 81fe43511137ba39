"""pandas scalars, such as the labels of ``qcut``, to their fields and back."""

import sys
from datetime import UTC, timedelta, timezone
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from treecore._common.optional import import_optional


def split_pandas_value(value: Any) -> list[Any] | None:
    """The type name and fields of `value`; None unless it is a supported pandas scalar."""
    if (pandas := sys.modules.get("pandas")) is None:
        return None
    match value:
        case pandas.Interval():
            return ["Interval", value.left, value.right, value.closed]
        case pandas.Period():
            return ["Period", value.ordinal, value.freqstr]
        case pandas.Timestamp():
            return ["Timestamp", value.asm8, getattr(value.tz, "key", None) or value.utcoffset()]
        case pandas.Timedelta():
            return ["Timedelta", value.asm8]
    return None


def build_pandas_value(fields: list[Any]) -> Any:
    """Invert `split_pandas_value`."""
    pandas = import_optional("pandas", "pandas")
    match fields:
        case ["Interval", left, right, str(closed)]:
            return pandas.Interval(left, right, closed)
        case ["Period", int(ordinal), str(frequency)]:
            return pandas.Period(ordinal=ordinal, freq=frequency)
        case ["Timestamp", np.datetime64() as instant, None]:
            return pandas.Timestamp(instant)
        case ["Timestamp", np.datetime64() as instant, str() | timedelta() as zone]:
            tzinfo = ZoneInfo(zone) if isinstance(zone, str) else timezone(zone)
            return pandas.Timestamp(instant).tz_localize(UTC).tz_convert(tzinfo)
        case ["Timedelta", np.timedelta64() as duration]:
            return pandas.Timedelta(duration)
    raise ValueError(f"the header contains the invalid pandas value {fields!r:.100}")
