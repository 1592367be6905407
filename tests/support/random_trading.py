"""Seeded random backtests that mix all the options of a side with instruments and costs.

Signals are drawn columns, and most amounts are whole ticks, so that levels are often touched exactly.
"""

import random
from dataclasses import dataclass

import numpy as np
import pandas as pd

from backtest import Backtest, Costs, Float, Instrument, Int
from tests.support.bars import random_bars
from tests.support.compare import reference_outcome
from tests.support.strategies import strategy_of

SESSIONS = [("03:00-15:00", "UTC"), ("18:00-02:30", "America/New_York"), ("09:00-09:00", "Asia/Tokyo")]
CANDIDATES = [{"amount": 0.25 * (1 + 3 * number % 16), "wait": 1 + number} for number in range(5)]


@dataclass
class Setting:
    define: object
    bars: pd.DataFrame
    instrument: dict
    costs: dict
    cash: float
    first: int

    def strategy(self):
        return strategy_of(self.define, amount=Float(0.25, 4.0, default=2.0), wait=Int(1, 9, default=3))

    def terms(self):
        return {"instrument": Instrument(**self.instrument), "costs": Costs(**self.costs), "cash": self.cash}

    def backtest(self):
        return Backtest(self.strategy(), self.bars, start=self.bars.index[self.first], **self.terms())

    def reference(self):
        terms = {"instrument": self.instrument, "cash": self.cash, **self.costs}
        return reference_outcome(self.define, self.bars, first=self.first, **terms)


def random_setting(seed, count=130):
    pick = random.Random(f"setting {seed}").choice
    tick, price = pick([1.0, 0.5, 0.25, 0.1, None]), pick([100.0, 100.0, 100.0, 64.0, 3.0])
    instrument = _some(pick, point_value=[5, 0.5, 50], tick=[tick, tick, tick, 0.25], lot=[1, 1, 0.1, 5])
    instrument |= _some(pick, 0.25, margin=[40, 300, 2_400])
    costs = pick([{"fee_bps": 0, "slippage_bps": 0}, _some(pick, fee_bps=[0, 20], slippage_bps=[0, 30])])
    costs |= _some(pick, 0.25, fee_per_unit=[0.05, 0.62], minimum_fee=[1, 15], spread=[0.5, 0.13, "width"])
    costs |= _some(pick, 0.3 * ("tick" in instrument), slippage_ticks=[1, 2])
    costs |= _some(pick, 0.2, swap_long=[0.9, -0.7], swap_short=[0.9, -0.7], funding=["rate", 1e-3], borrow_rate=[2])
    bars = drawn_bars(seed, count, price=price, tick=tick, gaps=pick([0.05, 0.3]))
    return Setting(_random_rules(seed), bars, instrument, costs, pick([10_000.0, 10_000.0, 700.0]), pick([0, 0, 7]))


def drawn_bars(seed, count, **market):
    """Hourly bars of which some are missing, with columns of dice from 0 to 99, and others that have holes."""
    bars, draw = random_bars(seed, count, **market), np.random.RandomState(seed + 1)

    def with_holes(values):
        return np.where((draw.random_sample(count) < 0.05) & (np.arange(count) > 0), np.nan, values)

    for name in ("buy", "sell", "leave"):
        bars[name] = draw.randint(0, 100, count).astype(float)
    bars["room"] = with_holes(draw.randint(0, 17, count) / 4)
    bars["width"] = with_holes(draw.randint(0, 4, count) / 4)
    bars["rate"] = with_holes(draw.normal(0, 2e-3, count))
    return bars[(draw.random_sample(count) > 0.08) | (np.arange(count) < 10)]


def _some(pick, chance=0.5, **choices):
    """Each option with that chance, and then with one of its values."""
    chosen = {name: pick(values) for name, values in choices.items() if pick(range(100)) < 100 * chance}
    return {name: value for name, value in chosen.items() if value is not None}


def _random_rules(seed):
    def define(kit, bars, *, amount=2.0, wait=3):
        pick = random.Random(f"rules {seed}").choice
        signs = pick([{"long": 1}, {"short": -1}, {"long": 1, "short": -1}, {"long": 1, "short": -1}])
        bracket = len(signs) == 2 and pick([False, False, True])
        shared = {"session": kit.session(bars, *pick(SESSIONS))} if pick([False, False, True]) else {}
        shared |= _some(pick, 0.5 * bool(shared), max_entries=[1, 2])
        sides = {name: _Draw(pick, kit, bars, sign, amount, wait).side(bracket, shared) for name, sign in signs.items()}
        return kit.Rules(**sides, bracket=bracket)

    return define


@dataclass
class _Draw:
    """Draws the same side for either kit, and for any values of the parameters."""

    pick: object
    kit: object
    bars: object
    sign: int
    amount: float
    wait: int

    def side(self, bracket, shared):
        pick, kit, bars = self.pick, self.kit, self.bars
        stop = self.level(-1, "price", "distance", "distance", "fraction", wide=True) if pick([0, 1, 1]) else None
        beyond = ["price", "distance", "distance", "fraction", *(["risk"] if stop else [])]
        options = self.entering(bracket) | self.sizing(stop) | _some(pick, 0.2, cooldown=[1, self.wait])
        options |= _some(pick, 0.3, max_hold=[1, self.wait, 12], break_even=[self.level(1, *beyond)])
        options |= _some(pick, 0.4, trail=[self.trail(beyond)], add=[self.add()])
        options |= _some(pick, 0.6, exit=[self.exit()], target=[self.targets(beyond)])
        options |= shared or _some(pick, 0.1, session=[kit.session(bars, *pick(SESSIONS))])
        dice = bars["buy"] if self.sign > 0 or (bracket and pick([True, False])) else bars["sell"]
        return kit.Side(dice < pick([10, 30, 60]), stop=stop, **options)

    def level(self, direction, *kinds, wide=False):
        """`direction` is 1 for the side of the profit."""
        kind = self.pick(kinds)
        size = self.pick([self.amount, 0.5, 1.0, 1.3, 2.0, self.bars["room"]]) * (2 if wide else 1)
        values = {"price": self.bars.close + self.sign * direction * size, "fraction": size / 100, "risk": size / 2}
        return getattr(self.kit.Level, kind)(values.get(kind, size))

    def entering(self, bracket):
        how = self.pick(["limit", "trigger", "trigger"] if bracket else ["open", "open", "close", "limit", "trigger"])
        if how in ("open", "close"):
            return {"fill": how}
        level = self.level(-1 if how == "limit" else 1, "price", "distance", "fraction")
        return {how: level, "expires": self.pick([1, self.wait, 6])}

    def sizing(self, stop):
        pick, room = self.pick, self.bars["room"]
        if pick([True, False]):
            return {"quantity": pick([1, 3, 10, 40, 2.5, room * 4])}
        options = _some(pick, 0.7, size=[0.1, 0.3, 0.5, room / 3]) | _some(pick, leverage=[3, 3, 40])
        return options | _some(pick, 0.5 * bool(stop), risk=[0.002, 0.02])

    def exit(self):
        condition = self.bars["leave"] < self.pick([10, 40])
        options = _some(self.pick, min_profit=[0.0, 0.01, -0.01], min_hold=[1, 2, self.wait])
        return self.kit.Exit(condition, **options) if options else condition

    def targets(self, kinds):
        def target():
            options = _some(self.pick, 0.7, share=[0.5, 0.25, 1 / 3, 0.1]) | _some(self.pick, 0.3, after=[1, self.wait])
            level = self.level(1, *kinds, wide=self.pick([True, False]))
            if "after" in options and self.pick([True, False]):
                level = self.pick([self.level(-1, "price"), self.kit.Level.distance(self.bars["room"] - 2)])
            return self.kit.Target(level, **options) if options else level

        return self.pick([target(), [target() for _ in range(self.pick([1, 2, 3, 8]))]])

    def trail(self, kinds):
        level = self.level(-1, "price", "distance", "fraction", wide=True)
        return self.pick([level, self.kit.Trail(level, after=self.level(1, *kinds))])

    def add(self):
        options = _some(self.pick, times=[2, 3, 100], against=[True], scale=[0.5, 2.0])
        return self.kit.Add(self.level(1, "distance", "fraction"), **options)
