"""What a run was trained on. Those bars are not out-of-sample for a later run, even once it is deleted."""

import hashlib
import json
import sqlite3
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pandas as pd

from backtest.market.market import Span
from backtest.market.markets import common_clock, on_one_clock
from backtest.request import Request
from backtest.store.matching import closes_of
from backtest.store.packets import Arrays, metas, pack, packets, put
from backtest.strategy.code import StrategyCode
from backtest.strategy.likeness import Outline

_KEPT = "training/"  # starts the key of such a row in `spans`


class Trainee(NamedTuple):
    run: str
    created: str
    strategy: Outline
    setup: str
    """A digest of all through which a person can carry a result into the next run: the source, pins and ranges."""


class Training(NamedTuple):
    """On one market."""

    bars: Arrays
    """Their `ends` and `closes`."""
    untested: int
    """So many of them, from the first on, were in no test span. A walk-forward trains on the rest after testing."""


def setup_of(code: StrategyCode, request: Request) -> str:
    parts = [list(code.files.values()), request.search.pins or {}, request.search.ranges or {}]
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()


def trainings_in(bars: Sequence[pd.DataFrame], spans: Sequence[Span], timeframe: int) -> Iterator[Training]:
    """On each market that has a bar in those training spans."""
    clocks = on_one_clock([each.index for each in bars])
    start, tested_after, end = common_clock(clocks)[[spans[0].first, spans[0].last, spans[-1].last]]
    for own, clock in zip(bars, clocks, strict=True):
        if len(trained := own[(clock >= start) & (clock <= end)]):
            untested = int(((clock >= start) & (clock <= tested_after)).sum())
            yield Training(closes_of(trained.index, trained["close"].to_numpy(), timeframe), untested)


def keep_training(db: sqlite3.Connection, trainee: Trainee, training: Training) -> None:
    """Of a run that is being deleted. Those that trained on the same bars share a row."""
    key, ends = f"{_KEPT}{pack({}, training.bars).digest}/{training.untested}", training.bars["ends"]
    others = [each for meta in metas(db, "spans", digest=key) for each in meta["runs"]]
    packet = pack({"runs": [*others, trainee], "untested": training.untested}, training.bars)
    put(db, "spans", packet, on_conflict="REPLACE", digest=key, first=int(ends[0]), last=int(ends[-1]))


def kept_trainings(db: sqlite3.Connection, after: int) -> Iterator[tuple[list[Trainee], Training]]:
    """Those of deleted runs that end after that time."""
    for (key,) in db.execute(
        "SELECT digest FROM spans WHERE last > ? AND digest LIKE ?", (after, f"{_KEPT}%")
    ).fetchall():
        for meta, bars in packets(db, "spans", digest=key):
            runs = [Trainee(run, created, Outline(*outline), setup) for run, created, outline, setup in meta["runs"]]
            yield runs, Training(bars, meta["untested"])
