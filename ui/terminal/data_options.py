"""The options that say which bars to read, and how."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from ui.terminal.command import tell

if TYPE_CHECKING:
    import pandas as pd

    from backtest.data import Reading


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

    def read(self, path: Path | None) -> "Reading":
        """The bars in the file, or else the demo market's, with their description."""
        from backtest import InputError
        from backtest.data import ReadOptions, demo_bars, read_bars

        given = {each.name: value for each in fields(ReadFlags) if (value := getattr(self, each.name)) != each.default}
        if path is not None:
            return read_bars(path, ReadOptions(**given))
        if of_files := [name for name in given if name != "timeframe"]:
            raise InputError(f"--{of_files[0].replace('_', '-')} says how to read a file, and none was given.")
        return read_bars(demo_bars(), ReadOptions(**given), name="The demo market")


@dataclass(frozen=True)
class DataOptions(ReadFlags):
    data: Annotated[
        Path | None,
        _flag("Bars: CSV, JSON, Parquet, Feather or xlsx; a folder; or a glob.", "FILE", default="the demo market"),
    ] = None

    @property
    def label(self) -> str:
        return "the synthetic demo market" if self.data is None else self.data.name or str(self.data)

    def load(self) -> "pd.DataFrame":
        reading = self.read(self.data)
        if self.data is None:
            tell("No --data given, so this is the demo market. It is synthetic, with a planted edge.")
        for message in reading.description["warnings"]:
            tell(f"Warning: {message}")
        return reading.bars
