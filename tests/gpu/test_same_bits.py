"""The CPU, the hybrid mode and two GPU workers agree to the last bit, at sizes that are no multiple of a block."""

from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import features as f
from backtest import Backtest, Costs, Engine, InputError, Int, Level, Rules, Side
from backtest.data import demo_bars
from backtest.diagnosis.benchmark import random_candidates
from backtest.execution.engine import dispatcher_of
from backtest.simulation.parity import (
    SAMPLE_CANDIDATES,
    contract_job,
    order_job,
    portfolio_job,
    same_records,
    sample_job,
)
from backtest.simulation.records import DELISTED, REASONS, TALLY_FIELDS
from backtest.simulation.simulator import Simulator
from backtest.simulation.trades import trades_of
from backtest.strategy.loading import builtin_names
from features.gpu.cards import list_cards
from features.gpu.parity import every_operator, same_bits
from tests.execution.support import assert_same_bits, on_cpu
from tests.support.bars import candles, random_bars, with_holes
from tests.support.internals import job_of
from tests.support.mixed import assert_finds_what_one_process_does
from tests.support.random_trading import CANDIDATES, random_setting
from tests.support.strategies import RandomExpressions, random_strategy, strategy_of

pytestmark = pytest.mark.usefixtures("lasting_card")


@pytest.fixture(scope="module")
def engines(lasting_card):
    two_workers = {"gpus": "0,1", "workers_per_gpu": 1} if list_cards()[1:] else {"gpus": "0", "workers_per_gpu": 2}
    with ExitStack() as stack:
        yield [
            stack.enter_context(Engine(device="cuda", **each)) for each in ({"workers": 2}, {"workers": 1}, two_workers)
        ]


def assert_all_agree(engines, test, candidates):
    """Returns the CPU's table."""
    expected = on_cpu(test, candidates)
    for engine in engines:
        assert_same_bits(test.run_many(candidates, engine=engine), expected)
        assert engine.device == "cuda"
    return expected


def assert_same_records(engines, job, params):
    expected = Simulator(job).record(params)
    for engine in engines:
        assert same_records(dispatcher_of(engine).record(job, params), expected)
    return expected


def assert_same_features(frame, define):
    assert_same_bits(*(f.build_features(frame, define, device=device) for device in ("cuda", "cpu")))


@pytest.mark.parametrize("name", builtin_names())
def test_built_ins(engines, name):
    bars = demo_bars().iloc[:3_001]
    test = Backtest(name, bars, start=bars.index[333])
    for seed in range(2):  # the second batch finds some of its series in the cache
        assert assert_all_agree(engines, test, random_candidates(job_of(test), 45, seed))["trades"].sum() > 45


@pytest.mark.parametrize(("seed", "orders"), [*((seed, False) for seed in range(6)), (6, True), (7, True)])
def test_random_strategies(engines, seed, orders):
    bars = random_bars(seed, 1_091 + 211 * seed, tick=[None, 0.25][seed % 2], missing_volume=0.02)
    costs = Costs(fee_bps=seed, funding=3e-4 * orders, borrow_rate=0.1 * orders)
    test = Backtest(random_strategy(seed, orders), bars, start=bars.index[17 * seed], costs=costs)
    candidates = [{"short_window": 3 + i % 5, "long_window": 9 + 2 * i, "amount": 0.6 + i / 9} for i in range(19)]
    variants = ([each | {"variant": variant} for each in candidates] for variant in range(3))
    candidates = max(variants, key=lambda each: on_cpu(test, each)["trades"].sum())
    assert assert_all_agree(engines, test, candidates)["trades"].sum() > 0


@pytest.mark.parametrize("seed", [34, 78, 132, 145, 324, 583])  # between them, these reach every rule
def test_random_combinations_of_all_the_options(engines, seed):
    test = random_setting(seed).backtest()
    assert assert_all_agree(engines, test, CANDIDATES)["trades"].sum() > 0
    assert_same_records(engines, job_of(test), {"amount": 2.0, "wait": 3})


def test_a_search_on_several_markets(engines):
    for engine in engines:
        assert_finds_what_one_process_does(engine)


def test_a_surcharge_on_funding(engines):
    job = order_job(1_301)
    dear = assert_same_records(engines, replace(job, surcharge=2.0), SAMPLE_CANDIDATES[0])
    assert not same_bits(dear.equity, Simulator(job).record(SAMPLE_CANDIDATES[0]).equity)


def test_shapes_that_depend_on_the_parameters_and_candidates_that_are_left_out(engines):
    def define(kit, bars, number):
        average = (kit.sma, kit.ema, kit.highest)[number % 3](bars.close, 2 + number)
        return kit.Rules(short=kit.Side(bars.close < average, max_hold=5), require=number % 5 != 0)

    test = Backtest(strategy_of(define, number=Int(0, 99, default=1)), random_bars(0, 777))
    table = assert_all_agree(engines, test, [{"number": number} for number in range(41)])
    assert table["trades"].isna().tolist() == [number % 5 == 0 for number in range(41)]
    assert_all_agree(engines, test, [{"number": 5}])
    assert_all_agree(engines, test, [])
    for engine in engines:
        with pytest.raises(InputError, match="`require`"):
            dispatcher_of(engine).record(job_of(test), {"number": 5})


def test_one_backtest_in_full_with_every_reason_to_exit(engines):
    records = [assert_same_records(engines, sample_job(1_301), params) for params in SAMPLE_CANDIDATES[::2]]
    records += [assert_same_records(engines, order_job(1_301), params) for params in SAMPLE_CANDIDATES[::4]]
    assert set(trades_of(records[-1].fills).entries["is_inside"]) == {0, 1}
    records += [assert_same_records(engines, contract_job(1_301), params) for params in SAMPLE_CANDIDATES[:4]]
    levered = strategy_of(lambda kit, bars: Rules(long=Side(True, leverage=5)))
    records.append(assert_same_records(engines, job_of(Backtest(levered, candles([10, (10, 10, 7, 10), 10]))), {}))
    always = strategy_of(lambda kit, bars: Rules(short=Side(True)))
    never = strategy_of(lambda kit, bars: Rules(long=Side(False, stop=Level.distance(1.0))))
    for strategy, prices in [(always, [10, 10, 25, 9]), (always, [10, 9]), (never, [10, 9])]:
        records.append(assert_same_records(engines, job_of(Backtest(strategy, candles(prices))), {}))
    assert {REASONS[int(each)] for record in records for each in record.fills["reason"]} == set(REASONS[:DELISTED])
    assert all(
        sum(record.tally[TALLY_FIELDS.index(count)] for record in records) > 0
        for count in ("ambiguous", "dropped_levels")
    )


def test_portfolios(engines):
    job = portfolio_job(701)
    weights = [each for each in SAMPLE_CANDIDATES if each["window"] % 8 == 7]
    sides = [each for each in SAMPLE_CANDIDATES if each not in weights]
    reasons = set()
    for own, candidates in ((job, weights), (replace(job, max_positions=2), sides)):
        expected = Simulator(own).tally(candidates)
        for engine in engines:
            assert same_bits(dispatcher_of(engine).tally(own, candidates), expected)
        for params in candidates[:2]:
            reasons |= {REASONS[each] for each in assert_same_records(engines, own, params).fills["reason"]}
    assert reasons >= {"add", "target", "stop", "delisted", "rebalance", "end"}


@pytest.mark.parametrize("count", [1, 2, 15, 17, 63, 65, 255, 257, 1_025, 2_051])
def test_every_operator_at_any_length(count):
    frame = with_holes(random_bars(count, count, tick=0.5), count, 0.01)
    for window in (1, 3, 16, 31, 600, 10**9):
        assert_same_features(frame, lambda bars, window=window: every_operator(bars, window))


def test_every_operator_on_extreme_values():
    extremes = [0.0, -0.0, np.inf, -np.inf, np.nan, 5e-324, 1e-310, 1e308, -1e308, 1.0, 5.0, -3.5]
    values = np.random.RandomState(0).choice(extremes, (1_501, 5))
    frame = pd.DataFrame(values, columns=["open", "high", "low", "close", "volume"])
    assert_same_features(frame, lambda bars: every_operator(bars, 3))


@pytest.mark.parametrize("seed", range(4))
def test_random_expressions(seed):
    def define(bars):
        draw = RandomExpressions(seed, f, bars)
        return {"a": draw.series(3), "b": draw.condition(2), "c": draw.series(2), "number": 1.5}

    assert_same_features(with_holes(random_bars(seed, 1_237, tick=0.25), seed, 0.003), define)


def test_no_bars_or_no_series():
    assert f.build_features(random_bars(0, 0), lambda bars: {"x": bars.close}, device="cuda").shape == (0, 1)
    assert f.build_features(random_bars(0, 9), lambda bars: {}, device="cuda").shape == (9, 0)
