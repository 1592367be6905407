"""Makes new candidates with DEAP's operators, and never one that has been tried."""

import random
from collections.abc import Sequence, Set
from itertools import islice
from types import FunctionType
from typing import NamedTuple

import numpy as np
from deap.tools import selection

from backtest.search.genes import Genome, Options, Values
from backtest.search.variation import Variation
from features.arrays import Floats

_TOURNAMENT = 4
_NUDGES = 6  # further mutations of a child that was tried before, until a random one takes its place

# DEAP's tournament, with entrants that are drawn beforehand: its own would come from the global `random`.
_select = FunctionType(selection.selTournament.__code__, vars(selection) | {"selRandom": islice})


class Brood(NamedTuple):
    values: list[Values]
    genes: Floats


class Breeder:
    """Serves one generation."""

    def __init__(self, genome: Genome, tried: Set[Values], rng: random.Random) -> None:
        self._genome, self._tried, self._rng = genome, tried, rng
        self._made: dict[Values, Sequence[float] | Floats] = {}
        choices = [at for at, gene in enumerate(genome.genes.values()) if isinstance(gene, Options)]
        self._variation = Variation(len(genome.genes), choices, rng)

    def founders(self, drawn: Sequence[list[float]], start: Values | None) -> Brood:
        """The first generation: as many distinct candidates as were drawn, or all that there are."""
        if start is not None:
            self._made[start] = self._genome.encode(start)
        for genes in drawn[len(self._made) :]:
            if not self._keep_if_new(genes):
                self._add_random()
        return self._brood()

    def children(self, ranked: Floats, count: int) -> Brood:
        """`count` new candidates, or all that are left. `ranked` has the parents' genes, the best first."""
        # A tournament keeps the largest entrant, so the entrants are ranks counted down from 0.
        parents = count + count % 2
        entrants = iter(self._rng.choices(range(0, -len(ranked), -1), k=parents * _TOURNAMENT))
        rows = ranked.take(np.negative(_select(entrants, parents, _TOURNAMENT, "real")), axis=0)
        self._variation.cross_and_mutate(rows, count)
        decoded = self._genome.decode_all(rows[:count])
        if len(distinct := set(decoded)) == count and distinct.isdisjoint(self._tried):
            return Brood(decoded, rows[:count])
        for row, values in zip(rows, decoded, strict=False):
            if values in self._tried or values in self._made:
                self._add_near(row.tolist())
            else:
                self._made[values] = row
        return self._brood()

    def _brood(self) -> Brood:
        genes = np.array(list(self._made.values()), dtype=np.float64)
        return Brood(list(self._made), genes.reshape(len(self._made), len(self._genome.genes)))

    def _keep_if_new(self, genes: list[float]) -> bool:
        values = self._genome.decode(genes)
        if values in self._tried or values in self._made:
            return False
        self._made[values] = genes
        return True

    def _add_near(self, genes: list[float]) -> None:
        if not any(self._keep_if_new(self._variation.mutate(genes)) for _ in range(_NUDGES)):
            self._add_random()

    def _add_random(self) -> None:
        """Adds an untried point, if there is one. With t taken, 50 (t + 1) draws miss it with a chance below e^-50."""
        taken = len(self._tried) + len(self._made)
        if taken < self._genome.size:
            any(self._keep_if_new(self._genome.draw_evenly(self._rng)) for _ in range(50 * (taken + 1)))
