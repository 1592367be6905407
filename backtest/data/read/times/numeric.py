"""Reads times that are written as numbers: since 1970, as 20240131, or as a spreadsheet's days."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from backtest.data.bars import DAY, EARLIEST, LATEST
from backtest.data.read.table import Column
from backtest.errors import InputError
from features.arrays import Floats, Ints

SERIAL = "spreadsheet days"
_UNITS = {10**9: "seconds", 10**6: "milliseconds", 10**3: "microseconds", 1: "nanoseconds"}
_SERIAL_DAYS, _SERIAL_1970 = (15_000, 80_000), 25_569  # 1941 to 2119
_COMPACT = {8: "YYYYMMDD", 10: "YYYYMMDDhh", 12: "YYYYMMDDhhmm", 14: "YYYYMMDDhhmmss"}


class RoundedTimesError(InputError):
    """A spreadsheet has cut the times down to a few digits."""


def looks_like_epoch(text: str) -> bool:
    try:
        return len(text) < 40 and 1e8 <= abs(float(text)) < 1e19
    except ValueError:
        return False


def parse_numeric_times(column: Column, fail: Callable[[int, str], InputError]) -> tuple[Ints, str, bool]:
    """Nanoseconds since 1970, how they were written, and whether that is in UTC rather than by some clock."""
    size = np.array(column.cast(pa.float64(), safe=False), dtype=np.float64)
    _require(np.abs(size) < 9e18, fail)
    whole = np.array(column, dtype=np.int64) if pa.types.is_integer(column.type) else np.floor(size).astype(np.int64)
    fraction = np.zeros(1) if pa.types.is_integer(column.type) else size - np.floor(size)
    typical = float(np.median(size))
    if _SERIAL_DAYS[0] < typical < _SERIAL_DAYS[1]:
        _require((size > 366) & (size < _SERIAL_DAYS[1]), fail)
        return np.round((size - _SERIAL_1970) * 86_400).astype(np.int64) * 10**9, SERIAL, False
    if 18e15 <= typical < 21e15 and pa.types.is_integer(column.type):  # no unit since 1970 gives such a number
        times, valid = _compact(whole // 1_000, 14)
        _require(valid, fail)
        return times + whole % 1_000 * 10**6, f"{_COMPACT[14]}fff", False
    for digits, layout in _COMPACT.items():
        if 18 * 10 ** (digits - 2) <= typical < 21 * 10 ** (digits - 2):
            times, valid = _compact(whole, digits)
            if digits == 8 or valid.mean() > 0.9:  # longer ones are also times since 1970, in 1976 or the 2030s
                _require(valid & (fraction == 0), fail)
                return times, layout, False
    units = _units(size, fail)
    if _is_rounded(seconds := whole * units // 10**9):
        row = int(np.argmax(seconds % 60 != 0))
        error = fail(row, ": it is rounded to a few digits, as a spreadsheet leaves it. Export the bars again")
        raise RoundedTimesError(str(error))
    parts = np.round(fraction * units, -3).astype(np.int64)  # a float holds no more than microseconds
    names = " and ".join(name for unit, name in _UNITS.items() if (units == unit).any())
    return whole * units + parts, f"{names} since 1970", True


def _is_rounded(seconds: Ints) -> bool:
    """Whether all end in 000, as only bars of five hours do, or else all of those that are not on a whole minute."""
    if len(seconds) > 3 and not (seconds % 1_000).any():
        return bool((seconds % 18_000).any())
    off_the_minute = seconds[seconds % 60 != 0]
    return len(off_the_minute) > 0 and not (off_the_minute % 1_000).any()


def _units(size: Floats, fail: Callable[[int, str], InputError]) -> Ints:
    """From 1973 on, each number's size gives its unit. Earlier ones take the unit of those that they run into."""
    units = np.zeros(len(size), np.int64)
    for unit in _UNITS:
        units[(size >= 1e17 / unit) & (size < LATEST / unit)] = unit
    if units.all():
        return units
    _require((units > 0) | units.any(), fail)
    unit = units[units > 0].min()
    times = size * unit
    ordered = np.sort(times)
    if ordered[0] < EARLIEST or ordered[-1] >= LATEST or np.diff(ordered).max() > 370 * DAY:
        _require(units > 0, fail)
    return np.full(len(size), unit)


def _compact(whole: Ints, digits: int) -> tuple[Ints, np.typing.NDArray[np.bool_]]:
    date, clock = np.divmod(whole, 10 ** (digits - 8))
    clock = clock * 10 ** (14 - digits)
    year, month, day = date // 10_000, date // 100 % 100, date % 100
    hour, minute, second = clock // 10_000, clock // 100 % 100, clock % 100
    months = ((np.clip(year, 1700, 2199) - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    valid = (year >= 1700) & (year < 2200) & (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months)
    valid &= (hour < 24) & (minute < 60) & (second < 60)
    return days.astype(np.int64) * DAY + (3600 * hour + 60 * minute + second) * 10**9, valid


def _require(good: np.typing.NDArray[np.bool_], fail: Callable[[int, str], InputError]) -> None:
    if not good.all():
        raise fail(int(np.argmin(good)), "")
