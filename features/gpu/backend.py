"""The GPU's backend: owns memory on the card, and launches each kernel once for all the candidates of a call."""

import math

import numpy as np

from features.arrays import Floats, Ints
from features.compiler.backend import Clauses, on_each_market, starts_of
from features.compiler.programs import ACROSS, LOOKBACKS, RECURRENCES, TABLE_KINDS, Formula, Program, Stored
from features.gpu.codegen import Generated, fill_source, gather_source, scan_source, select_source
from features.gpu.runtime import BLOCK, DeviceArray, Gpu
from features.gpu.selection import DeviceSelection
from features.panel import LINE, Panel

MAX_CANDIDATES = 4096
_MOST_STRIPS = 2**17  # candidates times markets: the host lists the addresses of each
_MAX_ROWS = 2**15  # on short series, the bookkeeping of more would cost more than it saves
_ROWS_SHARE = 0.4  # of the budget. A batch's values can take as much again, and its bits a quarter of that
_BITS_SHARE = 0.05  # for the terms that are kept
_SLAB_BYTES = 2**30
_WARP = 32  # a kernel with a thread for each job has few threads, and small blocks spread them over the whole card


class GpuBackend:
    """Keeps the bars on the card, and sizes its cache and its batches to stay within `budget` more bytes."""

    max_thin_rows = 0

    def __init__(self, gpu: Gpu, panel: Panel, budget: int) -> None:
        self._gpu, self.panel, self._bars = gpu, panel, panel.bars
        self._row_length = _whole(panel.size, LINE) * LINE
        self.columns: dict[str, DeviceArray] = {}
        for name in panel.shared_columns:
            self.column(name)
        self.max_rows = min(_MAX_ROWS, int(_ROWS_SHARE * budget) // (8 * self._row_length))
        self.max_answer_rows = self.max_rows
        most = min(MAX_CANDIDATES, _MOST_STRIPS // len(panel.markets))
        self.max_candidates = max(1, min(most, 4 * self.max_rows))  # four queries' bits are 1/16 of a row
        self._bit_length = len(panel.markets) * _whole(self._bars, 64)
        self.max_bit_rows = min(_MAX_ROWS, int(_BITS_SHARE * budget) // (8 * self._bit_length))
        self._slabs: list[DeviceArray] = []
        self._bit_slabs: list[DeviceArray] = []
        self._latest: DeviceArray | None = None

    def column(self, key: str) -> int:
        if key not in self.columns:
            values = self.panel.column(key)
            self.columns[key] = self._gpu.upload(np.pad(values, (0, -len(values) % LINE)))
        return int(self.columns[key].data.ptr)

    def allocate(self, rows: int, thin: bool) -> list[int]:
        held = sum(slab.shape[0] for slab in self._slabs)
        rows = max(rows, min(held, self.max_rows - held, _SLAB_BYTES // (8 * self._row_length)))
        self._slabs.append(self._gpu.empty((rows, self._row_length)))
        return [self._slabs[-1].data.ptr + 8 * self._row_length * row for row in range(rows)]

    def allocate_bits(self, rows: int) -> list[int]:
        rows = max(rows, self.max_bit_rows // 16)
        self._bit_slabs.append(self._gpu.empty((rows, self._bit_length), np.uint64))
        return [self._bit_slabs[-1].data.ptr + 8 * self._bit_length * row for row in range(rows)]

    def free_rows(self) -> None:
        """Every address that it has allocated becomes invalid."""
        self._slabs.clear()
        self._bit_slabs.clear()

    def bytes_held(self) -> int:
        arrays = [
            *self.columns.values(),
            *self._slabs,
            *self._bit_slabs,
            *([] if self._latest is None else [self._latest]),
        ]
        return 8 * sum(math.prod(each.shape) for each in arrays)

    def fill(self, stored: Stored, addresses: Ints, constants: Floats, bars: int) -> None:
        gpu, jobs, op = self._gpu, len(addresses), stored.op
        if stored.formula:
            code = fill_source(stored.formula, stored.slot)
            gpu.launch(code.source, "fill", _threads(jobs, bars), *self._inputs(code, addresses, constants), bars)
            return
        if op in ACROSS:
            self._fill_across(ACROSS.index(op), addresses[:, stored.slots])
            return
        code = Generated(scan_source(), stored.slots, list(stored.columns))
        inputs = *self._inputs(code, addresses, constants), bars
        if op == "smooth":
            gpu.launch(code.source, "smooth", jobs, *inputs, block=_WARP)
        elif op in RECURRENCES:
            gpu.launch(code.source, "recurrences", jobs, *inputs, RECURRENCES.index(op), block=_WARP)
        elif op in LOOKBACKS:
            gpu.launch(code.source, "lookbacks", jobs * bars, *inputs, LOOKBACKS.index(op))
        else:
            anchors = _whole(bars, int(constants[:, stored.columns].min()))
            kind = TABLE_KINDS.index(op)
            gpu.launch(code.source, "tables", 2 * jobs * anchors, *inputs, kind, anchors, block=2 * _WARP)

    def _fill_across(self, kind: int, rows: Ints) -> None:
        gpu, panel = self._gpu, self.panel
        if self._latest is None:
            self._latest = gpu.upload(panel.latest)
        sizes = len(rows), panel.times, len(panel.markets)
        gpu.launch(
            scan_source(), "across", math.prod(sizes), gpu.upload(rows), self._latest, *sizes, panel.stride, kind
        )

    def read(self, address: int, bars: int) -> Floats:
        return self._gpu.download(self._row(address)[:bars])

    def write(self, address: int, values: Floats) -> None:
        self._gpu.overwrite(self._row(address)[: len(values)], values)

    def _row(self, address: int) -> DeviceArray:
        for slab in self._slabs:
            if 0 <= (row := (address - slab.data.ptr) // (8 * self._row_length)) < slab.shape[0]:
                return slab[row]
        return next(column for column in self.columns.values() if column.data.ptr == address)

    def select(self, program: Program, addresses: Ints, constants: Floats, spans: Ints) -> DeviceSelection:
        gpu, count, words = self._gpu, len(addresses), _whole(self._bars, 64)
        code, widths = select_source(program.queries), [len(query.values) for query in program.queries]
        addresses = np.hstack([addresses, np.tile(spans, (count // len(spans), 1))])
        inputs, threads = (*self._inputs(code, addresses, constants), self._bars), _threads(count, self._bars)
        bits = gpu.empty((len(widths), count, words), np.uint64)
        gpu.launch(code.source, "mark", threads, *inputs, words, bits)
        conditions = [query.terms for query in program.queries]
        same_as = [conditions.index(terms) if terms else None for terms in conditions]
        answers = self._answers(bits, np.array(widths), same_as)
        if answers.sizes.any():
            gpu.launch(
                code.source, "gather", threads, *inputs, words, bits, answers.ranks, answers.starts, answers.values
            )
        return answers

    def keep_bits(self, answers: DeviceSelection, rows: Ints) -> None:
        gpu, sizes = self._gpu, (len(rows), self._bit_length)
        gpu.launch(scan_source(), "keep_bits", math.prod(sizes), answers.bits, gpu.upload(rows), *sizes)

    def combine(self, clauses: Clauses, widths: Ints) -> DeviceSelection:
        gpu, (count, queries), markets = self._gpu, widths.shape, len(self.panel.markets)
        bits = gpu.empty((queries, count * markets, _whole(self._bars, 64)), np.uint64)
        sizes = queries, count, self._bit_length
        gpu.launch(scan_source(), "combine_bits", math.prod(sizes), *map(gpu.upload, clauses), bits, *sizes)
        has_terms = np.diff(clauses.bounds).reshape(widths.shape).sum(axis=0)
        same_as = [query if has_terms[query] else None for query in range(queries)]
        return self._answers(bits, np.repeat(widths, markets, axis=0), same_as)

    def gather(
        self, formula: Formula, addresses: Ints, constants: Floats, places: Ints, answers: DeviceSelection
    ) -> None:
        if not answers.sizes.any():
            return
        (queries, count, words), code = answers.bits.shape, gather_source(formula)
        entry, query, place, width = on_each_market(places, answers.markets).T
        firsts = starts_of(answers.sizes)[entry, query] + place
        inputs = self._inputs(code, np.column_stack([addresses, query * count + entry, firsts, width]), constants)
        arrays = answers.bits, answers.ranks, queries * count, answers.values
        self._gpu.launch(code.source, "gather", _threads(len(entry), self._bars), *inputs, self._bars, words, *arrays)

    def _answers(self, bits: DeviceArray, widths: Ints, same_as: list[int | None]) -> DeviceSelection:
        """With room for the values."""
        gpu, (queries, count, _) = self._gpu, bits.shape
        ranks, sizes = None, np.zeros((count, queries), dtype=np.int64)
        if widths.any():
            ranks, totals = self._rank(bits)
            sizes = totals.T * widths
        starts, values = gpu.upload(starts_of(sizes)), gpu.empty((int(sizes.sum()),))
        return DeviceSelection(gpu, bits, starts, values, sizes, same_as, len(self.panel.markets), ranks)

    def _rank(self, bits: DeviceArray) -> tuple[DeviceArray, Ints]:
        """How many bits are set before each line of them; and on the host, in all, as [query, candidate]."""
        gpu, (queries, count, words) = self._gpu, bits.shape
        strips, lines = queries * count, _whole(words, LINE)
        ranks, totals = gpu.empty((lines, strips), np.int64), gpu.empty((queries, count), np.int64)
        gpu.launch(scan_source(), "count_lines", lines * strips, bits, ranks, strips, words)
        gpu.launch(scan_source(), "rank_lines", strips, ranks, totals, strips, lines, block=_WARP)
        return ranks, gpu.download(totals)

    def _inputs(self, code: Generated, addresses: Ints, constants: Floats) -> tuple[DeviceArray, DeviceArray, int]:
        """The three arguments that the kernels start with."""
        upload = self._gpu.upload
        return upload(addresses[:, code.slots]), upload(constants[:, code.columns]), len(addresses)


def _threads(candidates: int, bars: int) -> int:
    return candidates * _whole(bars, BLOCK) * BLOCK


def _whole(count: int, size: int) -> int:
    """How many pieces of that size it takes to hold `count`."""
    return -(-count // size)
