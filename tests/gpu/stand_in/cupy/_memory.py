"""Device memory: capped, fragmented, poisoned when new, fenced at both ends, and out of NumPy's reach."""

import math
import os
import weakref
from collections import defaultdict
from types import SimpleNamespace

import numpy as np

from cupy import _driver

POISON = 0x7B  # as a float it is huge but not missing, and as an address it is invalid
_GRAIN = 512  # CuPy's pool aligns and rounds to this
allocations = weakref.WeakSet()


class OutOfMemoryError(MemoryError):
    pass


class Chunk:
    def __init__(self, size):
        self.size, self.is_free = size, True


class Pool:
    """As CuPy's: an array is cut from the smallest free chunk that fits, and only whole blocks are given back."""

    def __init__(self):
        self._blocks = []  # each is a list of its chunks

    def take(self, size):
        self._merge()
        fitting = [(each, block) for block in self._blocks for each in block if each.is_free and each.size >= size]
        chunk, block = min(fitting, key=lambda pair: pair[0].size) if fitting else self._new_block(size)
        if chunk.size > size:
            block.insert(block.index(chunk) + 1, Chunk(chunk.size - size))
        chunk.size, chunk.is_free = size, False
        return chunk

    def free_all_blocks(self):
        self._blocks = [block for block in self._blocks if not all(each.is_free for each in block)]

    def used_bytes(self):
        return sum(each.size for block in self._blocks for each in block if not each.is_free)

    def total_bytes(self):
        return sum(each.size for block in self._blocks for each in block)

    def get_limit(self):
        return int(os.environ.get("CUPY_GPU_MEMORY_LIMIT", 0))

    def _merge(self):
        for block in self._blocks:
            for at in range(len(block) - 1, 0, -1):
                if block[at].is_free and block[at - 1].is_free:
                    block[at - 1].size += block.pop(at).size

    def _new_block(self, size):
        room = min(_capacity() - int(os.environ.get("STAND_IN_TAKEN", 0)), self.get_limit() or math.inf)
        if self.total_bytes() + size > room:
            self.free_all_blocks()
        if self.total_bytes() + size > room:
            _driver.log("out of memory", bytes=size)
            raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes (so far: {self.total_bytes():,} bytes).")
        self._blocks.append([Chunk(size)])
        return self._blocks[-1][0], self._blocks[-1]


_pools = defaultdict(Pool)


def _capacity():
    return int(os.environ.get("STAND_IN_MEMORY", 2**28))


def get_default_memory_pool():
    return _pools[_driver.current_card()]


def memory_info():
    return _capacity() - get_default_memory_pool().total_bytes(), _capacity()


class Allocation:
    def __init__(self, size):
        self.card = _driver.current_card()
        if size:
            chunk = get_default_memory_pool().take(math.ceil(size / _GRAIN) * _GRAIN)
            weakref.finalize(self, setattr, chunk, "is_free", True)
        block = np.zeros(size + 3 * _GRAIN, dtype=np.uint8)  # the system gives zeros no memory until they are written
        if not _driver.only_counts():
            block[:] = POISON
        first = _GRAIN + -block.ctypes.data % _GRAIN
        self.bytes, self._fences = block[first : first + size], (block[:first], block[first + size :])
        self.span = range(block.ctypes.data + first, block.ctypes.data + first + size)
        allocations.add(self)

    def is_intact(self):
        return not any(fence.tobytes().strip(bytes([POISON])) for fence in self._fences)


def empty(shape, dtype=float):
    allocation = Allocation(int(np.prod(shape)) * np.dtype(dtype).itemsize)
    return ndarray(allocation, allocation.bytes.view(dtype).reshape(shape))


class ndarray:
    """It has no arithmetic, which would be a hidden launch, and cannot be pickled, which would be a hidden copy."""

    def __init__(self, allocation, values):
        self._allocation, self._values = allocation, values
        self.shape, self.dtype, self.nbytes = values.shape, values.dtype, values.nbytes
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
