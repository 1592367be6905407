"""An equity curve's drawdowns, and its returns by day. docs/analysis.md defines each figure."""

import numpy as np
import pandas as pd

from features.trading_dates import date_index


def drawdowns(equity: pd.Series) -> pd.DataFrame:
    """Every fall from a peak, deepest first. One that is not recovered lasts to the end."""
    values, times = equity.to_numpy(), equity.index
    falls = 1 - values / np.maximum.accumulate(values)
    edges = np.diff((falls > 0).astype(int), append=0)
    peaks, ends = np.flatnonzero(edges > 0), np.flatnonzero(edges < 0) + 1
    troughs = np.array([peak + falls[peak:end].argmax() for peak, end in zip(peaks, ends, strict=True)], dtype=int)
    lasts = np.minimum(ends, len(values) - 1)
    table = pd.DataFrame(
        {
            "depth": falls[troughs],
            "peak": times[peaks],
            "trough": times[troughs],
            "recovery": times[lasts].where(ends < len(values)),
            "bars": lasts - peaks,
            "duration": times[lasts] - times[peaks],
        }
    )
    return table.sort_values("depth", ascending=False, kind="stable", ignore_index=True)


def daily_returns(equity: pd.Series) -> pd.Series:
    """By trading date, or for shorter bars by the day in UTC. The curve's first point is the cash, and no return."""
    days = date_index(equity.index).tz_localize(None).normalize().rename("date")
    closes = equity.set_axis(days).iloc[1:].groupby(level=0).last()
    before = closes.shift(fill_value=equity.iloc[0])
    return (closes / before.where(before > 0) - 1).fillna(0.0).rename("returns")
