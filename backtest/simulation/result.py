"""What a backtest returns."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from backtest.simulation import trade_loop as loop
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
    _levels: pd.DataFrame = field(repr=False)
    """For charts: each trade's `stop` and `target`, NaN where it had none."""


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
