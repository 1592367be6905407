"""The connection to a Dask scheduler. Every call to Dask is made here."""

import asyncio
import logging
import pickle
import re
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

from backtest.errors import InputError, WorkerError

CONNECT_SECONDS = 10.0
"""The seconds in which the scheduler must accept a connection."""

_LONGEST_SILENCE = 120.0  # of one that is still connected: it may be busy passing on the bars


def check_address(address: object) -> str:
    found = isinstance(address, str) and re.fullmatch(r"(?:(?:tcp|tls)://)?[\w.:\[\]-]+:(\d{1,5})", address)
    if not found or int(found[1]) > 65_535:
        raise InputError(f"cluster must be a Dask scheduler's address, such as tcp://host:8786, not {address!r}.")
    return found[0]


class _CallWhenUnpickled:
    """Unpickling this makes the call. So the scheduler sees only bytes, and a worker that lacks evoback fails one task
    rather than its connection."""

    def __init__(self, function: Callable[..., Any], *args: Any) -> None:
        self._call = function, args

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return self._call


class Scheduler:
    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError as error:
            raise InputError("A cluster needs Dask. Install the extra: poetry install --extras cluster") from error
        self.address = address
        self._progress = threading.Event()
        with self._reporting("Cannot reach"), warnings.catch_warnings():
            warnings.simplefilter("ignore", distributed.versions.VersionMismatchWarning)  # it is an error below
            self._client: Any = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        try:
            theirs = self._ask(lambda: self._client.scheduler.versions())["packages"]["distributed"]
            if theirs != distributed.__version__:
                raise WorkerError(
                    f"The scheduler at {address} runs Dask {theirs}, and this machine {distributed.__version__}. "
                    "Install the same version on both."
                )
        except BaseException:
            self.close()
            raise

    def workers(self) -> list[str]:
        """Those that take tasks. One that Dask has paused for want of memory would keep a chunk for ever."""
        known = self._ask(lambda: self._client.scheduler.identity(n_workers=-1))["workers"]
        return [address for address, facts in known.items() if facts["status"] == "running"]

    def submit(self, worker: str, function: Callable[..., Any], *args: Any) -> Any:
        """A future for a call on that worker and no other."""
        with self._reporting("Lost"), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # the bars, which go to each worker once
            future = self._client.submit(
                pickle.loads, pickle.dumps(_CallWhenUnpickled(function, *args)), workers=[worker], pure=False
            )
        future.add_done_callback(lambda _: self._progress.set())
        return future

    def broadcast(self, workers: list[str], function: Callable[..., Any], *args: Any) -> None:
        """Makes a call on those workers that can be reached, ahead of their tasks. It must not take long."""
        call = pickle.dumps(_CallWhenUnpickled(function, *args))
        if workers:
            self._ask(lambda: self._client.run(pickle.loads, call, workers=workers, on_error="ignore"), seconds=1.0)

    def wait(self, seconds: float) -> bool:
        """Whether any future has finished since the last call, or does within that time."""
        happened = self._progress.wait(seconds)
        self._progress.clear()
        return happened

    def fetch(self, future: Any) -> tuple[bool, Any]:
        """Whether the call has returned, and its value. A result can still be lost with its worker."""
        if future.status in ("pending", "lost"):
            return False, None
        if future.status == "cancelled":
            self.workers()  # raises if that is because the scheduler has gone
            raise WorkerError(f"A task was cancelled on the scheduler at {self.address}. It may have been restarted.")
        try:
            return True, future.result(timeout=CONNECT_SECONDS)
        except (TimeoutError, CancelledError):
            if future.status == "error":
                raise
            return False, None

    def close(self) -> None:
        with _quiet():
            self._client.close(timeout=CONNECT_SECONDS)

    def _ask(self, request: Callable[[], Any], seconds: float = _LONGEST_SILENCE) -> Any:
        async def while_connected() -> Any:
            answer = asyncio.ensure_future(request())
            try:
                while self._client.status == "running":
                    if (await asyncio.wait([answer], timeout=0.1))[0]:
                        return answer.result()
                raise ConnectionError("the connection was closed")
            finally:
                answer.cancel()

        with self._reporting("Lost"):
            return self._client.sync(while_connected, callback_timeout=seconds)

    @contextmanager
    def _reporting(self, verb: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise WorkerError(
                f"{verb} the Dask scheduler at {self.address} ({str(error) or type(error).__name__}). "
                "Check the address, and that `dask scheduler` is running there."
            ) from error


@contextmanager
def _quiet() -> Iterator[None]:
    """Dask logs a traceback for each connection that it finds broken while closing; our error has said why."""
    logger = logging.getLogger("distributed.client")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)
