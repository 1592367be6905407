"""Times `load_bars` on five million rows of CSV in several dialects, each in a process of its own.

    python -m benchmarks.reading [--rows N] [--dialect NAME ...]

The target is under 10 seconds and 2 GiB. The exit status is 1 if a dialect misses it, or its bars come back changed.
"""

import argparse
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from backtest import load_bars

SECONDS, GIB = 10.0, 2.0
_ROWS_AT_ONCE = 250_000


@dataclass(frozen=True)
class Dialect:
    header: str
    times: str | None  # a strftime format, or milliseconds since 1970
    separator: str = ","
    decimal: str = "."
    spare_columns: int = 0
    encoding: str = "utf-8"


DIALECTS = {
    "iso": Dialect("timestamp,open,high,low,close,volume\n", "%Y-%m-%dT%H:%M:%SZ"),
    "epoch-wide": Dialect("", None, spare_columns=6),
    "two-columns": Dialect("", "%Y.%m.%d,%H:%M"),
    "european": Dialect("Datum;Eröffnung;Hoch;Tief;Schluss;Volumen\n", "%d.%m.%Y %H:%M", ";", ",", encoding="cp1252"),
}


def make_bars(rows: int) -> pd.DataFrame:
    random = np.random.default_rng(1)
    path = 30_000 * np.exp(np.cumsum(random.normal(0, 3e-4, rows + 1)))
    open_, close = path[:-1], path[1:]
    high, low = np.maximum(open_, close) + random.random(rows), np.minimum(open_, close) - random.random(rows)
    columns = {"open": open_, "high": high, "low": low, "close": close, "volume": random.lognormal(4, 1, rows)}
    index = pd.date_range(end="2025-01-01", periods=rows, freq="min", tz="UTC", unit="ns", name="timestamp")
    return pd.DataFrame(columns, index=index).round(4)


def write(path: Path, dialect: Dialect, rows: int) -> None:
    bars = make_bars(rows)
    with path.open("w", encoding=dialect.encoding) as stream:
        stream.write(dialect.header)
        for first in range(0, rows, _ROWS_AT_ONCE):
            stream.write("\n".join(_lines(bars.iloc[first : first + _ROWS_AT_ONCE], dialect).to_pylist()) + "\n")


def _lines(bars: pd.DataFrame, dialect: Dialect) -> Any:
    stamps = pa.array(bars.index.to_numpy("datetime64[s]"))
    milliseconds = stamps.cast(pa.timestamp("ms")).cast(pa.int64()).cast(pa.string())
    numbers = [pc.replace_substring(pa.array(bars[name]).cast(pa.string()), ".", dialect.decimal) for name in bars]
    times = milliseconds if dialect.times is None else pc.strftime(stamps, dialect.times)
    return pc.binary_join_element_wise(times, *numbers, *[milliseconds] * dialect.spare_columns, dialect.separator)


def measure(path: Path, rows: int) -> tuple[float, float, bool]:
    """Seconds, the process's peak memory in GiB, and whether every bar is as it was written."""
    began = time.perf_counter()
    bars = load_bars(path)
    seconds = time.perf_counter() - began
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return seconds, peak / 2**30, bars.equals(make_bars(rows))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=5_000_000, help="at least 30,000, so that days pass the 12th")
    parser.add_argument("--dialect", nargs="+", choices=DIALECTS, default=list(DIALECTS))
    options = parser.parse_args()
    passed = True
    print(f"{options.rows:,} rows; the target is {SECONDS:g} s and {GIB:g} GiB")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh,
    ):
        path = Path(folder, "bars.csv")
        for name in options.dialect:
            fresh.submit(write, path, DIALECTS[name], options.rows).result()
            seconds, peak, same = fresh.submit(measure, path, options.rows).result()
            verdict = "WRONG BARS" if not same else "met" if seconds < SECONDS and peak < GIB else "MISSED"
            passed &= verdict == "met"
            print(f"{name:12} {path.stat().st_size / 1e6:5.0f} MB {seconds:6.2f} s {peak:5.2f} GiB  {verdict}")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
