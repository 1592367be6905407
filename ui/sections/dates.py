"""People see a daily bar under its trading date. JSON and exported files keep its instant."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from typing import Any, Self

import pandas as pd

from backtest.runs import Backtester, PlottedResult, StoredRun
from features.durations import DAY
from features.trading_dates import date_index

_TIMES = ("from", "to", "time", "entry_time", "exit_time", "signal_time")  # as keys, and as columns


class Dates:
    """Puts the dates in the place of the times, in whatever is to be shown of some bars."""

    def __init__(self, indexes: Iterable[pd.Index]) -> None:
        self._dates: dict[pd.Timestamp, pd.Timestamp] = {}
        for index in indexes:
            dates = date_index(index)
            if not dates.equals(index) and dates.is_unique:
                self._dates.update(zip(index, dates, strict=True))

    @classmethod
    def of(cls, source: Backtester | StoredRun) -> Self:
        if source.timeframe < DAY:
            return cls([])
        if isinstance(source, Backtester):
            return cls(market.bars.index for market in source.markets)
        return cls(source.bars(name).index for name in source.markets)

    def __call__(self, shown: Any) -> Any:
        """A copy of a summary, a result, a table or a series."""
        if not self._dates:
            return shown
        match shown:
            case dict():
                return {key: self._text(each) if key in _TIMES else self(each) for key, each in shown.items()}
            case list():
                return list(map(self, shown))
            case datetime():
                return self._dates.get(pd.Timestamp(shown), shown)
            case PlottedResult():
                return replace(shown, trades=self(shown.trades), equity=self(shown.equity), plots=self(shown.plots))
            case pd.DataFrame() | pd.Series() if isinstance(shown.index, pd.DatetimeIndex):
                return shown.set_axis(shown.index.map(self))
            case pd.DataFrame():
                return shown.assign(**{name: shown[name].map(self) for name in _TIMES if name in shown})
        return shown

    def _text(self, value: Any) -> Any:
        """A strategy's parameter may go by such a name too."""
        is_time = isinstance(value, str) and value.endswith(("+00:00", "Z")) and value[:4].isdigit()
        return self(pd.Timestamp(value)).isoformat() if is_time else value
