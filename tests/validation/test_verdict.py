from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import features as f
from backtest import Backtest, Costs, Engine, Level, Rules, Side, Strategy, optimize
from backtest.backtester import backtester_of
from backtest.market.market import Span
from backtest.validation.checks import Timing
from backtest.validation.null_model import shuffled
from backtest.validation.outcome import at_doubled_costs, judge_out_of_sample
from backtest.validation.timing import compare_with_random_timing
from backtest.validation.verdict import judge
from benchmarks import markets
from tests.support.bars import PRICES, candles, random_bars
from tests.support.internals import job_of

FREE = Costs(fee_bps=0, slippage_bps=0)


def judged(rules, bars, seed=0):
    test = Backtest(type("Fixed", (Strategy,), {"rules": lambda _, b: rules(b)}), bars, costs=FREE)
    result = test.run()
    verdict, evidence = judge_out_of_sample(backtester_of(test), result, [(Span(0, len(bars) - 1), {})], seed)
    return verdict, evidence["timing"], result


@pytest.mark.parametrize(
    ("trades", "profit", "timing", "label", "words"),
    [
        (0, 0.0, None, "inconclusive", "no trade"),
        (5, 9.0, Timing(0.0005, 0.1), "inconclusive", "about 2,000 unseen bars"),
        (1, -1.0, Timing(0.9, -1), "no_edge", "lost all of its equity"),
        (10, 0.1, Timing(0.025, 0.01), "edge", "unlikely"),
        (20, 0.1, Timing(0.026, 0.01), "inconclusive", "promising"),
        (20, 0.9, Timing(0.3, 0.01), "no_edge", "market's own direction"),
        (20, -0.1, Timing(0.001, 0.01), "no_edge", "still lost money"),
        (20, 0.1, Timing(0.001, 0.0019), "inconclusive", "a trade costs 0.200%"),
        (20, 0.1, Timing(0.001, 0.0029, 0.001), "inconclusive", "a trade costs 0.300% with funding and interest"),
        (20, 0.1, Timing(0.001, 0.0019, -0.001), "inconclusive", "a trade costs 0.200%, so"),
    ],
)
def test_the_rule(trades, profit, timing, label, words):
    result = SimpleNamespace(
        metrics={"trades": trades, "total_return": profit, "final_equity": 1 + profit, "buy_and_hold_return": 0},
        equity=[1] * 1000,
        dropped_signals={"levels": 0},
        notes={},
    )
    verdict = judge(result, timing, Costs())
    assert verdict.label == label
    assert words in " ".join(verdict.reasons)


def test_being_long_throughout_a_rising_market_is_no_edge():
    verdict, timing, result = judged(
        lambda b: Rules(long=Side(True, max_hold=50)), markets.without_edge("rising", 20_000, 1)
    )
    assert result.metrics["sharpe"] > 2
    assert (verdict.label, timing.p_value) == ("no_edge", 0.5)


@pytest.mark.parametrize("side", ["long", "short"])
def test_knowing_the_next_bar_gets_a_tiny_p_value_and_its_true_gain(side):
    bars = markets.without_edge("flat", 2000, 1)
    moves = (bars.close / bars.open - 1) * (1 if side == "long" else -1)
    bars["volume"] = 1.0 + (moves.shift(-1) > 0.005)
    verdict, timing, _ = judged(lambda b: Rules(**{side: Side(b.volume > 1, max_hold=1)}), bars)
    assert verdict.label == "edge"
    assert timing.p_value < 1e-9
    assert timing.gain_per_trade == pytest.approx(moves[1:][moves[1:] > 0.005].mean() - moves[1:].mean())


@pytest.mark.parametrize("order", ["limit", "trigger"])
def test_the_move_that_fills_an_order_is_no_part_of_its_lead(order, monkeypatch):
    monkeypatch.setattr("backtest.validation.timing.SHUFFLES", 0)
    bars = markets.without_edge("flat", 3000, 1)
    _, timing, result = judged(lambda b: Rules(long=Side(True, max_hold=2, **{order: Level.fraction(0.004)})), bars)
    moves = (bars.close / bars.open - 1).shift(-1)
    assert timing.gain_per_trade == pytest.approx(moves[result.trades.entry_time].mean() - moves.mean(), abs=2e-5)
    assert 0.01 < timing.p_value < 0.99


def test_an_own_indicator_is_checked_on_the_real_bars_and_not_on_each_shuffle(monkeypatch):
    calls, bars = [], markets.without_edge("flat", 600, 1)
    same = f.indicator(lambda values: calls.append(1) or values)

    def count(shuffles):
        monkeypatch.setattr("backtest.validation.timing.SHUFFLES", shuffles)
        calls.clear()
        judged(lambda b: Rules(long=Side(same(b.close) > b.open, max_hold=2)), bars)
        return len(calls)

    assert count(7) - 7 == count(0) > 20


def held_for_a_day(side, rate):
    """Twice, at a price that never moves, with interest of 0.1% a day."""
    bars = candles([100.0] * 12, volume=[1, 0, 0, 0, 0, 0] * 2, freq="8h")
    strategy = type("Fixed", (Strategy,), {"rules": lambda _, b: Rules(**{side: Side(b.volume > 0, max_hold=3)})})
    return Backtest(strategy, bars, costs=Costs(fee_bps=10, slippage_bps=0, funding=rate, borrow_rate=0.36525))


@pytest.mark.parametrize(
    ("side", "rate", "holding", "doubled"),
    [
        ("long", 0.002, 0.006, 0.012),
        ("long", -0.002, -0.006, -0.006),
        ("short", 0.002, -0.006 + 0.001, -0.006 + 0.002),
        ("short", -0.002, 0.006 + 0.001, 0.012 + 0.002),
    ],
)
def test_holding_costs_are_measured_and_only_those_paid_are_doubled(side, rate, holding, doubled, monkeypatch):
    monkeypatch.setattr("backtest.validation.timing.SHUFFLES", 0)
    test = held_for_a_day(side, rate)
    timing = compare_with_random_timing(backtester_of(test), [(Span(0, 11), {})], np.random.default_rng(0))
    assert timing.holding_cost == pytest.approx(holding)
    assert at_doubled_costs(backtester_of(test)).run({}).trades["return"].tolist() == pytest.approx(
        [-0.004 - doubled] * 2
    )


def only_in_wild_hours(b):
    return Rules(long=Side(f.atr(b, 10) / b.close > 0.012, max_hold=3))


def small_wins_and_rare_losses(b):
    return Rules(long=Side(b.close < f.sma(b.close, 20), target=Level.fraction(0.002), stop=Level.fraction(0.04)))


def against_a_long_trend(b):
    average = f.sma(b.close, 200)
    return Rules(long=Side(b.close < average, max_hold=1), short=Side(b.close > average, max_hold=1))


@pytest.mark.parametrize(
    ("rules", "kind", "count", "shuffles"),
    [
        (only_in_wild_hours, "wild", 500, 0),  # shuffles only ever raise a p-value, so these two pass without them
        (small_wins_and_rare_losses, "rising", 500, 0),
        (against_a_long_trend, "flat", 150, 30),
    ],
)
def test_p_values_are_fair_for_strategies_that_fool_simpler_tests(rules, kind, count, shuffles, monkeypatch):
    monkeypatch.setattr("backtest.validation.timing.SHUFFLES", shuffles)
    timings = [judged(rules, markets.without_edge(kind, 500, seed), seed)[1] for seed in range(count)]
    p_values = np.array([timing.p_value for timing in timings if timing])
    assert len(p_values) > 0.8 * count
    assert np.mean(p_values <= 0.025) <= 0.05
    assert 0.4 < p_values.mean() < 0.65


@pytest.mark.parametrize("price", [1000, -1000])
def test_shuffling_keeps_the_earlier_bars_the_shapes_of_the_later_ones_and_the_last_close(price):
    job = job_of(Backtest("ema_cross", random_bars(1, 300, price=price), start="2024-01-05"))
    other = shuffled(job, np.random.default_rng(0).permutation(job.bars - job.first - 1))
    old, new = (pd.DataFrame(each.columns) for each in (job, other))
    assert new[:97].equals(old[:97])
    assert new.close.iloc[-1] == pytest.approx(old.close.iloc[-1])
    assert (new.close != old.close).sum() > 190

    def shapes(bars):
        relative = (bars[PRICES].div if price > 0 else bars[PRICES].sub)(bars.close.shift(), axis=0)
        return relative.assign(volume=bars.volume)[97:].sort_values("close").to_numpy()

    assert shapes(new) == pytest.approx(shapes(old))


def search(test, seed):
    return optimize(test, population=20, generations=6, seed=seed, engine=Engine(workers=1, device="cpu")).verdict


def test_optimize_rarely_finds_an_edge_where_there_is_none():
    verdicts = []
    for seed in range(100):
        bars = markets.without_edge(markets.KINDS[seed % 3], 8000, seed)
        verdicts.append(search(Backtest(markets.AfterSpike, bars, costs=FREE if seed % 2 else Costs()), seed))
    assert verdicts.count("edge") <= 0.05 * len(verdicts)
    assert verdicts.count("no_edge") >= 32


@pytest.mark.parametrize("edge", list(markets.EDGES))
def test_optimize_finds_a_planted_edge(edge):
    strategy, market = markets.EDGES[edge]
    bars = 5 * markets.BARS_A_YEAR
    verdicts = [search(Backtest(strategy, market(4, bars, seed)), seed) for seed in range(10)]
    assert verdicts.count("edge") >= 8
