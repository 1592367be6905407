"""The answers to queries: on the card, and in the compact form in which they leave it."""

from collections.abc import Iterator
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
    gpu: Gpu
    bits: DeviceArray
    """[query, candidate, word]"""
    starts: DeviceArray
    values: DeviceArray
    sizes: Ints
    same_as: list[int | None]
    """For each query, the first that has its condition; None if it has none."""
    markets: int
    ranks: DeviceArray | None
    """How many bits are set before each line of them. None if no query has values."""

    def fetch(self, candidates: slice = slice(None)) -> PackedSelection:
        distinct, entries = self._distinct, _entries(self.sizes, candidates, self.markets)
        return PackedSelection(
            [self.gpu.download(self.bits[query, entries]) for query in distinct],
            [None if query is None else distinct.index(query) for query in self.same_as],
            self.bits.shape[2],
            self.sizes[entries],
            self.gpu.download(self.values[_values_of(self.sizes, entries)]),
            self.markets,
        )

    def runs(self, most_candidates: int, most_bytes: int) -> Iterator[slice]:
        """Cuts the candidates into runs that are within both bounds once unpacked, unless one alone is larger."""
        queries, _, words = self.bits.shape
        ends = np.cumsum(8 * (self.sizes.sum(axis=1) + queries * words))[self.markets - 1 :: self.markets]
        first = 0
        while first < len(ends):
            fitting = int(np.searchsorted(ends, (ends[first - 1] if first else 0) + most_bytes, side="right"))
            stop = min(max(fitting, first + 1), first + most_candidates)
            yield slice(first, stop)
            first = stop

    @property
    def _distinct(self) -> list[int]:
        return [query for query, first in enumerate(self.same_as) if first == query]


def _entries(sizes: Ints, candidates: slice, markets: int) -> slice:
    first, stop, _ = candidates.indices(len(sizes) // markets)
    return slice(first * markets, stop * markets)


def _values_of(sizes: Ints, entries: slice) -> slice:
    return slice(int(sizes[: entries.start].sum()), int(sizes[: entries.stop].sum()))
