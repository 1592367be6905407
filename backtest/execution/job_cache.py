"""Which jobs stay open, and how the simulators of those share one bound on a process's memory."""

import os
from abc import ABC, abstractmethod
from typing import Generic, TypeVar
from weakref import WeakSet

from backtest.execution.tasks import Shared
from backtest.simulation.gpu import HybridSimulator
from backtest.simulation.job import Job
from backtest.simulation.simulator import Simulator
from features.cpu.backend import CACHE_BYTES, cache_bytes
from features.gpu.runtime import Gpu

MOST_JOBS = 16
"""How many stay open, unless more are known to take turns."""
_FILES_ON_WINDOWS = 4096
_S = TypeVar("_S", bound=Simulator)
_WAITING_SHARE = 0.15  # of a card's memory; the job in use plans with 0.8


class JobCache:
    """Keeps open the jobs that are used in turn, as markets are, and not the folds that are over."""

    def __init__(self) -> None:
        self._open: list[Job] = []  # the least recently used first
        self._closed = WeakSet[Job]()

    def use(self, job: Job, in_turn: int = 1) -> list[Job]:
        """Notes that this job is used now, as one of that many in turn, and returns the jobs to close.

        When a job comes round again, those that were not used meanwhile are over. One that has proved this wrong before
        stays until its place is needed.
        """
        over = []
        if job in self._open:
            over = [each for each in self._open[: self._open.index(job)] if each not in self._closed]
        elif (excess := len(self._open) + 1 - max(MOST_JOBS, min(in_turn, _most_files()))) > 0:
            # If not all that take turns fit, the last has the longest to wait.
            over = self._open[-excess:] if in_turn > max(MOST_JOBS, _most_files()) else self._open[:excess]
        self._open = [*(each for each in self._open if each is not job and each not in over), job]
        self._closed.update(over)
        return over


class SimulatorCache(ABC, Generic[_S]):
    """One process's simulators, one for each open job.

    The job in use gets as much memory as if it were alone, since small batches are slow. The others keep what fits
    beside it. The one that ran last gives way first: it has the longest to wait until it is used again.
    """

    def __init__(self) -> None:
        self._open: dict[Job, _S] = {}  # the least recently used first

    def use(self, job: Job) -> _S:
        if job is not next(reversed(self._open), None):
            simulator = self._open.pop(job, None) or self._make(job)
            waiting = list(reversed(self._open.values()))
            self._open[job] = simulator
            if waiting:
                self._make_room(simulator, waiting)
        return self._open[job]

    def forget(self, job: Shared) -> None:
        if isinstance(job, Job) and (simulator := self._open.pop(job, None)):
            simulator.close()

    def close(self) -> None:
        simulators, self._open = self._open, {}
        for simulator in simulators.values():
            simulator.close()

    @abstractmethod
    def make_way(self) -> None:
        """For other work on the CPU, which has caches of its own."""

    @abstractmethod
    def _make(self, job: Job) -> _S: ...

    @abstractmethod
    def _make_room(self, active: _S, waiting: list[_S]) -> None: ...


class CpuSimulatorCache(SimulatorCache[Simulator]):
    def make_way(self) -> None:
        for simulator in self._open.values():
            simulator.close()

    def _make(self, job: Job) -> Simulator:
        return Simulator(job)

    def _make_room(self, active: Simulator, waiting: list[Simulator]) -> None:
        room = CACHE_BYTES - _largest_cache(active)
        for simulator in reversed(waiting):
            if simulator.evaluator and _largest_cache(simulator) <= room:
                room -= _largest_cache(simulator)
            else:
                simulator.close()


class GpuSimulatorCache(SimulatorCache[HybridSimulator]):
    """`allowance` bounds their bytes on a card that several workers share."""

    def __init__(self, kind: type[HybridSimulator], gpu: Gpu, allowance: int | None = None) -> None:
        super().__init__()
        self._kind, self._gpu, self._allowance = kind, gpu, allowance

    def make_way(self) -> None:
        """Its caches are on the card, and so in nobody's way."""

    def _make(self, job: Job) -> HybridSimulator:
        return self._kind(job, self._gpu, self._allowance)

    def _make_room(self, active: HybridSimulator, waiting: list[HybridSimulator]) -> None:
        """Caches go first. Bars go only if they alone are too much."""
        evaluators = [simulator.features for simulator in waiting]
        usable = self._gpu.free_bytes() + sum(each.bytes_on_card() for each in [active.features, *evaluators])
        room = _WAITING_SHARE * min(usable, self._allowance or usable)
        for give_way in [*(each.drop_cache for each in evaluators), *(simulator.close for simulator in waiting)]:
            if sum(each.bytes_on_card() for each in evaluators) <= room:
                break
            give_way()


def _most_files() -> int:
    """Each open job takes a file descriptor in every process, and may have half of them."""
    return os.sysconf("SC_OPEN_MAX") // 2 if hasattr(os, "sysconf") else _FILES_ON_WINDOWS


def _largest_cache(simulator: Simulator) -> int:
    """Few strategies have rows of bits, so only those that are there count."""
    panel = simulator.job.panel
    return cache_bytes(panel) + (simulator.evaluator.bit_rows * panel.size // 8 if simulator.evaluator else 0)
