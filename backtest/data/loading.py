"""Reads bars from files or a DataFrame, and says how they were understood."""

import os
import warnings
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from backtest.data.bars import ADJUSTED, EARLIEST, LATEST, PRICES, STANDARD, times_of
from backtest.data.checks import checked_bars, describe_gaps, warn_of_odd_prices
from backtest.data.findings import Findings, iso_time
from backtest.data.options import ReadOptions
from backtest.data.read.files import find_sources
from backtest.data.read.folders import read_files
from backtest.data.read.formats.frames import read_frame
from backtest.data.read.names import RESERVED, meaning
from backtest.data.read.rows import Dialect, Rows, read_rows
from backtest.data.read.table import FRAME, Cells
from backtest.data.read.times import STATED
from backtest.data.resampling import resample
from backtest.data.stamps import stamped_at_start
from backtest.errors import DataWarning, InputError
from features.durations import commonest_gap, format_duration

_REPAIRS = ("blank_rows", "text_rows", "rows_without_prices", "duplicates", "widened", "adjusted", "unfinished")


@dataclass(frozen=True)
class Reading:
    """`description` is plain data, as `data --json` prints it."""

    bars: pd.DataFrame
    description: dict[str, Any]
    end: pd.Timestamp
    """When the last row's bar closes, before any resampling."""
    source_index: pd.Index
    """The times before any resampling, among which the gaps were found."""


def load_bars(
    path: str | os.PathLike[str] | pd.DataFrame,
    *,
    timeframe: str | timedelta | None = None,
    tz: str | None = None,
    columns: str | None = None,
    date_format: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    adjust: bool = False,
    stamps: str | None = None,
    symbol: str | None = None,
) -> pd.DataFrame:
    """The bars in a file, a folder, a glob or a DataFrame, oldest first: a UTC index, prices, and volume if it has any.

    Further columns of numbers follow under their lower-cased names, except for vendors' bookkeeping.

    timeframe: resample to longer bars, such as "1h".
    tz: the zone of times that state none, such as "America/New_York". Otherwise they are UTC.
    columns: which is which: "time,open,high,low,close,volume" in order, or "close=Last,volume=7". Any other
        name keeps a column under that name: "oi=OPENINT".
    date_format: a `strptime` format for the dates, such as "%d/%m/%Y".
    decimal: the decimal mark, "." or ",".
    encoding: that of a text file, such as "cp1252", where it is detected wrongly.
    adjust: scale all four prices to the adjusted close.
    stamps: whether a time marks the "start" of its bar, as is assumed, or its "end". The index always holds starts.
    symbol: the market to read, from a table or a folder that holds several.

    What cannot be read for certain is an `InputError`. Repairs are warnings, as is what looks wrong.
    """
    options = ReadOptions(
        timeframe=timeframe,
        tz=tz,
        columns=columns,
        date_format=date_format,
        decimal=decimal,
        encoding=encoding,
        adjust=adjust,
        stamps=stamps,
        symbol=symbol,
    )
    found = read_bars(path, options)
    for message in found.description["warnings"]:
        warnings.warn(message, DataWarning, stacklevel=2)
    return found.bars


def read_bars(
    path: str | os.PathLike[str] | pd.DataFrame,
    options: ReadOptions,
    *,
    name: str | None = None,
    calendar: str | None = None,
) -> Reading:
    """As `load_bars`, but its warnings are only in the description. `name` stands for the path in messages."""
    findings = Findings()
    if isinstance(path, pd.DataFrame):
        source, parts = name or FRAME, [read_rows(read_frame(path), options, Dialect())]
    else:
        source = name or str(path)
        parts = read_files(find_sources(as_path(path), findings, name), source, options)
    return reading_of(parts, source, options, calendar, findings)


def as_path(path: object) -> Path:
    if isinstance(path, str | os.PathLike) and os.fspath(path):
        return Path(path)
    raise InputError(f"The bars must be given as the path of a file or folder, or a DataFrame, not {path!r:.60}.")


def reading_of(
    parts: list[Rows], source: str, options: ReadOptions, calendar: str | None, findings: Findings
) -> Reading:
    """One market from its rows. It empties `parts`, to free their memory."""
    files = [part.description for part in parts]
    is_file = files[0]["format"] != "DataFrame"
    bars = checked_bars(parts, source, findings, strict=is_file)
    parts.clear()
    if options.stamps == "end":
        states_zone = all(file["zone"] == STATED for file in files)
        bars = stamped_at_start(bars, options.zone, source, findings, states_zone=states_zone)
    source_index, original = bars.index, times_of(bars)
    of_files = findings if is_file else Findings()  # a DataFrame's gaps and jumps are no warning
    gaps = describe_gaps(original, source, of_files)
    warn_of_odd_prices(bars, source, of_files)
    if options.timeframe is not None:
        bars = resample(bars, options, calendar, source, findings)
    times = times_of(bars)
    steps = [commonest_gap(each) for each in (times, original)]
    return Reading(
        bars,
        {
            "source": source,
            "bars": len(bars),
            "span": {"from": iso_time(times[0]), "to": iso_time(times[-1])},
            "timeframe": steps[0] and format_duration(steps[0]),
            "source_timeframe": steps[1] and format_duration(steps[1]),
            "columns": _columns_kept(files, bars, options),
            "zone": "; ".join(dict.fromkeys(file["zone"] for file in files)),
            "gaps": gaps,
            "repairs": {kind: findings.repairs[kind] for kind in _REPAIRS},
            "notes": findings.notes,
            "warnings": findings.warnings,
            "files": files,
        },
        pd.Timestamp(int(original[-1]) + (steps[1] or 0), tz="UTC"),
        source_index,
    )


def check_bars(table: pd.DataFrame) -> pd.DataFrame:
    """A checked copy of a DataFrame. Its repairs make one warning, at the line that called this one's caller.

    It keeps every column of numbers, whatever its name: here no option could ask for one, and `load_bars` has chosen.
    """
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"The bars must be a pandas DataFrame, not {type(table).__name__}. load_bars() reads a file.")
    findings = Findings()
    rows = _plain_rows(table) or read_rows(read_frame(table), ReadOptions(), Dialect(), keep_all=True)
    bars = checked_bars([rows], FRAME, findings, strict=False)
    if findings.warnings:
        warnings.warn(" ".join(findings.warnings), DataWarning, stacklevel=3)
    return bars


def bars_already_warned_of() -> AbstractContextManager[object]:
    """Silences repairs while bars are checked for a second time."""
    return warnings.catch_warnings(action="ignore", category=DataWarning)


def _plain_rows(table: pd.DataFrame) -> Rows | None:
    """The rows of a frame like those that `load_bars` returns, in which there is nothing to work out."""
    index, names = table.index, tuple(table.columns)
    standard = STANDARD if names[:5] == STANDARD else PRICES
    further = names[len(standard) :]
    if names[:4] != PRICES or not table.columns.is_unique or any(kind != np.float64 for kind in table.dtypes):
        return None
    if not all(isinstance(name, str) and name and name == name.strip().lower() for name in further):
        return None
    if any(name in RESERVED or (standard == PRICES and meaning(name).role == "volume") for name in further):
        return None
    if not isinstance(index, pd.DatetimeIndex) or table.empty or index.hasnans:
        return None
    if not EARLIEST <= index.min().timestamp() * 1e9 <= index.max().timestamp() * 1e9 < LATEST:
        return None  # as nanoseconds, such times might wrap around
    times, values = times_of(table), {str(name): column.to_numpy() for name, column in table.items()}
    if not all(np.isfinite(values[name]).all() for name in PRICES):
        return None
    if any(np.isinf(values[name]).any() for name in names[4:]):
        return None
    extras = {name: values.pop(name) for name in further}
    return Rows(times, values, Cells(FRAME, {}, np.arange(len(times)), "row"), extras=extras)


def _columns_kept(files: list[dict[str, Any]], bars: pd.DataFrame, options: ReadOptions) -> dict[str, str]:
    """Each with its label in the first file that has it."""
    labels = {name: label for file in reversed(files) for name, label in file["columns"].items()}
    return {name: labels[name] for name in ("time", *bars.columns, *[ADJUSTED] * options.adjust)}
