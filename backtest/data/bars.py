"""Turns a table into checked bars: a UTC index in order, and float64 open, high, low, close and volume."""

import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from backtest.data.times import parse_times
from backtest.errors import DataWarning, InputError
from features.backend import Floats

PRICES = ("open", "high", "low", "close")
TIME_NAMES = ("timestamp", "datetime", "date", "time", "open_time", "open time")
_MOST_WIDENED = 0.05  # of a file's bars; more than that means that its columns are mixed up


def check_bars(
    table: pd.DataFrame, *, file: str | None = None, place: Callable[[int], str] | None = None
) -> pd.DataFrame:
    """A checked copy of the table. `file` and `place` name it and its rows in messages."""
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"The bars must be a pandas DataFrame, not {type(table).__name__}. load_bars() reads a file.")
    source = file or "The DataFrame"
    row_name = place or (lambda row: f"row {row}")

    def fail(row: int, problem: str) -> InputError:
        return InputError(f"{source}, {row_name(row)}: {problem}")

    found = _named_columns(table, source)
    missing = [name for name in PRICES if name not in found]
    if missing:
        raise InputError(
            f"{source} has no {' or '.join(map(repr, missing))} column. Its columns are: "
            f"{', '.join(map(str, table.columns)):.200}. Name them timestamp, open, high, low, close and volume."
        )
    if table.empty:
        raise InputError(f"{source} holds no bars.")
    times = parse_times(_time_column(table, found, source), fail)
    columns = {name: _numbers(found[name], name, fail) for name in (*PRICES, "volume") if name in found}

    order = np.argsort(times, kind="stable")
    repeats = np.flatnonzero(np.diff(times[order]) == 0)
    if len(repeats):
        earlier, later = order[repeats[0]], order[repeats[0] + 1]
        when = pd.Timestamp(times[later], tz="UTC")
        raise fail(int(later), f"the time {when} is also at {row_name(int(earlier))}. Keep one bar for each time.")
    _widen(columns, source, strict=file is not None)
    index = pd.DatetimeIndex(times[order].view("datetime64[ns]"), tz="UTC", name="timestamp")
    return pd.DataFrame({name: values[order] for name, values in columns.items()}, index=index)


def bars_already_warned_of() -> AbstractContextManager[object]:
    """Silences repairs while bars are checked for a second time."""
    return warnings.catch_warnings(action="ignore", category=DataWarning)


def _named_columns(table: pd.DataFrame, source: str) -> dict[str, pd.Series]:
    found: dict[str, pd.Series] = {}
    for label, values in table.items():
        name = str(label).strip().lower()
        if name in found and name in (*PRICES, "volume", *TIME_NAMES):
            raise InputError(f"{source} has two {name!r} columns. Keep one.")
        found[name] = values
    return found


def _time_column(table: pd.DataFrame, found: dict[str, pd.Series], source: str) -> pd.Series:
    if isinstance(table.index, pd.DatetimeIndex):
        return table.index.to_series()
    if "date" in found and "time" in found and not {"timestamp", "datetime"} & set(found):
        return found["date"].astype(str).str.strip() + " " + found["time"].astype(str).str.strip()
    for name in TIME_NAMES:
        if name in found:
            return found[name]
    if str(table.index.name).lower() in TIME_NAMES:
        return table.index.to_series()
    for name in ("", "unnamed: 0"):  # an index that pandas wrote without a name; numbers there are just row numbers
        if name in found and not pd.api.types.is_numeric_dtype(found[name]):
            return found[name]
    raise InputError(f"{source} has no times. Add a 'timestamp' column, or give a DataFrame a DatetimeIndex.")


def _numbers(column: pd.Series, name: str, fail: Callable[[int, str], InputError]) -> Floats:
    """The column as floats. Only volume may have gaps."""
    if pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column):
        values: Floats = column.to_numpy(dtype=np.float64, na_value=np.nan, copy=True)
    else:
        values = np.array([_parse_number(text) for text in column.astype(str)], dtype=np.float64)
    bad: NDArray[np.bool_] = ~np.isfinite(values)
    blank = column.isna().to_numpy()
    if name == "volume":
        bad &= ~blank
    if bad.any():
        row = int(np.argmax(bad))
        what = "is missing" if blank[row] else f"is {str(column.iloc[row])!r:.40}, not a finite number"
        raise fail(row, f"the {name} {what}. Correct or remove that bar ({bad.sum():,} in all are like it).")
    return values


def _parse_number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return np.nan  # the caller reports it, with its row


def _widen(columns: dict[str, Floats], source: str, *, strict: bool) -> None:
    prices = [columns[name] for name in PRICES]
    high, low = np.maximum.reduce(prices), np.minimum.reduce(prices)
    count = int(np.count_nonzero((high != columns["high"]) | (low != columns["low"])))
    if not count:
        return
    fact = f"{source} has {count:,} of {len(high):,} bars whose high and low do not hold the other prices"
    if strict and count > max(2, _MOST_WIDENED * len(high)):
        raise InputError(f"{fact}. So many mean that the columns are mixed up: check the header.")
    warnings.warn(f"{fact}; they were widened.", DataWarning, stacklevel=4)
    columns["high"], columns["low"] = high, low
