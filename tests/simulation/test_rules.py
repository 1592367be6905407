"""The trading rules on tiny candle scenarios, written as `scenarios.py` describes."""

import math

import pytest

from backtest import Backtest, Costs
from tests.simulation.scenarios import BRACKET, STOP, TARGET, TRAIL, Case, check_scenario
from tests.support.bars import candles
from tests.support.strategies import strategy_of

# fmt: off
FAULTS_OF_OTHER_BACKTESTERS = {
    "a gap through the stop": Case("100 enter, 100, 90/92/88/91", BRACKET, [(1, 100, 2, 90, "stop")]),
    "both levels in a bar": Case("100 enter, 100, 100/111/94/100", BRACKET, [(1, 100, 2, 95, "stop")], ambiguous=1),
    "a stop on the entry bar": Case("100 enter, 100/101/94/99, 99", BRACKET, [(1, 100, 1, 95, "stop")]),
    "a gap through the target": Case("100 enter, 100, 115/116/94/100", BRACKET, [(1, 100, 2, 115, "target")]),
    "a trail on the entry bar": Case(
        "100 enter, 100/110/98/109, 109", {"trail": ("fraction", 0.01)}, [(1, 100, 1, 99, "trail")]),
    "open at the last close": Case("100 enter, 100, 104/109/103/108", BRACKET, [(1, 100, 2, 108, "end")]),
}
RULE_1 = {
    "fills at the next open": Case("99 enter, 101/103/98/102 exit, 104/109/90/91", {}, [(1, 101, 2, 104, "signal")]),
    "one position at a time": Case("100 enter, 101 enter, 102 enter, 103", {}, [(1, 101, 3, 103, "end")]),
    "the last bar cannot signal": Case("100, 100 enter", {}, []),
    "an exit without a position": Case("100 exit, 100 enter, 101, 102", {}, [(2, 101, 3, 102, "end")]),
}
RULE_2 = {
    "time exit": Case("100 enter, 100, 101, 102/105/99/103, 104", {"max_hold": 2}, [(1, 100, 3, 102, "time")]),
    "signal before time": Case("100 enter, 100 exit, 101, 102", {"max_hold": 1}, [(1, 100, 2, 101, "signal")]),
    "signal before a gapped stop": Case("100 enter, 100 exit, 90", BRACKET, [(1, 100, 2, 90, "signal")]),
    "time before both levels": Case(
        "100 enter, 100, 101/120/80/100", BRACKET | {"max_hold": 1}, [(1, 100, 2, 101, "time")]),
    "a stop before that bar's exit signal": Case(
        "100 enter, 100/100/94/99 exit, 99", STOP, [(1, 100, 1, 95, "stop")]),
    "an entry follows a time exit at the same open": Case(
        "100 enter, 100 enter, 102, 103", {"max_hold": 1}, [(1, 100, 2, 102, "time"), (2, 102, 3, 103, "time")]),
    "no entry follows a gapped stop at the same open": Case(
        "100 enter, 100 enter, 90, 91", {"stop": ("distance", 5)}, [(1, 100, 2, 90, "stop")]),
    "a signal on the bar of a stop counts": Case(
        "100 enter, 100/100/94/99 enter, 98, 99", STOP, [(1, 100, 1, 95, "stop"), (2, 98, 3, 99, "end")]),
    "a signal on the bar of a signal exit counts": Case(
        "100 enter, 100 exit, 101 enter, 102", {}, [(1, 100, 2, 101, "signal"), (3, 102, 3, 102, "end")]),
    "an ignored signal is not refused": Case(
        "100 enter, 100 enter, 120, 120", BRACKET, [(1, 100, 2, 120, "target")]),
}
RULE_3 = {
    "exit on the signal bar": Case("100 enter exit, 100, 100", {}, []),
    "both sides signal": Case("100 enter other, 100, 100", {}, []),
    "open at the stop": Case("100 enter, 95, 100", BRACKET, [], refused=1),
    "open at the target": Case("100 enter, 110, 100", BRACKET, [], refused=1),
    "open beyond either": Case("100 enter, 94 enter, 111 enter, 100", BRACKET, [(3, 100, 3, 100, "end")], refused=2),
    "only the open need lie between": Case("90 enter, 96, 97", BRACKET, [(1, 96, 2, 97, "end")]),
    "missing stop": Case("100 enter, 100", {"stop": ("distance", math.nan)}, [], refused=1),
    "missing target": Case("100 enter, 100", {"target": ("price", math.nan)}, [], refused=1),
    "missing trail": Case("100 enter, 100", {"trail": ("fraction", math.nan)}, [], refused=1),
    "negative distance": Case("100 enter, 100", {"stop": ("distance", -1)}, [], refused=1),
    "trail of zero": Case("100 enter, 100", {"trail": ("distance", 0)}, [], refused=1),
}
RULE_4 = {
    "a touch of the stop": Case("100 enter, 100, 99/100/95/99", BRACKET, [(1, 100, 2, 95, "stop")]),
    "a touch of the target": Case("100 enter, 100/110/99/99, 99", BRACKET, [(1, 100, 1, 110, "target")]),
    "a near miss of both": Case("100 enter, 100/109.75/95.25/99", BRACKET, [(1, 100, 1, 99, "end")]),
    "both on the entry bar": Case("100 enter, 100/110/95/109", BRACKET, [(1, 100, 1, 95, "stop")], ambiguous=1),
    "a gapped stop is not ambiguous": Case("100 enter, 100, 90/120/90/115", BRACKET, [(1, 100, 2, 90, "stop")]),
    "an open at the stop": Case("100 enter, 100, 95/120/90/115", BRACKET, [(1, 100, 2, 95, "stop")]),
    "an open at the target": Case("100 enter, 100, 110/120/90/91", BRACKET, [(1, 100, 2, 110, "target")]),
    "distance is from the open": Case(
        "90 enter, 102/103/90/91", {"stop": ("distance", 4)}, [(1, 102, 1, 98, "stop")]),
    "fraction is of the open": Case(
        "90 enter, 100/130/99/99", {"target": ("fraction", 0.25)}, [(1, 100, 1, 125, "target")]),
    "risk is from the open to the stop": Case(
        "96 enter, 99/120/98/99", STOP | {"target": ("risk", 2)}, [(1, 99, 1, 107, "target")]),
    "risk ignores the trail": Case(
        "100 enter, 100/120/99/99", STOP | TRAIL | {"target": ("risk", 2)}, [(1, 100, 1, 110, "target")]),
}
RULE_5 = {
    "starts from the entry's open": Case("90 enter, 100/100/97/99", TRAIL, [(1, 100, 1, 97, "trail")]),
    "rises after the entry bar": Case("100 enter, 100/108/99/107, 107/107/90/91", TRAIL, [(1, 100, 2, 105, "trail")]),
    "holds only from the next bar": Case("100 enter, 100, 100/110/98/109, 109", TRAIL, [(1, 100, 3, 109, "end")]),
    "never falls": Case("100 enter, 100/108/99/107, 106, 106/106/104/104", TRAIL, [(1, 100, 3, 105, "trail")]),
    "above the close, it fills at the open": Case(
        "100 enter, 100/110/99/101, 102/109/101/108", TRAIL, [(1, 100, 2, 102, "trail")]),
    "a tighter trail": Case("100 enter, 100/100/90/91", STOP | TRAIL, [(1, 100, 1, 97, "trail")]),
    "a tighter stop": Case("100 enter, 100/100/80/91", STOP | {"trail": ("distance", 9)}, [(1, 100, 1, 95, "stop")]),
    "a tie is a stop": Case("100 enter, 100/100/80/91", STOP | {"trail": ("distance", 5)}, [(1, 100, 1, 95, "stop")]),
    "beats the target": Case("100 enter, 100/111/96/110", TARGET | TRAIL, [(1, 100, 1, 97, "trail")], ambiguous=1),
    "starts afresh for each trade": Case(
        "100 enter, 100/120/99/119, 119/119/99/99 enter, 99, 98", TRAIL,
        [(1, 100, 2, 117, "trail"), (3, 99, 4, 98, "end")]),
}
RULE_6 = {
    "an entry on the last bar": Case("100 enter, 101/103/99/102", {}, [(1, 101, 1, 102, "end")]),
    "an exit signal on the last bar": Case("100 enter, 100, 101/103/99/102 exit", {}, [(1, 100, 2, 102, "end")]),
    "a time exit after the last bar": Case("100 enter, 100, 101", {"max_hold": 2}, [(1, 100, 2, 101, "end")]),
    "ruin at exactly zero": Case("100 enter, 100, 50/50/0/0 enter, 50 enter, 60", {}, [(1, 100, 2, 0, "ruin")]),
    "ruin below zero on the last bar": Case("100 enter, 100/100/-20/-10", {}, [(1, 100, 1, -10, "ruin")]),
    "only a close can ruin": Case("100 enter, 100/100/-20/1, 90", {}, [(1, 100, 2, 90, "end")]),
    "half the size survives": Case("100 enter, 100, -10, 90", {"size": 0.5}, [(1, 100, 3, 90, "end")]),
    "a stop that leaves nothing ends trading": Case(
        "100 enter, 100, -10 enter, 100 enter, 100", STOP, [(1, 100, 2, -10, "stop")]),
    "a time exit that leaves nothing ends trading": Case(
        "100 enter, 100 enter, -10 enter, 100 enter, 100", {"max_hold": 1}, [(1, 100, 2, -10, "time")]),
}
RULE_8 = {
    "a signal before the span": Case("100 enter, 100 enter, 101, 102", {}, [], first=2),
    "the span's first bar can signal": Case("100 enter, 100 enter, 101, 102", {}, [(2, 101, 3, 102, "end")], first=1),
}
# fmt: on
CASES = FAULTS_OF_OTHER_BACKTESTERS | RULE_1 | RULE_2 | RULE_3 | RULE_4 | RULE_5 | RULE_6 | RULE_8


@pytest.mark.parametrize("side", ["long", "short"])
@pytest.mark.parametrize("name", CASES)
def test_scenario(name, side):
    check_scenario(CASES[name], side)


def free_run(define, bars):
    return Backtest(strategy_of(define), bars, costs=Costs(fee_bps=0, slippage_bps=0)).run()


@pytest.mark.parametrize("side", ["long", "short"])
def test_no_entry_at_an_open_of_zero_or_less(side):
    result = free_run(lambda kit, b: kit.Rules(**{side: kit.Side(True)}), candles([5, (0, 5, 0, 5), -1, 4, 5]))
    assert result.trades.entry_price.tolist() == [4]


@pytest.mark.parametrize(
    ("side", "rows", "expected"),
    [
        ("long", [100, (100, 160, 99, 150), (150, 150, 100, 100)], 160 * 0.75),
        ("short", [100, (100, 101, 40, 45), (45, 100, 45, 100)], 40 * 1.25),
    ],
)
def test_a_trailing_fraction_is_of_the_best_price(side, rows, expected):
    result = free_run(lambda k, b: k.Rules(**{side: k.Side(True, trail=k.Level.fraction(0.25))}), candles(rows))
    assert result.trades.exit_price.tolist() == [expected]


@pytest.mark.parametrize("role", ["stop", "trail"])
def test_a_level_is_read_at_the_signal_bar_only(role):
    bars = candles([100, 100, 100, (100, 100, 80, 80)], volume=[7, 1, 1, 1])
    result = free_run(lambda k, b: k.Rules(long=k.Side(True, **{role: k.Level.distance(b.volume)})), bars)
    assert result.trades.exit_price.tolist() == [93]


def test_a_position_reverses_at_one_open_only_if_it_is_due_to_leave():
    def define(kit, b):
        return kit.Rules(long=kit.Side(b.volume == 1, exit=b.volume == 2), short=kit.Side(b.volume >= 2))

    trades = free_run(define, candles([100, 101, 102, 103, 104, 105], volume=[1, 3, 2, 1, 0, 0])).trades
    assert trades[["side", "entry_price", "exit_price"]].to_numpy().tolist() == [
        ["long", 101, 103],
        ["short", 103, 105],
    ]


def test_a_missing_condition_neither_enters_nor_exits():
    bars = candles([100, 101, 102, 103, 104, 105], volume=[math.nan, 1, math.nan, 0, 0, 0])
    trades = free_run(lambda k, b: k.Rules(long=k.Side(~(b.volume < 1), exit=~(b.volume > 0))), bars).trades
    assert trades[["entry_price", "exit_price"]].to_numpy().tolist() == [[102, 104]]
