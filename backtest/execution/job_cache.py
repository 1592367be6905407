"""One process's simulators, one for each open job, within one bound on their memory.

The job whose turn it is gets as much as if it were alone, since small batches are slow. The others keep what fits
beside it. The one that ran last gives way first: it has the longest to wait for its next turn.
"""

from abc import ABC, abstractmethod
from typing import Generic, TypeVar
from weakref import WeakSet

from backtest.simulation.gpu import HybridSimulator
from backtest.simulation.job import Job
from backtest.simulation.simulator import Simulator
from features.cpu.backend import CACHE_BYTES, cache_bytes
from features.gpu.runtime import Gpu

MOST_JOBS = 16
_S = TypeVar("_S", bound=Simulator)
_WAITING_SHARE = 0.15  # of a card's memory; the job whose turn it is plans with 0.8


class Rota:
    def __init__(self) -> None:
        self._open: list[Job] = []  # in the order of their last turns
        self._closed = WeakSet[Job]()

    def turn(self, job: Job) -> list[Job]:
        """Notes that it is this job's turn, and returns the jobs to close.

        When a job comes round again, those that had no turn meanwhile are over. One that has proved this wrong before
        stays until its place is needed.
        """
        over = []
        if job in self._open:
            over = [each for each in self._open[: self._open.index(job)] if each not in self._closed]
        elif len(self._open) == MOST_JOBS:
            over = self._open[:1]
        self._open = [*(each for each in self._open if each is not job and each not in over), job]
        self._closed.update(over)
        return over


class Simulators(ABC, Generic[_S]):
    def __init__(self) -> None:
        self._open: dict[Job, _S] = {}  # in the order of their last turns

    def turn(self, job: Job) -> _S:
        if job is not next(reversed(self._open), None):
            simulator = self._open.pop(job, None) or self._make(job)
            waiting = list(reversed(self._open.values()))
            self._open[job] = simulator
            if waiting:
                self._make_room(simulator, waiting)
        return self._open[job]

    def forget(self, job: Job) -> None:
        if simulator := self._open.pop(job, None):
            simulator.close()

    def close(self) -> None:
        simulators, self._open = self._open, {}
        for simulator in simulators.values():
            simulator.close()

    @abstractmethod
    def _make(self, job: Job) -> _S: ...

    @abstractmethod
    def _make_room(self, active: _S, waiting: list[_S]) -> None: ...


class CpuSimulators(Simulators[Simulator]):
    def _make(self, job: Job) -> Simulator:
        return Simulator(job)

    def _make_room(self, active: Simulator, waiting: list[Simulator]) -> None:
        room = CACHE_BYTES - _largest_cache(active)
        for simulator in reversed(waiting):
            if simulator.evaluator and _largest_cache(simulator) <= room:
                room -= _largest_cache(simulator)
            else:
                simulator.close()


class CardSimulators(Simulators[HybridSimulator]):
    """`allowance` bounds their bytes on a card that several workers share."""

    def __init__(self, kind: type[HybridSimulator], gpu: Gpu, allowance: int | None = None) -> None:
        super().__init__()
        self._kind, self._gpu, self._allowance = kind, gpu, allowance

    def _make(self, job: Job) -> HybridSimulator:
        return self._kind(job, self._gpu, self._allowance)

    def _make_room(self, active: HybridSimulator, waiting: list[HybridSimulator]) -> None:
        """Caches go first. Bars go only if they alone are too much."""
        evaluators = [simulator.features for simulator in waiting]
        usable = self._gpu.free_bytes() + sum(each.bytes_on_card() for each in [active.features, *evaluators])
        room = _WAITING_SHARE * min(usable, self._allowance or usable)
        for give_way in [*(each.drop_cache for each in evaluators), *(simulator.close for simulator in waiting)]:
            if sum(each.bytes_on_card() for each in evaluators) > room:
                give_way()


def _largest_cache(simulator: Simulator) -> int:
    return cache_bytes(simulator.job.bars)
