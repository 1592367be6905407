"""Advances a run, and stores each generation and the verdict as they come."""

import platform
import secrets
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, replace
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any, Generic, Self

from backtest.errors import InputError
from backtest.execution.engine import Engine
from backtest.markets import Markets
from backtest.runs.outcomes import Outcome
from backtest.runs.search import Search
from backtest.runs.session import Session
from backtest.runs.sources import source_of
from backtest.runs.store.database import Writer
from backtest.runs.store.locks import lock
from backtest.runs.store.looks import record_look
from backtest.runs.store.packets import Arrays, Meta, Packet, pack, packets, put, split_frame
from backtest.runs.store.reading import Store, StoredRun, StorePath
from backtest.runs.store.results import result_packets
from backtest.runs.summary import run_summary
from backtest.search.cohort import Cohort
from backtest.search.evolution import Evolution
from backtest.search.trials import columns_of
from backtest.simulation.metrics import METRICS


class Recorder(Generic[Outcome]):
    """Holds a run, which no other can advance until this one is closed. `backtest.runs.resuming.reopen` gives one too.

    If a step or a verdict fails, it closes, since its session may then be ahead of the store.
    """

    def __init__(self, session: Session[Outcome], stored: StoredRun, writer: Writer, held: ExitStack) -> None:
        self.session: Session[Outcome] = session
        self.stored, self.id = stored, stored.id
        self._writer, self._held, self._is_open = writer, held, True

    @classmethod
    def create(
        cls,
        store: StorePath,
        session: Session[Outcome],
        *,
        label: str,
        options: Mapping[str, str] | None = None,
        files: Sequence[Path] = (),
    ) -> Self:
        """Stores a session that has taken no step. `label` and `options` say where its bars came from.

        For several markets, `files` has each one's, which then stands in for the label and for --data.
        """
        home, id, first, markets = Store(store), secrets.token_hex(4), session.searches[0], session.markets
        bars = [pack(*split_frame("bars", test._bars.reset_index(names="timestamp"))) for test in markets.tests]
        entries = [
            {"label": label, "options": dict(options or {}), "digest": packet.digest, **market}
            for packet, market in zip(bars, _describe_markets(markets), strict=True)
        ]
        for entry, file in zip(entries, files, strict=bool(files)):
            entry["label"], entry["options"]["--data"] = file.name or str(file), str(file.expanduser().absolute())
        header = {
            "id": id,
            "created": datetime.now(UTC).isoformat(timespec="seconds"),
            "versions": versions(),
            "strategy": asdict(source_of(markets.lead._job.strategy)),
            "markets": entries,
            **describe(session),
        }
        unscored = first.population._begin(first.training, first.scoring)
        state = _state(unscored, unscored.unscored(), 0.0)
        with ExitStack() as held:
            writer = held.enter_context(closing(Writer(home.path)))
            held.enter_context(closing(lock(home.path, id)))
            with writer.transaction() as db:
                put(db, "runs", pack(header), id=id)
                for digest, packet in {
                    entry["digest"]: each for entry, each in zip(entries, bars, strict=True)
                }.items():
                    list(packets(db, "bars", digest=digest))  # a copy that is there already must pass its checksum
                    put(db, "bars", packet, on_conflict="IGNORE", digest=digest)
                    db.execute("INSERT INTO markets VALUES (?, ?)", (id, digest))
                put(db, "states", state, run=id, search=1)
            return cls(session, home.run(id), writer, held.pop_all())

    def step(self, engine: Engine, search: Search | None = None) -> None:
        """One more generation, even beyond `generations`: by default of the first search not over, or else the last.

        It withdraws an earlier verdict. A search that has tried every candidate is left as it is.
        """
        searches = self.session.searches
        search = search or next((each for each in searches if not each.stopped), searches[-1])
        with self._in_step_with_the_store():
            if search.stopped != "exhausted":
                search.step(engine)
                self._save(search)

    def conclude(self, engine: Engine) -> Outcome:
        """Judges the searches as they stand. This alone counts as a look at the held-out bars."""
        with self._in_step_with_the_store():
            session = self.session
            outcome = replace(session.conclude(engine), id=self.id)
            rows = result_packets(session.markets, outcome)
            rows["summary"] = pack(run_summary(outcome, session.searches[0].scoring, engine.device))
            with self._writer.transaction() as db:
                for name, packet in rows.items():
                    put(db, "results", packet, on_conflict="REPLACE", run=self.id, name=name)
                if session.unseen:
                    steps = sum(search.population.generation for search in session.searches)
                    for unseen in session.markets.between(*session.unseen).tests:
                        record_look(db, self.id, steps, unseen)
            return outcome

    def run(self, engine: Engine, after_step: Callable[[Search], None] | None = None) -> Outcome:
        """Finishes every search, and judges the result."""
        for search in self.session.steps_due():
            self.step(engine, search)
            if after_step:
                after_step(search)
        return self.conclude(engine)

    def close(self) -> None:
        self._is_open = False
        self._held.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _save(self, search: Search) -> None:
        evolution = search.population._evolution
        assert evolution  # it has taken a step
        generation = pack({"entry": evolution.history[-1]}, evolution.blocks[-1]._asdict())
        state = _state(evolution, evolution.survivors, search.seconds)
        keys: dict[str, Any] = {"run": self.id, "search": self.session.searches.index(search) + 1}
        with self._writer.transaction(routine=True) as db:
            put(db, "generations", generation, generation=len(evolution.history), **keys)
            put(db, "states", state, on_conflict="REPLACE", **keys)
            db.execute("DELETE FROM results WHERE run = ?", (self.id,))

    @contextmanager
    def _in_step_with_the_store(self) -> Iterator[None]:
        if not self._is_open:
            raise InputError(f"Run {self.id} has been closed. Reopen it to carry on.")
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            yield
            on_failure.pop_all()


def finish(session: Session[Outcome], engine: Engine | None, store: StorePath | None) -> Outcome:
    """Runs a new session to its verdict, in a store if one is given. Without an engine, one is started for it."""
    if store is None:
        return session.run(engine)
    with ExitStack() as stack:
        engine = engine or stack.enter_context(Engine())
        recorder = stack.enter_context(Recorder.create(store, session, label="a DataFrame"))
        outcome = recorder.run(engine)
        looks = (recorder.stored.summary() or {})["looks"]
    if looks and looks["warning"]:
        warnings.warn(looks["warning"], stacklevel=3)
    return outcome


def describe(session: Session[Any]) -> Meta:
    """The part of a run's header that its session decides."""
    first, job = session.searches[0], session.markets.lead._job
    return {
        "kind": session.kind,
        "settings": session.describe(),
        "function_objective": not all(isinstance(goal, str) for goal in first.scoring.goals),
        "splits": [[each.training.first, each.training.last] for each in session.searches],
        "columns": columns_of(first.population._space.on(job.timeframe)),
        "metrics": list(METRICS),
    }


def _describe_markets(markets: Markets) -> Iterator[Meta]:
    for number, test in enumerate(markets.tests):
        job, times = test._job, test._times
        own = {"name": markets.names[number], "costs": asdict(job.costs)} if markets.names else {}
        span = {"from": times[job.first].isoformat(), "to": times[-1].isoformat()}
        yield {"timeframe": job.timeframe, "span": span, **own}


@cache
def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for name in ("evoback", "numpy", "numba", "pandas", "deap"):
        found[name] = next((each.version for each in metadata.distributions(name=name)), "not installed")
    return found


def _state(evolution: Evolution, population: Cohort, seconds: float) -> Packet:
    arrays: Arrays = {"population.genes": population.genes}
    for group, members in (("population", population), ("front", evolution.front)):
        arrays[f"{group}.trials"] = members.trials
        arrays |= {f"{group}.{name}": each for name, each in members.block._asdict().items()}
    meta = {
        "generation": len(evolution.history),
        "evaluations": evolution.evaluations,
        "seconds": seconds,
        "leader": evolution.best.params if evolution.history else None,
    }
    return pack(meta, arrays)
