"""The options that say which bars to read, and how."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from ui.terminal.streams import tell

if TYPE_CHECKING:
    import pandas as pd

    from backtest.runs import DataSource

_DATA_HELP = "Bars: CSV, JSON, Parquet, Feather or xlsx; a folder; or a glob. Repeat it for several markets."


def _flag(help: str, metavar: str | None, *names: str, default: str | bool = False) -> Any:
    return Option(*names, help=help, metavar=metavar, show_default=default, rich_help_panel="Data")


@dataclass(frozen=True, kw_only=True)
class ReadFlags:
    """The keyword arguments of `load_bars`."""

    timeframe: Annotated[str | None, _flag("Resample to longer bars, such as 1h, 1d or 1w.", "LENGTH")] = None
    tz: Annotated[
        str | None, _flag("The zone of times that state none, such as America/New_York.", "ZONE", default="UTC")
    ] = None
    columns: Annotated[
        str | None,
        _flag(
            "Which is which: time,open,high,low,close,volume in order, or close=Last. oi=OPENINT keeps an extra one.",
            "NAMES",
        ),
    ] = None
    date_format: Annotated[str | None, _flag("How dates are written, such as '%d/%m/%Y'.", "FORMAT")] = None
    decimal: Annotated[str | None, _flag("The decimal mark: '.' or ','.", "MARK")] = None
    encoding: Annotated[
        str | None, _flag("The encoding of a text file, such as cp1252 or utf-16.", "NAME", default="detected")
    ] = None
    adjust: Annotated[bool, _flag("Scale all four prices to the adjusted close.", None, "--adjust")] = False
    stamps: Annotated[
        str | None, _flag("What each time marks: the start of its bar, or the end.", "start|end", default="start")
    ] = None
    symbol: Annotated[str | None, _flag("The market to read, from a file or folder of several.", "NAME")] = None

    @property
    def reading(self) -> dict[str, Any]:
        """Those that were given."""
        values = {each: getattr(self, each.name) for each in fields(ReadFlags)}
        return {each.name: value for each, value in values.items() if value != each.default}

    def source(self, file: Path | None) -> "DataSource":
        from backtest.runs import DataSource

        return DataSource.of(file, self.reading)


@dataclass(frozen=True)
class DataOptions(ReadFlags):
    data: Annotated[list[Path] | None, _flag(_DATA_HELP, "FILE", default="the demo market")] = None

    @property
    def files(self) -> list[Path]:
        return self.data or []

    def sources(self) -> "list[DataSource]":
        """Each file, or else the demo market."""
        return list(map(self.source, self.files)) or [self.source(None)]


def load(source: "DataSource") -> "pd.DataFrame":
    """The bars, with what the user should know of them on stderr."""
    reading = source.read()
    if source.is_demo:
        tell("No --data given, so this is the demo market. It is synthetic, with a planted edge.")
    for message in reading.description["warnings"]:
        tell(f"Warning: {message}")
    return reading.bars
