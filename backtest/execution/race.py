"""Decides from timings of the work itself whether the GPU or the CPU is faster on a job. No work is done twice."""

from typing import NamedTuple

from backtest.simulation.job import Job

LONG_SECONDS = 2.0
"""A search that is over sooner is not worth timing."""

_LARGEST_LEG = 2048  # candidates
_SAMPLE_PER_WORKER = 16
_HOPELESS = 10.0  # times the GPU's time, on the sample
_SIMILAR = 4.0  # times as many bars, or as few


class Leg(NamedTuple):
    on_gpu: bool
    most: int | None
    """How many candidates it takes; None for all."""


class Race:
    """The GPU runs until the search has proved long. Then the CPU warms up on a small sample and is timed on another,
    which costs little if it is far slower. Unless it is, the two take turns at whole batches."""

    def __init__(self, job: Job, workers: int) -> None:
        self._strategy, self._bars = job.strategy, job.bars
        sample, gpu, cpu = Leg(False, _SAMPLE_PER_WORKER * workers), Leg(True, _LARGEST_LEG), Leg(False, _LARGEST_LEG)
        self._legs = [gpu, sample, sample, cpu, gpu, cpu, gpu, cpu, gpu]
        self._times: list[tuple[float, int]] = []
        self._warm_up = 0.0
        self.why_cpu: str | None = None
        """Set once the CPU has won."""

    def holds_for(self, job: Job) -> bool:
        """Other spans and markets of the same search need no race of their own."""
        return job.strategy is self._strategy and 1 / _SIMILAR <= job.bars / self._bars <= _SIMILAR

    def next_leg(self) -> Leg:
        return self._legs[len(self._times)] if self._legs else self.untimed_leg()

    def untimed_leg(self) -> Leg:
        return Leg(self.why_cpu is None, None)

    def report(self, seconds: float, candidates: int, *, is_timed: bool = True) -> None:
        if self._warm_up < LONG_SECONDS:
            self._warm_up += seconds
            return
        if not (self._legs and is_timed):
            return
        self._times.append((seconds, candidates))
        if len(self._times) == 3 and _pace(self._times[2:]) > _HOPELESS * _pace(self._times[:1]):
            self._legs = []
        elif len(self._times) == len(self._legs):
            self._legs = []
            cpu, gpu = _pace(self._times[3::2]), _pace(self._times[4::2])
            if cpu < gpu:
                self.why_cpu = f"It was faster on this job: {cpu * 1e6:,.0f} µs a candidate, the GPU {gpu * 1e6:,.0f}."


def _pace(times: list[tuple[float, int]]) -> float:
    """Seconds for a candidate in the best leg, so that one which had to compile or fill a cache does not count."""
    return min(seconds / candidates for seconds, candidates in times)
