"""Windows given as bars or as durations. Times are whole nanoseconds."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from functools import lru_cache
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from features.calendars import Calendar
from features.errors import InputError

WindowLike = int | str | timedelta

MAX_WINDOW = 1_000_000_000
MAX_DAYS = 100_000  # in nanoseconds, that still fits 64 bits
SECOND = 10**9
HOUR = 3_600 * SECOND
DAY = 24 * HOUR
WEEK = 7 * DAY
YEAR = 36_525 * DAY // 100
MONTH = YEAR // 12
_UNITS = {"y": YEAR, "mo": MONTH, "w": WEEK, "d": DAY, "h": HOUR, "m": 60 * SECOND, "s": SECOND}
# Bars of calendar months differ in length, and their timeframe is the commonest.
_CALENDAR_BARS = {days * DAY: months * MONTH for days, months in ((31, 1), (61, 2), (92, 3), (184, 6), (365, 12))}
# A capital M is left out: it means months as often as minutes.
_PART = r"(\d+(?:\.\d+)?)\s*(years?|months?|mo|weeks?|days?|hours?|min(?:ute)?s?|sec(?:ond)?s?|[ywdhmsYWDHS])\s*"


class DurationParts(NamedTuple):
    """How much of its length was written in which units, since a calendar counts them differently."""

    months: int
    """Years too."""
    weeks: int
    rest: int


@lru_cache(maxsize=256)
def duration_parts(value: str | timedelta) -> DurationParts:
    lengths = dict.fromkeys(_UNITS, 0)
    if isinstance(value, timedelta):
        lengths["s"] = value // timedelta(microseconds=1) * 1000
    elif re.fullmatch(f"(?:{_PART})+", value.strip()):
        for count, word in re.findall(_PART, value):
            unit = "mo" if word.startswith("mo") else word[0].lower()
            lengths[unit] += round(float(count) * (_UNITS[unit] // SECOND) * SECOND)
    else:
        raise InputError(f"{value!r} is neither a number of bars nor a duration such as '15m', '2d', '1w' or '3mo'.")
    length, months = sum(lengths.values()), lengths["y"] + lengths["mo"]
    if length <= 0:
        raise InputError(f"A duration must be longer than zero, not {value!r}.")
    if length > MAX_DAYS * DAY:
        raise InputError(f"A duration may be at most {MAX_DAYS:,} days, not {value!r:.60}.")
    return DurationParts(months, lengths["w"], length - months - lengths["w"])


def parse_duration(value: str | timedelta) -> int:
    """The nanoseconds in a `timedelta`, or in text such as "90m", "2d" or "1h30m". A year has 365.25 days."""
    return sum(duration_parts(value))


def whole_months(value: str | timedelta) -> tuple[int, int]:
    """The calendar months in a duration, and the nanoseconds that are left."""
    months = duration_parts(value).months // MONTH
    return months, parse_duration(value) - months * MONTH


def format_duration(length: int) -> str:
    """A duration in the largest unit, up to days, that divides it; but months and years as such."""
    for unit in ("y", "mo") * bool(length % DAY) + ("d", "h", "m", "s"):
        count, rest = divmod(length, _UNITS[unit])
        if count and not rest:
            return f"{count}{unit}"
    return f"{length // SECOND}.{length % SECOND:09}".rstrip("0").rstrip(".") + "s"


class Timeframe(int):
    """That of bars on a calendar. It goes wherever a plain one does, so the calendar reaches all that reads times.

    `int(timeframe)` loses the calendar.
    """

    calendar: Calendar
    misfit: str | None
    """Why it cannot be said how many bars a trading day has."""

    @classmethod
    def of(cls, length: int, calendar: Calendar, misfit: str | None) -> "Timeframe":
        timeframe = cls(length)
        timeframe.calendar, timeframe.misfit = calendar, misfit
        return timeframe

    def trading_time(self, duration: str | timedelta) -> int:
        """How long the bars in a duration last, laid end to end. docs/sessions.md gives the rule."""
        months, weeks, rest = duration_parts(duration)
        days, hours = divmod(rest, DAY)
        day = sum(math.ceil(stretch * 1000 / self) for stretch in self.calendar.day) * self if self < DAY else DAY
        if self.misfit and (months + weeks + days or hours > day):
            raise InputError(f"It is not known how many bars {duration!r} is: {self.misfit}. Give a number of bars.")
        if self > DAY:
            return months + weeks + round(days * YEAR / self.calendar.days_a_year) + hours
        days += round((months + weeks) / YEAR * self.calendar.days_a_year)
        return days * day + min(hours, day)


class Counted(int):
    """A parameter that was declared as a duration, as a number of the data's bars. It is no window on longer ones."""

    name: str
    timeframe: int

    @classmethod
    def of(cls, bars: int, name: str, timeframe: int) -> "Counted":
        counted = cls(bars)
        counted.name, counted.timeframe = name, timeframe
        return counted


def refuse_miscounted(window: object, timeframe: int | None) -> None:
    if type(window) is Counted and timeframe not in (None, window.timeframe):
        ours, theirs = format_duration(window.timeframe), format_duration(timeframe or 0)
        raise InputError(
            f"The parameter {window.name!r} is declared as a duration, which became {int(window):,} bars of {ours}, "
            f"and here it would count bars of {theirs}. For longer bars, declare it in bars, as in Window(10, 50)."
        )


class Conversion(NamedTuple):
    duration: str | timedelta
    timeframe: int
    bars: int


_conversions: ContextVar[list[Conversion] | None] = ContextVar("conversions", default=None)


@contextmanager
def listing_conversions() -> Iterator[list[Conversion]]:
    """Every duration that `to_bars` meets meanwhile, wherever in a strategy it is written."""
    found: list[Conversion] = []
    token = _conversions.set(found)
    try:
        yield found
    finally:
        _conversions.reset(token)


def to_bars(window: object, timeframe: int | None) -> int:
    """A window as a number of bars. A duration becomes the nearest whole number, at least 1; a half rounds up."""
    if type(window) is int and 1 <= window <= MAX_WINDOW:
        return window
    refuse_miscounted(window, timeframe)
    if isinstance(window, str | timedelta):
        length = timeframe.trading_time(window) if isinstance(timeframe, Timeframe) else parse_duration(window)
        if timeframe is None:
            raise InputError(f"The window {window!r} is a duration, so the bars need two or more timestamps.")
        each = _CALENDAR_BARS.get(timeframe, timeframe) if duration_parts(window).months else timeframe
        bars = max(1, (2 * length + each) // (2 * each))
        if (found := _conversions.get()) is not None:
            found.append(Conversion(window, timeframe, bars))
        window = bars
    return whole_bars(window, "A window", least=1)


def whole_bars(count: object, what: str, *, least: int) -> int:
    """`count` as an int, if it is a whole number of bars in the supported range."""
    if isinstance(count, Real) and not isinstance(count, bool | np.timedelta64):
        number: Any = count
        if least <= number <= MAX_WINDOW and number % 1 == 0:
            return int(number)
    raise InputError(f"{what} must be a whole number of bars from {least} to {MAX_WINDOW:,}, not {count!r}.")


def commonest_gap(times: NDArray[np.int64]) -> int | None:
    """The timeframe of bars at these times. Of equally common gaps the shortest wins."""
    if len(times) < 2:
        return None
    gaps, counts = np.unique(np.diff(times), return_counts=True)
    return int(gaps[np.argmax(counts)])
