"""The parent's side of one worker process."""

import math
import multiprocessing
import os
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from multiprocessing.process import BaseProcess
from typing import Any

from backtest.execution import worker
from features.spawn import python_command

# Deaths come from outside too, in bursts, and are cheap to retry. Each hang costs a whole timeout.
_MOST_DEATHS, _MOST_HANGS = 8, 3
_STARTING = threading.RLock()  # a fork from another thread would inherit the worker's end of the channel


class WorkerLost(Exception):
    """The worker died, or hung and was killed. The text says which."""

    def __init__(self, text: str, *, hung: bool) -> None:
        super().__init__(text)
        self.most_losses = _MOST_HANGS if hung else _MOST_DEATHS
        """How many such losses in a row show that trying again is useless."""


def can_fork() -> bool:
    """Windows has no fork, macOS's system libraries may crash after one, and multiprocessing refuses it to daemons."""
    possible = sys.platform not in ("win32", "darwin") and "fork" in multiprocessing.get_all_start_methods()
    return possible and not multiprocessing.current_process().daemon


class WorkerProcess:
    """`environment` adds to that of a spawned worker, and so is in force before it imports anything."""

    def __init__(self, *, fork: bool, environment: Mapping[str, str]) -> None:
        self._process: BaseProcess | subprocess.Popen[bytes]
        self._timeout = self.deadline = math.inf
        parent = os.getpid(), threading.current_thread() is threading.main_thread()
        with _STARTING:
            self.channel, theirs = multiprocessing.Pipe()
            with theirs:  # once the worker alone holds this end, its death reads as the end of the channel
                if fork:
                    context = multiprocessing.get_context("fork")
                    self._process = context.Process(target=worker.serve, args=(theirs, *parent), daemon=True)
                    self._process.start()
                else:
                    self._process = _spawn(theirs.fileno(), parent, environment)
        self.pid = self._process.pid

    def send(self, message: object, timeout: float) -> None:
        """The reply is due within `timeout` seconds."""
        if timeout != self._timeout:
            self._timeout = timeout
            _limit_blocking(self.channel.fileno(), timeout)
        try:
            self.channel.send(message)
        except OSError as error:
            raise self._loss(hung=isinstance(error, BlockingIOError)) from error
        self.deadline = time.monotonic() + timeout

    def receive(self) -> Any:
        try:
            if self.channel.poll(max(0.0, self.deadline - time.monotonic())):
                return self.channel.recv()
        except (EOFError, OSError) as error:
            raise self._loss(hung=isinstance(error, BlockingIOError)) from error
        raise self._loss(hung=True)

    def has_ended(self) -> bool:
        process = self._process
        return process.poll() is not None if isinstance(process, subprocess.Popen) else not process.is_alive()

    def kill(self) -> None:
        """A worker holds nothing that needs a gentler end."""
        self._process.kill()

    def end(self) -> int | None:
        """Kills the process, waits for it, and returns its exit code."""
        self.kill()
        self.channel.close()
        if isinstance(self._process, subprocess.Popen):
            return self._process.wait()
        self._process.join()
        return self._process.exitcode

    def _loss(self, *, hung: bool) -> WorkerLost:
        code = self.end()
        if hung:
            return WorkerLost(f"Worker {self.pid} gave no answer within the timeout of {self._timeout:g} s.", hung=True)
        how = f"signal {-code} ({signal.strsignal(-code)})" if code is not None and code < 0 else f"exit status {code}"
        return WorkerLost(f"Worker {self.pid} died with {how}.", hung=False)


def _limit_blocking(handle: int, seconds: float) -> None:
    """Without this, a worker that stops in the middle of a long message would block its parent for ever."""
    if sys.platform != "win32":
        limit = struct.pack("ll", *divmod(math.ceil(seconds * 10**6), 10**6))
        with socket.socket(fileno=os.dup(handle)) as channel:
            channel.setblocking(True)  # whatever the default timeout of sockets is
            for option in (socket.SO_SNDTIMEO, socket.SO_RCVTIMEO):
                channel.setsockopt(socket.SOL_SOCKET, option, limit)


def _spawn(handle: int, parent: tuple[int, bool], environment: Mapping[str, str]) -> subprocess.Popen[bytes]:
    """A fresh interpreter. Unlike multiprocessing's, it does not import the parent's main script."""
    command = [*python_command(worker.__name__), *(str(int(each)) for each in (handle, *parent))]
    options: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": 2, "env": {**os.environ, **environment}}
    if sys.platform == "win32":
        os.set_handle_inheritable(handle, True)
        inherit = subprocess.STARTUPINFO(lpAttributeList={"handle_list": [handle]})
        return subprocess.Popen(command, startupinfo=inherit, **options)
    return subprocess.Popen(command, pass_fds=[handle], **options)
