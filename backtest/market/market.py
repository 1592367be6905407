"""One market: its bars, the span of them that is traded, and the terms of trading there."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from backtest.data import Moment, find_span
from backtest.data.quality import Flaw, find_flaws
from backtest.market.data_source import DataSource
from backtest.market.terms import Terms
from features.arrays import Floats
from features.clock import time_column
from features.durations import commonest_gap
from features.series import TIME
from features.trading_dates import trading_dates
from features.trading_time import closes, on_calendar

_YEAR = pd.Timedelta(days=365.25)


class Span(NamedTuple):
    """Positions of bars, both ends included."""

    first: int
    last: int


def years_of(times: pd.Index) -> float:
    return float((times[-1] - times[0]) / _YEAR)


@dataclass(frozen=True, eq=False, kw_only=True)
class Market:
    name: str
    source: DataSource
    bars: pd.DataFrame
    """They may go on after the span."""
    clock: pd.DatetimeIndex
    """Where each of the bars lies on the common clock: at its time, or else on its trading date."""
    columns: dict[str, Floats]
    """The bars up to the span's last, as the features take them."""
    first: int
    """The span's first bar. Earlier ones only warm up the features."""
    timeframe: int
    """With a calendar it is a `Timeframe`, which carries that."""
    terms: Terms
    goes_on: bool = False
    """Whether it was given with bars after the span's last."""

    @classmethod
    def of(
        cls,
        name: str,
        source: DataSource,
        bars: pd.DataFrame,
        terms: Terms,
        *,
        start: Moment,
        end: Moment,
        timeframe: int | None = None,
    ) -> Self:
        """The bars are taken exactly as they are, so they must have been checked."""
        clock = pd.DatetimeIndex(bars.index)
        first, last = find_span(clock, start, end)
        times = clock[: last + 1]
        nanoseconds = times.to_numpy("M8[ns]").view(np.int64)
        timeframe = timeframe or commonest_gap(nanoseconds)
        assert timeframe is not None  # a span has two bars
        columns = {str(label): values.to_numpy()[: last + 1].copy() for label, values in bars.items()}
        columns[TIME] = time_column(times)
        return cls(
            name=name,
            source=source,
            bars=bars,
            clock=clock,
            columns=columns,
            first=first,
            timeframe=on_calendar(terms.calendar, nanoseconds, int(timeframe)),
            terms=terms,
            goes_on=last + 1 < len(bars),
        )

    @cached_property
    def times(self) -> pd.DatetimeIndex:
        """Up to the span's last."""
        return pd.DatetimeIndex(self.bars.index)[: len(self.columns[TIME])]

    @cached_property
    def closes(self) -> bool:
        """At night, or for the weekend."""
        return closes(trading_dates(self.times.to_numpy("M8[ns]").view(np.int64), self.timeframe), self.timeframe)

    @cached_property
    def flaws(self) -> list[Flaw]:
        """What the data checks find in the bars up to the span's last."""
        return find_flaws(self.columns, self.timeframe)

    @property
    def span_times(self) -> pd.DatetimeIndex:
        return self.times[self.first :]

    @property
    def span_clock(self) -> pd.DatetimeIndex:
        return self.clock[self.first : len(self.times)]

    def find(self, start: pd.Timestamp, end: pd.Timestamp) -> Span:
        """The bars between two times of the common clock."""
        clock = self.clock.to_numpy("M8[ns]")[: len(self.columns[TIME])]  # pandas searches far more slowly
        return Span(int(clock.searchsorted(start.asm8)), int(clock.searchsorted(end.asm8, side="right")) - 1)

    def between(self, span: Span) -> Self:
        """The same market on another span. It holds no later bar."""
        columns = {name: values[: span.last + 1] for name, values in self.columns.items()}
        bars, clock = self.bars.iloc[: span.last + 1], self.clock[: span.last + 1]
        goes_on = self.goes_on or len(bars) < len(self.bars)
        return replace(self, bars=bars, clock=clock, columns=columns, first=span.first, goes_on=goes_on)

    def digest(self) -> str:
        """Of the bars up to the span's last."""
        digest = hashlib.sha256(self.times.to_numpy("M8[ns]").tobytes())
        for name, values in self.columns.items():
            digest.update(name.encode())
            digest.update(values.data)
        return digest.hexdigest()
