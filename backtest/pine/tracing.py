"""Watches one call of a strategy's `rules`, and gives each of its series in Pine.

A series knows only the primitives that it is made of. The calls that made it say that it is an RSI and which parameter
its window is, and the trader's variables say what to call it. Watching for them costs a search nothing.
"""

import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import timedelta
from types import CodeType, FrameType
from typing import Any, NamedTuple

import features as f
from backtest.pine import clock, operators
from backtest.pine.expressions import (
    Expression,
    Source,
    Truth,
    builtin,
    call,
    expression,
    identifier,
    negative,
    on_chart,
    refused,
    text,
)
from backtest.pine.indicators import INDICATORS, OF_THE_CLOCK, POINTWISE
from backtest.pine.inputs import Traced, formula_of
from backtest.pine.operators import Value, number
from backtest.strategy.base import Strategy, is_traders
from backtest.strategy.rules import Add, Exit, Level, Side, Target, spec_of
from features.clock import DAY, Periods
from features.durations import format_duration, to_bars
from features.indicators.custom import indicator
from features.series import Bars, Series, Timeline, timeline_of
from features.sessions import Hours, Session

_LONGEST = 5_000  # bars that Pine looks back
_FACES = {each.__init__.__code__ for each in (Add, Exit, Level, Side, Target)}
_SESSION_PARTS = {vars(Session)[name].func.__code__: name for name in clock.Session._fields}
_FUNCTIONS = {each.__code__: each for each in (*POINTWISE, *INDICATORS, *OF_THE_CLOCK)}
_BINARY, _SHIFT, _OWN = Series.__add__.__code__, Series.shift.__code__, type(indicator(len)).__call__.__code__
_UNARY: dict[CodeType, Callable[[Any], Value]] = {
    Series.__invert__.__code__: lambda x: Truth(*reversed(operators.truth(x))),
    Series.__neg__.__code__: lambda x: negative(number(x)),
    Series.__abs__.__code__: lambda x: call("math.abs", number(x)),
}
_POWER = Series.__pow__.__code__
_REFUSED = {
    each.__code__: f"f.{each.__name__}(), which needs a portfolio" for each in (f.rank, f.market_mean, f.market_sum)
}
_REFUSED[Bars.is_market.__code__] = "bars.is_market(), which needs several markets"
_POINTWISE = {_BINARY, _POWER, *_UNARY, *(each.__code__ for each in POINTWISE)}
_WATCHED = {*_FACES, *_SESSION_PARTS, *_FUNCTIONS, *_POINTWISE, *_REFUSED, _SHIFT, _OWN}


class _Call(NamedTuple):
    code: CodeType
    args: dict[str, Any]
    result: Any


def _fields_of(value: object) -> tuple[str, ...]:
    return getattr(value, "_fields", ()) if isinstance(value, tuple) else ()


def _is_pythons(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] in sys.stdlib_module_names


class Trace:
    def __init__(self, strategy: type[Strategy], params: Mapping[str, Any], bars: Bars) -> None:
        self._root = timeline_of(bars)
        self._calls, self._variables = list[_Call](), list[tuple[str, Any]]()
        self._values, self._given = dict[int, Value](), dict[int, dict[str, Any]]()
        self.symbols: dict[str, Expression] = {}
        """The inputs that stand for other markets, by their names."""
        instance = strategy()
        instance.__dict__.update(params)
        self.rules = spec_of(self._watch(lambda: instance.rules(bars)))
        for each in self._calls:  # the inner ones come first, and the outer ones replace them
            self._record(each)

    def on_chart(self, operand: Any) -> Value:
        value = self._value(operand)
        return Truth(*map(on_chart, value)) if isinstance(value, Truth) else on_chart(value)

    def argument(self, spec: object, name: str, given_as: str | None = None) -> Any:
        """A field of a rule, as a traced number if it was given as one."""
        given = self._given.get(id(spec), {}).get(given_as or name)
        return given if isinstance(given, Traced) else getattr(spec, name)

    def bars(self, window: Any, timeframe: int | None) -> Expression:
        count = to_bars(window, timeframe) if isinstance(window, str | timedelta) else window
        formula = formula_of(count)
        return formula if formula.kind == "int" else call("math.round", formula, kind="int")

    def session(self, session: Session) -> clock.Session:
        timelines = (self._root, *self._root.derived)
        hours, on = next((hours, on) for on in timelines for hours, each in on.sessions.items() if each is session)
        return clock.session_of(hours, self._source(on))

    def names(self) -> dict[Expression, str]:
        """Those of the trader's variables. The outermost function's come last, and win."""
        found = {}
        for name, value in self._variables:
            parts = dict(zip(fields, value, strict=True)) if (fields := _fields_of(value)) else {"": value}
            for part, each in parts.items():
                if isinstance(each, Level):
                    part, each = spec_of(each).kind, self.argument(spec_of(each), "value")
                if isinstance(each, Series | Traced):
                    own = self._value(each)
                    found[own.holds if isinstance(own, Truth) else own] = f"{name} {part}"
        return found

    def _watch(self, run: Callable[[], Any]) -> Any:
        pending = []

        def watch(frame: FrameType, event: str, result: Any) -> None:
            code = frame.f_code
            if event == "call" and code in _WATCHED:
                pending.append(dict(frame.f_locals))
            elif event == "return" and code in _WATCHED:
                self._calls.append(_Call(code, pending.pop(), result))
            elif event == "return" and is_traders(code.co_filename) and not _is_pythons(frame):
                names = (each for each in frame.f_locals if each not in code.co_varnames[: code.co_argcount])
                self._variables += [(name, frame.f_locals[name]) for name in names]
            elif event == "return" and code.co_name in f.__all__ and isinstance(result, tuple):
                self._variables.insert(0, (code.co_name, result))

        previous = sys.getprofile()
        sys.setprofile(watch)
        try:
            return run()
        finally:
            sys.setprofile(previous)

    def _record(self, made: _Call) -> None:
        code, args, result = made
        if code in _FACES:
            with suppress(AttributeError):  # it refused its arguments, and the strategy caught that
                self._given[id(spec_of(args["self"]))] = args
            return
        parts = result if isinstance(result, tuple) else (result,)
        if not isinstance(parts[0], Series) or any(result is each for each in args.values()):
            return
        values = self._translated(made, parts[0].timeline)
        if values is None:  # what it calls stands for it
            return
        is_single = isinstance(values, Expression | Truth)
        for part, value in zip(parts, [values] * len(parts) if is_single else values, strict=True):
            self._values[id(part)] = self._placed(value, part.timeline)

    def _translated(self, made: _Call, on: Timeline) -> Any:
        code, args, result = made
        if code in _REFUSED or code is _OWN:
            name = getattr(args.get("self"), "__name__", "")
            return refused(_REFUSED.get(code) or f"the indicator {name}, which is Python code")
        if self._hours(on) and code not in _POINTWISE:
            return refused(f"{code.co_name}() on a session's bars")
        if code in _SESSION_PARTS:
            return getattr(self.session(args["self"]), code.co_name)
        if code in _UNARY:
            return _UNARY[code](self._value(args["self"]))
        if code is _BINARY:
            return operators.binary(args["op"], self._value(args["self"]), self._value(args["other"]), args["swap"])
        if code is _POWER:
            is_root = args["exponent"] == 0.5
            return POINTWISE[f.sqrt](self._value(args["self"])) if is_root else None
        if code is _SHIFT:
            return operators.shifted(self._value(args["self"]), self._window(args["bars"], on))
        function, names = _FUNCTIONS[code], code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        given = [self._window(args[name], on) if name == "window" else self._argument(args[name]) for name in names]
        if function in OF_THE_CLOCK:
            source = self._source(on)
            by_date = function not in (f.hour, f.minute)
            time = clock.day_time(source, on.timeframe or 0, args["tz"]) if by_date else builtin("time", source)
            return OF_THE_CLOCK[function](*given, time=time)
        return (POINTWISE | INDICATORS)[function](*given, *[result.is_condition] if function is f.where else [])

    def _placed(self, value: Value, on: Timeline) -> Value:
        """Its windows would count the wrong bars if it were not on those of its series."""
        own = value.holds if isinstance(value, Truth) else value
        if own.refusals or not own.is_series or own.source == self._source(on):
            return value
        return refused("two timeframes of another market in one series")

    def _window(self, window: Any, on: Timeline) -> Expression:
        count = to_bars(window, on.timeframe) if isinstance(window, str | timedelta) else int(window)
        if count > _LONGEST:
            return refused(f"a window of {count:,} bars, since Pine looks back at most {_LONGEST:,}")
        return self.bars(window, on.timeframe)

    def _argument(self, given: Any) -> Any:
        if isinstance(given, Bars):
            return self._source(timeline_of(given))
        if isinstance(given, Session):
            return self.session(given)
        return None if given is None else text(given) if isinstance(given, str) else self._value(given)

    def _value(self, operand: Any) -> Value:
        if not isinstance(operand, Series):
            return formula_of(operand if isinstance(operand, Traced) else float(operand))
        if (value := self._values.get(id(operand))) is not None:
            return value
        if operand.op == "take":
            return self.on_chart(operand.args[0])
        on = operand.timeline
        column = next((name for name, each in on.columns.items() if each is operand), None)
        if column is None:
            return refused(f"the operator {operand.op.split()[0]}")
        if hours := self._hours(on):
            return clock.session_of(hours, self._source(on)).ended(column, self._source(on))
        if column not in ("open", "high", "low", "close", "volume"):
            return refused(f"the extra column {column!r}, which a chart does not have")
        return builtin(column, self._source(on))

    def _grouping(self, on: Timeline) -> Any:
        return next((grouping for grouping, each in on.base.longer.items() if each is on), None)

    def _hours(self, on: Timeline) -> Hours | None:
        return grouping if isinstance(grouping := self._grouping(on), Hours) else None

    def _source(self, on: Timeline) -> Source | None:
        on, grouping = on.base if self._hours(on) else on, self._grouping(on)
        if on is self._root:
            return None
        length, symbol = on.timeframe or 0, expression("syminfo.tickerid", kind="string")
        if on.market:
            name = identifier(f"symbol {on.market}")
            taken = [each.form for each in self.symbols.values()]
            name += str(len(taken) + 1) * (name in taken)
            symbol = self.symbols.setdefault(on.market, expression(name, kind="string"))
        is_longer, period = length > (self._root.timeframe or 0), clock.timeframe_text(length)
        timeframe = text(period) if period else refused(f"bars of {format_duration(length)}, which TradingView lacks")
        if isinstance(grouping, Periods) and (grouping.period.offset or grouping.tz != "UTC"):
            timeframe = refused("resample() with a start or a time zone, since TradingView cuts its own days")
        elif length // 1000 > DAY and period and period.endswith("D"):
            timeframe = refused(f"bars of {format_duration(length)}, which TradingView counts from each new year")
        label = " ".join([on.market or "", format_duration(length) * (length != self._root.timeframe)])
        return Source(symbol, timeframe, label, is_longer)
