"""With an exchange's calendar: early closes, complete longer bars, and durations in trading time."""

import subprocess
import sys
from dataclasses import replace
from datetime import timedelta
from functools import cache

import exchange_calendars
import numpy as np
import pandas as pd
import pytest

import features as f
from backtest import Backtest, Engine, InputError, Rules, Side, Window, optimize
from backtest.backtester import backtester_of
from backtest.errors import DataWarning
from backtest.simulation.simulator import Simulator
from backtest.simulation.warm_up import warm_up
from backtest.validation.null_model import NullModel
from tests.support.bars import market_hours, random_bars
from tests.support.strategies import strategy_of

NEW_YORK = "America/New_York"
JOIN = {"open": "first", "high": "max", "low": "min", "close": "last", "volume": "sum"}


@cache
def traded(name, freq="30min"):
    """A bar for each half hour or day of 2024 in which the library says that the exchange trades."""
    exchange = exchange_calendars.get_calendar(name, start="2024-01-01", end="2024-12-31")
    times = exchange.sessions.tz_localize("UTC") if freq == "D" else exchange.minutes.floor(freq).unique()
    return random_bars(1, len(times), price=1000).set_axis(times)


def series(bars, define, calendar="XNYS"):
    return f.build_features(bars, lambda b: {"it": define(b)}, calendar=calendar)["it"]


def cash_session(bars):
    return bars.session("09:30-16:00", tz=NEW_YORK)


def test_a_session_ends_when_the_exchange_closes():
    bars = traded("XNYS")
    last = series(bars, lambda b: cash_session(b).last)
    assert list(last.index[last == 1]) == list(bars.groupby(bars.index.date).tail(1).index)
    assert last["2024-07-03 16:30"] == 1
    with pytest.warns(DataWarning, match="On 3 days the bars stop before a session ends.*2024-07-03.*--calendar"):
        assert series(bars, lambda b: cash_session(b).last, None).sum() == last.sum() - 3


@pytest.mark.parametrize(
    ("side", "effect"),
    [
        (lambda day: Side(day.first, session=day), "closed only at the next open"),
        (lambda day: Side(day.last), "`last` is never true"),
        (lambda day: Side(day.bars.high > 0), "a bar late"),
        (lambda day: Side(day.high > 0), None),
    ],
)
def test_a_session_that_is_cut_short_warns_of_what_that_does_to_this_strategy(side, effect):
    test = Backtest(strategy_of(lambda kit, b: Rules(long=side(cash_session(b)))), traded("XNYS"))
    warning = backtester_of(test).calendar_warning([{}])
    assert effect in warning if effect else warning is None


def test_a_lunch_break_ends_only_a_session_that_ends_in_it():
    for hours, minutes in (("09:00-12:00", 150), ("09:00-14:00", 300)):
        day = series(traded("XTKS"), lambda b, h=hours: (s := b.session(h, tz="Asia/Tokyo")).minutes * s.last, "XTKS")
        assert set(day[day > 0]) == {minutes}


def test_bars_beyond_the_exchange_s_hours():
    def define(b):
        early = b.session("04:00-09:30", tz=NEW_YORK)
        return {"cash": cash_session(b).active, "early": early.active, "close": b.resample("1d").close}

    bars = market_hours("04:00", "20:00")
    with pytest.warns(DataWarning, match="XNYS is closed during"):
        table = f.build_features(bars, define, calendar="XNYS")
    assert table.loc["2024-07-03", ["cash", "early"]].sum().tolist() == [7, 11]
    assert table.loc["2024-07-04", "cash"].sum() == 0
    assert table.loc["2024-07-03 16:30":"2024-07-05 19:00", "close"].eq(bars.close["2024-07-03 16:30"]).all()
    with pytest.raises(InputError, match=r"'1d' is: 6\d% of the bars lie outside the hours of XNYS"):
        series(bars, lambda b: f.sma(b.close, "1d"))


@pytest.mark.parametrize("freq", ["30min", "D"])
@pytest.mark.parametrize(("timeframe", "rule"), [("1d", "D"), ("1w", "W"), ("1mo", "M"), ("3mo", "Q")])
def test_a_longer_bar_is_complete_with_its_last_trading_bar(timeframe, rule, freq):
    bars = traded("XNYS", freq)
    groups = bars.assign(last=bars.index).groupby(bars.index.tz_localize(None).to_period(rule))
    expected = groups.agg(JOIN | {"last": "last"}).set_index("last").reindex(bars.index, method="ffill")
    found = f.build_features(bars, lambda b: {name: b.resample(timeframe)[name] for name in JOIN}, calendar="XNYS")
    np.testing.assert_array_equal(found[:-40], expected[:-40])  # the last week goes on into the next year


@pytest.mark.parametrize("hours_ahead", [0, 5, -9])
def test_a_weekly_signal_trades_on_monday_also_after_good_friday(hours_ahead):
    def define(kit, bars):
        week = bars.resample("1w", tz=NEW_YORK)
        return Rules(long=Side(week.close != (week.close + 0 * bars.close).shift(), max_hold=1))

    bars = traded("XNYS", "D")[:"2024-04-10"].shift(hours_ahead, freq="h")
    entries = Backtest(strategy_of(define), bars, calendar="NYSE").run().trades["entry_time"]
    dates = (entries - pd.Timedelta(hours=hours_ahead)).dt.strftime("%a %d").tolist()
    assert dates[-4:] == ["Mon 18", "Mon 25", "Mon 01", "Mon 08"]


def test_late_bars_are_warned_of_only_without_a_calendar(recwarn):
    series(traded("XNYS"), lambda b: f.sma(b.resample("1w").close, "4w") + cash_session(b).high)
    assert not recwarn
    with pytest.warns(DataWarning, match="100% of the 1w bars end.*a bar late.*--calendar"):
        series(traded("XNYS", "D"), lambda b: b.resample("1w").close, None)


@pytest.mark.filterwarnings("ignore::features.errors.DataWarning")
@pytest.mark.parametrize(("name", "seed"), [("XNYS", 0), ("CMES", 1), ("XTKS", 2)])
def test_later_bars_never_change_a_value(name, seed):
    def define(b):
        day, night = b.session("00:00-24:00"), b.session("14:15-03:00")
        longer = [b.resample("4h"), b.resample("1d", start="17:00", tz=NEW_YORK), b.resample("1w"), b.resample("1mo")]
        parts = [each[part] for each in (*longer, day.bars, night.bars) for part in ("high", "close")]
        parts += [getattr(each, part) for each in (day, night) for part in ("first", "last", "minutes", "low")]
        return dict(enumerate([*parts, f.sma(day.bars.close, "1w")]))

    random = np.random.RandomState(seed)
    strays = random_bars(seed, 60, freq="1777min")
    bars = pd.concat([traded(name)[:"2024-04-05"].sample(frac=0.9, random_state=seed), strays]).sort_index()
    bars = bars[~bars.index.duplicated()]
    whole = f.build_features(bars, define, calendar=name)
    assert whole.notna().any().all()
    for cut in (*random.randint(200, len(bars), 6), len(bars[:"2024-03-28"])):
        pd.testing.assert_frame_equal(
            f.build_features(bars[:cut], define, calendar=name), whole[:cut], check_exact=True
        )


@pytest.mark.parametrize(
    ("name", "freq", "longer", "window", "expected"),
    [
        ("XNYS", "D", "1d", "52w", 251),
        ("XNYS", "D", "1d", "1y", 252),
        ("XNYS", "D", "1d", "1mo", 21),
        ("XNYS", "D", "1d", "200d", 200),
        ("XNYS", "D", "1w", "13w", 13),
        ("XNYS", "D", "1w", "20d", 4),
        ("XNYS", "D", "1mo", "6mo", 6),
        ("XNYS", "30min", "30m", "2h", 4),
        ("XNYS", "30min", "30m", "12h", 13),
        ("XNYS", "30min", "30m", timedelta(days=2, hours=1), 28),
        ("XNYS", "30min", "30m", "1w", 65),
        ("XNYS", "30min", "1h", "1d", 7),
        ("XNYS", "30min", "1d", "2w", 10),
        ("CMES", "30min", "30m", "1d", 46),
        ("XTKS", "30min", "30m", "1d", 11),
    ],
)
def test_durations_count_trading_time(name, freq, longer, window, expected):
    def count(b):
        b = b.resample(longer)
        return f.sum(b.close == b.close, window)

    assert series(traded(name, freq), count, name).iloc[-1] == expected


def holding(**parameters):
    return strategy_of(lambda kit, bars, **values: Rules(long=Side(bars.close > 0, max_hold="2w")), **parameters)


def test_parameters_their_ranges_and_a_side_s_durations_count_trading_time():
    test = Backtest(holding(n=Window("40w", "52w")), traded("XNYS", "D"), calendar="XNYS")
    assert (test.run().params, test.run({"n": "1y"}).params) == ({"n": 222}, {"n": 252})
    assert set(test.run().trades["bars"][:-1]) == {10}
    run = optimize(test, population=40, generations=2, min_trades=1, seed=1, engine=Engine(workers=1, device="cpu"))
    assert 193 <= run.trials["n"].min() < 200 < 245 < run.trials["n"].max() <= 251


def test_the_warm_up_and_a_null_copy_know_the_calendar():
    def define(kit, bars):
        return Rules(long=Side(cash_session(bars).last & (f.sma(cash_session(bars).bars.close, 10) > 0), max_hold="1d"))

    tester = backtester_of(Backtest(strategy_of(define), traded("XNYS"), calendar="XNYS"))
    (job,), (copy,) = (
        tester.jobs,
        replace(tester, markets=NullModel(tester.markets).copy(np.random.default_rng(0))).jobs,
    )
    assert warm_up(job, {}).bars == 1 + 11 * 13
    assert list(Simulator(copy).record({}).fills["bar"]) == list(Simulator(job).record({}).fills["bar"]) != []


def test_markets_on_different_calendars_share_no_duration_as_a_parameter():
    def search(window):
        strategy = holding(n=window)
        markets = {name: Backtest(strategy, traded(name, "D"), calendar=name) for name in ("XNYS", "XLON")}
        return optimize(markets, population=4, generations=1, min_trades=1, engine=Engine(workers=1, device="cpu"))

    assert search(Window(2, 9)).best.metrics["trades"] > 30
    with pytest.raises(InputError, match="calendars differ"):
        search(Window("1w", "2w"))


@pytest.mark.parametrize(
    ("bars", "calendar", "message"),
    [
        (lambda: traded("XNYS").shift(-5, freq="h"), "XNYS", "do not fit the calendar XNYS.*--tz"),
        (lambda: traded("XNYS").shift(1, freq="h"), "XNYS", "do not fit"),
        (lambda: traded("XNYS"), "XTKS", "do not fit"),
        (lambda: random_bars(0, 99, freq="D"), "XNYS", "closed during 32 of the 99 bars, first at 2024-01-01"),
        (lambda: traded("XNYS"), "CMES", "cover only 28% of the hours"),
        (lambda: traded("XNYS").shift(-4000, freq="D"), "XSAU", "knows no day before 2021-01-01"),
        (lambda: traded("XNYS"), "NYSEE", "Did you mean 'NYSE'"),
        (lambda: traded("XNYS"), 5, "Unknown calendar"),
    ],
)
def test_bars_that_do_not_fit_are_refused(bars, calendar, message):
    with pytest.raises(InputError, match=message):
        Backtest("seller_exhaustion", bars(), calendar=calendar)


def test_the_library_is_imported_only_for_a_calendar():
    code = "import sys, backtest.runs; sys.exit('exchange_calendars' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
