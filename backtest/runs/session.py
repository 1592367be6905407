"""What `optimize` and `walk_forward` have in common: searches that run in turn, a generation at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import asdict
from typing import Any, ClassVar, Generic

from backtest.backtester import Backtest
from backtest.execution.engine import Engine
from backtest.markets import Markets
from backtest.runs.outcomes import Outcome
from backtest.runs.search import Search, SearchSettings, describe_space
from backtest.validation.splits import Span

Tests = Backtest | Mapping[str, Backtest]
"""One market, or several by name."""


class Session(ABC, Generic[Outcome]):
    kind: ClassVar[str]
    searches: list[Search]
    unseen: Span | None
    """The bars that the verdict is drawn from."""
    _own_settings: dict[str, Any]

    def __init__(self, tests: Tests | Markets, settings: SearchSettings) -> None:
        self.markets, self.settings = Markets.of(tests), settings
        self.span = Span(self.markets.first, self.markets.last)

    @property
    def seed(self) -> int:
        return self.searches[0].population.seed

    def describe(self) -> dict[str, Any]:
        """Every setting, as JSON can hold it. A cost that differs between the markets is None."""
        first, settings, job = self.searches[0], self.settings, self.markets.lead._job
        costs = [asdict(test._job.costs) for test in self.markets.tests]
        return {
            "population": first.population.size,
            "generations": int(settings.generations),
            "objective": first.scoring.names,
            **({"combine": settings.combine} if self.markets.names else {}),
            "min_trades": first.scoring.min_trades,
            "max_drawdown": settings.max_drawdown and float(settings.max_drawdown),
            "seed": self.seed,
            **describe_space(job.strategy, settings.pins, settings.ranges),
            "patience": settings.patience and int(settings.patience),
            "time_limit": settings.time_limit and float(settings.time_limit),
            **self._own_settings,
            **{name: cost if all(each[name] == cost for each in costs) else None for name, cost in costs[0].items()},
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
