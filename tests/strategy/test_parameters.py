"""Declaring parameters, and the values that `rules` sees."""

import math
from datetime import timedelta

import numpy as np
import pytest

from backtest import Backtest, Choice, Float, InputError, Int, Rules, Side, Strategy, Window
from tests.support.bars import random_bars
from tests.support.strategies import strategy_of

BARS = random_bars(1, 20, freq="15min")


def value_seen(parameter, given=None):
    seen = []

    def define(kit, bars, x):
        seen.append(x)
        return kit.Rules(long=kit.Side(False))

    reported = Backtest(strategy_of(define, x=parameter), BARS).run(given).params
    assert repr(reported) == repr({"x": seen[0]})
    return seen[0]


@pytest.mark.parametrize(
    ("parameter", "expected"),
    [
        (Int(1, 9, default=2), 2),
        (Int(-5, 9, default=0), 0),
        (Int(1, 9), 5),
        (Int(1, 100, log=True), 10),
        (Int(0, 30, step=10), 10),
        (Int(3, 3), 3),
        (Float(0, 4, default=1), 1.0),
        (Float(-1, 4, default=0), 0.0),
        (Float(0.1, 0.2), 0.15),
        (Float(0.01, 100, log=True), 1.0),
        (Window(5, 50, default=7), 7),
        (Window("12h", "2d", default="1d"), 96),
        (Window("1h", "3h"), 8),
        (Window(2, "1d", default=timedelta(hours=1)), 4),
        (Choice(["a", "b"]), "a"),
        (Choice([1, None], default=None), None),
        (Choice([True, False], default=False), False),
        (Choice(np.array([0.5, 1.5])), 0.5),
    ],
)
def test_the_default_is_a_plain_value(parameter, expected):
    value = value_seen(parameter)
    assert (value, type(value)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("parameter", "given", "expected"),
    [
        (Int(1, 9), 3.0, 3),
        (Int(1, 9), np.int64(3), 3),
        (Int(1, 9, step=2), 100, 100),
        (Float(0, 1), 5, 5.0),
        (Float(0, 1, step=0.5), np.float32(0.25), 0.25),
        (Window(5, 50), "2h", 8),
        (Window("1h", "2h"), 500, 500),
        (Window(5, 50), np.float64(6), 6),
        (Choice([0.5, 1.0]), 1, 1.0),
        (Choice(["a", None]), None, None),
    ],
)
def test_a_given_value_is_converted_but_not_held_to_the_range(parameter, given, expected):
    value = value_seen(parameter, {"x": given})
    assert (value, type(value)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("parameter", "values"),
    [
        (Int(1, 9), [2.5, "3", True, None, math.nan, math.inf]),
        (Float(0, 1), ["0.5", True, None, math.nan, -math.inf, [0.5]]),
        (Window(1, 9), [0, -1, 2.5, "soon", True, None, 10**30]),
        (Choice([0.5, "a"]), [0.6, "b", None]),
    ],
)
def test_a_malformed_value_names_its_parameter(parameter, values):
    for value in values:
        with pytest.raises(InputError, match="parameter 'x'"):
            value_seen(parameter, {"x": value})


def test_a_misspelt_option_gets_near_matches():
    with pytest.raises(InputError, match="Did you mean 'slow'"):
        value_seen(Choice(["fast", "slow"]), {"x": "slwo"})


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: Int(9, 1), "low bound is above"),
        (lambda: Int(1, 9, default=10), "outside the range"),
        (lambda: Int(1.5, 9), "whole number"),
        (lambda: Int(1, 9, step=0), "step"),
        (lambda: Int(0, 9, log=True), "above zero"),
        (lambda: Float(2, 1), "low bound is above"),
        (lambda: Float(0, math.inf), "finite"),
        (lambda: Float(0, 1, default=-0.1), "outside the range"),
        (lambda: Float(0, 1, step=-1), "step"),
        (lambda: Float(-1, 1, log=True), "above zero"),
        (lambda: Window(0, 9), "whole number of bars"),
        (lambda: Window("2d", "12h"), "low bound is above"),
        (lambda: Window("1h", "2h", default="1d"), "outside the range"),
        (lambda: Window("1h", "later"), "duration"),
        (lambda: Choice([]), "one or more"),
        (lambda: Choice("abc"), "list"),
        (lambda: Choice({1, 2}), "list"),
        (lambda: Choice([1, 1.0]), "equal options"),
        (lambda: Choice([1, 2], default=3), "Unknown option"),
        (lambda: Choice([min, max]), "An option must be"),
        (lambda: Choice([math.nan]), "An option must be"),
    ],
)
def test_a_bad_declaration_is_explained(declare, message):
    with pytest.raises(InputError, match=message):
        declare()


class Parent(Strategy):
    kept = Int(1, 9, default=1)
    widened = Int(1, 9, default=2)
    pinned = Int(1, 9, default=3)

    def rules(self, bars):
        return Rules(long=Side(True, max_hold=self.pinned))


class Child(Parent):
    widened = Int(1, 99, default=20)
    pinned = 5
    added = Float(0, 1)


def test_a_subclass_inherits_replaces_and_pins_parameters():
    result = Backtest(Child, BARS).run()
    assert list(result.params.items()) == [("kept", 1), ("widened", 20), ("added", 0.5)]
    assert result.trades.bars[0] == 5


def test_one_run_leaves_nothing_behind_for_the_next():
    test = Backtest(Parent, BARS)
    test.run({"pinned": 7})
    test.run().params["kept"] = 8
    assert test.run().params == {"kept": 1, "widened": 2, "pinned": 3}
