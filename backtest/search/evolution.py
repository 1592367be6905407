"""The state of a search on its markets, and its step: breed, simulate, rank, keep the best."""

import math
import random
import statistics
from collections.abc import Sequence

import numpy as np

from backtest.execution.engine import Engine
from backtest.markets import Markets
from backtest.search import survival
from backtest.search.breeding import Breeder
from backtest.search.genes import Genome, Values
from backtest.search.individual import Individual
from backtest.search.scoring import Scoring
from backtest.search.trials import Block, Checkpoint, columns_of, from_numbers, join, to_numbers
from backtest.simulation.metrics import METRICS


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
        self.individuals: list[Individual] = []
        self.front: list[Individual] = []
        self.blocks: list[Block] = []
        self.history: list[dict[str, float]] = []
        self._tried: set[Values] = set()

    @property
    def best(self) -> Individual:
        """The winner so far, or else the nearest miss."""
        return survival.compromise(self.front) if self.front else self.individuals[0]

    @property
    def evaluations(self) -> int:
        return int(self.history[-1]["evaluations"]) if self.history else 0

    @property
    def exhausted(self) -> bool:
        return len(self._tried) >= self.genome.size

    @property
    def stale_generations(self) -> int:
        """How many have passed since the front, or the nearest miss, last gained a member."""
        newest = max(each._trial for each in self.front or self.individuals[:1])
        rows_after, stale = len(self._tried) - 1 - newest, 0
        while rows_after >= len(self.blocks[-1 - stale].misses):
            rows_after -= len(self.blocks[-1 - stale].misses)
            stale += 1
        return stale

    def newcomers(self, start: Values | None = None) -> list[Individual]:
        """Those that the next step will score."""
        breeder = Breeder(self.genome, self._tried, generator(self.seed, len(self.history) + 1))
        if self.history:
            return breeder.children(self.individuals, self.size)
        return breeder.founders(first_genes(self.seed, self.size, len(self.genome.genes)), start)

    def step(self, engine: Engine, start: Values | None = None) -> None:
        """One generation. If it fails or is interrupted while simulating, nothing has changed."""
        newcomers = self.newcomers(start)
        values = [each._values for each in newcomers]
        measured = self.markets.measure(list(map(self.genome.params, values)), engine)
        block = Block(to_numbers(self.columns, values), *self.scoring.assess(measured))
        rows = zip(newcomers, block.metrics, block.misses.tolist(), block.scores.tolist(), strict=True)
        for trial, (individual, row, miss, scores) in enumerate(rows, len(self._tried)):
            individual._score(trial, row, miss, scores)
        survivors = survival.rank(self.individuals + newcomers)[: self.size]
        front = survival.pareto_front(self.front + newcomers)

        self.individuals, self.front = survivors, front
        self._tried.update(values)
        self.blocks.append(block)
        self.history.append(self._history_entry(int(np.isfinite(block.misses).sum())))

    def block_of(self, members: Sequence[Individual]) -> Block:
        """These individuals as plain numbers, with NaN for what is undefined or not scored yet."""
        metrics, scores = (np.full((len(members), len(names)), np.nan) for names in (METRICS, self.scoring.goals))
        if members and self.history:
            metrics[:], scores[:] = np.array([each._metrics for each in members]), [each._scores for each in members]
            scores[scores == -math.inf] = np.nan
        values = to_numbers(self.columns, [each._values for each in members])
        return Block(values, metrics, scores, np.array([each._miss for each in members], dtype=np.float64))

    def restore(self, blocks: Sequence[Block], history: Sequence[dict[str, float]], last: Checkpoint) -> None:
        """Takes up a search from all its blocks and history, and its last checkpoint."""
        every = join(blocks)
        values = from_numbers(self.columns, every.values)

        def revive(trial: int, genes: Sequence[float] = ()) -> Individual:
            individual = Individual(self.genome, genes, values[trial])
            individual._score(trial, every.metrics[trial], float(every.misses[trial]), every.scores[trial].tolist())
            return individual

        self.individuals = [revive(trial, genes) for trial, genes in last.individuals]
        self.front = [revive(trial) for trial in last.front]
        self._tried, self.blocks, self.history = set(values), list(blocks), list(history)

    def _history_entry(self, simulated: int) -> dict[str, float]:
        fitness = [each._scores[0] for each in self.individuals if each._competes]
        spread = np.array([each._genes for each in self.individuals]).std(axis=0)
        return {
            "generation": len(self.history) + 1,
            "evaluations": self.evaluations + simulated,
            "best": self.front[0]._scores[0] if self.front else -math.inf,
            "median": statistics.median(fitness) if fitness else -math.inf,
            "qualified": [each._miss for each in self.individuals].count(0),
            "diversity": float(spread.mean()) * math.sqrt(12) if len(spread) else 0.0,  # 1 for genes drawn at random
        }
