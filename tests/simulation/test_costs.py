"""Slippage, fees and size, on worked examples."""

import math

import pytest

from backtest import Backtest, Costs, InputError
from tests.support.bars import candles
from tests.support.strategies import strategy_of

DEAR = Costs(fee_bps=100, slippage_bps=200)


def run(side, rows, *, costs=DEAR, cash=10_000, options=lambda kit: {}):
    strategy = strategy_of(lambda kit, b: kit.Rules(**{side: kit.Side(True, **options(kit))}))
    return Backtest(strategy, candles(rows), costs=costs, cash=cash).run()


@pytest.mark.parametrize(
    ("side", "cash", "entry", "exit_", "fees", "pnl", "marked"),
    [
        ("long", 20_604, 102, 117.6, 102 + 117.6, 1_560 - 219.6, 20_604 - 102 + 800),
        ("short", 19_796, 98, 122.4, 98 + 122.4, -2_440 - 220.4, 19_796 - 98 - 1_200),
    ],
)
def test_a_hundred_units_with_half_the_cash(side, cash, entry, exit_, fees, pnl, marked):
    result = run(side, [100, (100, 110, 100, 110), 120], cash=cash, options=lambda kit: {"size": 0.5})
    (trade,) = result.trades.to_dict("records")
    expected = {"entry_price": entry, "exit_price": exit_, "quantity": 100, "pnl": pnl, "return": pnl / (100 * entry)}
    assert {name: trade[name] for name in expected} == pytest.approx(expected, rel=1e-12)
    assert result.equity.tolist() == pytest.approx([cash, marked, cash + pnl], rel=1e-12)
    assert result.metrics["fees"] == pytest.approx(fees, rel=1e-12)


def test_the_defaults_are_five_basis_points_each_and_ten_thousand_in_cash():
    strategy = strategy_of(lambda kit, b: kit.Rules(long=kit.Side(True)))
    trade = Backtest(strategy, candles([100, 100])).run().trades.iloc[0]
    assert [trade.entry_price, trade.exit_price] == pytest.approx([100.05, 99.95], rel=1e-12)
    assert trade.quantity == pytest.approx(10_000 / (100.05 * 1.0005), rel=1e-12)


def test_levels_are_placed_before_slippage_and_filled_with_it():
    trades = run("long", [100, (100, 101, 100, 100)], options=lambda kit: {"target": kit.Level.distance(1)}).trades
    assert trades.reason.tolist() == ["target"]
    assert trades.exit_price[0] == pytest.approx(101 * 0.98)


def test_each_trade_is_sized_on_the_equity_after_the_last():
    result = run(
        "long",
        [100, 100, 200, 100],
        costs=Costs(fee_bps=0, slippage_bps=0),
        options=lambda kit: {"max_hold": 1, "size": 0.5},
    )
    assert result.trades.quantity.tolist() == [50, 7_500 / 200, 5_625 / 100]


@pytest.mark.parametrize(("side", "fill"), [("long", -10.2), ("short", -9.8)])
def test_costs_go_against_the_trader_at_a_negative_price(side, fill):
    result = run(side, [100, 100, -10], options=lambda kit: {"size": 0.1})
    trade = result.trades.iloc[0]
    assert trade.exit_price == pytest.approx(fill)
    assert result.metrics["fees"] == pytest.approx(0.01 * trade.quantity * (trade.entry_price - fill))


@pytest.mark.parametrize("name", ["fee_bps", "slippage_bps"])
@pytest.mark.parametrize("value", [-1, 10_000, math.nan, math.inf, "5", None])
def test_impossible_costs_are_refused(name, value):
    with pytest.raises(InputError, match=name):
        Costs(**{name: value})
