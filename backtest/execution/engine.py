"""The engine: decides where candidates are simulated, and keeps that place warm."""

import math
import os
import threading
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from backtest.errors import whole_number
from backtest.execution.pool import Pool
from backtest.simulation.job import Job
from backtest.simulation.simulator import Simulator
from backtest.strategy.base import Params
from features.backend import Floats
from features.devices import choose_device

MAX_WORKERS = 1024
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
    """Simulates candidates on `workers` processes: by default one for each core, and with 1 no child at all.

    Use it in a `with` block, or call `close`. Results do not depend on the number of workers.
    """

    def __init__(self, *, workers: int | None = None, device: str = "auto") -> None:
        self._workers = (
            usable_cores() if workers is None else whole_number(workers, "workers", least=1, most=MAX_WORKERS)
        )
        self._device = choose_device(device)
        self._pool = Pool(self._workers) if self._workers > 1 else None
        self._simulator: Simulator | None = None
        self._lock = threading.RLock()
        if self._pool:
            weakref.finalize(self, self._pool.close)

    @property
    def workers(self) -> int:
        return self._workers

    @property
    def device(self) -> str:
        """Where the features are computed: "cpu" or "cuda"."""
        return self._device

    def __str__(self) -> str:
        if self._pool is None:
            return "in process on the CPU, 1 worker"
        return f"CPU pool ({'fork' if self._pool.forks else 'spawn'}), {self._workers} workers"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends the workers and frees the caches. Using the engine again starts them afresh."""
        with self._lock:
            self._simulator = None
            if self._pool:
                self._pool.close()

    def _tally(self, job: Job, candidates: Sequence[Params]) -> Floats:
        with self._lock:
            if self._pool:
                return self._pool.tally(job, candidates)
            if self._simulator is None or self._simulator.job is not job:
                self._simulator = Simulator(job)
            return self._simulator.tally(candidates)
