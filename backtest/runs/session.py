"""What `optimize` and `walk_forward` have in common: searches that run in turn, a generation at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import asdict
from typing import Any, ClassVar, Generic

from backtest.backtester import Backtest
from backtest.errors import InputError
from backtest.execution.engine import Engine
from backtest.runs.outcomes import Outcome
from backtest.runs.search import Search, SearchSettings, describe_space
from backtest.validation.splits import Span


class Session(ABC, Generic[Outcome]):
    kind: ClassVar[str]
    searches: list[Search]
    unseen: Span | None
    """The bars that the verdict is drawn from."""
    _own_settings: dict[str, Any]

    def __init__(self, test: Backtest, settings: SearchSettings) -> None:
        if not isinstance(test, Backtest):
            raise InputError(f"The first argument must be a Backtest(strategy, bars), not {type(test).__name__}.")
        self.test, self.settings = test, settings
        self.span = Span(test._job.first, test._job.bars - 1)

    @property
    def seed(self) -> int:
        return self.searches[0].population.seed

    def describe(self) -> dict[str, Any]:
        """Every setting, as JSON can hold it."""
        first, settings, job = self.searches[0], self.settings, self.test._job
        return {
            "population": first.population.size,
            "generations": int(settings.generations),
            "objective": first.scoring.names,
            "min_trades": first.scoring.min_trades,
            "max_drawdown": settings.max_drawdown and float(settings.max_drawdown),
            "seed": self.seed,
            **describe_space(job.strategy, settings.pins, settings.ranges),
            "patience": settings.patience and int(settings.patience),
            "time_limit": settings.time_limit and float(settings.time_limit),
            **self._own_settings,
            **asdict(job.costs),
            "cash": job.cash,
        }

    def steps_due(self) -> Iterator[Search]:
        """The search that must take the next step, again and again until all are over."""
        for search in self.searches:
            while not search.stopped:
                yield search

    def run(self, engine: Engine | None, after_step: Callable[[Search], None] | None = None) -> Outcome:
        """Finishes every search, and judges the result. Without an engine, one is started for this run."""
        with Engine() if engine is None else nullcontext(engine) as running:
            for search in self.steps_due():
                search.step(running)
                if after_step:
                    after_step(search)
            return self.conclude(running)

    @abstractmethod
    def conclude(self, engine: Engine) -> Outcome:
        """Judges the searches as they stand. Nothing before this looks at the bars that were kept back."""
