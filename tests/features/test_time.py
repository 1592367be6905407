"""Longer bars, the time of day and the day's VWAP, against pandas."""

import numpy as np
import pandas as pd
import pytest
import talib

import features as f
from backtest import Backtest, InputError, Rules, Side, Window, load_bars
from tests.support.bars import candles, random_bars
from tests.support.strategies import compute, strategy_of

JOIN = {"open": "first", "high": "max", "low": "min", "close": "last", "volume": "sum", "funding": "last"}


def market(missing=0.0):
    bars = random_bars(0, 9_000)[7:]  # holds both changes of the clocks, and starts within a period
    bars["funding"] = bars.volume.where(bars.volume < 40)
    return bars[np.random.RandomState(1).random_sample(len(bars)) >= missing]


def as_seen(longer, ends, bars):
    """Each longer bar from the first of `bars` that closes when it ends, or later."""
    return longer.set_axis(ends.tz_convert("UTC")).reindex(bars.index + pd.Timedelta("1h"), method="ffill").to_numpy()


@pytest.mark.parametrize("missing", [0.0, 0.3])
@pytest.mark.parametrize(
    ("timeframe", "rule", "tz"),
    [
        ("4h", "4h", "UTC"),
        ("1d", "D", "UTC"),
        ("1d", "D", "America/New_York"),
        ("1w", "W-MON", "Europe/Berlin"),
        ("1mo", "MS", "America/New_York"),
        ("3mo", "QS", "UTC"),
        ("1y", "YS", "Asia/Tokyo"),
    ],
)
def test_longer_bars_and_their_indicators_appear_once_closed(timeframe, rule, tz, missing):
    bars = market(missing)
    longer = bars.tz_convert(tz).resample(rule, label="left", closed="left").agg(JOIN).dropna(subset="open")
    longer["ema"] = talib.EMA(longer.close, 5)
    longer["before"] = longer.high.shift()

    def define(b):
        b = b.resample(timeframe, tz=tz)
        return {name: b[name] for name in JOIN} | {"ema": f.ema(b.close, 5), "before": b.high.shift()}

    expected = as_seen(longer, longer.index + pd.tseries.frequencies.to_offset(rule), bars)
    np.testing.assert_allclose(f.build_features(bars, define), expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("timeframe", "rule", "start", "ahead"),
    [("1d", "D", "17:00", 7), ("1d", "D", "09:00", -9), ("1w", "W-MON", "17:00", 7), ("1mo", "MS", "17:00", 7)],
)
def test_days_that_start_at_another_hour(timeframe, rule, start, ahead):
    bars, tz, ahead = market(0.1), "America/New_York", pd.Timedelta(hours=ahead)
    dated = bars.set_axis(bars.index.tz_convert(tz).tz_localize(None) + ahead)
    longer = dated.assign(day=dated.index.day).resample(rule, label="left", closed="left").agg(JOIN | {"day": "first"})

    def define(b):
        b = b.resample(timeframe, start=start, tz=tz)
        return {name: b[name] for name in JOIN} | {"day": f.day(b)}

    ends = (longer.index + pd.tseries.frequencies.to_offset(rule) - ahead).tz_localize(tz)
    np.testing.assert_array_equal(f.build_features(bars, define), as_seen(longer, ends, bars))


def test_shorter_bars_count_from_the_start_of_the_day():
    opens = compute(candles(range(9)), lambda f, b: b.resample("4h", start="10:00", tz="Asia/Tokyo").open)
    np.testing.assert_array_equal(opens, [0, 0, 0, 0, 1, 1, 1, 1, 5])


@pytest.mark.parametrize(("timeframe", "rule"), [("1mo", "MS"), ("3mo", "QS"), ("1y", "YS")])
def test_a_file_is_resampled_to_months_too(timeframe, rule):
    expected = market().resample(rule).agg(JOIN)[:-1]  # the last is unfinished
    found = load_bars(market(), timeframe=timeframe)
    pd.testing.assert_frame_equal(found, expected, check_freq=False, check_names=False)


@pytest.mark.parametrize("tz", ["UTC", "Asia/Kolkata"])
def test_minute_day_and_month(tz):
    bars = random_bars(0, 900, freq="607min")
    table = f.build_features(bars, lambda b: {each.__name__: each(b, tz=tz) for each in (f.minute, f.day, f.month)})
    for name, values in table.items():
        np.testing.assert_array_equal(values, getattr(bars.index.tz_convert(tz), name))


def test_a_duration_on_longer_bars_counts_those_bars():
    by_time, by_bars = (compute(market(), lambda f, b, n=n: f.sma(b.resample("4h").close, n)) for n in ("1d", 6))
    np.testing.assert_array_equal(by_time, by_bars)


def test_mixed_with_the_data_s_own_bars_a_series_counts_those():
    bars = candles([1, 2, 3, 9, 5, 10, 7, 8, 1])
    table = f.build_features(
        bars,
        lambda b: {
            "level": (level := b.resample("2h").open),
            "lagged": (level + 0 * b.resample("1h").close).shift(),
            "cross": f.cross_below(b.close, level),
            "two": level - b.resample("4h").open,
        },
    )
    nan = np.nan
    np.testing.assert_array_equal(table["level"], [nan, 1, 1, 3, 3, 5, 5, 7, 7])
    np.testing.assert_array_equal(table["lagged"], [nan, nan, 1, 1, 3, 3, 5, 5, 7])
    np.testing.assert_array_equal(table["cross"], [nan, 0, 0, 0, 0, 0, 0, 0, 1])
    np.testing.assert_array_equal(table["two"], [nan, nan, nan, 2, 2, 4, 4, 2, 2])


def test_a_stray_bar_cannot_enter_a_longer_bar_that_was_already_shown():
    minutes = [0, 15, 30, 45, 50, 60, 75, 90, 105]
    bars = candles([1, 1, 1, 1, 99, 2, 2, 2, 2]).set_axis(pd.Timestamp("2024") + pd.to_timedelta(minutes, "m"))
    np.testing.assert_array_equal(compute(bars, lambda f, b: b.resample("1h").high)[3:], [1, 1, 1, 1, 1, 99])


def test_a_signal_of_longer_bars_is_filled_at_the_open_after_their_close():
    def define(kit, bars):
        return Rules(long=Side(bars.resample("4h").close > 5))

    trades = Backtest(strategy_of(define), candles([1, 1, 1, 1, 9, 9, 9, 9, 9, 9])).run().trades
    assert trades["entry_time"].dt.hour.tolist() == [8]


@pytest.mark.parametrize("tz", ["UTC", "America/New_York", "Asia/Kolkata"])
def test_hour_weekday_and_vwap(tz):
    bars = market(0.1)
    bars.loc[bars.index[::37], "volume"] = np.nan
    local = bars.index.tz_convert(tz)
    table = f.build_features(bars, lambda b: {each.__name__: each(b, tz=tz) for each in (f.hour, f.weekday, f.vwap)})
    np.testing.assert_array_equal(table[["hour", "weekday"]], np.column_stack([local.hour, local.day_of_week]))
    value = (bars.high + bars.low + bars.close) / 3 * bars.volume
    expected = value.groupby(local.date).cumsum() / bars.volume.groupby(local.date).cumsum()
    np.testing.assert_allclose(table["vwap"], expected, rtol=1e-11)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda b: b.resample("90m").close, "multiple"),
        (lambda b: b.resample("15m").close, "multiple"),
        (lambda b: b.resample("1.5mo").close, "whole number"),
        (lambda b: b.resample("1d", start="5pm").close, "'17:00'"),
        (lambda b: b.resample("5h", start="17:00").close, "divides a day"),
        (lambda b: b.session("09:00-12:00").bars.resample("1w").close, "cannot be resampled"),
        (lambda b: b.resample(4).close, "duration"),
        (lambda b: b.resample("4h", tz="Asia/Tokyo").close, "whole days"),
        (lambda b: f.hour(b, tz="America/NewYork"), "Did you mean 'America/New_York'"),
        (lambda b: f.hour(b.close), "bars themselves"),
        (lambda b: b["fundng"], "Did you mean 'funding'"),
        (lambda b: b["@time"], "no '@time' column"),
        (lambda b: b.close > f.bollinger(b.close), r"Choose one with \.upper or \.middle or \.lower"),
    ],
)
def test_a_mistake_is_explained(mistake, message):
    with pytest.raises(InputError, match=message):
        compute(market()[:30], lambda f, b: mistake(b))


def test_bars_without_times_say_so():
    with pytest.raises(InputError, match="DatetimeIndex"):
        compute(market().reset_index(drop=True), lambda f, b: f.vwap(b))


@pytest.mark.parametrize("average", [f.ema, f.sma, f.indicator(lambda values, window: values - window / 48)])
def test_a_parameter_declared_as_a_duration_is_no_window_on_longer_bars(average):
    def run(window, timeframe):
        def define(kit, bars, n):
            rising = average(bars.resample(timeframe).close, n) > bars.resample("1d").close
            return Rules(long=Side(rising, max_hold=n, cooldown=n))

        return Backtest(strategy_of(define, n=window), market()).run().metrics

    with pytest.raises(InputError, match=r"'n' is declared as a duration, which became 48 bars of 1h, .* bars of 4h"):
        run(Window("1d", "3d"), "4h")
    assert run(Window("1d", "3d"), "1h") == run(Window(24, 72), "1h") != run(Window(24, 72), "4h")
