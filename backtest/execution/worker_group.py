"""Keeps each of a pool's workers alive, with the current job open."""

import itertools
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence

from backtest.errors import DeviceError, WorkerError
from backtest.execution.gpu_allocation import GpuAllocation
from backtest.execution.shared_job import SharedJob
from backtest.execution.tasks import Shared
from backtest.execution.worker import Failure, OpenJobs, Start
from backtest.execution.worker_process import WorkerLost, WorkerProcess, can_fork
from backtest.simulation.job import Job
from backtest.simulation.simulator import load_kernels

_START_SECONDS = 300.0  # importing and compiling, which have nothing to do with the time for a chunk


class WorkerGroup:
    """Has a worker for each GPU allocation, or a CPU worker for a None. Only CPU workers are ever forked."""

    def __init__(self, allocations: Sequence[GpuAllocation | None], *, fork: bool) -> None:
        self.allocations = allocations
        self.forks = fork and can_fork() and not any(allocations)
        self.workers: dict[int, WorkerProcess] = {}
        """By the index of their allocation."""
        self._is_abandoned = False
        self._numbers = itertools.count()
        self._shared: dict[Shared, SharedJob] = {}
        self._current: SharedJob | None = None
        self._forgotten: list[SharedJob] = []
        self._open_jobs: dict[int, frozenset[int]] = {}  # the numbers of the jobs that each worker has open

    def open(self, job: Shared) -> int:
        """The number by which every worker now knows the job."""
        if job not in self._shared:
            self._shared[job] = SharedJob(job, next(self._numbers))
        if isinstance(job, Job) and job.max_positions:  # or each worker would compile it
            load_kernels(portfolio=True)
        self._current = self._shared[job]
        self.prepare()
        self._close_forgotten()  # only now: Windows cannot delete a file that is mapped
        return self._current.handle.number

    def forget(self, job: Shared) -> None:
        """The workers hear of it when the next job is opened."""
        if job in self._shared:
            self._forgotten.append(self._shared.pop(job))

    def prepare(self) -> None:
        """Starts the missing workers, and gives the job to each that lacks it. Busy workers are left alone."""
        failures: Counter[int] = Counter()
        while True:
            starts = {index: Start(each) for index, each in enumerate(self.allocations) if index not in self.workers}
            for index in starts:
                self._start(index)
            for index, card in self._ask(starts, failures).items():
                _check_card(self.allocations[index], card)
            updates = self._job_updates()
            self._open_jobs |= {index: updates[index].keep for index in self._ask(updates, failures)}
            if len(self.workers) == len(self.allocations):
                return

    def replace(self, index: int, why: object) -> None:
        self._remove(index, why)
        self.prepare()

    def abandon(self) -> None:
        """From any thread: kills the workers and replaces none, so that the call which waits for them raises."""
        self._is_abandoned = True
        for worker in list(self.workers.values()):
            worker.kill()

    def close(self) -> None:
        for worker in self.workers.values():
            worker.kill()  # all at once, since each may take a moment to go
        while self.workers:
            self.workers.popitem()[1].end()
        self._forgotten += self._shared.values()
        self._shared, self._current, self._open_jobs = {}, None, {}
        self._close_forgotten()

    def _close_forgotten(self) -> None:
        while self._forgotten:
            self._forgotten.pop().close()

    def _job_updates(self) -> dict[int, OpenJobs]:
        """For each worker that lacks the current job, or holds one that is forgotten."""
        if self._current is None:
            return {}
        handle, wanted = self._current.handle, {each.handle.number for each in self._shared.values()}
        updates = {}
        for index in self.workers:
            open_jobs = self._open_jobs.get(index, frozenset())
            if (keep := (open_jobs & wanted) | {handle.number}) != open_jobs:
                updates[index] = OpenJobs(keep, None if handle.number in open_jobs else handle)
        return updates

    def _start(self, index: int) -> None:
        load_kernels()
        allocation = self.allocations[index]
        try:
            environment = {"CUDA_VISIBLE_DEVICES": allocation.visible if allocation else ""}
            self.workers[index] = WorkerProcess(fork=self.forks, environment=environment)
        except OSError as error:
            raise WorkerError(f"Cannot start {len(self.allocations)} workers: {error}. Use fewer.") from error

    def _remove(self, index: int, why: object) -> None:
        self.workers.pop(index).end()
        self._open_jobs.pop(index, None)
        if self._is_abandoned:
            raise WorkerError("The workers were ended, since nobody waits for their results.")
        warnings.warn(f"{why} Another takes its place.", RuntimeWarning, stacklevel=1)

    def _ask(self, messages: Mapping[int, object], failures: Counter[int]) -> dict[int, object]:
        """The replies of the workers that survive their message. All have it before any is waited for."""
        for index, message in messages.items():
            try:
                self.workers[index].send(message, _START_SECONDS)
            except WorkerLost as loss:
                self._failed_start(index, loss, failures)
        replies = {}
        for index in messages.keys() & self.workers.keys():
            try:
                replies[index] = reply = self.workers[index].receive()
            except WorkerLost as loss:
                self._failed_start(index, loss, failures)
                continue
            if isinstance(reply, Failure):
                raise reply.kind(
                    f"A worker could not start:\n{reply.text}" if reply.kind is WorkerError else reply.text
                )
        return replies

    def _failed_start(self, index: int, loss: WorkerLost, failures: Counter[int]) -> None:
        failures[index] += 1
        if failures[index] >= loss.most_losses:
            raise WorkerError(
                f"{failures[index]} workers in a row were lost while starting or loading the strategy. {loss} "
                "If memory ran out, use fewer workers."
            ) from loss
        self._remove(index, loss)


def _check_card(allocation: GpuAllocation | None, card: object) -> None:
    if allocation and getattr(card, "bus", None) != allocation.card.bus:
        raise DeviceError(
            f"The worker for {allocation.card}, on bus {allocation.card.bus}, opened another card: {card!r}. "
            "See that nothing sets CUDA_VISIBLE_DEVICES when Python starts, such as a sitecustomize.py."
        )
