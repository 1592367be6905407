"""Runs a trade loop over one more bar, which never moves, so that its log shows what stands at the next open."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from backtest.simulation.job import Job, JobMarket, market_data
from backtest.simulation.records import ENTRY, HELD, Fills, Log, MarketData, Position
from backtest.simulation.signals import find_signals
from backtest.simulation.simulator import Simulator, count_fills
from backtest.strategy.base import Params, rules_for
from features.compiler.evaluator import Evaluator
from features.cpu.backend import CpuBackend
from features.series import TIME, Operand, bars_of


class Trial(NamedTuple):
    """One market's part of a run."""

    market: MarketData
    fills: Fills
    """Those of the trades that were entered before the added bar."""
    at_open: Fills
    """Those at that bar's open."""
    last: list[Position]
    """As in the log. They are NumPy records, on which the steps run as plain Python."""
    equity: float
    """At the last real close."""


class Run(NamedTuple):
    job: Job
    log: Log

    def trial(self, at: int) -> Trial:
        fills, rows = self.log.fills[self.log.fills["market"] == at], HELD + 1
        is_added = fills["bar"] == self.job.markets[at].bars - 1
        count = min(np.flatnonzero(is_added & (fills["reason"] == ENTRY)), default=len(fills))
        last = list(self.log.last[rows * at : rows * (at + 1)].view(np.recarray))
        at_open, equity = fills[is_added & ~fills["is_inside"]], float(self.log.equity[-2])
        return Trial(market_data(self.job, at), fills[:count], at_open, last, equity)


class AddedBar:
    """One candidate's signals on a job. Every market that `goes_on` gets the bar."""

    def __init__(self, job: Job, params: Params) -> None:
        self.job, self.rules = job, rules_for(job.strategy, params, bars_of(job.panel), job.timeframe)
        self._evaluator = Evaluator(CpuBackend(job.panel))
        if not self.rules.require:
            Simulator(job).record(params)  # raises, with the parameters
        (signals,) = find_signals(job, self._evaluator, [params])
        bits = np.pad(signals.selection.bits, ((0, 0), (0, 0), (0, 1)))  # the added bar may begin a word
        self.signals = signals._replace(selection=signals.selection._replace(bits=bits))

    def run(self, opens: Mapping[int, float]) -> Run:
        """`opens` are the added bar's prices, by market. By default they are the last close."""
        markets = [self._longer(each, opens.get(at)) for at, each in enumerate(self.job.markets)]
        job = replace(self.job, markets=markets)
        tally, log = Simulator(job).trade_in_full(self.signals, shows_last=True)
        return Run(job, log._replace(fills=log.fills[: count_fills(tally)]))

    def value(self, series: Operand, at: int, bar: int) -> float:
        return float(self._evaluator.compute_each([series])[at][bar, 0])

    def _longer(self, market: JobMarket, price: float | None) -> JobMarket:
        if not goes_on(market):
            return market
        added = dict.fromkeys(("open", "high", "low", "close"), market.columns["close"][-1] if price is None else price)
        added[TIME] = market.columns[TIME][-1] + market.timeframe / 1000
        columns = {name: np.append(values, added.get(name, np.nan)) for name, values in market.columns.items()}
        return replace(market, columns=columns, places=np.append(market.times, self.job.span.last + 1))


def goes_on(market: JobMarket) -> bool:
    return market.first < market.bars and not market.is_delisted
