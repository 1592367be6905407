"""Simulators that use a card: for stage 1, or for both stages."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import chain
from string import Template
from typing import Annotated, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from backtest.simulation.basket import BasketTables
from backtest.simulation.job import Job
from backtest.simulation.money import has_carry
from backtest.simulation.one_market import trade
from backtest.simulation.portfolio import trade_portfolio
from backtest.simulation.portfolio_records import Basket, Book, Holding, Listing, listing_at, market_at
from backtest.simulation.records import TALLY_SIZE, Log, MarketData, SideSettings, Structs, Tally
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
_HOLDINGS_BYTES = 256 * 2**20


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
        super().close()

    def _signals(self, candidates: Sequence[Params]) -> Iterator[Signals[Selection]]:
        return map(unpack, self.chunks(candidates))

    def _on_card(self, candidates: Sequence[Params], use: Callable[[Signals[DeviceSelection]], _T]) -> Iterator[_T]:
        questions = Questions(self.job, candidates, self.bars)
        return self.features.select(questions, self.job.panel.firsts, lambda *each: use(questions.signals(*each)))


class GpuSimulator(HybridSimulator):
    """Trades on the card too, so that only tallies leave it."""

    _tables_on_card: BasketTables | None = None

    def close(self) -> None:
        self._tables_on_card = None
        super().close()

    def _tallies(self, candidates: Sequence[Params]) -> Iterator[tuple[NDArray[np.intp], Floats]]:
        return self._on_card(candidates, lambda signals: (signals.members, self._launch(signals, NO_LOG)))

    def _logs(self, params: Params) -> Iterator[tuple[Floats, Log]]:
        def record(signals: Signals[DeviceSelection]) -> tuple[Floats, Log]:
            log = self.new_log(count_fills(self._launch(signals, NO_LOG)[0]))  # a first pass sizes the log
            return self._launch(signals, log)[0], log

        return self._on_card([params], record)

    def _launch(self, signals: Signals[DeviceSelection], log: Log) -> Floats:
        """Like `trade`, it returns the tallies and fills the log."""
        gpu, selection = self.features.gpu, signals.selection
        count, (queries, _, words) = len(signals.members), selection.bits.shape
        log_on_card = Log(*(gpu.upload(_plain(each)) for each in log))
        tallies = gpu.upload(np.zeros((count, TALLY_SIZE)))
        arrays = selection.bits, selection.starts, selection.values, gpu.upload(_plain(signals.sides)), tallies
        sizes = count, queries, words, selection.values.shape[0]
        if self.is_portfolio(signals.sides):
            self._launch_portfolios(count, *launch_arguments(log_on_card), *arrays, *sizes)
        else:
            records = *launch_arguments(self._market_on_card(signals.sides)), *launch_arguments(log_on_card)
            gpu.launch(
                trade_source(), "trade_all", count, *records, float(self.job.cash), *arrays, *sizes, block=_BLOCK
            )
        for array, on_card in zip(log, log_on_card, strict=True):
            if len(array):
                _plain(array)[:] = gpu.download(on_card)
        return gpu.download(tallies)

    def _launch_portfolios(self, count: int, *arguments: object) -> None:
        """As many candidates at a time as there is working memory for."""
        gpu, markets = self.features.gpu, len(self.job.markets)
        self._tables_on_card = self._tables_on_card or BasketTables(self.job, self._move, lambda each: each.data.ptr)
        basket = self._tables_on_card.basket
        basket = basket._replace(markets=gpu.upload(basket.markets), listings=gpu.upload(basket.listings))
        room = min(_HOLDINGS_BYTES, gpu.free_bytes() // 2) // (markets * Holding.dtype.itemsize)
        most = max(1, min(count, room))
        holdings = gpu.empty((most, markets, Holding.dtype.itemsize // 8), np.uint64)
        memory = holdings, gpu.empty((most, 3, markets), np.int64), markets
        for first in range(0, count, most):
            threads = min(most, count - first)
            given = *launch_arguments(basket), *arguments, *memory, first, threads
            gpu.launch(portfolio_source(), "trade_all_portfolios", threads, *given, block=_BLOCK)

    def _move(self, at: int, name: str, values: NDArray[Any]) -> DeviceArray:
        if name not in _PRICES:
            return self.features.gpu.upload(values)
        start = at * self.job.panel.stride
        return self.features.column(name)[start : start + len(values)]

    def _market_on_card(self, sides: Structs) -> MarketData:
        needs_time = has_carry(self._market) or sides["has_session"].any()
        market = self._market if needs_time else self._market._replace(time=np.empty(0))
        fields = market._asdict().items()
        return market._replace(**{name: self._move(0, name, each) for name, each in fields if np.ndim(each)})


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


@cache
def portfolio_source() -> str:
    translator = Translator({market_at: MarketData, listing_at: Listing})
    types = Book, Annotated[Structs, SideSettings], Tally, Log
    translator.add(trade_portfolio, list(map(translator.type_of, types)))
    spelled_out = translator.spell_out("basket", Basket) | translator.spell_out("log", Log)
    kernel = Template(read_source("portfolio.cu", "backtest.simulation")).substitute(spelled_out)
    return with_prelude(translator.source, kernel)
