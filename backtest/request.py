"""What a backtest or a run is asked to do, as plain data. The command line and the workbench build it, a search process
is sent it, and the store keeps it."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import pandas as pd

from backtest.backtester import DEFAULT_CASH, Backtester, checked_cash
from backtest.data import Moment, check_bars, midnight_as_date
from backtest.errors import DataWarning, InputError
from backtest.market.costs import Costs
from backtest.market.data_source import DataSource, market_names
from backtest.market.instruments import Instrument
from backtest.market.market import Market
from backtest.market.markets import Markets, meet_by_date
from backtest.market.terms import Terms
from backtest.portfolio import PortfolioTester
from backtest.search.search import SearchSettings
from backtest.strategy.base import Strategy
from backtest.strategy.code import code_of
from backtest.strategy.loading import DEFAULT_STRATEGY
from backtest.validation.splits import METHODS, Method

Reader = Callable[[DataSource], pd.DataFrame]


@dataclass(frozen=True)
class MarketRequest:
    name: str
    source: DataSource
    terms: Terms

    @property
    def to_read(self) -> DataSource:
        return self.source.on_calendar(self.terms.calendar)


@dataclass(frozen=True, kw_only=True)
class BacktestRequest:
    strategy: str = DEFAULT_STRATEGY
    """As `load_strategy` takes it."""
    markets: Sequence[MarketRequest]
    combined: bool = False
    """As in a Backtester."""
    is_portfolio: bool = False
    """Then the markets share one source, a universe. Until that is read, one of them may stand for all."""
    max_positions: int | None = None
    """None for as many as there are markets."""
    references: Mapping[str, DataSource] = field(default_factory=dict)
    start: str | None = None
    end: str | None = None
    cash: float = DEFAULT_CASH

    @classmethod
    def on(cls, sources: Sequence[DataSource], terms: Terms, **settings: Any) -> Self:
        markets = [MarketRequest(*each, terms) for each in zip(market_names(sources), sources, strict=True)]
        return cls(markets=markets, combined=len(markets) > 1, **settings)

    @classmethod
    def of(cls, tester: Backtester) -> Self:
        """The one that gives this backtester again, from any working folder."""
        markets = [MarketRequest(each.name, each.source.absolute(), each.terms) for each in tester.markets]
        start, end = (time.isoformat() for time in tester.markets.span_times[[0, -1]])
        strategy = code_of(tester.strategy).reference
        return cls(
            strategy=strategy,
            markets=markets,
            combined=tester.combined,
            is_portfolio=tester.is_portfolio,
            max_positions=None if tester.max_positions == len(markets) else tester.max_positions,
            references={each.name: each.source.absolute() for each in tester.markets.references},
            start=start,
            end=end,
            cash=tester.cash,
        )

    @property
    def label(self) -> str:
        if not self.is_portfolio:
            return ", ".join(market.name for market in self.markets)
        source, count = self.markets[0].source, f"{len(self.markets):,} market{'s' * (len(self.markets) > 1)}"
        return f"a portfolio of {count}" if source.is_frame else f"{source.label} ({count})"

    @property
    def places(self) -> int:
        """How many positions a portfolio may hold."""
        return self.max_positions or len(self.markets)

    @property
    def files(self) -> list[Path]:
        """Those that it reads bars from."""
        sources = [*self.references.values(), *(market.source for market in self.markets)]
        inside = self.markets[0].source.universe_files() if self.is_portfolio else []
        return [*map(Path, {source.file for source in sources if source.file}), *inside]

    @property
    def terms(self) -> Terms | None:
        """None if they differ between the markets."""
        terms, *others = {market.terms for market in self.markets}
        return None if others else terms

    @property
    def shared_settings(self) -> dict[str, Any]:
        """Those of the markets' terms, each None if it differs between them."""
        first, *others = (market.terms.settings for market in self.markets)
        return {name: value if all(each[name] == value for each in others) else None for name, value in first.items()}

    def with_members(self, names: Iterable[str]) -> Self:
        """A portfolio's, with the markets that its universe turned out to hold."""
        known, source, shared = {each.name: each.terms for each in self.markets}, self.markets[0].source, self.terms
        markets = []
        for name in names:
            if (terms := known.get(name, shared)) is None:
                raise InputError(f"The run's markets have different costs or instruments, so it has none for {name}.")
            markets.append(MarketRequest(name, source, terms))
        return replace(self, markets=markets)

    def open(self, strategy: type[Strategy], read: Reader) -> Backtester:
        """`strategy` is the one that it names, loaded. `read` is not asked for a universe, whose warnings are given."""
        references = self.read_references(read)
        if not self.is_portfolio:
            return self.on_bars(strategy, [check_bars(read(market.to_read)) for market in self.markets], references)
        universe = self.markets[0].to_read.read_universe()
        for message in universe.warnings:
            warnings.warn(message, DataWarning, stacklevel=2)
        bars = [reading.bars for reading in universe.markets.values()]
        return self.with_members(universe.markets).on_bars(strategy, bars, references)

    def read_references(self, read: Reader) -> list[pd.DataFrame]:
        calendar = self.markets[0].terms.calendar
        return [read(source.on_calendar(calendar)) for source in self.references.values()]

    def on_bars(
        self,
        strategy: type[Strategy],
        bars: Sequence[pd.DataFrame],
        references: Sequence[pd.DataFrame],
        timeframe: int | None = None,
    ) -> Backtester:
        """With the bars of each market and each reference, which have been checked."""
        cash = checked_cash(self.cash)
        span: dict[str, Moment] = {"start": self.start, "end": self.end}
        if meet_by_date([each.index for each in bars]):
            span = {name: midnight_as_date(moment, name) for name, moment in span.items()}
        own_span = dict.fromkeys(span) if self.is_portfolio else span
        is_named = self.combined or self.is_portfolio
        markets = [
            _market(asked, own, own_span, timeframe, f"{asked.name}: " * is_named)
            for asked, own in zip(self.markets, bars, strict=True)
        ]
        others = [
            _market(MarketRequest(name, source, Terms()), own, dict.fromkeys(span), None, f"The reference {name}: ")
            for (name, source), own in zip(self.references.items(), references, strict=True)
        ]
        if self.is_portfolio:
            basket = Markets.basket(markets, self.start, self.end).with_references(others)
            return PortfolioTester(strategy, basket, cash, max_positions=self.max_positions)
        return Backtester(strategy, Markets.of(markets).with_references(others), cash, self.combined)


def _market(
    asked: MarketRequest, bars: pd.DataFrame, span: Mapping[str, Moment], timeframe: int | None, prefix: str
) -> Market:
    """`prefix` begins its errors."""
    try:
        return Market.of(asked.name, asked.source, bars, asked.terms, **span, timeframe=timeframe)
    except InputError as error:
        raise InputError(f"{prefix}{error}") from error


@dataclass(frozen=True)
class Request:
    backtest: BacktestRequest
    search: SearchSettings
    method: Method

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        """A field that is missing takes its default, so that a later release can add one."""
        backtest, method = fields["backtest"], dict(fields["method"])
        markets = [
            MarketRequest(each["name"], DataSource(**each["source"]), _terms(**each["terms"]))
            for each in backtest["markets"]
        ]
        references = {name: DataSource(**each) for name, each in backtest.get("references", {}).items()}
        kind = METHODS[method.pop("kind")]
        asked = BacktestRequest(**backtest | {"markets": markets, "references": references})
        return cls(asked, SearchSettings(**fields["search"]), kind(**method))

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"method": {"kind": self.method.kind, **asdict(self.method)}}

    @property
    def settings(self) -> dict[str, Any]:
        """All but the strategy and the bars, side by side, as `runs show` gives them."""
        search = {
            name: each for name, each in asdict(self.search).items() if name != "combine" or self.backtest.combined
        }
        asked = self.backtest
        account = {"cash": asked.cash} | ({"max_positions": asked.places} if asked.is_portfolio else {})
        return search | asdict(self.method) | asked.shared_settings | account


def _terms(costs: dict[str, Any], instrument: dict[str, Any], calendar: str | None = None) -> Terms:
    return Terms(Costs(**costs), Instrument(**instrument), calendar)
