"""Seeded random baskets, with late listings, endings, missing bars, and markets of other weeks and time zones."""

import random
from dataclasses import dataclass

import numpy as np
import pandas as pd

from backtest import Costs, Level, Portfolio, Rules, Side
from tests.support.bars import random_bars
from tests.support.random_trading import drawn_bars, random_setting
from tests.support.reference_portfolio import WithSides, WithWeights
from tests.support.strategies import strategy_of

DAYS = 90
CASH = 10_000.0


def random_market(seed, *, shorts=True):
    """Daily bars at midnight in UTC, with signals as columns."""
    pick, draw = random.Random(f"market {seed}").choice, np.random.RandomState(seed)
    bars = random_bars(seed, DAYS, price=200.0, step=3.0, freq="1D")
    for name, chance in {"buy": 0.3, "sell": 0.15 * shorts, "leave": 0.2, "turn": 0.08}.items():
        bars[name] = (draw.random_sample(DAYS) < chance).astype(float)
    bars["score"] = draw.choice([np.nan, -1, 0, 1, 2.5], DAYS)
    bars["weight"] = draw.choice([np.nan, 0, 0.1, 0.3, 0.7, -0.25 * shorts], DAYS)
    is_open = (bars.index.day_of_week < pick([5, 7])) & (draw.random_sample(DAYS) >= pick([0, 0.1]))
    return bars[is_open].iloc[pick([0, 0, 9, 30]) : pick([None, None, -1, -18])]


@dataclass
class Basket:
    frames: dict
    costs: dict
    options: dict
    """As the reference takes them."""
    hours: dict
    """From midnight in UTC to each market's stamps."""
    first: int = 0
    last: int = DAYS - 1

    def portfolio(self):
        bars = {name: frame.shift(self.hours[name], freq="h") for name, frame in self.frames.items()}
        costs = {name: Costs(fee_bps=fee, slippage_bps=slippage) for name, (fee, slippage) in self.costs.items()}
        span = {"start": self.clock[0].date(), "end": self.clock[-1].date()}
        places = self.options.get("places")
        return Portfolio(strategy_of(self.rules), bars, max_positions=places, costs=costs, cash=CASH, **span)

    def reference(self):
        costs = {name: (fee / 10_000, slippage / 10_000) for name, (fee, slippage) in self.costs.items()}
        kind = WithSides if "places" in self.options else WithWeights
        return kind(self.frames, costs, CASH, self.clock, **self.options).run()

    @property
    def clock(self):
        days = pd.date_range("2024-01-01", periods=DAYS, tz="UTC")[self.first : self.last + 1]
        return sorted(set(days) & {time for frame in self.frames.values() for time in frame.index})

    def rules(self, kit, bars):
        options = dict(self.options)
        if not options.pop("places", None):
            return Rules(weights=bars["weight"], rebalance=bars["turn"] > 0, **options)
        options |= {name: Level.fraction(options[name]) for name in ("stop", "limit") if name in options}
        long, short = (
            Side(bars[name] > 0, exit=bars["leave"] > 0, rank=bars["score"], **options) for name in ("buy", "sell")
        )
        return Rules(long=long, short=short)


def random_basket(seed, *, shorts=True):
    """Every third trades to weights."""
    pick = random.Random(f"basket {seed}").choice
    names = random.Random(seed).sample("ABCDEFGHIJKLMNOP", pick([2, 3, 5, 9]))
    frames = {name: random_market(20 * seed + at, shorts=shorts) for at, name in enumerate(names)}
    options = {"leverage": pick([1.0, 1.0, 1.5]) if shorts else 1.0}
    if seed % 3:
        options = {"places": pick([1, 2, 3, len(names)]), "size": pick([1.0, 1.0, 0.6])}
        options |= pick([{}, {"stop": 0.03}, {"stop": 0.04, "risk": 0.01}]) | pick([{}, {"max_hold": pick([1, 4])}])
        options |= pick([{}, {}, {"fill": "close"}, {"limit": 0.01, "expires": pick([1, 3])}])
    costs = {name: pick([(0, 0), (5, 5), (30, 10)]) for name in names}
    hours = {name: pick([0, 0, 0, 5]) for name in names}
    return Basket(frames, costs, options, hours, pick([0, 0, 12]), pick([DAYS - 1, DAYS - 1, 54]))


def with_every_option(seed, count=130):
    """The strategy of a `random_setting`, four markets for it, and a Portfolio's options."""
    setting = random_setting(seed, count)
    bars = {name: drawn_bars(4 * seed + at, count) for at, name in enumerate("ABCD")}
    bars["B"], bars["C"] = bars["B"][count // 4 :], bars["C"][: -count // 4]
    for frame in bars.values():
        frame[["width", "rate"]] = frame[["width", "rate"]].fillna(0.0)
    return setting.strategy(), bars, setting.terms() | {"max_positions": 1 + seed % 4}
