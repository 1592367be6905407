"""The life of a worker process: answer each message with one reply, until the parent goes."""

import os
import signal
import sys
import threading
import time
import traceback
from multiprocessing import connection
from typing import Any, NamedTuple

from backtest.errors import InputError
from backtest.execution.sharing import JobHandle
from backtest.simulation.simulator import Simulator

_WATCH_SECONDS = 0.2


class Failure(NamedTuple):
    """The reply to a message that raised."""

    is_bad_input: bool
    text: str


def serve(channel: Any, parent: int) -> None:
    """A JobHandle opens that job and gets None; a list of candidates gets their tallies."""
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group, and is the parent's to handle
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, args=(parent,), daemon=True).start()
    simulator: Simulator
    while True:
        try:
            message = channel.recv()
        except (EOFError, ConnectionError):
            return
        reply: object = None
        try:
            if isinstance(message, JobHandle):
                simulator = Simulator(message.open())
            else:
                reply = simulator.tally(message)
        except InputError as error:
            reply = Failure(True, str(error))
        except Exception:  # noqa: BLE001 - the parent raises it
            reply = Failure(False, traceback.format_exc())
        sys.stdout.flush()  # what a strategy printed; workers are killed, not asked to finish
        try:
            channel.send(reply)
        except ConnectionError:
            return


def _exit_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(_WATCH_SECONDS)
    os._exit(1)


def main() -> None:
    """Where a spawned worker starts, given its end of the channel and its parent's id."""
    handle, parent = map(int, sys.argv[1:])
    if sys.platform == "win32":  # a launcher stands between parent and worker there, so only the channel tells
        serve(connection.PipeConnection(handle), os.getppid())
    else:
        serve(connection.Connection(handle), parent)
