"""`seller_exhaustion` as a careful programmer would write it without evoback: TA-Lib, and a Numba trade loop."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import talib

from features.backend import Floats
from features.jit import kernel

COST = 0.0005  # the fee, and the slippage
CASH = 10_000.0


@kernel
def _simulate(prices: Floats, entry: Any, stops: Floats, targets: Floats, max_hold: int, trades: Floats) -> Any:
    """Writes (entry bar, exit bar, pnl) for each trade. Returns their number, the Sharpe a bar, and the drawdown."""
    open_, high, low, close = prices[0], prices[1], prices[2], prices[3]
    cash = previous = peak = CASH
    quantity = paid = stop = target = total = squares = drawdown = 0.0
    count = entered = 0
    for bar in range(1, len(close)):
        if quantity > 0.0 and bar == entered + max_hold:
            proceeds = quantity * open_[bar] * (1 - COST) * (1 - COST)
            trades[count, 0], trades[count, 1], trades[count, 2] = entered, bar, proceeds - paid
            cash, quantity, count = proceeds, 0.0, count + 1
        if quantity == 0.0 and entry[bar - 1] and stops[bar - 1] < open_[bar] < targets[bar - 1]:
            entered, stop, target, paid = bar, stops[bar - 1], targets[bar - 1], cash
            quantity = cash / (open_[bar] * (1 + COST) * (1 + COST))
        if quantity > 0.0 and (low[bar] <= stop or high[bar] >= target or bar == len(close) - 1):
            if open_[bar] <= stop or open_[bar] >= target:
                price = open_[bar]
            else:
                price = stop if low[bar] <= stop else target if high[bar] >= target else close[bar]
            proceeds = quantity * price * (1 - COST) * (1 - COST)
            trades[count, 0], trades[count, 1], trades[count, 2] = entered, bar, proceeds - paid
            cash, quantity, count = proceeds, 0.0, count + 1
        equity = quantity * close[bar] if quantity > 0.0 else cash
        if equity != previous:
            change = equity / previous - 1
            total, squares, previous, peak = total + change, squares + change * change, equity, max(peak, equity)
            drawdown = max(drawdown, 1 - equity / peak)
    bars = len(close) - 1
    return count, total / bars / math.sqrt((squares - total * total / bars) / (bars - 1)), drawdown


class Baseline:
    """What does not depend on the parameters is computed once."""

    def __init__(self, bars: pd.DataFrame) -> None:
        self._prices = np.ascontiguousarray(bars[["open", "high", "low", "close"]].to_numpy().T).copy()
        _, self._high, self._low, self._close = self._prices
        self._volume = bars["volume"].to_numpy(copy=True)
        self._range = talib.TRANGE(self._high, self._low, self._close)
        with np.errstate(invalid="ignore"):
            self._location = (self._close - self._low) / (self._high - self._low)
        self._trades = np.empty((len(bars), 3))

    def run(self, p: Mapping[str, Any]) -> tuple[Floats, float, float]:
        """The trades (valid until the next call), the Sharpe ratio a bar, and the largest drawdown."""
        window = p["z_window"]
        entry = (
            (talib.EMA(self._close, p["ema_fast"]) < talib.EMA(self._close, p["ema_slow"]))
            & ((self._volume - talib.SMA(self._volume, window)) / talib.STDDEV(self._volume, window) > p["vol_z"])
            & ((self._range - talib.SMA(self._range, window)) / talib.STDDEV(self._range, window) > p["tr_z"])
            & (self._location > p["cloc_min"])
        )
        stops = self._low - p["stop_atr"] * talib.ATR(self._high, self._low, self._close, p["atr_window"])
        targets = self._low + p["fib"] * (talib.MAX(self._high, p["swing_lookback"]) - self._low)
        count, sharpe, drawdown = _simulate(self._prices, entry, stops, targets, p["max_hold"], self._trades)
        return self._trades[:count], sharpe, drawdown
