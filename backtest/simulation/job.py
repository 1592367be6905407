"""Everything that a simulation needs besides the parameters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from backtest.errors import InputError, unknown
from backtest.market.costs import NOT_RATES, Costs
from backtest.market.instruments import Instrument
from backtest.market.market import Span
from backtest.market.markets import on_clock
from backtest.simulation.records import MarketData
from backtest.strategy.base import Strategy
from features.arrays import Floats, Ints
from features.durations import parse_duration
from features.panel import MarketBars, Panel
from features.series import TIME

_YEAR = 365.25 * 86_400 * 10**6  # in microseconds, like the bars' times


@dataclass(frozen=True, eq=False, kw_only=True)
class JobMarket(MarketBars):
    """A market that is traded. Its columns hold the bars up to the span's last, and none after it."""

    costs: Costs = field(default_factory=Costs)
    instrument: Instrument = field(default_factory=Instrument)

    def __post_init__(self) -> None:
        for cost, name in (("funding", self.costs.funding), ("spread", self.costs.spread)):
            if isinstance(name, str) and self.first < self.bars:
                _check_column(cost, name, self.columns, self.first)

    @property
    def times(self) -> Ints:
        """Where each of its bars lies on the common clock."""
        return np.arange(self.bars) if self.places is None else self.places


@dataclass(frozen=True, eq=False)
class Job:
    strategy: type[Strategy]
    markets: Sequence[JobMarket]
    """In order of name, which settles ties."""
    cash: float
    surcharge: float = 1.0
    """Multiplies a spread, and the funding and swaps that are paid. Higher rates would raise those received too."""
    references: Sequence[MarketBars] = ()
    max_positions: int | None = None
    """None unless it is a portfolio."""
    apart: Sequence[str] = ()
    """The names of the markets that are other jobs, with cash of their own."""

    def __post_init__(self) -> None:
        names = [market.name for market in self.markets]
        assert names == sorted(set(names))

    @cached_property
    def panel(self) -> Panel:
        return Panel(self.markets, self.references, self.apart)

    @property
    def bars(self) -> int:
        """Those of the longest market."""
        return self.panel.bars

    @property
    def timeframe(self) -> int:
        return self.panel.timeframe

    @cached_property
    def span(self) -> Span:
        """On the common clock."""
        firsts = (market.times[market.first] for market in self.markets if market.first < market.bars)
        return Span(int(min(firsts)), self.panel.times - 1)

    @cached_property
    def buy_and_hold(self) -> Floats:
        """At each time of the span, the worth of 1 that is put equally into each market at its first close there.

        It is NaN if one of those closes is zero or less.
        """
        clock, total, count = np.arange(self.span.first, self.span.last + 1), np.zeros(1), 0
        for market in self.markets:
            if len(closes := market.columns["close"][market.first :]):
                held = closes[on_clock(pd.Index(market.times[market.first :]), pd.Index(clock))]
                total, count = total + held / (closes[0] if closes[0] > 0 else np.nan), count + 1
        return total / count

    @property
    def market(self) -> JobMarket:
        """The only one. The four properties below are its own."""
        (market,) = self.markets
        return market

    @property
    def columns(self) -> Mapping[str, Floats]:
        return self.market.columns

    @property
    def first(self) -> int:
        return self.market.first

    @property
    def costs(self) -> Costs:
        return self.market.costs

    @property
    def instrument(self) -> Instrument:
        return self.market.instrument

    def with_market(self, **changes: Any) -> Self:
        """`replace` for the only market."""
        return replace(self, markets=[replace(self.market, **changes)])


def market_data(job: Job, at: int = 0) -> MarketData:
    """One market's bars and costs as the trade loops take them."""
    market = job.markets[at]
    costs, instrument, nothing = market.costs, market.instrument, np.empty(0)
    has_carry = costs.funding or costs.borrow_rate or costs.swap_long or costs.swap_short
    tick, spread = instrument.tick or 0.0, 0.0 if isinstance(costs.spread, str) else costs.spread
    return MarketData(
        open=np.ascontiguousarray(market.columns["open"]),
        high=np.ascontiguousarray(market.columns["high"]),
        low=np.ascontiguousarray(market.columns["low"]),
        close=np.ascontiguousarray(market.columns["close"]),
        time=market.columns.get(TIME, nothing),
        funding=_each_bar(market, costs.funding) / (parse_duration(costs.funding_period) / 1000)
        if has_carry
        else nothing,
        half_spread=_each_bar(market, costs.spread) * job.surcharge / 2 if isinstance(costs.spread, str) else nothing,
        first=market.first,
        last=market.bars - 1,
        timeframe=market.timeframe / 1000,
        point_value=instrument.point_value,
        tick=tick,
        lot=instrument.lot or 0.0,
        margin=instrument.margin or 0.0,
        fee=costs.fee_bps / 10_000,
        fee_per_unit=costs.fee_per_unit,
        minimum_fee=costs.minimum_fee,
        slippage=costs.slippage_bps / 10_000,
        slippage_distance=costs.slippage_ticks * tick + spread * job.surcharge / 2,
        borrow=costs.borrow_rate / _YEAR,
        swap_long=costs.swap_long / _YEAR,
        swap_short=costs.swap_short / _YEAR,
        surcharge=job.surcharge,
    )


def _each_bar(market: JobMarket, cost: float | str) -> Floats:
    """A number, or a column: where that has no value, the last that it had."""
    if not isinstance(cost, str):
        return np.full(market.bars, cost)
    values = market.columns[cost]
    return values[np.maximum.accumulate(np.where(np.isnan(values), 0, np.arange(market.bars)))]


def _check_column(cost: str, name: str, columns: Mapping[str, Floats], first: int) -> None:
    def time(bar: np.integer) -> str:
        return str(np.datetime_as_string(np.datetime64(int(columns[TIME][bar]), "us"), "m"))

    if name not in columns:
        extras = [each for each in columns if each not in NOT_RATES]
        if not extras:
            raise InputError(
                f"{cost} names the column {name!r}, but the bars have no extra column. "
                f"Give a number, or keep a file's column with --columns {name}=HEADER."
            )
        raise unknown(f"column for {cost}", name, extras)
    values = columns[name]
    known = np.flatnonzero(~np.isnan(values))
    if not len(known):
        raise InputError(f"The {cost} column {name!r} has no value up to the span's end. Fill it, or give a number.")
    if known[0] > first:
        raise InputError(
            f"The {cost} column {name!r} has no value before {time(known[0])} UTC. Start the span there, or fill it."
        )
    if cost == "funding":
        wild, rule = np.flatnonzero(np.abs(values) >= 1), "A rate lies between -1 and 1: write 0.01% as 0.0001."
    else:
        wild, rule = np.flatnonzero(values < 0), "A spread is the ask less the bid, and is never negative."
    if len(wild):
        raise InputError(f"The {cost} column {name!r} holds {values[wild[0]]:g} at {time(wild[0])} UTC. {rule}")
