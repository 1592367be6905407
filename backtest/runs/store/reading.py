"""Stored runs, for any process or thread to read. Nothing here runs a strategy's code or keeps the file open."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from backtest.errors import InputError, unknown
from backtest.portfolio import buy_and_hold
from backtest.runs.sources import Source
from backtest.runs.store.database import Damage, Writer, plain_errors, reading
from backtest.runs.store.locks import is_locked, lock, lock_file
from backtest.runs.store.looks import count_looks
from backtest.runs.store.packets import Arrays, Meta, join_frame, metas, packets
from backtest.runs.store.results import StoredResult, market_row, stored_result
from backtest.runs.summary import Summary
from backtest.search.trials import Block, Checkpoint, candidates_frame, trials_frame
from backtest.strategy.base import Params

__all__ = ["SavedSearch", "Store", "StorePath", "StoredResult", "StoredRun"]

StorePath = str | os.PathLike[str]


class SavedSearch(NamedTuple):
    blocks: list[Block]
    history: list[dict[str, float]]
    last: Checkpoint
    seconds: float


class Store:
    """A file of runs. One that does not exist yet holds none."""

    def __init__(self, path: StorePath) -> None:
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"store must be the path of a file, such as 'runs.db', not {path!r}.")
        self.path = Path(path).expanduser().absolute()

    def runs(self) -> list["StoredRun"]:
        """Newest first."""
        with reading(self.path) as db:
            return [StoredRun(self, meta) for meta in metas(db, "runs", "number DESC")]

    def run(self, id: str) -> "StoredRun":
        """`id` may be "last", for the one that was started last."""
        with reading(self.path) as db:
            found = metas(db, "runs", "number DESC LIMIT 1", **({} if id == "last" else {"id": id}))
        if not found:
            raise self._missing(id)
        return StoredRun(self, found[0])

    def delete(self, id: str) -> None:
        """Its looks at held-out bars stay counted: what was seen cannot be unseen."""
        id = self.run(id).id
        with closing(Writer(self.path)) as writer, closing(lock(self.path, id)), writer.transaction() as db:
            db.execute("DELETE FROM runs WHERE id = ?", (id,))
            db.execute("DELETE FROM bars WHERE digest NOT IN (SELECT digest FROM markets)")
        with plain_errors(self.path):
            lock_file(self.path, id).unlink(missing_ok=True)

    def _missing(self, id: str) -> InputError:
        if not self.path.exists():
            return InputError(f"There is no store at {self.path}. Run `optimize` first, or name one with --store.")
        what = "no runs" if id == "last" else f"no run {id!r}"
        return InputError(f"The store {self.path} holds {what}. `runs list` shows what it has.")


class StoredRun:
    """Its attributes are as they were when it was opened; each method reads the store as it is now.

    `fold` counts from 1. An `optimize` run has one search, which is its fold 1. `market` is a key of `markets`;
    without it, a run on several markets gives the results of their portfolio.
    """

    def __init__(self, store: Store, header: Meta) -> None:
        self.store, self._header = store, header
        self.id: str = header["id"]
        self.kind: str = header["kind"]
        """The command that makes and resumes it: "optimize" or "walk-forward"."""
        self.created: str = header["created"]
        self.versions: dict[str, str] = header["versions"]
        self.settings: dict[str, Any] = header["settings"]
        self.strategy = Source(**header["strategy"])
        self.markets: dict[str, Meta] = {each["name"]: each for each in header["markets"] if "name" in each}
        """By name, each like `data` and with its `costs`. Empty for a run on a lone market."""
        self.data: Meta = _as_one(self.markets) if self.markets else header["markets"][0]
        """Its `label`, the `options` it was read with, its `timeframe` in nanoseconds, and the traded `span`."""
        self.folds = len(header["splits"])

    @property
    def files(self) -> list[Path]:
        """Those that its bars were read from."""
        return [Path(file) for each in self._header["markets"] if (file := each["options"].get("--data"))]

    def status(self) -> str:
        """One of "running" (a process holds it), "finished" (its last generation is judged) and "unfinished"."""
        return str(self.overview()["status"])

    def overview(self) -> Summary:
        """Its line in a list of runs. `generations` and `evaluations` are totals over the folds."""
        running = is_locked(self.store.path, self.id)  # first, or a run that ends meanwhile would seem unfinished
        with self._reading() as db:
            states = metas(db, "states", run=self.id)
            summaries = metas(db, "results", run=self.id, name="summary")
        return {
            "run": self.id,
            "kind": self.kind,
            "created": self.created,
            "status": "running" if running else "finished" if summaries else "unfinished",
            "strategy": self.strategy.name,
            "data": self.data["label"],
            "generations": sum(state["generation"] for state in states),
            "evaluations": sum(state["evaluations"] for state in states),
            "verdict": summaries[0]["verdict"] if summaries else None,
        }

    def summary(self) -> Summary | None:
        """What its command printed with --json, but with the looks counted up to now. None until it is judged."""
        with self._reading() as db:
            found = metas(db, "results", run=self.id, name="summary")
            return found[0] | {"looks": count_looks(db, self.id)} if found else None

    def bars(self, market: str | None = None) -> pd.DataFrame:
        """All that were read, those outside the span included."""
        if market is None and self.markets:
            raise InputError(f"Run {self.id} is on several markets ({self.data['label']}), and this shows only one.")
        entry = self._header["markets"][0 if market is None else self._number(market) - 1]
        with self._reading() as db:
            for meta, arrays in packets(db, "bars", digest=entry["digest"]):
                return join_frame("bars", meta, arrays).set_index("timestamp")
            raise Damage(f"the bars of run {self.id} are missing")

    def benchmark(self, result: StoredResult) -> pd.Series:
        """The closes to draw beside the equity of `result()`. For a portfolio, those of an equal-weight index."""
        if not self.markets:
            return self.bars()["close"]
        return buy_and_hold([self.bars(name)["close"] for name in self.markets], result.equity.index)

    def history(self, fold: int = 1) -> list[dict[str, float]]:
        with self._reading() as db:
            return [meta["entry"] for meta in metas(db, "generations", "generation", **self._search(fold))]

    def population(self, fold: int = 1) -> pd.DataFrame:
        """Best first, with the columns of `trials` but `generation`. Before the first step, all results are NaN."""
        return self._members("population", fold)

    def front(self, fold: int = 1) -> pd.DataFrame:
        """The Pareto front so far, like `population`. With one objective it is the leader alone, if any qualifies."""
        return self._members("front", fold)

    def leader(self, fold: int = 1) -> Params | None:
        """The parameters that would win if the search ended now. None before the first step."""
        with self._reading() as db:
            return next((state["leader"] for state in metas(db, "states", **self._search(fold))), None)

    def trials(self) -> pd.DataFrame:
        """A row for each candidate that was simulated. In a walk-forward run, the first column is its `fold`."""
        columns, metrics = self._header["columns"], self._header["metrics"]
        searches = [self.saved_search(fold) for fold in range(1, self.folds + 1)]
        frames = [trials_frame(columns, each.blocks, metrics) for each in searches if each]
        frames = frames or [trials_frame(columns, [self._no_candidates()], metrics)]
        if self.kind == "optimize":
            return frames[0]
        joined = pd.concat(frames, ignore_index=True).rename(columns={"fold": "param_fold"})
        joined.insert(0, "fold", np.repeat(np.arange(1, len(frames) + 1), list(map(len, frames))))
        return joined

    def result(self, part: str, fold: int | None = None, *, market: str | None = None) -> StoredResult | None:
        """The winner on its "training" or "holdout" span. None until judged, and where there is no such span.

        Without `fold`, a walk-forward run gives its last training span, and all its test spans joined.
        """
        if part not in ("training", "holdout"):
            raise InputError(f"part is 'training' or 'holdout', not {part!r}.")
        is_joined = part == "holdout" and fold is None and self.kind == "walk-forward"
        name = part if is_joined else f"{part}/{self._search(self.folds if fold is None else fold)['search']}"
        name = name if market is None else market_row(name, self._number(market))
        with self._reading() as db:
            found = list(packets(db, "results", run=self.id, name=name))
        return stored_result(*found[0]) if found else None

    def winner(self) -> StoredResult:
        """The training result of the last winner, for those who cannot do without one."""
        result = self.result("training")
        if result is None:
            raise InputError(f"Run {self.id} has no winner yet. {self.advice()}")
        return result

    def advice(self) -> str:
        """How an unfinished run gets its verdict."""
        command = f"{self.kind} --resume {self.id}"
        finish, done = f"Finish it with `{command}`.", self.generations_to_end_at()
        return f"{finish} If it is stuck, `{command} --generations {done}` ends the search there." if done else finish

    def generations_to_end_at(self) -> int | None:
        """The limit that ends the search in progress where it stands. None before its first step, and where an
        earlier fold has had more: all folds share one limit."""
        with self._reading() as db:
            done = [state["generation"] for state in metas(db, "states", "search", run=self.id)]
        return done[-1] if done and 0 < max(done) == done[-1] < self.settings["generations"] else None

    def saved_search(self, fold: int) -> SavedSearch | None:
        """All that is needed to carry on with that search. None before its first step."""
        with self._reading() as db:
            states = list(packets(db, "states", **self._search(fold)))
            rows = list(packets(db, "generations", "generation", **self._search(fold)))
            history, steps = [meta["entry"] for meta, _ in rows], sum(meta["generation"] for meta, _ in states)
            if [entry["generation"] for entry in history] != list(range(1, steps + 1)):
                raise Damage(f"generations of run {self.id} are missing")
        if not rows:
            return None
        state, arrays = states[0]
        last = Checkpoint(arrays["population.trials"], arrays["population.genes"], arrays["front.trials"])
        return SavedSearch([_block(each) for _, each in rows], history, last, state["seconds"])

    def _members(self, group: str, fold: int) -> pd.DataFrame:
        with self._reading() as db:
            states = list(packets(db, "states", **self._search(fold)))
        block = _block(states[0][1], f"{group}.") if states else self._no_candidates()
        frame = candidates_frame(self._header["columns"], block, self._header["metrics"])
        return frame if states and states[0][0]["generation"] else frame.assign(fitness=np.nan)

    def _no_candidates(self) -> Block:
        varying = sum(column["kind"] != "fixed" for column in self._header["columns"])
        return Block(np.empty((0, varying)), np.empty((0, len(self._header["metrics"]))), np.empty((0, 1)), np.empty(0))

    def _search(self, fold: int) -> dict[str, Any]:
        if not 1 <= fold <= self.folds:
            raise InputError(f"Run {self.id} has no fold {fold}. Choose from 1 to {self.folds}.")
        return {"run": self.id, "search": fold}

    def _number(self, market: str) -> int:
        if market not in self.markets:
            raise unknown("market", market, self.markets)
        return list(self.markets).index(market) + 1

    @contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection]:
        with reading(self.store.path) as db:
            if not db.execute("SELECT 1 FROM runs WHERE id = ?", (self.id,)).fetchone():
                raise self.store._missing(self.id)
            yield db


def _as_one(markets: dict[str, Meta]) -> Meta:
    """What several markets share. The options leave out --data."""
    first, spans = next(iter(markets.values())), [each["span"] for each in markets.values()]
    return {
        "label": ", ".join(markets),
        "options": {flag: text for flag, text in first["options"].items() if flag != "--data"},
        "digest": ", ".join(each["digest"] for each in markets.values()),
        "timeframe": first["timeframe"],
        "span": {
            "from": min((span["from"] for span in spans), key=pd.Timestamp),
            "to": max((span["to"] for span in spans), key=pd.Timestamp),
        },
    }


def _block(arrays: Arrays, prefix: str = "") -> Block:
    return Block(*(arrays[prefix + name] for name in Block._fields))
