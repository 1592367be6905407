"""Markets that close: when their last longer bar is complete, and what a duration comes to on them."""

import warnings

import pandas as pd
import pytest

import features as f
from backtest import Backtest, Engine, Rules, Side, Window, load_bars, optimize
from backtest.errors import DataWarning
from tests.support.bars import market_hours, random_bars
from tests.support.strategies import strategy_of

STOCK, FUTURE = market_hours("09:30", "16:00"), market_hours("18:00", "17:00")
DAILY = random_bars(1, 700, price=1000, freq="B")


@pytest.mark.parametrize(
    ("bars", "timeframe", "until", "last"),
    [
        (STOCK, "1d", "2024-02-14 16:00", "2024-02-14"),
        (STOCK, "1d", "2024-02-14 15:30", "2024-02-13"),
        (STOCK, "1d", "2024-03-11 16:00", "2024-03-11"),  # the first day of summer time
        (STOCK, "1d", "2024-11-04 15:00", "2024-11-01"),  # the first of winter time, at the old close in UTC
        (STOCK, "1d", "2024-11-04 16:00", "2024-11-04"),
        (STOCK["2024-02-12":], "1d", "2024-02-14 16:00", "2024-02-14"),
        (STOCK, "4h", "2024-02-14 16:00", "2024-02-14 20:00"),
        (STOCK, "4h", "2024-02-14 15:30", "2024-02-14 16:00"),
        (STOCK, "1w", "2024-02-16 16:00", "2024-02-12"),
        (STOCK, "1w", "2024-02-15 16:00", "2024-02-05"),
        (FUTURE, "1d", "2024-02-16 17:00", "2024-02-16"),
        (FUTURE, "1d", "2024-02-15 17:00", "2024-02-14"),  # it opens again before midnight in UTC
        (DAILY, "1w", "2024-02-16 12:00", "2024-02-12"),
        (DAILY, "1w", "2024-02-15 12:00", "2024-02-05"),
        (random_bars(1, 2000), "1d", "2024-02-16 18:00", "2024-02-15"),
    ],
)
def test_the_last_longer_bar_is_complete_at_the_usual_close(bars, timeframe, until, last):
    known = bars[bars.index < pd.Timestamp(until, tz="America/New_York")]
    assert load_bars(known, timeframe=timeframe).index[-1] == pd.Timestamp(last, tz="UTC")


def strategy(window=5, hold=5, n=(2, 9)):
    def define(kit, bars, n):
        return Rules(long=Side(bars.close > f.sma(bars.close, window) + 0 * f.sma(bars.close, n), max_hold=hold))

    return strategy_of(define, n=Window(*n))


def warnings_of(work):
    with warnings.catch_warnings(record=True, action="always") as caught:
        work()
    return [str(each.message) for each in caught if each.category is DataWarning]


@pytest.mark.parametrize(
    ("written", "params"),
    [({"window": "52w"}, {}), ({"hold": "52w"}, {}), ({"n": ("52w", "52w")}, {"n": "52w"}), ({}, {"n": "52w"})],
)
def test_a_long_duration_warns_once_wherever_it_is_written(written, params):
    test = Backtest(strategy(**written), DAILY)
    (warning,) = warnings_of(lambda: (test.run_many([params]), test.run(params)))
    assert "52w is 364 bars, where about 260 were" in warning


def test_a_search_and_build_features_warn_too():
    with Engine(workers=1, device="cpu") as engine:
        test = Backtest("seller_exhaustion", STOCK)
        assert len(warnings_of(lambda: optimize(test, population=4, generations=2, seed=1, engine=engine))) == 1
    (warning,) = warnings_of(lambda: f.build_features(STOCK, lambda b: {"high": f.highest(b.high, "2d")}))
    assert "2d is 96 bars, where about 26 were" in warning


@pytest.mark.parametrize(
    ("bars", "window"),
    [
        (random_bars(1, 700, freq="D"), "52w"),
        (random_bars(1, 3000).sample(frac=0.7, random_state=1).sort_index(), "2w"),
        (random_bars(1, 200, freq="7D"), "52w"),
        (DAILY, "5d"),
        (DAILY, 364),
        (STOCK, "2h"),
        (FUTURE, "1d"),
    ],
)
def test_no_warning_where_it_makes_no_difference(bars, window):
    assert warnings_of(Backtest(strategy(window), bars).run) == []
