"""The mode of `device="auto"` where CuPy is installed: hybrid if the GPU works, unless it proves slower."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from backtest.errors import DeviceError
from backtest.execution.modes import Cpu, Hybrid, Mode
from backtest.execution.pool import Pool
from backtest.execution.tasks import Computation, Shared
from backtest.simulation.job import Job
from backtest.simulation.simulator import Record
from backtest.strategy.base import Params
from features.arrays import Floats
from features.devices import choose_gpu, give_up_gpu

LONG_SECONDS = 2.0
"""A search that is over sooner is not worth timing."""

_LARGEST_TIMED_BATCH = 2048  # candidates
_SAMPLE_PER_WORKER = 16
_FAR_SLOWER = 10.0  # times the GPU's time, on the sample
_SIMILAR = 4.0  # times as many bars, or as few


class Assignment(NamedTuple):
    on_gpu: bool
    most: int | None
    """How many candidates it takes; None for all."""


class DeviceChoice:
    """Decides from timings of the work itself whether the GPU or the CPU is faster on a job. No work is done twice.

    The GPU runs until the search has proved long. Then the CPU warms up on a small sample and is timed on another,
    which costs little if it is far slower. Unless it is, the two take turns at whole batches.
    """

    def __init__(self, job: Job, workers: int) -> None:
        self._strategy, self._bars = job.strategy, job.panel.size
        sample = Assignment(on_gpu=False, most=_SAMPLE_PER_WORKER * workers)
        gpu = Assignment(on_gpu=True, most=_LARGEST_TIMED_BATCH)
        cpu = Assignment(on_gpu=False, most=_LARGEST_TIMED_BATCH)
        self._plan = [gpu, sample, sample, cpu, gpu, cpu, gpu, cpu, gpu]
        self._times: list[tuple[float, int]] = []
        self._warm_up = 0.0
        self.why_cpu: str | None = None
        """Set once the CPU has proved faster."""

    def holds_for(self, job: Job) -> bool:
        """Other spans and markets of the same search need no choice of their own."""
        return job.strategy is self._strategy and 1 / _SIMILAR <= job.panel.size / self._bars <= _SIMILAR

    def next_assignment(self) -> Assignment:
        return self._plan[len(self._times)] if self._plan else self.untimed_assignment()

    def untimed_assignment(self) -> Assignment:
        return Assignment(self.why_cpu is None, None)

    def report(self, seconds: float, candidates: int, *, is_timed: bool = True) -> None:
        if self._warm_up < LONG_SECONDS:
            self._warm_up += seconds
            return
        if not (self._plan and is_timed):
            return
        self._times.append((seconds, candidates))
        if len(self._times) == 3 and _best_time(self._times[2:]) > _FAR_SLOWER * _best_time(self._times[:1]):
            self._plan = []
        elif len(self._times) == len(self._plan):
            self._plan = []
            cpu, gpu = _best_time(self._times[3::2]), _best_time(self._times[4::2])
            if cpu < gpu:
                self.why_cpu = f"It was faster on this job: {cpu * 1e6:,.0f} µs a candidate, the GPU {gpu * 1e6:,.0f}."


def _best_time(times: list[tuple[float, int]]) -> float:
    """Seconds for a candidate in the best batch, so that one which had to compile or fill a cache does not count."""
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
        self._choices: dict[Shared, DeviceChoice] = {}  # of the open jobs, oldest first
        self._tried_gpu = self._recorded = self._is_cpu_faster = False
        self._trying = threading.Lock()  # any thread may ask for the device, even while another runs a batch

    @property
    def device(self) -> str:
        return self._current_mode().device

    def describe(self) -> str:
        return self._current_mode().describe()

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

    def compute(self, computation: Computation[Any], items: Sequence[Params]) -> list[Any]:
        return self._cpu.compute(computation, items)

    def forget(self, job: Shared) -> None:
        self._choices.pop(job, None)
        self._cpu.forget(job)
        if self._hybrid:
            self._hybrid.simulators.forget(job)

    def close(self) -> None:
        self._cpu.close()
        if self._hybrid:
            self._hybrid.simulators.close()
        self._choices = {}

    def _current_mode(self) -> Mode:
        if not self._recorded:
            self._try_gpu()
        return self._hybrid if self._hybrid and not self._is_cpu_faster else self._cpu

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
        """The tallies of as many of the first candidates as the next assignment takes."""
        hybrid = self._hybrid
        if hybrid is None or not candidates:
            return self._cpu.tally(job, candidates)
        choice = self._choice_for(job)
        # Times on different markets do not compare, so only one job is timed, and the others follow its choice.
        is_timed = job is next(each for each, its in self._choices.items() if its is choice)
        on_gpu, most = choice.next_assignment() if is_timed else choice.untimed_assignment()
        started = perf_counter()
        try:
            tallies = (hybrid if on_gpu else self._cpu).tally(job, candidates[:most])
        except DeviceError as error:
            if not on_gpu:
                raise
            self._cpu.reason, self._hybrid = give_up_gpu("auto", error), None
            with suppress(DeviceError):  # a card that has just failed may refuse even this
                hybrid.simulators.close()
            return self._cpu.tally(job, candidates)
        choice.report(perf_counter() - started, len(tallies), is_timed=is_timed)
        self._is_cpu_faster = all(each.why_cpu for each in self._choices.values())
        if choice.why_cpu:
            self._cpu.reason = choice.why_cpu
            hybrid.simulators.forget(job)
        return tallies

    def _choice_for(self, job: Job) -> DeviceChoice:
        if job not in self._choices:
            alike = (choice for choice in self._choices.values() if choice.holds_for(job))
            self._choices[job] = next(alike, None) or DeviceChoice(job, self.workers)
        return self._choices[job]
