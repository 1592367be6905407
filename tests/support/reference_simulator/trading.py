"""The account, bar by bar: which signals count, which order fills, and what ends a position at an open or a close."""

from collections import Counter
from dataclasses import dataclass, field

import pandas as pd

from tests.support.reference_simulator.inside_a_bar import high_that_counts, through_bar, through_entry_bar, worth
from tests.support.reference_simulator.market import HOUR, ROUNDING, UP, Market, above, same
from tests.support.reference_simulator.metrics import metrics_of, ratio
from tests.support.reference_simulator.orders import Order
from tests.support.reference_simulator.position import Position
from tests.support.reference_simulator.rules import fires

FILL_COLUMNS = ["time", "quantity", "price", "reason"]
TRADE_COLUMNS = [
    *("side", "entry_time", "exit_time", "entry_price", "exit_price"),
    *("quantity", "pnl", "return", "bars", "reason"),
]


@dataclass
class Outcome:
    trades: list = field(default_factory=list)
    fills: list = field(default_factory=list)
    equity: list = field(default_factory=list)
    fees: float = 0.0
    ambiguous: set = field(default_factory=set)  # of bars
    dropped: Counter = field(default_factory=Counter)  # signals, by cause
    events: set = field(default_factory=set)  # the rules that came into play
    metrics: dict = field(default_factory=dict)


def simulate(rules, frame, *, first=0, last=None, cash=10_000.0, instrument=None, **costs):
    """Trades the bars at the positions `first` to `last`. `Market` describes `instrument` and `costs`."""
    last = len(frame) - 1 if last is None else last
    account = Account(rules, Market(frame, last, instrument or {}, **costs), frame.index, cash, last)
    out = account.out
    account.at_close(first)
    out.equity.append(cash)
    for bar in range(first + 1, last + 1):
        account.at_open(bar)
        account.during(bar)
        account.at_close(bar)
        out.equity.append(account.equity_at_close(bar))
    years = (frame.index[last] - frame.index[first]) / pd.Timedelta(days=365.25)
    out.metrics = metrics_of(out, years, ratio(frame.close.iloc[last], frame.close.iloc[first]) - 1)
    return out


class Account:
    def __init__(self, rules, market, times, cash, last):
        self.market, self.last, self.bracket, self.out = market, last, rules.bracket, Outcome()
        self.sides = {sign: side for sign, side in ((1, rules.long), (-1, rules.short)) if side}
        self.session_ends = {sign: side.session.ends(times) for sign, side in self.sides.items() if side.session}
        self.cash, self.position, self.orders = cash, None, {}
        self.free_from = 0  # the first open at which the cooldown allows an entry
        self.entries = Counter()  # by the end of their session
        self.opposed = set()  # the bars on which both sides signalled, and one could have entered

    def equity_at_close(self, bar):
        return self.position.equity(self.market.candle(bar, self.position.sign)[3]) if self.position else self.cash

    # The three parts of a bar

    def at_open(self, bar):
        if position := self.position:
            position.pay_until_open(bar)
            if reason := self._due(position, bar):
                position.sell(bar, self.market.candle(bar, position.sign)[0], reason, due=True)
                position.note(f"{reason} at an open")
                self._book_if_flat(whole_from=bar)
        self.orders = {sign: each for sign, each in self.orders.items() if not self._is_past(each.session_end, bar)}
        self._place_orders(bar - 1, "open")

    def during(self, bar):
        if self.position:
            self.position, ambiguous = through_bar(self.position, bar)
        else:
            ambiguous = self._enter(bar)
        if ambiguous:
            self.out.ambiguous.add(bar)
        self._book_if_flat(whole_from=bar + 1)

    def at_close(self, bar):
        self._exit_at_close(bar)
        if position := self.position:
            position.follow(bar, high_that_counts(position, bar))
        self.orders = {sign: order for sign, order in self.orders.items() if not self._is_cancelled(order, bar)}
        if bar < self.last and (order := self._place_orders(bar, "close")):
            self.orders = {}
            if position := self._open(order, bar):
                self._hold(position)
                position.note("entry at a close")
                self._exit_at_close(bar)

    # Sessions: rule 23

    def _session_end(self, sign, bar):
        return self.session_ends[sign][bar] if sign in self.session_ends else None

    def _is_last(self, session_end, bar):
        return session_end is not None and self.market.times[bar] + self.market.timeframe * HOUR >= session_end

    def _is_past(self, session_end, bar):
        return session_end is not None and self.market.times[bar] >= session_end

    # Signals and orders

    def _signals(self, bar):
        """The signs of the sides that signal an entry at this close."""

        def is_in_session(sign):
            end = self._session_end(sign, bar)
            return sign not in self.session_ends or (end is not None and not self._is_last(end, bar))

        return [sign for sign, side in self.sides.items() if fires(side.entry, bar) and is_in_session(sign)]

    def _is_cancelled(self, order, bar):
        """Rules 9, 23 and 31."""
        signals = self._signals(bar)
        replaced = order.sign in signals if self.bracket else bool(signals)
        expired = bar - order.signal == order.side.expires or self._is_last(order.session_end, bar)
        return replaced or expired or order.side.plain_exit_fires(bar)

    def _place_orders(self, signal, fill):
        """Acts on that bar's signals for the sides with this `fill`. Returns an order that it placed."""
        if self.position or self.cash <= 0 or signal + 1 < self.free_from:
            return None
        signs = [sign for sign in self._signals(signal) if self._could_enter(sign, signal, fill)]
        if signs and len(self._signals(signal)) == 2 and not self.bracket:
            self.opposed.add(signal)
            self.out.dropped["both_sides"] = len(self.opposed)
            return None
        placed = None
        for sign in signs:
            order = Order(self.market, self.sides[sign], sign, signal, self._session_end(sign, signal))
            if cause := _why_dropped(order):
                self.out.dropped[cause] += 1
            else:
                placed = self.orders[sign] = order
        return placed

    def _could_enter(self, sign, bar, fill):
        """Rules 23 and 24."""
        side, end = self.sides[sign], self._session_end(sign, bar)
        if side.fill != fill or (fill == "open" and self._is_past(end, bar + 1)):
            return False
        if side.max_entries is not None and self.entries[end] >= side.max_entries:
            self.out.events.add("max_entries")
            return False
        return True

    # Entries

    def _open(self, order, bar):
        """The position that the order opens in this bar, unless it is dropped."""
        reach = order.reached(bar)
        fill = self.market.slipped(bar, reach.price, UP)
        if not order.can_trade_at(reach.price, fill):
            self.out.dropped["price"] += 1
        elif quantity := order.quantity(bar, fill, self.cash):
            return Position(order, self.cash, bar, reach, quantity)
        else:
            self.out.dropped["too_small"] += 1
        return None

    def _hold(self, position):
        self.position, self.orders = position, {}
        self.entries[position.order.session_end] += 1

    def _enter(self, bar):
        """Fills the first order that the bar reaches, by rule 31. Returns whether the bar is ambiguous."""
        reached = [
            self.orders.pop(sign) for sign in self.sides if sign in self.orders and self.orders[sign].reached(bar)
        ]
        for together in _in_turn(reached, bar):
            tries = [through_entry_bar(each, bar) for order in together if (each := self._open(order, bar))]
            if len(tries) == 2:
                (long, _), (short, _) = tries
                self._hold(short if above(worth(long, bar, 0), worth(short, bar, 0)) else long)
                self.out.events.add("bracket tried both")
                return True
            if tries:
                if len(reached) == 2:
                    self.out.events.add("bracket had a first")
                self._hold(tries[0][0])
                return tries[0][1]
        return False

    # Exits

    def _due(self, position, bar):
        """Rules 2 and 23."""
        if position.side.fill == "open" and position.exit_fires(bar - 1):
            return "signal"
        if bar - position.entry_bar == position.side.max_hold:
            return "time"
        return "session" if self._is_past(position.order.session_end, bar) else None

    def _exit_at_close(self, bar):
        """Rules 6, 23 and 25."""
        if not (position := self.position):
            return
        close = self.market.candle(bar, position.sign)[3]
        reasons = {
            "ruin": position.equity(close) == 0,
            "signal": position.side.fill == "close" and position.exit_fires(bar),
            "session": self._is_last(position.order.session_end, bar),
            "end": bar == self.last,
        }
        if reason := next((reason for reason, holds in reasons.items() if holds), None):
            position.sell(bar, close, reason)
            position.note(f"{reason} at a close")
            self._book_if_flat(whole_from=bar + 1)

    def _book_if_flat(self, whole_from):
        """`whole_from` is the first bar that passes wholly without the position."""
        position, out, times = self.position, self.out, self.market.times
        if position is None or position.held:
            return
        for bar, quantity, price, reason in position.fills:
            out.fills.append((times[bar], position.sign * quantity, position.sign * price, reason))
        out.trades.append(dict(zip(TRADE_COLUMNS, _trade_of(position, times), strict=True)))
        out.fees += position.fees + position.carry
        out.events |= position.events
        self.cash, self.position = position.equity(position.mean), None
        self.free_from = whole_from + position.side.cooldown


def _why_dropped(order):
    """Rules 3 and 22."""
    if order.side.plain_exit_fires(order.signal):
        return "exit_signal"
    if not order.side.waits and not order.can_trade_at(order.origin):
        return "price"
    if order.is_refused():
        return "levels"
    return None if order.amount > 0 else "too_small"


def _in_turn(orders, bar):
    """Rule 31: the orders that a bar reaches, earliest first, with those together of which either may be first."""
    if len(orders) < 2:
        return [orders]
    long, short = orders
    inside = [order.reached(bar).inside for order in orders]
    if inside[0] != inside[1]:
        return [[short], [long]] if inside[0] else [[long], [short]]
    way = long.direction  # in real prices, which are the long's
    if all(inside) and way == -short.direction and not same(long.origin, -short.origin):
        return [[long], [short]] if way * long.origin < way * -short.origin else [[short], [long]]
    return [orders]


def _trade_of(position, times):
    """Rule 32."""
    buys = [fill for fill in position.fills if fill.quantity > 0]
    sales = [fill for fill in position.fills if fill.quantity < 0]
    quantity, last = sum(fill.quantity for fill in buys), sales[-1]
    entry, exit_ = (
        position.sign * sum(fill.price * (abs(fill.quantity) / quantity) for fill in fills) for fills in (buys, sales)
    )
    value = position.market.value(quantity, entry)
    pnl = 0.0 if position.market.tick and abs(position.pnl) < ROUNDING * value else position.pnl
    return (
        *("long" if position.sign > 0 else "short", times[position.entry_bar], times[last.bar], entry, exit_, quantity),
        *(pnl, ratio(pnl, value), last.bar - position.entry_bar, last.reason),
    )
