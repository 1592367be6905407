"""A population of a strategy's parameters. `backtest.optimizer_multicore` evolves it."""

import secrets
from collections.abc import Mapping

import pandas as pd

from backtest.backtester import Backtest
from backtest.data import bars_already_warned_of
from backtest.errors import InputError, whole_number
from backtest.execution.engine import Engine
from backtest.markets import Markets, same_strategy
from backtest.search.evolution import Evolution, first_genes
from backtest.search.genes import SearchSpace
from backtest.search.individual import Individual
from backtest.search.scoring import Scoring
from backtest.strategy.base import check_params
from backtest.strategy.loading import DEFAULT_STRATEGY, StrategyLike, as_strategy

__all__ = ["Population"]

_MAX_SIZE = 1_000_000


class Population:
    """Starts at random, with `seed_individual` (a dict of parameters) as its first member if that is given.

    Without `strategy` it takes that of the Backtest which it is first stepped on, or else the default one.
    """

    def __init__(
        self,
        size: int = 100,
        seed_individual: Mapping[str, object] | None = None,
        *,
        strategy: StrategyLike | None = None,
        seed: int | None = None,
    ) -> None:
        self._size = whole_number(size, "The population's size", least=2, most=_MAX_SIZE)
        self._seed = secrets.randbelow(10**9) if seed is None else whole_number(seed, "The seed", least=0)
        self._strategy_was_given = strategy is not None
        self._space = SearchSpace(as_strategy(DEFAULT_STRATEGY if strategy is None else strategy))
        if not isinstance(seed_individual, Mapping | None):
            raise InputError(f"seed_individual must be a dict of parameters, not {seed_individual!r:.60}.")
        self._start = None if seed_individual is None else dict(seed_individual)
        if self._start and self._strategy_was_given:  # otherwise the first step tells whose parameters these are
            check_params(self._space.parameters, self._start, None)
        self._evolution: Evolution | None = None

    @property
    def size(self) -> int:
        return self._size

    @property
    def seed(self) -> int:
        """The seed that was given, or else drawn."""
        return self._seed

    @property
    def generation(self) -> int:
        """The number of steps taken."""
        return len(self._evolution.history) if self._evolution else 0

    @property
    def individuals(self) -> list[Individual]:
        """Best first, once scored. Before that, a window declared as a duration is still a duration."""
        return self._evolution.individuals if self._evolution else self._unscored(None)

    @property
    def best(self) -> Individual | None:
        """The best individual so far, or the nearest miss if none keeps the limits. None before the first step."""
        return self._evolution.best if self._evolution else None

    @property
    def history(self) -> list[dict[str, float]]:
        """For each generation: `generation`, `evaluations`, `best`, `median`, `qualified` and `diversity`."""
        return [dict(entry) for entry in self._evolution.history] if self._evolution else []

    def __repr__(self) -> str:
        return f"<Population of {self._size} for {self._space.strategy.__name__}, generation {self.generation}>"

    def _unscored(self, timeframe: int | None) -> list[Individual]:
        genome = self._space.on(timeframe)
        drawn = first_genes(self._seed, self._size, len(genome.genes))
        individuals = [Individual(genome, genome.decode(genes)) for genes in drawn]
        if self._start is not None:
            given = check_params(self._space.parameters, self._start, None)
            start = tuple(given.get(name, self._space.parameters[name].default) for name in genome.genes)
            individuals[0] = Individual(genome, start)
        return individuals

    def _step(self, data: pd.DataFrame | Backtest | Markets, scoring: Scoring, engine: Engine) -> Evolution:
        if self._evolution:
            self._require_unchanged(self._evolution, data, scoring)
            self._evolution.step(engine)
            return self._evolution
        markets = Markets.of(data if isinstance(data, Backtest | Markets) else Backtest(self._space.strategy, data))
        evolution, timeframe = self._begin(markets, scoring), markets.lead._job.timeframe
        start = None if self._start is None else self._space.starting_point(self._start, timeframe)
        evolution.step(engine, start)
        self._evolution = evolution
        return evolution

    def _begin(self, markets: Markets, scoring: Scoring) -> Evolution:
        job = markets.lead._job
        ours, theirs = self._space.strategy, job.strategy
        if not same_strategy(ours, theirs):
            if self._strategy_was_given:
                raise InputError(f"The population is for {ours.__name__}, but the backtest for {theirs.__name__}.")
            self._space = SearchSpace(theirs)
        return Evolution(markets, self._space.on(job.timeframe), scoring, self._size, self._seed)

    def _require_unchanged(
        self, evolution: Evolution, data: pd.DataFrame | Backtest | Markets, scoring: Scoring
    ) -> None:
        if not isinstance(data, Backtest | Markets):
            with bars_already_warned_of():
                data = Backtest(self._space.strategy, data)
        bound, test = evolution.markets.lead, Markets.of(data).lead
        old, new = bound._job, test._job
        same = {
            "bars": test is bound or test._bars_digest() == bound._bars_digest(),
            "span": (old.first, old.timeframe) == (new.first, new.timeframe),
            "strategy": same_strategy(old.strategy, new.strategy),
            "costs": old.costs == new.costs,
            "cash": old.cash == new.cash,
            "objective": _code(scoring) == _code(evolution.scoring),
            "min_trades": scoring.min_trades == evolution.scoring.min_trades,
            "max_drawdown": scoring.max_drawdown == evolution.scoring.max_drawdown,
        }
        if not all(same.values()):
            raise InputError(
                f"This step differs from the population's first in: {', '.join(k for k in same if not same[k])}. "
                "Old and new scores would not compare, so start a new Population."
            )


def _code(scoring: Scoring) -> list[object]:
    """The goals, such that a lambda written inside a loop counts as the same one each time round."""
    parts = ("__code__", "__closure__", "__defaults__", "__self__")
    return [
        [getattr(goal, part, None) for part in parts] if hasattr(goal, "__code__") else goal for goal in scoring.goals
    ]
