"""A bounded cache of stored series, in a backend's memory."""

from collections import OrderedDict
from typing import Any

from features.compiler.backend import Backend

Key = bytes


class RowCache:
    def __init__(self, backend: Backend[Any], *, thin: bool) -> None:
        self._backend, self._thin = backend, thin
        self.size = backend.max_thin_rows if thin else backend.max_rows
        self.rows: OrderedDict[Key, list[int]] = OrderedDict()
        """The addresses of each series' rows, the least recently used first."""
        self._free: list[int] = []
        self._allocated = 0

    def take(self, count: int, in_use: set[Key]) -> list[int]:
        """Rows to write to. It grows past its size only while all that it holds is in use."""
        while len(self._free) < count:
            oldest = next(iter(self.rows), None)
            if self._allocated < self.size or oldest is None or oldest in in_use:
                added = self._backend.allocate(count, self._thin)
                self._allocated += len(added)
                self._free += added
            else:
                self._free += self.rows.pop(oldest)
        return [self._free.pop() for _ in range(count)]
