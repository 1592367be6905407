"""The options that say which bars to read, and how."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from ui.terminal.command import warn
from ui.terminal.streams import tell

if TYPE_CHECKING:
    import pandas as pd

    from backtest.runs import DataSource

_DATA_HELP = "Bars: CSV, JSON, Parquet, Feather or xlsx; a folder; or a glob. Repeat it for several markets."
_UNIVERSE_HELP = "Markets for one account: a folder or glob with a file for each, a table of many, or demo."


def _flag(help: str, metavar: str | None, *names: str, default: str | bool = False) -> Any:
    return Option(*names, help=help, metavar=metavar, show_default=default, rich_help_panel="Data")


def _portfolio_flag(help: str, metavar: str, default: str | bool = False) -> Any:
    return Option(help=help, metavar=metavar, show_default=default, rich_help_panel="Portfolio and references")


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


@dataclass(frozen=True, kw_only=True)
class PortfolioFlags(ReadFlags):
    universe: Annotated[list[Path] | None, _portfolio_flag(_UNIVERSE_HELP, "PATH")] = None
    max_positions: Annotated[
        int | None, _portfolio_flag("The most that are held at once.", "COUNT", default="one for each market")
    ] = None
    reference: Annotated[
        list[str] | None, _portfolio_flag("Bars for bars.market(NAME), which are not traded. Repeatable.", "NAME=FILE")
    ] = None

    def basket(self) -> "DataSource | None":
        from backtest import InputError
        from backtest.runs import DataSource

        if self.universe and len(self.universe) > 1:  # a list, since a single option would silently keep the last
            raise InputError("--universe takes one folder, table or glob. Put a glob in quotes.")
        return DataSource.of_universe(self.universe[0], self.reading) if self.universe else None

    def references(self) -> "dict[str, DataSource]":
        """Those that flags name, and those that come with the universe."""
        from backtest import InputError

        named = {}
        for text in self.reference or []:
            name, _, file = text.partition("=")
            if not (name and file):
                raise InputError(f"--reference takes NAME=FILE, such as SPY=spy.csv, not {text!r}.")
            if name in named:
                raise InputError(f"--reference names {name!r} twice. Give it once.")
            named[name] = self.source(Path(file)).as_reference(name)
        return (basket.own_references() if (basket := self.basket()) else {}) | named


@dataclass(frozen=True)
class DataOptions(PortfolioFlags):
    data: Annotated[list[Path] | None, _flag(_DATA_HELP, "FILE", default="the demo market")] = None

    @property
    def files(self) -> list[Path]:
        return self.data or []

    @property
    def names_markets(self) -> bool:
        return bool(self.data or self.universe)

    @property
    def inputs(self) -> list[Path]:
        """The files that no output may replace."""
        inside = basket.universe_files() if (basket := self.basket()) else []
        return [*self.files, *inside, *(Path(each.file) for each in self.references().values() if each.file)]

    def sources(self) -> "list[DataSource]":
        """Each file, or the universe, or else the demo market."""
        from backtest import InputError

        if self.data and self.universe:
            raise InputError(
                "--universe trades its markets in one account, and --data each with its own cash. Give only one of "
                "them. Bars that are only looked at are a --reference NAME=FILE."
            )
        if basket := self.basket():
            return [basket]
        return list(map(self.source, self.files)) or [self.source(None)]

    def limit(self, *, is_portfolio: bool) -> int | None:
        """--max-positions, checked before any bars are read."""
        from backtest.errors import InputError, whole_number

        if self.max_positions is not None and not is_portfolio:
            raise InputError("--max-positions limits a portfolio. Name its markets with --universe.")
        return None if self.max_positions is None else whole_number(self.max_positions, "--max-positions", least=1)


def load(source: "DataSource") -> "pd.DataFrame":
    """The bars, with what the user should know of them on stderr."""
    reading = source.read()
    if source.is_demo:
        tell("No --data given, so this is the demo market. It is synthetic, with a planted edge.")
    if source.is_demo_basket:
        tell("The demo basket is synthetic, with planted edges.")
    for message in reading.description["warnings"]:
        warn(message)
    return reading.bars
