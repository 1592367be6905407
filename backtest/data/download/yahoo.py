"""Daily bars of stocks and funds, through yfinance.

They are adjusted, so each dividend changes all earlier prices: a file is downloaded anew, never extended.
"""

import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from backtest.data.bars import PRICES, STANDARD, frame_of, times_of
from backtest.data.download.bar_file import file_summary, read_bar_file, write_bar_file
from backtest.data.download.exchange import WAITS, ServiceError
from backtest.data.findings import Findings, counted
from backtest.data.span import Moment, bounds
from backtest.errors import InputError

YAHOO = "yahoo"  # as --exchange takes it

_HOW_TO_WRITE = "Write it as Yahoo does, like AAPL, BRK-B, SAP.DE or ^GSPC."
_DAY = pd.Timedelta(days=1)
_LONGEST_CLOSURE = pd.Timedelta(days=7)
_SAME_RETURNS = 1e-4  # the typical difference between two downloads of one market: Yahoo's prices have 32 bits


def download_from_yahoo(
    symbol: str, out: Path, start: Moment, end: Moment, tell: Callable[[str], None]
) -> dict[str, Any]:
    """The span is widened to that of a file which exists. Returns the summary that `Download.run` does."""
    if not re.fullmatch(r"[\w.^=&-]+", symbol):
        raise InputError(f"{symbol!r:.60} is no symbol. {_HOW_TO_WRITE}")
    out, findings = out.expanduser(), Findings()
    held = read_bar_file(out)
    asked = first = None if start is None else bounds(start, "start")[0].normalize()
    last = None if end is None else bounds(end, "end")[1].normalize()
    if first and last and last < first:
        raise InputError(f"The span from {start} to {end} is empty.")
    if len(held):
        first, last = min(first or held.index[0], held.index[0]), last and max(last, held.index[-1])
    bars = _bars(symbol, _patiently(symbol, first, last, tell), findings)
    _require_replaceable(out, held, bars, symbol)
    if asked and bars.index[0] > asked + _LONGEST_CLOSURE:
        findings.warnings.append(f"Less history than was asked for: {symbol} starts on {bars.index[0]:%Y-%m-%d}.")
    if bars.index[-1] < min(last or _now(), _now()) - _LONGEST_CLOSURE:
        findings.warnings.append(f"Less history than was asked for: {symbol} ends on {bars.index[-1]:%Y-%m-%d}.")
    write_bar_file(out, bars.join(held.drop(columns=list(STANDARD))))
    return file_summary(out, YAHOO, symbol.upper(), times_of(bars), len(held), findings)


def _patiently(
    symbol: str, first: pd.Timestamp | None, last: pd.Timestamp | None, tell: Callable[[str], None]
) -> pd.DataFrame:
    """Yahoo's finished days between those dates, at midnight in the exchange's zone."""
    try:
        import yfinance
    except ImportError as error:
        raise ServiceError(
            "Downloading from Yahoo needs yfinance. Install it with: pip install 'evoback[stocks]' "
            "(in a checkout: poetry install --extras stocks)."
        ) from error
    yfinance.config.debug.hide_exceptions = False  # or a failure would come back as a table without rows
    errors, waits = yfinance.exceptions, iter(WAITS)
    span = {"start": first and f"{first:%Y-%m-%d}", "end": last and f"{last + _DAY:%Y-%m-%d}"}
    while True:
        try:
            ticker = yfinance.Ticker(symbol)
            table: pd.DataFrame = ticker.history(None if first else "max", "1d", **span, actions=False, keepna=True)
            session = ticker.get_history_metadata()["currentTradingPeriod"]["regular"]
        except errors.YFTickerMissingError as error:
            raise InputError(
                f"Yahoo has no bars of {symbol!r} for that span ({error!s:.200}). It keeps few stocks that are no "
                f"longer listed. {_HOW_TO_WRITE}"
            ) from error
        except (errors.YFException, OSError, ValueError, KeyError) as error:  # the last two: not the usual JSON
            problem, wait = f"{type(error).__name__}: {error!s:.200}", next(waits, None)
            if wait is None:
                raise ServiceError(
                    f"Yahoo is not answering ({problem}). Check the network, and run the same command again later. If "
                    "that lasts, update yfinance."
                ) from error
            tell(f"{problem}. Trying again in {wait} s.")
            time.sleep(wait)
        else:
            is_open = _now() < session["end"]
            return table[table.index < session["end"].normalize()] if is_open and len(table) else table


def _bars(symbol: str, table: pd.DataFrame, findings: Findings) -> pd.DataFrame:
    """Each stamped with its date, at midnight in UTC."""
    table = table.rename(columns=str.lower)
    priced = table.dropna(subset=list(PRICES))
    if priced.empty:
        raise InputError(f"Yahoo has no finished bars of {symbol!r} for that span. Give an earlier --from.")
    if priceless := len(table) - len(priced):
        findings.warnings.append(f"Left out {counted(priceless, 'bar')} of {symbol} that Yahoo sent without prices.")
    dates = pd.DatetimeIndex(priced.index).tz_localize(None).normalize().to_numpy("M8[ns]").view(np.int64)
    return frame_of(dates, {name: priced[name].to_numpy(np.float64) for name in STANDARD})


def _require_replaceable(out: Path, held: pd.DataFrame, bars: pd.DataFrame, symbol: str) -> None:
    if len(lost := held.index.difference(bars.index)):
        raise InputError(
            f"{out} has {counted(len(lost), 'bar')} that Yahoo does not have for {symbol} (first at "
            f"{lost[0]:%Y-%m-%d %H:%M} UTC), and downloading would replace it. Remove it, or choose another --out."
        )
    ratios = (held["close"] / bars["close"]).dropna()
    if ratios.pct_change().abs().median() > _SAME_RETURNS:
        raise InputError(f"{out} holds another market: it does not move as {symbol} does. Choose another --out.")


def _now() -> pd.Timestamp:
    return pd.Timestamp.now("UTC")
