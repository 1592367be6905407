"""One generation of a population, on several cores."""

import math
from functools import lru_cache
from typing import Any

import pandas as pd

from backtest.backtester import Backtest
from backtest.errors import InputError
from backtest.execution.engine import Engine
from backtest.optimizer import Population
from backtest.search.evolution import Evolution
from backtest.search.scoring import Objective, Scoring

__all__ = ["evolution_step_multicore"]


def evolution_step_multicore(
    population: Population,
    data: pd.DataFrame | Backtest,
    *,
    n_workers: int | None = None,
    engine: Engine | None = None,
    objective: Objective = "sharpe",
    min_trades: int = 30,
    max_drawdown: float | None = None,
    verbose: bool = True,
) -> Population:
    """Scores the initial individuals on the first call, and breeds and scores on each later one. It has no holdout.

    The first call binds the population to its data and settings. Without `engine`, one pool of `n_workers` (by
    default one for each core) is kept between calls, and closed at exit.
    """
    if not isinstance(population, Population):
        raise InputError(f"The first argument must be a Population, not {type(population).__name__}.")
    scoring = Scoring.checked(objective, min_trades, max_drawdown)
    if engine is None:
        engine = _shared_engine(n_workers)
    elif n_workers not in (None, engine.workers):
        raise InputError(f"n_workers is {n_workers}, but the engine has {engine.workers}. Give only one of the two.")
    evolution = population._state.step(data, scoring, engine)  # noqa: SLF001
    if verbose:
        print(f"Generation {population.generation} | {engine} | {_standing(evolution)}", flush=True)
    return population


@lru_cache(maxsize=1, typed=True)
def _shared_engine(workers: int | None) -> Engine:
    """An engine ends its workers when it is dropped from this cache, or at exit."""
    return Engine(workers=workers)


def _standing(evolution: Evolution[Any]) -> str:
    scoring, best = evolution.scoring, evolution.history[-1]["best"]
    if not evolution.leader.qualified.all():
        return f"{evolution.evaluations:,} evaluated, none with {scoring.constraints}"
    value = f"{scoring.natural(best):.4g}" if math.isfinite(best) else "undefined"
    return f"{evolution.evaluations:,} evaluated, best {scoring.names[0]} {value}"
