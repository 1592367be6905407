"""A bounded cache of stored series, in a backend's memory."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)


class RowCache(Generic[Key]):
    def __init__(self, allocate: Callable[[int], list[int]], size: int) -> None:
        self._allocate, self.size = allocate, size
        self.rows: OrderedDict[Key, list[int]] = OrderedDict()
        """The addresses of each series' rows, the least recently used first."""
        self._free: list[int] = []
        self._allocated = 0

    def take(self, count: int, in_use: set[Key]) -> list[int]:
        """Rows to write to. It grows past its size only while all that it holds is in use."""
        while len(self._free) < count:
            oldest = next(iter(self.rows), None)
            if self._allocated < self.size or oldest is None or oldest in in_use:
                added = self._allocate(count)
                self._allocated += len(added)
                self._free += added
            else:
                self._free += self.rows.pop(oldest)
        return [self._free.pop() for _ in range(count)]
