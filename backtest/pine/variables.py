"""Decides which expressions get a variable, and what it is called, and writes those out in order."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from importlib.resources import files
from string import Formatter
from typing import NamedTuple

from backtest.pine.expressions import ATOM, NAME, Expression, identifier, plain

FUNCTIONS = {
    re.findall(r"^(\w+)\(", block, flags=re.M)[0]: block
    for block in files(__package__).joinpath("functions.pine").read_text("utf-8").strip().split("\n\n")
}
_RESERVED = """
    adjustment alert alertcondition and array as ask backadjustment barcolor barmerge barstate bgcolor bid bool box
    break by catch chart class close color const continue currency dayofmonth dayofweek display dividends do earnings
    ellipse else enum export extend false fill fixnan float font footprint for format high hl2 hlc3 hlcc4 hline hour
    if import in indicator input int is label library line linefill location log low map math matrix method minute
    month na not nz ohlc4 once open or order plot plotarrow plotbar plotcandle plotchar plotshape polygon polyline
    position range request return runtime scale second series session shape simple size splits str strategy string
    struct switch syminfo ta table text throw ticker time timeframe timenow timestamp to true try type var varip
    volume weekofyear while xloc year yloc
"""
_LONGEST = 90  # characters of an expression inside another


class _Code(NamedTuple):
    text: str
    rank: int

    def __format__(self, least: str) -> str:
        return f"({self.text})" if self.rank < min(int(least or 0), ATOM) else self.text


class Variables:
    """`roots` are the expressions that the rest of the script reads, each with words for its role there."""

    def __init__(self, roots: Mapping[Expression, str], names: Mapping[Expression, str], taken: Iterable[str]) -> None:
        self._taken = {*_RESERVED.split(), *FUNCTIONS, *taken}
        self._code: dict[Expression, _Code] = {}
        self.lines: list[str] = []
        self.expressions = list(_in_order(roots))
        uses = Counter(arg for each in self.expressions for arg in each.args)
        indexed = {arg for each in self.expressions for arg in _named_args(each)}
        for each in self.expressions:
            code = _Code(each.form.format(*(self._code[arg] for arg in each.args)), each.rank)
            is_simple = each.hint == "previous" or not each.is_series
            is_shared = each in roots or (uses[each] > 1 and not is_simple) or len(code.text) > _LONGEST
            if each.has_state or (each.args and (each in indexed or each in names or is_shared)):
                name = self._new(names.get(each) or roots.get(each) or self._hint(each))
                where = f"  // for the {label} bars" if each.source and (label := plain(each.source.label)) else ""
                self.lines += [*[f"// {each.note}"] * bool(each.note), f"{name} = {code.text}{where}"]
                code = _Code(name, NAME)
            self._code[each] = code

    def __getitem__(self, root: Expression) -> str:
        """Its name, or the plain value that it is."""
        return self._code[root].text

    def _hint(self, each: Expression) -> str:
        """An indicator is told from its like by what it reads, and by its window."""
        last = self._code[each.args[-1]].text if each.args else ""
        if each.hint == "previous":
            return f"previous {self._code[each.args[0]].text}"
        if each.form.startswith("request."):
            return f"{each.hint} {last.partition('[')[0]}"
        if not (each.has_state and each.kind == "float" and len(each.args) > 1):
            return each.hint or ("condition" if each.kind == "bool" else "value")
        first = self._code[each.args[0]].text
        subject = first * (first in ("open", "high", "low", "volume")) or "range" * (
            first == "ta.tr" and each.hint != "atr"
        )
        return f"{each.hint} {subject} {last * (last.isdigit() and last != '0')}"

    def _new(self, words: str) -> str:
        wanted = identifier(words)
        name = wanted = f"{wanted}Value" if wanted in _RESERVED.split() else wanted
        count = 1
        while name in self._taken:
            name = f"{wanted}{'_' * wanted[-1].isdigit()}{(count := count + 1)}"
        self._taken.add(name)
        return name


def _named_args(each: Expression) -> Iterator[Expression]:
    ranks = [spec for _, field, spec, _ in Formatter().parse(each.form) if field is not None]
    return (arg for arg, rank in zip(each.args, ranks, strict=True) if rank == str(NAME))


def _in_order(roots: Iterable[Expression]) -> Iterator[Expression]:
    """Each after its arguments. A strategy's loop can nest them deeper than Python recurses."""
    seen, stack = set(), [(each, False) for each in reversed(list(roots))]
    while stack:
        each, is_ready = stack.pop()
        if is_ready:
            yield each
        elif each not in seen:
            seen.add(each)
            stack += [(each, True), *((arg, False) for arg in reversed(each.args))]
