"""Markets that move together must not count as independent evidence."""

import numpy as np
import pytest

import features as f
from backtest import Backtest, Costs, Rules, Side, Strategy
from backtest.backtester import backtester_of
from backtest.validation.null_model import Shuffler
from backtest.validation.outcome import judge_out_of_sample
from backtest.validation.timing import compare_with_random_timing
from benchmarks.markets import AfterSpike, with_spikes, without_edge
from tests.support.bars import PRICES, random_bars


class Dips(Strategy):
    def rules(self, bars):
        return Rules(long=Side(bars.close < f.sma(bars.close, 10), max_hold=3))


def on(strategy, frames):
    tests = [Backtest(strategy, bars, costs=Costs(fee_bps=0, slippage_bps=0)) for bars in frames]
    return backtester_of({str(at): test for at, test in enumerate(tests)} if len(tests) > 1 else tests[0])


def judged(strategy, *frames):
    tester = on(strategy, frames)
    result = tester.run({})
    verdict, evidence = judge_out_of_sample(tester, result, [(tester.markets.span, result.params)], 0)
    return verdict, evidence["timing"]


@pytest.fixture
def shuffles(monkeypatch):
    return lambda count: monkeypatch.setattr("backtest.validation.timing.SHUFFLES", count)


@pytest.mark.parametrize("seed", range(4))
def test_copies_of_a_market_are_no_more_significant_than_one(shuffles, seed):
    shuffles(10)
    bars = with_spikes(4, 2000, seed)
    once, thrice = judged(AfterSpike, bars)[1], judged(AfterSpike, bars, bars, bars)[1]
    assert once.p_value * (1 - 1e-9) <= thrice.p_value < 2.5 * once.p_value
    assert thrice.gain_per_trade == pytest.approx(once.gain_per_trade)


def test_copies_do_not_make_up_for_too_few_trades(shuffles):
    shuffles(0)
    bars = with_spikes(30, 700, 1)
    trades = len(Backtest(AfterSpike, bars).run().trades)
    verdict, timing = judged(AfterSpike, bars, bars, bars)
    assert (4 <= trades < 10, timing.p_value < 0.025, verdict.label) == (True, True, "inconclusive")
    assert f"the markets' {3 * trades} count as {trades}." in verdict.reasons[0]


def test_an_edge_on_independent_markets_adds_up(shuffles):
    shuffles(10)
    frames = [with_spikes(3, 2000, seed) for seed in range(6)]
    verdict, timing = judged(AfterSpike, *frames)
    assert verdict.label == "edge"
    assert timing.p_value < min(judged(AfterSpike, bars)[1].p_value for bars in frames)


def correlated(seed):
    """Three markets without an edge that share 90% of their variance. One is closed at weekends."""
    common, frames = without_edge("wild", 400, 4 * seed), []
    for number in (1, 2, 3):
        own = without_edge("wild", 400, 4 * seed + number)
        frames.append(common.assign(**common[PRICES] * own[PRICES] ** (1 / 3)))
    return *frames[:2], frames[2][frames[2].index.day_of_week < 5]


def with_wrong_clocks(seed):
    bars = without_edge("flat", 1000, seed)
    return bars, bars.shift(freq="1h"), bars.shift(freq="2h")


@pytest.mark.filterwarnings("ignore:Only the span")
@pytest.mark.parametrize("make", [correlated, with_wrong_clocks])
def test_markets_without_an_edge_seldom_pass(shuffles, make):
    """Taken as independent, they would pass about 10% of the time. Shuffles only ever raise a p-value."""
    shuffles(0)
    passes = 0
    for seed in range(120):
        tester = on(Dips, make(seed))
        legs = [(tester.markets.span, {})]
        passes += compare_with_random_timing(tester, legs, np.random.default_rng(seed)).p_value <= 0.025
    assert passes <= 6


def test_bars_that_share_a_time_stay_together_in_a_shuffle():
    bars = random_bars(0, 400)
    frames = {"all": bars, "days": bars[bars.index.hour < 16], "weekdays": bars[bars.index.day_of_week < 5]}
    markets = backtester_of({name: Backtest(Dips, each) for name, each in frames.items()}).markets
    orders, came_from = Shuffler(markets).orders(np.random.default_rng(0)), {}
    for market, order in zip(markets, orders, strict=True):
        times = market.times[1:]
        assert sorted(order) == list(range(len(times)))
        assert np.mean(order == np.arange(len(times))) < 0.1
        assert all(came_from.setdefault(new, old) == old for new, old in zip(times, times[order], strict=True))
