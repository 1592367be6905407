"""What a backtest or a run is asked to do, as plain data. The command line and the workbench build it, a search process
is sent it, and the store keeps it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

import pandas as pd

from backtest.backtester import DEFAULT_CASH, Backtester, checked_cash
from backtest.data import Moment, check_bars, midnight_as_date
from backtest.errors import InputError
from backtest.market.costs import Costs
from backtest.market.data_source import DataSource, market_names
from backtest.market.instruments import Instrument
from backtest.market.market import Market
from backtest.market.markets import Markets, meet_by_date
from backtest.market.terms import Terms
from backtest.search.search import SearchSettings
from backtest.strategy.base import Strategy
from backtest.strategy.code import code_of
from backtest.strategy.loading import DEFAULT_STRATEGY
from backtest.validation.splits import Holdout, Method, WalkForward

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
        return cls(strategy=strategy, markets=markets, combined=tester.combined, start=start, end=end, cash=tester.cash)

    @property
    def label(self) -> str:
        return ", ".join(market.name for market in self.markets)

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

    def open(self, strategy: type[Strategy], read: Reader) -> Backtester:
        """`strategy` is the one that it names, loaded."""
        return self.on_bars(strategy, [check_bars(read(market.to_read)) for market in self.markets])

    def on_bars(
        self, strategy: type[Strategy], bars: Sequence[pd.DataFrame], timeframe: int | None = None
    ) -> Backtester:
        """With each market's bars, which have been checked."""
        cash, markets = checked_cash(self.cash), []
        span: dict[str, Moment] = {"start": self.start, "end": self.end}
        if meet_by_date([each.index for each in bars]):
            span = {name: midnight_as_date(moment, name) for name, moment in span.items()}
        for asked, own in zip(self.markets, bars, strict=True):
            try:
                markets.append(Market.of(asked.name, asked.source, own, asked.terms, **span, timeframe=timeframe))
            except InputError as error:
                raise InputError(f"{asked.name}: {error}" if self.combined else str(error)) from error
        return Backtester(strategy, Markets.of(markets), cash, self.combined)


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
        kind = Holdout if method.pop("kind") == Holdout.kind else WalkForward
        return cls(
            BacktestRequest(**backtest | {"markets": markets}), SearchSettings(**fields["search"]), kind(**method)
        )

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"method": {"kind": self.method.kind, **asdict(self.method)}}

    @property
    def settings(self) -> dict[str, Any]:
        """All but the strategy and the bars, side by side, as `runs show` gives them."""
        search = {
            name: each for name, each in asdict(self.search).items() if name != "combine" or self.backtest.combined
        }
        return search | asdict(self.method) | self.backtest.shared_settings | {"cash": self.backtest.cash}


def _terms(costs: dict[str, Any], instrument: dict[str, Any], calendar: str | None = None) -> Terms:
    return Terms(Costs(**costs), Instrument(**instrument), calendar)
