"""One member of a population."""

import math
from collections.abc import Sequence

from backtest.search.genes import Genome, Values
from backtest.simulation.metrics import metrics_dict
from backtest.strategy.base import Params
from features.backend import Floats


class Individual:
    __slots__ = ("_competes", "_genes", "_genome", "_metrics", "_miss", "_scores", "_trial", "_values", "fitness")

    def __init__(self, genome: Genome, genes: Sequence[float] | Floats, values: Values) -> None:
        self._genome, self._genes, self._values = genome, genes, values
        self._trial = -1
        self._metrics: Floats | None = None
        self._miss, self._competes = math.inf, False
        self._scores: tuple[float, ...] = ()
        self.fitness: float | None = None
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

    def _score(self, trial: int, metrics: Floats, miss: float, scores: list[float]) -> None:
        scores = [score if score == score else -math.inf for score in scores]
        self._trial, self._metrics, self._miss, self._scores = trial, metrics, miss, tuple(scores)
        self._competes = miss == 0 and -math.inf not in scores
        self.fitness = scores[0] if self._competes else -math.inf
