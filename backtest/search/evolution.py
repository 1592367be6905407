"""The state of a search on its markets, and its step: breed, simulate, rank, keep the best."""

import math
import random
import statistics
from collections.abc import Sequence
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from backtest.execution.engine import Engine
from backtest.markets import Markets
from backtest.search import survival
from backtest.search.breeding import Breeder, Brood
from backtest.search.cohort import Cohort
from backtest.search.genes import Genome, Values
from backtest.search.individual import Individual
from backtest.search.scoring import Scoring
from backtest.search.trials import Block, Checkpoint, columns_of, from_numbers, join, to_numbers


def generator(seed: int, generation: int) -> random.Random:
    """Each generation has its own stream, so a search that is picked up again needs no generator's state."""
    return random.Random(f"{seed}:{generation}")


def first_genes(seed: int, size: int, length: int) -> list[list[float]]:
    rng = generator(seed, 0)
    return [[rng.random() for _ in range(length)] for _ in range(size)]


class Evolution:
    def __init__(self, markets: Markets, genome: Genome, scoring: Scoring, size: int, seed: int) -> None:
        self.markets, self.genome, self.scoring, self.size, self.seed = markets, genome, scoring, size, seed
        self.columns = columns_of(genome)
        self.survivors = self.front = self._unscored(Brood([], np.empty((0, len(genome.genes)))))
        self.blocks: list[Block] = []
        self.history: list[dict[str, float]] = []
        self._tried: set[Values] = set()
        self._shown = WeakValueDictionary[int, Individual]()  # a trial stays one object while a caller holds it

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_shown"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _shown=WeakValueDictionary())

    @property
    def individuals(self) -> list[Individual]:
        """The survivors, best first."""
        return self._individuals(self.survivors)

    @property
    def best(self) -> Individual:
        """The winner so far, or else the nearest miss."""
        cohort, row = (self.front, survival.compromise(self.front)) if self.front.size else (self.survivors, 0)
        return self._individuals(cohort.take(np.array([row])))[0]

    @property
    def evaluations(self) -> int:
        return int(self.history[-1]["evaluations"]) if self.history else 0

    @property
    def exhausted(self) -> bool:
        return len(self._tried) >= self.genome.size

    @property
    def stale_generations(self) -> int:
        """How many have passed since the front, or the nearest miss, last gained a member."""
        newest = int(self.front.trials.max() if self.front.size else self.survivors.trials[0])
        rows_after, stale = len(self._tried) - 1 - newest, 0
        while rows_after >= len(self.blocks[-1 - stale].misses):
            rows_after -= len(self.blocks[-1 - stale].misses)
            stale += 1
        return stale

    def unscored(self) -> Cohort:
        """Those that the next step will score."""
        return self._unscored(self._breed(None))

    def step(self, engine: Engine, start: Values | None = None) -> None:
        """One generation. If it fails or is interrupted while simulating, nothing has changed."""
        values, genes = self._breed(start)
        measured = self.markets.measure(list(map(self.genome.params, values)), engine)
        block = Block(to_numbers(self.columns, values), *self.scoring.assess(measured))
        newcomers = Cohort(*block, len(self._tried) + np.arange(len(values)), genes)
        everyone, leaders = self.survivors.joined(newcomers), self.front.joined(newcomers)
        survivors = everyone.take(survival.rank(everyone)[: self.size])
        front = leaders.take(survival.pareto_front(leaders))

        self.survivors, self.front = survivors, front
        self._tried.update(values)
        self.blocks.append(block)
        self.history.append(self._history_entry(int(np.isfinite(block.misses).sum())))

    def restore(self, blocks: Sequence[Block], history: Sequence[dict[str, float]], last: Checkpoint) -> None:
        """Takes up a search from all its blocks and history, and its last checkpoint."""
        every = join(blocks)
        self.survivors = Cohort._make([*(each[last.survivors] for each in every), last.survivors, last.genes])
        no_genes = np.full((len(last.front), len(self.genome.genes)), np.nan)  # only survivors breed
        self.front = Cohort._make([*(each[last.front] for each in every), last.front, no_genes])
        self._tried, self.blocks = set(from_numbers(self.columns, every.values)), list(blocks)
        self.history = list(history)

    def _breed(self, start: Values | None) -> Brood:
        breeder = Breeder(self.genome, self._tried, generator(self.seed, len(self.history) + 1))
        if self.history:
            return breeder.children(self.survivors.genes, self.size)
        return breeder.founders(first_genes(self.seed, self.size, len(self.genome.genes)), start)

    def _unscored(self, brood: Brood) -> Cohort:
        return Cohort.unscored(to_numbers(self.columns, brood.values), brood.genes, len(self.scoring.goals))

    def _individuals(self, cohort: Cohort) -> list[Individual]:
        values, fitness, found = from_numbers(self.columns, cohort.values), cohort.block.fitness.tolist(), []
        for row, trial in enumerate(cohort.trials.tolist()):
            if (individual := self._shown.get(trial)) is None:
                metrics, miss = cohort.metrics[row].copy(), float(cohort.misses[row])
                individual = self._shown[trial] = Individual(self.genome, values[row], metrics, miss, fitness[row])
            found.append(individual)
        return found

    def _history_entry(self, simulated: int) -> dict[str, float]:
        survivors = self.survivors
        fitness, spread = survivors.scores[survivors.block.competes, 0].tolist(), survivors.genes.std(axis=0)
        return {
            "generation": len(self.history) + 1,
            "evaluations": self.evaluations + simulated,
            "best": float(self.front.scores[0, 0]) if self.front.size else -math.inf,
            "median": statistics.median(fitness) if fitness else -math.inf,
            "qualified": int(np.count_nonzero(survivors.misses == 0)),
            "diversity": float(spread.mean()) * math.sqrt(12) if len(spread) else 0.0,  # 1 for genes drawn at random
        }
