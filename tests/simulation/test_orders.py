"""Waiting orders, leverage, break-even and cooldowns on tiny candle scenarios, written as `scenarios.py` describes."""

import math

import pytest

from backtest import Backtest, Level, Rules, Side
from backtest.simulation.simulator import Simulator
from backtest.simulation.trades import trades_of
from tests.simulation.scenarios import BRACKET, STOP, TARGET, TRAIL, Case, check_scenario, read_bars, rules_of
from tests.support.bars import candles
from tests.support.internals import job_of
from tests.support.strategies import strategy_of

LIMIT, TRIGGER = {"limit": ("price", 98)}, {"trigger": ("price", 102)}
WAITING = LIMIT | {"expires": 3}
EVEN = {"break_even": ("distance", 4)}
LEVERED = {"leverage": 5}  # from 100, nothing is left at 80

# fmt: off
RULE_9 = {
    "an order stands for one bar": Case("100 enter, 100, 100/100/90/99", LIMIT, []),
    "it fills on its last bar": Case("100 enter, 100, 100, 100/100/97/99", WAITING, [(3, 98, 3, 99, "end")]),
    "and not after it": Case("100 enter, 100, 100, 100, 100/100/97/99", WAITING, []),
    "the span ends first": Case("100 enter, 100", WAITING, []),
    "a limit's distance is from the signal's close": Case(
        "100 enter, 104/104/90/99", {"limit": ("distance", 3)}, [(1, 97, 1, 99, "end")]),
    "so is a trigger's fraction": Case(
        "100 enter, 96/130/96/126", {"trigger": ("fraction", 0.25)}, [(1, 125, 1, 126, "end")]),
    "a new signal replaces the order": Case(
        "100 enter, 100/104/100/104 enter, 104/104/90/99", {"limit": ("distance", 2), "expires": 3},
        [(2, 102, 2, 99, "end")]),
    "and its expiry": Case("100 enter, 100, 100 enter, 100, 100, 97", WAITING, [(5, 97, 5, 97, "end")]),
    "a signal on the bar of the fill does not": Case(
        "100 enter, 100/100/97/99 enter, 90", {"limit": ("distance", 2)}, [(1, 98, 2, 90, "end")]),
    "the side's exit cancels it": Case("100 enter, 100 exit, 97", WAITING, []),
    "but not before its own bar": Case("100 enter, 100/100/97/99 exit, 101", WAITING, [(1, 98, 2, 101, "signal")]),
    "a signal of both sides cancels it": Case("100 enter, 100 enter other, 97", WAITING, []),
    "a refused signal cancels it": Case(
        "100 enter, 100/100/99/99 enter, 97", {"limit": ("distance", 2), "stop": ("price", 97.5), "expires": 3},
        [], refused=1),
    "a missing price": Case("100 enter, 90", {"limit": ("price", math.nan)}, [], refused=1),
    "a price beyond the target": Case(
        "100 enter, 100/120/100/100", TARGET | {"trigger": ("price", 110)}, [], refused=1),
    "levels are from the order's price": Case(
        "100 enter, 97, 97/120/97/97", LIMIT | {"stop": ("distance", 2), "target": ("risk", 3)},
        [(1, 97, 2, 104, "target")]),
    "max_hold counts from the fill": Case(
        "100 enter, 100, 97, 99, 101, 102", WAITING | {"max_hold": 2}, [(2, 97, 4, 101, "time")]),
    "an order follows a time exit at the same open": Case(
        "100 enter, 97 enter, 99/99/97/99", LIMIT | {"max_hold": 1}, [(1, 97, 2, 99, "time"), (2, 98, 2, 99, "end")]),
}
RULE_10 = {
    "a touch does not fill a limit": Case("100 enter, 100/100/98/99", LIMIT, []),
    "nor does an open at it": Case("100 enter, 98/105/98/104", LIMIT, []),
    "a trade through it does": Case("100 enter, 100/100/97.75/99", LIMIT, [(1, 98, 1, 99, "end")]),
    "a touch fills a trigger": Case("100 enter, 100/102/99/99", TRIGGER, [(1, 102, 1, 99, "end")]),
    "a near miss does not": Case("100 enter, 100/101.75/99/99", TRIGGER, []),
    "a gap through a limit": Case("100 enter, 96/99/96/99", LIMIT, [(1, 96, 1, 99, "end")]),
    "a gap through a trigger": Case("100 enter, 105/105/99/99", TRIGGER, [(1, 105, 1, 99, "end")]),
    "a gap through the limit and the stop": Case("100 enter, 90/120/90/115", LIMIT | BRACKET, [(1, 90, 1, 90, "stop")]),
    "a gap through the trigger and the target": Case(
        "100 enter, 115/120/90/91", TRIGGER | BRACKET, [(1, 115, 1, 115, "target")]),
}
RULE_11 = {
    "a limit's target may have come first": Case(
        "100 enter, 100/111/97/99, 99", LIMIT | BRACKET, [(1, 98, 2, 99, "end")], ambiguous=1),
    "even from an open beyond it": Case(
        "100 enter, 112/112/97/99, 99", LIMIT | BRACKET, [(1, 98, 2, 99, "end")], ambiguous=1),
    "or from an open at the limit": Case(
        "100 enter, 98/111/97/99, 99", LIMIT | BRACKET, [(1, 98, 2, 99, "end")], ambiguous=1),
    "a close at the target proves it": Case("100 enter, 100/115/97/110", LIMIT | BRACKET, [(1, 98, 1, 110, "target")]),
    "a limit filled at the open has the whole bar": Case(
        "100 enter, 97/111/97/99", LIMIT | BRACKET, [(1, 97, 1, 110, "target")]),
    "a limit's stop came after it": Case("100 enter, 100/101/94/99", LIMIT | BRACKET, [(1, 98, 1, 95, "stop")]),
    "a limit and both levels": Case("100 enter, 100/111/94/99", LIMIT | BRACKET, [(1, 98, 1, 95, "stop")], ambiguous=1),
    "and a close beyond the target": Case(
        "100 enter, 100/111/94/111", LIMIT | BRACKET, [(1, 98, 1, 95, "stop")], ambiguous=1),
    "a trigger's target came after it": Case(
        "100 enter, 100/111/99/99", TRIGGER | BRACKET, [(1, 102, 1, 110, "target")]),
    "a trigger's stop may have come first, and counts": Case(
        "100 enter, 100/105/94/104", TRIGGER | BRACKET, [(1, 102, 1, 95, "stop")], ambiguous=1),
    "at its own price, from an open beyond it": Case(
        "100 enter, 90/105/90/104", TRIGGER | BRACKET, [(1, 102, 1, 95, "stop")], ambiguous=1),
    "a close at the stop leaves no doubt": Case(
        "100 enter, 100/105/94/95", TRIGGER | BRACKET, [(1, 102, 1, 95, "stop")]),
    "a trigger and both levels": Case(
        "100 enter, 100/111/94/111", TRIGGER | BRACKET, [(1, 102, 1, 95, "stop")], ambiguous=1),
    "after a limit, a trail follows the close": Case(
        "100 enter, 100/120/97/100, 100/100/90/91", LIMIT | TRAIL, [(1, 98, 2, 97, "trail")]),
    "after a trigger, the high": Case(
        "100 enter, 100/108/100/107, 107/107/90/91", TRIGGER | TRAIL, [(1, 102, 2, 105, "trail")]),
    "after a limit, the high does not move the stop": Case(
        "100 enter, 100/120/97/100, 100/100/96/99", LIMIT | EVEN, [(1, 98, 2, 99, "end")]),
    "but the close does": Case(
        "100 enter, 100/120/97/102, 100/100/96/99", LIMIT | EVEN, [(1, 98, 2, 98, "break_even")]),
}
RULE_13 = {
    "a wick wipes the account out": Case(
        "100 enter, 100/100/80/99 enter, 100, 120", LEVERED, [(1, 100, 1, 80, "ruin")]),
    "a near miss": Case("100 enter, 100/100/80.25/99", LEVERED, [(1, 100, 1, 99, "end")]),
    "a gap beyond it": Case("100 enter, 100, 70/100/70/100", LEVERED, [(1, 100, 2, 70, "ruin")]),
    "a nearer stop saves it": Case("100 enter, 100/100/50/99", LEVERED | STOP, [(1, 100, 1, 95, "stop")]),
    "a farther stop does not": Case(
        "100 enter, 100/100/50/99", LEVERED | {"stop": ("price", 70)}, [(1, 100, 1, 80, "ruin")]),
    "it beats the target": Case("100 enter, 100/111/80/111", LEVERED | TARGET, [(1, 100, 1, 80, "ruin")], ambiguous=1),
    "all the equity backs half the size": Case(
        "100 enter, 100/100/61/99, 99/99/60/99", LEVERED | {"size": 0.5}, [(1, 100, 2, 60, "ruin")]),
    "a gap through the stop that leaves nothing": Case(
        "100 enter, 100, 70 enter, 100, 100", LEVERED | STOP, [(1, 100, 2, 70, "stop")]),
}
RULE_14 = {
    "a touch moves the stop": Case("100 enter, 100/104/99/103, 103/103/90/91", EVEN, [(1, 100, 2, 100, "break_even")]),
    "a near miss does not": Case("100 enter, 100/103.75/99/103, 103/103/90/91", EVEN | STOP, [(1, 100, 2, 95, "stop")]),
    "it holds only from the next bar": Case("100 enter, 100/105/96/103, 103", EVEN | STOP, [(1, 100, 2, 103, "end")]),
    "after a close below it, it fills at the open": Case(
        "100 enter, 100/105/96/97, 97/109/97/108", EVEN, [(1, 100, 2, 97, "break_even")]),
    "in multiples of the risk": Case(
        "100 enter, 100/109/99/99, 99/110/99/101, 101/101/90/91", STOP | {"break_even": ("risk", 2)},
        [(1, 100, 3, 100, "break_even")]),
    "a tighter trail still applies": Case(
        "100 enter, 100/105/99/104, 104/104/90/91", EVEN | TRAIL, [(1, 100, 2, 102, "trail")]),
    "it moves to the fill, not the order's price": Case(
        "100 enter, 103/107/103/106, 106/106/90/91", TRIGGER | EVEN, [(1, 103, 2, 103, "break_even")]),
    "a level that is already reached": Case("100 enter, 100", {"break_even": ("price", 100)}, [], refused=1),
    "a missing level": Case("100 enter, 100", {"break_even": ("distance", math.nan)}, [], refused=1),
}
RULE_15 = {
    "whole bars pass after a stop": Case(
        "100 enter, 100/100/94/99 enter, 99 enter, 98 enter, 97", STOP | {"cooldown": 2},
        [(1, 100, 1, 95, "stop"), (4, 97, 4, 97, "end")]),
    "an exit at the open leaves its bar whole": Case(
        "100 enter, 100 enter, 99 enter, 98 enter, 97", {"max_hold": 1, "cooldown": 2},
        [(1, 100, 2, 99, "time"), (4, 97, 4, 97, "end")]),
    "a signal in it is lost": Case(
        "100 enter, 100 exit, 99 enter, 98, 97", {"cooldown": 2}, [(1, 100, 2, 99, "signal")]),
    "it holds for the other side": Case(
        "100 enter, 100 exit, 99 other, 98, 97", {"cooldown": 2}, [(1, 100, 2, 99, "signal")]),
    "an expired order starts none": Case("100 enter, 100 enter, 97", LIMIT | {"cooldown": 9}, [(2, 97, 2, 97, "end")]),
    "zero is none": Case(
        "100 enter, 100 enter, 99", {"max_hold": 1, "cooldown": 0}, [(1, 100, 2, 99, "time"), (2, 99, 2, 99, "end")]),
}
# fmt: on
CASES = RULE_9 | RULE_10 | RULE_11 | RULE_13 | RULE_14 | RULE_15


@pytest.mark.parametrize("side", ["long", "short"])
@pytest.mark.parametrize("name", CASES)
def test_scenario(name, side):
    check_scenario(CASES[name], side)


def test_the_other_side_replaces_a_waiting_order():
    case = Case("100 enter, 100 other, 99, 90", WAITING, [])
    trades = Backtest(strategy_of(rules_of(case, "long")), read_bars(case.bars, "long")).run().trades
    assert trades.side.tolist() == ["short"]


def test_the_log_tells_which_entries_were_inside_their_bars():
    strategy = strategy_of(lambda kit, b: Rules(long=Side(True, limit=Level.price(98), max_hold=1)))
    job = job_of(Backtest(strategy, candles([100, (100, 100, 97, 99), 97, (98, 99, 97, 99)])))
    assert trades_of(Simulator(job).record({}).fills).entries["is_inside"].tolist() == [1, 0, 1]
