"""What a strategy holds after the last close, and what it orders for the next open.

No rule is written again here. The trade loop runs over one more bar, which never moves, and its log is read back.
docs/signal.md describes the fields.
"""

import math
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import numpy as np

from backtest.simulation import trade_loop as loop
from backtest.simulation.job import Job
from backtest.simulation.signals import find_signals
from backtest.simulation.simulator import Simulator
from backtest.strategy.base import Params, rules_for
from backtest.strategy.rules import LevelSpec, SideSpec
from features.arrays import Floats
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

    trades: Floats
    """The log of those that were entered before that bar."""
    order: Floats | None
    """The log's row for an order that stands on that bar, filled or not."""
    cash: float
    """What that order was sized on."""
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
        if len(trial.trades):
            row = trial.trades[-1]
            if row[loop.EXIT_BAR] == self._next:
                position = self._position(row, trial.equity)
            elif trial.equity == 0:
                ruined_at = self._time(row[loop.EXIT_BAR])
            if position is None or position["exit"]:
                flat_from = row[loop.EXIT_BAR] + (row[loop.REASON] not in (loop.SIGNAL, loop.TIME))
                cooldown = max(int(flat_from + self._setting(row, loop.COOLDOWN)) - self._next, 0)
        order = None if trial.order is None else self._order(trial.order)
        return NextOrder(position, order, cooldown, trial.order is not None and order is None, ruined_at)

    def _try(self, price: float) -> _Trial:
        job = self._job
        added = dict.fromkeys(("open", "high", "low", "close"), price)
        added[TIME] = job.columns[TIME][-1] + job.timeframe / 1000
        columns = {name: np.append(values, added.get(name, np.nan)) for name, values in job.columns.items()}
        log = np.full((int(np.bitwise_count(self._signals.selection.bits).sum()) + 1, loop.LOG_SIZE), np.nan)
        equity = np.empty(job.bars + 1)
        trades = int(Simulator(replace(job, columns=columns)).trade(self._signals, log, equity)[0, loop.TRADES])
        order = next((row for row in log[max(trades - 1, 0) : trades + 1] if row[loop.ENTRY_BAR] == self._next), None)
        earlier = log[log[:, loop.ENTRY_BAR] < self._next][:trades]
        cash = np.append(job.cash, earlier[:, loop.PNL]).cumsum()[-1]  # in the loop's own order of adding
        return _Trial(earlier, order, float(cash), float(equity[-2]))

    def _position(self, row: Floats, equity: float) -> Facts:
        max_hold, has_moved = self._setting(row, loop.MAX_HOLD), row[loop.LAST_STOP] != row[loop.STOP_PRICE]
        return {
            "side": _name(row),
            "entry_time": self._time(row[loop.ENTRY_BAR]),
            "entry_price": float(row[loop.ENTRY_PRICE]),
            "size": float(row[loop.QUANTITY]) * abs(self._close) / equity,
            "exit": loop.REASONS[int(row[loop.REASON])] if row[loop.REASON] in (loop.SIGNAL, loop.TIME) else None,
            "stop": _finite(row[loop.LAST_STOP]),
            "target": _finite(row[loop.TARGET_PRICE]),
            "trail": _finite(row[loop.LAST_TRAIL]),
            "break_even": None if has_moved else _finite(row[loop.BREAK_EVEN_PRICE]),
            "ruin": _finite(row[loop.WIPE_OUT]),
            "bars_left": int(row[loop.ENTRY_BAR] + max_hold) - self._next if max_hold else None,
        }

    def _order(self, row: Floats) -> Facts | None:
        """None if no open would let it through its levels."""
        signal, kind = int(row[loop.SIGNAL_BAR]), self._setting(row, loop.ORDER)
        side: SideSpec = getattr(self._rules, _name(row))
        waits = kind != loop.AT_OPEN
        levels = {
            "stop": self._level(side.stop, signal, row[loop.STOP_PRICE], waits),
            "target": self._level(side.target, signal, row[loop.TARGET_PRICE], waits),
            "trail": self._level(side.trail, signal, math.nan, False),
            "break_even": self._level(side.break_even, signal, row[loop.BREAK_EVEN_PRICE], waits),
        }
        low, high = _bounds(levels, row[loop.SIGN])
        # The loop is asked again, at a price that its levels would accept if any would.
        price = float(row[loop.ORIGIN])
        if not (waits or low < price < high):
            price = (low + high) / 2 if high < math.inf else 2 * low or 1.0
        trial = self._try(price) if math.isfinite(price) else None
        if trial is None or trial.order is None or not trial.order[loop.QUANTITY] > 0:
            return None
        is_sized = waits or price == self._close
        return {
            "side": _name(row),
            "type": {loop.AT_OPEN: "market", loop.LIMIT: "limit", loop.TRIGGER: "trigger"}[kind],
            "price": price if waits else None,
            "signal_time": self._time(signal),
            "bars_left": signal + int(self._setting(row, loop.EXPIRES)) + 1 - self._next,
            "open_above": None if waits or not low else low,
            "open_below": None if waits else _finite(high),
            "size": float(trial.order[loop.QUANTITY]) * price / trial.cash if is_sized else None,
            "max_size": self._setting(row, loop.SIZE) / self._setting(row, loop.MARGIN),
            "risk": self._setting(row, loop.RISK_SHARE) or None,
            **levels,
            "max_hold": side.max_hold,
        }

    def _level(self, level: LevelSpec | None, signal: int, price: float, has_origin: bool) -> Facts | None:
        if level is None:
            return None
        value = float(self._evaluator.compute([level.value])[signal, 0])
        is_known = has_origin or level.kind == "price"
        return {"kind": level.kind, "value": value, "price": float(price) if is_known else None}

    def _setting(self, row: Floats, setting: int) -> float:
        return float(self._signals.sides[0, int(row[loop.SIGN] < 0), setting])

    def _time(self, bar: float) -> datetime:
        return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=int(self._job.columns[TIME][int(bar)]))


def _bounds(levels: dict[str, Facts | None], sign: float) -> tuple[float, float]:
    """The opens between which levels that are given as prices lie on their own sides."""
    prices = {role: each["value"] for role, each in levels.items() if each and each["kind"] == "price"}
    below = [price for role, price in prices.items() if (role == "stop") == (sign > 0)]
    above = [price for role, price in prices.items() if (role == "stop") != (sign > 0)]
    return max([0.0, *below]), min([math.inf, *above])


def _name(row: Floats) -> str:
    return "long" if row[loop.SIGN] > 0 else "short"


def _finite(price: float) -> float | None:
    return float(price) if math.isfinite(price) else None
