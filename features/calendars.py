"""When an exchange trades, from exchange-calendars. Times are microseconds since 1970."""

import hashlib
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd

from features.arrays import Ints
from features.errors import InputError, near_matches

# Durations are counted on fixed years, so that a window is as long on any span, and on tomorrow's bars.
_FIRST_YEAR, _LAST_YEAR, _YEAR_OF_HOURS = 2015, 2024, 2025
_DAY = 86_400 * 10**6
_NEVER = 2**62


@dataclass(frozen=True, eq=False, repr=False)
class Calendar:
    """Plain numbers, so that workers need not ask the library again. For daily bars it trades on whole dates."""

    name: str
    opens: Ints
    closes: Ints
    """With `opens`, the stretches of trading. The first is empty, and the last stands for all that is not known."""
    day: tuple[int, ...]
    """How long a usual day's stretches last: two, where there is a lunch break."""
    days_a_year: float

    def resumes(self, times: Ints) -> Ints:
        """The first moment of trading at each time or after it."""
        return np.maximum(times, self.opens[np.searchsorted(self.closes, times, side="right")])

    def stops(self, times: Ints) -> Ints:
        """The last moment of trading at each time or before it."""
        return np.minimum(times, self.closes[np.searchsorted(self.opens, times) - 1])

    def trades_in(self, times: Ints, step: int) -> np.ndarray:
        """Whether there is any trading during each bar."""
        return self.resumes(times) < times + step

    @cached_property
    def _identity(self) -> str:
        return f"{self.name} {hashlib.sha256(self.opens.tobytes() + self.closes.tobytes()).hexdigest()[:32]}"

    def __repr__(self) -> str:
        return self._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Calendar) and repr(self) == repr(other)


def calendar_name(name: object) -> str:
    """The library's own name for it, so that NYSE and XNYS are one calendar."""
    import exchange_calendars  # it is slow to import, and most runs name no calendar

    known = {each.upper(): each for each in exchange_calendars.get_calendar_names()}
    if not isinstance(name, str) or name.strip().upper() not in known:
        raise InputError(
            f"Unknown calendar {name!r:.60}.{near_matches(str(name).upper(), known)} "
            "Name an exchange as exchange-calendars does, such as XNYS, XLON, XETR, XTKS or CMES."
        )
    return str(exchange_calendars.resolve_alias(known[name.strip().upper()]))


def calendar_for(name: str, times: Ints, *, by_date: bool) -> Calendar:
    """It reaches over all these times."""
    first, last = (pd.Timestamp(int(times[at]), unit="us") for at in (0, -1))
    name = calendar_name(name)
    earliest, latest = _bounds(name)
    if first < earliest - pd.Timedelta(days=1) or last >= latest + pd.Timedelta(days=1):
        known = f"before {earliest:%Y-%m-%d}" if first < earliest else f"after {latest:%Y-%m-%d}"
        raise InputError(
            f"The calendar {name} knows no day {known}, and the bars run from {first:%Y-%m-%d} to {last:%Y-%m-%d}. "
            "Leave out the bars that it does not know, or the calendar."
        )
    start = max(earliest, pd.Timestamp(min(first.year - 1, _FIRST_YEAR), 1, 1))
    end = min(latest, pd.Timestamp(max(last.year + 1, _YEAR_OF_HOURS), 12, 31))
    return _calendar(name, start, end, by_date)


@lru_cache(maxsize=16)
def _bounds(name: str) -> tuple[pd.Timestamp, pd.Timestamp]:
    import exchange_calendars

    exchange = exchange_calendars.get_calendar(name, start=f"{_YEAR_OF_HOURS}-01-01", end=f"{_YEAR_OF_HOURS}-12-31")
    return exchange.bound_min() or pd.Timestamp("1700"), exchange.bound_max() or pd.Timestamp("2200")


@lru_cache(maxsize=16)
def _calendar(name: str, start: pd.Timestamp, end: pd.Timestamp, by_date: bool) -> Calendar:
    import exchange_calendars

    schedule = exchange_calendars.get_calendar(name, start=start, end=end).schedule
    dates = _microseconds(schedule.index)
    edges = np.column_stack([dates, dates + _DAY]) if by_date else _edges(schedule)
    counted_from = max(start, pd.Timestamp(_FIRST_YEAR, 1, 1))
    years = (pd.Timestamp(_LAST_YEAR + 1, 1, 1) - counted_from) / pd.Timedelta(days=365.25)
    recent = schedule.loc[str(_YEAR_OF_HOURS)]
    usual = recent.iloc[[np.argsort((recent["close"] - recent["open"]).to_numpy(), kind="stable")[len(recent) // 2]]]
    unknown_from = max(edges[-1, 1], end.value // 1000 + _DAY)
    opens, closes = np.vstack([(-_NEVER, -_NEVER), edges, (unknown_from, _NEVER)]).T.copy()
    day = tuple(np.diff(_edges(usual)).ravel().tolist())
    return Calendar(name, opens, closes, day, len(schedule.loc[counted_from : str(_LAST_YEAR)]) / years)


def _edges(schedule: pd.DataFrame) -> Ints:
    """[stretch, open or close]. A day without a break has no times for it, and an early close may come before it."""
    opens, pauses, resumes, closes = (schedule[name] for name in ("open", "break_start", "break_end", "close"))
    has_break = (opens < pauses) & (resumes < closes)
    edges = np.concatenate([_microseconds(each) for each in (opens, pauses[has_break], resumes[has_break], closes)])
    return np.sort(edges).reshape(-1, 2)


def _microseconds(times: Any) -> Ints:
    return pd.DatetimeIndex(times).to_numpy("M8[us]").view(np.int64)
