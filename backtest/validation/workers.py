"""Where the verdict's own work runs, and who is told how far it is."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from backtest.backtester import Backtester
from backtest.execution.engine import Engine, dispatcher_of
from backtest.execution.tasks import Computation
from backtest.market.markets import Markets
from backtest.strategy.base import Params
from backtest.validation.null_model import prices_in_columns_only

Progress = Callable[[str, int, int], object]
"""Is given a stage's name, and how many of how many steps are done. It may raise, to give up on the verdict."""

_T = TypeVar("_T")


def unreported(stage: str, done: int, total: int) -> None:
    pass


@dataclass(frozen=True)
class Workers:
    engine: Engine
    progress: Progress = unreported

    def compute(self, stage: str, computation: Computation[_T], items: Sequence[Params]) -> list[_T]:
        return dispatcher_of(self.engine).compute(
            computation, items, lambda done: self.progress(stage, done, len(items))
        )

    def counting(self, stage: str, items: Sequence[_T]) -> Iterator[_T]:
        """For work in this process."""
        for done, item in enumerate(items):
            self.progress(stage, done, len(items))
            yield item


def to_send(tester: Backtester, markets: Markets) -> Backtester:
    """On these markets, holding each price once."""
    members, references = (list(map(prices_in_columns_only, each)) for each in (markets, markets.references))
    return replace(tester, markets=replace(markets, members=members, references=references))
