"""The markets that series are computed for, all at once, and the references that they may look at.

A row of a series holds every market's values, each on its own bars and `stride` after the one before. All are as long
as the longest, so that one call serves them all. What fills up a shorter one is harmless: no series sees the future.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from features.arrays import Floats, Ints
from features.calendars import Calendar
from features.durations import Timeframe

LINE = 16
"""The floats, or words of bits, in one of a card's cache lines."""

_OF_MARKET = "\0"  # no column's name has it


@dataclass(frozen=True, eq=False, kw_only=True)
class MarketBars:
    name: str = ""
    columns: Mapping[str, Floats]
    """They are empty if it lists only after the span."""
    timeframe: int = 0
    """With a calendar it is a `Timeframe`, which carries that. 0 if it is not known."""
    first: int = 0
    """The span's first bar. Earlier ones only warm up the features."""
    places: Ints | None = None
    """Each bar's position on the common clock. None stands for 0, 1, 2 and so on."""
    is_delisted: bool = False
    """Whether its last bar is its last for good, and not only the last in the span."""

    @property
    def bars(self) -> int:
        return len(next(iter(self.columns.values())))

    @property
    def calendar(self) -> Calendar | None:
        return self.timeframe.calendar if isinstance(self.timeframe, Timeframe) else None


def column_key(column: str, market: str | None) -> str:
    """Names a column of one market or reference; or with None, that of all the markets."""
    return column if market is None else column + _OF_MARKET + market


def market_of(key: str) -> str | None:
    _, is_of_one, market = key.partition(_OF_MARKET)
    return market if is_of_one else None


class Panel:
    """The markets are in order of name. `apart` names those that the strategy trades too, but never beside these."""

    def __init__(
        self, markets: Sequence[MarketBars], references: Sequence[MarketBars] = (), apart: Sequence[str] = ()
    ) -> None:
        self.markets, self._references, self.apart = markets, references, apart
        self.named = {each.name: each for each in (*markets, *references)}
        self.lengths = np.array([market.bars for market in markets])
        self.firsts = np.array([market.first for market in markets])
        self.bars = max(1, int(self.lengths.max()))
        # An odd number of cache lines, so that one bar of many markets does not crowd into a few of the cache's sets.
        self.stride = self.bars if len(markets) == 1 else LINE * (-(-self.bars // LINE) | 1)
        self.size = max([len(markets) * self.stride, *(each.bars for each in references)])
        """The floats in a row. A series of one named market fills only its start."""
        self.shared_columns = [name for name in markets[0].columns if all(name in each.columns for each in markets)]

    @cached_property
    def timeframe(self) -> int:
        return shared_timeframe([market.timeframe for market in self.markets])

    @cached_property
    def outline(self) -> "Panel":
        """The same without any bar. Expressions keep this, since they outlive a job until the garbage is collected."""
        empty = [
            MarketBars(name=each.name, columns=dict.fromkeys(each.columns, np.empty(0)), timeframe=each.timeframe)
            for each in (*self.markets, *self._references)
        ]
        return Panel(empty[: len(self.markets)], empty[len(self.markets) :], self.apart)

    def behind(self, market: str | None) -> Sequence[MarketBars]:
        """Those that a row has values for: the one that is named, or else all the markets."""
        return self.markets if market is None else [self.named[market]]

    def column(self, key: str) -> Floats:
        name = key.partition(_OF_MARKET)[0]
        return self.join([market.columns[name] for market in self.behind(market_of(key))])

    def join(self, parts: Sequence[Floats]) -> Floats:
        """A row from each market's values, or from those of one that is named."""
        if len(parts) == 1:
            return np.ascontiguousarray(parts[0], dtype=np.float64) if len(parts[0]) else np.full(1, np.nan)
        table = np.full((len(parts), self.stride), np.nan)
        for row, values in zip(table, parts, strict=True):
            row[: len(values)] = values
        return table.ravel()

    def split(self, row: Floats, lengths: Sequence[int]) -> list[Floats]:
        return [row[at * self.stride :][:length] for at, length in enumerate(lengths)]

    @cached_property
    def times(self) -> int:
        """How many the common clock has."""
        return 1 + max((int(_places(market)[-1]) for market in self.markets if market.bars), default=0)

    def times_of(self, is_picked: NDArray[np.bool_]) -> Ints:
        """Those of the bars that are picked in a row."""
        found = np.zeros(self.times, dtype=bool)
        for at, market in enumerate(self.markets):
            found[_places(market)[is_picked[at * self.stride :][: market.bars]]] = True
        return np.flatnonzero(found)

    @cached_property
    def latest(self) -> Ints:
        """[time, market]: its latest bar, or -1 while it is not listed."""
        latest = np.full((self.times, len(self.markets)), -1)
        for column, market in zip(latest.T, self.markets, strict=True):
            places = _places(market)
            stop = places[-1] + 1 if market.is_delisted and market.bars else self.times
            column[:stop] = np.bincount(places, minlength=stop).cumsum() - 1
        return latest


def as_panel(bars: Panel | Mapping[str, Floats]) -> Panel:
    return bars if isinstance(bars, Panel) else Panel([MarketBars(columns=bars)])


def shared_timeframe(timeframes: Sequence[int]) -> int:
    """One that counts a duration as each of these equal ones does, or else refuses to."""
    dated = [each for each in timeframes if isinstance(each, Timeframe)]
    if dated and (len(dated) < len(timeframes) or len({each.calendar.name for each in dated}) > 1):
        reason = "a window is the same number of bars on all markets, and their calendars differ"
        return Timeframe.of(dated[0], dated[0].calendar, reason)
    return next((each for each in dated if each.misfit), timeframes[0])


def _places(market: MarketBars) -> Ints:
    return np.arange(market.bars) if market.places is None else market.places
