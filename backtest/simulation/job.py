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
    """Multiplies the funding that is paid. A higher rate would not do for that, since the other side receives it."""
    instrument: Instrument = field(default_factory=Instrument)

    def __post_init__(self) -> None:
        if isinstance(self.costs.funding, str) and self.columns:  # on its way to a worker, a job has no columns
            _check_funding(self.costs.funding, self.columns, self.first)

    @property
    def bars(self) -> int:
        return len(self.columns["close"])


def market_data(job: Job) -> MarketData:
    """The bars and costs as the trade loop takes them."""
    costs, time, funding = job.costs, np.empty(0), np.empty(0)
    if costs.funding or costs.borrow_rate:
        time, funding = job.columns[TIME], _funding_rates(job) / (parse_duration(costs.funding_period) / 1000)
    return MarketData(
        open=job.columns["open"],
        high=job.columns["high"],
        low=job.columns["low"],
        close=job.columns["close"],
        time=time,
        funding=funding,
        first=job.first,
        last=job.bars - 1,
        timeframe=job.timeframe / 1000,
        fee=costs.fee_bps / 10_000,
        slippage=costs.slippage_bps / 10_000,
        borrow=costs.borrow_rate / _YEAR,
        surcharge=job.surcharge,
    )


def _funding_rates(job: Job) -> Floats:
    """One for each bar: where the column has none, the last that it had."""
    if not isinstance(job.costs.funding, str):
        return np.full(job.bars, job.costs.funding)
    rates = job.columns[job.costs.funding]
    return rates[np.maximum.accumulate(np.where(np.isnan(rates), 0, np.arange(job.bars)))]


def _check_funding(name: str, columns: dict[str, Floats], first: int) -> None:
    def time(bar: np.integer) -> str:
        return str(np.datetime_as_string(np.datetime64(int(columns[TIME][bar]), "us"), "m"))

    if name not in columns:
        extras = [each for each in columns if each not in NOT_RATES]
        if not extras:
            raise InputError(f"funding names the column {name!r}, but the bars have no extra column. Give a number.")
        raise unknown("column for funding", name, extras)
    known, wild = np.flatnonzero(~np.isnan(columns[name])), np.flatnonzero(np.abs(columns[name]) >= 1)
    if not len(known):
        raise InputError(f"The funding column {name!r} has no value up to the span's end. Fill it, or give a number.")
    if known[0] > first:
        raise InputError(
            f"The funding column {name!r} has no value before {time(known[0])} UTC. Start the span there, or fill it."
        )
    if len(wild):
        raise InputError(
            f"The funding column {name!r} holds {columns[name][wild[0]]:g} at {time(wild[0])} UTC. "
            "A rate lies between -1 and 1: write 0.01% as 0.0001."
        )
