"""The GPU's backend: owns memory on the card, and launches each kernel once for all the candidates of a call."""

import math

import numpy as np

from features.arrays import Floats, Ints
from features.compiler.backend import starts_of
from features.compiler.programs import ACROSS, LOOKBACKS, RECURRENCES, TABLE_KINDS, Program, Stored
from features.gpu.codegen import Generated, fill_source, scan_source, select_source
from features.gpu.runtime import BLOCK, DeviceArray, Gpu
from features.gpu.selection import DeviceSelection
from features.panel import LINE, Panel

MAX_CANDIDATES = 4096
_MOST_STRIPS = 2**17  # candidates times markets: the host lists the addresses of each
_MAX_ROWS = 2**15  # on short series, the bookkeeping of more would cost more than it saves
_ROWS_SHARE = 0.4  # of the budget. A batch's values can take as much again, and its bits a quarter of that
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
        most = min(MAX_CANDIDATES, _MOST_STRIPS // len(panel.markets))
        self.max_candidates = max(1, min(most, 4 * self.max_rows))  # four queries' bits are 1/16 of a row
        self._slabs: list[DeviceArray] = []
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

    def free_rows(self) -> None:
        """Every address that `allocate` has given becomes invalid."""
        self._slabs.clear()

    def bytes_held(self) -> int:
        arrays = [*self.columns.values(), *self._slabs, *([] if self._latest is None else [self._latest])]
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
        ranks, sizes = None, np.zeros((count, len(widths)), dtype=np.int64)
        if any(widths):
            ranks, totals = self._rank(bits)
            sizes = totals.T * widths
        starts, values = gpu.upload(starts_of(sizes)), gpu.empty((int(sizes.sum()),))
        if sizes.any():
            gpu.launch(code.source, "gather", threads, *inputs, words, bits, ranks, starts, values)
        conditions = [query.terms for query in program.queries]
        same_as = [conditions.index(terms) if terms else None for terms in conditions]
        return DeviceSelection(gpu, bits, starts, values, sizes, same_as, len(spans))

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
