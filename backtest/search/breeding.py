"""Makes new candidates with DEAP's operators, and never one that has been tried."""

import random
from collections.abc import Sequence, Set
from itertools import islice
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
from deap.tools import crossover, mutation, selection

from backtest.search.genes import Genome, Options, Values
from backtest.search.individual import Individual

_TOURNAMENT = 4
_CROSSOVER_RATE = 0.9
_CROSSOVER_SPREAD = 3.0  # DEAP's eta: the lower, the further from its parents a child may fall
_MUTATION_SPREADS = (1.0, 5.0, 20.0)  # leaps, strides and small steps
_GENES_MUTATED = 1.5  # in a child, on average
_NUDGES = 6  # further mutations of a child that was tried before, until a random one takes its place


def _with_own_random(module: ModuleType, rng: random.Random, name: str, **replaced: object) -> Any:
    """One of DEAP's functions, drawing from `rng`.

    DEAP draws from the global `random`, where the caller's code, or another search, would change our results.
    """
    scope: dict[str, Any] = vars(module) | {"random": rng, "Sequence": list} | replaced  # a list is quicker to test for
    return FunctionType(scope[name].__code__, scope, name, scope[name].__defaults__)


class Breeder:
    """Serves one generation."""

    def __init__(self, genome: Genome, tried: Set[Values], rng: random.Random) -> None:
        self._genome, self._tried, self._rng = genome, tried, rng
        self._made: dict[Values, Individual] = {}
        self._choices = [at for at, gene in enumerate(genome.genes.values()) if isinstance(gene, Options)]
        self._chance = min(0.5, _GENES_MUTATED / max(len(genome.genes), 1))
        self._lows, self._highs = [0.0] * len(genome.genes), [1.0] * len(genome.genes)
        self._cross = _with_own_random(crossover, rng, "cxSimulatedBinaryBounded")
        self._polynomial = _with_own_random(mutation, rng, "mutPolynomialBounded")

    def founders(self, drawn: Sequence[list[float]], start: Values | None) -> list[Individual]:
        """The first generation: as many distinct individuals as were drawn, or all that there are."""
        if start is not None:
            self._made[start] = Individual(self._genome, self._genome.encode(start), start)
        for genes in drawn[len(self._made) :]:
            if not self._keep_if_new(genes):
                self._add_random()
        return list(self._made.values())

    def children(self, ranked: Sequence[Individual], count: int) -> list[Individual]:
        """`count` new individuals, or all that are left. `ranked` has the best first."""
        # A tournament keeps the largest entrant, so the entrants are ranks counted down from 0.
        parents = count + count % 2
        entrants = iter(self._rng.choices(range(0, -len(ranked), -1), k=parents * _TOURNAMENT))
        select = _with_own_random(selection, self._rng, "selTournament", selRandom=islice)
        winners = select(entrants, parents, _TOURNAMENT, fit_attr="real")
        broods: list[list[float]] = np.array([ranked[-winner]._genes for winner in winners]).tolist()
        for one, other in zip(broods[::2], broods[1::2], strict=True):
            if self._rng.random() < _CROSSOVER_RATE:
                self._cross(one, other, _CROSSOVER_SPREAD, self._lows, self._highs)
        rows = np.array(list(map(self._mutate, broods[:count])))
        for genes, row, values in zip(broods, rows, self._genome.decode_all(rows), strict=False):
            if values not in self._tried and values not in self._made:
                self._made[values] = Individual(self._genome, row, values)
            elif not any(self._keep_if_new(self._mutate(genes)) for _ in range(_NUDGES)):
                self._add_random()
        return list(self._made.values())

    def _mutate(self, genes: list[float]) -> list[float]:
        chance, spread = self._chance, _MUTATION_SPREADS[int(self._rng.random() * len(_MUTATION_SPREADS))]
        self._polynomial(genes, spread, self._lows, self._highs, chance)
        for at in self._choices:  # options need have no order, so any may follow any
            if self._rng.random() < chance / 2:
                genes[at] = self._rng.random()
        return genes

    def _keep_if_new(self, genes: list[float]) -> bool:
        values = self._genome.decode(genes)
        if values in self._tried or values in self._made:
            return False
        self._made[values] = Individual(self._genome, genes, values)
        return True

    def _add_random(self) -> None:
        """Adds an untried point, if there is one. With t taken, 50 (t + 1) draws miss it with a chance below e^-50."""
        taken = len(self._tried) + len(self._made)
        if taken < self._genome.size:
            any(self._keep_if_new(self._genome.draw_evenly(self._rng)) for _ in range(50 * (taken + 1)))
