"""The class that a trader subclasses, and the one place where their code is called."""

import inspect
import linecache
import os
import re
import sys
import traceback
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from pathlib import Path
from types import CodeType, FrameType
from typing import Any, ClassVar

from backtest.errors import InputError, unknown
from backtest.strategy.parameters import Parameter, Value, Window, check_value, describe_parameter
from backtest.strategy.rules import Rules, spec_of
from backtest.strategy.specs import RulesSpec, SideSpec
from features.durations import Counted, to_bars
from features.errors import MissingColumnError
from features.series import Bars, explain_misuse, timeline_of

Params = dict[str, Value]

_PRODUCT = tuple(f"{Path(__file__).parents[2] / package}{os.sep}" for package in ("backtest", "features"))
# Frames that tell a trader nothing: the product's own, and those of Python's import machinery.
_NOT_SHOWN = (*_PRODUCT, "<frozen ")
_FRAMES = 3  # shown at each end of a long chain of calls


class Strategy(ABC):
    """Declare parameters as class attributes, and write `rules`, where each of them is a plain value on `self`."""

    trained_until: ClassVar[str | None] = None
    """The time of the last bar on which its rules were chosen. The verdict takes no evidence from bars up to then."""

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
    params = {name: describe_parameter(parameter) for name, parameter in parameters_of(strategy).items()}
    return {"description": description, "params": params}


def check_params(
    parameters: Mapping[str, Parameter[object]], given: Mapping[str, object], timeframe: int | None
) -> Params:
    """The given values as `rules` sees them. Without a timeframe, durations stay text."""
    if not isinstance(given, (dict, Mapping)):
        raise InputError(f"Parameters must be a dict of names and values, not {given!r:.60}.")
    checked = {}
    for name, value in given.items():
        if name not in parameters:
            raise unknown("parameter", name, parameters)
        try:
            checked[name] = check_value(parameters[name], value, timeframe)
        except InputError as error:
            raise InputError(f"Bad value for the parameter {name!r}. {error}") from None
    return checked


def window_names(strategy: type[Strategy]) -> list[str]:
    return [name for name, each in parameters_of(strategy).items() if isinstance(each, Window)]


def default_params(parameters: Mapping[str, Parameter[object]], timeframe: int | None) -> Params:
    return check_params(parameters, {name: each.default for name, each in parameters.items()}, timeframe)


def rules_for(strategy: type[Strategy], params: Params, bars: Bars, timeframe: int) -> RulesSpec:
    """Calls the trader's `rules`, and returns them with their durations in bars."""
    timeline = timeline_of(bars)
    timeline.start_again()
    try:
        # Only a strategy that is known to use longer bars pays for marking its durations.
        instance, resamples = strategy(), timeline.has_other_timeframe
        instance.__dict__.update(_with_durations_marked(strategy, params, timeframe) if resamples else params)
        rules = instance.rules(bars)
        if type(rules) is not Rules:
            raise InputError(f"rules() must return Rules(long=Side(...)), not {rules!r}.")
        spec = spec_of(rules)
        long, short = _in_bars(spec.long, timeframe), _in_bars(spec.short, timeframe)
    except (Exception, SystemExit) as error:
        file = file_of(strategy.rules)
        if isinstance(error, MissingColumnError) and file.startswith(_PRODUCT):
            raise InputError(
                f"The strategy {strategy.__name__} needs {error.column}, and the bars have no {error.column!r} column. "
                "Choose another strategy, or data that has one."
            ) from error
        fault = describe_fault(error, file)
        values = ", ".join(f"{name}={value!r}" for name, value in params.items()) or "none"
        raise InputError(f"The strategy {strategy.__name__} failed{fault}\nParameters: {values}") from error
    if timeline.has_other_timeframe and not resamples:
        return rules_for(strategy, params, bars, timeframe)
    return (
        spec
        if long is spec.long and short is spec.short
        else RulesSpec(long, short, spec.require, spec.plot, spec.bracket, spec.weights)
    )


def _with_durations_marked(strategy: type[Strategy], params: Params, timeframe: int) -> Params:
    marked = dict(params)
    for name, bars in params.items():
        if not isinstance(bars, int) or not isinstance(parameter := getattr(strategy, name, None), Window):
            continue
        if str in (type(parameter.low), type(parameter.high)):
            marked[name] = Counted.of(bars, name, timeframe)
    return marked


def _in_bars(side: SideSpec | None, timeframe: int) -> SideSpec | None:
    """A copy if anything changes, since the trader may keep their side and use it on another timeframe."""
    if side is None:
        return None
    changes: dict[str, Any] = {}
    if side.max_hold is not None and (bars := _bars(side.max_hold, "max_hold", timeframe)) is not side.max_hold:
        changes["max_hold"] = bars
    if side.expires is not None and (bars := _bars(side.expires, "expires", timeframe)) is not side.expires:
        changes["expires"] = bars
    if side.cooldown is not None and (bars := _bars_or_zero(side.cooldown, "cooldown", timeframe)) is not side.cooldown:
        changes["cooldown"] = bars
    if side.exit and side.exit.min_hold is not None:
        changes["exit"] = replace(side.exit, min_hold=_bars_or_zero(side.exit.min_hold, "min_hold", timeframe))
    if side.targets and any(each.after is not None for each in side.targets):
        ages = (_bars_or_zero(each.after, "after", timeframe) for each in side.targets)
        changes["targets"] = tuple(replace(each, after=age) for each, age in zip(side.targets, ages, strict=True))
    return replace(side, **changes) if changes else side


def _bars_or_zero(window: object, name: str, timeframe: int) -> int:
    return 0 if window is None or (isinstance(window, Real) and window == 0) else _bars(window, name, timeframe)


def _bars(window: object, name: str, timeframe: int) -> int:
    try:
        return to_bars(window, timeframe)
    except InputError as error:
        raise InputError(f"Bad {name}. {error}") from None


def locate_require(strategy: type[Strategy], params: Params, bars: Bars, timeframe: int) -> str:
    """Quotes the line of a `require` that is false. It runs `rules` again to find it, so that a search pays nothing."""
    places = []

    def watch(frame: FrameType, *_: object) -> None:
        if frame.f_code is Rules.__init__.__code__ and not frame.f_locals["require"] and (caller := frame.f_back):
            file, call = _file(caller.f_code, caller.f_globals), inspect.getframeinfo(caller, 0).positions
            lines = range(caller.f_lineno, ((call and call.end_lineno) or 0) + 1)
            named = (line for line in lines if re.search(r"\brequire\s*=", linecache.getline(file, line)))
            places.append((file, next(named, caller.f_lineno)))

    previous = sys.gettrace()
    sys.settrace(watch)
    try:
        rules_for(strategy, params, bars, timeframe)
    finally:
        sys.settrace(previous)
    return _quote("\nIt is in", *places[-1]).rstrip() if places else ""  # none if the rules were built beforehand


def is_traders(file: str) -> bool:
    """Whether code in that file may be a strategy's. A built-in counts, and the rest of the product does not."""
    return not file.startswith(_NOT_SHOWN) or Path(file).parent.name == "builtin"


def file_of(function: Any) -> str:
    """The file in which a function was written; empty for other callables."""
    return _file(function.__code__, function.__globals__) if hasattr(function, "__globals__") else ""


def _file(code: CodeType, namespace: Mapping[str, Any]) -> str:
    # cloudpickle blanks the file's name in the code that it sends to a worker, but keeps that of the module.
    return (
        str(namespace.get("__file__", code.co_filename)) if code.co_filename == "<dynamic-code>" else code.co_filename
    )


def describe_fault(error: BaseException, file: str) -> str:
    """The end of a sentence: the last line of `file` that the error passed through, those below it, and the error."""
    places = _places(error)
    message = str(error)
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        places, message = [*places, (error.filename, error.lineno)], error.msg
    what = message if isinstance(error, InputError) else explain_misuse(error) or f"{type(error).__name__}: {message}"
    own = [index for index, (name, _) in enumerate(places) if name == file]
    if not own:
        return f": {what}"
    below = [_quote("in", name, line) for name, line in places[own[-1] + 1 :] if not name.startswith(_NOT_SHOWN)]
    if len(below) > 2 * _FRAMES + 1:
        below[_FRAMES:-_FRAMES] = [f"... {len(below) - 2 * _FRAMES:,} more calls ...\n"]
    return _quote(" at", *places[own[-1]]) + "".join(below) + what


def _places(error: BaseException) -> list[tuple[str, int]]:
    """The traceback's files and lines, less those of the standard library that only passed a call on to other code."""
    places, in_library = [], []
    for frame, line in traceback.walk_tb(error.__traceback__):
        place = _file(frame.f_code, frame.f_globals), line
        if str(frame.f_globals.get("__name__")).partition(".")[0] in sys.stdlib_module_names:
            in_library.append(place)
        else:
            places.append(place)
            in_library.clear()
    return places + in_library


def _quote(word: str, file: str, line: int) -> str:
    linecache.checkcache(file)
    source = linecache.getline(file, line).strip()
    return f"{word} {file}, line {line}:\n" + (f"    {source}\n" if source else "")
