"""One member of a population, as a caller sees it. The search itself works on cohorts."""

import math

from backtest.search.genes import Genome, Values
from backtest.simulation.metrics import metrics_dict
from backtest.strategy.base import Params
from features.arrays import Floats


class Individual:
    __slots__ = ("__weakref__", "_genome", "_metrics", "_miss", "_values", "fitness")

    def __init__(
        self,
        genome: Genome,
        values: Values,
        metrics: Floats | None = None,
        miss: float = math.inf,
        fitness: float | None = None,
    ) -> None:
        self._genome, self._values, self._metrics, self._miss = genome, values, metrics, miss
        self.fitness = fitness
        """The first objective, signed so that higher is better. None until scored; minus infinity if the individual
        misses a limit or its objective is undefined."""

    @property
    def params(self) -> Params:
        return self._genome.params(self._values)

    @property
    def metrics(self) -> dict[str, float] | None:
        """None until scored."""
        return None if self._metrics is None else metrics_dict(self._metrics)

    @property
    def qualified(self) -> bool:
        """Whether it keeps `min_trades` and `max_drawdown`."""
        return self._miss == 0

    def __repr__(self) -> str:
        return f"Individual(fitness={self.fitness}, params={self.params})"
