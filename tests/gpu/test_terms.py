"""Candidates of many shapes on a card."""

from collections import Counter
from contextlib import closing

import numpy as np
import pytest

from backtest.simulation.gpu import GpuSimulator, HybridSimulator
from backtest.simulation.parity import SAMPLE_CANDIDATES, shapes_job
from backtest.simulation.simulator import Simulator
from features.gpu.evaluator import GpuEvaluator
from features.gpu.parity import same_bits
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


def test_all_shapes_are_traded_in_one_launch_and_no_term_is_marked_twice(stand_in):
    job = shapes_job(701)
    simulator, expected = GpuSimulator(job, start_gpu()), Simulator(job).tally(SAMPLE_CANDIDATES)
    assert len(np.unique(expected, axis=0)) == len(SAMPLE_CANDIDATES)
    for marks in (1, 0):
        stand_in.forget()
        assert same_bits(simulator.tally(SAMPLE_CANDIDATES), expected)
        launches = Counter(event["name"] for event in stand_in.events("launch"))
        assert [launches[name] for name in ("mark", "combine_bits", "gather", "trade_all")] == [marks, 1, 1, 1]


@pytest.mark.parametrize("kind", [HybridSimulator, GpuSimulator])
def test_running_out_of_memory_changes_no_result(stand_in, kind):
    job = shapes_job(701)
    stand_in.set(taken=256 * 2**20 - 52_000)
    assert same_bits(kind(job, start_gpu()).tally(SAMPLE_CANDIDATES), Simulator(job).tally(SAMPLE_CANDIDATES))
    assert stand_in.events("out of memory")
