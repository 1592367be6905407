"""Instruments, their costs and fixed quantities on tiny candle scenarios, written as `scenarios.py` describes."""

import math

import pytest

from tests.simulation.scenarios import HOURLY, SWAPS, Worked, check_worked
from tests.support.reference_simulator import Add, Target, Trail

TICK, WHOLE = {"tick": 0.25}, {"lot": 1}
FLAT = "100 enter, 100, 100"
SMALL = {"quantity": 1}
CREDITS = {"swap_long": -HOURLY, "swap_short": -HOURLY}


def round_trip(quantity, entry=100, exit_=100):
    return [(1, quantity, entry, "entry"), (2, -quantity, exit_, "end")]


# fmt: off
RULE_17 = {
    "a point is worth point_value": Worked(
        "100 enter, 100/103/100/103, 102", {}, round_trip(10, 100, 102), 10 * 2 * 5,
        instrument={"point_value": 5}, equity=[0, 10 * 3 * 5, 10 * 2 * 5]),
    "size buys value": Worked(FLAT, {"size": 1}, round_trip(10_000 / (100 * 5)), instrument={"point_value": 5}),
    "fee_bps is of the value": Worked(
        FLAT, {}, round_trip(10), -2 * (10 * 100 * 5) * 0.001, instrument={"point_value": 5}, costs={"fee_bps": 10}),
}
RULE_18 = {
    "a stop moves away": Worked(  # 98.9 to 98.75
        "100 enter, 100/100/99/99, 99/99/90/91", {"stop": ("distance", 1.1)},
        [(1, 10, 100, "entry"), (2, -10, 98.75, "stop")], 10 * -1.25, instrument=TICK),
    "so does a target at a price": Worked(
        "100 enter, 100/101/100/101, 101/105/101/104", {"target": ("price", 101.01)},
        [(1, 10, 100, "entry"), (2, -10, 101.25, "target")], 10 * 1.25, instrument=TICK),
    "risk is from the rounded stop": Worked(  # 2 * 1.25, where 2 * 1.1 would give 102.25
        "100 enter, 100/105/100/104", {"stop": ("distance", 1.1), "target": ("risk", 2)},
        [(1, 10, 100, "entry"), (1, -10, 102.5, "target")], 10 * 2.5, instrument=TICK),
    "a limit moves down": Worked(
        "100 enter, 100/100/99/99.5", {"limit": ("distance", 0.3)},
        [(1, 10, 99.5, "entry"), (1, -10, 99.5, "end")], instrument=TICK),
    "and then needs more than a touch": Worked(
        "100 enter, 100/100/99.5/99.5", {"limit": ("distance", 0.3)}, [], instrument=TICK),
    "a trigger moves up": Worked(
        "100 enter, 100/100.25/100/100", {"trigger": ("distance", 0.3)}, [], instrument=TICK),
    "a price on a tick stays": Worked(  # 99.7 / 0.1 is not 997 in binary
        "100 enter, 100/100/99.7/100", {"stop": ("distance", 0.1 + 0.2)},
        [(1, 10, 100, "entry"), (1, -10, 99.7, "stop")], 10 * -0.3, instrument={"tick": 0.1}),
    "each trail moves down": Worked(  # 104 - 1.1 to 102.75
        "100 enter, 100/104/100/104, 104/104/90/91", {"trail": ("distance", 1.1)},
        [(1, 10, 100, "entry"), (2, -10, 102.75, "trail")], 10 * 2.75, instrument=TICK),
    "break_even moves up": Worked(
        "100 enter, 100/101/100/101, 101/101/99/99", {"break_even": ("distance", 1.1)},
        round_trip(10, 100, 99), 10 * -1, instrument=TICK),
    "so does a trail's start": Worked(
        "100 enter, 100/101/100/101, 101/101/99/99", {"trail": Trail(("distance", 1), after=("distance", 1.1))},
        round_trip(10, 100, 99), 10 * -1, instrument=TICK),
    "and an add, and the break-even stop down": Worked(  # the mean is 100.625
        "100 enter, 100, 100/104/100/104, 104/104/90/91",
        {"add": Add(("distance", 1.1)), "break_even": ("distance", 3)},
        [(1, 10, 100, "entry"), (2, 10, 101.25, "add"), (3, -20, 100.5, "break_even")], 10 * 0.5 + 10 * -0.75,
        instrument=TICK),
    "an open between ticks fills against the trader": Worked(
        "100 enter, 100.1, 100.4", {}, round_trip(10, 100.25, 100.25), instrument=TICK),
}
RULE_19 = {
    "slippage in ticks": Worked(
        FLAT, {}, round_trip(10, 100.5, 99.5), 10 * -1, instrument=TICK, costs={"slippage_ticks": 2}),
    "half the spread on each fill": Worked(
        "100 enter, 100, 101", {}, round_trip(10, 100.1, 100.9), 10 * 0.8, costs={"spread": 0.2}),
    "all three, and then the tick": Worked(  # 0.1 + 0.25 + 0.2 to 0.75
        FLAT, {}, round_trip(10, 100.75, 99.25), 10 * -1.5,
        instrument=TICK, costs={"slippage_bps": 10, "slippage_ticks": 1, "spread": 0.4}),
    "a spread column gives the fill's bar, or the last before": Worked(
        "100 enter, 100, 100, 100", {}, [(1, 10, 100 + 1, "entry"), (3, -10, 100 - 2, "end")], 10 * -3,
        costs={"spread": "width"}, columns={"width": [8, 2, 4, math.nan]}),
    "a fee for each unit adds to fee_bps": Worked(
        FLAT, {}, round_trip(10), -2 * (10 * 0.62 + 1_000 * 0.001), costs={"fee_per_unit": 0.62, "fee_bps": 10}),
    "each fill pays the minimum": Worked(  # 10 units pay 5; each half would pay 2.5
        "100 enter, 100/101/100/100, 100", {"target": Target(("distance", 1), share=0.5)},
        [(1, 10, 100, "entry"), (1, -5, 101, "target"), (2, -5, 100, "end")], 5 * 1 - (5 + 3 + 3),
        costs={"fee_per_unit": 0.5, "minimum_fee": 3}),
}
RULE_20 = {
    "a swap runs through a pause": Worked(
        "100 enter, 100, -, -, 100, 100, 100", {"max_hold": 2}, [(1, 10, 100, "entry"), (5, -10, 100, "time")],
        -(0.3 + 0.1), costs=SWAPS, equity=[0, 0, -0.3, -0.4, -0.4]),
    "a negative one is received, but not for the last bar": Worked(FLAT, {}, round_trip(10), 0.1 + 0, costs=CREDITS),
    "a part that leaves pays its whole bar at once": Worked(
        "100 enter, 100/101/100/100, 100, 100", {"target": Target(("distance", 1), share=0.4), "max_hold": 2},
        [(1, 10, 100, "entry"), (1, -4, 101, "target"), (3, -6, 100, "time")], 4 * 1 - (0.04 + 0.06 + 0.06),
        costs=SWAPS, equity=[0, 4 - 0.04, 4 - 0.1, 4 - 0.16]),
    "and earns nothing": Worked(
        "100 enter, 100/101/100/100, 100, 100", {"target": Target(("distance", 1), share=0.4), "max_hold": 2},
        [(1, 10, 100, "entry"), (1, -4, 101, "target"), (3, -6, 100, "time")], 4 * 1 + (0.06 + 0.06), costs=CREDITS),
    "an add inside a bar pays for all of it": Worked(
        "100 enter, 100, 100/101/100/100, 100", {"add": Add(("distance", 1)), "max_hold": 2},
        [(1, 10, 100, "entry"), (2, 10, 101, "add"), (3, -20, 100, "time")], 10 * -1 - (0.1 + 0.2), costs=SWAPS),
    "and that bar earns nothing": Worked(
        "100 enter, 100, 100/101/100/100, 100", {"add": Add(("distance", 1)), "max_hold": 2},
        [(1, 10, 100, "entry"), (2, 10, 101, "add"), (3, -20, 100, "time")], 10 * -1 + (0.1 + 0), costs=CREDITS),
}
RULE_21 = {
    "whole lots": Worked(FLAT, {"size": 0.499}, round_trip(40), instrument={"lot": 10}),  # 49.9
    "a whole number of lots up to rounding": Worked(  # 0.3 / 0.1 is below 3 in binary
        FLAT, {"quantity": 0.3}, round_trip(0.3), instrument={"lot": 0.1}),
    "less than a lot is counted": Worked(
        "100 enter, 100 enter, 100", {"size": 1}, [], dropped={"too_small": 2},
        instrument=WHOLE | {"point_value": 101}),
    "the fee for each unit fits in the size": Worked(
        FLAT, {"size": 1}, round_trip(10_000 / (100 + 25)), -2 * 80 * 25, costs={"fee_per_unit": 25}),
    "so does the minimum fee": Worked(
        FLAT, {"size": 1}, round_trip((10_000 - 500) / 100), -2 * 500, costs={"minimum_fee": 500}),
    "risk includes both fills' costs": Worked(  # a unit loses (100.25 - 97.75) * 5 + 2 * 1.25 = 15
        "100 enter, 100/100/90/91", {"risk": 0.015, "stop": ("distance", 2)},
        [(1, 150 / 15, 100.25, "entry"), (1, -10, 97.75, "stop")], -150,
        instrument=TICK | {"point_value": 5}, costs={"slippage_ticks": 1, "fee_per_unit": 1.25}),
    "and both minimum fees": Worked(
        "100 enter, 100/100/90/91", {"risk": 0.01, "stop": ("distance", 2)},
        [(1, (100 - 2 * 20) / 2, 100, "entry"), (1, -30, 98, "stop")], -100, costs={"minimum_fee": 20}),
    "which may leave nothing": Worked(
        FLAT, {"risk": 0.01, "stop": ("distance", 2)}, [], dropped={"too_small": 1}, costs={"minimum_fee": 60}),
    "margin caps a size": Worked(FLAT, {"size": 1}, round_trip(4), instrument=WHOLE | {"margin": 2_400}),  # 4.17
    "and grants no leverage": Worked(FLAT, {"size": 1}, round_trip(100), instrument={"margin": 1}),
}
RULE_22 = {
    "a quantity may be worth more than the equity": Worked(FLAT, {"quantity": 500}, round_trip(500)),
    "margin limits it": Worked(FLAT, {}, round_trip(10_000 / 2_500), instrument={"margin": 2_500}),
    "to nothing": Worked(FLAT, {}, [], dropped={"too_small": 1}, instrument=WHOLE | {"margin": 10_001}),
    "a touch of the price of ruin": Worked(  # 10,000 / (10 * 50) = 20 points
        "100 enter, 100/100/80/100 enter, 100", {}, [(1, 10, 100, "entry"), (1, -10, 80, "ruin")], -10_000,
        instrument={"point_value": 50}),
    "a near miss": Worked("100 enter, 100/100/80.25/100, 100", {}, round_trip(10), instrument={"point_value": 50}),
    "a negative price": Worked("-5 enter, -5, -2", SMALL, round_trip(1, -5, -2), 3),
    "a price of zero": Worked("0 enter, 0, 3", SMALL, round_trip(1, 0, 3), 3),
    "a quantity is read at the signal": Worked(FLAT, {"quantity": "n"}, round_trip(3), columns={"n": [3, 7, 9]}),
    "so is a size": Worked(FLAT, {"size": "n"}, round_trip(25), columns={"n": [0.25, 1, 1]}),
    "a size above 1 is 1": Worked(FLAT, {"size": "n"}, round_trip(100), columns={"n": [3, 1, 1]}),
    "a missing, zero or negative quantity": Worked(
        "100 enter, 100 enter, 100 enter, 100", {"quantity": "n"}, [], dropped={"too_small": 3},
        columns={"n": [math.nan, 0, -1, 5]}),
}
# fmt: on
CASES = RULE_17 | RULE_18 | RULE_19 | RULE_20 | RULE_21 | RULE_22


@pytest.mark.parametrize("side", ["long", "short"])
@pytest.mark.parametrize("name", CASES)
def test_scenario(name, side):
    check_worked(CASES[name], side)


@pytest.mark.parametrize(("side", "start"), [("long", -20), ("short", 220)])  # both trade at -20
def test_a_fraction_of_a_negative_price_is_of_its_absolute_value(side, start):
    bars, options = f"{start} enter, {start}/{start}/{start - 9}/{start}", SMALL | {"stop": ("fraction", 0.25)}
    check_worked(Worked(bars, options, [(1, 1, start, "entry"), (1, -1, start - 20 * 0.25, "stop")], -5), side)


@pytest.mark.parametrize(("side", "paid"), [("long", 0.1 + 0.1), ("short", 0)])
def test_a_swap_is_paid_only_by_its_own_side(side, paid):
    check_worked(Worked(FLAT, {}, round_trip(10), -paid, costs={"swap_long": HOURLY}), side)
