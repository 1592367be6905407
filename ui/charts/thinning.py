"""Cuts long series down to what a screen can show. No high or low is lost."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

MOST_POINTS, MOST_CANDLES = 2_000, 400


def extremes(values: NDArray[np.float64], most: int) -> NDArray[np.intp]:
    """In order, the positions of both ends and of the lowest and highest value of each of `most` / 2 stretches.

    A stretch without any value keeps one of its gaps, so that no line is drawn across it.
    """
    count = len(values)
    if count <= most:
        return np.arange(count)
    size = -(-2 * count // (most - 2))
    rows = np.pad(values, (0, -count % size), constant_values=np.nan).reshape(-1, size)
    known, starts = np.isfinite(rows), np.arange(0, count, size)
    lowest, highest = np.where(known, rows, np.inf).argmin(axis=1), np.where(known, rows, -np.inf).argmax(axis=1)
    return np.unique(np.concatenate([[0, count - 1], starts + lowest, starts + highest]))


def thin(series: pd.Series, most: int = MOST_POINTS) -> pd.Series:
    return series.iloc[extremes(series.to_numpy(dtype=np.float64), most)]


def bars_per_candle(count: int) -> int:
    return max(1, -(-count // MOST_CANDLES))


def candles(bars: pd.DataFrame) -> pd.DataFrame:
    """Neighbouring bars merged, each candle at the time of its first."""
    starts = np.arange(0, len(bars), bars_per_candle(len(bars)))
    merged = {
        "open": bars["open"].to_numpy()[starts],
        "high": np.maximum.reduceat(bars["high"].to_numpy(), starts),
        "low": np.minimum.reduceat(bars["low"].to_numpy(), starts),
        "close": bars["close"].to_numpy()[np.append(starts[1:], len(bars)) - 1],
    }
    return pd.DataFrame(merged, index=bars.index[starts])
