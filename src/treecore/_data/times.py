"""Encode dates and durations as microseconds from a column's origin."""

import datetime as dt
import math
import re
from typing import TYPE_CHECKING, Any

import numpy as np

from .encoding import has_magnitude_at_least
from .numeric import describe_column
from .raw_columns import NumericColumn, get_missing_mask
from .scalars import format_label, to_python
from .schema import MICROSECONDS_PER_DAY, Column
from .text import SPACES, is_marker

if TYPE_CHECKING:
    from numpy.typing import NDArray

_EPOCH_DAY = dt.date(1970, 1, 1).toordinal()
# 146,000 years. Databases store an infinite date as the largest integer, which is beyond this.
_MAX_MICROSECONDS = 2.0**62
_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_TIME_LABEL = re.compile(
    r"(-?\d+-\d\d-\d\d)?(-)?(?:(\d+) days?)? ?(?:(\d\d):(\d\d):(\d\d)(?:\.(\d{1,9}))?)?"
)
_DESCRIPTIONS = {
    "date": "dates without a time zone",
    "naive": "dates without a time zone",
    "zoned": "dates with a time zone",
    "elapsed": "durations",
    "clock": "times of day",
}


def _get_ticks(array: NDArray[Any]) -> tuple[NDArray[np.int64], int]:
    """A NumPy time array as integers, and the nanoseconds in each."""
    unit, _ = np.datetime_data(array.dtype)
    if unit not in _NANOSECONDS:
        unit = "ns" if unit in ("ps", "fs", "as") else "s"
    array = array.astype(f"{array.dtype.kind}8[{unit}]", copy=False)
    return array.view(np.int64), _NANOSECONDS[unit]


def _to_microseconds(ticks: NDArray[np.int64], tick: int, origin: int) -> NDArray[np.float64]:
    """Rounds as `encode_time` does, so that a time has one encoding in every unit."""
    if tick == 1:
        whole = ticks // 1000
        return (whole - origin) + (ticks - whole * 1000) / 1000
    return (ticks - origin // (tick // 1000)) * float(tick // 1000)


def _get_source_type(raw: NumericColumn) -> str:
    return raw.source_type or ("elapsed" if raw.array.dtype.kind == "m" else "naive")


def _to_nanoseconds(days: int, seconds: int, microseconds: int) -> int:
    return ((days * 86_400 + seconds) * 10**6 + microseconds) * 1000


def read_time(value: Any) -> tuple[str, int] | None:
    """Return the `Column.source_type` and nanoseconds of `value`; None if it is not a time."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        raw = NumericColumn(np.array([value]))
        ticks, tick = _get_ticks(raw.array)
        return _get_source_type(raw), int(ticks[0]) * tick
    if isinstance(value, dt.timedelta):
        elapsed = _to_nanoseconds(value.days, value.seconds, value.microseconds)
        return "elapsed", elapsed + getattr(value, "nanoseconds", 0)
    days = value.toordinal() - _EPOCH_DAY if isinstance(value, dt.date) else 0
    if not isinstance(value, dt.datetime | dt.time):
        return ("naive", _to_nanoseconds(days, 0, 0)) if isinstance(value, dt.date) else None
    seconds = value.hour * 3600 + value.minute * 60 + value.second
    wall = _to_nanoseconds(days, seconds, value.microsecond) + getattr(value, "nanosecond", 0)
    if isinstance(value, dt.time):
        return "clock", wall
    if (offset := value.utcoffset()) is None:
        return "naive", wall
    return "zoned", wall - _to_nanoseconds(offset.days, offset.seconds, offset.microseconds)


def parse_iso(text: str, source_type: str = "naive") -> tuple[str, int] | None:
    """Parse an ISO 8601 date, or a time of day for "clock", to a result of `read_time`."""
    try:
        time = read_time((dt.time if source_type == "clock" else dt.datetime).fromisoformat(text))
    except ValueError:
        return None
    # Python drops the digits after the sixth.
    if time and len(text) > 12 and (nanosecond_digits := re.search(r"[.,]\d{6}(\d{1,3})", text)):
        return time[0], time[1] + int(nanosecond_digits[1].ljust(3, "0"))
    return time


def format_time_label(value: Any) -> str | None:
    """The label of a time used as a category, the same in every library; None for other values."""
    if (time := read_time(value)) is None:
        return None
    source_type, (whole, fraction) = time[0], divmod(time[1], 1000)
    column = Column(
        "", _get_kind(source_type), (), "naive" if source_type == "zoned" else source_type, whole
    )
    return column.describe(fraction / 1000)


def parse_category_times(column: Column) -> list[float] | None:
    """Parse the categories of `column` to microseconds; None if they are not times."""
    if column.source_type not in _DESCRIPTIONS or not column.categories:
        return None
    times = []
    for category in column.categories:
        if not (parts := _TIME_LABEL.fullmatch(category)):
            return None
        date, sign, days, hours, minutes, seconds, digits = parts.groups("")
        n_days = int(np.datetime64(date, "D").astype(int)) if date else int(days or 0)
        n_seconds = int(hours or 0) * 3600 + int(minutes or 0) * 60 + int(seconds or 0)
        nanoseconds = _to_nanoseconds(n_days, n_seconds, 0) + int(digits.ljust(9, "0"))
        whole, fraction = divmod(-nanoseconds if sign else nanoseconds, 1000)
        times.append(whole + fraction / 1000)
    return times


def _get_kind(source_type: str) -> str:
    return "duration" if source_type in ("elapsed", "clock") else "datetime"


def _check_source_type(column: Column, source_type: str | None, value: Any) -> None:
    if source_type is None or _DESCRIPTIONS[source_type] != _DESCRIPTIONS[column.source_type]:
        actual = (
            repr(to_python(value))
            if source_type is None
            else f"{_DESCRIPTIONS[source_type]}, such as {value}"
        )
        raise ValueError(
            f"{describe_column(column.name)} contained {_DESCRIPTIONS[column.source_type]} at fit, "
            f"but now contains {actual:.120}. Convert it as you did for fit."
        )


def _create_infinity_error(name: str) -> ValueError:
    return ValueError(
        f"{describe_column(name)} contains infinity, or a time beyond 146,000 years. Replace it "
        "with a finite time, or with null if it is missing."
    )


def encode_time(column: Column, value: Any) -> float | None:
    """Encode a time, a marker or ISO 8601 text. Other text gives None if `column.from_text`."""
    if isinstance(value, str | bytes):
        if is_marker(text := format_label(value)):
            return math.nan
        time = parse_iso(text.strip(SPACES), column.source_type)
        if time is None and column.from_text:
            return None
    else:
        time = read_time(value)
    source_type, nanoseconds = time or (None, 0)
    _check_source_type(column, source_type, value)
    whole, fraction = divmod(nanoseconds, 1000)
    if abs(whole - column.origin) >= _MAX_MICROSECONDS:
        raise _create_infinity_error(column.name)
    return float(whole - column.origin) + fraction / 1000


def write_times(column: Column, raw: NumericColumn, out: NDArray[np.float64]) -> None:
    missing = get_missing_mask(raw)
    if not missing.all():
        _check_source_type(column, _get_source_type(raw), raw.array[missing.argmin()])
    _write_microseconds(column.name, raw, missing, column.origin, out)


def _write_microseconds(
    name: str, raw: NumericColumn, missing: Any, origin: int, out: NDArray[np.float64]
) -> None:
    out[:] = _to_microseconds(*_get_ticks(raw.array), origin)
    np.putmask(out, missing, np.nan)
    if has_magnitude_at_least(out, _MAX_MICROSECONDS):
        raise _create_infinity_error(name)


def infer_time_column(name: str, raw: NumericColumn, out: NDArray[np.float64]) -> Column:
    """Describe and encode a column of NumPy times."""
    source_type = _get_source_type(raw)
    missing = get_missing_mask(raw)
    ticks, tick = _get_ticks(raw.array[~missing] if missing.any() else raw.array)
    day = MICROSECONDS_PER_DAY * 1000 // tick
    if (
        source_type == "naive"
        and not (ticks[:1] % day).any()
        and (ticks // day * day == ticks).all()
    ):
        source_type = "date"
    origin = _choose_origin(name, ticks, tick) if ticks.size else 0
    _write_microseconds(name, raw, missing, origin, out)
    return Column(name, _get_kind(source_type), (), source_type, origin)


def _choose_origin(name: str, ticks: NDArray[np.int64], tick: int) -> int:
    """Return 0 (1970) if that keeps the times distinct, and else midnight before the median."""
    whole = tick > 1 or (ticks // 1000 * 1000 == ticks).all()
    nanoseconds = max(-int(ticks.min()), int(ticks.max())) * tick
    if nanoseconds >= _MAX_MICROSECONDS * 1000:
        raise _create_infinity_error(name)
    if whole and nanoseconds <= 2**53 * 1000:
        return 0
    ticks = np.sort(ticks)
    median = int(ticks[len(ticks) // 2]) * tick // 1000
    for origin in (0, median - median % MICROSECONDS_PER_DAY):
        encoded = _to_microseconds(ticks, tick, origin)
        merged = np.flatnonzero((encoded[1:] == encoded[:-1]) & (ticks[1:] != ticks[:-1]))
        if not merged.size:
            return origin
    gap = int(ticks[merged[0] + 1] - ticks[merged[0]]) * tick
    raise _create_resolution_error(name, f"times that are only {gap} ns apart")


def _create_resolution_error(name: str, description: str) -> ValueError:
    return ValueError(
        f"{describe_column(name)} contains {description}, over a range too large for float64 to "
        "distinguish them. Round the column to a coarser unit."
    )


def infer_parsed_time_column(
    name: str, times: list[tuple[str, int]], codes: NDArray[np.int32], out: NDArray[np.float64]
) -> Column:
    """Describe and encode a column whose `codes` index `times`, the results of `read_time`."""
    source_types = sorted({source_type for source_type, _ in times})
    if len(source_types) > 1:
        raise ValueError(
            f"{describe_column(name)} mixes "
            f"{' with '.join(_DESCRIPTIONS[t] for t in source_types)}. Convert it to one of them."
        )
    unit = next(u for u, tick in _NANOSECONDS.items() if all(t % tick == 0 for _, t in times))
    ticks = [time // _NANOSECONDS[unit] for _, time in times]
    if max(map(abs, ticks)) >= 2**63:
        raise _create_resolution_error(name, f"times in {unit}")
    array = np.array([*ticks, "NaT"], dtype=f"m8[{unit}]")[codes]
    return infer_time_column(name, NumericColumn(array, source_type=source_types[0]), out)
