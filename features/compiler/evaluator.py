"""Answers queries for many candidates at once, on any backend.

1. Group the candidates by shape, and compile each shape once.
2. Order a group so that neighbours need the same stored series, and cut it into pieces that fit in memory.
3. For a piece, compute the stored series that the cache lacks, each once.
4. Let the backend pick the bars at which each condition holds, and read the wanted values there.

Candidates whose shapes are too many and too rare to repay that are answered from their terms (`terms.py`).
"""

from bisect import bisect
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from operator import gt, le
from typing import Generic

import numpy as np
from numpy.typing import NDArray

from features.arrays import Floats, Ints
from features.compiler.backend import Answers, Backend, Call, Selection
from features.compiler.batches import Batch, Query
from features.compiler.cache import RowCache
from features.compiler.grouping import Mixed, group
from features.compiler.programs import ACROSS, CHECKPOINTS, Program, Stored, compile_program
from features.compiler.python_rows import PythonRows
from features.compiler.terms import TermEvaluator
from features.python_ops import PythonOp
from features.series import COLUMN, Operand

Key = bytes
_WORTH_SHARING = 4  # candidates


class Evaluator(Generic[Answers]):
    def __init__(self, backend: Backend[Answers]) -> None:
        self._backend = backend
        self._caches = (
            RowCache[Key](partial(backend.allocate, thin=False), backend.max_rows),
            RowCache[Key](partial(backend.allocate, thin=True), backend.max_thin_rows),
        )
        self._terms = TermEvaluator(backend)
        self._seen: dict[bytes, Counter[Key]] = {}  # for each average, until it has had many windows
        self._panel, self._python = backend.panel, PythonRows(backend)
        # Checkpoints pay only if many averages have one source. With several markets, thin rows serve the named ones.
        self._has_checkpoints = backend.max_thin_rows > 0 and len(self._panel.markets) == 1
        self._thins_named = backend.max_thin_rows > 0 and not self._has_checkpoints

    @property
    def bit_rows(self) -> int:
        """How many it holds."""
        return len(self._terms.cache.rows)

    def select(
        self, candidates: Iterable[Sequence[Query]], start: int | Ints = 0
    ) -> Iterator[tuple[NDArray[np.intp], Answers]]:
        """Yields the positions of some candidates with their answers from bar `start` on, until all have one.

        `start` may be a bar for each market.
        """
        for batch in group(candidates):
            yield from self.answer(batch, start)

    def answer(self, batch: Batch | Mixed, start: int | Ints) -> Iterator[tuple[NDArray[np.intp], Answers]]:
        """`select` for one group of candidates."""
        spans = np.empty((len(self._panel.markets), 2), dtype=np.int64)
        spans[:, 0], spans[:, 1] = start, self._panel.lengths
        if isinstance(batch, Mixed):
            yield from self._terms.answer(batch, spans, self._calls)
            return
        for call in self._calls(batch, alone=len(batch.members) == 1):
            for run, answers in self._backend.select(call.program, call.addresses, call.constants, spans):
                yield call.members[run], answers
                del answers  # before the next are made

    def compute(self: "Evaluator[Selection]", series: Sequence[Operand]) -> Floats:
        """Every value of each series, as [bar, series]. The bars of several markets follow each other."""
        ((_, selection),) = self.select([[(1.0, *series)]])
        return selection.values.reshape(self._panel.lengths.sum(), len(series))

    def compute_each(self: "Evaluator[Selection]", series: Sequence[Operand]) -> list[Floats]:
        """The same, with a table for each market."""
        return np.split(self.compute(series), self._panel.lengths.cumsum()[:-1])

    def _calls(self, batch: Batch, alone: bool = False) -> Iterator[Call]:
        """The rows of each stay computed until the next is asked for."""
        program = self._compile(batch)
        order = _neighbours_first(program, batch.constants)
        members, constants = batch.members[order], batch.constants[order]
        keys = [_keys(stored, constants) for stored in program.stored]
        # At their largest, a candidate's answers take a row for each value.
        step = max(1, self._backend.max_answer_rows // max(1, sum(len(query.values) for query in program.queries)))
        for piece in self._pieces(program, keys, len(members)):
            addresses = self._prepare(program, [each[piece] for each in keys], constants[piece], alone)
            for at in range(0, len(addresses), step):
                part = slice(piece.start + at, min(piece.start + at + step, piece.stop))
                inputs = self._on_each_market(program, addresses[at : at + step], constants[part])
                yield Call(members[part], program, *inputs)

    def _compile(self, batch: Batch) -> Program:
        """An average that keeps coming back with the same few windows is worth its whole rows."""
        options = batch.shape, len(batch.members) >= _WORTH_SHARING, self._has_checkpoints
        few, whole = self._backend.max_rows // 4, set()
        for stored in compile_program(*options, frozenset()).stored:  # spelt as below, to share its cache entry
            if stored.op == CHECKPOINTS and len(seen := self._seen.setdefault(stored.signature, Counter())) <= few:
                seen.update(_keys(stored, batch.constants))
                if len(seen) <= min(few, seen.total() // 4):
                    whole.add(stored.signature)
        return compile_program(*options, frozenset(whole))

    def _is_thin(self, stored: Stored) -> bool:
        return stored.scale.market is not None if self._thins_named else stored.op == CHECKPOINTS

    def _pieces(self, program: Program, keys: list[list[Key]], count: int) -> Iterator[slice]:
        """Runs of candidates whose stored rows fit the caches together, or are no more than one of them needs."""
        owned = [(each, stored) for each, stored in zip(keys, program.stored, strict=True) if not _is_column(stored)]

        def rows(first: int, stop: int) -> list[int]:
            counts = [0, 0]
            for each, stored in owned:
                counts[self._is_thin(stored)] += stored.rows * len(set(each[first:stop]))
            return counts

        limits = list(map(max, rows(0, 1), (cache.size for cache in self._caches)))
        first = 0
        while first < count:
            stop = min(count, first + self._backend.max_candidates)
            if not all(map(le, rows(first, stop), limits)):
                stop = first + bisect(range(first + 1, stop), False, key=lambda n: any(map(gt, rows(first, n), limits)))
            yield slice(first, stop)
            first = stop

    def _prepare(self, program: Program, keys: list[list[Key]], constants: Floats, alone: bool) -> Ints:
        """Makes sure that every row which the queries read is computed, and returns each candidate's addresses."""
        missing, in_use = self._find_missing(program, keys)
        addresses = np.zeros((len(constants), program.slots), dtype=np.int64)
        for stored, each, absent in zip(program.stored, keys, missing, strict=True):
            slots, cache = slice(stored.slot, stored.slot + stored.rows), self._caches[self._is_thin(stored)]
            if _is_column(stored):
                addresses[:, slots] = self._backend.column(stored.op.removeprefix(COLUMN))
                continue
            todo = [candidate for key, candidate in absent.items() if key not in cache.rows]
            fresh = {each[candidate]: cache.take(stored.rows, in_use) for candidate in todo}
            unused = [0] * stored.rows  # whatever would read it is in the cache already
            places = {key: place for place, key in enumerate(set(each))}
            rows = np.array([fresh.get(key) or cache.rows.get(key, unused) for key in places])
            addresses[:, slots] = rows[list(map(places.__getitem__, each))] if len(rows) > 1 else rows
            if todo:
                self._fill(program, stored, addresses[todo], constants[todo], alone)
                cache.rows.update(fresh)  # only now, so that an interrupt cannot leave an unfilled row behind
        return addresses

    def _fill(self, program: Program, stored: Stored, addresses: Ints, constants: Floats, alone: bool) -> None:
        if isinstance(stored.op, PythonOp):
            for rows, numbers in zip(addresses.tolist(), constants[:, stored.columns].tolist(), strict=True):
                self._python.fill(stored.op, stored, rows, numbers, alone)
            return
        if stored.scale.market is None and stored.op not in ACROSS:
            addresses, constants = self._on_each_market(program, addresses, constants)
        self._backend.fill(stored, addresses, constants, max(1, *self._python.lengths(stored.scale)))

    def _on_each_market(self, program: Program, addresses: Ints, constants: Floats) -> tuple[Ints, Floats]:
        """Each candidate once for each market, with the addresses of that market's part of its rows."""
        count = len(self._panel.markets)
        if count == 1:
            return addresses, constants
        offsets = np.outer(8 * self._panel.stride * np.arange(count), np.array(program.is_of_each_market, dtype=int))
        each = (addresses[:, None] + offsets).reshape(len(addresses) * count, program.slots)
        return each, np.repeat(constants, count, axis=0)

    def _find_missing(self, program: Program, keys: list[list[Key]]) -> tuple[list[dict[Key, int]], set[Key]]:
        """For each stored entry, the keys to compute and a candidate that has each; and all the keys in use."""
        needed: list[dict[Key, int]] = [{} for _ in program.stored]
        for index in program.reads:
            needed[index].update(zip(keys[index], range(len(keys[index])), strict=True))
        missing: list[dict[Key, int]] = [{} for _ in program.stored]
        for index, stored in reversed(list(enumerate(program.stored))):
            if _is_column(stored):
                continue
            cached = self._caches[self._is_thin(stored)].rows
            for key, candidate in needed[index].items():
                if key in cached:
                    cached.move_to_end(key)
                else:
                    missing[index][key] = candidate
            for source in stored.reads:
                needed[source].update({keys[source][candidate]: candidate for candidate in missing[index].values()})
        return missing, set().union(*needed)


def _is_column(stored: Stored) -> bool:
    return stored.op.startswith(COLUMN)


def _keys(stored: Stored, constants: Floats) -> list[Key]:
    if not stored.key_columns:
        return [stored.signature] * len(constants)
    data, width = constants[:, stored.key_columns].tobytes(), 8 * len(stored.key_columns)
    return [stored.signature + data[at : at + width] for at in range(0, len(data), width)]


def _neighbours_first(program: Program, constants: Floats) -> NDArray[np.intp]:
    """An order of the candidates by the constants of their stored series, the costliest of those first."""
    costliest_last = sorted(program.stored, key=lambda stored: stored.rows)
    columns = [column for stored in costliest_last for column in stored.key_columns]
    return np.lexsort(constants[:, columns].T) if columns else np.arange(len(constants))
