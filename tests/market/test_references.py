"""Backtests that look at references."""

import pandas as pd
import pytest

import features as f
from backtest import Backtest, InputError, Int, Rules, Side, Window
from backtest.backtester import backtester_of
from backtest.errors import DataWarning
from backtest.market.market import Span
from features.series import TIME
from tests.support.bars import random_bars
from tests.support.strategies import strategy_of

HOURS, DAYS = random_bars(0, 24 * 40, price=500), random_bars(1, 60, price=500, freq="1D")


def filtered(kit, bars, n):
    index = bars.market("INDEX").close
    average = f.sma(index, n)
    return Rules(long=Side((index > average) & (bars.volume < 20), max_hold=3), plot={"average": average})


Filtered = strategy_of(filtered, n=Int(2, 9, default=3))


def test_it_trades_as_if_the_reference_were_a_column():
    average = DAYS.close.rolling(3).mean()
    known = (DAYS.close - average).shift(23, freq="h").reindex(HOURS.index, method="ffill")
    by_column = strategy_of(lambda kit, bars: Rules(long=Side((bars["lead"] > 0) & (bars.volume < 20), max_hold=3)))
    test = Backtest(Filtered, HOURS, references={"INDEX": DAYS})
    trades = test.run().trades
    pd.testing.assert_frame_equal(trades, Backtest(by_column, HOURS.assign(lead=known)).run().trades)
    assert len(trades) > 20
    tester = backtester_of(test)
    plots = tester.plots(tester.markets.members[0], {"n": 3}, HOURS.index[200])
    assert plots.average[95::24].tolist() == pytest.approx(average[3:8].tolist())


@pytest.mark.parametrize(("last", "days"), [(22, 0), (23, 1), (24 * 7 + 22, 7), (24 * 7 + 23, 8)])
def test_a_span_holds_no_bar_that_closes_after_it(last, days):
    part = backtester_of(Backtest(Filtered, HOURS, references={"INDEX": DAYS})).between(Span(5, last))
    (held,), (reference,) = part.jobs[0].references, part.markets.references
    assert len(held.columns[TIME]) == len(reference.bars) == days
    changed = DAYS.mul([1.0] * days + [2.0] * (len(DAYS) - days), axis=0)
    other = backtester_of(Backtest(Filtered, HOURS, references={"INDEX": changed})).between(Span(5, last))
    assert other.markets.references[0].digest() == reference.digest()
    pd.testing.assert_series_equal(other.run({}).equity, part.run({}).equity)


def test_it_shares_the_calendar_only_if_it_keeps_that_exchange_s_days():
    every_day = random_bars(2, 14, freq="1D").shift(35, freq="D")
    weekdays = every_day[every_day.index.day_of_week < 5]

    def define(bars):
        return {name: f.sum(bars.market(name).close * 0 + 1, "1w") for name in ("stock", "coin")}

    table = f.build_features(weekdays, define, calendar="XNYS", references={"stock": weekdays, "coin": every_day})
    assert table.iloc[-1].to_dict() == {"stock": 5, "coin": 7}


def test_markets_that_are_traded_apart_know_their_names_and_share_references():
    def one_of(define, **references):
        strategy = strategy_of(lambda kit, bars: Rules(long=Side(define(bars), max_hold=3)))
        tests = {name: Backtest(strategy, HOURS, references=references.get(name)) for name in "AB"}
        return backtester_of(tests).run({})

    result = one_of(lambda bars: bars.is_market("B") & (bars.market("X").volume < 50), A={"X": DAYS}, B={"X": DAYS})
    assert set(result.trades["market"]) == {"B"}
    with pytest.raises(InputError, match="different bars under the reference X"):
        one_of(lambda bars: bars.volume < 9, A={"X": DAYS}, B={"X": DAYS * 2})
    for define in (lambda bars: f.rank(bars.close) == 1), (lambda bars: bars.market("B").close > 0):
        with pytest.raises(InputError, match="traded apart"):
            one_of(define)


@pytest.mark.parametrize(
    ("references", "message"),
    [
        (None, "No market or reference is named 'INDEX'. Add one"),
        ({"index": DAYS}, "There is: index"),
        ([DAYS], "bars by name"),
        ({1: DAYS}, "named 1"),
        ({"INDEX": DAYS.close}, "The reference INDEX cannot be used"),
        ({"INDEX": DAYS[45:]}, "No bar of the reference INDEX has closed"),
    ],
)
def test_mistakes_are_explained(references, message):
    with pytest.raises(InputError, match=message):
        Backtest(Filtered, HOURS, references=references).run()


def test_a_duration_parameter_is_no_window_on_another_timeframe():
    strategy = strategy_of(filtered, n=Window("2d", "9d", default="3d"))
    with pytest.raises(InputError, match="declared as a duration"):
        Backtest(strategy, HOURS, references={"INDEX": DAYS}).run()


def test_one_that_ends_early_is_warned_of():
    with pytest.warns(DataWarning, match="INDEX ends at 2024-01-20"):
        Backtest(Filtered, HOURS, references={"INDEX": DAYS[:20]})


@pytest.mark.parametrize(("bars", "is_told"), [(DAYS, True), (HOURS, False)])
def test_daily_fills_at_the_close_are_told_that_a_reference_may_close_later(bars, is_told):
    def rules(kit, bars):
        index = bars.market("INDEX")
        return Rules(long=Side(index.close > index.open, max_hold=1, fill="close"))

    result = Backtest(strategy_of(rules), bars, references={"INDEX": DAYS}).run()
    assert ("shift()" in result.notes["close"]) == is_told
