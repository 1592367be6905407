"""Baskets of markets as the features take them."""

import numpy as np
import pandas as pd

import features as f
from backtest import Choice, Int, Level, Portfolio, Rules, Side, Strategy
from features.compiler.evaluator import Evaluator
from features.cpu.backend import CpuBackend
from features.series import bars_of
from tests.support.bars import random_bars
from tests.support.internals import job_of


def ragged_basket(seed, count, days=200):
    """Daily bars in whole numbers. Markets list late, end early and miss bars, and every third trades at weekends."""
    random, frames = np.random.RandomState(seed), {}
    for at in range(count):
        bars = random_bars(100 * seed + at, days * 7 // 5, price=500, tick=1.0, freq="1D")
        bars = bars[((bars.index.day_of_week < 5) | (at % 3 == 2)) & (random.random_sample(len(bars)) > 0.05)]
        frames[f"M{at:02}"] = bars[random.choice([0, 0, 30, 90]) : random.choice([None, None, -20, -60])]
    return frames


def across_markets(bars, n=3):
    change, theirs = bars.close - bars.close.shift(n), bars.market("M01").close
    return {
        "rank": f.rank(change),
        "mean": f.market_mean(change),
        "sum": f.market_sum(change),
        "rank of ranks": f.rank(f.sma(f.rank(change), 4)),
        "their average": f.sma(theirs, 5),
        "spread": f.sma(bars.close - theirs, 3),
        "is it": bars.is_market("M01"),
        "month": f.month(bars),
        "their weeks": f.ema(bars.market("M00").resample("1w").high, 2) - bars.resample("1w").low,
    }


def panel_of(frames, **options):
    return job_of(Portfolio(Ranked, frames, **options)).panel


def on_cpu(frames, define, **options):
    """A table of the series for each market."""
    panel = panel_of(frames, **options)
    series = define(bars_of(panel))
    tables = Evaluator(CpuBackend(panel)).compute_each(list(series.values()))
    return {
        market.name: pd.DataFrame(table, frames[market.name].index[: market.bars], list(series))
        for market, table in zip(panel.markets, tables, strict=True)
    }


class Ranked(Strategy):
    """`dense` makes no difference, but for hiding the ranks from the short cut that skips bars between rebalances."""

    n = Int(2, 20, default=3)
    weighs = Choice([False, True], default=False)
    dense = Choice([False, True], default=False)

    def rules(self, bars):
        change, index = f.roc(bars.close, self.n), bars.market("X").close
        place, share = f.rank(change - f.market_mean(change)), bars.volume / f.market_sum(bars.volume)
        if self.dense:
            place, share = place.shift(0), share.shift(0)
        if self.weighs:
            return Rules(weights=f.where(place <= 3, share, 0), rebalance=bars.is_market("M02") & (bars.volume < 30))
        entry = (place <= 2) & (index > f.sma(index, self.n)) & ~bars.is_market("M00")
        return Rules(long=Side(entry, stop=Level.distance(3 * share), max_hold=4, rank=share))


RANKED = [{"n": n, "weighs": weighs} for n in range(2, 9) for weighs in (False, True)]


def ranked_portfolio(seed=1):
    return Portfolio(Ranked, ragged_basket(seed, 6), references={"X": random_bars(0, 24 * 300)}, start="2024-01-20")
