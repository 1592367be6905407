import numpy as np
import pandas as pd
import pytest

import features as f
from backtest import Add, Backtest, Level, Rules, Side, Target
from tests.support.bars import random_bars, times
from tests.support.strategies import strategy_of
from ui.charts.equity import drawdown_chart, equity_chart
from ui.charts.prices import MOST_TRADES, price_chart, price_note
from ui.charts.search import fitness_chart
from ui.charts.thinning import MOST_CANDLES, MOST_POINTS, candles, extremes, thin
from ui.report.html import render
from ui.report.months import monthly_returns
from ui.sections.model import MonthlyReturns
from ui.sections.search import Progress


def trace(figure, name):
    (found,) = [each for each in figure.data if each.name == name]
    return found


def trades_at(bars, returns):
    at = bars.index[: len(returns)]
    same = {"side": "long", "entry_price": 100.0, "reason": "time", "pnl": returns, "return": returns}
    return pd.DataFrame({"entry_time": at, "exit_time": at, "exit_price": 100 * (1 + returns), **same})


@pytest.mark.parametrize("count", [1, MOST_POINTS, MOST_POINTS + 1, 500_003])
def test_thinning_keeps_both_ends_and_every_spike(count):
    values = np.random.default_rng(count).random(count)
    spikes = np.arange(7, count, 5_000)
    values[spikes] = np.where(np.arange(len(spikes)) % 2, 9.0, -9.0)
    kept = extremes(values, MOST_POINTS)
    assert len(kept) <= MOST_POINTS
    assert (np.diff(kept) > 0).all()
    assert {0, count - 1, values.argmin(), values.argmax(), *spikes} <= set(kept)


def test_thinning_leaves_a_long_gap_open():
    series = pd.Series(1.0, index=times(50_000))
    series.iloc[20_000:30_000] = np.nan
    assert thin(series).isna().any()


def test_merged_candles_are_those_of_a_longer_timeframe():
    bars = random_bars(1, 24 * MOST_CANDLES - 5)
    days = bars.resample("1D").agg({"open": "first", "high": "max", "low": "min", "close": "last"})
    pd.testing.assert_frame_equal(candles(bars), days, check_freq=False)


def test_the_drawdown_and_equity_keep_a_dip_of_one_bar():
    equity = pd.Series(np.linspace(100, 200, 100_000), index=times(100_000))
    equity.iloc[33_333] = equity.iloc[33_332] * 0.6
    assert min(trace(drawdown_chart(equity), "Drawdown").y) == pytest.approx(-0.4)
    assert min(trace(equity_chart(equity, equity), "Strategy").y) == equity.min()


def test_buy_and_hold_starts_from_the_cash_at_the_spans_first_close():
    close = pd.Series([1.0, 2.0, 3.0, 1.0, 9.0], index=times(5))
    figure = equity_chart(pd.Series(100.0, index=close.index[1:4]), close)
    assert list(trace(figure, "Buy and hold").y) == [100, 150, 50]


def test_months_and_years_compound_from_the_close_before_them():
    days = ["2023-11-15", "2023-11-30", "2023-12-31", "2024-02-01", "2024-03-05", "2024-04-05"]
    equity = pd.Series([100.0, 110.0, 99.0, 198.0, 0.0, 0.0], index=pd.to_datetime(days, utc=True))
    expected = {
        (2023, "Nov"): 0.1,
        (2023, "Dec"): -0.1,
        (2023, "Year"): -0.01,
        (2024, "Feb"): 1.0,
        (2024, "Mar"): -1.0,
        (2024, "Year"): -1.0,
    }
    assert monthly_returns(equity).stack().dropna().to_dict() == pytest.approx(expected)
    assert '"evo-loss evo-shade-1">-10.0%<' in render(MonthlyReturns(equity))


def test_stops_and_targets_are_drawn_where_there_are_any():
    bars = random_bars(1, 50)
    trades = trades_at(bars, np.array([0.1, -0.1])).assign(stop=[np.nan, 95.0], target=np.nan)
    figure = price_chart(bars, trades)
    assert trace(figure, "Stop").y == (95.0, 95.0, None)
    assert trace(figure, "Stop").x[0] == "2024-01-01T01:00:00.000"
    assert "Target" not in [each.name for each in figure.data]


def test_every_fill_is_marked_and_the_levels_are_drawn_as_they_move():
    def rules(kit, bars):
        targets = [Target(Level.distance(2), share=0.5), Level.distance(9)]
        options = {"quantity": 2, "trail": Level.distance(3), "target": targets, "add": Add(Level.distance(1))}
        return Rules(long=Side(bars.close > bars.open, **options), short=Side(bars.close < bars.open, **options))

    bars = random_bars(1, 300, price=1000)
    result = Backtest(strategy_of(rules), bars).run()
    figure = price_chart(bars, result.trades, fills=result.fills, levels=result.bar_levels)

    def points(*names):
        drawn = [point for name in names for point in zip(trace(figure, name).x, trace(figure, name).y, strict=True)]
        return sorted((pd.Timestamp(str(x), tz="UTC"), y) for x, y in drawn if x)

    fills = result.fills.groupby(result.fills["reason"].where(lambda each: each.isin(["entry", "add"]), "exit"))
    names = {"entry": ["Long entry", "Short entry"], "add": ["Add"]}
    names["exit"] = ["Partial exit", "Exit with a gain", "Exit with a loss"]
    for kind, rows in fills:
        assert points(*names[kind]) == sorted(zip(rows["time"], rows["price"], strict=True))
    assert len(points(*names["exit"][1:])) == len(result.trades)
    for name, role in (("Stop", "stop"), ("Target", "target"), ("Next add", "add")):
        expected = result.bar_levels[role].dropna()
        assert pd.Series(dict(points(name))).reindex(expected.index).ffill().tolist() == expected.tolist()
    assert trace(figure, "Stop").y.count(None) == len(result.trades) < result.bar_levels["stop"].nunique()


def test_a_reversal_at_the_close_does_not_join_the_stops_of_two_trades():
    def rules(kit, bars):
        up, down, options = bars.close > bars.open, bars.close < bars.open, {"fill": "close", "stop": Level.distance(9)}
        return Rules(long=Side(up, exit=down, **options), short=Side(down, exit=up, **options))

    bars = random_bars(1, 60, price=1000)
    result = Backtest(strategy_of(rules), bars).run()
    stops = pd.Series(trace(price_chart(bars, result.trades, fills=result.fills, levels=result.bar_levels), "Stop").y)
    strokes = stops.dropna().groupby(stops.isna().cumsum()).unique()
    assert [list(each) for each in strokes] == [[stop] for stop in result.levels["stop"]]


def test_a_stop_that_moves_on_very_many_bars_is_thinned():
    bars = random_bars(1, 9_000)
    trades = trades_at(bars, np.array([0.1])).assign(exit_time=bars.index[-1])
    fills = pd.DataFrame({"time": bars.index[[0, -1]], "quantity": [1, -1], "price": 1.0, "reason": ["entry", "end"]})
    levels = pd.DataFrame({"stop": np.arange(9_000.0)}, bars.index)
    stop = trace(price_chart(bars, trades, fills=fills, levels=levels), "Stop").y
    assert (stop[0], *stop[-2:]) == (0, 8_999, None)
    assert len(stop) <= MOST_POINTS + 3


def test_of_very_many_trades_the_extremes_are_marked_and_that_is_said():
    bars, returns = random_bars(1, 9_000), np.random.default_rng(1).normal(0, 0.01, 8_000)
    figure = price_chart(bars, trades := trades_at(bars, returns))
    assert len(trace(figure, "Long entry").x) <= MOST_TRADES
    assert min(trace(figure, "Exit with a loss").y) == trades["exit_price"].min()
    assert "Of 8,000 trades" in price_note(bars, trades)


def test_a_series_on_another_scale_gets_its_own_panel():
    bars = random_bars(1, 300, price=5_000)
    plots = pd.DataFrame({"mean": bars["close"].rolling(20).mean(), "rsi": 50.0})
    figure = price_chart(bars, plots=plots)
    assert (trace(figure, "mean").yaxis, trace(figure, "rsi").yaxis) == ("y", "y2")


def test_an_oscillator_among_the_prices_is_told_from_a_band_around_them():
    bars = random_bars(1, 3_000, price=50, step=0.2)
    plots = f.build_features(
        bars, lambda b: {"rsi": f.rsi(b.close, 14), "band": b.high + 3 * f.atr(b, 14)}, device="cpu"
    )
    figure = price_chart(bars, plots=plots)
    assert (trace(figure, "band").yaxis, trace(figure, "rsi").yaxis) == ("y", "y2")


def test_a_flag_stays_below_prices_near_one_and_only_like_series_share_a_panel():
    bars = random_bars(1, 300, price=1.05, step=0.001)
    wave = np.sin(np.arange(300) / 9)
    plots = {"flag": wave > -0.9, "rsi": 50 + 40 * wave, "level": 30, "macd": wave / 900, "signal": wave / 1000}
    figure = price_chart(bars, plots=pd.DataFrame(plots, bars.index).astype(float))
    assert [trace(figure, name).yaxis for name in plots] == ["y2", "y3", "y3", "y4", "y4"]


def test_a_weekend_takes_no_room_among_trades_but_shows_in_the_data():
    bars = random_bars(1, 120).drop(times(120)[30:78])
    (closed,) = price_chart(bars, trades_at(bars, np.array([0.1]))).layout.xaxis.rangebreaks
    assert closed.bounds == ("2024-01-02T06:00:00.000", "2024-01-04T06:00:00.000")
    assert not price_chart(bars).layout.xaxis.rangebreaks


def test_an_objective_to_lower_is_drawn_as_itself():
    history = [{"generation": 1, "best": -np.inf, "median": -np.inf}, {"generation": 2, "best": -0.1, "median": -0.2}]
    np.testing.assert_array_equal(trace(fitness_chart(history, "max_drawdown"), "Best").y, [np.nan, 0.1])


def test_an_individuals_parameters_come_back_with_their_own_types():
    columns = [
        {"name": "mixed", "kind": "choice", "options": [1, 2.5]},
        {"name": "word", "kind": "choice", "options": ["a", None]},
        {"name": "trades", "kind": "int"},
        {"name": "held", "kind": "fixed", "value": None},
    ]
    members = pd.DataFrame(
        {"mixed": [1, 2.5], "word": [None, "a"], "param_trades": [3, 4], "held": None, "trades": 9.0}
    )
    params = Progress(["sharpe"], columns, [], members, members).params_of(members, 0)
    assert repr(params) == repr({"mixed": 1, "word": None, "trades": 3, "held": None})
