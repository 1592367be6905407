"""Bars for an export without --data. A script takes only their timeframe and calendar, so the prices are flat."""

import numpy as np
import pandas as pd

from backtest.data import ReadOptions, read_bars
from features.calendars import calendar_for
from features.durations import parse_duration

_DAY = 86_400 * 10**6  # in microseconds, like a calendar's times
_START = pd.Timestamp("2025-01-06").value // 1000


def stand_in_bars(timeframe: str, calendar: str | None) -> pd.DataFrame:
    length = parse_duration(timeframe) // 1000
    step = min(length, _DAY)
    end = _START + max(10 * _DAY, 30 * length)
    if calendar is None:
        times = np.arange(_START, end, step)
    else:
        hours = calendar_for(calendar, np.array([_START, end]), by_date=step == _DAY)
        stretches = zip(hours.opens, hours.closes, strict=True)
        times = np.concatenate([np.arange(start, stop, step) for start, stop in stretches if _START <= start < end])
    index = pd.to_datetime(times, unit="us", utc=True)
    bars = pd.DataFrame(100.0, index, ["open", "high", "low", "close", "volume"])
    return read_bars(bars, ReadOptions(timeframe=timeframe if length > _DAY else None), calendar=calendar).bars
