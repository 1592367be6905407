"""The CPU's backend: owns the memory, and calls the kernels."""

import ctypes
import weakref
from collections import deque
from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from features.arrays import Floats, Ints
from features.compiler.backend import Clauses, Selection, on_each_market, starts_of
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
from features.cpu import across, bit_rows, conditions, scans, smoothing
from features.cpu.bytecode import assemble
from features.cpu.interpreter import TILE, Machine, run_steps
from features.panel import Panel, as_panel
from features.vectors import WIDTH

CACHE_BYTES = 512 * 2**20
CACHE_ROWS = 128  # touching fresh memory costs more than computing a row again, so short series stop well below that
BIT_BYTES, BIT_ROWS = 64 * 2**20, 8192  # the most for terms, besides those
_MOST_CANDIDATES, _MOST_STRIPS = 128, 8192  # in one call; a strip is one candidate on one market
_ANSWER_BYTES = 96 * 2**20  # for several markets, whose values may well be wanted at every bar
_SLAB_BYTES = 8 * 2**20  # large enough for NumPy to ask for huge pages
_spare_slabs: deque[Floats] = deque(maxlen=6)
_ONES_AND_ZEROS = np.repeat([1.0, 0.0], TILE)
_SCANS = (TABLE_KINDS, scans.fill_tables), (RECURRENCES, scans.fill_recurrences), (LOOKBACKS, scans.fill_lookbacks)


def cache_bytes(panel: Panel) -> int:
    """The most that the cache holds, unless one candidate needs more."""
    return sum(8 * length * rows for length, rows in _pools(panel))


def _pools(panel: Panel) -> list[tuple[int, int]]:
    """The length, in whole cache lines, and the number of the rows; and of the thin rows."""
    if len(panel.markets) == 1:
        room, thin = 3 * CACHE_BYTES // 4, smoothing.HEADER + panel.size // smoothing.STRIDE + 1
    else:  # it leaves room for the columns and the answers, which are as large as rows
        room, thin = CACHE_BYTES // 2, max(1, *(each.bars for each in panel.named.values()))
    full, thin = (panel.size + 7) & -8, (thin + 7) & -8
    return [
        (full, min(CACHE_ROWS, room // (8 * full))),
        (thin, min(4 * CACHE_ROWS, CACHE_BYTES // 4 // (8 * thin))),
    ]


class CpuBackend:
    def __init__(self, bars: Panel | Mapping[str, Floats]) -> None:
        self.panel = as_panel(bars)
        self._bars, markets = self.panel.bars, len(self.panel.markets)
        self._columns: dict[str, tuple[int, Floats]] = {}  # with their addresses
        self._pools = _pools(self.panel)
        self.max_rows, self.max_thin_rows = (rows for _, rows in self._pools)
        answer_rows = _ANSWER_BYTES // (8 * self.panel.size)
        self.max_answer_rows = self.max_rows if markets == 1 else min(self.max_rows, answer_rows)
        self._words = (self._bars + 63) // 64
        self.max_bit_rows = min(BIT_ROWS, BIT_BYTES // (8 * self._words * markets))
        self.max_candidates = max(1, min(_MOST_CANDIDATES, _MOST_STRIPS // markets))
        self._slabs: list[Floats] = []
        self._registers = np.empty(0)
        self._tables: tuple[Ints, ...] = ()  # kept alive for the machine in use

    def column(self, key: str) -> int:
        if key not in self._columns:
            values = self.panel.column(key)
            self._columns[key] = int(values.ctypes.data), values
        return self._columns[key][0]

    def allocate(self, rows: int, thin: bool) -> list[int]:
        length, most = self._pools[thin]
        rows = max(rows, min(most, _SLAB_BYTES // (8 * length)))
        self._slabs.append(self._memory(rows * length + 8))
        first = _aligned(self._slabs[-1])
        return list(range(first + 8 * length * (rows - 1), first - 1, -8 * length))

    def allocate_bits(self, rows: int) -> list[int]:
        length = self._words * len(self.panel.markets)
        self._slabs.append(np.empty((max(rows, self.max_bit_rows // 16), length)))
        return [self._slabs[-1].ctypes.data + 8 * length * row for row in range(len(self._slabs[-1]))]

    def fill(self, stored: Stored, addresses: Ints, constants: Floats, bars: int) -> None:
        if stored.formula:
            places = np.zeros((len(addresses), 3), dtype=np.int64)
            places[:, 1], places[:, 2] = addresses[:, stored.slot], 1
            conditions.read_values(self._machine((stored.formula,)), addresses, constants, places, 1, bars)
        elif stored.op in ("smooth", CHECKPOINTS):
            thin = stored.op == CHECKPOINTS
            kernel, lanes = (smoothing.fill_checkpoints, WIDTH) if thin else (smoothing.fill_smooth, smoothing.LANES)
            jobs = np.minimum(np.arange(len(addresses) + -len(addresses) % lanes), len(addresses) - 1)
            rows, numbers = addresses[jobs][:, stored.slots[1:]], constants[jobs][:, stored.columns]
            kernel(np.ascontiguousarray(rows.T), np.ascontiguousarray(numbers.T), bars, np.empty((2, len(jobs))))
        elif stored.op in ACROSS:
            self._fill_across(ACROSS.index(stored.op), addresses[:, stored.slots])
        else:
            kinds, scan = next((kinds, scan) for kinds, scan in _SCANS if stored.op in kinds)
            rows = np.ascontiguousarray(addresses[:, stored.slots])
            scan(kinds.index(stored.op), rows, np.ascontiguousarray(constants[:, stored.columns]), bars)

    def read(self, address: int, bars: int) -> Floats:
        return np.asarray((ctypes.c_double * bars).from_address(address), dtype=np.float64)

    def write(self, address: int, values: Floats) -> None:
        self.read(address, len(values))[:] = values

    def select(
        self, program: Program, addresses: Ints, constants: Floats, spans: Ints
    ) -> list[tuple[slice, Selection]]:
        terms, queries, repeats = _conditions(program)
        bits = np.zeros((len(addresses), len(program.queries), self._words), dtype=np.uint64)
        if terms:
            plans = np.empty((len(addresses), len(terms), 3), dtype=np.int64)
            conditions.mark_bars(self._machine(terms), addresses, constants, queries, spans, bits, plans)
        for query, earlier in repeats:
            bits[:, query] = bits[:, earlier]
        sizes = np.zeros(bits.shape[:2], dtype=np.int64)
        valued = [(index, query.values) for index, query in enumerate(program.queries) if query.values]
        for index, formulas in valued:
            sizes[:, index] = np.bitwise_count(bits[:, index]).sum(axis=1, dtype=np.int64) * len(formulas)
        starts = starts_of(sizes)
        values = np.empty(sizes.sum())
        for index, formulas in valued:
            strips = bits[0, index].ctypes.data + bits.strides[0] * np.arange(len(bits))
            places = np.column_stack(
                [strips, values.ctypes.data + 8 * starts[:, index], np.full(len(bits), len(formulas))]
            )
            conditions.read_values(self._machine(formulas), addresses, constants, places, len(formulas), self._bars)
        return [(slice(None), Selection(bits, starts, values))]

    def mark(self, program: Program, addresses: Ints, constants: Floats, spans: Ints, rows: Ints) -> None:
        ((_, answers),) = self.select(program, addresses, constants, spans)
        bit_rows.keep_bits(answers.bits, rows)

    def combine(self, clauses: Clauses, widths: Ints) -> list[tuple[slice, Selection]]:
        sizes = np.repeat(widths, len(self.panel.markets), axis=0)
        bits = np.empty((*sizes.shape, self._words), dtype=np.uint64)
        bit_rows.combine_bits(*clauses, np.zeros(self._words, dtype=np.uint64), bits, sizes)
        return [(slice(None), Selection(bits, starts_of(sizes), np.empty(sizes.sum())))]

    def gather(self, formula: Formula, addresses: Ints, constants: Floats, places: Ints, answers: Selection) -> None:
        (bits, starts, values), (entry, query, place, width) = (
            answers,
            on_each_market(places, len(self.panel.markets)).T,
        )
        strips = bits.ctypes.data + bits.strides[0] * entry + bits.strides[1] * query
        targets = np.column_stack([strips, values.ctypes.data + 8 * (starts[entry, query] + place), width])
        conditions.read_values(self._machine((formula,)), addresses, constants, targets, 1, self._bars)

    def _fill_across(self, kind: int, rows: Ints) -> None:
        """A second source says which bars are wanted, and so at which times."""
        panel, markets = self.panel, len(self.panel.markets)
        scratch = np.empty((2, markets)), np.empty((4, across.BUCKETS * markets + 2), dtype=np.int64)
        masks = np.where(rows[:, 1] == rows[:, 0], 0, rows[:, 1])
        for mask in set(masks.tolist()):
            times = panel.times_of(self.read(mask, markets * panel.stride) == 1.0) if mask else np.arange(panel.times)
            across.fill_across(
                kind, np.ascontiguousarray(rows[masks == mask]), panel.latest, panel.stride, times, *scratch
            )

    def _memory(self, floats: int) -> Floats:
        """Slabs of the usual size pass from one backend to the next, since the system clears new ones page by page."""
        usual = _SLAB_BYTES // 8 + 8
        if not usual // 2 < floats <= usual:
            return np.empty(floats)
        try:
            slab = _spare_slabs.pop()
        except IndexError:
            slab = np.empty(usual)
        weakref.finalize(self, _spare_slabs.append, slab)
        return slab[:floats]

    def _machine(self, formulas: tuple[Formula, ...]) -> Machine:
        """Valid until the next call."""
        code, steps, table = assemble(formulas)
        if len(self._registers) < (len(code) + 3) * TILE + 8:
            self._registers = np.empty((len(code) + 3) * TILE + 8)
        registers, self._tables = _aligned(self._registers), (code.copy(), steps, table)
        self.write(registers + 8 * TILE * len(code), _ONES_AND_ZEROS)
        code_at, steps_at, table_at = (each.ctypes.data for each in self._tables)
        return Machine(
            run_steps(), code_at, steps_at, table_at, registers, registers + 8 * TILE * (len(code) + 2), len(code)
        )


def _aligned(array: Floats) -> int:
    """The first address in the array that starts a cache line."""
    return int(array.ctypes.data + 63) & -64


@lru_cache(maxsize=256)
def _conditions(program: Program) -> tuple[tuple[Formula, ...], Ints, list[tuple[int, int]]]:
    """All the terms; the `queries` of `mark_bars`; and (query, earlier one) where a condition repeats."""
    wanted = [query.terms for query in program.queries]
    terms: list[Formula] = []
    queries, repeats = [], []
    for index, condition in enumerate(wanted):
        if (earlier := wanted.index(condition)) == index and condition:
            queries.append((index, len(terms), len(terms) + len(condition)))
            terms += condition
        elif condition:  # one side's exit is often the other's entry
            repeats.append((index, earlier))
    return tuple(terms), np.array(queries, dtype=np.int64), repeats
