"""The indicators that carry more than one number from bar to bar. They run on the CPU in every mode."""

import math
from numbers import Real
from typing import Any

import numpy as np

from features.arrays import Floats
from features.durations import WindowLike, to_bars
from features.errors import InputError
from features.jit import floats_at, helper, kernel
from features.python_ops import PythonOp
from features.series import Bars, Series, as_bars, as_series


def median(x: Series, window: WindowLike) -> Series:
    """The middle value of the window, or the mean of the two middle ones."""
    timeline = as_series(x).timeline
    return Series(MEDIAN, (x, float(to_bars(window, timeline.timeframe))), timeline)


def percent_rank(x: Series, window: WindowLike) -> Series:
    """The percentage of the `window` values before this bar that lie strictly below its own."""
    timeline = as_series(x).timeline
    return Series(PERCENT_RANK, (x, float(to_bars(window, timeline.timeframe))), timeline)


def sar(bars: Bars, acceleration: float = 0.02, maximum: float = 0.2) -> Series:
    """Wilder's parabolic stop and reverse. It lies below the price in a rise, and above it in a fall."""
    for name, value in (("acceleration", acceleration), ("maximum", maximum)):
        if not (isinstance(value, Real) and 0 < value < math.inf):
            raise InputError(f"The {name} of sar() must be a number above 0, not {value!r:.60}.")
    high = as_bars(bars).high
    return Series(_SAR, (high, bars.low, float(min(acceleration, maximum)), float(maximum)), high.timeline)


def _over_sorted_windows(x: Floats, window: float, *, rank: bool) -> Floats:
    out, ordered = np.full(len(x), np.nan), np.empty(min(int(window), len(x)))
    values = np.ascontiguousarray(x)
    _slide(values.ctypes.data, len(x), int(window), rank, ordered.ctypes.data, out)
    return out


@kernel
def _slide(x_at: int, bars: int, window: int, rank: bool, ordered_at: int, out: Floats) -> None:
    """Keeps the last `count` values in order: up to `window` of them, and none from before a missing one."""
    x = floats_at(x_at)
    ordered = floats_at(ordered_at)
    count = 0
    for i in range(bars):
        value = x[i]
        if value != value:
            count = 0
            continue
        below = _count_below(ordered, count, value)
        if count == window:
            if rank:
                out[i] = 100.0 * below / window
            free = _count_below(ordered, count, x[i - window])  # the oldest value's place
        else:
            free = count
            count += 1
        for j in range(free, below - 1):
            ordered[j] = ordered[j + 1]
        for j in range(free, below, -1):
            ordered[j] = ordered[j - 1]
        ordered[below - 1 if free < below else below] = value
        if count == window and not rank:
            out[i] = (ordered[(window - 1) // 2] + ordered[window // 2]) * 0.5


@helper
def _count_below(ordered: Any, count: int, value: float) -> int:
    """A binary search, written without a branch that the processor would have to guess."""
    first = 0
    while count > 1:
        half = count // 2
        first += half * (ordered[first + half - 1] < value)
        count -= half
    return first + int(count == 1 and ordered[first] < value)


def _parabola(high: Floats, low: Floats, acceleration: float, maximum: float) -> Floats:
    """Like every recurrence, it is missing at a gap and keeps its state."""
    known = np.isfinite(high) & np.isfinite(low)
    stops, out = np.full(np.count_nonzero(known), np.nan), np.full(len(high), np.nan)
    if len(stops) > 1:
        _follow(high[known], low[known], acceleration, maximum, stops)
    out[known] = stops
    return out


@kernel
def _follow(high: Floats, low: Floats, acceleration: float, maximum: float, out: Floats) -> None:
    """It starts as TA-Lib's does: short if the second bar's directional movement is down."""
    is_long = not low[0] - low[1] > max(high[1] - high[0], 0.0)
    stop = low[0] if is_long else high[0]
    extreme = high[1] if is_long else low[1]
    factor = acceleration
    for i in range(1, len(high)):
        highest = max(high[i], high[max(i - 1, 1)])
        lowest = min(low[i], low[max(i - 1, 1)])
        if low[i] <= stop if is_long else high[i] >= stop:
            is_long = not is_long
            stop = min(extreme, lowest) if is_long else max(extreme, highest)
            extreme = high[i] if is_long else low[i]
            factor = acceleration
        elif high[i] > extreme if is_long else low[i] < extreme:
            extreme = high[i] if is_long else low[i]
            factor = min(factor + acceleration, maximum)
        out[i] = stop
        stop += factor * (extreme - stop)
        stop = min(stop, lowest) if is_long else max(stop, highest)


MEDIAN = PythonOp("median", lambda x, window: _over_sorted_windows(x, window, rank=False))
PERCENT_RANK = PythonOp("percent_rank", lambda x, window: _over_sorted_windows(x, window, rank=True))
_SAR = PythonOp("sar", _parabola)
