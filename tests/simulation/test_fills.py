"""The log of fills, and the trades and exposure that follow from it."""

import numpy as np
import pytest

from backtest import Backtest, Costs, Level, Rules, Side
from backtest.simulation.job import Job, JobMarket
from backtest.simulation.metrics import curve_metrics
from backtest.simulation.records import REASONS, TALLY_FIELDS
from backtest.simulation.simulator import Simulator
from backtest.simulation.trades import count_trades, exposure, trades_of
from features.clock import time_column
from features.durations import SECOND
from features.series import TIME
from tests.simulation.scenarios import STOP, Case, read_bars, rules_of, seen_from
from tests.support.bars import candles, random_bars
from tests.support.strategies import random_strategy, strategy_of

FREE = Costs(fee_bps=0, slippage_bps=0)
HOUR = 3_600 * SECOND
both_sides = pytest.mark.parametrize(("side", "sign"), [("long", 1), ("short", -1)])


def record_of(strategy, bars, costs=FREE, **params):
    columns = {name: values.to_numpy().copy() for name, values in bars.items()} | {TIME: time_column(bars.index)}
    return Simulator(Job(strategy, [JobMarket(columns=columns, timeframe=HOUR, costs=costs)], 1_000.0)).record(params)


def scenario(bars, options, side):
    return record_of(strategy_of(rules_of(Case(bars, options, []), side)), read_bars(bars, side))


@both_sides
def test_each_entry_and_exit_is_a_fill(side, sign):
    fills = scenario("100 enter, 100 exit, 100 enter, 100, 100/100/90/100, 100", STOP, side).fills
    assert fills["bar"].tolist() == [1, 2, 3, 4]
    assert [REASONS[each] for each in fills["reason"]] == ["entry", "signal", "entry", "stop"]
    assert fills["price"].tolist() == [100, 100, 100, seen_from(side, 95)]
    assert (sign * fills["quantity"]).tolist() == [10, -10, 10, -10]
    assert (sign * fills["position"]).tolist() == [10, 0, 10, 0]
    assert fills["is_inside"].tolist() == [False, False, False, True]


def test_a_fill_pays_its_fee_and_an_exit_also_the_funding():
    strategy = strategy_of(lambda kit, b: Rules(long=Side(b.close < 101, max_hold=2, size=0.505)))
    costs = Costs(fee_bps=100, slippage_bps=0, funding=0.001, funding_period="1h")
    fills = record_of(strategy, candles([100, 100, 120, 110, 110], freq="1h"), costs).fills
    assert fills["quantity"].tolist() == pytest.approx([5, -5])
    assert (fills["fee"] + fills["carry"]).tolist() == pytest.approx([5, 5.5 + 0.5 + 0.6])


@both_sides
def test_the_levels_are_logged_as_they_stood_at_each_fill(side, sign):
    options = STOP | {"trail": ("distance", 8), "break_even": ("distance", 4)}
    levels = scenario("100 enter, 100/104/100/103, 103", options, side).levels
    for role, prices in {"stop": [95, 100], "trail": [92, 96], "break_even": [104, 104]}.items():
        assert (sign * levels[role]).tolist() == [seen_from(side, price) for price in prices]
    assert np.isinf(levels["target"]).all()


@both_sides
@pytest.mark.parametrize(
    ("bars", "options", "held"),
    [
        ("100, 100, 100", {}, [0, 0, 0]),
        ("100 enter, 100, 100 exit, 100, 100", {}, [0, 1, 1, 0, 0]),
        ("100 enter, 100 enter, 100, 100", {"max_hold": 1}, [0, 1, 1, 0]),
        ("100 enter, 100, 100/100/90/100, 100", STOP, [0, 1, 1, 0]),
        ("100 enter, 100, 100", {}, [0, 1, 1]),
        ("101 enter, 101/101/99/100, 100, 100", {"limit": ("price", 100)}, [0, 0, 1, 1]),
        ("101 enter, 101/101/90/100, 100", STOP | {"limit": ("price", 100)}, [0, 0, 0]),
    ],
)
def test_exposure_is_what_is_held_just_after_each_open(bars, options, held, side, sign):
    assert (sign * exposure(scenario(bars, options, side).fills, len(held))).tolist() == [10 * each for each in held]


def test_fills_add_up_to_the_trades_the_tally_and_the_equity():
    total, costs = 0, Costs(funding=1e-4, borrow_rate=0.1)
    for seed in range(40):
        strategy = random_strategy(seed, orders=seed % 4 > 0)
        record = record_of(
            strategy, random_bars(seed, 300), costs, short_window=3, long_window=20, amount=2.0, variant=0
        )
        fills, tally = record.fills, dict(zip(TALLY_FIELDS, record.tally, strict=True))
        exits, paid = trades_of(fills).exits, fills["fee"] + fills["carry"]
        assert fills["quantity"].cumsum().tolist() == fills["position"].tolist()
        assert count_trades(fills) == len(exits["pnl"]) == tally["trades"]
        assert sum(exits["returns"].tolist()) == pytest.approx(tally["trade_returns"])
        assert paid.sum() == pytest.approx(tally["fees"])
        if record.equity[-1] > 0:  # ruin forgives a debt
            assert np.append(1_000.0, exits["pnl"]).cumsum()[-1] == record.equity[-1]
            cash_flow = -(fills["quantity"] * fills["price"] + paid).sum()
            assert 1_000 + cash_flow == pytest.approx(record.equity[-1])
        total += len(fills)
    assert total > 1_000


def test_the_equity_curve_alone_gives_its_metrics():
    bars = random_bars(0, 366, freq="1D")
    strategy = strategy_of(lambda kit, b: Rules(long=Side(b.close > b.open, stop=Level.distance(2), max_hold=3)))
    result = Backtest(strategy, bars).run()
    found = curve_metrics(result.equity.to_numpy(), years=365 / 365.25)
    assert list(found) == list(result.metrics)[:8]
    assert found == pytest.approx({name: result.metrics[name] for name in found})
