"""Windows and recurrences against the plain reference: gaps, edges and precision."""

import numpy as np
import pandas as pd
import pytest

import features
from backtest import InputError
from tests.support import reference_features as reference
from tests.support.bars import candles, random_bars, with_holes
from tests.support.strategies import compute

NAN = np.nan
WINDOWS = ["sma", "std", "zscore", "highest", "lowest"]
EVERY = [*WINDOWS, "ema", "rsi", "atr", "shift"]


def indicator(name, window):
    return lambda f, b: getattr(f, name)(b if name == "atr" else b.close, window)


def of_closes(closes, name, window):
    return compute(pd.DataFrame({"close": closes}, dtype=float), indicator(name, window))


def assert_matches_reference(bars, name, windows):
    actual = features.build_features(bars, lambda b: {n: indicator(name, n)(features, b) for n in windows})
    for n in windows:
        expected = indicator(name, n)(reference, reference.bars_of(bars)).values
        np.testing.assert_allclose(actual[n], expected, rtol=1e-10, atol=1e-10, err_msg=f"window {n}")


@pytest.mark.parametrize("name", EVERY)
@pytest.mark.parametrize("holes", [0.0, 0.02])
def test_windows_around_powers_of_two(name, holes):
    bars = with_holes(random_bars(1, 300, tick=0.5), 2, holes)
    assert_matches_reference(bars, name, [1, 2, 3, 4, 5, 7, 8, 9, 31, 32, 33, 63, 64, 65, 127, 128, 129])


@pytest.mark.parametrize("name", EVERY)
def test_windows_that_span_tiles(name):
    bars = random_bars(3, 1600)
    bars.iloc[[0, 1536]] = NAN
    assert_matches_reference(bars, name, [6, 511, 512, 513, 1023, 1025])


@pytest.mark.parametrize("name", EVERY)
def test_windows_as_long_as_the_data_or_longer(name):
    for count in (1, 2, 8, 63, 64, 65):
        assert_matches_reference(random_bars(4, count), name, [max(count - 1, 1), count, count + 1, 2 * count, 10**9])


@pytest.mark.parametrize(
    ("name", "window", "closes", "expected"),
    [
        ("sma", 2, [1, 3, NAN, 5, 7, 9], [NAN, 2, NAN, NAN, 6, 8]),
        ("std", 2, [1, 3, NAN, 5, 9, 9], [NAN, 1, NAN, NAN, 2, 0]),
        ("zscore", 2, [1, 3, NAN, 9, 5, 5], [NAN, 1, NAN, NAN, -1, NAN]),
        ("highest", 2, [3, 1, NAN, 5, 7, 2], [NAN, 3, NAN, NAN, 7, 7]),
        ("lowest", 2, [3, 1, NAN, 5, 7, 2], [NAN, 1, NAN, NAN, 5, 2]),
        ("ema", 3, [1, 2, 3, NAN, NAN, 6, 8], [NAN, NAN, 2, NAN, NAN, 4, 6]),
        ("ema", 3, [NAN, 1, NAN, 2, 3, 6], [NAN, NAN, NAN, NAN, 2, 4]),
        ("rsi", 2, [0, 3, 2, NAN, 9, 7], [NAN, NAN, 75, NAN, NAN, 37.5]),
        ("shift", 2, [1, NAN, 3, 4, 5], [NAN, NAN, 1, NAN, 3]),
        ("shift", 0, [1, NAN, 3], [1, NAN, 3]),
    ],
)
def test_a_gap_is_not_for_ever(name, window, closes, expected):
    np.testing.assert_array_equal(of_closes(closes, name, window), expected)


def test_a_deviation_forgets_a_huge_value():
    last = of_closes([1e5, 0.1, 0.2, 0.3, 0.4], "std", 3)[-1]
    assert last == pytest.approx(np.std([0.2, 0.3, 0.4]), rel=1e-14, abs=0)


@pytest.mark.parametrize("name", WINDOWS)
@pytest.mark.parametrize("stranger", [1e15, -1e200, np.inf, NAN])
def test_a_value_that_left_a_window_leaves_no_trace(name, stranger):
    closes = random_bars(5, 60).close.to_numpy()
    for window in (3, 8, 13):
        clean = of_closes(closes, name, window)
        for at in (0, 7, 8, 9, 16):
            spoilt = of_closes(np.where(np.arange(60) == at, stranger, closes), name, window)
            np.testing.assert_array_equal(spoilt[at + window :], clean[at + window :])


@pytest.mark.parametrize("window", [2, 3, 7, 20])
@pytest.mark.parametrize("value", [0.1, 1 / 3, 50_000.07])
def test_a_constant_window_is_exact(value, window):
    closes = [9.7, 1e6, -3.3] + [value] * 50
    calm = slice(2 + window, None)
    assert (of_closes(closes, "sma", window)[calm] == value).all()
    assert (of_closes(closes, "std", window)[calm] == 0).all()
    assert np.isnan(of_closes(closes, "zscore", window)[calm]).all()


def test_a_small_deviation_far_from_zero_stays_precise_after_many_bars():
    closes = 50_000 + np.random.RandomState(6).standard_normal(300_000) / 100
    expected = np.lib.stride_tricks.sliding_window_view(closes[-5_000:] - 50_000, 20).std(axis=1)
    np.testing.assert_allclose(of_closes(closes, "std", 20)[-len(expected) :], expected, rtol=1e-12)


@pytest.mark.parametrize(("window", "still_bars"), [(2, 2_880), (3, 2_880), (14, 12_000)])
def test_a_market_that_stands_still_does_not_become_overbought(window, still_bars):
    """2,880 bars are a weekend of minutes, filled forwards."""
    falling = [100 - bar + 1.5 * (bar % 2) for bar in range(21)]
    rsi = compute(candles(falling + falling[-1:] * still_bars), indicator("rsi", window))[20:]
    assert rsi[0] < 30
    assert not (rsi > 50).any()


def test_the_logarithm_is_within_two_units_of_the_last_place_over_all_floats():
    random = np.random.RandomState(0)
    values = np.r_[2.0 ** random.uniform(-1074, 1023, 20_000), random.uniform(0.5, 2, 20_000), 1 + 1e-12, 1.0]
    found = compute(pd.DataFrame({"close": values}), lambda f, b: f.log(b.close))
    np.testing.assert_array_max_ulp(found, np.log(values), 2)


@pytest.mark.parametrize(
    ("expression", "closes", "expected"),
    [
        (lambda f, x: f.log(x), [0, -1, NAN, np.inf, 1], [NAN, NAN, NAN, np.inf, 0]),
        (lambda f, x: f.sqrt(x), [0, -1, NAN, 9], [0, NAN, NAN, 3]),
        (lambda f, x: f.sum(x > 0, 49), [1] + [0] * 49, [NAN] * 48 + [1, 0]),
        (lambda f, x: f.bars_since(x > 5), [1, 9, 1, NAN, 1, 9, 9], [NAN, 0, 1, NAN, 3, 0, 0]),
        (lambda f, x: f.value_when(x > 5, x.shift()), [9, 1, 7, 2, NAN, 3, 8], [NAN, NAN, 1, 1, NAN, 1, 3]),
        (lambda f, x: f.wma(x, 3), [6, 12, 0, NAN, 6, 6, 6], [NAN, NAN, 5, NAN, NAN, NAN, 6]),
        (lambda f, x: f.correlation(x, -x, 2), [1, 3, 3, NAN, 2, 1], [NAN, -1, NAN, NAN, NAN, -1]),
        (lambda f, x: f.roc(x, 1), [2, 3, 0, 1], [NAN, 50, -100, NAN]),
    ],
)
def test_worked_examples(expression, closes, expected):
    found = compute(pd.DataFrame({"close": closes}, dtype=float), lambda f, b: expression(f, b.close))
    np.testing.assert_array_equal(found, expected)


def test_an_oscillator_of_a_flat_market_is_missing_rather_than_oversold():
    table = features.build_features(
        candles([0.1] * 60, volume=5.0),
        lambda b: (
            {"k": features.stochastic(b).k} | {name: getattr(features, name)(b) for name in ("cci", "mfi", "adx")}
        ),
    )
    assert table.isna().all().all()


@pytest.mark.parametrize("window", [1, 2, 3, 8, 33, 300, 301])
def test_median_and_percent_rank_with_ties_and_gaps(window):
    bars = with_holes(random_bars(1, 300, tick=1), 2, 0.01 * (window < 300))
    ranks = bars.close.rolling(window + 1).apply(lambda x: 100 * np.mean(x[:-1] < x[-1]), raw=True)
    np.testing.assert_array_equal(compute(bars, indicator("median", window)), bars.close.rolling(window).median())
    np.testing.assert_allclose(compute(bars, indicator("percent_rank", window)), ranks, rtol=1e-14)


def test_pivots_come_from_the_last_day_that_has_closed():
    bars = pd.DataFrame(
        {"high": [12.0, 16, 30, 31], "low": [10.0, 11, 20, 21], "close": [11.0, 13, 25, 24]},
        index=pd.date_range("2024-01-01", periods=4, freq="12h"),
    )
    table = features.build_features(bars, lambda b: features.pivots(b.resample("1d"))._asdict())
    monday = {"pivot": 13, "r1": 16, "r2": 19, "r3": 22, "s1": 10, "s2": 7, "s3": 4}
    assert table.iloc[0].isna().all()
    assert table.iloc[1].to_dict() == table.iloc[2].to_dict() == monday
    assert table["pivot"].iloc[3] == 25


def test_pivots_of_a_session_leave_out_the_hours_around_it():
    bars = random_bars(1, 48)
    pivot = compute(bars, lambda f, b: f.pivots(b.session("09:00-16:00").bars).pivot)
    inside = bars[9:16]
    assert np.isnan(pivot[:15]).all()
    np.testing.assert_allclose(pivot[15:39], (inside.high.max() + inside.low.min() + inside.close.iloc[-1]) / 3)


@pytest.mark.parametrize("value", [0, -0.02, NAN, "0.02"])
def test_sar_refuses_a_step_that_is_no_positive_number(value):
    with pytest.raises(InputError, match="acceleration"):
        compute(random_bars(0, 9), lambda f, b: f.sar(b, value))
