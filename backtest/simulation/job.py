"""Everything that a simulation needs besides the parameters."""

from dataclasses import dataclass, field

import numpy as np

from backtest.errors import InputError, unknown
from backtest.market.costs import NOT_RATES, Costs
from backtest.market.instruments import Instrument
from backtest.simulation.records import MarketData
from backtest.strategy.base import Strategy
from features.arrays import Floats
from features.durations import parse_duration
from features.series import TIME

_YEAR = 365.25 * 86_400 * 10**6  # in microseconds, like the bars' times


@dataclass(frozen=True, eq=False)
class Job:
    strategy: type[Strategy]
    columns: dict[str, Floats]
    """The bars up to the span's last, and none after it."""
    first: int
    """The span's first bar. Earlier ones only warm up the features."""
    timeframe: int
    costs: Costs
    cash: float
    surcharge: float = 1.0
    """Multiplies a spread, and the funding and swaps that are paid. Higher rates would raise those received too."""
    instrument: Instrument = field(default_factory=Instrument)

    def __post_init__(self) -> None:
        for cost, name in (("funding", self.costs.funding), ("spread", self.costs.spread)):
            if isinstance(name, str) and self.columns:  # on its way to a worker, a job has no columns
                _check_column(cost, name, self.columns, self.first)

    @property
    def bars(self) -> int:
        return len(self.columns["close"])


def market_data(job: Job) -> MarketData:
    """The bars and costs as the trade loop takes them."""
    costs, instrument, nothing = job.costs, job.instrument, np.empty(0)
    has_carry = costs.funding or costs.borrow_rate or costs.swap_long or costs.swap_short
    tick, spread = instrument.tick or 0.0, 0.0 if isinstance(costs.spread, str) else costs.spread
    return MarketData(
        open=job.columns["open"],
        high=job.columns["high"],
        low=job.columns["low"],
        close=job.columns["close"],
        time=job.columns.get(TIME, nothing),
        funding=_each_bar(job, costs.funding) / (parse_duration(costs.funding_period) / 1000) if has_carry else nothing,
        half_spread=_each_bar(job, costs.spread) * job.surcharge / 2 if isinstance(costs.spread, str) else nothing,
        first=job.first,
        last=job.bars - 1,
        timeframe=job.timeframe / 1000,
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


def _each_bar(job: Job, cost: float | str) -> Floats:
    """A number, or a column: where that has no value, the last that it had."""
    if not isinstance(cost, str):
        return np.full(job.bars, cost)
    values = job.columns[cost]
    return values[np.maximum.accumulate(np.where(np.isnan(values), 0, np.arange(job.bars)))]


def _check_column(cost: str, name: str, columns: dict[str, Floats], first: int) -> None:
    def time(bar: np.integer) -> str:
        return str(np.datetime_as_string(np.datetime64(int(columns[TIME][bar]), "us"), "m"))

    if name not in columns:
        extras = [each for each in columns if each not in NOT_RATES]
        if not extras:
            raise InputError(f"{cost} names the column {name!r}, but the bars have no extra column. Give a number.")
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
