"""Runs both stages of a job in this process."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import features as f
from backtest.errors import InputError
from backtest.market.costs import Costs
from backtest.simulation.job import Job, market_of
from backtest.simulation.signals import Signals, find_signals
from backtest.simulation.trade_loop import LOG_SIZE, TALLY_SIZE, TRADES, trade_all
from backtest.strategy.base import Params, Strategy
from backtest.strategy.rules import Level, Rules, Side
from features.arrays import Floats
from features.compiler.backend import Selection
from features.compiler.evaluator import Evaluator
from features.cpu.backend import CpuBackend

_NO_LOG, _NO_EQUITY = np.empty((0, LOG_SIZE)), np.empty(0)


class Record(NamedTuple):
    """One candidate in full. `log` has a row for each trade, and `equity` a value for each bar of the span."""

    tally: Floats
    fills: Floats
    equity: Floats


class Simulator:
    """Keeps a bounded cache of series between calls, and so serves one thread at a time."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self._market = market_of(job)
        self.evaluator: Evaluator[Selection] | None = None

    def tally(self, candidates: Sequence[Params]) -> Floats:
        """A row for each candidate; all NaN for one whose `require` is false."""
        tallies = np.full((len(candidates), TALLY_SIZE), np.nan)
        for members, rows in self._tallies(candidates):
            tallies[members] = rows
        return tallies

    def record(self, params: Params) -> Record:
        for tally, log, equity in self._records(params):
            return Record(tally, log[: int(tally[TRADES])], equity[self.job.first :])
        values = ", ".join(f"{name}={value!r}" for name, value in params.items())
        raise InputError(f"The `require` of {self.job.strategy.__name__} is false for {values}. Change them.")

    def trade(self, signals: Signals[Selection], log: Floats = _NO_LOG, equity: Floats = _NO_EQUITY) -> Floats:
        """Stage 2 alone: a tally for each of the signals' candidates."""
        tallies = np.zeros((len(signals.members), TALLY_SIZE))
        trade_all(self._market, *signals.selection, signals.sides, tallies, log, equity)
        return tallies

    def close(self) -> None:
        """Frees the cache."""
        self.evaluator = None

    def _signals(self, candidates: Sequence[Params]) -> Iterator[Signals[Selection]]:
        self.evaluator = self.evaluator or Evaluator(CpuBackend(self.job.columns))
        return find_signals(self.job, self.evaluator, candidates)

    def _tallies(self, candidates: Sequence[Params]) -> Iterator[tuple[NDArray[np.intp], Floats]]:
        return ((signals.members, self.trade(signals)) for signals in self._signals(candidates))

    def _records(self, params: Params) -> Iterator[Record]:
        """One, with rows to spare in its log and equity for every bar; none if `require` is false."""
        for signals in self._signals([params]):
            most_trades = int(np.bitwise_count(signals.selection.bits).sum())
            log, equity = np.empty((most_trades, LOG_SIZE)), np.empty(self.job.bars)
            yield Record(self.trade(signals, log, equity)[0], log, equity)


class _EveryKernel(Strategy):
    window: int

    def rules(self, bars: f.Bars) -> Rules:
        entry = (f.cci(bars, 2) > f.obv(bars)) & (f.ema(bars.close, 2) > 0.0)
        return Rules(long=Side(entry, stop=Level.distance(f.atr(bars, self.window))))


@cache
def load_kernels() -> None:
    """Compiles the kernels, or reads them from disk, so that workers started later need not each do it."""
    columns = {name: np.ones(4) for name in ("open", "high", "low", "close", "volume")}
    Simulator(Job(_EveryKernel, columns, 0, 1, Costs(), 1.0)).tally([{"window": bars} for bars in range(2, 6)])
