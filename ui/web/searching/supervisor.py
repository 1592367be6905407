"""The server's side of the search processes."""

import json
import subprocess
import threading
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any

from backtest import InputError
from backtest.runs import Request
from features.spawn import python_command

Message = dict[str, Any]

IDLE_SECONDS = 600.0
_STOP_SECONDS = 3.0


class Process:
    """Takes one order at a time, and ends when it has had none for `idle_seconds`."""

    def __init__(self, idle_seconds: float = IDLE_SECONDS) -> None:
        self.doing: str | None = None
        self.reply: Message = {}
        """To the last order that was done."""
        self.limits: Message = {}
        """Those that came with the last order."""
        self.has_ended = False
        self._idle_seconds, self._timer = idle_seconds, threading.Timer(0, self.end)
        self._changed = threading.Condition()
        command = python_command("ui.web.searching.process")
        self._child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.pid = self._child.pid
        threading.Thread(target=self._listen, daemon=True).start()

    @property
    def holds(self) -> bool:
        """Whether it may be the one that keeps others from its run."""
        return not self.has_ended and (self.doing is not None or bool(self.reply.get("holds")))

    def offer(self, order: Message) -> bool:
        """False if it is busy, or has ended."""
        with self._changed:
            if self.doing or self.has_ended:
                return False
            self._timer.cancel()
            self.doing, self.reply = order["do"], {"engine": self.reply.get("engine")}
            self.limits = order.get("limits", {})
            self._send(order)
            return True

    def wait(self, seconds: float | None = None) -> bool:
        """Whether it is free within that time."""
        with self._changed:
            return self._changed.wait_for(lambda: self.doing is None, seconds)

    def stop(self, patience: float = _STOP_SECONDS) -> None:
        """After the generation in progress; or without it, if that takes long."""
        with self._changed:
            if self.doing:
                self._send({"do": "stop"})
        if not self.wait(patience):
            self.end()

    def end(self) -> None:
        with self._changed:
            self.has_ended = True
            self._timer.cancel()
            self._child.kill()
        self._child.wait()
        self.wait()

    def _send(self, order: Message) -> None:
        assert self._child.stdin
        with suppress(BrokenPipeError):  # it has died, which `_listen` reports
            self._child.stdin.write(json.dumps(order).encode() + b"\n")
            self._child.stdin.flush()

    def _listen(self) -> None:
        assert self._child.stdout
        with suppress(BrokenPipeError), self._child:
            for line in self._child.stdout:
                if line.endswith(b"\n"):  # or else it died in mid-reply
                    self._take(json.loads(line))
        with self._changed:
            if self.doing and not self.has_ended:
                self.reply = {
                    "error": f"The search process died with status {self._child.returncode}; the server's terminal "
                    "may say why. Every finished generation is stored, so you can try again."
                }
            self.doing, self.has_ended = None, True
            self._changed.notify_all()

    def _take(self, reply: Message) -> None:
        with self._changed:
            self.doing, self.reply = None, reply
            self._timer = threading.Timer(self._idle_seconds, self._retire)
            self._timer.daemon = True
            self._timer.start()
            self._changed.notify_all()

    def _retire(self) -> None:
        with self._changed:
            if not self.doing:
                self.has_ended = True
                self._child.kill()


class Searches:
    """A process for each run that is being advanced. It belongs to no tab, so a reload finds it again."""

    def __init__(self, store: Path) -> None:
        self._store, self._lock = str(store), threading.Lock()
        self._processes: dict[str, Process] = {}
        self._starts: dict[str, Future[str]] = {}

    def of(self, run: str) -> Process | None:
        return self._processes.get(run)

    def start(self, ticket: str, request: Request, machine: Message, *, previous: str | None, and_run: bool) -> None:
        """Initializes a run once for each ticket, and returns at once. It goes on if the page is reloaded."""

        def work() -> None:
            try:
                run = self.initialize(request, machine, previous=previous)
                if and_run:
                    self.order(run, "run", machine)
                started.set_result(run)
            except Exception as error:  # noqa: BLE001 - `started` raises it in the page
                started.set_exception(error)

        started = Future[str]()
        if self._starts.setdefault(ticket, started) is started:
            threading.Thread(target=work, daemon=True).start()

    def started(self, ticket: str) -> str:
        """Waits for that run, and returns its ID."""
        if ticket not in self._starts:
            raise InputError("The start of the run was interrupted. Start it again, unless the Runs page lists it.")
        return self._starts[ticket].result()

    def initialize(self, request: Request, machine: Message, *, previous: str | None = None) -> str:
        """Stores a new run, and returns its ID. It may take the process of `previous` from that run."""
        order = {"do": "initialize", "store": self._store, "request": request.as_json(), "machine": machine}
        with self._lock:
            process = self._warm_or_new(order, previous)
        process.wait()
        if "error" in process.reply:
            process.end()
            raise InputError(process.reply["error"])
        with self._lock:
            self._processes[process.reply["run"]] = process
        return str(process.reply["run"])

    def order(self, run: str, action: str, machine: Message, **limits: float | None) -> Process:
        """Starts a "step", a "run" or a "validate", and returns at once. The `limits` are those of `reopen`."""
        order = {"do": action, "store": self._store, "run": run, "machine": machine, "limits": limits}
        with self._lock:
            process = self._processes.get(run)
            if process is None or not process.offer(order):
                if process and process.doing == action != "step":  # a second click asks for nothing new
                    return process
                if process and not process.has_ended:
                    raise InputError(f"Run {run} is still busy. Wait for it, or press Stop.")
                process = self._processes[run] = self._warm_or_new(order)
            return process

    def _warm_or_new(self, order: Message, previous: str | None = None) -> Process:
        """A new one takes seconds to start, so one that has nothing left to do for its run, or to tell it, moves on."""
        spare = [run for run, each in self._processes.items() if not (each.holds or "error" in each.reply)]
        for run in (previous, *spare):
            if run in self._processes and self._processes[run].offer(order):
                return self._processes.pop(run)
        return _started_with(order)


def diagnose_device(*, benchmark: bool) -> Message:
    """What `check-device --json` prints."""
    process = _started_with({"do": "diagnose", "benchmark": benchmark})
    process.wait()
    process.end()
    if "error" in process.reply:
        raise InputError(process.reply["error"])
    return dict(process.reply["diagnosis"])


def _started_with(order: Message) -> Process:
    process = Process()
    process.offer(order)
    return process
