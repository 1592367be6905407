"""What stands behind `backtest.optimizer.Population`: a search that learns its bars and settings at its first step."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from backtest.backtester import Backtest, Backtester, backtester_of, same_strategy
from backtest.data import bars_already_warned_of
from backtest.errors import InputError
from backtest.execution.engine import Engine
from backtest.search.evolution import Evolution, first_draw
from backtest.search.numeric import NumericSpace
from backtest.search.rule_space import space_of
from backtest.search.scoring import Scoring
from backtest.search.search import checked_seed, checked_size
from backtest.search.space import Key, Space, window_bounds
from backtest.search.trials import Trials
from backtest.simulation.metrics import metrics_dict
from backtest.strategy.base import Params, check_params, parameters_of
from backtest.strategy.loading import DEFAULT_STRATEGY, StrategyLike, as_strategy


class Individual:
    """One member of a population, as a caller sees it."""

    def __init__(
        self,
        params: Params,
        metrics: dict[str, float] | None = None,
        fitness: float | None = None,
        qualified: bool = False,
    ) -> None:
        self._params, self._metrics = params, metrics
        self.fitness = fitness
        """The first objective, signed so that higher is better. None until scored; minus infinity if the individual
        fails a constraint or its objective is undefined."""
        self.qualified = qualified
        """Whether it meets `min_trades` and `max_drawdown`."""

    @property
    def params(self) -> Params:
        return dict(self._params)

    @property
    def metrics(self) -> dict[str, float] | None:
        """None until scored."""
        return self._metrics and dict(self._metrics)

    def __repr__(self) -> str:
        return f"Individual(fitness={self.fitness}, params={self.params})"


class PopulationState:
    def __init__(
        self, size: int, start: Mapping[str, object] | None, strategy: StrategyLike | None, seed: int | None
    ) -> None:
        self.size, self.seed = checked_size(size), checked_seed(seed)
        self.strategy = as_strategy(DEFAULT_STRATEGY if strategy is None else strategy)
        if not isinstance(start, Mapping | None):
            raise InputError(f"seed_individual must be a dict of parameters, not {start!r:.60}.")
        self._start, self._strategy_was_given = None if start is None else dict(start), strategy is not None
        if start and strategy is not None:  # otherwise the first step tells whose parameters these are
            check_params(parameters_of(self.strategy), start, None)
        self.evolution: Evolution[Any] | None = None
        self._shown: dict[int, Individual] = {}  # by trial, so that each stays one object while it survives

    def individuals(self) -> list[Individual]:
        return self._scored(self.evolution, self.evolution.survivors) if self.evolution else self._unscored()

    def best(self) -> Individual | None:
        return self._scored(self.evolution, self.evolution.leader)[0] if self.evolution else None

    def step(self, data: pd.DataFrame | Backtest, scoring: Scoring, engine: Engine) -> Evolution[Any]:
        if evolution := self.evolution:
            with bars_already_warned_of():
                _require_unchanged(evolution, self._tester(data), scoring)
            evolution.step(engine)
            alive = {*evolution.survivors.numbers.tolist(), *evolution.front.numbers.tolist()}
            self._shown = {number: each for number, each in self._shown.items() if number in alive}
            return evolution
        tester = self._tester(data)
        ours, theirs = self.strategy, tester.strategy
        if self._strategy_was_given and not same_strategy(ours, theirs):
            raise InputError(f"The population is for {ours.__name__}, but the backtest for {theirs.__name__}.")
        self.strategy, space = theirs, space_of(tester)
        tester.warn(window_bounds(theirs))
        evolution = Evolution(tester, space, scoring, self.size, self.seed)
        evolution.step(engine, self._first_member(space))
        self.evolution = evolution
        return evolution

    def _first_member(self, space: Space[Any]) -> dict[Key, list[float]]:
        if self._start is None:
            return {}
        if not isinstance(space, NumericSpace):
            raise InputError("A strategy with a Condition takes no seed_individual: its terms come from the bars.")
        key = space.nearest(self._start)
        return {key: space.genes_of(key)}

    def _tester(self, data: pd.DataFrame | Backtest) -> Backtester:
        return backtester_of(data if isinstance(data, Backtest) else Backtest(self.strategy, data))

    def _unscored(self) -> list[Individual]:
        space, parameters = NumericSpace(self.strategy, None), parameters_of(self.strategy)
        keys = list(map(space.key, first_draw(space, self.size, self.seed)))
        if self._start is not None:
            given = check_params(parameters, self._start, None)
            keys[0] = tuple(given.get(name, parameters[name].default) for name in space.genes)
        return [Individual(space.params(key)) for key in keys]

    def _scored(self, evolution: Evolution[Any], trials: Trials) -> list[Individual]:
        params, metrics = evolution.params_of(trials), map(metrics_dict, trials.metrics)
        fresh = map(Individual, params, metrics, trials.fitness.tolist(), trials.qualified.tolist())
        return list(map(self._shown.setdefault, trials.numbers.tolist(), fresh))


def _names(tester: Backtester) -> list[list[str]]:
    return [[market.name for market in each] for each in (tester.markets, tester.markets.references)]


def _require_unchanged(evolution: Evolution[Any], new: Backtester, scoring: Scoring) -> None:
    old = evolution.tester
    pairs = list(zip(old.markets, new.markets, strict=False))
    references = list(zip(old.markets.references, new.markets.references, strict=False))
    same = {
        "markets": _names(old) == _names(new),
        "bars": all(was is now or was.digest() == now.digest() for was, now in pairs + references),
        "span": all((was.first, was.timeframe) == (now.first, now.timeframe) for was, now in pairs),
        "strategy": same_strategy(old.strategy, new.strategy),
        "costs": all(was.terms.costs == now.terms.costs for was, now in pairs),
        "instrument": all(was.terms.instrument == now.terms.instrument for was, now in pairs),
        "calendar": all(was.terms.calendar == now.terms.calendar for was, now in pairs),
        "max_positions": old.max_positions == new.max_positions,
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
