"""A portfolio written plainly from the rules, with a cash balance and dicts, and sharing no code with the product.

Markets are frames on their trading dates, whose signals are columns: `buy`, `sell`, `leave` and `score`, or `weight`
and `turn`. Sides have a size, and may have a stop, a risk, a time exit, and a limit or a fill at the close.
"""

import math
from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Held:
    sign: int
    quantity: float
    price: float
    bar: int
    stop: float = math.nan


@dataclass
class Reference:
    frames: dict
    costs: dict
    """Each market's fee and slippage, as shares."""
    cash: float
    clock: list
    fills: list = field(default_factory=list)
    equity: list = field(default_factory=list)
    events: Counter = field(default_factory=Counter)

    def __post_init__(self):
        self.names = sorted(self.frames)
        self.rows = {name: list(frame.itertuples()) for name, frame in self.frames.items()}
        self.numbers = {name: {row.Index: bar for bar, row in enumerate(self.rows[name])} for name in self.names}
        self.held, self.latest, self.marks = {}, {}, {}

    def run(self):
        start = self.cash
        for time in self.clock:
            self.time = time
            self.bars = {name: own[self.time] for name, own in self.numbers.items() if self.time in own}
            self.at_open()
            self.latest |= self.bars
            self.marks |= {name: self.row(name).close for name in self.bars}
            self.at_close()
            self.equity.append(self.worth(self.marks))
        for name in sorted(self.held):
            self.close(name, self.marks[name], "end", self.rows[name][self.latest[name]].Index)
        self.equity[0], self.equity[-1] = start, self.cash
        return self

    def row(self, name):
        return self.rows[name][self.bars[name]]

    def ends_now(self, name):
        return self.bars[name] == len(self.rows[name]) - 1 and self.time < self.clock[-1]

    def close_if_delisted(self, name):
        if name in self.held and self.ends_now(name):
            self.close(name, self.row(name).close, "delisted")

    def worth(self, prices):
        """A position is worth what it has tied up, and what it has made."""
        return self.cash + sum(
            each.quantity * (each.price + each.sign * (prices[name] - each.price)) for name, each in self.held.items()
        )

    def execute(self, name, units, price, reason, time=None):
        """Pays the fee, and returns the price with slippage."""
        fee, slippage = self.costs[name]
        price *= 1 + math.copysign(slippage, units)
        self.cash -= abs(units) * price * fee
        self.fills.append((name, time or self.time, units, price, reason))
        self.events[reason] += 1
        return price

    def buy(self, name, sign, quantity, price, stop=math.nan):
        paid = self.execute(name, sign * quantity, price, "add" if name in self.held else "entry")
        self.cash -= quantity * paid
        held = self.held.setdefault(name, Held(sign, 0.0, 0.0, self.bars[name], stop))
        held.price = (held.quantity * held.price + quantity * paid) / (held.quantity + quantity)
        held.quantity += quantity

    def close(self, name, price, reason, time=None, quantity=None):
        held = self.held[name] if quantity else self.held.pop(name)
        quantity = quantity or held.quantity
        got = self.execute(name, -held.sign * quantity, price, reason, time)
        self.cash += quantity * (held.price + held.sign * (got - held.price))
        held.quantity -= quantity


@dataclass(kw_only=True)
class WithSides(Reference):
    places: int
    size: float = 1.0
    stop: float | None = None
    risk: float | None = None
    max_hold: int | None = None
    limit: float | None = None
    expires: int = 1
    fill: str = "open"

    def run(self):
        self.orders, self.signals = {}, {}
        return super().run()

    def at_open(self):
        for name in sorted(self.held.keys() & self.bars.keys()):
            if self.fill == "open" and self.rows[name][self.bars[name] - 1].leave:
                self.close(name, self.row(name).open, "signal")
            elif self.bars[name] - self.held[name].bar == self.max_hold:
                self.close(name, self.row(name).open, "time")
        signals = {name: self.signals.pop(name) for name in self.bars if name in self.signals}
        self.give_places({name: row for name, row in signals.items() if name not in self.held})
        for name in sorted(self.bars):
            self.inside_bar(name, self.row(name))

    def inside_bar(self, name, row):
        start, order = row.open, self.orders.get(name)
        if order and min(order["sign"] * row.low, order["sign"] * row.high) < order["sign"] * order["price"]:
            start = order["sign"] * min(order["sign"] * row.open, order["sign"] * order["price"])
            self.enter(name, self.orders.pop(name), start)
        held = self.held.get(name)
        if held and min(held.sign * row.low, held.sign * row.high) <= held.sign * held.stop:
            self.close(name, held.sign * min(held.sign * start, held.sign * held.stop), "stop")

    def at_close(self):
        for name in sorted(self.bars):
            row = self.row(name)
            if self.fill == "close" and name in self.held and row.leave:
                self.close(name, row.close, "signal")
            self.close_if_delisted(name)
            is_over = name in self.orders and self.orders[name]["last"] == self.bars[name]
            if is_over or row.buy or row.sell or row.leave or self.ends_now(name):
                self.orders.pop(name, None)
            if row.buy != row.sell and not row.leave and not self.ends_now(name):
                self.signals[name] = row
        if self.fill == "close" and self.time < self.clock[-1]:
            self.give_places({name: row for name, row in self.signals.items() if name not in self.held})
            self.signals = {}

    def give_places(self, signals):
        equity = self.worth(self.marks)
        ranks = {name: -math.inf if math.isnan(row.score) else row.score for name, row in signals.items()}
        for name in sorted(signals, key=lambda name: (-ranks[name], name)):
            free = self.cash - sum(order["money"] for order in self.orders.values())
            if len(self.held) + len(self.orders) == self.places:
                self.events["no place" + " beside an order" * bool(self.orders)] += 1
                continue
            sign, money = 1 if signals[name].buy else -1, min(self.size * equity / self.places, free)
            self.events["short of cash"] += money == free
            order = {"sign": sign, "money": money if money > 1e-9 else 0.0, "equity": equity}
            if self.limit:
                last = self.bars[name] + self.expires - 1
                self.orders[name] = order | {"price": signals[name].close * (1 - sign * self.limit), "last": last}
            else:
                price = self.row(name).open if self.fill == "open" else signals[name].close
                self.enter(name, order | {"price": price}, price)

    def enter(self, name, order, price):
        (fee, slippage), sign = self.costs[name], order["sign"]
        stop = order["price"] * (1 - sign * self.stop) if self.stop else math.nan
        quantity = order["money"] / (max(price, order["price"]) * (1 + sign * slippage) * (1 + fee))
        if self.risk:
            entry, leave = order["price"] * (1 + sign * slippage), stop * (1 - sign * slippage)
            quantity = min(quantity, self.risk * order["equity"] / (abs(entry - leave) + (entry + leave) * fee))
        if quantity > 0:
            self.buy(name, sign, quantity, price, stop)


@dataclass(kw_only=True)
class WithWeights(Reference):
    leverage: float = 1.0

    def run(self):
        self.due = {}
        return super().run()

    def at_open(self):
        prices = self.marks | {name: self.row(name).open for name in self.bars}
        equity, lacking = self.worth(prices), {}
        for name in sorted(self.due.keys() & self.bars.keys()):
            wanted = self.due.pop(name) * equity / prices[name]
            held = self.held[name].sign * self.held[name].quantity if name in self.held else 0.0
            if held and held * wanted <= 0:
                self.close(name, prices[name], "rebalance")
                held = 0.0
            elif abs(held) > abs(wanted) * (1 + 1e-12):
                self.close(name, prices[name], "rebalance", quantity=abs(held - wanted))
            if abs(wanted) > abs(held) * (1 + 1e-12):
                lacking[name] = wanted - held
        tied = sum(each.quantity * prices[name] for name, each in self.held.items()) / self.leverage
        free, cost = self.worth(prices) - tied, 0.0
        for name, units in lacking.items():
            fee, slippage = self.costs[name]
            cost += (
                abs(units) * prices[name] * (1 / self.leverage + slippage + fee * (1 + math.copysign(slippage, units)))
            )
        self.events["short of cash"] += cost > free
        for name, units in lacking.items() if free > 1e-8 else ():
            self.buy(name, int(math.copysign(1, units)), abs(units) * min(free / cost, 1), prices[name])

    def at_close(self):
        for name in sorted(self.bars):
            self.close_if_delisted(name)
        if any(self.row(name).turn for name in self.bars) and self.time < self.clock[-1]:
            listed = {name: bar for name, bar in self.latest.items() if self.rows[name][-1].Index >= self.time}
            weights = {name: self.rows[name][bar].weight for name, bar in listed.items()}
            weights = {name: 0.0 if math.isnan(weight) else weight for name, weight in weights.items()}
            total = sum(map(abs, weights.values()))
            self.events["scaled"] += total > self.leverage * (1 + 1e-12)
            self.due = {name: weight / max(total / self.leverage, 1) for name, weight in weights.items()}
