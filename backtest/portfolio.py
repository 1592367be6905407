"""A strategy on a basket of markets that share one account."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Self, TypeVar, cast

import pandas as pd

from backtest.backtester import DEFAULT_CASH, Backtest, Backtester, checked_cash, job_market
from backtest.data import Moment, check_bars, check_basket_size
from backtest.errors import InputError, unknown, whole_number
from backtest.execution.engine import Engine, dispatcher_of
from backtest.market.costs import Costs
from backtest.market.data_source import DataSource
from backtest.market.instruments import InstrumentLike, as_instrument
from backtest.market.market import Market
from backtest.market.markets import Markets
from backtest.market.references import reference_markets
from backtest.market.terms import Terms
from backtest.simulation.job import Job, JobMarket
from backtest.simulation.portfolio_result import PortfolioResult, portfolio_result
from backtest.simulation.simulator import Record, Simulator
from backtest.strategy.base import Params
from backtest.strategy.loading import StrategyLike, as_strategy
from features.arrays import Floats

_MOST_POSITIONS = 1_000_000

_T = TypeVar("_T")


class Portfolio(Backtest):
    """Trades several markets from one account, with at most `max_positions` at a time: by default one in each.

    `costs`, `instrument` and `calendar` are each one for all markets, or a dict that names every market.
    """

    def __init__(
        self,
        strategy: StrategyLike,
        markets: Mapping[str, pd.DataFrame],
        *,
        max_positions: int | None = None,
        references: Mapping[str, pd.DataFrame] | None = None,
        costs: Costs | Mapping[str, Costs | None] | None = None,
        instrument: InstrumentLike | Mapping[str, InstrumentLike] = None,
        calendar: str | Mapping[str, str | None] | None = None,
        cash: float = DEFAULT_CASH,
        start: Moment = None,
        end: Moment = None,
    ) -> None:
        strategy_class, cash = as_strategy(strategy), checked_cash(cash)
        _check_basket(markets)
        each_costs, instruments = _by_market(costs, "costs", markets), _by_market(instrument, "instrument", markets)
        calendars = _by_market(calendar, "calendar", markets)
        members = list(map(_market, markets, markets.values(), each_costs, instruments, calendars))
        basket = Markets.basket(members, start, end).with_references(reference_markets(references))
        self._tester = PortfolioTester(strategy_class, basket, cash, max_positions=max_positions)

    def run(self, params: Mapping[str, object] | None = None) -> PortfolioResult:
        """One backtest in full. Parameters that are left out take their defaults."""
        return cast(PortfolioResult, super().run(params))


class PortfolioTester(Backtester):
    """What stands behind a Portfolio. Its markets are a basket."""

    def _make_jobs(self) -> None:
        given, markets = self.max_positions, self.markets
        count = len(markets.members)
        self.max_positions = whole_number(
            count if given is None else given, "max_positions", least=1, most=_MOST_POSITIONS
        )

        def listed(at: int) -> JobMarket:
            market = markets.members[at]
            places, is_delisted = markets.places(market), markets.is_delisted(market)
            return replace(job_market(market), name=market.name, places=places, is_delisted=is_delisted)

        members, references = self._on_each(listed), markets.reference_bars
        self.scale = 1
        self.jobs = [Job(self.strategy, members, self.cash, self.surcharge, references, self.max_positions)]

    @property
    def job(self) -> Job:
        return self.jobs[0]

    def alone(self, market: Market) -> Self:
        raise InputError(f"{market.name} shares its account with the portfolio's other markets, and is not run alone.")

    def run(self, params: Mapping[str, object], engine: Engine | None = None) -> PortfolioResult:
        complete = self.complete(params)
        self.warn([params])
        record = dispatcher_of(engine).record(self.job, complete) if engine else Simulator(self.job).record(complete)
        return replace(self.result(complete, record), origin=self)

    def result(self, params: Params, record: Record) -> PortfolioResult:
        return portfolio_result(self.job, params, record, self.markets)

    def curves(self, candidates: Iterable[Params]) -> Iterator[Floats]:
        simulator = Simulator(self.job)
        return (simulator.record(params).equity for params in candidates)


def _check_basket(bars: object) -> None:
    wanted = 'A Portfolio takes bars by name, as in {"AAPL": one, "MSFT": two}'
    if not isinstance(bars, Mapping):
        raise InputError(f"{wanted}, not {type(bars).__name__}.")
    if not bars:
        raise InputError(f"{wanted}, but it has none.")
    for name, frame in bars.items():
        if not (isinstance(name, str) and name and isinstance(frame, pd.DataFrame)):
            raise InputError(f"{wanted}, but it has a {type(frame).__name__} under {name!r:.60}.")
    check_basket_size(len(bars), max(map(len, bars.values())))


def _by_market(given: _T | Mapping[str, _T], option: str, markets: Mapping[str, object]) -> list[_T]:
    if not isinstance(given, Mapping):
        return [given] * len(markets)
    if (stranger := next((name for name in given if name not in markets), None)) is not None:
        raise unknown(f"market in {option}", stranger, markets)
    if missing := [name for name in markets if name not in given]:
        names = ", ".join(missing[:5]) + (f" and {len(missing) - 5:,} more" if missing[5:] else "")
        raise InputError(f"{option} has nothing for {names}. Name every market; None stands for the default.")
    return [given[name] for name in markets]


def _market(name: str, bars: pd.DataFrame, costs: object, instrument: InstrumentLike, calendar: str | None) -> Market:
    try:
        if not (costs is None or isinstance(costs, Costs)):
            raise InputError(f"costs must be Costs(fee_bps=..., slippage_bps=...), not {costs!r}.")
        terms = Terms(costs or Costs(), as_instrument(instrument), calendar)
        return Market.of(name, DataSource(), check_bars(bars), terms, start=None, end=None)
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
