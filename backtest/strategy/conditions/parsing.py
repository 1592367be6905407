"""Reads a condition's text. Python's parser finds its structure; only this grammar is accepted, and nothing is run.

condition = "true" | "false" | term {"and" term}
term      = ("resample" | "market") "(" text "," test ")" | test
test      = call | call comparison other | ("cross_above" | "cross_below") "(" call "," other ")"
other     = number | call | number "*" call
call      = name ["(" (call | whole number | text) {"," ...} ")"]
"""

import ast
import math
import warnings
from collections.abc import Iterator

from backtest.errors import InputError
from backtest.strategy.conditions.functions import FUNCTIONS, PRICE, SERIES, TEXT, TRUTH, WINDOW, Functions
from backtest.strategy.conditions.terms import CROSSES, SOURCES, Call, Term, call_text, unit_of
from features.errors import near_matches

MAX_LENGTH = 1_000
_MAX_WINDOW = 10**9
_MAX_DEPTH = 10
_COMPARISONS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}


def parse_terms(text: str, functions: Functions) -> list[Term]:
    """Those that "and" joins."""
    reader = _Reader(text, functions)
    return list(map(reader.term, _joined(reader.tree())))


def parse_call(text: str, functions: Functions) -> Call:
    reader = _Reader(text, functions)
    return reader.call(reader.tree())


def _joined(node: ast.expr) -> Iterator[ast.expr]:
    if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.And):
        for each in node.values:
            yield from _joined(each)
    else:
        yield node


class _Reader:
    def __init__(self, text: str, functions: Functions) -> None:
        if len(text) > MAX_LENGTH:
            raise InputError(f"A condition has at most {MAX_LENGTH:,} characters, and this has {len(text):,}.")
        self._given, self._functions = text, functions
        self._text = "".join(" " if each.isspace() else each for each in text).lstrip()

    def tree(self) -> ast.expr:
        for at, character in enumerate(self._text):
            if not character.isprintable() or (character == "#" and self._text.count('"', 0, at) % 2 == 0):
                raise self._error_at(at, "This character has no meaning here.")
        try:
            with warnings.catch_warnings(action="error"):  # they become a SyntaxError, as for an unknown escape
                return ast.parse(self._text, mode="eval").body
        except SyntaxError as error:
            at = error.offset - 1 if error.offset else len(self._text)
            raise self._error_at(at, "It cannot be read from here on.") from None
        except (RecursionError, MemoryError):  # how the parser says that it ran out of stack
            raise self._error_at(0, "It is nested too deeply.") from None

    def term(self, node: ast.expr) -> Term:
        if (name := _name(node)) not in SOURCES:
            return self._test(node)
        argument, test = self._arguments(node, (TEXT, "a comparison"))
        return self._test(test)._replace(source=(name, self._quoted(argument)))

    def _test(self, node: ast.expr) -> Term:
        if isinstance(node, ast.BoolOp):
            raise self._error(
                node.values[1], 'Only "and" joins terms, and only whole ones. For "or", use two Conditions.'
            )
        if (name := _name(node)) in CROSSES:
            left, other = self._arguments(node, (SERIES, "a series or a number"))
            return self._compared(left, name, other)
        if isinstance(node, ast.Compare):
            if len(node.ops) > 1 or type(node.ops[0]) not in _COMPARISONS:
                raise self._error(node.comparators[-1], "A term has one of <, <=, >, >=, == and !=.")
            return self._compared(node.left, _COMPARISONS[type(node.ops[0])], node.comparators[0])
        call = self.call(node)
        if call.name in FUNCTIONS and unit_of(call, self._functions) != TRUTH:  # a trader's own block may be either
            raise self._error(node, f"{call_text(call)} must be compared with something.")
        return Term(call)

    def _compared(self, first: ast.expr, comparison: str, other: ast.expr) -> Term:
        left = self.call(first)
        unit, text = unit_of(left, self._functions), call_text(left)
        if unit == TRUTH:
            raise self._error(other, f"{text} is true or false by itself.")
        if isinstance(other, ast.Constant | ast.UnaryOp):
            if unit.has_scale:
                example = f"{text} > {'' if unit == PRICE else '2 * '}sma({text}, 20)"
                raise self._error(other, f"{text} is {unit.name}, so a fixed level would not last. Write {example}.")
            return Term(left, comparison, self._number(other))
        factor = None
        if isinstance(other, ast.BinOp) and isinstance(other.op, ast.Mult):
            if not unit.has_scale:
                raise self._error(other, "Only a price, a distance or a volume is multiplied.")
            factor, other = self._number(other.left), other.right
        right = self.call(other)
        if (theirs := unit_of(right, self._functions)) != unit:
            kind = f"{theirs.name} of another kind" if theirs.name == unit.name else theirs.name
            raise self._error(other, f"{text} is {unit.name}, and {call_text(right)} is {kind}. They do not compare.")
        return Term(left, comparison, factor, right)

    def call(self, node: ast.expr, depth: int = 0) -> Call:
        if not (name := _name(node)):
            raise self._error(node, "Expected a series, such as close or rsi(close, 14).")
        if name not in self._functions:
            raise self._error(node, f"{name!r} is no series of a condition.{near_matches(name, self._functions)}")
        if depth > _MAX_DEPTH:
            raise self._error(node, "It is nested too deeply.")
        takes, args = self._functions[name].takes, list[Call | int | str]()
        for kind, each in zip(takes, self._arguments(node, takes), strict=True):
            if kind == SERIES:
                args.append(inner := self.call(each, depth + 1))
                if unit_of(inner, self._functions) == TRUTH:
                    raise self._error(each, f"{name} takes a series of numbers.")
            else:
                args.append(self._window(each) if kind == WINDOW else self._quoted(each))
        return Call(name, tuple(args))

    def _arguments(self, node: ast.expr, takes: tuple[str, ...]) -> list[ast.expr]:
        args = node.args if isinstance(node, ast.Call) else []
        if len(args) != len(takes) or (isinstance(node, ast.Call) and node.keywords):
            raise self._error(node, f"{_name(node)} takes {', then '.join(takes) or 'no arguments'}.")
        return args

    def _number(self, node: ast.expr) -> float:
        sign, digits = (-1, node.operand) if isinstance(node, ast.UnaryOp) and type(node.op) is ast.USub else (1, node)
        value = digits.value if isinstance(digits, ast.Constant) else None
        if not (isinstance(value, int | float) and type(value) is not bool and value < 1e300 and math.isfinite(value)):
            raise self._error(node, "Expected a number.")
        return float(sign * value) + 0.0

    def _window(self, node: ast.expr) -> int:
        if not (isinstance(node, ast.Constant) and type(node.value) is int and 1 <= node.value <= _MAX_WINDOW):
            raise self._error(node, f"Expected a whole number of bars, from 1 to {_MAX_WINDOW:,}.")
        return node.value

    def _quoted(self, node: ast.expr) -> str:
        if not (isinstance(node, ast.Constant) and isinstance(node.value, str)):
            raise self._error(node, "Expected text in quotes.")
        return node.value

    def _error(self, node: ast.expr, problem: str) -> InputError:
        return self._error_at(len(self._text.encode()[: node.col_offset].decode()), problem)

    def _error_at(self, at: int, problem: str) -> InputError:
        position = at + 1 + len(self._given) - len(self._text)
        return InputError(f"At position {position} of {self._given!r:.200}: {problem}")


def _name(node: ast.expr) -> str:
    named = node.func if isinstance(node, ast.Call) else node
    return named.id if isinstance(named, ast.Name) else ""
