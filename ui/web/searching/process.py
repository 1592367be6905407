"""A search process: a fresh interpreter that owns an Engine, and takes orders from the server.

An order is a line of JSON on standard input, and gets one line in reply when it is done; "stop" gets none of its own.
Everything else that the server shows, it reads from the store.
"""

import json
import os
import queue
import sys
import threading
from contextlib import suppress
from typing import IO, Any

from backtest import DeviceError, Engine, InputError, WorkerError, load_strategy
from backtest.diagnosis import diagnose
from backtest.runs import Holdout, Request, Runner, Store, reopen, stored_strategy
from ui.labels import STOPS

Message = dict[str, Any]

_HOLD_SECONDS = 30.0  # between Steps; after that the command line may resume the run


class _Stopped(Exception):
    """Stop was pressed during a verdict. The permutations made so far are stored."""


class Searcher:
    def __init__(self, stop: threading.Event) -> None:
        self._stop = stop
        self._engine: Engine | None = None
        self._machine: Message = {}
        self._runner: Runner | None = None

    def obey(self, order: Message) -> Message:
        try:
            if order["do"] == "diagnose":
                return {"diagnosis": diagnose(benchmark=order["benchmark"]).as_dict()}
            return self._search(order)
        except (InputError, DeviceError, WorkerError) as error:
            self.release()
            return {"error": str(error)}

    def release(self) -> None:
        """Lets others advance the run. The next order reopens it."""
        if self._runner:
            self._runner.close()
        self._runner = None

    def _search(self, order: Message) -> Message:
        engine, action = self._engine_for(order["machine"]), order["do"]
        runner = self._create(order) if action == "initialize" else self._hold(order)
        has_holdout = isinstance(runner.request.method, Holdout)
        if action == "step" and (has_holdout or not runner.is_over):
            runner.step(engine)
        elif action == "run":
            if runner.is_over:
                raise InputError(f"There is nothing left to run: {STOPS[runner.searches[-1].limits_reached[0]]}.")
            runner.advance(engine, stop=lambda search: self._stop.is_set())
        elif action == "validate":
            if not (has_holdout or runner.is_over):
                raise InputError("A walk-forward is judged once all its folds are over. Press Run to finish them.")
            with suppress(_Stopped):
                runner.conclude(engine, self._check_for_stop)
        if action in ("run", "validate"):
            self.release()
        return {"run": runner.id, "engine": str(engine), "holds": self._runner is not None}

    def _check_for_stop(self, *_: object) -> None:
        if self._stop.is_set():
            raise _Stopped

    def _engine_for(self, machine: Message) -> Engine:
        if self._engine is None or machine != self._machine:
            if self._engine:
                self._engine.close()
            self._engine, self._machine = Engine(**machine), machine
        return self._engine

    def _create(self, order: Message) -> Runner:
        self.release()
        request = Request.from_json(order["request"])
        strategy = load_strategy(request.backtest.strategy)
        self._runner = Runner.start(request, strategy, order["store"], lambda source: source.read().bars)
        return self._runner

    def _hold(self, order: Message) -> Runner:
        held, limits = self._runner, {name: each for name, each in order["limits"].items() if each is not None}
        if (
            held
            and held.id == order["run"]
            and all((held.request.settings[name] or 0) == limits[name] for name in limits)
        ):
            return held
        self.release()
        run = Store(order["store"]).run(order["run"])
        self._runner = reopen(run, strategy=stored_strategy(run)[0], **limits)
        return self._runner


def main() -> None:
    # What a strategy prints or reads must not get among the messages.
    incoming, outgoing = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    orders, stop = queue.SimpleQueue[Message](), threading.Event()
    threading.Thread(target=_listen, args=(incoming, orders, stop), daemon=True).start()
    searcher = Searcher(stop)
    while True:
        try:
            order = orders.get(timeout=_HOLD_SECONDS)
        except queue.Empty:
            searcher.release()
            continue
        reply = searcher.obey(order)
        sys.stdout.flush()
        print(json.dumps(reply), file=outgoing, flush=True)


def _listen(incoming: IO[str], orders: "queue.SimpleQueue[Message]", stop: threading.Event) -> None:
    """The input ends when the server does, however it dies. The store survives any end, and the workers follow."""
    for line in incoming:
        order = json.loads(line)
        if order["do"] == "stop":
            stop.set()
        else:
            stop.clear()
            orders.put(order)
    os._exit(0)
