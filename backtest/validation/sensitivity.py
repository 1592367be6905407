"""How the training score changes as each parameter in turn moves off the winner."""

import warnings
from typing import Any

import numpy as np

from backtest.errors import InputError, WorkerError
from backtest.execution.engine import Engine
from backtest.search.evolution import Evolution
from backtest.strategy.base import Params
from backtest.validation.checks import Neighbour


def sensitivity(search: Evolution[Any], winner: Params, engine: Engine) -> dict[str, list[Neighbour]]:
    """For each searched parameter, the values tried, the winner's among them.

    The score is the first objective's own value, and NaN where it is undefined or `require` is false. All are NaN if
    the strategy fails on one of the values: that must not cost a finished search its verdict.
    """
    neighbours, scoring = search.space.neighbours(winner), search.scoring
    moves = [(name, value) for name, values in neighbours.items() for value in values]
    try:
        measured = search.tester.measure([winner | {name: value} for name, value in moves], engine)
        _, scores, misses = scoring.assess(measured)
    except (InputError, WorkerError) as error:
        warnings.warn(f"The winner's sensitivity could not be measured. {error}", RuntimeWarning, stacklevel=1)
        scores, misses = np.full((len(moves), 1), np.nan), np.full(len(moves), np.inf)
    found: dict[str, list[Neighbour]] = {name: [] for name in neighbours}
    for (name, value), score, miss in zip(moves, scores[:, 0].tolist(), misses.tolist(), strict=True):
        found[name].append(Neighbour(value=value, score=scoring.natural(score), qualified=miss == 0))
    return found
