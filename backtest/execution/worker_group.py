"""Keeps a live worker, with the current job open, in each of a pool's places."""

import itertools
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence

from backtest.errors import DeviceError, WorkerError
from backtest.execution.gpu_allocation import Seat
from backtest.execution.shared_job import SharedJob
from backtest.execution.worker import Briefing, Failure, Greeting
from backtest.execution.worker_process import WorkerLost, WorkerProcess, can_fork
from backtest.simulation.job import Job
from backtest.simulation.simulator import load_kernels

_START_SECONDS = 300.0  # importing and compiling, which have nothing to do with the time for a chunk


class Crew:
    """A place has a seat on a card, or None for a CPU worker. Only CPU workers are ever forked."""

    def __init__(self, seats: Sequence[Seat | None], *, fork: bool) -> None:
        self.seats = seats
        self.forks = fork and can_fork() and not any(seats)
        self.workers: dict[int, WorkerProcess] = {}
        self._is_abandoned = False
        self._numbers = itertools.count()
        self._shared: dict[Job, SharedJob] = {}
        self._current: SharedJob | None = None
        self._forgotten: list[SharedJob] = []
        self._held: dict[int, frozenset[int]] = {}  # for each place, the numbers of the jobs that its worker has open

    def open(self, job: Job) -> int:
        """The number by which every worker now knows the job."""
        if job not in self._shared:
            self._shared[job] = SharedJob(job, next(self._numbers))
        self._current = self._shared[job]
        self.muster()
        self._close_forgotten()  # only now: Windows cannot delete a file that is mapped
        return self._current.handle.number

    def forget(self, job: Job) -> None:
        """The workers hear of it when the next job is opened."""
        if job in self._shared:
            self._forgotten.append(self._shared.pop(job))

    def muster(self) -> None:
        """Fills the empty places, and gives the job to each worker that lacks it. Busy workers are left alone."""
        failures: Counter[int] = Counter()
        while True:
            empty = [place for place in range(len(self.seats)) if place not in self.workers]
            for place in empty:
                self._start(place)
            for place, card in self._ask({place: Greeting(self.seats[place]) for place in empty}, failures).items():
                _check_card(self.seats[place], card)
            briefings = self._briefings()
            self._held |= {place: briefings[place].keep for place in self._ask(briefings, failures)}
            if len(self.workers) == len(self.seats):
                return

    def replace(self, place: int, why: object) -> None:
        self._dismiss(place, why)
        self.muster()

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
        self._shared, self._current, self._held = {}, None, {}
        self._close_forgotten()

    def _close_forgotten(self) -> None:
        while self._forgotten:
            self._forgotten.pop().close()

    def _briefings(self) -> dict[int, Briefing]:
        """For each worker that lacks the current job, or holds one that is forgotten."""
        if self._current is None:
            return {}
        handle, wanted = self._current.handle, {each.handle.number for each in self._shared.values()}
        briefings = {}
        for place in self.workers:
            held = self._held.get(place, frozenset())
            if (keep := (held & wanted) | {handle.number}) != held:
                briefings[place] = Briefing(keep, None if handle.number in held else handle)
        return briefings

    def _start(self, place: int) -> None:
        load_kernels()
        seat = self.seats[place]
        try:
            environment = {"CUDA_VISIBLE_DEVICES": seat.visible if seat else ""}
            self.workers[place] = WorkerProcess(fork=self.forks, environment=environment)
        except OSError as error:
            raise WorkerError(f"Cannot start {len(self.seats)} workers: {error}. Use fewer.") from error

    def _dismiss(self, place: int, why: object) -> None:
        self.workers.pop(place).end()
        self._held.pop(place, None)
        if self._is_abandoned:
            raise WorkerError("The workers were ended, since nobody waits for their results.")
        warnings.warn(f"{why} Another takes its place.", RuntimeWarning, stacklevel=1)

    def _ask(self, messages: Mapping[int, object], failures: Counter[int]) -> dict[int, object]:
        """The replies of the workers that survive their message. All have it before any is waited for."""
        for place, message in messages.items():
            try:
                self.workers[place].send(message, _START_SECONDS)
            except WorkerLost as loss:
                self._failed_start(place, loss, failures)
        replies = {}
        for place in messages.keys() & self.workers.keys():
            try:
                replies[place] = reply = self.workers[place].receive()
            except WorkerLost as loss:
                self._failed_start(place, loss, failures)
                continue
            if isinstance(reply, Failure):
                raise reply.kind(
                    f"A worker could not start:\n{reply.text}" if reply.kind is WorkerError else reply.text
                )
        return replies

    def _failed_start(self, place: int, loss: WorkerLost, failures: Counter[int]) -> None:
        failures[place] += 1
        if failures[place] >= loss.proof:
            raise WorkerError(
                f"{failures[place]} workers in a row were lost while starting or loading the strategy. {loss} "
                "If memory ran out, use fewer workers."
            ) from loss
        self._dismiss(place, loss)


def _check_card(seat: Seat | None, card: object) -> None:
    if seat and getattr(card, "bus", None) != seat.card.bus:
        raise DeviceError(
            f"The worker for {seat.card}, on bus {seat.card.bus}, opened another card: {card!r}. "
            "See that nothing sets CUDA_VISIBLE_DEVICES when Python starts, such as a sitecustomize.py."
        )
