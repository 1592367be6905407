"""What the forms describe, as plain data that can be sent to a search process."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import pandas as pd

from backtest import Backtest, Costs, Strategy, load_strategy
from backtest.data import Reading, ReadOptions, demo_bars, read_bars
from backtest.runs.optimization import Optimization
from backtest.runs.search import SearchSettings
from backtest.runs.session import Session
from backtest.runs.walking import WalkForward


@dataclass(frozen=True)
class Market:
    """Without a file it is the demo market."""

    file: str | None
    options: dict[str, Any] = field(default_factory=dict)
    """Those of `load_bars` that are set."""

    @property
    def label(self) -> str:
        return Path(self.file).name if self.file else "the synthetic demo market"

    @property
    def flags(self) -> dict[str, str]:
        """As the command line stores them: a switch's text is empty."""
        flags = {flag(name): "" if value is True else value for name, value in self.options.items()}
        return flags | ({"--data": str(Path(self.file).absolute())} if self.file else {})

    def read(self) -> Reading:
        options = ReadOptions(**self.options)
        return read_bars(self.file, options) if self.file else read_bars(demo_bars(), options, name="The demo market")


def flag(option: str) -> str:
    return f"--{option.replace('_', '-')}"


@dataclass(frozen=True)
class Terms:
    """The span that is traded, and the money."""

    start: str | None
    end: str | None
    costs: dict[str, Any]
    """Arguments for Costs."""
    cash: float

    def backtest(self, strategy: type[Strategy], bars: pd.DataFrame) -> Backtest:
        return Backtest(strategy, bars, costs=Costs(**self.costs), cash=self.cash, start=self.start, end=self.end)


@dataclass(frozen=True)
class Recipe:
    market: Market
    terms: Terms
    strategy: str
    search: dict[str, Any]
    """Arguments for SearchSettings."""
    split: dict[str, Any]
    """`holdout`; or for a walk-forward, `train`, `test` and `anchored`."""

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        """The reverse of `asdict`."""
        market, terms = Market(**fields["market"]), Terms(**fields["terms"])
        return cls(market, terms, fields["strategy"], fields["search"], fields["split"])

    def session(self) -> Session[Any]:
        test = self.terms.backtest(load_strategy(self.strategy), self.market.read().bars)
        settings = SearchSettings(**self.search)
        if "holdout" in self.split:
            return Optimization(test, settings, **self.split)
        return WalkForward(test, settings, **self.split)
