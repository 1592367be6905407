"""What `optimize` and `walk_forward` have in common: searches that run in turn, a generation at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import nullcontext
from typing import Generic, TypeVar

from backtest.backtester import Backtest
from backtest.errors import InputError
from backtest.execution.engine import Engine
from backtest.runs.search import Search
from backtest.validation.splits import Span

_Outcome = TypeVar("_Outcome")


class Session(ABC, Generic[_Outcome]):
    searches: list[Search]

    def __init__(self, test: Backtest) -> None:
        if not isinstance(test, Backtest):
            raise InputError(f"The first argument must be a Backtest(strategy, bars), not {type(test).__name__}.")
        self.test = test
        self.span = Span(test._job.first, test._job.bars - 1)

    @property
    def seed(self) -> int:
        return self.searches[0].population.seed

    def run(self, engine: Engine | None, after_step: Callable[[Search], None] | None = None) -> _Outcome:
        """Finishes every search, and judges the result. Without an engine, one is started for this run."""
        with Engine() if engine is None else nullcontext(engine) as running:
            for search in self.searches:
                while not search.stopped:
                    search.step(running)
                    if after_step:
                        after_step(search)
            return self.conclude(running)

    @abstractmethod
    def conclude(self, engine: Engine) -> _Outcome:
        """Judges the searches as they stand. Nothing before this looks at the bars that were kept back."""
