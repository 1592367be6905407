"""A trader who places just the orders that are announced gets the fills that the backtest makes on the next bar."""

import math
from collections import Counter

import pytest

from backtest.backtester import backtester_of
from backtest.market.market import Span
from backtest.simulation.next_order import next_order
from backtest.simulation.records import REASONS
from backtest.simulation.simulator import Simulator
from tests.support.random_trading import random_setting

pytestmark = pytest.mark.filterwarnings("ignore::features.errors.DataWarning")

SIGNS = {"long": 1, "short": -1}
STOPS = ("stop", "trail", "break_even", "ruin")
# Seeds and bars. The first have a negative price, targets for more than is held, and an order after a due exit.
CASES = [(39, 15), (51, 35), (78, 13), (69, 27), (169, 37), (24, 7), (24, 11), (8, 5), (8, 29), (42, 45), (103, 7)]
CASES += [(seed, count) for seed in range(200) for count in (15, 30)]


def reaches(price, other):
    return price >= other or price == pytest.approx(other, rel=1e-11)


def fill_price(kind, price, bar, sign):
    """Of a buy (1) or a sale (-1) that waits at this price; None if the bar does not reach it."""
    best, worst = (sign * bar.high, sign * bar.low)[::sign]
    if kind == "limit":
        return None if reaches(worst, sign * price) else sign * min(sign * bar.open, sign * price)
    return sign * max(sign * bar.open, sign * price) if reaches(best, sign * price) else None


def exits_inside(position, bar):
    """The fills of the stop and the targets, as (reason, units, price)."""
    sign, left = SIGNS[position["side"]], position["quantity"]
    floor = max(
        [-math.inf, *(sign * position[role] for role in ("stop", "trail", "ruin") if position[role] is not None)]
    )
    is_stopped = reaches(floor, min(sign * bar.high, sign * bar.low))
    best = sign * bar.open if is_stopped else max(sign * bar.high, sign * bar.low)
    for target in position["targets"] if not reaches(floor, sign * bar.open) else ():
        if target["quantity"] and not target["bars_until_live"] and reaches(best, sign * target["price"]):
            left -= target["quantity"]
            yield "target", target["quantity"], sign * max(sign * bar.open, sign * target["price"])
    if is_stopped and left > 1e-9 * position["quantity"]:
        yield "stop", left, sign * min(floor, sign * bar.open)


def check_position(position, bar, fills):
    """`fills` are those made before the bar's close. Yields words for what was seen."""
    add = position["add"]
    price = add and fill_price(add["type"], add["price"], bar, SIGNS[position["side"]])
    is_over = position["session_end"] and bar.name >= position["session_end"]
    if due := position["exit"] or (is_over and "session"):
        assert fills[:1] == [(due, pytest.approx(position["quantity"]), bar.open)]
        yield f"due {due}"
    elif price is None:
        expected = list(exits_inside(position, bar))
        assert fills == [pytest.approx(each) for each in expected]
        yield " ".join(each[0] for each in expected[:2])
    elif fills and fills[0][0] == "add":
        assert fills[0][2] == pytest.approx(price)
        assert price != add["price"] or fills[0][1] == pytest.approx(add["quantity"])
        yield f"add {add['type']}"
    else:
        assert fills or not add["quantity"] or price != add["price"]


def check_orders(orders, bar, entries, *, is_equity_known):
    reached = {}
    for order in orders:
        if order["type"] != "market":
            price = fill_price(order["type"], order["price"], bar, SIGNS[order["side"]])
        else:
            low, high = (order[key] for key in ("open_above", "open_below"))
            is_refused = (low is not None and reaches(low, bar.open)) or (high is not None and reaches(bar.open, high))
            price = None if is_refused else bar.open
        if price is not None:
            reached[SIGNS[order["side"]]] = order, price
    for quantity, price in entries:
        order, expected = reached[math.copysign(1, quantity)]
        assert price == pytest.approx(expected)
        if is_equity_known and (price == order["price"] or not order["max_size"]):
            assert abs(quantity) == pytest.approx(order["quantity"])
        yield f"{order['type']}{' of two' * (len(orders) - 1)}"
    assert entries or not reached


def check_next_bar(whole, count):
    params, (job,) = whole.complete({}), whole.between(Span(0, count)).jobs
    found, log = next_order(*whole.between(Span(0, count - 1)).jobs, params), Simulator(job).record(params).fills
    (market,) = whole.markets
    bar, fills = market.bars.iloc[job.bars - 1], log[(log["bar"] == job.bars - 1) & ~log["is_at_close"]]
    held = [0.0, *log["position"][log["bar"] < job.bars - 1]][-1]
    assert held == pytest.approx(found.position["quantity"] * SIGNS[found.position["side"]] if found.position else 0)
    made = [(REASONS[each["reason"]], abs(each["quantity"]), each["unslipped"]) for each in fills]
    if found.position:
        yield from check_position(found.position, bar, [("stop" if r in STOPS else r, *rest) for r, *rest in made])
    entries = [(each["quantity"], each["unslipped"]) for each in fills if REASONS[each["reason"]] == "entry"]
    is_equity_known = not found.position or bar.open == job.columns["close"][-2]
    yield from check_orders(found.orders, bar, entries, is_equity_known=is_equity_known)


def test_the_standing_orders_give_the_next_bar_s_fills():
    seen = Counter()
    for seed, count in CASES:
        try:
            seen.update(check_next_bar(backtester_of(random_setting(seed, 60).backtest()), count))
        except AssertionError as error:
            error.add_note(f"seed {seed}, bar {count}")
            raise
    assert set(seen) >= {
        *("stop", "target", "target target", "add limit", "add trigger", "due time", "due signal", "due session"),
        *("market", "limit", "trigger", "limit of two", "trigger of two"),
    }
