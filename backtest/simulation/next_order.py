"""What a strategy holds after the last close, and what it orders for the next open.

No rule is written again here. The trade loop runs over one more bar, which never moves, and its log is read back.
docs/signal.md describes the fields.
"""

import math
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import numpy as np

from backtest.simulation.job import Job, market_data
from backtest.simulation.prices import above
from backtest.simulation.records import (
    ENTRY,
    HELD,
    LONG,
    MARKET,
    ORDER_TYPES,
    REASONS,
    SHORT,
    Fills,
    MarketData,
    Position,
)
from backtest.simulation.signals import find_signals
from backtest.simulation.simulator import Simulator, count_fills
from backtest.simulation.sizing import add_quantity, entry_quantity, in_whole_lots, target_quantity
from backtest.simulation.trades import made_at_close
from backtest.strategy.base import Params, rules_for
from backtest.strategy.specs import LevelSpec, SideSpec
from features.compiler.evaluator import Evaluator
from features.cpu.backend import CpuBackend
from features.series import TIME, bars_of

Facts = dict[str, Any]


class NextOrder(NamedTuple):
    position: Facts | None
    orders: list[Facts]
    """Those to enter: two only in a bracket."""
    at_close: list[Facts]
    """The fills that were made at the last close itself."""
    cooldown: int
    """The coming bars in which nothing may enter."""
    is_refused: bool
    """The last bar signals an entry that its levels refuse, whatever the open."""
    is_too_small: bool
    """An order would be for less than one lot."""
    ruined_at: datetime | None

    @property
    def order(self) -> Facts | None:
        return self.orders[0] if self.orders else None


class _Trial(NamedTuple):
    """A run of the loop up to the added bar."""

    market: MarketData
    fills: Fills
    """Those of the trades that were entered before that bar."""
    last: list[Position]
    """As in the log. They are NumPy records, on which the steps run as plain Python."""
    equity: float
    """At the last real close."""


def next_order(job: Job, params: Params) -> NextOrder:
    with np.errstate(all="ignore"):  # the steps compute as the kernel does, with infinite and missing levels
        return _Reader(job, params).read()


class _Reader:
    def __init__(self, job: Job, params: Params) -> None:
        self._job, self._next, self._close = job, job.bars, float(job.columns["close"][-1])
        self._rules = rules_for(job.strategy, params, bars_of(job.panel), job.timeframe)
        self._evaluator = Evaluator(CpuBackend(job.panel))
        if not self._rules.require:
            Simulator(job).record(params)  # raises, with the parameters
        (signals,) = find_signals(job, self._evaluator, [params])
        bits = np.pad(signals.selection.bits, ((0, 0), (0, 0), (0, 1)))  # the added bar may begin a word
        self._signals = signals._replace(selection=signals.selection._replace(bits=bits))

    def read(self) -> NextOrder:
        trial = self._try(self._close)
        fills, position, cooldown, ruined_at = trial.fills, None, 0, None
        if len(fills):
            exit_ = fills[-1]
            if exit_["bar"] == self._next:
                position = self._position(trial)
            elif trial.equity == 0:
                ruined_at = self._time(exit_["bar"])
            if position is None or position["exit"]:
                settings = self._signals.sides[0, LONG if exit_["quantity"] < 0 else SHORT]
                cooldown = max(int(exit_["bar"] + exit_["is_inside"] + settings["cooldown"]) - self._next, 0)
        asked = [self._order(trial, side) for side in (LONG, SHORT) if self._is_next(trial.last[side])]
        orders = [each for each in asked if isinstance(each, dict)]
        at_close = [
            {"quantity": float(each["quantity"]), "price": float(each["price"]), "reason": REASONS[each["reason"]]}
            for each in made_at_close(fills[fills["bar"] == self._next - 1])
        ]
        return NextOrder(position, orders, at_close, cooldown, "refused" in asked, "too small" in asked, ruined_at)

    def _try(self, price: float) -> _Trial:
        job = self._job
        added = dict.fromkeys(("open", "high", "low", "close"), price)
        added[TIME] = job.columns[TIME][-1] + job.timeframe / 1000
        columns = {name: np.append(values, added.get(name, np.nan)) for name, values in job.columns.items()}
        longer = job.with_market(columns=columns)
        tally, log = Simulator(longer).trade_in_full(self._signals)
        fills = log.fills[: count_fills(tally)]
        entered_late = np.flatnonzero((fills["reason"] == ENTRY) & (fills["bar"] == self._next))
        count = min(entered_late, default=len(fills))
        return _Trial(market_data(longer), fills[:count], list(log.last.view(np.recarray)), float(log.equity[-2]))

    def _is_next(self, position: Position) -> bool:
        """Whether its order is for the added bar, even if it was refused or is for nothing."""
        order = position.order
        return order.bar == self._next and (order.stands or order.signal_bar == self._next - 1)

    def _cash_after(self, fills: Fills) -> float:
        return float(np.append(self._job.cash, fills["pnl"]).cumsum()[-1])

    def _position(self, trial: _Trial) -> Facts:
        held, exit_ = trial.last[HELD], trial.fills[-1]
        side, levels = held.side, held.levels
        return {
            "side": _name(held),
            "entry_time": self._time(held.entry_bar),
            "entry_price": float(side.sign * held.entry_price),
            "size": float(held.quantity * abs(self._close) * trial.market.point_value / trial.equity),
            "exit": None if exit_["is_inside"] else REASONS[exit_["reason"]],
            "stop": _finite(side.sign * levels.stop),
            "target": _finite(side.sign * levels.target),
            "trail": _finite(side.sign * levels.trail),
            "break_even": None if held.has_broken_even else _finite(side.sign * levels.break_even),
            "ruin": _finite(side.sign * levels.ruin),
            "bars_left": int(held.entry_bar + side.max_hold) - self._next if side.max_hold else None,
            "quantity": float(held.quantity),
            "targets": self._standing_targets(trial.market, held),
            "trail_after": _finite(side.sign * levels.trail_after),
            "add": self._standing_add(trial, held) if held.adds_left else None,
            "session_end": _moment(held.session_end) if side.has_session else None,
            "fill": "close" if side.fills_at_close else "open",
        }

    def _standing_targets(self, market: MarketData, held: Position) -> list[Facts]:
        """Each quantity is what the nearer live ones leave for it, so that all the live ones can be placed at once."""
        unspent = [each for each in range(held.side.target_count) if not held.targets[each]["is_spent"]]
        found, left = [], float(held.quantity)
        for each in sorted(unspent, key=lambda each: held.targets[each]["price"]):
            wait = max(int(held.first_bar + held.side.targets[each]["after"]) - self._next, 0)
            quantity = float(target_quantity(market, held, each))
            quantity = quantity if above(left, quantity) else left
            price, share = _finite(held.side.sign * held.targets[each]["price"]), held.side.targets[each]["share"]
            found.append({"price": price, "share": float(share), "quantity": quantity, "bars_until_live": wait})
            left = left if wait else float(in_whole_lots(market, left - quantity))
        return found

    def _standing_add(self, trial: _Trial, held: Position) -> Facts:
        cash = self._cash_after(trial.fills[:-1])
        return {
            "type": ORDER_TYPES[held.side.add_type],
            "price": _finite(held.side.sign * held.levels.add),
            "quantity": float(add_quantity(trial.market, held, self._next, held.levels.add, cash)),
            "times_left": int(held.adds_left),
        }

    def _order(self, trial: _Trial, number: int) -> Facts | str:
        """Or why there is none: "refused" if no open would let it through its levels, or "too small"."""
        placed = again = trial.last[number]
        settings, signal = placed.side, int(placed.order.signal_bar)
        waits, side = settings.order_type != MARKET, getattr(self._rules, _name(placed))
        low, high = _bounds(side, placed)
        price = float(settings.sign * placed.order.price)
        if not (waits or (above(price, low) and above(high, price))):
            # The loop is asked again, at an open that its levels would accept if any would.
            if not math.isfinite(price := _between(low, high)):
                return "refused"
            again = self._try(price).last[number]
        if not self._is_next(again) or again.order.is_refused:
            return "refused"
        cash = self._cash_after(trial.fills)  # a due exit is taken to fill at the last close
        quantity = float(entry_quantity(trial.market, again, again.order.price, cash))
        if not (again.order.stands and quantity > 0):
            return "too small"
        is_sized = waits or price == self._close
        return {
            "side": _name(placed),
            "type": ORDER_TYPES[settings.order_type],
            "price": price if waits else None,
            "signal_time": self._time(signal),
            "bars_left": signal + int(settings.expires) + 1 - self._next,
            "open_above": None if waits or not (low or settings.has_quantity or self._close <= 0) else _finite(low),
            "open_below": None if waits else _finite(high),
            "size": quantity * abs(price) * trial.market.point_value / cash if is_sized else None,
            "max_size": None if settings.has_quantity else float(placed.order.amount / settings.cover),
            "risk": side.risk,
            **self._levels(side, placed),
            "max_hold": side.max_hold,
            "quantity": quantity if is_sized or settings.has_quantity else None,
            "session_end": _moment(placed.session_end) if settings.has_session else None,
        }

    def _levels(self, side: SideSpec, placed: Position) -> Facts:
        def facts(level: LevelSpec, price: float | None) -> Facts:
            """A price that is measured from the next open is not known."""
            value = float(self._evaluator.compute([level.value])[placed.order.signal_bar, 0])
            is_known = placed.side.order_type != MARKET or level.kind == "price"
            real = _finite(placed.side.sign * price) if is_known and price is not None else None
            return {"kind": level.kind, "value": value, "price": real}

        levels, trail, add = placed.levels, side.trail, side.add
        targets = [
            facts(each.level, placed.targets[number]["price"]) | {"share": each.share, "after": each.after or 0}
            for number, each in enumerate(side.targets)
        ]
        terms = {"times": add.times, "against": add.against, "scale": add.scale} if add else {}
        return {
            "stop": side.stop and facts(side.stop, levels.stop),
            "target": targets[0] if targets else None,
            "trail": trail and facts(trail.level, levels.trail if trail.level.kind == "price" else None),
            "break_even": side.break_even and facts(side.break_even, levels.break_even),
            "targets": targets,
            "trail_after": trail and trail.after and facts(trail.after, levels.trail_after),
            "add": add and {"kind": add.level.kind, "value": float(placed.add_value), **terms},
        }

    def _time(self, bar: int) -> datetime:
        return _moment(self._job.columns[TIME][bar])


def _bounds(side: SideSpec, placed: Position) -> tuple[float, float]:
    """The opens between which levels that are given as prices lie on their own sides."""
    levels, trail, sign = placed.levels, side.trail, float(placed.side.sign)
    stops = [(side.stop, levels.stop), (trail.level if trail else None, levels.trail)]
    goals = [(side.break_even, levels.break_even), (trail.after if trail else None, levels.trail_after)]
    goals += [(each.level, placed.targets[at]["price"]) for at, each in enumerate(side.targets) if not each.after]
    worst = max([-math.inf, *(float(price) for level, price in stops if level and level.kind == "price")])
    best = min([math.inf, *(float(price) for level, price in goals if level and level.kind == "price")])
    low, high = (worst, best) if sign > 0 else (-best, -worst)
    return low if placed.side.has_quantity else max(0.0, low), high


def _between(low: float, high: float) -> float:
    if high == math.inf:
        return low + abs(low) or 1.0
    return (low + high) / 2 if low > -math.inf else high - abs(high) - 1.0


def _name(position: Position) -> str:
    return "long" if position.side.sign > 0 else "short"


def _moment(microseconds: float) -> datetime:
    return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=int(microseconds))


def _finite(price: float) -> float | None:
    return float(price) if math.isfinite(price) else None
