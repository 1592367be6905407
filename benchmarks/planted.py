"""Hourly markets with a planted rule, for discovery to find. None of them rises or falls as a whole."""

import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks.markets import BARS_A_YEAR, without_edge

_ROUND_TRIP = 0.002  # at the default costs


class Planted(NamedTuple):
    entry: str
    """As a condition's text."""
    signal: Callable[[pd.DataFrame, pd.DataFrame], Any]
    """The same in pandas, from the market and from the reference."""
    side: str
    hold: int
    words: tuple[str, ...]
    """A reader recognizes it in an entry that matches all of these."""

    @property
    def params(self) -> dict[str, object]:
        """For the built-in template."""
        return {"entry": self.entry, "side": self.side, "hold": self.hold}

    def is_recognized_in(self, entry: str) -> bool:
        return all(re.search(each, entry) for each in self.words)


def _relative_volume(bars: pd.DataFrame) -> Any:
    return bars["volume"] / bars["volume"].rolling(50).mean()


def _place_of_close(bars: pd.DataFrame) -> Any:
    return (bars["close"] - bars["low"]) / (bars["high"] - bars["low"])


RULES = {
    "volume spike": Planted(
        "volume > 2.5 * sma(volume, 50)", lambda bars, _: _relative_volume(bars) > 2.5, "long", 12, (r"\bvolume >",)
    ),
    "two terms that each lose alone": Planted(
        "stochastic(1) < 20 and volume > 1.6 * sma(volume, 50)",
        lambda bars, _: (_place_of_close(bars) < 0.2) & (_relative_volume(bars) > 1.6),
        "long",
        8,
        (r"\bvolume >", r"stochastic\(1\) <"),
    ),
    "an hour of the day": Planted(
        "hour == 14", lambda bars, _: pd.DatetimeIndex(bars.index).hour == 14, "long", 8, (r"hour (==|>=) 1[34]",)
    ),
    "short after a jump": Planted(
        "roc(close, 3) > 1.6",
        lambda bars, _: bars["close"].pct_change(3) > 0.016,
        "short",
        8,
        (r"(roc|rsi|zscore)\(close, (\d|1\d)\) >",),
    ),
    "another market leads": Planted(
        'market("LEAD", roc(close, 1) > 0.9)',
        lambda _, lead: lead["close"].pct_change() > 0.009,
        "long",
        6,
        (r'market\("LEAD", (roc\(close, 1\)|rsi\(close, 2\)) >',),
    ),
}


def with_rule(rule: Planted, sharpe: float, count: int, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A market in which that rule has about this Sharpe ratio after costs, and a reference to go with it."""
    bars, lead = (without_edge("flat", count, 2 * seed + each) for each in range(2))
    held, free = np.zeros(count), 0
    for bar in np.flatnonzero(rule.signal(bars, lead)).tolist():
        if bar >= free:
            held[bar + 1 : (free := bar + rule.hold) + 1] = 1.0
    share, volatility = held.mean(), float(bars["close"].pct_change().std())
    drift = sharpe * volatility / math.sqrt(share * BARS_A_YEAR) + _ROUND_TRIP / rule.hold
    drifts = (1 if rule.side == "long" else -1) * drift * (held - share) / (1 - share)
    after = np.exp(drifts.cumsum())
    before = after * np.exp(-drifts)
    opens, closes, midway = bars["open"] * before, bars["close"] * after, np.sqrt(before * after)
    high = np.maximum(bars["high"] * midway, np.maximum(opens, closes))
    low = np.minimum(bars["low"] * midway, np.minimum(opens, closes))
    return bars.assign(open=opens, high=high, low=low, close=closes), lead
