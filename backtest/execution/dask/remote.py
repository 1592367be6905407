"""What runs inside a Dask worker.

It does not simulate there, but keeps a pool of its own for each engine that uses it. So a strategy that hangs or
crashes costs a child process and never the Dask worker, and is retried and named just as on one machine.
"""

import hashlib
import platform
import threading
import time
from collections.abc import Sequence
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle

from backtest.errors import DeviceError, InputError, WorkerError
from backtest.execution.gpu_allocation import allocate_gpus
from backtest.execution.modes import Cpu, GpuWorkers
from backtest.execution.pool import Pool
from backtest.execution.tasks import Shared
from backtest.simulation.job import Job
from backtest.strategy.base import Params
from features.arrays import Floats
from features.devices import give_up_gpu, rule_out_gpu

IDLE_SECONDS = 60.0
"""A pool that is not used for this long ends. Nothing else tells of a client that was killed."""

_ROOT = Path(__file__).resolve().parents[3]


class EngineSettings(NamedTuple):
    engine: str
    """Tells one engine's pool from another's."""
    device: str
    timeout: float
    versions: dict[str, str]
    """The client's fingerprint."""


class Work(NamedTuple):
    job: str
    pickled_job: bytes | None
    """Only for a worker that lacks it."""
    keep: set[str]
    """The names of the jobs to have open."""
    candidates: Sequence[Params]


class Capacity(NamedTuple):
    workers: int
    device: str
    description: str


@cache
def fingerprint() -> dict[str, str]:
    """What must be the same on every machine. evoback's code is compared itself, since a checkout may be edited."""
    return _installed()


def require_same(worker: str, there: dict[str, str], here: dict[str, str]) -> None:
    differences = [
        f"{name} {there.get(name)} there, {here[name]} here" for name in here if there.get(name) != here[name]
    ]
    if differences:
        raise WorkerError(
            f"{worker} has other versions than this machine: {'; '.join(differences)}. "
            "Install the same evoback from the same lock file on both, and restart the worker."
        )


def _installed() -> dict[str, str]:
    digest = hashlib.sha256()
    sources = (path for package in ("backtest", "features") for path in (_ROOT / package).rglob("*"))
    for path in sorted((path for path in sources if path.suffix in (".py", ".cu", ".cuh")), key=Path.as_posix):
        digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
    python = ".".join(platform.python_version_tuple()[:2])
    libraries = {name: metadata.version(name) for name in ("numpy", "numba", "cloudpickle")}
    return {"Python": python, "evoback's code": digest.hexdigest()[:12], **libraries}


class _EnginePool:
    """One engine's pool, and its open jobs."""

    def __init__(self, settings: EngineSettings) -> None:
        self.settings, self.lock, self.last_used = settings, threading.Lock(), time.monotonic()
        self._jobs: dict[str, Shared] = {}
        self._mode: Cpu | GpuWorkers | None = None
        self.dask_task: Any = None
        """Dask's record of the call in progress."""

    @property
    def mode(self) -> Cpu | GpuWorkers:
        self._mode = self._mode or _start(self.settings)
        return self._mode

    def run(self, work: Work) -> Floats | list[Any] | None:
        for name in self._jobs.keys() - work.keep:
            self.mode.forget(self._jobs.pop(name))
        if work.pickled_job is not None and work.job not in self._jobs:
            self._jobs[work.job] = cloudpickle.loads(work.pickled_job)
        if (job := self._jobs.get(work.job)) is None:
            return None
        return (
            self.mode.tally(job, work.candidates) if isinstance(job, Job) else self.mode.compute(job, work.candidates)
        )

    def abandon_if_cancelled(self) -> None:
        """Otherwise a strategy that hangs would hold the Dask worker for several timeouts after its client has gone."""
        task, pool = self.dask_task, self._mode and self._mode.pool
        if task and task.state == "cancelled" and pool:
            _drop(self)
            pool.abandon()

    def close(self) -> None:
        if self._mode:
            self._mode.close()


_pools: dict[str, _EnginePool] = {}
_pools_lock = threading.Lock()


def serve(settings: EngineSettings, work: Work | None) -> Any:
    """The capacity if there is no work; else the results, or None if the job is neither given nor here yet.

    An expected failure is returned as (its class's name, its text), since the scheduler need not have our classes.
    """
    from distributed import get_worker

    with _pools_lock:
        if settings.engine not in _pools:
            _pools[settings.engine] = _EnginePool(settings)
            threading.Thread(target=_close_when_unused, args=(_pools[settings.engine],), daemon=True).start()
        engine_pool = _pools[settings.engine]
        engine_pool.last_used = time.monotonic()
    with engine_pool.lock:
        engine_pool.dask_task = get_worker().state.tasks.get(get_worker().get_current_task())
        try:
            if work is None:
                return Capacity(engine_pool.mode.workers, engine_pool.mode.device, engine_pool.mode.describe())
            return engine_pool.run(work)
        except (InputError, DeviceError, WorkerError) as error:
            return type(error).__name__, str(error)
        finally:
            engine_pool.last_used, engine_pool.dask_task = time.monotonic(), None
            if _pools.get(settings.engine) is not engine_pool:
                engine_pool.close()


def release(settings: EngineSettings) -> None:
    """Ends an engine's pool."""
    with _pools_lock:
        _pools.pop(settings.engine, None)


def _drop(engine_pool: _EnginePool) -> None:
    with _pools_lock:
        if _pools.get(engine_pool.settings.engine) is engine_pool:
            del _pools[engine_pool.settings.engine]


def _close_when_unused(engine_pool: _EnginePool) -> None:
    while True:
        time.sleep(0.1)
        if not engine_pool.lock.acquire(blocking=False):
            engine_pool.abandon_if_cancelled()
            continue
        try:
            if time.monotonic() - engine_pool.last_used >= IDLE_SECONDS:
                _drop(engine_pool)
            if _pools.get(engine_pool.settings.engine) is not engine_pool:
                engine_pool.close()
                return
        finally:
            engine_pool.lock.release()


def _start(settings: EngineSettings) -> Cpu | GpuWorkers:
    from distributed import get_worker

    # This may be a worker restarted at the same address. And the pool runs the files as they are now, not as imported.
    for there in (fingerprint(), _installed()):
        require_same("A Dask worker", there, settings.versions)
    threads, reason = get_worker().state.nthreads, rule_out_gpu(settings.device)
    if reason is None:
        try:
            return GpuWorkers(allocate_gpus("all", None, None), settings.timeout)
        except DeviceError as error:
            reason = give_up_gpu(settings.device, error)
    pool = Pool([None] * threads, settings.timeout, fork=False)  # Dask's threads and sockets must not be inherited
    pool.start()
    return Cpu(pool, reason)
