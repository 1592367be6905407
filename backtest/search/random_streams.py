"""Each generation has its own random numbers, so a search that is resumed needs no generator's state."""

from collections.abc import Callable
from functools import lru_cache
from random import Random
from types import FunctionType
from typing import Any


def stream(seed: int, generation: int) -> Random:
    return Random(f"{seed}:{generation}")


@lru_cache(maxsize=8)
def drawing_from(rng: Random, name: str) -> Callable[..., Any]:
    """The one of DEAP's operators that has this name, with `rng` where it names the module `random`.

    DEAP takes no generator, and in the global one the caller's code, or another search, would change our results.
    """
    from deap import tools  # slow to import, and only a search needs it

    operator = getattr(tools, name)
    names = {"random": rng, "selRandom": lambda individuals, k: rng.choices(individuals, k=k)}
    return FunctionType(operator.__code__, operator.__globals__ | names)
