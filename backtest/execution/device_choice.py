"""The mode of `device="auto"` where CuPy is installed: hybrid if the GPU works, unless it proves slower."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from time import perf_counter
from typing import NamedTuple

import numpy as np

from backtest.errors import DeviceError
from backtest.execution.modes import Cpu, Hybrid, Mode
from backtest.execution.pool import Pool
from backtest.simulation.job import Job
from backtest.simulation.simulator import Record
from backtest.strategy.base import Params
from features.arrays import Floats
from features.devices import choose_gpu, give_up_gpu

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


def start_hybrid(pool: Pool | None, device: str) -> Hybrid | str:
    """The hybrid mode, or for "auto" the reason why there is none. The pool forks before CUDA starts."""
    if pool:
        pool.start()
    try:
        gpu = choose_gpu(device)
    except BaseException:
        if pool:
            pool.close()
        raise
    return gpu if isinstance(gpu, str) else Hybrid(pool, gpu)


class Automatic:
    """Starts CUDA for the first batch, or when it is asked what it will use; never for single backtests."""

    def __init__(self, pool: Pool | None) -> None:
        self._cpu = Cpu(pool, "One backtest does not repay starting the GPU.")
        self.workers = self._cpu.workers
        self._hybrid: Hybrid | None = None
        self._races: dict[Job, Race] = {}  # of the open jobs, oldest first
        self._tried_gpu = self._recorded = self._has_cpu_won = False
        self._trying = threading.Lock()  # any thread may ask for the device, even while another runs a batch

    @property
    def device(self) -> str:
        return self._leader().device

    def describe(self) -> str:
        return self._leader().describe()

    def tally(self, job: Job, candidates: Sequence[Params]) -> Floats:
        self._try_gpu()
        parts: list[Floats] = []
        while not parts or candidates:
            parts.append(self._tally_some(job, candidates))
            candidates = candidates[len(parts[-1]) :]
        return np.concatenate(parts)

    def record(self, job: Job, params: Params) -> Record:
        self._recorded = True
        return self._cpu.record(job, params)

    def forget(self, job: Job) -> None:
        self._races.pop(job, None)
        self._cpu.forget(job)
        if self._hybrid:
            self._hybrid.on_card.forget(job)

    def close(self) -> None:
        self._cpu.close()
        if self._hybrid:
            self._hybrid.on_card.close()
        self._races = {}

    def _leader(self) -> Mode:
        if not self._recorded:
            self._try_gpu()
        return self._hybrid if self._hybrid and not self._has_cpu_won else self._cpu

    def _try_gpu(self) -> None:
        with self._trying:
            if self._tried_gpu:
                return
            started = start_hybrid(self._cpu.pool, "auto")
            self._tried_gpu = True
            if isinstance(started, str):
                self._cpu.reason = started
            else:
                self._hybrid = started

    def _tally_some(self, job: Job, candidates: Sequence[Params]) -> Floats:
        """The tallies of as many of the first candidates as the race's next leg takes."""
        hybrid = self._hybrid
        if hybrid is None or not candidates:
            return self._cpu.tally(job, candidates)
        race = self._race_for(job)
        # Times on different markets do not compare, so a race is run on one job, and the others follow its verdict.
        is_timed = job is next(each for each, its in self._races.items() if its is race)
        on_gpu, most = race.next_leg() if is_timed else race.untimed_leg()
        started = perf_counter()
        try:
            tallies = (hybrid if on_gpu else self._cpu).tally(job, candidates[:most])
        except DeviceError as error:
            if not on_gpu:
                raise
            self._cpu.reason, self._hybrid = give_up_gpu("auto", error), None
            with suppress(DeviceError):  # a card that has just failed may refuse even this
                hybrid.on_card.close()
            return self._cpu.tally(job, candidates)
        race.report(perf_counter() - started, len(tallies), is_timed=is_timed)
        self._has_cpu_won = all(each.why_cpu for each in self._races.values())
        if race.why_cpu:
            self._cpu.reason = race.why_cpu
            hybrid.on_card.forget(job)
        return tallies

    def _race_for(self, job: Job) -> Race:
        if job not in self._races:
            alike = (race for race in self._races.values() if race.holds_for(job))
            self._races[job] = next(alike, None) or Race(job, self.workers)
        return self._races[job]
