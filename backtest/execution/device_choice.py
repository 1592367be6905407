"""The mode of `device="auto"` where CuPy is installed: the CPU, until the GPU has proved faster at little cost."""

from collections import deque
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

START_SECONDS = 3.0
"""What importing CuPy, starting CUDA and checking the card are expected to take."""

_SHARE = 0.08  # of the time that the CPU alone would take, may be lost in trying the GPU. The promise is a tenth
_BATCH_PER_WORKER = 512  # candidates
_FIRST_TRIAL = 1 / 16  # of a batch, at least
_FAR_SLOWER = 10.0  # times the CPU's time, which an untried GPU is taken to need
_TIMINGS = 3  # the best of the latest counts, so that a batch which had to compile or fill a cache does not
_CPU_TIMED_AGAIN = 50  # when the GPU has worked for that many of the CPU's batches
_SIMILAR = 4.0  # times as many bars, or as few
_NOT_YET = "The GPU is tried once the work has lasted long enough to repay that; --device cuda starts it at once."


class Assignment(NamedTuple):
    on_gpu: bool
    most: int | None
    """How many candidates it takes; None for all."""


class DeviceChoice:
    """Decides from timings of the work itself whether the GPU or the CPU is faster on a job. No work is done twice.

    The CPU begins. Its time earns the credit from which starting the GPU, and each batch on which that is slower, are
    paid. The GPU's batches grow as the credit allows, until it leads or has lost on several whole ones.
    """

    def __init__(self, job: Job, workers: int) -> None:
        self._strategy, self._bars = job.strategy, job.panel.size
        self._least, self._batch = 1, _BATCH_PER_WORKER * workers
        self._largest_call = 0
        self._cpu, self._gpu = deque[float](maxlen=_TIMINGS), deque[float](maxlen=_TIMINGS)  # seconds a candidate
        self.credit = 0.0
        """In seconds."""
        self._since_cpu, self._lost_batches = 0.0, 0
        self.why_cpu: str | None = None
        """Set once the CPU has proved faster."""

    @property
    def gpu_leads(self) -> bool:
        return bool(self._gpu) and not self.why_cpu and min(self._gpu) < min(self._cpu)

    def holds_for(self, job: Job) -> bool:
        """Other spans and markets of the same search need no choice of their own."""
        return job.strategy is self._strategy and 1 / _SIMILAR <= job.panel.size / self._bars <= _SIMILAR

    def next_assignment(self, waiting: int, start_seconds: float) -> Assignment:
        """For the first of that many candidates. `start_seconds` is 0 once the GPU has been started."""
        batch, self._largest_call = min(waiting, self._batch), max(self._largest_call, waiting)
        if self._is_too_small_to_time(waiting):
            return Assignment(self.gpu_leads, None)
        if self.why_cpu or len(self._cpu) < 2:
            return Assignment(False, None if self.why_cpu else batch)
        cpu = min(self._cpu)
        if self.gpu_leads:
            is_due = self._since_cpu > _CPU_TIMED_AGAIN * cpu * batch
            return Assignment(False, batch) if is_due else Assignment(True, None)
        loss, credit = min(self._gpu, default=_FAR_SLOWER * cpu) - cpu, self.credit - start_seconds
        if credit < loss * min(batch, max(self._least, _FIRST_TRIAL * batch)):
            return Assignment(False, batch)
        return Assignment(True, batch if credit >= loss * batch else int(credit / loss))

    def report(self, on_gpu: bool, seconds: float, candidates: int, waiting: int) -> None:
        if self._is_too_small_to_time(waiting):
            self.report_untimed(on_gpu, seconds)
            return
        (self._gpu if on_gpu else self._cpu).append(seconds / candidates)
        alone = min(self._cpu) * candidates if on_gpu else seconds
        self.credit += (1 + _SHARE) * alone - seconds
        self._since_cpu = self._since_cpu + seconds if on_gpu else 0.0
        if self.gpu_leads:
            self._lost_batches = 0
        elif on_gpu:
            self._least = 2 * candidates
            self._lost_batches += candidates >= min(waiting, self._batch)
        if self._lost_batches == _TIMINGS and not self.why_cpu:
            cpu, gpu = min(self._cpu) * 1e6, min(self._gpu) * 1e6
            self.why_cpu = f"It was faster on this job: {cpu:,.0f} µs a candidate, the GPU {gpu:,.0f}."

    def report_untimed(self, on_gpu: bool, seconds: float) -> None:
        """As for another job that follows this choice."""
        self.credit += 0.0 if on_gpu else _SHARE * seconds

    def _is_too_small_to_time(self, waiting: int) -> bool:
        """On a generation's leftovers, or the verdict's few candidates, a card shows only its cost for each call."""
        return waiting < min(self._largest_call, self._batch) / 2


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
    """Starts CUDA only when a `DeviceChoice` asks for it."""

    def __init__(self, pool: Pool | None) -> None:
        self._cpu = Cpu(pool, _NOT_YET)
        self.workers = self._cpu.workers
        self._hybrid: Hybrid | None = None
        self._leader: Mode = self._cpu
        self._choices: dict[Shared, DeviceChoice] = {}  # of the open jobs, oldest first
        self._tried_gpu = False

    @property
    def device(self) -> str:
        return self._leader.device

    def describe(self) -> str:
        return self._leader.describe()

    def tally(self, job: Job, candidates: Sequence[Params]) -> Floats:
        parts: list[Floats] = []
        while not parts or candidates:
            parts.append(self._tally_some(job, candidates))
            candidates = candidates[len(parts[-1]) :]
        return np.concatenate(parts)

    def record(self, job: Job, params: Params) -> Record:
        if not (self._tried_gpu or self._choices):
            self._cpu.reason = "One backtest does not repay starting the GPU."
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

    def _tally_some(self, job: Job, candidates: Sequence[Params]) -> Floats:
        """The tallies of as many of the first candidates as the next assignment takes."""
        if not candidates or (self._tried_gpu and self._hybrid is None):
            return self._cpu.tally(job, candidates)
        choice = self._choice_for(job)
        # Times on different markets do not compare, so only one job is timed, and the others follow its choice.
        is_timed = job is next(each for each, its in self._choices.items() if its is choice)
        on_gpu, most = Assignment(choice.gpu_leads, None)
        if is_timed:
            on_gpu, most = choice.next_assignment(len(candidates), 0.0 if self._tried_gpu else START_SECONDS)
        if not self._tried_gpu:
            self._cpu.reason = _NOT_YET
            choice.credit -= self._start_gpu() if on_gpu else 0.0
        mode = self._hybrid if on_gpu and self._hybrid else self._cpu
        started = perf_counter()
        try:
            tallies = mode.tally(job, candidates[:most])
        except DeviceError as error:
            if mode is self._cpu:
                raise
            self._cpu.reason, self._hybrid, self._leader = give_up_gpu("auto", error), None, self._cpu
            with suppress(DeviceError):  # a card that has just failed may refuse even this
                mode.simulators.close()
            return self._cpu.tally(job, candidates)
        if is_timed:
            choice.report(mode is not self._cpu, perf_counter() - started, len(tallies), len(candidates))
        else:
            choice.report_untimed(on_gpu, perf_counter() - started)
        if self._hybrid:
            self._leader = self._hybrid if any(each.gpu_leads for each in self._choices.values()) else self._cpu
            self._cpu.reason = choice.why_cpu or "The GPU has not proved faster so far."
            if choice.why_cpu:
                self._hybrid.simulators.forget(job)
        return tallies

    def _start_gpu(self) -> float:
        """Returns the seconds that it took."""
        began = perf_counter()
        started, self._tried_gpu = start_hybrid(self._cpu.pool, "auto"), True
        if isinstance(started, str):
            self._cpu.reason = started
        else:
            self._hybrid = started
        return perf_counter() - began

    def _choice_for(self, job: Job) -> DeviceChoice:
        if job not in self._choices:
            alike = (choice for choice in self._choices.values() if choice.holds_for(job))
            self._choices[job] = next(alike, None) or DeviceChoice(job, self.workers)
        return self._choices[job]
