"""Turns a shape into work for any device.

A series is either *stored*, as a row of one value a bar, or part of a *formula*, which can be worked out at any single
bar from stored rows. Only what must be stored is: columns, recurrences, window tables, whatever those or a shift read,
and work that all candidates share. Everything else is computed only at the bars where it is wanted.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from hashlib import blake2b
from typing import NamedTuple

from features.compiler.batches import TABLES, Shape, Step
from features.panel import market_of
from features.python_ops import PythonOp
from features.series import COLUMN

TABLE_KINDS = ("sums", "squares", "products", "maxima", "minima")
TABLE_ROWS = 3
RECURRENCES = ("hold", "accumulate", "ratchet", "latch")
CHECKPOINTS = "checkpoints"
LOOKBACKS = ("take", "deviation")
ACROSS = ("rank", "market_mean", "market_sum", "seen_when")
_OF_ROWS = frozenset(("smooth", *TABLE_KINDS, *RECURRENCES, *LOOKBACKS, *ACROSS))


class Scale(NamedTuple):
    """The bars that a series has values for."""

    market: str | None = None
    """The one market or reference that they are of. None for every market's own."""
    longer: str | None = None
    """Names the longer bars that those are joined into, which fill only the start of a market's part of a row."""


class Instruction(NamedTuple):
    """One line of a formula. Its arguments depend on the operator.

    constant: (column of the constants); load: (slot); shift: (slot, column of the lag);
    a window: (slot, column of the length, first slot of each table);
    replay: (slot of the checkpoints, slot of their source, column of the weight); any other: earlier lines.
    """

    op: str
    args: tuple[int, ...]


Formula = tuple[Instruction, ...]
"""Its value is that of its last line."""


@dataclass(frozen=True)
class Stored:
    """A series, or a table, that is computed for all bars."""

    op: str
    """A column's operator, "formula", "smooth", CHECKPOINTS, a `PythonOp`, or one of the kinds listed above."""
    slot: int
    """Where the address of its first row stands in a candidate's list of addresses."""
    rows: int
    reads: tuple[int, ...]
    """The earlier entries of `Program.stored` that it is computed from."""
    sources: tuple[int, ...]
    """The slots of the rows that it reads, unless it is a formula."""
    columns: tuple[int, ...]
    """Those of its constants. smooth: (length, weight); a table: (block); deviation: (length)."""
    scale: Scale
    source_scales: tuple[Scale, ...]
    formula: Formula
    signature: bytes
    key_columns: tuple[int, ...]
    """With the signature, these constants identify its values, across programs too."""

    @property
    def slots(self) -> list[int]:
        """What a scan is given: its first source, its last, which may be the same, and its own rows."""
        return [self.sources[0], self.sources[-1], *range(self.slot, self.slot + self.rows)]


class CompiledQuery(NamedTuple):
    terms: tuple[Formula, ...]
    """The condition is true where all of these are. With none, it is true nowhere."""
    values: tuple[Formula, ...]


@dataclass(frozen=True, eq=False)
class Program:
    stored: tuple[Stored, ...]
    slots: int
    queries: tuple[CompiledQuery, ...]
    reads: tuple[int, ...]
    """The entries of `stored` that the queries read."""

    @cached_property
    def is_of_each_market(self) -> list[bool]:
        """For each slot, whether its row has a part for each market."""
        return [stored.scale.market is None for stored in self.stored for _ in range(stored.rows)]


@lru_cache(maxsize=256)
def compile_program(
    shape: Shape, share: bool, checkpoints: bool = False, whole: frozenset[bytes] = frozenset()
) -> Program:
    """`share` stores the work that all candidates have in common, which pays when there are several.

    With it, `checkpoints` keeps no more than those of an average that is likely to be wanted at few bars, unless its
    signature is among the `whole`.
    """
    stored = _must_store(shape.steps) | (_shared_work(shape) if share else set())
    compiler = _Compiler(shape.steps)
    if share and checkpoints:
        compiler.thin = {index for index in _seldom_read(shape, stored) if compiler.identity(index)[0] not in whole}
    for index in sorted(stored):
        compiler.store(index)
    reads: set[int] = set()
    queries = tuple(
        CompiledQuery(
            tuple(compiler.formula(term, reads) for term in compiler.terms(query[:1])),
            tuple(compiler.formula(value, reads) for value in query[1:]),
        )
        for query in shape.queries
    )
    return Program(tuple(compiler.stored), compiler.slots, queries, tuple(sorted(reads)))


def _inputs(step: Step) -> tuple[int, ...]:
    return () if step.op == "constant" else step.args


def _reads_rows(op: str) -> bool:
    return op in _OF_ROWS or isinstance(op, PythonOp)


def _scales(steps: tuple[Step, ...]) -> list[Scale]:
    """That of the first series that a step reads; but "take" has that of its indexes."""
    scales: list[Scale] = []
    for step in steps:
        series = [arg for arg in _inputs(step) if steps[arg].op != "constant"]
        scale = scales[series[step.op == "take"]] if series else Scale(market_of(step.op))
        longer = getattr(step.op, "scale", None)
        scales.append(Scale(scale.market, longer) if longer else scale)
    return scales


def _must_store(steps: tuple[Step, ...]) -> set[int]:
    stored = set()
    for index, step in enumerate(steps):
        if step.op.startswith(COLUMN):
            stored.add(index)
        elif _reads_rows(step.op):
            stored |= {index, *(arg for arg in step.args if steps[arg].op != "constant")}
        elif step.op == "shift":
            stored.add(step.args[0])
    return stored


def _is_shared(shape: Shape) -> list[bool]:
    """For each step, whether it is the same for every candidate."""
    shared: list[bool] = []
    for op, args in shape.steps:
        shared.append(args[0] in shape.shared_columns if op == "constant" else all(shared[arg] for arg in args))
    return shared


def _seldom_read(shape: Shape, stored: set[int]) -> set[int]:
    """The averages of a shared series that only queries read, and only after a term that needs no such average."""
    steps, shared = shape.steps, _is_shared(shape)
    averages = {i for i, step in enumerate(steps) if step.op == "smooth" and shared[step.args[0]] and not shared[i]}
    reads: list[set[int]] = []  # the averages in each step's formula
    often: set[int] = set()
    for index, step in enumerate(steps):
        inputs = set().union(*(reads[arg] for arg in _inputs(step)))
        if index in stored or step.op == "shift":
            often |= inputs
        reads.append({index} & averages if index in stored else inputs)
    for query in shape.queries:
        terms = _Compiler(steps).terms(query[:1])
        if all(reads[term] or steps[term].op == "constant" for term in terms):
            often.update(*(reads[each] for each in (terms if any(reads[term] for term in terms) else query)))
    return averages - often


def _shared_work(shape: Shape) -> set[int]:
    """The largest expressions that are the same for every candidate."""
    shared = _is_shared(shape)
    wanted = {root for query in shape.queries for root in query}
    wanted.update(*(_inputs(step) for step, same in zip(shape.steps, shared, strict=True) if not same))
    return {index for index in wanted if shared[index] and shape.steps[index].op not in ("constant", "shift")}


class _Compiler:
    def __init__(self, steps: tuple[Step, ...]) -> None:
        self.steps = steps
        self.thin: set[int] = set()
        self.stored: list[Stored] = []
        self.slots = 0
        self._entry_of: dict[int, int] = {}
        self._scales = _scales(steps)

    def store(self, index: int) -> None:
        op, args = self.steps[index]
        reads: set[int] = set()
        formula: Formula = ()
        if not (_reads_rows(op) or op.startswith(COLUMN)):
            op, args, formula = "formula", (), self.formula(index, reads)
        series = [arg for arg in args if self.steps[arg].op != "constant"]
        sources, scales = tuple(self._slot(arg, reads) for arg in series), tuple(self._scales[arg] for arg in series)
        columns = tuple(self._column(arg) for arg in args if self.steps[arg].op == "constant")
        rows = TABLE_ROWS if op in TABLE_KINDS else 1
        self._entry_of[index] = len(self.stored)
        inputs = tuple(sorted(reads)), sources, columns, self._scales[index], scales, formula
        op = CHECKPOINTS if index in self.thin else op
        self.stored.append(Stored(op, self.slots, rows, *inputs, *self.identity(index)))
        self.slots += rows

    def terms(self, conditions: Iterable[int]) -> list[int]:
        """Splits a & b & c into its parts: it is true exactly where each of them is."""
        parts = list(conditions)
        for index in parts:
            if self._splits(index):
                parts += [arg for arg in self.steps[index].args if arg not in parts]
        return [index for index in parts if not self._splits(index)]

    def formula(self, root: int, reads: set[int]) -> Formula:
        """The lines that compute a step. Adds the stored entries that they use to `reads`."""
        needed = {root}
        for index in range(root, -1, -1):
            if index in needed and self._is_pointwise(index):
                needed.update(self.steps[index].args)
        line_of = {index: line for line, index in enumerate(sorted(needed))}
        return tuple(self._instruction(index, line_of, reads) for index in line_of)

    def _instruction(self, index: int, line_of: dict[int, int], reads: set[int]) -> Instruction:
        op, args = self.steps[index]
        if index in self.thin:
            return Instruction("replay", (self._slot(index, reads), self._slot(args[0], reads), self._column(args[2])))
        if index in self._entry_of:
            return Instruction("load", (self._slot(index, reads),))
        if op == "constant":
            return Instruction(op, args)
        if self._is_pointwise(index):
            return Instruction(op, tuple(line_of[arg] for arg in args))
        tables = [self._slot(table, reads) for table in args[2:]]
        return Instruction(op, (self._slot(args[0], reads), self._column(args[1]), *tables))

    def _splits(self, index: int) -> bool:
        return self.steps[index].op == "and" and index not in self._entry_of

    def _is_pointwise(self, index: int) -> bool:
        return index not in self._entry_of and self.steps[index].op not in ("constant", "shift", *TABLES)

    def _slot(self, index: int, reads: set[int]) -> int:
        reads.add(self._entry_of[index])
        return self.stored[self._entry_of[index]].slot

    def _column(self, index: int) -> int:
        return self.steps[index].args[0]

    def identity(self, root: int) -> tuple[bytes, tuple[int, ...]]:
        """A digest of the expression without its constants, and those constants, in an order that it alone decides."""
        order, position = [root], {root: 0}
        for index in order:
            for arg in _inputs(self.steps[index]):
                if arg not in position:
                    position[arg] = len(order)
                    order.append(arg)
        steps = [self.steps[index] for index in order]
        outline = [(step.op, [position[arg] for arg in _inputs(step)]) for step in steps]
        columns = tuple(step.args[0] for step in steps if step.op == "constant")
        return blake2b(repr(outline).encode(), digest_size=16).digest(), columns
