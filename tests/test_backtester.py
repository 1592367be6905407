"""`Backtest`: its spans, its input and its results."""

import math
import warnings
from datetime import date, datetime

import numpy as np
import pandas as pd
import pytest

import features as f
from backtest import Backtest, InputError, Strategy, load_strategy
from tests.support.bars import candles, random_bars
from tests.support.reference_simulator import TRADE_COLUMNS
from tests.support.strategies import strategy_of

BARS = random_bars(1, 24 * 40)  # hourly, from 2024-01-01 to 2024-02-09
QUICK = {"fast": 3, "slow": 8}


def assert_same_result(a, b):
    pd.testing.assert_frame_equal(a.trades, b.trades, check_exact=True)
    pd.testing.assert_series_equal(a.equity, b.equity, check_exact=True)
    np.testing.assert_equal(a.metrics, b.metrics)


@pytest.mark.parametrize(
    ("start", "end", "first", "last"),
    [
        (None, None, "2024-01-01 00:00", "2024-02-09 23:00"),
        ("2024-01-03", "2024-01-05", "2024-01-03 00:00", "2024-01-05 23:00"),
        ("2024-01-03", "2024-01-03", "2024-01-03 00:00", "2024-01-03 23:00"),
        (date(2024, 1, 3), date(2024, 1, 5), "2024-01-03 00:00", "2024-01-05 23:00"),
        (np.datetime64("2024-01-03"), np.datetime64("2024-01-05"), "2024-01-03 00:00", "2024-01-05 23:00"),
        ("2024-01", "2024-01", "2024-01-01 00:00", "2024-01-31 23:00"),
        ("2024-01-03T09:30", "2024-01-05 09:30", "2024-01-03 10:00", "2024-01-05 09:00"),
        (None, "2024-01-05T00:00", "2024-01-01 00:00", "2024-01-05 00:00"),
        (datetime(2024, 1, 3, 9), datetime(2024, 1, 5), "2024-01-03 09:00", "2024-01-05 00:00"),
        ("2024-01-03T09:00+02:00", pd.Timestamp("2024-01-05", tz="Asia/Tokyo"), "2024-01-03 07:00", "2024-01-04 15:00"),
        ("1999-01-01", "2099-01-01", "2024-01-01 00:00", "2024-02-09 23:00"),
    ],
)
def test_the_span(start, end, first, last):
    result = Backtest("ema_cross", BARS, start=start, end=end).run(QUICK)
    span = BARS[first:last]
    assert result.equity.index.tolist() == span.index.tolist()
    assert result.equity.iloc[0] == 10_000
    assert result.metrics["buy_and_hold_return"] == span.close.iloc[-1] / span.close.iloc[0] - 1


@pytest.mark.parametrize(
    ("start", "end", "message"),
    [
        ("2024-01-05", "2024-01-03", "is empty"),
        ("2025-01-01", None, "is empty.*2024-01-01 00:00 to 2024-02-09 23:00"),
        (None, "2023-12-31", "is empty"),
        ("2024-02-09T23:00", None, "only one bar"),
        ("yesterday", None, "Cannot read the span's start"),
        (None, "01/02/2024", "Cannot read the span's end"),
        (None, "2024-02-30", "Cannot read the span's end"),
        (2024, None, "Cannot read the span's start"),
        (pd.NaT, None, "Cannot read the span's start"),
    ],
)
def test_a_bad_span_is_explained(start, end, message):
    with pytest.raises(InputError, match=message):
        Backtest("ema_cross", BARS, start=start, end=end)


def test_features_warm_up_on_the_bars_before_the_span():
    strategy = strategy_of(lambda kit, b: kit.Rules(long=kit.Side(kit.sma(b.close, 48) > 0)))
    trades = Backtest(strategy, BARS, start="2024-01-03").run().trades
    assert trades.entry_time.tolist() == [pd.Timestamp("2024-01-03 01:00", tz="UTC")]


@pytest.mark.parametrize("later_freq", ["1h", "15min"])
def test_bars_after_the_span_change_nothing(later_freq):
    later = random_bars(2, 2_000, freq=later_freq).shift(freq="60D")
    cut, whole = (Backtest("ema_cross", each, end="2024-02-09") for each in (BARS, pd.concat([BARS, later])))
    assert_same_result(*(test.run({"fast": "4h", "slow": "12h"}) for test in (cut, whole)))


@pytest.mark.parametrize(
    "change",
    [
        lambda bars: bars.rename(columns=str.title).assign(note="a"),
        lambda bars: bars.tz_localize(None),
        lambda bars: bars.tz_convert("America/New_York"),
        lambda bars: bars.set_axis(bars.index.as_unit("s")),
        lambda bars: bars.rename_axis("timestamp").reset_index(),
        lambda bars: bars[::-1],
        lambda bars: bars.drop(columns="volume"),
    ],
    ids=["capitals", "no zone", "another zone", "seconds", "a column of times", "newest first", "no volume"],
)
def test_the_same_bars_in_another_form(change):
    params = {"fast": "3h", "slow": "8h"}
    assert_same_result(Backtest("ema_cross", change(BARS)).run(params), Backtest("ema_cross", BARS).run(QUICK))


def test_editing_the_frame_afterwards_changes_nothing():
    bars = BARS.copy()
    test = Backtest("ema_cross", bars)
    bars.iloc[:, :] = 1.0
    assert_same_result(test.run(QUICK), Backtest("ema_cross", BARS).run(QUICK))


def test_high_and_low_are_widened_with_one_counted_warning():
    bars = candles([100, (100, 99, 101, 100), (100, 101, 99, 90), 100, (120, 101, 99, 100)])
    before = bars.copy()
    strategy = strategy_of(lambda kit, b: kit.Rules(long=kit.Side(True, stop=kit.Level.price(95))))
    with pytest.warns(UserWarning, match="3 of 5 bars") as caught:
        result = Backtest(strategy, bars).run()
    assert [each.filename for each in caught if issubclass(each.category, UserWarning)] == [__file__]
    assert result.trades.reason[0] == "stop"
    widened = candles([100, (100, 101, 99, 100), (100, 101, 90, 90), 100, (120, 120, 99, 100)])
    assert_same_result(result, Backtest(strategy, widened).run())
    pd.testing.assert_frame_equal(bars, before)


def test_sound_bars_give_no_warning():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        test = Backtest("ema_cross", BARS)
        test.run()
        test.run_many([QUICK, {"fast": 200}, {"slow": 5_000}])
        f.build_features(BARS, lambda b: {"x": f.sma(b.close, "1d")})
    assert [str(each.message) for each in caught] == []


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("seller_exhaustion", {"z_window": 961}),
        ("ema_cross", {"slow": 10**9}),
        ("rsi_reversion", {"rsi_window": 960}),
        ("donchian_breakout", {"entry_window": "52w"}),
    ],
)
def test_a_window_longer_than_the_data_gives_no_trades(name, params):
    result = Backtest(name, BARS).run(params)
    assert result.trades.empty
    assert list(result.trades.columns) == [*TRADE_COLUMNS, "mae", "mfe", "r"]
    assert result.metrics["trades"] == 0
    assert (result.equity == 10_000).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"bars": BARS.drop(columns="low")}, "no 'low' column"),
        ({"bars": BARS.reset_index(drop=True)}, "no times"),
        ({"bars": BARS[:0]}, "no bars"),
        ({"bars": BARS[:1]}, "only one bar"),
        ({"bars": BARS[:3].set_axis(BARS.index[[0, 1, 1]])}, "row 2.*row 1|row 1.*row 2|rows 1 and 2"),
        ({"bars": candles([1, 2, (3, 3, 3, math.nan)])}, "row 2: the close is missing"),
        ({"bars": candles([1, (2, math.inf, 2, 2)])}, "row 1: the high .* not a finite number"),
        ({"bars": "prices.csv"}, "load_bars"),
        ({"cash": 0}, "cash"),
        ({"cash": math.nan}, "cash"),
        ({"costs": 5}, "Costs"),
        ({"strategy": object}, "subclass of Strategy"),
        ({"strategy": Strategy}, "needs a method rules"),
    ],
)
def test_bad_input_is_explained(arguments, message):
    with pytest.raises(InputError, match=message):
        Backtest(**{"strategy": "ema_cross", "bars": BARS} | arguments)


def test_values_set_on_an_instance_are_not_silently_ignored():
    strategy = load_strategy("ema_cross")()
    strategy.fast = 3
    with pytest.raises(InputError, match="not an instance"):
        Backtest(strategy, BARS)


def test_a_strategy_that_needs_an_absent_volume_says_so():
    with pytest.raises(InputError, match="no 'volume' column"):
        Backtest("seller_exhaustion", BARS.drop(columns="volume")).run()


def test_an_unknown_parameter_gets_near_matches():
    test = Backtest("seller_exhaustion", BARS)
    for call in (lambda: test.run({"volz": 1}), lambda: test.run_many([{}, {"volz": 1}])):
        with pytest.raises(InputError, match="Did you mean 'vol_z'"):
            call()


def test_run_refuses_a_candidate_whose_require_is_false():
    with pytest.raises(InputError, match=r"require.*fast=50, slow=20"):
        Backtest("ema_cross", BARS).run({"fast": 50, "slow": 20})


def test_reported_parameters_are_complete_and_replay_the_run():
    test = Backtest("rsi_reversion", BARS)
    result = test.run({"max_hold": "6h"})
    assert (result.params["max_hold"], result.params["rsi_window"]) == (6, 14)
    assert_same_result(test.run(result.params), result)


def test_run_many_takes_any_iterable_and_has_a_column_for_each_metric():
    test = Backtest("ema_cross", BARS)
    names = list(test.run().metrics)
    assert test.run_many({"fast": fast} for fast in (3, 4, 3)).shape == (3, len(names))
    assert test.run_many([]).columns.tolist() == names
    with pytest.raises(InputError, match="dict"):
        test.run_many(QUICK)
