"""The workloads as a careful programmer would write them without evoback: TA-Lib, and a Numba trade loop for each.

A loop writes (entry bar, exit bar, pnl) for each trade, and returns their number, the Sharpe a bar, and the drawdown.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from benchmarks.peers import Peer, Row
from benchmarks.workloads import CASH, COST, WORKLOADS, Bracket, Flags, Market, Reversal, Signals, Workload
from features.arrays import Floats
from features.jit import helper, kernel

_Curve = tuple[float, float, float, float, float]
_START = (CASH, CASH, 0.0, 0.0, 0.0)  # the last equity, its peak, the drawdown, the sum of returns and of their squares
_UP, _DOWN = 1 + 1e-12, 1 - 1e-12  # a level that is reached up to rounding is touched


@helper
def _mark(curve: _Curve, equity: float) -> _Curve:
    previous, peak, drawdown, total, squares = curve
    if equity == previous:
        return curve
    change, peak = equity / previous - 1, max(peak, equity)
    return equity, peak, max(drawdown, 1 - equity / peak), total + change, squares + change * change


@helper
def _summary(count: int, curve: _Curve, bars: int) -> tuple[int, float, float]:
    _, _, drawdown, total, squares = curve
    return count, total / bars / math.sqrt((squares - total * total / bars) / (bars - 1)), drawdown


@helper
def _sell(trades: Floats, row: int, entered: int, bar: int, value: float, paid: float) -> float:
    proceeds = value * (1 - COST) * (1 - COST)
    trades[row, 0], trades[row, 1], trades[row, 2] = entered, bar, proceeds - paid
    return proceeds


@kernel
def _bracket(prices: Floats, trades: Floats, entry: Flags, stops: Floats, targets: Floats, max_hold: int) -> Any:
    open_, high, low, close = prices[0], prices[1], prices[2], prices[3]
    cash, curve, last = CASH, _START, len(close) - 1
    quantity = stop = target = 0.0
    count = entered = 0
    for bar in range(1, len(close)):
        if quantity > 0.0 and bar == entered + max_hold:
            cash, quantity, count = _sell(trades, count, entered, bar, quantity * open_[bar], cash), 0.0, count + 1
        if quantity == 0.0 and entry[bar - 1] and stops[bar - 1] * _UP < open_[bar] < targets[bar - 1] * _DOWN:
            entered, stop, target = bar, stops[bar - 1] * _UP, targets[bar - 1] * _DOWN
            quantity = cash / (open_[bar] * (1 + COST) * (1 + COST))
        if quantity > 0.0 and (low[bar] <= stop or high[bar] >= target or bar == last):
            if open_[bar] <= stop or open_[bar] >= target:
                price = open_[bar]
            else:
                price = stop if low[bar] <= stop else target if high[bar] >= target else close[bar]
            cash, quantity, count = _sell(trades, count, entered, bar, quantity * price, cash), 0.0, count + 1
        curve = _mark(curve, quantity * close[bar] if quantity > 0.0 else cash)
    return _summary(count, curve, last)


@kernel
def _reversion(prices: Floats, trades: Floats, entry: Flags, leave: Flags, fraction: float) -> Any:
    open_, low, close = prices[0], prices[2], prices[3]
    cash, curve, last = CASH, _START, len(close) - 1
    quantity = stop = 0.0
    count = entered = 0
    for bar in range(1, len(close)):
        if quantity > 0.0 and leave[bar - 1]:
            cash, quantity, count = _sell(trades, count, entered, bar, quantity * open_[bar], cash), 0.0, count + 1
        elif quantity == 0.0 and entry[bar - 1] and not leave[bar - 1]:
            entered, stop = bar, open_[bar] * (1 - fraction) * _UP
            quantity = cash / (open_[bar] * (1 + COST) * (1 + COST))
        if quantity > 0.0 and (low[bar] <= stop or bar == last):
            price = min(open_[bar], stop) if low[bar] <= stop else close[bar]
            cash, quantity, count = _sell(trades, count, entered, bar, quantity * price, cash), 0.0, count + 1
        curve = _mark(curve, quantity * close[bar] if quantity > 0.0 else cash)
    return _summary(count, curve, last)


@helper
def _cash_after(cash: float, quantity: float, price: float) -> float:
    """Buys that quantity, or sells if it is negative."""
    cost = 1 + math.copysign(COST, quantity)
    return cash - quantity * price * cost * cost


@kernel
def _reversal(prices: Floats, trades: Floats, up: Flags, down: Flags) -> Any:
    open_, close = prices[0], prices[3]
    cash, before, curve, last = CASH, CASH, _START, len(close) - 1
    quantity = 0.0  # negative while short
    count = entered = 0
    for bar in range(1, len(close)):
        if (up[bar - 1] and quantity <= 0.0) or (down[bar - 1] and quantity >= 0.0):
            if quantity != 0.0:
                cash = _cash_after(cash, -quantity, open_[bar])
                trades[count, 0], trades[count, 1], trades[count, 2] = entered, bar, cash - before
                count += 1
            side = 1.0 if up[bar - 1] else -1.0
            entered, before, quantity = bar, cash, side * cash / (open_[bar] * (1 + side * COST) * (1 + COST))
            cash = _cash_after(cash, quantity, open_[bar])
        if bar == last and quantity != 0.0:
            cash = _cash_after(cash, -quantity, close[bar])
            trades[count, 0], trades[count, 1], trades[count, 2] = entered, bar, cash - before
            quantity, count = 0.0, count + 1
        curve = _mark(curve, cash + quantity * close[bar])
    return _summary(count, curve, last)


class Baseline(Peer):
    packages = ("TA-Lib", "numba")
    differences: ClassVar = dict.fromkeys(WORKLOADS, "three metrics, where we compute them all")

    def __init__(self, market: Market, workload: Workload) -> None:
        super().__init__(market, workload)
        self._trades = np.empty((len(market.close), 3))

    def trade(self, signals: Signals) -> tuple[Floats, Row]:
        """The trades are valid until the next call."""
        loop: Any = {Bracket: _bracket, Reversal: _reversal}.get(type(signals), _reversion)
        count, sharpe, drawdown = loop(self.market.prices, self._trades, *signals)
        return self._trades[:count], (count, sharpe * math.sqrt(self.market.bars_a_year), drawdown)

    def simulate(self, chunk: Sequence[Signals]) -> Iterator[Row]:
        return (self.trade(signals)[1] for signals in chunk)
