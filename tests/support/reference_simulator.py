"""The trading rules and the metrics, one bar at a time and without shortcuts. It shares no code with `backtest`.

`Level`, `Side` and `Rules` take the product's arguments, with series from `reference_features`.
"""

import math
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import multimode

import numpy as np
import pandas as pd

from tests.support.reference_features import Series

HOUR = pd.Timedelta(hours=1)
ROUNDING = 1e-12
CAUSES = ("both_sides", "exit_signal", "price", "levels")
TRADE_COLUMNS = [
    *("side", "entry_time", "exit_time", "entry_price", "exit_price"),
    *("quantity", "pnl", "return", "bars", "reason"),
]


@dataclass
class Level:
    kind: str
    value: object

    price = staticmethod(lambda x: Level("price", x))
    distance = staticmethod(lambda x: Level("distance", x))
    fraction = staticmethod(lambda x: Level("fraction", x))
    risk = staticmethod(lambda x: Level("risk", x))


@dataclass
class Side:
    entry: object
    exit: object = None
    stop: Level | None = None
    target: Level | None = None
    trail: Level | None = None
    max_hold: int | None = None
    size: float = 1.0
    limit: Level | None = None
    trigger: Level | None = None
    expires: int = 1
    risk: float | None = None
    leverage: float = 1.0
    cooldown: int = 0
    break_even: Level | None = None


@dataclass
class Rules:
    long: Side | None = None
    short: Side | None = None


@dataclass
class Position:
    """An order until it has a price. `bar` is the order's first, and then the fill's."""

    side: Side
    sign: int  # +1 long, -1 short
    bar: int
    origin: float
    stop: float
    target: float
    break_even: float
    trail: float
    trail_by: Level | None
    price: float = math.nan
    quantity: float = math.nan
    fee: float = math.nan
    carry: float = 0.0
    inside: bool = False
    stop_reason: str = "stop"


@dataclass
class Outcome:
    trades: list = field(default_factory=list)
    equity: list = field(default_factory=list)
    fees: float = 0.0
    ambiguous_bars: int = 0
    dropped_signals: dict = field(default_factory=lambda: dict.fromkeys(CAUSES, 0))
    metrics: dict = field(default_factory=dict)

    @property
    def refused_entries(self):
        return self.dropped_signals["levels"]


def _equal(a, b):
    return math.isclose(a, b, rel_tol=ROUNDING)


def _lt(a, b):
    return a < b and not _equal(a, b)


def _le(a, b):
    return a < b or _equal(a, b)


def _add(price, distance):
    return 0.0 if _equal(price, -distance) else price + distance


def _at(x, bar):
    return float(x.values[bar] if isinstance(x, Series) else x)


def _fires(condition, bar):
    return condition is not None and _at(condition, bar) == 1


def _read(level, bar):
    return level and Level(level.kind, _at(level.value, bar))


def _place(level, origin, direction, stop=math.nan):
    """The price of a level that lies above (+1) or below (-1) the origin."""
    if level is None:
        return direction * math.inf
    return {
        "price": level.value,
        "distance": _add(origin, direction * level.value),
        "fraction": origin * (1 + direction * level.value),
        "risk": _add(origin, direction * level.value * abs(origin - stop)),
    }[level.kind]


def _wanted(rules, bar, dropped):
    """The side, and its sign, that the close of this bar asks to enter."""
    sides = [(side, sign) for side, sign in ((rules.long, 1), (rules.short, -1)) if side and _fires(side.entry, bar)]
    if len(sides) == 2:
        dropped["both_sides"] += 1
    elif sides and _fires(sides[0][0].exit, bar):
        dropped["exit_signal"] += 1
    elif sides:
        return sides[0]
    return None


def _plan(side, sign, bar, open_, last_close):
    """The order to place before this bar, or None if its levels refuse it."""
    origin = open_
    if side.limit or side.trigger:
        origin = _place(_read(side.limit or side.trigger, bar - 1), last_close, -sign if side.limit else sign)
    trail_by = _read(side.trail, bar - 1)
    stop = _place(_read(side.stop, bar - 1), origin, -sign)
    target, break_even = (_place(_read(each, bar - 1), origin, sign, stop) for each in (side.target, side.break_even))
    trail = _place(trail_by, origin, -sign)
    below, above = (sign * each for each in (stop, trail)), (sign * each for each in (target, break_even))
    if (
        origin > 0
        and all(_lt(each, sign * origin) for each in below)
        and all(_lt(sign * origin, each) for each in above)
    ):
        return Position(side, sign, bar, origin, stop, target, break_even, trail, trail_by)
    return None


def _fill(order, open_, high, low):
    """The price at which this bar fills the order, and whether that is after its open."""
    sign, price = order.sign, order.origin
    best, worst = (high, low) if sign > 0 else (low, high)
    if order.side.limit:
        if _lt(sign * open_, sign * price):
            return open_, False
        return (price, True) if _lt(sign * worst, sign * price) else None
    if order.side.trigger and _lt(sign * open_, sign * price):
        return (price, True) if _le(sign * price, sign * best) else None
    return open_, False


def _quantity(order, balance, fee, slippage):
    side, sign = order.side, order.sign
    planned = order.origin * (1 + sign * slippage)
    limits = [side.size * balance / (price / side.leverage + price * fee) for price in (planned, order.price)]
    if side.risk:
        stop = sign * max(sign * order.stop, sign * order.trail)
        stopped = stop - sign * slippage * abs(stop)
        limits.append(side.risk * balance / (abs(planned - stopped) + planned * fee + abs(stopped) * fee))
    return min(limits)


def _cancels(rules, order, bar):
    """Whether the close of this bar withdraws an order that it has not filled."""
    signals = [order.side.exit, *(side.entry for side in (rules.long, rules.short) if side)]
    return bar - order.bar + 1 == order.side.expires or any(_fires(each, bar) for each in signals)


def _due(position, bar):
    if _fires(position.side.exit, bar - 1):
        return "signal"
    return "time" if bar - position.bar == position.side.max_hold else None


def _floor(position, balance):
    """The nearest price that ends the position against the trader, and its reason."""
    sign, floors = position.sign, [(position.stop, position.stop_reason), (position.trail, "trail")]
    if position.side.leverage > 1:
        floors.insert(
            0, (_add(position.price, -sign * (balance - position.fee - position.carry) / position.quantity), "ruin")
        )
    nearest = max(sign * price for price, _ in floors)
    return next(each for each in floors if _equal(sign * each[0], nearest))


def _touched_after_fill(position, balance, best, worst, close):
    """`_touched` for a bar whose extremes may lie before the fill. Returns the doubt even if nothing is reached."""
    sign, target, (stop, reason) = position.sign, position.target, _floor(position, balance)
    stopped, reached = _le(sign * worst, sign * stop), _le(sign * target, sign * best)
    if stopped:
        sure = not reached and (position.side.limit or _le(sign * close, sign * stop))
        return sign * min(sign * stop, sign * position.origin), reason, not sure
    if reached and (position.side.trigger or _le(sign * target, sign * close)):
        return target, "target", False
    return None, None, reached


def _touched(position, balance, open_, best, worst):
    """The price and the reason if this bar reaches a level, and whether it is ambiguous."""
    sign, target, (stop, reason) = position.sign, position.target, _floor(position, balance)
    if _le(sign * open_, sign * stop):
        return open_, reason, False
    if _le(sign * target, sign * open_):
        return open_, "target", False
    if _le(sign * worst, sign * stop):
        return stop, reason, _le(sign * target, sign * best)
    if _le(sign * target, sign * best):
        return target, "target", False
    return None, None, False


def _carry(position, balance, open_, hours, rate, funding_period="8h", borrow_rate=0.0):
    value = position.quantity * abs(open_)
    loan = max(position.quantity * position.price + position.fee - balance, 0) if position.sign > 0 else value
    periods = hours / (pd.Timedelta(funding_period) / HOUR)
    return position.sign * value * rate * periods + loan * borrow_rate * hours / (24 * 365.25)


def simulate(rules, frame, *, first=0, last=None, fee_bps=5.0, slippage_bps=5.0, cash=10_000.0, funding=0.0, **terms):
    """Trades the bars at the positions `first` to `last`. `terms` are `funding_period` and `borrow_rate`."""
    last = len(frame) - 1 if last is None else last
    fee, slippage = fee_bps / 10_000, slippage_bps / 10_000
    candles = frame[["open", "high", "low", "close"]].to_numpy(dtype=float).tolist()
    out, balance, position = Outcome(equity=[cash]), cash, None
    order, earliest = None, 0  # `earliest` is the first bar that a cooldown leaves free for a new order
    rates = frame[funding].ffill().tolist() if isinstance(funding, str) else [funding] * len(frame)
    hours = ((frame.index[1 : last + 1] - frame.index[:last]) / HOUR).tolist()
    timeframe = min(multimode(hours))

    def carry(bar, hours):
        return _carry(position, balance, candles[bar][0], hours, rates[bar], **terms) if funding or terms else 0.0

    def leave(bar, price, reason):
        nonlocal balance, position, earliest
        at_open = reason in ("signal", "time")
        earliest = bar + position.side.cooldown + (not at_open)
        position.carry += 0 if at_open else max(carry(bar, timeframe), 0)
        fill = price - position.sign * slippage * abs(price)
        fees = position.fee + position.quantity * abs(fill) * fee + position.carry
        pnl = position.sign * position.quantity * (fill - position.price) - fees
        row = (
            *("long" if position.sign > 0 else "short", frame.index[position.bar], frame.index[bar]),
            *(position.price, fill, position.quantity, pnl, pnl / (position.quantity * position.price)),
            *(bar - position.bar, reason),
        )
        out.trades.append(dict(zip(TRADE_COLUMNS, row, strict=True)))
        out.fees += fees
        balance, position = 0.0 if reason == "ruin" or _le(balance, -pnl) else balance + pnl, None

    def marked(close):
        if position is None:
            return balance
        return balance - position.fee - position.carry + position.sign * position.quantity * (close - position.price)

    for bar in range(first + 1, last + 1):
        open_, high, low, close = candles[bar]
        if position:
            due = carry(bar - 1, hours[bar - 1])
            position.carry += 0 if due < 0 and position.inside and position.bar == bar - 1 else due
        if position and (reason := _due(position, bar)):
            leave(bar, open_, reason)
        wanted = position is None and balance > 0 and bar >= earliest and _wanted(rules, bar - 1, out.dropped_signals)
        if wanted and (open_ > 0 or wanted[0].limit or wanted[0].trigger):
            order = _plan(*wanted, bar, open_, candles[bar - 1][3])
            out.dropped_signals["levels"] += order is None
        elif wanted:
            out.dropped_signals["price"] += 1
        if order and (fill := _fill(order, open_, high, low)):
            if fill[0] > 0:
                position = order
                position.bar, position.price, position.inside = bar, fill[0] * (1 + order.sign * slippage), fill[1]
                position.quantity = _quantity(position, balance, fee, slippage)
                position.fee = position.quantity * position.price * fee
            else:
                out.dropped_signals["price"] += 1
            order = None
        if order and _cancels(rules, order, bar):
            order = None
        if position:
            sign, tighter = position.sign, max if position.sign > 0 else min
            best, worst = (high, low) if sign > 0 else (low, high)
            if position.inside and position.bar == bar:
                price, reason, ambiguous = _touched_after_fill(position, balance, best, worst, close)
                best = tighter(position.origin, close) if position.side.limit else best
            else:
                price, reason, ambiguous = _touched(position, balance, open_, best, worst)
            out.ambiguous_bars += ambiguous
            if reason:
                leave(bar, price, reason)
            elif marked(close) <= ROUNDING * balance:
                leave(bar, close, "ruin")
            elif bar == last:
                leave(bar, close, "end")
            else:
                position.trail = tighter(position.trail, _place(position.trail_by, best, -sign))
                if _le(sign * position.break_even, sign * best) and _lt(sign * position.stop, sign * position.price):
                    position.stop, position.stop_reason = position.price, "break_even"
        out.equity.append(marked(close))

    years = (frame.index[last] - frame.index[first]) / pd.Timedelta(days=365.25)
    out.metrics = _metrics(out, years, _ratio(candles[last][3], candles[first][3]) - 1)
    return out


def _ratio(a, b):
    return math.nan if b == 0 else float(a / b)


def _metrics(out, years, buy_and_hold):
    equity = np.array(out.equity)
    r = np.array([after / before - 1 if before > 0 else 0.0 for before, after in pairwise(out.equity)])
    annual = math.sqrt(len(r) / years)
    deviation = np.std(r, ddof=1) if len(r) > 1 else math.nan
    with np.errstate(over="ignore"):
        cagr = float((equity[-1] / equity[0]) ** (1 / years) - 1)
    drawdown = float(np.max(1 - equity / np.maximum.accumulate(equity)))
    pnls = [trade["pnl"] for trade in out.trades]
    return {
        "final_equity": equity[-1],
        "total_return": equity[-1] / equity[0] - 1,
        "cagr": cagr,
        "volatility": deviation * annual,
        "sharpe": _ratio(r.mean(), deviation) * annual,
        "sortino": _ratio(r.mean(), math.sqrt(np.mean(np.minimum(r, 0) ** 2))) * annual,
        "max_drawdown": drawdown,
        "calmar": _ratio(cagr, drawdown),
        "trades": len(pnls),
        "win_rate": _ratio(sum(pnl > 0 for pnl in pnls), len(pnls)),
        "expectancy": _ratio(sum(trade["return"] for trade in out.trades), len(pnls)),
        "profit_factor": _ratio(sum(pnl for pnl in pnls if pnl > 0), -sum(pnl for pnl in pnls if pnl < 0)),
        "fees": out.fees,
        "exposure": sum(trade["bars"] for trade in out.trades) / len(r),
        "buy_and_hold_return": buy_and_hold,
        "ambiguous_bars": out.ambiguous_bars,
    }
