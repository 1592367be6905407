"""The class that a trader subclasses, and the one place where their code is called."""

import copy
import linecache
import traceback
from abc import ABC, abstractmethod
from collections.abc import Mapping
from types import CodeType
from typing import Any

from backtest.errors import InputError, unknown
from backtest.strategy.parameters import Parameter, Value
from backtest.strategy.rules import Rules, Side
from features.durations import to_bars
from features.series import Bars

Params = dict[str, Value]


class Strategy(ABC):
    """Declare parameters as class attributes, and write `rules`, where each of them is a plain value on `self`."""

    @abstractmethod
    def rules(self, bars: Bars) -> Rules:
        """When to enter and leave. It must depend on the parameters alone."""


def parameters_of(strategy: type[Strategy]) -> dict[str, Parameter[object]]:
    """The strategy's parameters in the order written, inherited ones first."""
    attributes = {name: value for owner in reversed(strategy.__mro__) for name, value in vars(owner).items()}
    return {name: value for name, value in attributes.items() if isinstance(value, Parameter)}


def describe_strategy(strategy: type[Strategy]) -> dict[str, Any]:
    """Its docstring's first paragraph and its parameters, as JSON can hold them."""
    description = " ".join((strategy.__doc__ or "").strip().split("\n\n")[0].split())
    params = {name: parameter._describe() for name, parameter in parameters_of(strategy).items()}
    return {"description": description, "params": params}


def check_params(
    parameters: Mapping[str, Parameter[object]], given: Mapping[str, object], timeframe: int | None
) -> Params:
    """The given values as `rules` sees them. Without a timeframe, durations stay text."""
    if not isinstance(given, dict | Mapping):
        raise InputError(f"Parameters must be a dict of names and values, not {given!r:.60}.")
    checked = {}
    for name, value in given.items():
        if name not in parameters:
            raise unknown("parameter", name, parameters)
        try:
            checked[name] = parameters[name]._check(value, timeframe)
        except InputError as error:
            raise InputError(f"Bad value for the parameter {name!r}. {error}") from None
    return checked


def default_params(parameters: Mapping[str, Parameter[object]], timeframe: int | None) -> Params:
    return check_params(parameters, {name: each.default for name, each in parameters.items()}, timeframe)


def rules_for(strategy: type[Strategy], params: Params, bars: Bars, timeframe: int) -> Rules:
    """Calls the trader's `rules`, and returns them with `max_hold` in bars."""
    try:
        instance = strategy()
        instance.__dict__.update(params)
        rules = instance.rules(bars)
        if type(rules) is not Rules:
            raise InputError(f"rules() must return Rules(long=Side(...)), not {rules!r}.")
        long, short = _held_in_bars(rules._long, timeframe), _held_in_bars(rules._short, timeframe)
    except (Exception, SystemExit) as error:
        fault = describe_fault(error, file_of(strategy.rules))
        values = ", ".join(f"{name}={value!r}" for name, value in params.items()) or "none"
        raise InputError(f"The strategy {strategy.__name__} failed{fault}\nParameters: {values}") from error
    if long is rules._long and short is rules._short:
        return rules
    return Rules(long=long, short=short, require=rules._require, plot=rules._plot)


def _held_in_bars(side: Side | None, timeframe: int) -> Side | None:
    if side is None or side._max_hold is None:
        return side
    try:
        bars = to_bars(side._max_hold, timeframe)
    except InputError as error:
        raise InputError(f"Bad max_hold. {error}") from None
    if type(side._max_hold) is not int:
        side = copy.copy(side)  # the trader may keep theirs, and use it on another timeframe
        side._max_hold = bars
    return side


def file_of(function: Any) -> str:
    """The file in which a function was written; empty for other callables."""
    return _file(function.__code__, function.__globals__) if hasattr(function, "__globals__") else ""


def _file(code: CodeType, namespace: Mapping[str, Any]) -> str:
    # cloudpickle blanks the file's name in the code that it sends to a worker, but keeps that of the module.
    return (
        str(namespace.get("__file__", code.co_filename)) if code.co_filename == "<dynamic-code>" else code.co_filename
    )


def describe_fault(error: BaseException, file: str) -> str:
    """The end of a sentence: the last line of `file` that the error passed through, and the error."""
    frames = traceback.walk_tb(error.__traceback__)
    lines = [line for frame, line in frames if _file(frame.f_code, frame.f_globals) == file]
    message = str(error)
    if isinstance(error, SyntaxError) and error.filename == file and error.lineno:
        lines, message = [error.lineno], error.msg
    what = message if isinstance(error, InputError) else f"{type(error).__name__}: {message}"
    if not lines:
        return f": {what}"
    linecache.checkcache(file)
    source = linecache.getline(file, lines[-1]).strip()
    return f" at {file}, line {lines[-1]}:\n" + (f"    {source}\n" if source else "") + what
