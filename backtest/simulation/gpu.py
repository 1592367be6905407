"""Simulators that use a card: for stage 1, or for both stages."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import chain
from string import Template
from typing import Annotated, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from backtest.simulation.job import Job
from backtest.simulation.money import has_carry
from backtest.simulation.one_market import trade
from backtest.simulation.records import TALLY_SIZE, Log, MarketData, SideSettings, Structs, Tally, empty_log
from backtest.simulation.signals import Questions, Signals
from backtest.simulation.simulator import NO_LOG, Simulator, count_fills
from backtest.strategy.base import Params
from features.arrays import Floats
from features.compiler.backend import Selection
from features.gpu.backend import MAX_CANDIDATES
from features.gpu.codegen import read_source, with_prelude
from features.gpu.evaluator import GpuEvaluator
from features.gpu.runtime import DeviceArray, Gpu
from features.gpu.selection import DeviceSelection, PackedSelection
from features.gpu.translate import Translator, launch_arguments

CHUNK_BYTES = 32 * 2**20
"""The most signals that leave the card at a time, unless one candidate has more."""

_T = TypeVar("_T")
_PRICES = ("open", "high", "low", "close")  # the evaluator keeps these on the card
_BLOCK = 8  # the threads of a warp wait for each other wherever their trades differ, so few share one


class HybridSimulator(Simulator):
    """Finds signals on the card, and trades them on the CPU."""

    def __init__(self, job: Job, gpu: Gpu, allowance: int | None = None) -> None:
        super().__init__(job)
        self.features = GpuEvaluator(gpu, job.panel, allowance)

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
        return self.features.select(
            questions.queries(), self.job.panel.firsts, lambda *each: use(questions.signals(*each))
        )


class GpuSimulator(HybridSimulator):
    """Trades on the card too, so that only tallies leave it."""

    def _tallies(self, candidates: Sequence[Params]) -> Iterator[tuple[NDArray[np.intp], Floats]]:
        return self._on_card(candidates, lambda signals: (signals.members, self._launch(signals, NO_LOG)))

    def _logs(self, params: Params) -> Iterator[tuple[Floats, Log]]:
        def record(signals: Signals[DeviceSelection]) -> tuple[Floats, Log]:
            log = empty_log(count_fills(self._launch(signals, NO_LOG)[0]), self.job.bars)  # a first pass sizes the log
            return self._launch(signals, log)[0], log

        return self._on_card([params], record)

    def _launch(self, signals: Signals[DeviceSelection], log: Log) -> Floats:
        """Like `trade`, it returns the tallies and fills the log."""
        gpu, selection = self.features.gpu, signals.selection
        queries, count, words = selection.bits.shape
        log_on_card = Log(*(gpu.upload(_plain(each)) for each in log))
        tallies = gpu.upload(np.zeros((count, TALLY_SIZE)))
        records = (
            *launch_arguments(self._market_on_card(signals.sides)),
            *launch_arguments(log_on_card),
            float(self.job.cash),
        )
        arrays = selection.bits, selection.starts, selection.values, gpu.upload(_plain(signals.sides)), tallies
        sizes = count, queries, words, selection.values.shape[0]
        gpu.launch(trade_source(), "trade_all", count, *records, *arrays, *sizes, block=_BLOCK)
        for array, on_card in zip(log, log_on_card, strict=True):
            if len(array):
                _plain(array)[:] = gpu.download(on_card)
        return gpu.download(tallies)

    def _market_on_card(self, sides: Structs) -> MarketData:
        def move(name: str, values: Floats) -> DeviceArray:
            return self.features.column(name) if name in _PRICES else self.features.gpu.upload(values)

        needs_time = has_carry(self._market) or sides["has_session"].any()
        market = self._market if needs_time else self._market._replace(time=np.empty(0))
        fields = market._asdict().items()
        return market._replace(**{name: move(name, each) for name, each in fields if np.ndim(each)})


def _plain(array: NDArray[Any]) -> NDArray[Any]:
    """A card has no arrays of structs, so each is viewed as a row of words."""
    return array[..., None].view(np.uint64) if array.dtype.names else array


def unpack(signals: Signals[PackedSelection]) -> Signals[Selection]:
    return Signals(signals.members, signals.selection.unpack(), signals.sides)


@cache
def trade_source() -> str:
    translator = Translator()
    market, log, tally = map(translator.type_of, (MarketData, Log, Tally))
    sides = translator.type_of(Annotated[Structs, SideSettings])
    translator.add(trade, (market, "double", "Matrix<Word>", "Vector<Int>", "Vector<double>", sides, tally, log))
    spelled_out = translator.spell_out("market", MarketData) | translator.spell_out("log", Log)
    kernel = Template(read_source("trade.cu", "backtest.simulation")).substitute(spelled_out)
    return with_prelude(translator.source, kernel)
