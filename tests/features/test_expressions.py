"""Whole expressions: sharing, depth, and looking only backwards."""

import numpy as np
import pandas as pd
import pytest

import features
from backtest import InputError
from features.compiler.evaluator import Evaluator
from features.compiler.grouping import group
from features.compiler.programs import CHECKPOINTS, compile_program
from features.cpu import backend
from tests.support.bars import random_bars, with_holes
from tests.support.reference_features import bars_of
from tests.support.strategies import STEPWISE, RandomExpressions, compute


def expressions(seed, f, bars):
    draw = RandomExpressions(seed, f, bars)
    return dict(enumerate([draw.series(3), draw.condition(2), draw.series(2), draw.series(1), draw.condition(1)]))


def build(seed, bars):
    return features.build_features(bars, lambda b: expressions(seed, features, b))


@pytest.mark.parametrize("seed", range(24))
def test_an_expression_equals_its_steps_taken_one_at_a_time(seed, monkeypatch):
    monkeypatch.setattr(backend, "CACHE_ROWS", [128, 2][seed % 2])
    bars = with_holes(random_bars(seed, [200, 511, 512, 577][seed % 4], tick=0.25), seed, 0.002)
    actual = build(seed, bars)
    assert actual.notna().any().any()
    for name, expected in expressions(seed, STEPWISE, bars_of(bars)).items():
        np.testing.assert_array_equal(actual[name], expected.values)


@pytest.mark.parametrize("seed", range(12))
def test_later_bars_never_change_a_value(seed):
    bars = random_bars(seed, 1_100)
    whole = build(seed, bars)
    for cut in (1, 64, 129, 513):
        rewritten = pd.concat([bars[:cut], with_holes(random_bars(99, 1_100, price=1e6), seed, 0.3)[cut:]])
        pd.testing.assert_frame_equal(build(seed, bars[:cut]), whole[:cut], check_exact=True)
        pd.testing.assert_frame_equal(build(seed, rewritten)[:cut], whole[:cut], check_exact=True, check_freq=False)


@pytest.mark.parametrize(
    ("steps", "step", "expected"),
    [
        (3_000, lambda f, x: x + 1, lambda closes: closes + 3_000),
        (200, lambda f, x: x + x, lambda closes: closes * 2.0**200),
        (200, lambda f, x: f.shift(x), lambda closes: closes.shift(200)),
        (60, lambda f, x: f.maximum(f.highest(x, 2), x), lambda closes: closes.rolling(61).max()),
        (200, lambda f, x: f.where((x > 0) & (x > 0), x, -x), lambda closes: closes.abs()),
    ],
    ids=["deep", "doubly shared", "more shifts than cached rows", "more tables than cached rows", "shared conditions"],
)
def test_deep_and_heavily_shared_expressions(steps, step, expected):
    bars = random_bars(1, 600, price=0, tick=1)

    def repeated(f, b):
        x = b.close
        for _ in range(steps):
            x = step(f, x)
        return x

    np.testing.assert_array_equal(compute(bars, repeated), expected(bars.close))


def test_the_same_operators_wired_differently_are_different_series():
    def define(b):
        return {"x": features.sma(b.high - b.low - b.high, 2), "y": features.sma(b.low - b.high - b.high, 2)}

    table = features.build_features(pd.DataFrame({"high": [5.0, 7.0], "low": [1.0, 3.0]}), define)
    assert table.iloc[-1].to_dict() == {"x": -2, "y": -10}


def test_augmented_assignment_leaves_the_original_alone():
    def define(b):
        before = after = b.close * 2
        after += 1
        return {"before": before, "after": after}

    table = features.build_features(pd.DataFrame({"close": [1.0, 2.0]}), define)
    assert table.to_dict("list") == {"before": [2, 4], "after": [3, 5]}


@pytest.mark.parametrize("count", [6_000, 10**12])
def test_an_absurd_expression_is_refused(count):
    with pytest.raises(InputError, match="the limit is 5,000"):
        compute(random_bars(1, 9), lambda f, b: sum(b.close for _ in range(count)))


@pytest.mark.parametrize("count", [1, 8, 9, 64, 517, 1_030])
@pytest.mark.parametrize("share", [0.03, 0.9])
def test_averages_replayed_from_checkpoints_have_the_bits_of_whole_rows(count, share):
    frame = with_holes(random_bars(count, count), count, 0.04)
    columns = {name: values.to_numpy() for name, values in frame.items()}
    bars, windows = features.Bars(columns, None), [*range(2, 37), 64, 500, 10**9]
    queries = [[(bars.volume < 100 * share, features.ema(bars.close, n))] for n in windows]
    (batch,) = group(queries)
    assert CHECKPOINTS in [stored.op for stored in compile_program(batch.shape, True, True).stored]

    wanted = frame.volume < 100 * share
    whole = features.build_features(frame, lambda b: {n: features.ema(b.close, n) for n in windows})[wanted]
    for members, selection in Evaluator(backend.CpuBackend(columns)).select(queries):
        np.testing.assert_array_equal(selection.values.reshape(len(members), len(whole)), whole.T.iloc[members])


def test_candidates_that_look_alike_keep_their_own_shapes():
    columns = {name: values.to_numpy() for name, values in random_bars(0, 9).items()}
    b = features.Bars(columns, None)
    shared = b.close * 2.0
    usual = (1.0, (shared + 1.0) - shared)
    others = [
        (1.0, (shared + 1.0) - b.close * 3.0),
        (1.0, (shared + b.open) - shared),
        (1.0, (shared + 1.0) - 2.0),
        (1.0, (shared - 1.0) - shared),
        (1.0, (1.0 + shared) - (shared * 1.0)),
        (1.0, ((other := b.open * 2.0) + b.low) - other),
        (1.0, b.close),
    ]
    queries = [[each] for other in others for each in (*[usual] * 4, other)]
    evaluator = Evaluator(backend.CpuBackend(columns))
    for members, selection in evaluator.select(queries):
        for member, values in zip(members, selection.values.reshape(len(members), 9), strict=True):
            np.testing.assert_array_equal(values, evaluator.compute(queries[member][0][1:])[:, 0])
