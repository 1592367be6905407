"""A pool of workers that simulate chunks of candidates."""

import math
import os
from collections.abc import Sequence
from multiprocessing.connection import wait
from typing import Any

import numpy as np

from backtest.errors import WorkerError
from backtest.execution.process import WorkerProcess, can_fork
from backtest.execution.sharing import SharedJob
from backtest.simulation.job import Job
from backtest.simulation.simulator import load_kernels
from backtest.simulation.trade_loop import TALLY_SIZE
from backtest.strategy.base import Params
from features.backend import Floats

_LARGEST_CHUNK = 256
_CHUNKS_PER_WORKER = 2  # more would balance the load better, and share less work between candidates


class Pool:
    """Starts its workers at first use, and again after a failure or `close`."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.forks = can_fork()
        self._workers: list[WorkerProcess] = []
        self._shared: SharedJob | None = None
        self._owner = os.getpid()

    def tally(self, job: Job, candidates: Sequence[Params]) -> Floats:
        if self._owner != os.getpid():
            raise WorkerError("This engine belongs to another process. Make a new Engine in this one.")
        try:
            self._start()
            self._share(job)
            return self._run(candidates)
        except BaseException:
            self.close()  # replies that are still on their way would be taken for those of the next call
            raise

    def close(self) -> None:
        if self._owner != os.getpid():
            return
        while self._workers:
            self._workers.pop().kill()
        shared, self._shared = self._shared, None
        if shared:
            shared.close()

    def _start(self) -> None:
        load_kernels()
        while len(self._workers) < self.size:
            try:
                self._workers.append(WorkerProcess(fork=self.forks))
            except OSError as error:
                raise WorkerError(f"Cannot start {self.size} workers: {error}. Use fewer.") from error

    def _share(self, job: Job) -> None:
        if self._shared and self._shared.job is job:
            return
        previous, self._shared = self._shared, SharedJob(job)
        try:
            for worker in self._workers:
                worker.send(self._shared.handle)
            for worker in self._workers:
                worker.receive()
        finally:
            if previous:
                previous.close()  # only now: Windows cannot delete a file that is mapped

    def _run(self, candidates: Sequence[Params]) -> Floats:
        size = max(1, min(_LARGEST_CHUNK, math.ceil(len(candidates) / (self.size * _CHUNKS_PER_WORKER))))
        waiting = [slice(start, start + size) for start in range(0, len(candidates), size)]
        tallies = np.empty((len(candidates), TALLY_SIZE))
        idle = list(self._workers)
        busy: dict[Any, tuple[WorkerProcess, slice]] = {}
        while waiting or busy:
            while waiting and idle:
                worker, chunk = idle.pop(), waiting.pop(0)
                worker.send(candidates[chunk])
                busy[worker.channel] = worker, chunk
            for channel in wait(list(busy)):
                worker, chunk = busy.pop(channel)
                tallies[chunk] = worker.receive()
                idle.append(worker)
        return tallies
