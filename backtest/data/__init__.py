"""Bars: reading, checking, resampling and downloading them. The rest of the project imports only these names.

`loading` runs the steps: `read` (rows of times and numbers from each file) -> `checks` -> `resampling`.
"""

from backtest.data.demo import DEMO_BASKET, demo_bars, demo_basket
from backtest.data.download import Download
from backtest.data.download.exchange import Feed, ServiceError
from backtest.data.download.yahoo import YAHOO, download_from_yahoo
from backtest.data.loading import Reading, bars_already_warned_of, check_bars, load_bars, read_bars
from backtest.data.options import ReadOptions
from backtest.data.read.limits import check_basket_size
from backtest.data.read.symbols import SeveralSymbolsError
from backtest.data.span import Moment, find_span, midnight_as_date
from backtest.data.universe import Universe, load_universe, read_universe

__all__ = [
    "DEMO_BASKET",
    "YAHOO",
    "Download",
    "Feed",
    "Moment",
    "ReadOptions",
    "Reading",
    "ServiceError",
    "SeveralSymbolsError",
    "Universe",
    "bars_already_warned_of",
    "check_bars",
    "check_basket_size",
    "demo_bars",
    "demo_basket",
    "download_from_yahoo",
    "find_span",
    "load_bars",
    "load_universe",
    "midnight_as_date",
    "read_bars",
    "read_universe",
]
