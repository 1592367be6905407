"""Random walks, and the ways in which vendors and scripts spoil bars."""

from collections.abc import Callable

import numpy as np
import pandas as pd

PRICES = ["open", "high", "low", "close"]
Bars = pd.DataFrame


def walk(
    count: int, seed: int, deviation: float = 0.008, *, freq: str = "h", start: float = 100.0, nights: float = 0.0
) -> Bars:
    """Each bar is made of eight steps. `nights` is the deviation of its open from the last close."""
    steps = np.random.default_rng(seed).normal(0, [nights, *[deviation / 8**0.5] * 8], (count, 9))
    path = start * np.exp(steps.cumsum()).reshape(steps.shape)
    prices = np.column_stack([path[:, 0], path.max(1), path.min(1), path[:, -1]])
    return pd.DataFrame(prices, pd.date_range("2005-01-03", periods=count, freq=freq, tz="UTC", unit="ns"), PRICES)


def widened(bars: Bars) -> Bars:
    return bars.assign(high=bars[PRICES].max(axis=1), low=bars[PRICES].min(axis=1))


def heikin_ashi(bars: Bars) -> Bars:
    close = bars[PRICES].mean(axis=1)
    return widened(bars.assign(close=close, open=close.ewm(alpha=0.5, adjust=False).mean().shift().fillna(close)))


def opening_at_the_last_close(bars: Bars) -> Bars:
    return widened(bars.assign(open=bars.close.shift().fillna(bars.open)))


def bouncing(bars: Bars, spread: float) -> Bars:
    sides = np.random.default_rng(0).choice([-1, 1], len(bars))
    return opening_at_the_last_close(bars.assign(close=bars.close * (1 + spread / 2 * sides)))


def renko(bars: Bars, brick: float) -> Bars:
    levels = [round(bars.close.iloc[0] / brick)]
    for price in bars.close / brick:
        while abs(price - levels[-1]) >= 1:
            levels.append(levels[-1] + np.sign(price - levels[-1]))
    closes = np.array(levels[: len(bars)]) * brick
    return opening_at_the_last_close(pd.DataFrame(dict.fromkeys(PRICES, closes), bars.index[: len(closes)]))


def resampled(bars: Bars, length: str) -> Bars:
    return bars.resample(length).agg({"open": "first", "high": "max", "low": "min", "close": "last"})


def in_part(bars: Bars, spoil: Callable[[Bars], Bars], rows: slice) -> Bars:
    changed = bars.copy()
    changed.iloc[rows] = spoil(bars).iloc[rows]
    return changed


def with_an_edge(bars: Bars, bars_held: int, drift: float, seed: int = 0) -> Bars:
    """`flag` marks one bar in 25, and after each the price rises by `drift` in all, over so many bars."""
    flag = 1.0 * (np.random.default_rng(seed).random(len(bars)) < 0.04)
    rise = np.convolve(np.r_[0, flag[:-1]] - flag.mean(), np.full(bars_held, drift / bars_held))[: len(bars)]
    level = np.exp(rise.cumsum())
    moved = bars.mul(level, axis=0).assign(open=bars.open * level / np.exp(rise))
    return widened(moved).assign(flag=flag)
