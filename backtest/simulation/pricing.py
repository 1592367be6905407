"""The prices of levels and fills, and what positions cost. Part of the trade loop's kernel."""

from typing import NamedTuple

import numpy as np

from features.arrays import Floats
from features.jit import helper

LEVEL_KINDS = (None, "price", "distance", "fraction", "risk")
ABSENT, PRICE, DISTANCE, FRACTION, RISK = range(5)


class Market(NamedTuple):
    open: Floats
    high: Floats
    low: Floats
    close: Floats
    time: Floats
    """Each bar's start, in microseconds. It and `funding` are empty if holding a position costs nothing."""
    funding: Floats
    """Each bar's rate, like `borrow` for one microsecond."""
    first: int
    last: int
    cash: float
    fee: float
    slippage: float
    borrow: float
    timeframe: float
    surcharge: float
    """1 or more. It multiplies funding that is paid, and not funding that is received."""


@helper
def level(kind: float, value: float, origin: float, direction: float, risk: float) -> float:
    """The price of a level that lies above the origin (direction 1) or below it (-1)."""
    if kind == PRICE:
        return value
    if kind == DISTANCE:
        return origin + direction * value
    if kind == FRACTION:
        return origin * (1.0 + direction * value)
    if kind == RISK:
        return origin + direction * (value * risk)
    return direction * np.inf


@helper
def slipped(price: float, direction: float, slippage: float) -> float:
    """Rule 7: the fill of a buy (direction 1) or a sale (-1). It is the worse one at a negative price too."""
    return price * (1.0 + (direction if price >= 0.0 else -direction) * slippage)


@helper
def loss_at(stop: float, entry_price: float, sign: float, fee: float, slippage: float) -> float:
    """Rule 12: what one unit loses, with the costs of both fills, if it leaves at the price `stop`."""
    exit_price = slipped(stop, -sign, slippage)
    return sign * (entry_price - exit_price) + (entry_price + abs(exit_price)) * fee


@helper
def carry_rate(market: Market, bar: int, sign: float, quantity: float, loan: float) -> float:
    """Rule 16: what a position pays for each microsecond from this bar's open on. `loan` is a long's."""
    value = quantity * abs(float(market.open[bar]))
    funding = sign * value * float(market.funding[bar])
    return max(funding, funding * market.surcharge) + (loan if sign > 0.0 else value) * market.borrow
