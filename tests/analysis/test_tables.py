"""Breakdowns, streaks, drawdowns, shuffles and daily returns."""

from itertools import accumulate, groupby, permutations

import numpy as np
import pandas as pd
import pytest

from backtest import Backtest, Costs, InputError, Portfolio, Rules, Side
from backtest.analysis.equity import drawdowns
from tests.support.bars import candles, random_bars, times
from tests.support.strategies import strategy_of

BARS = random_bars(1, 1_500, price=1_000)


def both_ways(kit, bars):
    options = {"stop": kit.Level.distance(2), "max_hold": 4}
    return Rules(long=Side(bars.volume < 10, **options), short=Side(bars.volume > 90, **options))


@pytest.fixture(scope="module")
def result():
    return Backtest(strategy_of(both_ways), BARS, costs=Costs(fee_bps=1, slippage_bps=1)).run()


def trading(moves, **size):
    """A free trade from 100 for each move."""
    bars = candles([price for move in moves for price in (100, 100, 100 + move)]).assign(volume=[1, 0, 0] * len(moves))
    strategy = strategy_of(lambda kit, bars: Rules(long=Side(bars.volume > 0, max_hold=1, **size)))
    return Backtest(strategy, bars, costs=Costs(fee_bps=0, slippage_bps=0), cash=100).run()


@pytest.mark.parametrize(
    ("by", "key"),
    [
        ("side", lambda trade: trade["side"]),
        ("reason", lambda trade: trade["reason"]),
        ("hour", lambda trade: (trade["entry_time"].hour + 9) % 24),
        ("weekday", lambda trade: f"{trade['entry_time'] + pd.Timedelta(hours=9):%A}"),
    ],
)
def test_a_breakdown_is_that_of_each_groups_trades(result, by, key):
    table, trades = result.breakdown(by, tz="Asia/Tokyo"), result.trades.to_dict("records")
    assert set(table.index) == set(map(key, trades))
    for group, row in table.iterrows():
        own = [each for each in trades if key(each) == group]
        won, lost = (sum(max(sign * each["pnl"], 0) for each in own) for sign in (1, -1))
        expected = {
            "trades": len(own),
            "win_rate": np.mean([each["pnl"] > 0 for each in own]),
            "expectancy": np.mean([each["return"] for each in own]),
            "pnl": won - lost,
            "profit_factor": won / lost if lost else np.nan,
            **{name: np.mean([each[name] for each in own]) for name in ("r", "mae", "mfe", "bars")},
        }
        assert row.to_dict() == pytest.approx(expected, nan_ok=True)


def test_daily_bars_go_by_their_trading_dates():
    """Tokyo's Monday begins on Sunday in UTC."""
    days = random_bars(2, 200, price=1_000, freq="B")
    markets = {"tokyo": days.shift(-9, freq="h"), "london": days}
    expected = Backtest(strategy_of(both_ways), days).run()
    assert list(expected.breakdown("weekday").index) == ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday"]
    alone = Backtest(strategy_of(both_ways), markets["tokyo"]).run()
    pd.testing.assert_frame_equal(alone.breakdown("weekday", tz="America/New_York"), expected.breakdown("weekday"))
    pd.testing.assert_series_equal(alone.daily_returns, expected.daily_returns)
    both = Portfolio(strategy_of(both_ways), markets).run()
    assert both.breakdown("weekday").trades.equals(2 * expected.breakdown("weekday").trades)
    assert both.breakdown("market").pnl.to_dict() == pytest.approx(both.contributions.pnl.to_dict())


def test_streaks(result):
    expected = [
        (won, [each.pnl for each in own]) for won, own in groupby(result.trades.itertuples(), lambda t: t.pnl > 0)
    ]
    table = result.streaks()
    assert table.trades.is_monotonic_decreasing
    table = table.sort_values("start")
    assert list(zip(table.kind == "wins", table.trades, strict=True)) == [(won, len(each)) for won, each in expected]
    assert table.pnl.tolist() == pytest.approx([sum(each) for _, each in expected])
    broken = trading([1, 2, 0, 3, -1], quantity=1).streaks()
    assert broken[["kind", "trades", "pnl"]].to_numpy().tolist() == [["wins", 2, 3], ["wins", 1, 3], ["losses", 1, -1]]


def test_drawdowns(result):
    at = times(9)
    table = drawdowns(pd.Series([100.0, 100, 90, 95, 100, 120, 60, 119, 90], at))
    assert table.to_numpy().tolist() == [
        [0.5, at[5], at[6], pd.NaT, 3, pd.Timedelta(hours=3)],
        [pytest.approx(0.1), at[1], at[2], at[4], 3, pd.Timedelta(hours=3)],
    ]
    assert result.drawdowns().depth[0] == pytest.approx(result.metrics["max_drawdown"])


@pytest.mark.parametrize(
    ("size", "step"),
    [({"quantity": 1}, lambda equity, move: equity + move), ({}, lambda equity, move: equity * (1 + move / 100))],
)
def test_shuffles_are_drawn_evenly_from_all_orders(size, step):
    moves, exact = [30, -20, 50, -10, -25], []
    for order in permutations(moves):
        curve = list(accumulate(order, step, initial=100))
        exact.append(max(1 - now / peak for now, peak in zip(curve, accumulate(curve, max), strict=True)))
    result = trading(moves, **size)
    found = result.monte_carlo(shuffles=3_000)
    assert set(found.round(9)) == set(np.round(exact, 9))
    assert found.mean() == pytest.approx(np.mean(exact), abs=0.005)
    assert result.monte_carlo(shuffles=50).equals(found[:50])
    assert not result.monte_carlo(shuffles=50, seed=1).equals(found[:50])
    assert not np.allclose(result.monte_carlo(shuffles=50, compound=bool(size)), found[:50])


def test_daily_returns(result):
    returns = result.daily_returns
    assert returns.index.equals(pd.date_range("2024-01-01", periods=63))
    assert (1 + returns).prod() - 1 == pytest.approx(result.metrics["total_return"])
    assert returns["2024-01-05"] == result.equity["2024-01-05 23:00"] / result.equity["2024-01-04 23:00"] - 1


def test_no_trades_and_ruin():
    idle = Backtest("ema_cross", BARS[:30]).run()
    assert all(each.empty for each in (idle.breakdown("weekday"), idle.streaks(), idle.drawdowns()))
    assert (idle.monte_carlo() == 0).all()
    ruined = trading([5, -60, *[1] * 20], quantity=2)
    assert ruined.daily_returns.tolist() == [-1, 0, 0]
    assert ruined.drawdowns().depth.tolist() == [1]
    assert (ruined.monte_carlo(compound=True) == 1).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda result: result.breakdown("hours"), "'hour'"),
        (lambda result: result.breakdown("market"), "one market"),
        (lambda result: result.breakdown("hour", tz="Mars"), "time zone"),
        (lambda result: result.monte_carlo(shuffles=0), "at least 1"),
        (lambda result: result.monte_carlo(compound="no"), "compound"),
    ],
)
def test_bad_options_are_explained(result, call, message):
    with pytest.raises(InputError, match=message):
        call(result)
