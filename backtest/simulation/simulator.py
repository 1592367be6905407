"""Runs both stages of a job in this process."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property, reduce
from operator import and_
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import features as f
from backtest.errors import InputError
from backtest.simulation.basket import BasketTables
from backtest.simulation.job import Job, JobMarket, market_data
from backtest.simulation.one_market import trade_all
from backtest.simulation.portfolio import trade_all_portfolios
from backtest.simulation.portfolio_records import Holding
from backtest.simulation.records import TALLY_FIELDS, TALLY_SIZE, Fills, Log, MarketData, Structs, Tally, empty_log
from backtest.simulation.signal_bits import LONG_ENTRY, SHORT_ENTRY
from backtest.simulation.signals import Signals, find_signals
from backtest.strategy.base import Params, Strategy, locate_require
from backtest.strategy.rules import Level, Rules, Side
from features.arrays import Floats
from features.compiler.backend import Selection
from features.compiler.evaluator import Evaluator
from features.compiler.grouping import MANY_SHAPES
from features.cpu.backend import CpuBackend
from features.series import Bars, bars_of

NO_LOG = empty_log()
_MOST_FILLS_EXPECTED = 2**16


class Record(NamedTuple):
    """One candidate in full."""

    tally: Floats
    fills: Fills
    levels: Structs
    """The position's `Levels` at each fill."""
    equity: Floats
    """At each close of the span."""
    bar_levels: Structs
    """The `BarLevels` of each of its bars."""


class Simulator:
    """Keeps a bounded cache of series between calls, and so serves one thread at a time."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.evaluator: Evaluator[Selection] | None = None

    def tally(self, candidates: Sequence[Params]) -> Floats:
        """A row for each candidate; all NaN for one whose `require` is false."""
        tallies = np.full((len(candidates), TALLY_SIZE), np.nan)
        for members, rows in self._tallies(candidates):
            tallies[members] = rows
        return tallies

    def record(self, params: Params) -> Record:
        for tally, log in self._logs(params):
            fills, span = slice(count_fills(tally)), slice(self.job.span.first, None)
            return Record(tally, log.fills[fills], log.levels[fills], log.equity[span], log.bar_levels[span])
        values = ", ".join(f"{name}={value!r}" for name, value in params.items())
        place = locate_require(self.job.strategy, params, bars_of(self.job.panel), self.job.timeframe)
        raise InputError(f"The `require` of {self.job.strategy.__name__} is false for {values}. Change them.{place}")

    def trade(self, signals: Signals[Selection], log: Log = NO_LOG) -> Floats:
        """Stage 2 alone: a tally for each of the signals' candidates."""
        tallies = np.zeros((len(signals.members), TALLY_SIZE))
        rows, markets = tallies.view(Tally.dtype)[:, 0], len(self.job.markets)
        if self.is_portfolio(signals.sides):
            memory = np.empty(markets, Holding.dtype), np.empty((3, markets), np.int64)
            trade_all_portfolios(self._tables.basket, *signals.selection, signals.sides, *memory, rows, log)
        else:
            trade_all(self._market, self.job.cash, *signals.selection, signals.sides, rows, log)
        return tallies

    def is_portfolio(self, sides: Structs) -> bool:
        """Whether these candidates need the portfolio loop. Weights on one market are a portfolio of one."""
        return self.job.max_positions is not None or bool(sides["max_weights"].any())

    def new_log(self, fills: int, *, shows_last: bool = False) -> Log:
        return empty_log(fills, self.job.span.last + 1, len(self.job.markets) * shows_last)

    def trade_in_full(self, signals: Signals[Selection], *, shows_last: bool = False) -> tuple[Floats, Log]:
        """The same for one candidate, with its log."""
        fills = 2 * int(np.bitwise_count(signals.selection.bits[:, [LONG_ENTRY, SHORT_ENTRY]]).sum())
        fills = min(fills, _MOST_FILLS_EXPECTED) if self.job.max_positions else fills  # most signals find no place
        while True:  # once more if partial exits and adds leave two fills for each signal too few
            log = self.new_log(fills, shows_last=shows_last)
            tally = self.trade(signals, log)[0]
            if (fills := count_fills(tally)) <= len(log.fills):
                return tally, log

    def close(self) -> None:
        """Frees the cache."""
        self.evaluator = None
        vars(self).pop("bars", None)

    @cached_property
    def bars(self) -> Bars:
        """They keep the terms that conditions have built."""
        return bars_of(self.job.panel)

    @cached_property
    def _market(self) -> MarketData:
        return market_data(self.job)

    @cached_property
    def _tables(self) -> BasketTables:
        return BasketTables(self.job)

    def _signals(self, candidates: Sequence[Params]) -> Iterator[Signals[Selection]]:
        self.evaluator = self.evaluator or Evaluator(CpuBackend(self.job.panel))
        return find_signals(self.job, self.evaluator, candidates, self.bars)

    def _tallies(self, candidates: Sequence[Params]) -> Iterator[tuple[NDArray[np.intp], Floats]]:
        return ((signals.members, self.trade(signals)) for signals in self._signals(candidates))

    def _logs(self, params: Params) -> Iterator[tuple[Floats, Log]]:
        """One tally with its log, which may have rows to spare; none if `require` is false."""
        return map(self.trade_in_full, self._signals([params]))


def count_fills(tally: Floats) -> int:
    return int(tally[TALLY_FIELDS.index("fills")])


class _EveryKernel(Strategy):
    window: int

    def rules(self, bars: f.Bars) -> Rules:
        entry = (f.cci(bars, 2) > f.obv(bars)) & (f.ema(bars.close, 2) > f.rank(bars.close))
        return Rules(long=Side(entry, stop=Level.distance(f.atr(bars, self.window))))


class _ManyShapes(Strategy):
    terms: int

    def rules(self, bars: f.Bars) -> Rules:
        return Rules(long=Side(reduce(and_, [bars.close > bars.open] * self.terms)))


@cache
def load_kernels(*, portfolio: bool = False) -> None:
    """Compiles the kernels, or reads them from disk, so that workers started later need not each do it."""
    columns = {name: np.ones(4) for name in ("open", "high", "low", "close", "volume")}
    job = Job(_EveryKernel, [JobMarket(columns=columns, timeframe=1)], 1.0, max_positions=1 if portfolio else None)
    Simulator(job).tally([{"window": bars} for bars in range(2, 6)])
    Simulator(replace(job, strategy=_ManyShapes)).tally([{"terms": count} for count in range(1, 1 + MANY_SHAPES)])
