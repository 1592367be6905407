"""Sorts candidates into batches of one shape, or splits them into terms if their shapes are too many to repay that."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain, compress
from operator import length_hint
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from features.compiler.batches import Batch, Outline, Query, Term, batch_of, flatten, term_of
from features.python_ops import PythonOp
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


class Flat(NamedTuple):
    """A candidate's queries, as `flatten` gives them."""

    outline: Outline
    numbers: list[Operand]


Reading = Flat | Split
"""All that is needed of a candidate's expressions."""


def group(candidates: Iterable[Sequence[Query]]) -> Iterator[Batch | Mixed]:
    return group_read(read(candidates))


def read(candidates: Iterable[Sequence[Query]]) -> list[Reading]:
    """It keeps the expressions of few candidates: thousands that are alive would keep the garbage collector busy."""
    readings: list[Reading] = []
    groups: dict[Outline, tuple[Outline, list[tuple[int, Sequence[Query]]]]] = {}  # with their earliest candidates
    # With that many, the average shape is sure to be rare, and those of the other candidates need not be looked at.
    too_many = max(MANY_SHAPES, length_hint(candidates, 2**62) // _FEW_CANDIDATES)
    unread = iter(candidates)
    for queries in unread:
        outline, numbers = flatten(queries)
        outline, earliest = groups.setdefault(outline, (outline, []))
        readings.append(Flat(outline, numbers))
        if len(earliest) < _FEW_CANDIDATES:
            earliest.append((len(readings) - 1, queries))
            if len(groups) > too_many:
                break
    rare = [earliest for _, earliest in groups.values() if len(earliest) < _FEW_CANDIDATES]
    for position, queries in chain.from_iterable(rare) if len(rare) >= MANY_SHAPES else ():
        readings[position] = _split(queries)
    return [*readings, *map(_split, unread)]


def group_read(readings: Iterable[Reading]) -> Iterator[Batch | Mixed]:
    by_outline: defaultdict[Outline, dict[int, list[Operand]]] = defaultdict(dict)
    by_count: defaultdict[int, dict[int, Split]] = defaultdict(dict)
    for position, each in enumerate(readings):
        if isinstance(each, Flat):
            by_outline[each.outline][position] = each.numbers
        else:
            by_count[len(each.counts)][position] = each
    for outline, rows in by_outline.items():
        yield batch_of(outline, list(rows), np.array(list(rows.values()), dtype=np.float64))
    for splits in by_count.values():
        yield Mixed(np.array(list(splits), dtype=np.intp), list(splits.values()))


def can_travel(reading: Reading) -> bool:
    """Whether another process can use it. A Python operator's function belongs to the process that made it."""
    parts: Sequence[Flat | Term] = [reading] if isinstance(reading, Flat) else [*reading.terms, *reading.values]
    return not any(_has_python(each.outline) for each in parts)


@lru_cache(maxsize=1024)
def _has_python(outline: Outline) -> bool:
    return PythonOp in map(type, outline.operands)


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
