"""Daily bars give what the same bars at midnight in UTC give, however they are stamped."""

import warnings

import numpy as np
import pandas as pd
import pytest

import features as f
from backtest import Backtest, Engine, load_bars, optimize, walk_forward
from backtest.data import ReadOptions, read_bars
from backtest.errors import DataWarning
from features.trading_dates import date_index
from tests.support.bars import random_bars
from ui.report.months import monthly_returns

WEEKDAYS = pd.bdate_range("2024-01-03", "2024-12-31", unit="ns")
STAMPS = {
    **{zone: (zone, 0) for zone in ("Europe/Berlin", "Europe/London", "Europe/Moscow", "Asia/Kolkata", "Asia/Tokyo")},
    **{zone: (zone, 0) for zone in ("Australia/Sydney", "Australia/Adelaide", "Pacific/Auckland", "America/New_York")},
    "at the open": ("America/New_York", 9.5),
    "at the close": ("America/New_York", 16),
    "at a close without its zone": ("UTC", 16),
    "forex": ("America/New_York", -7),
}


def daily(zone="UTC", hours=0, dates=WEEKDAYS, seed=1):
    index = (dates + pd.Timedelta(hours=hours)).tz_localize(zone)
    return random_bars(seed, len(dates), price=1000).set_axis(index)


@pytest.fixture(params=STAMPS.values(), ids=STAMPS)
def bars(request):
    return daily(*request.param)


def by_date(b):
    week = b.resample("1w")
    return {"day": f.weekday(b), "close": week.close, "high": week.high, "first day": f.weekday(week)}


def test_the_weekday_and_weekly_bars(bars):
    table = f.build_features(bars, by_date)
    np.testing.assert_array_equal(table["day"], WEEKDAYS.day_of_week)
    np.testing.assert_array_equal(table, f.build_features(daily(), by_date))
    for count in (5, 9, 70):
        np.testing.assert_array_equal(f.build_features(bars[:count], by_date), table[:count])


def test_a_span_of_dates_and_the_same_as_instants(bars):
    equity = Backtest("ema_cross", bars, start="2024-06-04", end="2024-07").run().equity
    assert equity.index.equals(bars.index[(WEEKDAYS >= "2024-06-04") & (WEEKDAYS < "2024-08")].tz_convert("UTC"))
    start, end = (time.isoformat() for time in equity.index[[0, -1]])
    assert Backtest("ema_cross", bars, start=start, end=end).run().equity.equals(equity)


def test_gaps_resampling_and_months(bars):
    ours, plain = (read_bars(each, ReadOptions(timeframe="1w")) for each in (bars, daily()))
    pd.testing.assert_frame_equal(ours.bars, plain.bars)
    assert (ours.description["gaps"]["count"], ours.description["gaps"]["unusual"]) == (52, 0)
    assert ours.description["warnings"] == []
    pd.testing.assert_frame_equal(monthly_returns(load_bars(bars).close), monthly_returns(daily().close))


@pytest.mark.parametrize("frequency", ["W-MON", "W-FRI", "MS"])
@pytest.mark.parametrize("stamp", ["Europe/Berlin", "Europe/London", "Asia/Tokyo", "at the open", "at the close"])
def test_longer_bars(frequency, stamp):
    dates = pd.date_range("2024-01-01", periods=200, freq=frequency, unit="ns")
    assert date_index(daily(*STAMPS[stamp], dates=dates).index).tz_localize(None).equals(dates)


@pytest.mark.parametrize("frequency", ["D", "MS"])
@pytest.mark.parametrize("first", ["2024-01-01", "2024-07-01"])
def test_months_and_markets_that_never_close(frequency, first):
    dates = pd.date_range(first, periods=200, freq=frequency, unit="ns")
    zones = "Europe/London Europe/Berlin Europe/Athens Europe/Moscow Asia/Dubai Asia/Kathmandu Asia/Tokyo"
    for stamp in [STAMPS["at the open"], STAMPS["forex"], *((zone, 0) for zone in zones.split())]:
        assert date_index(daily(*stamp, dates=dates).index).tz_localize(None).equals(dates), stamp


def test_a_week_from_sunday_to_thursday():
    dates = pd.bdate_range("2024-01-01", periods=50, freq="C", weekmask="Sun Mon Tue Wed Thu", unit="ns")
    for hours in (0, 10):
        assert date_index(daily("Asia/Riyadh", hours, dates).index).tz_localize(None).equals(dates)


def test_a_named_zone_moves_no_bar_twice():
    def define(b):
        return {"day": f.weekday(b, tz="Asia/Tokyo"), "close": b.resample("1w", tz="Asia/Tokyo").close}

    tokyo = daily("Asia/Tokyo")
    np.testing.assert_array_equal(f.build_features(tokyo, define), f.build_features(tokyo, by_date)[["day", "close"]])
    weeks = load_bars(tokyo.tz_localize(None), timeframe="1w", tz="Asia/Tokyo")
    np.testing.assert_array_equal(weeks, load_bars(daily(), timeframe="1w"))


@pytest.mark.parametrize("search", [optimize, lambda *a, **k: walk_forward(*a, train="120d", test="70d", **k)])
def test_two_markets_meet_by_date(search):
    def run(east, west):
        bars = daily(*east, WEEKDAYS.delete([30, 207, 208])), daily(*west, WEEKDAYS.delete([31, 100]), seed=2)
        tests = {name: Backtest("ema_cross", each) for name, each in zip("EW", bars, strict=True)}
        with Engine(workers=1, device="cpu") as engine:
            return search(tests, population=4, generations=1, min_trades=1, seed=1, engine=engine)

    ours, plain = run(STAMPS["Asia/Tokyo"], STAMPS["at the close"]), run(("UTC", 0), ("UTC", 0))
    pd.testing.assert_series_equal(ours.holdout.equity, plain.holdout.equity, check_exact=True)
    assert ours.evidence["timing"] == plain.evidence["timing"]


def test_a_clock_change_is_no_gap(tmp_path):
    daily("Europe/Berlin")[40:80].rename_axis("Date").to_csv(tmp_path / "bars.csv")
    with warnings.catch_warnings(action="error", category=DataWarning):
        assert load_bars(tmp_path / "bars.csv").index[0] == pd.Timestamp("2024-02-27 23:00Z")
