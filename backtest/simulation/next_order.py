"""What a strategy holds after the last close, and what it orders for the next open.

No rule is written again here. The trade loop runs over one more bar, which never moves, and its log is read back.
docs/signal.md describes the fields.
"""

import math
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import numpy as np

from backtest.simulation.added_bar import AddedBar, Run, Trial
from backtest.simulation.job import Job
from backtest.simulation.prices import above
from backtest.simulation.records import (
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
from backtest.simulation.sizing import add_quantity, entry_quantity, in_whole_lots, target_quantity
from backtest.simulation.trades import made_at_close
from backtest.strategy.base import Params
from backtest.strategy.specs import LevelSpec, SideSpec
from features.series import TIME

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
    equity: float
    rank_without_place: float | None = None
    """In a portfolio, the rank of a signal that gets no place. A missing one is minus infinity."""

    @property
    def has_news(self) -> bool:
        return bool(self.position or self.orders or self.at_close or self.is_refused or self.is_too_small)

    @property
    def order(self) -> Facts | None:
        return self.orders[0] if self.orders else None


def next_order(job: Job, params: Params) -> NextOrder:
    """For a job of one market, whose rules have sides."""
    added = AddedBar(job, params)
    return next_orders(added, added.run({}), [0])[0]


def next_orders(added: AddedBar, run: Run, markets: Sequence[int]) -> dict[int, NextOrder]:
    """For those markets, by number. `run` is that at the last closes."""
    with np.errstate(all="ignore"):  # the steps compute as the kernel does, with infinite and missing levels
        readers = {at: _Reader(added, at, run.trial(at)) for at in markets}
        opens = {at: price for at, reader in readers.items() if (price := reader.accepted_open()) is not None}
        again = added.run(opens) if opens else run
        return {at: reader.read(again.trial(at)) for at, reader in readers.items()}


class _Reader:
    def __init__(self, added: AddedBar, at: int, trial: Trial) -> None:
        self._added, self._at, self._trial, self._market = added, at, trial, added.job.markets[at]
        self._next, self._close = self._market.bars, float(self._market.columns["close"][-1])

    def accepted_open(self) -> float | None:
        """If a market order's levels refuse an open at the last close: one that they would accept, if any would."""
        for placed in self._trial.last[:HELD]:
            if self._is_next(placed) and placed.side.order_type == MARKET:
                low, high = _bounds(getattr(self._added.rules, _name(placed)), placed)
                is_accepted = above(self._close, low) and above(high, self._close)
                if not is_accepted and math.isfinite(price := _between(low, high)):
                    return price
        return None

    def read(self, again: Trial) -> NextOrder:
        """`again` is the run at the accepted opens."""
        trial = self._trial
        fills, position, cooldown, ruined_at = trial.fills, None, 0, None
        if len(fills):
            exit_ = fills[-1]
            if exit_["bar"] == self._next:
                position = self._position(trial)
            elif trial.equity == 0:
                ruined_at = self._time(exit_["bar"])
            if position is None or position["exit"]:
                settings = self._added.signals.sides[0, LONG if exit_["quantity"] < 0 else SHORT]
                cooldown = max(int(exit_["bar"] + exit_["is_inside"] + settings["cooldown"]) - self._next, 0)
        placed = [again.last[side] for side in (LONG, SHORT) if self._is_next(trial.last[side])]
        asked = list(map(self._order, placed))
        ranks = [self._rank(each) for each, answer in zip(placed, asked, strict=True) if answer == "no place"]
        rank = max(-math.inf if each is None else each for each in ranks) if ranks else None
        orders = [each for each in asked if isinstance(each, dict)]
        at_close = [
            {"quantity": float(each["quantity"]), "price": float(each["price"]), "reason": REASONS[each["reason"]]}
            for each in made_at_close(fills[fills["bar"] == self._next - 1])
        ]
        return NextOrder(
            position,
            orders,
            at_close,
            cooldown,
            "refused" in asked,
            "too small" in asked,
            ruined_at,
            trial.equity,
            rank,
        )

    def _is_next(self, position: Position) -> bool:
        """Whether its order is for the added bar, even if it was refused or is for nothing."""
        order = position.order
        return order.bar == self._next and (order.stands or order.signal_bar == self._next - 1)

    def _cash(self, position: Position, fills: Fills) -> float:
        """What the steps are given for a position that comes after these fills."""
        if self._added.job.max_positions:
            return float(position.share)
        return float(np.append(self._added.job.cash, fills["pnl"]).cumsum()[-1])

    def _rank(self, placed: Position) -> float | None:
        rank = getattr(self._added.rules, _name(placed)).rank
        return None if rank is None else _finite(self._added.value(rank, self._at, placed.order.signal_bar))

    def _position(self, trial: Trial) -> Facts:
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
            "add": self._standing_add(trial, held) if held.adds_left > 0 else None,
            "session_end": moment_of(held.session_end) if side.has_session else None,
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

    def _standing_add(self, trial: Trial, held: Position) -> Facts:
        cash = self._cash(held, trial.fills[:-1])
        return {
            "type": ORDER_TYPES[held.side.add_type],
            "price": _finite(held.side.sign * held.levels.add),
            "quantity": float(add_quantity(trial.market, held, self._next, held.levels.add, cash)),
            "times_left": int(held.adds_left),
        }

    def _order(self, placed: Position) -> Facts | str:
        """Or why there is none: "refused" if no open would let it through its levels, "no place", or "too small"."""
        if not self._is_next(placed) or placed.order.is_refused:
            return "refused"
        places, market = self._added.job.max_positions, self._trial.market
        if places and placed.order.stands and placed.share == 0:
            return "no place"
        settings, signal = placed.side, int(placed.order.signal_bar)
        waits, side = settings.order_type != MARKET, getattr(self._added.rules, _name(placed))
        low, high = _bounds(side, placed)
        price = float(settings.sign * placed.order.price)
        cash = self._cash(placed, self._trial.fills)  # a due exit is taken to fill at the last close
        quantity = float(entry_quantity(market, placed, placed.order.price, cash)) if placed.order.stands else 0.0
        if not quantity > 0:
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
            "size": quantity * abs(price) * market.point_value / float(cash + placed.reserve) if is_sized else None,
            "max_size": None if settings.has_quantity else float(placed.order.amount / settings.cover / (places or 1)),
            "risk": side.risk,
            **self._levels(side, placed),
            "max_hold": side.max_hold,
            "quantity": quantity if is_sized or settings.has_quantity else None,
            "session_end": moment_of(placed.session_end) if settings.has_session else None,
            **({"rank": self._rank(placed)} if places else {}),
        }

    def _levels(self, side: SideSpec, placed: Position) -> Facts:
        def facts(level: LevelSpec, price: float | None) -> Facts:
            """A price that is measured from the next open is not known."""
            value = self._added.value(level.value, self._at, placed.order.signal_bar)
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
        return moment_of(self._market.columns[TIME][bar])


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


def moment_of(microseconds: float) -> datetime:
    return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=int(microseconds))


def _finite(price: float) -> float | None:
    return float(price) if math.isfinite(price) else None
