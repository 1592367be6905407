"""Seeded random combinations of all the options of a side, with instruments and costs."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from backtest import Backtest, Costs, Engine, InputError, Rules, Side
from tests.execution.support import assert_same_bits
from tests.support.bars import candles
from tests.support.compare import assert_same_fills, assert_same_outcome
from tests.support.random_trading import CANDIDATES, drawn_bars, random_setting
from tests.support.strategies import strategy_of

SEEDS = [*range(600), 1_627]  # in the last, ticks won and lost cancel
REASONS = {"signal", "time", "stop", "target", "trail", "break_even", "session", "end", "ruin"}
CAUSES = {"both_sides", "exit_signal", "price", "levels", "too_small"}
EVENTS = {
    *("entry at a close", "signal at a close", "session at a close", "session at an open", "ruin at a close"),
    *("exit too young", "exit without profit", "partial exit", "target by age", "target below a lot"),
    *("trail started", "trail by price", "trail by distance", "trail by fraction"),
    *(f"add {way} {when}" for way in ("in favour", "against") for when in ("inside", "at an open")),
    *("add of nothing", "path 1", "path 2", "path 3", "max_entries", "bracket had a first", "bracket tried both"),
}


@pytest.fixture(scope="module")
def runs():
    """Each seed's setting and result."""
    return [(setting, setting.backtest().run()) for setting in map(random_setting, SEEDS)]


def test_everything_matches_the_reference(runs):
    seen, endings = Counter(), set()
    for seed, (setting, result) in zip(SEEDS, runs, strict=True):
        expected = setting.reference()
        try:
            assert_same_fills(result, expected)
            assert_same_outcome(result, expected)
        except AssertionError as error:
            error.add_note(f"seed {seed}")
            raise
        seen.update([*expected.events, *+expected.dropped])
        endings |= {(trade["side"], trade["reason"]) for trade in expected.trades}

    assert {name for name in EVENTS | CAUSES if seen[name] < 2} == set()
    assert endings == {(side, reason) for side in ("long", "short") for reason in REASONS}


def test_fills_add_up_to_the_trades(runs):
    for _, result in runs:
        fills, trades = result.fills, result.trades
        number = np.cumsum(fills.reason.to_numpy() == "entry") - 1
        grows = fills.reason.isin(["entry", "add"]).to_numpy()
        signs = np.where(trades.side == "long", 1, -1)[number] * np.where(grows, 1, -1)
        quantity = signs * fills.quantity.to_numpy()
        assert (quantity > 0).all()
        for part, price in ((grows, trades.entry_price), (~grows, trades.exit_price)):
            total, paid = (np.bincount(number, part * each) for each in (quantity, quantity * fills.price.to_numpy()))
            np.testing.assert_allclose(total, trades.quantity, rtol=1e-9)
            np.testing.assert_allclose(paid / total, price, rtol=1e-9, atol=1e-9)
        last = fills[np.diff(number, append=len(trades)) > 0]
        assert (last.time.tolist(), last.reason.tolist()) == (trades.exit_time.tolist(), trades.reason.tolist())


def test_fills_add_up_to_the_equity(runs):
    """At every close if trading is free, and otherwise at the last, with the fees."""
    checked = Counter()
    for setting, result in runs:
        if result.metrics["final_equity"] == 0 or result.trades.empty:
            continue
        fills, times = result.fills, result.equity.index
        at = times.get_indexer(fills.time)
        held, paid = (
            np.bincount(at, each, len(times)).cumsum() for each in (fills.quantity, fills.quantity * fills.price)
        )
        gain = (held * setting.bars.close[times].to_numpy() - paid) * setting.instrument.get("point_value", 1)
        final = pytest.approx(result.metrics["final_equity"], rel=1e-8, abs=1e-6)
        assert setting.cash + gain[-1] - result.metrics["fees"] == final
        assert setting.cash + result.trades.pnl.sum() == final
        if is_free := result.metrics["fees"] == 0:
            np.testing.assert_allclose(result.equity[1:], setting.cash + gain[1:], rtol=1e-8, atol=1e-6)
        checked[is_free] += 1
    assert min(checked[True], checked[False]) > 30


def test_fills_are_on_ticks_and_in_lots(runs):
    for setting, result in runs:
        for column, step in (("price", "tick"), ("quantity", "lot")):
            if step in setting.instrument:
                steps = result.fills[column].to_numpy() / setting.instrument[step]
                np.testing.assert_allclose(steps, steps.round(), rtol=1e-9, atol=1e-9)


def test_later_bars_never_change_an_earlier_fill(runs):
    compared = 0
    for seed, (setting, before) in enumerate(runs[:200]):
        cut = 40 + seed % 60
        later = drawn_bars(seed + 1_000, 160, price=300, step=9)
        later = later[later.index >= setting.bars.index[cut] + pd.Timedelta(hours=seed % 3 * 7)]
        after = replace(setting, bars=pd.concat([setting.bars[:cut], later])).backtest().run()

        known = setting.bars.index[cut - 1]
        fills = [result.fills[result.fills.time <= known] for result in (before, after)]
        assert fills[0].to_numpy().tolist() == fills[1].to_numpy().tolist(), seed
        assert before.equity[:known].tolist() == after.equity[:known].tolist(), seed
        compared += len(fills[0])
    assert compared > 1_000


def test_the_same_bits_alone_in_a_batch_and_in_workers():
    with Engine(workers=2, device="cpu") as engine:
        for seed in range(60):
            test = random_setting(seed, count=300).backtest()
            alone = pd.DataFrame([test.run(params).metrics for params in CANDIDATES], dtype=float)
            assert_same_bits(test.run_many(CANDIDATES), alone)
            assert_same_bits(test.run_many(CANDIDATES, engine=engine), alone)


@pytest.mark.parametrize("hours", [None, "10:00-16:00"])
def test_max_entries_needs_the_same_session_on_both_sides(hours):
    def define(kit, bars):
        long = Side(True, session=kit.session(bars, "09:00-16:00", "UTC"), max_entries=1)
        return Rules(long=long, short=Side(False, session=hours and kit.session(bars, hours, "UTC")))

    with pytest.raises(InputError, match="same session"):
        Backtest(strategy_of(define), candles([100] * 3)).run()


@pytest.mark.parametrize(
    ("width", "message"), [([0.1, -0.5, 0.1], "holds -0.5"), ([np.nan, np.nan, 0.1], "no value before")]
)
def test_an_unusable_spread_column_is_explained(width, message):
    strategy = strategy_of(lambda kit, bars: Rules(long=Side(True)))
    with pytest.raises(InputError, match=message):
        Backtest(strategy, candles([100] * 3).assign(width=width), costs=Costs(spread="width")).run()
