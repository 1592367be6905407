"""The trading rules and the metrics, one bar at a time and without shortcuts. It shares no code with `backtest`.

`Level`, `Side` and `Rules` take the product's arguments, with series from `reference_features`.
"""

import math
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import pandas as pd

from tests.support.reference_features import Series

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


@dataclass
class Rules:
    long: Side | None = None
    short: Side | None = None


@dataclass
class Position:
    side: Side
    sign: int  # +1 long, -1 short
    bar: int
    stop: float
    target: float
    trail: float
    trail_by: Level | None
    price: float = math.nan
    quantity: float = math.nan
    fee: float = math.nan


@dataclass
class Outcome:
    trades: list = field(default_factory=list)
    equity: list = field(default_factory=list)
    fees: float = 0.0
    ambiguous_bars: int = 0
    refused_entries: int = 0
    metrics: dict = field(default_factory=dict)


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
        "distance": origin + direction * level.value,
        "fraction": origin * (1 + direction * level.value),
        "risk": origin + direction * level.value * abs(origin - stop),
    }[level.kind]


def _wanted(rules, bar):
    """The side, and its sign, that the close of this bar asks to enter."""
    sides = [(side, sign) for side, sign in ((rules.long, 1), (rules.short, -1)) if side and _fires(side.entry, bar)]
    return sides[0] if len(sides) == 1 and not _fires(sides[0][0].exit, bar) else None


def _plan(side, sign, bar, open_):
    """The position to take at this bar's open, or None if its levels refuse it."""
    trail_by = _read(side.trail, bar - 1)
    stop = _place(_read(side.stop, bar - 1), open_, -sign)
    target = _place(_read(side.target, bar - 1), open_, sign, stop)
    trail = _place(trail_by, open_, -sign)
    if sign * stop < sign * open_ < sign * target and sign * trail < sign * open_:
        return Position(side, sign, bar, stop, target, trail, trail_by)
    return None


def _due(position, bar):
    if _fires(position.side.exit, bar - 1):
        return "signal"
    return "time" if bar - position.bar == position.side.max_hold else None


def _touched(position, open_, best, worst):
    """The price, the reason and whether it is ambiguous, if this bar reaches a level."""
    sign, target = position.sign, position.target
    stop, reason = (
        (position.trail, "trail") if sign * position.trail > sign * position.stop else (position.stop, "stop")
    )
    if sign * open_ <= sign * stop:
        return open_, reason, False
    if sign * open_ >= sign * target:
        return open_, "target", False
    if sign * worst <= sign * stop:
        return stop, reason, sign * best >= sign * target
    if sign * best >= sign * target:
        return target, "target", False
    return None


def simulate(rules, frame, *, first=0, last=None, fee_bps=5.0, slippage_bps=5.0, cash=10_000.0):
    """Trades the bars at the positions `first` to `last`."""
    last = len(frame) - 1 if last is None else last
    fee, slippage = fee_bps / 10_000, slippage_bps / 10_000
    candles = frame[["open", "high", "low", "close"]].to_numpy(dtype=float).tolist()
    out, balance, position = Outcome(equity=[cash]), cash, None

    def leave(bar, price, reason):
        nonlocal balance, position
        fill = price - position.sign * slippage * abs(price)
        fees = position.fee + position.quantity * abs(fill) * fee
        pnl = position.sign * position.quantity * (fill - position.price) - fees
        row = (
            *("long" if position.sign > 0 else "short", frame.index[position.bar], frame.index[bar]),
            *(position.price, fill, position.quantity, pnl, pnl / (position.quantity * position.price)),
            *(bar - position.bar, reason),
        )
        out.trades.append(dict(zip(TRADE_COLUMNS, row, strict=True)))
        out.fees += fees
        balance, position = 0.0 if reason == "ruin" else max(balance + pnl, 0.0), None

    def marked(close):
        if position is None:
            return balance
        return balance - position.fee + position.sign * position.quantity * (close - position.price)

    for bar in range(first + 1, last + 1):
        open_, high, low, close = candles[bar]
        if position and (reason := _due(position, bar)):
            leave(bar, open_, reason)
        if position is None and balance > 0 and open_ > 0 and (wanted := _wanted(rules, bar - 1)):
            position = _plan(*wanted, bar, open_)
            if position:
                position.price = open_ * (1 + position.sign * slippage)
                position.quantity = position.side.size * balance / (position.price * (1 + fee))
                position.fee = position.quantity * position.price * fee
            else:
                out.refused_entries += 1
        if position:
            best, worst = (high, low) if position.sign > 0 else (low, high)
            if touched := _touched(position, open_, best, worst):
                out.ambiguous_bars += touched[2]
                leave(bar, *touched[:2])
            elif marked(close) <= 0:
                leave(bar, close, "ruin")
            elif bar == last:
                leave(bar, close, "end")
            else:
                tighter = max if position.sign > 0 else min
                position.trail = tighter(position.trail, _place(position.trail_by, best, -position.sign))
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
