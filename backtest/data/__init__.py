"""Bars: reading, checking, resampling and downloading them. The rest of the project imports only these names.

`loading` runs the steps: `read` (rows of times and numbers from each file) -> `checks` -> `resampling`.
"""

from backtest.data.demo import demo_bars
from backtest.data.download import Download
from backtest.data.download.exchange import Feed
from backtest.data.loading import Reading, bars_already_warned_of, check_bars, load_bars, read_bars
from backtest.data.options import ReadOptions
from backtest.data.span import Moment, find_span, midnight_as_date

__all__ = [
    "Download",
    "Feed",
    "Moment",
    "ReadOptions",
    "Reading",
    "bars_already_warned_of",
    "check_bars",
    "demo_bars",
    "find_span",
    "load_bars",
    "midnight_as_date",
    "read_bars",
]
