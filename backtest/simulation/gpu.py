"""Simulators that use a card: for stage 1, or for both stages."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import chain, starmap
from string import Template
from typing import Annotated, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from backtest.simulation.basket import BasketTables
from backtest.simulation.job import Job
from backtest.simulation.money import has_carry
from backtest.simulation.one_market import begin, trade
from backtest.simulation.portfolio import trade_portfolio
from backtest.simulation.portfolio_records import Basket, Book, Holding, Ledger, Listing, listing_at, market_at
from backtest.simulation.records import TALLY_SIZE, Log, MarketData, Progress, SideSettings, Structs, Tally
from backtest.simulation.signal_bits import TRAILS
from backtest.simulation.signals import Prepared, Questions, Signals
from backtest.simulation.simulator import NO_LOG, Simulator, count_fills
from backtest.strategy.base import Params
from features.arrays import Floats, Ints
from features.compiler.backend import Selection, starts_of
from features.compiler.grouping import group_read
from features.gpu.backend import MAX_CANDIDATES
from features.gpu.codegen import read_source, with_prelude
from features.gpu.evaluator import GpuEvaluator
from features.gpu.runtime import DeviceArray, Gpu
from features.gpu.selection import DeviceSelection, PackedSelection
from features.gpu.translate import Translator, launch_arguments
from features.jit import Struct

CHUNK_BYTES = 32 * 2**20
"""The most signals that leave the card at a time, unless one candidate has more."""

_T = TypeVar("_T")
_PRICES = ("open", "high", "low", "close")  # the evaluator keeps these on the card
_BLOCK = 8  # the threads of a warp wait for each other wherever their trades differ, so few share one
_QUERIES = TRAILS + 2  # the most that a candidate has
_BARS_IN_A_SLICE = 2**15  # meant to take a small card a few tenths of a second, however busy the strategy


class HybridSimulator(Simulator):
    """Finds signals on the card, and trades them on the CPU."""

    def __init__(self, job: Job, gpu: Gpu, allowance: int | None = None) -> None:
        super().__init__(job)
        self.features = GpuEvaluator(gpu, job.panel, allowance)

    def chunks(
        self, candidates: Sequence[Params], most: int = MAX_CANDIDATES, prepared: Sequence[Prepared] = ()
    ) -> Iterator[Signals[PackedSelection]]:
        """Stage 1 alone: the signals in host memory, for at most that many candidates at a time."""

        def fetch(found: list[Signals[DeviceSelection]]) -> Iterator[Signals[PackedSelection]]:
            for members, selection, sides in found:
                for run in selection.runs(most, CHUNK_BYTES):
                    yield Signals(members[run], selection.fetch(run), sides[run])

        return chain.from_iterable(self._on_card(candidates, fetch, prepared))

    def close(self) -> None:
        self.features.close()
        super().close()

    def _signals(self, candidates: Sequence[Params]) -> Iterator[Signals[Selection]]:
        return map(unpack, self.chunks(candidates))

    def _on_card(
        self,
        candidates: Sequence[Params],
        use: Callable[[list[Signals[DeviceSelection]]], _T],
        prepared: Sequence[Prepared] = (),
        *,
        together: bool = False,
    ) -> Iterator[_T]:
        questions = Questions(self.job, candidates, self.bars)
        groups, firsts = group_read(questions.read(prepared)), self.job.panel.firsts
        return self.features.answer(
            groups, firsts, lambda held: use(list(starmap(questions.signals, held))), together=together
        )


class GpuSimulator(HybridSimulator):
    """Trades on the card too, all the signals that it can hold in one launch, so that only tallies leave it."""

    _tables_on_card: BasketTables | None = None

    def close(self) -> None:
        self._tables_on_card = None
        super().close()

    def _tallies(self, candidates: Sequence[Params]) -> Iterator[tuple[NDArray[np.intp], Floats]]:
        def trade_held(found: list[Signals[DeviceSelection]]) -> list[tuple[NDArray[np.intp], Floats]]:
            loops = ([each for each in found if self.is_portfolio(each.sides) is kind] for kind in (False, True))
            return [(np.hstack([each.members for each in own]), self._launch(own, NO_LOG)) for own in loops if own]

        return chain.from_iterable(self._on_card(candidates, trade_held, together=True))

    def _logs(self, params: Params) -> Iterator[tuple[Floats, Log]]:
        def record(found: list[Signals[DeviceSelection]]) -> tuple[Floats, Log]:
            log = self.new_log(count_fills(self._launch(found, NO_LOG)[0]))  # a first pass sizes the log
            return self._launch(found, log)[0], log

        return self._on_card([params], record)

    def _launch(self, found: list[Signals[DeviceSelection]], log: Log) -> Floats:
        """Like `trade`, it returns the tallies and fills the log."""
        gpu, sides = self.features.gpu, np.concatenate([_plain(each.sides) for each in found])
        log_on_card = Log(*(gpu.upload(_plain(each)) for each in log))
        zeros = gpu.upload(np.zeros(found[0].selection.words, np.uint64))
        tables = zip(*(_tables(each.selection, zeros.data.ptr) for each in found), strict=True)
        tallies = gpu.upload(np.zeros((len(sides), TALLY_SIZE)))
        arrays = *(gpu.upload(np.concatenate(each)) for each in tables), gpu.upload(sides), tallies
        arguments = *launch_arguments(log_on_card), *arrays, _QUERIES
        if self.is_portfolio(found[0].sides):
            self._launch_portfolios(len(sides), *arguments)
        else:
            self._launch_trades(len(sides), any(each.sides["has_session"].any() for each in found), *arguments)
        for array, on_card in zip(log, log_on_card, strict=True):
            if len(array):
                _plain(array)[:] = gpu.download(on_card)
        return gpu.download(tallies)

    def _launch_trades(self, count: int, has_sessions: bool, *arguments: object) -> None:
        gpu, market = self.features.gpu, self._market_on_card(has_sessions)
        given = *launch_arguments(market), *arguments, count, float(self.job.cash), _records(gpu, Progress, count)
        for first, stop in gpu.slices(market.first, market.last + 1, _BARS_IN_A_SLICE):
            gpu.launch(trade_source(), "trade_all", count, *given, first, stop, block=_BLOCK)

    def _launch_portfolios(self, count: int, *arguments: object) -> None:
        """As many candidates at a time as there is working memory for."""
        gpu, markets = self.features.gpu, len(self.job.markets)
        self._tables_on_card = self._tables_on_card or BasketTables(self.job, self._move, lambda each: each.data.ptr)
        basket = self._tables_on_card.basket
        basket = basket._replace(markets=gpu.upload(basket.markets), listings=gpu.upload(basket.listings))
        most = max(1, min(count, gpu.free_bytes() // 2 // (markets * Holding.dtype.itemsize)))
        lists = gpu.empty((most, 3, markets), np.int64)
        memory = _records(gpu, Ledger, most), _records(gpu, Holding, most * markets), lists, markets
        for lowest in range(0, count, most):
            threads = min(most, count - lowest)
            given = *launch_arguments(basket), *arguments, *memory, lowest, threads
            for first, stop in gpu.slices(basket.first, basket.last + 1, max(1, _BARS_IN_A_SLICE // markets)):
                gpu.launch(portfolio_source(), "trade_all_portfolios", threads, *given, first, stop, block=_BLOCK)

    def _move(self, at: int, name: str, values: NDArray[Any]) -> DeviceArray:
        if name not in _PRICES:
            return self.features.gpu.upload(values)
        start = at * self.job.panel.stride
        return self.features.column(name)[start : start + len(values)]

    def _market_on_card(self, has_sessions: bool) -> MarketData:
        needs_time = has_carry(self._market) or has_sessions
        market = self._market if needs_time else self._market._replace(time=np.empty(0))
        fields = market._asdict().items()
        return market._replace(**{name: self._move(0, name, each) for name, each in fields if np.ndim(each)})


def _tables(selection: DeviceSelection, zeros: int) -> tuple[Ints, Ints, Ints]:
    """Where the signals are, with the address of some zeros for the bits of an empty query.

    The bits' addresses and the values' starts are [candidate and market, query]; then [candidate, values' vector].
    """
    count, queries = selection.sizes.shape
    spare, vector = ((0, 0), (0, _QUERIES - queries)), (selection.values.data.ptr, selection.values.shape[0])
    return (
        np.pad(selection.addresses(selection.planes, zeros), spare, constant_values=zeros),
        np.pad(starts_of(selection.sizes), spare),
        np.tile(vector, (count // selection.markets, 1)),
    )


def _records(gpu: Gpu, kind: type[Struct], count: int) -> DeviceArray:
    return gpu.empty((count, -(-kind.dtype.itemsize // 8)), np.uint64)


def _plain(array: NDArray[Any]) -> NDArray[Any]:
    """A card has no arrays of structs, so each is viewed as a row of words."""
    return array[..., None].view(np.uint64) if array.dtype.names else array


def unpack(signals: Signals[PackedSelection]) -> Signals[Selection]:
    return Signals(signals.members, signals.selection.unpack(), signals.sides)


@cache
def trade_source() -> str:
    translator = Translator()
    market, log, tally, progress = map(translator.type_of, (MarketData, Log, Tally, Progress))
    sides = translator.type_of(Annotated[Structs, SideSettings])
    translator.add(begin, (market, "double", "Vector<Int>", sides, progress, log))
    translator.add(trade, (market, "Matrix<Word>", "Vector<Int>", "Vector<double>", progress, "Int", tally, log))
    spelled_out = translator.spell_out("market", MarketData) | translator.spell_out("log", Log)
    kernel = Template(read_source("trade.cu", "backtest.simulation")).substitute(spelled_out)
    return with_prelude(translator.source, kernel)


@cache
def portfolio_source() -> str:
    translator = Translator({market_at: MarketData, listing_at: Listing})
    types = Book, Annotated[Structs, SideSettings], Ledger, int, int, Tally, Log
    translator.add(trade_portfolio, list(map(translator.type_of, types)))
    spelled_out = translator.spell_out("basket", Basket) | translator.spell_out("log", Log)
    kernel = Template(read_source("portfolio.cu", "backtest.simulation")).substitute(spelled_out)
    return with_prelude(translator.source, kernel)
