"""Hands tasks to workers, and sees that each candidate gets exactly one result whatever happens to them.

A task whose worker is lost runs again as it is, since the cause is seldom the task. If that worker is lost too, the
task is cut into parts, again and again, until one candidate stands alone and can be named.
"""

import os
import sys
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from multiprocessing.connection import wait
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from backtest.errors import WorkerError
from backtest.execution.gpu_allocation import GpuAllocation
from backtest.execution.tasks import Shared, Task, split
from backtest.execution.worker import Failure, RunTask
from backtest.execution.worker_group import WorkerGroup
from backtest.execution.worker_process import WorkerLost
from backtest.strategy.base import Params

_PARTS = 16  # each cut of a hanging task costs a timeout, so there are few cuts and many parts
_MOST_NAMED = 5

# Before Python 3.13, one wait on Windows takes at most 63 handles.
_MOST_IN_ONE_WAIT = 63 if sys.platform == "win32" else sys.maxsize
_POLL_SECONDS = 0.001


class Results(NamedTuple):
    members: NDArray[np.intp]
    values: Any
    """One for each member."""


class _Attempt(NamedTuple):
    task: Task
    losses: int = 0


class Pool:
    """Starts its workers at first use, and again after a failure or `close`."""

    def __init__(self, allocations: Sequence[GpuAllocation | None], timeout: float, *, fork: bool = True) -> None:
        self._group, self._timeout, self._owner = WorkerGroup(allocations, fork=fork), timeout, os.getpid()
        self.size, self.forks = len(allocations), self._group.forks

    def start(self) -> None:
        with self._in_use():
            self._group.prepare()

    def run(self, job: Shared, candidates: Sequence[Params], tasks: Iterable[Task]) -> list[Results]:
        """The next task is taken from `tasks` while the workers are busy with the last."""
        with self._in_use():
            return _Run(self._group, self._group.open(job), candidates, self._timeout).finish(iter(tasks))

    def forget(self, job: Shared) -> None:
        self._group.forget(job)

    def abandon(self) -> None:
        self._group.abandon()

    def close(self) -> None:
        if self._owner == os.getpid():
            self._group.close()

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        if self._owner != os.getpid():
            raise WorkerError("This engine belongs to another process. Make a new Engine in this one.")
        try:
            yield
        except BaseException:
            self.close()  # replies that are still on their way would be taken for those of the next call
            raise


class _Run:
    """One call. A task is always in one place: waiting, with a worker, or among the results."""

    def __init__(self, group: WorkerGroup, job: int, candidates: Sequence[Params], timeout: float) -> None:
        self._group, self._job, self._candidates, self._timeout = group, job, candidates, timeout
        self._waiting: deque[_Attempt] = deque()
        self._busy: dict[int, _Attempt] = {}
        self._results: list[Results] = []

    def finish(self, tasks: Iterator[Task]) -> list[Results]:
        while True:
            self._hand_out()
            if not self._waiting and (task := next(tasks, None)) is not None:
                self._waiting.append(_Attempt(task))
            elif self._busy:
                self._collect()
            elif not self._waiting:
                return self._results

    def _hand_out(self) -> None:
        group = self._group
        while self._waiting and len(self._busy) < len(group.allocations):
            index = next(index for index in range(len(group.allocations)) if index not in self._busy)
            if group.workers[index].has_ended():  # while it was idle, so no task is to blame
                group.replace(index, f"Worker {group.workers[index].pid} died while it was idle.")
            self._busy[index] = self._waiting.popleft()
            try:
                group.workers[index].send(RunTask(self._job, self._busy[index].task), self._timeout)
            except WorkerLost as loss:
                self._retry(index, loss)

    def _collect(self) -> None:
        """Waits for a reply, a death or a deadline."""
        workers = {index: self._group.workers[index] for index in self._busy}
        soonest = min(worker.deadline for worker in workers.values())
        ready = _ready([worker.channel for worker in workers.values()], max(0.0, soonest - time.monotonic()))
        for index, worker in workers.items():
            if worker.channel in ready or worker.deadline <= time.monotonic():
                try:
                    reply = worker.receive()
                except WorkerLost as loss:
                    self._retry(index, loss)
                else:
                    self._accept(self._busy.pop(index).task, reply)

    def _accept(self, task: Task, reply: Any) -> None:
        if isinstance(reply, Failure):
            if reply.kind is WorkerError:
                raise WorkerError(
                    f"A worker failed on {name_candidates(self._candidates, reply.members)}\n{reply.text}"
                )
            raise reply.kind(reply.text)
        count = len(reply) if isinstance(reply, list | np.ndarray) else 0
        if count != len(task.members):
            named = name_candidates(self._candidates, task.members.tolist())
            raise WorkerError(f"A worker returned {count} results for {named}")
        self._results.append(Results(task.members, reply))

    def _retry(self, index: int, loss: WorkerLost) -> None:
        task, losses = self._busy.pop(index)
        if losses + 1 >= loss.most_losses:
            named = name_candidates(self._candidates, task.members.tolist())
            raise WorkerError(
                f"Workers keep being lost on {named}\n{loss} See what the strategy does "
                "with these parameters. If memory ran out, use fewer workers; if it is only slow, raise the timeout."
            ) from loss
        if losses and len(task.members) > 1:
            self._waiting.extendleft(_Attempt(part, losses) for part in split(task, _PARTS))
        else:
            self._waiting.appendleft(_Attempt(task, losses + 1))
        self._group.replace(index, loss)


def name_candidates(candidates: Sequence[Params], members: list[int]) -> str:
    lines = [
        ", ".join(f"{name}={value!r}" for name, value in candidates[member].items()) or "no parameters"
        for member in members[:_MOST_NAMED]
    ]
    if len(members) == 1:
        return f"the candidate with {lines[0]}."
    return "\n  ".join([f"{len(members):,} candidates, the first of them with:", *lines])


def _ready(channels: Sequence[Any], seconds: float) -> list[Any]:
    """Those that can be read. If one wait cannot take them all, it returns soon, perhaps with none."""
    most = _MOST_IN_ONE_WAIT
    ready = wait(channels[:most], seconds if len(channels) <= most else min(seconds, _POLL_SECONDS))
    for first in range(most, len(channels), most):
        ready += wait(channels[first : first + most], 0)
    return ready
