"""Lazy series: expressions that say what to compute, and compute nothing."""

from __future__ import annotations

from collections.abc import Callable, Collection
from datetime import timedelta
from numbers import Real
from typing import NoReturn, TypeAlias

import numpy as np

from features.durations import WindowLike, to_bars, whole_bars
from features.errors import InputError

Operand: TypeAlias = "Series | float"
COLUMN = "column:"
TIME = "@time"
"""The column with each bar's start, in microseconds since 1970, which a float holds exactly."""


def as_operand(value: object) -> Operand:
    """A series as it is, or a number as a float."""
    if type(value) is Series or type(value) is float:
        return value
    if isinstance(value, int | Real | np.bool_):
        return float(value)
    raise InputError(
        f"Expected a series (such as bars.close or an indicator) or a number, not {type(value).__name__}: "
        f"{value!r:.60}."
    )


def as_condition(value: object) -> Operand:
    """A comparison as it is, or a plain True or False as 1 or 0."""
    if type(value) is Series and value._is_condition:
        return value
    if isinstance(value, bool | np.bool_):
        return float(value)
    found = "a series of numbers" if type(value) is Series else f"{value!r:.60}"
    raise InputError(
        f"Expected a condition such as bars.close > bars.open, not {found}. "
        "Next to & and |, every comparison needs its own parentheses: (a > b) & (c > d)."
    )


def _binary(
    op: str, *, check: Callable[[object], Operand] = as_operand, condition: bool = False, swap: bool = False
) -> Callable[[Series, Operand], Series]:
    def method(self: Series, other: Operand) -> Series:
        left, right = check(self), check(other)
        return Series(op, (right, left) if swap else (left, right), self._timeframe, condition)

    return method


class Series:
    """A value for each bar, which depends only on that bar and earlier ones.

    A missing value is NaN. A condition is 1 (true), 0 (false) or missing.
    """

    __slots__ = ("_args", "_is_condition", "_op", "_timeframe")
    __array_ufunc__ = None  # makes `np.float64(2) * series` call our __rmul__

    def __init__(self, op: str, args: tuple[Operand, ...], timeframe: int | None, is_condition: bool = False) -> None:
        self._op = op
        self._args = args
        self._timeframe = timeframe
        self._is_condition = is_condition

    __add__ = _binary("add")
    __radd__ = _binary("add", swap=True)
    __sub__ = _binary("subtract")
    __rsub__ = _binary("subtract", swap=True)
    __mul__ = _binary("multiply")
    __rmul__ = _binary("multiply", swap=True)
    __truediv__ = _binary("divide")
    __rtruediv__ = _binary("divide", swap=True)
    __lt__ = _binary("less", condition=True)
    __le__ = _binary("less_equal", condition=True)
    __gt__ = _binary("less", condition=True, swap=True)
    __ge__ = _binary("less_equal", condition=True, swap=True)
    __eq__ = _binary("equal", condition=True)  # type: ignore[assignment]
    __and__ = _binary("and", check=as_condition, condition=True)
    __rand__ = _binary("and", check=as_condition, condition=True, swap=True)
    __or__ = _binary("or", check=as_condition, condition=True)
    __ror__ = _binary("or", check=as_condition, condition=True, swap=True)

    def __ne__(self, other: Operand) -> Series:  # type: ignore[override]
        return ~Series("equal", (self, as_operand(other)), self._timeframe, True)

    def __invert__(self) -> Series:
        return Series("subtract", (1.0, as_condition(self)), self._timeframe, True)

    def __neg__(self) -> Series:
        return self * -1.0

    def __pos__(self) -> Series:
        return self

    def __abs__(self) -> Series:
        return Series("abs", (self,), self._timeframe)

    def shift(self, bars: WindowLike = 1) -> Series:
        """The value that many bars earlier."""
        if isinstance(bars, str | timedelta):
            bars = to_bars(bars, self._timeframe)
        elif type(bars) is not int or bars != 1:
            if isinstance(bars, Real) and bars < 0:
                raise InputError(f"A negative shift ({bars}) would look into the future. Shift by 0 or more bars.")
            bars = whole_bars(bars, "A shift", least=0)
        return Series("shift", (self, float(bars)), self._timeframe, self._is_condition)

    def __bool__(self) -> NoReturn:
        raise InputError(
            "A series has a value for every bar, so it is neither true nor false. Combine conditions with &, | and ~ "
            "instead of and, or and not, write a < b < c as (a < b) & (b < c), and choose between values with where()."
        )

    def __repr__(self) -> str:
        return f"<series {self._op.removeprefix(COLUMN)}>"


class Bars:
    """The `bars` of a strategy's `rules`: open, high, low, close and volume as series."""

    def __init__(self, columns: Collection[str], timeframe: int | None) -> None:
        self._columns = {name: Series(COLUMN + name, (), timeframe) for name in columns if name != TIME}

    def _column(self, name: str) -> Series:
        try:
            return self._columns[name]
        except KeyError:
            raise InputError(f"The bars have no {name!r} column, only: {', '.join(self._columns)}.") from None

    @property
    def open(self) -> Series:
        return self._column("open")

    @property
    def high(self) -> Series:
        return self._column("high")

    @property
    def low(self) -> Series:
        return self._column("low")

    @property
    def close(self) -> Series:
        return self._column("close")

    @property
    def volume(self) -> Series:
        return self._column("volume")
