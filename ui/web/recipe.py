"""What the forms describe, as plain data that can be sent to a search process."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import pandas as pd

from backtest import Backtest, Costs, Strategy, load_strategy
from backtest.runs.optimization import Optimization
from backtest.runs.search import SearchSettings
from backtest.runs.session import Session
from backtest.runs.walking import WalkForward
from ui.terminal.data_options import DataOptions


@dataclass(frozen=True)
class Terms:
    """The span that is traded, and the money."""

    start: str | None
    end: str | None
    fee_bps: float
    slippage_bps: float
    cash: float

    def backtest(self, strategy: type[Strategy], bars: pd.DataFrame) -> Backtest:
        costs = Costs(fee_bps=self.fee_bps, slippage_bps=self.slippage_bps)
        return Backtest(strategy, bars, costs=costs, cash=self.cash, start=self.start, end=self.end)


@dataclass(frozen=True)
class Recipe:
    market: DataOptions
    terms: Terms
    strategy: str
    search: dict[str, Any]
    """Arguments for SearchSettings."""
    split: dict[str, Any]
    """`holdout`; or for a walk-forward, `train`, `test` and `anchored`."""

    def as_dict(self) -> dict[str, Any]:
        return asdict(self) | {"market": asdict(self.market) | {"data": self.market.data and str(self.market.data)}}

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        file = fields["market"]["data"]
        market = DataOptions(**fields["market"] | {"data": file and Path(file)})
        return cls(market, Terms(**fields["terms"]), fields["strategy"], fields["search"], fields["split"])

    def session(self) -> Session[Any]:
        test = self.terms.backtest(load_strategy(self.strategy), self.market.read(self.market.data).bars)
        settings = SearchSettings(**self.search)
        if "holdout" in self.split:
            return Optimization(test, settings, **self.split)
        return WalkForward(test, settings, **self.split)
