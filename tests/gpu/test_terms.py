"""Candidates of many shapes on a card."""

from contextlib import closing

import numpy as np

from features.gpu.evaluator import GpuEvaluator
from features.gpu.runtime import start_gpu
from features.series import bars_of
from tests.support.mixed_shapes import assert_as_in_pandas, frames_and_panel, random_queries


def test_all_shapes_are_answered_in_one_call(card):
    (frames, panel), starts = frames_and_panel([130, 64, 1100]), np.array([70, 0, 3])
    queries = [random_queries(seed, bars_of(panel), depth=1) for seed in range(10)]
    with closing(GpuEvaluator(start_gpu(), panel)) as evaluator:
        found = list(evaluator.select(queries, starts, lambda members, each: (members, each.fetch().unpack())))
    assert len(found) == 1
    assert_as_in_pandas(found, range(10), frames, starts, depth=1)
