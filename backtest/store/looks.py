"""Counts the verdicts that were drawn from the same holdout. The store and the JSON call each use a look."""

import sqlite3
from collections import defaultdict
from functools import cache
from itertools import product
from typing import Any

from backtest.market.market import Market
from backtest.store.matching import closes_of, same_market
from backtest.store.packets import Arrays, pack, packets, put

_FALSE_EDGE_RATE = 0.05  # the most that the verdict allows itself, for one look
_MANY_LOOKS = 5
_MOST_PAIRS = 3_000  # of markets that are compared between two runs


def record_look(db: sqlite3.Connection, run: str, steps: int, holdout: Market) -> None:
    """Judging a run again counts again only if it has taken more `steps` since."""
    closes = closes_of(holdout.span_times, holdout.columns["close"][holdout.first :], holdout.timeframe)
    packet, ends = pack({}, closes), closes["ends"]
    span = packet.digest
    put(db, "spans", packet, on_conflict="IGNORE", digest=span, first=int(ends[0]), last=int(ends[-1]))
    db.execute("INSERT OR IGNORE INTO looks VALUES (?, ?, ?)", (run, steps, span))


def count_looks(db: sqlite3.Connection, run: str) -> dict[str, Any] | None:
    """The uses so far of any bars of this run's holdout, its own included. None if it has made none."""
    ours = [span for (span,) in db.execute("SELECT DISTINCT span FROM looks WHERE run = ? ORDER BY span", (run,))]
    if not ours:
        return None
    overlapping = """
        SELECT run, steps, span FROM looks JOIN spans ON digest = span, (
            SELECT MIN(first) AS since, MAX(last) AS until FROM looks JOIN spans ON digest = span WHERE run = ?
        ) WHERE first <= until AND last >= since"""
    others: dict[tuple[str, int], set[str]] = defaultdict(set)
    for other, steps, span in db.execute(overlapping, (run,)).fetchall():
        others[other, steps].add(span)

    @cache
    def arrays(span: str) -> Arrays:
        return next(packets(db, "spans", digest=span))[1]

    @cache
    def share_a_market(theirs: frozenset[str]) -> bool:
        """Between two large baskets, a sample of ours stands for all: digests are in no order of the markets."""
        pairs = product(ours[: max(_MOST_PAIRS // len(theirs), 1)], theirs)
        return not theirs.isdisjoint(ours) or any(same_market(arrays(one), arrays(other)) for one, other in pairs)

    looks = [look for look, spans in others.items() if share_a_market(frozenset(spans))]
    runs = len({each for each, _ in looks})
    return {"count": len(looks), "runs": runs, "warning": _warning(len(looks), runs)}


def _warning(looks: int, runs: int) -> str | None:
    if looks < 2:
        return None
    often = " too often" if looks >= _MANY_LOOKS else ""
    return (
        f"The holdout has been reused{often}: {looks:,} verdicts came from it, by {runs:,} run{'s' * (runs > 1)}. "
        f"Over that many independent tries, the chance of an edge by luck alone grows from {_FALSE_EDGE_RATE:.0%} "
        f"to {min(1 - (1 - _FALSE_EDGE_RATE) ** looks, 0.99):.0%}. Confirm the winner on newer bars."
    )
