"""The rows on a card: the bars, and the cached series and terms. It shares out the memory that it is allowed."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from features.gpu.codegen import HEADER
from features.gpu.runtime import DeviceArray, Gpu
from features.gpu.selection import row_addresses
from features.panel import LINE, Panel

_MAX_ROWS = 2**15  # on short series, the bookkeeping of more would cost more than it saves
_ROWS_SHARE, _CHECKPOINTS_SHARE, _TERMS_SHARE, _ANSWERS_SHARE = 0.35, 0.3, 0.05, 0.3  # of the budget
_SLAB_BYTES = 2**30


class Slabs:
    """Rows of one length, taken from the card only as they are needed."""

    def __init__(self, gpu: Gpu, length: int, room: float) -> None:
        self._gpu, self.length = gpu, length
        self.most = min(_MAX_ROWS, int(room) // (8 * length))
        self.arrays: list[DeviceArray] = []

    def allocate(self, rows: int) -> list[int]:
        held = sum(slab.shape[0] for slab in self.arrays)
        rows = max(rows, min(held, self.most - held, _SLAB_BYTES // (8 * self.length)))
        self.arrays.append(self._gpu.lasting((rows, self.length)))
        addresses: list[int] = row_addresses(self.arrays[-1]).tolist()
        return addresses


class Rows:
    def __init__(self, gpu: Gpu, panel: Panel, budget: int) -> None:
        """`budget` is in bytes, beyond those of the bars."""
        self._gpu, self._panel = gpu, panel
        length, markets = LINE * whole(panel.size, LINE), len(panel.markets)
        budget *= _ROWS_SHARE * budget >= 8 * length  # with no room for a row, nothing is kept at all
        self.series = Slabs(gpu, length, _ROWS_SHARE * budget)
        self.checkpoints = Slabs(gpu, HEADER + length // LINE, _CHECKPOINTS_SHARE * budget * (markets == 1))
        self.terms = Slabs(gpu, markets * whole(panel.bars, 64), _TERMS_SHARE * budget)
        self.answer_bytes = int(_ANSWERS_SHARE * budget)
        """What is left for the candidates' bits and values."""
        self._columns: dict[str, DeviceArray] = {}
        self._latest: list[DeviceArray] = []
        for name in panel.shared_columns:
            self.column(name)

    def column(self, key: str) -> DeviceArray:
        if key not in self._columns:
            values = self._panel.column(key)
            self._columns[key] = self._keep(np.pad(values, (0, -len(values) % LINE)))
        return self._columns[key]

    def latest(self) -> DeviceArray:
        """`Panel.latest`."""
        self._latest = self._latest or [self._keep(self._panel.latest)]
        return self._latest[0]

    def at(self, address: int) -> DeviceArray:
        """A series or a column."""
        for slab in self.series.arrays:
            if 0 <= (row := (address - slab.data.ptr) // (8 * self.series.length)) < slab.shape[0]:
                return slab[row]
        return next(column for column in self._columns.values() if column.data.ptr == address)

    def free_cache(self) -> None:
        """Every address but those of the bars becomes invalid."""
        for slabs in (self.series, self.checkpoints, self.terms):
            slabs.arrays.clear()

    def bytes_held(self) -> int:
        cached = [*self.series.arrays, *self.checkpoints.arrays, *self.terms.arrays]
        return sum(each.nbytes for each in [*self._columns.values(), *self._latest, *cached])

    def _keep(self, values: NDArray[Any]) -> DeviceArray:
        array = self._gpu.lasting(values.shape, values.dtype)
        self._gpu.overwrite(array, values)
        return array


def whole(count: int, size: int) -> int:
    """How many pieces of that size it takes to hold `count`."""
    return -(-count // size)
