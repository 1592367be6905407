"""What a strategy holds after the last close, and what it orders for the next open.

No rule is written again here. The trade loop runs over one more bar, which never moves, and its log is read back.
docs/signal.md describes the fields.
"""

import math
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import numpy as np

from backtest.simulation.job import Job
from backtest.simulation.prices import above
from backtest.simulation.records import ENTRY, MARKET, ORDER_TYPES, REASONS, Fills, Structs
from backtest.simulation.signals import find_signals
from backtest.simulation.simulator import Simulator, count_fills, log_for
from backtest.strategy.base import Params, rules_for
from backtest.strategy.specs import LevelSpec, SideSpec
from features.compiler.evaluator import Evaluator
from features.cpu.backend import CpuBackend
from features.series import TIME, Bars

Facts = dict[str, Any]


class NextOrder(NamedTuple):
    position: Facts | None
    order: Facts | None
    cooldown: int
    """The coming bars in which nothing may enter."""
    is_refused: bool
    """The last bar signals an entry that its levels refuse, whatever the open."""
    ruined_at: datetime | None


class _Trial(NamedTuple):
    """A run of the loop up to the added bar."""

    fills: Fills
    """Those of the trades that were entered before that bar."""
    levels: Structs
    """The `Levels` at each of them."""
    order: np.void | None
    """The `Order` that stands on that bar, filled or not."""
    equity: float
    """At the last real close."""


def next_order(job: Job, params: Params) -> NextOrder:
    return _Reader(job, params).read()


class _Reader:
    def __init__(self, job: Job, params: Params) -> None:
        self._job, self._next, self._close = job, job.bars, float(job.columns["close"][-1])
        self._rules = rules_for(job.strategy, params, Bars(job.columns, job.timeframe), job.timeframe)
        self._evaluator = Evaluator(CpuBackend(job.columns))
        if not self._rules.require:
            Simulator(job).record(params)  # raises, with the parameters
        (signals,) = find_signals(job, self._evaluator, [params])
        bits = np.pad(signals.selection.bits, ((0, 0), (0, 0), (0, 1)))  # the added bar may begin a word
        self._signals = signals._replace(selection=signals.selection._replace(bits=bits))

    def read(self) -> NextOrder:
        trial = self._try(self._close)
        position, cooldown, ruined_at = None, 0, None
        if len(trial.fills):
            entry, exit_ = trial.fills[-2:]
            settings = self._signals.sides[0, int(np.signbit(entry["quantity"]))]
            if exit_["bar"] == self._next:
                position = self._position(trial, settings)
            elif trial.equity == 0:
                ruined_at = self._time(exit_["bar"])
            if position is None or position["exit"]:
                flat_from = exit_["bar"] + exit_["is_inside"]
                cooldown = max(int(flat_from + settings["cooldown"]) - self._next, 0)
        order = None if trial.order is None else self._order(trial.order)
        return NextOrder(position, order, cooldown, trial.order is not None and order is None, ruined_at)

    def _try(self, price: float) -> _Trial:
        job = self._job
        added = dict.fromkeys(("open", "high", "low", "close"), price)
        added[TIME] = job.columns[TIME][-1] + job.timeframe / 1000
        columns = {name: np.append(values, added.get(name, np.nan)) for name, values in job.columns.items()}
        log = log_for(self._signals, job.bars + 1)
        fills = log.fills[: count_fills(Simulator(replace(job, columns=columns)).trade(self._signals, log)[0])]
        entered_late = np.flatnonzero((fills["reason"] == ENTRY) & (fills["bar"] == self._next))
        count = min(entered_late, default=len(fills))
        order = log.order[0] if log.order["bar"][0] == self._next else None
        return _Trial(fills[:count], log.levels[:count], order, float(log.equity[-2]))

    def _position(self, trial: _Trial, settings: np.void) -> Facts:
        (entry, exit_), (placed, levels) = trial.fills[-2:], trial.levels[-2:]
        sign, max_hold, has_moved = settings["sign"], int(settings["max_hold"]), levels["stop"] != placed["stop"]
        return {
            "side": _name(settings),
            "entry_time": self._time(entry["bar"]),
            "entry_price": float(entry["price"]),
            "size": abs(float(entry["quantity"])) * abs(self._close) / trial.equity,
            "exit": None if exit_["is_inside"] else REASONS[exit_["reason"]],
            "stop": _finite(sign * levels["stop"]),
            "target": _finite(sign * levels["target"]),
            "trail": _finite(sign * levels["trail"]),
            "break_even": None if has_moved else _finite(sign * levels["break_even"]),
            "ruin": _finite(sign * levels["ruin"]),
            "bars_left": int(entry["bar"]) + max_hold - self._next if max_hold else None,
        }

    def _order(self, order: np.void) -> Facts | None:
        """None if no open would let it through its levels."""
        settings, signal = order["side"], int(order["signal_bar"])
        sign, waits = float(settings["sign"]), settings["order_type"] != MARKET
        side: SideSpec = getattr(self._rules, _name(settings))
        given = {
            "stop": side.stop,
            "target": side.targets[0].level if side.targets else None,
            "trail": side.trail and side.trail.level,
            "break_even": side.break_even,
        }
        levels = {
            role: self._level(given[role], signal, sign * order["levels"][role], waits and role != "trail")
            for role in ("stop", "target", "trail", "break_even")
        }
        low, high = _bounds(levels, sign)
        # The loop is asked again, at a price that its levels would accept if any would.
        price = sign * float(order["price"])
        if not (waits or (above(price, low) and above(high, price))):
            price = (low + high) / 2 if high < math.inf else 2 * low or 1.0
        again = self._try(price).order if math.isfinite(price) else None
        if again is None or again["is_refused"] or not again["quantity"] > 0:
            return None
        is_sized = waits or price == self._close
        return {
            "side": _name(settings),
            "type": ORDER_TYPES[settings["order_type"]],
            "price": price if waits else None,
            "signal_time": self._time(signal),
            "bars_left": signal + int(settings["expires"]) + 1 - self._next,
            "open_above": None if waits or not low else low,
            "open_below": None if waits else _finite(high),
            "size": float(again["quantity"]) * price / float(again["equity"]) if is_sized else None,
            "max_size": float(settings["size"] / settings["margin"]),
            "risk": float(settings["risk"]) or None,
            **levels,
            "max_hold": side.max_hold,
        }

    def _level(self, level: LevelSpec | None, signal: int, price: float, has_origin: bool) -> Facts | None:
        if level is None:
            return None
        value = float(self._evaluator.compute([level.value])[signal, 0])
        is_known = has_origin or level.kind == "price"
        return {"kind": level.kind, "value": value, "price": float(price) if is_known else None}

    def _time(self, bar: int) -> datetime:
        return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=int(self._job.columns[TIME][bar]))


def _bounds(levels: dict[str, Facts | None], sign: float) -> tuple[float, float]:
    """The opens between which levels that are given as prices lie on their own sides."""
    prices = {role: each["value"] for role, each in levels.items() if each and each["kind"] == "price"}
    lower = [price for role, price in prices.items() if (role == "stop") == (sign > 0)]
    higher = [price for role, price in prices.items() if (role == "stop") != (sign > 0)]
    return max([0.0, *lower]), min([math.inf, *higher])


def _name(settings: np.void) -> str:
    return "long" if settings["sign"] > 0 else "short"


def _finite(price: float) -> float | None:
    return float(price) if math.isfinite(price) else None
