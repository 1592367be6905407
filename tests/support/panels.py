"""Baskets of markets as the features take them."""

from dataclasses import replace

import numpy as np
import pandas as pd

import features as f
from backtest.backtester import job_market
from backtest.market.data_source import DataSource
from backtest.market.market import Market
from backtest.market.markets import Markets
from backtest.market.references import reference_markets
from backtest.market.terms import Terms
from features.compiler.evaluator import Evaluator
from features.cpu.backend import CpuBackend
from features.panel import Panel
from features.series import bars_of
from tests.support.bars import random_bars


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


def markets_of(frames, *, references=None, calendars=None, start=None, end=None):
    given = [
        Market.of(name, DataSource(), bars, Terms(calendar=(calendars or {}).get(name)), start=None, end=None)
        for name, bars in frames.items()
    ]
    return Markets.basket(given, start, end).with_references(reference_markets(references))


def panel_of(frames, **options):
    markets = markets_of(frames, **options)
    traded = [
        replace(job_market(each), places=markets.places(each), is_delisted=markets.is_delisted(each))
        for each in markets
    ]
    return Panel(traded, markets.reference_bars)


def on_cpu(frames, define, **options):
    """A table of the series for each market."""
    panel = panel_of(frames, **options)
    series = define(bars_of(panel))
    tables = Evaluator(CpuBackend(panel)).compute_each(list(series.values()))
    return {
        market.name: pd.DataFrame(table, frames[market.name].index[: market.bars], list(series))
        for market, table in zip(panel.markets, tables, strict=True)
    }
