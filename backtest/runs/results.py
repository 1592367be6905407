"""What `optimize` and `walk_forward` return."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from backtest.errors import InputError
from backtest.runs.market_results import MarketResults, by_market
from backtest.runs.origin import RunOrigin
from backtest.simulation.result import Result
from backtest.strategy.columns import beside
from backtest.validation.outcome import Fold
from backtest.viewable import Viewable


class Searched(Viewable):
    """What the runs of all kinds can do."""

    verdict: str
    evaluations: int
    holdout: Result | None

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__} verdict={self.verdict!r}, evaluations={self.evaluations}, holdout={self.holdout}>"
        )

    def heat_map(self, x: str, y: str, *, metric: str | None = None) -> pd.DataFrame:
        """A metric in training around the winner, with a column for each value of `x` and a row for each of `y`.

        The other parameters stay the winner's. The metric is by default the first objective, or else "sharpe".
        """
        if not isinstance(self.origin, RunOrigin):
            raise InputError("A pickled or copied run has lost its strategy. Make the heat map from the original.")
        return self.origin.heat_map(x, y, metric).values


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Run(Searched):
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
    evidence: dict[str, Any]
    history: list[dict[str, float]]
    trials: pd.DataFrame
    front: pd.DataFrame | None
    """With several objectives, the rows of `trials` that make the Pareto front."""

    @property
    def markets(self) -> dict[str, MarketResults]:
        """`best` and `holdout` on each market, if several were given. The run's own are then the portfolio's."""
        return by_market(self.best, self.holdout)


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class WalkForwardRun(Searched):
    """What `walk_forward` returns."""

    id: str | None = None
    """Its name in the store, if it was given one."""
    verdict: str
    reasons: list[str]
    holdout: Result
    """All the test spans as one. Its `params` are the last fold's."""
    seed: int
    evaluations: int
    evidence: dict[str, Any]
    refit: Result | None
    """If it was asked for, the winner on the latest bars. Nothing out-of-sample has judged its `params`."""
    refit_due: pd.Timestamp
    """When the newest parameters, the refit's or else the last fold's, will have served for one test span."""
    _folds: list[Fold]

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
