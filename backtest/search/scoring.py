"""What a search aims for, and the constraints that a candidate must meet."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from numbers import Real

import numpy as np

from backtest.errors import InputError, finite_number, unknown, whole_number
from backtest.simulation.metrics import LOWER_IS_BETTER, METRICS, metrics_dict
from backtest.strategy.base import describe_fault, file_of
from features.arrays import Floats

Goal = str | Callable[[Mapping[str, float]], float]
Objective = Goal | Sequence[Goal]

COMBINATIONS = ("mean", "worst")
_LARGEST = 1e300  # scores stay finite, so that they can be subtracted
RUIN_MISS = 1e6
"""By so much a candidate that loses all its equity fails the constraints: more than any that does not."""
_RUINOUS_RETURN = 1e-6 - 1  # a share of the equity can be lost again and again without ever reaching 0
_TRADES, _DRAWDOWN, _RETURN = map(METRICS.index, ("trades", "max_drawdown", "total_return"))
_SIGNS = np.array([-1.0 if name in LOWER_IS_BETTER else 1.0 for name in METRICS])


@dataclass(frozen=True)
class Scoring:
    goals: tuple[Goal, ...]
    min_trades: int
    max_drawdown: float | None
    combine: str = "mean"
    """How the scores on several markets become one."""

    @classmethod
    def checked(
        cls, objective: Objective, min_trades: int, max_drawdown: float | None, combine: str = "mean"
    ) -> "Scoring":
        if max_drawdown is not None and not 0 < finite_number(max_drawdown, "max_drawdown") <= 1:
            raise InputError(f"max_drawdown is a fraction above 0 and up to 1 (0.25 is 25%), not {max_drawdown!r}.")
        if not (isinstance(combine, str) and combine in COMBINATIONS):
            raise InputError(f"combine is 'mean' or 'worst', not {combine!r}.")
        return cls(
            _goals(objective), whole_number(min_trades, "min_trades", least=0, most=10**9), max_drawdown, combine
        )

    @property
    def names(self) -> list[str]:
        return [goal if isinstance(goal, str) else getattr(goal, "__name__", "objective") for goal in self.goals]

    @property
    def constraints(self) -> str:
        drawdown = "" if self.max_drawdown is None else f" and a drawdown of at most {100 * self.max_drawdown:g}%"
        return f"{self.min_trades:,} or more trades{drawdown}"

    def natural(self, fitness: float) -> float:
        """The first goal's own value for a fitness."""
        return -fitness if self.goals[0] in LOWER_IS_BETTER else fitness

    def assess(self, markets: Sequence[Floats]) -> tuple[Floats, Floats, Floats]:
        """The metrics, scores and misses of candidates, from their metrics on each market.

        The constraints must be met on every market, and what is undefined on one is undefined on all.
        """
        misses = np.sum([self.misses(each) for each in markets], axis=0)
        scores = self._combined([self.scores(each, misses) for each in markets])
        return self.combined_metrics(markets), scores, misses

    def combined_metrics(self, markets: Sequence[Floats]) -> Floats:
        combined: Floats = self._combined([each * _SIGNS for each in markets]) * _SIGNS
        return combined

    def misses(self, metrics: Floats) -> Floats:
        """By how far each candidate fails the constraints, as shares of them: 0 if not at all, infinite if not run."""
        miss = np.maximum(self.min_trades - metrics[:, _TRADES], 0.0) / max(self.min_trades, 1)
        if self.max_drawdown is not None:
            miss += np.maximum(metrics[:, _DRAWDOWN] - self.max_drawdown, 0.0) / self.max_drawdown
        return np.where(np.isnan(miss), np.inf, miss + RUIN_MISS * (metrics[:, _RETURN] <= _RUINOUS_RETURN))

    def scores(self, metrics: Floats, misses: Floats) -> Floats:
        """[candidate, goal], higher being better; NaN where undefined or minus infinity.

        A function sees only the candidates that meet the constraints.
        """
        scores = np.full((len(metrics), len(self.goals)), np.nan)
        for column, goal in enumerate(self.goals):
            if isinstance(goal, str):
                scores[:, column] = metrics[:, METRICS.index(goal)] * (-1.0 if goal in LOWER_IS_BETTER else 1.0)
            else:
                for row in np.flatnonzero(misses == 0):
                    scores[row, column] = _call(goal, metrics_dict(metrics[row]))
        return np.where(scores == -np.inf, np.nan, scores.clip(-_LARGEST, _LARGEST))

    def _combined(self, values: Sequence[Floats]) -> Floats:
        """Of values for which higher is better."""
        if self.combine == "worst":
            return reduce(np.minimum, values)
        return reduce(np.add, (each / len(values) for each in values))


def _goals(objective: Objective) -> tuple[Goal, ...]:
    goals: Sequence[Goal]
    if isinstance(objective, str):
        goals = [name.strip() for name in objective.split(",")]
    else:
        goals = objective if isinstance(objective, Sequence) else [objective]
    for goal in goals:
        if not (callable(goal) or (isinstance(goal, str) and goal in METRICS)):
            raise unknown("objective", goal, METRICS)
    if not goals or any(goals.count(goal) > 1 for goal in goals):
        raise InputError(f"Name one or more objectives, each once, not {objective!r}.")
    return tuple(goals)


def _call(goal: Callable[[Mapping[str, float]], float], metrics: dict[str, float]) -> float:
    try:
        score: object = goal(metrics)
    except Exception as error:
        raise InputError(f"The objective failed{describe_fault(error, file_of(goal))}\nMetrics: {metrics}") from error
    if not isinstance(score, Real):
        raise InputError(f"An objective function must return one number, not {score!r:.60}.")
    return float(score)
