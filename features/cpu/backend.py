"""The CPU's backend: owns the memory, and calls the kernels."""

import ctypes
from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from features.backend import Floats, Ints, Selection
from features.cpu import formulas, scans
from features.program import LOOKBACKS, RECURRENCES, TABLE_KINDS, Formula, Program, Stored

CACHE_BYTES = 512 * 2**20
CACHE_ROWS = 128  # touching fresh memory costs more than computing a row again, so short series stop well below that
_SLAB_BYTES = 8 * 2**20  # large enough for NumPy to ask for huge pages
_SCANS = (TABLE_KINDS, scans.fill_tables), (RECURRENCES, scans.fill_recurrences), (LOOKBACKS, scans.fill_lookbacks)


class CpuBackend:
    max_candidates = 16

    def __init__(self, columns: Mapping[str, Floats]) -> None:
        self._columns = {name: np.ascontiguousarray(values, dtype=np.float64) for name, values in columns.items()}
        (self.bars,) = {len(values) for values in self._columns.values()}
        self._row_length = (self.bars + 7) & -8  # whole cache lines
        self.max_rows = min(CACHE_ROWS, CACHE_BYTES // (8 * self._row_length))
        self._slabs: list[Floats] = []
        self._registers = np.empty(0)

    def column(self, name: str) -> int:
        return int(self._columns[name].ctypes.data)

    def allocate(self, rows: int) -> list[int]:
        rows = max(rows, min(self.max_rows, _SLAB_BYTES // (8 * self._row_length)))
        self._slabs.append(np.empty(rows * self._row_length + 8))
        first = _aligned(self._slabs[-1])
        return [first + 8 * self._row_length * row for row in range(rows)]

    def fill(self, stored: Stored, addresses: Ints, constants: Floats, bars: int) -> None:
        if stored.formula:
            formulas.fill_rows(self._work((stored.formula,), addresses, constants)._replace(bars=bars), stored.slot)
        elif stored.op == "smooth":
            (source,), (length, weight) = stored.sources, stored.columns
            jobs = np.minimum(np.arange(len(addresses) + -len(addresses) % scans.LANES), len(addresses) - 1)
            ends = addresses[jobs, source], addresses[jobs, stored.slot]
            scans.fill_smooth(*ends, constants[jobs, length], constants[jobs, weight], np.empty(len(jobs)), bars)
        else:
            kinds, kernel = next((kinds, kernel) for kinds, kernel in _SCANS if stored.op in kinds)
            rows = np.ascontiguousarray(addresses[:, stored.slots])
            kernel(kinds.index(stored.op), rows, np.ascontiguousarray(constants[:, stored.columns]), bars)

    def read(self, address: int, bars: int) -> Floats:
        return np.asarray((ctypes.c_double * bars).from_address(address), dtype=np.float64)

    def write(self, address: int, values: Floats) -> None:
        self.read(address, len(values))[:] = values

    def select(self, program: Program, addresses: Ints, constants: Floats, start: int) -> Selection:
        bits = np.zeros((len(program.queries), len(addresses), (self.bars + 63) // 64), dtype=np.uint64)
        for index, (terms, _) in enumerate(program.queries):
            earlier = [query.terms for query in program.queries].index(terms)
            if earlier < index:  # one side's exit is often the other's entry
                bits[index] = bits[earlier]
            elif terms:
                orders = np.zeros((len(addresses), len(terms)), dtype=np.int64)
                formulas.mark_bars(self._work(terms, addresses, constants), start, bits[index], orders)
        sizes = np.bitwise_count(bits).sum(axis=2, dtype=np.int64) * [[len(query.values)] for query in program.queries]
        starts = sizes.cumsum().reshape(sizes.shape) - sizes
        values = np.empty(sizes.sum())
        for index, query in enumerate(program.queries):
            if query.values:
                formulas.read_values(self._work(query.values, addresses, constants), bits[index], starts[index], values)
        return Selection(bits.transpose(1, 0, 2).copy(), starts.T.copy(), values)

    def _work(self, parts: tuple[Formula, ...], addresses: Ints, constants: Floats) -> formulas.Work:
        code, bounds = _assemble(parts)
        if len(self._registers) < len(code) * formulas.TILE + 8:
            self._registers = np.empty(len(code) * formulas.TILE + 8)
        scratch = np.zeros(formulas.TILE + len(code), dtype=np.int64)
        return formulas.Work(code, bounds, addresses, constants, self.bars, _aligned(self._registers), scratch)


def _aligned(array: Floats) -> int:
    """The first address in the array that starts a cache line."""
    return int(array.ctypes.data + 63) & -64


@lru_cache(maxsize=1024)
def _assemble(parts: tuple[Formula, ...]) -> tuple[Ints, Ints]:
    """The formulas' lines as one table of numbers, and where each formula starts and stops in it."""
    lines: list[list[int]] = []
    bounds = []
    for formula in parts:
        first = len(lines)
        for op, args in formula:
            number = formulas.OPERATORS.index(op)
            operands = [arg + first for arg in args] if number >= formulas.ADD else list(args)
            lines.append([number, *operands, *operands[-1:] * (4 - len(operands))])  # spare arguments stay in bounds
        bounds.append((first, len(lines)))
    return np.array(lines, dtype=np.int64), np.array(bounds, dtype=np.int64)
