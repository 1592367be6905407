"""What to write in place of the habits from Python, NumPy, pandas and Pine that do not work on a series."""

from collections.abc import Callable
from typing import NoReturn

from features.errors import InputError

OWN_INDICATOR = "write a function of arrays under @f.indicator"
ARRAY_FUNCTIONS = (
    "A series is not a number or an array, so the functions of math, NumPy and TA-Lib cannot take it. Write f.log(x), "
    "f.sqrt(x), abs(x), f.minimum(a, b), f.maximum(a, b) or f.where(condition, a, b). For any other, wrap it, as in "
    f"f.indicator(np.exp)(x), or {OWN_INDICATOR}."
)
_EARLIER = "x itself for the current bar, and x.shift(1) for the one before"
_INSTEAD = {
    "rolling": "f.sma(x, n), f.sum(x, n), f.std(x, n), f.highest(x, n) or f.lowest(x, n)",
    "ewm": "f.ema(x, n)",
    "mean": "f.sma(x, n)",
    "sum": "f.sum(x, n)",
    "std": "f.std(x, n)",
    "max": "f.highest(x, n)",
    "min": "f.lowest(x, n)",
    "corr": "f.correlation(a, b, n)",
    "diff": "x - x.shift(1)",
    "pct_change": "x / x.shift(1) - 1",
    "abs": "abs(x)",
    "clip": "f.minimum(f.maximum(x, low), high)",
    "between": "(x >= low) & (x <= high)",
    **dict.fromkeys(("where", "mask"), "f.where(condition, a, b)"),
    **dict.fromkeys(("iloc", "loc", "iat", "at"), _EARLIER),
}


class SeriesTypeError(InputError, TypeError):
    """A TypeError too, as code that probes an object with `float` or `iter` expects."""


def refusing(message: str) -> Callable[..., NoReturn]:
    def method(*_: object) -> NoReturn:
        raise SeriesTypeError(message)

    return method


def instead_of_attribute(name: str) -> str:
    if name in _INSTEAD:
        return f"A series is not pandas', and has no .{name}. Write {_INSTEAD[name]}."
    return f"A series has no .{name}: its only method is .shift(). Use the functions of `features`, or {OWN_INDICATOR}."


def instead_of_array_function(name: str) -> str:
    """For those of NumPy's functions that say their name."""
    return f"np.{name} cannot take a series. Write {_INSTEAD[name]}." if name in _INSTEAD else ARRAY_FUNCTIONS
