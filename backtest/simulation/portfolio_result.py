"""What a portfolio's backtest returns. docs/trading-rules.md defines its figures."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from backtest.market.market import years_of
from backtest.market.markets import Markets
from backtest.simulation.excursions import excursions
from backtest.simulation.job import Job
from backtest.simulation.records import ENTRY, TALLY_FIELDS, Fills
from backtest.simulation.result import Result, fills_frame, levels_frame, summary_of, trades_frame
from backtest.simulation.simulator import Record
from backtest.simulation.trades import trades_of
from backtest.strategy.base import Params
from features.arrays import Floats


@dataclass(frozen=True, eq=False, repr=False)
class PortfolioResult(Result):
    """That of several markets in one account. Its `trades` and `fills` begin with the column `market`."""

    contributions: pd.DataFrame
    """Each market's `trades`, `pnl`, `fees`, and `contribution`: its part of the total return."""
    weights: pd.DataFrame
    """A column for each market: its position's value over the equity at each close, negative for a short."""
    buy_and_hold: pd.Series
    """The worth of the cash, if an equal share had been put into each market at its first close in the span."""
    turnover: float
    """Half of the value that was bought and sold in a year, as a share of the equity."""
    scaled_weights: int
    """How often the target weights summed to more than the leverage, and were scaled down."""

    @property
    def exposure(self) -> pd.Series:
        """The value of all positions over the equity at each close. Shorts add to it as longs do."""
        return self.weights.abs().sum(axis=1).rename("exposure")

    @property
    def positions(self) -> pd.Series:
        """How many are held at each close."""
        return self.weights.ne(0).sum(axis=1).rename("positions")


def portfolio_result(job: Job, params: Params, record: Record, markets: Markets) -> PortfolioResult:
    """`markets` are those of the job."""
    clock, names = markets.span_times, pd.Index([market.name for market in markets], name="market")
    years = years_of(clock)
    # With all markets' bars numbered as one series, their fills and trades are read as those of one market.
    times = markets.members[0].times.append([market.times for market in markets.members[1:]])
    fills = record.fills.copy()
    fills["bar"] += np.cumsum([0, *(market.bars for market in job.markets)])[fills["market"]]
    grouped = np.argsort(fills["market"], kind="stable")
    trades, entries = trades_of(fills[grouped]), grouped[fills["reason"][grouped] == ENTRY]
    more = excursions(trades, fills[grouped], record.levels[grouped], job.markets)

    def named(frame: pd.DataFrame, rows: Fills) -> pd.DataFrame:
        frame.insert(0, "market", names[rows["market"]])
        return frame

    def as_entered(frame: pd.DataFrame) -> pd.DataFrame:
        return frame.iloc[np.argsort(entries)].reset_index(drop=True)

    return PortfolioResult(
        **summary_of(job, params, record, years),
        trades=as_entered(named(trades_frame(trades, pd.DatetimeIndex(times), more), trades.entries)),
        fills=named(fills_frame(fills, pd.DatetimeIndex(times)), fills),
        equity=pd.Series(record.equity, index=clock, name="equity"),
        levels=as_entered(levels_frame(trades, record.levels[entries])),
        bar_levels=pd.DataFrame(index=clock),
        closes=[market.bars["close"] for market in markets],
        contributions=_contributions(fills, job.cash, names),
        weights=pd.DataFrame(weights_at_closes(job, record), index=clock, columns=names),
        buy_and_hold=pd.Series(job.cash * job.buy_and_hold, index=clock, name="buy_and_hold"),
        turnover=_traded(job, record) / 2 / years,
        scaled_weights=int(record.tally[TALLY_FIELDS.index("scaled_weights")]),
    )


def weights_at_closes(job: Job, record: Record) -> Floats:
    """[time of the span, market]: the value that is held after that close's fills, over the equity. 0 after ruin."""
    clock = np.arange(job.span.first, job.span.last + 1)
    values = np.zeros((len(job.markets), len(clock)))
    for at, fills in _by_market(record.fills):
        market, bars = job.markets[at], np.searchsorted(job.markets[at].times, clock, side="right") - 1
        units = np.append(0.0, fills["position"])[np.searchsorted(fills["bar"], bars, side="right")]
        values[at] += units * np.abs(market.columns["close"][bars]) * market.instrument.point_value  # never -0.0
    return np.divide(values, record.equity, out=np.zeros(values.shape), where=record.equity > 0).T


def _by_market(fills: Fills) -> list[tuple[int, Fills]]:
    """Those that have any."""
    grouped = fills[np.argsort(fills["market"], kind="stable")]
    numbers, starts = np.unique(grouped["market"], return_index=True)
    return list(zip(numbers.tolist(), np.split(grouped, starts)[1:], strict=True))


def _traded(job: Job, record: Record) -> float:
    """The sum of each fill's value over the equity at the close before it."""
    total = 0.0
    for at, fills in _by_market(record.fills):
        equity = record.equity[np.maximum(job.markets[at].times[fills["bar"]] - job.span.first - 1, 0)]
        values = np.abs(fills["quantity"] * fills["price"]) * job.markets[at].instrument.point_value
        total += float((values / equity).sum())
    return total


def _contributions(fills: Fills, cash: float, names: pd.Index) -> pd.DataFrame:
    def total(values: Floats) -> Floats:
        return np.bincount(fills["market"], values, len(names)).astype(float)

    pnl = total(fills["pnl"])
    trades = total((fills["reason"] == ENTRY).astype(float)).astype(int)
    columns = {"trades": trades, "pnl": pnl, "fees": total(fills["fee"] + fills["carry"]), "contribution": pnl / cash}
    return pd.DataFrame(columns, index=names)
