"""A metric in training as two parameters move around the winner, with all the others held. Made only when asked for."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from backtest.backtester import Backtester
from backtest.errors import InputError, unknown
from backtest.execution.engine import Engine
from backtest.search.genes import Gene, Grid, Options
from backtest.search.numeric import NumericSpace
from backtest.search.scoring import Scoring
from backtest.search.search import SearchSettings
from backtest.simulation.metrics import METRICS
from backtest.strategy.base import Params
from backtest.strategy.columns import param_column
from backtest.strategy.parameters import Value

_STEPS, _STEP = 4, 0.05  # to each side, and one as a share of the range


@dataclass(frozen=True, eq=False)
class HeatMap:
    metric: str
    values: pd.DataFrame
    """A column for each value of one parameter, and a row for each of the other. NaN where `require` is false."""
    qualified: pd.DataFrame
    """Whether each meets the constraints."""
    winner: tuple[int, int]
    """Its row and column."""


def heat_map(
    training: Backtester, settings: SearchSettings, winner: Params, x: str, y: str, metric: str | None = None
) -> HeatMap:
    """`settings` are those of a request, whose objectives are names. The metric is by default the first of those."""
    genes = NumericSpace(training.strategy, training.timeframe, settings.pins, settings.ranges).genes
    for name in (x, y):
        if not (isinstance(name, str) and name in training.parameters):
            raise unknown("parameter", name, training.parameters)
        if name not in genes:
            raise InputError(f"The search varied no number or choice {name!r}. It varied {', '.join(genes) or 'none'}.")
    if x == y:
        raise InputError(f"A heat map needs two different parameters, not {x!r} twice.")
    goals: Any = settings.objective
    metric = next((goal for goal in goals if goal in METRICS), "sharpe") if metric is None else metric
    if metric not in METRICS:
        raise unknown("metric", metric, METRICS)
    across, down = _around(genes[x], winner[x]), _around(genes[y], winner[y])
    candidates = [winner | {x: one, y: other} for other in down for one in across]
    with Engine(workers=1, device="cpu") as engine:
        scoring = Scoring.checked(metric, settings.min_trades, settings.max_drawdown, settings.combine)
        metrics, _, misses = scoring.assess(training.measure(candidates, engine))
    rows, columns = pd.Index(param_column(down), name=y), pd.Index(param_column(across), name=x)
    values, qualified = (
        pd.DataFrame(np.reshape(each, (len(down), len(across))), rows, columns)
        for each in (metrics[:, METRICS.index(metric)], misses == 0)
    )
    return HeatMap(metric, values, qualified, (down.index(winner[y]), across.index(winner[x])))


def _around(gene: Gene, value: Any) -> list[Value]:
    """Only values that the search could have tried."""
    if isinstance(gene, Options):
        first = max(0, min(gene.options.index(value) - _STEPS, gene.count - 2 * _STEPS - 1))
        return list(gene.options[first : first + 2 * _STEPS + 1])
    step = max(_STEP, 1 / gene.count) if isinstance(gene, Grid) else _STEP  # on a coarse grid, a whole step at least
    places = (gene.encode(value) + step * count for count in range(-_STEPS, _STEPS + 1) if count)
    nearby: set[Any] = {gene.decode(place) for place in places if 0 <= place <= 1}
    return sorted(nearby | {value})
