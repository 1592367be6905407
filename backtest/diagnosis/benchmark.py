"""Times the CPU pool, the hybrid mode and GPU workers on the same candidates."""

import random
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np

from backtest.errors import DeviceError
from backtest.execution.engine import Engine, dispatcher_of
from backtest.search.numeric import NumericSpace
from backtest.simulation.job import Job
from backtest.strategy.base import Params
from features.arrays import Floats
from features.gpu.parity import same_bits

_MODES: tuple[dict[str, Any], ...] = ({"device": "cpu"}, {"device": "cuda"}, {"gpus": "all"})
_TIMED_BATCHES = 2


@dataclass(frozen=True)
class ModeSpeed:
    engine: str
    first_batch_seconds: float
    """With compiling and empty caches. It is not part of the rate."""
    candidate_bars_per_second: float
    gain: float
    """That rate over the CPU's."""


def random_candidates(job: Job, count: int, seed: int) -> list[Params]:
    space, draw = NumericSpace(job.strategy, job.timeframe), random.Random(seed)
    return [space.params(space.key(space.sample(draw))) for _ in range(count)]


def time_modes(job: Job, candidates: int) -> list[ModeSpeed]:
    """Every batch is new and random, like a search's first. Candidates that fail `require` are not counted."""
    batches = [random_candidates(job, candidates, seed) for seed in range(1 + _TIMED_BATCHES)]
    runs = [_run(options, job, batches) for options in _MODES]
    _, cpu_seconds, expected = runs[0]
    work = job.bars * int(np.count_nonzero(~np.isnan(expected[candidates:]).all(axis=1)))
    timings = []
    for engine, (first, *later), tallies in runs:
        if not same_bits(tallies, expected):
            raise DeviceError(f"The results differ from the CPU's in this mode: {engine}. Use --device cpu.")
        timings.append(ModeSpeed(engine, first, work / sum(later), sum(cpu_seconds[1:]) / sum(later)))
    return timings


def _run(options: dict[str, Any], job: Job, batches: list[list[Params]]) -> tuple[str, list[float], Floats]:
    seconds, tallies = [], []
    with Engine(**options) as engine:
        for batch in batches:
            started = perf_counter()
            tallies.append(dispatcher_of(engine).tally(job, batch))
            seconds.append(perf_counter() - started)
        return str(engine), seconds, np.concatenate(tallies)
