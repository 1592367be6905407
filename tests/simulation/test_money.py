"""Risk, leverage, funding and borrowing, on worked examples."""

import json
import math
from dataclasses import asdict
from datetime import timedelta

import pandas as pd
import pytest

from backtest import Backtest, Costs, InputError, Level, Rules, Side
from tests.support.bars import candles
from tests.support.strategies import strategy_of

FREE = {"fee_bps": 0, "slippage_bps": 0}
DEAR = {"fee_bps": 100, "slippage_bps": 200}
SIDES = pytest.mark.parametrize(("side", "sign"), [("long", 1), ("short", -1)])


def run(side, bars, costs=FREE, **options):
    """Enters once, with 10,000."""
    bars = candles(bars, freq="8h") if isinstance(bars, list) else bars
    bars = bars.assign(volume=[1.0] + [0.0] * (len(bars) - 1))
    strategy = strategy_of(lambda kit, b: Rules(**{side: Side(b.volume > 0, **options)}))
    return Backtest(strategy, bars, costs=Costs(**costs)).run()


@pytest.mark.parametrize("side", ["long", "short"])
@pytest.mark.parametrize("costs", [FREE, DEAR])
@pytest.mark.parametrize("roles", [{"stop": 5}, {"trail": 5}, {"stop": 9, "trail": 5}])
def test_a_stopped_trade_loses_exactly_its_risk(side, costs, roles):
    levels = {role: Level.distance(distance) for role, distance in roles.items()}
    trades = run(side, [100, (100, 120, 80, 100)], costs, risk=0.02, **levels).trades
    assert trades.pnl.tolist() == pytest.approx([-200], rel=1e-12)


@pytest.mark.parametrize(("options", "quantity"), [({}, 100), ({"size": 0.5}, 50), ({"size": 0.5, "leverage": 3}, 150)])
def test_a_very_near_stop_meets_the_cap(options, quantity):
    trades = run("long", [100, 100], risk=0.01, stop=Level.distance(1e-9), **options).trades
    assert trades.quantity.tolist() == pytest.approx([quantity], rel=1e-12)


@pytest.mark.parametrize("costs", [FREE, DEAR])
def test_an_endless_stop_gives_no_size(costs):
    result = run("long", [100, 100], costs, risk=0.01, stop=Level.distance(math.inf))
    assert (len(result.trades), result.refused_entries, result.metrics["final_equity"]) == (0, 1, 10_000)


def test_leverage_is_of_the_equity_that_the_fee_leaves():
    result = run("long", [100, 100, 100], {"fee_bps": 100, "slippage_bps": 0}, leverage=25)
    assert result.trades.quantity[0] == pytest.approx(2_000)
    assert result.equity.iloc[1] == pytest.approx(8_000)


def test_a_gap_changes_an_order_s_quantity_only_to_keep_the_cap():
    risky = {"risk": 0.01, "stop": Level.distance(5), "trigger": Level.price(100)}
    assert run("long", [90, 125], **risky).trades.quantity.tolist() == [20]
    assert run("long", [90, 125], trigger=Level.price(100)).trades.quantity.tolist() == [80]
    assert run("long", [110, 80], limit=Level.price(100)).trades.quantity.tolist() == [100]


def test_a_limit_pays_slippage_and_break_even_is_at_that_fill():
    rows = [101, (101, 110, 99, 110), (110, 110, 90, 90)]
    trade = run("long", rows, DEAR, limit=Level.price(100), break_even=Level.distance(5)).trades.iloc[0]
    assert [trade.entry_price, trade.exit_price] == pytest.approx([102, 102 * 0.98])


@SIDES
def test_funding_shows_in_the_equity_the_pnl_and_the_fees(side, sign):
    result = run(side, [100, 100, 150, 100, 100], FREE | {"funding": 0.001}, max_hold=2)
    assert result.equity.tolist() == pytest.approx([10_000 + sign * each for each in (0, 0, 5_000 - 10, -25, -25)])
    assert [result.trades.pnl[0], result.metrics["fees"]] == pytest.approx([-sign * 25, sign * 25])


def test_funding_runs_through_a_pause_and_by_its_period():
    bars = candles([100] * 5, freq="1D")
    bars.index += pd.to_timedelta([0, 0, 2, 2, 2], "D")
    result = run("long", bars, FREE | {"funding": 0.001, "funding_period": "12h"}, max_hold=2)
    assert result.metrics["fees"] == pytest.approx(8 * 10)


@SIDES
def test_part_of_a_bar_pays_in_full_and_receives_nothing(side, sign):
    rows = [100 + sign, (100 + sign, 101, 99, 100), 100, 100]
    result = run(side, rows, FREE | {"funding": 0.001}, limit=Level.price(100))
    assert result.metrics["fees"] == pytest.approx(10.1 + 10 + 10 if sign > 0 else -10)


def test_a_column_s_last_rate_holds_until_the_next():
    bars = candles([100] * 6, freq="8h").assign(rate=[0.001, math.nan, -0.003, math.nan, 0.5, 0.5])
    assert run("long", bars, FREE | {"funding": "Rate"}, max_hold=3).metrics["fees"] == pytest.approx(10 - 30 - 30)


@pytest.mark.parametrize(
    ("side", "options", "borrowed"),
    [
        ("long", {}, 0),
        ("long", {"leverage": 3}, 20_000),
        ("long", {"leverage": 3, "size": 0.25}, 0),
        ("short", {"size": 0.5}, 5_000),
    ],
)
def test_interest_is_paid_on_what_is_borrowed(side, options, borrowed):
    result = run(side, [100] * 5, FREE | {"borrow_rate": 0.1}, max_hold=3, **options)
    assert result.metrics["fees"] == pytest.approx(borrowed * 0.1 / 365.25)


def test_funding_brings_the_wipe_out_nearer():
    trades = run("long", [100, 100, (100, 100, 80.5, 100)], FREE | {"funding": 0.01}, leverage=5).trades
    assert (trades.reason[0], trades.exit_price[0]) == ("ruin", pytest.approx(81))


def test_costs_are_plain_json():
    costs = Costs(funding="rate", funding_period=timedelta(minutes=60), borrow_rate=1)
    assert Costs(**json.loads(json.dumps(asdict(costs)))) == costs
    assert costs.funding_period == "1h"


@pytest.mark.parametrize(
    "given",
    [
        *({"funding": each} for each in (1, math.nan, None, "Close", "")),
        *({"funding_period": each} for each in (8, "8", "0h", None)),
        *({"borrow_rate": each} for each in (-0.01, math.inf, "rate")),
    ],
)
def test_impossible_rates_are_refused(given):
    with pytest.raises(InputError, match=f"^{next(iter(given))}"):
        Costs(**given)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({}, "no extra column"),
        ({"rates": 0.0}, "Did you mean 'rates'"),
        ({"rate": [math.nan, math.nan, 0.0]}, "no value before 2024-01-01T02:00"),
        ({"rate": [0.0, -1.5, 0.0]}, "holds -1.5 at 2024-01-01T01:00"),
    ],
)
def test_an_unusable_funding_column_is_explained(columns, message):
    with pytest.raises(InputError, match=message):
        run("long", candles([100] * 3).assign(**columns), {"funding": "rate"})
