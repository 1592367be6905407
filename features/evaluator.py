"""Answers queries for many candidates at once, on any backend.

1. Group the candidates by shape, and compile each shape once.
2. Order a group so that neighbours need the same stored series, and cut it into pieces that fit in memory.
3. For a piece, compute the stored series that the cache lacks, each once.
4. Let the backend pick the bars at which each condition holds, and read the wanted values there.
"""

from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from typing import Generic

import numpy as np
from numpy.typing import NDArray

from features.backend import Answers, Backend, Floats, Ints, Selection
from features.batch import Batch, Query, group_by_shape
from features.host import HostOp
from features.program import Program, Stored, compile_program
from features.series import COLUMN, Operand

_Key = bytes
_WORTH_SHARING = 4  # candidates


class Evaluator(Generic[Answers]):
    def __init__(self, backend: Backend[Answers]) -> None:
        self._backend = backend
        self._cache: OrderedDict[_Key, list[int]] = OrderedDict()  # rows of stored series, least recently used first
        self._free: list[int] = []
        self._allocated = 0
        self._lengths: dict[str | None, int] = {None: backend.bars}  # of each scale

    def select(
        self, candidates: Iterable[Sequence[Query]], start: int = 0
    ) -> Iterator[tuple[NDArray[np.intp], Answers]]:
        """Yields the positions of some candidates with their answers from bar `start` on, until all have one."""
        for batch in group_by_shape(candidates):
            yield from self.answer(batch, start)

    def answer(self, batch: Batch, start: int) -> Iterator[tuple[NDArray[np.intp], Answers]]:
        """`select` for candidates of one shape."""
        program = compile_program(batch.shape, len(batch.members) >= _WORTH_SHARING)
        order = _neighbours_first(program, batch.constants)
        members, constants = batch.members[order], batch.constants[order]
        keys = [_keys(stored, constants) for stored in program.stored]
        for piece in self._pieces(program, keys, len(members)):
            addresses = self._prepare(program, [each[piece] for each in keys], constants[piece], len(members) == 1)
            yield members[piece], self._backend.select(program, addresses, constants[piece], start)

    def compute(self: "Evaluator[Selection]", series: Sequence[Operand]) -> Floats:
        """Every value of each series, as [bar, series]."""
        ((_, selection),) = self.select([[(1.0, *series)]])
        return selection.values.reshape(self._backend.bars, len(series))

    def _pieces(self, program: Program, keys: list[list[_Key]], count: int) -> Iterator[slice]:
        """Runs of candidates whose stored rows and answers, at their largest, fit the backend's budget together."""
        answer_rows = sum(len(query.values) for query in program.queries)
        owned = [(keys[i], stored.rows) for i, stored in enumerate(program.stored) if not _is_column(stored)]
        first = 0
        while first < count:
            seen: set[_Key] = set()
            rows, stop = 0, first
            while stop < min(count, first + self._backend.max_candidates):
                rows += answer_rows
                for each, width in owned:
                    if each[stop] not in seen:
                        seen.add(each[stop])
                        rows += width
                if rows > self._backend.max_rows and stop > first:
                    break
                stop += 1
            yield slice(first, stop)
            first = stop

    def _prepare(self, program: Program, keys: list[list[_Key]], constants: Floats, alone: bool) -> Ints:
        """Makes sure that every row which the queries read is computed, and returns each candidate's addresses."""
        missing, in_use = self._find_missing(program, keys, len(constants))
        addresses = np.zeros((len(constants), program.slots), dtype=np.int64)
        for stored, each, absent in zip(program.stored, keys, missing, strict=True):
            slots = slice(stored.slot, stored.slot + stored.rows)
            if _is_column(stored):
                addresses[:, slots] = self._backend.column(stored.op.removeprefix(COLUMN))
                continue
            todo = [candidate for key, candidate in absent.items() if key not in self._cache]
            fresh = {each[candidate]: self._take(stored.rows, in_use) for candidate in todo}
            unused = [0] * stored.rows  # whatever would read it is in the cache already
            addresses[:, slots] = [fresh.get(key) or self._cache.get(key, unused) for key in each]
            if todo:
                self._fill(stored, addresses[todo], constants[todo], alone)
                self._cache.update(fresh)  # only now, so that an interrupt cannot leave an unfilled row behind
        return addresses

    def _fill(self, stored: Stored, addresses: Ints, constants: Floats, alone: bool) -> None:
        op, backend = stored.op, self._backend
        if not isinstance(op, HostOp):
            backend.fill(stored, addresses, constants, self._lengths[stored.scale])
            return
        bars = self._lengths[None if op.scale else stored.scale]
        for rows, numbers in zip(addresses.tolist(), constants[:, stored.columns].tolist(), strict=True):
            inputs = [*(backend.read(rows[slot], bars) for slot in stored.sources), *numbers]
            values = op.function(*inputs)
            if op.check:
                op.check(values, *inputs, alone=alone)
            backend.write(rows[stored.slot], values)
            self._lengths[stored.scale] = len(values)

    def _find_missing(
        self, program: Program, keys: list[list[_Key]], count: int
    ) -> tuple[list[dict[_Key, int]], set[_Key]]:
        """For each stored entry, the keys to compute and a candidate that has each; and all the keys in use."""
        needed: list[set[int]] = [set() for _ in program.stored]
        for index in program.reads:
            needed[index].update(range(count))
        missing: list[dict[_Key, int]] = [{} for _ in program.stored]
        in_use: set[_Key] = set()
        for index in reversed(range(len(program.stored))):
            if _is_column(program.stored[index]):
                continue
            for key, candidate in {keys[index][candidate]: candidate for candidate in needed[index]}.items():
                in_use.add(key)
                if key in self._cache:
                    self._cache.move_to_end(key)
                else:
                    missing[index][key] = candidate
            for source in program.stored[index].reads:
                needed[source].update(missing[index].values())
        return missing, in_use

    def _take(self, rows: int, in_use: set[_Key]) -> list[int]:
        while len(self._free) < rows:
            oldest = next(iter(self._cache), None)
            if self._allocated < self._backend.max_rows or oldest is None or oldest in in_use:
                added = self._backend.allocate(rows)
                self._allocated += len(added)
                self._free += added
            else:
                self._free += self._cache.pop(oldest)
        return [self._free.pop() for _ in range(rows)]


def _is_column(stored: Stored) -> bool:
    return stored.op.startswith(COLUMN)


def _keys(stored: Stored, constants: Floats) -> list[_Key]:
    if not stored.key_columns:
        return [stored.signature] * len(constants)
    data, width = constants[:, stored.key_columns].tobytes(), 8 * len(stored.key_columns)
    return [stored.signature + data[at : at + width] for at in range(0, len(data), width)]


def _neighbours_first(program: Program, constants: Floats) -> NDArray[np.intp]:
    """An order of the candidates by the constants of their stored series, the costliest of those first."""
    costliest_last = sorted(program.stored, key=lambda stored: stored.rows)
    columns = [column for stored in costliest_last for column in stored.key_columns]
    return np.lexsort(constants[:, columns].T) if columns else np.arange(len(constants))
