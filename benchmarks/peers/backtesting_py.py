"""backtesting.py, with every signal computed beforehand, so that its call for each bar only looks one up."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar

import backtesting
import pandas as pd

from benchmarks.peers import Peer, Row
from benchmarks.workloads import COST, Bracket, Market, Reversal, Reversion, Signals, Workload

_CASH = 1e13  # it trades whole units, which so much cash makes negligible
_ALWAYS = "slippage is charged as a fee; it always computes all its statistics, and Sharpe from daily returns"

_Act = Callable[[Any, int], None]


class _Driven(backtesting.Strategy):  # type: ignore[misc]
    act: Any = None

    def init(self) -> None:
        self._bar = 0  # without indicators it starts at the second bar, and counting is quicker than len(self.data)

    def next(self) -> None:
        self._bar += 1
        self.act(self, self._bar)


class BacktestingPy(Peer):
    packages = ("backtesting",)
    differences: ClassVar = {
        "seller_exhaustion": f"it refuses an entry whose signal closes beyond a level; {_ALWAYS}",
        "ema_cross": _ALWAYS,
        "bollinger_reversion": _ALWAYS,
    }
    share = 1 / 64

    def __init__(self, market: Market, workload: Workload) -> None:
        super().__init__(market, workload)
        frame = pd.DataFrame(market.prices.T, market.times.tz_localize(None), ["Open", "High", "Low", "Close"])
        self._test = backtesting.Backtest(frame, _Driven, cash=_CASH, commission=2 * COST, finalize_trades=True)

    def simulate(self, chunk: Sequence[Signals]) -> Iterator[Row]:
        for signals in chunk:
            if isinstance(signals, Bracket):
                act = _bracket(self.market, signals)
            else:
                act = _reversal(signals) if isinstance(signals, Reversal) else _reversion(self.market, signals)
            stats = self._test.run(act=act)
            yield stats["# Trades"], stats["Sharpe Ratio"], -stats["Max. Drawdown [%]"] / 100


def _bracket(market: Market, signals: Bracket) -> _Act:
    _, stops, targets, max_hold = signals
    entries = {int(bar) for bar in market.fillable(signals) if stops[bar] < market.close[bar] < targets[bar]}
    due = 0

    def act(strategy: Any, bar: int) -> None:
        nonlocal due
        if bar == due:
            strategy.position.close()
        if bar in entries and (bar == due or not strategy.position):
            strategy.buy(sl=stops[bar], tp=targets[bar])
            due = bar + max_hold

    return act


def _reversal(signals: Reversal) -> _Act:
    up, down = signals.up.tolist(), signals.down.tolist()

    def act(strategy: Any, bar: int) -> None:
        if up[bar] or down[bar]:
            strategy.position.close()
            (strategy.buy if up[bar] else strategy.sell)()

    return act


def _reversion(market: Market, signals: Reversion) -> _Act:
    entry, leave = signals.entry.tolist(), signals.leave.tolist()

    def act(strategy: Any, bar: int) -> None:
        if leave[bar]:
            if strategy.trades:
                strategy.position.close()
        elif entry[bar] and not strategy.trades:
            stop = market.next_open[bar] * (1 - signals.stop)
            if stop < market.close[bar]:  # or it would raise
                strategy.buy(sl=stop)

    return act
