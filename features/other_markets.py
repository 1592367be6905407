"""Which of another market's bars have closed by the close of each of one's own.

Times are microseconds since 1970, and timeframes nanoseconds. Where a bar's close is in doubt, the earlier one is taken
for one's own bars and the later one for the other's. So a day from midnight UTC is seen by the intraday bar that
closes at the next midnight, and a week by the first bar that closes after Sunday. A daily bar sees the intraday bars
that close by the end of its date in UTC, or within a day of its start if that is earlier.
"""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import TypeVar

import numpy as np
import pandas as pd

from features.arrays import Floats, Ints
from features.clock import DAY, HOUR, Period
from features.durations import MONTH
from features.errors import InputError
from features.python_ops import PythonOp
from features.trading_dates import trading_dates

_T = TypeVar("_T")
_WEEKS = Period(7 * DAY, 0)
_MONTHS = Period(MONTH // 1000, 1)
_LATEST_FIRST_DAY = 4 * DAY  # a month's first trading day starts before this, even after a long weekend


def read_references(given: Mapping[str, pd.DataFrame] | None, read: Callable[[str, pd.DataFrame], _T]) -> list[_T]:
    """Checks the argument `references`, and reads each with its name."""
    wanted = 'references must be bars by name, as in {"SPY": spy}'
    if not (given is None or isinstance(given, Mapping)):
        raise InputError(f"{wanted}, not {type(given).__name__}.")
    references = []
    for name, bars in (given or {}).items():
        if not (isinstance(name, str) and name):
            raise InputError(f"{wanted}, but one is named {name!r:.60}.")
        try:
            references.append(read(name, bars))
        except InputError as error:
            raise InputError(f"The reference {name} cannot be used. {error}") from error
    return references


def closed_bars(times: Floats, timeframe: int, others: Floats, their_timeframe: int) -> Ints:
    """For each bar that starts at `times`, how many of the bars that start at `others` have closed with it."""
    ours, step = times.astype(np.int64), timeframe // 1000
    theirs, their_step = others.astype(np.int64), their_timeframe // 1000
    if min(step, their_step) >= DAY:  # they meet by their dates, whatever their zones
        ours, theirs = _dates(ours, step), _dates(theirs, their_step)
    if step != their_step:
        ours, theirs = _earliest_closes(ours, step), _latest_closes(theirs, their_step)
    return np.searchsorted(np.maximum.accumulate(theirs), ours, side="right")


def _dates(times: Ints, step: int) -> Ints:
    return trading_dates(times * 1000, step * 1000) // 1000


def _months_in(step: int) -> int:
    """How many calendar months such a bar lasts; 0 if it is none. Its timeframe is only the commonest length."""
    months = round(step / _MONTHS.length)
    return months if abs(step - months * _MONTHS.length) <= 2 * DAY else 0


def _earliest_closes(times: Ints, step: int) -> Ints:
    """A day ends with its date at the latest. A week or a month may bear the date of any of its days."""
    if step < DAY:
        return times + step
    dates = _dates(times, step)
    if months := _months_in(step):
        closes: Ints = _MONTHS.start(_MONTHS.number(dates) + months) + np.minimum(times - dates, 0)
        return closes
    if step % _WEEKS.length == 0:
        dates = np.minimum(dates, _WEEKS.start(_WEEKS.number(dates + DAY)))  # a Sunday belongs to the next week
    return np.minimum(times, dates) + step


def _latest_closes(times: Ints, step: int) -> Ints:
    if months := _months_in(step):
        dates = _dates(times, step)
        numbers = _MONTHS.number(dates)
        is_month = (dates - _MONTHS.start(numbers) < _LATEST_FIRST_DAY) & (step != months * 30 * DAY)
        return np.where(is_month, _MONTHS.start(numbers + months) + times - dates, times + months * 31 * DAY)
    closes = times + step
    if step >= DAY:  # the day on which clocks go back has 25 hours
        closes[:-1] += HOUR * (times[1:] == closes[:-1] + HOUR)
    return closes


@lru_cache(maxsize=256)
def latest_of_market_op(timeframe: int, their_timeframe: int) -> PythonOp:
    def latest(times: Floats, others: Floats) -> Floats:
        closed = closed_bars(times, timeframe, others, their_timeframe)
        return np.where(closed > 0, closed - 1.0, np.nan)

    return PythonOp(f"latest of {their_timeframe} on {timeframe}", latest)


_EVERYWHERE = PythonOp("everywhere", np.ones_like)
_NOWHERE = PythonOp("nowhere", np.zeros_like)


@lru_cache(maxsize=256)
def is_market_op(name: str) -> PythonOp:
    return PythonOp(f"is {name}", np.zeros_like, on=lambda market: _EVERYWHERE if market.name == name else _NOWHERE)
