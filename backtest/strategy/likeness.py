"""Whether two strategies are versions of one, though it was edited or renamed in between."""

import ast
import difflib
import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

from backtest.strategy.code import StrategyCode

_FEWEST_NAMES, _FEWEST_WORDS, _ALIKE = 3, 12, 0.8


class Outline(NamedTuple):
    class_name: str
    parameters: list[str]
    words: list[str]
    """What its methods call, read and compare, in order: no numbers, and no names that its author chose."""

    @classmethod
    def of(cls, code: StrategyCode, parameters: Sequence[str]) -> Self:
        return cls(code.class_name, sorted(parameters), [word for each in _methods(code) for word in _words(each)])

    def is_like(self, other: "Outline") -> bool:
        if self.class_name == other.class_name:
            return True
        if self.parameters == other.parameters and len(self.parameters) >= _FEWEST_NAMES:
            return True
        if len(self.words) < _FEWEST_WORDS:  # in so few, every word counts
            return bool(self.words) and self.words == other.words
        return difflib.SequenceMatcher(None, self.words, other.words, autojunk=False).ratio() >= _ALIKE


def _methods(code: StrategyCode) -> list[ast.stmt]:
    try:
        body = ast.parse(textwrap.dedent(code.text).encode(errors="surrogateescape")).body
    except SyntaxError:  # of a class from a notebook, Python may have kept a mere line
        return []
    classes = [each for each in body if isinstance(each, ast.ClassDef) and each.name == code.class_name]
    return [each for each in (classes[-1].body if classes else body) if isinstance(each, ast.FunctionDef)]


def _words(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.Attribute(value=ast.Name(id="self")) | ast.Expr(value=ast.Constant()) | ast.arguments():
            return
        case ast.Attribute(attr=word) | ast.keyword(arg=str(word)) | ast.Constant(value=str(word)):
            yield word
        case ast.cmpop() | ast.operator():
            yield type(node).__name__
    for child in ast.iter_child_nodes(node):
        yield from _words(child)
