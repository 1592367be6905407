"""The engine: decides where candidates are simulated, and keeps that place warm."""

import math
import os
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Self, TypeVar

from backtest.errors import InputError, finite_number, whole_number
from backtest.execution.dask.cluster import Cluster
from backtest.execution.dask.scheduler import check_address
from backtest.execution.device_choice import Automatic, start_hybrid
from backtest.execution.gpu_allocation import GpuList, allocate_gpus
from backtest.execution.job_cache import JobCache
from backtest.execution.modes import Cpu, GpuWorkers, Mode
from backtest.execution.pool import Pool
from backtest.execution.tasks import Computation
from backtest.execution.timeout import rules_timeout
from backtest.simulation.job import Job
from backtest.simulation.simulator import Record
from backtest.strategy.base import Params
from features.arrays import Floats
from features.devices import check_device_name, rule_out_gpu

MAX_WORKERS = 1024
DEFAULT_TIMEOUT = 300.0
_LONGEST_TIMEOUT = 1e6
_ITEMS_BETWEEN_REPORTS = 16  # for each worker
_T = TypeVar("_T")
_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")


def usable_cores() -> int:
    """The cores that this process may use, given its affinity and its container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if os.access(_CPU_QUOTA, os.R_OK):
        quota, period = _CPU_QUOTA.read_text().split()
        if quota != "max":
            return min(cores, math.ceil(int(quota) / int(period)))
    return cores


class Engine:
    """Simulates candidates. Results depend neither on the device nor on the number of workers.

    - `workers`: processes; by default one for each core, and with 1 no child at all.
    - `device`: "cuda" computes the features on the GPU, "cpu" never does, and "auto" does once the work has lasted
      long enough to try a GPU at little cost, if that proves faster.
    - `gpus`: "all", "0,1" or [0, 1] runs whole backtests on those cards, in `workers_per_gpu` processes on each; by
      default one.
    - `cluster`: the address of a Dask scheduler, whose workers then simulate, each on its GPUs if it has any.
    - `timeout`: the seconds that a worker has for a chunk of candidates before it is replaced, and that the
      strategy's `rules` have for one candidate where they run in this process; by default 300.

    Use it in a `with` block, or call `close`.
    """

    def __init__(
        self,
        *,
        workers: int | None = None,
        device: str = "auto",
        gpus: GpuList | None = None,
        workers_per_gpu: int | None = None,
        cluster: str | None = None,
        timeout: float | None = None,
    ) -> None:
        check_device_name(device)
        workers, workers_per_gpu = _count(workers, "workers"), _count(workers_per_gpu, "workers_per_gpu")
        seconds = DEFAULT_TIMEOUT if timeout is None else finite_number(timeout, "timeout")
        if not 0 < seconds <= _LONGEST_TIMEOUT:
            raise InputError(f"timeout must be above 0 and at most {_LONGEST_TIMEOUT:,.0f} seconds, not {timeout!r}.")
        if gpus is None and workers_per_gpu is not None:
            raise InputError("The workers for each GPU are set, but no gpus. Name those too: 'all', or such as '0,1'.")
        if gpus is not None and device == "cpu":
            raise InputError("gpus are named, but the device is 'cpu'. Leave out one of the two.")
        if cluster is not None and (workers or gpus is not None):
            raise InputError("A cluster brings its own workers and GPUs. Leave out workers and gpus, or the cluster.")
        mode: Mode
        if cluster is not None:
            mode = Cluster(check_address(cluster), device, seconds)
        elif gpus is not None:
            mode = GpuWorkers(allocate_gpus(gpus, workers, workers_per_gpu), seconds)
        else:
            mode = _mode_for(device, workers or usable_cores(), seconds)
        self._dispatcher = Dispatcher(mode, seconds)

    @property
    def workers(self) -> int:
        return self._dispatcher.mode.workers

    @property
    def device(self) -> str:
        """Where the features are computed: "cpu" or "cuda". With "auto" a search can change that, so ask after it."""
        return self._dispatcher.mode.device

    def __str__(self) -> str:
        return self._dispatcher.mode.describe()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends the workers and frees the caches. Using the engine again starts them afresh."""
        self._dispatcher.close()


class Dispatcher:
    """The inside of an `Engine`: passes jobs to its mode, one call at a time and under the timeout."""

    def __init__(self, mode: Mode, timeout: float) -> None:
        self.mode = mode
        self._timeout = timeout
        self._lock = threading.RLock()
        self._jobs = JobCache()
        weakref.finalize(self, mode.close)

    def tally(self, job: Job, candidates: Sequence[Params], in_turn: int = 1) -> Floats:
        """Jobs may take turns: `in_turn` says how many do. To be known again, a job must be the very same object."""
        with self._using(job, in_turn):
            return self.mode.tally(job, candidates)

    def record(self, job: Job, params: Params) -> Record:
        with self._using(job):
            return self.mode.record(job, params)

    def compute(
        self, computation: Computation[_T], items: Sequence[Params], report: Callable[[int], object]
    ) -> list[_T]:
        """A result for each item, in order. Now and then `report` is told how many are done."""
        results = list[_T]()
        with self._lock, rules_timeout(self._timeout):
            try:
                while (done := len(results)) < len(items):
                    report(done)
                    size = _ITEMS_BETWEEN_REPORTS * max(self.mode.workers, 1)
                    results += self.mode.compute(computation, items[done : done + size])
            finally:
                self.mode.forget(computation)
        return results

    def close(self) -> None:
        with self._lock:
            self.mode.close()
            self._jobs = JobCache()

    @contextmanager
    def _using(self, job: Job, in_turn: int = 1) -> Iterator[None]:
        with self._lock, rules_timeout(self._timeout):
            for evicted in self._jobs.use(job, in_turn):
                self.mode.forget(evicted)
            yield


def dispatcher_of(engine: Engine) -> Dispatcher:
    return engine._dispatcher  # noqa: SLF001 - the one way in


def _count(value: int | None, name: str) -> int | None:
    return None if value is None else whole_number(value, name, least=1, most=MAX_WORKERS)


def _mode_for(device: str, workers: int, timeout: float) -> Mode:
    pool = Pool([None] * workers, timeout) if workers > 1 else None
    if reason := rule_out_gpu(device):
        return Cpu(pool, reason)
    if device == "auto":
        return Automatic(pool)
    hybrid = start_hybrid(pool, device)
    assert not isinstance(hybrid, str)  # "cuda" raises instead
    return hybrid
