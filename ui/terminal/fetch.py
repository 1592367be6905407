"""The `fetch` command."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ui.terminal.command import advise
from ui.terminal.options import Json
from ui.terminal.streams import printable, tell

_SECONDS_BETWEEN_LINES = 5.0


def fetch(
    symbol: Annotated[str, Argument(metavar="SYMBOL", help="Such as ADA/USDT, or ADA/USDT:USDT for the perpetual.")],
    out: Annotated[Path, Option(metavar="FILE", help="A .csv or .parquet file. One that exists is extended.")],
    exchange: Annotated[str, Option(metavar="NAME", help="Any exchange that ccxt knows, such as binance.")],
    timeframe: Annotated[str, Option(metavar="LENGTH", help="One that the exchange offers, such as 15m, 1h or 1d.")],
    start: Annotated[
        str | None, Option("--from", metavar="TIME", help="In UTC.", show_default="the file's first bar")
    ] = None,
    end: Annotated[
        str | None, Option("--to", metavar="TIME", help="A date includes its whole day.", show_default="now")
    ] = None,
    as_json: Json = False,
) -> None:
    """Download bars from a crypto exchange. No key is needed."""
    from backtest.data import Download, Feed
    from ui.labels import span_text
    from ui.terminal import files, printing

    files.check_output(out.expanduser(), [])
    download = Download(out, start, end)
    feed = Feed(exchange, symbol, timeframe, tell)
    advise(f"The same command goes on from the bars that are saved in {out}.")
    with _progress(printable(f"{feed.symbol} {timeframe}")) as show:
        summary = download.run(feed, show)
    for message in summary["warnings"]:
        tell(f"Warning: {message}")
    if as_json:
        printing.print_json(summary)
    else:
        printing.say(f"{out}: {summary['bars']:,} bars ({summary['added']:,} new), {span_text(summary['span'])} UTC")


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
