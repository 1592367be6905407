"""Compares prices, and works out those of levels and fills. Rule numbers are those of docs/trading-rules.md."""

import numpy as np

from backtest.simulation.records import (
    ABSENT,
    DISTANCE,
    FRACTION,
    LIMIT,
    PRICE,
    TRIGGER,
    UP,
    Candle,
    MarketData,
    SideSettings,
)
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
def round_down(number: float, unit: float) -> float:
    """Rules 18 and 21: to a multiple of a tick or a lot, unless that is 0. A multiple up to rounding stays one."""
    if unit == 0.0:
        return number
    count = float(np.floor(highest_equal(number / unit)))
    in_one = float(np.floor(1.0 / unit + 0.5))
    return count / in_one if abs(in_one * unit - 1.0) < ROUNDING else count * unit  # 3 * 0.1 is not 0.3, but 3 / 10 is


@step
def to_tick(market: MarketData, price: float, direction: float) -> float:
    return -direction * round_down(-direction * price, market.tick)


@step
def level_price(
    market: MarketData, side: SideSettings, kind: int, value: float, origin: float, direction: float, risk: float
) -> float:
    """Rules 18 and 22: the price of a level that lies UP or DOWN from the origin, which is `risk` from the stop."""
    if kind == ABSENT:
        return direction * np.inf
    if kind == PRICE:
        price = side.sign * value
    elif kind == FRACTION:
        is_negative = side.has_quantity and side.sign * origin < 0.0
        price = origin * (1.0 + (-side.sign if is_negative else side.sign) * direction * value)
    else:
        price = moved(origin, direction * (value if kind == DISTANCE else value * risk))
    return to_tick(market, price, direction)


@step
def is_reached(order_type: int, price: float, candle: Candle) -> bool:
    """Rule 10: a limit has to be traded through, and a trigger only touched."""
    if order_type == LIMIT:
        return above(price, candle.worst)
    return order_type != TRIGGER or at_or_above(candle.best, price)


@step
def fills_inside(order_type: int, price: float, candle: Candle) -> bool:
    """Rule 10, for an order that is reached: false if the bar opens beyond it, which fills it at that open."""
    if order_type == LIMIT:
        return at_or_above(candle.open, price)
    return order_type == TRIGGER and above(price, candle.open)


@step
def slipped(market: MarketData, bar: int, price: float, direction: float) -> float:
    """Rules 7 and 19: the fill of a buy (UP) or a sale (DOWN). It is the worse one at a negative price too."""
    price *= 1.0 + (direction if price >= 0.0 else -direction) * market.slippage
    distance = market.slippage_distance + (float(market.half_spread[bar]) if len(market.half_spread) else 0.0)
    if distance > 0.0:
        price = moved(price, direction * distance)
    return to_tick(market, price, direction)


@step
def fee_of(market: MarketData, quantity: float, price: float) -> float:
    """Rule 19."""
    value = quantity * abs(price) * market.point_value
    return max(value * market.fee + quantity * market.fee_per_unit, market.minimum_fee)


@step
def is_tradable(market: MarketData, side: SideSettings, bar: int, price: float) -> bool:
    """Rules 10 and 22: a share of equity buys nothing at zero or less, before or after slippage."""
    return side.has_quantity or (side.sign * price > 0.0 and side.sign * slipped(market, bar, price, UP) > 0.0)
