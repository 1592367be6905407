"""Hands chunks to a cluster's workers, one at a time to each, while workers come and go."""

import math
import secrets
import time
import warnings
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from backtest.errors import DeviceError, InputError, WorkerError
from backtest.execution.dask import remote
from backtest.execution.dask.scheduler import Scheduler
from backtest.execution.modes import LARGEST_CHUNK, count_workers
from backtest.execution.pool import name_candidates
from backtest.execution.shared_job import pickle_job
from backtest.execution.tasks import Computation, Shared
from backtest.simulation.job import Job
from backtest.simulation.records import TALLY_SIZE
from backtest.simulation.simulator import Record, Simulator
from backtest.strategy.base import Params
from features.arrays import Floats
from features.gpu.backend import MAX_CANDIDATES

_POLL_SECONDS = 0.25
_JOIN_SECONDS = 30.0  # after that, workers that are busy or still compiling join the run late
_START_SECONDS = 120.0  # allowed on top of the timeout to a worker that has joined
_MOST_LOSSES = 8  # of Dask workers, under one candidate
_FAILURES = {kind.__name__: kind for kind in (InputError, DeviceError, WorkerError)}


@dataclass
class _Node:
    """A Dask worker. It is asked for its fingerprint, then for its capacity, and then for tallies."""

    future: Any
    matches: bool = False
    capacity: remote.Capacity | None = None
    jobs: set[str] = field(default_factory=set)
    """The names of those that it was sent."""
    chunk: Sequence[int] = ()


class Cluster:
    def __init__(self, address: str, device: str, timeout: float) -> None:
        self._address, self._timeout = address, timeout
        self._settings = remote.EngineSettings("", device, timeout, remote.fingerprint())
        self._scheduler: Scheduler | None = None
        self._nodes: dict[str, _Node] = {}
        self._capacities: list[remote.Capacity] = []
        self._refreshed_at = -math.inf
        self._jobs: dict[Shared, tuple[str, bytes]] = {}  # each one's name, and its pickle
        with self._connected() as scheduler:  # so that a wrong address or version shows at once
            self._refresh_workers(scheduler)
            deadline = time.monotonic() + _JOIN_SECONDS
            while len(self._capacities) < len(self._nodes) and time.monotonic() < deadline:
                scheduler.wait(_POLL_SECONDS)
                list(self._finished_chunks(scheduler))

    @property
    def workers(self) -> int:
        return sum(each.workers for each in self._capacities)

    @property
    def device(self) -> str:
        return "cuda" if any(each.device == "cuda" for each in self._capacities) else "cpu"

    def describe(self) -> str:
        kinds = Counter(each.description for each in self._capacities)
        nodes = "".join(f" [{count} x {description}]" for description, count in kinds.items())
        return f"Dask cluster at {self._address}, {count_workers(self.workers)}{nodes}"

    def tally(self, job: Job, candidates: Sequence[Params]) -> Floats:
        return np.array(self._results(job, candidates)).reshape(len(candidates), TALLY_SIZE)

    def compute(self, computation: Computation[Any], items: Sequence[Params]) -> list[Any]:
        return self._results(computation, items)

    def _results(self, job: Shared, candidates: Sequence[Params]) -> list[Any]:
        if job not in self._jobs:
            self._jobs[job] = secrets.token_hex(8), pickle_job(job)
        results, waiting = dict[int, Any](), deque(range(len(candidates)))
        losses, had_workers_at = Counter[int](), time.monotonic()
        with self._connected() as scheduler:
            while len(results) < len(candidates):
                self._hand_out(scheduler, job, candidates, waiting)
                scheduler.wait(_POLL_SECONDS)
                for chunk, rows in self._finished_chunks(scheduler):
                    if rows is not None:
                        results.update(zip(chunk, rows, strict=True))
                        continue
                    waiting.extend(chunk)
                    losses.update(chunk)
                    if failing := [each for each in chunk if losses[each] >= _MOST_LOSSES]:
                        raise WorkerError(f"Dask workers keep being lost on {name_candidates(candidates, failing)}")
                if self._capacities:
                    had_workers_at = time.monotonic()
                elif time.monotonic() - had_workers_at > self._timeout + _START_SECONDS * bool(self._nodes):
                    raise WorkerError(
                        f"The cluster at {self._address} has had no free worker for {self._timeout:g} s. "
                        f"Start one with `dask worker {self._address}`."
                    )
        return [results[each] for each in range(len(candidates))]

    def record(self, job: Job, params: Params) -> Record:
        return Simulator(job).record(params)

    def forget(self, job: Shared) -> None:
        self._jobs.pop(job, None)

    def close(self) -> None:
        scheduler, nodes = self._scheduler, self._nodes
        self._scheduler, self._nodes, self._jobs, self._refreshed_at = None, {}, {}, -math.inf
        if scheduler:
            with suppress(WorkerError):  # the scheduler has gone, and the workers' pools end when they have been idle
                scheduler.broadcast(
                    [address for address, node in nodes.items() if node.matches], remote.release, self._settings
                )
            scheduler.close()

    @contextmanager
    def _connected(self) -> Iterator[Scheduler]:
        if self._scheduler is None:
            self._scheduler = Scheduler(self._address)
            self._settings = self._settings._replace(engine=secrets.token_hex(8))
        try:
            yield self._scheduler
        except BaseException:
            self.close()  # replies that are still on their way would be taken for those of the next call
            raise

    def _hand_out(self, scheduler: Scheduler, job: Shared, candidates: Sequence[Params], waiting: deque[int]) -> None:
        """Gives each idle worker its share. The job goes along only to one that lacks it."""
        (name, pickled), wanted = self._jobs[job], {name for name, _ in self._jobs.values()}
        for address, node in self._nodes.items():
            if waiting and node.capacity and node.future is None:
                largest = MAX_CANDIDATES if node.capacity.device == "cuda" else LARGEST_CHUNK
                size = node.capacity.workers * min(largest, math.ceil(len(candidates) / self.workers))
                node.chunk = [waiting.popleft() for _ in range(min(size, len(waiting)))]
                new, node.jobs = None if name in node.jobs else pickled, (node.jobs & wanted) | {name}
                work = remote.Work(name, new, node.jobs, [candidates[each] for each in node.chunk])
                node.future = scheduler.submit(address, remote.serve, self._settings, work)

    def _finished_chunks(self, scheduler: Scheduler) -> Iterator[tuple[Sequence[int], Sequence[Any] | None]]:
        """Moves each worker on. Yields each chunk that has ended, with its tallies, or None to run it again."""
        if time.monotonic() - self._refreshed_at >= _POLL_SECONDS:
            yield from ((chunk, None) for chunk in self._refresh_workers(scheduler))
        for address, node in self._nodes.items():
            has_replied, reply = self._fetch(scheduler, address, node)
            if not has_replied:
                continue
            node.future = None
            if not node.matches:
                remote.require_same(f"The Dask worker {address}", reply, self._settings.versions)
                node.matches, node.future = True, scheduler.submit(address, remote.serve, self._settings, None)
            elif type(reply) is tuple:
                raise _FAILURES[reply[0]](f"{reply[1]}\n(On the Dask worker {address}.)")
            elif node.capacity is None:
                node.capacity = reply
            else:
                chunk, node.chunk = node.chunk, ()
                node.jobs = set() if reply is None else node.jobs
                yield chunk, reply
        self._capacities = [node.capacity for node in self._nodes.values() if node.capacity]

    def _refresh_workers(self, scheduler: Scheduler) -> list[Sequence[int]]:
        """Contacts the workers that have joined. Returns the chunks of those that have left."""
        present, is_first = scheduler.workers(), self._refreshed_at < 0
        self._refreshed_at = time.monotonic()
        gone = {address: self._nodes.pop(address) for address in list(self._nodes) if address not in present}
        for address in gone:
            message = f"The Dask worker {address} has gone or is paused. Others take its work."
            warnings.warn(message, RuntimeWarning, stacklevel=1)
        if not present and (gone or is_first):
            message = f"The cluster has no worker. Waiting up to {self._timeout:g} s for one."
            warnings.warn(message, RuntimeWarning, stacklevel=1)
        for address in present:
            if address not in self._nodes:
                self._nodes[address] = _Node(scheduler.submit(address, remote.fingerprint))
        return [node.chunk for node in gone.values()]

    def _fetch(self, scheduler: Scheduler, address: str, node: _Node) -> tuple[bool, Any]:
        try:
            return (False, None) if node.future is None else scheduler.fetch(node.future)
        except WorkerError:
            raise
        except Exception as error:
            raise WorkerError(
                f"The Dask worker {address} failed: {type(error).__name__}: {error}\n"
                "Every worker needs this version of evoback, and each package that the strategy imports."
            ) from error
