"""Compares prices, and works out those of levels and fills. Rule numbers are those of docs/trading-rules.md."""

import numpy as np

from backtest.simulation.records import DISTANCE, FRACTION, PRICE, RISK, Candle, MarketData
from features.jit import step

ROUNDING = 1e-12
"""Prices that differ by less than this share are equal. A cent in a million is 1e-8, and one sum rounds by 1e-16."""


@step
def highest_equal(price: float) -> float:
    """The highest price that equals this one up to rounding. Multiplying leaves an infinite price as it is."""
    return max(price * (1.0 + ROUNDING), price * (1.0 - ROUNDING))


@step
def above(price: float, other: float) -> bool:
    """This and `at_or_above` decide every touch of a level or an order. Both are false if a price is missing."""
    return price > highest_equal(other)


@step
def at_or_above(price: float, other: float) -> bool:
    return highest_equal(price) >= other


@step
def moved(price: float, distance: float) -> float:
    """Their sum, or zero if that is only rounding: no share of zero would be wide enough to compare it."""
    total = price + distance
    return 0.0 if abs(total) < ROUNDING * abs(price) else total


@step
def candle_at(market: MarketData, bar: int, sign: float) -> Candle:
    return Candle(
        open=sign * market.open[bar],
        worst=market.low[bar] if sign > 0.0 else -market.high[bar],
        best=market.high[bar] if sign > 0.0 else -market.low[bar],
        close=sign * market.close[bar],
    )


@step
def level_price(kind: int, value: float, origin: float, direction: float, risk: float) -> float:
    """The price of a level that lies above the origin (direction 1) or below it (-1)."""
    if kind == PRICE:
        return value
    if kind == DISTANCE:
        return moved(origin, direction * value)
    if kind == FRACTION:
        return origin * (1.0 + direction * value)
    if kind == RISK:
        return moved(origin, direction * (value * risk))
    return direction * np.inf


@step
def slipped(market: MarketData, price: float, direction: float) -> float:
    """Rule 7: the fill of a buy (direction 1) or a sale (-1). It is the worse one at a negative price too."""
    return price * (1.0 + (direction if price >= 0.0 else -direction) * market.slippage)
