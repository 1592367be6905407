"""Puts bars on an exchange's calendar, and finds what the lack of one costs. Times are nanoseconds since 1970."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np
import pandas as pd

from features.arrays import Ints
from features.calendars import Calendar, calendar_for
from features.clock import Periods
from features.durations import DAY, HOUR, WEEK, Conversion, Timeframe, duration_parts, format_duration
from features.errors import InputError
from features.series import Timeline
from features.sessions import without_last_bar
from features.trading_dates import trading_dates

_WORTH_A_WARNING = 1.1  # times the bars that were meant
_DURATIONS_NAMED = 3
_MANY = 0.1  # a share of the bars, or of a day's hours


def on_calendar(name: str | None, times: Ints, timeframe: int) -> int:
    """The timeframe, carrying that calendar if one is named. Bars that plainly are not that exchange's are refused."""
    if name is None:
        return timeframe
    dates, step = trading_dates(times, timeframe) // 1000, timeframe // 1000
    calendar = calendar_for(name, dates, by_date=timeframe >= DAY)
    inside = calendar.trades_in(dates, step)
    covered = 0.0 if timeframe >= DAY else _hours_covered(calendar, dates[inside], step)
    if 1 - inside.mean() > _MANY and covered < 1 - _MANY:
        days = " Each daily bar must be one of its trading dates, which --timeframe does not make of a future's nights."
        raise InputError(
            f"The bars do not fit the calendar {calendar.name}: {_outside(calendar, dates, inside)}. "
            f"Check --tz and --stamps, and that the calendar is their exchange's.{days * (timeframe >= DAY)}"
        )
    misfit = None
    if 1 - inside.mean() > _MANY:
        misfit = f"{1 - inside.mean():.0%} of the bars lie outside the hours of {calendar.name}"
    elif timeframe < DAY and covered < 1 - _MANY and dates[-1] - dates[0] > DAY // 1000:
        misfit = f"the bars cover only {covered:.0%} of the hours of {calendar.name}"
    return Timeframe.of(timeframe, calendar, misfit)


def on_calendar_if_inside(name: str | None, times: Ints, timeframe: int) -> int:
    """For a reference, which shares the markets' calendar only if all its bars lie in that exchange's hours."""
    with suppress(InputError):  # it is plainly another exchange's
        dated = on_calendar(name, times, timeframe)
        dates = trading_dates(times, timeframe) // 1000
        if isinstance(dated, Timeframe) and dated.calendar.trades_in(dates, timeframe // 1000).all():
            return dated
    return timeframe


def _hours_covered(calendar: Calendar, times: Ints, step: int) -> float:
    """The share of a stretch of trading that usually lies between its first bar and its last."""
    stretches = np.searchsorted(calendar.closes, times, side="right")
    bars = pd.Series(times).groupby(stretches).agg(["first", "last"])
    opens, ends = calendar.opens[bars.index], calendar.closes[bars.index]
    shares = (np.minimum(bars["last"] + step, ends) - np.maximum(bars["first"], opens)) / (ends - opens)
    return float(np.quantile(shares, 0.75)) if len(times) else 0.0  # the data may start and end within a day


def _outside(calendar: Calendar, times: Ints, inside: np.ndarray) -> str:
    first = pd.Timestamp(int(times[np.argmin(inside)]), unit="us")
    return (
        f"{calendar.name} is closed during {np.count_nonzero(~inside):,} of the {len(times):,} bars, "
        f"first at {first:%Y-%m-%d %H:%M} UTC"
    )


def closes(times: Ints, timeframe: int) -> bool:
    """Whether some part of the week never has a bar. Outages and quiet minutes leave no such part."""
    part = HOUR if timeframe <= HOUR else min(timeframe, DAY)
    is_open = np.bincount(times % WEEK // part, minlength=WEEK // part) > 0
    return timeframe < WEEK and times[-1] - times[0] >= WEEK and bool(is_open.mean() < 1 / _WORTH_A_WARNING)


def calendar_warning(timeline: Timeline, conversions: Iterable[Conversion], times: Ints) -> str | None:
    """One warning about all that was built on bars at these times, with the durations that were met meanwhile."""
    timeframe = timeline.timeframe
    assert timeframe is not None
    dates = trading_dates(times, timeframe)
    if timeline.calendar:
        inside = timeline.calendar.trades_in(dates // 1000, timeframe // 1000)
        strays = f"{_outside(timeline.calendar, dates // 1000, inside)}. Longer bars leave those out."
        return " ".join([strays] * (not inside.all()) + [*_unended_sessions(timeline, times)]) or None
    if not closes(dates, timeframe):
        return None
    found = [*_overlong(conversions, dates), *_late_bars(timeline, times, dates), *_unended_sessions(timeline, times)]
    return " ".join([*found, "Name its exchange with --calendar (calendar= in Python)."]) if found else None


def _unended_sessions(timeline: Timeline, times: Ints) -> Iterator[str]:
    starts = (times // 1000).astype(np.float64)
    for hours, session in timeline.sessions.items():
        ends = hours.around(starts)[1][:-1]
        cut = np.flatnonzero((starts[:-1] + hours.step < ends) & (starts[1:] > ends))
        if len(cut) and (effect := without_last_bar(session)):
            yield (
                f"On {len(cut):,} day{'s' * (len(cut) > 1)} the bars stop before a session ends, first after "
                f"{pd.Timestamp(int(times[cut[0]])):%Y-%m-%d %H:%M} UTC. Such a session has no last bar, so {effect}."
            )
            return


def _late_bars(timeline: Timeline, times: Ints, dates: Ints) -> Iterator[str]:
    for periods, longer in timeline.longer.items():
        if isinstance(periods, Periods) and longer.timeframe:
            _, firsts, closed = periods.groups(((dates if periods.tz == "UTC" else times) // 1000).astype(np.float64))
            is_late = closed[firsts[1:] - 1] < np.arange(1, len(firsts))
            if is_late.sum() > _MANY * len(is_late):
                weeks, rest = divmod(longer.timeframe, WEEK)
                name = format_duration(longer.timeframe) if rest else f"{weeks}w"
                yield (
                    f"The market is closed when {is_late.mean():.0%} of the {name} bars "
                    "end, so they appear only after the next bar, and their signals trade a bar late."
                )
                return


def _overlong(conversions: Iterable[Conversion], times: Ints) -> Iterator[str]:
    found = []
    for each in sorted(dict.fromkeys(conversions), key=lambda each: -each.bars):
        parts = duration_parts(each.duration)
        meant = _bars_meant(parts.weeks + parts.months, parts.rest, each.timeframe, times)
        if meant is not None and each.bars > _WORTH_A_WARNING * meant:
            name = each.duration if isinstance(each.duration, str) else format_duration(sum(parts))
            found.append(f"{name} is {each.bars:,} bars, where about {meant:,} were probably meant")
    if len(found) > _DURATIONS_NAMED:
        found[_DURATIONS_NAMED:] = [f"and {len(found) - _DURATIONS_NAMED:,} more"]
    if found:
        yield f"This market closes, but a duration counts bars as if it never did: {'; '.join(found)}."


def _bars_meant(long: int, rest: int, timeframe: int, times: Ints) -> int | None:
    """As a calendar would count: weeks, months and years as calendar time, and days as trading days."""
    starts = np.unique(times // timeframe) * timeframe  # the window may be on longer bars than the data's
    if long + rest < DAY or timeframe >= WEEK or len(starts) < 2:
        return None
    per_day = float(np.median(np.unique(starts // DAY, return_counts=True)[1]))
    gaps = np.minimum(np.diff(starts), WEEK)  # a longer one is a hole in the data
    return max(1, round(long / float(gaps.mean()) + rest / max(DAY, timeframe) * per_day))
