"""Recognizes a market in stored closes, whatever its file, name or timeframe."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pandas as pd

from backtest.market.market import Market
from backtest.market.markets import Markets
from backtest.store.packets import Arrays
from features.arrays import Floats, Ints

_FEWEST_TO_CORRELATE, _SAME_CORRELATION = 20, 0.99
_CANDIDATES, _MOVES_COMPARED = 5, 200


def closes_of(times: pd.Index, closes: Floats, timeframe: int) -> Arrays:
    """A bar's end, unlike its start, has the same close in every timeframe."""
    return {"ends": times.to_numpy("M8[ns]").view(np.int64) + int(timeframe), "closes": closes}


def same_market(one: Arrays, other: Arrays) -> bool:
    """Whether most shared closes are equal, or they move as one, as they do after an adjustment for dividends."""
    _, here, there = np.intersect1d(one["ends"], other["ends"], assume_unique=True, return_indices=True)
    if not len(here):  # a day ends at midnight, and the last hour of its session earlier
        here, there = _latest_together(one["ends"], other["ends"])
    ours, theirs = one["closes"][here], other["closes"][there]
    if len(ours) and np.isclose(ours, theirs, rtol=1e-6, atol=0).mean() >= 0.5:
        return True
    moves = np.diff([ours, theirs])
    if len(ours) < _FEWEST_TO_CORRELATE or not moves.std(axis=1).all():
        return False
    return bool(np.corrcoef(moves)[0, 1] >= _SAME_CORRELATION)


class Matcher:
    """Finds stored closes among some markets, without comparing each of a large basket with each of another."""

    def __init__(self, markets: Markets) -> None:
        self.closes = {each: closes_of(each.times, each.columns["close"], each.timeframe) for each in markets.traded}
        self._ends = markets.span_times.to_numpy("M8[ns]").view(np.int64) + int(markets.timeframe)

    def matches(self, theirs: Arrays) -> Iterator[Market]:
        candidates = list(self.closes)
        if len(candidates) > _CANDIDATES:  # those that most often move the same way
            here, there = (each[-_MOVES_COMPARED:] for each in _latest_together(self._ends, theirs["ends"]))
            agreement = (np.sign(np.diff(self._table[:, here])) * np.sign(np.diff(theirs["closes"][there]))).sum(axis=1)
            candidates = [candidates[at] for at in np.argsort(-agreement, kind="stable")[:_CANDIDATES]]
        return (each for each in candidates if same_market(self.closes[each], theirs))

    @cached_property
    def _table(self) -> Floats:
        """[market, time of the span]: the latest close."""
        latest = ((own["closes"], own["ends"].searchsorted(self._ends, "right") - 1) for own in self.closes.values())
        return np.stack([closes[np.maximum(rows, 0)] for closes, rows in latest])


def _latest_together(one: Ints, other: Ints) -> tuple[Ints, Ints]:
    """The positions of each one's latest bar at the ends of the longer bars, as far as both reach."""
    start, end = max(one[0], other[0]), min(one[-1], other[-1])
    ends = min((each[(each >= start) & (each <= end)] for each in (one, other)), key=len)
    return one.searchsorted(ends, "right") - 1, other.searchsorted(ends, "right") - 1
