"""Parameters as Pine inputs. Inside `rules` each is a number that remembers the arithmetic done with it."""

import operator
import sys
from collections.abc import Callable
from typing import Any

from backtest.pine.expressions import NAME, Expression, call, expression, infix, literal, negative, quoted
from backtest.strategy.base import is_traders
from backtest.strategy.parameters import Choice, Parameter, Range, Value, check_value

_OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}
_ARITHMETIC = {"+": "add", "-": "sub", "*": "mul", "/": "truediv", "//": "floordiv", "%": "mod", "**": "pow"}
_TRIED = 8  # steps across a range


class Traced:
    formula: Expression
    assumed: list[Expression]
    """How the strategy's comparisons of parameters came out. All its parameters share the list."""

    def __neg__(self) -> Any:
        return _traced(-untraced(self), negative(self.formula), self.assumed)

    def __bool__(self) -> bool:
        return _compared(self, "!=", 0, bool(untraced(self)))

    def __hash__(self) -> int:
        return hash(untraced(self))


class _Int(Traced, int):
    pass


class _Float(Traced, float):
    pass


def as_input(name: str, value: Any, assumed: list[Expression]) -> Any:
    """`name` is that of its variable."""
    return _traced(value, expression(name, rank=NAME, kind="int" if isinstance(value, int) else "float"), assumed)


def formula_of(number: Any) -> Expression:
    return number.formula if isinstance(number, Traced) else literal(number)


def untraced(number: Any) -> Any:
    return (
        int.__int__(number) if type(number) is _Int else float.__float__(number) if type(number) is _Float else number
    )


def _traced(value: Any, formula: Expression, assumed: list[Expression]) -> Any:
    if isinstance(value, complex):
        return value
    number = _Int(value) if isinstance(value, int) else _Float(value)
    number.formula, number.assumed = formula, assumed
    return number


def _compared(number: Traced, sign: str, other: float, answer: bool) -> bool:
    if is_traders(sys._getframe(2).f_code.co_filename):  # noqa: SLF001 - documented in the standard library
        number.assumed.append(infix(number.formula, sign if answer else _OPPOSITES[sign], formula_of(other)))
    return answer


def _comparison(sign: str, function: Callable[[Any, Any], bool]) -> Callable[[Traced, Any], Any]:
    def method(self: Traced, other: Any) -> Any:
        if isinstance(other, bool) or not isinstance(other, int | float):
            return getattr(untraced(self), f"__{function.__name__}__")(other)
        return _compared(self, sign, other, bool(function(untraced(self), untraced(other))))

    return method


def _arithmetic(sign: str, function: Callable[[Any, Any], Any], *, swap: bool) -> Callable[[Traced, Any], Any]:
    def method(self: Traced, other: Any) -> Any:
        if not isinstance(other, int | float):
            return NotImplemented
        a, b = (other, self) if swap else (self, other)
        value, x, y = function(untraced(a), untraced(b)), *(formula_of(+n if type(n) is bool else n) for n in (a, b))
        if sign in ("//", "%"):  # written out, a remainder has the sign of Python's
            whole = call("math.floor", infix(x, "/", y), kind="int")
            return _traced(value, whole if sign == "//" else infix(x, "-", infix(y, "*", whole)), self.assumed)
        return _traced(value, call("math.pow", x, y) if sign == "**" else infix(x, sign, y), self.assumed)

    return method


for _sign, _name in zip(_OPPOSITES, ("lt", "le", "gt", "ge", "eq", "ne"), strict=True):
    setattr(Traced, f"__{_name}__", _comparison(_sign, getattr(operator, _name)))
for _sign, _name in _ARITHMETIC.items():
    setattr(Traced, f"__{_name}__", _arithmetic(_sign, getattr(operator, _name), swap=False))
    setattr(Traced, f"__r{_name}__", _arithmetic(_sign, getattr(operator, _name), swap=True))


def settings_of(parameter: Parameter[Any], value: Value, timeframe: int) -> list[Any]:
    """What its input may be set to, in order: its options, or values across its range. Empty if it cannot be one."""
    if type(value) not in (int, float):
        return []
    if isinstance(parameter, Choice):
        return sorted(each for each in parameter.options if type(each) is int or type(each) is float)
    assert isinstance(parameter, Range)
    ends: list[Any] = [value, *(check_value(parameter, each, timeframe) for each in (parameter.low, parameter.high))]
    low, high = min(ends), max(ends)
    ends += [each for each in (ends[0] - 1, ends[0] + 1) if low < each < high]  # the steps may all be even
    return sorted({*ends, *(type(low)(low + (high - low) * step / _TRIED) for step in range(_TRIED))})


def declaration(name: str, parameter: Parameter[Any], value: Any, timeframe: int) -> str:
    settings = settings_of(parameter, value, timeframe)
    kind = int if all(type(each) is int for each in settings) else float
    start = f"input.{kind.__name__}({kind(value)!r}, {quoted(name.replace('_', ' ').strip().capitalize())}"
    if isinstance(parameter, Choice):
        return f"{start}, options = {list(map(kind, settings))})"
    low, high = settings[0], settings[-1]
    step = getattr(parameter, "step", None) or float(f"1e{int(f'{high - low:e}'.partition('e')[2]) - 1}")
    return f"{start}, minval = {low!r}, maxval = {high!r}{f', step = {step!r}' * (kind is float)})"
