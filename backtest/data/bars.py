"""The form of bars: a UTC index of nanoseconds, and float64 prices, volume and extra columns."""

import numpy as np
import pandas as pd

from features.arrays import Floats, Ints

PRICES = ("open", "high", "low", "close")
STANDARD = (*PRICES, "volume")
ADJUSTED = "adj_close"
DAY = 86_400 * 10**9
EARLIEST, LATEST = -8_520_336_000 * 10**9, 7_258_118_400 * 10**9  # 1700 and 2200


def frame_of(times: Ints, columns: dict[str, Floats]) -> pd.DataFrame:
    index = pd.DatetimeIndex(times.view("datetime64[ns]"), tz="UTC", name="timestamp")
    return pd.DataFrame(columns, index=index, copy=False)


def times_of(bars: pd.DataFrame) -> Ints:
    return bars.index.to_numpy("datetime64[ns]").view(np.int64)


def is_traded(volume: Floats) -> bool:
    return bool((volume > 0).any())
