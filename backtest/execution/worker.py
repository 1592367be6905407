"""The life of a worker process: answer each message with one reply, until the parent goes."""

import ctypes
import gc
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from multiprocessing import connection
from typing import Any, NamedTuple, cast

from backtest.errors import DeviceError, InputError, WorkerError
from backtest.execution.gpu_allocation import GpuAllocation
from backtest.execution.job_cache import CpuSimulatorCache, GpuSimulatorCache, SimulatorCache
from backtest.execution.shared_job import JobHandle
from backtest.execution.tasks import Computation, Compute, Shared, Task, split
from backtest.simulation.gpu import GpuSimulator
from backtest.simulation.job import Job
from backtest.simulation.parity import portfolios_agree, trades_agree
from backtest.simulation.simulator import load_kernels
from features.gpu import runtime, troubleshooting
from features.gpu.parity import QUICK_BARS, checked_gpu, disagreement

_POLL_SECONDS = 0.2
_PR_SET_PDEATHSIG = 1


class Start(NamedTuple):
    """The first message. The reply is the card that the worker has opened, or None for a CPU worker."""

    allocation: GpuAllocation | None


class OpenJobs(NamedTuple):
    """The reply is None."""

    keep: frozenset[int]
    """The numbers of the jobs to have open."""
    new: JobHandle | None


class RunTask(NamedTuple):
    """The reply is the task's results."""

    job: int
    task: Task


class Failure(NamedTuple):
    """The reply to a message that raised."""

    kind: type[Exception]
    text: str
    members: list[int]
    """The candidates that it is known to come from."""


class _Worker:
    def __init__(self) -> None:
        self._jobs: dict[int, Shared] = {}
        self._simulators: SimulatorCache[Any] = CpuSimulatorCache()

    def reply(self, message: Start | OpenJobs | RunTask) -> object:
        try:
            return self._answer(message)
        except Exception as error:  # noqa: BLE001 - the parent raises it
            if runtime.is_forbidden() and any(map(_comes_from_gpu, _causes(error))):
                said = str(error)
                return Failure(
                    DeviceError,
                    said if troubleshooting.CPU_WORKER in said else f"{troubleshooting.CPU_WORKER}\n{said}",
                    [],
                )
            if isinstance(error, InputError | DeviceError):
                return Failure(InputError if isinstance(error, InputError) else DeviceError, str(error), [])
            text = traceback.format_exc()
        return Failure(WorkerError, text, self._failing_members(message) if isinstance(message, RunTask) else [])

    def _answer(self, message: Start | OpenJobs | RunTask) -> object:
        if isinstance(message, RunTask):
            job, task = self._jobs[message.job], message.task
            if isinstance(task, Compute):
                self._simulators.make_way()
                return task.run(cast(Computation[Any], job))
            return task.run(self._simulators.use(cast(Job, job)))
        if isinstance(message, Start):
            card = _open_device(message.allocation)
            if message.allocation:
                self._simulators = GpuSimulatorCache(GpuSimulator, checked_gpu(), message.allocation.allowance)
            return card
        for number in self._jobs.keys() - message.keep:
            self._simulators.forget(self._jobs.pop(number))
        if message.new:
            self._jobs[message.new.number] = job = message.new.open()
            if isinstance(job, Job) and job.max_positions:
                _prepare_portfolios()
        return None

    def _failing_members(self, request: RunTask) -> list[int]:
        """Halves a task that has raised, for as long as one half raises too."""
        job, task = request
        for half in split(task, 2) if len(task.members) > 1 else ():
            try:
                self._answer(RunTask(job, half))
            except Exception:  # noqa: BLE001 - the first exception is the one reported
                return self._failing_members(RunTask(job, half))
        return [int(member) for member in task.members]


def _open_device(allocation: GpuAllocation | None) -> runtime.Card | None:
    if allocation is None:
        runtime.forbid()
        load_kernels()  # here, so that it does not count against the first chunk's time
        return None
    gpu = checked_gpu()
    if not trades_agree(gpu, QUICK_BARS):
        raise disagreement(gpu, "the trade loop")
    return gpu.card


def _prepare_portfolios() -> None:
    """As `_open_device` does for one market. Only a portfolio pays for compiling its loop."""
    if runtime.is_forbidden():
        load_kernels(portfolio=True)
    elif not portfolios_agree(gpu := checked_gpu(), QUICK_BARS):
        raise disagreement(gpu, "the portfolio loop")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _comes_from_gpu(error: BaseException) -> bool:
    return isinstance(error, DeviceError) or troubleshooting.cuda_status(error) is not None


def serve(channel: Any, parent: int, from_main_thread: bool) -> None:
    """`Start` comes first, and `OpenJobs` gives a job before any `RunTask` names it."""
    gc.freeze()  # what a fork inherited is the parent's: collecting a device array here would call CUDA
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group, and is the parent's to handle
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    sys.stdout = sys.stderr  # what a strategy prints must not spoil JSON on the parent's stdout
    if from_main_thread and sys.platform == "linux":
        # Unlike the watchdog, this works while a strategy holds the GIL. It fires when the starting *thread* ends.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    threading.Thread(target=_exit_with_parent, args=(parent,), daemon=True).start()
    worker = _Worker()
    while True:
        try:
            message = channel.recv()
        except (EOFError, ConnectionError):
            return
        reply = worker.reply(message)
        sys.stdout.flush()  # workers are killed, not asked to finish
        try:
            channel.send(reply)
        except ConnectionError:
            return


def _exit_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(_POLL_SECONDS)
    os._exit(1)


def main() -> None:
    """Where a spawned worker starts, given the arguments of `serve`."""
    handle, parent, from_main_thread = map(int, sys.argv[1:])
    if sys.platform == "win32":  # a launcher stands between parent and worker there, so only the channel tells
        serve(connection.PipeConnection(handle), os.getppid(), False)
    else:
        serve(connection.Connection(handle), parent, bool(from_main_thread))
