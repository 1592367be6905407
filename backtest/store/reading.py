"""Stored runs, for any process or thread to read. Nothing here runs a strategy's code or keeps the file open."""

import os
import sqlite3
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from backtest.errors import InputError, unknown
from backtest.market.market import Span
from backtest.request import Request
from backtest.search.evolution import Checkpoint
from backtest.search.search import Standing
from backtest.search.space import Column
from backtest.search.trials import Trials, candidates_frame, trials_frame
from backtest.simulation.combined import buy_and_hold
from backtest.simulation.metrics import METRICS
from backtest.store.database import Damage, StoreError, Writer, plain_errors, reading
from backtest.store.format_1 import convert_header, convert_summary
from backtest.store.locks import is_locked, lock, lock_file
from backtest.store.looks import count_looks
from backtest.store.packets import Meta, join_frame, metas, packets
from backtest.store.results import PlottedResult, row_name, stored_result
from backtest.store.searches import stored_trials
from backtest.store.training import Trainee, Training, keep_training, setup_of, trainings_in
from backtest.strategy.base import Params
from backtest.strategy.code import StrategyCode
from backtest.strategy.likeness import Outline
from backtest.validation.checks import Evidence, join_evidence
from backtest.validation.splits import Holdout, WalkForward

StorePath = str | os.PathLike[str]


class SavedSearch(NamedTuple):
    checkpoint: Checkpoint
    seconds: float
    metrics: list[str]
    """Those that were stored for every trial."""


class Suggestion(NamedTuple):
    permutations: int
    seconds: float
    """About how long they would take, if none stops them early."""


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
            raise _missing(self.path, id)
        return StoredRun(self, found[0])

    def delete(self, id: str) -> None:
        """Its uses of a holdout stay counted: its results have been seen."""
        run = self.run(id)
        id = run.id
        with closing(Writer(self.path)) as writer, closing(lock(self.path, id)), writer.transaction() as db:
            try:
                for training in run.trainings():
                    keep_training(db, run.trainee(), training)
            except StoreError as error:  # deleting is the way to be rid of damaged bars
                warnings.warn(f"Later runs cannot be checked against what run {id} trained on. {error}", stacklevel=2)
            db.execute("DELETE FROM runs WHERE id = ?", (id,))
            db.execute("DELETE FROM bars WHERE digest NOT IN (SELECT digest FROM markets)")
        with plain_errors(self.path):
            lock_file(self.path, id).unlink(missing_ok=True)


class StoredRun:
    """Its attributes are as they were when it was opened; each method reads the store as it is now.

    `fold` counts from 1. An `optimize` run has one search, which is its fold 1. `market` is one of `markets`;
    without it, a run on several gives the results of their portfolio. One account has no others.
    """

    def __init__(self, store: Store, header: Meta) -> None:
        self.store = store
        self.header = header = convert_header(header)
        self.id: str = header["id"]
        self.created: str = header["created"]
        self.versions: dict[str, str] = header["versions"]
        self.request = Request.from_json(header["request"])
        """With the seed that was used, the times of the span's first and last bar, and objectives by name."""
        self.strategy = StrategyCode(**header["strategy"])
        self.goals: list[str] = header["request"]["search"]["objective"]
        self.has_function_objective: bool = header["function_objective"]
        self.timeframe: int = header["timeframe"]
        self.training_spans = [Span(*each) for each in header["splits"]]
        self.columns: list[Column] = header["columns"]
        self.windows: list[str] = header.get("windows", [])
        """The parameters that count bars. A run from before these were kept names none."""
        self.kind, self.folds = self.request.method.kind, len(self.training_spans)
        self.has_folds = not isinstance(self.request.method, Holdout)
        """Whether it is a walk-forward, if only of one fold."""
        self.has_refit = isinstance(self.request.method, WalkForward) and self.request.method.refit
        """Then that search is the last of its `folds`, and gives its winner."""
        self.label, self.settings = self.request.backtest.label, self.request.settings
        self.markets = {market.name: market for market in self.request.backtest.markets}
        self.are_apart = len(self.markets) > 1 and not self.request.backtest.is_portfolio
        """Whether it has several markets, each with its own cash and metrics."""
        self.digests: list[str] = header["bars"]
        """Of each market's bars."""
        self.reference_digests: list[str] = header.get("references", [])
        self.span = {"from": header["request"]["backtest"]["start"], "to": header["request"]["backtest"]["end"]}

    @property
    def files(self) -> list[Path]:
        """Those that its bars were read from."""
        return self.request.backtest.files

    def status(self) -> str:
        """One of "running" (a process holds it), "finished" (its last generation is judged) and "unfinished"."""
        return str(self.overview()["status"])

    def overview(self) -> Meta:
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
            "data": self.label,
            "generations": sum(state["generation"] for state in states),
            "evaluations": sum(state["evaluations"] for state in states),
            "verdict": _best_verdict(summaries[0]) if summaries else None,
        }

    def summary(self) -> Meta | None:
        """What its command printed with --json, but with the looks counted up to now. None until it is judged."""
        judged = self.judged()
        return judged[0] if judged else None

    def judged(self) -> tuple[Meta, Evidence] | None:
        """The summary, and its evidence with the thresholds that it was held to."""
        with self._reading() as db:
            for summary in map(convert_summary, metas(db, "results", run=self.id, name="summary")):
                evidence = join_evidence(summary["evidence"], summary.pop("checks"))
                return summary | {"looks": count_looks(db, self.id)}, evidence
        return None

    def permutations(self) -> list[float]:
        """The result of each that has been made since its last generation."""
        with self._reading() as db:
            rows = list(packets(db, "results", run=self.id, name="permutations"))
        return list(rows[0][1]["copies"].tolist()) if rows else []

    def suggestion(self) -> Suggestion | None:
        """None unless permutations could settle its verdict, and it can be resumed for them."""
        with self._reading() as db:
            rows = metas(db, "results", run=self.id, name="suggestion")
        if not rows or self.has_function_objective or self.strategy.origin == "python":
            return None
        count = rows[0]["permutations"]
        return Suggestion(count, rows[0]["seconds_each"] * max(count - len(self.permutations()), 0))

    def bars(self, market: str | None = None) -> pd.DataFrame:
        """All that were read, those outside the span included. A run on one market need not name it."""
        if market is None and len(self.markets) > 1:
            raise InputError(f"Run {self.id} is on several markets ({self.label}), and this shows only one.")
        return self._frames([self.digests[0 if market is None else self._number(market) - 1]])[0]

    def all_bars(self) -> list[pd.DataFrame]:
        """Those of each market."""
        return self._frames(self.digests)

    def reference_bars(self) -> list[pd.DataFrame]:
        """Those of each reference."""
        return self._frames(self.reference_digests)

    @cached_property
    def stamps(self) -> list[pd.Index]:
        """The times of each market's bars."""
        return [bars.index for bars in self.all_bars()]

    def benchmark(self, result: PlottedResult) -> pd.Series:
        """Buy-and-hold, to draw beside the equity of `result()`."""
        if result.is_portfolio:
            return result.holdings["buy_and_hold"]
        return buy_and_hold([bars["close"] for bars in self.all_bars()], result.equity.index)

    def trainee(self) -> Trainee:
        outline = Outline.of(self.strategy, [column["name"] for column in self.columns])
        return Trainee(self.id, self.created, outline, setup_of(self.strategy, self.request))

    def spans_trained_on(self) -> list[Span]:
        """Those of the searches that have taken a step."""
        with self._reading() as db:
            return self.training_spans[: sum(state["generation"] > 0 for state in metas(db, "states", run=self.id))]

    def trainings(self) -> list[Training]:
        spans = self.spans_trained_on()
        return list(trainings_in(self.all_bars(), spans, self.timeframe)) if spans else []

    def standings(self) -> list[Standing]:
        """Of each fold's search. One that an earlier release stored does not tell of patience or exhaustion."""
        with self._reading() as db:
            states = metas(db, "states", "search", run=self.id)
        begun = [Standing(**{name: state[name] for name in Standing._fields if name in state}) for state in states]
        return begun + [Standing()] * (self.folds - len(begun))

    def limits_reached(self, standing: Standing, **limits: Any) -> list[str]:
        """Why that search is over, if it is. The `limits` are those of `reopen`."""
        settings = replace(self.request.search, **{name: each for name, each in limits.items() if each is not None})
        return standing.limits_reached(settings.for_fold(0, self.folds))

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
        searches = [self.saved_search(fold) for fold in range(1, self.folds + 1)]
        frames = [trials_frame(self.columns, each.checkpoint.generations) for each in searches if each]
        frames = frames or [trials_frame(self.columns, [self._no_candidates()])]
        if not self.has_folds:
            return frames[0]
        joined = pd.concat(frames, ignore_index=True).rename(columns={"fold": "param_fold"})
        joined.insert(0, "fold", np.repeat(np.arange(1, len(frames) + 1), list(map(len, frames))))
        return joined

    def result(self, part: str, fold: int | None = None, *, market: str | None = None) -> PlottedResult | None:
        """The winner on its "training" or "holdout" span. None until judged, and where there is no such span.

        Without `fold`, a walk-forward run gives its last training span, and all its test spans joined.
        """
        if part not in ("training", "holdout"):
            raise InputError(f"part is 'training' or 'holdout', not {part!r}.")
        is_joined = part == "holdout" and fold is None and self.folds > 1
        fold = None if is_joined else self._search(self.folds if fold is None else fold)["search"]
        number = None if market is None else self._number(market)
        name = row_name(part, fold, number if self.request.backtest.combined else None)
        with self._reading() as db:
            found = list(packets(db, "results", run=self.id, name=name))
        return stored_result(*found[0]) if found else None

    def kept_curves(self) -> pd.DataFrame:
        """The equity of each strategy that a discovery kept, by its number: out-of-sample, if it has a holdout."""
        with self._reading() as db:
            rows = list(packets(db, "results", run=self.id, name="kept"))
        return join_frame("curves", *rows[0]).set_index("timestamp") if rows else pd.DataFrame()

    def winner(self) -> PlottedResult:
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
        return done[-1] if done and 0 < max(done) == done[-1] < self.request.search.generations else None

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
        (state, last), generations, count = states[0], list[Trials](), 0
        for meta, arrays in rows:
            generations.append(stored_trials(meta, arrays, self._metrics(meta), first=count))
            count += generations[-1].size
        checkpoint = Checkpoint(
            generations, history, last["population.trials"], last["population.genes"], last["front.trials"]
        )
        known = set(METRICS).intersection(*(self._metrics(meta) for meta, _ in rows))
        return SavedSearch(checkpoint, state["seconds"], [name for name in METRICS if name in known])

    def _frames(self, digests: list[str]) -> list[pd.DataFrame]:
        with self._reading() as db:
            frames = [
                join_frame("bars", *packet).set_index("timestamp")
                for digest in digests
                for packet in packets(db, "bars", digest=digest)
            ]
            if len(frames) < len(digests):
                raise Damage(f"the bars of run {self.id} are missing")
        return frames

    def _members(self, group: str, fold: int) -> pd.DataFrame:
        with self._reading() as db:
            for meta, arrays in packets(db, "states", **self._search(fold)):
                frame = candidates_frame(
                    self.columns, stored_trials(meta, arrays, self._metrics(meta), prefix=f"{group}.")
                )
                return frame if meta["generation"] else frame.assign(fitness=np.nan)
        return candidates_frame(self.columns, self._no_candidates())

    def _metrics(self, row: Meta) -> list[str]:
        """The names of a row's metrics. One in format 1 has those with which its run began."""
        return list(row.get("metrics") or self.header["metrics"])

    def _no_candidates(self) -> Trials:
        return Trials.unscored(np.empty((0, sum(column["kind"] != "fixed" for column in self.columns))), 1)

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
                raise _missing(self.store.path, self.id)
            yield db


def _best_verdict(summary: Meta) -> str:
    """A discovery has found an edge if any of its strategies has one."""
    has_edge = any(each["verdict"] == "edge" for each in summary.get("strategies", ()))
    return "edge" if has_edge else str(summary["verdict"])


def _missing(store: Path, id: str) -> InputError:
    if not store.exists():
        return InputError(f"There is no store at {store}. Run `optimize` first, or name one with --store.")
    what = "no runs" if id == "last" else f"no run {id!r}"
    return InputError(f"The store {store} holds {what}. `runs list` shows what it has.")
