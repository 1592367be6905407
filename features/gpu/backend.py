"""The GPU's backend: turns the evaluator's calls into queued jobs, and cuts the answers to fit the card."""

import sys
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from features.arrays import Floats, Ints
from features.compiler.backend import Clauses, on_each_market, starts_of
from features.compiler.programs import (
    ACROSS,
    CHECKPOINTS,
    LOOKBACKS,
    RECURRENCES,
    TABLE_KINDS,
    Formula,
    Program,
    Stored,
)
from features.gpu.codegen import Terms, fused_source, interpreter_source, routine_of, scan_source
from features.gpu.queue import LaunchQueue, Work
from features.gpu.rows import Rows, whole
from features.gpu.runtime import WARP, DeviceArray, Gpu
from features.gpu.selection import DeviceSelection, row_addresses, runs_of
from features.panel import LINE, Panel

MAX_CANDIDATES = 4096
WORTH_FUSING = 2**31
"""The candidate-bars of one shape that are expected to repay the tenth of a second that compiling it takes."""
_MOST_SOURCES = 64  # CuPy never unloads what it has compiled
_MOST_STRIPS = 2**17  # candidates times markets: the host lists the addresses of each


class _Inputs(NamedTuple):
    """Those of some candidates, once for each market."""

    addresses: Ints
    constants: Floats
    fused: tuple[Terms, ...] = ()
    """The routines of their shape, if it has its own kernel."""

    def part(self, candidates: slice, markets: int) -> "_Inputs":
        entries = slice(candidates.start * markets, candidates.stop * markets)
        return _Inputs(self.addresses[entries], self.constants[entries], self.fused)


class GpuBackend:
    """Stays within `budget` bytes beyond the bars. Its answers are complete only once the queue has been flushed."""

    max_answer_rows = sys.maxsize  # it cuts the answers itself, when it has counted them

    def __init__(self, gpu: Gpu, panel: Panel, budget: int, worth_fusing: int = WORTH_FUSING) -> None:
        self._gpu, self.panel, self._worth_fusing = gpu, panel, worth_fusing
        self._markets, self._words = len(panel.markets), whole(panel.bars, 64)
        self.rows, self.queue = Rows(gpu, panel, budget), LaunchQueue(gpu)
        self.max_rows, self.max_thin_rows = self.rows.series.most, self.rows.checkpoints.most
        self.max_bit_rows = self.rows.terms.most
        self.max_candidates = max(1, min(MAX_CANDIDATES, _MOST_STRIPS // self._markets))
        self._call_bytes = self.rows.answer_bytes // 4  # for bits, and again for values. Half waits to be traded
        self._seen = Counter[tuple[Terms, ...]]()

    def column(self, key: str) -> int:
        return int(self.rows.column(key).data.ptr)

    def allocate(self, rows: int, thin: bool) -> list[int]:
        return (self.rows.checkpoints if thin else self.rows.series).allocate(rows)

    def allocate_bits(self, rows: int) -> list[int]:
        return self.rows.terms.allocate(rows)

    def fill(self, stored: Stored, addresses: Ints, constants: Floats, bars: int) -> None:
        # A row is known by the address of its first market's part.
        firsts = addresses[:: self._markets if stored.scale.market is None and stored.op not in ACROSS else 1]
        if stored.formula:
            target = addresses[:, [stored.slot]]
            works = [self._run("fill", (stored.formula,), _Inputs(addresses, constants), target, bars)]
            reads = firsts[:, routine_of((stored.formula,)).slots]
        else:
            works = list(self._scans(stored.op, addresses[:, stored.slots], constants[:, stored.columns], bars))
            reads = firsts[:, stored.sources]
        self.queue.add(works, _distinct(reads), _distinct(firsts[:, stored.slot : stored.slot + stored.rows]))

    def read(self, address: int, bars: int) -> Floats:
        self.queue.before_reading(address)
        return self._gpu.download(self.rows.at(address)[:bars])

    def write(self, address: int, values: Floats) -> None:
        self.queue.before_writing(address)
        self._gpu.overwrite(self.rows.at(address)[: len(values)], values)

    def select(
        self, program: Program, addresses: Ints, constants: Floats, spans: Ints
    ) -> Iterator[tuple[slice, DeviceSelection]]:
        conditions = list(dict.fromkeys(query.terms for query in program.queries if query.terms))
        plane_of = [conditions.index(query.terms) if query.terms else None for query in program.queries]
        values = [
            (at, place, each) for at, query in enumerate(program.queries) for place, each in enumerate(query.values)
        ]
        widths = np.tile([len(query.values) for query in program.queries], (len(addresses), 1))
        fused = self._fuse([*conditions, *((formula,) for *_, formula in values)], len(addresses))
        inputs, markets = _Inputs(addresses, constants, fused), self._markets
        for part, bits in self._new_bits(len(conditions), len(addresses) // markets):
            for plane, terms in enumerate(conditions):
                self._mark(terms, inputs.part(part, markets), row_addresses(bits[plane]), spans)
            for run, answers in self._answers(part, bits, plane_of, widths):
                entries = np.arange(len(answers.sizes))
                for query, place, formula in values:
                    self._gather(formula, inputs.part(run, markets), answers, entries, query, place, widths[0, query])
                yield run, answers
                del answers  # before the next are made, here and below
            del bits

    def mark(self, program: Program, addresses: Ints, constants: Floats, spans: Ints, rows: Ints) -> None:
        strips = rows[:, None] + 8 * self._words * np.arange(self._markets)
        self._mark(program.queries[0].terms, _Inputs(addresses, constants), strips.ravel(), spans)

    def combine(self, clauses: Clauses, widths: Ints) -> Iterator[tuple[slice, DeviceSelection]]:
        gpu, length = self._gpu, self.rows.terms.length
        bounds = np.column_stack([clauses.bounds[:-1], clauses.bounds[1:]]).reshape(*widths.shape, 2)
        used = np.flatnonzero(np.diff(bounds).any(axis=(0, 2))).tolist()
        plane_of = [used.index(query) if query in used else None for query in range(widths.shape[1])]
        self.queue.flush()
        terms = gpu.upload(clauses.rows), gpu.upload(clauses.ends_clause)
        for part, bits in self._new_bits(len(used), len(widths)):
            if strips := len(used) * (part.stop - part.start):
                own = gpu.upload(bounds[part, used].swapaxes(0, 1))
                gpu.launch(scan_source(), "combine_bits", strips * length, *terms, own, bits, strips, length)
            yield from self._answers(part, bits, plane_of, np.repeat(widths, self._markets, axis=0))
            del bits

    def gather(
        self, formula: Formula, addresses: Ints, constants: Floats, places: Ints, answers: DeviceSelection
    ) -> None:
        self._gather(formula, _Inputs(addresses, constants), answers, *on_each_market(places, self._markets).T)

    def _scans(self, op: str, rows: Ints, constants: Floats, bars: int) -> Iterator[Work]:
        def work(kernel: str, *code: int, size: int = bars, steps: float = 1, state: int = 0) -> Work:
            padded = np.hstack([constants, np.zeros((len(rows), state))])
            return Work(scan_source(), kernel, rows, padded, np.array(code), size, int(steps))

        if op in ("smooth", CHECKPOINTS):
            yield work("smooth", int(op == CHECKPOINTS), state=2)
        elif op in RECURRENCES:
            yield work("recurrences", RECURRENCES.index(op), state=1)
        elif op in LOOKBACKS:
            yield work("lookbacks", LOOKBACKS.index(op), steps=min(bars, constants.max(initial=1)))
        elif op in ACROSS:
            clock = self.rows.latest().data.ptr, self.panel.times, self._markets, self.panel.stride
            yield work("across", ACROSS.index(op), *clock, size=self.panel.times * self._markets, steps=self._markets)
        else:
            anchors = whole(bars, int(constants.min()))
            for is_ahead in (0, 1):
                yield work(
                    "tables", TABLE_KINDS.index(op), bars, is_ahead, size=anchors, steps=min(bars, constants.max())
                )

    def _fuse(self, routines: list[Terms], strips: int) -> tuple[Terms, ...]:
        """The routines of a shape, once it has had enough work to repay a kernel of its own; until then none."""
        shape = tuple(dict.fromkeys(routine_of(each).terms for each in routines))
        if len(self._seen) > 16 * _MOST_SOURCES:
            self._seen.clear()
        self._seen[shape] += strips * self.panel.bars
        if self._seen[shape] < self._worth_fusing:
            return ()
        return shape if len(self._gpu.sources | {fused_source(shape)}) <= _MOST_SOURCES else ()

    def _run(self, kernel: str, terms: Terms, inputs: _Inputs, own: Ints, size: int, bars_each: int = 1) -> Work:
        """`own` has what the kernel wants before the rows of the formula."""
        routine = routine_of(terms)
        if inputs.fused or routine.code is None:
            shape = inputs.fused or (routine.terms,)
            source, code = fused_source(shape), np.array([shape.index(routine.terms)])
        else:
            source, code = interpreter_source(), routine.code
        rows, steps = np.hstack([own, inputs.addresses[:, routine.slots]]), bars_each * sum(map(len, terms))
        return Work(source, kernel, rows, inputs.constants[:, routine.columns], code, size, steps)

    def _ask(self, kernel: str, terms: Terms, inputs: _Inputs, own: Ints, size: int, bars_each: int) -> None:
        work = self._run(kernel, terms, inputs, own, size, bars_each)
        self.queue.add([work], _distinct(inputs.addresses[:: self._markets, routine_of(terms).slots]))

    def _mark(self, terms: Terms, inputs: _Inputs, strips: Ints, spans: Ints) -> None:
        own = np.column_stack([strips, np.tile(spans, (len(strips) // self._markets, 1))])
        self._ask("mark", terms, inputs, own, 64 * self._words, 1)

    def _gather(self, formula: Formula, inputs: _Inputs, answers: DeviceSelection, *places: Ints | int) -> None:
        """`places` are the entry, the query, the place and the width, as in `gather`."""
        if answers.sizes.any():
            entry, query, place, width = np.broadcast_arrays(*places)
            strips, ranks = (answers.addresses(each)[entry, query] for each in (answers.planes, answers.ranks))
            firsts = answers.values.data.ptr + 8 * (starts_of(answers.sizes)[entry, query] + place)
            targets = np.where(answers.sizes[entry, query], firsts, 0)
            self._ask("gather", (formula,), inputs, np.column_stack([strips, ranks, targets, width]), self._words, 64)

    def _new_bits(self, planes: int, count: int) -> Iterator[tuple[slice, DeviceArray]]:
        """Runs of the candidates, each with room for its bits as [plane, candidate and market, word]."""
        each = 8 * planes * self._markets * (self._words + whole(self._words, LINE))
        for part in runs_of(np.full(count, each), count, self._call_bytes):
            yield part, self._gpu.empty((planes, (part.stop - part.start) * self._markets, self._words), np.uint64)

    def _answers(
        self, part: slice, bits: DeviceArray, plane_of: list[int | None], widths: Ints
    ) -> Iterator[tuple[slice, DeviceSelection]]:
        """Runs of the candidates in `part`, each with room for just the values that it has."""
        gpu, markets, (planes, count, words) = self._gpu, self._markets, bits.shape
        sizes, tables = widths[part.start * markets : part.stop * markets], [bits]
        if sizes.any():
            lines, strips = whole(words, LINE), planes * count
            ranks, totals = gpu.empty((planes, count, lines), np.int64), gpu.empty((planes, count), np.int64)
            self.queue.flush()
            gpu.launch(scan_source(), "rank_lines", strips, bits, ranks, totals, strips, words, lines, block=WARP)
            sizes = sizes * gpu.download(totals)[[plane or 0 for plane in plane_of]].T
            tables.append(ranks)
        for run in runs_of(8 * sizes.reshape(count // markets, -1).sum(axis=1), count, self._call_bytes):
            entries = slice(run.start * markets, run.stop * markets)
            own, *own_ranks = ([table[plane, entries] for plane in range(planes)] for table in tables)
            room = int(sizes[entries].sum())
            yield (
                slice(part.start + run.start, part.start + run.stop),
                DeviceSelection(gpu, own, plane_of, words, sizes[entries], gpu.empty((room,)), markets, *own_ranks),
            )


def _distinct(addresses: Ints) -> set[int]:
    return set(addresses.ravel().tolist())
