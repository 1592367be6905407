"""Some of a search's candidates, as arrays with a row for each."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from backtest.search.trials import Block
from backtest.simulation.metrics import METRICS
from features.arrays import Floats, Ints


class Cohort(NamedTuple):
    """The fields of a `Block`, and two more."""

    values: Floats
    metrics: Floats
    scores: Floats
    misses: Floats
    trials: Ints
    """Each one's number among all rows of all blocks; -1 until it is scored."""
    genes: Floats

    @classmethod
    def unscored(cls, values: Floats, genes: Floats, goals: int) -> "Cohort":
        count = len(values)
        metrics, scores = np.full((count, len(METRICS)), np.nan), np.full((count, goals), np.nan)
        return cls(values, metrics, scores, np.full(count, np.inf), np.full(count, -1), genes)

    @property
    def size(self) -> int:
        return len(self.trials)

    @property
    def block(self) -> Block:
        return Block(self.values, self.metrics, self.scores, self.misses)

    def take(self, rows: NDArray[np.intp]) -> "Cohort":
        return Cohort._make([each.take(rows, axis=0) for each in self])

    def joined(self, other: "Cohort") -> "Cohort":
        return Cohort._make(map(np.concatenate, zip(self, other, strict=True)))
