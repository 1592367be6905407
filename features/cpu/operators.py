"""The operators of formulas, and the arithmetic of the pointwise ones, which need only their own bar.

Numba compiles that arithmetic for the CPU, and `features.gpu.translate` turns the same source into CUDA C.
"""

import inspect
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from features.jit import bits_of, float_of, helper

_Arithmetic = Callable[..., float]
_TWO_TO_THE_64 = 2.0**64


class Pointwise(NamedTuple):
    function: _Arithmetic
    arity: int
    cost: int
    """Rough tenths of a processor cycle for a bar. It only decides which term of a condition is tested first."""


POINTWISE: dict[str, Pointwise] = {}


def pointwise(op: str, cost: int = 4) -> Callable[[_Arithmetic], _Arithmetic]:
    """Makes a function of one to three floats the operator `op` on every device."""

    def register(function: _Arithmetic) -> _Arithmetic:
        POINTWISE[op] = Pointwise(function, len(inspect.signature(function).parameters), cost)
        return helper(function)

    return register


@pointwise("add")
def add(a: float, b: float) -> float:
    return a + b


@pointwise("subtract")
def subtract(a: float, b: float) -> float:
    return a - b


@pointwise("multiply")
def multiply(a: float, b: float) -> float:
    return a * b


@pointwise("divide", cost=15)
def divide(a: float, b: float) -> float:
    return a / (b if b != 0.0 else np.nan)


@pointwise("abs")
def absolute(x: float) -> float:
    return abs(x)


@pointwise("sqrt", cost=15)
def square_root(x: float) -> float:
    return math.sqrt(x)


@pointwise("log", cost=60)
def logarithm(x: float) -> float:
    """From + - * / alone, since libraries' own differ in the last bit."""
    is_tiny = x < 1e-300  # scaled up, since the smallest floats have no leading 1
    bits = bits_of(x * _TWO_TO_THE_64 if is_tiny else x)
    mantissa = float_of(bits & ((1 << 52) - 1) | 1023 << 52)
    exponent = (bits >> 52) - (1087.0 if is_tiny else 1023.0)
    high = mantissa > 1.4142135623730951
    above, exponent = (mantissa * 0.5 if high else mantissa) - 1.0, exponent + 1.0 if high else exponent
    s = above / (above + 2.0)
    z = s * s  # the logarithm of the mantissa is 2 * (s + s**3 / 3 + s**5 / 5 + ...)
    tail = 2 / 13 + z * (2 / 15 + z * (2 / 17 + z * (2 / 19 + z * (2 / 21))))
    tail = z * (2 / 3 + z * (2 / 5 + z * (2 / 7 + z * (2 / 9 + z * (2 / 11 + z * tail)))))
    value = exponent * 0.6931471805599453 + (above - s * (above - tail))
    return np.nan if not x > 0.0 else (value if x < np.inf else x)


@pointwise("minimum")
def smaller(a: float, b: float) -> float:
    return a if (a < b) | (a != a) else b


@pointwise("maximum")
def larger(a: float, b: float) -> float:
    return a if (a > b) | (a != a) else b


@helper
def _truth(holds: bool, a: float, b: float) -> float:
    return np.nan if (a != a) | (b != b) else (1.0 if holds else 0.0)


@pointwise("less")
def less(a: float, b: float) -> float:
    return _truth(a < b, a, b)


@pointwise("less_equal")
def less_equal(a: float, b: float) -> float:
    return _truth(a <= b, a, b)


@pointwise("equal")
def equal(a: float, b: float) -> float:
    return _truth(a == b, a, b)


@pointwise("and")
def both(a: float, b: float) -> float:
    return 0.0 if (a == 0.0) | (b == 0.0) else _truth(True, a, b)


@pointwise("or")
def either(a: float, b: float) -> float:
    return 1.0 if (a == 1.0) | (b == 1.0) else _truth(False, a, b)


@pointwise("where")
def choose(condition: float, if_true: float, if_false: float) -> float:
    return if_true if condition == 1.0 else (if_false if condition == 0.0 else np.nan)


_WINDOWS = "sma", "sum", "offsets", "comoment", "std", "zscore", "highest", "lowest"
# An operator's number is its position here.
OPERATORS = ("constant", "load", "shift", *_WINDOWS, *POINTWISE)
CONSTANT, LOAD, SHIFT, SMA, SUM, OFFSETS, COMOMENT, STD, ZSCORE, HIGHEST, LOWEST, FIRST_POINTWISE = range(12)
LESS, LESS_EQUAL = OPERATORS.index("less"), OPERATORS.index("less_equal")
REPLAY = -2  # a load from checkpoints
