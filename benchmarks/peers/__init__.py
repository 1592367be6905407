"""Other backtesters, each as its best users would write the workloads. Only its own module imports a peer's package."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np

from backtest.strategy.base import Params
from benchmarks.workloads import Indicators, Market, Signals, Workload
from features.arrays import Floats

Row = tuple[float, float, float]
"""The number of trades, the Sharpe ratio a year, and the largest drawdown."""


class Peer(ABC):
    packages: ClassVar[tuple[str, ...]]
    differences: ClassVar[dict[str, str]]
    """How its work differs from ours, for each workload."""
    share: ClassVar[float] = 1.0
    """Of each round's candidates: a slow peer takes fewer."""
    chunk: ClassVar[int] = 1
    """The candidates in one call: the number that was found quickest. More fall out of the processor's cache."""

    def __init__(self, market: Market, workload: Workload) -> None:
        self.market, self.workload = market, workload

    def run(self, candidates: Sequence[Params]) -> Floats:
        """A `Row` for each candidate. Nothing is kept from one call to the next."""
        indicators, rows = Indicators(self.market, keep=self.workload.windows_repeat), []
        for first in range(0, len(candidates), self.chunk):
            chunk = candidates[first : first + self.chunk]
            rows += list(self.simulate([self.workload.signals(indicators, params) for params in chunk]))
        return np.array(rows, dtype=np.float64)

    @abstractmethod
    def simulate(self, chunk: Sequence[Signals]) -> Iterator[Row]: ...
