"""People see a daily bar under its trading date, and a shorter one in their zone. JSON and exported files keep UTC."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from typing import Any, Self
from zoneinfo import ZoneInfo

import pandas as pd

from backtest.runs import Backtester, PlottedResult, StoredRun
from features.clock import zone_of
from features.durations import DAY
from features.trading_dates import dates_by_time

# As keys, and as columns.
_TIMES = (
    "from",
    "to",
    "time",
    "entry_time",
    "exit_time",
    "signal_time",
    "session_end",
    "trained_to",
    "refit_due",
    "due",
)


class Dates:
    """Puts the dates, or the times in `zone`, in the place of the times, in whatever is to be shown of some bars."""

    def __init__(self, indexes: Iterable[pd.Index], zone: ZoneInfo | None = None) -> None:
        self._zone, self._dates = zone, dates_by_time(indexes)

    @classmethod
    def of(cls, source: Backtester | StoredRun, tz: str | None = None) -> Self:
        zone = None if tz is None else zone_of(tz)
        if source.timeframe < DAY:
            return cls([], zone)
        if isinstance(source, Backtester):
            return cls(market.bars.index for market in source.markets)
        return cls(source.stamps)

    def __call__(self, shown: Any) -> Any:
        """A copy of a summary, a result, a table or a series."""
        if not (self._dates or self._zone):
            return shown
        match shown:
            case dict():
                return {key: self._field(key, each) for key, each in shown.items()}
            case list():
                return list(map(self, shown))
            case datetime():
                return self._times(pd.DatetimeIndex([shown]))[0]
            case PlottedResult():
                return replace(shown, **self(vars(shown)))
            case pd.DataFrame() | pd.Series() if isinstance(shown.index, pd.DatetimeIndex):
                return shown.set_axis(self._times(shown.index))
            case pd.DataFrame():
                columns = {name: self._times(pd.DatetimeIndex(shown[name])) for name in _TIMES if name in shown}
                return shown.assign(**columns)
        return shown

    def _field(self, key: str, value: Any) -> Any:
        if key == "params" or (key == "holdings" and isinstance(value, list)):
            return value  # a parameter may go by the name of a time, and the times of these holdings are not shown
        is_time = key in _TIMES and isinstance(value, str) and value.endswith(("+00:00", "Z")) and value[:4].isdigit()
        return self(pd.Timestamp(value) if is_time else value)

    def _times(self, times: pd.DatetimeIndex) -> pd.Index:
        return times.tz_convert(self._zone) if self._zone else times.map(lambda time: self._dates.get(time, time))
