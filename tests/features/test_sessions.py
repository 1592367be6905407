"""Sessions, against pandas and worked out by hand."""

import numpy as np
import pandas as pd
import pytest

import features as f
from backtest import InputError
from features.sessions import end_of
from tests.support.bars import candles, random_bars

pytestmark = pytest.mark.filterwarnings("ignore::features.errors.DataWarning")
NEW_YORK = "America/New_York"
PARTS = ("active", "first", "last", "minutes", "open", "high", "low")
JOIN = {"open": "first", "high": "max", "low": "min", "close": "last", "volume": "sum"}


def parts_of(bars, hours, tz="UTC", **options):
    def define(b):
        day = b.session(hours, tz=tz)
        joined = {f"bars.{name}": day.bars[name] for name in JOIN} | {"bars.sma": f.sma(day.bars.close, 3).shift()}
        own = {name: getattr(day, name) for name in PARTS}
        return own | joined | {"vwap": f.vwap(b, session=day), "end": end_of(day)}

    return f.build_features(bars, define, **options)


def at(*times):
    return candles(range(1, len(times) + 1), volume=1.0).set_axis(pd.DatetimeIndex(times, tz="UTC"))


@pytest.mark.parametrize("missing", [0.0, 0.3])
@pytest.mark.parametrize(
    ("start", "end", "tz"),
    [
        ("09:30", "16:00", NEW_YORK),
        ("18:00", "17:00", NEW_YORK),
        ("17:00", "17:00", NEW_YORK),
        ("22:15", "06:45", "Europe/London"),
        ("00:00", "24:00", "UTC"),
    ],
)
def test_against_pandas(start, end, tz, missing):
    bars = random_bars(0, 15_500, freq="30min")[25:]  # holds both changes of the clocks
    bars = bars[np.random.RandomState(1).random_sample(len(bars)) >= missing]
    table, closes = parts_of(bars, f"{start}-{end}", tz), bars.index + pd.Timedelta("30min")

    opening, closing = pd.Timedelta(f"{start}:00"), pd.Timedelta(f"{end}:00")
    dates = (bars.index.tz_convert(tz).tz_localize(None) - opening).normalize()
    starts = (dates + opening).tz_localize(tz)
    ends = (dates + closing + pd.Timedelta(days=int(closing <= opening))).tz_localize(tz)
    active = bars.index < ends
    inside, key = bars[active], ends[active]
    days, typical = inside.groupby(key), (inside.high + inside.low + inside.close) / 3
    expected = {
        "active": pd.Series(active, bars.index),
        "first": pd.Series(active & ~ends.duplicated(), bars.index),
        "last": pd.Series(active & (closes >= ends), bars.index),
        "minutes": pd.Series((closes - starts) / pd.Timedelta("1min"), bars.index)[active],
        "open": days.open.transform("first"),
        "high": days.high.cummax(),
        "low": days.low.cummin(),
        "vwap": (typical * inside.volume).groupby(key).cumsum() / days.volume.cumsum(),
        "end": pd.Series(key.as_unit("us").asi8, inside.index),
    }
    joined = days.agg(JOIN)
    joined["sma"] = joined.close.rolling(3).mean().shift()
    for name, values in joined.tz_convert("UTC").reindex(closes, method="ffill").set_axis(bars.index).items():
        expected[f"bars.{name}"] = values
    for name, values in table.items():
        np.testing.assert_allclose(values, expected[name].reindex(bars.index).astype(float), rtol=1e-11, err_msg=name)


def test_a_bar_is_in_the_session_if_it_starts_within_it():
    table = parts_of(candles([1, 2, 3, 4, 5]), "00:30-02:30")
    assert table["active"].tolist() == [0, 1, 1, 0, 0]
    assert table["last"].tolist() == [0, 0, 1, 0, 0]
    np.testing.assert_array_equal(table["minutes"], [np.nan, 90, 150, np.nan, np.nan])
    np.testing.assert_array_equal(table["bars.close"], [np.nan, np.nan, 3, 3, 3])


def test_the_last_bar_comes_from_the_clock():
    table = parts_of(at("2024-01-01 09:00", "2024-01-01 10:00", "2024-01-02 09:00", "2024-01-02 10:00"), "09:00-12:00")
    assert table["last"].tolist() == [0, 0, 0, 0]
    np.testing.assert_array_equal(table["bars.close"], [np.nan, np.nan, 2, 2])


def test_a_stray_bar_cannot_enter_a_session_s_bar_that_was_already_shown():
    bars = at(*(f"2024-01-01 {time}" for time in ("09:00", "10:00", "10:10", "11:00", "12:00")))
    np.testing.assert_array_equal(parts_of(bars, "09:00-11:00")["bars.high"], [np.nan, 2, 2, 2, 2])


@pytest.mark.parametrize(
    ("date", "hours", "active"),
    [
        ("2024-03-10", "02:30-04:00", ["07:00", "07:30"]),  # 02:30 never comes, so it starts when the clock passes it
        ("2024-03-10", "02:00-03:00", []),
        ("2024-11-03", "00:30-01:30", ["04:30", "05:00"]),  # 01:30 comes twice, and the first counts
        ("2024-11-03", "01:30-02:00", ["05:30", "06:00", "06:30"]),
    ],
)
def test_hours_in_which_the_clocks_change(date, hours, active):
    bars = random_bars(0, 24).set_axis(pd.date_range(date, periods=24, freq="30min", tz="UTC"))
    table = parts_of(bars, hours, NEW_YORK)
    assert table.index[table["active"] == 1].strftime("%H:%M").tolist() == active
    assert table["bars.close"].notna().any() == bool(active)


def test_the_same_hours_are_the_same_session():
    def define(b):
        assert b.session("9:00-24:00") is b.session("09:00 - 00:00") is not b.session("09:00-24:00", tz=NEW_YORK)
        return {"close": b.close}

    f.build_features(candles([1, 2]), define)


@pytest.mark.parametrize(
    ("freq", "mistake", "message"),
    [
        ("1h", lambda b: b.session("0930-1600"), "'09:30'"),
        ("1h", lambda b: b.session("09:30-24:30"), "'09:30'"),
        ("1h", lambda b: b.session("09:30"), "'09:30-16:00'"),
        ("1h", lambda b: b.session("09:30-16:00", tz="NewYork"), "time zone"),
        ("1h", lambda b: b.resample("2h").session("09:30-16:00"), "own bars"),
        ("1D", lambda b: b.session("09:30-16:00"), "shorter than a day"),
        ("1h", lambda b: f.vwap(b, session="09:30-16:00"), "Expected a session"),
        ("1h", lambda b: f.vwap(b.resample("2h"), session=b.session("09:30-16:00")), "was made of"),
        ("1h", lambda b: f.vwap(b, tz=NEW_YORK, session=b.session("09:30-16:00")), "no tz"),
    ],
)
def test_a_mistake_is_explained(freq, mistake, message):
    with pytest.raises(InputError, match=message):
        f.build_features(candles([1, 2, 3], freq=freq), mistake)
