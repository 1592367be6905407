"""What is announced for a basket is what the portfolio then does, if each market opens at its last close."""

from collections import Counter

import pandas as pd
import pytest

from backtest import Backtest, Level, Portfolio, Rules, Side
from backtest.simulation.basket_orders import basket_orders
from tests.support.bars import PRICES, candles
from tests.support.internals import job_of
from tests.support.random_baskets import random_basket
from tests.support.strategies import strategy_of

pytestmark = pytest.mark.usefixtures("unchecked_bars")


def with_a_flat_bar(frame, day):
    return pd.concat([frame, frame[-1:].assign(**dict.fromkeys(PRICES, frame.close.iloc[-1])).set_axis([day])])


def test_the_announcement_is_what_the_portfolio_does_at_the_next_open():
    seen, day = Counter(), pd.Timestamp("2024-02-26", tz="UTC")  # a Monday, so some markets have been closed
    for seed in range(36):
        basket = random_basket(seed)
        basket.first, basket.last, basket.hours = 0, 56, dict.fromkeys(basket.hours, 0)
        basket.frames = {name: frame[frame.index < day] for name, frame in basket.frames.items()}
        found = basket_orders(job_of(basket.portfolio()), {})
        basket.frames = {name: with_a_flat_bar(frame, day) for name, frame in basket.frames.items()}
        result = basket.portfolio().run()
        fills, trades = result.fills[result.fills.time == day], result.trades

        assert found.equity == result.equity.iloc[-2]
        held = trades[(trades.entry_time < day) & (trades.exit_time == day)]
        positions = {name: each.position for name, each in found.markets.items() if each.position}
        assert {name: each["side"] for name, each in positions.items()} == dict(
            zip(held.market, held.side, strict=True)
        )
        if "places" in basket.options:
            due = {name: each["exit"] for name, each in positions.items() if each["exit"]}
            assert due == {each.market: each.reason for each in held.itertuples() if each.reason in ("signal", "time")}
            orders = {name: each.order for name, each in found.markets.items() if each.order}
            at_open = {name: each["quantity"] for name, each in orders.items() if each["type"] == "market"}
            if "limit" not in basket.options:
                assert at_open == pytest.approx(dict(fills[fills.reason == "entry"].set_index("market").quantity.abs()))
            assert len(positions) - len(due) + len(orders) <= basket.options["places"]
            assert not orders.keys() & found.without_place
            seen.update(due=len(due), at_open=len(at_open), waiting=len(orders) - len(at_open))
        else:
            traded = fills[fills.reason != "end"].groupby("market").quantity.sum()
            assert {each["market"]: each["quantity"] for each in found.rebalance} == pytest.approx(dict(traded))
        seen.update(without_place=len(found.without_place), rebalance=len(found.rebalance))
    assert len(seen) == 5
    assert min(seen.values()) > 1, seen


def test_an_order_that_needs_another_open_keeps_its_place():
    def rules(kit, bars):
        return Rules(long=Side(bars.volume > 0, rank=bars.volume, stop=Level.price(11)))

    markets = {
        name: candles([price] * 3, [0, 0, rank]) for name, price, rank in (("A", 20, 1), ("B", 10, 3), ("C", 20, 2))
    }
    found = basket_orders(job_of(Portfolio(strategy_of(rules), markets, max_positions=1)), {})
    assert {name: (each.order["open_above"], each.order["rank"]) for name, each in found.markets.items()} == {
        "B": (11, 3)
    }
    assert found.without_place == ["C", "A"]


def test_weights_on_one_market():
    strategy = strategy_of(lambda kit, bars: Rules(weights=bars.volume))
    found = basket_orders(job_of(Backtest(strategy, candles([10, 10, 10], [0.5, 0.5, 0.2]))), {})
    (order,) = found.rebalance
    assert order["weight"] == 0.2
    assert order["held"] + order["quantity"] == pytest.approx(0.2 * found.equity / 10)


def test_after_ruin_nothing_is_ordered():
    strategy, bars = strategy_of(lambda kit, bars: Rules(long=Side(True, leverage=9))), candles([10, 10, 5, 5, 5])
    found = basket_orders(job_of(Portfolio(strategy, {"A": bars, "B": bars})), {})
    assert (found.markets, found.equity, found.ruined_at) == ({}, 0, bars.index[2])
