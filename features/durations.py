"""Windows given as bars or as durations. Times are whole nanoseconds."""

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

from features.errors import InputError

WindowLike = int | str | timedelta

MAX_WINDOW = 1_000_000_000
MAX_DAYS = 100_000  # in nanoseconds, that still fits 64 bits
SECOND = 10**9
HOUR = 3_600 * SECOND
DAY = 24 * HOUR
WEEK = 7 * DAY
_SECONDS = {"w": 604_800, "d": 86_400, "h": 3_600, "m": 60, "s": 1}
# A capital M is left out: it means months as often as minutes.
_PART = r"(\d+(?:\.\d+)?)\s*(weeks?|days?|hours?|min(?:ute)?s?|sec(?:ond)?s?|[wdhmsWDHS])\s*"


@lru_cache(maxsize=256)
def parse_duration(value: str | timedelta) -> int:
    """The nanoseconds in a `timedelta`, or in text such as "90m", "2d" or "1h30m"."""
    if isinstance(value, timedelta):
        length = value // timedelta(microseconds=1) * 1000
    elif re.fullmatch(f"(?:{_PART})+", value.strip()):
        parts = re.findall(_PART, value)
        length = sum(round(float(count) * _SECONDS[unit[0].lower()] * SECOND) for count, unit in parts)
    else:
        raise InputError(f"{value!r} is neither a number of bars nor a duration such as '15m', '12h', '2d' or '1w'.")
    if length <= 0:
        raise InputError(f"A duration must be longer than zero, not {value!r}.")
    if length > MAX_DAYS * _SECONDS["d"] * SECOND:
        raise InputError(f"A duration may be at most {MAX_DAYS:,} days, not {value!r:.60}.")
    return length


def format_duration(length: int) -> str:
    """A duration in the largest unit, up to days, that divides it."""
    for unit in "dhms":
        count, rest = divmod(length, _SECONDS[unit] * SECOND)
        if count and not rest:
            return f"{count}{unit}"
    return f"{length // SECOND}.{length % SECOND:09}".rstrip("0").rstrip(".") + "s"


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
        length = parse_duration(window)
        if timeframe is None:
            raise InputError(f"The window {window!r} is a duration, so the bars need two or more timestamps.")
        bars = max(1, (2 * length + timeframe) // (2 * timeframe))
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
