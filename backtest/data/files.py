"""Reads bars from CSV and Parquet files."""

import os
from pathlib import Path

import pandas as pd

from backtest.data.bars import check_bars
from backtest.errors import InputError

_PARQUET_MAGIC = b"PAR1"


def load_bars(path: str | os.PathLike[str]) -> pd.DataFrame:
    """The bars in a CSV or Parquet file, oldest first: a UTC index, and open, high, low, close and volume."""
    file = Path(path).expanduser()
    try:
        with file.open("rb") as stream:
            is_parquet = stream.read(len(_PARQUET_MAGIC)) == _PARQUET_MAGIC
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}. Check the path of the data file.") from error
    try:
        # The parser's default rounds the last digit wrongly. Blank lines are kept so that rows know their line.
        table = (
            pd.read_parquet(file)
            if is_parquet
            else pd.read_csv(
                file, float_precision="round_trip", skip_blank_lines=False, skipinitialspace=True, low_memory=False
            )
        )
    except (ValueError, OSError) as error:
        kind = "a Parquet file" if is_parquet else "comma-separated UTF-8 text with a header"
        raise InputError(f"Cannot read {file} as {kind}: {str(error).strip()}") from error
    if is_parquet:
        return check_bars(table, file=str(file), place=lambda row: f"row {row + 1}")
    if not isinstance(table.index, pd.RangeIndex):
        raise InputError(f"{file} has more values in a row than names in its header. Name every column.")
    table = table.dropna(how="all")
    return check_bars(table, file=str(file), place=lambda row: f"line {table.index[row] + 2}")
