"""raptorbt, through its batch call for sweeps."""

import os
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from benchmarks.peers import Peer, Row
from benchmarks.workloads import CASH, COST, Bracket, Market, Reversal, Signals, Workload

os.environ["RAPTORBT_NO_VERSION_CHECK"] = "1"  # or importing it would ask pypi.org for its latest version

import raptorbt

_WAITS = "after a stop or a target it takes no entry until an exit is signalled"


class Raptor(Peer):
    packages = ("raptorbt",)
    differences: ClassVar = {
        "seller_exhaustion": "its batch call takes no series of levels and no time limit, so the stop and the target "
        "are a candidate's median distances, and an exit is signalled max_hold bars after every entry signal; "
        f"{_WAITS}",
        "ema_cross": "a run has one direction, so a long and a short run are made, and it is spared joining them",
        "bollinger_reversion": f"the stop is measured from the fill, after slippage; {_WAITS}",
    }
    chunk = 4

    def __init__(self, market: Market, workload: Workload) -> None:
        super().__init__(market, workload)
        self._columns = (market.times.to_numpy("M8[ns]").view(np.int64), *market.prices, market.volume)

    def simulate(self, chunk: Sequence[Signals]) -> Iterator[Row]:
        items = [item for signals in chunk for item in self._items(signals)]
        results = [result for _, result in raptorbt.batch_single_backtest(*self._columns, items, self._config())]
        metrics = (result.metrics for result in results)
        rows = [(each.total_trades, each.sharpe_ratio, each.max_drawdown_pct / 100) for each in metrics]
        if isinstance(chunk[0], Reversal):
            return ((long[0] + short[0], *long[1:]) for long, short in zip(rows[::2], rows[1::2], strict=True))
        return iter(rows)

    def _config(self) -> Any:
        return raptorbt.BacktestConfig(
            initial_capital=CASH,
            fees=COST,
            slippage=COST,
            fill_timing="next_bar_open",
            periods_per_year=self.market.bars_a_year,
        )

    def _items(self, signals: Signals) -> list[Any]:
        item, market = raptorbt.BatchSingleItem, self.market
        if isinstance(signals, Reversal):
            return [item("long", signals.up, signals.down), item("short", signals.down, signals.up, direction=-1)]
        config = self._config()
        if not isinstance(signals, Bracket):
            config.set_fixed_stop(signals.stop)
            return [item("long", signals.entry, signals.leave, config=config)]
        if len(at := market.fillable(signals)):
            config.set_fixed_stop(1 - np.median(signals.stops[at] / market.next_open[at]))
            config.set_fixed_target(np.median(signals.targets[at] / market.next_open[at]) - 1)
        return [item("long", market.flags(at), market.flags(at + signals.max_hold), config=config)]
