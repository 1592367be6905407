"""What a strategy really held in each bar, and what it paid, as shares of its equity at the time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from backtest.backtester import Backtester
from backtest.market.market import Market
from backtest.simulation.records import ENTRY
from backtest.simulation.simulator import Simulator
from backtest.simulation.trades import Fills, exposure, exposure_before_opens
from backtest.strategy.base import Params
from features.arrays import Floats


class Traded(NamedTuple):
    """What was done on one market. Bars count from the first that it has in the span."""

    market: Market
    fills: Fills
    equity: Floats
    """That of its account, as it stood before each bar."""

    def held(self) -> Floats:
        """[gap or body, bar]: the share of that equity which a rise of 1 in the price would gain."""
        bars = len(self.equity)
        units = np.stack([exposure_before_opens(self.fills, bars), exposure(self.fills, bars)])
        return _share(units * self.market.terms.instrument.point_value, self.equity)

    def paid(self) -> tuple[float, float, float]:
        """The value that the fills opened, their fees and slippage, and the trades' funding, swaps and interest."""
        fills, point_value = self.fills, self.market.terms.instrument.point_value
        with np.errstate(invalid="ignore", over="ignore"):  # an equity past the largest float buys an infinite quantity
            units, equity = np.abs(fills["quantity"]), self.equity[fills["bar"]]
            opened = np.where(fills["position"] * fills["quantity"] > 0, units * np.abs(fills["unslipped"]), 0.0)
            costs = fills["fee"] + units * np.abs(fills["price"] - fills["unslipped"]) * point_value
            # A trade's last fill has all its carry.
            at_entry = equity[fills["reason"] == ENTRY][(fills["reason"] == ENTRY).cumsum() - 1]
            parts = (opened * point_value, equity), (costs, equity), (fills["carry"], at_entry)
        value, trading, holding = (float(_share(*each).sum()) for each in parts)
        return value, trading, holding


def trade(tester: Backtester, params: Params) -> Iterator[Traded]:
    """On each of the markets."""
    markets = tester.markets
    if tester.is_portfolio:
        record = Simulator(tester.jobs[0]).record(params)
        equity = np.append(tester.cash, record.equity[:-1])
        order = np.argsort(record.fills["market"], kind="stable")
        parts = np.split(
            record.fills[order], record.fills["market"][order].searchsorted(range(1, len(markets.members)))
        )
        for market, listed, fills in zip(markets, tester.jobs[0].markets, parts, strict=True):
            assert listed.places is not None
            yield _traded(market, fills, equity[listed.places[market.first :] - markets.first])
    else:
        for market, job in zip(markets, tester.jobs, strict=True):
            record = Simulator(job).record(params)
            yield _traded(market, record.fills, np.append(job.cash, record.equity[:-1]))


def _traded(market: Market, fills: Fills, equity: Floats) -> Traded:
    fills["bar"] -= market.first
    return Traded(market, fills, equity)


def _share(money: Floats, equity: Floats) -> Floats:
    """0 after ruin."""
    return np.divide(money, equity, out=np.zeros(money.shape), where=(equity > 0) & np.isfinite(money))
