"""The data checks: which bars they flag, and where users see that."""

import warnings

import numpy as np
import pytest

from backtest import Backtest, Costs, Portfolio
from backtest.backtester import backtester_of
from backtest.data import demo_bars
from backtest.errors import DataWarning
from backtest.market.flaws import flaws_in
from benchmarks.flawed_bars import (
    bouncing,
    heikin_ashi,
    in_part,
    opening_at_the_last_close,
    renko,
    resampled,
    walk,
    widened,
    with_an_edge,
)
from tests.support.bars import random_bars

HOURLY, DAILY = walk(4_000, 1), walk(1_500, 2, 0.015, freq="B", nights=0.012)
CLOSE, FREE = HOURLY.close, Costs(fee_bps=0, slippage_bps=0)


def flaws(bars, **options):
    return flaws_in(backtester_of(Backtest("ema_cross", bars.dropna(subset="open"), **options)).markets)


def kinds(bars, **options):
    return [each.kind for each in flaws(bars, **options)]


SPOILT = {
    "Heikin-Ashi": (lambda: heikin_ashi(HOURLY), "smoothed"),
    "Heikin-Ashi, rounded": (lambda: heikin_ashi(HOURLY).round(2), "smoothed"),
    "Heikin-Ashi below zero": (lambda: heikin_ashi(HOURLY - 120), "smoothed"),
    "Heikin-Ashi, resampled": (lambda: resampled(heikin_ashi(HOURLY), "4h"), "stale_opens"),
    "a moving average": (lambda: HOURLY.rolling(5).mean(), "smoothed"),
    "Renko": (lambda: renko(HOURLY, 0.7), "smoothed"),
    "highs and lows of the next bar": (
        lambda: HOURLY.assign(high=HOURLY.high[::-1].rolling(2, 1).max(), low=HOURLY.low[::-1].rolling(2, 1).min()),
        "smoothed",
    ),
    "the open before": (lambda: widened(HOURLY.assign(open=HOURLY.open.shift())), "stale_opens"),
    "the last close, over night": (lambda: opening_at_the_last_close(DAILY), "copied_opens"),
    "its own close": (lambda: HOURLY.assign(open=CLOSE), "copied_opens"),
    "filled forward": (lambda: DAILY.resample("1D").ffill(), "filled"),
    "filled backward": (lambda: DAILY.resample("1D").bfill(), "filled"),
    "interpolated": (lambda: DAILY.resample("1D").interpolate(), "filled"),
    "interpolated, rounded": (lambda: DAILY.resample("1D").interpolate().round(2), "filled"),
    "a bounce": (lambda: bouncing(HOURLY, 0.012), "spread"),
    "a coarse tick": (lambda: walk(4_000, 3, 0.004, start=1.0).round(2), "tick"),
}


@pytest.mark.parametrize("name", SPOILT)
def test_spoilt_bars_are_flagged(name):
    make, kind = SPOILT[name]
    assert kinds(make())[0] == kind


@pytest.mark.parametrize("seed", range(10))
def test_sound_bars_are_not(seed):
    for bars in (
        walk(3_000, seed).round(2),
        walk(1_000, seed, 0.015, freq="B"),
        walk(1_000, seed, 0.015, freq="B", nights=0.01),
        random_bars(seed, 1_000),
        with_an_edge(walk(3_000, seed), 1, 0.004),
        walk(2, seed),
    ):
        assert kinds(bars, costs=FREE) == []


def test_nor_is_the_demo_or_a_price_that_never_moves():
    assert kinds(demo_bars(), costs=FREE) == kinds(HOURLY[:7] * 0 + 5) == []


def test_a_flaw_is_placed_and_counts_only_within_the_span():
    bars = in_part(HOURLY, heikin_ashi, slice(1_000, 1_500))
    ((_, flaw),) = flaws(bars)[0].found.items()
    assert flaw.where[1_000:1_500].all()
    assert flaw.where.sum() < 1_000
    assert kinds(bars, start=bars.index[2_000]) == kinds(bars, end=bars.index[999]) == []


def test_interpolated_bars_are_found_one_by_one():
    rows = np.random.default_rng(0).choice(np.arange(10, 3_990, 3), 40, replace=False)
    bars = HOURLY.drop(HOURLY.index[rows]).reindex(HOURLY.index).interpolate()
    ((_, flaw),) = flaws(bars)[0].found.items()
    assert np.flatnonzero(flaw.where).tolist() == sorted(rows)


@pytest.mark.parametrize("has_own_opens", [False, True])
def test_the_spread_is_estimated_and_is_no_flaw_once_it_is_paid(has_own_opens):
    bars = bouncing(walk(8_000, 2, 0.004), 0.006)
    if has_own_opens:
        sides = np.random.default_rng(1).choice([-1, 1], len(bars))
        bars = widened(bars.assign(open=walk(8_000, 2, 0.004).open * (1 + 0.003 * sides)))
    (shared,) = flaws(bars)
    ((_, flaw),) = shared.found.items()
    assert np.median(flaw.spread / bars.close) == pytest.approx(0.006, rel=0.2)
    assert kinds(bars, costs=Costs(slippage_bps=float(shared.remedy.split("--slippage-bps ")[1].split(",")[0]))) == []


def test_a_tick_is_no_flaw_once_it_is_paid():
    bars = walk(4_000, 3, 0.004, start=1.0).round(2)
    assert kinds(bars, costs=Costs(fee_bps=0, spread=0.01)) == []
    assert kinds(bars, costs=Costs(fee_bps=0, spread=0.009)) == ["tick"]


def test_columns_that_know_the_future_are_told_from_those_that_do_not():
    change, is_low = CLOSE.pct_change(), CLOSE.rolling(21, center=True).min() == CLOSE
    leaking = {
        "next": change.shift(-1),
        "later": CLOSE.shift(-10),
        "label": 1.0 * (CLOSE.shift(-4) > CLOSE),
        "centred": CLOSE.rolling(9, center=True).mean(),
        "swing": CLOSE.where(is_low),
        "noisy": change.shift(-1) + np.random.default_rng(0).normal(0, 0.016, len(change)),
        "lately": change.shift(-1).where(np.arange(len(change)) > 3_500, 0),
    }
    honest = {
        "last": change,
        "mean": CLOSE.rolling(50).mean(),
        "confirmed": 1.0 * is_low.shift(11, fill_value=False),
        "count": np.arange(len(change), dtype=float),
        "one": 1.0,
        "blank": np.nan,
    }
    assert [each.column for each in flaws(HOURLY.assign(**leaking, **honest))] == list(leaking)


def test_a_reference_may_be_smoothed_but_not_interpolated():
    assert kinds(DAILY, references={"X": heikin_ashi(DAILY)}) == []
    assert kinds(DAILY, references={"X": DAILY.resample("1D").interpolate()}) == ["filled"]


def test_a_backtest_warns_once_however_many_markets_have_the_flaw():
    markets = {f"m{n}": heikin_ashi(walk(900, n)) for n in range(8)} | {"sound": walk(900, 9)}
    test = Portfolio("ema_cross", markets)
    with warnings.catch_warnings(record=True, action="always") as caught:
        test.run()
        test.run_many([{}])
    (warning,) = caught
    assert warning.category is DataWarning
    assert "bars of m0, m1, m2 and 5 more look smoothed" in str(warning.message)
