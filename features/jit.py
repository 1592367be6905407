"""How every Numba kernel is compiled, and the few machine operations that kernels use."""

import inspect
import struct
import zlib
from collections import namedtuple
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from types import MethodType
from typing import Any, ClassVar, TypeVar, cast, get_args

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.ccallback import CFunc
from numba.extending import intrinsic, lower_builtin, overload, register_jitable, type_callable

from features.kernel_cache import cache_for

_Function = TypeVar("_Function", bound=Callable[..., Any])

# No fastmath: it changes results. Without the GIL, a worker's watchdog thread runs beside a kernel.
# Kernels allocate nothing, so they can do without Numba's runtime and its atomic reference counts.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


def kernel(function: _Function) -> _Function:
    """Compiles a function that Python calls, when it first does, and keeps the machine code on disk."""
    return cast(_Function, _cached(numba.njit(**_OPTIONS), function))


def routine(function: Callable[..., int]) -> Callable[[], int]:
    """For a large function of ints that several kernels use. Returns what gives its address, for `call_at`.

    A `helper` is optimized again with every function that leads to it, which takes seconds; this is compiled once.
    """
    signature = (types.int64,) * len(inspect.signature(function).parameters), types.int64
    options = {"error_model": "numpy", "_nrt": False}

    @cache
    def address() -> int:
        compiled = _cached(partial(CFunc, sig=signature, locals={}, options=options), function)
        compiled.compile()
        return int(compiled.address)

    return address


def _cached(wrap: Callable[..., Any], function: Callable[..., Any]) -> Any:
    """Numba's cache misses an edit to a callee in another file.

    So callees stay in their kernel's folder, in this file or in vectors.py, and the cached name has their checksum.
    """
    function.__qualname__ = f"{function.__name__}_{_checksum(Path(inspect.getfile(function)).parent):08x}"
    wrapped = wrap(function)
    wrapped._cache = cache_for(function)  # noqa: SLF001 - Numba has no public way to choose a cache
    return wrapped


@cache
def _checksum(folder: Path) -> int:
    files = [Path(__file__), Path(__file__).with_name("vectors.py"), *sorted(folder.glob("*.py"))]
    return zlib.crc32(b"".join(file.read_bytes() for file in files))


def helper(function: _Function) -> _Function:
    """Compiles a function that only kernels call. Unless told otherwise, it would inherit a `step`'s `forceinline`."""
    return cast(_Function, register_jitable(forceinline=False, **_OPTIONS)(function))


def step(function: _Function) -> _Function:
    """A `helper` that is always merged into its caller, so that the caller's own `Struct`s can stay in registers."""
    return cast(_Function, register_jitable(forceinline=True, **_OPTIONS)(function))


def cpu_short_cut(function: _Function) -> _Function:
    """A `step` without a result that changes only the speed, and that the translation for the GPU leaves out."""
    vars(function)["is_cpu_short_cut"] = True
    return step(function)


def hot_helper(function: _Function) -> _Function:
    """A `helper` with a hot loop. It is never merged into its caller, whose variables would crowd out its registers."""

    def keep_apart(context: Any) -> Any:
        return types.none(), lambda context, builder, *_: builder.function.attributes.add("noinline")

    mark, body = intrinsic(keep_apart), numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)

    def call(*args: Any) -> Any:
        mark()
        return body(*args)

    call.__qualname__ = f"{function.__qualname__}_apart"  # the name of its machine code
    overload(function, jit_options=_OPTIONS | {"forceinline": False}, strict=False)(lambda *args: call)
    return function


_CODES = {float: "d", int: "q", bool: "?"}


def _dtype(kind: Any) -> Any:
    if arguments := get_args(kind):
        return arguments[1].dtype, (arguments[2],)
    return getattr(kind, "dtype", kind)


class Struct:
    """A record that kernels can change. Its fields are the subclass's annotations: float, int, bool or a Struct.

    A field may also be an array of a fixed length: `Annotated[NDArray[np.void], TheStruct, length]`.

    In a kernel, a variable refers to a record, and `copy` copies one. It is an item of an array of `dtype`, or comes
    from calling the class, which gives one of zeros that lasts until the calling function returns.
    """

    dtype: ClassVar[np.dtype[np.void]]
    row: ClassVar[Any]
    """Takes every field by name, and gives a tuple for `layout`. A Struct or an array is given as its bytes."""
    layout: ClassVar[struct.Struct]
    """Packs the bytes of one record, several times as fast as NumPy converts a tuple."""

    def __init_subclass__(cls) -> None:
        fields = inspect.get_annotations(cls)
        cls.dtype = np.dtype([(name, _dtype(kind)) for name, kind in fields.items()], align=True)
        codes = (_CODES.get(kind) or f"0q{cls.dtype[name].itemsize}s" for name, kind in fields.items())
        cls.layout = struct.Struct(f"{''.join(codes)}0q")  # 0q pads to a whole word
        named = namedtuple(cls.__name__, fields)  # type: ignore[misc]
        cls.row = MethodType(named.__new__, tuple)  # three times as fast as calling `named`
        record, words = numba.from_dtype(cls.dtype), ir.ArrayType(ir.IntType(64), -(-cls.dtype.itemsize // 8))

        def allocate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.bitcast(cgutils.alloca_once(builder, words, zfill=True), context.get_value_type(record))

        type_callable(cls)(lambda context: lambda: record)
        lower_builtin(cls)(allocate)


def _copy(context: Any, target: Any, source: Any) -> Any:
    """Copies a `Struct` into another of its class. Numba's own assignment would move it a byte at a time."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        cgutils.raw_memcpy(builder, *args, context.get_constant(types.intp, target.size), 1)

    return (types.none(target, source), generate) if target == source else None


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


def _unlikely(context: Any, condition: Any) -> Any:
    """The condition itself. The compiler then jumps over what it guards, where it might work that out every time."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = args[0].type
        expect = builder.module.declare_intrinsic("llvm.expect", [kind], ir.FunctionType(kind, [kind, kind]))
        return builder.call(expect, [args[0], kind(0)])

    return types.boolean(types.boolean), generate


def _reinterpret(source: Any, target: Any) -> Any:
    """The same 64 bits as another type."""

    def typed(context: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.bitcast(args[0], context.get_value_type(target))

        return target(source), generate

    return intrinsic(typed)


copy: Callable[[Any, Any], None] = intrinsic(_copy)
bits_of: Callable[[float], int] = _reinterpret(types.float64, types.int64)
float_of: Callable[[int], float] = _reinterpret(types.int64, types.float64)
floats_at: Callable[[Any], Any] = _pointer_to(types.float64)
ints_at: Callable[[Any], Any] = _pointer_to(types.int64)
words_at: Callable[[Any], Any] = _pointer_to(types.uint64)
call_at: Callable[[int, tuple[int, ...]], int] = intrinsic(_call)
lowest_bit: Callable[[Any], int] = intrinsic(_lowest_bit)
count_bits: Callable[[Any], int] = intrinsic(_count_bits)
unlikely: Callable[[bool], bool] = intrinsic(_unlikely)
