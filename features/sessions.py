"""Sessions: the same hours of every day. Times are microseconds since 1970."""

from __future__ import annotations

from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from features.arrays import Floats, Ints
from features.calendars import Calendar
from features.clock import DAY, MINUTE, Groups, instants, time_of_day, zone_of
from features.durations import format_duration
from features.errors import InputError
from features.panel import MarketBars
from features.python_ops import PythonOp

if TYPE_CHECKING:
    from features.series import Bars, Series, Timeline


_A_YEAR = [pd.Timestamp(date).value // 1000 for date in ("2024-01-01", "2024-12-31")]  # one that every calendar has


class Hours(NamedTuple):
    """From `start` to `end` after each midnight in `tz`, on bars of `step`. The end may lie in the next day."""

    start: int
    end: int
    tz: str
    step: int
    calendar: Calendar | None

    def on(self, market: MarketBars) -> Hours:
        return self._replace(calendar=market.calendar)

    def around(self, times: Floats) -> tuple[Floats, Floats]:
        """For each bar, when the session that it starts in starts and ends; NaN outside a session."""
        starts, ends = self.by_the_clock(int(times[0]), int(times[-1]))
        if self.calendar and _meets_trading(self):
            ends = self.calendar.stops(ends)  # on a holiday that lies before the start, and so no bar is active
        latest = np.searchsorted(starts, times, side="right") - 1
        is_active = times < ends[latest]
        return np.where(is_active, starts[latest], np.nan), np.where(is_active, ends[latest], np.nan)

    def by_the_clock(self, first: int, last: int) -> tuple[Ints, Ints]:
        """The start and the end on every day around those times."""
        midnights = np.arange(first // DAY - 2, last // DAY + 2) * DAY
        return instants(midnights + self.start, zone_of(self.tz)), instants(midnights + self.end, zone_of(self.tz))

    def groups(self, times: Floats) -> Groups:
        ends, closes = self.around(times)[1], times + self.step
        # A session that has been shown takes no further bar, even where bars overlap.
        members = np.flatnonzero(np.append(-np.inf, closes[:-1]) < ends)
        return Groups.of(members, ends, closes)

    def measure(self, what: str, times: Floats) -> Floats:
        starts, ends = self.around(times)
        match what:
            case "active":
                return np.where(times < ends, 1.0, 0.0)
            case "first":
                return np.where((times < ends) & (starts != np.append(np.nan, starts[:-1])), 1.0, 0.0)
            case "last":
                return np.where(times + self.step >= ends, 1.0, 0.0)
            case "minutes":
                return (times + self.step - starts) / MINUTE
        return ends

    def so_far(self, what: str, times: Floats, prices: Floats) -> Floats:
        by_session = pd.Series(prices).groupby(self.around(times)[0])
        if what == "open":
            return by_session.transform("first", skipna=False).to_numpy(np.float64)
        extremes = by_session.cummax(skipna=False) if what == "high" else by_session.cummin(skipna=False)
        return np.asarray(extremes, dtype=np.float64)


@lru_cache(maxsize=256)
def _meets_trading(hours: Hours) -> bool:
    """Hours in which the exchange never trades, such as those before its open, are not the calendar's to cut short."""
    assert hours.calendar is not None
    starts, ends = hours.by_the_clock(*_A_YEAR)
    return bool((hours.calendar.stops(ends) > starts).any())


@lru_cache(maxsize=256)
def _op(hours: Hours, what: str) -> PythonOp:
    method = hours.so_far if what in ("open", "high", "low") else hours.measure
    return PythonOp(
        f"{what} in {hours}", lambda *columns: method(what, *columns), on=lambda market: _op(hours.on(market), what)
    )


class Session:
    """What `bars.session` returns. A bar is in the session if it starts within it."""

    def __init__(self, timeline: Timeline, hours: Hours) -> None:
        self._timeline, self._hours = timeline, hours
        self._end = timeline.from_times(_op(hours, "end"))

    @cached_property
    def active(self) -> Series:
        """True on the session's bars."""
        return self._timeline.from_times(_op(self._hours, "active"), condition=True)

    @cached_property
    def first(self) -> Series:
        """True on the first bar that each session has."""
        return self._timeline.from_times(_op(self._hours, "first"), condition=True)

    @cached_property
    def last(self) -> Series:
        """True on the bar that reaches the session's end. If that bar is missing, the session has no last one."""
        return self._timeline.from_times(_op(self._hours, "last"), condition=True)

    @cached_property
    def minutes(self) -> Series:
        """From the session's start to this bar's close; missing outside it."""
        return self._timeline.from_times(_op(self._hours, "minutes"))

    @cached_property
    def open(self) -> Series:
        """The open of its first bar; missing outside it."""
        return self._timeline.from_times(_op(self._hours, "open"), self._timeline.bars.open)

    @cached_property
    def high(self) -> Series:
        """Its highest price so far; missing outside it."""
        return self._timeline.from_times(_op(self._hours, "high"), self._timeline.bars.high)

    @cached_property
    def low(self) -> Series:
        """Its lowest price so far; missing outside it."""
        return self._timeline.from_times(_op(self._hours, "low"), self._timeline.bars.low)

    @cached_property
    def bars(self) -> Bars:
        """One bar for each session, which appears once that has ended. Windows on them count sessions."""
        return self._timeline.joined(self._hours, DAY * 1000).bars

    @cached_property
    def _entry_bars(self) -> Series:
        return self.active & ~self.last


def entry_bars(session: Session) -> Series:
    """Those on which a side with this session can signal."""
    return session._entry_bars  # noqa: SLF001 - the one way in


def without_last_bar(session: Session) -> str | None:
    """What a missing last bar does to the parts that have been used, if anything."""
    effects = {
        "_entry_bars": "a position in it is closed only at the next open",
        "last": "its `last` is never true",
        "bars": "its `bars` show it a bar late",
    }
    return next((effect for part, effect in effects.items() if part in vars(session)), None)


def end_of(session: Session) -> Series:
    """For each of its bars, the time at which the session ends; missing on other bars."""
    return session._end  # noqa: SLF001 - the one way in


def as_session(value: object) -> Session:
    if not isinstance(value, Session):
        raise InputError(f'Expected a session such as bars.session("09:30-16:00", tz=...), not {value!r:.60}.')
    return value


def session_on(timeline: Timeline, text: str, tz: str) -> Session:
    timeline.times()
    if timeline is not timeline.base:
        raise InputError("A session is made of the data's own bars. Write bars.session(...), without resample().")
    step = timeline.timeframe
    if step is None or step // 1000 >= DAY:
        found = f"these last {format_duration(step)}" if step else "there is only one"
        raise InputError(f"A session needs bars shorter than a day, and {found}.")
    if not isinstance(text, str) or text.count("-") != 1:
        raise InputError(f"A session's hours are written like '09:30-16:00', not {text!r}.")
    start, end = (time_of_day(each) for each in text.split("-"))
    hours = Hours(start, end if end > start else end + DAY, zone_of(tz).key, step // 1000, timeline.calendar)
    if hours not in timeline.sessions:
        timeline.sessions[hours] = Session(timeline, hours)
    return timeline.sessions[hours]
