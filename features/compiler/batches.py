"""Groups candidates whose expressions differ only in their numbers, so that one program serves them all."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from graphlib import TopologicalSorter
from itertools import count, islice
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from features.arrays import Floats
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
    constants: Floats
    """A row for each candidate."""

    def only(self, kept: NDArray[np.bool_]) -> Self:
        return replace(self, members=self.members[kept], constants=self.constants[kept])


class Outline(NamedTuple):
    """A candidate's queries without their numbers."""

    widths: tuple[int, ...]
    """How many operands each query has."""
    operands: tuple[str | int | None, ...]
    """Breadth first: a series' operator, or the position at which it came before; None for a number."""
    arities: tuple[int, ...]
    """How many arguments each of those operators has."""


@dataclass(frozen=True, eq=False, slots=True)
class Term:
    """All that it takes to compute a series on the data's bars. Equal ones are nearly always the same object."""

    outline: Outline
    numbers: bytes

    def __reduce__(self) -> tuple[object, ...]:
        return _one_term, (self.outline, self.numbers)


@lru_cache(maxsize=2**14)
def _one_term(outline: Outline, numbers: bytes) -> Term:
    return Term(outline, numbers)


def term_of(operand: Operand) -> Term:
    if (term := getattr(operand, "term", None)) is None:
        outline, numbers = flatten(((operand,),))
        term = _one_term(outline, array("d", numbers).tobytes())  # type: ignore[type-var]
        if type(operand) is Series:
            operand.term = term
    return term


def batches_of(terms: Iterable[Term]) -> Iterator[Batch]:
    """Each term is a candidate's only query."""
    groups: defaultdict[Outline, dict[int, bytes]] = defaultdict(dict)
    for position, term in enumerate(terms):
        groups[term.outline][position] = term.numbers
    for outline, rows in groups.items():
        yield batch_of(outline, list(rows), np.frombuffer(b"".join(rows.values())).reshape(len(rows), -1))


def batch_of(outline: Outline, members: list[int], numbers: Floats) -> Batch:
    shape, constants = _merge_equal_steps(outline, numbers)
    return Batch(shape, np.array(members, dtype=np.intp), constants)


def flatten(queries: Sequence[Query]) -> tuple[Outline, list[Operand]]:
    """Splits queries into their outline and their numbers. This runs for every candidate."""
    operands: list[str | int | None] = []
    arities = []
    numbers = []
    positions: dict[int, int] = {}
    waiting = [on_base(root) for query in queries for root in query]
    for operand in waiting:
        if type(operand) is not Series:
            operands.append(None)
            numbers.append(operand)
        elif (key := id(operand)) in positions:
            operands.append(positions[key])
        else:
            positions[key] = len(operands)
            operands.append(operand.op)
            arities.append(len(operand.args))
            waiting += operand.args
    if len(positions) >= MAX_OPERATIONS:
        raise too_many_operations(f"{len(positions) + 1:,}")  # reading the results is one more
    return Outline(tuple(map(len, queries)), tuple(operands), tuple(arities)), numbers


@lru_cache(maxsize=256)
def _read_outline(outline: Outline) -> tuple[list[tuple[int, str, list[int]]], list[list[int]]]:
    """The series, arguments first, as (position, operator, arguments); and the operands of each query.

    An argument or operand is the position of a series, or ~k for the k-th number.
    """
    numbers = count()
    references = (
        ~next(numbers) if operand is None else position if isinstance(operand, str) else operand
        for position, operand in enumerate(outline.operands)
    )
    queries = [list(islice(references, width)) for width in outline.widths]
    ops = {position: op for position, op in enumerate(outline.operands) if isinstance(op, str)}
    args = {position: list(islice(references, arity)) for position, arity in zip(ops, outline.arities, strict=True)}
    sorter = TopologicalSorter({position: [arg for arg in args[position] if arg >= 0] for position in ops})
    return [(position, ops[position], args[position]) for position in sorter.static_order()], queries


def _merge_equal_steps(outline: Outline, numbers: Floats) -> tuple[Shape, Floats]:
    """`numbers` has a row for each candidate. Numbers that are equal in every row become one constant."""
    steps: dict[Step, int] = {}
    columns: dict[bytes, int] = {}
    merged: dict[int, int] = {}

    def step(op: str, *args: int) -> int:
        return steps.setdefault(Step(op, args), len(steps))

    def constant(values: Floats) -> int:
        return step("constant", columns.setdefault(values.tobytes(), len(columns)))

    def steps_of(references: list[int]) -> list[int]:
        return [merged[each] if each >= 0 else constant(numbers[:, ~each]) for each in references]

    series, roots = _read_outline(outline)
    for position, op, args in series:
        inputs = steps_of(args)
        if op in TABLES:
            block = constant(np.ldexp(0.5, np.frexp(numbers[:, ~args[1]])[1]))  # the largest power of 2 in the window
            inputs[2:] = [step(table, inputs[0], *inputs[2:], block) for table in TABLES[op]]
        merged[position] = step(op, *inputs)
    queries = tuple(tuple(steps_of(query)) for query in roots)

    shared = frozenset(column for data, column in columns.items() if data == data[:8] * len(numbers))
    constants = np.frombuffer(b"".join(columns), dtype=np.float64).reshape(len(columns), len(numbers))
    return Shape(tuple(steps), queries, shared), constants.T.copy()
