"""How the training score changes as each parameter in turn moves off the winner."""

import warnings
from typing import Any

import numpy as np

from backtest.errors import InputError, WorkerError
from backtest.execution.engine import Engine
from backtest.search.evolution import Evolution
from backtest.search.genes import Gene, Grid, Options
from backtest.strategy.parameters import Value

_MOVES = (-0.2, -0.1, 0.1, 0.2)  # of the searched range
_MOST_OPTIONS = 8


def sensitivity(evolution: Evolution, engine: Engine) -> dict[str, list[dict[str, Any]]]:
    """For each searched parameter, the values tried, the winner's among them: {"value", "score", "qualified"}.

    The score is the first objective's own value, and NaN where it is undefined or `require` is false. All are NaN if
    the strategy fails on one of the values: that must not cost a finished search its verdict.
    """
    winner, scoring = evolution.best.params, evolution.scoring
    moves = [(name, value) for name, gene in evolution.genome.genes.items() for value in _around(gene, winner[name])]
    try:
        measured = evolution.markets.measure([winner | {name: value} for name, value in moves], engine)
        _, scores, misses = scoring.assess(measured)
    except (InputError, WorkerError) as error:
        warnings.warn(f"The winner's sensitivity could not be measured. {error}", RuntimeWarning, stacklevel=1)
        scores, misses = np.full((len(moves), 1), np.nan), np.full(len(moves), np.inf)
    found: dict[str, list[dict[str, Any]]] = {name: [] for name in evolution.genome.genes}
    rows = zip(moves, scores[:, 0].tolist(), misses.tolist(), strict=True)
    for (name, value), score, miss in rows:
        found[name].append({"value": value, "score": scoring.natural(score), "qualified": miss == 0})
    return found


def _around(gene: Gene, value: Any) -> list[Value]:
    if isinstance(gene, Options):
        first = max(0, min(gene.options.index(value) - _MOST_OPTIONS // 2, len(gene.options) - _MOST_OPTIONS))
        return list(gene.options[first : first + _MOST_OPTIONS])
    centre = gene.encode(value)
    reach = max(1.0, 10 / gene.count) if isinstance(gene, Grid) else 1.0  # on a coarse grid, a whole step at least
    nearby: set[Any] = {gene.decode(min(max(centre + move * reach, 0.0), 1.0)) for move in _MOVES}
    return sorted(nearby | {value})
