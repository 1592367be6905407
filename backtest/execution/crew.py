"""Keeps a live worker, with the current job open, in each of a pool's places."""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence

from backtest.errors import DeviceError, WorkerError
from backtest.execution.process import WorkerLost, WorkerProcess, can_fork
from backtest.execution.seats import Seat
from backtest.execution.sharing import SharedJob
from backtest.execution.worker import Failure, Greeting
from backtest.simulation.job import Job
from backtest.simulation.simulator import load_kernels

_START_SECONDS = 300.0  # importing and compiling, which have nothing to do with the time for a chunk


class Crew:
    """A place has a seat on a card, or None for a CPU worker. Only CPU workers are ever forked."""

    def __init__(self, seats: Sequence[Seat | None], *, fork: bool) -> None:
        self.seats = seats
        self.forks = fork and can_fork() and not any(seats)
        self.workers: dict[int, WorkerProcess] = {}
        self._shared: SharedJob | None = None
        self._informed: set[int] = set()

    def open(self, job: Job) -> None:
        previous = self._shared
        if previous is None or previous.job is not job:
            self._shared = SharedJob(job)
            self._informed.clear()
        try:
            self.muster()
        finally:
            if previous and previous is not self._shared:
                previous.close()  # only now: Windows cannot delete a file that is mapped

    def muster(self) -> None:
        """Fills the empty places, and gives the job to each worker that lacks it. Busy workers are left alone."""
        failures: Counter[int] = Counter()
        while True:
            empty = [place for place in range(len(self.seats)) if place not in self.workers]
            for place in empty:
                self._start(place)
            for place, card in self._ask({place: Greeting(self.seats[place]) for place in empty}, failures).items():
                _check_card(self.seats[place], card)
            if self._shared:
                uninformed = dict.fromkeys(self.workers.keys() - self._informed, self._shared.handle)
                self._informed.update(self._ask(uninformed, failures))
            if len(self.workers) == len(self.seats):
                return

    def replace(self, place: int, why: object) -> None:
        self._dismiss(place, why)
        self.muster()

    def close(self) -> None:
        for worker in self.workers.values():
            worker.kill()  # all at once, since each may take a moment to go
        while self.workers:
            self.workers.popitem()[1].end()
        self._informed.clear()
        shared, self._shared = self._shared, None
        if shared:
            shared.close()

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
        self._informed.discard(place)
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
