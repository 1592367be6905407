"""Makes a generation's new candidates, and never one that has been tried."""

from collections.abc import Sequence, Set
from random import Random
from typing import Generic

from backtest.search.selection import tournament_winners
from backtest.search.space import Genes, Key, Space

CROSSOVER_RATE = 0.9
_FURTHER_MUTATIONS = 6  # of a child that was tried before, until a random one takes its place


class Breeder(Generic[Genes]):
    """Serves one generation."""

    def __init__(self, space: Space[Genes], tried: Set[Key], rng: Random) -> None:
        self._space, self._tried, self._rng = space, tried, rng
        self._made: dict[Key, Genes] = {}

    def founders(self, drawn: Sequence[Genes], given: dict[Key, Genes]) -> dict[Key, Genes]:
        """The first generation: as many as were drawn, or all that there are. Those given replace the first."""
        self._made |= given
        for genes in drawn[len(given) :]:
            if not self._keep_if_new(genes):
                self._add_random()
        return self._made

    def children(self, ranked: Sequence[Genes], count: int) -> dict[Key, Genes]:
        """`count` new candidates, or all that are left. `ranked` are the parents, the best first."""
        space, rng = self._space, self._rng
        parents = [ranked[rank] for rank in tournament_winners(len(ranked), count + count % 2, rng)]
        crossed: list[Genes] = []
        for pair in zip(parents[::2], parents[1::2], strict=True):
            crossed += space.cross(*pair, rng) if rng.random() < CROSSOVER_RATE else pair
        for child in [space.mutate(genes, rng) for genes in crossed[:count]]:
            self._add_near(child)
        return self._made

    def _keep_if_new(self, genes: Genes) -> bool:
        key = self._space.key(genes)
        if key in self._tried or key in self._made:
            return False
        self._made[key] = genes
        return True

    def _add_near(self, genes: Genes) -> None:
        mutations = 0
        while not self._keep_if_new(genes):
            if mutations == _FURTHER_MUTATIONS:
                self._add_random()
                return
            genes, mutations = self._space.mutate(genes, self._rng), mutations + 1

    def _add_random(self) -> None:
        """Adds an untried point, if there is one. With t taken, 50 (t + 1) draws miss it with a chance below e^-50."""
        taken = len(self._tried) + len(self._made)
        if taken < self._space.size:
            any(self._keep_if_new(self._space.sample(self._rng, evenly=True)) for _ in range(50 * (taken + 1)))
