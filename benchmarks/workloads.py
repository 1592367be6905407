"""Three strategies' signals as one would write them with TA-Lib, for the baseline and the peers."""

import functools
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import talib
from numpy.typing import NDArray

from backtest import Backtest, load_strategy
from backtest.backtester import backtester_of
from backtest.diagnosis.benchmark import random_candidates
from backtest.strategy.base import Params
from features.arrays import Floats

COST = 0.0005  # the fee, and the slippage
CASH = 10_000.0
EXAMPLES = Path(__file__).parents[1] / "docs" / "examples"

Flags = NDArray[np.bool_]


class Bracket(NamedTuple):
    """Long, until the stop price, the target price or the time is reached."""

    entry: Flags
    stops: Floats
    targets: Floats
    max_hold: int


class Reversal(NamedTuple):
    """Long from each `up` and short from each `down`."""

    up: Flags
    down: Flags


class Reversion(NamedTuple):
    """Long, until `leave` or a fall by the fraction `stop`."""

    entry: Flags
    leave: Flags
    stop: float


Signals = Bracket | Reversal | Reversion


class Market:
    """What does not depend on the parameters, computed once and never timed."""

    def __init__(self, bars: pd.DataFrame) -> None:
        self.times = pd.DatetimeIndex(bars.index)
        self.prices: Floats = np.ascontiguousarray(bars[["open", "high", "low", "close"]].to_numpy().T).copy()
        self.open, self.high, self.low, self.close = self.prices
        self.volume = bars["volume"].to_numpy(copy=True)
        self.next_open = np.append(self.open[1:], np.nan)
        self.range = talib.TRANGE(self.high, self.low, self.close)
        with np.errstate(invalid="ignore"):
            self.location = (self.close - self.low) / (self.high - self.low)
        self.bars_a_year = (len(bars) - 1) / ((self.times[-1] - self.times[0]) / pd.Timedelta(days=365.25))

    def fillable(self, signals: Bracket) -> NDArray[np.intp]:
        """The signal bars whose next open lies between their levels, for a peer that would not refuse the others."""
        at = np.flatnonzero(signals.entry)
        return at[(signals.stops[at] < self.next_open[at]) & (self.next_open[at] < signals.targets[at])]

    def flags(self, positions: NDArray[np.intp]) -> Flags:
        flags = np.zeros(len(self.close), dtype=np.bool_)
        flags[positions[positions < len(flags)]] = True
        return flags


class Indicators:
    """Made anew for each batch. With `keep`, an indicator is computed once for each distinct window."""

    def __init__(self, market: Market, *, keep: bool) -> None:
        def by_window(function: Callable[[int], Floats]) -> Callable[[int], Floats]:
            return functools.cache(function) if keep else function

        def zscore(values: Floats) -> Callable[[int], Floats]:
            return by_window(lambda window: (values - talib.SMA(values, window)) / talib.STDDEV(values, window))

        self.market = market
        self.ema = by_window(lambda window: talib.EMA(market.close, window))
        self.sma = by_window(lambda window: talib.SMA(market.close, window))
        self.deviation = by_window(lambda window: talib.STDDEV(market.close, window))
        self.rsi = by_window(lambda window: talib.RSI(market.close, window))
        self.atr = by_window(lambda window: talib.ATR(market.high, market.low, market.close, window))
        self.highest = by_window(lambda window: talib.MAX(market.high, window))
        self.volume_z, self.range_z = zscore(market.volume), zscore(market.range)


def _seller_exhaustion(ta: Indicators, p: Mapping[str, Any]) -> Bracket:
    entry = (
        (ta.ema(p["ema_fast"]) < ta.ema(p["ema_slow"]))
        & (ta.volume_z(p["z_window"]) > p["vol_z"])
        & (ta.range_z(p["z_window"]) > p["tr_z"])
        & (ta.market.location > p["cloc_min"])
    )
    low = ta.market.low
    stops = low - p["stop_atr"] * ta.atr(p["atr_window"])
    return Bracket(entry, stops, low + p["fib"] * (ta.highest(p["swing_lookback"]) - low), p["max_hold"])


def _ema_cross(ta: Indicators, p: Mapping[str, Any]) -> Reversal:
    fast, slow = ta.ema(p["fast"]), ta.ema(p["slow"])
    up, down = fast > slow, fast < slow
    up[1:] &= fast[:-1] <= slow[:-1]
    down[1:] &= fast[:-1] >= slow[:-1]
    return Reversal(up, down)


def _bollinger_reversion(ta: Indicators, p: Mapping[str, Any]) -> Reversion:
    close, middle = ta.market.close, ta.sma(p["window"])
    entry = (close < middle - p["width"] * ta.deviation(p["window"])) & (ta.rsi(p["rsi_window"]) < p["oversold"])
    return Reversion(entry, close > middle, p["stop"])


class Workload(NamedTuple):
    strategy: str
    signals: Callable[[Indicators, Mapping[str, Any]], Signals]
    require: Callable[[Mapping[str, Any]], bool] = lambda _: True
    windows_repeat: bool = True
    """Often enough that keeping indicators pays. Where they do not, the memory costs more time than it saves."""

    def backtest(self, bars: pd.DataFrame) -> Backtest:
        return Backtest(load_strategy(self.strategy), bars)

    def draw(self, test: Backtest, count: int, seed: int) -> list[Params]:
        """Random candidates that meet `require`: the engine skips the others, which would flatter it."""
        allowed = list(filter(self.require, random_candidates(backtester_of(test).jobs[0], 2 * count + 16, seed)))
        if len(allowed) < count:
            sys.exit(f"On these bars too few candidates of {self.strategy} meet its `require`. Use shorter bars.")
        return allowed[:count]


WORKLOADS = {
    "seller_exhaustion": Workload(
        "seller_exhaustion", _seller_exhaustion, lambda p: p["ema_fast"] < p["ema_slow"], windows_repeat=False
    ),
    "ema_cross": Workload("ema_cross", _ema_cross, lambda p: p["fast"] < p["slow"]),
    "bollinger_reversion": Workload(str(EXAMPLES / "bollinger_reversion.py"), _bollinger_reversion),
}
