"""Decides which jobs an engine keeps open: those that take turns, as markets do, and not the folds that are over."""

from weakref import WeakSet

from backtest.simulation.job import Job

MOST_JOBS = 16


class Rota:
    def __init__(self) -> None:
        self._open: list[Job] = []  # in the order of their last turns
        self._closed = WeakSet[Job]()

    def turn(self, job: Job) -> list[Job]:
        """Notes that it is this job's turn, and returns the jobs to close.

        When a job comes round again, those that had no turn meanwhile are over. One that has proved this wrong before
        stays until its place is needed.
        """
        over = []
        if job in self._open:
            over = [each for each in self._open[: self._open.index(job)] if each not in self._closed]
        elif len(self._open) == MOST_JOBS:
            over = self._open[:1]
        self._open = [*(each for each in self._open if each is not job and each not in over), job]
        self._closed.update(over)
        return over
