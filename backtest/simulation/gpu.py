"""Simulators that use a card: for stage 1, or for both stages."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import chain
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from backtest.simulation import trade_loop
from backtest.simulation.job import Job
from backtest.simulation.pricing import Market
from backtest.simulation.signals import Questions, Signals
from backtest.simulation.simulator import Record, Simulator
from backtest.simulation.trade_loop import LOG_SIZE, TALLY_SIZE, TRADES
from backtest.strategy.base import Params
from features.arrays import Floats
from features.compiler.backend import Selection
from features.gpu.backend import MAX_CANDIDATES
from features.gpu.codegen import read_source, with_prelude
from features.gpu.evaluator import GpuEvaluator
from features.gpu.runtime import Gpu
from features.gpu.selection import DeviceSelection, PackedSelection
from features.gpu.translate import Translator

CHUNK_BYTES = 32 * 2**20
"""The most signals that leave the card at a time, unless one candidate has more."""

_T = TypeVar("_T")
_BLOCK = 8  # the threads of a warp wait for each other wherever their trades differ, so few share one


class HybridSimulator(Simulator):
    """Finds signals on the card, and trades them on the CPU."""

    def __init__(self, job: Job, gpu: Gpu, allowance: int | None = None) -> None:
        super().__init__(job)
        self.features = GpuEvaluator(gpu, job.columns, allowance)

    def chunks(self, candidates: Sequence[Params], most: int = MAX_CANDIDATES) -> Iterator[Signals[PackedSelection]]:
        """Stage 1 alone: the signals in host memory, for at most that many candidates at a time."""

        def fetch(signals: Signals[DeviceSelection]) -> Iterator[Signals[PackedSelection]]:
            for run in signals.selection.runs(most, CHUNK_BYTES):
                yield Signals(signals.members[run], signals.selection.fetch(run), signals.sides[run])

        return chain.from_iterable(self._on_card(candidates, fetch))

    def close(self) -> None:
        self.features.close()

    def _signals(self, candidates: Sequence[Params]) -> Iterator[Signals[Selection]]:
        return map(unpack, self.chunks(candidates))

    def _on_card(self, candidates: Sequence[Params], use: Callable[[Signals[DeviceSelection]], _T]) -> Iterator[_T]:
        questions = Questions(self.job, candidates)
        return self.features.select(questions.queries(), self.job.first, lambda *each: use(questions.signals(*each)))


class GpuSimulator(HybridSimulator):
    """Trades on the card too, so that only tallies leave it."""

    def _tallies(self, candidates: Sequence[Params]) -> Iterator[tuple[NDArray[np.intp], Floats]]:
        return self._on_card(candidates, lambda signals: (signals.members, self._launch(signals, 0, 0)[0]))

    def _records(self, params: Params) -> Iterator[Record]:
        def record(signals: Signals[DeviceSelection]) -> Record:
            trades = int(self._launch(signals, 0, 0)[0][0, TRADES])  # a first pass sizes the log
            tallies, log, equity = self._launch(signals, trades, self.job.bars)
            return Record(tallies[0], log, equity)

        return self._on_card([params], record)

    def _launch(self, signals: Signals[DeviceSelection], log_rows: int, equity_bars: int) -> list[Floats]:
        """The tallies, the log and the equity."""
        gpu, selection, market = self.features.gpu, signals.selection, self._market
        queries, count, words = selection.bits.shape
        prices = [self.features.column(name) for name in ("open", "high", "low", "close")]
        carry = gpu.upload(market.time), gpu.upload(market.funding)
        span = int(market.first), int(market.last)
        costs = market.fee, market.slippage, market.borrow, market.timeframe, market.surcharge
        terms = *carry, *span, float(market.cash), *costs
        inputs = selection.bits, selection.starts, selection.values, gpu.upload(signals.sides)
        outputs = gpu.upload(np.zeros((count, TALLY_SIZE))), gpu.empty((log_rows, LOG_SIZE)), gpu.empty((equity_bars,))
        lengths = selection.values.shape[0], signals.sides.shape[2], log_rows, equity_bars, len(market.time)
        sizes = count, queries, words, *lengths
        gpu.launch(trade_source(), "trade_all", count, *prices, *terms, *inputs, *outputs, *sizes, block=_BLOCK)
        return [gpu.download(each) for each in outputs]


def unpack(signals: Signals[PackedSelection]) -> Signals[Selection]:
    return Signals(signals.members, signals.selection.unpack(), signals.sides)


@cache
def trade_source() -> str:
    translator, vector, matrix = Translator(), "Vector<double>", "Matrix<double>"
    market = translator.type_of(Market)
    translator.add(trade_loop._trade, (market, "Matrix<Word>", "Vector<Int>", vector, matrix, vector, matrix, vector))
    sizes = f"#define TALLY_SIZE {TALLY_SIZE}\n#define LOG_SIZE {LOG_SIZE}"
    return with_prelude(sizes, translator.source, read_source("trade.cu", "backtest.simulation"))
