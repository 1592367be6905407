"""vectorbt, with a column for each candidate in one call of `Portfolio.from_signals`, on either engine."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import vectorbt

from benchmarks.peers import Peer, Row
from benchmarks.workloads import CASH, COST, Bracket, Reversal, Signals

_LATE_STOP = "levels are live only from the bar after the entry"


class VectorNumba(Peer):
    packages: ClassVar[tuple[str, ...]] = ("vectorbt",)
    differences: ClassVar = {
        "seller_exhaustion": f"{_LATE_STOP}; it has no time limit, so an exit is signalled max_hold bars after every "
        "entry signal",
        "ema_cross": "a reversal is one order, and the last trade stays open",
        "bollinger_reversion": f"{_LATE_STOP}, and a stop goes before an exit that is due at the open",
    }
    share = 1 / 4
    chunk = 8
    engine = "numba"

    def simulate(self, chunk: Sequence[Signals]) -> Iterator[Row]:
        vectorbt.settings["engine"] = self.engine
        market, columns = self.market, [self._arguments(signals) for signals in chunk]
        arrays = {name: np.array([each[name] for each in columns]).T for name in columns[0]}
        if "sl_stop" in arrays:
            arrays |= {"open": market.open[:, None], "high": market.high[:, None], "low": market.low[:, None]}
        portfolio = vectorbt.Portfolio.from_signals(
            market.close[:, None],
            **arrays,
            price=market.open[:, None],
            direction="both" if isinstance(chunk[0], Reversal) else "longonly",
            stop_entry_price="price",
            stop_exit_price="stopmarket",
            fees=COST,
            slippage=COST,
            init_cash=CASH,
            max_orders=2 * int(np.count_nonzero(arrays["entries"])) + len(chunk),
        )
        # The portfolio's own `sharpe_ratio` would first compute a benchmark's returns too.
        returns = portfolio.returns().vbt.returns(freq="1s", year_freq=pd.Timedelta(seconds=market.bars_a_year))
        return zip(portfolio.trades.count(), returns.sharpe_ratio(), -returns.max_drawdown(), strict=True)

    def _arguments(self, signals: Signals) -> dict[str, Any]:
        """It acts on the bar of a signal, so signals come a bar late and are filled at that open."""
        market = self.market
        if not isinstance(signals, Bracket):
            entries, exits = np.zeros((2, len(market.close)), dtype=np.bool_)
            entries[1:], exits[1:] = signals[0][:-1], signals[1][:-1]
            stop = {} if isinstance(signals, Reversal) else {"sl_stop": [signals.stop]}
            return {"entries": entries, "exits": exits, **stop}
        at, (stops, targets) = market.fillable(signals), np.zeros((2, len(market.close)))
        stops[at + 1] = 1 - signals.stops[at] / market.next_open[at]
        targets[at + 1] = signals.targets[at] / market.next_open[at] - 1
        exits = market.flags(at + 1 + signals.max_hold)
        return {"entries": market.flags(at + 1), "exits": exits, "sl_stop": stops, "tp_stop": targets}


class VectorRust(VectorNumba):
    packages = ("vectorbt", "vectorbt-rust")
    engine = "rust"
