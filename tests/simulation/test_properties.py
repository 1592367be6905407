"""Seeded random strategies on seeded random bars, against the reference simulator."""

import random

import numpy as np
import pandas as pd
import pytest

from backtest import Backtest, Costs
from tests.support.bars import random_bars
from tests.support.compare import assert_same_outcome, reference_outcome
from tests.support.strategies import random_rules, random_strategy

ORDINARY = {"signal", "time", "stop", "target", "trail", "end"}
MARKETS = {
    "fine ticks": {},
    "coarse ticks": {"tick": 1.0, "price": 64.0},
    "gaps and missing volume": {"tick": 0.5, "gaps": 0.6, "missing_volume": 0.03},
    "near zero": {"tick": 0.25, "price": 4.0},
}


def check_one(seed, market, orders=False):
    pick = random.Random(seed).choice
    count = pick([40, 64, 65, 128, 129, 300, 513])
    first = pick([bar for bar in (0, 0, 0, 1, 30, 63, 64, 65, count - 2) if bar < count - 1])
    last = pick([bar for bar in (63, 64, 127, 128, count - 1, count - 1, count - 1) if first < bar < count])
    costs, cash = {"fee_bps": pick([0, 5, 40]), "slippage_bps": pick([0, 5, 70])}, pick([1.0, 10_000.0])
    bars = random_bars(seed, count, freq="1D", **market)
    if orders:
        bars = bars.set_axis(bars.index + pd.to_timedelta(np.arange(count) // 5 * 2, "D"))  # weekends
        bars["rate"] = np.where(np.arange(count) % 3, np.nan, np.random.RandomState(seed).normal(0, 1e-3, count))
        costs |= pick([{}, {"funding": "rate"}, {"funding": -2e-4, "funding_period": "1D"}, {"funding": 3e-4}])
        costs |= pick([{}, {"borrow_rate": 0.3}])
    span = {"start": bars.index[first], "end": bars.index[last]}
    result = Backtest(random_strategy(seed, orders), bars, costs=Costs(**costs), cash=cash, **span).run()
    try:
        expected = reference_outcome(random_rules(seed, orders), bars, first=first, last=last, cash=cash, **costs)
        assert_same_outcome(result, expected)
    except AssertionError as error:
        error.add_note(f"seed {seed}")
        raise
    return result


@pytest.mark.parametrize(("number", "name"), list(enumerate(MARKETS)))
def test_trades_equity_and_metrics_match_the_reference(number, name):
    results = [check_one(1_000 * number + seed, MARKETS[name]) for seed in range(100)]

    trades = pd.concat([result.trades for result in results])
    for side in ("long", "short"):
        assert set(trades.reason[trades.side == side]) >= ORDINARY | ({"ruin"} if name == "near zero" else set())
    assert any(result.refused_entries for result in results)
    assert any(result.metrics["ambiguous_bars"] for result in results)
    assert name != "near zero" or (trades.exit_price < 0).any()


def test_orders_and_money_match_the_reference():
    markets = enumerate(MARKETS.values())
    results = [check_one(1_000 * number + seed, each, orders=True) for number, each in markets for seed in range(70)]

    trades = pd.concat([result.trades for result in results])
    for side in ("long", "short"):
        assert set(trades.reason[trades.side == side]) >= ORDINARY | {"break_even", "ruin"}


@pytest.mark.parametrize("orders", [False, True])
def test_later_bars_never_change_an_earlier_trade(orders):
    compared, costs = 0, Costs(funding="rate", borrow_rate=0.2) if orders else Costs()
    for seed in range(40):
        bars, cut = random_bars(seed, 400, tick=0.5), random.Random(seed).choice([63, 64, 65, 200, 256, 399])
        rewritten = pd.concat([bars[:cut], random_bars(seed + 100, 400, price=300, step=9)[cut:]])
        rewritten.index += pd.to_timedelta(np.where(np.arange(400) < cut, 0, 30), "h")
        markets = (each.assign(rate=(each.volume - 40) * 1e-5) for each in (bars, rewritten))
        before, after = (Backtest(random_strategy(seed, orders), each, costs=costs).run() for each in markets)

        closed = [result.trades[result.trades.exit_time < bars.index[cut]] for result in (before, after)]
        pd.testing.assert_frame_equal(*closed, check_exact=True)
        entered = [result.trades[result.trades.entry_time < bars.index[cut]] for result in (before, after)]
        assert entered[0].quantity.tolist() == entered[1].quantity.tolist()
        assert before.equity[:cut].tolist() == after.equity[:cut].tolist()
        compared += len(closed[0])
    assert compared > 300
