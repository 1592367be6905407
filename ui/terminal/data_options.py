"""The options that say which bars to read."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from ui.terminal.command import tell

if TYPE_CHECKING:
    import pandas as pd

_PANEL = "Data"


@dataclass(frozen=True)
class DataOptions:
    data: Annotated[
        Path | None,
        Option(metavar="FILE", help="Bars, as CSV or Parquet.", show_default="the demo market", rich_help_panel=_PANEL),
    ] = None

    @property
    def label(self) -> str:
        return "the synthetic demo market" if self.data is None else self.data.name

    def load(self) -> "pd.DataFrame":
        from backtest import load_bars
        from backtest.data.demo import demo_bars

        if self.data is None:
            tell("No --data given, so this is the demo market. It is synthetic, with a planted edge.")
            return demo_bars()
        return load_bars(self.data)
