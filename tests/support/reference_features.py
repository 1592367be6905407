"""The feature language, computed at once and one window at a time. It shares no code with `features`.

The names are those of `features`, so a function `(f, bars) -> series` runs on either.
"""

import builtins
import math
import operator
from types import SimpleNamespace

import numpy as np

NAN = math.nan


def _pointwise(function, *operands):
    columns = np.broadcast_arrays(*(x.values if isinstance(x, Series) else float(x) for x in operands))
    return Series([function(*row) for row in zip(*(column.tolist() for column in columns), strict=True)])


def _strict(function):
    """Missing where either operand is."""
    return lambda a, b: NAN if math.isnan(a) or math.isnan(b) else float(function(a, b))


def _divide(a, b):
    return NAN if b == 0 else a / b


def _and(a, b):
    return 0.0 if a == 0 or b == 0 else 1.0 if a == 1 and b == 1 else NAN


def _or(a, b):
    return 1.0 if a == 1 or b == 1 else 0.0 if a == 0 and b == 0 else NAN


def _methods(function):
    return (lambda a, b: _pointwise(function, a, b)), (lambda a, b: _pointwise(function, b, a))


class Series:
    """Floats with NaN for missing; a condition is 1, 0 or NaN."""

    def __init__(self, values):
        self.values = np.array(values, dtype=float)

    __add__, __radd__ = _methods(operator.add)
    __sub__, __rsub__ = _methods(operator.sub)
    __mul__, __rmul__ = _methods(operator.mul)
    __truediv__, __rtruediv__ = _methods(_divide)
    __and__, __rand__ = _methods(_and)
    __or__, __ror__ = _methods(_or)
    __lt__, __gt__ = _methods(_strict(operator.lt))
    __le__, __ge__ = _methods(_strict(operator.le))
    __eq__, _ = _methods(_strict(operator.eq))
    __ne__, _ = _methods(_strict(operator.ne))

    def __invert__(self):
        return _pointwise(lambda a: NAN if math.isnan(a) else float(not a), self)

    def __neg__(self):
        return Series(-self.values)

    def __abs__(self):
        return Series(np.abs(self.values))


class _Columns(SimpleNamespace):
    def __getitem__(self, name):
        return getattr(self, name)


def bars_of(frame):
    return _Columns(**{name: Series(values) for name, values in frame.items()})


def abs(x):
    return builtins.abs(x)


def where(condition, if_true, if_false):
    return _pointwise(lambda c, a, b: NAN if math.isnan(c) else a if c else b, condition, if_true, if_false)


def minimum(a, b):
    return _pointwise(_strict(min), a, b)


def maximum(a, b):
    return _pointwise(_strict(max), a, b)


def shift(x, bars=1):
    if not isinstance(x, Series):
        return x
    return Series([x.values[i - bars] if i >= bars else NAN for i in range(len(x.values))])


def _rolling(x, window, function):
    out = np.full(len(x.values), NAN)
    for i in range(window - 1, len(out)):
        held = x.values[i - window + 1 : i + 1]
        if not np.isnan(held).any():
            out[i] = function(held)
    return Series(out)


def _deviation(held):
    return np.std(held - held[0])  # exactly zero for a constant window


def sma(x, window):
    return _rolling(x, window, lambda held: math.fsum(held.tolist()) / window)


def std(x, window):
    return _rolling(x, window, _deviation)


def zscore(x, window):
    return _rolling(x, window, lambda held: _divide(np.mean(held[-1] - held), _deviation(held)))


def highest(x, window):
    return _rolling(x, window, np.max)


def lowest(x, window):
    return _rolling(x, window, np.min)


def _recurrence(x, window, weight):
    """Seeded with the mean of the first `window` values present. A gap is missing and leaves the state alone."""
    out, seed, state = [], [], NAN
    for value in x.values.tolist():
        if math.isnan(value):
            out.append(NAN)
            continue
        if len(seed) < window:
            seed.append(value)
            state = math.fsum(seed) / window if len(seed) == window else NAN
        else:
            state = value if window == 1 else state + weight * (value - state)
        out.append(state)
    return Series(out)


def ema(x, window):
    return _recurrence(x, window, 2 / (window + 1))


def rsi(x, window):
    change = x - shift(x)
    gain = _recurrence(maximum(change, 0), window, 1 / window)
    loss = _recurrence(maximum(-change, 0), window, 1 / window)
    return where(gain + loss == 0, 50, 100 * gain / (gain + loss))


def true_range(bars):
    before = shift(bars.close)
    return maximum(bars.high - bars.low, maximum(abs(bars.high - before), abs(bars.low - before)))


def atr(bars, window):
    return _recurrence(true_range(bars), window, 1 / window)


def cross_above(a, b):
    return (a > b) & (shift(a) <= shift(b))


def cross_below(a, b):
    return (a < b) & (shift(a) >= shift(b))
