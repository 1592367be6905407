"""A term of a condition, such as `volume > 2.5 * sma(volume, 50)`: its text, its mirror image, and its series."""

import json
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import features as f
from backtest.strategy.conditions.functions import SERIES, Functions, Unit
from features.series import Bars, Series, as_condition

COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "cross_above": f.cross_above,
    "cross_below": f.cross_below,
}
CROSSES = ("cross_above", "cross_below")
SOURCES = ("resample", "market")
"""The methods of `Bars` that give other bars for a term to be read on."""
_REVERSED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "cross_above": "cross_below", "cross_below": "cross_above"}


class Call(NamedTuple):
    name: str
    args: tuple["Call | int | str", ...] = ()


class Term(NamedTuple):
    left: Call
    comparison: str | None = None
    """None if `left` is true or false by itself."""
    number: float | None = None
    """What `left` is compared with, or what `right` is multiplied by."""
    right: Call | None = None
    source: tuple[str, str] | None = None
    """One of SOURCES, with its argument."""


def quoted(text: str) -> str:
    """With no quote inside, so that a condition can be split into its terms without being parsed."""
    return '"' + "".join(each if each.isprintable() and each not in '"\\' else _escaped(each) for each in text) + '"'


def _escaped(character: str) -> str:
    return json.dumps(character)[1:-1] if character == "\\" else f"\\U{ord(character):08x}"


def number_text(number: float) -> str:
    return repr(number).removesuffix(".0")


def call_text(call: Call) -> str:
    args = (call_text(x) if isinstance(x, Call) else quoted(x) if isinstance(x, str) else str(x) for x in call.args)
    return f"{call.name}({', '.join(args)})" if call.args else call.name


def compared(left: str, comparison: str | None, number: str | None, right: str | None, module: str = "") -> str:
    """A term from its parts, as text or as Python."""
    other = " * ".join(each for each in (number, right) if each)
    if comparison in CROSSES:
        return f"{module}{comparison}({left}, {other})"
    return f"{left} {comparison} {other}" if comparison else left


def term_text(term: Term) -> str:
    number = None if term.number is None else number_text(term.number)
    text = compared(call_text(term.left), term.comparison, number, term.right and call_text(term.right))
    return f"{term.source[0]}({quoted(term.source[1])}, {text})" if term.source else text


def unit_of(call: Call, functions: Functions) -> Unit:
    function = functions[call.name]
    if function.takes[:1] != (SERIES,):
        assert function.unit
        return function.unit
    inner = call.args[0]
    assert isinstance(inner, Call)
    given = unit_of(inner, functions)
    if function.unit and given.centre is None:  # the RSI of the volume is the same in a falling market
        return replace(function.unit, centre=None)
    return function.unit or given


def mirrored(term: Term, functions: Functions) -> Term:
    """What the term would be if prices fell where they rise: `rsi(close, 14) < 30` becomes `rsi(close, 14) > 70`."""
    left, right = _mirrored(term.left, functions), term.right and _mirrored(term.right, functions)
    centre = centre_of(term, functions)
    if centre is None or term.comparison is None:
        return term._replace(left=left, right=right)
    number = None if term.number is None else 2 * centre - term.number
    return Term(left, _REVERSED.get(term.comparison, term.comparison), number, right, term.source)


def centre_of(term: Term, functions: Functions) -> float | None:
    """About which its number is reflected."""
    return unit_of(term.left, functions).centre


def _mirrored(call: Call, functions: Functions) -> Call:
    inner = [each for each in call.args if isinstance(each, Call)]
    opposite = functions[call.name].opposite if not inner or unit_of(inner[0], functions).centre is not None else None
    args = tuple(_mirrored(each, functions) if isinstance(each, Call) else each for each in call.args)
    return Call(opposite or call.name, args)


def source_bars(term: Term, bars: Bars) -> Bars:
    return getattr(bars, term.source[0])(term.source[1]) if term.source else bars


def series_of(call: Call, bars: Bars, functions: Functions) -> Series:
    args = [series_of(each, bars, functions) if type(each) is Call else each for each in call.args]
    return functions[call.name].build(bars, *args)


def condition_of(term: Term, bars: Bars, functions: Functions) -> Any:
    bars = source_bars(term, bars)
    left = series_of(term.left, bars, functions)
    if term.comparison is None:
        return as_condition(left)
    if term.right is None:
        return COMPARISONS[term.comparison](left, term.number)
    right = series_of(term.right, bars, functions)
    return COMPARISONS[term.comparison](left, right if term.number is None else term.number * right)
