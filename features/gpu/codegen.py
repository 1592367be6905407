"""The CUDA C of the features: fixed kernels for scans, an interpreter for any formula, and fused code for a few."""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from importlib.resources import files
from string import Template
from typing import Any, NamedTuple

import numpy as np

from features.arrays import Ints
from features.compiler.batches import TABLES
from features.compiler.programs import TABLE_ROWS, Formula, Instruction
from features.cpu import across, scans, windows
from features.cpu.operators import OPERATORS, POINTWISE, REPLAY
from features.gpu.translate import Translator
from features.panel import LINE

REGISTERS = 32
"""The values that the interpreter can hold at once."""
HEADER = 2
"""The floats before an average's first checkpoint."""
_TEST, _RESULT = -1, -2  # in place of a register, on a term's last line
_NUMBERS = {op: number for number, op in enumerate(OPERATORS)} | {"replay": REPLAY}
# What the arguments of a line that reads rows are, and its C.
_READS = {
    "constant": ("c", "constants[{0}]"),
    "load": ("r", "row_at(rows[{0}])[bar]"),
    "shift": ("rc", "shifted(rows[{0}], constants[{1}], bar)"),
    "replay": ("rrc", "replayed(rows[{0}], rows[{1}], constants[{2}], bar)"),
    **{
        op: ("rctt", f"window({_NUMBERS[op]}, rows[{{0}}], constants[{{1}}], rows + {{2}}, rows + {{3}}, bar)")
        for op in TABLES
    },
}
# In the units of the pointwise operators' costs.
_COSTS = {
    **dict.fromkeys(("constant", "load", "shift"), 4),
    **dict.fromkeys(TABLES, 12),
    "sma": 32,
    "std": 64,
    "zscore": 64,
    "replay": 200,
    **{op: each.cost for op, each in POINTWISE.items()},
}

Terms = tuple[Formula, ...]
"""Their value is 0 unless all but the last are true, and then that of the last."""


class Routine(NamedTuple):
    """Terms that take only these slots of a candidate's addresses, and these columns of its constants."""

    terms: Terms
    slots: list[int]
    columns: list[int]
    code: Ints | None
    """For the interpreter. None if that has too few registers."""


@lru_cache(maxsize=1024)
def routine_of(terms: Terms) -> Routine:
    """The cheapest term comes first. Slots and columns are numbered in the order of their first use."""
    slots: dict[int, int] = {}
    columns: dict[int, int] = {}

    def place(kind: str, number: int) -> int:
        places = columns if kind == "c" else slots
        for each in range(number, number + (TABLE_ROWS if kind == "t" else 1)):  # a table's rows stay together
            places.setdefault(each, len(places))
        return places[number]

    def renumbered(line: Instruction) -> Instruction:
        if line.op in POINTWISE:
            return line
        return Instruction(line.op, tuple(map(place, _READS[line.op][0], (*line.args, line.args[-1]))))

    cheapest_first = sorted(terms, key=lambda term: sum(_COSTS[line.op] for line in term))
    terms = tuple(tuple(map(renumbered, term)) for term in cheapest_first)
    return Routine(terms, list(slots), list(columns), _bytecode(terms))


def _bytecode(terms: Terms) -> Ints | None:
    """A register is free again after the last line that reads it."""
    code = []
    for term in terms:
        last_use = {arg: at for at, (op, args) in enumerate(term) if op in POINTWISE for arg in args}
        free, registers = list(range(REGISTERS))[::-1], list[int]()
        for at, (op, args) in enumerate(term):
            if op in POINTWISE:
                free += {registers[arg] for arg in args if last_use[arg] == at}
                args = tuple(registers[arg] for arg in args)
            if not free:
                return None
            registers.append(free.pop() if at < len(term) - 1 else _TEST)
            code.append([_NUMBERS[op], registers[-1], *args, 0, 0, 0][:6])
    code[-1][1] = _RESULT
    return np.array(code, dtype=np.int64).ravel()


def read_source(name: str, package: str = "features.gpu") -> str:
    return files(package).joinpath(name).read_text(encoding="utf-8")


def with_prelude(*parts: str) -> str:
    return "\n".join([read_source("prelude.cuh"), *parts])


@cache
def scan_source() -> str:
    """The kernels `smooth`, `tables`, `recurrences`, `lookbacks`, `across`, and those that work on rows of bits."""
    kinds = f"#define PRODUCTS {scans.PRODUCTS}\n#define TAKE {scans.TAKE}\n"
    kinds += f"#define RANK {across.RANK}\n#define MEAN {across.MEAN}\n#define SEEN_WHEN {across.SEEN_WHEN}\n"
    return _with_helpers(kinds + read_source("scans.cu"), scans.fold, scans.next_state)


@cache
def interpreter_source() -> str:
    """The kernels `fill`, `mark` and `gather`, for jobs whose code is a routine's."""
    cases = (
        f"case {number}: value = {_expression(op, 'abc', 'v[{}]')}; break;"
        for op, number in _NUMBERS.items()
        if op not in TABLES
    )
    template = Template(read_source("interpreter.cuh"))
    return _with_kernels(template.substitute(cases="\n            ".join(cases), registers=REGISTERS, result=_RESULT))


@lru_cache(maxsize=256)
def fused_source(routines: tuple[Terms, ...]) -> str:
    """The same kernels, for jobs whose code is the position of one of these routines' terms."""
    body = []
    for number, terms in enumerate(routines):
        body.append(f"if (code[0] == {number}) {{")
        for at, term in enumerate(terms):
            value = f"v{len(term) - 1}"
            lines = [f"double v{i} = {_expression(op, args, 'v{}')};" for i, (op, args) in enumerate(term)]
            end = f"return {value};" if at == len(terms) - 1 else f"if ({value} != 1.0) return 0.0;"
            body += ["    {", *(f"        {line}" for line in [*lines, end]), "    }"]
        body.append("}")
    head = "DEVICE double evaluate(const Int* code, const Int* rows, const double* constants, Int bar) {"
    return _with_kernels("\n    ".join([head, *body, "return MISSING;"]) + "\n}\n")


def _expression(op: str, args: Sequence[object], variable: str) -> str:
    if op not in POINTWISE:
        return _READS[op][1].format(*args)
    function, arity, _ = POINTWISE[op]
    return f"py_{function.__name__}({', '.join(map(variable.format, args[:arity]))})"


def _with_kernels(evaluate: str) -> str:
    return "\n".join([_formula_header(), evaluate, read_source("formulas.cu")])


@cache
def _formula_header() -> str:
    pointwise = [each.function for each in POINTWISE.values()]
    return _with_helpers(read_source("formulas.cuh"), *pointwise, windows.join)


def _with_helpers(source: str, *helpers: Callable[..., Any]) -> str:
    translator = Translator()
    for helper in helpers:
        translator.add(helper)
    sizes = f"#define LINE {LINE}\n#define HEADER {HEADER}"
    return with_prelude(sizes, read_source("jobs.cuh"), translator.source, source)
