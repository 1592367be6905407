"""Reads a column of times: datetimes, ISO 8601 text, or numbers since 1970. A time without a zone is UTC."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from backtest.errors import InputError
from features.backend import Ints

_EARLIEST, _LATEST = pd.Timestamp("1700-01-01", tz="UTC"), pd.Timestamp("2200-01-01", tz="UTC")


def parse_times(column: pd.Series, fail: Callable[[int, str], InputError]) -> Ints:
    """Nanoseconds since 1970, UTC. `fail` makes the error for a row."""
    if pd.api.types.is_numeric_dtype(column):
        times = _from_numbers(column)
    elif pd.api.types.is_datetime64_any_dtype(column):
        times = pd.to_datetime(column, utc=True)
    else:
        times = _from_iso(column.astype(str).str.strip())
    bad = ~times.between(_EARLIEST, _LATEST).to_numpy()
    if bad.any():
        row = int(np.argmax(bad))
        raise fail(
            row,
            f"cannot read the time {str(column.iloc[row])!r:.60}. Write times like 2024-12-01 or "
            "2024-12-01T09:30:00Z, or as seconds, milliseconds, microseconds or nanoseconds since 1970.",
        )
    return np.asarray(times.dt.as_unit("ns").dt.tz_localize(None)).view(np.int64)


def _from_iso(text: pd.Series) -> pd.Series:
    return pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")


def _from_numbers(column: pd.Series) -> pd.Series:
    """Each number's unit follows from its size, which is unambiguous from 1974 to 2200."""
    size = column.to_numpy(dtype=np.float64, na_value=np.nan)
    for digits, layout in ((8, "%Y%m%d"), (12, "%Y%m%d%H%M"), (14, "%Y%m%d%H%M%S")):
        if ((size >= 17 * 10 ** (digits - 2)) & (size < 22 * 10 ** (digits - 2)) & (size % 1 == 0)).all():
            return pd.to_datetime(column.astype(np.int64).astype(str), format=layout, utc=True, errors="coerce")
    nanoseconds = np.full(len(size), np.iinfo(np.int64).min)  # NaT
    for unit in (10**9, 10**6, 10**3, 1):
        rows = (size >= 1e17 / unit) & (size < _LATEST.value / unit)
        fraction = np.round(size[rows] % 1 * unit, -3)  # a float holds no more than microseconds
        nanoseconds[rows] = column[rows].to_numpy(dtype=np.int64) * unit + fraction.astype(np.int64)
    return pd.to_datetime(pd.Series(nanoseconds.view("datetime64[ns]")), utc=True)
