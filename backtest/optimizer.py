"""A population of a strategy's parameters. `backtest.optimizer_multicore` evolves it."""

from collections.abc import Mapping

from backtest.search.population import Individual, PopulationState
from backtest.strategy.loading import StrategyLike

__all__ = ["Population"]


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
        self._state = PopulationState(size, seed_individual, strategy, seed)

    @property
    def size(self) -> int:
        return self._state.size

    @property
    def seed(self) -> int:
        """The seed that was given, or else drawn."""
        return self._state.seed

    @property
    def generation(self) -> int:
        """The number of steps taken."""
        return len(self._state.evolution.history) if self._state.evolution else 0

    @property
    def individuals(self) -> list[Individual]:
        """Best first, once scored. Before that, a window declared as a duration is still a duration."""
        return self._state.individuals()

    @property
    def best(self) -> Individual | None:
        """The best individual so far, even if none meets the constraints. None before the first step."""
        return self._state.best()

    @property
    def history(self) -> list[dict[str, float]]:
        """For each generation: `generation`, `evaluations`, `best`, `median`, `qualified` and `diversity`."""
        return [dict(entry) for entry in self._state.evolution.history] if self._state.evolution else []

    def __repr__(self) -> str:
        return f"<Population of {self.size} for {self._state.strategy.__name__}, generation {self.generation}>"
