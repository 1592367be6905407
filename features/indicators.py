"""Indicators. Windows include the current bar, and values and warm-up are TA-Lib's where it has them."""

from features.durations import WindowLike, to_bars
from features.errors import InputError
from features.series import Bars, Operand, Series, as_condition, as_operand


def _series(value: object) -> Series:
    if type(value) is not Series:
        found = "the bars themselves" if isinstance(value, Bars) else f"{value!r:.60}"
        raise InputError(f"Expected a series such as bars.close, not {found}.")
    return value


def _pointwise(op: str, *args: Operand, condition: bool = False) -> Series:
    for arg in args:
        if type(arg) is Series:
            return Series(op, args, arg._timeframe, condition)
    raise InputError(f"{op}() needs at least one series, but was given only numbers.")


def _rolling(op: str, x: Series, window: WindowLike) -> Series:
    timeframe = _series(x)._timeframe
    return Series(op, (x, float(to_bars(window, timeframe))), timeframe)


def _smooth(x: Series, bars: int, weight: float) -> Series:
    """Starts at the mean of the first `bars` values, then moves `weight` of the way to each new one."""
    return x if bars == 1 else Series("smooth", (x, float(bars), weight), x._timeframe)


def _wilder(x: Series, window: WindowLike) -> Series:
    bars = to_bars(window, x._timeframe)
    return _smooth(x, bars, 1 / bars)


def abs(x: Series) -> Series:
    """The absolute value."""
    return _series(x).__abs__()


def where(condition: Series | bool, if_true: Operand, if_false: Operand) -> Series:
    """One value or the other, bar by bar; missing where the condition is."""
    conditions = all(type(x) is bool or (type(x) is Series and x._is_condition) for x in (if_true, if_false))
    return _pointwise("where", as_condition(condition), as_operand(if_true), as_operand(if_false), condition=conditions)


def minimum(a: Operand, b: Operand) -> Series:
    """The smaller of the two; missing where either is."""
    return _pointwise("minimum", as_operand(a), as_operand(b))


def maximum(a: Operand, b: Operand) -> Series:
    """The larger of the two; missing where either is."""
    return _pointwise("maximum", as_operand(a), as_operand(b))


def shift(x: Series, bars: WindowLike = 1) -> Series:
    """The value that many bars earlier. A negative shift is an error."""
    return _series(x).shift(bars)


def sma(x: Series, window: WindowLike) -> Series:
    """The simple moving average."""
    return _rolling("sma", x, window)


def ema(x: Series, window: WindowLike) -> Series:
    """The exponential moving average, seeded with the simple mean of its first window."""
    bars = to_bars(window, _series(x)._timeframe)
    return _smooth(x, bars, 2 / (bars + 1))


def std(x: Series, window: WindowLike) -> Series:
    """The population standard deviation."""
    return _rolling("std", x, window)


def zscore(x: Series, window: WindowLike) -> Series:
    """The distance from `sma` in units of `std`; missing where the window is constant."""
    return _rolling("zscore", x, window)


def highest(x: Series, window: WindowLike) -> Series:
    """The largest value in the window."""
    return _rolling("highest", x, window)


def lowest(x: Series, window: WindowLike) -> Series:
    """The smallest value in the window."""
    return _rolling("lowest", x, window)


def rsi(x: Series, window: WindowLike) -> Series:
    """Wilder's relative strength index, from 0 to 100; 50 for a series that does not move."""
    change = _series(x) - x.shift()
    gain = _wilder(maximum(change, 0.0), window)
    movement = _wilder(abs(change), window)
    # On a series that stands still, both averages decay until they lose their digits, and their ratio with them.
    return where(movement > 1e-290, 100.0 * (gain / movement), 50.0)


def true_range(bars: Bars) -> Series:
    """The bar's range, stretched to include the previous close; missing on the first bar."""
    if not isinstance(bars, Bars):
        raise InputError("true_range() and atr() take the bars themselves, as in atr(bars, 14), not one column.")
    previous = bars.close.shift()
    return maximum(bars.high, previous) - minimum(bars.low, previous)


def atr(bars: Bars, window: WindowLike) -> Series:
    """Wilder's average true range."""
    return _wilder(true_range(bars), window)


def cross_above(a: Operand, b: Operand) -> Series:
    """True where `a > b` now and `a <= b` one bar before."""
    a, b = as_operand(a), as_operand(b)
    if type(a) is not Series and type(b) is not Series:
        raise InputError("A cross needs at least one series, but was given only numbers.")
    a_before, b_before = (x.shift() if isinstance(x, Series) else x for x in (a, b))
    return _pointwise("less", b, a, condition=True) & _pointwise("less_equal", a_before, b_before, condition=True)


def cross_below(a: Operand, b: Operand) -> Series:
    """True where `a < b` now and `a >= b` one bar before."""
    return cross_above(b, a)
