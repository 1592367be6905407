"""The file that a download fills. It is only ever replaced whole, so it is never left half written."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from backtest.data.bars import STANDARD, frame_of, times_of
from backtest.data.checks import describe_gaps
from backtest.data.findings import Findings, iso_time
from backtest.data.options import ReadOptions
from backtest.data.read.files import Source
from backtest.data.read.folders import read_files
from backtest.errors import InputError
from features.arrays import Ints

_LARGEST_EXACT = 2**53  # a whole number past it would be rewritten as another


def read_bar_file(path: Path) -> pd.DataFrame:
    """The bars that it holds already, unrepaired. A file that would lose anything by being rewritten is refused."""
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"--out must end in .csv or .parquet, not {path.name!r}.")
    if path.exists() and not path.is_file():
        raise InputError(f"Cannot extend {path}: it is not an ordinary file. Choose another --out.")
    if not path.exists() or not path.stat().st_size:
        return frame_of(np.empty(0, np.int64), {name: np.empty(0) for name in STANDARD})
    source = Source(str(path), lambda: path.open("rb"), path.stat().st_size)
    (rows,) = read_files([source], str(path), ReadOptions(), keep_all=True)
    found = rows.description
    labels = found["columns"]
    is_ours = labels["time"] == "timestamp" and all(labels.get(name) == name for name in STANDARD)
    is_ours &= not found["unused_columns"] and not any(
        (abs(each) >= _LARGEST_EXACT).any() for each in rows.extras.values()
    )
    if not is_ours or found["format"] != path.suffix.lower()[1:] or rows.findings != Findings():
        raise InputError(
            f"{path} is not a plain table of timestamp,{','.join(STANDARD)} and other numbers, and extending it would "
            "rewrite it as one. Choose another --out."
        )
    if not (np.diff(rows.times) > 0).all():
        raise InputError(
            f"{path} is not in order of time, one row for each, so it is not extended. Choose another --out."
        )
    return frame_of(rows.times, rows.values | {labels[name]: values for name, values in rows.extras.items()})


def write_bar_file(path: Path, bars: pd.DataFrame) -> None:
    target = path.resolve()
    draft = target.with_name(f".{os.getpid()}.{target.name}")
    try:
        with draft.open("wb") as stream:
            if path.suffix.lower() == ".parquet":
                bars.to_parquet(stream)
            else:
                stream.write(bars[:0].to_csv(lineterminator="\n").encode())
                options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
                pyarrow.csv.write_csv(_as_text(bars), stream, options)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        draft.unlink(missing_ok=True)


def file_summary(path: Path, exchange: str, symbol: str, times: Ints, had: int, findings: Findings) -> dict[str, Any]:
    """As `fetch --json` prints it. The file `had` so many bars before."""
    return {
        "out": str(path),
        "exchange": exchange,
        "symbol": symbol,
        "bars": len(times),
        "added": len(times) - had,
        "span": {"from": iso_time(times[0]), "to": iso_time(times[-1])},
        "gaps": describe_gaps(times, str(path), findings),
        "warnings": findings.warnings,
    }


def _as_text(bars: pd.DataFrame) -> object:
    times = times_of(bars)
    stamps = pa.array(times.view("datetime64[ns]")).cast(pa.timestamp("ns" if (times % 10**9).any() else "s"))
    iso = pc.binary_join_element_wise(pc.replace_substring(stamps.cast(pa.string()), " ", "T"), "Z", "")
    return pa.table({"timestamp": iso} | {name: pa.array(bars[name], from_pandas=True) for name in bars})
