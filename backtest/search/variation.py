"""DEAP's crossover and mutation, compiled. As Python they would be the larger part of the main process's work.

The same functions also run as Python, for a single child. Both ways draw from one Mersenne Twister and give the same
bits. DEAP itself draws from the global `random`, where the caller's code, or another search, would change our results.
"""

import ast
import ctypes
import inspect
import threading
import zlib
from collections.abc import Callable
from random import Random
from typing import Any, NamedTuple

import numpy as np
from deap.tools import crossover, mutation
from numba.core import types
from numba.extending import overload_method

from features.arrays import Floats, Ints
from features.jit import call_at, helper, kernel

CROSSOVER_RATE = 0.9
CROSSOVER_SPREAD = 3.0  # DEAP's eta: the lower, the further from its parents a child may fall
MUTATION_SPREADS = (1.0, 5.0, 20.0)  # leaps, strides and small steps
GENES_MUTATED = 1.5  # in a child, on average


def _adapted(operator: Callable[..., Any]) -> str:
    """Its source as Numba takes it: without the checks of its arguments, and with `random` as one more."""
    (function,) = ast.parse(inspect.getsource(operator)).body
    assert isinstance(function, ast.FunctionDef)
    function.body = [each for each in function.body if isinstance(each, ast.Assign | ast.For)]
    function.args.args.append(ast.arg("random"))
    return ast.unparse(function)


_SOURCE = "\n".join(map(_adapted, (crossover.cxSimulatedBinaryBounded, mutation.mutPolynomialBounded)))
_scope: dict[str, Any] = {"__name__": __name__}
exec(_SOURCE, _scope)
_cross, _polynomial = helper(_scope["cxSimulatedBinaryBounded"]), helper(_scope["mutPolynomialBounded"])


@helper
def _mutate(genes: Any, lows: Any, highs: Any, choices: Any, chance: float, spreads: Any, rng: Any) -> None:
    _polynomial(genes, spreads[int(rng.random() * len(spreads))], lows, highs, chance, rng)
    for at in choices:  # options need have no order, so any may follow any
        if rng.random() < chance / 2:
            genes[at] = rng.random()


def _vary(rows: Floats, count: int, bounds: Floats, choices: Ints, chance: float, spreads: Floats, rng: Any) -> None:
    """`spreads` has the crossover's first. As constants they would let the compiler put other arithmetic for `**`."""
    for at in range(0, len(rows), 2):
        if rng.random() < CROSSOVER_RATE:
            _cross(rows[at], rows[at + 1], spreads[0], bounds[0], bounds[1], rng)
    for at in range(count):
        _mutate(rows[at], bounds[0], bounds[1], choices, chance, spreads[1:], rng)


_vary.__name__ += f"_{zlib.crc32(_SOURCE.encode()):08x}"  # another DEAP must not find this one's machine code
_vary = kernel(_vary)


class _Draws(NamedTuple):
    """A NumPy generator's addresses. Given the generator itself, Numba crashes if Ctrl-C comes while it unpacks it."""

    next_word: int
    state: int


@overload_method(types.NamedUniTuple, "random", jit_options={"_nrt": False})  # type: ignore[untyped-decorator]
def _random(rng: Any) -> Callable[[Any], float] | None:
    def draw(rng: Any) -> float:
        """53 bits of two words of 32, as `Random.random` takes them."""
        high = (call_at(rng.next_word, (rng.state,)) & 0xFFFFFFFF) >> 5
        low = (call_at(rng.next_word, (rng.state,)) & 0xFFFFFFFF) >> 6
        return ((high << 26) + low) / (1 << 53)

    return draw if rng.instance_class is _Draws else None


class _Twister(threading.local):
    """Kept, since seeding one takes as long as breeding a small generation."""

    def __init__(self) -> None:
        self.bits = np.random.MT19937(0)
        exposed = self.bits.ctypes
        self.draws = _Draws(ctypes.cast(exposed.next_uint32, ctypes.c_void_p).value or 0, exposed.state_address)


_twister = _Twister()


class Variation:
    """Changes genes in place. `choices` are the positions of those that stand for options."""

    def __init__(self, length: int, choices: list[int], rng: Random) -> None:
        self._rng, self._choices = rng, choices
        self._chance = min(0.5, GENES_MUTATED / max(length, 1))
        self._bounds = [0.0] * length, [1.0] * length

    def mutate(self, genes: list[float]) -> list[float]:
        _mutate(genes, *self._bounds, self._choices, self._chance, MUTATION_SPREADS, self._rng)
        return genes

    def cross_and_mutate(self, rows: Floats, count: int) -> None:
        """Crosses each pair of an even number of rows, and then mutates the first `count`."""
        (version, words, spare), twin = self._rng.getstate(), _twister.bits
        twin.state = {"bit_generator": "MT19937", "state": {"key": words[:-1], "pos": words[-1]}}
        choices, spreads = np.array(self._choices, dtype=np.int64), np.array([CROSSOVER_SPREAD, *MUTATION_SPREADS])
        _vary(rows, count, np.array(self._bounds), choices, self._chance, spreads, _twister.draws)
        state = twin.state["state"]
        self._rng.setstate((version, (*state["key"].tolist(), state["pos"]), spare))
