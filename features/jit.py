"""How every Numba kernel is compiled, and the few machine operations that kernels use."""

import inspect
import warnings
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import types
from numba.extending import intrinsic, register_jitable

_Function = TypeVar("_Function", bound=Callable[..., Any])

# No fastmath: it changes results. Without the GIL, a worker's watchdog thread runs beside a kernel.
# Kernels allocate nothing, so they can do without Numba's runtime and its atomic reference counts.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


def kernel(function: _Function) -> _Function:
    """Compiles a function that Python calls, and keeps the machine code on disk.

    Numba's cache misses an edit to a callee in another file. So a kernel's callees stay in its folder, or in this file,
    and the name under which it is cached holds a checksum of those.
    """
    function.__qualname__ += f"_{_checksum(Path(inspect.getfile(function)).parent):08x}"
    try:
        return cast(_Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # Numba found no folder that it may write to
        warnings.warn(
            "No writable folder for compiled code, so every run compiles afresh. Set NUMBA_CACHE_DIR to one.",
            stacklevel=1,
        )
        return cast(_Function, numba.njit(**_OPTIONS)(function))


@cache
def _checksum(folder: Path) -> int:
    return zlib.crc32(b"".join(file.read_bytes() for file in [Path(__file__), *sorted(folder.glob("*.py"))]))


def helper(function: _Function) -> _Function:
    """Compiles a function that only kernels call."""
    return cast(_Function, register_jitable(**_OPTIONS)(function))


def _float_pointer(context: Any, address: Any) -> Any:
    """An integer address as a pointer to float64, which can be indexed from 0 and is not bounds-checked."""
    pointer = types.CPointer(types.float64)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(pointer))

    return pointer(types.int64), generate


def _lowest_bit(context: Any, word: Any) -> Any:
    """The position of the lowest set bit of a uint64 that has one."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], context.get_constant(types.boolean, False))

    return types.int64(types.uint64), generate


def _count_bits(context: Any, word: Any) -> Any:
    """The number of set bits in a uint64."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return types.int64(types.uint64), generate


def _reinterpret(source: Any, target: Any) -> Any:
    """The same 64 bits as another type."""

    def typed(context: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.bitcast(args[0], context.get_value_type(target))

        return target(source), generate

    return intrinsic(typed)


bits_of: Callable[[float], int] = _reinterpret(types.float64, types.int64)
float_of: Callable[[int], float] = _reinterpret(types.int64, types.float64)
floats_at: Callable[[Any], Any] = intrinsic(_float_pointer)
lowest_bit: Callable[[Any], int] = intrinsic(_lowest_bit)
count_bits: Callable[[Any], int] = intrinsic(_count_bits)
