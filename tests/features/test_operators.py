"""Arithmetic, comparisons and three-valued logic."""

import numpy as np
import pandas as pd
import pytest

from tests.support import reference_features as reference
from tests.support.bars import random_bars, with_holes
from tests.support.strategies import compute

NAN = np.nan
OPERATORS = {
    "add": lambda f, x, y: x + y,
    "subtract": lambda f, x, y: x - y,
    "multiply": lambda f, x, y: x * y,
    "divide": lambda f, x, y: x / y,
    "less": lambda f, x, y: x < y,
    "less or equal": lambda f, x, y: x <= y,
    "greater": lambda f, x, y: x > y,
    "greater or equal": lambda f, x, y: x >= y,
    "equal": lambda f, x, y: x == y,
    "unequal": lambda f, x, y: x != y,
    "negative": lambda f, x, y: -(x + y),
    "abs": lambda f, x, y: f.abs(x - y) + abs(x + y),
    "minimum": lambda f, x, y: f.minimum(x, y),
    "maximum": lambda f, x, y: f.maximum(x, y),
    "where": lambda f, x, y: f.where(x > y, x, y),
    "cross_above": lambda f, x, y: f.cross_above(x, y),
    "cross_below": lambda f, x, y: f.cross_below(x, y),
    "conditions as numbers": lambda f, x, y: (x > y) * 2 + (x == y),
}
OPERANDS = {
    "two series": lambda b: (b.open, b.close),
    "series and number": lambda b: (b.close, 1),
    "number and series": lambda b: (1.0, b.close),
    "series and zero": lambda b: (b.close, 0),
    "series and missing": lambda b: (b.close, NAN),
}
# Each pair of true, false and missing, as `open > 0` and `close > 0`.
PAIRS = pd.DataFrame({"open": [1, 1, 1, 0, 0, 0, NAN, NAN, NAN], "close": [1, 0, NAN] * 3})


@pytest.mark.parametrize("name", OPERATORS)
def test_operator_matches_the_reference(name):
    values = np.random.RandomState(1).choice([-2, -0.0, 0, 0.1, 1, 3, NAN], (600, 2))
    bars = pd.DataFrame(values, columns=["open", "close"])
    for label, operands in OPERANDS.items():
        expected = OPERATORS[name](reference, *operands(reference.bars_of(bars))).values
        actual = compute(bars, lambda f, b, operands=operands: OPERATORS[name](f, *operands(b)))
        np.testing.assert_array_equal(actual, expected, err_msg=label)


@pytest.mark.parametrize(
    ("logic", "expected"),
    [
        (lambda f, p, q: p & q, [1, 0, NAN, 0, 0, 0, NAN, 0, NAN]),
        (lambda f, p, q: p | q, [1, 1, 1, 1, 0, NAN, 1, NAN, NAN]),
        (lambda f, p, q: ~q, [0, 1, NAN] * 3),
        (lambda f, p, q: ~(p & q), [0, 1, NAN, 1, 1, 1, NAN, 1, NAN]),
        (lambda f, p, q: q | ~q, [1, 1, NAN] * 3),
        (lambda f, p, q: True & q, [1, 0, NAN] * 3),
        (lambda f, p, q: q & False, [0] * 9),
        (lambda f, p, q: np.True_ | q, [1] * 9),
        (lambda f, p, q: q | False, [1, 0, NAN] * 3),
        (lambda f, p, q: f.where(q, 5, 7), [5, 7, NAN] * 3),
        (lambda f, p, q: f.where(q, 5, NAN), [5, NAN, NAN] * 3),
        (lambda f, p, q: ~f.where(p, q, False), [0, 1, NAN, 1, 1, 1, NAN, NAN, NAN]),
        (lambda f, p, q: ~f.shift(q), [NAN, 0, 1] * 3),
    ],
)
def test_three_valued_logic(logic, expected):
    np.testing.assert_array_equal(compute(PAIRS, lambda f, b: logic(f, b.open > 0, b.close > 0)), expected)


def test_division_by_zero_is_missing():
    bars = pd.DataFrame({"open": [1, -1, 0, 1, 1], "close": [0, 0, 0, -0.0, 4]})
    np.testing.assert_array_equal(compute(bars, lambda f, b: b.open / b.close), [NAN, NAN, NAN, NAN, 0.25])


def test_a_cross_may_start_from_a_tie_but_not_end_in_one():
    bars = pd.DataFrame({"close": [3, 1, 2, 3, 3, 2, 1, 3, NAN, 3]})
    above, below = [NAN, 0, 0, 1, 0, 0, 0, 1, 0, NAN], [0, 1, 0, 0, 0, 0, 1, 0, NAN, 0]
    np.testing.assert_array_equal(compute(bars, lambda f, b: f.cross_above(b.close, 2)), above)
    np.testing.assert_array_equal(compute(bars, lambda f, b: f.cross_below(b.close, 2)), below)


def test_arithmetic_rounds_in_the_order_written():
    bars = with_holes(random_bars(2, 1_000), 3, 0.01)

    def formula(b):
        return (b.open * b.close + b.high) / 3 - b.low * 0.1 * b.volume + 1e16 - 1e16

    np.testing.assert_array_equal(compute(bars, lambda f, b: formula(b)), formula(bars))
    fused = compute(bars, lambda f, b: b.open * b.close - b.high * b.low)
    np.testing.assert_array_equal(fused, bars.open * bars.close - bars.high * bars.low)


def test_a_numpy_number_may_stand_on_the_left():
    actual = compute(PAIRS, lambda f, b: np.float64(2) * b.close + (np.int64(0) < b.close))
    np.testing.assert_array_equal(actual, [3, 0, NAN] * 3)
