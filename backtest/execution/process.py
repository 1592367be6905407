"""The parent's side of one worker process."""

import multiprocessing
import os
import signal
import subprocess
import sys
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from backtest.errors import InputError, WorkerError
from backtest.execution.worker import Failure, serve

_ROOT = str(Path(__file__).resolve().parents[2])
_START = f"import sys; sys.path.insert(0, {_ROOT!r}); from backtest.execution.worker import main; main()"


def can_fork() -> bool:
    """Windows has no fork, and macOS's system libraries may crash after one."""
    return sys.platform not in ("win32", "darwin") and "fork" in multiprocessing.get_all_start_methods()


class WorkerProcess:
    def __init__(self, *, fork: bool) -> None:
        self.channel, theirs = multiprocessing.Pipe()
        self._process: BaseProcess | subprocess.Popen[bytes]
        with theirs:  # once the worker alone holds this end, its death reads as the end of the channel
            if fork:
                self._process = multiprocessing.get_context("fork").Process(
                    target=serve, args=(theirs, os.getpid()), daemon=True
                )
                self._process.start()
            else:
                self._process = _spawn(theirs.fileno())
        self.pid = self._process.pid

    def send(self, message: object) -> None:
        try:
            self.channel.send(message)
        except OSError as error:
            raise self._death() from error

    def receive(self) -> Any:
        try:
            reply = self.channel.recv()
        except (EOFError, OSError) as error:
            raise self._death() from error
        if isinstance(reply, Failure):
            raise InputError(reply.text) if reply.is_bad_input else WorkerError(f"A worker failed:\n{reply.text}")
        return reply

    def kill(self) -> int | None:
        """Ends the process and returns its exit code. A worker holds nothing that needs a gentler end."""
        self._process.kill()
        self.channel.close()
        if isinstance(self._process, subprocess.Popen):
            return self._process.wait()
        self._process.join()
        return self._process.exitcode

    def _death(self) -> WorkerError:
        code = self.kill()
        how = f"signal {-code} ({signal.strsignal(-code)})" if code is not None and code < 0 else f"exit status {code}"
        return WorkerError(f"Worker {self.pid} died with {how}. If memory ran out, use fewer workers.")


def _spawn(handle: int) -> subprocess.Popen[bytes]:
    """A fresh interpreter. Unlike multiprocessing's, it does not import the parent's main script."""
    command = [sys.executable, "-P", "-c", _START, str(handle), str(os.getpid())]
    # What a strategy prints goes to stderr, so that it cannot spoil JSON on the parent's stdout.
    if sys.platform == "win32":
        os.set_handle_inheritable(handle, True)
        inherit = subprocess.STARTUPINFO(lpAttributeList={"handle_list": [handle]})
        return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=2, startupinfo=inherit)
    return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=2, pass_fds=[handle])
