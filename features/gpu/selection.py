"""The answers to queries: on the card, and in the compact form in which they leave it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from features.arrays import Floats, Ints
from features.compiler.backend import Selection, starts_of
from features.gpu.runtime import DeviceArray, Gpu


@dataclass(frozen=True)
class PackedSelection:
    """A `Selection` in host memory, without the bits of queries that are empty or repeat another."""

    planes: list[NDArray[np.uint64]]
    """For each distinct condition, [candidate, word]."""
    plane_of: list[int | None]
    words: int
    sizes: Ints
    """[candidate, query]: how many of the values are that query's. They follow each other in this order."""
    values: Floats
    markets: int

    def part(self, candidates: slice) -> Self:
        entries = _entries(self.sizes, candidates, self.markets)
        planes, values = [plane[entries] for plane in self.planes], self.values[_values_of(self.sizes, entries)]
        return type(self)(planes, self.plane_of, self.words, self.sizes[entries], values, self.markets)

    def unpack(self) -> Selection:
        bits = np.zeros((*self.sizes.shape, self.words), dtype=np.uint64)
        for query, plane in enumerate(self.plane_of):
            if plane is not None:
                bits[:, query] = self.planes[plane]
        return Selection(bits, starts_of(self.sizes), self.values)


@dataclass(frozen=True)
class DeviceSelection:
    """The same on the card."""

    gpu: Gpu
    planes: list[DeviceArray]
    plane_of: list[int | None]
    words: int
    sizes: Ints
    values: DeviceArray
    markets: int
    ranks: Sequence[DeviceArray] = ()
    """For each plane, [candidate, line]: how many bits are set before that line of them. Empty without values."""

    @property
    def nbytes(self) -> int:
        return sum(each.nbytes for each in [*self.planes, *self.ranks, self.values])

    def addresses(self, planes: Sequence[DeviceArray], absent: int = 0) -> Ints:
        """[candidate, query]: where its row of `planes` or of `ranks` begins."""
        table = np.full(self.sizes.shape, absent)
        for query, plane in enumerate(self.plane_of):
            if plane is not None:
                table[:, query] = row_addresses(planes[plane])
        return table

    def fetch(self, candidates: slice = slice(None)) -> PackedSelection:
        entries = _entries(self.sizes, candidates, self.markets)
        planes = [self.gpu.download(plane[entries]) for plane in self.planes]
        values = self.gpu.download(self.values[_values_of(self.sizes, entries)])
        return PackedSelection(planes, self.plane_of, self.words, self.sizes[entries], values, self.markets)

    def runs(self, most_candidates: int, most_bytes: int) -> Iterator[slice]:
        """Cuts the candidates into runs that are within both bounds once unpacked, unless one alone is larger."""
        floats = self.sizes.sum(axis=1) + self.sizes.shape[1] * self.words
        return runs_of(8 * floats.reshape(-1, self.markets).sum(axis=1), most_candidates, most_bytes)


def row_addresses(table: DeviceArray) -> Ints:
    rows, length = table.shape
    return np.asarray(table.data.ptr + 8 * length * np.arange(rows))


def runs_of(sizes: Ints, most_items: int, most: int) -> Iterator[slice]:
    """Runs of at most that many items, whose sizes add up to no more than `most`, unless one alone is larger."""
    ends, first = np.cumsum(sizes), 0
    while first < len(ends):
        fitting = int(np.searchsorted(ends, (ends[first - 1] if first else 0) + most, side="right"))
        stop = min(max(fitting, first + 1), first + most_items)
        yield slice(first, stop)
        first = stop


def _entries(sizes: Ints, candidates: slice, markets: int) -> slice:
    first, stop, _ = candidates.indices(len(sizes) // markets)
    return slice(first * markets, stop * markets)


def _values_of(sizes: Ints, entries: slice) -> slice:
    return slice(int(sizes[: entries.start].sum()), int(sizes[: entries.stop].sum()))
