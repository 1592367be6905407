"""What a backtest returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from backtest.market.costs import Costs
from backtest.simulation.dropped_signals import CAUSES
from backtest.simulation.job import Job
from backtest.simulation.metrics import compute_metrics, curve_sums, metrics_dict
from backtest.simulation.records import ENTRY, REASONS, TALLY_FIELDS
from backtest.simulation.simulator import Record
from backtest.simulation.trades import Trades, trades_of
from backtest.strategy.base import Params


@dataclass(frozen=True, eq=False)
class Result:
    params: Params
    """Every parameter, with windows in bars."""
    metrics: dict[str, float]
    trades: pd.DataFrame = field(repr=False)
    equity: pd.Series = field(repr=False)
    """The equity at each close of the span."""
    dropped_signals: dict[str, int]
    """The entry signals that could not be acted on, by cause."""
    costs: Costs | None = field(repr=False)
    """None for several markets whose costs differ."""
    levels: pd.DataFrame = field(repr=False)
    """For charts: each trade's `stop` and `target`, NaN where it had none."""

    @property
    def refused_entries(self) -> int:
        """Entry signals that were dropped because a level was missing, or on the wrong side of the open."""
        return self.dropped_signals["levels"]


def result_of(job: Job, params: Params, record: Record, times: pd.DatetimeIndex, years: float) -> Result:
    """`times` are those of all the job's bars, and `years` is the length of its span."""
    trades = trades_of(record.fills)
    return Result(
        params=params,
        metrics=metrics_dict(compute_metrics(record.tally[None], job, years)[0]),
        trades=_trades_frame(trades, times),
        equity=pd.Series(record.equity, index=times[job.first :], name="equity"),
        dropped_signals={cause: int(record.tally[TALLY_FIELDS.index(f"dropped_{cause}")]) for cause in CAUSES},
        costs=job.costs,
        levels=_levels_frame(record, trades),
    )


def join_records(records: Sequence[Record], bars: int) -> Record:
    """The records of consecutive spans as that of one span of so many bars. If they end sooner, it was by ruin."""
    equity = np.concatenate([record.equity for record in records])
    equity = np.pad(equity, (0, bars - len(equity)))
    sums = dict(zip(TALLY_FIELDS, np.sum([record.tally for record in records], axis=0), strict=True))
    tally = np.array(list((sums | curve_sums(equity)).values()))
    fills = np.concatenate([record.fills for record in records])
    return Record(tally, fills, np.concatenate([record.levels for record in records]), equity)


def _levels_frame(record: Record, trades: Trades) -> pd.DataFrame:
    placed = record.levels[record.fills["reason"] == ENTRY]
    prices = {role: trades.sign * placed[role] for role in ("stop", "target")}
    return pd.DataFrame({role: np.where(np.isfinite(each), each, np.nan) for role, each in prices.items()})


def _trades_frame(trades: Trades, times: pd.DatetimeIndex) -> pd.DataFrame:
    entries, exits = trades.entries, trades.exits
    return pd.DataFrame(
        {
            "side": np.where(trades.sign > 0, "long", "short"),
            "entry_time": times[entries["bar"]],
            "exit_time": times[exits["bar"]],
            "entry_price": entries["price"],
            "exit_price": exits["price"],
            "quantity": trades.quantity,
            "pnl": trades.pnl,
            "return": trades.returns,
            "bars": exits["bar"] - entries["bar"],
            "reason": np.array(REASONS)[exits["reason"]],
        }
    )
