"""The kinds of parameter. A range bounds the search only: a backtest takes any value of the right kind."""

import math
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from backtest.errors import InputError, finite_number, unknown, whole_number
from backtest.strategy.conditions.blocks import FAMILIES, chosen_blocks
from backtest.strategy.conditions.language import Language, Rule
from features.durations import Timeframe, WindowLike, format_duration, parse_duration, to_bars

Value = int | float | str | bool | None
_Value = TypeVar("_Value")
MAX_INT = 10**15  # trials are kept as floats, which hold these exactly
MAX_TERMS = 8
_WORDS: dict[str, Value] = {"true": True, "false": False, "none": None, "null": None}


class Parameter(Generic[_Value]):
    default: Any

    if TYPE_CHECKING:

        def __get__(self, strategy: object, owner: type) -> _Value: ...


class Range(Parameter[_Value]):
    low: Any
    high: Any
    step: Any
    log: bool = False

    def _require_order(self, low: float, default: float, high: float) -> None:
        name = f"{type(self).__name__}({self.low!r}, {self.high!r})"
        if low > high:
            raise InputError(f"{name}: the low bound is above the high one.")
        if not low <= default <= high:
            raise InputError(f"{name}: the default {self.default!r} lies outside the range.")
        if self.log and low <= 0:
            raise InputError(f"{name}: with log=True the low bound must be above zero.")


def _middle(low: float, high: float, step: float | None, log: bool) -> float:
    middle = math.sqrt(low) * math.sqrt(high) if log and 0 < low < high else low + (high - low) / 2
    return middle if step is None else low + (middle - low) // step * step


class Int(Range[int]):
    """A whole number from `low` to `high`. `log=True` searches small and large magnitudes alike."""

    def __init__(self, low: int, high: int, *, default: int | None = None, step: int = 1, log: bool = False) -> None:
        self.low = whole_number(low, "The low bound", least=-MAX_INT, most=MAX_INT)
        self.high = whole_number(high, "The high bound", least=-MAX_INT, most=MAX_INT)
        self.step, self.log = whole_number(step, "The step", least=1), log
        self.default = whole_number(_middle(low, high, step, log) if default is None else default, "The default")
        self._require_order(self.low, self.default, self.high)


class Float(Range[float]):
    """A number from `low` to `high`, on a grid if `step` is given. `log=True` searches all magnitudes alike."""

    def __init__(
        self, low: float, high: float, *, default: float | None = None, step: float | None = None, log: bool = False
    ) -> None:
        self.low, self.high = finite_number(low, "The low bound"), finite_number(high, "The high bound")
        self.step, self.log = None if step is None else finite_number(step, "The step"), log
        if math.isinf(self.high - self.low):
            raise InputError(f"The range from {low!r} to {high!r} is too wide to search.")
        if self.step is not None and self.step <= 0:
            raise InputError(f"The step must be above zero, not {step!r}.")
        middle = min(max(float(f"{_middle(low, high, step, log):.12g}"), low), high)
        self.default = finite_number(middle if default is None else default, "The default")
        self._require_order(self.low, self.default, self.high)


class Window(Range[int]):
    """A length, in bars or as a duration such as "12h". Inside `rules` it is a number of bars."""

    def __init__(
        self, low: WindowLike, high: WindowLike, *, default: WindowLike | None = None, step: WindowLike = 1
    ) -> None:
        self.low, self.high, self.step = _window(low), _window(high), _window(step)
        if default is not None:
            self.default = _window(default)
        elif isinstance(self.low, int) and isinstance(self.high, int) and isinstance(self.step, int):
            self.default = int(_middle(self.low, self.high, self.step, log=False))
        elif isinstance(self.low, str) and isinstance(self.high, str):
            self.default = Midway.of(self.low, self.high)
        else:
            self.default = self.low
        given = (self.low, self.default, self.high)
        # Bars and durations compare only once the timeframe is known.
        if len({isinstance(each, str) for each in given}) == 1:
            self._require_order(*(parse_duration(each) if isinstance(each, str) else each for each in given))


class Midway(str):
    """The middle of two durations. On a calendar days are no fixed share of weeks, so there it is found anew."""

    ends: tuple[str, str]

    @classmethod
    def of(cls, low: str, high: str) -> "Midway":
        midway = cls(format_duration((parse_duration(low) + parse_duration(high)) // 2))
        midway.ends = low, high
        return midway


def _window(value: object) -> int | str:
    if isinstance(value, str | timedelta):
        length = parse_duration(value)
        return value if isinstance(value, str) else format_duration(length)
    return to_bars(value, None)


class Choice(Parameter[Any]):
    """One of some options: numbers, text, True, False or None."""

    def __init__(self, options: Sequence[Value], *, default: Any = ...) -> None:
        if isinstance(options, str | set | frozenset) or not hasattr(options, "__len__") or len(options) == 0:
            raise InputError(f"Choice takes a list of one or more options, not {options!r}.")
        self.options: tuple[Value, ...] = tuple(map(_plain, options))
        if len(set(self.options)) < len(self.options):
            raise InputError(f"Choice({list(self.options)}) has equal options. List each once.")
        self.default = self.options[0] if default is ... else check_value(self, default, None)


class Condition(Parameter[Rule]):
    """Up to `max_terms` comparisons that must all hold, as text: "rsi(close, 14) < 30 and close > sma(close, 200)".

    A search builds it from `blocks`: names of families, by default all, and functions of your own that take `bars`
    and perhaps a window. With a `default` of True or False, it may also choose just that. Inside `rules`, call it with
    the bars, or its `mirrored` for the other side.
    """

    def __init__(
        self,
        *,
        max_terms: int = 3,
        blocks: Sequence[str | Callable[..., Any]] | None = None,
        default: str | bool = "close > sma(close, 20)",
    ) -> None:
        self.max_terms = whole_number(max_terms, "max_terms", least=1, most=MAX_TERMS)
        self.families, self.own_blocks, functions = chosen_blocks(FAMILIES if blocks is None else blocks)
        self.language = Language(functions)
        self.default = self.language.checked(default)

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, strategy: object, owner: type) -> Any:
        return self if strategy is None else Rule(self.language, vars(strategy).get(self._name, self.default))

    def __set__(self, strategy: object, text: object) -> None:  # having it puts `__get__` before the instance's text
        vars(strategy)[self._name] = self.language.checked(text)


def _plain(option: Any) -> Value:
    plain = option.item() if hasattr(option, "item") else option  # NumPy's scalars
    if plain is None or isinstance(plain, int | str) or (isinstance(plain, float) and math.isfinite(plain)):
        return plain
    raise InputError(
        f"An option must be a number, text, True, False or None, so that results can name it; {option!r} is not. "
        "Choose between names, and look the name up inside rules()."
    )


def check_value(parameter: Parameter[Any], value: object, timeframe: int | None) -> Value:
    """The value as `rules` sees it. Without a timeframe, a duration stays text."""
    if isinstance(value, Midway) and isinstance(timeframe, Timeframe):
        return sum(to_bars(each, timeframe) for each in value.ends) // 2
    if isinstance(parameter, Window):
        return _window(value) if timeframe is None else to_bars(value, timeframe)
    if isinstance(parameter, Float):
        return value if type(value) is float and math.isfinite(value) else finite_number(value, "It")
    if isinstance(parameter, Choice):
        if value in parameter.options:
            return parameter.options[parameter.options.index(value)]
        raise unknown("option", value, map(str, parameter.options))
    if isinstance(parameter, Condition):
        return parameter.language.checked(value)
    return value if type(value) is int else whole_number(value, "It")


def parse_value(parameter: Parameter[Any], text: str) -> Value:
    """The value that text from the command line stands for."""
    if isinstance(parameter, Condition):
        return text
    if isinstance(parameter, Choice):
        if text in parameter.options:
            return text
        if text.lower() in _WORDS:
            return _WORDS[text.lower()]
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    return text  # check_value accepts it or says what is wrong


def describe_parameter(parameter: Parameter[Any]) -> dict[str, Any]:
    """As JSON can hold it."""
    if isinstance(parameter, Condition):
        blocks = [*parameter.families, *(block.left.partition("(")[0] for block in parameter.own_blocks)]
        return {"kind": "condition", "max_terms": parameter.max_terms, "blocks": blocks, "default": parameter.default}
    fields = ("options",) if isinstance(parameter, Choice) else ("low", "high", "step", "log")
    kind = type(parameter).__name__.lower()
    return {"kind": kind} | {name: getattr(parameter, name) for name in (*fields, "default")}


def with_bounds(parameter: Range[Any], low: Any, high: Any) -> Range[Any]:
    """The same parameter with other bounds."""
    if isinstance(parameter, Window):
        return Window(low, high, step=parameter.step)
    kind = Float if isinstance(parameter, Float) else Int
    return kind(low, high, step=parameter.step, log=parameter.log)
