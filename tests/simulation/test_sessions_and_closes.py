"""Sessions and fills at the close on tiny candle scenarios, written as `scenarios.py` describes."""

import pytest

from tests.simulation.scenarios import STOP, SWAPS, TRAIL, Worked, check_worked
from tests.support.reference_simulator import Exit, Target

DAY = {"session": "01:00-04:00"}  # the bars 1, 2 and 3
LONG_DAY = {"session": "00:00-08:00", "max_entries": 1}
WAITING = {"limit": ("price", 98), "expires": 9}
CLOSE = {"fill": "close"}

# fmt: off
RULE_23 = {
    "flat at the last bar's close": Worked(
        "100, 100 enter, 100, 101/103/101/103, 109", DAY, [(2, 10, 100, "entry"), (3, -10, 103, "session")], 10 * 3),
    "no signal before, on the last bar, or after": Worked("100 enter, 100, 100, 100 enter, 100 enter, 100", DAY, []),
    "an entry on the last bar": Worked(
        "100, 100, 100 enter, 101/103/101/103, 109", DAY, [(3, 10, 101, "entry"), (3, -10, 103, "session")], 10 * 2),
    "the last bar's levels come first": Worked(
        "100, 100 enter, 100, 100/100/90/99, 99", DAY | STOP, [(2, 10, 100, "entry"), (3, -10, 95, "stop")], 10 * -5),
    "an order stands through the last bar": Worked(
        "100, 100 enter, 100, 100/100/97/99, 90", DAY | WAITING, [(3, 10, 98, "entry"), (3, -10, 99, "session")], 10),
    "and no longer": Worked("100, 100 enter, 100, 100, 90", DAY | WAITING, []),
    "without the last bar, at the next open": Worked(
        "100, 100 enter, 100, -, 104/109/90/91", DAY | STOP, [(2, 10, 100, "entry"), (4, -10, 104, "session")], 10 * 4),
    "where a time exit comes first": Worked(
        "100, 100 enter, 100, -, 104", DAY | {"max_hold": 1}, [(2, 10, 100, "entry"), (4, -10, 104, "time")], 10 * 4),
    "no order goes past the end": Worked("100, 100 enter, 100, -, 90, 90", DAY | WAITING, []),
    "nor does an entry at the open": Worked("100, 100, 100 enter, -, 100, 100", DAY, []),
    "an entry at the close cannot know that the last bar is missing": Worked(
        "100, 100, 100 enter, -, 104, 109", DAY | CLOSE, [(2, 10, 100, "entry"), (4, -10, 104, "session")], 10 * 4),
    "it ranks before the end": Worked(
        "100, 100 enter, 100, 103", DAY, [(2, 10, 100, "entry"), (3, -10, 103, "session")], 10 * 3),
    "and after a signal at the close": Worked(
        "100, 100 enter, 100, 103 exit, 100", DAY | CLOSE, [(1, 10, 100, "entry"), (3, -10, 103, "signal")], 10 * 3),
    "a session across midnight": Worked(
        "100 enter, 100, 102, 109", {"session": "22:00-03:00"},
        [(1, 10, 100, "entry"), (2, -10, 102, "session")], 10 * 2),
    "a signal outside the session does not block the other side": Worked(
        "100 enter other, 100, 99", DAY, [(1, -10, 100, "entry"), (2, 10, 99, "end")], 10 * 1, other={}),
}
RULE_24 = {
    "one entry a session": Worked(
        "100 enter, 100 exit, 101 enter, 100, 100", LONG_DAY, [(1, 10, 100, "entry"), (2, -10, 101, "signal")], 10),
    "over both sides": Worked(
        "100 enter, 100 exit, 101 other, 100, 100", LONG_DAY, [(1, 10, 100, "entry"), (2, -10, 101, "signal")], 10,
        other=LONG_DAY),
    "an order that does not fill is no entry": Worked(
        "100 enter, 100 enter, 97, 99", LONG_DAY | {"limit": ("price", 98)},
        [(2, 10, 97, "entry"), (3, -10, 99, "end")], 10 * 2),
    "the next session counts anew": Worked(  # one session ends, and the next begins, at 03:00
        "100 enter, 100 enter, 100 enter, 100 enter, 100, 100",
        {"session": "03:00-03:00", "max_entries": 1, "max_hold": 1},
        [(1, 10, 100, "entry"), (2, -10, 100, "time"), (4, 10, 100, "entry"), (5, -10, 100, "time")]),
}
RULE_25 = {
    "both fills are at the signal's close": Worked(
        "90, 90/100/90/100 enter, 101/103/101/103 exit, 109", CLOSE,
        [(1, 10, 100, "entry"), (2, -10, 103, "signal")], 10 * 3),
    "the equity is marked after the fill": Worked(
        "100, 100 enter, 100", CLOSE, [(1, 10, 100, "entry"), (2, -10, 100, "end")], -2 * 10,
        costs={"fee_per_unit": 1}, equity=[0, -10, -20]),
    "but its first point stays the cash": Worked(
        "100 enter, 100, 100", CLOSE, [(0, 10, 100, "entry"), (2, -10, 100, "end")], -2 * 10,
        costs={"fee_per_unit": 1}, equity=[0, -10, -20]),
    "levels are from the close, and hold from the next bar": Worked(
        "100, 104/120/80/100 enter, 99/99/90/91", CLOSE | {"stop": ("distance", 3), "target": ("distance", 9)},
        [(1, 10, 100, "entry"), (2, -10, 97, "stop")], 10 * -3),
    "the entry bar's high does not raise the trail": Worked(
        "100, 100/120/100/100 enter, 100/100/90/91", CLOSE | TRAIL,
        [(1, 10, 100, "entry"), (2, -10, 97, "trail")], 10 * -3),
    "no entry at the last close": Worked("100, 100, 100 enter", CLOSE, []),
    "a level comes before the exit": Worked(
        "100 enter, 100/100/90/99 exit, 99", CLOSE | STOP, [(0, 10, 100, "entry"), (1, -10, 95, "stop")], 10 * -5),
    "an entry follows a stop at that bar's close": Worked(
        "100 enter, 100/100/90/99 enter, 101", CLOSE | STOP,
        [(0, 10, 100, "entry"), (1, -10, 95, "stop"), (1, 10, 99, "entry"), (2, -10, 101, "end")], 10 * (-5 + 2)),
    "and a signal exit": Worked(
        "100 enter, 102 enter exit, 105", CLOSE | {"exit": Exit("exit", min_hold=1)},
        [(0, 10, 100, "entry"), (1, -10, 102, "signal"), (1, 10, 102, "entry"), (2, -10, 105, "end")], 10 * (2 + 3)),
    "a side that fills at the open follows there": Worked(
        "100 enter, 100/100/90/99 other, 98, 97", CLOSE | STOP,
        [(0, 10, 100, "entry"), (1, -10, 95, "stop"), (2, -10, 98, "entry"), (3, 10, 97, "end")], 10 * (-5 + 1),
        other={}),
    "max_hold=1 holds overnight": Worked(
        "100 enter, 103/109/103/109, 100", CLOSE | {"max_hold": 1}, [(0, 10, 100, "entry"), (1, -10, 103, "time")], 30),
    "a signal is ignored though an exit is due": Worked(
        "100 enter, 100 enter, 103, 109", CLOSE | {"max_hold": 2}, [(0, 10, 100, "entry"), (2, -10, 103, "time")], 30),
    "for a cooldown it is an entry at the next open": Worked(
        "100 enter, 100 exit, 101 enter, 102 enter, 105", CLOSE | {"cooldown": 2},
        [(0, 10, 100, "entry"), (1, -10, 100, "signal"), (3, 10, 102, "entry"), (4, -10, 105, "end")], 10 * 3),
    "it is held from the end of its bar, and an exit pays its bar": Worked(
        "100, 100 enter, -, -, 100 exit, 100", CLOSE, [(1, 10, 100, "entry"), (4, -10, 100, "signal")], -(0.2 + 0.1),
        costs=SWAPS),
    "the position is a bar younger": Worked(
        "100 enter, 101, 102, 103", CLOSE | {"target": Target(("distance", 0), after=1)},
        [(0, 10, 100, "entry"), (2, -10, 102, "target")], 10 * 2),
}
# fmt: on
CASES = RULE_23 | RULE_24 | RULE_25


@pytest.mark.parametrize("side", ["long", "short"])
@pytest.mark.parametrize("name", CASES)
def test_scenario(name, side):
    check_worked(CASES[name], side)
