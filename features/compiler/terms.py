"""Answers candidates of many shapes together, from the terms that their conditions are made of.

Whole rules seldom share a shape, but their terms do, and the very same terms come back in each generation.

1. Work out the terms that the cache lacks, grouped by their own shapes, and keep each as a row of bits.
2. Let the backend combine those rows, for all shapes in one call.
3. Read the values at the selected bars, again grouped by their own shapes.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Generic

import numpy as np
from numpy.typing import NDArray

from features.arrays import Ints
from features.compiler.backend import Answers, Backend, Call, Clauses
from features.compiler.batches import Batch, Term, batches_of
from features.compiler.cache import RowCache
from features.compiler.grouping import Mixed, Split

_Prepare = Callable[[Batch], Iterator[Call]]


class TermEvaluator(Generic[Answers]):
    def __init__(self, backend: Backend[Answers]) -> None:
        self._backend = backend
        self.cache: RowCache[tuple[bytes, Term]] = RowCache(backend.allocate_bits, backend.max_bit_rows)

    def answer(self, mixed: Mixed, spans: Ints, prepare: _Prepare) -> Iterator[tuple[NDArray[np.intp], Answers]]:
        backend, splits = self._backend, mixed.splits
        # At their largest, a candidate's answers take a row for each value.
        most = max(1, backend.max_answer_rows)
        rows = [max(len(each.values), most / backend.max_candidates) for each in splits]
        for piece in _runs([len(each.terms) for each in splits], range(len(splits)), backend.max_bit_rows):
            addresses = self._bit_rows(splits[piece], spans, prepare)
            for part in _runs(rows, range(piece.start, piece.stop), most):
                yield from self._select(mixed.members[part], splits[part], addresses, prepare)

    def _bit_rows(self, splits: Sequence[Split], spans: Ints, prepare: _Prepare) -> dict[Term, int]:
        """Makes sure that each term is in the cache, and returns their addresses."""
        cached, span = self.cache.rows, spans.tobytes()
        keys = [(span, term) for term in dict.fromkeys(chain.from_iterable(each.terms for each in splits))]
        in_use, missing = set(keys), []
        for key in keys:
            if key in cached:
                cached.move_to_end(key)
            else:
                missing.append(key[1])
        for call in chain.from_iterable(map(prepare, batches_of(missing))):
            rows = self.cache.take(len(call.members), in_use)
            self._backend.mark(call.program, call.addresses, call.constants, spans, np.array(rows))
            cached.update(((span, missing[at]), [row]) for at, row in zip(call.members.tolist(), rows, strict=True))
        return {key[1]: cached[key][0] for key in keys}

    def _select(
        self, members: NDArray[np.intp], splits: Sequence[Split], addresses: dict[Term, int], prepare: _Prepare
    ) -> Iterator[tuple[NDArray[np.intp], Answers]]:
        terms, ends_clause, counts, _, widths = (list(chain.from_iterable(each)) for each in zip(*splits, strict=True))
        rows = np.array([addresses[term] for term in terms], dtype=np.int64)
        clauses = Clauses(rows, np.array(ends_clause, dtype=np.int64), np.cumsum([0, *counts]))
        table = np.array(widths, dtype=np.int64).reshape(len(splits), -1)
        for run, answers in self._backend.combine(clauses, table):
            places = _places(table[run])
            for batch in batches_of(chain.from_iterable(each.values for each in splits[run])):
                ((value,),) = batch.shape.queries  # it is compiled as a value too, so that it is not split at its `&`
                for call in prepare(replace(batch, shape=batch.shape._replace(queries=((value, value),)))):
                    (formula,) = call.program.queries[0].values
                    self._backend.gather(formula, call.addresses, call.constants, places[call.members], answers)
            yield members[run], answers
            del answers  # before the next are made


def _places(widths: Ints) -> Ints:
    """Those of `Backend.gather`, for every value of every query in turn."""
    candidate, query, place = np.nonzero(widths[..., None] > np.arange(widths.max()))
    return np.column_stack([candidate, query, place, widths[candidate, query]])


def _runs(sizes: Sequence[float], among: range, most: int) -> Iterator[slice]:
    """Cuts a range into runs whose sizes add up to no more than `most`, unless one alone is larger."""
    first, total = among.start, 0.0
    for at in among:
        total += sizes[at]
        if total > most and at > first:
            yield slice(first, at)
            first, total = at, sizes[at]
    yield slice(first, among.stop)
