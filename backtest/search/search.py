"""One search on one training span: its settings, and the rules for ending it."""

import math
import secrets
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from backtest.backtester import Backtester
from backtest.errors import InputError, finite_number, whole_number
from backtest.execution.engine import Engine
from backtest.search.evolution import Evolution
from backtest.search.rule_space import open_conditions, space_of
from backtest.search.scoring import Objective, Scoring
from backtest.search.space import Pins, Ranges, describe_space
from backtest.strategy.base import Strategy
from backtest.strategy.conditions.blocks import checked_families

_MOST = 1_000_000  # individuals, or generations
MAX_PERMUTATIONS = 10_000


@dataclass(frozen=True, kw_only=True)
class SearchSettings:
    population: int = 100
    generations: int = 50
    objective: Objective = "sharpe"
    combine: str = "mean"
    min_trades: int = 30
    max_drawdown: float | None = None
    seed: int | None = None
    pins: Pins = None
    ranges: Ranges = None
    blocks: Sequence[str] | None = None
    """The only families that conditions may use."""
    patience: int | None = None
    time_limit: float | None = None
    permutations: int | None = None
    """How often the verdict may repeat the search on copies with nothing to predict."""

    @property
    def scoring(self) -> Scoring:
        return Scoring.checked(self.objective, self.min_trades, self.max_drawdown, self.combine)

    def for_fold(self, number: int, folds: int) -> Self:
        """Folds count from 0. Each has a seed of its own, and an equal share of the time."""
        return replace(self, seed=(self.seed or 0) + number, time_limit=self.time_limit and self.time_limit / folds)

    def checked(self, strategy: type[Strategy]) -> Self:
        """With a seed, and as JSON can hold them, but for an objective that is a function."""
        scoring, patience = self.scoring, self.patience
        if self.time_limit is not None and finite_number(self.time_limit, "time_limit") <= 0:
            raise InputError(f"time_limit must be above zero seconds, not {self.time_limit!r}.")
        if self.blocks is not None and not open_conditions(strategy, self.pins):
            raise InputError(f"blocks are for a strategy with a Condition to search, and {strategy.__name__} has none.")
        return replace(
            self,
            blocks=None if self.blocks is None else checked_families(self.blocks),
            population=checked_size(self.population),
            generations=whole_number(self.generations, "generations", least=1, most=_MOST),
            objective=list(scoring.goals),
            min_trades=scoring.min_trades,
            max_drawdown=self.max_drawdown and float(self.max_drawdown),
            seed=checked_seed(self.seed),
            patience=None if patience is None else whole_number(patience, "patience", least=1, most=_MOST),
            time_limit=self.time_limit and float(self.time_limit),
            permutations=_checked_permutations(self.permutations),
            **describe_space(strategy, self.pins, self.ranges),
        )


def _checked_permutations(count: int | None) -> int | None:
    return None if count is None else whole_number(count, "permutations", least=0, most=MAX_PERMUTATIONS) or None


def checked_size(size: int) -> int:
    return whole_number(size, "The population's size", least=2, most=_MOST)


def checked_seed(seed: int | None) -> int:
    """One is drawn if none is given."""
    return secrets.randbelow(10**9) if seed is None else whole_number(seed, "The seed", least=0)


class Standing(NamedTuple):
    """How far a search has come. The store keeps it, so that a reader can tell whether the search is over."""

    generation: int = 0
    evaluations: int = 0
    seconds: float = 0.0
    exhausted: bool = False
    stale_generations: int = 0

    def limits_reached(self, settings: SearchSettings) -> list[str]:
        ends = {
            "exhausted": self.exhausted,
            "generations": self.generation >= settings.generations,
            "patience": self.stale_generations >= (settings.patience or math.inf),
            "time_limit": self.seconds >= (settings.time_limit or math.inf),
        }
        return [reason for reason, holds in ends.items() if holds and self.generation]


class Search:
    """It is given only the training bars, so it cannot depend on any others. Its settings have been checked."""

    def __init__(self, training: Backtester, settings: SearchSettings) -> None:
        space = space_of(training, settings.pins, settings.ranges, settings.blocks)
        self.evolution: Evolution[Any] = Evolution(
            training, space, settings.scoring, settings.population, checked_seed(settings.seed)
        )
        self.settings, self.seconds = settings, 0.0
        self._steps: list[float] = []  # the seconds of those that this process took

    @property
    def generation(self) -> int:
        return len(self.evolution.history)

    @property
    def stopped(self) -> str | None:
        """Why the search is over: "exhausted", "generations", "patience" or "time_limit". None while it is not."""
        return next(iter(self.limits_reached), None)

    @property
    def limits_reached(self) -> list[str]:
        return self.standing.limits_reached(self.settings)

    @property
    def standing(self) -> Standing:
        evolution = self.evolution
        stale = evolution.stale_generations if self.generation else 0
        return Standing(self.generation, evolution.evaluations, self.seconds, bool(evolution.exhausted), stale)

    @property
    def share_done(self) -> float:
        by_time = self.seconds / (self.settings.time_limit or math.inf)
        return 1.0 if self.stopped else max(self.generation / self.settings.generations, by_time)

    @property
    def seconds_to_repeat(self) -> float:
        """An estimate, without the compiling and the start of the workers that the first step waits for."""
        return statistics.median_low(self._steps) * self.generation if self._steps else self.seconds

    def step(self, engine: Engine) -> None:
        started = time.monotonic()
        self.evolution.step(engine)
        self._steps.append(time.monotonic() - started)
        self.seconds += self._steps[-1]
