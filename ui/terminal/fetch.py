"""The `fetch` command."""

import functools
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ui.terminal.command import advise, warn
from ui.terminal.options import Json
from ui.terminal.streams import printable, tell

_SECONDS_BETWEEN_LINES = 5.0

_Fetcher = Callable[[str, Path], dict[str, Any]]
"""Downloads a symbol into a file, and gives the summary."""


def fetch(
    symbols: Annotated[
        list[str], Argument(metavar="SYMBOL...", help="Such as ADA/USDT, ADA/USDT:USDT for the perpetual, or AAPL.")
    ],
    out: Annotated[
        Path, Option(metavar="PATH", help="A .csv or .parquet file, or a folder. A file that exists is extended.")
    ],
    exchange: Annotated[
        str, Option(metavar="NAME", help="Any that ccxt knows, such as binance; or yahoo, for stocks and funds.")
    ],
    timeframe: Annotated[
        str | None, Option(metavar="LENGTH", help="One that the exchange offers, such as 15m or 1h. Yahoo's is 1d.")
    ] = None,
    start: Annotated[
        str | None, Option("--from", metavar="TIME", help="In UTC.", show_default="the file's first bar")
    ] = None,
    end: Annotated[
        str | None, Option("--to", metavar="TIME", help="A date includes its whole day.", show_default="now")
    ] = None,
    as_json: Json = False,
) -> None:
    """Download bars from a crypto exchange or from Yahoo. No key is needed."""
    from backtest import InputError
    from backtest.data import ServiceError
    from ui.labels import span_text
    from ui.terminal import files, printing

    fetcher = _fetcher(exchange, timeframe, start, end)
    is_folder = len(symbols) > 1 or os.path.isdir(out.expanduser())  # Path's raises on a name that is too long
    targets = _files_in(out, symbols) if is_folder else {symbols[0]: out}
    for file in targets.values():
        files.check_output(file.expanduser(), [])
    advise(f"The same command goes on from the bars that are saved in {out}.")
    summaries, failed = [], []
    for symbol, file in targets.items():
        try:
            summaries.append(summary := fetcher(symbol, file))
        except InputError as error:
            if len(targets) == 1 or isinstance(error, ServiceError):
                raise
            tell(f"Error: {error}")
            failed.append(symbol)
            continue
        for message in summary["warnings"]:
            warn(message)
        if not as_json:
            span = span_text(summary["span"])
            printing.say(f"{file}: {summary['bars']:,} bars ({summary['added']:,} new), {span} UTC")
    if failed:
        raise InputError(f"{len(failed):,} of {len(targets):,} symbols were not downloaded: {', '.join(failed)}.")
    if as_json:
        printing.print_json({"out": str(out), "files": summaries} if is_folder else summaries[0])


def _files_in(folder: Path, symbols: list[str]) -> dict[str, Path]:
    """Each is named so that --universe knows its symbol. The folder is made."""
    from backtest import InputError

    if folder.suffix.lower() in (".csv", ".parquet") and not folder.expanduser().is_dir():
        raise InputError(f"Several symbols need a folder for --out, not the file {folder}.")
    owners: dict[str, str] = {}
    for symbol in symbols:
        name = re.sub(r"[^\w.^=&-]|^\.", "_", symbol.upper())
        if name in owners:
            raise InputError(f"{owners[name]} and {symbol} would both be saved as {name}.csv. Give each symbol once.")
        owners[name] = symbol
    try:
        folder.expanduser().mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}.") from error
    return {symbol: folder / f"{name}.csv" for name, symbol in owners.items()}


def _fetcher(exchange: str, timeframe: str | None, start: str | None, end: str | None) -> _Fetcher:
    from backtest import InputError
    from backtest.data import YAHOO, Download, Feed, download_from_yahoo

    if exchange.lower() == YAHOO:
        if timeframe not in (None, "1d"):
            raise InputError(f"Only 1d bars come from Yahoo, not {timeframe!r}. For longer ones, resample those.")
        return lambda symbol, file: download_from_yahoo(symbol, file, start, end, tell)
    if timeframe is None:
        raise InputError("Say which bars to download, such as --timeframe 1h.")
    connected = functools.cache(lambda: Feed(exchange, timeframe, tell))

    def from_exchange(symbol: str, file: Path) -> dict[str, Any]:
        download, feed = Download(file, start, end), connected()
        feed.select(symbol)
        with _progress(printable(f"{feed.symbol} {timeframe}")) as show:
            return download.run(feed, show)

    return from_exchange


@contextmanager
def _progress(title: str) -> Iterator[Callable[[float, int], None]]:
    """A bar in a terminal, and a line every few seconds elsewhere."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    console, next_line = Console(stderr=True), 0.0
    columns = BarColumn(bar_width=14), TextColumn("{task.description}", markup=False), TimeRemainingColumn()
    bar = Progress(*columns, console=console, transient=True, disable=not console.is_interactive)
    task = bar.add_task(title, total=1.0)

    def show(done: float, added: int) -> None:
        nonlocal next_line
        text = f"{title}: {done:.0%}, {added:,} new bars"
        bar.update(task, completed=done, description=text)
        if bar.disable and (time.monotonic() >= next_line or done == 1):
            next_line = time.monotonic() + _SECONDS_BETWEEN_LINES
            tell(text)

    with bar:
        yield show
