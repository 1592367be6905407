"""Gives a kernel any number of NamedTuples that hold arrays, such as each market's `MarketData`, as one array of words.

A row has the layout of the tuple's CUDA struct: a word for each number, and an address and a length for each array.
"""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numpy as np
from numba.core import cgutils, types
from numba.extending import intrinsic

from features.arrays import Floats, Ints

_Row = TypeVar("_Row", bound=tuple[Any, ...])
_TYPES = {int: types.int64, float: types.float64, Ints: types.int64[::1], Floats: types.float64[::1]}


def table_of(rows: Sequence[tuple[Any, ...]], address: Callable[[Any], int]) -> Ints:
    """It is valid for as long as the rows' arrays live, which must be contiguous."""
    words = []
    for row in rows:
        for hint, value in zip(inspect.get_annotations(type(row)).values(), row, strict=True):
            if hint in (int, float):
                words.append(np.array(hint(value)).view(np.int64).item())
            else:
                words += address(value), value.shape[0]
    return np.array(words, dtype=np.int64)


def reader_of(kind: type[_Row]) -> Callable[[Ints, int], _Row]:
    """What a kernel calls with a table and a row's number. Fields that it does not use are never loaded."""
    fields = [_TYPES[hint] for hint in inspect.get_annotations(kind).values()]
    row_type = types.BaseTuple.from_types(fields, kind)
    width = sum(1 + isinstance(field, types.Array) for field in fields)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        table = context.make_array(signature.args[0])(context, builder, args[0])
        row = builder.gep(table.data, [builder.mul(args[1], args[1].type(width))])
        loads = [builder.load(cgutils.gep_inbounds(builder, row, at)) for at in range(width)]
        for load in loads:  # so that each can be put off until it is used
            load.set_metadata("invariant.load", builder.module.add_metadata([]))
        words = iter(loads)

        def read(field: Any) -> Any:
            if not isinstance(field, types.Array):
                return builder.bitcast(next(words), context.get_value_type(field))
            array = context.make_array(field)(context, builder)
            data = builder.inttoptr(next(words), array.data.type)
            size = args[1].type(8)
            context.populate_array(array, data=data, shape=[next(words)], strides=[size], itemsize=size, meminfo=None)
            return array._getvalue()  # noqa: SLF001 - Numba's way to finish a value

        return context.make_tuple(builder, row_type, list(map(read, fields)))

    def typed(context: Any, table: Any, number: Any) -> Any:
        return row_type(table, types.int64), generate

    return cast(Callable[[Ints, int], _Row], intrinsic(typed))
