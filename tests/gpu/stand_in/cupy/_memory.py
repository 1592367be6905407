"""Device memory: capped, poisoned when new, fenced at both ends, and out of NumPy's reach."""

import math
import os
import weakref
from collections import Counter
from types import SimpleNamespace

import numpy as np

from cupy import _driver

POISON = 0x7B  # as a float it is huge but not missing, and as an address it is invalid
_GRAIN = 512  # CuPy's pool aligns and rounds to this
allocations = weakref.WeakSet()
_spare = Counter()  # for each card, the bytes that the pool keeps after their arrays are gone


class OutOfMemoryError(MemoryError):
    pass


def _capacity():
    return int(os.environ.get("STAND_IN_MEMORY", 2**28))


def _used():
    card = _driver.current_card()
    return sum(each.charged for each in allocations if each.card == card)


def memory_info():
    return _capacity() - _used() - _spare[_driver.current_card()], _capacity()


def get_default_memory_pool():
    return SimpleNamespace(
        used_bytes=_used,
        free_bytes=lambda: _spare[_driver.current_card()],
        free_all_blocks=lambda: _spare.__delitem__(_driver.current_card()),
        get_limit=_limit,
    )


def _limit():
    return int(os.environ.get("CUPY_GPU_MEMORY_LIMIT", 0))


class Allocation:
    def __init__(self, size):
        self.card, self.charged = _driver.current_card(), math.ceil(size / _GRAIN) * _GRAIN
        room = min(_capacity() - int(os.environ.get("STAND_IN_TAKEN", 0)), _limit() or math.inf)
        if self.charged and _used() + self.charged > room:
            _driver.log("out of memory", bytes=size)
            raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes (allocated so far: {_used():,} bytes).")
        _spare[self.card] = max(0, _spare[self.card] - self.charged)
        block = np.full(size + 3 * _GRAIN, POISON, dtype=np.uint8)
        first = _GRAIN + -block.ctypes.data % _GRAIN
        self.bytes, self._fences = block[first : first + size], (block[:first], block[first + size :])
        self.span = range(block.ctypes.data + first, block.ctypes.data + first + size)
        allocations.add(self)
        weakref.finalize(self, _spare.update, {self.card: self.charged})

    def is_intact(self):
        return not any(fence.tobytes().strip(bytes([POISON])) for fence in self._fences)


def empty(shape, dtype=float):
    allocation = Allocation(int(np.prod(shape)) * np.dtype(dtype).itemsize)
    return ndarray(allocation, allocation.bytes.view(dtype).reshape(shape))


class ndarray:
    """It has no arithmetic, which would be a hidden launch, and cannot be pickled, which would be a hidden copy."""

    def __init__(self, allocation, values):
        self._allocation, self._values = allocation, values
        self.shape, self.dtype = values.shape, values.dtype
        self.flags = SimpleNamespace(c_contiguous=values.flags.c_contiguous)
        self.data = SimpleNamespace(ptr=values.ctypes.data if values.size else 0)

    def __getitem__(self, index):
        if not all(isinstance(each, int | slice) for each in (index if isinstance(index, tuple) else [index])):
            raise TypeError("Only ints and slices give a view.")
        return ndarray(self._allocation, self._values[index])

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`.")

    def __reduce__(self):
        raise TypeError("A device array must not cross between processes.")

    def get(self):
        self._check_copy()
        _driver.log("download", bytes=self._values.nbytes)
        return self._values.copy()

    def set(self, arr):
        self._check_copy()
        if type(arr) is not np.ndarray or (arr.dtype, arr.shape) != (self.dtype, self.shape):
            raise TypeError("Only a numpy.ndarray of the same dtype and shape can be set to a cupy.ndarray.")
        _driver.log("upload", bytes=arr.nbytes)
        self._values[...] = arr

    def _check_copy(self):
        if self._allocation.card != _driver.current_card():
            raise ValueError("The array is on another card than the current one.")
        if not self.flags.c_contiguous:
            raise ValueError("Copying an array that is not contiguous would launch one of CuPy's own kernels.")
