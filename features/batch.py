"""Groups candidates whose expressions differ only in their numbers, so that one program serves them all."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from graphlib import TopologicalSorter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from features.errors import InputError
from features.series import Operand, Series, on_base

Query = tuple[Operand, ...]
"""A condition, then the series to read at the bars where it is true. An empty query selects no bar."""

TABLES = {
    "sma": ("sums",),
    "sum": ("sums",),
    "offsets": ("sums",),
    "comoment": ("products",),
    "std": ("sums", "squares"),
    "zscore": ("sums", "squares"),
    "highest": ("maxima",),
    "lowest": ("minima",),
}
"""The tables that each window operator reads; `features.cpu.scans` describes them."""

MAX_OPERATIONS = 5_000
_NUMBER = -1
_Outline = tuple[str | int, ...]


class Step(NamedTuple):
    """An operator and the earlier steps that it reads. A "constant" has its column of `Batch.constants` instead."""

    op: str
    args: tuple[int, ...]


class Shape(NamedTuple):
    """What the candidates of a batch have in common. No two steps are equal."""

    steps: tuple[Step, ...]
    queries: tuple[tuple[int, ...], ...]
    shared_columns: frozenset[int]
    """The constants that are the same for every candidate."""


@dataclass(frozen=True)
class Batch:
    shape: Shape
    members: NDArray[np.intp]
    """Each candidate's position in the caller's list."""
    constants: NDArray[np.float64]
    """A row for each candidate."""


def group_by_shape(candidates: Iterable[Sequence[Query]]) -> Iterator[Batch]:
    """Reads all the candidates before it yields the first batch, and keeps only their numbers."""
    groups: dict[tuple[tuple[int, ...], _Outline], tuple[list[int], list[list[float]]]] = {}
    for position, queries in enumerate(candidates):
        outline, numbers = _flatten(tuple([on_base(root) for query in queries for root in query]))
        members, rows = groups.setdefault((tuple(map(len, queries)), outline), ([], []))
        members.append(position)
        rows.append(numbers)
    for (widths, outline), (members, rows) in groups.items():
        shape, constants = _merge_equal_steps(widths, outline, np.array(rows, dtype=np.float64))
        yield Batch(shape, np.array(members, dtype=np.intp), constants)


def _flatten(roots: tuple[Operand, ...]) -> tuple[_Outline, list[float]]:
    """Splits expressions into their outline and their numbers. This runs for every candidate: keep it lean.

    The outline lists each node's operator, then its arguments as positions in that list. Node 0 holds the roots.
    """
    outline: list[str | int] = []
    numbers: list[float] = []
    nodes = [Series("roots", roots, None)]  # type: ignore[arg-type]
    positions: dict[int, int] = {}
    for node in nodes:
        outline.append(node._op)
        for arg in node._args:
            if type(arg) is Series:
                position = positions.get(id(arg))
                if position is None:
                    position = positions[id(arg)] = len(nodes)
                    nodes.append(arg)
                outline.append(position)
            else:
                outline.append(_NUMBER)
                numbers.append(arg)  # type: ignore[arg-type]
    return tuple(outline), numbers


@lru_cache(maxsize=256)
def _read_outline(outline: _Outline) -> list[tuple[int, str, list[int]]]:
    """The nodes, arguments first, as (position, operator, arguments). Argument ~k is the k-th number."""
    nodes: list[tuple[int, str, list[int]]] = []
    numbers = 0
    for item in outline:
        if isinstance(item, str):
            nodes.append((len(nodes), item, []))
        else:
            nodes[-1][2].append(~numbers if item == _NUMBER else item)
            numbers += item == _NUMBER
    if len(nodes) > MAX_OPERATIONS:
        raise InputError(
            f"These series take {len(nodes):,} operations, and the limit is {MAX_OPERATIONS:,}. Replace a long loop "
            "with a window such as f.sum(), or with your own @f.indicator."
        )
    sorter = TopologicalSorter({position: [arg for arg in args if arg >= 0] for position, _, args in nodes})
    return [nodes[position] for position in sorter.static_order()]


def _merge_equal_steps(
    widths: tuple[int, ...], outline: _Outline, numbers: NDArray[np.float64]
) -> tuple[Shape, NDArray[np.float64]]:
    steps: dict[Step, int] = {}
    columns: dict[bytes, int] = {}

    def step(op: str, *args: int) -> int:
        return steps.setdefault(Step(op, args), len(steps))

    def constant(values: NDArray[np.float64]) -> int:
        return step("constant", columns.setdefault(values.tobytes(), len(columns)))

    merged: dict[int, int] = {}
    for position, op, args in _read_outline(outline):
        inputs = [merged[arg] if arg >= 0 else constant(numbers[:, ~arg]) for arg in args]
        if op in TABLES:
            block = constant(np.ldexp(0.5, np.frexp(numbers[:, ~args[1]])[1]))  # the largest power of 2 in the window
            inputs[2:] = [step(table, inputs[0], *inputs[2:], block) for table in TABLES[op]]
        merged[position] = step(op, *inputs)

    *body, last = steps  # everything leads to the roots, so they come last
    roots = iter(last.args)
    queries = tuple(tuple(next(roots) for _ in range(width)) for width in widths)
    shared = frozenset(column for data, column in columns.items() if data == data[:8] * len(numbers))
    constants = np.frombuffer(b"".join(columns), dtype=np.float64).reshape(len(columns), len(numbers))
    return Shape(tuple(body), queries, shared), constants.T.copy()
