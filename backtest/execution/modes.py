"""The places where the two stages can run. Each gives the same numbers, bit for bit."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol
from weakref import WeakSet

import numpy as np

from backtest.execution.gpu_allocation import GpuAllocation
from backtest.execution.job_cache import CpuSimulatorCache, GpuSimulatorCache, SimulatorCache
from backtest.execution.pool import Pool, Results
from backtest.execution.tasks import Computation, Compute, Prepare, Shared, Simulate, Task, Trade, split
from backtest.simulation.gpu import HybridSimulator
from backtest.simulation.job import Job
from backtest.simulation.records import TALLY_SIZE
from backtest.simulation.signals import Prepared
from backtest.simulation.simulator import Record, Simulator
from backtest.strategy.base import Params
from features.arrays import Floats
from features.gpu.backend import MAX_CANDIDATES
from features.gpu.runtime import Gpu

LARGEST_CHUNK = 256
_WORTH_HALVING = 128  # candidates for a worker. More chunks balance the load, but share less work between candidates
_LARGEST_HYBRID_BATCH = 1024
_WORTH_PREPARING = 128  # candidates. The Python of fewer takes no longer than asking the workers


class Mode(Protocol):
    """What an engine needs. After `close`, the next call starts it afresh."""

    @property
    def workers(self) -> int: ...

    @property
    def device(self) -> str:
        """Where the features are computed: "cpu" or "cuda"."""

    def describe(self) -> str:
        """One line: the mode, the workers, the device, and why if that is the CPU."""

    def tally(self, job: Job, candidates: Sequence[Params]) -> Floats: ...

    def record(self, job: Job, params: Params) -> Record: ...

    def compute(self, computation: Computation[Any], items: Sequence[Params]) -> list[Any]: ...

    def forget(self, job: Shared) -> None:
        """Frees what is kept for that job, if anything. Until then its bars stay wherever they were sent."""

    def close(self) -> None: ...


def largest_gpu_chunk(job: Job) -> int:
    """Large, since trading many candidates takes a card no longer than a few; but it must end within the timeout."""
    return max(MAX_CANDIDATES, min(4 * MAX_CANDIDATES, 2**34 // job.panel.size))


def count_workers(count: int) -> str:
    return "1 worker" if count == 1 else f"{count} workers"


class _TradesOnCpu:
    """A mode whose work goes to a pool of CPU workers, to simulators in this process, or to both."""

    def __init__(self, pool: Pool | None, simulators: SimulatorCache[Any]) -> None:
        self.pool, self.simulators = pool, simulators
        self.workers = pool.size if pool else 1

    def compute(self, computation: Computation[Any], items: Sequence[Params]) -> list[Any]:
        self.simulators.make_way()
        return _compute(self.pool, computation, items) if self.pool else list(computation(items))

    def forget(self, job: Shared) -> None:
        if self.pool:
            self.pool.forget(job)
        self.simulators.forget(job)

    def close(self) -> None:
        if self.pool:
            self.pool.close()
        self.simulators.close()


class Cpu(_TradesOnCpu):
    """Both stages on the CPU: in the pool's workers, or without one in this process."""

    device = "cpu"
    simulators: CpuSimulatorCache

    def __init__(self, pool: Pool | None, reason: str) -> None:
        super().__init__(pool, CpuSimulatorCache())
        self.reason = reason

    def describe(self) -> str:
        mode = f"CPU pool ({_start_method(self.pool)})" if self.pool else "in process on the CPU"
        return f"{mode}, {count_workers(self.workers)}. {self.reason}"

    def tally(self, job: Job, candidates: Sequence[Params]) -> Floats:
        if self.pool:
            each = 1 if len(candidates) < self.workers * _WORTH_HALVING else 2
            tasks = split(_simulate(candidates), self.workers * each, largest=LARGEST_CHUNK)
            return _tally(self.pool, job, candidates, tasks)
        return self.simulators.use(job).tally(candidates)

    def record(self, job: Job, params: Params) -> Record:
        return Simulator(job).record(params)


class Hybrid(_TradesOnCpu):
    """Stage 1 on this process's card. Stage 2 on the CPU: in the pool's workers, or without one in this process."""

    device = "cuda"
    simulators: GpuSimulatorCache

    def __init__(self, pool: Pool | None, gpu: Gpu) -> None:
        super().__init__(pool, GpuSimulatorCache(HybridSimulator, gpu))
        self._gpu = gpu
        self._unpreparable = WeakSet[Job]()

    def describe(self) -> str:
        trading = f"CPU pool ({_start_method(self.pool)})" if self.pool else "trades in process"
        return f"hybrid: features on {self._gpu.card}, {trading}, {count_workers(self.workers)}"

    def tally(self, job: Job, candidates: Sequence[Params]) -> Floats:
        if self.pool:
            return _tally(
                self.pool, job, candidates, self._tasks(job, candidates, self._prepare(self.pool, job, candidates))
            )
        return self.simulators.use(job).tally(candidates)

    def record(self, job: Job, params: Params) -> Record:
        return self.simulators.use(job).record(params)

    def _prepare(self, pool: Pool, job: Job, candidates: Sequence[Params]) -> list[Prepared]:
        """The workers share the strategy's Python, for which the card would otherwise wait."""
        if len(candidates) < _WORTH_PREPARING or job in self._unpreparable:
            return []
        tasks = split(Prepare(np.arange(len(candidates)), candidates), pool.size, largest=_LARGEST_HYBRID_BATCH)
        prepared = _in_order(pool.run(job, candidates, tasks))
        if not any(isinstance(each, tuple) for each in prepared):
            self._unpreparable.add(job)
        return prepared

    def _tasks(self, job: Job, candidates: Sequence[Params], prepared: Sequence[Prepared]) -> Iterator[Task]:
        """At least two batches, each a chunk for every worker: the card works on one while they trade the other."""
        size = max(1, min(_LARGEST_HYBRID_BATCH, math.ceil(len(candidates) / 2)))
        for first in range(0, len(candidates), size):
            batch, most = slice(first, first + size), math.ceil(size / self.workers)
            for signals in self.simulators.use(job).chunks(candidates[batch], most, prepared[batch]):
                yield Trade(signals._replace(members=signals.members + first))


class GpuWorkers:
    """Both stages in spawned workers, each on its own card. They start at once, so that a faulty card shows early."""

    device = "cuda"

    def __init__(self, allocations: Sequence[GpuAllocation], timeout: float) -> None:
        self._cards = list(dict.fromkeys(allocation.card for allocation in allocations))
        self.pool, self.workers = Pool(allocations, timeout), len(allocations)
        self.pool.start()

    def describe(self) -> str:
        return f"GPU workers (spawn), {count_workers(self.workers)} on {', '.join(map(str, self._cards))}"

    def tally(self, job: Job, candidates: Sequence[Params]) -> Floats:
        tasks = split(_simulate(candidates), self.workers, largest=largest_gpu_chunk(job))
        return _tally(self.pool, job, candidates, tasks)

    def record(self, job: Job, params: Params) -> Record:
        (results,) = self.pool.run(job, [params], [_simulate([params], in_full=True)])
        record: Record = results.values[0]
        return record

    def compute(self, computation: Computation[Any], items: Sequence[Params]) -> list[Any]:
        return _compute(self.pool, computation, items)

    def forget(self, job: Shared) -> None:
        self.pool.forget(job)

    def close(self) -> None:
        self.pool.close()


def _start_method(pool: Pool) -> str:
    return "fork" if pool.forks else "spawn"


def _simulate(candidates: Sequence[Params], *, in_full: bool = False) -> Task:
    return Simulate(np.arange(len(candidates)), candidates, in_full)


def _compute(pool: Pool, computation: Computation[Any], items: Sequence[Params]) -> list[Any]:
    return _in_order(pool.run(computation, items, split(Compute(np.arange(len(items)), items), pool.size)))


def _in_order(parts: list[Results]) -> list[Any]:
    return [value for part in sorted(parts, key=lambda part: part.members[0]) for value in part.values]


def _tally(pool: Pool, job: Job, candidates: Sequence[Params], tasks: Iterable[Task]) -> Floats:
    tallies = np.full((len(candidates), TALLY_SIZE), np.nan)  # no task holds a hybrid's candidate that fails `require`
    for members, rows in pool.run(job, candidates, tasks):
        tallies[members] = rows
    return tallies
