"""Sorts candidates into batches of one shape, or splits them into terms if their shapes are too many to repay that."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, compress
from operator import length_hint
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from features.compiler.batches import Batch, Outline, Query, Term, batch_of, flatten, term_of
from features.series import Operand, Series, off_base

_FEW_CANDIDATES = 12  # a shape that has fewer does not repay its program
MANY_SHAPES = 8  # of those. Fewer have too little in common to gain from their terms


class Split(NamedTuple):
    """A candidate's queries. A condition holds where all its clauses do, and a clause where any of its terms does."""

    terms: tuple[Term, ...]
    ends_clause: bytes
    """For each term, 1 if it is the last of its clause."""
    counts: tuple[int, ...]
    """How many of the terms each query has."""
    values: tuple[Term, ...]
    widths: tuple[int, ...]
    """How many of the values each query has."""


@dataclass(frozen=True)
class Mixed:
    """Candidates of many shapes, which have the same number of queries."""

    members: NDArray[np.intp]
    splits: list[Split]

    def only(self, kept: NDArray[np.bool_]) -> Self:
        return replace(self, members=self.members[kept], splits=list(compress(self.splits, kept)))


def group(candidates: Iterable[Sequence[Query]]) -> Iterator[Batch | Mixed]:
    """Reads all the candidates before it yields the first group.

    It keeps the expressions of few of them: thousands that are alive would keep the garbage collector busy.
    """
    groups: defaultdict[Outline, dict[int, list[Operand]]] = defaultdict(dict)
    earliest: dict[int, Sequence[Query]] = {}
    # With that many, the average shape is sure to be rare, and those of the other candidates need not be looked at.
    too_many = max(MANY_SHAPES, length_hint(candidates, 2**62) // _FEW_CANDIDATES)
    unread = enumerate(candidates)
    for position, queries in unread:
        outline, numbers = flatten(queries)
        rows = groups[outline]
        rows[position] = numbers
        if len(rows) < _FEW_CANDIDATES:
            earliest[position] = queries
            if len(groups) > too_many:
                break
    rare = [outline for outline, rows in groups.items() if len(rows) < _FEW_CANDIDATES]
    positions = [each for outline in rare for each in groups.pop(outline)] if len(rare) >= MANY_SHAPES else []
    by_count: defaultdict[int, dict[int, Split]] = defaultdict(dict)
    for position, queries in chain(((each, earliest.pop(each)) for each in positions), unread):
        by_count[len(queries)][position] = _split(queries)
    for outline, rows in groups.items():
        yield batch_of(outline, list(rows), np.array(list(rows.values()), dtype=np.float64))
    for splits in by_count.values():
        yield Mixed(np.array(list(splits), dtype=np.intp), list(splits.values()))


def _split(queries: Sequence[Query]) -> Split:
    """`a & b` is true exactly where both are, and `a | b` where either is, whatever is missing. Not so `~a`."""
    terms, ends_clause, counts, values, widths = list[Term](), b"", [], list[Term](), []
    for query in queries:
        before = len(terms)
        for clause in _parts(query[0], "and") if query else ():
            if type(clause) is Series and clause.op == "or":
                *others, clause = _parts(clause, "or")
                terms += map(term_of, others)
                ends_clause += bytes(len(others))
            terms.append(term_of(clause))
            ends_clause += b"\1"
        counts.append(len(terms) - before)
        widths.append(len(wanted := query[1:]))
        if wanted:
            values += map(term_of, wanted)
    return Split(tuple(terms), ends_clause, tuple(counts), tuple(values), tuple(widths))


def _parts(condition: Operand, op: str) -> list[Operand]:
    """What that operator joins, however it is nested, and each on its own bars.

    `a | True` stays whole: on other bars it is missing until the first has closed, which True alone never is.
    """
    parts, waiting, seen = list[Operand](), [condition], set()
    for each in waiting:
        part = off_base(each)
        if type(part) is not Series or part.op != op or (op == "or" and float in map(type, part.args)):
            parts.append(part)
        elif id(part) not in seen:
            seen.add(id(part))
            waiting += part.args
    return parts
