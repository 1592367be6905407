from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import features as f
from backtest import Backtest, Costs, Engine, Instrument, Level, Rules, Side, Strategy, optimize
from backtest.backtester import backtester_of
from backtest.market.market import Span
from backtest.validation.checks import Permutations, Timing
from backtest.validation.timing import compare_with_random_timing
from backtest.validation.verdict import judge
from backtest.validation.workers import Workers
from benchmarks import markets
from features.indicators.custom import already_checked
from tests.support.bars import candles
from tests.validation.common import FREE, fixed, in_process, timing_of, verdict_of


def judged(rules, bars, seed=0):
    return verdict_of(Backtest(fixed(rules), bars, costs=FREE), seed)


def result_with(trades, profit):
    return SimpleNamespace(
        metrics={"trades": trades, "total_return": profit, "final_equity": 1 + profit, "buy_and_hold_return": 0},
        equity=[1] * 1000,
        fills=pd.DataFrame({"reason": []}),
        dropped_signals={"levels": 0},
        notes={},
    )


@pytest.mark.parametrize(
    ("trades", "profit", "timing", "label", "words"),
    [
        (0, 0.0, None, "inconclusive", "no trade"),
        (5, 9.0, Timing(0.0005, 0.1), "inconclusive", "about 2,000 out-of-sample bars"),
        (1, -1.0, Timing(0.9, -1), "no_edge", "lost all of its equity"),
        (10, 0.1, Timing(0.025, 0.01), "edge", "unlikely"),
        (20, 0.1, Timing(0.026, 0.01), "inconclusive", "promising"),
        (20, 0.9, Timing(0.3, 0.01), "no_edge", "market's own direction"),
        (20, -0.1, Timing(0.001, 0.01), "no_edge", "still lost money"),
        (20, 0.1, Timing(0.001, 0.0019, 0.002), "inconclusive", "a trade costs 0.200%"),
        (
            20,
            0.1,
            Timing(0.001, 0.0029, 0.002, 0.001),
            "inconclusive",
            "a trade costs 0.300% with funding and interest",
        ),
        (20, 0.1, Timing(0.001, 0.0019, 0.002, -0.001), "inconclusive", "a trade costs 0.200%, so"),
    ],
)
def test_the_rule(trades, profit, timing, label, words):
    verdict = judge(result_with(trades, profit), timing)
    assert verdict.label == label
    assert words in " ".join(verdict.reasons)


@pytest.mark.parametrize(
    ("profit", "timing", "combined", "net_in_training", "label", "suggested"),
    [
        (0.1, Timing(0.3, 0.01), 0.01, 0, "edge", 0),
        (0.1, Timing(0.02, 0.01), 0.011, 0, "inconclusive", 250),
        (0.1, Timing(0.3, 0.01), 0.011, 0, "no_edge", 0),
        (0.1, Timing(0.5, 0.0), 0.001, 1, "no_edge", 0),
        (-0.1, Timing(0.001, 0.01), 0.001, 1, "no_edge", 0),
        (0.1, Timing(0.1, 0.001, 0.002), 0.001, 0.0003, "edge", 0),
        (0.1, Timing(0.1, 0.001, 0.002), 0.001, 0.0002, "inconclusive", 0),
    ],
)
def test_the_rule_with_permutations(profit, timing, combined, net_in_training, label, suggested):
    verdict = judge(result_with(20, profit), timing, Permutations(9, 0.1, combined, 1.0, [0.0] * 9, net_in_training))
    assert (verdict.label, verdict.suggested_permutations) == (label, suggested)
    assert ("by hand" in verdict.reasons[-1]) == (label == "edge")


def test_being_long_throughout_a_rising_market_is_no_edge():
    verdict, timing, result = judged(
        lambda b: Rules(long=Side(True, max_hold=50)), markets.without_edge("rising", 20_000, 1)
    )
    assert result.metrics["sharpe"] > 2
    assert (verdict.label, timing.p_value) == ("no_edge", pytest.approx(0.5))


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
    bars["volume"] = 1.0 * (bars.close > bars.open).shift(-1, fill_value=False)
    same = f.indicator(lambda values: calls.append(1) or values)

    def count(shuffles):
        monkeypatch.setattr("backtest.validation.timing.SHUFFLES", shuffles)
        calls.clear()
        judged(lambda b: Rules(long=Side(same(b.volume) > 0, max_hold=2)), bars)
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
    timing = timing_of(test)
    assert timing.holding_cost == pytest.approx(holding)
    assert backtester_of(test).at_doubled_costs().run({}).trades["return"].tolist() == pytest.approx(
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


def test_sizing_counts_though_the_entries_know_nothing():
    bars = markets.without_edge("flat", 1500, 1)
    bars["volume"] = np.where((bars.close > bars.open).shift(-1, fill_value=False), 0.9, 0.3)
    verdict, timing, _ = judged(lambda b: Rules(long=Side(True, max_hold=1, size=b.volume)), bars)
    held, moves = bars.volume.to_numpy()[:-1], (bars.close / bars.open - 1).to_numpy()[1:]
    assert verdict.label == "edge"
    assert timing.gain_per_trade == pytest.approx(((held - held.mean()) * moves).sum() / held.sum())


@pytest.mark.parametrize(
    ("costs", "points"),
    [
        (Costs(fee_bps=10, slippage_bps=5), 0.3),
        (Costs(fee_per_unit=0.5, slippage_ticks=1), 0.2 + 0.1),
        (Costs(fee_per_unit=0.5, minimum_fee=3, spread=0.2), 0.6 + 0.2),
        (Costs(fee_bps=0, slippage_bps=0, swap_long=0.36525), 0.1),
    ],
)
def test_the_hurdle_is_what_the_fills_paid(costs, points):
    """Two contracts of five dollars a point, for a day at a price of 100."""
    bars = candles([100.0] * 12, volume=[1, 0, 0, 0, 0, 0] * 2, freq="8h")
    strategy = fixed(lambda b: Rules(long=Side(b.volume > 0, max_hold=3, quantity=2)))
    test = Backtest(strategy, bars, costs=costs, instrument=Instrument(point_value=5, tick=0.05), cash=1e8)
    assert timing_of(test).cost_per_trade == pytest.approx(points / 100, rel=1e-4)


def test_a_rise_that_comes_overnight_is_no_edge_for_one_who_is_short_by_day(monkeypatch):
    monkeypatch.setattr("backtest.validation.timing.SHUFFLES", 0)

    def rules(b):
        return Rules(short=Side(True, session=b.session("09:00-16:00", tz="America/New_York")))

    p_values = [judged(rules, markets.with_nights(500, seed))[1].p_value for seed in range(10)]
    assert 0.3 < np.mean(p_values) < 0.7


def test_the_copies_of_a_walk_forward_are_given_a_bounded_history(monkeypatch):
    monkeypatch.setattr("backtest.validation.timing.SHUFFLES", 2)
    lengths = []

    @f.indicator
    def mean(values):
        lengths.append(len(values))
        return pd.Series(values).rolling(600).mean()

    def rules(b):
        return Rules(long=Side(b.close > mean(b.close), exit=b.close < mean(b.close)))

    tester = backtester_of(Backtest(fixed(rules), markets.with_trends(4, 20_000, 1), start="2022-01-01"))
    first, last = tester.markets.span
    legs = [(Span(first, first + 999), {}), (Span(first + 1000, last), {})]
    with already_checked():
        timing = compare_with_random_timing(tester, legs, 0, Workers(in_process()))
    assert timing.shuffles == 2
    assert lengths[-4:] == [768 + 1000, 3 * (1456 // 4) + 1456] * 2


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
