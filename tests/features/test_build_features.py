"""`build_features`, and what a misused series says."""

import numpy as np
import pandas as pd
import pytest

import features as f
from backtest import InputError
from tests.support.bars import random_bars

BARS = random_bars(1, 30)


def closes(b):
    return {"x": b.close}


def test_a_column_for_each_name_on_the_index_of_the_bars():
    before = BARS.copy()
    table = f.build_features(BARS, lambda b: {"z": b.close, "up": b.close > f.shift(b.close), "a": b.close, "k": 2})
    up = (BARS.close.diff() > 0).astype(float).where(BARS.close.diff().notna())
    pd.testing.assert_frame_equal(table, pd.DataFrame({"z": BARS.close, "up": up, "a": BARS.close, "k": 2.0}))
    table.iloc[0] = -1.0
    pd.testing.assert_frame_equal(BARS, before)


@pytest.mark.parametrize(
    "bars",
    [
        pd.DataFrame({"Close": [1, 2, 4], "note": list("abc")}),
        pd.DataFrame({"close": [1, 2, 4]}, dtype="float32"),
        pd.DataFrame({"close": [1, 2, 4]}, dtype="Int64"),
        pd.DataFrame({"close": [1.0, 9.0, 2.0, 9.0, 4.0]})[::2],
        pd.DataFrame(np.array([[9.0, 1.0], [9.0, 2.0], [9.0, 4.0]]), columns=["open", "close"], copy=False),
    ],
    ids=["capitals and text", "float32", "nullable", "every other row", "row-major"],
)
def test_columns_of_any_layout(bars):
    np.testing.assert_array_equal(f.build_features(bars, lambda b: {"x": f.sma(b.close, 2)})["x"], [np.nan, 1.5, 3])


def test_no_bars_or_no_features():
    assert f.build_features(BARS[:0], lambda b: {"x": f.ema(b.close, 3)}).shape == (0, 1)
    assert f.build_features(BARS, lambda b: {}).shape == (30, 0)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda b: f.shift(b.close, -1), "future"),
        (lambda b: b.close.shift(-2.0), "future"),
        (lambda b: f.shift(b.close, 0.5), "whole number"),
        (lambda b: (b.close > 1) and (b.open > 1), r"&, \| and ~"),
        (lambda b: not b.close > 1, r"&, \| and ~"),
        (lambda b: 1 < b.close < 2, r"&, \| and ~"),
        (lambda b: max(b.open, b.close), "neither true nor false"),
        (lambda b: b.close > b.open & b.high > b.low, "parentheses"),
        (lambda b: ~b.close, "condition"),
        (lambda b: f.where(b.close, 1, 2), "condition"),
        (lambda b: f.sma(b.close, 0), "whole number of bars"),
        (lambda b: f.ema(b.close, -3), "whole number of bars"),
        (lambda b: f.std(b.close, 2.5), "whole number of bars"),
        (lambda b: f.rsi(b.close, True), "whole number of bars"),
        (lambda b: f.highest(b.close, np.nan), "whole number of bars"),
        (lambda b: f.lowest(b.close, b.volume), "whole number of bars"),
        (lambda b: f.sma(b, 3), "bars.close"),
        (lambda b: f.sma(BARS.close, 3), "Expected a series"),
        (lambda b: f.atr(b.close, 3), "bars themselves"),
        (lambda b: b.close + "1", "Expected a series"),
        (lambda b: b.close + BARS.close.shift(-1), "Expected a series"),
        (lambda b: f.maximum(1, 2), "at least one series"),
        (lambda b: f.cross_above(1, 2), "at least one series"),
    ],
)
def test_a_mistake_is_explained(mistake, message):
    with pytest.raises(InputError, match=message):
        f.build_features(BARS, lambda b: {"x": mistake(b)})


@pytest.mark.parametrize(
    ("bars", "define", "message"),
    [
        (BARS.to_numpy(), closes, "DataFrame"),
        (BARS[::-1], closes, "oldest to newest"),
        (BARS.iloc[[0, 1, 1]], closes, "each time once"),
        (BARS.drop(columns="close"), closes, "no 'close' column"),
        (BARS.assign(Close=1.0), closes, "two 'close' columns"),
        (BARS.assign(close="a"), closes, "must hold numbers"),
        (BARS, lambda b: b.close, "dict"),
    ],
)
def test_bad_input_is_refused(bars, define, message):
    with pytest.raises(InputError, match=message):
        f.build_features(bars, define)


def test_an_unknown_device_gets_near_matches():
    with pytest.raises(InputError, match="Did you mean 'cpu'"):
        f.build_features(BARS, closes, device="cpus")
