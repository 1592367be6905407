"""How every Numba kernel is compiled, and the few machine operations that kernels use."""

import inspect
import warnings
import zlib
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, overload, register_jitable

_Function = TypeVar("_Function", bound=Callable[..., Any])

# No fastmath: it changes results. Without the GIL, a worker's watchdog thread runs beside a kernel.
# Kernels allocate nothing, so they can do without Numba's runtime and its atomic reference counts.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


def kernel(function: _Function) -> _Function:
    """Compiles a function that Python calls, when it first does, and keeps the machine code on disk."""
    return cast(_Function, _cached(partial(numba.njit, **_OPTIONS), function))


def routine(function: Callable[..., int]) -> Callable[[], int]:
    """For a large function of ints that several kernels use. Returns what gives its address, for `call_at`.

    A `helper` is optimized again with every function that leads to it, which takes seconds; this is compiled once.
    """
    signature = types.int64(*[types.int64] * len(inspect.signature(function).parameters))
    compiled = cache(lambda: _cached(partial(numba.cfunc, signature, error_model="numpy", _nrt=False), function))
    return lambda: int(compiled().address)


def _cached(compiler: Callable[..., Any], function: Callable[..., Any]) -> Any:
    """Numba's cache misses an edit to a callee in another file.

    So callees stay in their kernel's folder, or in this file, and the name that is cached holds a checksum of those.
    """
    function.__qualname__ = f"{function.__name__}_{_checksum(Path(inspect.getfile(function)).parent):08x}"
    try:
        return compiler(cache=True)(function)
    except RuntimeError:  # Numba found no folder that it may write to
        warnings.warn(
            "No writable folder for compiled code, so every run compiles afresh. Set NUMBA_CACHE_DIR to one.",
            stacklevel=1,
        )
        return compiler()(function)


@cache
def _checksum(folder: Path) -> int:
    return zlib.crc32(b"".join(file.read_bytes() for file in [Path(__file__), *sorted(folder.glob("*.py"))]))


def helper(function: _Function) -> _Function:
    """Compiles a function that only kernels call."""
    return cast(_Function, register_jitable(**_OPTIONS)(function))


def hot_helper(function: _Function) -> _Function:
    """A `helper` with a hot loop. It is never merged into its caller, whose variables would crowd out its registers."""

    def keep_apart(context: Any) -> Any:
        return types.none(), lambda context, builder, *_: builder.function.attributes.add("noinline")

    mark, body = intrinsic(keep_apart), numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)

    def call(*args: Any) -> Any:
        mark()
        return body(*args)

    overload(function, jit_options=_OPTIONS, strict=False)(lambda *args: call)
    return function


def _pointer_to(kind: Any) -> Any:
    """An integer address as a pointer, which can be indexed from 0 and is not bounds-checked."""
    pointer = types.CPointer(kind)

    def typed(context: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.inttoptr(args[0], context.get_value_type(pointer))

        return pointer(types.int64), generate

    return intrinsic(typed)


def _call(context: Any, address: Any, ints: Any) -> Any:
    """Calls a `routine` with a tuple of ints."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(args[0].type, [args[0].type] * len(ints))
        return builder.call(builder.inttoptr(args[0], kind.as_pointer()), cgutils.unpack_tuple(builder, args[1]))

    return types.int64(types.int64, types.UniTuple(types.int64, len(ints))), generate


def _lowest_bit(context: Any, word: Any) -> Any:
    """The position of the lowest set bit of a uint64; 64 if it has none."""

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
floats_at: Callable[[Any], Any] = _pointer_to(types.float64)
ints_at: Callable[[Any], Any] = _pointer_to(types.int64)
words_at: Callable[[Any], Any] = _pointer_to(types.uint64)
call_at: Callable[[int, tuple[int, ...]], int] = intrinsic(_call)
lowest_bit: Callable[[Any], int] = intrinsic(_lowest_bit)
count_bits: Callable[[Any], int] = intrinsic(_count_bits)
