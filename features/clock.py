"""What follows from the bars' times: the time of day, and longer bars. Times are microseconds since 1970."""

import re
from datetime import timedelta, tzinfo
from functools import lru_cache
from typing import NamedTuple, Protocol
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd

from features.arrays import Floats, Ints
from features.calendars import Calendar
from features.durations import duration_parts, format_duration, parse_duration, whole_months
from features.errors import InputError, near_matches
from features.panel import MarketBars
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


def _wall(times: Floats | Ints, zone: ZoneInfo) -> Ints:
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

    @classmethod
    def of(cls, members: Ints, keys: Floats | Ints, reached: Floats | Ints) -> "Groups":
        """Each bar has the rising key of its longer bar, and has `reached` the keys of those that have closed."""
        firsts = np.flatnonzero(np.diff(keys[members], prepend=-np.inf))
        return cls(members, firsts, np.searchsorted(keys[members[firsts]], reached, side="right"))


class Grouping(Protocol):
    """Its text names it, so equal texts must mean equal groups."""

    def groups(self, times: Floats) -> Groups: ...

    def on(self, market: MarketBars) -> "Grouping":
        """The same with that market's calendar."""

    def __hash__(self) -> int: ...


class Period(NamedTuple):
    """Numbers the readings of a clock by the longer bar that they fall in. Weeks start on Monday, years in January."""

    length: int
    months: int
    """If it is so many calendar months, and its length only their mean; otherwise 0."""
    offset: int = 0
    """From midnight to the start of a day."""

    @classmethod
    def of(cls, timeframe: str | timedelta, step: int | None, start: str | None = None) -> "Period":
        """It is checked that bars of `step` nanoseconds add up to it."""
        length, (months, rest) = parse_duration(timeframe), whole_months(timeframe)
        if rest and duration_parts(timeframe).months:
            raise InputError(f"Bars of months last a whole number of them, such as '1mo' or '1y', not {timeframe!r}.")
        if step is None or (DAY * 1000 if months else length) % step:
            found = f"Bars of {format_duration(step)}" if step else "A single bar"
            reason = "whose days must each be a multiple" if months else "which must be a multiple"
            raise InputError(f"{found} cannot be resampled to {format_duration(length)}, {reason}.")
        offset = 0 if start is None else time_of_day(start)
        # A day that starts at noon or later is the next date's, as Monday starts on Sunday evening.
        return cls(length // 1000, months, offset - DAY * (offset >= DAY // 2))

    @property
    def is_whole_days(self) -> bool:
        return bool(self.months) or self.length % DAY == 0

    def number(self, wall: Ints) -> Ints:
        if self.months:
            return (wall - self.offset).view("M8[us]").astype("M8[M]").view(np.int64) // self.months
        return (wall - self._origin) // self.length

    def start(self, numbers: Ints) -> Ints:
        if self.months:
            return (numbers * self.months).view("M8[M]").astype("M8[us]").view(np.int64) + self.offset
        return numbers * self.length + self._origin

    @property
    def _origin(self) -> int:
        return self.offset + (_MONDAY if self.length % (7 * DAY) == 0 else 0)


class Periods(NamedTuple):
    """Longer bars by the clock in `tz`, made of bars of `step`. With a calendar, only of those in which it trades."""

    period: Period
    step: int
    tz: str
    calendar: Calendar | None

    def on(self, market: MarketBars) -> "Periods":
        return self._replace(calendar=market.calendar)

    def groups(self, times: Floats) -> Groups:
        starts, members = times.astype(np.int64), np.arange(len(times))
        closes = starts + self.step
        if self.calendar:
            members, closes = members[self.calendar.trades_in(starts, self.step)], self.calendar.resumes(closes)
        opens_in, closes_in = (
            np.maximum.accumulate(self.period.number(_wall(each, zone_of(self.tz)))) for each in (starts, closes)
        )
        # A period that has been shown takes no further bar, even where bars overlap or a clock goes back.
        opens_in[1:] = np.maximum(opens_in[1:], closes_in[:-1])
        return Groups.of(members, opens_in, closes_in - 1)


@lru_cache(maxsize=256)
def period_dates_op(period: Period, tz: str) -> PythonOp:
    """The trading date at each time, where days start at another hour than midnight."""
    zone = zone_of(tz)

    def dates(times: Floats) -> Floats:
        return ((_wall(times, zone) - period.offset) // DAY * DAY).astype(np.float64)

    return PythonOp(f"dates of {period} {tz}", dates)


@lru_cache(maxsize=256)
def latest_op(periods: Grouping) -> PythonOp:
    def latest(times: Floats) -> Floats:
        closed = periods.groups(times).closed
        return np.where(closed > 0, closed - 1.0, np.nan)

    return PythonOp(f"latest of {periods}", latest, on=lambda market: latest_op(periods.on(market)))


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

    return PythonOp(
        f"{how} of {periods}", join, scale=str(periods), on=lambda market: joining_op(periods.on(market), how)
    )
