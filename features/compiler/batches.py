"""Groups candidates whose expressions differ only in their numbers, so that one program serves them all."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from graphlib import TopologicalSorter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from features.series import MAX_OPERATIONS, Operand, Series, on_base, too_many_operations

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

_WORTH_A_READER = 2  # earlier candidates of the same outline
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
    groups: dict[tuple[tuple[int, ...], _Outline], tuple[list[int], list[Sequence[float]]]] = {}
    key, members, rows, reader = None, list[int](), list[Sequence[float]](), None
    for position, queries in enumerate(candidates):
        widths, roots = tuple(map(len, queries)), tuple([on_base(root) for query in queries for root in query])
        numbers = reader(roots) if reader and key and key[0] == widths else None
        if numbers is None:
            outline, numbers = _flatten(roots)
            key = widths, outline
            members, rows = groups.setdefault(key, ([], []))
            reader = _reader_of(outline) if len(rows) >= _WORTH_A_READER else None
        members.append(position)
        rows.append(numbers)
    for (widths, outline), (members, rows) in groups.items():
        shape, constants = _merge_equal_steps(widths, outline, np.array(rows, dtype=np.float64))
        yield Batch(shape, np.array(members, dtype=np.intp), constants)


def _flatten(roots: tuple[Operand, ...]) -> tuple[_Outline, list[float]]:
    """Splits expressions into their outline and their numbers.

    The outline lists each node's operator, then its arguments as positions in that list. Node 0 holds the roots.
    """
    outline: list[str | int] = []
    numbers: list[float] = []
    nodes: list[tuple[str, tuple[Operand, ...]]] = [("roots", roots)]
    positions: dict[int, int] = {}
    for op, args in nodes:
        outline.append(op)
        for arg in args:
            if type(arg) is Series:
                position = positions.get(id(arg))
                if position is None:
                    position = positions[id(arg)] = len(nodes)
                    nodes.append((arg.op, arg.args))
                outline.append(position)
            else:
                outline.append(_NUMBER)
                numbers.append(arg)  # type: ignore[arg-type]
    if len(nodes) > MAX_OPERATIONS:
        raise too_many_operations(f"{len(nodes):,}")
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
    sorter = TopologicalSorter({position: [arg for arg in args if arg >= 0] for position, _, args in nodes})
    return [nodes[position] for position in sorter.static_order()]


@lru_cache(maxsize=256)
def _reader_of(outline: _Outline) -> Callable[[tuple[Operand, ...]], Sequence[float] | None]:
    """What `_flatten` does for roots of this outline, written out in full to spare the walk.

    The function returns their numbers, or None if they have another outline.
    """
    nodes = sorted(_read_outline(outline))
    lines, named, numbers = list[str](), {0}, list[str]()
    for position, _, args in nodes:
        names, checks = [], []
        for place, arg in enumerate(args):
            if arg < 0:
                numbers.append(f"number{~arg}")
                names.append(numbers[-1])
                checks.append(f"type({names[-1]}) is Series")
            elif arg in named:
                names.append(f"again{place}")
                checks.append(f"again{place} is not node{arg}")
            else:
                named.add(arg)
                names.append(f"node{arg}")
                checks.append(f"type(node{arg}) is not Series or node{arg}.op != ops[{arg}]")
        given = f"node{position}.args" if position else "roots"
        if args:  # an operator always has the same number of arguments, and the caller compares that of the roots
            lines += [f"{', '.join(names)}, = {given}", f"if {' or '.join(checks)}: return None"]
    scope: dict[str, Any] = {"Series": Series, "ops": [op for _, op, _ in nodes]}
    exec("\n ".join(["def read(roots):", *lines, f"return [{', '.join(numbers)}]"]), scope)
    return scope["read"]  # type: ignore[no-any-return]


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
