"""Answers candidates of many shapes together, from the terms that their conditions are made of.

Whole rules seldom share a shape, but their terms do, and the very same terms come back in each generation.

1. Split each condition at its `&` and `|`.
2. Work out the terms that the cache lacks, grouped by their own shapes, and keep each as a row of bits.
3. Let the backend combine those rows, for all shapes in one call.
4. Read the values at the selected bars, again grouped by their own shapes.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Generic, NamedTuple

import numpy as np
from numpy.typing import NDArray

from features.arrays import Ints
from features.compiler.backend import Answers, Backend, Call, Clauses
from features.compiler.batches import Batch, Flat, Mixed, Query, batches_of, flat_of
from features.compiler.cache import RowCache
from features.series import Operand, Series, on_base

_Prepare = Callable[[Batch], Iterator[Call]]


class _Split(NamedTuple):
    """A candidate's conditions as `Clauses` has them, with terms in place of addresses."""

    terms: list[Flat]
    ends_clause: list[bool]
    counts: list[int]


class TermEvaluator(Generic[Answers]):
    def __init__(self, backend: Backend[Answers]) -> None:
        self._backend = backend
        self._cache: RowCache[tuple[bytes, Flat]] = RowCache(backend.allocate_bits, backend.max_bit_rows)

    def answer(self, mixed: Mixed, spans: Ints, prepare: _Prepare) -> Iterator[tuple[NDArray[np.intp], Answers]]:
        backend, splits = self._backend, list(map(_split, mixed.queries))
        widths = np.array([[len(query[1:]) for query in queries] for queries in mixed.queries], dtype=np.int64)
        terms = [len(each.terms) for each in splits]
        # At their largest, a candidate's answers take a row for each value.
        most = max(1, backend.max_answer_rows)
        rows = np.maximum(widths.sum(axis=1), most / backend.max_candidates).tolist()
        for piece in _runs(terms, range(len(splits)), backend.max_bit_rows):
            addresses = self._bit_rows(splits[piece], spans, prepare)
            for part in _runs(rows, range(piece.start, piece.stop), most):
                answers = backend.combine(_clauses(splits[part], addresses), widths[part])
                self._read_values(mixed.queries[part], answers, prepare)
                yield mixed.members[part], answers
                del answers  # before the next is made

    def _bit_rows(self, splits: Sequence[_Split], spans: Ints, prepare: _Prepare) -> dict[Flat, int]:
        """Makes sure that each term is in the cache, and returns their addresses."""
        cached, span = self._cache.rows, spans.tobytes()
        keys = [(span, term) for term in dict.fromkeys(term for each in splits for term in each.terms)]
        in_use, missing = set(keys), []
        for key in keys:
            if key in cached:
                cached.move_to_end(key)
            else:
                missing.append(key[1])
        for call in chain.from_iterable(map(prepare, batches_of(missing))):
            answers = self._backend.select(call.program, call.addresses, call.constants, spans)
            rows = self._cache.take(len(call.members), in_use)
            self._backend.keep_bits(answers, np.array(rows))
            cached.update(((span, missing[at]), [row]) for at, row in zip(call.members.tolist(), rows, strict=True))
        return {key[1]: cached[key][0] for key in keys}

    def _read_values(self, candidates: Sequence[Sequence[Query]], answers: Answers, prepare: _Prepare) -> None:
        values, places = [], []
        flats: dict[int, Flat] = {}  # both sides often have the same levels
        for candidate, queries in enumerate(candidates):
            for index, query in enumerate(queries):
                for place, value in enumerate(query[1:]):
                    if id(value) not in flats:
                        flats[id(value)] = flat_of((1.0, value))
                    values.append(flats[id(value)])
                    places.append((candidate, index, place, len(query) - 1))
        table = np.array(places, dtype=np.int64)
        for call in chain.from_iterable(map(prepare, batches_of(values))):
            formula = call.program.queries[0].values[0]
            self._backend.gather(formula, call.addresses, call.constants, table[call.members], answers)


def _split(queries: Sequence[Query]) -> _Split:
    """`a & b` is true exactly where both are, and `a | b` where either is, whatever is missing. Not so `~a`."""
    terms, ends_clause, counts = list[Flat](), list[bool](), list[int]()
    for query in queries:
        before = len(terms)
        for clause in _parts(on_base(query[0]), "and") if query else ():
            for term in _parts(clause, "or"):
                terms.append(_term(term))
                ends_clause.append(False)
            ends_clause[-1] = True
        counts.append(len(terms) - before)
    return _Split(terms, ends_clause, counts)


def _parts(condition: Operand, op: str) -> Sequence[Operand]:
    """What that operator joins, however it is nested."""
    if type(condition) is not Series or condition.op != op:
        return (condition,)
    parts, waiting, seen = [], list(condition.args), set()
    for each in waiting:
        if type(each) is not Series or each.op != op:
            parts.append(each)
        elif id(each) not in seen:
            seen.add(id(each))
            waiting += each.args
    return parts


def _term(condition: Operand) -> Flat:
    if type(condition) is not Series:
        return flat_of((condition,))
    if (flat := getattr(condition, "flat", None)) is None:
        flat = condition.flat = flat_of((condition,))
    return flat


def _clauses(splits: Sequence[_Split], addresses: dict[Flat, int]) -> Clauses:
    return Clauses(
        np.array([addresses[term] for each in splits for term in each.terms], dtype=np.int64),
        np.array([ends for each in splits for ends in each.ends_clause], dtype=np.int64),
        np.cumsum([0, *(count for each in splits for count in each.counts)]),
    )


def _runs(sizes: Sequence[float], among: range, most: int) -> Iterator[slice]:
    """Cuts a range into runs whose sizes add up to no more than `most`, unless one alone is larger."""
    first, total = among.start, 0.0
    for at in among:
        total += sizes[at]
        if total > most and at > first:
            yield slice(first, at)
            first, total = at, sizes[at]
    yield slice(first, among.stop)
