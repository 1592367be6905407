"""A candidate's numbers do not depend on its neighbours, or on what the cache holds."""

import itertools
import random

import numpy as np
import pandas as pd
import pytest

from backtest import Backtest, Costs, Engine, Float, Int
from features.cpu import backend
from tests.support.bars import random_bars
from tests.support.strategies import random_strategy, strategy_of


def alone(test, candidates):
    return pd.DataFrame([test.run(params).metrics for params in candidates], dtype=float)


def assert_same_bits(table, expected):
    pd.testing.assert_frame_equal(table, expected.reset_index(drop=True), check_exact=True)


@pytest.mark.parametrize("cache_rows", [1, 12, 40, 128])
@pytest.mark.parametrize("seed", range(4))
def test_run_many_equals_run_bit_for_bit(seed, cache_rows, monkeypatch):
    seed += 10 * cache_rows
    draw = random.Random(seed)
    bars = random_bars(seed, draw.choice([300, 4_200]), price=500, tick=0.25, missing_volume=0.002)
    test = Backtest(random_strategy(seed), bars, start=bars.index[draw.choice([0, 70])])
    # Values that often equal each other, the strategy's own constants, or a table's block length.
    choices = {
        "short_window": [1, 2, 3, 4],
        "long_window": [2, 4, 7, 33],
        "amount": [1.0, 2.0, 4.0],
        "variant": [0, 0, 0, 1],
    }
    candidates = [{name: draw.choice(values) for name, values in choices.items()} for _ in range(30)]
    expected = alone(test, candidates)
    assert expected.trades.sum() > 0

    monkeypatch.setattr(backend, "CACHE_ROWS", cache_rows)
    with Engine(workers=1, device="cpu") as engine:  # its cache lasts from one call to the next
        for count in (30, 1, 5, 3, 30):
            rows = draw.sample(range(30), count)
            assert_same_bits(test.run_many([candidates[row] for row in rows], engine=engine), expected.iloc[rows])


def nested(kit, b, a, c, k):
    first, second = kit.ema(kit.sma(b.volume, a), c), kit.ema(kit.sma(b.volume, c), a)
    entry = (first * k > second * 2) & (kit.highest(b.high - k, a) >= kit.highest(b.high - a, c) - 2)
    return kit.Rules(long=kit.Side(entry | (b.volume < c), stop=kit.Level.distance(kit.atr(b, a) * k / 4), max_hold=c))


@pytest.mark.parametrize("cache_rows", [3, 30, 128])
def test_constants_that_happen_to_be_equal(cache_rows, monkeypatch):
    test = Backtest(
        strategy_of(nested, a=Int(2, 4), c=Int(2, 4), k=Float(2, 4)), random_bars(1, 700, missing_volume=0.01)
    )
    grid = pd.DataFrame(itertools.product([2, 3, 4], repeat=3), columns=["a", "c", "k"])
    expected = alone(test, grid.to_dict("records"))
    assert not expected.duplicated().any()

    monkeypatch.setattr(backend, "CACHE_ROWS", cache_rows)
    with Engine(workers=1, device="cpu") as engine:
        for subset in ("a == c", "a == 2", "c == k", "a == c == k", "a != c", "k == 2", "a == 4 and c == 2", "a > 0"):
            rows = grid.query(subset)
            assert_same_bits(test.run_many(rows.to_dict("records"), engine=engine), expected.loc[rows.index])


def test_one_engine_keeps_the_bars_of_two_backtests_apart():
    tests = [Backtest("ema_cross", random_bars(seed, 500)) for seed in (1, 2)]
    candidates = [{"fast": fast, "slow": 30} for fast in range(2, 9)]
    with Engine(workers=1, device="cpu") as engine:
        for test in tests * 2:
            assert_same_bits(test.run_many(candidates, engine=engine), alone(test, candidates))


def test_a_candidate_whose_require_is_false_is_a_row_of_nan_in_its_place():
    test = Backtest("ema_cross", random_bars(3, 500))
    candidates = [{"fast": fast, "slow": 10} for fast in (10, 3, 50, 4, 11)]
    table = test.run_many(candidates)
    assert np.isnan(table.iloc[[0, 2, 4]]).all(axis=None)
    assert_same_bits(table.iloc[[1, 3]].reset_index(drop=True), alone(test, candidates[1::2]))
    assert np.isnan(test.run_many(candidates[::2])).all(axis=None)


@pytest.mark.parametrize("side", ["long", "short"])
@pytest.mark.parametrize(("leverage", "moving"), [(1, None), (40, None), (1, "break_even"), (1, "trail"), (40, "ruin")])
def test_skipping_quiet_bars_changes_nothing(side, leverage, moving):
    """A single run records every bar, and so skips none. On this tick, levels are often touched exactly."""

    def define(kit, b, hold, room, rare):
        levels = {"stop": kit.Level.distance(room), "target": kit.Level.distance(room + 1)}
        near = kit.Level.distance(room // 2)
        levels |= {"break_even": {"break_even": near}, "trail": {"trail": kit.Trail(near, after=near)}}.get(moving, {})
        trade = kit.Side(b.volume < 30, exit=b.close == rare, max_hold=hold, leverage=leverage, **levels)
        return kit.Rules(**{side: trade})

    strategy = strategy_of(define, hold=Int(1, 9_000), room=Int(1, 400), rare=Int(0, 999))
    test = Backtest(
        strategy, random_bars(5, 4_096, price=500, tick=1.0), costs=Costs(funding=1e-3 * (moving == "ruin"))
    )
    grid = itertools.product([1, 2, 3, 64, 1_025, 1_026, 1_027, 9_000], [4, 15, 400], [0, 500])
    candidates = [dict(zip(("hold", "room", "rare"), each, strict=True)) for each in grid]
    assert_same_bits(test.run_many(candidates), alone(test, candidates))
