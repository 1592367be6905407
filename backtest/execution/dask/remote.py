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
from backtest.execution.gpu_allocation import plan_seats
from backtest.execution.modes import Cpu, GpuWorkers
from backtest.execution.pool import Pool
from backtest.simulation.job import Job
from backtest.strategy.base import Params
from features.arrays import Floats
from features.devices import give_up_gpu, rule_out_gpu

IDLE_SECONDS = 60.0
"""A pool that is not used for this long ends. Nothing else tells of a client that was killed."""

_ROOT = Path(__file__).resolve().parents[3]


class Terms(NamedTuple):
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


class _Tenant:
    """One engine's pool, and its open jobs."""

    def __init__(self, terms: Terms) -> None:
        self.terms, self.lock, self.last_used = terms, threading.Lock(), time.monotonic()
        self._jobs: dict[str, Job] = {}
        self._mode: Cpu | GpuWorkers | None = None
        self.dask_task: Any = None
        """Dask's record of the call in progress."""

    @property
    def mode(self) -> Cpu | GpuWorkers:
        self._mode = self._mode or _start(self.terms)
        return self._mode

    def tally(self, work: Work) -> Floats | None:
        for name in self._jobs.keys() - work.keep:
            self.mode.forget(self._jobs.pop(name))
        if work.pickled_job is not None and work.job not in self._jobs:
            self._jobs[work.job] = cloudpickle.loads(work.pickled_job)
        return self.mode.tally(self._jobs[work.job], work.candidates) if work.job in self._jobs else None

    def abandon_if_cancelled(self) -> None:
        """Otherwise a strategy that hangs would hold the Dask worker for several timeouts after its client has gone."""
        task, pool = self.dask_task, self._mode and self._mode.pool
        if task and task.state == "cancelled" and pool:
            _drop(self)
            pool.abandon()

    def close(self) -> None:
        if self._mode:
            self._mode.close()


_tenants: dict[str, _Tenant] = {}
_tenants_lock = threading.Lock()


def serve(terms: Terms, work: Work | None) -> Any:
    """The capacity if there is no work; else the tallies, or None if the job is neither given nor here yet.

    An expected failure is returned as (its class's name, its text), since the scheduler need not have our classes.
    """
    from distributed import get_worker

    with _tenants_lock:
        if terms.engine not in _tenants:
            _tenants[terms.engine] = _Tenant(terms)
            threading.Thread(target=_watch, args=(_tenants[terms.engine],), daemon=True).start()
        tenant = _tenants[terms.engine]
        tenant.last_used = time.monotonic()
    with tenant.lock:
        tenant.dask_task = get_worker().state.tasks.get(get_worker().get_current_task())
        try:
            if work is None:
                return Capacity(tenant.mode.workers, tenant.mode.device, tenant.mode.describe())
            return tenant.tally(work)
        except (InputError, DeviceError, WorkerError) as error:
            return type(error).__name__, str(error)
        finally:
            tenant.last_used, tenant.dask_task = time.monotonic(), None
            if _tenants.get(terms.engine) is not tenant:
                tenant.close()


def release(terms: Terms) -> None:
    """Ends an engine's pool."""
    with _tenants_lock:
        _tenants.pop(terms.engine, None)


def _drop(tenant: _Tenant) -> None:
    with _tenants_lock:
        if _tenants.get(tenant.terms.engine) is tenant:
            del _tenants[tenant.terms.engine]


def _watch(tenant: _Tenant) -> None:
    while True:
        time.sleep(0.1)
        if not tenant.lock.acquire(blocking=False):
            tenant.abandon_if_cancelled()
            continue
        try:
            if time.monotonic() - tenant.last_used >= IDLE_SECONDS:
                _drop(tenant)
            if _tenants.get(tenant.terms.engine) is not tenant:
                tenant.close()
                return
        finally:
            tenant.lock.release()


def _start(terms: Terms) -> Cpu | GpuWorkers:
    from distributed import get_worker

    # This may be a worker restarted at the same address. And the pool runs the files as they are now, not as imported.
    for there in (fingerprint(), _installed()):
        require_same("A Dask worker", there, terms.versions)
    threads, reason = get_worker().state.nthreads, rule_out_gpu(terms.device)
    if reason is None:
        try:
            return GpuWorkers(plan_seats("all", None, None, threads), terms.timeout)
        except DeviceError as error:
            reason = give_up_gpu(terms.device, error)
    pool = Pool([None] * threads, terms.timeout, fork=False)  # Dask's threads and sockets must not be inherited
    pool.start()
    return Cpu(pool, reason)
