"""Writes a run, each of its generations and its verdict."""

import platform
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict
from datetime import UTC, datetime
from functools import cache
from importlib import metadata

import numpy as np

from backtest.backtester import Backtester
from backtest.market.markets import Markets
from backtest.request import Request
from backtest.search.search import Search
from backtest.simulation.metrics import METRICS
from backtest.store.database import Writer
from backtest.store.locks import lock
from backtest.store.looks import record_look
from backtest.store.packets import Meta, pack, packets, put, split_frame
from backtest.store.reading import Store, StoredRun
from backtest.store.results import result_packets
from backtest.store.searches import generation_packet, state_packet
from backtest.strategy.base import window_names
from backtest.strategy.code import code_of
from backtest.validation.checks import split_evidence
from backtest.validation.outcome import Outcome


class Recorder:
    """Holds a run, which no other can advance until this one is closed."""

    def __init__(self, store: Store, id: str) -> None:
        self.store, self.id = store, id
        with ExitStack() as held:
            self._writer = held.enter_context(closing(Writer(store.path)))
            held.enter_context(closing(lock(store.path, id)))
            self._held = held.pop_all()

    def save_run(self, request: Request, tester: Backtester, searches: Sequence[Search]) -> None:
        """A new one, which has taken no step."""
        first = searches[0].evolution
        count, every = len(tester.markets.members), [*tester.markets, *tester.markets.references]
        bars = [pack(*split_frame("bars", market.bars.reset_index(names="timestamp"))) for market in every]
        digests = [packet.digest for packet in bars]
        header = {
            "id": self.id,
            "created": datetime.now(UTC).isoformat(timespec="seconds"),
            "versions": versions(),
            "request": request.as_json(),
            "strategy": asdict(code_of(tester.strategy)),
            "function_objective": not all(isinstance(goal, str) for goal in first.scoring.goals),
            "bars": digests[:count],
            "references": digests[count:],
            "timeframe": tester.timeframe,
            "splits": [each.evolution.tester.markets.span for each in searches],
            "columns": first.space.columns,
            "windows": window_names(tester.strategy),
            "metrics": METRICS,
        }
        state = state_packet(first, searches[0].standing)
        with self._writer.transaction() as db:
            put(db, "runs", pack(header), id=self.id)
            for digest, packet in dict(zip(digests, bars, strict=True)).items():
                list(packets(db, "bars", digest=digest))  # a copy that is there already must pass its checksum
                put(db, "bars", packet, on_conflict="IGNORE", digest=digest)
                db.execute("INSERT INTO markets VALUES (?, ?)", (self.id, digest))
            put(db, "states", state, run=self.id, search=1)

    def save_request(self, run: StoredRun, request: Request) -> None:
        """With other limits."""
        header = pack(run.header | {"request": request.as_json()})
        with self._writer.transaction() as db:
            db.execute("UPDATE runs SET meta_crc = ?, meta = ? WHERE id = ?", (header.meta_crc, header.meta, self.id))

    def save_generation(self, fold: int, search: Search, since: int | None = None) -> None:
        """Its latest, or all `since` that one. It withdraws an earlier verdict."""
        numbers = range(since or search.generation, search.generation + 1)
        rows = {number: generation_packet(search.evolution, number) for number in numbers}
        state = state_packet(search.evolution, search.standing)
        with self._writer.transaction(routine=True) as db:
            for number, packet in rows.items():
                put(db, "generations", packet, run=self.id, search=fold, generation=number)
            put(db, "states", state, on_conflict="REPLACE", run=self.id, search=fold)
            db.execute("DELETE FROM results WHERE run = ?", (self.id,))

    def save_permutations(self, copies: Sequence[float]) -> None:
        """The results of all those made so far. It withdraws an earlier verdict, and a generation withdraws these."""
        with self._writer.transaction(routine=True) as db:
            db.execute("DELETE FROM results WHERE run = ?", (self.id,))
            put(db, "results", pack({}, {"copies": np.array(copies)}), run=self.id, name="permutations")

    def save_outcome(
        self, tester: Backtester, outcome: Outcome, summary: Meta, holdout: Markets | None, steps: int, seconds: float
    ) -> None:
        """It counts as a use of the `holdout`, unless there was one after as many `steps`.

        `seconds` is about what one permutation would take.
        """
        rows = result_packets(tester, outcome)
        rows["summary"] = pack(summary | {"checks": split_evidence(outcome.evidence)[1]})
        if count := outcome.verdict.suggested_permutations:
            rows["suggestion"] = pack({"permutations": count, "seconds_each": seconds})
        with self._writer.transaction() as db:
            db.execute("DELETE FROM results WHERE run = ? AND name = 'suggestion'", (self.id,))
            for name, packet in rows.items():
                put(db, "results", packet, on_conflict="REPLACE", run=self.id, name=name)
            for market in holdout.traded if holdout else ():
                record_look(db, self.id, steps, market)

    def close(self) -> None:
        self._held.close()


@cache
def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for name in ("evoback", "numpy", "numba", "pandas", "deap"):
        found[name] = next((each.version for each in metadata.distributions(name=name)), "not installed")
    return found
