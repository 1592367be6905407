"""The operators of formulas, and the arithmetic of those that need only their own bar."""

import math

import numpy as np

from features.jit import bits_of, float_of, floats_at, helper

OPERATORS = (
    *("constant", "load", "shift", "sma", "sum", "offsets", "comoment", "std", "zscore", "highest", "lowest"),
    *("add", "subtract", "multiply", "divide", "abs", "sqrt", "log", "minimum", "maximum"),
    *("less", "less_equal", "equal", "and", "or", "where"),
)
CONSTANT, LOAD, SHIFT, SMA, SUM, OFFSETS, COMOMENT, STD, ZSCORE, HIGHEST, LOWEST = range(11)
ADD, SUBTRACT, MULTIPLY, DIVIDE, ABS, SQRT, LOG, MINIMUM, MAXIMUM = range(11, 20)
LESS, LESS_EQUAL, EQUAL, AND, OR, WHERE = range(20, 26)
REPLAY = -2  # a load from checkpoints, which only the CPU has


@helper
def larger(a: float, b: float) -> float:
    return a if (a > b) | (a != a) else b


@helper
def smaller(a: float, b: float) -> float:
    return a if (a < b) | (a != a) else b


@helper
def truth(holds: bool, a: float, b: float) -> float:
    return np.nan if (a != a) | (b != b) else (1.0 if holds else 0.0)


@helper
def log_of_parts(x: float, mantissa: float, exponent: float) -> float:
    """The logarithm of x = mantissa * 2 ** exponent, from + - * / alone: libraries' own differ in the last bit."""
    high = mantissa > 1.4142135623730951
    above, exponent = (mantissa * 0.5 if high else mantissa) - 1.0, exponent + 1.0 if high else exponent
    s = above / (above + 2.0)
    z = s * s  # the logarithm of the mantissa is 2 * (s + s**3 / 3 + s**5 / 5 + ...)
    tail = 2 / 13 + z * (2 / 15 + z * (2 / 17 + z * (2 / 19 + z * (2 / 21))))
    tail = z * (2 / 3 + z * (2 / 5 + z * (2 / 7 + z * (2 / 9 + z * (2 / 11 + z * tail)))))
    value = exponent * 0.6931471805599453 + (above - s * (above - tail))
    return np.nan if not x > 0.0 else (value if x < np.inf else x)


@helper
def _log(x: float) -> float:
    is_tiny = x < 1e-300  # scaled up, since the smallest floats have no leading 1
    bits = bits_of(x * 2.0**64 if is_tiny else x)
    return log_of_parts(x, float_of(bits & (2**52 - 1) | 1023 << 52), (bits >> 52) - (1087.0 if is_tiny else 1023.0))


@helper
def pointwise(op: int, target: int, first: int, second: int, third: int, count: int) -> None:
    out, a, b, c = floats_at(target), floats_at(first), floats_at(second), floats_at(third)
    if op == ADD:
        for i in range(count):
            out[i] = a[i] + b[i]
    elif op == SUBTRACT:
        for i in range(count):
            out[i] = a[i] - b[i]
    elif op == MULTIPLY:
        for i in range(count):
            out[i] = a[i] * b[i]
    elif op == DIVIDE:
        for i in range(count):
            out[i] = a[i] / (b[i] if b[i] != 0.0 else np.nan)
    elif op == ABS:
        for i in range(count):
            out[i] = abs(a[i])
    elif op == SQRT:
        for i in range(count):
            out[i] = math.sqrt(a[i])
    elif op == LOG:
        for i in range(count):
            out[i] = _log(a[i])
    elif op == MINIMUM:
        for i in range(count):
            out[i] = smaller(a[i], b[i])
    elif op == MAXIMUM:
        for i in range(count):
            out[i] = larger(a[i], b[i])
    elif op == LESS:
        for i in range(count):
            out[i] = truth(a[i] < b[i], a[i], b[i])
    elif op == LESS_EQUAL:
        for i in range(count):
            out[i] = truth(a[i] <= b[i], a[i], b[i])
    elif op == EQUAL:
        for i in range(count):
            out[i] = truth(a[i] == b[i], a[i], b[i])
    elif op == AND:
        for i in range(count):
            out[i] = 0.0 if (a[i] == 0.0) | (b[i] == 0.0) else truth(True, a[i], b[i])
    elif op == OR:
        for i in range(count):
            out[i] = 1.0 if (a[i] == 1.0) | (b[i] == 1.0) else truth(False, a[i], b[i])
    else:
        for i in range(count):
            test, if_true, if_false = a[i], b[i], c[i]
            out[i] = if_true if test == 1.0 else (if_false if test == 0.0 else np.nan)
