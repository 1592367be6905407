"""A search process: a fresh interpreter that owns an Engine, and takes orders from the server.

An order is a line of JSON on standard input, and gets one line in reply when it is done; "stop" gets none of its own.
Everything else that the server shows, it reads from the store.
"""

import json
import os
import queue
import sys
import threading
from typing import IO, Any

from backtest import DeviceError, Engine, InputError, WorkerError
from backtest.diagnosis.checks import diagnose
from backtest.runs.resuming import reopen, stored_strategy
from backtest.runs.store.reading import Store
from backtest.runs.store.recording import Recorder
from ui.web.recipe import Recipe

Message = dict[str, Any]

_HOLD_SECONDS = 30.0  # between Steps; after that the command line may resume the run


class Searcher:
    def __init__(self, stop: threading.Event) -> None:
        self._stop = stop
        self._engine: Engine | None = None
        self._machine: Message = {}
        self._recorder: Recorder[Any] | None = None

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
        if self._recorder:
            self._recorder.close()
        self._recorder = None

    def _search(self, order: Message) -> Message:
        engine, action = self._engine_for(order["machine"]), order["do"]
        recorder = self._create(order) if action == "initialize" else self._hold(order)
        session = recorder.session
        is_due = any(not search.stopped for search in session.searches)
        if action == "step" and (is_due or session.kind == "optimize"):
            recorder.step(engine)
        elif action == "run":
            for search in session.steps_due():
                recorder.step(engine, search)
                if self._stop.is_set():
                    break
        elif action == "validate":
            if is_due and session.kind != "optimize":
                raise InputError("A walk-forward is judged once all its folds are over. Press Run to finish them.")
            recorder.conclude(engine)
        if action in ("run", "validate"):
            self.release()
        stopped = session.searches[-1].stopped
        return {"run": recorder.id, "engine": str(engine), "stopped": stopped, "holds": self._recorder is not None}

    def _engine_for(self, machine: Message) -> Engine:
        if self._engine is None or machine != self._machine:
            if self._engine:
                self._engine.close()
            self._engine, self._machine = Engine(**machine), machine
        return self._engine

    def _create(self, order: Message) -> Recorder[Any]:
        self.release()
        recipe = Recipe.from_dict(order["recipe"])
        market = recipe.market
        self._recorder = Recorder.create(order["store"], recipe.session(), label=market.label, options=market.flags)
        return self._recorder

    def _hold(self, order: Message) -> Recorder[Any]:
        held, generations = self._recorder, order.get("generations")
        if held and held.id == order["run"] and generations in (None, held.session.settings.generations):
            return held
        self.release()
        run = Store(order["store"]).run(order["run"])
        self._recorder = reopen(run, strategy=stored_strategy(run)[0], generations=generations)
        return self._recorder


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
