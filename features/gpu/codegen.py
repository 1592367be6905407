"""The CUDA C of the features: fixed kernels for scans, and fused ones that are generated from formulas."""

from collections.abc import Callable
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any, NamedTuple

from features.compiler.batches import TABLES
from features.compiler.programs import TABLE_ROWS, CompiledQuery, Formula, Instruction
from features.cpu import across, scans, windows
from features.cpu.operators import OPERATORS, POINTWISE
from features.gpu.translate import Translator
from features.panel import LINE

# In the units of the pointwise operators' costs.
_COSTS = {
    **dict.fromkeys(("constant", "load", "shift"), 4),
    **dict.fromkeys(TABLES, 12),
    "sma": 32,
    "std": 64,
    "zscore": 64,
    **{op: each.cost for op, each in POINTWISE.items()},
}


class Generated(NamedTuple):
    """Source whose kernels take only these slots of each candidate's addresses, and these columns of its constants.

    So the same formula has the same source, and is compiled once, wherever it stands in a program.
    """

    source: str
    slots: list[int]
    columns: list[int]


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


@lru_cache(maxsize=1024)
def fill_source(formula: Formula, slot: int) -> Generated:
    """The kernel `fill`, which writes a formula's value at every bar to the row in `slot`."""
    writer = _Writer()
    target = writer.rows(slot)
    body = ["if (bar >= bars) return;", f"row_at(rows[{target}])[bar] = {writer.call(formula)};"]
    return writer.finish({"fill": ("", body)})


@lru_cache(maxsize=256)
def select_source(queries: tuple[CompiledQuery, ...]) -> Generated:
    """The kernel `mark`, which sets bits[query, candidate, word], and `gather`, which reads the values at them.

    A candidate's addresses end with the first bar to mark, and the one to stop at.
    """
    writer = _Writer()
    span = writer.rows(-2, 2)
    mark = ["if (bar >= 64 * words) return;", f"bool inside = bar >= rows[{span}] && bar < rows[{span + 1}];"]
    gather = ["if (bar >= bars) return;", "Int rank;"]
    conditions = [query.terms for query in queries]
    for index, (terms, values) in enumerate(queries):
        strip, earlier = f"({index} * candidates + candidate)", conditions.index(terms)
        cheapest_first = sorted(terms, key=lambda term: sum(_COSTS[line.op] for line in term))
        holds = " && ".join(["inside", *(f"{writer.call(term)} == 1.0" for term in cheapest_first)])
        if earlier == index:
            mark.append(f"bool holds{index} = {holds if terms else 'false'};")
        mark.append(f"write_bit(bits + {strip} * words, bar, holds{earlier});")
        if values:
            gather += [
                f"if ((rank = rank_of(bits, ranks, {strip}, {len(queries)} * candidates, words, bar)) >= 0) {{",
                f"    double* out = values + starts[{len(queries)} * candidate + {index}] + {len(values)} * rank;",
                *(f"    out[{i}] = {writer.call(value)};" for i, value in enumerate(values)),
                "}",
            ]
    kernels = {"mark": (", Int words, Word* bits", mark)}
    if any(query.values for query in queries):
        kernels["gather"] = (
            ", Int words, const Word* bits, const Int* ranks, const Int* starts, double* values",
            gather,
        )
    return writer.finish(kernels)


@lru_cache(maxsize=1024)
def gather_source(formula: Formula) -> Generated:
    """The kernel `gather` for one value of queries of any shape.

    A candidate's addresses end with its strip of bits, the index of its first value, and the step to the next.
    """
    writer = _Writer()
    place = writer.rows(-3, 3)
    body = [
        "if (bar >= bars) return;",
        f"Int rank = rank_of(bits, ranks, rows[{place}], strips, words, bar);",
        f"if (rank >= 0) values[rows[{place + 1}] + rows[{place + 2}] * rank] = {writer.call(formula)};",
    ]
    return writer.finish(
        {"gather": (", Int words, const Word* bits, const Int* ranks, Int strips, double* values", body)}
    )


def _with_helpers(source: str, *helpers: Callable[..., Any]) -> str:
    translator = Translator()
    for helper in helpers:
        translator.add(helper)
    return with_prelude(f"#define LINE {LINE}", translator.source, source)


@cache
def _formula_header() -> str:
    pointwise = [each.function for each in POINTWISE.values()]
    return _with_helpers(read_source("formulas.cuh"), *pointwise, windows.join)


class _Writer:
    """Writes each formula as a function, and numbers slots and columns in the order of their first use."""

    def __init__(self) -> None:
        self._slots: dict[int, int] = {}
        self._columns: dict[int, int] = {}
        self._names: dict[Formula, str] = {}
        self._functions: list[str] = []

    def rows(self, slot: int, count: int = 1) -> int:
        """Where a kernel finds the addresses of `count` rows. A table's are only ever asked for together."""
        for each in range(slot, slot + count):
            self._slots.setdefault(each, len(self._slots))
        return self._slots[slot]

    def call(self, formula: Formula) -> str:
        if formula not in self._names:
            name = self._names[formula] = f"formula{len(self._names)}"
            lines = [f"double v{i} = {self._expression(line)};" for i, line in enumerate(formula)]
            head = f"DEVICE double {name}(const Int* rows, const double* constants, Int bar)"
            self._functions.append(_function(head, [*lines, f"return v{len(formula) - 1};"]))
        return f"{self._names[formula]}(rows, constants, bar)"

    def finish(self, kernels: dict[str, tuple[str, list[str]]]) -> Generated:
        """Each kernel has its name, its parameters after the four that all take, and its body."""
        opening = [
            "Int candidate = my_candidate(candidates), bar = my_bar(candidates);",
            f"rows += {len(self._slots)} * candidate;",
            f"constants += {len(self._columns)} * candidate;",
        ]
        parts = [_formula_header(), *self._functions]
        for name, (parameters, body) in kernels.items():
            head = f"KERNEL {name}(const Int* rows, const double* constants, Int candidates, Int bars{parameters})"
            parts.append(_function(head, opening + body))
        return Generated("\n".join(parts), list(self._slots), list(self._columns))

    def _constant(self, column: int) -> str:
        return f"constants[{self._columns.setdefault(column, len(self._columns))}]"

    def _expression(self, line: Instruction) -> str:
        op, args = line
        if op == "constant":
            return self._constant(args[0])
        if op == "load":
            return f"row_at(rows[{self.rows(args[0])}])[bar]"
        if op == "shift":
            return f"shifted(rows[{self.rows(args[0])}], {self._constant(args[1])}, bar)"
        if op in TABLES:
            source, length = f"rows[{self.rows(args[0])}]", self._constant(args[1])
            tables = f"rows + {self.rows(args[2], TABLE_ROWS)}, rows + {self.rows(args[-1], TABLE_ROWS)}"
            return f"window({OPERATORS.index(op)} /* {op} */, {source}, {length}, {tables}, bar)"
        return f"py_{POINTWISE[op].function.__name__}({', '.join(f'v{arg}' for arg in args)})"


def _function(head: str, body: list[str]) -> str:
    return "\n    ".join([f"{head} {{", *body]) + "\n}\n"
