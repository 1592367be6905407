"""Every call to CuPy. Each is checked first, and its failure becomes a DeviceError that names the remedy."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from features.errors import DeviceError
from features.gpu import troubleshooting

DeviceArray: TypeAlias = Any
"""A `cupy.ndarray`. It serves only as memory: slices of it are views, and CuPy's own arithmetic is never used."""

OPTIONS = ("--fmad=false", "--std=c++17")  # a fused multiply-add rounds once where the CPU rounds twice
BLOCK, WARP = 256, 32
_DTYPES = {"double": np.float64, "Int": np.int64, "Word": np.uint64}
_OUT_OF_MEMORY = 2  # CUDA's error number
_KERNEL_EXEC_TIMEOUT = 17  # an attribute's number. CUDA 13 has dropped it from the properties
_forbidden = False


class OutOfMemory(DeviceError):
    """`request` is the number of bytes that were refused, or 0 if that is not known."""

    def __init__(self, request: int) -> None:
        super().__init__(request)
        self.request = request

    def __str__(self) -> str:
        return (
            "The GPU has run out of memory. End other programs that use it, use fewer bars or fewer workers for each "
            "GPU, or use --device cpu."
        )


@dataclass(frozen=True)
class Card:
    index: int
    """Its position among the cards that this process can see."""
    name: str
    capability: str
    bus: str
    total_bytes: int
    free_bytes: int

    def __str__(self) -> str:
        return f"GPU {self.index} ({self.name})"


def forbid() -> None:
    """Keeps this process, a CPU worker, away from every card: our calls say why, and other code finds none."""
    global _forbidden
    _forbidden = True
    os.environ["CUDA_VISIBLE_DEVICES"] = ""


def is_forbidden() -> bool:
    return _forbidden


def versions() -> tuple[str, str]:
    """Of CuPy and the CUDA runtime that it was built with. This needs no driver."""
    cupy = _import_cupy()
    with _explained():
        return cupy.__version__, troubleshooting.version_text(cupy.cuda.runtime.runtimeGetVersion())


def count_cards() -> int:
    cupy = _import_cupy()
    with _explained():
        return int(cupy.cuda.runtime.getDeviceCount())


def start_gpu() -> "Gpu":
    """The card that CuPy had selected when this was first called, which starts CUDA."""
    if _forbidden:
        raise DeviceError(troubleshooting.CPU_WORKER)
    gpu = _first_gpu()
    gpu.check_process()
    return gpu


@cache
def _first_gpu() -> "Gpu":
    count_cards()  # the call whose errors tell best why there is none
    return Gpu(None)


class Gpu:
    """One card, in the process that opened it, from any thread. By default it is the thread's current card."""

    def __init__(self, index: int | None) -> None:
        self._cupy, self._process = _import_cupy(), os.getpid()
        self._kernels: dict[tuple[str, str], Any] = {}
        self.sources: set[str] = set()
        """Those that have been compiled."""
        runtime = self._cupy.cuda.runtime
        with _explained():
            if index is not None:
                runtime.setDevice(index)  # or `_selected` would go back to card 0, and that opens a context there
            self._index = runtime.getDevice()
        with self._selected():
            facts, (free, total) = runtime.getDeviceProperties(self._index), runtime.memGetInfo()
            name, bus = facts["name"].decode(errors="replace"), runtime.deviceGetPCIBusId(self._index)
            self.card = Card(self._index, name, f"{facts['major']}.{facts['minor']}", bus, total, free)
            self._has_watchdog = bool(runtime.deviceGetAttribute(_KERNEL_EXEC_TIMEOUT, self._index))

    def check_process(self) -> None:
        if self._process != os.getpid():
            raise DeviceError(troubleshooting.FORKED)

    def used_bytes(self) -> int:
        with self._selected():
            return int(self._cupy.get_default_memory_pool().used_bytes())

    def free_bytes(self) -> int:
        """What new arrays can have, within CuPy's limit if set. Fragments that CuPy cannot give back do not count."""
        self.release()
        with self._selected():
            pool = self._cupy.get_default_memory_pool()
            free, limit = self._cupy.cuda.runtime.memGetInfo()[0], pool.get_limit()
            return int(max(0, min(free, limit - pool.total_bytes())) if limit else free)

    def release(self) -> None:
        """Gives the memory of arrays that no longer exist back to the card."""
        if self._process == os.getpid():
            with self._selected():
                self._cupy.get_default_memory_pool().free_all_blocks()

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> DeviceArray:
        with self._selected(request=math.prod(shape) * np.dtype(dtype).itemsize):
            return self._cupy.empty(shape, dtype=dtype)

    def lasting(self, shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> DeviceArray:
        """`empty` for an array that stays. Cut from one of CuPy's spare blocks, it would tie up all of that block."""
        self.release()
        return self.empty(shape, dtype)

    def upload(self, values: NDArray[Any]) -> DeviceArray:
        array = self.empty(values.shape, values.dtype)
        if values.size:
            self.overwrite(array, values)
        return array

    def overwrite(self, array: DeviceArray, values: NDArray[Any]) -> None:
        with self._selected():
            array.set(np.ascontiguousarray(values))

    def download(self, array: DeviceArray) -> NDArray[Any]:
        """Waits for the kernels launched so far, and so also raises their faults."""
        with self._selected():
            values: NDArray[Any] = array.get()
            return values

    def launch(self, source: str, name: str, threads: int, *args: object, block: int = BLOCK) -> None:
        """Starts at least that many threads. CuPy checks no argument, and a wrong one would give wrong numbers."""
        parameters = _parameters(source, name)
        if len(args) != len(parameters):
            raise TypeError(f"The kernel {name} takes {len(parameters)} arguments, not {len(args)}.")
        checked = tuple(self._argument(name, *each, arg) for each, arg in zip(parameters, args, strict=True))
        with self._selected():
            if (source, name) not in self._kernels:
                self._kernels[source, name] = self._cupy.RawKernel(source, name, options=OPTIONS)
                self.sources.add(source)
            self._kernels[source, name]((-(-threads // block),), (block,), checked)

    def slices(self, first: int, stop: int, most: int) -> Iterator[tuple[int, int]]:
        """A range of work in one piece; or where a display's watchdog ends long launches, in pieces of `most`."""
        if not self._has_watchdog:
            yield first, stop
            return
        for start in range(first, stop, most):
            yield start, min(start + most, stop)
            with self._selected():  # or Windows might queue several launches as one, and time them together
                self._cupy.cuda.runtime.deviceSynchronize()

    def _argument(self, kernel: str, kind: str, pointer: str, name: str, value: Any) -> object:
        if pointer:
            if isinstance(value, self._cupy.ndarray) and value.dtype == _DTYPES[kind] and value.flags.c_contiguous:
                return value
        elif kind == "double" and isinstance(value, float):
            return np.float64(value)
        elif kind == "Int" and isinstance(value, int):
            return np.int64(value)
        wanted = f"a contiguous device array of {kind}" if pointer else f"one {kind}"
        raise TypeError(f"The kernel {kernel} takes {wanted} as {name}, not this {type(value).__name__}.")

    @contextmanager
    def _selected(self, request: int = 0) -> Iterator[None]:
        self.check_process()
        with _explained(request), self._cupy.cuda.Device(self._index):  # the current card is a thread's own
            yield


def _import_cupy() -> Any:
    if not troubleshooting.has_cupy():
        raise DeviceError(troubleshooting.why_no_cupy())
    with _explained():
        import cupy
    return cupy


@contextmanager
def _explained(request: int = 0) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not (isinstance(error, MemoryError) or troubleshooting.cuda_status(error) == _OUT_OF_MEMORY):
            raise DeviceError(troubleshooting.explain(error)) from error
        raise OutOfMemory(request) from error


@lru_cache(maxsize=1024)
def _parameters(source: str, name: str) -> list[tuple[str, str, str]]:
    """The type, the star if any, and the name of each of a kernel's parameters."""
    (declared,) = re.findall(rf"KERNEL {name}\((.*?)\)", source, flags=re.DOTALL)
    return re.findall(r"(\w+)(\*?) (\w+)\s*(?:,|$)", declared)
