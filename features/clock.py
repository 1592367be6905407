"""What follows from the bars' times: the time of day, and longer bars. Times are microseconds since 1970."""

import re
from datetime import tzinfo
from functools import lru_cache
from typing import NamedTuple, Protocol
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd

from features.arrays import Floats, Ints
from features.errors import InputError, near_matches
from features.python_ops import PythonOp
from features.trading_dates import trading_dates

MINUTE = 60 * 10**6
HOUR = 60 * MINUTE
DAY = 24 * HOUR
_MONDAY = 4 * DAY  # the first of 1970


@lru_cache(maxsize=64)
def zone_of(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError, TypeError):
        hint = near_matches(name, available_timezones())
        raise InputError(f"Unknown time zone {name!r}.{hint} Name one such as 'UTC' or 'America/New_York'.") from None


def time_of_day(text: str) -> int:
    """How long after midnight "09:30" is. "24:00" is midnight too."""
    found = isinstance(text, str) and re.fullmatch(r"([01]?\d|2[0-3]|24(?=:00)):([0-5]\d)", text.strip())
    if not found:
        raise InputError(f"A time of day is written like '09:30' or '17:00', not {text!r}.")
    return int(found[1]) % 24 * HOUR + int(found[2]) * MINUTE


def time_column(index: pd.DatetimeIndex) -> Floats:
    return index.to_numpy("M8[us]").view(np.int64).astype(np.float64)


def last_known(values: Floats, firsts: Ints) -> Floats:
    """The last value that is not NaN in each group, where the groups start at `firsts`. NaN if there is none."""
    known = np.maximum.reduceat(np.where(np.isnan(values), -1, np.arange(len(values))), firsts)
    return np.where(known < 0, np.nan, values[known])


def _wall(times: Floats, zone: ZoneInfo) -> Ints:
    """What a clock in that zone shows."""
    moments = pd.DatetimeIndex(times.astype(np.int64).view("M8[us]"), tz="UTC")
    return moments.tz_convert(zone).tz_localize(None).to_numpy("M8[us]").view(np.int64)


def instants(wall: Ints, zone: tzinfo) -> Ints:
    """The first time at which a clock in that zone shows each reading, or has passed it."""
    readings = pd.DatetimeIndex(wall.view("M8[us]"))
    both = (readings.tz_localize(zone, np.full(len(wall), summer), "shift_forward") for summer in (True, False))
    as_summer_time, as_winter_time = (each.to_numpy("M8[us]").view(np.int64) for each in both)
    return np.minimum(as_summer_time, as_winter_time)


@lru_cache(maxsize=256)
def dates_op(timeframe: int) -> PythonOp:
    """The trading dates of daily or longer bars. `timeframe` is in nanoseconds."""

    def dates(times: Floats) -> Floats:
        return (trading_dates(times.astype(np.int64) * 1000, timeframe) // 1000).astype(np.float64)

    return PythonOp(f"dates {timeframe}", dates)


@lru_cache(maxsize=256)
def clock_op(unit: int, offset: int, cycle: int | None, tz: str) -> PythonOp:
    """Counts whole units on the clock since 1970, plus `offset`, starting again after each `cycle` of them."""
    zone = zone_of(tz)

    def count(times: Floats) -> Floats:
        units = _wall(times, zone) // unit + offset
        return (units % cycle if cycle else units).astype(np.float64)

    return PythonOp(f"clock {unit} {offset} {cycle} {tz}", count)


@lru_cache(maxsize=256)
def date_op(part: str, tz: str) -> PythonOp:
    """`part` is "day" or "month"."""
    zone = zone_of(tz)

    def read(times: Floats) -> Floats:
        return np.asarray(getattr(pd.DatetimeIndex(_wall(times, zone).view("M8[us]")), part), dtype=np.float64)

    return PythonOp(f"{part} {tz}", read)


class Groups(NamedTuple):
    """How bars join into longer ones."""

    members: Ints
    """The bars that belong to one."""
    firsts: Ints
    """Where each longer bar starts among those."""
    closed: Ints
    """For every bar, how many longer ones have closed with it."""


class Grouping(Protocol):
    """Its text names it, so equal texts must mean equal groups."""

    def groups(self, times: Floats) -> Groups: ...

    def __hash__(self) -> int: ...


class Periods(NamedTuple):
    """Longer bars of `length`, made of bars of `step`. Days start at midnight in `tz`, and weeks on Monday."""

    length: int
    step: int
    tz: str

    def groups(self, times: Floats) -> Groups:
        origin, zone = _MONDAY if self.length % (7 * DAY) == 0 else 0, zone_of(self.tz)
        opens_in, closes_in = (
            np.maximum.accumulate((_wall(times + offset, zone) - origin) // self.length) for offset in (0, self.step)
        )
        # A period that has been shown takes no further bar, even where bars overlap or a clock goes back.
        opens_in[1:] = np.maximum(opens_in[1:], closes_in[:-1])
        firsts = np.flatnonzero(np.diff(opens_in, prepend=opens_in[0] - 1))
        return Groups(np.arange(len(times)), firsts, np.searchsorted(opens_in[firsts], closes_in))


@lru_cache(maxsize=256)
def latest_op(periods: Grouping) -> PythonOp:
    def latest(times: Floats) -> Floats:
        closed = periods.groups(times).closed
        return np.where(closed > 0, closed - 1.0, np.nan)

    return PythonOp(f"latest of {periods}", latest)


@lru_cache(maxsize=256)
def joining_op(periods: Grouping, how: str) -> PythonOp:
    """`how` is "first", "high", "low", "volume", or anything else for the last value that is known."""

    def join(times: Floats, values: Floats) -> Floats:
        members, firsts, _ = periods.groups(times)
        if not len(members):
            return np.full(1, np.nan)  # no bar shows it, but kernels need a row that is not empty
        values = values[members]
        if how == "first":
            return values[firsts]
        if fold := {"high": np.maximum, "low": np.minimum, "volume": np.add}.get(how):
            joined: Floats = fold.reduceat(values, firsts)
            return joined
        return last_known(values, firsts)

    return PythonOp(f"{how} of {periods}", join, scale=str(periods))
