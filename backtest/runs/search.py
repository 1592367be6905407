"""One search on one training span, with the rules for ending it."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from backtest.errors import InputError, finite_number, whole_number
from backtest.execution.engine import Engine
from backtest.markets import Markets
from backtest.optimizer import Population
from backtest.search.evolution import Evolution
from backtest.search.genes import SearchSpace
from backtest.search.scoring import Objective, Scoring
from backtest.search.trials import Block, Checkpoint
from backtest.strategy.base import Strategy
from backtest.strategy.parameters import describe_parameter

MAX_GENERATIONS = 1_000_000


@dataclass(frozen=True, kw_only=True)
class SearchSettings:
    population: int = 100
    generations: int = 50
    objective: Objective = "sharpe"
    combine: str = "mean"
    min_trades: int = 30
    max_drawdown: float | None = None
    seed: int | None = None
    pins: Mapping[str, object] | None = None
    ranges: Mapping[str, tuple[object, object]] | None = None
    patience: int | None = None
    time_limit: float | None = None

    def __post_init__(self) -> None:
        whole_number(self.generations, "generations", least=1, most=MAX_GENERATIONS)
        if self.patience is not None:
            whole_number(self.patience, "patience", least=1, most=MAX_GENERATIONS)
        if self.time_limit is not None and finite_number(self.time_limit, "time_limit") <= 0:
            raise InputError(f"time_limit must be above zero seconds, not {self.time_limit!r}.")


def describe_space(
    strategy: type[Strategy], pins: Mapping[str, object] | None, ranges: Mapping[str, tuple[object, object]] | None
) -> dict[str, Any]:
    """Pins and ranges, checked and as JSON can hold them."""
    space = SearchSpace(strategy, pins, ranges)
    bounds = {name: describe_parameter(space.parameters[name]) for name in ranges or {}}
    return {"pins": space.pins, "ranges": {name: [each["low"], each["high"]] for name, each in bounds.items()}}


class Search:
    """It is given only the training bars, so it cannot depend on any others."""

    def __init__(self, training: Markets, settings: SearchSettings) -> None:
        self.training, self.settings, job = training, settings, training.lead._job
        self.scoring = Scoring.checked(settings.objective, settings.min_trades, settings.max_drawdown, settings.combine)
        self.population = Population(settings.population, strategy=job.strategy, seed=settings.seed)
        self.population._space = SearchSpace(job.strategy, settings.pins, settings.ranges)
        self.population._space.on(job.timeframe)  # a range that these bars cannot have fails now
        self.seconds = 0.0

    @property
    def evolution(self) -> Evolution:
        """The search's state, once it has simulated something."""
        evolution = self.population._evolution
        if evolution is None:
            raise InputError("The search has no result yet. Take a step first.")
        if not evolution.evaluations:
            raise InputError(
                f"The `require` of {self.training.lead._job.strategy.__name__} was false for every candidate, "
                "so none was simulated. Change the pins or the ranges."
            )
        return evolution

    @property
    def stopped(self) -> str | None:
        """Why the search is over: "exhausted", "generations", "patience" or "time_limit". None while it is not."""
        return next(iter(self.limits_reached), None)

    @property
    def limits_reached(self) -> list[str]:
        evolution, settings = self.population._evolution, self.settings
        if evolution is None:
            return []
        ends = {
            "exhausted": evolution.exhausted,
            "generations": self.population.generation >= settings.generations,
            "patience": settings.patience is not None and evolution.stale_generations >= settings.patience,
            "time_limit": self.seconds >= (settings.time_limit or math.inf),
        }
        return [reason for reason, holds in ends.items() if holds]

    @property
    def latest(self) -> dict[str, float]:
        """The last entry of the history; empty before the first step."""
        return self.population._evolution.history[-1] if self.population._evolution else {}

    @property
    def share_done(self) -> float:
        by_time = self.seconds / (self.settings.time_limit or math.inf)
        return 1.0 if self.stopped else max(self.population.generation / self.settings.generations, by_time)

    def restore(
        self, blocks: Sequence[Block], history: Sequence[dict[str, float]], last: Checkpoint, seconds: float
    ) -> None:
        evolution = self.population._begin(self.training, self.scoring)
        evolution.restore(blocks, history, last)
        self.population._evolution, self.seconds = evolution, seconds

    def step(self, engine: Engine) -> None:
        started = time.monotonic()
        self.population._step(self.training, self.scoring, engine)
        self.seconds += time.monotonic() - started
