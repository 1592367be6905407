"""Vector instructions for kernels, where the compiler would not find them. LLVM fits them to any processor."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic, models, overload, register_model

WIDTH = 32  # enough independent floats to fill the time for which each waits on its last step
_INDEX = ir.IntType(32)


class _VectorType(types.Type):  # type: ignore[misc]
    """Some floats, with + - * and /. A single float stands for one in each place."""

    def __init__(self, width: int) -> None:
        super().__init__(f"evoback_vector_{width}")
        self.machine_type = ir.VectorType(ir.DoubleType(), width)


_vector, _four = _VectorType(WIDTH), _VectorType(4)
_FOUR = _four.machine_type
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.machine_type))


def _read(builder: Any, address: Any, kind: Any) -> Any:
    return builder.load(builder.inttoptr(address, kind.as_pointer()), align=8, typ=kind)


def _load(context: Any, address: Any) -> Any:
    return _vector(types.int64), lambda context, builder, _, args: _read(builder, args[0], _vector.machine_type)


def _store(context: Any, address: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[1], builder.inttoptr(args[0], args[1].type.as_pointer()), align=8)

    return types.none(types.int64, _vector), generate


def _four_at(context: Any, array: Any, index: Any) -> Any:
    """Four items of a contiguous array, from that one on."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])
        return _read(builder, builder.ptrtoint(first, args[1].type), _FOUR)

    return (_four(array, types.int64), generate) if array.layout == "C" else None


def _item(context: Any, vector: Any, index: Any) -> Any:
    return types.float64(vector, types.int64), lambda context, builder, _, args: builder.extract_element(*args)


def _spread(builder: Any, value: Any, kind: Any) -> Any:
    if value.type == kind:
        return value
    first = builder.insert_element(kind(ir.Undefined), value, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, kind.count)([0] * kind.count))


def _four_of(context: Any, value: Any) -> Any:
    return _four(types.float64), lambda context, builder, _, args: _spread(builder, args[0], _FOUR)


def _of_two(emit: Callable[[Any, Any, Any], Any], result: Any = None) -> Any:
    """An operation on two vectors, or on one and a float. By default it gives another."""

    def typed(context: Any, a: Any, b: Any) -> Any:
        kind = a if isinstance(a, _VectorType) else b

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return emit(builder, *(_spread(builder, arg, kind.machine_type) for arg in args))

        return (result or kind)(a, b), generate

    return intrinsic(typed)


def _define(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    apply = _of_two(lambda builder, a, b: getattr(builder, instruction)(a, b))
    overload(operation)(lambda a, b: (lambda a, b: apply(a, b)) if _VectorType in (type(a), type(b)) else None)


def _lesser(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", b, a), b, a)


def _all_less(builder: Any, a: Any, b: Any) -> Any:
    holds = builder.bitcast(builder.fcmp_ordered("<", a, b), ir.IntType(a.type.count))
    return builder.icmp_unsigned("==", holds, holds.type(-1))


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


for _each in ((operator.add, "fadd"), (operator.sub, "fsub"), (operator.mul, "fmul"), (operator.truediv, "fdiv")):
    _define(*_each)
load: Callable[[Any], Any] = intrinsic(_load)
store: Callable[[Any, Any], None] = intrinsic(_store)
four_at: Callable[[Any, int], Any] = intrinsic(_four_at)
four_of: Callable[[float], Any] = intrinsic(_four_of)
item: Callable[[Any, int], float] = intrinsic(_item)
all_less: Callable[[Any, Any], bool] = _of_two(_all_less, types.boolean)
lesser: Callable[[Any, Any], Any] = _of_two(_lesser)
shifted_in: Callable[[Any, Any], Any] = _of_two(  # the last of one four, and then the first three of another
    lambda builder, a, b: builder.shuffle_vector(a, b, ir.VectorType(_INDEX, 4)([3, 4, 5, 6]))
)
less_at, less_equal_at = _comparison("<"), _comparison("<=")
