"""Signals and levels on series long enough to cross words, tiles and segments, whether they are rare or common."""

import numpy as np
import pandas as pd
import pytest

from backtest import Backtest
from tests.support.bars import random_bars
from tests.support.compare import assert_same_outcome, reference_outcome
from tests.support.strategies import compute, strategy_of

EDGES = [0, 63, 64, 511, 512, 4_095, 4_096, 8_191, 8_192]


def check(define, bars, first=0):
    result = Backtest(strategy_of(define), bars, start=bars.index[first]).run()
    assert_same_outcome(result, reference_outcome(define, bars, first=first))
    return result


@pytest.mark.parametrize(
    ("count", "first"),
    [(64, 0), (65, 63), (66, 64), (513, 1), (4_096, 511), (4_097, 4_095), (8_194, 65), (8_194, 4_096)],
)
def test_lone_signals_at_the_edges(count, first):
    bars = random_bars(1, count, price=1_000)
    signals = [bar for bar in EDGES if bar < count]
    bars["volume"] = np.isin(np.arange(count), signals).astype(float)

    def define(kit, b):
        return kit.Rules(long=kit.Side((b.close > 0) & (b.volume == 1), stop=kit.Level.price(b.low - 20), max_hold=1))

    entries = check(define, bars, first).trades.entry_time
    assert entries.tolist() == [bars.index[bar + 1] for bar in signals if first <= bar < count - 1]


@pytest.mark.parametrize("name", ["sma", "std", "zscore", "highest", "lowest", "ema", "shift"])
def test_a_term_is_the_same_whether_few_bars_or_many_survive_the_others(name):
    bars = random_bars(2, 8_300, price=1_000, tick=0.5, missing_volume=0.001)
    # A segment in which the gate is rarely open, one in which it mostly is, and a short one in which it is shut.
    gate = np.random.RandomState(3).random_sample(8_300) < np.repeat([0.05, 0.6, 0], 4_096)[:8_300]
    bars["open"] = np.where(gate, bars.high, bars.low)
    for window in (2, 7, 32, 33, 600):

        def condition(f, b, window=window):
            return (b.open > b.low) & (getattr(f, name)(b.volume, window) >= getattr(f, name)(b.volume, window + 1))

        strategy = strategy_of(lambda kit, b, on=condition: kit.Rules(long=kit.Side(on(kit, b), max_hold=1, size=0.1)))
        expected = bars.index[1:][compute(bars, condition)[:-1] == 1]
        assert len(expected) > 100
        assert expected.equals(pd.DatetimeIndex(Backtest(strategy, bars).run().trades.entry_time))


@pytest.mark.parametrize("percent", [1, 12, 50, 100])
def test_each_trade_gets_the_levels_of_its_own_signal(percent):
    def define(kit, b):
        level = kit.Level
        long = kit.Side(
            (b.volume < percent) & (b.close > kit.sma(b.close, 5)),
            stop=level.price(kit.lowest(b.low, 9)),
            target=level.risk(kit.abs(kit.zscore(b.close, 17))),
            trail=level.distance(4 * kit.std(b.close, 33)),
        )
        short = kit.Side(
            (b.volume >= 100 - percent) & (b.close < kit.sma(b.close, 5)),
            target=level.price(kit.shift(b.low, 3) - 4),
            max_hold=150,
        )
        return kit.Rules(long=long, short=short)

    trades = check(define, random_bars(4, 4_700, price=1_000, tick=0.5), first=70).trades
    assert set(trades.side) == {"long", "short"}


def test_an_entry_of_many_repeated_terms():
    def define(kit, b):
        entry = b.volume < 50
        for lag in range(1, 40):
            entry = entry & entry & (b.close > kit.shift(b.close, lag) - 8)
        return kit.Rules(long=kit.Side(entry, exit=~entry), short=kit.Side(~entry, exit=entry))

    assert len(check(define, random_bars(5, 600, price=1_000)).trades) > 50
