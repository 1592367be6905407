"""A z-score that is compared with a number is not worked out, and must still give the answer of one that is."""

import operator

import numpy as np
import pandas as pd
import pytest

import features as f
from features.compiler.evaluator import Evaluator
from features.cpu.backend import CpuBackend
from features.cpu.conditions import SEGMENT

BARS = 2_100  # four whole tiles, which take the short cut, and part of a fifth
NOISE = np.random.RandomState(0).standard_normal(BARS)
SERIES = {
    "noise": NOISE,
    "far from zero": 1e9 + NOISE,
    "whole numbers": np.round(2 * NOISE),
    "calm stretches": np.where(np.arange(BARS) % 700 < 50, 3.0, NOISE),
    "a gap and an infinity": np.select([np.arange(BARS) == 600, np.arange(BARS) == 1_200], [np.nan, np.inf], NOISE),
    **{f"times {scale:g}": scale * NOISE for scale in (1e-170, 1e-158, 1e-74, 1e150, 2e152, 1e153, 1e160)},
}


@pytest.mark.parametrize("name", SERIES)
@pytest.mark.parametrize("window", [2, 33, 600])
def test_a_compared_zscore_agrees_at_ties_and_extremes(name, window):
    close = SERIES[name]
    scores = f.build_features(pd.DataFrame({"close": close}), lambda b: {"z": f.zscore(b.close, window)}).z.to_numpy()
    ties = scores[700::47]
    extremes = np.array([0.0, 1e-200, 1e-50, 0.7, 1.0, 1e150, 1e200, np.inf, np.nan])
    levels = [*ties, *np.nextafter(ties, np.inf), *np.nextafter(ties, -np.inf), *extremes, *-extremes]
    bars = f.Bars(["close"], None)
    for compare in (operator.lt, operator.le, operator.gt, operator.ge):
        queries = [[(compare(f.zscore(bars.close, window), float(level)),)] for level in levels]
        queries.append([(compare(f.zscore(bars.close, window + 1), 0.0),)])  # one that all share would be stored
        found = np.empty((len(queries), BARS))
        for members, selection in Evaluator(CpuBackend({"close": close})).select(queries):
            found[members] = np.unpackbits(selection.bits[:, 0].view(np.uint8), axis=1, count=BARS, bitorder="little")
        np.testing.assert_array_equal(found[:-1], compare(scores, np.array(levels)[:, None]))


def test_a_borrowed_register_is_not_read_by_another_condition():
    bars = f.Bars(["close"], None)
    high = f.zscore(bars.close, 20) > 0.5
    conditions = [high * 2.0 > bars.close, high, high | (bars.close < -1.0), f.zscore(bars.close, 20) < bars.close]
    evaluator = Evaluator(CpuBackend({"close": NOISE}))
    ((_, selection),) = evaluator.select([[(each,) for each in conditions]])
    found = np.unpackbits(selection.bits[0].view(np.uint8), axis=1, count=BARS, bitorder="little")
    np.testing.assert_array_equal(found, evaluator.compute(conditions).T == 1)


@pytest.mark.parametrize("start", [0, 70, SEGMENT + 1])
def test_conditions_are_marked_across_segments(start):
    close, volume = np.random.RandomState(start).random_sample((2, 2 * SEGMENT + 77))
    bars, levels = f.Bars(["close", "volume"], None), [0.01, 0.3, 0.6, 0.99, 0.5]
    queries = [[((bars.volume < level) & (f.highest(bars.close, 3) > 0.8), bars.close)] for level in levels]
    is_high = (pd.Series(close).rolling(3).max() > 0.8).to_numpy() & (np.arange(len(close)) >= start)
    ((members, selection),) = Evaluator(CpuBackend({"close": close, "volume": volume})).select(queries, start)
    expected = [close[is_high & (volume < levels[member])] for member in members]
    np.testing.assert_array_equal(selection.values, np.concatenate(expected))
