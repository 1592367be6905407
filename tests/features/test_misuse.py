"""Habits from Python, NumPy, pandas and Pine either work on a series or are told what to write."""

import math

import numpy as np
import pandas as pd
import pytest
import talib

import features as f
from backtest import Backtest, InputError, Rules, Side, Strategy
from tests.support.bars import random_bars

BARS = random_bars(1, 300)
NAMES = {"f": f, "np": np, "pd": pd, "math": math, "talib": talib}
ADVICE = {
    "x[1]": "x.shift(1)",
    "x[-3:]": "x.shift(1)",
    "x ** 1.5": "f.indicator(np.power)(x, n)",
    "x ** -1": "1 / x",
    "x ** x": "f.indicator(np.power)(x, n)",
    "x ** 10**12": "the limit is",
    "2 ** x": "f.indicator(np.power)(2, x)",
    "x % 2": "f.indicator(np.mod)",
    "7 // x": "f.indicator(np.floor)",
    "x ^ 2": "x ** 2",
    "len(x)": "f.sum(x, n)",
    "[each for each in x]": "looped over",
    "round(x, 2)": "f.indicator(np.round)",
    "max(x, 1)": "f.maximum(a, b)",
    "int(x)": "f.indicator",
    "math.log(x)": "f.log(x)",
    "np.log(x)": "f.log(x)",
    "np.abs(x)": "abs(x)",
    "np.maximum(x, 0)": "f.maximum(a, b)",
    "np.where(x > 1, x, 0)": "f.where(condition, a, b)",
    "np.mean(x)": "f.sma(x, n)",
    "np.roll(x, 1)": "f.indicator",
    "talib.RSI(x, 14)": "f.indicator",
    "pd.Series(x)": "@f.indicator",
    "x.rolling(5).mean()": "f.sma(x, n)",
    "x.mean()": "f.sma(x, n)",
    "x.iloc[-1]": "x.shift(1)",
    "x.diff()": "x - x.shift(1)",
    "x.fillna(0)": "@f.indicator",
    "bars.Close": ".close",
}


def compute(text):
    return f.build_features(BARS, lambda b: {"y": eval(text, NAMES | {"bars": b, "x": b.close})}, device="cpu").y


@pytest.mark.parametrize(("text", "advice"), ADVICE.items())
def test_the_error_says_what_to_write(text, advice):
    class Habit(Strategy):
        def rules(self, bars):
            return Rules(long=Side(eval(text, NAMES | {"bars": bars, "x": bars.close}) > 0))

    for attempt in (lambda: compute(text), lambda: Backtest(Habit, BARS).run()):
        with pytest.raises(InputError) as raised:
            attempt()
        assert advice in str(raised.value)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x ** 1", "x"),
        ("x ** 2", "x * x"),
        ("(-x) ** 3.0", "-x * x * x"),
        ("x ** np.int64(2)", "x * x"),
        ("x ** 0.5", "np.sqrt(x)"),
        ("np.float64(2) * x", "2 * x"),
        ("np.float64(100) < x", "100 < x"),
        ("np.sum([x, x])", "x + x"),
        ("f.indicator(np.power)(2, x)", "np.power(2, x)"),
        ("f.indicator(np.round)(x, 1)", "np.round(x, 1)"),
        ("f.indicator(np.mod)(x, 3)", "x % 3"),
        ("f.indicator(np.floor)(x / 4)", "x // 4"),
        ("f.indicator(np.exp)(x)", "np.exp(x)"),
    ],
)
def test_what_works_and_what_is_advised(text, expected):
    np.testing.assert_array_equal(compute(text), eval(expected, NAMES | {"x": BARS.close.to_numpy()}))


def test_other_errors_are_left_as_they_are():
    with pytest.raises(AttributeError):
        compute("pd.Series([1]).nothing")
