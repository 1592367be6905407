"""The operators, and the indicators that others are built from.

Windows include the current bar, and values and warm-up are TA-Lib's where it has them.
"""

from features.clock import DAY, HOUR, MINUTE, clock_op, date_op
from features.durations import WindowLike, to_bars
from features.errors import InputError
from features.python_ops import PythonOp
from features.series import Bars, Operand, Series, as_condition, as_operand, as_series, timeline_of, together


def _pointwise(op: str, *args: Operand, condition: bool = False) -> Series:
    timeline = None
    for arg in args:
        if type(arg) is Series:
            if timeline is not None and arg.timeline is not timeline:
                timeline, args = together(*args)
                break
            timeline = arg.timeline
    if timeline is None:
        raise InputError(f"{op}() needs at least one series, but was given only numbers.")
    return Series(op, args, timeline, condition)


def _rolling(op: str, x: Series, window: WindowLike) -> Series:
    timeline = as_series(x).timeline
    return Series(op, (x, float(to_bars(window, timeline.timeframe))), timeline)


def _smooth(x: Series, bars: int, weight: float) -> Series:
    """Starts at the mean of the first `bars` values, then moves `weight` of the way to each new one."""
    return x if bars == 1 else Series("smooth", (x, float(bars), weight), x.timeline)


def wilder(x: Series, window: WindowLike) -> Series:
    bars = to_bars(window, x.timeline.timeframe)
    return _smooth(x, bars, 1 / bars)


def co_movement(a: Series, b: Series, bars: int) -> Series:
    """The covariance of two series on the same bars, times the square of the window's length."""
    products = Series("comoment", (a, float(bars), b), a.timeline)
    return float(bars) * products - _rolling("offsets", a, bars) * _rolling("offsets", b, bars)


def clock(times: Series, op: PythonOp) -> Series:
    return Series(op, (times,), times.timeline)


def abs(x: Series) -> Series:
    """The absolute value."""
    return as_series(x).__abs__()


def sqrt(x: Series) -> Series:
    """The square root; missing below zero."""
    return Series("sqrt", (x,), as_series(x).timeline)


def log(x: Series) -> Series:
    """The natural logarithm; missing at zero and below."""
    return Series("log", (x,), as_series(x).timeline)


def where(condition: Series | bool, if_true: Operand, if_false: Operand) -> Series:
    """One value or the other, bar by bar; missing where the condition is."""
    conditions = all(type(x) is bool or (type(x) is Series and x.is_condition) for x in (if_true, if_false))
    return _pointwise("where", as_condition(condition), as_operand(if_true), as_operand(if_false), condition=conditions)


def minimum(a: Operand, b: Operand) -> Series:
    """The smaller of the two; missing where either is."""
    return _pointwise("minimum", as_operand(a), as_operand(b))


def maximum(a: Operand, b: Operand) -> Series:
    """The larger of the two; missing where either is."""
    return _pointwise("maximum", as_operand(a), as_operand(b))


def shift(x: Series, bars: WindowLike = 1) -> Series:
    """The value that many bars earlier. A negative shift is an error."""
    return as_series(x).shift(bars)


def sum(x: Series, window: WindowLike) -> Series:
    """The sum of the window. For a condition, the number of bars on which it was true."""
    return _rolling("sum", x, window)


def sma(x: Series, window: WindowLike) -> Series:
    """The simple moving average."""
    return _rolling("sma", x, window)


def ema(x: Series, window: WindowLike) -> Series:
    """The exponential moving average, seeded with the simple mean of its first window."""
    bars = to_bars(window, as_series(x).timeline.timeframe)
    return _smooth(x, bars, 2 / (bars + 1))


def std(x: Series, window: WindowLike) -> Series:
    """The population standard deviation."""
    return _rolling("std", x, window)


def zscore(x: Series, window: WindowLike) -> Series:
    """The distance from `sma` in units of `std`; missing where the window is constant."""
    return _rolling("zscore", x, window)


def correlation(a: Series, b: Series, window: WindowLike) -> Series:
    """Pearson's correlation; missing where either window is constant."""
    timeline, pair = together(as_series(a), as_series(b))
    (a, b), length = map(as_series, pair), to_bars(window, timeline.timeframe)
    ratio = co_movement(a, b, length) / float(length * length) / std(a, length) / std(b, length)
    return minimum(maximum(ratio, -1.0), 1.0)


def highest(x: Series, window: WindowLike) -> Series:
    """The largest value in the window."""
    return _rolling("highest", x, window)


def lowest(x: Series, window: WindowLike) -> Series:
    """The smallest value in the window."""
    return _rolling("lowest", x, window)


def rsi(x: Series, window: WindowLike) -> Series:
    """Wilder's relative strength index, from 0 to 100; 50 for a series that does not move."""
    change = as_series(x) - x.shift()
    gain = wilder(maximum(change, 0.0), window)
    movement = wilder(abs(change), window)
    # On a series that stands still, both averages decay until they lose their digits, and their ratio with them.
    return where(movement > 1e-290, 100.0 * (gain / movement), 50.0)


def true_range(bars: Bars) -> Series:
    """The bar's range, stretched to include the previous close; missing on the first bar."""
    timeline = timeline_of(bars)
    if timeline.true_range is None:  # kept, since most candidates of most strategies ask for it
        previous = bars.close.shift()
        timeline.true_range = maximum(bars.high, previous) - minimum(bars.low, previous)
    return timeline.true_range


def atr(bars: Bars, window: WindowLike) -> Series:
    """Wilder's average true range."""
    return wilder(true_range(bars), window)


def cross_above(a: Operand, b: Operand) -> Series:
    """True where `a > b` now and `a <= b` one bar before."""
    a, b = as_operand(a), as_operand(b)
    if type(a) is not Series and type(b) is not Series:
        raise InputError("A cross needs at least one series, but was given only numbers.")
    timeline, (a, b) = together(a, b)
    a_before = Series("shift", (a, 1.0), timeline) if type(a) is Series else a
    b_before = Series("shift", (b, 1.0), timeline) if type(b) is Series else b
    now, before = Series("less", (b, a), timeline, True), Series("less_equal", (a_before, b_before), timeline, True)
    return Series("and", (now, before), timeline, True)


def cross_below(a: Operand, b: Operand) -> Series:
    """True where `a < b` now and `a >= b` one bar before."""
    return cross_above(b, a)


def value_when(condition: Series, x: Series) -> Series:
    """The value of `x` at the last bar, this one included, on which the condition was true."""
    return _pointwise("hold", as_series(as_condition(condition)), as_series(x), condition=x.is_condition)


def bars_since(condition: Series) -> Series:
    """0 where the condition is true, then 1, 2 and so on; missing until it has been."""
    position = as_series(condition).timeline.position()
    return position - value_when(condition, position)


def minute(bars: Bars, *, tz: str = "UTC") -> Series:
    """The minute of the hour, 0 to 59, at which the bar starts in that time zone."""
    return clock(timeline_of(bars).times(), clock_op(MINUTE, 0, 60, tz))


def hour(bars: Bars, *, tz: str = "UTC") -> Series:
    """The hour, 0 to 23, at which the bar starts in that time zone."""
    return clock(timeline_of(bars).times(), clock_op(HOUR, 0, 24, tz))


def weekday(bars: Bars, *, tz: str = "UTC") -> Series:
    """The day, from 0 for Monday to 6, on which the bar starts in that time zone; or a daily bar's trading date."""
    return clock(timeline_of(bars).days(tz), clock_op(DAY, 3, 7, tz))  # 1970 began on a Thursday


def day(bars: Bars, *, tz: str = "UTC") -> Series:
    """The day of the month, 1 to 31, on which the bar starts in that time zone; or that of a daily bar's date."""
    return clock(timeline_of(bars).days(tz), date_op("day", tz))


def month(bars: Bars, *, tz: str = "UTC") -> Series:
    """The month, 1 to 12, in which the bar starts in that time zone; or that of a daily bar's date."""
    return clock(timeline_of(bars).days(tz), date_op("month", tz))
