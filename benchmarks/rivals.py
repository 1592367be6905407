"""Other ways to search the same space. Each returns the best Sharpe among candidates with enough trades."""

import random
from collections.abc import Sequence
from typing import Any

import numpy as np
from deap import tools

from backtest import Backtest, Engine
from backtest.backtester import backtester_of
from backtest.search.genes import Continuous, Grid, Options
from backtest.search.numeric import NumericSpace
from backtest.strategy.base import Params

MIN_TRADES, POPULATION = 30, 100
_PENALTY = -100.0  # below any Sharpe, and rising with the trades, so that every method is led towards the limit


class Problem:
    def __init__(self, test: Backtest, engine: Engine) -> None:
        self._test, self._engine = test, engine
        tester = backtester_of(test)
        self.space = NumericSpace(tester.strategy, tester.timeframe)

    def score(self, candidates: Sequence[Params]) -> list[float]:
        table = self._test.run_many(candidates, engine=self._engine)
        trades = table["trades"].fillna(-1)
        return table["sharpe"].where(trades >= MIN_TRADES).fillna(_PENALTY + trades.clip(upper=MIN_TRADES)).tolist()

    def score_genes(self, rows: Sequence[Sequence[float]]) -> list[float]:
        return self.score([self.space.params(self.space.key(genes)) for genes in rows])


def random_search(problem: Problem, evaluations: int, seed: int) -> float:
    rows = np.random.default_rng(seed).random((evaluations, len(problem.space.genes)))
    return max(problem.score_genes(rows.tolist()))


def plain_search(problem: Problem, evaluations: int, seed: int) -> float:
    """Tournament of 3, simulated binary crossover, polynomial mutation; the best of parents and children survive."""
    random.seed(seed)
    length = len(problem.space.genes)
    children = [[random.random() for _ in range(length)] for _ in range(POPULATION)]
    scored: list[tuple[float, list[float]]] = []
    for _ in range(evaluations // POPULATION):
        scored = sorted(scored + list(zip(problem.score_genes(children), children, strict=True)), reverse=True)[
            :POPULATION
        ]
        children = [list(max(random.choices(scored, k=3))[1]) for _ in range(POPULATION)]
        for one, other in zip(children[::2], children[1::2], strict=True):
            if random.random() < 0.9:
                tools.cxSimulatedBinaryBounded(one, other, 15.0, 0.0, 1.0)
        for child in children:
            tools.mutPolynomialBounded(child, 20.0, 0.0, 1.0, 1 / length)
    return scored[0][0]


def tpe_search(problem: Problem, evaluations: int, seed: int) -> float:
    """Optuna's default sampler, told of each trial before it proposes the next."""
    import optuna

    def objective(trial: Any) -> float:
        params: Params = {}
        for name, gene in problem.space.genes.items():
            if isinstance(gene, Options):
                params[name] = trial.suggest_categorical(name, gene.options)
            elif isinstance(gene, Grid):
                params[name] = trial.suggest_int(name, gene.low, gene.decode(1.0), step=gene.step)
            elif isinstance(gene, Continuous):
                params[name] = trial.suggest_float(name, gene.low, gene.high)
        return problem.score([params])[0]

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
    study.optimize(objective, n_trials=evaluations)
    return float(study.best_value)
