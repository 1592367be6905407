"""Counts the verdicts that were drawn from the same holdout. The store and the JSON call each use a look."""

import sqlite3
from typing import Any

import numpy as np

from backtest.market.market import Market
from backtest.store.packets import Arrays, pack, packets, put

_FALSE_EDGE_RATE = 0.05  # the most that the verdict allows itself, for one look
_FEWEST_TO_CORRELATE, _SAME_CORRELATION = 20, 0.99
_MANY_LOOKS = 5


def record_look(db: sqlite3.Connection, run: str, steps: int, holdout: Market) -> None:
    """Judging a run again counts again only if it has taken more `steps` since."""
    # A bar's end, unlike its start, has the same close in every timeframe.
    ends = holdout.span_times.to_numpy("M8[ns]").view(np.int64) + holdout.timeframe
    packet = pack({}, {"ends": ends, "closes": holdout.columns["close"][holdout.first :]})
    span = packet.digest
    put(db, "spans", packet, on_conflict="IGNORE", digest=span, first=int(ends[0]), last=int(ends[-1]))
    db.execute("INSERT OR IGNORE INTO looks VALUES (?, ?, ?)", (run, steps, span))


def count_looks(db: sqlite3.Connection, run: str) -> dict[str, Any] | None:
    """The uses so far of any bars of this run's holdout, its own included. None if it has made none."""
    overlaps = """
        SELECT DISTINCT ours.digest, theirs.digest FROM looks
        JOIN spans ours ON ours.digest = looks.span
        JOIN spans theirs ON theirs.first <= ours.last AND theirs.last >= ours.first
        WHERE looks.run = ?"""
    looks: set[tuple[str, int]] = set()
    for ours, theirs in db.execute(overlaps, (run,)).fetchall():
        if ours == theirs or _same_market(*(next(packets(db, "spans", digest=each))[1] for each in (ours, theirs))):
            looks.update(db.execute("SELECT run, steps FROM looks WHERE span = ?", (theirs,)))
    if not looks:
        return None
    runs = len({each for each, _ in looks})
    return {"count": len(looks), "runs": runs, "warning": _warning(len(looks), runs)}


def _same_market(one: Arrays, other: Arrays) -> bool:
    """Whether most shared closes are equal, or they move as one, as they do after an adjustment for dividends."""
    _, here, there = np.intersect1d(one["ends"], other["ends"], assume_unique=True, return_indices=True)
    ours, theirs = one["closes"][here], other["closes"][there]
    if len(ours) and np.isclose(ours, theirs, rtol=1e-6, atol=0).mean() >= 0.5:
        return True
    moves = np.diff([ours, theirs])
    if len(ours) < _FEWEST_TO_CORRELATE or not moves.std(axis=1).all():
        return False
    return bool(np.corrcoef(moves)[0, 1] >= _SAME_CORRELATION)


def _warning(looks: int, runs: int) -> str | None:
    if looks < 2:
        return None
    often = " too often" if looks >= _MANY_LOOKS else ""
    return (
        f"The holdout has been reused{often}: {looks:,} verdicts came from it, by {runs:,} run{'s' * (runs > 1)}. "
        f"Over that many independent tries, the chance of an edge by luck alone grows from {_FALSE_EDGE_RATE:.0%} "
        f"to {min(1 - (1 - _FALSE_EDGE_RATE) ** looks, 0.99):.0%}. Confirm the winner on newer bars."
    )
