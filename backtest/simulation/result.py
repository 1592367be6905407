"""What a backtest returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from backtest.simulation import trade_loop as loop
from backtest.simulation.job import Job
from backtest.simulation.metrics import compute_metrics, curve_sums, metrics_dict
from backtest.simulation.records import TALLY_FIELDS
from backtest.simulation.simulator import Record
from backtest.strategy.base import Params
from features.arrays import Floats


@dataclass(frozen=True, eq=False)
class Result:
    params: Params
    """Every parameter, with windows in bars."""
    metrics: dict[str, float]
    trades: pd.DataFrame = field(repr=False)
    equity: pd.Series = field(repr=False)
    """The equity at each close of the span."""
    refused_entries: int
    """Entry signals that were dropped because a level was missing, or on the wrong side of the open."""
    levels: pd.DataFrame = field(repr=False)
    """For charts: each trade's `stop` and `target`, NaN where it had none."""


def result_of(job: Job, params: Params, record: Record, times: pd.DatetimeIndex, years: float) -> Result:
    """`times` are those of all the job's bars, and `years` is the length of its span."""
    return Result(
        params=params,
        metrics=metrics_dict(compute_metrics(record.tally[None], job, years)[0]),
        trades=trades_frame(record.fills, times),
        equity=pd.Series(record.equity, index=times[job.first :], name="equity"),
        refused_entries=int(record.tally[TALLY_FIELDS.index("refused")]),
        levels=levels_frame(record.fills),
    )


def join_records(records: Sequence[Record], bars: int) -> Record:
    """The records of consecutive spans as that of one span of so many bars. If they end sooner, it was by ruin."""
    equity = np.concatenate([record.equity for record in records])
    equity = np.pad(equity, (0, bars - len(equity)))
    sums = dict(zip(TALLY_FIELDS, np.sum([record.tally for record in records], axis=0), strict=True))
    tally = np.array(list((sums | curve_sums(equity)).values()))
    return Record(tally, np.concatenate([record.fills for record in records]), equity)


def levels_frame(log: Floats) -> pd.DataFrame:
    levels = log[:, [loop.STOP_PRICE, loop.TARGET_PRICE]]
    return pd.DataFrame(np.where(np.isfinite(levels), levels, np.nan), columns=["stop", "target"])


def trades_frame(log: Floats, times: pd.DatetimeIndex) -> pd.DataFrame:
    entries, exits, reasons = (log[:, each].astype(np.int64) for each in (loop.ENTRY_BAR, loop.EXIT_BAR, loop.REASON))
    return pd.DataFrame(
        {
            "side": np.where(log[:, loop.SIGN] > 0, "long", "short"),
            "entry_time": times[entries],
            "exit_time": times[exits],
            "entry_price": log[:, loop.ENTRY_PRICE],
            "exit_price": log[:, loop.EXIT_PRICE],
            "quantity": log[:, loop.QUANTITY],
            "pnl": log[:, loop.PNL],
            "return": log[:, loop.RETURN],
            "bars": exits - entries,
            "reason": np.array(loop.REASONS)[reasons],
        }
    )
