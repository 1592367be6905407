"""Exits, targets, trails, adds and brackets on tiny candle scenarios, written as `scenarios.py` describes."""

import math

import pytest

from tests.simulation.scenarios import STOP, TARGET, Worked, check_worked
from tests.support.reference_simulator import Add, Exit, Target, Trail

ENTRY = (1, 10, 100, "entry")
REFUSED = {"levels": 1}
HALF = Target(("price", 104), share=0.5)
LADDER = {"target": [Target(("price", 108), share=0.25), HALF]}
SAR = {"trail": ("price", "sar")}
OFFSET = {"trail": Trail(("distance", 1), after=("distance", 4))}
PYRAMID, AVERAGE = {"add": Add(("distance", 2), times=2)}, {"add": Add(("distance", 2), times=2, against=True)}
BUY, SELL = {"trigger": ("price", 102), "expires": 3}, {"trigger": ("price", 98), "expires": 3}


def bracket(bars, fills, pnl=0, ours=BUY, other=SELL, **more):
    return Worked(bars, ours, fills, pnl, other=other, bracket=True, **more)


# fmt: off
RULE_26 = {
    "the open return must exceed min_profit": Worked(
        "100 enter, 100 exit, 102 exit, 103 exit, 104, 109", {"exit": Exit("exit", min_profit=0.02)},
        [ENTRY, (4, -10, 104, "signal")], 10 * 4),
    "it is taken before costs": Worked(
        "100 enter, 100/100.5/100/100.5 exit, 100, 109", {"exit": Exit("exit", min_profit=0.0)},
        [(1, 10, 101, "entry"), (2, -10, 99, "signal")], 10 * -2, costs={"spread": 2}),
    "and from the mean of the entry and the adds": Worked(  # 99.5 is above (100 + 98) / 2
        "100 enter, 100, 100/100/97/99.5 exit, 99, 109", AVERAGE | {"exit": Exit("exit", min_profit=0.0)},
        [ENTRY, (2, 10, 98, "add"), (3, -20, 99, "signal")], 10 * -1 + 10 * 1),
    "an early exit signal is lost": Worked(
        "100 enter, 100 exit, 101, 102, 103", {"exit": Exit("exit", min_hold=2)}, [ENTRY, (4, -10, 103, "end")], 30),
    "the entry bar counts towards min_hold": Worked(
        "100 enter, 100, 101 exit, 102, 103", {"exit": Exit("exit", min_hold=2)}, [ENTRY, (3, -10, 102, "signal")], 20),
    "it blocks no entry": Worked(
        "100 enter exit, 100, 101", {"exit": Exit("exit", min_hold=1)}, [ENTRY, (2, -10, 101, "end")], 10),
    "and cancels no order": Worked(
        "100 enter, 100 exit, 97", {"exit": Exit("exit", min_profit=0.0), "limit": ("price", 98), "expires": 2},
        [(2, 10, 97, "entry"), (2, -10, 97, "end")]),
    "without options it is a plain exit": Worked(
        "100 enter exit, 100", {"exit": Exit("exit")}, [], dropped={"exit_signal": 1}),
}
RULE_27 = {
    "half off, once": Worked(
        "100 enter, 100/105/100/102, 102/109/102/106", {"target": HALF},
        [ENTRY, (1, -5, 104, "target"), (2, -5, 106, "end")], 5 * 4 + 5 * 6, equity=[0, 5 * 4 + 5 * 2, 50]),
    "lowest first, each a share of the most held": Worked(
        "100 enter, 100/109/100/100", LADDER,
        [ENTRY, (1, -5, 104, "target"), (1, -2.5, 108, "target"), (1, -2.5, 100, "end")], 5 * 4 + 2.5 * 8),
    "an open beyond both fills both there": Worked(
        "100 enter, 100, 109", LADDER,
        [ENTRY, (2, -5, 109, "target"), (2, -2.5, 109, "target"), (2, -2.5, 109, "end")], 10 * 9),
    "the list's order on a tie, and at most what is held": Worked(
        "100 enter, 100/105/100/100", {"target": [Target(("price", 104), share=0.75), HALF]},
        [ENTRY, (1, -7.5, 104, "target"), (1, -2.5, 104, "target")], 10 * 4),
    "thirds leave nothing": Worked(
        "100 enter, 100/105/100/100, 90", {"target": [Target(("distance", n), share=1 / 3) for n in (1, 2, 3)]},
        [ENTRY, *((1, -10 / 3, 100 + n, "target") for n in (1, 2, 3))], 10 / 3 * (1 + 2 + 3)),
    "shares are whole lots, and less than one is spent": Worked(  # 1.5 and 0.75
        "100 enter, 100/109/100/100", LADDER | {"quantity": 3},
        [(1, 3, 100, "entry"), (1, -1, 104, "target"), (1, -2, 100, "end")], 1 * 4, instrument={"lot": 1}),
    "the stop wins over all": Worked(
        "100 enter, 100/109/94/109", LADDER | STOP, [ENTRY, (1, -10, 95, "stop")], 10 * -5, ambiguous=1),
    "but not over one that the open has reached": Worked(
        "100 enter, 100, 105/105/94/99", LADDER | STOP,
        [ENTRY, (2, -5, 105, "target"), (2, -5, 95, "stop")], 5 * 5 + 5 * -5),
    "a target by age waits": Worked(
        "100 enter, 100/103/100/100, 100/103/100/100, 100/103/100/100", {"target": Target(("distance", 2), after=2)},
        [ENTRY, (3, -10, 102, "target")], 10 * 2),
    "and until then makes no bar ambiguous": Worked(
        "100 enter, 100/103/94/100", STOP | {"target": Target(("distance", 2), after=1)},
        [ENTRY, (1, -10, 95, "stop")], 10 * -5),
    "it may lie at a loss": Worked(
        "100 enter, 100/100/96/96, 96/99/96/97", {"target": Target(("distance", -2), after=1)},
        [ENTRY, (2, -10, 98, "target")], 10 * -2),
    "but must not be missing": Worked(
        "100 enter, 100", {"target": Target(("distance", math.nan), after=1)}, [], dropped=REFUSED),
    "any other must lie beyond the origin": Worked("100 enter, 104", LADDER, [], dropped=REFUSED),
    "after a limit, only those that the close proves": Worked(
        "100 enter, 100/109/97/105", LADDER | {"limit": ("price", 98)},
        [(1, 10, 98, "entry"), (1, -5, 104, "target"), (1, -5, 105, "end")], 5 * 6 + 5 * 7, ambiguous=1),
    "the price of ruin follows a partial exit": Worked(  # 100 - (100 + 5 * 4) / 5
        "100 enter, 100/104/100/100, 100/100/70/100", {"target": HALF},
        [ENTRY, (1, -5, 104, "target"), (2, -5, 76, "ruin")], -100, cash=100),
}
RULE_28 = {
    "the signal's value is the first trail": Worked(
        "100 enter, 100/100/90/91", SAR, [ENTRY, (1, -10, 96, "trail")], 10 * -4, columns={"sar": [96, 99]}),
    "each close's value holds from the next bar": Worked(
        "100 enter, 100/100/97/100, 100/100/90/91", SAR, [ENTRY, (2, -10, 98, "trail")], 10 * -2,
        columns={"sar": [96, 98, 99]}),
    "a lower or missing value changes nothing": Worked(
        "100 enter, 100, 100, 100/100/90/91", SAR, [ENTRY, (3, -10, 96, "trail")], 10 * -4,
        columns={"sar": [96, 92, math.nan, 99]}),
    "one above the next open fills there": Worked(
        "100 enter, 100, 101/120/101/120", SAR, [ENTRY, (2, -10, 101, "trail")], 10, columns={"sar": [96, 110, 96]}),
    "the first must lie below the origin": Worked(
        "100 enter, 100", SAR, [], dropped=REFUSED, columns={"sar": [100, 9]}),
    "no trail until its start is touched": Worked(
        "100 enter, 100/103.75/90/100, 100/100/90/91", OFFSET, [ENTRY, (2, -10, 91, "end")], 10 * -9),
    "then from that bar's high, and the next bar": Worked(
        "100 enter, 100/104/90/104, 104/104/90/91", OFFSET, [ENTRY, (2, -10, 103, "trail")], 10 * 3),
    "a series too, which need not start below the origin": Worked(
        "100 enter, 100/104/90/104, 104/104/102/102, 102/102/90/91",
        {"trail": Trail(("price", "sar"), after=("distance", 4))}, [ENTRY, (3, -10, 101, "trail")], 10 * 1,
        columns={"sar": [120, 99, 101, 102]}),
    "after a limit, the high does not start it": Worked(
        "100 enter, 100/109/97/100, 100/100/90/91", OFFSET | {"limit": ("price", 98)},
        [(1, 10, 98, "entry"), (2, -10, 91, "end")], 10 * -7),
    "a start that is already reached": Worked(
        "100 enter, 100", {"trail": Trail(("distance", 1), after=("price", 100))}, [], dropped=REFUSED),
    "it does not count for risk": Worked(
        "100 enter, 100", OFFSET | STOP | {"risk": 0.01}, [(1, 100 / 5, 100, "entry"), (1, -20, 100, "end")]),
}
RULE_29 = {
    "one a bar, from the bar after the last, so many times": Worked(
        "100 enter, 100/109/100/100, 100/109/100/103, 103/109/103/105, 105/120/105/110", PYRAMID,
        [ENTRY, (2, 10, 102, "add"), (3, 10, 104, "add"), (4, -30, 110, "end")], 10 * (10 + 8 + 6)),
    "a gap fills at the open, and the next is measured from there": Worked(
        "100 enter, 100, 105, 105/106.75/105/106, 106/107/106/107", PYRAMID,
        [ENTRY, (2, 10, 105, "add"), (4, 10, 107, "add"), (4, -30, 107, "end")], 10 * (7 + 2 + 0)),
    "from the price before slippage": Worked(
        "100 enter, 100, 100/102/100/102", PYRAMID,
        [(1, 10, 101, "entry"), (2, 10, 103, "add"), (2, -20, 101, "end")], 10 * (0 - 2), costs={"spread": 2}),
    "against, a touch is not enough": Worked(
        "100 enter, 100, 100/100/98/99", AVERAGE, [ENTRY, (2, -10, 99, "end")], 10 * -1),
    "each is a multiple of the one before": Worked(
        "100 enter, 100, 100/100/97/97, 97/97/95/95", {"add": Add(("distance", 2), times=2, against=True, scale=2)},
        [ENTRY, (2, 20, 98, "add"), (3, 40, 96, "add"), (3, -70, 95, "end")], 10 * -5 + 20 * -3 + 40 * -1),
    "margin cuts it, on the marked equity": Worked(  # (1,500 + 10 * 2) / 100 = 15.2 in all
        "100 enter, 100, 100/102/100/102", PYRAMID, [ENTRY, (2, 5, 102, "add"), (2, -15, 102, "end")], 10 * 2,
        instrument={"margin": 100, "lot": 1}, cash=1_500),
    "nothing left ends the adding": Worked(  # 1,020 / 100 is 10 lots; at 120 there would be room
        "100 enter, 100, 100/102/100/102, 120", PYRAMID, [ENTRY, (3, -10, 120, "end")], 10 * 20,
        instrument={"margin": 100, "lot": 1}, cash=1_000),
    "in favour, the stop comes along": Worked(
        "100 enter, 100, 100/102/100/102, 102/102/90/91", PYRAMID | {"stop": ("distance", 3)},
        [ENTRY, (2, 10, 102, "add"), (3, -20, 102 - 3, "stop")], 10 * (-1 - 3)),
    "a stop at a price does not": Worked(
        "100 enter, 100, 100/102/100/102, 102/102/90/91", PYRAMID | STOP,
        [ENTRY, (2, 10, 102, "add"), (3, -20, 95, "stop")], 10 * (-5 - 7)),
    "against, the target is from the mean": Worked(
        "100 enter, 100, 100/100/97/97, 97/109/97/109", AVERAGE | {"target": ("distance", 3)},
        [ENTRY, (2, 10, 98, "add"), (3, -20, 99 + 3, "target")], 20 * 3),
    "adds go on after a partial exit, and raise the most held": Worked(  # 40% of 10, and then of 6 + 10
        "100 enter, 100/101/100/101, 101/102/101/102, 102/103/102/103",
        PYRAMID | {"target": [Target(("price", 101), share=0.4), Target(("price", 103), share=0.4)]},
        [ENTRY, (1, -4, 101, "target"), (2, 10, 102, "add"), (3, -6.4, 103, "target"), (3, -9.6, 103, "end")],
        4 * 1 + 6 * 3 + 10 * 1),
    "the price of ruin follows it": Worked(  # 99 - 100 / 20
        "100 enter, 100, 100/100/97/97, 97/97/93/97", {"add": Add(("distance", 2), against=True)},
        [ENTRY, (2, 10, 98, "add"), (3, -20, 94, "ruin")], -100, cash=100),
    "break_even acts once": Worked(
        "100 enter, 100/101/100/101, 101/102/101/102, 102/102/90/91", PYRAMID | {"break_even": ("distance", 1)},
        [ENTRY, (2, 10, 102, "add"), (3, -20, 100, "break_even")], 10 * -2),
    "a level of zero": Worked("100 enter, 100", {"add": Add(("distance", "n"))}, [], dropped=REFUSED, columns={"n": 0}),
}
RULE_30 = {
    "at an open the stop is before the add": Worked(
        "100 enter, 100, 94", AVERAGE | STOP, [ENTRY, (2, -10, 94, "stop")], 10 * -6),
    "so is a target": Worked("100 enter, 100, 111", PYRAMID | TARGET, [ENTRY, (2, -10, 111, "target")], 10 * 11),
    "and a due exit": Worked("100 enter, 100 exit, 103", PYRAMID, [ENTRY, (2, -10, 103, "signal")], 10 * 3),
    "an add on the way to the stop": Worked(
        "100 enter, 100, 100/100/90/91", AVERAGE | STOP,
        [ENTRY, (2, 10, 98, "add"), (2, -20, 95, "stop")], 10 * (-5 - 3)),
    "the stop is first on a tie": Worked(
        "100 enter, 100, 100/100/90/91", AVERAGE | {"stop": ("price", 98)}, [ENTRY, (2, -10, 98, "stop")], 10 * -2),
    "so is a target, and the add follows": Worked(
        "100 enter, 100, 100/102/100/102", PYRAMID | {"target": Target(("price", 102), share=0.5)},
        [ENTRY, (2, -5, 102, "target"), (2, 10, 102, "add"), (2, -15, 102, "end")], 10 * 2),
    "the low first is worst": Worked(  # 1: -10 * 5; 2: the target, 10 * 1; 3: as 2
        "100 enter, 100, 100/103/94/100", PYRAMID | STOP | {"target": ("price", 101)},
        [ENTRY, (2, -10, 95, "stop")], 10 * -5, ambiguous=1),
    "the high first is worst": Worked(  # 1: 10 * 3 + 10 * 1; 2: the raised stop; 3: as 2
        "100 enter, 100, 100/103/98/103", PYRAMID | {"stop": ("distance", 3)},
        [ENTRY, (2, 10, 102, "add"), (2, -20, 99, "stop")], 10 * (-1 - 3), ambiguous=1),
    "the add first is worst": Worked(  # 1: -10 * 5; 2: the target, 10 * 10 + 10 * 8
        "100 enter, 100, 100/111/94/100", PYRAMID | STOP | TARGET,
        [ENTRY, (2, 10, 102, "add"), (2, -20, 95, "stop")], 10 * (-5 - 7), ambiguous=1),
    "a lowered target may have been passed before the add": Worked(  # 1 and 3: the target at 99 + 3, 20 * 3
        "100 enter, 100, 100/102/97/100", AVERAGE | {"target": ("distance", 3)},
        [ENTRY, (2, 10, 98, "add"), (2, -20, 100, "end")], 10 * 2, ambiguous=1),
    "a close beyond it settles that": Worked(
        "100 enter, 100, 100/102/97/102", AVERAGE | {"target": ("distance", 3)},
        [ENTRY, (2, 10, 98, "add"), (2, -20, 102, "target")], 20 * 3),
    "a target that an add moves past the price fills there": Worked(  # the mean is 95, and the target 89
        "100 enter, 100/100/91/91, 90/99/90/99",
        AVERAGE | {"target": Target(("distance", -6), after=1)},
        [ENTRY, (2, 10, 90, "add"), (2, -20, 90, "target")], 10 * -10),
}
RULE_31 = {
    "the first fill cancels the other": bracket(
        "100 enter other, 100/103/99/103, 103/103/90/91", [(1, 10, 102, "entry"), (2, -10, 91, "end")], 10 * -11),
    "on either side": bracket(
        "100 enter other, 100, 100/101/97/97, 109", [(2, -10, 98, "entry"), (3, 10, 109, "end")], 10 * -11),
    "also once that trade has ended": bracket(
        "100 enter other, 100/111/99/103, 90", [(1, 10, 102, "entry"), (1, -10, 110, "target")], 10 * 8, BUY | TARGET),
    "a signal leaves the other side's order": bracket(
        "100 enter, 100 other, 103", [(2, 10, 103, "entry"), (2, -10, 103, "end")]),
    "an exit cancels only its own": bracket(
        "100 enter other, 100 exit, 100/103/97/103", [(2, -10, 98, "entry"), (2, 10, 103, "end")], 10 * -5),
    "one that fills at the open is first": bracket(
        "100 enter other, 103/109/97/109", [(1, 10, 103, "entry"), (1, -10, 109, "end")], 10 * 6),
    "of two below the open, the nearer": bracket(
        "100 enter other, 100/100/97/100", [(1, 10, 99, "entry"), (1, -10, 100, "end")], 10, {"limit": ("price", 99)}),
    "otherwise the worse": bracket(  # the other would make 10 * (105 - 102)
        "100 enter other, 100/105/97/105", [(1, -10, 98, "entry"), (1, 10, 105, "end")], 10 * -7, ambiguous=1),
    "each with its own levels": bracket(  # the other is stopped at 99, and loses 10 * 1
        "100 enter other, 100/103/97/100", [(1, 10, 102, "entry"), (1, -10, 100, "end")], 10 * -2,
        other=SELL | {"stop": ("price", 99)}, ambiguous=1),
    "a dropped order cancels nothing": bracket(
        "100 enter other, 100/103/99/100, 97", [(2, -10, 97, "entry"), (2, 10, 97, "end")], 0, BUY | {"quantity": 0.5},
        instrument={"lot": 1}, dropped={"too_small": 1}),
    "without a bracket, both signals are dropped": Worked(
        "100 enter other, 100/103/99/103", BUY, [], other=SELL, dropped={"both_sides": 1}),
}
# fmt: on
TABLES = [RULE_26, RULE_27, RULE_28, RULE_29, RULE_30, RULE_31]
CASES = {f"{rule}: {name}": case for rule, table in enumerate(TABLES, 26) for name, case in table.items()}


@pytest.mark.parametrize("side", ["long", "short"])
@pytest.mark.parametrize("name", CASES)
def test_scenario(name, side):
    check_worked(CASES[name], side)


@pytest.mark.parametrize(("side", "add"), [("long", 11_500 / 125 - 60), ("short", 11_500 / 75 - 60)])
def test_an_add_is_cut_to_the_marked_equity_and_not_to_the_size(side, add):
    """60 units gain 25 each, which makes 11,500: 92 units in all at 125, and 153.3 at 75."""
    fills = [(1, 60, 100, "entry"), (2, add, 125, "add"), (2, -60 - add, 125, "end")]
    options = {"size": 0.6, "add": Add(("distance", 25), scale=2)}
    check_worked(Worked("100 enter, 100, 125", options, fills, 60 * 25), side)


def test_a_fully_invested_long_has_nothing_to_add():
    fills = [(1, 10_000 / 97, 97, "entry"), (2, -10_000 / 97, 101.3, "end")]
    check_worked(Worked("97 enter, 97, 101.3", PYRAMID | {"size": 1}, fills, 10_000 / 97 * 4.3), "long")


@pytest.mark.parametrize(("side", "sign"), [("long", 1), ("short", -1)])
def test_of_two_equal_tries_the_long_is_taken(side, sign):
    fills = [(1, sign * 10, 100 + sign * 2, "entry"), (1, sign * -10, 100, "end")]
    check_worked(bracket("100 enter other, 100/103/97/100", fills, 10 * -2, ambiguous=1), side)


def test_a_trade_is_one_row_from_flat_to_flat():
    case = RULE_29["adds go on after a partial exit, and raise the most held"]
    (trade,) = check_worked(case, "long").trades.to_dict("records")
    assert (trade["quantity"], trade["bars"], trade["reason"]) == (20, 2, "end")
    assert [trade[name] for name in ("entry_price", "exit_price", "pnl", "return")] == pytest.approx(
        [(10 * 100 + 10 * 102) / 20, (4 * 101 + 16 * 103) / 20, 32, 32 / (20 * 101)]
    )
