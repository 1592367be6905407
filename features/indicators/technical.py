"""The well-known indicators, composed from the basic ones. The defaults are their authors' usual ones."""

import math
from typing import NamedTuple

from features.clock import DAY, clock_op
from features.durations import WindowLike, refuse_miscounted, to_bars
from features.errors import InputError
from features.indicators import basic as f
from features.series import Bars, Series, as_bars, as_series, timeline_of
from features.sessions import Session, as_session


class Macd(NamedTuple):
    line: Series
    signal: Series
    histogram: Series


class Bands(NamedTuple):
    upper: Series
    middle: Series
    lower: Series


class Stochastic(NamedTuple):
    k: Series
    d: Series


class Directions(NamedTuple):
    plus: Series
    minus: Series


class Supertrend(NamedTuple):
    line: Series
    up: Series
    """A condition: the trend is up, and the line lies below the price."""


class Ichimoku(NamedTuple):
    conversion: Series
    base: Series
    span_a: Series
    span_b: Series


class Candles(NamedTuple):
    open: Series
    high: Series
    low: Series
    close: Series


class Pivots(NamedTuple):
    pivot: Series
    r1: Series
    r2: Series
    r3: Series
    s1: Series
    s2: Series
    s3: Series


def roc(x: Series, window: WindowLike = 10) -> Series:
    """The change over the window, in percent."""
    return (x / as_series(x).shift(to_bars(window, x.timeline.timeframe)) - 1.0) * 100.0


def wma(x: Series, window: WindowLike) -> Series:
    """The average with weights 1, 2, 3 and so on, the newest bar's the largest."""
    bars = to_bars(window, as_series(x).timeline.timeframe)
    return f.sma(x, bars) + f.co_movement(x, x.timeline.position(), bars) / (bars * bars * (bars + 1) / 2)


def hma(x: Series, window: WindowLike) -> Series:
    """Hull's moving average. Half the window and its square root are rounded down."""
    bars = to_bars(window, as_series(x).timeline.timeframe)
    return wma(2.0 * wma(x, max(bars // 2, 1)) - wma(x, bars), math.isqrt(bars))


def linreg(x: Series, window: WindowLike) -> Series:
    """The value at this bar of the least-squares line through the window."""
    bars = to_bars(window, as_series(x).timeline.timeframe)
    return f.sma(x, bars) + f.co_movement(x, x.timeline.position(), bars) / (bars * bars * (bars + 1) / 6)


def macd(x: Series, fast: WindowLike = 12, slow: WindowLike = 26, signal: WindowLike = 9) -> Macd:
    """The fast `ema` less the slow one, the `ema` of that, and the difference of those two."""
    line = f.ema(x, fast) - f.ema(x, slow)
    average = f.ema(line, signal)
    return Macd(line, average, line - average)


def bollinger(x: Series, window: WindowLike = 20, width: float = 2.0) -> Bands:
    """The `sma`, and bands `width` standard deviations from it."""
    return _bands(f.sma(x, window), f.std(x, window) * width)


def keltner(bars: Bars, window: WindowLike = 20, width: float = 2.0, atr_window: WindowLike = 10) -> Bands:
    """The `ema` of (high + low + close) / 3, and bands `width` times the `atr` from it."""
    return _bands(f.ema(_typical(bars), window), f.atr(bars, atr_window) * width)


def donchian(bars: Bars, window: WindowLike = 20) -> Bands:
    """The highest high, the lowest low, and their middle. They hold this bar: compare a breakout with `shift()`."""
    upper, lower = f.highest(as_bars(bars).high, window), f.lowest(bars.low, window)
    return Bands(upper, (upper + lower) * 0.5, lower)


def stochastic(bars: Bars, window: WindowLike = 14, smooth: WindowLike = 3, signal: WindowLike = 3) -> Stochastic:
    """Where the close lies in the window's range, from 0 to 100, averaged over `smooth` bars; d averages k."""
    upper, _, lower = donchian(bars, window)
    k = f.sma(100.0 * ((bars.close - lower) / (upper - lower)), smooth)
    return Stochastic(k, f.sma(k, signal))


def williams_r(bars: Bars, window: WindowLike = 14) -> Series:
    """Where the close lies in the window's range, from -100 at its low to 0 at its high."""
    upper, _, lower = donchian(bars, window)
    return 100.0 * ((bars.close - upper) / (upper - lower))


def ichimoku(
    bars: Bars, conversion: WindowLike = 9, base: WindowLike = 26, span: WindowLike = 52, displacement: WindowLike = 26
) -> Ichimoku:
    """The spans are the cloud that a chart shows at this bar, which was worked out `displacement` bars earlier."""
    fast, slow, slowest = (donchian(bars, window).middle for window in (conversion, base, span))
    refuse_miscounted(displacement, fast.timeline.timeframe)
    return Ichimoku(fast, slow, ((fast + slow) * 0.5).shift(displacement), slowest.shift(displacement))


def heikin_ashi(bars: Bars) -> Candles:
    """Averaged candles. They are series like any others: orders still fill at the real prices."""
    close = (as_bars(bars).open + bars.high + bars.low + bars.close) * 0.25
    pull = f.where(close.timeline.position() == 0.0, (bars.open + bars.close) * 0.5, close.shift())
    open_ = Series("smooth", (pull, 1.0, 0.5), close.timeline)  # halfway from the last open to the last close
    return Candles(
        open_, f.maximum(bars.high, f.maximum(open_, close)), f.minimum(bars.low, f.minimum(open_, close)), close
    )


def pivots(bars: Bars) -> Pivots:
    """The classic levels that each bar sets for the next. Give it longer bars, such as `bars.resample("1d")`."""
    pivot = _typical(bars)
    r1, s1, height = 2.0 * pivot - bars.low, 2.0 * pivot - bars.high, bars.high - bars.low
    return Pivots(pivot, r1, pivot + height, r1 + height, s1, pivot - height, s1 - height)


def dmi(bars: Bars, window: WindowLike = 14) -> Directions:
    """Wilder's +DI and -DI."""
    rise, fall = as_bars(bars).high - bars.high.shift(), bars.low.shift() - bars.low
    length, position = to_bars(window, rise.timeline.timeframe), rise.timeline.position()

    def average(x: Series) -> Series:  # TA-Lib's first average counts the first bar, which has no movement, as 0
        return f.wilder(f.where(position > 0.0, x, 0.0), length)

    ranges = f.where(position >= length, average(f.true_range(bars)), math.nan)
    movements = (f.where((one > other) & (one > 0.0), one, 0.0) for one, other in ((rise, fall), (fall, rise)))
    # On a market that stands still, the averages decay until they lose their digits.
    return Directions(*(f.where(ranges > 1e-290, 100.0 * (average(each) / ranges), math.nan) for each in movements))


def adx(bars: Bars, window: WindowLike = 14) -> Series:
    """Wilder's average directional index: the strength of a trend in either direction, from 0 to 100."""
    plus, minus = dmi(bars, window)
    return f.wilder(100.0 * (abs(plus - minus) / (plus + minus)), window)


def cci(bars: Bars, window: WindowLike = 20) -> Series:
    """The commodity channel index."""
    typical, length = _typical(bars), to_bars(window, timeline_of(bars).timeframe)
    mean = f.sma(typical, length)
    return (typical - mean) / (0.015 * Series("deviation", (typical, mean, float(length)), mean.timeline))


def mfi(bars: Bars, window: WindowLike = 14) -> Series:
    """The money flow index, from 0 to 100."""
    typical = _typical(bars)
    flow, change = typical * bars.volume, typical - typical.shift()
    moved = abs(change) > 1e-14 * abs(typical)  # equal sums of other prices can differ in their last bit
    inflow = f.sum(f.where(moved & (change > 0.0), flow, 0.0), window)
    return 100.0 * (inflow / f.sum(f.where(moved, flow, 0.0), window))


def obv(bars: Bars) -> Series:
    """On-balance volume. Its level depends on where the data starts, so use its changes."""
    change, first = as_bars(bars).close - bars.close.shift(), timeline_of(bars).position() == 0.0
    signed = f.where(first | (change > 0.0), bars.volume, f.where(change < 0.0, -bars.volume, 0.0))
    return _recurrence("accumulate", first, signed)


def vwap(bars: Bars, *, tz: str = "UTC", session: Session | None = None) -> Series:
    """The day's average of (high + low + close) / 3 so far, weighted by volume. A day starts at midnight in `tz`.

    With a `session` it is that session's average, and missing outside it.
    """
    value, timeline = _typical(bars) * bars.volume, timeline_of(bars)
    if session is None:
        day = f.clock(timeline.days(tz), clock_op(DAY, 0, None, tz))
        starts = (timeline.position() == 0.0) | (day != day.shift())
    elif tz != "UTC" or as_session(session).first.timeline is not timeline:
        raise InputError("With a session, vwap() takes the bars that the session was made of, and no tz.")
    else:
        value, starts = f.where(session.active, value, math.nan), session.first
    weight = f.where(value == value, bars.volume, 0.0)
    return _recurrence("accumulate", starts, value) / _recurrence("accumulate", starts, weight)


def supertrend(bars: Bars, window: WindowLike = 10, width: float = 3.0) -> Supertrend:
    """A stop `width` times the `atr` from the bar's middle. It only tightens, and flips on a close beyond it."""
    upper, _, lower = _bands((as_bars(bars).high + bars.low) * 0.5, f.atr(bars, window) * width)
    before = bars.close.shift()
    lower, upper = _recurrence("ratchet", lower, before), -_recurrence("ratchet", -upper, -before)
    up = _recurrence("latch", bars.close > upper, bars.close < lower, condition=True)
    return Supertrend(f.where(up, lower, upper), up)


def _recurrence(op: str, a: Series, b: Series, *, condition: bool = False) -> Series:
    """`features.cpu.scans.next_state` says what each does."""
    return Series(op, (a, b), a.timeline, condition)


def _bands(middle: Series, distance: Series) -> Bands:
    return Bands(middle + distance, middle, middle - distance)


def _typical(bars: Bars) -> Series:
    return (as_bars(bars).high + bars.low + bars.close) / 3.0
