"""What `optimize` and `walk_forward` return."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from backtest.search.trials import beside
from backtest.simulation.combined import markets_in
from backtest.simulation.result import Result
from backtest.validation.outcome import Fold


@dataclass(frozen=True, eq=False, kw_only=True)
class MarketResults:
    """The winner on one of several markets, as a backtest of that alone gives it."""

    best: Result
    holdout: Result | None


def by_market(best: Result, holdout: Result | None) -> dict[str, MarketResults]:
    out_of_sample = markets_in(holdout)
    return {name: MarketResults(best=each, holdout=out_of_sample.get(name)) for name, each in markets_in(best).items()}


@dataclass(frozen=True, eq=False, kw_only=True)
class Run:
    """What `optimize` returns."""

    id: str | None = None
    """Its name in the store, if it was given one."""
    verdict: str
    reasons: list[str]
    best: Result
    """The winner on the training span. Unless `qualified`, it is the best of those that fail the constraints."""
    holdout: Result | None
    qualified: bool
    seed: int
    evaluations: int
    stopped: str
    evidence: dict[str, Any] = field(repr=False)
    history: list[dict[str, float]] = field(repr=False)
    trials: pd.DataFrame = field(repr=False)
    front: pd.DataFrame | None = field(repr=False)
    """With several objectives, the rows of `trials` that make the Pareto front."""

    @property
    def markets(self) -> dict[str, MarketResults]:
        """`best` and `holdout` on each market, if several were given. The run's own are then the portfolio's."""
        return by_market(self.best, self.holdout)


@dataclass(frozen=True, eq=False, kw_only=True)
class WalkForwardRun:
    """What `walk_forward` returns."""

    id: str | None = None
    """Its name in the store, if it was given one."""
    verdict: str
    reasons: list[str]
    holdout: Result
    """All the test spans as one. Its `params` are the last fold's."""
    seed: int
    evaluations: int
    evidence: dict[str, Any] = field(repr=False)
    _folds: list[Fold] = field(repr=False)

    @property
    def markets(self) -> dict[str, MarketResults]:
        """On each market, if several were given: `holdout`, and as `best` the last fold's training result."""
        return by_market(self._folds[-1].best, self.holdout)

    @property
    def folds(self) -> pd.DataFrame:
        """A row for each fold: its spans, its main results, and its parameters."""
        return pd.DataFrame(map(_row, self._folds), index=pd.RangeIndex(1, len(self._folds) + 1, name="fold"))


def _row(fold: Fold) -> dict[str, Any]:
    row: dict[str, Any] = {"qualified": fold.qualified}
    for part, result in (("train", fold.best), ("test", fold.holdout)):
        row[f"{part}_from"], row[f"{part}_to"] = result.equity.index[[0, -1]] if result else (pd.NaT, pd.NaT)
        for name in ("total_return", "sharpe", "max_drawdown", "trades"):
            row[f"{part}_{name}"] = result.metrics[name] if result else float("nan")
    return row | beside(fold.best.params, row.keys())
