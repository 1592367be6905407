"""Runs both stages of a job in this process."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

import features as f
from backtest.errors import InputError
from backtest.simulation.job import Costs, Job
from backtest.simulation.signals import Signals, find_signals
from backtest.simulation.trade_loop import LOG_SIZE, TALLY_SIZE, TRADES, Market, trade_all
from backtest.strategy.base import Params, Strategy
from backtest.strategy.rules import Level, Rules, Side
from features.backend import Floats
from features.cpu.backend import CpuBackend
from features.evaluator import Evaluator


class Record(NamedTuple):
    """One candidate in full. `log` has a row for each trade, and `equity` a value for each bar of the span."""

    tally: Floats
    log: Floats
    equity: Floats


class Simulator:
    """Keeps a bounded cache of series between calls, and so serves one thread at a time."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self._evaluator = Evaluator(CpuBackend(job.columns))
        open_, high, low, close = (job.columns[name] for name in ("open", "high", "low", "close"))
        fee, slippage = job.costs.fee_bps / 10_000, job.costs.slippage_bps / 10_000
        self._market = Market(open_, high, low, close, job.first, job.bars - 1, job.cash, fee, slippage)

    def tally(self, candidates: Sequence[Params]) -> Floats:
        """A row for each candidate; all NaN for one whose `require` is false."""
        tallies = np.full((len(candidates), TALLY_SIZE), np.nan)
        for signals in find_signals(self.job, self._evaluator, candidates):
            tallies[signals.members] = self._trade(signals, np.empty((0, LOG_SIZE)), np.empty(0))
        return tallies

    def record(self, params: Params) -> Record:
        signals = next(find_signals(self.job, self._evaluator, [params]), None)
        if signals is None:
            values = ", ".join(f"{name}={value!r}" for name, value in params.items())
            raise InputError(f"The `require` of {self.job.strategy.__name__} is false for {values}. Change them.")
        most_trades = int(np.bitwise_count(signals.selection.bits).sum())
        log, equity = np.empty((most_trades, LOG_SIZE)), np.empty(self.job.bars)
        (tally,) = self._trade(signals, log, equity)
        return Record(tally, log[: int(tally[TRADES])], equity[self.job.first :])

    def _trade(self, signals: Signals, log: Floats, equity: Floats) -> Floats:
        tallies = np.zeros((len(signals.members), TALLY_SIZE))
        trade_all(self._market, *signals.selection, signals.sides, tallies, log, equity)
        return tallies


class _EveryKernel(Strategy):
    def rules(self, bars: f.Bars) -> Rules:
        return Rules(long=Side(f.sma(bars.close, 2) > 0.0, stop=Level.distance(f.atr(bars, 2))))


@cache
def load_kernels() -> None:
    """Compiles the kernels, or reads them from disk, so that workers started later need not each do it."""
    columns = {name: np.ones(4) for name in ("open", "high", "low", "close")}
    Simulator(Job(_EveryKernel, columns, 0, 1, Costs(), 1.0)).tally([{}])
