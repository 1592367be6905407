"""The state of a search, and its step: breed, simulate, rank, keep the best."""

import math
import statistics
from bisect import bisect_right
from collections.abc import Mapping
from itertools import accumulate
from typing import Generic, NamedTuple

import numpy as np

from backtest.backtester import Backtester
from backtest.execution.engine import Engine
from backtest.search import selection
from backtest.search.breeding import Breeder
from backtest.search.random_streams import stream
from backtest.search.scoring import Scoring
from backtest.search.space import Genes, Key, Space
from backtest.search.trials import Trials, from_values, join, to_values
from backtest.strategy.base import Params
from features.arrays import Floats, Ints


class Checkpoint(NamedTuple):
    """All that is needed to carry on with a search exactly."""

    generations: list[Trials]
    history: list[dict[str, float]]
    survivors: Ints
    """Their numbers, the best first."""
    coordinates: Floats
    """The survivors'."""
    front: Ints


class Evolution(Generic[Genes]):
    def __init__(self, tester: Backtester, space: Space[Genes], scoring: Scoring, size: int, seed: int) -> None:
        self.tester, self.space, self.scoring, self.size, self.seed = tester, space, scoring, size, seed
        self.survivors = self.front = self._unscored([])
        self.genes: list[Genes] = []
        """The survivors'."""
        self.generations: list[Trials] = []
        self.history: list[dict[str, float]] = []
        self._tried: set[Key] = set()
        self._tried_by: list[int] = []  # how many had been tried by the end of each generation

    @property
    def leader(self) -> Trials:
        """The one that would win now, or else the best of those that fail the constraints."""
        among, row = (self.front, selection.compromise(self.front)) if self.front.size else (self.survivors, 0)
        return among.take(np.array([row]))

    @property
    def evaluations(self) -> int:
        return int(self.history[-1]["evaluations"]) if self.history else 0

    @property
    def exhausted(self) -> bool:
        return len(self._tried) >= self.space.size

    @property
    def stale_generations(self) -> int:
        """How many have passed since the front, or the leader if there is none, last gained a member."""
        newest = self.front.numbers.max() if self.front.size else self.survivors.numbers[0]
        return len(self.generations) - 1 - bisect_right(self._tried_by, newest)

    def params_of(self, trials: Trials) -> list[Params]:
        return list(map(self.space.params, from_values(self.space.columns, trials.values)))

    def founders(self) -> Trials:
        """Those that the first step will score."""
        return self._unscored(list(self._breed({})))

    def step(self, engine: Engine, given: Mapping[Key, Genes] | None = None) -> None:
        """One generation; the first begins with those `given`. If it fails while simulating, nothing has changed."""
        children = self._breed(dict(given or {}))
        keys, genes = list(children), [*self.genes, *children.values()]
        metrics, scores, misses = self.scoring.assess(self.tester.measure(list(map(self.space.params, keys)), engine))
        scores -= np.abs(scores) * np.array(list(map(self.space.price, children.values())))[:, None]
        numbers = len(self._tried) + np.arange(len(keys))
        newcomers = Trials(numbers, to_values(self.space.columns, keys), metrics, scores, misses)
        everyone, leaders = join([self.survivors, newcomers]), join([self.front, newcomers])
        coordinates = self.space.coordinates(genes)
        ranked = selection.rank(everyone, coordinates)
        if (guide := self.space.guide(genes, everyone.metrics)) is not None:
            guided = selection.rank(everyone._replace(scores=guide[:, None]), coordinates)
            ranked = selection.in_turn(ranked, guided)
        kept, front = ranked[: self.size], selection.pareto_front(leaders)
        self.survivors, self.front = everyone.take(kept), leaders.take(front)
        self.genes = [genes[row] for row in kept.tolist()]
        self._tried.update(keys)
        self._tried_by.append(len(self._tried))
        self.generations.append(newcomers)
        self.history.append(self._history_entry(int(newcomers.simulated.sum()), coordinates[kept]))

    def restore(self, saved: Checkpoint) -> None:
        every = join(saved.generations)
        keys = from_values(self.space.columns, every.values)
        self.survivors, self.front = every.take(saved.survivors), every.take(saved.front)
        points = zip(saved.survivors.tolist(), saved.coordinates, strict=True)
        self.genes = [self.space.restore(keys[number], point) for number, point in points]
        self.generations, self.history, self._tried = list(saved.generations), list(saved.history), set(keys)
        self._tried_by = list(accumulate(each.size for each in self.generations))

    def _breed(self, given: dict[Key, Genes]) -> dict[Key, Genes]:
        breeder = Breeder(self.space, self._tried, stream(self.seed, len(self.history) + 1))
        if self.history:
            return breeder.children(self.genes, self.size)
        return breeder.founders(first_draw(self.space, self.size, self.seed), given)

    def _unscored(self, keys: list[Key]) -> Trials:
        return Trials.unscored(to_values(self.space.columns, keys), len(self.scoring.goals))

    def _history_entry(self, simulated: int, coordinates: Floats) -> dict[str, float]:
        survivors = self.survivors
        fitness, spread = survivors.scores[survivors.competes, 0].tolist(), coordinates.std(axis=0)
        return {
            "generation": len(self.history) + 1,
            "evaluations": self.evaluations + simulated,
            "best": float(self.front.scores[0, 0]) if self.front.size else -math.inf,
            "median": statistics.median(fitness) if fitness else -math.inf,
            "qualified": int(np.count_nonzero(survivors.qualified)),
            "diversity": float(spread.mean()) * math.sqrt(12) if len(spread) else 0.0,  # 1 for genes drawn at random
        }


def first_draw(space: Space[Genes], size: int, seed: int) -> list[Genes]:
    rng = stream(seed, 0)
    return [space.sample(rng) for _ in range(size)]
