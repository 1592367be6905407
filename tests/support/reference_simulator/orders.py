"""An entry from its signal to its fill: its levels, the bar that reaches it, and its quantity."""

import math
from typing import NamedTuple

from tests.support.reference_simulator.market import DOWN, UP, above, at_least, plus
from tests.support.reference_simulator.rules import value_at


class Reach(NamedTuple):
    price: float  # before slippage
    inside: bool  # after the bar's open


def reach(price, direction, candle):
    """Rule 10: where a bar fills a buy that waits for the price to go up (a trigger) or down (a limit), if it does."""
    open_, high, low, _ = candle
    if at_least(open_, price) if direction == UP else above(price, open_):
        return Reach(open_, False)
    if at_least(high, price) if direction == UP else above(price, low):
        return Reach(price, True)
    return None


class Order:
    """What is fixed by the signal of bar `signal`. An entry at an open or a close is an order that fills at once."""

    def __init__(self, market, side, sign, signal, session_end):
        self.market, self.side, self.sign, self.signal, self.session_end = market, side, sign, signal, session_end
        self.direction = DOWN if side.limit else UP
        close = market.candle(signal, sign)[3]
        if side.waits:
            self.origin = self.place(side.limit or side.trigger, close, self.direction)
        else:
            self.origin = close if side.fill == "close" else market.candle(signal + 1, sign)[0]
        self.stop = self.place(side.stop, self.origin, DOWN)
        self.targets = [self.place(each.level, self.origin, UP) for each in side.targets]
        self.break_even = self.place(side.break_even, self.origin, UP)
        self.trail_after = self.place(side.trail and side.trail.after, self.origin, UP)
        self.trail = self.place(side.trail.level if side.trail and not side.trail.after else None, self.origin, DOWN)
        self.amount = value_at(side.quantity if side.by_quantity else side.size, signal)

    def place(self, level, origin, direction, bar=None):
        """The price of a level on that side of the origin. It is read at the signal, unless a bar is given."""
        if level is None:
            return direction * math.inf
        value = value_at(level.value, self.signal if bar is None else bar)
        if level.kind == "price":
            price = self.sign * value
        elif level.kind == "distance":
            price = plus(origin, direction * value)
        elif level.kind == "fraction":
            price = plus(origin, direction * value * (abs(origin) if self.side.by_quantity else self.sign * origin))
        else:
            price = plus(origin, direction * value * (origin - self.stop))
        return self.market.to_tick(price, direction)

    def can_trade_at(self, *prices):
        """Rules 3, 10 and 22."""
        return self.side.by_quantity or all(self.sign * price > 0 for price in prices)

    def is_refused(self):
        """Rules 3, 14 and 27 to 29. Nothing is above or below a missing price."""
        targets = list(zip(self.side.targets, self.targets, strict=True))
        higher = [self.break_even, self.trail_after, *(price for target, price in targets if not target.after)]
        return not (
            self.can_trade_at(self.origin)
            and all(above(self.origin, price) for price in (self.stop, self.trail))
            and all(above(price, self.origin) for price in higher)
            and not any(math.isnan(price) for _, price in targets)
            and (self.side.add is None or value_at(self.side.add.level.value, self.signal) > 0)
        )

    def reached(self, bar):
        candle = self.market.candle(bar, self.sign)
        return reach(self.origin, self.direction, candle) if self.side.waits else Reach(self.origin, False)

    def quantity(self, bar, fill, equity):
        """Rules 21 and 22. A gap can cut what was planned, and never adds to it."""
        market, side = self.market, self.side
        planned = market.slipped(bar, self.origin, UP)
        limits = [equity / market.margin] if market.margin else []
        if side.by_quantity:
            limits.append(self.amount)
        else:
            budget = min(self.amount, 1) * equity
            limits += [market.affordable(budget, market.value(1, at) / side.leverage, at) for at in (planned, fill)]
        if side.risk:
            stopped = market.slipped(bar, max(self.stop, self.trail), DOWN)
            limits.append(market.affordable(side.risk * equity, market.value(1, planned - stopped), planned, stopped))
        return market.to_lots(min(limits))
