"""Vector instructions for kernels, where the compiler would not find them. LLVM fits them to any processor."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic, models, overload, register_model

WIDTH = 32  # enough independent floats to fill the time for which each waits on its last step
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_FOUR = ir.VectorType(ir.DoubleType(), 4)


class _VectorType(types.Type):  # type: ignore[misc]
    """WIDTH floats. They can be added, subtracted and multiplied, and a single float stands for one in each place."""


_vector = _VectorType("evoback_vector")
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _read(builder: Any, address: Any, kind: Any) -> Any:
    return builder.load(builder.inttoptr(address, kind.as_pointer()), align=8, typ=kind)


def _load(context: Any, address: Any) -> Any:
    return _vector(types.int64), lambda context, builder, signature, args: _read(builder, args[0], _VECTOR)


def _store(context: Any, address: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[1], builder.inttoptr(args[0], _VECTOR.as_pointer()), align=8)

    return types.none(types.int64, _vector), generate


def _spread(builder: Any, value: Any) -> Any:
    if value.type == _VECTOR:
        return value
    first = builder.insert_element(_VECTOR(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)([0] * WIDTH))


def _define(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    def typed(context: Any, a: Any, b: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return getattr(builder, instruction)(*(_spread(builder, arg) for arg in args))

        return _vector(a, b), generate

    apply = intrinsic(typed)
    overload(operation)(lambda a, b: (lambda a, b: apply(a, b)) if _vector in (a, b) else None)


def _comparison(symbol: str) -> Any:
    """A uint64 with a bit for each of the 64 floats at two addresses, set where they compare so; never for a NaN."""

    def typed(context: Any, first: Any, second: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            word = args[0].type
            bits = word(0)
            for bit in range(0, 64, 4):  # wider comparisons are packed with slow shuffles
                a, b = (_read(builder, builder.add(arg, word(8 * bit)), _FOUR) for arg in args)
                holds = builder.bitcast(builder.fcmp_ordered(symbol, a, b), ir.IntType(4))
                bits = builder.or_(bits, builder.shl(builder.zext(holds, word), word(bit)))
            return bits

        return types.uint64(types.int64, types.int64), generate

    return intrinsic(typed)


for _each in ((operator.add, "fadd"), (operator.sub, "fsub"), (operator.mul, "fmul")):
    _define(*_each)
load: Callable[[Any], Any] = intrinsic(_load)
store: Callable[[Any, Any], None] = intrinsic(_store)
less_at, less_equal_at = _comparison("<"), _comparison("<=")
