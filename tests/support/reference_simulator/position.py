"""A position from flat to flat: its fills, its money, and its levels as they move."""

import math
from typing import NamedTuple

from tests.support.reference_simulator.market import DOWN, HOURS_A_YEAR, ROUNDING, UP, above, at_least, plus, same
from tests.support.reference_simulator.rules import fires


class Fill(NamedTuple):
    bar: int
    quantity: float  # negative if it reduces the position
    price: float
    reason: str


class Position:
    """No attribute is ever changed in place, so `copy` gives a position that can go another way."""

    def __init__(self, order, equity, bar, reach, quantity):
        self.order, self.market, self.side, self.sign = order, order.market, order.side, order.sign
        self.entry_bar, self.first_equity = bar, equity
        self.realized = self.fees = self.carry = 0.0  # `carry` is the sum of rule 16
        self.held = self.largest = self.mean = self.mean_before_slippage = 0.0
        self.fills, self.events = (), frozenset()
        self.stop, self.stop_reason, self.break_even = order.stop, "stop", order.break_even
        self.trail, self.trailing = order.trail, bool(self.side.trail and not self.side.trail.after)
        self.targets = dict(enumerate(order.targets))  # those not yet spent
        self.adds_left = self.side.add.times if self.side.add else 0
        self._buy(bar, reach, quantity, "entry")

    def note(self, event):
        """Lets a test show that its cases reach a rule."""
        self.events |= {event}

    # Money

    @property
    def pnl(self):
        return self.realized - self.fees - self.carry

    def equity(self, price, refund=0.0):
        """Rule 6: it is never below zero."""
        equity = self.first_equity + self.pnl + refund + self.held * (price - self.mean) * self.market.point_value
        return equity if equity > ROUNDING * self.first_equity and self.fills[-1].reason != "ruin" else 0.0

    def cost_of_holding(self, bar, hours):
        """Rules 16 and 20, at that bar's open and rate."""
        market = self.market
        value = market.value(self.held, market.candle(bar, self.sign)[0])
        cash = self.first_equity + self.realized - self.fees
        loan = max(self.held * self.mean * market.point_value - cash, 0) if self.sign > 0 else value
        yearly = value * market.swaps[self.sign] + loan * market.borrow_rate
        return self.sign * value * market.funding[bar] * hours / market.funding_hours + yearly * hours / HOURS_A_YEAR

    def pay_until_open(self, bar):
        hours = self.market.hours[bar - 1]
        if self.side.fill == "close" and self.entry_bar == bar - 1:
            hours = max(hours - self.market.timeframe, 0)
        cost = self.cost_of_holding(bar - 1, hours)
        self.carry += max(cost, 0) if self.last_buy.bar == bar - 1 and self.last_reach.inside else cost

    # Fills

    def _buy(self, bar, reach, quantity, reason):
        price, held = self.market.slipped(bar, reach.price, UP), self.held + quantity
        self.mean += (price - self.mean) * (quantity / held)
        self.mean_before_slippage += (reach.price - self.mean_before_slippage) * (quantity / held)
        self.held, self.largest = held, max(self.largest, held)
        self.fees += self.market.fee(quantity, price)
        self.last_buy, self.last_reach = Fill(bar, quantity, price, reason), reach
        self.fills += (self.last_buy,)

    def sell(self, bar, price, reason, quantity=None, *, due=False):
        """Sells that quantity, or all. Only a due exit, at an open, pays nothing for its bar."""
        market, quantity = self.market, quantity or self.held
        if not due:
            self.carry += max(self.cost_of_holding(bar, market.timeframe), 0) * quantity / self.held
        price = market.slipped(bar, price, DOWN)
        self.realized += quantity * (price - self.mean) * market.point_value
        self.fees += market.fee(quantity, price)
        self.held -= quantity
        self.fills += (Fill(bar, -quantity, price, reason),)

    def take_target(self, bar, number, price):
        """Rule 27."""
        self.targets = {other: level for other, level in self.targets.items() if other != number}
        target = self.side.targets[number]
        quantity = self.market.to_lots(target.share * self.largest)
        if not quantity:
            self.note("target below a lot")
            return
        self.note("target by age" if target.after else "target")
        if quantity >= self.held or same(quantity - self.held + self.largest, self.largest):
            self.sell(bar, price, "target")
        else:
            self.sell(bar, price, "target", quantity)
            self.note("partial exit")

    def add(self, bar, reach):
        """Rule 29."""
        side, order, quantity = self.side, self.order, self._quantity_to_add(bar, reach.price)
        if not quantity:
            self.adds_left = 0
            self.note("add of nothing")
            return
        self.note(f"add {'against' if side.add.against else 'in favour'} {'inside' if reach.inside else 'at an open'}")
        self.adds_left -= 1
        self._buy(bar, reach, quantity, "add")
        if side.add.against:
            levels = {number: side.targets[number].level for number in self.targets}
            moving = {number: level for number, level in levels.items() if level.kind in ("distance", "fraction")}
            self.targets = self.targets | {number: order.place(each, self.mean, UP) for number, each in moving.items()}
        elif side.stop and side.stop.kind != "price":
            self._raise_stop(order.place(side.stop, reach.price, DOWN), "stop")

    def _quantity_to_add(self, bar, price):
        market, side = self.market, self.side
        fill, equity = market.slipped(bar, price, UP), self.equity(price)
        if not self.order.can_trade_at(price, fill):
            return 0.0
        limits = [side.add.scale * self.last_buy.quantity]
        if market.margin:
            limits.append(equity / market.margin - self.held)
        if not side.by_quantity:
            each = market.value(1, fill) / side.leverage
            limits.append(market.affordable(equity - self.held * each, each, fill))
        total = self.held + min(limits)
        return market.to_lots(min(limits)) if above(total, self.held) else 0.0

    # Levels

    def age_at_open(self, bar):
        return bar - self.entry_bar - (self.side.fill == "close")

    def floor(self):
        """The highest price that ends the position against the trader, and its reason."""
        floors = [(self.stop, self.stop_reason), (self.trail, "trail")]
        if self.side.leverage > 1 or self.side.by_quantity:
            room = (self.first_equity + self.pnl) / (self.held * self.market.point_value)
            floors.insert(0, (plus(self.mean, -room), "ruin"))
        highest = max(price for price, _ in floors)
        return next(each for each in floors if at_least(each[0], highest))

    def targets_up_to(self, bar, price):
        """The number and the level of each live target that this price reaches, in the order in which they fill."""
        age = self.age_at_open(bar)
        live = {n: level for n, level in self.targets.items() if age >= (self.side.targets[n].after or 0)}
        reached = [(number, level) for number, level in live.items() if at_least(price, level)]
        return sorted(reached, key=lambda each: sum(above(each[1], level) for _, level in reached))

    def standing_add(self, bar):
        """The price of the add that stands in this bar, and the way to it."""
        if not self.adds_left or self.last_buy.bar == bar:
            return None
        direction = DOWN if self.side.add.against else UP
        price = self.order.place(self.side.add.level, self.last_reach.price, direction)
        return (price, direction) if self.order.can_trade_at(price) else None

    def exit_fires(self, bar):
        """Rule 26, at that bar's close."""
        exit_, mean = self.side.exit, self.mean_before_slippage
        age, close = self.age_at_open(bar + 1), self.market.candle(bar, self.sign)[3]
        if not fires(exit_.condition, bar) or age == 0:
            return False
        if age < (exit_.min_hold or 0):
            self.note("exit too young")
            return False
        if exit_.min_profit is not None and not above(close, plus(mean, exit_.min_profit * abs(mean))):
            self.note("exit without profit")
            return False
        return True

    def follow(self, bar, high):
        """Rules 5, 14 and 28, after that bar's close."""
        if not self.trailing and at_least(high, self.order.trail_after):
            self.trailing = True
            self.note("trail started")
        if self.trailing:
            level = self.side.trail.level
            price = self.order.place(level, high, DOWN, bar if level.kind == "price" else None)
            if price > self.trail:
                self.trail = price
                self.note(f"trail by {level.kind}")
        if at_least(high, self.break_even):
            self.break_even = math.inf
            self._raise_stop(self.market.to_tick(self.mean, DOWN), "break_even")

    def _raise_stop(self, price, reason):
        if above(price, self.stop):
            self.stop, self.stop_reason = price, reason
