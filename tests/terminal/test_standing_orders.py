"""`signal` words every order that stands. The price is 100 until the last bars, which each test gives."""

from pathlib import Path

import pandas as pd
import pytest

STRATEGY = """import features as f
from backtest import *
class Mine(Strategy):
    n = Int(1, 1)
    def rules(self, bars):
        go, day = bars.volume > 1, bars.session("16:00-00:00")
        return {}
"""
MANAGED = """Rules(long=Side(go, quantity=4, stop=Level.distance(10), add=Add(Level.distance(3), times=2, against=True,
    scale=0.5), target=[Target(Level.risk(1), share=0.25), Target(Level.price(104), after=5)], session=day,
    trail=Trail(Level.fraction(0.02), after=Level.distance(6))))"""


@pytest.fixture
def signal(run):
    def follow(rules, closes, options="", terms=""):
        """The first of `closes` is that of the signal's bar, which starts at 18:00."""
        close = pd.Series([100.0] * 210 + closes, pd.date_range("2024-01-01", periods=210 + len(closes), freq="h"))
        ends = pd.DataFrame({"open": close.shift(fill_value=100.0), "close": close})
        bars = ends.assign(high=ends.max(axis=1), low=ends.min(axis=1), volume=1 + (close.index == close.index[210]))
        bars.to_csv("bars.csv", index_label="time")
        Path("mine.py").write_text(STRATEGY.format(rules))
        run(f"optimize --data bars.csv --strategy mine.py --workers 1 --fee-bps 0 --slippage-bps 0 {terms}")
        return run(f"signal --run last --data bars.csv {options}")

    return follow


def after_the_heading(result):
    return [" ".join(line.split()) for line in result.stdout.splitlines()[4:]]


def test_an_entry_with_all_that_follows_it(signal):
    assert after_the_heading(signal(MANAGED, [100])) == [
        "Position: none",
        "Entry: buy at the next open",
        "Size 4 units",
        "Stop 10 below the open",
        "Trail 2% below the best price since the entry, once the price has touched 6 above the open",
        "Target 1 times the stop's distance above the open for 25% of the position",
        "Target 104; place it only 5 bars after the entry",
        "Add 3 below the last fill, 0.5 times its quantity, up to 2 times",
        "Session cancel the order, or close the position, by 2024-01-10 00:00 UTC",
    ]


def test_a_position_that_has_been_added_to(signal):
    assert after_the_heading(signal(MANAGED, [100, 100, 96], "--display-tz Europe/Paris")) == [
        "Position: long since 2024-01-09 20:00 Europe/Paris at 99, worth 5.8% of equity (6 units)",
        "Stop 90",
        "Trail starts once the price has touched 106",
        "Target 104; place it only after 3 bars",
        "Target 110 for 1.5 units",
        "Add buy 1 unit with a limit order at 94; 1 add left",
        "Session close by 2024-01-10 01:00 Europe/Paris",
        "Entry: none",
    ]


def test_a_bracket_gives_both_orders(signal, run_json):
    side = "Side(go, trigger=Level.distance(2), quantity=1)"
    lines = after_the_heading(signal(f"Rules(long={side}, short={side}, bracket=True)", [100]))
    assert [line for line in lines if line.startswith(("Entry", "The"))] == [
        "Entry: buy with a stop order at 102, good for 1 bar",
        "Entry: sell short with a stop order at 98, good for 1 bar",
        "The first of these two to fill cancels the other.",
    ]
    found = run_json("signal --run last --data bars.csv")
    assert [each["side"] for each in found["orders"]] == ["long", "short"]
    assert found["order"] == found["orders"][0]


def test_fills_at_the_last_close_are_given(signal):
    rules = 'Rules(short=Side(go, quantity=2, fill="close", session=day))'
    assert after_the_heading(signal(rules, [101]))[0] == "At the last close: sold 2 units at 101 (entry)"
    assert after_the_heading(signal(rules, [101] * 6))[0] == "At the last close: bought 2 units at 101 (session)"


def test_an_account_too_small_for_a_lot_is_told_what_one_is_worth(signal):
    result = signal("Rules(long=Side(go))", [100], terms="--lot 1 --point-value 500")
    assert "Entry: none" in result.stdout
    assert "is worth 50,000.00" in result.stderr


def test_a_price_on_a_tick_is_given_in_full(signal):
    result = signal("Rules(long=Side(go, quantity=1, trigger=Level.distance(0.01)))", [100], terms="--instrument ZN")
    assert "stop order at 100.015625," in result.stdout
