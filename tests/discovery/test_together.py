"""Candidates of many shapes are traded in one call, and each gives the bits that it gives alone."""

import numpy as np
import pytest

import features as f
from backtest import Backtest, Int, Level, Portfolio, Rules, Side, Strategy
from backtest.backtester import backtester_of
from backtest.search.evolution import first_draw
from backtest.search.rule_space import space_of
from backtest.simulation.simulator import Simulator
from tests.support.bars import random_bars
from tests.support.internals import job_of
from tests.support.panels import ragged_basket


def assert_as_alone(job, candidates):
    together = Simulator(job).tally(candidates)
    alone = Simulator(job)
    assert together.tobytes() == b"".join(alone.tally([each]).tobytes() for each in candidates)
    assert len(np.unique(together, axis=0)) > len(candidates) // 2


@pytest.mark.parametrize("is_portfolio", [False, True])
def test_discovered_rules(is_portfolio):
    references = {"index": random_bars(9, 300, price=500, freq="1D")}
    if is_portfolio:
        test = Portfolio("discover", ragged_basket(1, 4), max_positions=2, references=references)
    else:
        bars = random_bars(1, 1_500, price=500, missing_volume=0.02)
        test = Backtest("discover", bars, start=bars.index[100], references=references)
    space = space_of(backtester_of(test))
    assert_as_alone(job_of(test), [space.params(space.key(genes)) for genes in first_draw(space, 80, seed=1)])


class SidesOrWeights(Strategy):
    variant = Int(0, 29, default=0)

    def rules(self, bars):
        signal = bars.close > bars.open
        for _ in range(self.variant // 3):
            signal = signal.shift(1)
        if self.variant % 3 == 0:
            return Rules(weights=f.where(signal, 0.5, 0.0))
        trail = Level.price(f.lowest(bars.low, 5)) if self.variant % 3 == 1 else None
        return Rules(long=Side(signal, trail=trail, max_hold=3))


def test_weights_and_sides_are_traded_apart():
    job, candidates = job_of(Backtest(SidesOrWeights, random_bars(1, 300))), [{"variant": n} for n in range(30)]
    assert_as_alone(job, candidates)
    calls = [{member % 3 for member in members} for members, _ in Simulator(job)._tallies(candidates)]
    assert sorted(map(list, calls)) == [[0], [1], [2]]
