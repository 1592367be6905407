"""Markets that move together must not count as independent evidence."""

import numpy as np
import pytest

import features as f
from backtest import Backtest, Costs, Portfolio, Rules, Side, Strategy
from benchmarks.markets import AfterSpike, with_spikes, without_edge
from tests.support.bars import PRICES, candles
from tests.validation.common import FREE, fixed, timing_of, verdict_of


class Dips(Strategy):
    def rules(self, bars):
        return Rules(long=Side(bars.close < f.sma(bars.close, 10), max_hold=3))


def on(strategy, frames):
    tests = [Backtest(strategy, bars, costs=FREE) for bars in frames]
    return {str(at): test for at, test in enumerate(tests)} if len(tests) > 1 else tests[0]


def judged(strategy, *frames):
    return verdict_of(on(strategy, frames))[:2]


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
        passes += timing_of(on(Dips, make(seed)), seed).p_value <= 0.025
    assert passes <= 6


def test_an_edge_on_many_markets_with_gaps_is_kept(shuffles):
    """Hardly two times have the same markets open, and `volume` tells a little of the next bar."""
    shuffles(10)
    frames = []
    for seed in range(20):
        rng, bars = np.random.default_rng(seed), without_edge("flat", 500, seed)
        bars = bars[(rng.random(500) > 0.15) | bars.index.isin(bars.index[[0, -1]])]
        ahead = (bars.close / bars.open - 1).shift(-1, fill_value=0)
        frames.append(bars.assign(volume=1.0 * (0.15 * ahead / ahead.std() + rng.standard_normal(len(bars)) > 1.3)))
    verdict, timing = judged(fixed(lambda bars: Rules(long=Side(bars.volume > 0, max_hold=1))), *frames)
    assert (verdict.label, timing.p_value < 1e-4) == ("edge", True)


def test_each_market_pays_its_own_costs_towards_the_hurdle(shuffles):
    shuffles(0)
    bars = with_spikes(8, 2000, 0)
    idle = Backtest(AfterSpike, bars.assign(volume=1.0), costs=Costs(fee_bps=500))
    verdict, timing, _ = verdict_of({"cheap": Backtest(AfterSpike, bars), "idle": idle})
    assert (verdict.label, timing.cost_per_trade) == ("edge", pytest.approx(0.002, rel=0.01))


def holding(*names, share=1.0):
    def rules(bars):
        weights = sum(f.where(bars.is_market(name), share / len(names), 0) for name in names)
        return Rules(weights=weights, rebalance=f.weekday(bars) == 0)

    return fixed(rules)


def rising(seed, alpha=0.0):
    """Three markets with betas of 0.5, 1 and 2 on an index with a Sharpe ratio of 6. `alpha` is the first one's."""
    rng, frames = np.random.default_rng(seed), {}
    index = 0.01 * (rng.standard_normal(750) + 6 / 252**0.5)
    for name, beta, own in (("low", 0.5, alpha), ("middle", 1, 0), ("high", 2, 0)):
        closes = 100 * np.cumprod(1 + beta * index + own + 0.005 * rng.standard_normal(750))
        ends = np.array([np.r_[100, closes[:-1]], closes])
        frames[name] = candles(np.array([ends[0], ends.max(0), ends.min(0), closes]).T, freq="D")
    return frames


@pytest.mark.parametrize("names", [["high"], ["low", "middle", "high"]])
def test_a_portfolio_gets_no_credit_for_the_rise_of_its_basket(shuffles, names):
    shuffles(0)
    found = [verdict_of(Portfolio(holding(*names), rising(seed), costs=FREE)) for seed in range(12)]
    assert min(result.metrics["sharpe"] for _, _, result in found) > 3
    assert 0.3 < np.mean([timing.p_value for _, timing, _ in found]) < 0.7
    assert "edge" not in [verdict.label for verdict, _, _ in found]


def test_a_portfolio_gets_credit_for_choosing_a_market_and_its_rebalances_count_as_trades(shuffles):
    shuffles(20)
    verdict, timing, result = verdict_of(Portfolio(holding("low", share=0.5), rising(0, alpha=0.0015)))
    assert (result.metrics["trades"], verdict.label, timing.p_value < 1e-4) == (1, "edge", True)


def test_positions_that_begin_together_count_as_one_and_those_that_only_overlap_do_not(shuffles):
    shuffles(0)
    together = Portfolio(fixed(lambda bars: Rules(long=Side(True, max_hold=150))), rising(0))
    assert "the markets' 15 count as 5." in verdict_of(together)[0].reasons[0]
    staggered = {name: bars[7 * at :] for at, (name, bars) in enumerate(rising(0).items())}
    reasons = verdict_of(Portfolio(fixed(lambda bars: Rules(long=Side(True, max_hold=150))), staggered))[0].reasons
    assert reasons[0].startswith("Out-of-sample, 15 trades")
